//! Steps that the scenarios of MachineSets and health checks share.

use std::collections::BTreeSet;

use boatswain_api::{
    Blocker, Reason,
    machines::{Conditions, Machine, MachinePhase, names},
};
use boatswain_testkit::eventually;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Event, Node};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams, Patch, PatchParams},
    core::GroupVersionKind,
};
use serde_json::{Value, from_value, json};

use crate::{
    objects::crd,
    world::{World, holds},
};

pub const SET: &str = "MachineSet";
pub const CHECK: &str = "MachineHealthCheck";
pub const SET_LABEL: &str = "machine.openshift.io/cluster-api-machineset";
pub const REPAIRS: &str = "repair.example";

/// The objects of one kind in the Machines' namespace.
pub fn objects(world: &World, kind: &str) -> Api<DynamicObject> {
    let (group, version) =
        if kind.starts_with("Machine") { (names::GROUP, "v1beta1") } else { (REPAIRS, "v1") };
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
    Api::namespaced_with(world.client.clone(), names::NAMESPACE, &resource)
}

pub async fn create(world: &World, object: Value) {
    let api = objects(world, object["kind"].as_str().unwrap());
    api.create(&Default::default(), &from_value(object).unwrap()).await.unwrap();
}

pub async fn edit(world: &World, kind: &str, name: &str, patch: Value) {
    objects(world, kind).patch(name, &PatchParams::default(), &Patch::Merge(patch)).await.unwrap();
}

pub async fn annotate(world: &World, kind: &str, name: &str, key: &str, value: Option<&str>) {
    edit(world, kind, name, json!({ "metadata": { "annotations": { key: value } } })).await;
}

pub async fn scale(world: &World, set: &str, replicas: usize) {
    let patch = Patch::Merge(json!({ "spec": { "replicas": replicas } }));
    objects(world, SET).patch_scale(set, &PatchParams::default(), &patch).await.unwrap();
}

/// Waits until the object has these values at these JSON pointers.
pub async fn await_fields(world: &World, kind: &str, name: &str, expected: &[(&str, Value)]) {
    eventually(&format!("{kind} {name} to have {expected:?}"), async || {
        let object = json!(objects(world, kind).get_opt(name).await.unwrap());
        let has = |(path, value): &(&str, Value)| object.pointer(path).unwrap_or(&Value::Null) == value;
        holds(expected.iter().all(has), object.to_string())
    })
    .await;
}

pub async fn conditions(world: &World, kind: &str, name: &str) -> Conditions {
    let object = objects(world, kind).get(name).await.unwrap();
    from_value(object.data["status"]["conditions"].clone()).unwrap_or_default()
}

/// Waits for a blocker with this reason and `text` in its message.
pub async fn await_blocker(world: &World, kind: &str, name: &str, reason: Reason, text: &str) -> Blocker {
    eventually(&format!("{kind} {name} to be blocked by {reason}: {text}"), async || {
        let blockers = conditions(world, kind, name).await.blockers();
        let found =
            blockers.iter().find(|blocker| blocker.reason == reason && blocker.message.contains(text));
        found.cloned().ok_or(format!("{blockers:#?}"))
    })
    .await
}

pub async fn await_event(world: &World, object: &str, reason: &str) {
    let params = ListParams::default().fields(&format!("involvedObject.name={object},reason={reason}"));
    eventually(&format!("the event {reason} about {object}"), async || {
        let events = Api::<Event>::namespaced(world.client.clone(), names::NAMESPACE).list(&params).await;
        holds(!events.unwrap().items.is_empty(), "none")
    })
    .await;
}

/// The Machines with the set's label, those being deleted too.
pub async fn members(world: &World, set: &str) -> Vec<Machine> {
    world.machines().list(&ListParams::default().labels(&format!("{SET_LABEL}={set}"))).await.unwrap().items
}

/// Waits until the set has just `count` Machines, all with a VM, and none of them in `gone`.
pub async fn await_members(world: &World, set: &str, count: usize, gone: &[&Machine]) -> Vec<Machine> {
    eventually(&format!("{set} to have {count} Machines"), async || {
        let all = members(world, set).await;
        let stays = |machine: &Machine| {
            matches!(machine.phase(), Some(MachinePhase::Provisioned | MachinePhase::Running))
                && !machine.is_deleting()
                && gone.iter().all(|gone| gone.uid() != machine.uid())
        };
        let seen: Vec<_> = all.iter().map(|m| (m.name_any(), m.phase(), m.blockers())).collect();
        holds(all.len() == count && all.iter().all(stays), seen).map(|()| all)
    })
    .await
}

