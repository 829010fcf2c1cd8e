//! The handle that controllers share.

use std::{
    any::{Any, TypeId},
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use boatswain_api::{Blocker, ObjectRef, Reason, text::error_chain};
use k8s_openapi::{
    NamespaceResourceScope,
    api::core::v1::{Event, ObjectReference},
};
use kube::{Api, Client, Config, Resource, core::ApiResource};
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};

use crate::{
    ApiError, Backoff, Cache, CacheState, Cached, Metrics, Queue, Scope, Severity,
    client::{WriteGate, connect, connect_through},
    events::{self, Recorder},
    watch_health::WatchHealth,
};

/// Events beyond this many unsent ones are dropped: they must never hold up the work they describe.
const EVENT_BACKLOG: usize = 1024;
const EVENT_ATTEMPTS: u32 = 4;
const EVENT_RETRY: Backoff = Backoff { first: Duration::from_millis(100), cap: Duration::from_secs(1) };

/// The client, caches, events and metrics of one process.
#[derive(Clone)]
pub struct Runtime(Arc<Shared>);

struct Shared {
    config: Config,
    client: Client,
    election_client: Client,
    gate: WriteGate,
    dry_run: bool,
    looks_past_rivals: AtomicBool,
    caches: Mutex<HashMap<CacheKey, RunningCache>>,
    metrics: Arc<Metrics>,
    recorder: Arc<Recorder>,
    outbox: mpsc::Sender<Box<Event>>,
    blockers: Mutex<HashMap<ObjectRef, Vec<Blocker>>>,
    on_lease: Mutex<BTreeMap<ObjectRef, Blocker>>,
    proposals: Mutex<HashMap<ObjectRef, Vec<String>>>,
}

/// The kind, and the namespace and name that the cache is limited to.
type CacheKey = (TypeId, Option<&'static str>, Option<&'static str>);

struct RunningCache {
    cache: Box<dyn Any + Send>,
    state: watch::Receiver<CacheState>,
    health: Arc<WatchHealth>,
    watch: tokio::task::AbortHandle,
}

impl Drop for RunningCache {
    fn drop(&mut self) {
        self.watch.abort();
    }
}

impl Runtime {
    /// Contacts nothing yet. Writes are refused until [`lead`](crate::lead) wins the Lease, and always in a dry run.
    pub fn new(config: Config, dry_run: bool) -> Result<Self, ApiError> {
        let gate = WriteGate::default();
        let client = connect_through(config.clone(), Some(gate.clone()))?;
        let recorder = Arc::new(Recorder::new(client.clone()));
        let (outbox, unsent) = mpsc::channel(EVENT_BACKLOG);
        tokio::spawn(send_events(recorder.clone(), unsent));
        Ok(Self(Arc::new(Shared {
            election_client: connect(config.clone())?,
            config,
            client,
            gate,
            dry_run,
            looks_past_rivals: AtomicBool::default(),
            caches: Mutex::default(),
            metrics: Arc::new(Metrics::new()),
            recorder,
            outbox,
            blockers: Mutex::default(),
            on_lease: Mutex::default(),
            proposals: Mutex::default(),
        })))
    }

    /// The client for controllers.
    pub fn client(&self) -> Client {
        self.0.client.clone()
    }

    /// Like [`client`](Self::client), with the rights of `user` alone.
    pub fn client_as(&self, user: &str) -> Result<Client, ApiError> {
        let mut config = self.0.config.clone();
        (config.auth_info.impersonate, config.auth_info.impersonate_groups) = (Some(user.to_owned()), None);
        connect_through(config, Some(self.0.gate.clone()))
    }

    /// How this process reaches the API server.
    pub fn config(&self) -> &Config {
        &self.0.config
    }

    /// Whether controllers should [`propose`](Self::propose) their plans and not act on them.
    pub fn dry_run(&self) -> bool {
        self.0.dry_run
    }

    /// Whether this process may change anything now. Side effects that bypass the API server check this.
    pub fn may_act(&self) -> bool {
        self.0.gate.is_open()
    }

    /// The process's metrics.
    pub fn metrics(&self) -> &Metrics {
        &self.0.metrics
    }

    /// A new queue, whose logs and metrics bear `controller`.
    pub fn queue(&self, controller: &'static str) -> Queue {
        Queue::new(controller, self.0.metrics.clone())
    }

