//! Findings about a Node: whether it is Ready, and who cordoned it.

use boatswain_api::{Blocker, ObjectRef, Reason};
use boatswain_nodes::{is_cordoned, is_cordoned_by_us, is_ready, pause::paused, ready_condition};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use crate::Finding;

pub(super) fn finding(node: &Node) -> Finding {
    let finding = Finding::new(&ObjectRef::of(node), if is_ready(node) { "Ready" } else { "NotReady" })
        .noting(is_cordoned(node).then(|| cordon(node)))
        .blocked_by((!is_ready(node)).then(|| not_ready(node)))
        .blocked_by(paused(node));
    super::cloud::add_record(finding, node)
}

fn not_ready(node: &Node) -> Blocker {
    let (message, remedy) = match ready_condition(node).filter(|ready| ready.status == "False") {
        Some(ready) => {
            let cause = ready.message.as_deref().or(ready.reason.as_deref()).unwrap_or("it gives no cause");
            (
                format!("The kubelet reports that it is not ready: {}.", cause.trim_end_matches('.')),
                "Remove that cause. `journalctl -u kubelet` on the machine says more.",
            )
        }
        None => (
            "The kubelet does not report.".to_owned(),
            "Check that the machine is up, that its kubelet runs, and that it reaches the API server.",
        ),
    };
    Blocker::new(Reason::NodeNotReady, ObjectRef::of(node), message, remedy)
}

fn cordon(node: &Node) -> String {
    if is_cordoned_by_us(node) {
        return "Cordoned by boatswain, for a drain.".to_owned();
    }
    let setter = node.managed_fields().iter().find(|entry| {
        entry.fields_v1.as_ref().is_some_and(|fields| fields.0.pointer("/f:spec/f:unschedulable").is_some())
    });
    let tool = setter.and_then(|entry| entry.manager.as_ref()).map(|manager| format!(", with {manager}"));
    format!("Cordoned by someone else{}. boatswain leaves that as it is.", tool.unwrap_or_default())
}
