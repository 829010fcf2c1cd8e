//! Small releases and ClusterVersions for tests.

use boatswain_api::releases::{ClusterVersion, HistoryEntry, UpdateState, stored_time};
use boatswain_registry::Files;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::payload::{IMAGES_FILE, METADATA_FILE, METADATA_KIND, Payload};

pub(crate) fn files(version: &str, more: &[(&str, &str)]) -> Files {
    let metadata = json!({ "kind": METADATA_KIND, "version": version }).to_string();
    let images = json!({ "metadata": { "name": version } }).to_string();
    let own = [(METADATA_FILE, metadata.as_str()), (IMAGES_FILE, images.as_str())];
    own.iter().chain(more).map(|(path, text)| (path.to_string(), text.as_bytes().to_vec())).collect()
}

/// For the profile `p`. `manifests` are files' names and contents.
pub(crate) fn payload(version: &str, manifests: &[(&str, String)]) -> Payload {
    let paths = Vec::from_iter(manifests.iter().map(|(name, _)| format!("release-manifests/{name}")));
    let more =
        Vec::from_iter(paths.iter().zip(manifests).map(|(path, (_, text))| (path.as_str(), text.as_str())));
    Payload::load(&format!("image-{version}"), &files(version, &more), "p").unwrap()
}

pub(crate) fn object(
    api_version: &str,
    kind: &str,
    namespace: &str,
    name: &str,
    annotations: &str,
) -> String {
    format!(
        "apiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: {name}, namespace: '{namespace}', annotations: {{{annotations}}}}}\n"
    )
}

pub(crate) fn config_map(name: &str, annotations: &str) -> String {
    object("v1", "ConfigMap", "ns", name, annotations)
}

pub(crate) fn entry(version: &str, is_completed: bool) -> HistoryEntry {
    let time = stored_time(Timestamp::UNIX_EPOCH);
    HistoryEntry {
        state: if is_completed { UpdateState::Completed } else { UpdateState::Partial },
        completion_time: is_completed.then(|| time.clone()),
        started_time: time,
        image: format!("image-{version}"),
        verified: true,
        version: version.to_owned(),
        accepted_risks: String::new(),
    }
}

pub(crate) fn cluster_version(mut spec: Value, history: &[HistoryEntry]) -> ClusterVersion {
    spec["clusterID"] = json!("00000000-0000-4000-8000-000000000000");
    let desired = history.first().map_or(("", ""), |entry| (&entry.version, &entry.image));
    let status = json!({
        "desired": { "version": desired.0, "image": desired.1 }, "history": history, "observedGeneration": 1, "versionHash": "",
    });
    serde_json::from_value(
        json!({ "metadata": { "name": "version", "generation": 1 }, "spec": spec, "status": status }),
    )
    .unwrap()
}
