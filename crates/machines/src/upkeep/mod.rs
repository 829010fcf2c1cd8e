//! What MachineSets and health checks share: both watch many Machines, and both may delete one.

pub(crate) mod live;
mod member;
pub(crate) mod news;
mod pace;
#[cfg(test)]
pub(crate) mod testing;
pub(crate) mod wording;

use boatswain_api::{Blocker, ObjectRef, Reason, machines::Machine};
use boatswain_runtime::{Cache, Cached, Index, Queue, Subscription, key_of};
use kube::Resource;
pub(crate) use member::{Member, ProviderCheck, failures_after};
pub(crate) use pace::{LOOK_AGAIN, Pace, Retry, soonest, until};

use crate::context::Context;

/// Why nothing may be deleted or remediated now: the cluster is paused, or a cache is out of date.
pub(crate) fn cluster_hold(context: &Context) -> Option<Blocker> {
    context.budget.paused().or_else(|| context.machines.failure()).or_else(|| context.nodes.failure())
}

/// The [`ProviderCheck`] for this program's providers.
pub(crate) fn provider_check(context: &Context) -> impl Fn(&Machine) -> Option<Blocker> + Sync {
    |machine| context.clouds.spec(&ObjectRef::of(machine), &machine.spec.provider_spec).err()
}

/// A count as a status holds it.
pub(crate) fn count(number: usize) -> i32 {
    number.try_into().unwrap_or(i32::MAX)
}

/// For a key that the cache has no object for: the object is gone, or it does not parse.
pub(crate) fn forget_or_report<K: Cached>(context: &Context, cache: &Cache<K>, key: &str) {
    let (namespace, name) = key.split_once('/').unwrap_or_default();
    let object = ObjectRef::namespaced(&K::kind(&()), namespace, name);
    context.runtime.forget(&object);
    let blocker = cache.malformed(key).map(|malformed| {
        let message = format!("{object} does not parse: {}.", malformed.error);
        Blocker::new(Reason::Malformed, object.clone(), message, "Correct or delete it.")
    });
    context.runtime.report_on_lease(&object, blocker);
}

/// Puts every object of `cache` on `queue` whenever what holds back the whole cluster may have changed.
pub(crate) fn wake_on_holds<K: Cached>(
    context: &Context,
    cache: &Cache<K>,
    queue: &Queue,
) -> [Subscription; 4] {
    let wake_all = || {
        let (cache, queue) = (cache.clone(), queue.clone());
        move || cache.list().iter().for_each(|object| queue.add(&key_of(object.as_ref())))
    };
    [
        context.upstream.subscribe(wake_all()),
        context.budget.subscribe(wake_all()),
        context.machines.subscribe_to_state(wake_all()),
        context.nodes.subscribe_to_state(wake_all()),
    ]
}

/// Objects by their namespace.
pub(crate) fn by_namespace<K: Resource>() -> Index<K> {
    Index { name: "namespace", values: |object| object.meta().namespace.iter().cloned().collect() }
}
