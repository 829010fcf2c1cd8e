//! Tells when a status may have changed, so that a quiet cluster is not read again and again.

use futures::{Stream, StreamExt, future::ready, stream};
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind, PartialObjectMeta},
    runtime::{WatchStreamExt, watcher},
};

use crate::kinds::{KINDS, Kind};

/// These change all the time, or only along with another kind.
const UNWATCHED: [&str; 5] = ["Lease", "Event", "ConfigMap", "ReplicaSet", "ReplicationController"];

/// Yields whenever an object changes. A kind that is not served, or may not be watched, never does.
pub fn changes(client: &Client) -> impl Stream<Item = ()> + Unpin + use<> {
    let watch = |kind: &Kind| {
        let version = kind.api_version.rsplit('/').next().unwrap_or_default();
        let resource = ApiResource::from_gvk_with_plural(
            &GroupVersionKind::gvk(kind.group(), version, kind.name),
            &kind.plural(),
        );
        let api = Api::<PartialObjectMeta<DynamicObject>>::all_with(client.clone(), &resource);
        let events = watcher(api, watcher::Config::default().any_semantic()).default_backoff();
        events
            .filter(|event| {
                ready(matches!(
                    event,
                    Ok(watcher::Event::Apply(_) | watcher::Event::Delete(_) | watcher::Event::InitDone)
                ))
            })
            .map(drop)
            .boxed()
    };
    stream::select_all(KINDS.iter().filter(|kind| kind.is_read && !UNWATCHED.contains(&kind.name)).map(watch))
}
