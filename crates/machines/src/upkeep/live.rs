//! Requests that go past the caches, for what must not rest on them.

use std::{fmt::Debug, sync::Arc};

use boatswain_api::{ObjectRef, machines::Machine};
use boatswain_runtime::{ApiError, ApiResultExt, Guarded, key_of, write_status};
use k8s_openapi::{
    NamespaceResourceScope, api::core::v1::Node, apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{
    Api, Resource, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, Preconditions},
    core::object::HasStatus,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::context::Context;

const PAGE_SIZE: u32 = 100;

/// Machines, as of one moment.
#[derive(Default)]
pub(crate) struct Listing {
    pub machines: Vec<Arc<Machine>>,
    /// Those that do not parse.
    pub malformed: Vec<ObjectMeta>,
}

/// The API for `K` in the namespace of `neighbour`.
pub(crate) fn beside<K>(context: &Context, neighbour: &impl Resource) -> Api<K>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
{
    Api::namespaced(context.runtime.client(), neighbour.meta().namespace.as_deref().unwrap_or_default())
}

/// `object` as it is now, unless it is gone or another has its name.
pub(crate) async fn refresh<K>(context: &Context, object: &K) -> Result<Option<K>, ApiError>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + DeserializeOwned + Debug,
{
    let read = beside::<K>(context, object).get_opt(&object.name_any()).await;
    let live = read.during(|| format!("read {}", ObjectRef::of(object)))?;
    Ok(live.filter(|live| live.meta().uid == object.meta().uid))
}

/// The Node with the name that the Machine is linked to.
pub(crate) async fn node_named_by(context: &Context, machine: &Machine) -> Result<Option<Node>, ApiError> {
    let Some(linked) = machine.node_ref() else { return Ok(None) };
    let read = Api::<Node>::all(context.runtime.client()).get_opt(&linked.name).await;
    read.during(|| format!("read Node/{}", linked.name))
}

/// The Machines in one namespace, or in all.
pub(crate) async fn list(context: &Context, namespace: Option<&str>) -> Result<Listing, ApiError> {
    let api: Api<Guarded<Machine>> = match namespace {
        Some(namespace) => Api::namespaced(context.runtime.client(), namespace),
        None => Api::all(context.runtime.client()),
    };
    let (mut listing, mut params) = (Listing::default(), ListParams::default().limit(PAGE_SIZE));
    loop {
        let page = api.list(&params).await.during(|| "list the Machines".to_owned())?;
        for item in page.items {
            match item.0 {
                Ok(machine) => listing.machines.push(shared(context, machine)),
                Err(invalid) => listing.malformed.push(invalid.metadata),
            }
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(listing);
        }
    }
}

/// The cache's copy where that is the same, so that a list of thousands takes little memory.
fn shared(context: &Context, mut machine: Machine) -> Arc<Machine> {
    let cached = context.machines.get(&key_of(&machine));
    cached.filter(|held| held.metadata.resource_version == machine.metadata.resource_version).unwrap_or_else(
        || {
            machine.metadata.managed_fields = None;
            Arc::new(machine)
        },
    )
}

/// What a deletion rests on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Premise {
    /// That it is this Machine, and no successor.
    Identity,
    /// That it has not changed since it was read, either.
    Version,
}

/// Deletes a Machine. Returns false if the premise no longer holds.
pub(crate) async fn delete(context: &Context, machine: &Machine, premise: Premise) -> Result<bool, ApiError> {
    let resource_version = machine.resource_version().filter(|_| premise == Premise::Version);
    let preconditions = Some(Preconditions { uid: machine.uid(), resource_version });
    let params = DeleteParams { preconditions, ..DeleteParams::default() };
    let deleted = beside::<Machine>(context, machine).delete(&machine.name_any(), &params).await;
    unless_outdated(deleted.during(|| format!("delete {}", ObjectRef::of(machine))))
}

/// Sets one field of the metadata by a merge patch. Returns false if `object` is not the latest version.
pub(crate) async fn patch_metadata<K>(
    context: &Context,
    object: &K,
    field: &str,
    value: Value,
) -> Result<bool, ApiError>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + DeserializeOwned + Debug,
{
    let patch =
        Patch::Merge(json!({ "metadata": { "resourceVersion": object.resource_version(), field: value } }));
    let patched =
        beside::<K>(context, object).patch(&object.name_any(), &PatchParams::default(), &patch).await;
    unless_outdated(patched.during(|| format!("change the {field} of {}", ObjectRef::of(object))))
}

/// Writes an object's status, but not on a version that its own last write replaced.
#[derive(Default)]
pub(crate) struct StatusWriter {
    replaced: Option<String>,
}

impl StatusWriter {
    /// Returns false if `object` is not the latest version.
    pub(crate) async fn write<K>(
        &mut self,
        context: &Context,
        object: &K,
        status: K::Status,
    ) -> Result<bool, ApiError>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + HasStatus,
        K: Clone + Serialize + DeserializeOwned + Debug,
        K::Status: PartialEq,
    {
        let version = object.resource_version();
        if version == self.replaced {
            return Ok(false);
        }
        let mut stored = object.clone();
        let written = unless_outdated(write_status(&beside(context, object), &mut stored, status).await)?;
        if stored.resource_version() != version {
            self.replaced = version;
        }
        Ok(written)
    }
}

fn unless_outdated<T>(outcome: Result<T, ApiError>) -> Result<bool, ApiError> {
    match outcome {
        Err(error) if matches!(error.code(), Some(404 | 409)) => Ok(false),
        outcome => outcome.map(|_| true),
    }
}
