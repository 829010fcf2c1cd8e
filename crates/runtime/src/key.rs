//! How caches and queues name an object.

use kube::Resource;

/// The key of `object` in its cache, and so on a queue: its name, after `namespace/` where it has one.
pub fn key_of(object: &impl Resource) -> String {
    crate::cache::key_of(object.meta())
}
