//! What the scenarios of explanations share.

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use boatswain_sandbox::{BUSYBOX_IMAGE, KubeletOptions, SimulatedKubelet};
use boatswain_testkit::eventually;
use serde_json::{Value, json};

use crate::{
    objects::merged,
    world::{PROGRAM, Ran, World, holds},
};

/// Runs `boatswain` with no cluster, and `input` on its standard input.
pub fn offline(arguments: &[&str], input: impl AsRef<[u8]>) -> Ran {
    let mut command = Command::new(PROGRAM);
    command.args(arguments).env("KUBECONFIG", "/nonexistent").env_remove("KUBERNETES_SERVICE_HOST");
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_ref()).unwrap();
    Ran::of(child.wait_with_output().unwrap())
}

/// A path in `tests/explain/dumps`.
pub fn fixture(name: &str) -> String {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../tests/explain/dumps")
        .join(name)
        .to_str()
        .unwrap()
        .to_owned()
}

/// Writes a file, and the folders above it.
pub fn write(folder: &Path, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let path = folder.join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, content).unwrap();
    path
}

/// Each cause as `REASON OBJECT`.
pub fn causes(report: &Value) -> Vec<String> {
    let told = |cause: &Value| {
        format!("{} {}", cause["reason"].as_str().unwrap(), cause["object"].as_str().unwrap())
    };
    report["causes"].as_array().unwrap().iter().map(told).collect()
}

/// The kinds along a cause's chain.
pub fn chain(cause: &Value) -> Vec<&str> {
    cause["chain"]
        .as_array()
        .unwrap()
        .iter()
        .map(|step| step["object"].as_str().unwrap().split('/').next().unwrap())
        .collect()
}

/// The Deployment `web`, whose one container sleeps, with changes to that container and to its pod.
pub fn web(namespace: &str, container: Value, pod: Value) -> Value {
    let command = ["sh", "-c", "echo alive; trap exit TERM; sleep 86400 & wait"];
    let container = merged(json!({ "name": "main", "image": BUSYBOX_IMAGE, "command": command }), container);
    let labels = json!({ "app": "web" });
    let template = json!({ "metadata": { "labels": labels }, "spec": merged(json!({ "containers": [container] }), pod) });
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": { "name": "web", "namespace": namespace },
        "spec": { "selector": { "matchLabels": labels }, "template": template },
    })
}

pub fn object(api_version: &str, kind: &str, namespace: &str, name: &str, fields: Value) -> Value {
    let mut metadata = json!({ "name": name });
    if !namespace.is_empty() {
        metadata["namespace"] = namespace.into();
    }
    merged(json!({ "apiVersion": api_version, "kind": kind, "metadata": metadata }), fields)
}

pub fn namespace(name: &str) -> Value {
    object("v1", "Namespace", "", name, json!({}))
}

impl World {
    /// A simulated Node with the label `pool`.
    pub async fn simulated_node(&self, name: &str) -> SimulatedKubelet {
        let options = KubeletOptions {
            labels: [("pool".to_owned(), name.to_owned())].into(),
            ..KubeletOptions::named(name)
        };
        self.ready_kubelet(options).await
    }

    /// Waits until the first cause of `why ARGUMENTS` begins with `expected`, and returns the report.
    pub async fn first_cause(&self, arguments: &[&str], expected: &str) -> Value {
        eventually(&format!("`why {}` to give {expected} first", arguments.join(" ")), async || {
            let ran = self.boatswain(&[&["why", "-o", "json"], arguments].concat()).await;
            let report = serde_json::from_str(&ran.stdout).map_err(|_| ran.stderr.clone())?;
            let is_first = causes(&report).first().is_some_and(|first| first.starts_with(expected));
            holds(is_first && ran.code == 1, causes(&report)).map(|()| report)
        })
        .await
    }
}
