//! The component `balancer`: its caches, and what each change calls for.

mod configuration;
mod deploy;
mod hearing;
mod metrics;
mod pods;
mod services;
mod standing;
mod statuses;
mod upstream;
mod write;

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    sync::Arc,
    time::Duration,
};

use boatswain_api::{balancer::names::SPEAKER, text::error_chain};
use boatswain_runtime::{
    ApiError, ApiResultExt, Cache, Cached, Fresh, Next, Queue, Runtime, Scope, Subscription,
};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, api::ListParams};
use parking_lot::Mutex;

use self::hearing::Hearing;
pub(crate) use self::upstream::NAMES as UPSTREAM_NAMES;
use crate::{
    allocate::Book,
    config::{Fault, Id},
    kinds::*,
    published::Orders,
};

const WORKERS: usize = 16;
const RETRY: Duration = Duration::from_secs(1);
/// The keys that are no Service's.
const CONFIGURATION: &str = "configuration";
const STANDING: &str = "standing";

/// How the `balancer` component runs.
#[derive(Clone, Debug)]
pub struct Options {
    /// Where the configuration is, and the speakers run.
    pub namespace: &'static str,
    /// The speakers' image, unless the MetalLB object names another.
    pub speaker_image: Option<String>,
}

struct Context {
    runtime: Runtime,
    options: Options,
    queue: Queue,
    /// The keys of Services, whose ServiceL2Statuses and ServiceBGPStatuses may wait for the addresses.
    status_queue: Queue,
    services: Cache<Service>,
    slices: Cache<Slice>,
    nodes: Cache<Node>,
    namespaces: Cache<Namespace>,
    installations: Cache<Installation>,
    pools: Cache<PoolObject>,
    layer2: Cache<Layer2Object>,
    bgp: Cache<BgpObject>,
    peers: Cache<PeerObject>,
    bfd: Cache<BfdObject>,
    communities: Cache<CommunityObject>,
    secrets: Fresh<Secret>,
    maps: Cache<ConfigMap>,
    speakers: Cache<Speakers>,
    rivals: [Cache<Rival>; 3],
    layer2_statuses: Cache<Layer2Status>,
    bgp_statuses: Cache<BgpStatus>,
    states: Cache<ConfigurationState>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    book: Book,
    /// Absent while nothing is configured, or another program has the work.
    orders: Option<Arc<Orders>>,
    faults: BTreeMap<Id, Fault>,
    hearing: Arc<Hearing>,
    /// The Services for which room may be made.
    waiting: BTreeSet<String>,
    /// The Services that have stopped being announced, or have yet to be, and since when.
    silent: BTreeMap<String, tokio::time::Instant>,
    /// The DaemonSet's generation, and a digest of the manifest that gave it.
    deployed: Option<(Option<i64>, String)>,
}

/// Runs until it is dropped.
pub async fn run(runtime: Runtime, options: Options) -> Infallible {
    let own = Scope::Namespace(options.namespace);
    // A cluster with no use for this component is spared its other watches.
    let (installations, pools) =
        (runtime.scoped_cache::<Installation>(own), runtime.scoped_cache::<PoolObject>(own));
    let speakers = runtime.scoped_cache::<Speakers>(Scope::Object(options.namespace, SPEAKER));
    let stored = runtime.scoped_cache::<Secret>(Scope::Object(options.namespace, SPEAKER));
    tokio::select! { () = first_object(&installations) => {}, () = first_object(&pools) => {}, () = first_object(&stored) => {} }
    let context = Arc::new(Context {
        queue: runtime.queue("balancer"),
        status_queue: runtime.queue("balancer-statuses"),
        services: runtime.cache(),
        slices: runtime.cache(),
        nodes: runtime.cache(),
        namespaces: runtime.cache(),
        installations,
        pools,
        layer2: runtime.scoped_cache(own),
        bgp: runtime.scoped_cache(own),
        peers: runtime.scoped_cache(own),
        bfd: runtime.scoped_cache(own),
        communities: runtime.scoped_cache(own),
        secrets: Fresh::new(runtime.scoped_cache(own)),
        maps: runtime.scoped_cache(own),
        speakers,
        rivals: UPSTREAM_NAMES.map(|name| runtime.named_cache(name)),
        layer2_statuses: runtime.scoped_cache(own),
        bgp_statuses: runtime.scoped_cache(own),
        states: runtime.scoped_cache(own),
        state: Mutex::default(),
        runtime,
        options,
    });
    context.synced().await;
    while let Err(error) = context.load().await {
        tracing::warn!("{}", error_chain(&error));
        tokio::time::sleep(RETRY).await;
    }
    let _subscriptions = (context.subscribe(), metrics::expose(&context));
    let main = context.queue.work(WORKERS, |key| context.clone().reconcile(key));
    let statuses = context.status_queue.work(WORKERS / 4, |key| statuses::reconcile(context.clone(), key));
    tokio::select! { never = main => never, never = statuses => never }
}

