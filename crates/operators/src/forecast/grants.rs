//! The rights that an operator's layout would give, and to whom.

use boatswain_api::operators::ClusterServiceVersion as Csv;
use boatswain_manifests::{apply::Failure, json::Lookup};
use boatswain_runtime::ApiError;
use kube::{Api, Client, ResourceExt};
use serde::Serialize;
use serde_json::Value;

use super::list;
use crate::{
    context::applier,
    family,
    layout::{Care, Stage, Step},
    naming::short,
    objects::Owner,
};

/// The rights that one binding gives.
#[derive(Debug, Serialize)]
pub struct Grant {
    /// Each as `Kind/name`.
    pub subjects: Vec<String>,
    /// Absent for the whole cluster.
    pub namespace: Option<String>,
    /// The role, as `Kind/name`.
    pub role: String,
    /// Its RBAC rules; absent for a role that is there already, or that gathers its rules from others.
    pub rules: Option<Vec<Value>>,
}

/// Whether `live` is another version's of this package, or its owner is gone.
async fn is_inherited(
    client: &Client,
    live: &Value,
    (namespace, package): (&str, &str),
) -> Result<bool, ApiError> {
    let Some(owner) = Owner::named_by(live) else { return Ok(false) };
    let csvs = list::<Csv>(Api::namespaced(client.clone(), &owner.namespace)).await?;
    let holder = csvs.iter().find(|csv| !csv.is_copy() && short(&csv.name_any()) == owner.name);
    Ok(holder.is_none_or(|csv| owner.namespace == namespace && family::package(csv) == package))
}

/// `operator` is the namespace and the package.
pub(super) async fn of(
    client: &Client,
    steps: &[Step],
    operator: (&str, &str),
) -> Result<Vec<Grant>, Failure> {
    // A role that someone else has made stays as it is, whatever the bundle says that it holds.
    let (applier, mut kept) = (applier(client.clone()), Vec::new());
    for step in steps.iter().filter(|step| step.stage == Stage::Roles && step.care == Care::Shared) {
        if let Some(live) = applier.read(&step.manifest).await?
            && !is_inherited(client, &live, operator).await?
        {
            kept.push(&step.manifest.id);
        }
    }
    let grant = |step: &Step| {
        let (binding, place) = (step.manifest.value(), &step.manifest.id.namespace);
        let (kind, name) = (binding.text("/roleRef/kind"), binding.text("/roleRef/name"));
        let mut roles = steps.iter().map(|step| &step.manifest);
        let role = roles.find(|it| {
            it.id.kind == kind && it.id.name == name && (kind != "Role" || it.id.namespace == *place)
        });
        Grant {
            subjects: binding
                .items("/subjects")
                .iter()
                .map(|it| format!("{}/{}", it.text("/kind"), it.text("/name")))
                .collect(),
            namespace: Some(place.clone()).filter(|place| !place.is_empty()),
            role: format!("{kind}/{name}"),
            rules: (role.filter(|role| !kept.contains(&&role.id)).map(|role| role.value()))
                .filter(|role| !role.has("/aggregationRule"))
                .map(|role| role.items("/rules").to_vec()),
        }
    };
    let mut all: Vec<Grant> = steps.iter().filter(|step| step.stage == Stage::Bindings).map(grant).collect();
    // A role that gathers into Kubernetes' own gives its rights to whoever holds that.
    for role in steps
        .iter()
        .filter(|it| it.is_asked_for && it.manifest.id.kind == "ClusterRole")
        .map(|it| it.manifest.value())
    {
        let levels = ["admin", "edit", "view"]
            .into_iter()
            .filter(|it| role.label(&format!("rbac.authorization.k8s.io/aggregate-to-{it}")) == Some("true"));
        let subjects = Vec::from_iter(levels.map(|level| format!("ClusterRole/{level}")));
        let (name, rules) =
            (format!("ClusterRole/{}", role.text("/metadata/name")), Some(role.items("/rules").to_vec()));
        all.extend((!subjects.is_empty()).then_some(Grant { subjects, namespace: None, role: name, rules }));
    }
    Ok(all)
}