/// The names of the Machines that controllers have deleted.
pub fn deleted(world: &World) -> BTreeSet<String> {
    let writes = world.proxy.writes().into_iter();
    let deletions =
        writes.filter(|write| write.method == "DELETE" && write.status.is_none_or(|code| code < 300));
    deletions.filter_map(|write| Some(write.path.split_once("/machines/")?.1.to_owned())).collect()
}

/// Gives a Machine of the instant mode a Node of the same name, which is Ready for some seconds.
pub async fn add_node(world: &World, machine: &Machine) {
    let name = machine.name_any();
    let node = json!({
        "metadata": { "name": name },
        "spec": { "providerID": machine.provider_id() },
        "status": { "conditions": [condition("Ready", "True")] },
    });
    Api::<Node>::all(world.client.clone())
        .create(&Default::default(), &from_value(node).unwrap())
        .await
        .unwrap();
    await_fields(world, "Machine", &name, &[("/status/phase", json!("Running"))]).await;
}

/// Sets a condition on the Machine's Node, as a node problem detector would.
pub async fn report(world: &World, machine: &Machine, kind: &str, status: &str) {
    let node = machine.node_ref().map_or(machine.name_any(), |node| node.name.clone());
    let patch = Patch::Strategic(json!({ "status": { "conditions": [condition(kind, status)] } }));
    Api::<Node>::all(world.client.clone()).patch_status(&node, &Default::default(), &patch).await.unwrap();
}

fn condition(kind: &str, status: &str) -> Value {
    let now = format!("{:.0}", Timestamp::now());
    json!({ "type": kind, "status": status, "lastTransitionTime": now, "lastHeartbeatTime": now })
}

/// A check of all Machines for the Node condition `kind`. `more` goes into its spec.
pub fn check(name: &str, kind: &str, timeout: &str, more: Value) -> Value {
    let mut spec = json!({ "unhealthyConditions": [{ "type": kind, "status": "True", "timeout": timeout }] });
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let metadata = json!({ "name": name, "namespace": names::NAMESPACE });
    json!({ "apiVersion": "machine.openshift.io/v1beta1", "kind": CHECK, "metadata": metadata, "spec": spec })
}

/// A check that answers the condition `Hung` with a Reboot.
pub fn rebooting_check(name: &str) -> Value {
    let template =
        json!({ "apiVersion": format!("{REPAIRS}/v1"), "kind": "RebootTemplate", "name": "gentle" });
    check(name, "Hung", "0s", json!({ "remediationTemplate": template }))
}

/// Defines the kinds Reboot and RebootTemplate, and makes the template `gentle`.
pub async fn install_reboots(world: &World) {
    for kind in ["Reboot", "RebootTemplate"] {
        world.apply(crd(REPAIRS, kind)).await;
    }
    let template = json!({
        "apiVersion": format!("{REPAIRS}/v1"),
        "kind": "RebootTemplate",
        "metadata": { "name": "gentle" },
        "spec": { "template": { "spec": { "force": false } } },
    });
    let template = from_value(template).unwrap();
    let templates = objects(world, "RebootTemplate");
    eventually("the template", async || templates.create(&Default::default(), &template).await).await;
}

/// Waits for the check to lack a permission, and runs the commands in its remedy.
pub async fn grant_as_told(world: &World, check: &str) {
    let blocker = await_blocker(world, CHECK, check, Reason::RemediationTemplateUnusable, "forbidden").await;
    for command in blocker.remedy.split('`').skip(1).step_by(2) {
        world.kubectl(&command.split(' ').skip(1).collect::<Vec<_>>()).await.ok();
    }
}

/// Waits until the Machine has a Reboot, or has neither that nor the annotation that tells of it.
pub async fn await_reboot(world: &World, machine: &Machine, wanted: bool) {
    let name = machine.name_any();
    eventually(&format!("the Reboot of {name} to exist: {wanted}"), async || {
        let exists = objects(world, "Reboot").get_opt(&name).await.unwrap().is_some();
        let told = world
            .machines()
            .get(&name)
            .await
            .unwrap()
            .annotations()
            .contains_key(names::REMEDIATION_ANNOTATION);
        holds([exists, told] == [wanted; 2], (exists, told))
    })
    .await;
}

/// Waits until just these Machines hold claims on the disruption budget.
pub async fn await_claims(world: &World, holders: &[&Machine]) {
    eventually("the claims", async || {
        let maps = Api::<ConfigMap>::namespaced(world.client.clone(), "boatswain-system");
        let stored = json!(maps.get_opt("disruption-budget").await.unwrap());
        let claims: Value =
            serde_json::from_str(stored["data"]["claims"].as_str().unwrap_or("null")).unwrap();
        let uids: Vec<_> =
            claims["claims"].as_array().into_iter().flatten().map(|claim| &claim["uid"]).collect();
        holds(json!(uids) == json!(holders.iter().map(|machine| machine.uid()).collect::<Vec<_>>()), &claims)
    })
    .await;
}