    /// The one cache of all objects of a kind. Its watch starts on first use.
    pub fn cache<K: Cached>(&self) -> Cache<K> {
        self.shared_cache(None, None)
    }

    /// The one cache of a kind's objects with this name: one of a cluster-scoped kind, or else one for
    /// each namespace. A rule that is limited to the name allows it.
    pub fn named_cache<K: Cached>(&self, name: &'static str) -> Cache<K> {
        self.shared_cache(None, Some(name))
    }

    /// The one cache of a kind's objects within `scope`.
    pub fn scoped_cache<K>(&self, scope: Scope) -> Cache<K>
    where
        K: Cached + Resource<Scope = NamespaceResourceScope>,
    {
        let (namespace, name) = match scope {
            Scope::Namespace(namespace) => (namespace, None),
            Scope::Object(namespace, name) => (namespace, Some(name)),
        };
        self.shared_cache(Some(namespace), name)
    }

    fn shared_cache<K: Cached>(
        &self,
        namespace: Option<&'static str>,
        name: Option<&'static str>,
    ) -> Cache<K> {
        let key = (TypeId::of::<K>(), namespace, name);
        let mut caches = self.0.caches.lock();
        if let Some(cache) = caches.get(&key).and_then(|running| running.cache.downcast_ref::<Cache<K>>()) {
            return cache.clone();
        }
        let watched = ObjectRef {
            kind: K::kind(&()).into_owned(),
            namespace: namespace.map(str::to_owned),
            name: name.unwrap_or("*").to_owned(),
        };
        let health = Arc::new(WatchHealth::new(watched, self.0.metrics.clone()));
        let (cache, kind) = (Cache::new(health.clone()), ApiResource::erase::<K>(&()));
        let api = match namespace {
            Some(namespace) => Api::namespaced_with(self.client(), namespace, &kind),
            None => Api::all_with(self.client(), &kind),
        };
        let watch = tokio::spawn(cache.clone().follow(api, name)).abort_handle();
        caches.insert(
            key,
            RunningCache { cache: Box::new(cache.clone()), state: cache.state_changes(), health, watch },
        );
        cache
    }

    /// Logs an event and sends it in the background.
    pub fn event(&self, object: ObjectReference, severity: Severity, reason: &str, message: &str) {
        let event = logged(object, severity, reason, message);
        if !self.dry_run() && self.0.outbox.try_send(Box::new(event)).is_err() {
            self.metrics().counter("events_dropped", "Events dropped because too many were unsent").inc();
        }
    }

    /// Like [`event`](Self::event), for news that must be stored before the work goes on.
    pub async fn event_now(
        &self,
        object: ObjectReference,
        severity: Severity,
        reason: &str,
        message: &str,
    ) -> Result<(), ApiError> {
        self.0.recorder.send(logged(object, severity, reason, message)).await
    }

    /// States all that holds `object` back now. Each new blocker becomes a log line and an event,
    /// and all count in `boatswain_blocked`.
    pub fn report(&self, object: &ObjectReference, blockers: &[Blocker]) {
        let key = ObjectRef {
            kind: object.kind.clone().unwrap_or_default(),
            namespace: object.namespace.clone(),
            name: object.name.clone().unwrap_or_default(),
        };
        let before = self.replace_blockers(&key, blockers);
        for blocker in blockers.iter().filter(|blocker| !before.contains(blocker)) {
            let message = format!("{}. {}", blocker.message.trim_end_matches('.'), blocker.remedy);
            let severity =
                if blocker.reason == Reason::Paused { Severity::Normal } else { Severity::Warning };
            self.event(object.clone(), severity, &blocker.reason.to_string(), &message);
        }
    }

    /// Like [`report`](Self::report), for blockers that an earlier leader announced: they only count.
    pub fn report_quietly(&self, object: &ObjectRef, blockers: &[Blocker]) {
        self.replace_blockers(object, blockers);
    }

    /// States what holds back work on `object`, where no status can say so. `why` reads it on the leader's Lease.
    pub fn report_on_lease(&self, object: &ObjectRef, blocker: Option<Blocker>) {
        self.replace_blockers(object, blocker.as_slice());
        let mut on_lease = self.0.on_lease.lock();
        on_lease.remove(object);
        on_lease.extend(blocker.map(|blocker| (object.clone(), blocker)));
    }

