//! Keeps a Node's addresses as its cloud reports them, where its kubelet leaves that to the cloud.

use std::net::IpAddr;

use boatswain_api::Reason;
use boatswain_cloud::Vm;
use boatswain_nodes::{addresses_of, some_of};
use k8s_openapi::api::core::v1::{Node, NodeAddress};
use kube::ResourceExt;

use super::{Action, Planner};

/// Where a kubelet states its `--node-ip`.
const PROVIDED_ANNOTATION: &str = "alpha.kubernetes.io/provided-node-ip";

/// The addresses that the kubelet was told to use: one, or one of each family.
pub(in crate::node) fn provided_addresses(node: &Node) -> Vec<IpAddr> {
    let given = node.annotations().get(PROVIDED_ANNOTATION).into_iter().flat_map(|list| list.split(','));
    given
        .filter_map(|text| text.trim().parse().ok())
        .filter(|address: &IpAddr| !address.is_unspecified())
        .collect()
}

impl Planner<'_> {
    /// Returns whether they are as they should be. `is_due` says that the Node is being initialised.
    pub(super) fn keep_addresses(&mut self, vm: &Vm, is_due: bool) -> bool {
        let held = addresses_of(self.node);
        // A kubelet never reports an InternalDNS name itself, so a cloud controller did.
        let is_orphaned =
            !self.facts.ceded.initialising && held.iter().any(|held| held.type_ == "InternalDNS");
        if !is_due && !is_orphaned && !self.draft.record.external {
            return true;
        }
        if first_internal(&vm.addresses).is_none() {
            let message = format!("The cloud reports no address for its VM {}.", vm.provider_id);
            self.block(
                Reason::CloudUnavailable,
                message,
                "Check that the credentials may read the VM's network interfaces.",
            );
            return false;
        }
        let mut wanted = match preferring(&provided_addresses(self.node), &vm.addresses) {
            Ok(wanted) => wanted,
            Err(foreign) => {
                let own = some_of(
                    vm.addresses.iter().filter(|held| held.type_.ends_with("IP")).map(|held| &held.address),
                );
                let message =
                    format!("Its kubelet was told to use the address {foreign}, but its VM has {own}.");
                self.block(
                    Reason::NodeAddressForeign,
                    message,
                    "Correct the kubelet's --node-ip, or remove that flag.",
                );
                return false;
            }
        };
        if wanted.iter().all(|address| address.type_ != "Hostname") {
            wanted.extend(held.iter().filter(|address| address.type_ == "Hostname").cloned());
        }
        // Only the first internal address has a meaning that depends on the order.
        let is_same = held.iter().all(|address| wanted.contains(address))
            && wanted.iter().all(|address| held.contains(address))
            && first_internal(held) == first_internal(&wanted);
        // Another keeper may list fewer, as Azure's node manager does. To add them back would be a fight.
        let has_name = |all: &[NodeAddress]| all.iter().any(|held| held.type_ == "InternalDNS");
        let has_keeper = self.facts.ceded.initialising || has_name(&wanted) && !has_name(held);
        let is_true = |held: &NodeAddress| !held.type_.ends_with("IP") || vm.addresses.contains(held);
        if !is_due && has_keeper && first_internal(held).is_some() && held.iter().all(is_true) {
            return true;
        }
        if !is_same {
            self.action = Some(Action::SetAddresses(wanted));
        }
        is_same
    }
}

fn first_internal(addresses: &[NodeAddress]) -> Option<&NodeAddress> {
    addresses.iter().find(|address| address.type_ == "InternalIP")
}

/// The provided addresses lead, and displace the others of their types. An error is one that is not reported.
fn preferring(provided: &[IpAddr], reported: &[NodeAddress]) -> Result<Vec<NodeAddress>, IpAddr> {
    let find =
        |wanted: &IpAddr| reported.iter().find(|held| held.address.parse() == Ok(*wanted)).ok_or(*wanted);
    let chosen: Vec<&NodeAddress> = provided.iter().map(find).collect::<Result<_, _>>()?;
    let others = reported.iter().filter(|held| chosen.iter().all(|chosen| chosen.type_ != held.type_));
    Ok(chosen.iter().copied().chain(others).cloned().collect())
}
