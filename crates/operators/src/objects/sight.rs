//! Watches all that bears an owner's labels, one watch a kind, and keeps only a verdict on each object.
//!
//! An object that was found to be as its manifest says stays so until its fingerprint changes: whoever changes one of
//! our fields takes it out of our entry in `managedFields`. So a pass over a settled operator asks nothing.

use std::{
    collections::{BTreeSet, HashMap},
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::{Duration, Instant},
};

use boatswain_api::{
    operators::{ClusterServiceVersion, names::OWNER_LABEL},
    releases::names::STAMP_ANNOTATION,
};
use boatswain_manifests::{
    Manifest, ObjectId,
    apply::Manager,
    json::Lookup,
    live::{Change, Health, Selection, Watcher, health},
};
use boatswain_runtime::{Cache, key_of};
use kube::ResourceExt;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::task::JoinSet;

use super::{CSV, Owner};
use crate::{context::Queues, naming::short, wakers::originals};

/// The kinds that garbage collection does not reach. An owner that is gone is noticed by these.
const ALWAYS: [(&str, &str); 7] = [
    ("rbac.authorization.k8s.io/v1", "RoleBinding"),
    ("rbac.authorization.k8s.io/v1", "ClusterRole"),
    ("rbac.authorization.k8s.io/v1", "ClusterRoleBinding"),
    ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"),
    ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration"),
    ("apiregistration.k8s.io/v1", "APIService"),
    ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
];
/// A deletion is remembered for longer than the answer to an earlier request can take.
const MEMORY: Duration = Duration::from_secs(120);

/// An object that bears an owner's labels.
#[derive(Clone, Debug)]
pub(crate) struct Held {
    pub(crate) id: ObjectId,
    pub(crate) api_version: String,
    pub(crate) uid: String,
    /// Whether we applied it.
    pub(crate) is_ours: bool,
}

struct Seen {
    held: Held,
    owner: Option<Owner>,
    version: u64,
    fingerprint: u64,
    health: Health,
    /// The stamp of the manifest that it is known to satisfy.
    verified: Option<Box<str>>,
    /// Other owners that use it.
    sharers: Vec<Owner>,
    gone_since: Option<Instant>,
}

struct Shared {
    objects: Mutex<HashMap<ObjectId, Seen>>,
    manager: Manager,
    queues: Queues,
    csvs: Cache<ClusterServiceVersion>,
}

/// API versions and kinds.
type Followed = BTreeSet<(String, String)>;

pub(crate) struct Sight {
    shared: Arc<Shared>,
    watcher: Watcher,
    watches: Mutex<(Followed, JoinSet<()>)>,
}

impl Sight {
    pub(crate) fn new(
        watcher: &Watcher,
        manager: &Manager,
        queues: &Queues,
        csvs: Cache<ClusterServiceVersion>,
    ) -> Self {
        let shared =
            Shared { objects: Mutex::default(), manager: manager.clone(), queues: queues.clone(), csvs };
        let sight = Self { shared: Arc::new(shared), watcher: watcher.clone(), watches: Mutex::default() };
        ALWAYS.iter().for_each(|(api_version, kind)| sight.follow(api_version, kind));
        sight
    }

    /// Starts to watch a kind, unless that is done. Every operator is woken when it comes to be served, or ceases to be.
    pub(crate) fn follow(&self, api_version: &str, kind: &str) {
        let (known, tasks) = &mut *self.watches.lock();
        if !known.insert((api_version.to_owned(), kind.to_owned())) {
            return;
        }
        let selection = Selection { labels: OWNER_LABEL.to_owned(), ..Selection::all(api_version, kind) };
        let (shared, api_version, kind) = (self.shared.clone(), api_version.to_owned(), kind.to_owned());
        let (mut listed, mut was_served) = (None, None);
        let watch = self.watcher.clone().follow(selection, move |change| {
            let group = api_version.split_once('/').map_or("", |(group, _)| group);
            let id = |it: &Value| {
                ObjectId::new(group, &kind, it.text("/metadata/namespace"), it.text("/metadata/name"))
            };
            match change {
                Change::Listing => listed = Some(BTreeSet::new()),
                Change::Put(live) => {
                    listed.iter_mut().for_each(|listed| _ = listed.insert(id(&live)));
                    shared.see(id(&live), &api_version, &live, false);
                }
                Change::Gone(live) => shared.see(id(&live), &api_version, &live, true),
                Change::Listed | Change::NotServed => {
                    let (is_served, listed) =
                        (matches!(change, Change::Listed), listed.take().unwrap_or_default());
                    shared.forget(|seen| {
                        seen.api_version == api_version && seen.id.kind == kind && !listed.contains(&seen.id)
                    });
                    // The first answer counts too: a pass may have asked discovery just before it changed.
                    if was_served.replace(is_served) != Some(is_served) {
                        originals(&shared.csvs)
                            .iter()
                            .for_each(|csv| shared.queues.csvs.add(&key_of(&**csv)));
                    }
                }
                Change::Failing(cause) => {
                    cause.iter().for_each(|cause| tracing::warn!(kind, cause, "cannot watch"))
                }
            }
        });
        tasks.spawn(async { match watch.await {} });
    }

    pub(crate) fn is_verified(&self, manifest: &Manifest) -> bool {
        self.shared
            .objects
            .lock()
            .get(&manifest.id)
            .is_some_and(|seen| seen.verified.as_deref() == Some(manifest.stamp()))
    }

