//! A watched copy of one kind's objects, shared by every controller that needs them.

use std::{
    collections::{BTreeMap, HashSet},
    fmt::Debug,
    pin::pin,
    sync::{Arc, Weak},
    time::Duration,
};

use boatswain_api::{Blocker, text::error_chain};
use futures::StreamExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{
    Api, Resource,
    runtime::watcher::{self, Event},
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::{sync::watch, task::JoinSet};

use crate::{
    Backoff, Malformed,
    guard::Unparsed,
    store::{Index, Store},
    watch_health::WatchHealth,
};

const RECONNECT: Backoff = Backoff { first: Duration::from_millis(100), cap: Duration::from_secs(5) };
/// A watch that resumes says nothing until an object changes, so this long without an error is recovery.
const QUIET: Duration = Duration::from_secs(5);
/// Bounds the memory that a list takes before its objects are trimmed.
const PAGE_SIZE: u32 = 200;
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// A kind that can be cached.
pub trait Cached:
    Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + Sync + 'static
{
    /// Drops what no controller reads. A trimmed object may be patched, but never sent back whole.
    fn trim(&mut self) {}
}

/// Which objects of a namespaced kind a cache holds. Narrow scopes keep RBAC narrow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    /// All in one namespace.
    Namespace(&'static str),
    /// One object, by namespace and name.
    Object(&'static str, &'static str),
}

/// Whether a cache can be believed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CacheState {
    /// The first list has not finished.
    Filling,
    /// The cluster does not serve the kind, because its CRD is missing.
    NotServed,
    /// It holds every object, as of a moment ago.
    Synced,
}

/// The key, the object before, and the object after.
type Listener<K> = dyn Fn(&str, Option<&K>, Option<&K>) + Send + Sync;

/// Keeps a listener subscribed.
#[must_use = "the listener stops when this is dropped"]
pub struct Subscription {
    _listener: Box<dyn Send + Sync>,
}

impl Subscription {
    pub(crate) fn holding(listener: impl Send + Sync + 'static) -> Self {
        Self { _listener: Box::new(listener) }
    }
}

/// The objects of one kind, by key: the name, after `namespace/` where there is one.
pub struct Cache<K>(Arc<Shared<K>>);

struct Shared<K> {
    store: Mutex<Store<K>>,
    listeners: Mutex<Vec<Weak<Listener<K>>>>,
    state: watch::Sender<CacheState>,
    health: Arc<WatchHealth>,
}

impl<K> Clone for Cache<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K: Cached> Cache<K> {
    pub(crate) fn new(health: Arc<WatchHealth>) -> Self {
        Self(Arc::new(Shared {
            store: Mutex::new(Store::new()),
            listeners: Mutex::default(),
            state: watch::Sender::new(CacheState::Filling),
            health,
        }))
    }

    /// The object with this key.
    pub fn get(&self, key: &str) -> Option<Arc<K>> {
        self.0.store.lock().objects.get(key).cloned()
    }

    /// Every object, in the order of their keys.
    pub fn list(&self) -> Vec<Arc<K>> {
        self.0.store.lock().objects.values().cloned().collect()
    }

    /// The objects of one namespace, in the order of their names.
    pub fn within(&self, namespace: &str) -> Vec<Arc<K>> {
        // `0` is the character after `/`.
        let keys = format!("{namespace}/")..format!("{namespace}0");
        self.0.store.lock().objects.range(keys).map(|(_, object)| object.clone()).collect()
    }

    /// How many objects there are.
    pub fn count(&self) -> usize {
        self.0.store.lock().objects.len()
    }

    /// The objects that `index` files under `value`.
    pub fn lookup(&self, index: &Index<K>, value: &str) -> Vec<Arc<K>> {
        self.0.store.lock().lookup(index, value)
    }

    /// The object with this key, if it exists but does not parse. [`Cache::get`] has nothing for it.
    pub fn malformed(&self, key: &str) -> Option<Malformed> {
        self.0.store.lock().malformed.get(key).cloned()
    }

    /// Every object that does not parse.
    pub fn all_malformed(&self) -> Vec<Malformed> {
        self.0.store.lock().malformed.values().cloned().collect()
    }

    /// Whether the cache can be believed.
    pub fn state(&self) -> CacheState {
        *self.0.state.borrow()
    }

    pub(crate) fn state_changes(&self) -> watch::Receiver<CacheState> {
        self.0.state.subscribe()
    }

    /// Waits for the first full list.
    pub async fn synced(&self) {
        // The sender lives as long as `self`, so this cannot fail.
        let _ = self.state_changes().wait_for(|state| *state == CacheState::Synced).await;
    }

