//! The controller's Deployment, within the `restricted` Pod Security level.
//!
//! It names no user. The image's is a number other than 0, and OpenShift puts one of its own in its place.

use boatswain_api::names;
use serde_json::{Value, json};

use crate::{Installation, kind::NAME_LABEL};

const PORT: u16 = 8080;
const CACHE_DIR: &str = "/var/cache/boatswain";
/// A Secret whose entries become variables, such as `HTTPS_PROXY`.
const ENVIRONMENT: &str = "environment";
/// A ConfigMap with certificates to trust beside the image's.
const TRUSTED_CA: &str = "trusted-ca";
const TRUSTED_DIR: &str = "/etc/boatswain/trusted-ca";

pub(crate) fn spec(image: &str, installation: &Installation) -> Value {
    let labels = json!({ NAME_LABEL: names::PROGRAM });
    let [control_plane, master] = names::CONTROL_PLANE_LABELS;
    // The last is a taint that boatswain itself may have to lift.
    let tolerations = [control_plane, master, names::UNINITIALIZED_TAINT]
        .map(|key| json!({ "key": key, "operator": "Exists", "effect": "NoSchedule" }));
    // A new cluster has no other Nodes, and boatswain should not stand on those that it drains.
    let preference = json!({ "matchExpressions": [{ "key": control_plane, "operator": "Exists" }] });
    // Standing apart counts for more, or the replicas would share a lone control-plane Node.
    let apart = json!({ "labelSelector": selector(), "topologyKey": "kubernetes.io/hostname" });
    let affinity = json!({
        "nodeAffinity": { "preferredDuringSchedulingIgnoredDuringExecution": [{ "weight": 50, "preference": preference }] },
        "podAntiAffinity": { "preferredDuringSchedulingIgnoredDuringExecution": [{ "weight": 100, "podAffinityTerm": apart }] },
    });
    let annotations = json!({ "prometheus.io/scrape": "true", "prometheus.io/port": PORT.to_string() });
    json!({
        "replicas": installation.replicas,
        "selector": selector(),
        "template": {
            "metadata": { "labels": labels, "annotations": annotations },
            "spec": {
                "serviceAccountName": names::PROGRAM,
                "enableServiceLinks": false,
                "nodeSelector": { "kubernetes.io/os": "linux" },
                "tolerations": tolerations,
                "affinity": affinity,
                "securityContext": { "runAsNonRoot": true, "seccompProfile": { "type": "RuntimeDefault" } },
                "containers": [container(image, installation)],
                "volumes": [
                    { "name": "cache", "emptyDir": {} },
                    { "name": "tmp", "emptyDir": {} },
                    { "name": TRUSTED_CA, "configMap": { "name": TRUSTED_CA, "optional": true } },
                ],
            },
        },
    })
}

/// One replica may always go, so boatswain never holds up a drain for good, not even its own.
pub(crate) fn disruption_budget() -> Value {
    json!({ "selector": selector(), "maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow" })
}

fn selector() -> Value {
    json!({ "matchLabels": { NAME_LABEL: names::PROGRAM } })
}

/// The components that a stored Deployment runs.
pub(crate) fn components(deployment: &Value) -> Vec<&str> {
    let arguments = deployment.pointer("/spec/template/spec/containers/0/args").and_then(Value::as_array);
    let arguments = arguments.into_iter().flatten().filter_map(Value::as_str);
    let list = arguments.skip_while(|argument| *argument != "--components").nth(1);
    list.into_iter().flat_map(|list| list.split(',')).collect()
}

fn container(image: &str, installation: &Installation) -> Value {
    let arguments = [
        ["--components", &installation.components.join(",")],
        ["--listen", &format!("0.0.0.0:{PORT}")],
        ["--cache-dir", CACHE_DIR],
        ["--balancer-namespace", &installation.balancer_namespace],
        ["--speaker-image", image],
    ]
    .map(|pair| pair.map(str::to_owned));
    let pod_name = json!({ "fieldRef": { "apiVersion": "v1", "fieldPath": "metadata.name" } });
    json!({
        "name": names::PROGRAM,
        "image": image,
        "command": ["/usr/bin/boatswain"],
        "args": Vec::from_iter(["run".to_owned()].iter().chain(arguments.as_flattened())),
        "env": [
            { "name": "POD_NAME", "valueFrom": pod_name },
            // With a heap for each thread, what one frees is of no use to another, and the process creeps up.
            { "name": "MALLOC_ARENA_MAX", "value": "1" },
            { "name": "SSL_CERT_DIR", "value": format!("/etc/ssl/certs:{TRUSTED_DIR}") },
        ],
        "envFrom": [{ "secretRef": { "name": ENVIRONMENT, "optional": true } }],
        "ports": [{ "name": "http", "containerPort": PORT, "protocol": "TCP" }],
        "livenessProbe": { "httpGet": { "path": "/healthz", "port": "http" }, "timeoutSeconds": 5 },
        "readinessProbe": { "httpGet": { "path": "/readyz", "port": "http" }, "timeoutSeconds": 5 },
        "resources": { "requests": { "cpu": "10m", "memory": "32Mi" } },
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": { "drop": ["ALL"] },
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [
            { "name": "cache", "mountPath": CACHE_DIR },
            { "name": "tmp", "mountPath": "/tmp" },
            { "name": TRUSTED_CA, "mountPath": TRUSTED_DIR, "readOnly": true },
        ],
    })
}
