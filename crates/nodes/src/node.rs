//! Facts that are read off a Node.

use k8s_openapi::api::core::v1::{Node, NodeCondition};

/// The Node's Ready condition, once its kubelet has reported.
pub fn ready_condition(node: &Node) -> Option<&NodeCondition> {
    node.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == "Ready")
}

/// Whether the Node is Ready.
pub fn is_ready(node: &Node) -> bool {
    ready_condition(node).is_some_and(|ready| ready.status == "True")
}

/// Whether the Node is cordoned, by anyone.
pub fn is_cordoned(node: &Node) -> bool {
    node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true))
}

/// Whether the kubelet has fallen silent.
pub(crate) fn is_unreachable(node: &Node) -> bool {
    ready_condition(node).is_some_and(|ready| ready.status == "Unknown")
}

/// The machine ID that the kubelet reports.
pub(crate) fn machine_id(node: &Node) -> Option<&str> {
    Some(node.status.as_ref()?.node_info.as_ref()?.machine_id.as_str()).filter(|id| !id.is_empty())
}
