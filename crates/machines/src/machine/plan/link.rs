//! Which Node is a Machine's, and what that Node gets. Clouds reuse names and addresses, so a provider ID
//! decides wherever there is one.

use std::{collections::BTreeMap, ops::ControlFlow::Continue, sync::Arc, time::Duration};

use boatswain_api::{
    Blocker, ObjectRef, Reason,
    machines::{NodeReference, names},
};
use boatswain_cloud::{Vm, instance_id};
use boatswain_nodes::some_of;
use boatswain_runtime::key_of;
use k8s_openapi::api::core::v1::{Node, Taint};
use kube::ResourceExt;
use serde_json::{Map, Value, json};

use super::{Action, Flow, Planner, REFUSAL_RETRY};
use crate::node::{first_internal_ip, is_terminating, provider_id_of};

const BOOT_PATIENCE: Duration = Duration::from_mins(10);

impl Planner<'_> {
    /// Finds the Node of the VM `id`, and notes it in the status.
    pub(super) fn link(&mut self, id: &str, vm: Option<&Vm>) -> Option<Arc<Node>> {
        let facts = self.facts;
        // Some distributions give a Node an ID of their own kind, which says nothing about its VM.
        let is_another_vm = |held: &str| {
            let schemes = held.split_once("://").zip(id.split_once("://"));
            schemes.is_none_or(|(held, ours)| held.0 == ours.0) && instance_id(held) != instance_id(id)
        };
        if let Some(node) =
            facts.linked.as_ref().filter(|node| !provider_id_of(node).is_some_and(is_another_vm))
        {
            return Some(node.clone());
        }
        self.planned()?.vm.as_ref()?;
        let mut candidates: Vec<&Arc<Node>> = facts.nodes_by_id.iter().collect();
        if candidates.is_empty() {
            // An address is the VM's only while the cloud says so.
            let has_address = |node: &Node| {
                vm.iter()
                    .flat_map(|vm| &vm.addresses)
                    .any(|held| Some(held.address.as_str()) == first_internal_ip(node))
            };
            let is_ours = |node: &&Arc<Node>| {
                self.host_registered(node) || has_address(node) && self.may_have_registered(node)
            };
            candidates.extend(facts.nodes_by_address.iter().filter(is_ours));
        }
        match candidates.as_slice() {
            [] => None,
            [node] => {
                let uid = node.uid().unwrap_or_default();
                self.plan.status.node_ref =
                    Some(NodeReference { kind: "Node".to_owned(), name: node.name_any(), uid });
                Some((*node).clone())
            }
            several => {
                let names = some_of(several.iter().map(|node| node.name_any()));
                self.block(
                    Reason::NodeAmbiguous,
                    format!("Several Nodes match its VM: {names}."),
                    "Delete the Nodes that no kubelet uses.",
                );
                None
            }
        }
    }

    /// Whether a Node at the VM's address is new enough to be its own, and is no other Machine's.
    pub(super) fn may_have_registered(&self, node: &Node) -> bool {
        let owner = node.annotations().get(names::MACHINE_ANNOTATION);
        node.metadata.creation_timestamp >= self.machine.metadata.creation_timestamp
            && owner.is_none_or(|owner| *owner == key_of(self.machine))
    }

    /// Says so when a VM has been without a Node for too long.
    pub(super) fn await_node(&mut self) {
        if self.plan.blockers.iter().any(|blocker| blocker.reason == Reason::NodeAmbiguous) {
            return;
        }
        if let Some(node) = &self.plan.status.node_ref {
            let node = ObjectRef::cluster("Node", &node.name);
            let message = format!("Its {node} is no longer there, though its VM runs.");
            let remedy = "Restart the kubelet, which registers it again, or delete the Machine.";
            return self.plan.blockers.push(Blocker::new(Reason::NodeNotRegistered, node, message, remedy));
        }
        let Some(since) = self.record().vm.as_ref().map(|vm| vm.since.0) else { return };
        if self.has_waited(since, BOOT_PATIENCE) {
            let remedy = match self.machine.host_profile() {
                Some(_) => "It is configured over SSH: `boatswain why` tells how its Host stands.",
                None => {
                    "Read the VM's console log, check its user data, and run `boatswain why` for certificate requests."
                }
            };
            let message =
                format!("No Node has registered for its VM in {} minutes.", BOOT_PATIENCE.as_secs() / 60);
            self.block(Reason::NodeNotRegistered, message, remedy);
        }
    }

    pub(super) fn mark_node(&mut self, node: &Arc<Node>, vm: Option<&Vm>) -> Flow {
        if let Some(refusal) = &self.memory.this_pass.node_refusal {
            self.plan.blockers.push(refusal.clone());
            self.recheck_in(REFUSAL_RETRY);
            return Continue(());
        }
        let spec = &self.machine.spec;
        let mut annotations = spec.metadata.annotations.clone();
        annotations.insert(names::MACHINE_ANNOTATION.to_owned(), key_of(self.machine));
        let missing =
            |wanted: &BTreeMap<String, String>, held: &BTreeMap<String, String>| -> Map<String, Value> {
                let missing = wanted.iter().filter(|(key, value)| held.get(*key) != Some(value));
                missing.map(|(key, value)| (key.clone(), value.as_str().into())).collect()
            };
        let (labels, annotations) =
            (missing(&spec.metadata.labels, node.labels()), missing(&annotations, node.annotations()));
        let mut taints: Vec<&Taint> =
            node.spec.iter().flat_map(|spec| spec.taints.iter().flatten()).collect();
        let held = taints.len();
        for taint in &spec.taints {
            if !taints.iter().any(|held| held.key == taint.key && held.effect == taint.effect) {
                taints.push(taint);
            }
        }
        if taints.len() > held {
            // The list is replaced whole, so it must still be the one that was read.
            let metadata = json!({ "resourceVersion": node.resource_version(), "labels": labels, "annotations": annotations });
            return self.act(Action::MarkNode(
                node.clone(),
                json!({ "metadata": metadata, "spec": { "taints": taints } }),
            ));
        }
        if !labels.is_empty() || !annotations.is_empty() {
            let metadata = json!({ "uid": node.uid(), "labels": labels, "annotations": annotations });
            return self.act(Action::MarkNode(node.clone(), json!({ "metadata": metadata })));
        }
        // A Host's kubelet does not know it, and the autoscaler cannot do without.
        if let Some(vm) = vm.filter(|_| provider_id_of(node).is_none() && self.host_registered(node)) {
            let patch =
                json!({ "metadata": { "uid": node.uid() }, "spec": { "providerID": vm.provider_id } });
            return self.act(Action::MarkNode(node.clone(), patch));
        }
        if vm.is_some_and(|vm| vm.doomed) && !is_terminating(node) {
            return self.act(Action::WarnNode(node.clone()));
        }
        Continue(())
    }
}
