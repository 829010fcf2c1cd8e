//! Writes that are skipped when they would change nothing, and refused when their premise is stale.

use std::fmt::Debug;

use boatswain_api::ObjectRef;
use kube::{
    Api, Resource, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions},
    core::object::HasStatus,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

use crate::{ApiError, ApiResultExt};

/// Stores `status` unless `object` has it already, and updates `object`. Fails with a conflict if
/// `object` is not the latest version.
pub async fn write_status<K>(api: &Api<K>, object: &mut K, status: K::Status) -> Result<(), ApiError>
where
    K: Resource<DynamicType = ()> + HasStatus + Clone + Serialize + DeserializeOwned + Debug,
    K::Status: PartialEq,
{
    if object.status() == Some(&status) {
        return Ok(());
    }
    let mut changed = object.clone();
    *changed.status_mut() = Some(status);
    let stored = api.replace_status(&object.name_any(), &PostParams::default(), &changed).await;
    *object = stored.during(|| format!("write the status of {}", ObjectRef::of(object)))?;
    Ok(())
}

/// Adds or removes a finalizer, and updates `object`. Fails with a conflict if `object` is not the
/// latest version. To remove one from an object that is gone is no error.
pub async fn set_finalizer<K>(
    api: &Api<K>,
    object: &mut K,
    finalizer: &str,
    present: bool,
) -> Result<(), ApiError>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug,
{
    if object.finalizers().iter().any(|held| held == finalizer) == present {
        return Ok(());
    }
    let others = object.finalizers().iter().map(String::as_str).filter(|held| *held != finalizer);
    let finalizers: Vec<&str> = others.chain(present.then_some(finalizer)).collect();
    let patch =
        json!({ "metadata": { "resourceVersion": object.resource_version(), "finalizers": finalizers } });
    let stored = api.patch(&object.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await;
    match stored.during(|| format!("change the finalizers of {}", ObjectRef::of(object))) {
        Err(error) if error.code() == Some(404) && !present => {
            object.finalizers_mut().retain(|held| held != finalizer)
        }
        stored => *object = stored?,
    }
    Ok(())
}

/// Deletes the object with this UID, and no successor of the same name. One that is gone is no error;
/// a successor answers with a conflict, so that the caller looks again.
pub async fn delete_exactly<K>(api: &Api<K>, name: &str, uid: &str) -> Result<(), ApiError>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug,
{
    let preconditions = Some(Preconditions { uid: Some(uid.to_owned()), resource_version: None });
    match api.delete(name, &DeleteParams { preconditions, ..DeleteParams::default() }).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        outcome => outcome.map(drop).during(|| format!("delete {}/{name}", K::kind(&()))),
    }
}
