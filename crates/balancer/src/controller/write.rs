//! Writes to the objects in the configuration's namespace, each skipped if it would change nothing.

use boatswain_api::{
    Blocker, ObjectRef, Reason,
    operators::{Report, names::REPORT_ANNOTATION},
    text::error_chain,
};
use boatswain_runtime::{ApiError, ApiResultExt, Cached};
use kube::{
    Api,
    api::{ApiResource, DynamicObject, Patch, PatchParams},
};
use serde_json::{Value, json};

use super::Context;
use crate::kinds::{Loose, annotation};

/// One of those objects, of any kind.
pub(super) struct Held {
    pub(super) kind: ApiResource,
    pub(super) object: Loose,
}

impl Held {
    pub(super) fn of<K: Cached + std::ops::Deref<Target = Loose>>(object: &K) -> Self {
        Self { kind: ApiResource::erase::<K>(&()), object: Loose::clone(object) }
    }

    pub(super) fn name(&self) -> &str {
        self.object.metadata.name.as_deref().unwrap_or_default()
    }

    pub(super) fn reference(&self) -> ObjectRef {
        ObjectRef {
            namespace: self.object.metadata.namespace.clone(),
            ..ObjectRef::cluster(&self.kind.kind, self.name())
        }
    }
}

/// The blocker for a write that trying again will not cure.
pub(super) fn refusal(object: ObjectRef, error: &ApiError) -> Option<Blocker> {
    let remedy = "Remove that cause. If it is a lack of rights, run `boatswain install` again.";
    error.is_refusal().then(|| {
        Blocker::new(Reason::ApiRefused, object, format!("The balancer {}.", error_chain(error)), remedy)
    })
}

fn unless_gone<T>(outcome: Result<T, ApiError>) -> Result<(), ApiError> {
    outcome.map(drop).or_else(|error| if error.code() == Some(404) { Ok(()) } else { Err(error) })
}

impl Context {
    pub(super) fn api(&self, kind: &ApiResource) -> Api<DynamicObject> {
        Api::namespaced_with(self.runtime.client(), self.options.namespace, kind)
    }

    pub(super) async fn set_status(&self, held: &Held, status: Value) -> Result<(), ApiError> {
        let mut fields = status.as_object().into_iter().flatten();
        if self.runtime.dry_run()
            || fields.all(|(key, value)| held.object.status.get(key).unwrap_or(&Value::Null) == value)
        {
            return Ok(());
        }
        let (api, patch) = (self.api(&held.kind), Patch::Merge(json!({ "status": status })));
        unless_gone(
            api.patch_status(held.name(), &PatchParams::default(), &patch)
                .await
                .during(|| format!("write the status of {}", held.reference())),
        )
    }

    pub(super) async fn set_report(&self, held: &Held, report: &Report) -> Result<(), ApiError> {
        let (object, wanted) = (
            DynamicObject { types: None, metadata: held.object.metadata.clone(), data: Value::Null },
            report.annotation(),
        );
        self.runtime.report(&kube::Resource::object_ref(&object, &held.kind), &report.blockers);
        if self.runtime.dry_run() || annotation(&object.metadata, REPORT_ANNOTATION) == wanted.as_deref() {
            return Ok(());
        }
        let (api, patch) = (
            self.api(&held.kind),
            Patch::Merge(json!({ "metadata": { "annotations": { REPORT_ANNOTATION: wanted } } })),
        );
        unless_gone(
            api.patch(held.name(), &PatchParams::default(), &patch)
                .await
                .during(|| format!("annotate {}", held.reference())),
        )
    }

    /// Makes an object that has nothing but a status, and labels.
    pub(super) async fn create(
        &self,
        kind: ApiResource,
        name: &str,
        labels: Value,
    ) -> Result<Option<Held>, ApiError> {
        let mut object = DynamicObject::new(name, &kind);
        object.metadata.labels = serde_json::from_value(labels).ok();
        match self
            .api(&kind)
            .create(&Default::default(), &object)
            .await
            .during(|| format!("create {}/{name}", kind.kind))
        {
            Ok(created) => {
                Ok(Some(Held { kind, object: Loose { metadata: created.metadata, ..Loose::default() } }))
            }
            // The watch has yet to show it, and will.
            Err(error) if error.code() == Some(409) => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub(super) async fn delete(&self, held: &Held) -> Result<(), ApiError> {
        let preconditions =
            Some(kube::api::Preconditions { uid: held.object.metadata.uid.clone(), resource_version: None });
        let outcome = self
            .api(&held.kind)
            .delete(held.name(), &kube::api::DeleteParams { preconditions, ..Default::default() })
            .await;
        unless_gone(outcome.during(|| format!("delete {}", held.reference())))
    }
}
