//! What is read from Nodes.

use boatswain_api::windows;
use boatswain_nodes::{addresses_of, is_cordoned, runs_windows};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use crate::entry::canonical;

pub(crate) fn is_windows(node: &Node) -> bool {
    runs_windows(node) || was_listed(node)
}

/// Whether the Node was joined from an entry, by boatswain or by upstream.
pub(crate) fn was_listed(node: &Node) -> bool {
    node.labels().get(windows::LISTED_LABEL).is_some_and(|held| held == "true")
}

pub(crate) fn internal_ips(node: &Node) -> impl Iterator<Item = &str> {
    let internal = addresses_of(node).iter().filter(|address| address.type_ == "InternalIP");
    internal.map(|address| address.address.as_str())
}

/// Its name and its addresses, spelled as entries are.
pub(crate) fn spellings(node: &Node) -> impl Iterator<Item = String> {
    addresses_of(node).iter().map(|address| canonical(&address.address)).chain([node.name_any()])
}

pub(crate) fn is_schedulable(node: &Node) -> bool {
    !is_cordoned(node)
}
