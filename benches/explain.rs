//! `timeline` on a long listing, and `why` on a large cluster's dump. The floor is the time of `sha256sum` on the file.

use std::{
    fmt::Write,
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::{print_times, world::PROGRAM};

const RUNS: usize = 3;
const PODS_A_NODE: usize = 10;
const REPLICAS: usize = 25;
const TIME: &str = "2030-01-01T12:00:00Z";

pub fn measure() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("input.txt");
    for count in [100_000, 1_000_000] {
        std::fs::write(&file, table(count)).unwrap();
        time(&format!("timeline, a table of {count} events"), &["timeline"], &file);
        time("  the same, with -o json", &["timeline", "-o", "json"], &file);
    }
    for nodes in [500, 5000] {
        let list = json!({ "apiVersion": "v1", "kind": "List", "items": cluster(nodes) });
        for (form, text) in [("json", serde_json::to_string_pretty(&list).unwrap()), ("yaml", yaml(&list, 0))]
        {
            let file = file.with_extension(form);
            std::fs::write(&file, &text).unwrap();
            time(
                &format!("why, {nodes} Nodes in {} MB of {form}", text.len() / 1_000_000),
                &["why", "--from"],
                &file,
            );
        }
        let report = Command::new(PROGRAM)
            .args(["why", "-o", "json", "--from"])
            .arg(file.with_extension("yaml"))
            .output()
            .unwrap();
        let report: Value = serde_json::from_slice(&report.stdout).unwrap();
        assert_eq!(
            (report["causes"].as_array().unwrap().len(), &report["problems"]),
            (nodes / 100, &json!([]))
        );
    }
}

fn time(what: &str, arguments: &[&str], file: &Path) {
    let runs = |program: &str, arguments: &[&str], code| -> Vec<Duration> {
        let once = |_| {
            let began = Instant::now();
            let status =
                Command::new(program).args(arguments).arg(file).stdout(Stdio::null()).status().unwrap();
            assert_eq!(status.code(), Some(code));
            began.elapsed()
        };
        (0..RUNS).map(once).collect()
    };
    print_times(what, runs(PROGRAM, arguments, 1), runs("sha256sum", &[], 0));
}

/// Each pod has ten events, of which two are warnings, and each Deployment 25 pods.
fn table(count: usize) -> String {
    let mut text =
        format!("{:12}{:12}{:10}{:20}{:48}MESSAGE\n", "NAMESPACE", "LAST SEEN", "TYPE", "REASON", "OBJECT");
    for number in 0..count / 10 {
        let (app, age) = (number / REPLICAS, format!("{}m", 170 - number * 1700 / count));
        let (namespace, set) = (format!("team-{}", app % 200), format!("app-{app}-7c9f8d6b54"));
        let pod = format!("{set}-{}", suffix(number));
        let image = format!("\"registry.example/app-{app}:1.0\"");
        let rows = [
            ("Normal", "SuccessfulCreate", format!("Created pod: {pod}")),
            ("Warning", "FailedScheduling", "0/5000 nodes are available: 5000 Insufficient cpu.".to_owned()),
            (
                "Normal",
                "Scheduled",
                format!("Successfully assigned {namespace}/{pod} to node-{}", number % 5000),
            ),
            ("Normal", "AddedInterface", "Add eth0 [10.128.2.15/23] from ovn-kubernetes".to_owned()),
            ("Normal", "Pulling", format!("Pulling image {image}")),
            (
                "Normal",
                "Pulled",
                format!("Successfully pulled image {image} in 1.2s (1.2s including waiting)"),
            ),
            ("Normal", "Created", "Created container: main".to_owned()),
            ("Normal", "Started", "Started container main".to_owned()),
            ("Normal", "Resized", "Pod resize completed".to_owned()),
            (
                "Warning",
                "Unhealthy",
                "Readiness probe failed: dial tcp 10.128.2.15:8080: connect: connection refused".to_owned(),
            ),
        ];
        for (severity, reason, message) in rows {
            let object =
                if reason == "SuccessfulCreate" { format!("replicaset/{set}") } else { format!("pod/{pod}") };
            writeln!(text, "{namespace:12}{age:12}{severity:10}{reason:20}{object:48}{message}").unwrap();
        }
    }
    text
}

fn suffix(number: usize) -> String {
    let letters = b"bcdfghjklmnpqrstvwxz";
    (0..5).map(|place| char::from(letters[number / letters.len().pow(place) % letters.len()])).collect()
}

