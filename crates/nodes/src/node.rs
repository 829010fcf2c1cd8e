//! Facts that are read off a Node.

use boatswain_api::{names, windows};
use k8s_openapi::api::core::v1::{Node, NodeAddress, NodeCondition};
use kube::ResourceExt;

/// Whether the Node is labelled as part of the control plane. Its kubelet cannot change that.
pub fn is_control_plane(node: &Node) -> bool {
    names::CONTROL_PLANE_LABELS.iter().any(|label| node.labels().contains_key(*label))
}

/// The Node's Ready condition, once its kubelet has reported.
pub fn ready_condition(node: &Node) -> Option<&NodeCondition> {
    node.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == "Ready")
}

/// Whether the Node is Ready.
pub fn is_ready(node: &Node) -> bool {
    ready_condition(node).is_some_and(|ready| ready.status == "True")
}

/// The names and addresses in the Node's status.
pub fn addresses_of(node: &Node) -> &[NodeAddress] {
    node.status.as_ref().and_then(|status| status.addresses.as_deref()).unwrap_or_default()
}

/// Whether Kubernetes' label or OpenShift's says that the Node runs Windows.
pub fn runs_windows(node: &Node) -> bool {
    let has_label = |label: &str, value: &str| node.labels().get(label).is_some_and(|held| held == value);
    has_label("kubernetes.io/os", "windows") || has_label(windows::OS_LABEL, "Windows")
}

/// Whether the Node is cordoned, by anyone.
pub fn is_cordoned(node: &Node) -> bool {
    node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true))
}

/// Whether the Node bears boatswain's own cordon. The marker outlives a `kubectl uncordon`, so it counts
/// only if boatswain, or whoever wrote the marker, set the present cordon. A cached Node has no record of
/// that, and its marker is believed.
pub fn is_cordoned_by_us(node: &Node) -> bool {
    let marker = format!("/f:metadata/f:annotations/f:{}", names::CORDONED_ANNOTATION.replace('/', "~1"));
    let mut setters = node
        .managed_fields()
        .iter()
        .filter_map(|entry| Some((entry.manager.as_deref(), &entry.fields_v1.as_ref()?.0)))
        .filter(|(_, fields)| fields.pointer("/f:spec/f:unschedulable").is_some());
    is_cordoned(node)
        && is_marked(node)
        && setters
            .all(|(manager, fields)| manager == Some(names::PROGRAM) || fields.pointer(&marker).is_some())
}

/// Whether the Node has the marker of boatswain's cordon, which may be stale.
pub(crate) fn is_marked(node: &Node) -> bool {
    node.annotations().contains_key(names::CORDONED_ANNOTATION)
}

/// Whether the kubelet has fallen silent.
pub(crate) fn is_unreachable(node: &Node) -> bool {
    ready_condition(node).is_some_and(|ready| ready.status == "Unknown")
}

/// The ID of the Node's machine. A Windows kubelet gives its host name as the machine ID, so there the
/// system UUID stands in.
pub fn machine_id(node: &Node) -> Option<String> {
    let info = node.status.as_ref()?.node_info.as_ref()?;
    let on_windows = info.operating_system == "windows";
    let id = if on_windows { info.system_uuid.to_ascii_lowercase() } else { info.machine_id.clone() };
    Some(id).filter(|id| !id.is_empty())
}
