//! The speakers' DaemonSet. No I/O happens here.

use boatswain_api::{
    balancer::names::{INSTALLATION, SPEAKER},
    names::{MANAGED_BY_LABEL, PROGRAM},
};
use boatswain_manifests::json::{Lookup, put};
use serde_json::{Value, json};

use crate::{kinds::Installation, speaker::METRICS_PORT};

const FRR_SOCKETS: &str = "/var/run/frr";
/// FRR's daemons refuse to start without the first four, and need the rest to become their own user and to be stopped.
const FRR_CAPABILITIES: [&str; 9] = [
    "NET_ADMIN",
    "NET_RAW",
    "NET_BIND_SERVICE",
    "SYS_ADMIN",
    "SETUID",
    "SETGID",
    "CHOWN",
    "DAC_OVERRIDE",
    "KILL",
];

fn confined(capabilities: &[&str]) -> Value {
    json!({ "runAsUser": 0, "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": { "drop": ["ALL"], "add": capabilities } })
}

pub(super) fn daemon_set(installation: &Installation, image: &str, frr_image: Option<&str>) -> Value {
    let (spec, namespace) =
        (&installation.spec, installation.metadata.namespace.as_deref().unwrap_or_default());
    let settings = spec.get("speakerConfig").unwrap_or(&Value::Null);
    let level = match spec.text("/logLevel") {
        "all" => "debug",
        "none" => "error",
        "" => "info",
        level => level,
    };
    let field = |name, path| json!({ "name": name, "valueFrom": { "fieldRef": { "fieldPath": path } } });
    let probe = |path| json!({ "httpGet": { "path": path, "port": "metrics" }, "timeoutSeconds": 5, "periodSeconds": 5 });
    let mut arguments =
        vec!["speaker".to_owned(), format!("--namespace={namespace}"), format!("--log-level={level}")];
    arguments.extend(frr_image.map(|_| format!("--frr-sockets={FRR_SOCKETS}")));
    let sockets = json!({ "name": "frr-sockets", "mountPath": FRR_SOCKETS });
    let speaker = json!({
        "name": "speaker", "image": image, "command": ["/usr/bin/boatswain"], "args": arguments,
        "env": [field("NODE_NAME", "spec.nodeName"), field("NODE_IP", "status.hostIP")],
        "ports": [{ "name": "metrics", "containerPort": METRICS_PORT, "protocol": "TCP" }],
        "livenessProbe": probe("/healthz"), "readinessProbe": probe("/readyz"),
        "resources": settings.get("resources").cloned().unwrap_or(json!({ "requests": { "cpu": "50m", "memory": "24Mi" } })),
        "securityContext": confined(&["NET_RAW"]), "volumeMounts": Vec::from_iter(frr_image.map(|_| &sockets)),
    });
    let frr = frr_image.map(|image| {
        let mounts = json!([sockets, { "name": "frr-scratch", "mountPath": "/var/tmp" }, { "name": "frr-state", "mountPath": "/var/lib/frr" }]);
        // The kubelet would read `$(…)` and `$$` in a command as its own.
        let script = include_str!("frr.sh").replace('$', "$$");
        json!({ "name": "frr", "image": image, "command": ["/bin/sh", "-c", script], "securityContext": confined(&FRR_CAPABILITIES), "volumeMounts": mounts })
    });
    let volumes = ["frr-sockets", "frr-scratch", "frr-state"]
        .into_iter()
        .filter(|_| frr.is_some())
        .map(|name| json!({ "name": name, "emptyDir": {} }));
    let control_plane = ["master", "control-plane"].map(|role| json!({ "key": format!("node-role.kubernetes.io/{role}"), "operator": "Exists", "effect": "NoSchedule" }));
    let mut pod = json!({
        "serviceAccountName": SPEAKER, "hostNetwork": true, "enableServiceLinks": false, "terminationGracePeriodSeconds": 5,
        "securityContext": { "seccompProfile": { "type": "RuntimeDefault" } },
        "nodeSelector": spec.get("nodeSelector").cloned().unwrap_or(json!({})),
        "tolerations": spec.get("speakerTolerations").cloned().unwrap_or(json!(control_plane)),
        "volumes": Vec::from_iter(volumes), "containers": Vec::from_iter([speaker].into_iter().chain(frr)),
    });
    put(&mut pod, &["nodeSelector", "kubernetes.io/os"], "linux".into());
    for name in ["affinity", "priorityClassName", "runtimeClassName"] {
        settings
            .get(name)
            .filter(|value| *value != "")
            .into_iter()
            .for_each(|value| put(&mut pod, &[name], value.clone()));
    }
    let labels = json!({ "app.kubernetes.io/name": SPEAKER });
    let mut annotations =
        json!({ "prometheus.io/scrape": "true", "prometheus.io/port": METRICS_PORT.to_string() });
    for (key, value) in settings.get("annotations").and_then(Value::as_object).into_iter().flatten() {
        put(&mut annotations, &[key], value.clone());
    }
    let owner = json!({ "apiVersion": "metallb.io/v1beta1", "kind": "MetalLB", "name": INSTALLATION, "uid": installation.metadata.uid, "controller": true });
    json!({
        "apiVersion": "apps/v1", "kind": "DaemonSet",
        "metadata": { "name": SPEAKER, "namespace": namespace, "labels": { MANAGED_BY_LABEL: PROGRAM }, "ownerReferences": [owner] },
        "spec": {
            "selector": { "matchLabels": labels },
            // A speaker listens for a second before it serves, and its sessions take a little longer.
            "minReadySeconds": 3,
            "template": { "metadata": { "labels": labels, "annotations": annotations }, "spec": pod },
        },
    })
}
