//! The caches, the news that they bring, and what in them stops all work.

use std::{collections::BTreeSet, mem::take, sync::Arc};

use boatswain_api::{
    Blocker, ObjectRef, Reason,
    names::{BUDGET_CONFIG_MAP, NAMESPACE},
    network::{ClusterNetwork, HostSubnet, names},
};
use boatswain_nodes::pause::paused;
use boatswain_runtime::{Cache, CacheState, Cached, Queue, Runtime, Scope, Subscription};
use jiff::Timestamp;
use k8s_openapi::api::{
    apps::v1::DaemonSet,
    coordination::v1::Lease,
    core::v1::{ConfigMap, Node},
};
use parking_lot::Mutex;

use crate::{
    network::{self, Network},
    node::NodeFacts,
    sdn,
};

/// The queue's one key.
pub(super) const ALL: &str = "all";

/// What has changed in the caches since the last pass.
#[derive(Default)]
pub(super) struct News {
    pub nodes: BTreeSet<String>,
    pub subnets: BTreeSet<String>,
    pub ledger: bool,
}

#[derive(Default)]
struct Heard {
    news: News,
    sdn_renewed: Option<Timestamp>,
}

pub(super) struct Watches {
    pub nodes: Cache<Node>,
    pub subnets: Cache<HostSubnet>,
    pub networks: Cache<ClusterNetwork>,
    ledger: Cache<ConfigMap>,
    budget: Cache<ConfigMap>,
    sdn_workload: Cache<DaemonSet>,
    sdn_lease: Cache<Lease>,
    heard: Arc<Mutex<Heard>>,
    subscriptions: Vec<Subscription>,
}

impl Watches {
    /// Returns once each cache is filled, or is known not to be for now.
    pub(super) async fn start(runtime: &Runtime, queue: &Queue) -> Self {
        let mut watches = Self {
            nodes: runtime.cache(),
            subnets: runtime.cache(),
            networks: runtime.named_cache(names::DEFAULT),
            ledger: runtime.scoped_cache(Scope::Object(NAMESPACE, names::CLAIMS_CONFIG_MAP)),
            budget: runtime.scoped_cache(Scope::Object(NAMESPACE, BUDGET_CONFIG_MAP)),
            sdn_workload: runtime.scoped_cache(Scope::Object(names::SDN_NAMESPACE, names::SDN_CONTROLLER)),
            sdn_lease: runtime.scoped_cache(Scope::Object(names::SDN_NAMESPACE, names::SDN_LEASE)),
            heard: Arc::default(),
            subscriptions: Vec::new(),
        };
        watches
            .follow(&watches.nodes.clone(), queue, |heard, name, old, new| {
                old.map(NodeFacts::of) != new.map(NodeFacts::of) && heard.news.nodes.insert(name.to_owned())
            })
            .await;
        watches
            .follow(&watches.subnets.clone(), queue, |heard, name, _, _| {
                heard.news.subnets.insert(name.to_owned())
            })
            .await;
        watches
            .follow(&watches.ledger.clone(), queue, |heard, _, _, _| {
                heard.news.ledger = true;
                true
            })
            .await;
        watches
            .follow(&watches.sdn_lease.clone(), queue, |heard, _, old, new| {
                if old.zip(new).is_some_and(|(old, new)| old.spec != new.spec) {
                    heard.sdn_renewed = Some(Timestamp::now());
                }
                true
            })
            .await;
        watches.follow(&watches.networks.clone(), queue, |_, _, _, _| true).await;
        watches.follow(&watches.budget.clone(), queue, |_, _, _, _| true).await;
        watches.follow(&watches.sdn_workload.clone(), queue, |_, _, _, _| true).await;
        watches
    }

    /// `note` says whether a change calls for a pass.
    async fn follow<K: Cached>(
        &mut self,
        cache: &Cache<K>,
        queue: &Queue,
        note: fn(&mut Heard, &str, Option<&K>, Option<&K>) -> bool,
    ) {
        let (heard, on_change, on_state) = (self.heard.clone(), queue.clone(), queue.clone());
        self.subscriptions.push(cache.subscribe_to_state(move || on_state.add(ALL)));
        self.subscriptions.push(cache.subscribe(move |key, old, new| {
            if note(&mut heard.lock(), key, old, new) {
                on_change.add(ALL);
            }
        }));
        cache.settled().await;
    }

    pub(super) fn take_news(&self) -> News {
        take(&mut self.heard.lock().news)
    }

    pub(super) fn ledger_version(&self) -> Option<String> {
        only(&self.ledger)?.metadata.resource_version.clone()
    }

    pub(super) fn cluster_paused(&self) -> Option<Blocker> {
        paused(only(&self.budget)?.as_ref())
    }

    /// When the SDN's Lease runs out, if it is live. No event tells of that.
    pub(super) fn sdn_lease_end(&self, now: Timestamp) -> Option<Timestamp> {
        sdn::lease_end(only(&self.sdn_lease)?.as_ref(), self.heard.lock().sdn_renewed)
            .filter(|end| now < *end)
    }

    /// Why the work is, or may be, sdn-controller's.
    fn rival(&self, now: Timestamp) -> Option<Blocker> {
        if let Some(cause) = doubt(&self.sdn_workload).or_else(|| doubt(&self.sdn_lease)) {
            let message =
                format!("sdn-controller may be running, so boatswain stands aside. {}", cause.message);
            return Some(Blocker::new(Reason::UpstreamRunning, cause.object, message, cause.remedy));
        }
        let lease = ObjectRef::namespaced("Lease", names::SDN_NAMESPACE, names::SDN_LEASE);
        let by_lease = self.sdn_lease_end(now).map(|_| sdn::running(lease));
        sdn::sdn_running(only(&self.sdn_workload).as_deref(), None, now).or(by_lease)
    }

    /// The network, unless something stops all work.
    pub(super) fn network(&self, runtime: &Runtime, now: Timestamp) -> Result<Network, Blocker> {
        runtime.yield_to(self.rival(now)).map_or(Ok(()), Err)?;
        if [self.networks.state(), self.subnets.state()].contains(&CacheState::NotServed) {
            return Err(network::crds_missing());
        }
        let doubts = [doubt(&self.nodes), doubt(&self.subnets), doubt(&self.networks), doubt(&self.budget)];
        doubts.into_iter().flatten().next().map_or(Ok(()), Err)?;
        Network::read(
            self.networks.get(names::DEFAULT).as_deref(),
            self.networks.malformed(names::DEFAULT).as_ref(),
        )
    }
}

fn only<K: Cached>(cache: &Cache<K>) -> Option<Arc<K>> {
    cache.list().pop()
}

/// Why a cache cannot be believed.
fn doubt<K: Cached>(cache: &Cache<K>) -> Option<Blocker> {
    cache.failure().or_else(|| {
        (cache.state() != CacheState::Synced).then(|| {
            let message = format!("The controller has not read the {} yet.", K::plural(&()));
            Blocker::new(Reason::ApiRefused, ObjectRef::cluster(&K::kind(&()), "*"), message, "Wait.")
        })
    })
}
