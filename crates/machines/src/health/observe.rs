//! Gathers what a check's plan rests on.

use std::sync::Arc;

use boatswain_api::machines::{Machine, MachineHealthCheck};
use boatswain_cloud::instance_id;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;

use super::{Checks, plan::Observation};
use crate::{
    context::Context,
    node::provider_id_of,
    upkeep::{self, Member},
};

/// Calls `decide` with the observation of these Machines, as of now.
pub(super) fn with<T>(
    checks: &Checks,
    check: &MachineHealthCheck,
    machines: &[Member],
    control_plane: &[Member],
    decide: impl FnOnce(&Observation<'_>) -> T,
) -> T {
    decide(&Observation {
        check,
        machines,
        control_plane,
        hold: upkeep::cluster_hold(&checks.context),
        lacks_provider: &upkeep::provider_check(&checks.context),
        watching_since: checks.watching_since,
        now: Timestamp::now(),
    })
}

pub(super) fn cached_member(context: &Context, machine: Arc<Machine>) -> Member {
    let named = machine.node_ref().and_then(|linked| context.nodes.get(&linked.name));
    member(machine, named)
}

/// `named` has the name in the Machine's `nodeRef`. A kubelet that registers again makes a Node with another
/// UID, so the Node counts as missing only if it is known to be another VM's.
pub(super) fn member(machine: Arc<Machine>, named: Option<Arc<Node>>) -> Member {
    let is_anothers = |node: &Node| {
        node.metadata.uid.as_ref() != machine.node_ref().map(|linked| &linked.uid)
            && provider_id_of(node)
                .zip(machine.provider_id())
                .is_some_and(|(its, ours)| instance_id(its) != instance_id(ours))
    };
    Member { node: named.filter(|node| !is_anothers(node)), machine }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::upkeep::testing::running;

    #[test]
    fn a_successor_of_the_same_name_is_the_machines_unless_it_has_another_vm() {
        for (provider_id, kept) in [(None, true), (Some("test:///a"), true), (Some("test:///b"), false)] {
            let Member { machine, node } = running("a").with_node(|node| {
                node.metadata.uid = Some("successor".to_owned());
                node.spec.get_or_insert_default().provider_id = provider_id.map(str::to_owned);
            });
            assert_eq!(member(machine, node).node.is_some(), kept, "{provider_id:?}");
        }
    }
}
