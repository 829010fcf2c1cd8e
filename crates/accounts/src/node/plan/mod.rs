//! Decides what becomes of one Node. No I/O happens here.
//!
//! A plan has at most one action. The change that it makes wakes the Node for the next.

mod addresses;
mod doubts;
mod draft;
#[cfg(test)]
mod tests;

use std::{fmt, sync::Arc, time::Duration};

pub(super) use addresses::provided_addresses;
use boatswain_api::{
    Blocker, NodeRecord, ObjectRef, Reason, machines::VmRecord, names::UNINITIALIZED_TAINT,
    releases::stored_time,
};
use boatswain_cloud::{CloudError, CloudScope, Existence, Pace, Vm, VmState, instance_id};
use boatswain_nodes::is_ready;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, NodeAddress};
use serde_json::Value;

use self::draft::Draft;
use super::{has_taint, provider_id};
use crate::{account::Asked, rival::Ceded};

const SHUTDOWN_TAINT: &str = "node.cloudprovider.kubernetes.io/shutdown";

/// Far longer than a Lease outlasts its kubelet.
const AFTERGLOW: Duration = Duration::from_mins(5);

/// A cloud's own labels for a Node.
pub(super) type Labels = Result<Vec<(&'static str, String)>, CloudError>;

/// All that bears on a Node, besides itself.
#[derive(Clone, Debug)]
pub(super) struct Facts {
    pub now: Timestamp,
    pub leading_since: Timestamp,
    pub pace: Pace,
    /// How long a Node that no account can see keeps the uninitialized taint.
    pub timeout: Duration,
    pub whereabouts: Whereabouts,
    /// They are asked for only while the Node is being placed or initialised.
    pub labels: Labels,
    /// It is looked into only if the VM may be gone.
    pub kubelet_alive: bool,
    /// Whether that rests on more than the condition Ready.
    pub lease_fresh: bool,
    /// Why the Node is no cloud's to delete.
    pub host: Option<Blocker>,
    pub paused: Option<Blocker>,
    pub ceded: Ceded,
}

/// What is known of a Node's VM.
#[derive(Clone, Debug)]
pub(super) enum Whereabouts {
    /// Nothing says that it is a VM of a cloud that is looked at.
    NoClouds,
    /// Some accounts have yet to answer.
    Sought,
    Unseen(Vec<Asked>),
    /// Several VMs fit it, or one does while an account that may have another fails.
    Ambiguous(Vec<String>),
    /// It is seen for the first time.
    Found(CloudScope, Arc<Vm>),
    /// The place on record cannot be asked.
    OutOfReach {
        has_account: bool,
    },
    /// The place on record answers, but not for this VM.
    Forbidden(CloudError),
    /// The verdict of the place on record.
    Followed(Existence),
}

impl Whereabouts {
    pub(super) fn vm(&self) -> Option<&Arc<Vm>> {
        match self {
            Self::Found(_, vm) | Self::Followed(Existence::Present(vm)) => Some(vm),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Action {
    SetAddresses(Vec<NodeAddress>),
    /// Changes the record, labels, taints and provider ID together. `news` is an event's reason and message.
    Mark {
        patch: Value,
        news: Option<(&'static str, String)>,
    },
    /// With the VM's provider ID.
    Delete(String),
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::SetAddresses(_) => "set the addresses of",
            Self::Mark { news: Some(_), .. } => "initialise",
            Self::Mark { news: None, .. } => "update the record and taints of",
            Self::Delete(_) => "delete",
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Plan {
    pub action: Option<Action>,
    pub blockers: Vec<Blocker>,
    /// When to plan again, if nothing changes before.
    pub recheck: Option<Duration>,
}

/// A record that came with a copied manifest may be another VM's. A Node's own provider ID never changes.
pub(super) fn recorded_vm<'a>(node: &Node, record: &'a NodeRecord) -> Option<&'a VmRecord> {
    record.vm.as_ref().filter(|vm| provider_id(node).map(instance_id) == Some(instance_id(&vm.provider_id)))
}

pub(super) fn plan(node: &Node, record: &NodeRecord, facts: &Facts) -> Plan {
    let mut planner = Planner { node, facts, draft: Draft::of(node, record), action: None, recheck: None };
    planner.decide();
    let Planner { draft, action, recheck, .. } = planner;
    Plan {
        blockers: draft.record.blockers.clone(),
        action: action.or_else(|| draft.into_action(node)),
        recheck,
    }
}

struct Planner<'a> {
    node: &'a Node,
    facts: &'a Facts,
    /// Its blockers are the stored ones, until there is something better to say.
    draft: Draft,
    /// One that comes before the draft.
    action: Option<Action>,
    recheck: Option<Duration>,
}

impl Planner<'_> {
    fn decide(&mut self) {
        let facts = self.facts;
        // A stock controller initialises its own account's Nodes at once, and then keeps their addresses.
        if self.is_waiting()
            && facts.ceded.initialising
            && !self.has_lasted(self.created(), facts.timeout / 4)
        {
            return;
        }
        if self.draft.record.vm.is_some() && is_ready(self.node) && facts.ceded.deleting.is_none() {
            self.draft.untaint(SHUTDOWN_TAINT);
        }
        match &facts.whereabouts {
            Whereabouts::NoClouds => self.draft.record.blockers.clear(),
            Whereabouts::Sought => self.stop_waiting(self.created().max(facts.leading_since)),
            Whereabouts::Unseen(asked) => self.note_unseen(asked),
            Whereabouts::Ambiguous(vms) => self.note_ambiguous(vms),
            Whereabouts::Found(scope, vm) => self.keep(vm, Some(scope)),
            Whereabouts::OutOfReach { has_account } => self.note_out_of_reach(*has_account),
            Whereabouts::Forbidden(error) => self.block(
                Reason::CloudCredentials,
                error.sentence(),
                "Let an account's identity read its VM. If that is gone, delete the Node.",
            ),
            Whereabouts::Followed(Existence::Present(vm)) => self.keep(vm, None),
            Whereabouts::Followed(Existence::Unknown(doubt)) => self.note_doubt(doubt),
            Whereabouts::Followed(Existence::Gone(_)) => self.remove(),
        }
    }

    /// `found_in` is given when the VM is not on record yet.
    fn keep(&mut self, vm: &Vm, found_in: Option<&CloudScope>) {
        let labels = match &self.facts.labels {
            Ok(labels) => labels,
            Err(error) => {
                self.recheck_in(self.facts.pace.hurried());
                return self.block(Reason::CloudUnavailable, error.sentence(), "It is tried again.");
            }
        };
        let is_due = self.is_waiting() || found_in.is_some() && self.draft.record.external;
        if let Some(scope) = found_in {
            let since = stored_time(self.facts.now);
            self.draft.place(
                self.node,
                VmRecord { provider_id: vm.provider_id.clone(), scope: scope.clone(), since },
            );
            self.draft.record.interruptible = vm.interruptible;
            self.draft.label(vm, labels, is_due);
        }
        self.draft.record.blockers.clear();
        let record = &mut self.draft.record;
        (record.frozen, record.outliving_since, record.outlived) = (false, None, false);
        match vm.state {
            // Azure calls a VM new until its agent reports, which some never do.
            VmState::Running | VmState::Pending if is_due || vm.state == VmState::Running => {
                let has_addresses = self.keep_addresses(vm, is_due);
                if has_addresses && is_due {
                    self.draft.label(vm, labels, true);
                    self.draft.release("Synced", format!("Initialised it from its VM {}.", vm.provider_id));
                }
            }
            VmState::Stopped if !is_ready(self.node) => {
                if self.facts.ceded.deleting.is_none() {
                    self.draft.taint(SHUTDOWN_TAINT);
                }
                let message = format!("Its VM {} is stopped.", vm.provider_id);
                self.block(
                    Reason::InstanceStopped,
                    message,
                    "Start it again, or terminate it, which removes the Node.",
                );
            }
            _ if self.is_waiting() => self.block(
                Reason::InstanceStopped,
                format!("Its VM {} is {}, so it is not initialised.", vm.provider_id, vm.state_word()),
                "Start the VM. If the kubelet runs on another, correct its --provider-id and delete the Node.",
            ),
            _ => {}
        }
        if vm.state != VmState::ShuttingDown {
            self.draft.drop_confirmation();
        }
    }

    fn remove(&mut self) {
        let (facts, vm) = (self.facts, self.vm_id());
        self.note_outliving();
        if let Some(hold) = [&facts.host, &facts.ceded.deleting, &facts.paused].into_iter().flatten().next() {
            self.draft.record.blockers = vec![hold.clone()];
        } else if self.draft.record.outlived {
            self.block(
                Reason::InstanceUnconfirmed,
                format!(
                    "Its kubelet lived on after the VM {vm} was gone, so that was not its VM, and it is kept."
                ),
                "Delete the Node. If it is in use, then restart its kubelet with the right --provider-id.",
            );
        } else if facts.kubelet_alive {
            // No watch announces that a Lease has lapsed.
            self.recheck_in(facts.pace.hurried());
            self.block(
                Reason::InstanceGone,
                format!("Its VM {vm} is gone, but it still counts as alive."),
                "Wait: it is deleted once it is not Ready. If a new VM's kubelet has taken it over, delete it and \
                 restart that kubelet.",
            );
        } else if self.node.metadata.deletion_timestamp.is_none() {
            self.action = Some(Action::Delete(vm));
        }
    }

    /// A Node bound to the wrong VM, by a namesake or a typing error, must not go at its next outage.
    fn note_outliving(&mut self) {
        if !self.facts.lease_fresh {
            return;
        }
        let now = stored_time(self.facts.now);
        let since = self.draft.record.outliving_since.get_or_insert(now).0;
        self.draft.record.outlived |= self.has_lasted(since, AFTERGLOW);
    }

    /// Takes the uninitialized taint off a Node that has waited since `since` for too long.
    fn stop_waiting(&mut self, since: Timestamp) {
        if self.is_waiting() && self.has_lasted(since, self.facts.timeout) {
            let message = format!(
                "No account has shown its VM in {} s, so it may run pods as it is.",
                self.facts.timeout.as_secs()
            );
            self.draft.release("InitializedWithoutCloud", message);
        }
    }

    fn is_waiting(&self) -> bool {
        has_taint(self.node, UNINITIALIZED_TAINT)
    }

    fn created(&self) -> Timestamp {
        self.node.metadata.creation_timestamp.as_ref().map_or(self.facts.leading_since, |time| time.0)
    }

    fn vm_id(&self) -> String {
        self.draft.record.vm.as_ref().map(|vm| vm.provider_id.clone()).unwrap_or_default()
    }

    fn block(&mut self, reason: Reason, message: impl AsRef<str>, remedy: impl AsRef<str>) {
        self.draft.record.blockers = vec![Blocker::new(reason, ObjectRef::of(self.node), message, remedy)];
    }

    /// Whether `patience` has run out. If not, the plan is made again when it does.
    fn has_lasted(&mut self, since: Timestamp, patience: Duration) -> bool {
        let left =
            patience.saturating_sub(self.facts.now.duration_since(since).try_into().unwrap_or_default());
        if !left.is_zero() {
            self.recheck_in(left);
        }
        left.is_zero()
    }

    fn recheck_in(&mut self, wait: Duration) {
        self.recheck = Some(self.recheck.map_or(wait, |sooner| sooner.min(wait)));
    }
}