    /// Waits for the first full list, or for the news that there will be none for now.
    pub async fn settled(&self) {
        let (mut state, mut health) = (self.state_changes(), self.0.health.changes());
        tokio::select! {
            _ = state.wait_for(|state| *state != CacheState::Filling) => {}
            _ = health.wait_for(Option::is_some) => {}
        }
    }

    /// Why the watch keeps failing, if it does. The cache is then out of date, whatever its state.
    pub fn failure(&self) -> Option<Blocker> {
        self.0.health.blocker()
    }

    /// Calls `listener` after [`state`](Self::state) or [`failure`](Self::failure) may have changed.
    pub fn subscribe_to_state(&self, listener: impl Fn() + Send + 'static) -> Subscription {
        let (mut state, mut health) = (self.state_changes(), self.0.health.changes());
        let mut task = JoinSet::new();
        task.spawn(async move {
            while
                tokio::select! { changed = state.changed() => changed, changed = health.changed() => changed }
                    .is_ok()
            {
                listener();
            }
        });
        Subscription::holding(task)
    }

    /// Calls `listener` for each object held now, and then after each change, with the key and the object
    /// before and after. A malformed object is absent. The listener must not block: it runs on the watch's task.
    pub fn subscribe(
        &self,
        listener: impl Fn(&str, Option<&K>, Option<&K>) + Send + Sync + 'static,
    ) -> Subscription {
        let listener: Arc<Listener<K>> = Arc::new(listener);
        self.0.listeners.lock().push(Arc::downgrade(&listener));
        let held: BTreeMap<String, Option<Arc<K>>> = {
            let store = self.0.store.lock();
            let parsed = store.objects.iter().map(|(key, object)| (key.clone(), Some(object.clone())));
            parsed.chain(store.malformed.keys().map(|key| (key.clone(), None))).collect()
        };
        for (key, mut told) in held {
            listener(&key, None, told.as_deref());
            // The watch may have told of a later version meanwhile, and the listener must hear that one last.
            loop {
                let latest = self.get(&key);
                if latest.as_ref().map(Arc::as_ptr) == told.as_ref().map(Arc::as_ptr) {
                    break;
                }
                listener(&key, told.as_deref(), latest.as_deref());
                told = latest;
            }
        }
        Subscription::holding(listener)
    }

    /// Lists and watches for ever.
    pub(crate) async fn follow(self, api: Api<Unparsed>, name: Option<&str>) {
        let health = &self.0.health;
        let mut config = watcher::Config::default().page_size(PAGE_SIZE);
        config.field_selector = name.map(|name| format!("metadata.name={name}"));
        let mut events = pin!(watcher::watcher(api, config));
        let mut listed = HashSet::new();
        let mut failures = 0;
        let mut listing = true;
        loop {
            let event = tokio::select! {
                event = events.next() => event,
                () = tokio::time::sleep(QUIET), if failures > 0 && !listing => {
                    failures = 0;
                    health.recovered();
                    continue;
                }
            };
            match event {
                None => return,
                Some(Ok(event)) => {
                    // A list may yet fail and start over, so only its end is a sign of recovery.
                    listing = matches!(event, Event::Init | Event::InitApply(_));
                    if !listing && std::mem::take(&mut failures) > 0 {
                        health.recovered();
                    }
                    self.absorb(event, &mut listed);
                }
                Some(Err(error)) => {
                    failures += 1;
                    health.failed(&error, failures);
                    self.note_failure(&error, failures);
                    tokio::time::sleep(RECONNECT.after(failures)).await;
                }
            }
        }
    }

    fn note_failure(&self, error: &watcher::Error, failures: u32) {
        let kind = K::kind(&());
        if matches!(error, watcher::Error::InitialListFailed(kube::Error::Api(status)) if status.code == 404)
        {
            let replace = |state: &mut CacheState| {
                std::mem::replace(state, CacheState::NotServed) != CacheState::NotServed
            };
            if self.0.state.send_if_modified(replace) {
                // The approver watches kinds that many clusters have no use for, so this is no warning.
                tracing::info!(%kind, "waiting for the CRD; `boatswain install` adds those that its components need");
            }
        } else if failures > 1 && failures.is_power_of_two() {
            // A single failure is how watches end; a long outage should not fill the log either.
            tracing::warn!(%kind, error = error_chain(error), "cannot watch");
        }
    }

    fn absorb(&self, event: Event<Unparsed>, listed: &mut HashSet<String>) {
        match event {
            Event::Init => listed.clear(),
            Event::InitApply(object) => {
                listed.insert(key_of(object.meta()));
                self.put(&object);
            }
            Event::InitDone => {
                let listed = std::mem::take(listed);
                let vanished: Vec<String> = {
                    let store = self.0.store.lock();
                    let held = store.objects.keys().chain(store.malformed.keys());
                    held.filter(|key| !listed.contains(*key)).cloned().collect()
                };
                vanished.iter().for_each(|key| self.change(key, None, None));
                self.0.state.send_replace(CacheState::Synced);
            }
            Event::Apply(object) => self.put(&object),
            Event::Delete(object) => self.change(&key_of(object.meta()), None, None),
        }
    }

