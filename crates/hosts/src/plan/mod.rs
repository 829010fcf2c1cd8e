//! Decides what to do about one Host. Nothing here does I/O.
//!
//! A plan is one step. Its status is stored first, as the intent; then its actions run in order, and any
//! of them may stop the step with a blocker. After a step that finishes, the Host is observed and planned
//! again, until a plan has no actions and changes no status.

mod action;
mod join;
mod observation;
mod preflight;
mod readiness;
mod reboot;
mod rehearsal;
mod removal;
#[cfg(test)]
mod tests;
mod upgrade;

use std::time::Duration;

use boatswain_api::{Blocker, HostIdentity, HostPhase, HostStatus, ObjectRef, Reason, names, text::one_line};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

pub(crate) use action::Action;
pub(crate) use observation::{NodeFacts, Observation, Rivals, Wanted, halt_blocker};
pub(crate) use preflight::identify;
use readiness::{await_node, is_serving};
pub(crate) use rehearsal::rehearse;

use crate::{
    change::{Change, converge, refresh_live},
    probe::Probe,
};

/// How often a machine is probed while its kubelet is awaited, to notice if that keeps failing.
const WATCH_CLOSELY: Duration = Duration::from_secs(8);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Plan {
    /// Stored before the actions run. Blockers and conditions are filled in from the step's outcome.
    pub status: HostStatus,
    pub actions: Vec<Action>,
    pub blockers: Vec<Blocker>,
    /// Set when something is awaited that no watch would announce.
    pub look_again: Option<Duration>,
}

impl Plan {
    fn phase(mut self, phase: HostPhase) -> Self {
        self.status.phase = Some(phase);
        self
    }

    fn doing(mut self, activity: &str, actions: impl IntoIterator<Item = Action>) -> Self {
        self.status.activity = Some(activity.to_owned());
        self.actions.extend(actions);
        self
    }

    fn waiting(self, activity: &str, look_again: Duration) -> Self {
        Self { look_again: Some(look_again), ..self.doing(activity, []) }
    }

    fn blocked(mut self, blockers: impl IntoIterator<Item = Blocker>) -> Self {
        self.blockers.extend(blockers);
        self
    }

    /// Stores a changed status once the actions so far have finished.
    fn then_record(mut self, change: impl FnOnce(&mut HostStatus)) -> Self {
        let mut status = self.status.clone();
        change(&mut status);
        self.actions.push(Action::Record(Box::new(status)));
        self
    }
}

/// A Host whose machine answers, and is the one that was recorded.
struct Reached<'a> {
    seen: &'a Observation,
    probe: &'a Probe,
    identity: &'a HostIdentity,
    /// Absent also when a Node of that name is another machine's.
    node: Option<&'a NodeFacts>,
}

pub(crate) fn plan(seen: &Observation) -> Plan {
    let mut status = HostStatus { activity: None, ..seen.host.status.clone().unwrap_or_default() };
    status.observed_generation = seen.host.metadata.generation;
    status.host_key = seen.host_key.clone().or(status.host_key);
    status.bastion_host_key = seen.bastion_host_key.clone().or(status.bastion_host_key);
    if let Some(node) = seen.our_node() {
        status.node_uid = Some(node.uid.clone());
        status.kubelet_version = Some(node.kubelet_version.clone());
    }
    if seen.expected_back {
        let plan = Plan { status, actions: Vec::new(), blockers: Vec::new(), look_again: None };
        return plan.waiting("waiting for the machine to come back", Duration::ZERO);
    }
    let silent = seen.identity().is_some() && seen.our_machine().is_err();
    status.silent_since =
        silent.then(|| status.silent_since.take().unwrap_or(seen.in_whole_seconds(SignedDuration::ZERO)));
    let plan = Plan { status, actions: Vec::new(), blockers: Vec::new(), look_again: None };

    if seen.host.metadata.deletion_timestamp.is_some() {
        return removal::plan(seen, plan);
    }
    let Some(identity) = seen.identity() else { return preflight::plan(seen, plan) };
    if !seen.has_finalizer() {
        return Plan { actions: vec![Action::SetFinalizer(true)], ..plan };
    }
    if let Some(action) = node_upkeep(seen) {
        let activity = seen.host.status.as_ref().and_then(|status| status.activity.clone());
        return Plan { status: HostStatus { activity, ..plan.status }, actions: vec![action], ..plan };
    }
    let probe = match seen
        .our_machine()
        .and_then(|probe| preflight::recheck(seen, probe, identity).map(|()| probe))
    {
        Ok(probe) => probe,
        Err(blocker) => return upgrade::without_the_machine(seen, plan).blocked([blocker]),
    };
    let reached = Reached { seen, probe, identity, node: seen.our_node() };
    let joining = seen.phase() == HostPhase::Joining;
    if let Some(upgrade) = plan.status.upgrade.clone() {
        upgrade::advance(&reached, upgrade, plan)
    } else if joining || join::is_needed(&reached) {
        join::plan(&reached, plan)
    } else {
        keep(&reached, plan)
    }
}

