//! The controller's Deployment, within the `restricted` Pod Security level.

use boatswain_api::names;
use serde_json::{Value, json};

use crate::{Installation, kind::NAME_LABEL};

const PORT: u16 = 8080;
const CACHE_DIR: &str = "/var/cache/boatswain";
/// The conventional unprivileged user of images that have no accounts.
const USER: u32 = 65532;
const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
const LEGACY_CONTROL_PLANE: &str = "node-role.kubernetes.io/master";

/// `replicas` is left out, so that a new install keeps the number that someone has scaled to.
pub(crate) fn spec(image: &str, installation: &Installation) -> Value {
    let labels = json!({ NAME_LABEL: names::PROGRAM });
    let tolerations = [CONTROL_PLANE, LEGACY_CONTROL_PLANE]
        .map(|key| json!({ "key": key, "operator": "Exists", "effect": "NoSchedule" }));
    // A new cluster has no other Nodes, and boatswain should not stand on those that it drains.
    let preference = json!({ "matchExpressions": [{ "key": CONTROL_PLANE, "operator": "Exists" }] });
    json!({
        "selector": { "matchLabels": labels },
        "template": {
            "metadata": { "labels": labels },
            "spec": {
                "serviceAccountName": names::PROGRAM,
                "enableServiceLinks": false,
                "nodeSelector": { "kubernetes.io/os": "linux" },
                "tolerations": tolerations,
                "affinity": { "nodeAffinity": {
                    "preferredDuringSchedulingIgnoredDuringExecution": [{ "weight": 100, "preference": preference }],
                } },
                "securityContext": {
                    "runAsNonRoot": true,
                    "runAsUser": USER,
                    "runAsGroup": USER,
                    "fsGroup": USER,
                    "seccompProfile": { "type": "RuntimeDefault" },
                },
                "containers": [container(image, installation)],
                "volumes": [{ "name": "cache", "emptyDir": {} }],
            },
        },
    })
}

/// The components that a stored Deployment runs.
pub(crate) fn components(deployment: &Value) -> Vec<&str> {
    let arguments = deployment.pointer("/spec/template/spec/containers/0/args").and_then(Value::as_array);
    let arguments = arguments.into_iter().flatten().filter_map(Value::as_str);
    let list = arguments.skip_while(|argument| *argument != "--components").nth(1);
    list.into_iter().flat_map(|list| list.split(',')).collect()
}

fn container(image: &str, installation: &Installation) -> Value {
    let listen = format!("0.0.0.0:{PORT}");
    let components = installation.components.join(",");
    let mut arguments =
        vec!["run", "--components", &components, "--listen", &listen, "--cache-dir", CACHE_DIR];
    if installation.runs("balancer") {
        arguments.extend([
            "--balancer-namespace",
            &installation.balancer_namespace,
            "--speaker-image",
            image,
        ]);
    }
    json!({
        "name": names::PROGRAM,
        "image": image,
        "command": ["/usr/bin/boatswain"],
        "args": arguments,
        "env": [{ "name": "POD_NAME", "valueFrom": { "fieldRef": { "apiVersion": "v1", "fieldPath": "metadata.name" } } }],
        "ports": [{ "name": "http", "containerPort": PORT, "protocol": "TCP" }],
        "livenessProbe": { "httpGet": { "path": "/healthz", "port": "http" }, "timeoutSeconds": 5 },
        "readinessProbe": { "httpGet": { "path": "/readyz", "port": "http" }, "timeoutSeconds": 5 },
        "resources": { "requests": { "cpu": "10m", "memory": "32Mi" } },
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": { "drop": ["ALL"] },
        },
        "volumeMounts": [{ "name": "cache", "mountPath": CACHE_DIR }],
    })
}
