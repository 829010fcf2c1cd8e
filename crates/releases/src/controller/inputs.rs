//! All that the controller watches, but for the release's own objects.

use std::{collections::BTreeMap, sync::Arc};

use boatswain_api::{
    Blocker, ObjectRef, Reason,
    names::{BUDGET_CONFIG_MAP, NAMESPACE},
    releases::{ClusterOperator, ClusterVersion, names},
};
use boatswain_manifests::live::{Change, Selection, Watcher};
use boatswain_nodes::pause::paused;
use boatswain_registry::cluster::CONFIG_NAMESPACE;
use boatswain_runtime::{Cache, CacheState, Cached, Runtime, Scope, Subscription, Upstream};
use k8s_openapi::api::core::v1::ConfigMap;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{sync::Notify, task::JoinSet};

use crate::{
    metrics::{self, Tally},
    preconditions::{ACKS, GATES},
    settings::{Settings, Surroundings},
};

/// An object of a kind that may not be served: null if there is none, and absent until that is known or cannot be.
type Singleton = Arc<Mutex<Option<Result<Value, Box<Blocker>>>>>;

pub(super) struct Inputs {
    pub(super) versions: Cache<ClusterVersion>,
    pub(super) operators: Cache<ClusterOperator>,
    pub(super) tally: Arc<Mutex<Tally>>,
    upstream: Upstream,
    /// The settings, the cluster-wide pause, the admin gates and their acknowledgements.
    maps: [Cache<ConfigMap>; 4],
    feature_gate: Singleton,
    proxy: Singleton,
    _subscriptions: Vec<Subscription>,
    _watches: JoinSet<()>,
}

impl Inputs {
    /// Notifies `wake` of each change.
    pub(super) fn watch(runtime: &Runtime, watcher: &Watcher, wake: &Arc<Notify>) -> Self {
        let map = |(namespace, name)| runtime.scoped_cache::<ConfigMap>(Scope::Object(namespace, name));
        let maps =
            [(NAMESPACE, names::SETTINGS_CONFIG_MAP), (NAMESPACE, BUDGET_CONFIG_MAP), GATES, ACKS].map(map);
        let (versions, operators) =
            (runtime.named_cache::<ClusterVersion>(names::VERSION), runtime.cache::<ClusterOperator>());
        let (upstream, tally) = (
            Upstream::watch(runtime, names::UPSTREAM_NAMESPACE, names::UPSTREAM),
            Arc::<Mutex<Tally>>::default(),
        );
        let mut subscriptions: Vec<Subscription> =
            maps.iter().flat_map(|cache| waking(cache, wake)).collect();
        subscriptions.extend(waking(&versions, wake).into_iter().chain(waking(&operators, wake)));
        let (waker, counted) = (wake.clone(), tally.clone());
        subscriptions.push(upstream.subscribe(move || waker.notify_one()));
        subscriptions.push(
            operators.subscribe(move |name, old, new| counted.lock().count_transitions(name, old, new)),
        );

        let exposed = (
            versions.clone(),
            operators.clone(),
            tally.clone(),
            map((CONFIG_NAMESPACE, "openshift-install")),
        );
        subscriptions.push(runtime.metrics().expose(move |text| {
            let (versions, operators, tally, installers) = &exposed;
            let (version, operators, tally) = (versions.get(names::VERSION), operators.list(), tally.lock());
            version
                .iter()
                .for_each(|version| metrics::of_version(text, version, &tally, only(installers).as_deref()));
            metrics::of_operators(text, &operators, version.as_deref(), &tally);
        }));
        let mut watches = JoinSet::new();
        let [feature_gate, proxy] =
            ["FeatureGate", "Proxy"].map(|kind| singleton(kind, watcher, wake, &mut watches));
        Self {
            versions,
            operators,
            tally,
            upstream,
            maps,
            feature_gate,
            proxy,
            _subscriptions: subscriptions,
            _watches: watches,
        }
    }

    /// Why nothing may be done, if that is so.
    pub(super) async fn upstream(&self) -> Option<Blocker> {
        self.upstream.settled().await;
        self.upstream.blocker()
    }

    /// Absent until every watch has listed. A default in place of the truth would select other objects.
    pub(super) fn surroundings(&self) -> Option<Result<Surroundings, Box<Blocker>>> {
        let states =
            self.maps.iter().map(Cache::state).chain([self.versions.state(), self.operators.state()]);
        let (feature_gate, proxy) = (self.feature_gate.lock().clone()?, self.proxy.lock().clone()?);
        states
            .into_iter()
            .all(|state| state != CacheState::Filling)
            .then(|| Surroundings { feature_gate: feature_gate?, proxy: proxy? }.checked())
    }

    pub(super) fn settings(&self) -> Result<Settings, Box<Blocker>> {
        let [settings, ..] = &self.maps;
        Settings::of(only(settings).as_deref())
    }

    pub(super) fn pause(&self, version: &ClusterVersion) -> Option<Blocker> {
        let [_, budget, ..] = &self.maps;
        paused(version).or_else(|| paused(&*only(budget)?))
    }

    /// The admin gates, and their acknowledgements.
    pub(super) fn gates(&self) -> [BTreeMap<String, String>; 2] {
        let [_, _, gates, acks] = &self.maps;
        [gates, acks].map(|cache| only(cache).and_then(|map| map.data.clone()).unwrap_or_default())
    }
}

fn only(cache: &Cache<ConfigMap>) -> Option<Arc<ConfigMap>> {
    cache.list().pop()
}

fn waking<K: Cached>(cache: &Cache<K>, wake: &Arc<Notify>) -> [Subscription; 2] {
    let (on_object, on_state) = (wake.clone(), wake.clone());
    [
        cache.subscribe(move |_, _, _| on_object.notify_one()),
        cache.subscribe_to_state(move || on_state.notify_one()),
    ]
}

fn singleton(kind: &str, watcher: &Watcher, wake: &Arc<Notify>, watches: &mut JoinSet<()>) -> Singleton {
    let (known, wake, mut listed) = (Singleton::default(), wake.clone(), None);
    let (shared, selection) =
        (known.clone(), Selection::all(&format!("{}/v1", names::GROUP), kind).named("", "cluster"));
    let object = ObjectRef::cluster(kind, "cluster");
    let watch = watcher.clone().follow(selection, move |change| {
        let mut known = shared.lock();
        *known = Some(match change {
            Change::Failing(Some(cause)) if !matches!(*known, Some(Ok(_))) => {
                let message = format!("{object} cannot be read, so no release is applied: {cause}.");
                let remedy =
                    "Check the API server, and that `boatswain install` was given the `releases` component.";
                Err(Box::new(Blocker::new(Reason::ApiRefused, object.clone(), message, remedy)))
            }
            Change::Failing(_) => return,
            Change::Listing => return listed = None,
            Change::Put(object) => Ok(listed.insert(object).clone()),
            Change::Listed => Ok(listed.take().unwrap_or_default()),
            Change::NotServed | Change::Gone(_) => Ok(Value::Null),
        });
        wake.notify_one();
    });
    watches.spawn(async { match watch.await {} });
    known
}
