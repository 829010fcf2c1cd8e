//! What a Windows node needs from an OpenShift cluster.
//!
//! The shared bootstrap token's Secret tells that the cluster is OpenShift. Its Infrastructure, its
//! network operator's configuration, its ControllerConfig and its newest rendered worker MachineConfig
//! then give the [`Settings`]. Each watch starts when it is first needed, so a cluster without Windows
//! hosts pays for none.

mod data_url;
mod ignition;
mod kinds;
mod settings;
#[cfg(test)]
mod tests;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use boatswain_api::{Blocker, ObjectRef, Reason, names, windows};
use boatswain_runtime::{Cache, CacheState, Cached, Permission, READ, Runtime, Scope, Subscription};
use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

pub(crate) use self::settings::{Platform, Settings};
use self::{
    kinds::{ControllerConfig, Infrastructure, MachineConfig, Network},
    settings::Sources,
};

const TOKEN_NAMESPACE: &str = "openshift-machine-config-operator";
const TOKEN_SECRET: &str = "node-bootstrapper-token";
const EXPORTER_SECRET: &str = "windows-machine-config-operator-tls";
const CLUSTER: &str = "cluster";
const CONTROLLER_CONFIG: &str = "machine-config-controller";
const MACHINE_CONFIGURATION: &str = "machineconfiguration.openshift.io";
/// How long after its start a watch's first list is waited for. Past that, a change brings the answer.
const PATIENCE: Duration = Duration::from_secs(15);

/// What Windows hosts need of OpenShift. The Secrets' namespaces may not exist at install time, so those
/// are bound by name alone.
pub const PERMISSIONS: &[Permission] = &[
    Permission::new("", &["secrets"], READ).named(&[TOKEN_SECRET, EXPORTER_SECRET]),
    Permission::new("config.openshift.io", &["infrastructures"], READ).named(&[CLUSTER]),
    Permission::new("operator.openshift.io", &["networks"], READ).named(&[CLUSTER]),
    Permission::new(MACHINE_CONFIGURATION, &["controllerconfigs"], READ).named(&[CONTROLLER_CONFIG]),
    Permission::new(MACHINE_CONFIGURATION, &["machineconfigs"], READ),
];

type Listeners = Arc<Mutex<Vec<Box<dyn Fn() + Send + Sync>>>>;

pub(crate) struct OpenShift {
    runtime: Runtime,
    listeners: Listeners,
    token: OnceLock<Watch<Secret>>,
    cluster: OnceLock<ClusterWatches>,
    /// In upstream's namespace, and in ours.
    exporter: OnceLock<[Watch<Secret>; 2]>,
}

struct ClusterWatches {
    infrastructure: Watch<Infrastructure>,
    network: Watch<Network>,
    controller: Watch<ControllerConfig>,
    machine_configs: Watch<MachineConfig>,
}

impl OpenShift {
    /// Starts no watch.
    pub(crate) fn new(runtime: &Runtime) -> Self {
        Self {
            runtime: runtime.clone(),
            listeners: Listeners::default(),
            token: OnceLock::new(),
            cluster: OnceLock::new(),
            exporter: OnceLock::new(),
        }
    }

    /// Whether the cluster has OpenShift's shared bootstrap token.
    pub(crate) async fn is_present(&self) -> Result<bool, Blocker> {
        Ok(self.token().await?.is_some())
    }

    pub(crate) async fn settings(&self) -> Result<Arc<Settings>, Blocker> {
        let token = self.token().await?.ok_or_else(settings::no_token)?;
        let watches = self.cluster.get_or_init(|| self.watch_cluster());
        let sources = Sources {
            token,
            infrastructure: watches.infrastructure.object().await?,
            network: watches.network.object().await?,
            controller: watches.controller.object().await?,
            machine_configs: watches.machine_configs.filled().await?.list(),
        };
        Settings::read(&sources).map(Arc::new)
    }

    /// The exporter's certificate and private key, in PEM.
    pub(crate) async fn exporter_certificate(&self) -> Result<Option<(String, String)>, Blocker> {
        let watches = self.exporter.get_or_init(|| {
            [
                self.watch_secret(
                    Scope::Object(windows::NAMESPACE, EXPORTER_SECRET),
                    windows::NAMESPACE,
                    EXPORTER_SECRET,
                ),
                self.watch_secret(Scope::Namespace(names::NAMESPACE), names::NAMESPACE, EXPORTER_SECRET),
            ]
        });
        for watch in watches {
            if let Some(secret) = watch.object().await?
                && let Some(pair) = entry(&secret, "tls.crt").zip(entry(&secret, "tls.key"))
            {
                return Ok(Some(pair));
            }
        }
        Ok(None)
    }

