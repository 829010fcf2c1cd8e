//! A simulated kubelet's Node and the Lease that is its heartbeat.

use std::time::Duration;

use anyhow::{Context, Result};
use boatswain_nodes::is_ready;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, Time};
use kube::api::{GetParams, Patch, PatchParams};
use kube::{Api, Client};
use serde_json::{Value, json};

use super::{CPUS, Kubelet, MEMORY_GIB, SIMULATED_LABEL};
use crate::tools;

/// Creates the Node, or takes over the one of that name.
pub(super) async fn register(kubelet: &Kubelet, client: &Client, version: &str) -> Result<Node> {
    let name = &kubelet.options.name;
    let mut labels = kubelet.options.labels.clone();
    labels.extend([
        ("kubernetes.io/hostname".to_owned(), name.clone()),
        ("kubernetes.io/os".to_owned(), "linux".to_owned()),
        ("kubernetes.io/arch".to_owned(), tools::architecture()?.to_string()),
        (SIMULATED_LABEL.to_owned(), "true".to_owned()),
    ]);
    let node = json!({
        "metadata": { "name": name, "labels": labels },
        "spec": { "providerID": kubelet.options.provider_id },
        "status": status(kubelet, version)?,
    });
    match Api::<Node>::all(client.clone()).create(&Default::default(), &serde_json::from_value(node)?).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => {
            report_ready(kubelet, client, version).await
        }
        created => created.with_context(|| format!("cannot create the Node {name}")),
    }
}

pub(super) async fn keep_alive(kubelet: &Kubelet, client: &Client, version: &str) {
    let interval = Duration::from_secs(kubelet.lease_seconds.into()) / 4;
    loop {
        // Kubelets that started together drift apart.
        tokio::time::sleep(interval.mul_f64(rand::random_range(0.8..1.0))).await;
        kubelet.retry(|| beat(kubelet, client, version)).await;
    }
}

/// Like a real kubelet, it does not register again if its Node is deleted.
async fn beat(kubelet: &Kubelet, client: &Client, version: &str) -> Result<()> {
    let name = &kubelet.options.name;
    let node = Api::<Node>::all(client.clone()).get_with(name, &GetParams::any()).await;
    let node = node.with_context(|| format!("cannot read the Node {name}"))?;
    renew_lease(kubelet, client, &node).await?;
    if !is_ready(&node) {
        report_ready(kubelet, client, version).await?;
    }
    Ok(())
}

pub(super) async fn renew_lease(kubelet: &Kubelet, client: &Client, node: &Node) -> Result<()> {
    let name = &kubelet.options.name;
    let owner = json!({ "apiVersion": "v1", "kind": "Node", "name": name, "uid": node.metadata.uid });
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": { "name": name, "ownerReferences": [owner] },
        "spec": {
            "holderIdentity": name,
            "leaseDurationSeconds": kubelet.lease_seconds,
            "renewTime": MicroTime(Timestamp::now()),
        },
    });
    let leases = Api::<Lease>::namespaced(client.clone(), "kube-node-lease");
    let renewed = leases.patch(name, &PatchParams::apply("kubelet").force(), &Patch::Apply(lease)).await;
    renewed.map(drop).with_context(|| format!("cannot renew the Lease {name}"))
}

async fn report_ready(kubelet: &Kubelet, client: &Client, version: &str) -> Result<Node> {
    let name = &kubelet.options.name;
    let patch = Patch::Strategic(json!({ "status": status(kubelet, version)? }));
    let patched = Api::<Node>::all(client.clone()).patch_status(name, &Default::default(), &patch).await;
    patched.with_context(|| format!("cannot report the status of the Node {name}"))
}

fn status(kubelet: &Kubelet, version: &str) -> Result<Value> {
    let now = Time(Timestamp::now());
    let conditions = [
        ("Ready", "True", "KubeletReady"),
        ("MemoryPressure", "False", "KubeletHasSufficientMemory"),
        ("DiskPressure", "False", "KubeletHasNoDiskPressure"),
        ("PIDPressure", "False", "KubeletHasSufficientPID"),
    ]
    .map(|(kind, status, reason)| {
        json!({
            "type": kind,
            "status": status,
            "reason": reason,
            "message": "simulated",
            "lastHeartbeatTime": now,
            "lastTransitionTime": now,
        })
    });
    let (cpus, memory) = (CPUS.to_string(), format!("{MEMORY_GIB}Gi"));
    let capacity = json!({ "cpu": cpus, "memory": memory, "ephemeral-storage": "100Gi", "pods": "110" });
    Ok(json!({
        "conditions": conditions,
        "capacity": capacity,
        "allocatable": capacity,
        "addresses": [
            { "type": "InternalIP", "address": kubelet.options.address },
            { "type": "Hostname", "address": kubelet.options.name },
        ],
        "nodeInfo": {
            "kubeletVersion": version,
            "operatingSystem": "linux",
            "architecture": tools::architecture()?,
            "osImage": "simulated",
            "containerRuntimeVersion": "simulated://0",
        },
    }))
}
