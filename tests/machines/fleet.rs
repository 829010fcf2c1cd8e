//! A world with the `machines` component installed, and ways to look at its Machines.

use boatswain_api::{
    machines::{Machine, MachinePhase, names},
    windows,
};
use boatswain_testkit::{corpus, eventually};
use kube::{Api, ResourceExt, api::ListParams};
use serde_json::{Value, json};

use crate::{
    controller::Controller,
    world::{World, holds},
};

pub const CLUSTER: &str = "test";
const COMPONENTS: &str = "--components=machines,approver,hosts";

impl World {
    /// Installs the component, for Machines in the usual namespace and in `default`.
    pub async fn with_machines(self) -> Self {
        let namespaces = format!("--machine-namespaces={},default", names::NAMESPACE);
        self.boatswain(&["install", "--no-deployment", COMPONENTS, &namespaces]).await.ok();
        self
    }

    /// Like [`World::with_machines`], with OpenShift's own CRDs if the corpus is at hand.
    pub async fn with_upstream_machines(self) -> Self {
        if let Some(crds) = corpus("crds/machines") {
            self.kubectl(&["create", "-f", crds.to_str().unwrap()]).await.ok();
        }
        self.with_machines().await
    }

    /// Starts a controller, through the fault proxy, that polls each second and finds a VM gone in three.
    pub fn machine_controller(&self) -> Controller {
        self.controller(&[COMPONENTS, "--inventory-interval=1", "--gone-after=3"])
    }

    /// Like [`World::machine_controller`], and waits until it is at work.
    pub async fn machine_leader(&self) -> Controller {
        let controller = self.machine_controller();
        controller.logs("watching Machines", 1).await;
        controller
    }

    /// Stores the key with which Machines are reached over SSH.
    pub async fn add_machine_key(&self) {
        let key = format!("--from-file={}={}", windows::KEY_ENTRY, self.key());
        self.kubectl(&["-n", "boatswain-system", "create", "secret", "generic", windows::KEY_SECRET, &key])
            .await
            .ok();
    }

    pub fn machines(&self) -> Api<Machine> {
        Api::namespaced(self.client.clone(), names::NAMESPACE)
    }

    /// `kubectl` in the namespace of Machines.
    pub async fn on_machines(&self, arguments: &[&str]) -> String {
        self.kubectl(&[&["-n", names::NAMESPACE], arguments].concat()).await.ok()
    }

    pub async fn edit_machine(&self, name: &str, patch: Value) {
        self.on_machines(&["patch", "machine", name, "--type=merge", "-p", &patch.to_string()]).await;
    }

    pub async fn machine_in(&self, name: &str, phase: MachinePhase) -> Machine {
        eventually(&format!("Machine {name} to be {phase}"), async || {
            let machine = self.machines().get(name).await.unwrap();
            holds(machine.phase() == Some(phase), &machine.status).map(|()| machine)
        })
        .await
    }

    /// Runs a pod that a PodDisruptionBudget protects.
    pub async fn pin_pod(&self, name: &str, node: &str) {
        let spec = json!({ "nodeName": node, "containers": [{ "name": "main", "image": "none" }] });
        self.apply(json!({ "apiVersion": "v1", "kind": "Pod", "metadata": { "name": name, "labels": { "app": name } }, "spec": spec })).await;
        self.kubectl(&["wait", "--for=condition=Ready", &format!("pod/{name}"), "--timeout=2m"]).await.ok();
        self.protect_pod(name).await;
    }

    pub async fn create_machine(&self, name: &str, provider_spec: &Value) {
        let machine = serde_json::from_value(machine(name, provider_spec)).unwrap();
        self.machines().create(&Default::default(), &machine).await.unwrap();
    }

    pub async fn delete_machine(&self, name: &str) {
        self.machines().delete(name, &Default::default()).await.unwrap();
    }

    /// Waits until the Machine is in `phase`, and has its provider ID.
    pub async fn reaches(&self, name: &str, phase: MachinePhase) -> Machine {
        eventually(&format!("{name} to be {phase}"), async || {
            let machine = self.machines().get(name).await.unwrap();
            let has_arrived = machine.phase() == Some(phase) && machine.spec.provider_id.is_some();
            holds(has_arrived, (machine.phase(), machine.blockers())).map(|()| machine)
        })
        .await
    }

    pub async fn is_removed(&self, name: &str) {
        eventually(&format!("{name} to be removed"), async || {
            let machine = self.machines().get_opt(name).await.unwrap();
            holds(machine.is_none(), machine.map(|machine| machine.blockers()))
        })
        .await;
    }

    /// Waits for a Machine that is not among `known`, and returns its name.
    pub async fn newcomer(&self, known: &[Machine]) -> String {
        eventually("a new Machine", async || {
            let all = self.machines().list(&Default::default()).await.unwrap();
            let mut new = all.iter().filter(|machine| known.iter().all(|old| old.uid() != machine.uid()));
            new.next().map(ResourceExt::name_any).ok_or("there is none")
        })
        .await
    }

    /// Waits until there are `count` Machines in the cluster and all are in `phase`.
    pub async fn await_machines(&self, count: usize, phase: MachinePhase) -> Vec<Machine> {
        eventually(&format!("{count} Machines to be {phase}"), async || {
            let all =
                Api::<Machine>::all(self.client.clone()).list(&ListParams::default()).await.unwrap().items;
            if all.len() == count && all.iter().all(|machine| machine.phase() == Some(phase)) {
                return Ok(all);
            }
            let seen: Vec<_> = all.iter().map(|m| (m.name_any(), m.phase(), m.blockers())).collect();
            Err(format!("{seen:#?}"))
        })
        .await
    }
}

pub fn machine(name: &str, provider_spec: &Value) -> Value {
    json!({
        "apiVersion": "machine.openshift.io/v1beta1",
        "kind": "Machine",
        "metadata": { "name": name, "namespace": names::NAMESPACE, "labels": { names::CLUSTER_LABEL: CLUSTER } },
        "spec": { "providerSpec": { "value": provider_spec } },
    })
}

pub fn machine_set(name: &str, replicas: usize, provider_spec: &Value) -> Value {
    let labels =
        json!({ names::CLUSTER_LABEL: CLUSTER, "machine.openshift.io/cluster-api-machineset": name });
    json!({
        "apiVersion": "machine.openshift.io/v1beta1",
        "kind": "MachineSet",
        "metadata": { "name": name, "namespace": names::NAMESPACE },
        "spec": {
            "replicas": replicas,
            "selector": { "matchLabels": labels },
            "template": { "metadata": { "labels": labels }, "spec": { "providerSpec": { "value": provider_spec } } },
        },
    })
}

pub fn node_name(machine: &Machine) -> String {
    machine.node_ref().unwrap().name.clone()
}

/// The Secret that a cloud's providerSpec names by default. It holds the bootstrap token alone.
pub fn token_as_user_data() -> Value {
    json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "worker-user-data", "namespace": names::NAMESPACE },
        "stringData": { "userData": "{{boatswain.bootstrapToken}}" },
    })
}
