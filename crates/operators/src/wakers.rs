//! Turns each change into the keys that it concerns.

use boatswain_api::operators::{
    ClusterServiceVersion,
    names::{GLOBAL_NAMESPACES, TARGETS_ANNOTATION},
};
use boatswain_runtime::{Cache, Cached, Index, Queue, Subscription, key_of};
use kube::ResourceExt;

use crate::{
    context::Context,
    naming::{annotation, namespace_of},
};

/// ClusterServiceVersions by each API that they provide or need.
pub(crate) const BY_API: Index<ClusterServiceVersion> = Index {
    name: "api",
    values: |csv| csv.spec.owned().chain(csv.spec.required()).map(|api| api.api()).collect(),
};
const ORIGINALS: Index<ClusterServiceVersion> =
    Index { name: "original", values: |csv| Vec::from_iter((!csv.is_copy()).then(String::new)) };

/// Every ClusterServiceVersion but the copies.
pub(crate) fn originals(csvs: &Cache<ClusterServiceVersion>) -> Vec<std::sync::Arc<ClusterServiceVersion>> {
    csvs.lookup(&ORIGINALS, "")
}

pub(crate) fn wake_all_in<K: Cached>(cache: &Cache<K>, namespace: &str, queue: &Queue) {
    cache.within(namespace).iter().for_each(|object| queue.add(&key_of(&**object)));
}

/// Wakes the namespaces that a catalog in `namespace` serves, and the listing.
pub(crate) fn catalog_changed(context: &Context, namespace: &str) {
    let homes =
        context.subscriptions.cache().list().into_iter().filter_map(|subscription| subscription.namespace());
    let served = homes.filter(|home| home == namespace || GLOBAL_NAMESPACES.contains(&namespace));
    served.for_each(|home| context.queues.namespaces.add(&home));
    context.queues.listing.add("");
}

pub(crate) fn subscribe(context: &Context) -> Vec<Subscription> {
    let shared = || (context.queues.clone(), context.csvs.cache().clone(), context.groups.cache().clone());
    let mut all = Vec::new();
    context.queues.listing.add("");
    context.queues.namespaces.add(crate::subscriptions::LEFTOVERS);

    let (queues, ..) = shared();
    all.push(context.sources.cache().subscribe(move |key, old, new| {
        // A look at a catalog asks its registry, so our own writes must not cause one.
        if old.zip(new).is_none_or(|(old, new)| old.spec != new.spec || old.uid() != new.uid()) {
            queues.catalogs.add(key);
        }
    }));
    let (queues, csvs, _) = shared();
    all.push(context.subscriptions.cache().subscribe(move |key, old, new| {
        queues.namespaces.add(namespace_of(key));
        if old.and_then(|it| it.spec.config.as_ref()) != new.and_then(|it| it.spec.config.as_ref()) {
            wake_all_in(&csvs, namespace_of(key), &queues.csvs);
        }
    }));
    let (queues, ..) = shared();
    all.push(context.plans.cache().subscribe(move |key, _, _| queues.namespaces.add(namespace_of(key))));
    let ((queues, ..), plans) = (shared(), context.plans.cache().clone());
    let subscriptions = context.subscriptions.cache().clone();
    all.push(context.budget.subscribe(move |_, old, new| {
        if old.map(ResourceExt::annotations) != new.map(ResourceExt::annotations) && plans.count() > 0 {
            subscriptions
                .list()
                .iter()
                .filter_map(|it| it.namespace())
                .for_each(|it| queues.namespaces.add(&it));
        }
    }));
    let (queues, csvs, groups) = shared();
    all.push(context.groups.cache().subscribe(move |key, old, new| {
        queues.groups.add(key);
        wake_all_in(&groups, namespace_of(key), &queues.groups);
        queues.namespaces.add(namespace_of(key));
        if old.into_iter().chain(new).any(|group| group.spec.static_provided_apis) {
            originals(&csvs).iter().for_each(|csv| queues.csvs.add(&key_of(&**csv)));
        } else {
            wake_all_in(&csvs, namespace_of(key), &queues.csvs);
        }
    }));
    let (queues, csvs, _) = shared();
    all.push(context.conditions.cache().subscribe(move |key, old, new| {
        if old.map(|it| &it.spec) != new.map(|it| &it.spec) {
            queues.csvs.add(key);
            let successors =
                csvs.within(namespace_of(key)).into_iter().filter(|csv| !csv.spec.replaces.is_empty());
            successors.for_each(|csv| queues.csvs.add(&key_of(&*csv)));
        }
    }));
    let (queues, csvs, groups) = shared();
    all.push(context.csvs.cache().subscribe(move |key, old, new| {
        if old.into_iter().chain(new).any(ClusterServiceVersion::is_copy) {
            return;
        }
        queues.csvs.add(key);
        queues.namespaces.add(namespace_of(key));
        let outline = |csv: &ClusterServiceVersion| {
            let targets = annotation(csv, TARGETS_ANNOTATION).to_owned();
            (csv.phase(), csv.reason().to_owned(), csv.metadata.generation, targets)
        };
        if old.map(outline) != new.map(outline) {
            wake_all_in(&groups, namespace_of(key), &queues.groups);
            let apis = old.into_iter().chain(new).flat_map(|csv| csv.spec.owned());
            let concerned = apis.flat_map(|api| csvs.lookup(&BY_API, &api.api()));
            let neighbours = csvs.within(namespace_of(key));
            let has_family = |csv: &ClusterServiceVersion| {
                !csv.spec.replaces.is_empty()
                    || neighbours.iter().any(|other| other.spec.replaces == csv.name_any())
            };
            let kin = neighbours
                .iter()
                .filter(|csv| has_family(csv) || old.is_some_and(|old| old.spec.replaces == csv.name_any()));
            concerned.chain(kin.cloned()).for_each(|csv| queues.csvs.add(&key_of(&*csv)));
        }
    }));
    all
}
