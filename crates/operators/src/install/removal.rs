//! Removes what garbage collection does not reach: all that an operator has outside its own namespace.
//!
//! CRDs stay, with their objects. What is found is listed afresh, since a watch may not have shown it yet.

use boatswain_api::{
    ObjectRef,
    operators::{
        ClusterServiceVersion as Csv,
        names::{COPIED_LABEL, GROUP, MANAGER, OWNER_LABEL},
    },
    releases::names::{APPLIER_LABEL, STAMP_ANNOTATION},
};
use boatswain_manifests::{
    ObjectId,
    json::{self, Lookup},
};
use boatswain_runtime::{ApiError, ApiResultExt};
use futures::future::try_join_all;
use kube::{
    ResourceExt,
    api::{DynamicObject, ListParams, Patch, PatchParams},
};
use serde_json::{Value, json};

use crate::{
    context::Context,
    objects::{CSV, Held, Writer},
};

const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const RBAC: &str = "rbac.authorization.k8s.io/v1";
const CONSOLE: &str = "console.openshift.io/v1";
const CRD: (&str, &str) = ("apiextensions.k8s.io/v1", "CustomResourceDefinition");
/// These go while the pods still serve.
const CALLERS: [(&str, &str); 3] = [
    (ADMISSION, "MutatingWebhookConfiguration"),
    (ADMISSION, "ValidatingWebhookConfiguration"),
    ("apiregistration.k8s.io/v1", "APIService"),
];
const OTHERS: [(&str, &str); 10] = [
    (RBAC, "ClusterRoleBinding"),
    (RBAC, "ClusterRole"),
    (RBAC, "RoleBinding"),
    (RBAC, "Role"),
    ("scheduling.k8s.io/v1", "PriorityClass"),
    (CONSOLE, "ConsoleCLIDownload"),
    (CONSOLE, "ConsoleLink"),
    (CONSOLE, "ConsolePlugin"),
    (CONSOLE, "ConsoleQuickStart"),
    (CONSOLE, "ConsoleYAMLSample"),
];

pub(super) async fn clear(context: &Context, writer: &Writer<'_>, csv: &Csv) -> Result<(), ApiError> {
    // One that the Operator Lifecycle Manager installed, and we never applied, has no labels on its CRDs.
    let converted = csv.spec.webhookdefinitions.iter().flat_map(|webhook| &webhook.conversion_crds);
    clear_all(context, writer, &csv.name_any(), &Vec::from_iter(converted)).await
}

/// Someone has taken the finalizer off.
pub(super) async fn clear_leftovers(
    context: &Context,
    writer: &Writer<'_>,
    csv: &ObjectRef,
) -> Result<(), ApiError> {
    let namespace = &writer.owner().namespace;
    if !context
        .sight
        .owned_by(writer.owner())
        .iter()
        .any(|held| held.is_ours && held.id.namespace != *namespace)
    {
        return Ok(());
    }
    let listed = context
        .api::<Csv>(namespace)
        .list_metadata(&ListParams::default().labels(&format!("!{COPIED_LABEL}")))
        .await;
    let listed = listed.during(|| format!("list the ClusterServiceVersions of {namespace}"))?;
    if listed.iter().any(|other| crate::naming::short(&other.name_any()) == writer.owner().name) {
        return Ok(());
    }
    clear_all(context, writer, &csv.name, &[]).await
}

async fn clear_all(
    context: &Context,
    writer: &Writer<'_>,
    name: &str,
    converted: &[&String],
) -> Result<(), ApiError> {
    let owned = &ListParams::default().labels(&writer.owner().selector());
    try_join_all(CALLERS.map(|kind| delete_all(writer, kind, owned))).await?;
    if let Some(crds) = writer.api(CRD.0, CRD.1, "").await?.filter(|_| !context.runtime.dry_run()) {
        let mut found = crds.list(owned).await.during(|| "list the CRDs".to_owned())?.items;
        for name in converted {
            let crd = crds.get_opt(name).await.during(|| format!("read CustomResourceDefinition/{name}"))?;
            found.extend(crd.filter(|crd| !crd.labels().contains_key(OWNER_LABEL) && writer.kin.is_empty()));
        }
        for crd in found {
            let params = PatchParams { field_manager: Some(MANAGER.to_owned()), ..PatchParams::default() };
            let released = crds.patch(&crd.name_any(), &params, &Patch::Merge(release(writer, &crd))).await;
            released.during(|| format!("let go of CustomResourceDefinition/{}", crd.name_any()))?;
        }
    }
    try_join_all(OTHERS.map(|kind| delete_all(writer, kind, owned))).await?;
    let copies = ListParams::default()
        .labels(&format!("{COPIED_LABEL}={}", writer.owner().namespace))
        .fields(&format!("metadata.name={name}"));
    delete_all(writer, (&format!("{GROUP}/v1alpha1"), CSV), &copies).await
}

/// A conversion that leads into the operator's namespace would make every read of the CRD's objects fail.
fn release(writer: &Writer<'_>, crd: &DynamicObject) -> Value {
    let mut patch = json!({ "metadata": { "resourceVersion": crd.resource_version(), "annotations": { STAMP_ANNOTATION: null } } });
    for key in writer.owner().labels().map(|(key, _)| key).into_iter().chain([APPLIER_LABEL]) {
        json::put(&mut patch, &["metadata", "labels", key], Value::Null);
    }
    if crd.data.text("/spec/conversion/webhook/clientConfig/service/namespace") == writer.owner().namespace {
        json::put(&mut patch, &["spec", "conversion"], json!({ "strategy": "None", "webhook": null }));
    }
    patch
}

async fn delete_all(
    writer: &Writer<'_>,
    (api_version, kind): (&str, &str),
    params: &ListParams,
) -> Result<(), ApiError> {
    let Some(api) = writer.api(api_version, kind, "").await? else { return Ok(()) };
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    let listed = api.list_metadata(params).await.during(|| format!("list the {kind}s"))?;
    let outside =
        listed.iter().filter(|object| object.namespace().as_ref() != Some(&writer.owner().namespace));
    let held: Vec<Held> = outside
        .map(|object| Held {
            id: ObjectId::new(group, kind, &object.namespace().unwrap_or_default(), &object.name_any()),
            api_version: api_version.to_owned(),
            uid: object.uid().unwrap_or_default(),
            is_ours: true,
        })
        .collect();
    try_join_all(held.iter().map(|held| writer.delete(held))).await.map(drop)
}
