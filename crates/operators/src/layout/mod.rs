//! Turns a ClusterServiceVersion, its bundle and its group into the objects that make it run. No I/O happens here.

pub(crate) mod access;
pub(crate) mod certificates;
mod serving;
#[cfg(test)]
mod tests;
mod workloads;

use std::collections::{BTreeMap, BTreeSet};

use boatswain_api::{
    ObjectRef,
    operators::{
        ClusterServiceVersion, SubscriptionConfig,
        names::{
            COPIED_LABEL, GROUP, GROUP_ANNOTATION, MANAGED_LABEL, NAMESPACE_ANNOTATION, TARGETS_ANNOTATION,
        },
    },
    releases::names::RECREATE_ANNOTATION,
};
use boatswain_catalog::Bundle;
use boatswain_manifests::{
    Error, Manifest, ObjectId,
    json::{self, Lookup},
};
use kube::ResourceExt;
use serde_json::{Value, json};

use self::certificates::Keys;
pub(crate) use self::{
    access::group_roles,
    serving::{secret_name, servers},
};
use crate::{
    Targets, family,
    naming::component_label,
    objects::{CSV, Owner},
};

/// The annotation on a CRD with the package and the version that it came from.
pub(crate) const ORIGIN_ANNOTATION: &str = "boatswain.dev/operator";

/// Each is applied only once those before it are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    /// ServiceAccounts and roles.
    Roles,
    /// An account that may not bind at will can bind only a role that exists.
    Bindings,
    /// Certificates, Services, and whatever else pods need.
    Supplies,
    Definitions,
    Workloads,
    /// What sends the API server's requests to the pods, once they serve.
    Serving,
    /// What the operator does its work without. A failure here holds nothing back.
    Extras,
}

/// How an object is looked after.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Care {
    /// It must be this operator's alone, and stays as laid out.
    Own,
    /// It stays as laid out, unless someone else had it first.
    Shared,
    /// The same, but people and the operator may change it until the next version.
    Seeded,
    /// The same, and its kind need not be served.
    Optional,
    /// A ServiceAccount of which only the name is known.
    Account,
    /// A CRD that must serve `versions`. One that the bundle does not bring is here for its conversion.
    Definition { is_brought: bool, is_converted: bool, versions: Vec<String> },
    /// A copy of the ClusterServiceVersion.
    Copy,
}

#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub(crate) manifest: Manifest,
    pub(crate) stage: Stage,
    pub(crate) care: Care,
    /// Whether the bundle asks for it, so that a group's ServiceAccount must have the right to make it.
    pub(crate) is_asked_for: bool,
    /// The Deployment that must serve before it is made, or before a CRD or a Service that exists comes to depend on it.
    pub(crate) served_by: Option<ObjectId>,
}

impl Step {
    /// An operator may inject into its own CRDs, so only one whose conversion is ours is kept as laid out.
    pub(crate) fn is_repaired(&self) -> bool {
        !matches!(
            self.care,
            Care::Seeded | Care::Optional | Care::Account | Care::Definition { is_converted: false, .. }
        )
    }
}

/// All that a layout rests on, besides the bundle.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Inputs {
    /// Without what changes while it is installed: its status, and our own annotations.
    pub(crate) csv: ClusterServiceVersion,
    pub(crate) group: String,
    pub(crate) targets: Targets,
    pub(crate) config: SubscriptionConfig,
    /// By the Deployment that serves with them.
    pub(crate) keys: BTreeMap<String, Keys>,
    pub(crate) copied_to: BTreeSet<String>,
}

