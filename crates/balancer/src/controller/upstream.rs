//! Whether MetalLB itself has the work.

use boatswain_api::{Blocker, ObjectRef, Reason};
use boatswain_manifests::json::Lookup;

use super::Context;
use crate::kinds::{Rival, labels};

/// Its controller's Deployment as its manifests and its chart name it, and its operator's.
pub(crate) const NAMES: [&str; 3] =
    ["controller", "metallb-controller", "metallb-operator-controller-manager"];

/// It has, if it reads the same configuration or serves the same class.
pub(super) fn blocker(context: &Context, class: &str) -> Option<Blocker> {
    let competes = |rival: &Rival| {
        let containers = rival.spec.items("/template/spec/containers");
        let name = rival.metadata.name.as_deref().unwrap_or_default();
        let is_metallb =
            name != "controller" || labels(&rival.metadata).values().any(|value| value == "metallb");
        let runs =
            rival.spec.number("/replicas") != Some(0) || rival.status.number("/replicas").unwrap_or(0) > 0;
        let mut arguments = containers
            .iter()
            .flat_map(|container| container.items("/args"))
            .filter_map(|argument| argument.as_str());
        let its_class = arguments
            .find_map(|argument| argument.trim_start_matches('-').strip_prefix("lb-class="))
            .unwrap_or_default();
        let is_beside = rival.metadata.namespace.as_deref() == Some(context.options.namespace);
        is_metallb && runs && (is_beside || its_class == class && !name.contains("operator"))
    };
    let rival = ObjectRef::of(
        &*context.rivals.iter().flat_map(|rivals| rivals.list()).find(|rival| competes(rival))?,
    );
    let remedy = "Scale it to zero, or give boatswain another --balancer-namespace, with a MetalLB object there that has another loadBalancerClass.";
    Some(Blocker::new(
        Reason::UpstreamRunning,
        rival.clone(),
        format!("MetalLB runs, as {rival}, so boatswain gives out no address."),
        remedy,
    ))
}
