//! Decides a Machine's status and its next action. No I/O happens here.
//!
//! A plan has at most one action. The pass carries it out and plans again, until there is none.

mod action;
mod host;
mod keep;
mod launch;
mod link;
mod removal;
#[cfg(test)]
mod tests;

use std::{
    ops::ControlFlow::{self, Break, Continue},
    sync::Arc,
    time::Duration,
};

pub(super) use action::Action;
use boatswain_api::{
    Blocker, Host, KeySecret, ObjectRef, Reason,
    machines::{LifecycleHook, Machine, MachinePhase, MachineStatus, ProviderStatus, Record, Truth, names},
    releases::stored_time,
};
use boatswain_cloud::{CloudError, CloudScope, Doubt, ErrorClass, Existence, Pace};
pub(super) use host::host_name;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use super::memory::Memory;
use crate::clouds::cloud_blocker;

/// No watch announces that a permission or an admission webhook has changed.
pub(super) const REFUSAL_RETRY: Duration = Duration::from_secs(15);

/// All that bears on a Machine, besides itself and what is remembered.
#[derive(Clone, Debug)]
pub(super) struct Facts {
    pub now: Timestamp,
    pub pace: Pace,
    /// Where the credentials lead, if that is where the Machine's VM belongs.
    pub cloud: Result<CloudScope, Blocker>,
    /// Why the providerSpec can never be launched.
    pub invalid: Option<CloudError>,
    /// Whether the VM is attached to something, such as a load balancer.
    pub attachments: bool,
    /// Whether a launch makes more than the VM, such as a network interface.
    pub companions: bool,
    /// A digest of the providerSpec.
    pub digest: String,
    /// Absent without a VM, or without a cloud to ask.
    pub existence: Option<Existence>,
    /// Another Machine with a better claim to the same VM.
    pub twin: Option<ObjectRef>,
    /// The Node of the `nodeRef`, by UID.
    pub linked: Option<Arc<Node>>,
    /// The Nodes that bear the VM's provider ID.
    pub nodes_by_id: Vec<Arc<Node>>,
    /// The Nodes that bear no provider ID, and one of the VM's addresses.
    pub nodes_by_address: Vec<Arc<Node>>,
    /// Another Machine whose VM has the linked Node's name, while a kubelet still uses that Node.
    pub heir: Option<ObjectRef>,
    /// The key to log in with, if the Machine is ours to configure over SSH.
    pub host_key: Option<KeySecret>,
    pub host: Option<Arc<Host>>,
    pub paused: Option<Blocker>,
    /// Whether the Machine holds a share of the disruption budget.
    pub claimed: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Plan {
    /// Its condition `Blocked` is still the stored one.
    pub status: MachineStatus,
    pub action: Option<Action>,
    pub blockers: Vec<Blocker>,
    /// When to plan again, if nothing changes before.
    pub recheck: Option<Duration>,
}

pub(super) fn plan(machine: &Machine, memory: &Memory, facts: &Facts) -> Plan {
    let stored = machine.status.clone().unwrap_or_default();
    let mut planner = Planner {
        machine,
        memory,
        facts,
        plan: Plan { status: stored, action: None, blockers: Vec::new(), recheck: None },
    };
    let _ = planner.decide();
    let Planner { mut plan, .. } = planner;
    // After a restart, what was known stands until the first poll.
    if plan.blockers.is_empty() && facts.existence == Some(Existence::Unknown(Doubt::Unasked)) {
        plan.blockers = machine.blockers();
    }
    // A health check counts a Node's start-up time from here, so a mere blocker must not move it.
    let marks = |status: &MachineStatus| (status.phase, status.node_ref.clone(), status.addresses.clone());
    if marks(&plan.status) != machine.status.as_ref().map(marks).unwrap_or_default() {
        plan.status.last_updated = Some(stored_time(facts.now));
    }
    plan
}

/// The provider ID of the VM that the Machine has or names. A launch under way outranks the spec.
pub(super) fn vm_of<'a>(machine: &'a Machine, memory: &'a Memory) -> Option<&'a str> {
    let record = machine.record();
    match (record.and_then(|record| record.vm.as_ref()), &memory.found) {
        (Some(vm), _) => Some(&vm.provider_id),
        (None, Some((vm, _))) => Some(&vm.provider_id),
        _ if record.is_some_and(|record| record.launch.is_some()) => None,
        _ => machine.stated_instance().or(machine.provider_id()),
    }
}

/// `Break` ends the plan.
type Flow = ControlFlow<()>;

struct Planner<'a> {
    machine: &'a Machine,
    memory: &'a Memory,
    facts: &'a Facts,
    plan: Plan,
}