impl Inputs {
    pub(crate) fn new(csv: &ClusterServiceVersion, group: &str, targets: Targets) -> Self {
        let mut annotations = csv.annotations().clone();
        annotations.retain(|key, _| !key.starts_with("boatswain.dev/"));
        let membership = membership(group, &csv.namespace().unwrap_or_default(), &targets);
        annotations.extend(membership.map(|(key, value)| (key.to_owned(), value)));
        let mut bare = ClusterServiceVersion::new(&csv.name_any(), csv.spec.clone());
        (bare.metadata.namespace, bare.metadata.uid, bare.metadata.annotations) =
            (csv.namespace(), csv.uid(), Some(annotations));
        let (config, keys, copied_to) = Default::default();
        Self { csv: bare, group: group.to_owned(), targets, config, keys, copied_to }
    }
}

/// The annotations from which an operator learns whom it serves.
pub(crate) fn membership(group: &str, namespace: &str, targets: &Targets) -> [(&'static str, String); 3] {
    [
        (GROUP_ANNOTATION, group.into()),
        (NAMESPACE_ANNOTATION, namespace.into()),
        (TARGETS_ANNOTATION, targets.names().join(",")),
    ]
}

/// The steps, by stage.
pub(crate) fn lay_out(inputs: &Inputs, bundle: Option<&Bundle>) -> Result<Vec<Step>, Error> {
    let csv = &inputs.csv;
    let namespace = csv.namespace().unwrap_or_default();
    let mut draft = Draft {
        inputs,
        owner: Owner::of(&ObjectRef::of(csv)),
        name: csv.name_any(),
        package: family::package(csv),
        steps: BTreeMap::new(),
        failure: None,
        namespace,
    };
    // Of two steps for one object the later counts, so a bundle's ServiceAccount is used, and its Service is not.
    access::accounts(&mut draft);
    for object in bundle.iter().flat_map(|bundle| &bundle.objects) {
        draft.add_brought(object);
    }
    access::roles(&mut draft);
    serving::add(&mut draft, bundle);
    workloads::add(&mut draft);
    draft.add_copies(bundle);
    let mut steps: Vec<Step> = draft.steps.into_values().collect();
    steps.sort_by_key(|step| step.stage);
    draft.failure.map_or(Ok(steps), Err)
}

struct Draft<'a> {
    inputs: &'a Inputs,
    owner: Owner,
    name: String,
    namespace: String,
    package: String,
    steps: BTreeMap<ObjectId, Step>,
    failure: Option<Error>,
}

/// An object with these `fields`. `namespace` is empty for a cluster-scoped one.
fn object((api_version, kind): (&str, &str), namespace: &str, name: &str, mut fields: Value) -> Value {
    json::put(&mut fields, &["apiVersion"], api_version.into());
    json::put(&mut fields, &["kind"], kind.into());
    json::put(&mut fields, &["metadata", "name"], name.into());
    json::put(&mut fields, &["metadata", "namespace"], namespace.into());
    fields
}

fn mark(object: &mut Value, owner: &Owner) {
    for (key, value) in owner.labels().into_iter().chain([(MANAGED_LABEL, "true")]) {
        json::put(object, &["metadata", "labels", key], value.into());
    }
}