    /// Logs what a dry run would do to `object`, unless it said the same last time.
    pub fn propose(&self, object: &ObjectRef, actions: Vec<String>) {
        if self.0.proposals.lock().insert(object.clone(), actions.clone()).as_ref() != Some(&actions) {
            actions.iter().for_each(|action| tracing::info!("dry run: would {action}"));
        }
    }

    /// Has a dry run, which fights with nobody, plan as if upstream's programs had stopped.
    pub fn look_past_rivals(&self) {
        self.0.looks_past_rivals.store(self.dry_run(), Ordering::Relaxed);
    }

    /// The `rival` for which a component must stand aside, unless this process looks past it.
    pub fn yield_to(&self, rival: Option<Blocker>) -> Option<Blocker> {
        match rival {
            Some(Blocker { object, .. }) if self.0.looks_past_rivals.load(Ordering::Relaxed) => {
                self.propose(
                    &object,
                    vec![format!("stand aside for {object}, but plans as if that had stopped")],
                );
                None
            }
            rival => rival,
        }
    }

    /// Drops what is remembered about an object that is gone.
    pub fn forget(&self, object: &ObjectRef) {
        self.replace_blockers(object, &[]);
        self.0.proposals.lock().remove(object);
    }

    fn replace_blockers(&self, object: &ObjectRef, blockers: &[Blocker]) -> Vec<Blocker> {
        let mut known = self.0.blockers.lock();
        let before = if blockers.is_empty() {
            known.remove(object)
        } else {
            known.insert(object.clone(), blockers.to_vec())
        };
        let before = before.unwrap_or_default();
        for (blockers, change) in [(before.as_slice(), -1), (blockers, 1)] {
            let reasons: BTreeSet<Reason> = blockers.iter().map(|blocker| blocker.reason).collect();
            reasons.into_iter().for_each(|reason| self.metrics().count_blocked(&object.kind, reason, change));
        }
        before
    }

    /// A process that stops leading must not keep counting what the next leader now reports.
    pub(crate) fn forget_all(&self) {
        let objects: Vec<ObjectRef> = self.0.blockers.lock().keys().cloned().collect();
        objects.iter().for_each(|object| self.forget(object));
        self.0.on_lease.lock().clear();
    }

    /// All that the leader's Lease says is in the way.
    pub(crate) fn lease_blockers(&self) -> Vec<Blocker> {
        self.failing_watches().into_iter().chain(self.0.on_lease.lock().values().cloned()).collect()
    }

    pub(crate) fn caches_filled(&self) -> bool {
        self.0.caches.lock().values().all(|running| *running.state.borrow() != CacheState::Filling)
    }

    /// A blocker for each cache whose watch keeps failing.
    pub(crate) fn failing_watches(&self) -> Vec<Blocker> {
        let mut blockers: Vec<Blocker> =
            self.0.caches.lock().values().filter_map(|running| running.health.blocker()).collect();
        blockers.sort_by(|a, b| a.object.cmp(&b.object));
        blockers
    }

    pub(crate) fn election_client(&self) -> Client {
        self.0.election_client.clone()
    }

    pub(crate) fn gate(&self) -> &WriteGate {
        &self.0.gate
    }
}

fn logged(object: ObjectReference, severity: Severity, reason: &str, message: &str) -> Event {
    let event = events::draft(object, severity, reason, message);
    let message = event.message.as_deref().unwrap_or_default();
    match severity {
        Severity::Normal => tracing::info!(reason, "{message}"),
        Severity::Warning => tracing::warn!(reason, "{message}"),
    }
    event
}

async fn send_events(recorder: Arc<Recorder>, mut unsent: mpsc::Receiver<Box<Event>>) {
    while let Some(event) = unsent.recv().await {
        for attempt in 1..=EVENT_ATTEMPTS {
            match recorder.send((*event).clone()).await {
                Ok(()) => break,
                Err(error) if error.is_refusal() || attempt == EVENT_ATTEMPTS => {
                    tracing::warn!("{}", error_chain(&error));
                    break;
                }
                Err(_) => tokio::time::sleep(EVENT_RETRY.after(attempt)).await,
            }
        }
    }
}
