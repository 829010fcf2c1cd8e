//! Findings about load-balanced Services and their configuration, from the reports that the controller leaves on them.

use boatswain_api::{
    ObjectRef, balancer::names::SPEAKER, operators::Report, operators::names::REPORT_ANNOTATION,
};
use boatswain_manifests::json::Lookup;
use kube::api::ObjectMeta;
use serde_json::Value;

use crate::{Finding, snapshot::Snapshot};

const KINDS: [&str; 8] = [
    "MetalLB",
    "IPAddressPool",
    "L2Advertisement",
    "BGPAdvertisement",
    "BGPPeer",
    "BFDProfile",
    "Community",
    "Service",
];

/// Whether the configuration is boatswain's, and not MetalLB's own.
pub(super) fn is_in_use(snapshot: &Snapshot) -> bool {
    let is_unanswered = |kind| snapshot.all(kind).any(|(_, object)| !object.has("/status"));
    snapshot.all("DaemonSet").any(|(name, _)| name.name == SPEAKER) || is_unanswered("MetalLB")
}

fn report(object: &Value) -> Report {
    let annotations = object
        .annotation(REPORT_ANNOTATION)
        .map(|report| [(REPORT_ANNOTATION.to_owned(), report.to_owned())].into());
    Report::of(&ObjectMeta { annotations, ..ObjectMeta::default() })
}

pub(super) fn all(snapshot: &Snapshot) -> Vec<Finding> {
    let objects = KINDS
        .into_iter()
        .flat_map(|kind| snapshot.all(kind))
        .filter(|(_, object)| object.annotation(REPORT_ANNOTATION).is_some());
    objects.map(|(name, object)| Finding::new(name, "Present").blocked_by(report(object).blockers)).collect()
}

/// Adds what the balancer has to say of the object that was asked about.
pub(crate) fn add_to(finding: Finding, snapshot: &Snapshot) -> Finding {
    let subject = &finding.subject;
    let Some(object) = snapshot.objects.get(subject).filter(|_| KINDS.contains(&&*subject.kind)) else {
        return finding;
    };
    let addresses =
        Vec::from_iter(object.items("/status/loadBalancer/ingress").iter().map(|it| it.text("/ip")))
            .join(", ");
    let is_its = |status: &Value| {
        ObjectRef::namespaced(
            "Service",
            status.text("/status/serviceNamespace"),
            status.text("/status/serviceName"),
        ) == *subject
    };
    let announcers = [("ServiceL2Status", "layer 2"), ("ServiceBGPStatus", "BGP")].into_iter().filter_map(
        |(kind, protocol)| {
            let nodes = boatswain_nodes::some_of(
                snapshot.all(kind).filter(|(_, it)| is_its(it)).map(|(_, it)| it.text("/status/node")),
            );
            (!nodes.is_empty()).then(|| format!("Announced by {protocol} from {nodes}."))
        },
    );
    let notes = Vec::from_iter(
        (!addresses.is_empty()).then(|| format!("It has {addresses}.")).into_iter().chain(announcers),
    );
    let Report { blockers, notes: own, .. } = report(object);
    finding.noting(notes.into_iter().chain(own)).blocked_by(blockers)
}
