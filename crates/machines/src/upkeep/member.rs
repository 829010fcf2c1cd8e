//! A Machine with its Node, and what keeps it from being deleted unasked. No I/O happens here.

use std::sync::Arc;

use boatswain_api::{
    Blocker, ObjectRef, Reason,
    machines::{Machine, MachinePhase, RECORD_VERSION, names},
};
use boatswain_nodes::{is_control_plane, pause::paused};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

const FIRST_WAIT: SignedDuration = SignedDuration::from_secs(10);
const LONGEST_WAIT: SignedDuration = SignedDuration::from_mins(15);
/// A Machine that lasts this long ends a run of failures.
const PROVEN: SignedDuration = SignedDuration::from_hours(1);

/// Gives a blocker for a Machine whose provider this program lacks. It parses the providerSpec, so plans
/// ask it only about the Machines that they would act on.
pub(crate) type ProviderCheck<'a> = &'a (dyn Fn(&Machine) -> Option<Blocker> + Sync);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Member {
    pub machine: Arc<Machine>,
    pub node: Option<Arc<Node>>,
}

impl Member {
    pub(crate) fn name(&self) -> &str {
        self.machine.metadata.name.as_deref().unwrap_or_default()
    }

    pub(crate) fn reference(&self) -> ObjectRef {
        ObjectRef::of(self.machine.as_ref())
    }

    pub(crate) fn blocker(&self, reason: Reason, predicate: &str, remedy: &str) -> Blocker {
        Blocker::new(reason, self.reference(), format!("Machine {} {predicate}", self.name()), remedy)
    }

    pub(crate) fn created(&self) -> Timestamp {
        created(&self.machine)
    }

    pub(crate) fn has_failed(&self) -> bool {
        has_failed(&self.machine)
    }

    pub(crate) fn is_control_plane(&self) -> bool {
        self.machine.is_control_plane() || self.node.as_deref().is_some_and(is_control_plane)
    }

    /// Why the Machine is another program's to delete.
    pub(crate) fn not_ours(&self, lacks_provider: ProviderCheck<'_>) -> Option<Blocker> {
        if self.machine.belongs_to_cluster_api() {
            let remedy = "Act on it through the Cluster API, or set its spec.authoritativeAPI to MachineAPI.";
            return Some(self.blocker(Reason::ClusterApiInCharge, "belongs to the Cluster API.", remedy));
        }
        if self.machine.record().is_some_and(|record| record.version > RECORD_VERSION) {
            let predicate = "was last written by a later boatswain.";
            return Some(self.blocker(Reason::Malformed, predicate, "Run that version again."));
        }
        lacks_provider(&self.machine)
    }

    /// Why the Machine must stay until a person says otherwise.
    pub(crate) fn held(&self) -> Option<Blocker> {
        if self.machine.is_frozen() {
            let remedy = format!(
                "Find out why. If the VM is gone for good, run `boatswain machine confirm-gone -n {} {}`.",
                self.machine.namespace().unwrap_or_default(),
                self.name()
            );
            let predicate = "lost its VM together with many others, so it is not deleted unasked.";
            return Some(self.blocker(Reason::MassVanishing, predicate, &remedy));
        }
        paused(self.machine.as_ref()).or_else(|| self.node.as_deref().and_then(paused))
    }

    /// Until when a failed Machine stays, because those that it replaced failed too. The wait counts from
    /// its creation and rests on its own annotation, so a restart does not shorten it.
    pub(crate) fn backing_off(&self, now: Timestamp) -> Option<(Blocker, Timestamp)> {
        let failures = earlier_failures(&self.machine);
        let doublings = failures.checked_sub(1).filter(|_| is_a_failure(&self.machine))?;
        let wait = FIRST_WAIT.saturating_mul(2i32.saturating_pow(doublings)).min(LONGEST_WAIT);
        let due = self.created().checked_add(wait).ok().filter(|due| now < *due)?;
        let predicate = format!(
            "is failure {} in a row, so it is not replaced before {due}.",
            failures.saturating_add(1)
        );
        let remedy = "Find the cause in its status and events. To replace it now, delete it.";
        Some((self.blocker(Reason::ReplacementBackoff, &predicate, remedy), due))
    }
}

/// How many failures in a row the replacement of `machine` comes after.
pub(crate) fn failures_after(machine: &Machine, now: Timestamp) -> u32 {
    let failed_young = is_a_failure(machine) && now.duration_since(created(machine)) < PROVEN;
    if failed_young { earlier_failures(machine).saturating_add(1) } else { 0 }
}

/// A VM that is given up before it joins has failed too.
fn is_a_failure(machine: &Machine) -> bool {
    has_failed(machine) || machine.provider_id().is_some() && machine.node_ref().is_none()
}

fn earlier_failures(machine: &Machine) -> u32 {
    let text = machine.annotations().get(names::EARLIER_FAILURES_ANNOTATION);
    text.and_then(|text| text.trim().parse().ok()).unwrap_or(0)
}

fn created(machine: &Machine) -> Timestamp {
    machine.metadata.creation_timestamp.as_ref().map_or(Timestamp::UNIX_EPOCH, |time| time.0)
}

pub(super) fn has_failed(machine: &Machine) -> bool {
    machine.is_gone()
        || machine.phase() == Some(MachinePhase::Failed)
        || machine.status.as_ref().is_some_and(|s| s.error_reason.is_some() || s.error_message.is_some())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::upkeep::testing::{at, running};

    #[test]
    fn the_wait_doubles_with_each_earlier_failure_up_to_a_cap() {
        let cases = [("0", None), ("x", None), ("1", Some(10)), ("3", Some(40)), ("4294967295", Some(900))];
        for (failures, due) in cases {
            let member = running("a").gone().annotated(names::EARLIER_FAILURES_ANNOTATION, failures);
            assert_eq!(member.backing_off(at(1)).map(|(_, due)| due), due.map(at), "{failures}");
            assert_eq!(member.backing_off(at(900)), None);
        }
    }

    #[test]
    fn only_an_early_failure_lengthens_the_run() {
        let member = running("a").annotated(names::EARLIER_FAILURES_ANNOTATION, "2");
        assert_eq!(failures_after(&member.machine, at(60)), 0);
        assert_eq!(failures_after(&member.clone().booting().machine, at(600)), 3);
        let member = member.gone();
        assert_eq!(failures_after(&member.machine, at(60)), 3);
        assert_eq!(failures_after(&member.machine, at(3600)), 0);
    }
}
