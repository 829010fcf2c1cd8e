//! Removes the finalizers that no controller will honour after an uninstall.
//!
//! Those on Machines and ClusterServiceVersions have upstream's names. Where the CRD is another's, they stay for its maker.

use std::collections::BTreeSet;

use boatswain_api::{
    Host, ObjectRef,
    machines::{self, Machine},
    names,
    operators::{self, ClusterServiceVersion},
};
use boatswain_runtime::{ApiError, ApiResultExt};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams, Patch, PatchParams},
    core::PartialObjectMeta,
};
use serde_json::json;

use crate::{Change, Outcome, kind::has_our_crd};

/// An object that bears one of our finalizers.
struct Held {
    kind: ApiResource,
    finalizer: &'static str,
    /// Whether the finalizer is left for the maker of the CRD.
    is_upstreams: bool,
    object: PartialObjectMeta<DynamicObject>,
}

impl Held {
    fn reference(&self) -> ObjectRef {
        ObjectRef {
            kind: self.kind.kind.clone(),
            namespace: self.object.namespace(),
            name: self.object.name_any(),
        }
    }

    fn is_leaving(&self) -> bool {
        self.object.metadata.deletion_timestamp.is_some()
    }

    /// Fails with a conflict if the object has changed, as it has if it was deleted meanwhile.
    async fn let_go(&self, client: &Client) -> Result<(), ApiError> {
        let api: Api<DynamicObject> = match self.object.namespace() {
            Some(namespace) => Api::namespaced_with(client.clone(), &namespace, &self.kind),
            None => Api::all_with(client.clone(), &self.kind),
        };
        let others = Vec::from_iter(self.object.finalizers().iter().filter(|held| *held != self.finalizer));
        let patch = json!({ "metadata": { "resourceVersion": self.object.resource_version(), "finalizers": others } });
        let patched = api.patch(&self.object.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await;
        patched.map(drop).during(|| format!("remove the finalizer of {}", self.reference()))
    }
}

async fn all_held(client: &Client) -> Result<Vec<Held>, ApiError> {
    let mut held = Vec::new();
    for (kind, finalizer) in [
        (ApiResource::erase::<Host>(&()), names::HOST_FINALIZER),
        (ApiResource::erase::<Machine>(&()), machines::names::FINALIZER),
        (ApiResource::erase::<ClusterServiceVersion>(&()), operators::names::CSV_FINALIZER),
    ] {
        let is_upstreams = kind.group != names::GROUP
            && !has_our_crd(client, &format!("{}.{}", kind.plural, kind.group)).await?;
        let listed =
            Api::<DynamicObject>::all_with(client.clone(), &kind).list_metadata(&ListParams::default()).await;
        let objects = match listed.during(|| format!("list the {}s", kind.kind)) {
            Err(error) if error.code() == Some(404) => continue,
            listed => listed?.into_iter(),
        };
        let bearers = objects.filter(|object| object.finalizers().iter().any(|held| held == finalizer));
        held.extend(bearers.map(|object| Held { kind: kind.clone(), finalizer, is_upstreams, object }));
    }
    Ok(held)
}

/// An object whose removal waits for the controller.
pub(crate) async fn first_leaving(client: &Client) -> Result<Option<ObjectRef>, ApiError> {
    Ok(all_held(client)
        .await?
        .iter()
        .find(|held| held.is_leaving() && !held.is_upstreams)
        .map(Held::reference))
}

/// An object that is leaving vanishes with its finalizer, and its VM or Node is forgotten. That takes `force`.
pub(crate) async fn remove(client: &Client, force: bool) -> Result<Vec<Change>, ApiError> {
    let (mut changes, mut kinds_told) = (Vec::new(), BTreeSet::new());
    for held in all_held(client).await? {
        if held.is_upstreams {
            let note = format!(
                "it and others of its kind keep {}, so none can be deleted until its CRD's own controller runs",
                held.finalizer
            );
            let is_told = kinds_told.insert(held.finalizer) || held.is_leaving();
            changes.extend(is_told.then(|| Change::left(held.reference(), note)));
            continue;
        }
        let (outcome, note) = match (held.is_leaving(), force) {
            (true, false) => {
                (Outcome::Left, "it was deleted meanwhile; install again to finish that, or give --force")
            }
            (true, true) => (Outcome::Deleted, "its removal was not finished, so look for what it has left"),
            (false, _) => (Outcome::Changed, "its finalizer is removed"),
        };
        if outcome != Outcome::Left {
            held.let_go(client).await?;
        }
        changes.push(Change { object: held.reference(), outcome, note: Some(note.to_owned()) });
    }
    Ok(changes)
}