/// What the Node needs that takes no connection to its machine.
fn node_upkeep(seen: &Observation) -> Option<Action> {
    // Left there, the mark would pass an administrator's next cordon off as ours.
    if seen.our_node()?.stale_cordon_mark {
        return Some(Action::Uncordon);
    }
    let held_back = if seen.phase() == HostPhase::Joining { seen.paused.clone() } else { seen.any_pause() };
    seen.marks_patch.clone().filter(|_| held_back.is_none()).map(Action::MarkNode)
}

/// A machine that has joined: start a profile change, or repair drift.
fn keep(reached: &Reached<'_>, plan: Plan) -> Plan {
    let Reached { seen, probe, .. } = reached;
    let mut plan = plan.phase(HostPhase::Joined);
    if let Ok(wanted) = &seen.wanted {
        plan.status.halted.take_if(|halt| halt.rollout != wanted.rollout);
    }
    if seen.holds_budget {
        return plan.doing("releasing the disruption budget", [Action::ReleaseBudget]);
    }
    let mut blockers = Vec::new();
    let target = match &seen.wanted {
        Ok(wanted) if probe.ledger.revision.as_ref() == Some(&wanted.target.revision) => Some(&wanted.target),
        Ok(wanted) => match seen.halt_blocker().or(seen.any_pause()) {
            None if !wanted.target.tolerates_swap && probe.swap_enabled => {
                blockers.push(preflight::swap_blocker(seen));
                None
            }
            None if preflight::service_conflict(seen, probe).is_some() => {
                blockers.extend(preflight::service_conflict(seen, probe));
                None
            }
            None => return upgrade::begin(reached, wanted, plan),
            // The files of the revision that it runs are no longer known, so only its services are kept up.
            held => {
                blockers.extend(held);
                None
            }
        },
        Err(blocker) => {
            blockers.push(blocker.clone());
            None
        }
    };
    let held_back = seen.wanted.iter().filter(|_| target.is_none());
    let mut repairs: Vec<Change> = held_back.flat_map(|wanted| refresh_live(probe, &wanted.target)).collect();
    repairs.extend(converge(probe, target, Vec::new()));
    repairs.extend(probe.ledger.can_roll_back.then_some(Change::Commit));
    if !repairs.is_empty() {
        // Whoever pauses a host is likely at work on it.
        if let Some(paused) = seen.any_pause() {
            return plan.blocked([paused]);
        }
        let effects = repairs.iter().filter(|change| !matches!(change, Change::Stage(_)));
        let done: Vec<String> = effects.filter_map(Change::describe).collect();
        let news = Action::announce("DriftRepaired", format!("Repaired drift: {}.", done.join(", ")));
        return plan.doing("repairing drift", [Action::Apply(repairs), news]);
    }
    let mut plan = plan.blocked(blockers);
    plan.status.revision = probe.ledger.revision.as_deref().map(|revision| one_line(revision, 100));
    if is_serving(reached) { plan } else { await_node(reached, plan) }
}

impl Observation {
    fn has_finalizer(&self) -> bool {
        self.host.finalizers().iter().any(|finalizer| finalizer == names::HOST_FINALIZER)
    }

    /// A time from now, as the API server would store it.
    fn in_whole_seconds(&self, ahead: SignedDuration) -> Time {
        Time(Timestamp::from_second(self.now.as_second().saturating_add(ahead.as_secs())).unwrap_or(self.now))
    }

    fn blocker(&self, reason: Reason, message: impl AsRef<str>, remedy: impl AsRef<str>) -> Blocker {
        Blocker::new(reason, ObjectRef::of(&self.host), message, remedy)
    }
}