async fn first_object<K: Cached>(cache: &Cache<K>) {
    let seen = Arc::new(tokio::sync::Notify::new());
    let notify = seen.clone();
    let _subscription = cache.subscribe(move |_, _, _| notify.notify_one());
    seen.notified().await;
}

impl Context {
    /// An object that is not yet listed would pass for deleted. MetalLB's Helm chart has no CRD for the MetalLB object.
    async fn synced(&self) {
        tokio::join!(
            self.services.synced(),
            self.slices.synced(),
            self.nodes.synced(),
            self.namespaces.synced(),
            self.maps.synced()
        );
        tokio::join!(
            self.pools.synced(),
            self.layer2.synced(),
            self.bgp.synced(),
            self.peers.synced(),
            self.bfd.synced()
        );
        tokio::join!(
            self.communities.synced(),
            self.secrets.cache().synced(),
            self.speakers.synced(),
            self.installations.synced()
        );
        tokio::join!(self.layer2_statuses.settled(), self.bgp_statuses.settled(), self.states.settled());
        futures::future::join_all(self.rivals.iter().map(Cache::synced)).await;
    }

    /// The cache may lag behind the last leader's writes, so every address is read afresh before any is given.
    async fn load(&self) -> Result<(), ApiError> {
        let (api, mut params) =
            (Api::<Service>::all(self.runtime.client()), ListParams::default().limit(500));
        loop {
            let page = api.list(&params).await.during(|| "list the Services".to_owned())?;
            for mut service in page.items.into_iter().filter(Service::is_balanced) {
                service.metadata.managed_fields = None;
                service.trim();
                self.state.lock().book.see(Arc::new(service));
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(());
            }
        }
    }

    fn subscribe(self: &Arc<Self>) -> Vec<Subscription> {
        fn on<K: Cached>(
            context: &Arc<Context>,
            cache: &Cache<K>,
            listener: impl Fn(&Context, &str, Option<&K>, Option<&K>) + Send + Sync + 'static,
        ) -> Subscription {
            let context = context.clone();
            cache.subscribe(move |key, old, new| listener(&context, key, old, new))
        }
        fn calls_for<K: Cached>(context: &Arc<Context>, cache: &Cache<K>, key: &'static str) -> Subscription {
            on(context, cache, move |context, _, _, _| context.queue.add(key))
        }
        self.queue.add(CONFIGURATION);
        let mut all = vec![
            on(self, &self.services, Self::service_changed),
            on(self, &self.slices, |context, _, old, new| {
                let key = new
                    .or(old)
                    .and_then(Slice::service)
                    .filter(|key| context.state.lock().book.get(key).is_some());
                key.iter().for_each(|key| context.queue.add(key));
            }),
            on(self, &self.nodes, |context, _, old, new| {
                if Node::differ(old, new) {
                    context.queue.add(hearing::NODES);
                }
            }),
            on(self, &self.namespaces, |context, name, old, new| {
                if old.map(|it| &it.metadata.labels) != new.map(|it| &it.metadata.labels) {
                    context
                        .services
                        .within(name)
                        .iter()
                        .filter(|it| it.is_balanced())
                        .for_each(|it| context.queue.add(&it.key()));
                }
            }),
            on(self, &self.layer2_statuses, |context, _, old, new| {
                context.status_changed(new.or(old).map(|it| &it.0))
            }),
            on(self, &self.bgp_statuses, |context, _, old, new| {
                context.status_changed(new.or(old).map(|it| &it.0))
            }),
            calls_for(self, &self.installations, CONFIGURATION),
            calls_for(self, &self.pools, CONFIGURATION),
            calls_for(self, &self.layer2, CONFIGURATION),
            calls_for(self, &self.bgp, CONFIGURATION),
            calls_for(self, &self.peers, CONFIGURATION),
            calls_for(self, &self.bfd, CONFIGURATION),
            calls_for(self, &self.communities, CONFIGURATION),
            calls_for(self, self.secrets.cache(), CONFIGURATION),
            calls_for(self, &self.maps, CONFIGURATION),
            calls_for(self, &self.maps, hearing::REPORTS),
            calls_for(self, &self.speakers, STANDING),
            calls_for(self, &self.states, STANDING),
        ];
        all.extend(self.rivals.iter().map(|rivals| calls_for(self, rivals, CONFIGURATION)));
        all
    }

