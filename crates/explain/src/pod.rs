//! A pod in brief. A cluster has very many, so only one that is not ready keeps its details.

use std::collections::BTreeMap;

use boatswain_api::ObjectRef;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use crate::source::trimmed;

pub(crate) struct Pod {
    pub(crate) labels: BTreeMap<String, String>,
    /// Its owner's kind and name.
    pub(crate) owner: Option<(String, String)>,
    pub(crate) node: String,
    pub(crate) claims: Vec<String>,
    pub(crate) is_ready: bool,
    /// Whether it has ended, well or not.
    pub(crate) is_over: bool,
    /// Absent for one that is ready, or has succeeded.
    pub(crate) detail: Option<Value>,
    /// All its text, if it is a stock cloud controller's.
    pub(crate) cloud_controller: Option<String>,
}

#[derive(Deserialize)]
struct Stored<'a> {
    metadata: Metadata,
    spec: Option<Spec>,
    #[serde(borrow)]
    status: Option<Status<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    name: String,
    namespace: Option<String>,
    labels: Option<BTreeMap<String, String>>,
    owner_references: Option<Vec<Owner>>,
    deletion_timestamp: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Owner {
    kind: String,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    node_name: Option<String>,
    volumes: Option<Vec<Volume>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    persistent_volume_claim: Option<Claim>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Claim {
    claim_name: String,
}

#[derive(Default, Deserialize)]
struct Status<'a> {
    phase: Option<&'a str>,
    #[serde(borrow)]
    conditions: Option<Vec<Condition<'a>>>,
}

#[derive(Deserialize)]
struct Condition<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    status: &'a str,
}

impl Pod {
    pub(crate) fn of_json(json: &str) -> Option<(ObjectRef, Self)> {
        let Stored { metadata, spec, status } = serde_json::from_str(json).ok()?;
        let (spec, Status { phase, conditions }) = (spec.unwrap_or_default(), status.unwrap_or_default());
        let is_ready = metadata.deletion_timestamp.is_none()
            && conditions.iter().flatten().any(|it| it.kind == "Ready" && it.status == "True");
        let is_well = is_ready || phase == Some("Succeeded") && metadata.deletion_timestamp.is_none();
        let claims =
            spec.volumes.into_iter().flatten().filter_map(|it| Some(it.persistent_volume_claim?.claim_name));
        let labels = metadata.labels.unwrap_or_default();
        let pod = Self {
            cloud_controller: boatswain_nodes::stock::labels_its_pod(&labels).then(|| json.to_owned()),
            labels,
            owner: metadata
                .owner_references
                .into_iter()
                .flatten()
                .next()
                .map(|owner| (owner.kind, owner.name)),
            node: spec.node_name.unwrap_or_default(),
            claims: claims.collect(),
            is_ready,
            is_over: matches!(phase, Some("Succeeded" | "Failed")),
            detail: if is_well { None } else { trimmed(json) },
        };
        Some((
            ObjectRef::namespaced("Pod", metadata.namespace.as_deref().unwrap_or("default"), &metadata.name),
            pod,
        ))
    }
}
