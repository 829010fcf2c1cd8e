//! Findings about boatswain itself: its CRDs, its leader, and the disruption budget.

use boatswain_api::{Blocker, Host, HostProfile, ObjectRef, Reason, names};
use boatswain_nodes::{Budget, pause::paused};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::LeaseSpec;
use kube::CustomResourceExt;

use crate::{
    Finding,
    snapshot::{Access, Snapshot},
};

pub(super) fn findings(snapshot: &Snapshot) -> Vec<Finding> {
    let crds =
        [(snapshot.hosts.access, Host::crd_name()), (snapshot.profiles.access, HostProfile::crd_name())];
    let missing = crds.into_iter().filter(|(access, _)| *access == Access::NotServed);
    missing.map(|(_, name)| missing_crd(name)).chain(controller(snapshot)).chain(budget(snapshot)).collect()
}

fn missing_crd(name: &str) -> Finding {
    let crd = ObjectRef::cluster("CustomResourceDefinition", name);
    let message = format!("The cluster does not serve {name}.");
    Finding::new(&crd, "Missing").blocked_by([Blocker::new(
        Reason::CrdMissing,
        crd.clone(),
        message,
        "Run `boatswain install`.",
    )])
}

/// The finding that no controller leads, if that is known to be so.
pub(super) fn controller(snapshot: &Snapshot) -> Option<Finding> {
    let lease = snapshot.lease.get(names::PROGRAM).and_then(|lease| lease.spec.as_ref());
    if snapshot.lease.access == Access::Forbidden || lease.is_some_and(|lease| is_live(lease, snapshot.now)) {
        return None;
    }
    let history = match lease.and_then(|lease| lease.renew_time.as_ref()) {
        Some(renewed) => format!("has led since {:.0}", renewed.0),
        None => "leads this cluster".to_owned(),
    };
    let object = ObjectRef::namespaced("Lease", names::NAMESPACE, names::PROGRAM);
    let blocker = Blocker::new(
        Reason::ControllerNotRunning,
        object.clone(),
        format!("No boatswain controller {history}, so nothing is acted on and any status may be old."),
        format!(
            "Look at `kubectl -n {} get pods`, or start one with `boatswain install` or `boatswain run`.",
            names::NAMESPACE
        ),
    );
    Some(Finding::new(&object, "Vacant").blocked_by([blocker]))
}

fn is_live(lease: &LeaseSpec, now: Timestamp) -> bool {
    let duration = SignedDuration::from_secs(lease.lease_duration_seconds.unwrap_or(0).into());
    lease.holder_identity.as_ref().is_some_and(|holder| !holder.is_empty())
        && lease.renew_time.as_ref().is_some_and(|renewed| now.duration_since(renewed.0) <= duration)
}

fn budget(snapshot: &Snapshot) -> Option<Finding> {
    let stored = snapshot.budget.get(names::BUDGET_CONFIG_MAP)?;
    let pause = paused(stored);
    let state = if pause.is_some() { "Paused" } else { "Unreadable" };
    let finding =
        Finding::new(&ObjectRef::of(stored), state).blocked_by(pause).blocked_by(Budget::faults(stored));
    Some(finding).filter(|finding| !finding.is_quiet())
}
