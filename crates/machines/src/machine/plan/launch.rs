//! From no VM to exactly one.
//!
//! A launch is stored before it is sent, and is only ever sent again with the same token. It is withdrawn,
//! which allows another, only if it certainly made no VM.

use std::{
    ops::ControlFlow::{self, Break, Continue},
    time::Duration,
};

use boatswain_api::{
    Reason,
    machines::{Conditions, LaunchIntent, MachinePhase, Truth, VmRecord, names},
    releases::stored_time,
};
use boatswain_cloud::ErrorClass;
use kube::ResourceExt;

use super::{Action, Flow, Planner, vm_of};

/// A cloud forgets a token some time after its VM is terminated, and would then launch another for it.
const TOKEN_MEMORY: Duration = Duration::from_hours(1);
const INVALID: &str = "InvalidConfiguration";

impl Planner<'_> {
    /// Goes on only if the Machine has a VM, or certainly has none.
    pub(super) fn settle_launch(&mut self) -> Flow {
        let record = self.machine.record();
        if record.is_some_and(|record| record.vm.is_some()) {
            return Continue(());
        }
        if let Some((vm, scope)) = &self.memory.found {
            let made = self.memory.token_made.clone();
            let serial = vm.serial().map(str::to_owned);
            let vm = VmRecord {
                provider_id: vm.provider_id.clone(),
                scope: scope.clone(),
                since: stored_time(self.facts.now),
            };
            let record = self.record();
            (record.launch, record.vm, record.vm_serial) = (None, Some(vm), serial);
            if let Some((token, (_, uid))) =
                record.bootstrap_token.as_mut().zip(made).filter(|(token, made)| token.id == made.0)
            {
                token.secret_uid = uid;
            }
            self.note_creation(Truth::True, "MachineCreationSucceeded", "");
            return Continue(());
        }
        match record.map(|record| record.launch.as_deref()) {
            Some(Some(intent)) => self.settle_intent(intent)?,
            Some(None) => return Continue(()),
            None if vm_of(self.machine, self.memory).is_some() => return Continue(()),
            None => self.settle_foreign_launch()?,
        }
        self.record().launch = None;
        if record.is_some() || self.was_begun_elsewhere() { self.act(Action::Withdraw) } else { Continue(()) }
    }

    fn settle_intent(&mut self, intent: &LaunchIntent) -> Flow {
        let may_send = !self.machine.is_deleting()
            && self.machine.provider_id().is_none()
            && self.age(intent.since.0) < TOKEN_MEMORY;
        if self.memory.unsent.as_ref() == Some(&intent.token) {
            let refused = self
                .memory
                .setback
                .as_ref()
                .is_some_and(|setback| setback.error.class != ErrorClass::Throttled);
            return if may_send && !refused && self.facts.cloud.is_ok() {
                self.call(Action::Launch)
            } else {
                Continue(())
            };
        }
        if self.look_for_vm(self.facts.pace.visibility())? {
            return Continue(());
        }
        if may_send {
            return self.call(Action::Launch);
        }
        self.await_vm("A launch was sent, but its answer was lost", self.facts.pace.visibility())
    }

    /// OpenShift's controller stores the phase before it launches, and leaves no token to look by.
    fn was_begun_elsewhere(&self) -> bool {
        self.machine.status.as_ref().is_some_and(|status| {
            (status.phase.is_some() || !status.addresses.is_empty())
                && status.error_reason.as_deref() != Some(INVALID)
        })
    }

    fn settle_foreign_launch(&mut self) -> Flow {
        if !self.was_begun_elsewhere() || self.look_for_vm(self.facts.pace.gone_after)? {
            return Continue(());
        }
        self.await_vm("Another controller began this Machine's launch", self.facts.pace.gone_after)
    }

    /// Looks, unless that was just done, and says whether the VM has been missing for all of `period`.
    fn look_for_vm(&mut self, period: Duration) -> ControlFlow<(), bool> {
        let pace = self.facts.pace;
        let Some(misses) = self.memory.misses.filter(|misses| self.age(misses.last) < pace.hurried()) else {
            self.call(Action::Find)?;
            return Break(());
        };
        let over = misses.last.duration_since(misses.first).unsigned_abs();
        Continue(over >= period && pace.is_conclusive(misses.count, over))
    }

    fn await_vm(&mut self, cause: &str, period: Duration) -> Flow {
        self.block(
            Reason::LaunchUnconfirmed,
            format!("{cause}, and the cloud shows no VM for it so far."),
            format!(
                "Wait. A new VM can be invisible, so boatswain looks for {} s before it goes on.",
                period.as_secs()
            ),
        );
        self.recheck_in(self.facts.pace.hurried());
        Break(())
    }

    /// For a Machine that certainly has no VM.
    pub(super) fn launch(&mut self) -> Flow {
        if self.machine.phase() == Some(MachinePhase::Failed) {
            return self.stay_failed();
        }
        if self.machine.node_ref().is_some() || !self.plan.status.addresses.is_empty() {
            self.enter(MachinePhase::Failed);
            self.set("InstanceExists", Truth::False, "InstanceMissing", "The cloud has no VM with its tags.");
            self.plan.status.error_message = Some("It once had a VM, which cannot be found.".to_owned());
            return self.stay_failed();
        }
        self.enter(MachinePhase::Provisioning);
        self.set("InstanceExists", Truth::False, "InstanceNotCreated", "");
        let refusal =
            self.memory.setback.as_ref().filter(|setback| setback.of_launch).map(|setback| &setback.error);
        if let Some(error) =
            self.facts.invalid.as_ref().or(refusal.filter(|error| error.class == ErrorClass::Invalid))
        {
            self.enter(MachinePhase::Failed);
            self.plan.status.error_reason = Some(INVALID.to_owned());
            self.plan.status.error_message = Some(error.message.clone());
            self.note_creation(Truth::False, "MachineCreationFailed", &error.message);
            return self.stay_failed();
        }
        if self.machine.labels().get(names::CLUSTER_LABEL).is_none_or(String::is_empty) {
            return self.act(Action::NameCluster);
        }
        let Some((intent, token)) = self.memory.this_pass.prepared.clone() else {
            return self.call(Action::Prepare);
        };
        if self.machine.record().and_then(|record| record.bootstrap_token.as_ref()) != token.as_ref() {
            self.revoke_token()?;
        }
        // The launch itself gives the VM its tags.
        let applied = Some(self.facts.digest.clone()).filter(|_| !self.facts.attachments);
        let companions = self.facts.companions;
        let record = self.record();
        record.companions |= companions;
        (record.launch, record.applied) = (Some(Box::new(intent)), applied);
        record.bootstrap_token = token;
        self.act(Action::Launch)
    }

    fn stay_failed(&mut self) -> Flow {
        let cause = self.plan.status.error_message.clone().unwrap_or_default();
        self.block(
            Reason::MachineFailed,
            format!("It failed, and is not tried again: {}.", cause.trim_end_matches('.')),
            format!(
                "Correct the providerSpec, in the template if a set made it. Then run `kubectl delete machine {}`.",
                self.arguments()
            ),
        );
        self.revoke_token()
    }

    fn note_creation(&mut self, truth: Truth, reason: &str, message: &str) {
        let mut conditions = Conditions::default();
        conditions.set("MachineCreation", truth, reason, message, self.facts.now);
        self.provider_status().conditions = Some(serde_json::json!(conditions).into());
    }
}