    /// Calls `listener`, which must not block, whenever an answer of this type's may have changed.
    pub(crate) fn on_change(&self, listener: impl Fn() + Send + Sync + 'static) {
        self.listeners.lock().push(Box::new(listener));
    }

    async fn token(&self) -> Result<Option<Arc<Secret>>, Blocker> {
        let scope = Scope::Object(TOKEN_NAMESPACE, TOKEN_SECRET);
        self.token.get_or_init(|| self.watch_secret(scope, TOKEN_NAMESPACE, TOKEN_SECRET)).object().await
    }

    fn watch_secret(&self, scope: Scope, namespace: &str, name: &'static str) -> Watch<Secret> {
        let watched = ObjectRef::namespaced("Secret", namespace, name);
        self.watch(self.runtime.scoped_cache(scope), watched, move |secret: &Secret| {
            (secret.metadata.name.as_deref() == Some(name)).then(|| secret.data.clone())
        })
    }

    fn watch_cluster(&self) -> ClusterWatches {
        ClusterWatches {
            infrastructure: self.watch_named(CLUSTER, |object: &Infrastructure| Some(object.status.clone())),
            network: self.watch_named(CLUSTER, |object: &Network| Some(object.spec.clone())),
            controller: self
                .watch_named(CONTROLLER_CONFIG, |object: &ControllerConfig| Some(object.spec.clone())),
            machine_configs: self.watch(
                self.runtime.cache(),
                ObjectRef::cluster("MachineConfig", "*"),
                |object: &MachineConfig| object.worker.clone(),
            ),
        }
    }

    fn watch_named<K: Cached, F: PartialEq + 'static>(
        &self,
        name: &'static str,
        facts: fn(&K) -> Option<F>,
    ) -> Watch<K> {
        self.watch(self.runtime.named_cache(name), ObjectRef::cluster(&K::kind(&()), name), facts)
    }

    /// `facts` gives all that is read from an object. No other change is passed on.
    fn watch<K: Cached, F: PartialEq>(
        &self,
        cache: Cache<K>,
        watched: ObjectRef,
        facts: impl Fn(&K) -> Option<F> + Send + Sync + 'static,
    ) -> Watch<K> {
        let listeners = self.listeners.clone();
        let notify = move || listeners.lock().iter().for_each(|listener| listener());
        let on_state = cache.subscribe_to_state(notify.clone());
        let on_object = cache.subscribe(move |_, old, new| {
            let is_malformed = old.is_none() && new.is_none();
            if is_malformed || old.and_then(&facts) != new.and_then(&facts) {
                notify();
            }
        });
        Watch { cache, watched, deadline: Instant::now() + PATIENCE, _subscriptions: [on_state, on_object] }
    }
}

struct Watch<K> {
    cache: Cache<K>,
    watched: ObjectRef,
    deadline: Instant,
    _subscriptions: [Subscription; 2],
}

impl<K: Cached> Watch<K> {
    /// The cache, if what it lacks is known not to exist.
    async fn filled(&self) -> Result<&Cache<K>, Blocker> {
        // The state tells whether the wait ran out.
        let _ = timeout_at(self.deadline, self.cache.settled()).await;
        if self.cache.state() != CacheState::Filling {
            return Ok(&self.cache);
        }
        Err(self.cache.failure().unwrap_or_else(|| {
            Blocker::new(
                Reason::ApiRefused,
                self.watched.clone(),
                format!("The API server has not answered the request for {}.", self.watched),
                "Check the API server's health, and the controller's way to it.",
            )
        }))
    }

    async fn object(&self) -> Result<Option<Arc<K>>, Blocker> {
        let ObjectRef { namespace, name, .. } = &self.watched;
        let key = namespace.as_ref().map_or_else(|| name.clone(), |namespace| format!("{namespace}/{name}"));
        let cache = self.filled().await?;
        match cache.malformed(&key) {
            None => Ok(cache.get(&key)),
            Some(malformed) => Err(Blocker::new(
                Reason::Malformed,
                self.watched.clone(),
                format!("{} does not parse: {}.", self.watched, malformed.error),
                "Correct the object.",
            )),
        }
    }
}

/// A Secret's entry, if it holds text.
fn entry(secret: &Secret, name: &str) -> Option<String> {
    String::from_utf8(secret.data.as_ref()?.get(name)?.0.clone()).ok().filter(|text| !text.trim().is_empty())
}