impl Planner<'_> {
    fn decide(&mut self) -> Flow {
        let machine = self.machine;
        let held = machine.finalizers().iter().any(|finalizer| finalizer == names::FINALIZER);
        match (held, machine.is_deleting()) {
            (false, true) => return Break(()),
            (false, false) => return self.act(Action::AddFinalizer),
            (true, true) => self.plan.status.phase = Some(MachinePhase::Deleting),
            (true, false) => {}
        }
        self.plan.status.conditions.remove("Paused");
        self.note_hooks("Drainable", &machine.spec.lifecycle_hooks.pre_drain);
        self.note_hooks("Terminable", &machine.spec.lifecycle_hooks.pre_terminate);
        self.settle_launch()?;
        match (vm_of(machine, self.memory), machine.is_deleting()) {
            (None, false) => self.launch(),
            (Some(id), false) => self.keep(id),
            (id, true) => self.remove(id),
        }
    }

    fn note_hooks(&mut self, condition: &str, hooks: &[LifecycleHook]) {
        match hooks {
            [] => self.set(condition, Truth::True, "", ""),
            _ => self.set(condition, Truth::False, "HookPresent", &format!("Held by {}.", name_hooks(hooks))),
        }
    }

    fn act(&mut self, action: Action) -> Flow {
        self.plan.action = Some(action);
        Break(())
    }

    /// Like `act`, for an action that needs the cloud, which may be out of reach or have just failed.
    fn call(&mut self, action: Action) -> Flow {
        self.need_cloud()?;
        let Some(setback) = &self.memory.setback else { return self.act(action) };
        let passing = matches!(setback.error.class, ErrorClass::Throttled | ErrorClass::Transient);
        // One stumble is not worth a write and an event.
        if !passing || setback.count > 1 {
            self.plan.blockers.push(cloud_blocker(&ObjectRef::of(self.machine), &setback.error));
        }
        if self.facts.now >= setback.until {
            return self.act(action);
        }
        self.recheck_in(setback.until.duration_since(self.facts.now).unsigned_abs());
        Break(())
    }

    fn need_cloud(&mut self) -> Flow {
        let Err(blocker) = &self.facts.cloud else { return Continue(()) };
        if !self.plan.blockers.contains(blocker) {
            self.plan.blockers.push(blocker.clone());
        }
        self.recheck_in(self.facts.pace.interval);
        Break(())
    }

    /// Deletes the bootstrap token, and then forgets it.
    fn revoke_token(&mut self) -> Flow {
        let Some(token) = self.machine.record().and_then(|record| record.bootstrap_token.as_ref()) else {
            return Continue(());
        };
        if self.memory.this_pass.token_deleted.as_ref() != Some(&token.id) {
            return self.act(Action::DeleteToken);
        }
        self.record().bootstrap_token = None;
        Continue(())
    }

    fn block(&mut self, reason: Reason, message: impl AsRef<str>, remedy: impl AsRef<str>) {
        self.plan.blockers.push(Blocker::new(reason, ObjectRef::of(self.machine), message, remedy));
    }

    fn set(&mut self, condition: &str, truth: Truth, reason: &str, message: &str) {
        self.plan.status.conditions.set(condition, truth, reason, message, self.facts.now);
    }

    /// Only a deletion leads on from `Deleting`.
    fn enter(&mut self, phase: MachinePhase) {
        if !self.machine.is_deleting() {
            self.plan.status.phase = Some(phase);
        }
    }

    fn provider_status(&mut self) -> &mut ProviderStatus {
        self.plan.status.provider_status.get_or_insert_default()
    }

    fn record(&mut self) -> &mut Record {
        self.provider_status().record.get_or_insert_default()
    }

    fn planned(&self) -> Option<&Record> {
        self.plan.status.provider_status.as_ref()?.record.as_ref()
    }

    fn recheck_in(&mut self, wait: Duration) {
        self.plan.recheck = Some(self.plan.recheck.map_or(wait, |sooner| sooner.min(wait)));
    }

    fn age(&self, since: Timestamp) -> Duration {
        self.facts.now.duration_since(since).try_into().unwrap_or_default()
    }

    /// Whether `patience` has run out. If not, the plan is made again when it does.
    fn has_waited(&mut self, since: Timestamp, patience: Duration) -> bool {
        let left = patience.saturating_sub(self.age(since));
        if !left.is_zero() {
            self.recheck_in(left);
        }
        left.is_zero()
    }

    /// The arguments that name this Machine to kubectl or boatswain.
    fn arguments(&self) -> String {
        format!("-n {} {}", self.machine.namespace().unwrap_or_default(), self.machine.name_any())
    }
}

fn name_hooks(hooks: &[LifecycleHook]) -> String {
    boatswain_nodes::some_of(hooks.iter().map(|hook| format!("{} of {}", hook.name, hook.owner)))
}