/// Nodes with their Machines and pods, and those pods' workloads. One Node in a hundred is dead.
fn cluster(nodes: usize) -> Vec<Value> {
    let metadata = |name: &str, namespace: &str, labels: Value| json!({ "name": name, "namespace": Some(namespace).filter(|it| !it.is_empty()), "labels": labels, "creationTimestamp": TIME, "resourceVersion": "1234567", "uid": "6f1d3c1e-0000-4000-8000-000000000001" });
    let conditions = |kinds: &[&str], status: &str| {
        Vec::from_iter(
            kinds.iter().map(|kind| json!({ "type": kind, "status": status, "lastTransitionTime": TIME })),
        )
    };
    let spec = |app: usize| {
        let resources = json!({ "requests": { "cpu": "100m", "memory": "128Mi" } });
        let mounts = json!([{ "name": "kube-api-access", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount", "readOnly": true }]);
        let toleration = |key| json!({ "key": key, "effect": "NoExecute", "operator": "Exists", "tolerationSeconds": 300 });
        json!({
            "containers": [{ "name": "main", "image": format!("registry.example/app-{app}:1.0"), "resources": resources, "volumeMounts": mounts }],
            "tolerations": [toleration("node.kubernetes.io/not-ready"), toleration("node.kubernetes.io/unreachable")],
            "volumes": [{ "name": "kube-api-access", "projected": { "sources": [{ "serviceAccountToken": { "path": "token" } }] } }],
            "dnsPolicy": "ClusterFirst", "restartPolicy": "Always", "schedulerName": "default-scheduler", "serviceAccountName": "default",
        })
    };
    let mut items = Vec::new();
    for number in 0..nodes {
        let (name, id) = (format!("node-{number}"), format!("aws:///us-east-1a/i-{number:017x}"));
        let addresses = json!([{ "type": "InternalIP", "address": format!("10.0.{}.{}", number / 250, number % 250) }, { "type": "InternalDNS", "address": name }]);
        let ready = conditions(&["Ready"], if number % 100 == 0 { "Unknown" } else { "True" });
        let all = [ready, conditions(&["MemoryPressure", "DiskPressure", "PIDPressure"], "False")].concat();
        let images = Vec::from_iter((0..20).map(|app| json!({ "names": [format!("registry.example/app-{app}@sha256:{app:064x}")], "sizeBytes": 123_456_789 })));
        let room = json!({ "cpu": "16", "memory": "64Gi", "pods": "250" });
        let status = json!({ "addresses": addresses, "conditions": all, "images": images, "capacity": room, "allocatable": room });
        let labels = json!({ "kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "topology.kubernetes.io/zone": "us-east-1a" });
        items.push(json!({ "apiVersion": "v1", "kind": "Node", "metadata": metadata(&name, "", labels), "spec": { "providerID": id }, "status": status }));
        items.push(json!({
            "apiVersion": "machine.openshift.io/v1beta1", "kind": "Machine", "metadata": metadata(&name, "openshift-machine-api", json!({ "role": "worker" })),
            "spec": { "providerID": id, "providerSpec": { "value": { "kind": "AWSMachineProviderConfig", "instanceType": "m5.4xlarge" } } },
            "status": { "phase": "Running", "addresses": addresses, "nodeRef": { "kind": "Node", "name": name, "uid": "1" } },
        }));
    }
    for app in 0..nodes * PODS_A_NODE / REPLICAS {
        let (name, namespace, labels) =
            (format!("app-{app}"), format!("team-{}", app % 200), json!({ "app": format!("app-{app}") }));
        let mut ready = 0;
        for number in app * REPLICAS..(app + 1) * REPLICAS {
            let is_ready = !(number % nodes).is_multiple_of(100);
            ready += usize::from(is_ready);
            let (mut spec, mut metadata) = (
                spec(app),
                metadata(&format!("{name}-7c9f8d6b54-{}", suffix(number)), &namespace, labels.clone()),
            );
            spec["nodeName"] = format!("node-{}", number % nodes).into();
            metadata["labels"]["pod-template-hash"] = "7c9f8d6b54".into();
            metadata["ownerReferences"] = json!([{ "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{name}-7c9f8d6b54") }]);
            let all = [
                conditions(&["Ready"], if is_ready { "True" } else { "False" }),
                conditions(&["Initialized", "ContainersReady", "PodScheduled"], "True"),
            ];
            let container = json!({ "name": "main", "ready": true, "restartCount": 0, "containerID": format!("cri-o://{number:064x}"), "state": { "running": { "startedAt": TIME } } });
            let status = json!({ "phase": "Running", "conditions": all.concat(), "containerStatuses": [container], "podIP": "10.128.2.15", "startTime": TIME });
            items.push(json!({ "apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status }));
        }
        let metadata = metadata(&name, &namespace, labels.clone());
        let wanted = json!({ "replicas": REPLICAS, "selector": { "matchLabels": labels }, "template": { "spec": spec(app) } });
        items.push(json!({ "apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": wanted, "status": { "replicas": REPLICAS, "readyReplicas": ready } }));
        items.push(json!({ "apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": { "selector": labels, "ports": [{ "port": 80 }] } }));
    }
    items
}

/// As kubectl lays it out.
fn yaml(value: &Value, depth: usize) -> String {
    let margin = " ".repeat(depth);
    let field = |(key, value): (&String, &Value)| match value {
        Value::Object(_) => format!("{margin}{key}:\n{}", yaml(value, depth + 2)),
        Value::Array(_) => format!("{margin}{key}:\n{}", yaml(value, depth)),
        _ => format!("{margin}{key}: {}", yaml(value, 0)),
    };
    match value {
        Value::Object(fields) => fields.iter().map(field).collect(),
        Value::Array(items) => {
            items.iter().map(|item| format!("{margin}- {}", yaml(item, depth + 2).trim_start())).collect()
        }
        Value::String(text)
            if text.starts_with(char::is_alphabetic) && !["True", "False"].contains(&&**text) =>
        {
            format!("{text}\n")
        }
        scalar => format!("{scalar}\n"),
    }
}