impl Draft<'_> {
    fn add(&mut self, stage: Stage, care: Care, object: Value) -> Option<&mut Step> {
        let origin = self.name.clone();
        self.add_from(&origin, stage, care, object)
    }

    /// Like [`add`](Self::add), for what grants rights or runs code at the bundle's request.
    fn add_asked(&mut self, stage: Stage, care: Care, object: Value) -> Option<&mut Step> {
        let step = self.add(stage, care, object)?;
        step.is_asked_for = true;
        Some(step)
    }

    fn add_from(&mut self, origin: &str, stage: Stage, care: Care, mut object: Value) -> Option<&mut Step> {
        mark(&mut object, &self.owner);
        json::put(
            &mut object,
            &["metadata", "labels", &component_label(&self.package, &self.namespace)],
            "".into(),
        );
        json::take(&mut object, "/metadata", "ownerReferences");
        if object.text("/metadata/namespace") == self.namespace {
            let owner = json!({
                "apiVersion": format!("{GROUP}/v1alpha1"), "kind": CSV, "name": self.name, "uid": self.inputs.csv.uid(),
                "controller": false, "blockOwnerDeletion": false,
            });
            json::put(&mut object, &["metadata", "ownerReferences"], json!([owner]));
        }
        // These hold no data, and versions differ in their immutable fields often enough.
        if matches!(
            object.text("/kind"),
            "Deployment" | "Service" | "RoleBinding" | "ClusterRoleBinding" | "PriorityClass"
        ) {
            json::put(&mut object, &["metadata", "annotations", RECREATE_ANNOTATION], "true".into());
        }
        let manifest = Manifest::new(origin, object).map_err(|error| self.failure = Some(error)).ok()?;
        let (id, step) =
            (manifest.id.clone(), Step { manifest, stage, care, is_asked_for: false, served_by: None });
        self.steps.insert(id.clone(), step);
        self.steps.get_mut(&id)
    }

    fn add_brought(&mut self, manifest: &Manifest) {
        if manifest.id.is_crd() {
            self.add_definition(&manifest.id.name, Some(manifest), None);
            return;
        }
        let mut object = manifest.value();
        let namespace =
            if Bundle::is_namespaced(manifest) == Some(true) { self.namespace.as_str() } else { "" };
        json::put(&mut object, &["metadata", "namespace"], namespace.into());
        let (stage, care) = match manifest.id.kind.as_str() {
            _ if Bundle::is_optional(manifest) => (Stage::Extras, Care::Optional),
            "Role" | "ClusterRole" => (Stage::Roles, Care::Shared),
            "RoleBinding" | "ClusterRoleBinding" => (Stage::Bindings, Care::Shared),
            "ServiceAccount" => (Stage::Roles, Care::Seeded),
            _ => (Stage::Supplies, Care::Seeded),
        };
        self.add_from(&manifest.origin, stage, care, object)
            .into_iter()
            .for_each(|step| step.is_asked_for = true);
    }

    fn add_definition(
        &mut self,
        name: &str,
        brought: Option<&Manifest>,
        conversion: Option<Value>,
    ) -> Option<&mut Step> {
        let kind = ("apiextensions.k8s.io/v1", "CustomResourceDefinition");
        let mut crd = brought.map_or_else(|| object(kind, "", name, json!({})), Manifest::value);
        let owned =
            self.inputs.csv.spec.customresourcedefinitions.owned.iter().filter(|api| api.name == name);
        let versions = owned.map(|api| api.version.clone()).collect();
        let care =
            Care::Definition { is_brought: brought.is_some(), is_converted: conversion.is_some(), versions };
        conversion
            .into_iter()
            .for_each(|conversion| json::put(&mut crd, &["spec", "conversion"], conversion));
        let origin = format!("{} {}", self.package, self.inputs.csv.spec.version);
        json::put(&mut crd, &["metadata", "annotations", ORIGIN_ANNOTATION], origin.into());
        let file = brought.map_or_else(|| self.name.clone(), |manifest| manifest.origin.clone());
        self.add_from(&file, Stage::Definitions, care, crd)
    }

    /// A copy tells of the operator, and holds nothing that could be installed.
    fn add_copies(&mut self, bundle: Option<&Bundle>) {
        let csv = &self.inputs.csv;
        for namespace in &self.inputs.copied_to {
            let mut spec = bundle
                .and_then(|it| json::take(&mut it.manifest.value(), "", "spec"))
                .unwrap_or(json!(csv.spec));
            json::put(&mut spec, &["install"], json!({ "strategy": "deployment" }));
            json::put(&mut spec, &["replaces"], csv.spec.replaces.as_str().into());
            let mut annotations = csv.annotations().clone();
            annotations.remove(TARGETS_ANNOTATION);
            let fields = json!({ "metadata": { "labels": { COPIED_LABEL: self.namespace }, "annotations": annotations }, "spec": spec });
            self.add(
                Stage::Extras,
                Care::Copy,
                object((&format!("{GROUP}/v1alpha1"), CSV), namespace, &self.name, fields),
            );
        }
    }
}
