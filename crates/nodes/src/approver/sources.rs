//! The caches that verdicts rest on. Every lookup goes by an index, so none grows with the cluster.

use std::sync::Arc;

use boatswain_api::{Host, machines::Machine};
use boatswain_runtime::{Cache, CacheState, Cached, Index, Runtime, Scope, Subscription, Upstream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Node};

use super::{
    CloudIdentities, Identity, Known, MachineIdentity,
    renewal::AUTHORITY,
    upstream::{SETTINGS, UPSTREAM, UPSTREAM_NAMESPACE, joins_disabled},
};
use crate::node::machine_id;

const HOSTS_BY_NODE: Index<Host> = Index {
    name: "identity",
    values: |host| Identity::of_host(host).map(|identity| identity.node_name).into_iter().collect(),
};
const MACHINES_BY_NODE: Index<Machine> = Index {
    name: "identity",
    values: |machine| MachineIdentity::of(machine).map(|identity| identity.node_names).unwrap_or_default(),
};

#[derive(Clone)]
pub(super) struct Sources {
    hosts: Cache<Host>,
    pub(super) machines: Cache<Machine>,
    pub(super) nodes: Cache<Node>,
    clouds: CloudIdentities,
    upstream: Upstream,
    settings: Cache<ConfigMap>,
    authority: Cache<ConfigMap>,
}

impl Sources {
    /// Waits for the Nodes, and for each other kind until it is listed or turns out to be out of reach.
    pub(super) async fn start(runtime: &Runtime, clouds: CloudIdentities) -> Self {
        let sources = Self {
            hosts: runtime.cache(),
            machines: runtime.cache(),
            nodes: runtime.cache(),
            clouds,
            upstream: Upstream::watch(runtime, UPSTREAM_NAMESPACE, UPSTREAM),
            settings: runtime.scoped_cache(Scope::Object(UPSTREAM_NAMESPACE, SETTINGS)),
            authority: runtime.scoped_cache(Scope::Object(AUTHORITY.0, AUTHORITY.1)),
        };
        let Self { hosts, machines, nodes, upstream, settings, authority, .. } = &sources;
        tokio::join!(
            nodes.synced(),
            hosts.settled(),
            machines.settled(),
            upstream.settled(),
            settings.settled(),
            authority.settled()
        );
        sources
    }

    pub(super) fn known(&self, name: &str) -> Known {
        let settings = self.settings.list().pop().and_then(|settings| joins_disabled(&settings));
        Known {
            identities: identities(&self.hosts, &HOSTS_BY_NODE, name, Identity::of_host),
            machines: identities(&self.machines, &MACHINES_BY_NODE, name, MachineIdentity::of),
            vm: self.clouds.get(name),
            node: self.nodes.get(name),
            standing_aside: self.upstream.blocker(),
            // Settings that cannot be read may forbid them.
            joins_disabled: settings.or_else(|| self.settings.failure()),
            as_of: Timestamp::now(),
        }
    }

    /// The ConfigMap with the authorities that have signed kubelets' certificates, if the cluster has one.
    pub(super) fn authority(&self) -> Option<Arc<ConfigMap>> {
        self.authority.list().pop()
    }

    /// Calls `one` with each Node name under which something changes, and `all` when anything may have.
    pub(super) fn on_change(
        &self,
        one: impl Fn(&str) + Clone + Send + Sync + 'static,
        all: impl Fn() + Clone + Send + Sync + 'static,
    ) -> Vec<Subscription> {
        let (by_host, by_machine) = (one.clone(), one.clone());
        self.clouds.on_change(one.clone());
        let on_object = |cache: &Cache<ConfigMap>| {
            let all = all.clone();
            cache.subscribe(move |_, _, _| all())
        };
        vec![
            self.hosts.subscribe(move |_, old, new| {
                changed(old, new, Identity::of_host).for_each(|identity| by_host(&identity.node_name));
            }),
            self.machines.subscribe(move |_, old, new| {
                let names = changed(old, new, MachineIdentity::of).flat_map(|identity| identity.node_names);
                names.for_each(|name| by_machine(&name));
            }),
            self.nodes.subscribe(move |name, old, new| {
                if old.map(which_machine) != new.map(which_machine) {
                    one(name);
                }
            }),
            self.hosts.subscribe_to_state(all.clone()),
            self.machines.subscribe_to_state(all.clone()),
            self.settings.subscribe_to_state(all.clone()),
            on_object(&self.settings),
            on_object(&self.authority),
            self.upstream.subscribe(all.clone()),
        ]
    }
}

/// Half a list could hide a rival for the name, so it yields nothing.
fn identities<K: Cached, I>(
    cache: &Cache<K>,
    index: &Index<K>,
    name: &str,
    of: fn(&K) -> Option<I>,
) -> Vec<I> {
    match cache.state() {
        CacheState::Synced => cache.lookup(index, name).iter().filter_map(|object| of(object)).collect(),
        CacheState::Filling | CacheState::NotServed => Vec::new(),
    }
}

/// An object's identities before and after, if they differ.
fn changed<K, I: PartialEq>(
    old: Option<&K>,
    new: Option<&K>,
    of: fn(&K) -> Option<I>,
) -> impl Iterator<Item = I> + use<K, I> {
    let (old, new) = (old.and_then(of), new.and_then(of));
    (old != new).then_some([old, new]).into_iter().flatten().flatten()
}

fn which_machine(node: &Node) -> (Option<&str>, Option<String>) {
    (node.metadata.uid.as_deref(), machine_id(node))
}
