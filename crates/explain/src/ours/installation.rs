//! Findings about boatswain itself: its CRDs, its leader, and the disruption budget.

use boatswain_api::{Blocker, CloudAccount, Host, HostProfile, ObjectRef, Reason, machines::Machine, names};
use boatswain_nodes::{Budget, pause::paused};
use boatswain_runtime::LeaderReport;
use k8s_openapi::api::coordination::v1::LeaseSpec;
use kube::CustomResourceExt;

use crate::{
    Finding,
    causes::Suspect,
    snapshot::{Access, Snapshot},
};

/// Only the Machines that boatswain has taken on count as its work: OpenShift may be running the others.
pub(super) fn findings(snapshot: &Snapshot) -> Vec<Finding> {
    let has_work = !snapshot.hosts.objects.is_empty() || !snapshot.instances.objects.is_empty();
    let is_ours = |machine: &Machine| machine.record().is_some();
    let needed = [
        ("hosts", has_work),
        ("machines", snapshot.machines.objects.iter().any(is_ours)),
        ("nodes", super::cloud::is_in_use(snapshot)),
        ("releases", super::releases::are_in_use(snapshot)),
        ("balancer", super::balancer::is_in_use(snapshot)),
        ("operators", super::operators::are_in_use(snapshot)),
    ];
    findings_for(
        snapshot,
        &needed.iter().filter(|(_, needed)| *needed).map(|(name, _)| *name).collect::<Vec<_>>(),
    )
}

/// With a blocker for each of `components` that does not run.
pub(super) fn findings_for(snapshot: &Snapshot, components: &[&str]) -> Vec<Finding> {
    let crds = if snapshot.has_boatswain() { missing_crds(snapshot, components) } else { Vec::new() };
    crds.into_iter().chain(controller(snapshot, components)).chain(budget(snapshot)).collect()
}

pub(super) fn missing_crds(snapshot: &Snapshot, components: &[&str]) -> Vec<Finding> {
    let crds =
        [(snapshot.hosts.access, Host::crd_name()), (snapshot.profiles.access, HostProfile::crd_name())];
    let crds = crds
        .into_iter()
        .chain(components.contains(&"nodes").then(|| (snapshot.accounts.access, CloudAccount::crd_name())));
    let missing = crds.filter(|(access, _)| *access == Access::NotServed);
    missing.map(|(_, name)| missing_crd(name)).collect()
}

fn missing_crd(name: &str) -> Finding {
    let crd = ObjectRef::cluster("CustomResourceDefinition", name);
    let message = format!("The cluster does not serve {name}.");
    let remedy = if name == CloudAccount::crd_name() {
        "Run `boatswain install` with `nodes` among its `--components`."
    } else {
        "Run `boatswain install`."
    };
    Finding::new(&crd, "Missing").blocked_by([Blocker::new(Reason::CrdMissing, crd.clone(), message, remedy)])
}

/// What keeps `components` from working, as far as the Lease tells.
pub(super) fn controller(snapshot: &Snapshot, components: &[&str]) -> Option<Finding> {
    let Some(report) = leader(snapshot) else {
        return vacancy(snapshot).filter(|_| snapshot.has_boatswain());
    };
    let absent = components.iter().copied().filter(|component| !report.runs(component)).map(|component| {
        let all = [report.components.as_slice(), &[component.to_owned()]].concat().join(",");
        Blocker::new(
            Reason::ComponentNotRunning,
            lease_reference(),
            absence_of(component),
            format!("Give `--components {all}` to `boatswain install`, and to any `boatswain run`."),
        )
    });
    let finding =
        Finding::new(&lease_reference(), "Held").blocked_by(report.blockers.clone()).blocked_by(absent);
    Some(finding).filter(|finding| !finding.is_quiet())
}

fn absence_of(component: &str) -> String {
    format!("The leading controller does not run `{component}`, so that work is not done.")
}

/// Whether `blocker` says that nobody runs `component`. A report also names the other components that are missed.
pub fn says_nobody_runs(blocker: &Blocker, component: &str) -> bool {
    match blocker.reason {
        Reason::ControllerNotRunning => true,
        Reason::ComponentNotRunning => blocker.message == absence_of(component),
        _ => false,
    }
}

/// The controller, as what may be behind work that `component` has not done. Empty `reasons` stand for any.
pub(crate) fn controller_of(component: &str, reasons: &'static [Reason]) -> Vec<Suspect> {
    let narrowed = |suspect: Suspect| suspect.narrowed_to(Reason::ComponentNotRunning, absence_of(component));
    Suspect::all([lease_reference()], reasons).into_iter().map(narrowed).collect()
}

/// The remedy for work that `component` should have done by now.
pub(super) fn overdue_remedy(snapshot: &Snapshot, component: &str) -> String {
    let upstream = match component {
        "approver" => {
            "Run `kubectl certificate approve` on it, and read the log of the cluster's machine-approver."
        }
        "machines" => "Check that machine-api-controllers runs, and read its log.",
        "releases" => "Check that cluster-version-operator runs, and read its log.",
        _ => "Check that catalog-operator and olm-operator run, and read their logs.",
    };
    match leader(snapshot).map(|report| report.runs(component)) {
        None if !snapshot.has_boatswain() => upstream.to_owned(),
        Some(true) => "Read the controller's log.".to_owned(),
        Some(false) => format!("Add `{component}` to the controller's `--components`."),
        None => format!(
            "Check that `{component}` is among the running components, and read the controller's log."
        ),
    }
}

fn leader(snapshot: &Snapshot) -> Option<LeaderReport> {
    let lease = snapshot.lease.get(names::PROGRAM)?;
    LeaderReport::on(lease).filter(|_| lease.spec.as_ref().is_some_and(|spec| is_live(spec, snapshot)))
}

fn lease_reference() -> ObjectRef {
    ObjectRef::namespaced("Lease", names::NAMESPACE, names::PROGRAM)
}

/// The finding that no controller leads, if that is known to be so.
fn vacancy(snapshot: &Snapshot) -> Option<Finding> {
    let lease = snapshot.lease.get(names::PROGRAM).and_then(|lease| lease.spec.as_ref());
    if snapshot.lease.access == Access::Unread || lease.is_some_and(|lease| is_live(lease, snapshot)) {
        return None;
    }
    let history = match lease.and_then(|lease| lease.renew_time.as_ref()) {
        Some(renewed) => format!("has led since {:.0}", renewed.0),
        None => "leads this cluster".to_owned(),
    };
    let object = lease_reference();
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

fn is_live(lease: &LeaseSpec, snapshot: &Snapshot) -> bool {
    boatswain_api::lease::end(lease, None)
        .is_some_and(|end| snapshot.now.duration_since(end) <= snapshot.spread)
}

fn budget(snapshot: &Snapshot) -> Option<Finding> {
    let stored = snapshot.budget.get(names::BUDGET_CONFIG_MAP)?;
    let pause = paused(stored);
    let state = if pause.is_some() { "Paused" } else { "Unreadable" };
    let finding =
        Finding::new(&ObjectRef::of(stored), state).blocked_by(pause).blocked_by(Budget::faults(stored));
    Some(finding).filter(|finding| !finding.is_quiet())
}
