//! Findings about Machines, their sets and their health checks. The controllers store the blockers.

use boatswain_api::{
    Blocker, Host, ObjectRef, Reason,
    machines::{Conditions, Machine, MachineHealthCheck, MachinePhase, MachineSet},
};
use boatswain_nodes::{approver::MachineIdentity, pause::paused};
use kube::{Resource, ResourceExt};

use super::{about, csrs_of, host, hosts_where, installation, is_recent, malformed, node};
use crate::{Finding, WhyError, snapshot::Snapshot};

pub(super) fn are_in_use(snapshot: &Snapshot) -> bool {
    !snapshot.machines.objects.is_empty() || !snapshot.sets.objects.is_empty()
}

/// Whether OpenShift's machine API runs the Machines.
fn are_upstreams(snapshot: &Snapshot) -> bool {
    let first = snapshot.machines.objects.iter().find(|machine| machine.phase().is_some());
    !snapshot.has_boatswain()
        || first.is_some_and(|machine| machine.record().is_none() && machine.blockers().is_empty())
}

pub(super) fn all(snapshot: &Snapshot) -> Vec<Finding> {
    let Snapshot { machines, sets, checks, .. } = snapshot;
    let mut findings = Vec::new();
    findings.extend(sets.malformed.iter().map(malformed::<MachineSet>));
    findings.extend(sets.objects.iter().map(set_finding));
    findings.extend(checks.malformed.iter().map(malformed::<MachineHealthCheck>));
    findings.extend(checks.objects.iter().map(check_finding));
    findings.extend(machines.malformed.iter().map(malformed::<Machine>));
    findings.extend(machines_where(snapshot, |_| true));
    findings
}

/// `object` is a Machine, a MachineSet or a MachineHealthCheck.
pub(super) fn about_one(snapshot: &Snapshot, object: &ObjectRef) -> Result<Vec<Finding>, WhyError> {
    let needing = |components| {
        if are_upstreams(snapshot) { Vec::new() } else { installation::findings_for(snapshot, components) }
    };
    let controller = || needing(&["machines"]);
    match object.kind.as_str() {
        "MachineSet" => about(snapshot, &snapshot.sets, object, |set| {
            let is_member = |machine: &Machine| {
                machine.owner_references().iter().any(|owner| Some(&owner.uid) == set.metadata.uid.as_ref())
            };
            (set_finding(set), [controller(), machines_where(snapshot, is_member)].concat())
        }),
        "MachineHealthCheck" => {
            about(snapshot, &snapshot.checks, object, |check| (check_finding(check), controller()))
        }
        _ => about(snapshot, &snapshot.machines, object, |machine| {
            let hosts = hosts_where(snapshot, |host| is_host_of(host, machine));
            let needed: &[&str] = if hosts.is_empty() { &["machines"] } else { &["machines", "hosts"] };
            let linked = |node: &&_| {
                machine.node_ref().map(|linked| &linked.uid) == Resource::meta(*node).uid.as_ref()
            };
            let nodes = snapshot.nodes.objects.iter().filter(linked).map(node::finding).collect();
            let names =
                MachineIdentity::of(machine).map(|identity| identity.node_names).unwrap_or_else(|| {
                    let own = snapshot.hosts.objects.iter().filter(|host| is_host_of(host, machine));
                    own.filter_map(host::node_name).map(str::to_owned).collect()
                });
            let csrs = names.iter().flat_map(|name| csrs_of(snapshot, name)).collect();
            (finding(machine, snapshot), [needing(needed), hosts, nodes, csrs].concat())
        }),
    }
}

pub(super) fn machines_where(snapshot: &Snapshot, wanted: impl Fn(&Machine) -> bool) -> Vec<Finding> {
    snapshot
        .machines
        .objects
        .iter()
        .filter(|machine| wanted(machine))
        .map(|machine| finding(machine, snapshot))
        .collect()
}

fn is_host_of(host: &Host, machine: &Machine) -> bool {
    let names_it = |namespace: &String, name: &String| {
        machine.namespace().as_ref() == Some(namespace) && machine.name_any() == *name
    };
    host.is_for_machine()
        && host.spec.source.as_ref().is_some_and(|source| names_it(&source.namespace, &source.name))
}

fn finding(machine: &Machine, snapshot: &Snapshot) -> Finding {
    let (object, blockers) = (ObjectRef::of(machine), machine.blockers());
    let note = match machine.phase() {
        _ if !blockers.is_empty() => None,
        None => Some("It waits its turn to be launched."),
        Some(MachinePhase::Provisioning) => Some("Under way: launching its VM."),
        Some(MachinePhase::Provisioned) => Some("Under way: waiting for its VM to register as a Node."),
        Some(MachinePhase::Deleting) => Some("Under way: draining its Node and terminating its VM."),
        _ => None,
    };
    let status = machine.status.as_ref();
    // Another controller failed it, and left no blocker.
    let failure = (machine.phase() == Some(MachinePhase::Failed) && blockers.is_empty()).then(|| {
        let cause = status.and_then(|status| status.error_message.as_deref()).unwrap_or("no cause is given");
        Blocker::new(
            Reason::MachineFailed,
            object.clone(),
            format!("It failed: {cause}"),
            "Delete the Machine.",
        )
    });
    let deleted = machine.metadata.deletion_timestamp.as_ref();
    let is_ignored = deleted.is_some()
        && !are_upstreams(snapshot)
        && !is_recent(deleted, snapshot.now)
        && machine.phase() != Some(MachinePhase::Deleting);
    let ignored = (is_ignored && blockers.is_empty()).then(|| {
        let message = "The controller has not answered this Machine's deletion.";
        Blocker::new(
            Reason::StatusOutdated,
            object.clone(),
            message,
            installation::overdue_remedy(snapshot, "machines"),
        )
    });
    Finding::new(&object, &machine.phase().map_or("Pending".to_owned(), |phase| phase.to_string()))
        .noting(note.map(str::to_owned))
        .blocked_by(blockers.into_iter().chain(failure).chain(ignored).chain(paused(machine)))
}

fn set_finding(set: &MachineSet) -> Finding {
    let status = set.status.clone().unwrap_or_default();
    let state = format!("{} of {} ready", status.ready_replicas, set.spec.replicas);
    stored_finding(set, &state, &status.conditions)
}

fn check_finding(check: &MachineHealthCheck) -> Finding {
    let status = check.status.clone().unwrap_or_default();
    let state = format!("{} of {} healthy", status.current_healthy, status.expected_machines);
    stored_finding(check, &state, &status.conditions)
}

fn stored_finding(object: &impl Resource<DynamicType = ()>, state: &str, conditions: &Conditions) -> Finding {
    Finding::new(&ObjectRef::of(object), state).blocked_by(conditions.blockers()).blocked_by(paused(object))
}
