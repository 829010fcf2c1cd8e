//! Keeps a Machine true to its VM, and says so when that is gone or in doubt.

use std::{
    ops::ControlFlow::{Break, Continue},
    sync::Arc,
};

use boatswain_api::{
    Blocker, ObjectRef, Reason,
    machines::{MachinePhase, Truth, VmRecord, names},
    releases::stored_time,
};
use boatswain_cloud::{Doubt, Existence, Vm, VmState, instance_id};
use boatswain_nodes::is_control_plane;
use kube::ResourceExt;
use serde_json::{Map, Value, json};

use super::{Action, Flow, Planner};
use crate::clouds::cloud_blocker;

const UNKNOWN: &str = "Unknown";

impl Planner<'_> {
    pub(super) fn keep(&mut self, id: &str) -> Flow {
        if let Some(blocker) = self.disown(id) {
            self.plan.blockers.push(blocker);
            return Break(());
        }
        let vm = self.follow_vm(id);
        let node = self.link(id, vm.as_deref());
        if let Some(node) = &node {
            self.record().control_plane = is_control_plane(node);
        }
        if self.is_gone() {
            let remedy =
                format!("Run `kubectl delete machine {}`, which also deletes its Node.", self.arguments());
            self.block(
                Reason::InstanceGone,
                format!("Its VM {id} is gone, and a Machine never gets another."),
                remedy,
            );
            self.mark(None)?;
            self.drop_host()?;
            return self.revoke_token();
        }
        // Whatever another controller failed stays so until its VM is seen.
        if self.planned().is_some_and(|record| record.vm.is_some()) {
            let linked = self.plan.status.node_ref.is_some();
            self.enter(if linked { MachinePhase::Running } else { MachinePhase::Provisioned });
            (self.plan.status.error_reason, self.plan.status.error_message) = (None, None);
        }
        match (&vm, &node) {
            (Some(vm), _) if failure(vm).is_some() => self.block(
                Reason::InstanceStopped,
                format!("Its VM {id} could not be started: {}.", failure(vm).unwrap_or_default()),
                "Mend the cause, and delete the Machine, which removes the VM and all that was made for it.",
            ),
            (Some(vm), _) if matches!(vm.state, VmState::Stopping | VmState::Stopped) => self.block(
                Reason::InstanceStopped,
                format!("Its VM {id} is {}.", vm.state_word()),
                "Start it again, or delete the Machine.",
            ),
            (Some(vm), _) if vm.state == VmState::ShuttingDown => self.block(
                Reason::InstanceStopped,
                format!("Its VM {id} is being terminated, which boatswain did not ask for."),
                "Wait: the Machine fails once the cloud reports the VM terminated. Or delete it now.",
            ),
            (Some(_), None) => self.await_node(),
            _ => {}
        }
        self.mark(vm.as_deref())?;
        if let Some(node) = &node {
            self.mark_node(node, vm.as_deref())?;
        }
        self.keep_host(vm.as_deref())?;
        if self.plan.status.node_ref.is_some() {
            self.revoke_token()?;
        }
        vm.map_or(Continue(()), |vm| self.update(vm))
    }

    /// Why the VM that the Machine names is not its own, if it is not.
    pub(super) fn disown(&self, id: &str) -> Option<Blocker> {
        let remedy = "Delete this Machine, which leaves the VM alone. A new Machine must have no providerID.";
        if let Some(twin) = &self.facts.twin {
            return Some(Blocker::new(
                Reason::DuplicateMachine,
                twin.clone(),
                format!("The VM {id} belongs to {twin}."),
                remedy,
            ));
        }
        let vouched_for = self.planned().is_some_and(|record| record.vm.is_some())
            || self.machine.stated_instance().is_some();
        let Some(Existence::Present(vm) | Existence::Gone(Some(vm))) = &self.facts.existence else {
            return None;
        };
        let serials = self.planned().and_then(|record| record.vm_serial.as_deref()).zip(vm.serial());
        if serials.is_some_and(|(recorded, present)| recorded != present) {
            let message = format!("Its VM was deleted, and {id} is now another VM with the same name.");
            return Some(Blocker::new(
                Reason::DuplicateMachine,
                ObjectRef::of(self.machine),
                message,
                remedy,
            ));
        }
        let is_tagged = vm.name == self.machine.metadata.name || vm.machine_uid == self.machine.metadata.uid;
        let message =
            format!("The VM {id}, which spec.providerID names, is not tagged with this Machine's name.");
        (!vouched_for && !is_tagged)
            .then(|| Blocker::new(Reason::DuplicateMachine, ObjectRef::of(self.machine), message, remedy))
    }

    /// Brings the status into line with the verdict on the VM, and returns that if it is present.
    pub(super) fn follow_vm(&mut self, id: &str) -> Option<Arc<Vm>> {
        match &self.facts.existence {
            Some(Existence::Present(vm)) => {
                self.note_present(vm);
                return Some(vm.clone());
            }
            Some(Existence::Gone(vm)) => self.note_gone(vm.as_deref()),
            // Only a sign of life undoes the verdict.
            Some(Existence::Unknown(doubt)) if *doubt == Doubt::KubeletAlive || !self.is_gone() => {
                self.note_doubt(id, doubt)
            }
            None if !self.is_gone() && self.need_cloud().is_break() => {
                self.set(
                    "InstanceExists",
                    Truth::Unknown,
                    "ErrorCheckingProvider",
                    "The cloud cannot be asked.",
                );
            }
            _ => {}
        }
        None
    }

    pub(super) fn is_gone(&self) -> bool {
        self.planned().is_some_and(|record| record.gone)
    }

    fn note_present(&mut self, vm: &Vm) {
        let since = stored_time(self.facts.now);
        let seen = self.facts.cloud.clone().ok().map(|scope| VmRecord {
            provider_id: vm.provider_id.clone(),
            scope,
            since,
        });
        let record = self.record();
        record.vm = record.vm.take().or(seen);
        record.vm_serial = record.vm_serial.take().or_else(|| vm.serial().map(str::to_owned));
        (record.frozen, record.gone) = (false, false);
        // A VM that is starting or ending may show none, and the approver and the Node link need them.
        if !vm.addresses.is_empty() && vm.state != VmState::ShuttingDown {
            self.plan.status.addresses.clone_from(&vm.addresses);
        }
        let status = self.provider_status();
        match vm.provider_id.strip_prefix("azure://") {
            Some(resource) => drop(status.fields.entry("vmId").or_insert_with(|| resource.into())),
            None => status.instance_id = Some(vm.id().into_owned()),
        }
        self.note_state(vm.state_word());
        self.set("InstanceExists", Truth::True, "", "");
    }

    /// OpenShift's tools look for it under another name on Azure.
    fn note_state(&mut self, word: &str) {
        let status = self.provider_status();
        if status.fields.contains_key("vmId") {
            status.fields.insert("vmState".to_owned(), word.into());
        } else {
            status.instance_state = Some(word.to_owned());
        }
    }

    fn note_gone(&mut self, vm: Option<&Vm>) {
        if self.is_gone() {
            return;
        }
        let record = self.record();
        (record.frozen, record.gone) = (false, true);
        let message = match vm {
            Some(_) => "The cloud reports its VM terminated.".to_owned(),
            None => format!("The cloud has denied its VM for {} s.", self.facts.pace.gone_after.as_secs()),
        };
        self.note_state(UNKNOWN);
        self.set("InstanceExists", Truth::False, "InstanceMissing", &message);
        self.enter(MachinePhase::Failed);
        if !self.machine.is_deleting() {
            (self.plan.status.error_reason, self.plan.status.error_message) = (None, Some(message));
        }
    }

    fn note_doubt(&mut self, id: &str, doubt: &Doubt) {
        let place = self.facts.cloud.as_ref().map_or(String::new(), ToString::to_string);
        let confirm = format!("boatswain machine confirm-gone {}", self.arguments());
        let (reason, message, remedy) = match doubt {
            Doubt::Unasked => return,
            Doubt::Unanswered(error) => {
                self.set(
                    "InstanceExists",
                    Truth::Unknown,
                    "ErrorCheckingProvider",
                    "The cloud cannot be asked.",
                );
                return self.plan.blockers.push(cloud_blocker(&ObjectRef::of(self.machine), error));
            }
            Doubt::Denied => (
                Reason::InstanceUnconfirmed,
                format!("The {place} does not know the VM {id} at present."),
                format!(
                    "Wait. It counts as gone once it has been denied for {} s, and a new VM gets {} s more to appear.",
                    self.facts.pace.gone_after.as_secs(),
                    self.facts.pace.visibility().as_secs()
                ),
            ),
            Doubt::KubeletAlive => {
                if self.is_gone() {
                    self.record().gone = false;
                }
                // No watch announces that a Lease has lapsed.
                self.recheck_in(self.facts.pace.hurried());
                (
                    Reason::InstanceUnconfirmed,
                    format!("The {place} does not know the VM {id}, but its kubelet is alive."),
                    "Check that the credentials are for the VM's account. Nothing is deleted while the kubelet reports.".to_owned(),
                )
            }
            Doubt::NeverSeen => (
                Reason::InstanceUnconfirmed,
                format!("The {place} does not know the VM {id}, and boatswain never saw it there."),
                format!(
                    "Check that the credentials are for the VM's account. If the VM is gone, run `{confirm}`."
                ),
            ),
            Doubt::Frozen => {
                self.record().frozen = true;
                (
                    Reason::MassVanishing,
                    format!(
                        "Its VM {id} vanished together with many others, so nothing is deleted or replaced."
                    ),
                    format!(
                        "Find out why. If the VM is gone for good, run `{confirm}`, or use --all in place of the name."
                    ),
                )
            }
        };
        self.set("InstanceExists", Truth::Unknown, &reason.to_string(), &message);
        self.block(reason, message, remedy);
    }

    /// Gives the Machine its VM's provider ID, labels and state.
    fn mark(&mut self, vm: Option<&Vm>) -> Flow {
        let machine = self.machine;
        let (mut labels, mut annotations, mut spec) = (Map::new(), Map::new(), Map::new());
        let recorded = self.planned().and_then(|record| record.vm.as_ref());
        let in_spec = machine.spec.provider_id.as_deref().map(instance_id);
        if let Some(recorded) = recorded.filter(|vm| in_spec != Some(instance_id(&vm.provider_id))) {
            spec.insert("providerID".to_owned(), recorded.provider_id.as_str().into());
        }
        let state = vm.map(Vm::state_word).or(self.is_gone().then_some(UNKNOWN));
        if state.is_some()
            && machine.annotations().get(names::INSTANCE_STATE_ANNOTATION).map(String::as_str) != state
        {
            annotations.insert(names::INSTANCE_STATE_ANNOTATION.to_owned(), state.into());
        }
        if let Some((vm, recorded)) = vm.zip(recorded) {
            let details = [
                (names::REGION_LABEL, recorded.scope.region.as_str()),
                (names::ZONE_LABEL, &vm.zone),
                (names::INSTANCE_TYPE_LABEL, &vm.instance_type),
            ];
            let known = details.into_iter().filter(|(_, value)| !value.is_empty());
            let wanted = known.chain(vm.interruptible.then_some((names::INTERRUPTIBLE_LABEL, "")));
            let missing =
                wanted.filter(|(key, value)| machine.labels().get(*key).is_none_or(|held| held != value));
            labels.extend(missing.map(|(key, value)| (key.to_owned(), value.into())));
            if vm.interruptible && !machine.spec.metadata.labels.contains_key(names::INTERRUPTIBLE_LABEL) {
                spec.insert("metadata".to_owned(), json!({ "labels": { names::INTERRUPTIBLE_LABEL: "" } }));
            }
            // A confirmation that proved wrong must not lie in wait for the next outage.
            if vm.state != VmState::ShuttingDown
                && machine.annotations().contains_key(names::CONFIRM_GONE_ANNOTATION)
            {
                annotations.insert(names::CONFIRM_GONE_ANNOTATION.to_owned(), Value::Null);
            }
        }
        if labels.is_empty() && annotations.is_empty() && spec.is_empty() {
            return Continue(());
        }
        let version = machine.resource_version();
        let metadata = json!({ "resourceVersion": version, "labels": labels, "annotations": annotations });
        self.act(Action::Mark(json!({ "metadata": metadata, "spec": spec })))
    }

    fn update(&mut self, vm: Arc<Vm>) -> Flow {
        let digest = Some(self.facts.digest.clone());
        let named = self.machine.labels().contains_key(names::CLUSTER_LABEL);
        if !named || vm.state != VmState::Running || self.record().applied == digest {
            return Continue(());
        }
        if !self.memory.this_pass.updated {
            return self.call(Action::Update(vm));
        }
        self.record().applied = digest;
        Continue(())
    }
}

fn failure(vm: &Vm) -> Option<&str> {
    Some(vm.particulars.as_ref()?.failure.as_deref()?.trim_end_matches('.'))
}