    fn service_changed(&self, key: &str, old: Option<&Service>, new: Option<&Service>) {
        let known = self.state.lock().book.get(key).cloned();
        match new {
            Some(service)
                if service.is_balanced() || known.is_some() || services::bears_our_marks(service) =>
            {
                self.see(Arc::new(service.clone()))
            }
            None if known
                .is_some_and(|known| old.is_none_or(|old| old.metadata.uid == known.metadata.uid)) =>
            {
                self.forget(key)
            }
            _ => {}
        }
    }

    fn see(&self, service: Arc<Service>) {
        let (key, mut state) = (service.key(), self.state.lock());
        let before = state.book.get(&key).cloned();
        let has_room = state.book.see(service.clone());
        if before.as_ref().is_none_or(|before| {
            before.addresses() != service.addresses() || before.terms() != service.terms()
        }) {
            before.iter().chain([&service]).for_each(|version| self.wake_neighbours(&state, version));
        }
        self.changed(&mut state, &key, has_room);
    }

    fn forget(&self, key: &str) {
        let mut state = self.state.lock();
        state.book.get(key).into_iter().for_each(|service| self.wake_neighbours(&state, service));
        let has_room = state.book.forget(key);
        self.changed(&mut state, key, has_room);
        if state.orders.as_ref().is_some_and(|orders| !orders.config.retired.is_empty()) {
            self.queue.add(CONFIGURATION);
        }
    }

    fn wake_neighbours(&self, state: &State, service: &Service) {
        let neighbours =
            service.addresses().into_iter().flat_map(|address| state.book.beside(service, address));
        neighbours.for_each(|other| self.queue.add(&other.key()));
        self.queue.add(STANDING);
    }

    fn changed(&self, state: &mut State, key: &str, has_room: bool) {
        self.queue.add(key);
        if has_room {
            let waiting = std::mem::take(&mut state.waiting);
            self.queue_oldest_first(waiting.iter().filter_map(|key| state.book.get(key)));
        }
    }

    fn queue_oldest_first<'a>(&self, services: impl Iterator<Item = &'a Arc<Service>>) {
        let mut services = Vec::from_iter(services);
        // One that asks for an address by name must not lose it to one that would take any.
        services.sort_by_key(|it| {
            (
                it.requested_addresses().is_ok_and(|asked| asked.is_empty()),
                &it.metadata.creation_timestamp,
                &it.metadata.name,
            )
        });
        services.iter().for_each(|service| self.queue.add(&service.key()));
    }

    fn status_changed(&self, status: Option<&Loose>) {
        status.and_then(statuses::service_of).iter().for_each(|key| self.status_queue.add(key));
    }

    fn orders(&self) -> Option<Arc<Orders>> {
        self.state.lock().orders.clone()
    }

    fn installation(&self) -> Option<Arc<Installation>> {
        self.installations.get(&format!(
            "{}/{}",
            self.options.namespace,
            boatswain_api::balancer::names::INSTALLATION
        ))
    }

    /// A Service is decided at once, so that the queue's order is the order in which addresses are given.
    fn reconcile(
        self: Arc<Self>,
        key: String,
    ) -> impl Future<Output = Result<Next, ApiError>> + Send + 'static {
        let planned = key.contains('/').then(|| services::plan(&self, &key));
        async move {
            match (planned, key.as_str()) {
                (Some(planned), _) => services::act(&self, &key, planned).await,
                (_, CONFIGURATION) => configuration::reconcile(&self).await,
                (_, STANDING) => standing::reconcile(&self).await,
                _ => Ok(hearing::reconcile(&self, &key).await),
            }
        }
    }
}