    /// Takes note that `live`, which a request has just returned, satisfies `manifest`.
    pub(crate) fn verify(&self, manifest: &Manifest, live: &Value) {
        self.shared.see(manifest.id.clone(), &manifest.api_version, live, false);
        let fingerprint = self.shared.fingerprint(live);
        let mut objects = self.shared.objects.lock();
        if let Some(seen) = objects
            .get_mut(&manifest.id)
            .filter(|it| it.fingerprint == fingerprint && it.gone_since.is_none())
        {
            seen.verified = Some(manifest.stamp().into());
        }
    }

    /// Has `sharer` woken too when another owner's object changes.
    pub(crate) fn share(&self, manifest: &Manifest, live: &Value, sharer: &Owner) {
        self.shared.see(manifest.id.clone(), &manifest.api_version, live, false);
        if let Some(seen) =
            self.shared.objects.lock().get_mut(&manifest.id).filter(|it| !it.sharers.contains(sharer))
        {
            seen.sharers.push(sharer.clone());
        }
    }

    /// Takes note that we have deleted the object.
    pub(crate) fn deleted(&self, held: &Held) {
        if let Some(seen) =
            self.shared.objects.lock().get_mut(&held.id).filter(|seen| seen.held.uid == held.uid)
        {
            (seen.gone_since, seen.verified) = (Some(Instant::now()), None);
        }
    }

    pub(crate) fn health(&self, id: &ObjectId) -> Health {
        let objects = self.shared.objects.lock();
        let seen = objects.get(id).filter(|seen| seen.gone_since.is_none());
        seen.map_or_else(|| Health::Waiting("it is being made".to_owned()), |seen| seen.health.clone())
    }

    pub(crate) fn owned_by(&self, owner: &Owner) -> Vec<Held> {
        let objects = self.shared.objects.lock();
        let owned =
            objects.values().filter(|seen| seen.gone_since.is_none() && seen.owner.as_ref() == Some(owner));
        owned.map(|seen| seen.held.clone()).collect()
    }
}

impl Shared {
    fn fingerprint(&self, live: &Value) -> u64 {
        let mut hasher = DefaultHasher::new();
        let identity = ["/metadata/uid", "/metadata/deletionTimestamp"].map(|field| live.text(field));
        (identity, live.annotation(STAMP_ANNOTATION), self.manager.fields(live)).hash(&mut hasher);
        hasher.finish()
    }

    fn see(&self, id: ObjectId, api_version: &str, live: &Value, is_gone: bool) {
        let (uid, is_ours) = (live.text("/metadata/uid").to_owned(), self.manager.fields(live).is_some());
        let mut new = Seen {
            owner: Owner::named_by(live),
            version: live.text("/metadata/resourceVersion").parse().unwrap_or(0),
            fingerprint: self.fingerprint(live),
            health: readiness(&id, live),
            verified: None,
            sharers: Vec::new(),
            gone_since: is_gone.then(Instant::now),
            held: Held { id: id.clone(), api_version: api_version.to_owned(), uid, is_ours },
        };
        let (mut objects, mut woken) = (self.objects.lock(), Vec::from_iter(new.owner.clone()));
        if let Some(old) = objects.get_mut(&id) {
            if old.version >= new.version && !(is_gone && old.version == new.version) {
                return;
            }
            let is_same = old.fingerprint == new.fingerprint && old.gone_since.is_none() && !is_gone;
            (new.verified, new.sharers) =
                (old.verified.take().filter(|_| is_same), std::mem::take(&mut old.sharers));
            woken.extend(old.owner.iter().chain(&new.sharers).cloned());
            woken.retain(|_| !is_same || old.health != new.health || old.owner != new.owner);
        }
        if is_gone {
            objects.retain(|_, seen| seen.gone_since.is_none_or(|since| since.elapsed() < MEMORY));
        }
        objects.insert(id, new);
        drop(objects);
        woken.iter().for_each(|owner| self.wake(owner));
    }

    fn forget(&self, is_missing: impl Fn(&Held) -> bool) {
        let lost: Vec<Seen> =
            self.objects.lock().extract_if(|_, seen| is_missing(&seen.held)).map(|(_, it)| it).collect();
        lost.iter()
            .flat_map(|seen| seen.owner.iter().chain(&seen.sharers))
            .for_each(|owner| self.wake(owner));
    }

    fn wake(&self, Owner { kind, namespace, name }: &Owner) {
        if kind == CSV {
            let names = self.csvs.within(namespace).into_iter().map(|csv| csv.name_any());
            let full = names.into_iter().find(|full| short(full) == *name);
            self.queues.csvs.add(&format!("{namespace}/{}", full.as_ref().unwrap_or(name)));
        } else if kind == "OperatorGroup" {
            self.queues.groups.add(&format!("{namespace}/{name}"));
        }
    }
}

/// An operator serves once it has rolled out and is available, even with a replica short.
fn readiness(id: &ObjectId, live: &Value) -> Health {
    let count = |field: &str| live.number(&format!("/status/{field}")).unwrap_or(0);
    let available = live.condition("Available");
    let is_available = available.is_some_and(|condition| condition.text("/status") == "True");
    let has_rolled_out = Some(count("observedGeneration")) >= live.number("/metadata/generation")
        && count("replicas") == count("updatedReplicas");
    match id.kind.as_str() {
        "APIService" if !is_available => Health::Waiting(format!(
            "it is not available: {}",
            available.map_or("not checked yet", |it| it.text("/message"))
        )),
        "Deployment" if is_available && has_rolled_out && count("availableReplicas") > 0 => Health::Ready,
        _ => health(id, live),
    }
}
