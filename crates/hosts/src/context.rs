//! What all reconciles share: the caches, the kit store, and the names that are spoken for.

use std::{collections::HashMap, sync::Arc, time::Duration};

use boatswain_api::{Blocker, Host, HostIdentity, HostProfile, Os, PinnedKey, names};
use boatswain_kit::Store;
use boatswain_nodes::{Budget, Drainer};
use boatswain_runtime::{ApiError, ApiResultExt, Cache, Index, Runtime, Scope};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Node, Secret};
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::{
    Settings,
    cluster::{CLUSTER_INFO, Cluster, KUBELET_CONFIG},
    machine::Turns,
    memory::Memory,
    meters::Meters,
    plan::Rivals,
    probe::Probe,
    rollout,
    route::{key_secrets, secret_ref},
    target::short_digest,
    windows::WindowsCluster,
};

pub(crate) const HOSTS_BY_PROFILE: Index<Host> =
    Index { name: "profile", values: |host| vec![host.spec.profile.clone()] };
pub(crate) const HOSTS_BY_SECRET: Index<Host> = Index {
    name: "secret",
    values: |host| key_secrets(host).map(|secret| secret_ref(secret).name).collect(),
};
/// By each thing that only one Host may have.
pub(crate) const HOSTS_BY_CLAIM: Index<Host> = Index {
    name: "claim",
    values: |host| {
        let status = host.status.as_ref();
        let identity =
            status.and_then(|status| Some(claims(status.identity.as_ref()?, status.host_key.as_ref())));
        identity.into_iter().flatten().chain(host.uid()).collect()
    },
};

pub(crate) fn node_claim(node_name: &str) -> String {
    format!("node {node_name}")
}

/// The Node name and the machine. Clones share a machine ID, but seldom their host keys too.
fn claims(identity: &HostIdentity, key: Option<&PinnedKey>) -> [String; 2] {
    [
        node_claim(&identity.node_name),
        format!("machine {} {}", identity.machine_id, key.map_or("", |key| &key.key)),
    ]
}

pub(crate) struct Context {
    pub runtime: Runtime,
    pub hosts: Cache<Host>,
    pub profiles: Cache<HostProfile>,
    pub nodes: Cache<Node>,
    pub secrets: Cache<Secret>,
    pub cluster_info: Cache<ConfigMap>,
    pub kubelet_config: Cache<ConfigMap>,
    pub windows: WindowsCluster,
    pub budget: Budget,
    pub drainer: Drainer,
    pub kits: Store,
    pub turns: Turns,
    pub meters: Meters,
    pub probe_interval: Duration,
    pub memories: Mutex<HashMap<String, Memory>>,
    /// Hosts that wait for the budget, longest first.
    pub waiting_for_budget: Mutex<Vec<String>>,
    /// Claims made by this process, with their Host's name. They cover the time until the cache shows them.
    reserved: Mutex<HashMap<String, String>>,
    cluster_id: OnceCell<String>,
}

impl Context {
    /// Starts the caches, and waits until they are full.
    pub(crate) async fn start(runtime: Runtime, settings: &Settings) -> Arc<Self> {
        // Each controller sweeps away the kits that its own cluster does not name.
        let cluster_folder = short_digest(&runtime.config().cluster_url.to_string());
        let context = Self {
            hosts: runtime.cache(),
            profiles: runtime.cache(),
            nodes: runtime.cache(),
            secrets: runtime.scoped_cache(Scope::Namespace(names::NAMESPACE)),
            cluster_info: runtime.scoped_cache(Scope::Object(CLUSTER_INFO.0, CLUSTER_INFO.1)),
            kubelet_config: runtime.scoped_cache(Scope::Object(KUBELET_CONFIG.0, KUBELET_CONFIG.1)),
            windows: WindowsCluster::new(&runtime),
            budget: Budget::new(&runtime),
            drainer: Drainer::new(&runtime),
            kits: Store::new(
                settings.cache_dir.join("kits").join(cluster_folder),
                settings.local_root.clone(),
            ),
            turns: Turns::new(settings.parallel),
            meters: Meters(runtime.clone()),
            probe_interval: settings.probe_interval,
            memories: Mutex::default(),
            waiting_for_budget: Mutex::default(),
            reserved: Mutex::default(),
            cluster_id: OnceCell::new(),
            runtime,
        };
        context.hosts.synced().await;
        context.profiles.synced().await;
        context.nodes.synced().await;
        context.secrets.synced().await;
        context.cluster_info.synced().await;
        context.kubelet_config.synced().await;
        context.budget.synced().await;
        context.drainer.synced().await;
        Arc::new(context)
    }

    pub(crate) fn cluster(&self) -> Result<Cluster, Blocker> {
        let (info, kubelet) = (self.cluster_info.list(), self.kubelet_config.list());
        Cluster::read(info.first().map(Arc::as_ref), kubelet.first().map(Arc::as_ref))
    }

    /// Which rollout a profile is in now. It is the same for all of the profile's Hosts.
    pub(crate) async fn rollout(&self, profile: &HostProfile) -> Result<String, Blocker> {
        let openshift = &self.windows.openshift;
        let for_windows = profile.spec.kit.artifacts.iter().any(|artifact| artifact.os == Os::Windows);
        let settings = if for_windows && openshift.is_present().await? {
            Some(openshift.settings().await?)
        } else {
            None
        };
        Ok(rollout::of(profile, self.cluster().ok().as_ref(), settings.as_deref()))
    }

    /// The UID of kube-system, which outlives every certificate and address.
    pub(crate) async fn cluster_id(&self) -> Result<String, ApiError> {
        let read = async || {
            let namespace = Api::<Namespace>::all(self.runtime.client()).get("kube-system").await;
            Ok(namespace.during(|| "read Namespace/kube-system".to_owned())?.uid().unwrap_or_default())
        };
        self.cluster_id.get_or_try_init(read).await.cloned()
    }

    pub(crate) fn rivals(
        &self,
        host: &str,
        identity: &HostIdentity,
        key: Option<&PinnedKey>,
        probe: &Probe,
    ) -> Rivals {
        let reserved = self.reserved.lock();
        let other = |claim: &String| {
            let cached = self.hosts.lookup(&HOSTS_BY_CLAIM, claim).into_iter().map(|other| other.name_any());
            cached.chain(reserved.get(claim).cloned()).find(|other| other != host)
        };
        let [node, machine] = claims(identity, key);
        let owner = probe.ledger.owner.as_ref().and_then(|owner| other(&owner.host));
        Rivals { for_node_name: other(&node), for_machine: owner.or_else(|| other(&machine)) }
    }

    /// Speaks for an identity before it is stored. Fails if another Host did so since `rivals` was asked.
    pub(crate) fn reserve(&self, host: &str, identity: &HostIdentity, key: Option<&PinnedKey>) -> bool {
        let mut reserved = self.reserved.lock();
        let claims = claims(identity, key);
        if claims.iter().any(|claim| reserved.get(claim).is_some_and(|holder| holder != host)) {
            return false;
        }
        reserved.retain(|_, holder| holder != host);
        reserved.extend(claims.map(|claim| (claim, host.to_owned())));
        true
    }

    pub(crate) fn forget(&self, host: &str) {
        self.reserved.lock().retain(|_, holder| holder != host);
        self.waiting_for_budget.lock().retain(|waiting| waiting != host);
        self.memories.lock().remove(host);
    }
}