    fn put(&self, unparsed: &Unparsed) {
        let (key, version) = (key_of(unparsed.meta()), &unparsed.meta().resource_version);
        if self.get(&key).is_some_and(|held| held.meta().resource_version == *version) {
            return;
        }
        let mut object = unparsed.parse::<K>();
        let metadata = object.meta_mut();
        metadata.managed_fields = None;
        if let Some(annotations) = &mut metadata.annotations {
            annotations.remove(LAST_APPLIED);
        }
        match object.0 {
            Ok(mut object) => {
                object.trim();
                // The original has spare capacity, and lies scattered among the gaps that parsing left.
                self.change(&key, Some(Arc::new(object.clone())), None);
            }
            Err(malformed) => {
                tracing::warn!(kind = %K::kind(&()), key, error = malformed.error, "skipping a malformed object");
                self.change(&key, None, Some(malformed));
            }
        }
    }

    fn change(&self, key: &str, new: Option<Arc<K>>, malformed: Option<Malformed>) {
        let old = {
            let mut store = self.0.store.lock();
            store.malformed.remove(key);
            store.malformed.extend(malformed.map(|malformed| (key.to_owned(), malformed)));
            store.replace(key, new.clone())
        };
        let listeners: Vec<_> = {
            let mut listeners = self.0.listeners.lock();
            listeners.retain(|listener| listener.strong_count() > 0);
            listeners.iter().filter_map(Weak::upgrade).collect()
        };
        listeners.iter().for_each(|listener| listener(key, old.as_deref(), new.as_deref()));
    }
}

pub(crate) fn key_of(metadata: &ObjectMeta) -> String {
    let name = metadata.name.as_deref().unwrap_or_default();
    metadata.namespace.as_ref().map_or_else(|| name.to_owned(), |namespace| format!("{namespace}/{name}"))
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Node;
    use serde_json::json;

    use super::*;

    fn empty() -> Cache<Node> {
        let watched = boatswain_api::ObjectRef::cluster("Node", "*");
        Cache::new(Arc::new(WatchHealth::new(watched, Arc::new(crate::Metrics::new()))))
    }

    fn node(name: &str, version: &str, spec: serde_json::Value) -> Unparsed {
        let metadata = json!({"name": name, "resourceVersion": version, "managedFields": [{"manager": "x"}]});
        serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
    }

    fn list(cache: &Cache<Node>, nodes: Vec<Unparsed>) {
        let mut listed = HashSet::new();
        let events = nodes.into_iter().map(Event::InitApply);
        for event in [Event::Init].into_iter().chain(events).chain([Event::InitDone]) {
            cache.absorb(event, &mut listed);
        }
    }

    #[test]
    fn a_malformed_object_is_set_aside_and_the_rest_are_kept_trimmed() {
        let cache = empty();
        list(&cache, vec![node("bad", "1", json!({"taints": 7})), node("good", "2", json!({}))]);
        assert_eq!(cache.state(), CacheState::Synced);
        assert!(cache.get("bad").is_none() && cache.malformed("bad").is_some());
        assert_eq!(cache.get("good").unwrap().metadata.managed_fields, None);
    }

    #[test]
    fn a_listener_hears_the_latest_version_last_though_it_came_while_it_subscribed() {
        let cache = empty();
        list(&cache, vec![node("a", "1", json!({})), node("b", "2", json!({}))]);
        let (last, watched) = (Arc::new(Mutex::new(None)), cache.clone());
        let heard = last.clone();
        let _subscription = cache.subscribe(move |key, _, new| match key {
            "a" => watched.put(&node("b", "3", json!({}))),
            _ => *heard.lock() = new.and_then(|node| node.metadata.resource_version.clone()),
        });
        assert_eq!(last.lock().as_deref(), Some("3"));
    }

    #[test]
    fn a_new_list_reports_only_what_changed_while_the_watch_was_down() {
        let cache = empty();
        list(&cache, vec![node("gone", "1", json!({})), node("same", "2", json!({}))]);
        let heard = Arc::new(Mutex::new(Vec::new()));
        let log = heard.clone();
        let subscription =
            cache.subscribe(move |key, _, new| log.lock().push(format!("{key} {}", new.is_some())));
        assert_eq!(std::mem::take(&mut *heard.lock()), ["gone true", "same true"]);

        list(&cache, vec![node("new", "3", json!({})), node("same", "2", json!({}))]);
        drop(subscription);
        list(&cache, vec![]);
        assert_eq!(*heard.lock(), ["new true", "gone false"]);
    }
}
