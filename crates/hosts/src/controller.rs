//! Turns changes in the cluster into Hosts to reconcile.
//!
//! A Host depends on its profile, its Secrets, its Node and that Node's pods, the cluster's two
//! ConfigMaps, and the disruption budget; a Windows Host also on OpenShift's objects and on upstream's
//! Deployment. Each change wakes only the Hosts that it concerns.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use boatswain_api::{Host, HostPhase, Os, Reason};
use boatswain_runtime::{Queue, Runtime, Subscription};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use serde_json::json;

use crate::{
    Settings,
    context::{Context, HOSTS_BY_CLAIM, HOSTS_BY_PROFILE, HOSTS_BY_SECRET, node_claim},
    plan::NodeFacts,
    reconcile::reconcile,
    tidy::tidy_profiles,
};

/// How many of the Hosts in line are woken when the budget changes. Each that gets a share changes it
/// again, which wakes the next.
const WOKEN_FOR_BUDGET: usize = 8;
/// Many, because most of them only wait for a machine to answer. `Turns` bounds the real work.
const WORKERS: usize = 256;
const ALL_PROFILES: &str = "all";

/// Runs the `hosts` component for as long as the future is polled.
pub async fn run(runtime: Runtime, settings: Settings) -> Infallible {
    let context = Context::start(runtime.clone(), &settings).await;
    let (hosts, profiles) = (runtime.queue("hosts"), runtime.queue("hostprofiles"));
    let _subscriptions = subscribe(&Waker {
        context: context.clone(),
        hosts: hosts.clone(),
        profiles: profiles.clone(),
        was_paused: Arc::default(),
    });
    tracing::info!(hosts = context.hosts.count(), "watching Hosts");
    tokio::select! {
        never = hosts.work(WORKERS.max(settings.parallel), |name| reconcile(context.clone(), name)) => never,
        never = profiles.work(1, |_| tidy_profiles(context.clone())) => never,
    }
}

#[derive(Clone)]
struct Waker {
    context: Arc<Context>,
    hosts: Queue,
    profiles: Queue,
    was_paused: Arc<AtomicBool>,
}

fn subscribe(waker: &Waker) -> Vec<Subscription> {
    let context = &waker.context;
    let [hosts, profiles, nodes, pods, secrets, info, kubelet, budget, windows] =
        std::array::from_fn(|_| waker.clone());
    let (queue, profile_queue, all_hosts) = (windows.hosts, windows.profiles, context.hosts.clone());
    context.windows.on_change(move || {
        profile_queue.add(ALL_PROFILES);
        all_hosts
            .list()
            .iter()
            .filter(|host| may_be_windows(host))
            .for_each(|host| queue.add(&host.name_any()));
    });
    vec![
        context.hosts.subscribe(move |name, old, new| hosts.host_changed(name, old, new)),
        context.profiles.subscribe(move |name, _, _| profiles.profile_changed(name)),
        context.nodes.subscribe(move |name, old, new| nodes.node_changed(name, old, new)),
        context.runtime.cache::<Pod>().subscribe(move |_, old, new| pods.pod_changed(old.or(new))),
        context.secrets.subscribe(move |key, _, _| secrets.secret_changed(key)),
        context.cluster_info.subscribe(move |_, _, _| info.cluster_changed()),
        context.kubelet_config.subscribe(move |_, _, _| kubelet.cluster_changed()),
        context.budget.subscribe(move || budget.budget_changed()),
    ]
}

impl Waker {
    fn wake(&self, hosts: impl IntoIterator<Item = Arc<Host>>) {
        hosts.into_iter().for_each(|host| self.hosts.add(&host.name_any()));
    }

    fn wake_blocked_by(&self, reasons: &[Reason]) {
        let is_blocked = |host: &Arc<Host>| {
            host.status
                .iter()
                .flat_map(|status| &status.blockers)
                .any(|blocker| reasons.contains(&blocker.reason))
        };
        self.wake(self.context.hosts.list().into_iter().filter(is_blocked));
    }

    fn host_changed(&self, name: &str, old: Option<&Host>, new: Option<&Host>) {
        // The status is the controller's own, and waking on it would undo every back-off.
        let inputs = |host: &Host| {
            let metadata = &host.metadata;
            json!([
                metadata.uid,
                metadata.generation,
                metadata.annotations,
                metadata.finalizers,
                metadata.deletion_timestamp
            ])
        };
        if new.is_none() || old.map(inputs) != new.map(inputs) {
            self.hosts.add(name);
        }
        if new.is_none() {
            self.wake_blocked_by(&[Reason::DuplicateHost, Reason::NodeNameTaken]);
        }
    }

    fn profile_changed(&self, name: &str) {
        self.wake(self.context.hosts.lookup(&HOSTS_BY_PROFILE, name));
        self.profiles.add(ALL_PROFILES);
    }

    fn node_changed(&self, name: &str, old: Option<&Node>, new: Option<&Node>) {
        let hosts = self.context.hosts.lookup(&HOSTS_BY_CLAIM, &node_claim(name));
        let inputs = |node: &Node| {
            let facts = NodeFacts { reported: None, ..NodeFacts::of(node) };
            (facts, node.labels().clone(), node.annotations().clone(), node.spec.clone())
        };
        // A mere heartbeat matters only to a Host that waits for one.
        let changed = old.map(inputs) != new.map(inputs);
        self.wake(hosts.into_iter().filter(|host| changed || is_changing(host)));
        if new.is_none() {
            self.wake_blocked_by(&[Reason::NodeNameTaken]);
        }
    }

    fn pod_changed(&self, pod: Option<&Pod>) {
        if let Some(node) = pod.and_then(|pod| pod.spec.as_ref()?.node_name.as_ref()) {
            let hosts = self.context.hosts.lookup(&HOSTS_BY_CLAIM, &node_claim(node));
            let waiting = self.context.waiting_for_budget.lock().clone();
            self.wake(
                hosts.into_iter().filter(|host| is_changing(host) && !waiting.contains(&host.name_any())),
            );
        }
    }

    fn secret_changed(&self, key: &str) {
        let name = key.rsplit('/').next().unwrap_or(key);
        self.wake(self.context.hosts.lookup(&HOSTS_BY_SECRET, name));
        let profiles = self.context.profiles.list();
        let using = profiles.iter().filter(|profile| profile.spec.kit.pull_secret.as_deref() == Some(name));
        using.for_each(|profile| self.profile_changed(&profile.name_any()));
    }

    fn cluster_changed(&self) {
        self.wake(self.context.hosts.list());
        self.profiles.add(ALL_PROFILES);
    }

    fn budget_changed(&self) {
        let paused = self.context.budget.paused().is_some();
        if self.was_paused.swap(paused, Ordering::Relaxed) != paused {
            self.wake(self.context.hosts.list());
        }
        let in_line: Vec<String> =
            self.context.waiting_for_budget.lock().iter().take(WOKEN_FOR_BUDGET).cloned().collect();
        in_line.iter().for_each(|name| self.hosts.add(name));
        let holders = self.context.budget.claims().into_iter().filter(|claim| claim.holder.kind == "Host");
        holders.for_each(|claim| self.hosts.add(&claim.holder.name));
    }
}

fn may_be_windows(host: &Host) -> bool {
    host.status
        .as_ref()
        .and_then(|status| status.identity.as_ref())
        .is_none_or(|identity| identity.os == Os::Windows)
}

fn is_changing(host: &Host) -> bool {
    host.status
        .as_ref()
        .is_some_and(|status| matches!(status.phase, Some(HostPhase::Upgrading | HostPhase::Removing)))
}
