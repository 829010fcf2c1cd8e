//! What the controllers read off a Node. No I/O happens here.

use k8s_openapi::api::core::v1::Node;

pub(crate) fn provider_id_of(node: &Node) -> Option<&str> {
    node.spec.as_ref()?.provider_id.as_deref().filter(|id| !id.is_empty())
}

pub(crate) fn first_internal_ip(node: &Node) -> Option<&str> {
    let addresses = node.status.as_ref()?.addresses.as_ref()?;
    addresses.iter().find(|address| address.type_ == "InternalIP").map(|address| address.address.as_str())
}

pub(crate) fn as_node_name(address: &str) -> String {
    address.trim_end_matches('.').to_ascii_lowercase()
}

/// Whether the Node has been told that the cloud takes its VM back.
pub(crate) fn is_terminating(node: &Node) -> bool {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|held| held.type_ == "Terminating" && held.status == "True")
}
