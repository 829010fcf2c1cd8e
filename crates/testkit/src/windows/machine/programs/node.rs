//! The kubelet's Node: registering it, and keeping its status and Lease up.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use boatswain_sandbox::KubeletErrands;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::Patch;
use kube::{Api, Client};
use serde_json::{Value, json};

use super::{POLL, containerd, log, network, persist};
use crate::windows::machine::state::{Folder, Settings};

pub(crate) struct Registration {
    pub name: String,
    pub version: String,
    pub settings: Settings,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Value>,
    pub lease_seconds: u32,
}

impl Registration {
    /// Labels and taints count only for a new Node. The status is posted either way.
    pub(crate) async fn register(&self, client: &Client) {
        let nodes = Api::<Node>::all(client.clone());
        let mut labels = json!(self.labels);
        labels["kubernetes.io/hostname"] = json!(self.name);
        labels["kubernetes.io/os"] = json!("windows");
        labels["kubernetes.io/arch"] = json!("amd64");
        labels["node.kubernetes.io/windows-build"] = json!("10.0.20348");
        persist(async || {
            let node = json!({
                "metadata": { "name": self.name, "labels": labels },
                "spec": { "taints": self.taints },
                "status": self.status(obstacle()?, None)?,
            });
            match nodes.create(&Default::default(), &serde_json::from_value(node)?).await {
                Err(kube::Error::Api(status)) if status.is_already_exists() => {
                    self.post(&nodes, &nodes.get(&self.name).await?, obstacle()?).await
                }
                created => Ok(created.map(drop)?),
            }
        })
        .await;
        log(format!("registered the Node {}", self.name));
    }

    /// Like a real kubelet, it does not register again if its Node is deleted.
    pub(crate) async fn keep_up(&self, errands: &KubeletErrands, client: &Client) -> Result<()> {
        let nodes = Api::<Node>::all(client.clone());
        let (mut next_beat, mut reported, mut plugin_ran) = (Instant::now(), None, false);
        loop {
            let plugin = Folder::inside().load(Folder::PLUGIN).ok().filter(|_| !plugin_ran);
            if next_beat <= Instant::now() || reported != obstacle()? || plugin.is_some() {
                let node = persist(async || {
                    let node = nodes.get(&self.name).await?;
                    errands.renew_lease(client, &node).await?;
                    reported = obstacle()?;
                    if ready_condition(&node)["message"] != reported.unwrap_or(READY) {
                        self.post(&nodes, &node, reported).await?;
                    }
                    Ok(node)
                })
                .await;
                next_beat = Instant::now() + Duration::from_secs(self.lease_seconds.into()) / 4;
                if let Some(plugin) = plugin {
                    network::run_plugin(plugin, &node)?;
                    plugin_ran = true;
                }
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// Addresses are merged by their type, so an ExternalIP from someone else stays.
    async fn post(&self, nodes: &Api<Node>, node: &Node, obstacle: Option<&str>) -> Result<()> {
        let patch = Patch::Strategic(json!({ "status": self.status(obstacle, Some(node))? }));
        Ok(nodes.patch_status(&self.name, &Default::default(), &patch).await.map(drop)?)
    }

    fn status(&self, obstacle: Option<&str>, node: Option<&Node>) -> Result<Value> {
        let now = json!(Time(Timestamp::now()));
        let (status, reason) =
            if obstacle.is_some() { ("False", "KubeletNotReady") } else { ("True", "KubeletReady") };
        let unchanged = node.map(ready_condition).filter(|ready| ready["status"] == status);
        let since = unchanged.map_or_else(|| now.clone(), |ready| ready["lastTransitionTime"].clone());
        let conditions = [
            ("Ready", status, reason, obstacle.unwrap_or(READY)),
            ("MemoryPressure", "False", "KubeletHasSufficientMemory", ""),
            ("DiskPressure", "False", "KubeletHasNoDiskPressure", ""),
            ("PIDPressure", "False", "KubeletHasSufficientPID", ""),
        ]
        .map(|(kind, status, reason, message)| {
            json!({
                "type": kind,
                "status": status,
                "reason": reason,
                "message": message,
                "lastHeartbeatTime": now,
                "lastTransitionTime": since,
            })
        });
        let capacity = json!({ "cpu": "4", "memory": "16Gi", "ephemeral-storage": "100Gi", "pods": "110" });
        Ok(json!({
            "conditions": conditions,
            "capacity": capacity,
            "allocatable": capacity,
            "addresses": [
                { "type": "InternalIP", "address": self.settings.address },
                { "type": "Hostname", "address": self.name },
            ],
            "nodeInfo": {
                "machineID": self.settings.host_name,
                "systemUUID": self.settings.uuid,
                "bootID": Folder::inside().state()?.boots.to_string(),
                "kubeletVersion": self.version,
                "operatingSystem": "windows",
                "architecture": "amd64",
                "osImage": "Windows Server 2022 Datacenter",
                "kernelVersion": "10.0.20348",
                "containerRuntimeVersion": "containerd://1.7.0",
            },
        }))
    }
}

const READY: &str = "kubelet is posting ready status";

/// Why the node is not ready.
fn obstacle() -> Result<Option<&'static str>> {
    if !containerd::is_serving()? {
        return Ok(Some("container runtime is down"));
    }
    let no_network = "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady";
    Ok(containerd::check_network().err().map(|_| no_network))
}

pub(crate) fn ready_condition(node: &Node) -> Value {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    json!(conditions.find(|condition| condition.type_ == "Ready"))
}
