//! Which changes of Machines and Nodes can alter a plan. Heartbeats, above all, cannot.

use std::sync::Arc;

use boatswain_api::{
    machines::{Machine, MachineStatus},
    names,
};
use boatswain_nodes::is_control_plane;
use boatswain_runtime::Subscription;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use super::member::has_failed;
use crate::context::{Context, MACHINES_BY_NODE};

/// Calls `wake` with each Machine, as it was and as it is, when there is news of it or of its Node.
pub(crate) fn subscribe(
    context: &Context,
    wake: impl Fn(&Machine) + Send + Sync + 'static,
) -> [Subscription; 2] {
    let (for_node, machines) = (Arc::new(wake), context.machines.clone());
    let for_machine = for_node.clone();
    [
        context.machines.subscribe(move |_, old, new| {
            if old.map(read_of_machine) != new.map(read_of_machine) {
                old.into_iter().chain(new).for_each(|machine| for_machine(machine));
            }
        }),
        context.nodes.subscribe(move |name, old, new| {
            if old.map(read_of_node) != new.map(read_of_node) {
                machines.lookup(&MACHINES_BY_NODE, name).iter().for_each(|machine| for_node(machine));
            }
        }),
    ]
}

fn read_of_machine(machine: &Machine) -> impl PartialEq {
    fn of_status(status: &MachineStatus) -> impl PartialEq {
        (&status.node_ref, &status.last_updated, &status.authoritative_api, status.conditions.get("Blocked"))
    }
    let metadata = &machine.metadata;
    (
        (&metadata.uid, metadata.generation, &metadata.deletion_timestamp),
        (&metadata.labels, &metadata.annotations, &metadata.owner_references),
        (machine.provider_id(), machine.is_frozen(), machine.is_gone(), has_failed(machine)),
        machine.status.as_ref().map(of_status),
    )
}

fn read_of_node(node: &Node) -> impl PartialEq {
    let conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    (
        &node.metadata.uid,
        node.spec.as_ref().map(|spec| &spec.provider_id),
        node.annotations().get(names::PAUSED_ANNOTATION),
        is_control_plane(node),
        conditions.map(|held| (&held.type_, &held.status, &held.last_transition_time)).collect::<Vec<_>>(),
    )
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

    use super::*;
    use crate::upkeep::testing::{at, running};

    #[test]
    fn a_heartbeat_is_no_news_and_a_transition_is() {
        let before = running("a").node.unwrap();
        let mut beating = Node::clone(&before);
        beating.status.as_mut().unwrap().conditions.as_mut().unwrap()[0].last_heartbeat_time =
            Some(Time(at(9)));
        assert!(read_of_node(&before) == read_of_node(&beating));
        let silent = running("a").condition("Ready", "Unknown", 9).node.unwrap();
        assert!(read_of_node(&before) != read_of_node(&silent));
    }
}
