//! Plays plans out against a model in which every action succeeds and the kubelet behaves.
//! This is how `host plan` and `--dry-run` show all the steps, and not just the next.

use boatswain_api::{Blocker, names};
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use super::{Action, NodeFacts, Observation, plan};
use crate::{
    change::Change,
    probe::{
        ADOPTED_REVISION, ClientCertificate, Containers, FileState, Ledger, Owner, Probe, Service,
        ServiceState,
    },
};

/// Far more steps than the longest path has.
const STEP_LIMIT: usize = 64;

/// The actions that would follow, and the blockers at which they would end.
pub(crate) fn rehearse(mut seen: Observation) -> (Vec<Action>, Vec<Blocker>) {
    let mut actions = Vec::new();
    for _ in 0..STEP_LIMIT {
        let plan = plan(&seen);
        let settled = plan.actions.is_empty() && seen.host.status.as_ref() == Some(&plan.status);
        seen.host.status = Some(plan.status);
        plan.actions.iter().for_each(|action| perform(&mut seen, action));
        actions.extend(plan.actions);
        if settled {
            return (actions, plan.blockers);
        }
    }
    (actions, Vec::new())
}

pub(super) fn perform(seen: &mut Observation, action: &Action) {
    match action {
        Action::SetFinalizer(present) => {
            seen.host.finalizers_mut().retain(|finalizer| finalizer != names::HOST_FINALIZER);
            seen.host.finalizers_mut().extend(present.then(|| names::HOST_FINALIZER.to_owned()));
        }
        Action::Record(status) => seen.host.status = Some((**status).clone()),
        Action::Apply(changes) => changes.iter().for_each(|change| apply(seen, change)),
        Action::AwaitReboot => apply(seen, &Change::Reboot),
        Action::MarkNode(_) => seen.marks_patch = None,
        Action::ClaimBudget => seen.holds_budget = true,
        Action::ReleaseBudget => seen.holds_budget = false,
        Action::HaltRollout(halt) => seen.halt = Some(halt.clone()),
        Action::Uncordon => seen.node.iter_mut().for_each(|node| node.stale_cordon_mark = false),
        Action::DeleteNode { .. } => seen.node = None,
        _ => {}
    }
}

pub(super) fn apply(seen: &mut Observation, change: &Change) {
    let Ok(probe) = &mut seen.contact else { return };
    change_machine(probe, change, &seen.us, &seen.token_id);
    if let Change::Start(Service::Kubelet) | Change::Restart(Service::Kubelet) | Change::RollBack = change {
        start_kubelet(seen);
    }
}

fn change_machine(probe: &mut Probe, change: &Change, us: &Owner, token_id: &str) {
    let ledger = &mut probe.ledger;
    match change {
        Change::Claim { .. } => ledger.owner = Some(us.clone()),
        Change::Adopt => {
            ledger.revision = Some(ADOPTED_REVISION.to_owned());
            probe.windows.upstream = false;
        }
        Change::EnableContainers => probe.windows.containers = Containers::RebootNeeded,
        Change::Reboot => probe.windows.containers = Containers::Ready,
        Change::Configure(_) => probe.windows.lapses.clear(),
        Change::Stage(content) => drop(ledger.staged.insert(content.sha256.clone())),
        Change::KeepForRollback => ledger.can_roll_back = true,
        Change::Commit | Change::RollBack => ledger.can_roll_back = false,
        Change::MarkStale(service) => probe.services.entry(*service).or_default().stale = true,
        Change::Record(paths) => ledger.files.extend(paths.iter().cloned()),
        Change::Write { path, mode, sha256 } => {
            probe.files.insert(
                path.clone(),
                FileState { sha256: sha256.clone(), mode: *mode, stamp: String::new() },
            );
        }
        Change::Retire(path) => {
            ledger.files.remove(path);
            probe.files.remove(path);
        }
        Change::GiveToken => (probe.client_certificate, probe.token_id) = (None, Some(token_id.to_owned())),
        Change::RemoveToken => probe.token_id = None,
        Change::Start(service) | Change::Restart(service) => {
            probe
                .services
                .insert(*service, ServiceState { enabled: true, started: true, ..ServiceState::default() });
        }
        Change::Import(sha256) => drop(ledger.imported.insert(sha256.clone())),
        Change::SetRevision(revision) => {
            ledger.revision = Some(revision.clone());
            ledger.staged.clear();
        }
        Change::Clean => {
            probe.files.retain(|path, _| !ledger.files.contains(path));
            *ledger = Ledger::default();
            probe.services.clear();
            (probe.windows.upstream, probe.windows.has_records) = (false, false);
            (probe.client_certificate, probe.token_id) = (None, None);
        }
        Change::SetRegistrationTaints(_) | Change::Pull(_) => {}
    }
}

fn start_kubelet(seen: &mut Observation) {
    let (Some(identity), Ok(probe)) = (seen.identity().cloned(), &mut seen.contact) else { return };
    probe.ledger.started = Some(seen.now);
    if probe.token_id.is_some() {
        let user = format!("system:node:{}", identity.node_name);
        probe.client_certificate = Some(ClientCertificate { user, expires: Timestamp::MAX });
    }
    if probe.has_credentials(&identity.node_name, seen.now) {
        let node = seen.node.get_or_insert_with(|| NodeFacts {
            uid: "rehearsed".to_owned(),
            machine_id: identity.machine_id,
            is_control_plane: false,
            addresses: Vec::new(),
            kubelet_version: String::new(),
            ready: true,
            ready_message: String::new(),
            stale_cordon_mark: false,
            reported: None,
        });
        node.ready = true;
        node.reported = seen.now.checked_add(SignedDuration::from_secs(1)).ok();
    }
}
