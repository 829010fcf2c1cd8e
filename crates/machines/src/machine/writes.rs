//! Writes to a Machine. Each is remembered until the cache shows it, so no pass works from before it.

use std::sync::Arc;

use boatswain_api::{
    Blocker, ObjectRef,
    machines::{Machine, MachineStatus, names},
};
use boatswain_runtime::{ApiError, Severity, key_of, set_finalizer, write_status};
use jiff::Timestamp;
use kube::{Api, Resource, ResourceExt};

use super::Controller;

impl Controller {
    pub(super) fn api(&self, machine: &Machine) -> Api<Machine> {
        Api::namespaced(
            self.context.runtime.client(),
            machine.metadata.namespace.as_deref().unwrap_or_default(),
        )
    }

    /// Takes what the API server answered to a write as the Machine's latest version.
    pub(super) fn wrote(&self, machine: &mut Arc<Machine>, mut stored: Machine) {
        stored.metadata.managed_fields = None;
        *machine = Arc::new(stored);
        let key = key_of(machine.as_ref());
        self.written.lock().insert(key.clone(), machine.clone());
        // The watch may have been quicker than the answer.
        self.latest(&key);
    }

    pub(super) async fn set_finalizer(
        &self,
        machine: &mut Arc<Machine>,
        present: bool,
    ) -> Result<(), ApiError> {
        let mut changed = Machine::clone(machine);
        set_finalizer(&self.api(machine), &mut changed, names::FINALIZER, present).await?;
        // The answer to the write that ends a Machine is its version from before.
        changed.finalizers_mut().retain(|held| present || held != names::FINALIZER);
        self.wrote(machine, changed);
        Ok(())
    }

    /// Stores `status`, and announces what is new in it. Returns whether that took a write.
    pub(super) async fn store(
        &self,
        machine: &mut Arc<Machine>,
        status: MachineStatus,
    ) -> Result<bool, ApiError> {
        let before = machine.status.clone().unwrap_or_default();
        if before == status {
            return Ok(false);
        }
        let entered = status.phase.filter(|_| status.phase != before.phase);
        let drained =
            status.conditions.get("Drained").filter(|_| !before.conditions.holds("Drained")).cloned();
        let mut changed = Machine::clone(machine);
        write_status(&self.api(machine), &mut changed, status).await?;
        self.wrote(machine, changed);
        entered.into_iter().for_each(|phase| self.meters.entered(machine, phase));
        if let Some(drained) = drained {
            let (reason, message) = match drained.reason.as_str() {
                "" => ("DrainSucceeded", "Drained its Node."),
                _ => ("DrainSkipped", drained.message.as_str()),
            };
            self.context.runtime.event(machine.object_ref(&()), Severity::Normal, reason, message);
        }
        Ok(true)
    }

    pub(super) async fn conclude(
        &self,
        machine: &mut Arc<Machine>,
        mut status: MachineStatus,
        blockers: &[Blocker],
    ) -> Result<(), ApiError> {
        let runtime = &self.context.runtime;
        if runtime.dry_run() {
            return Ok(());
        }
        let known = machine.blockers();
        status.conditions.set_blockers(blockers, Timestamp::now());
        self.store(machine, status).await?;
        runtime.report_quietly(&ObjectRef::of(machine.as_ref()), &known);
        runtime.report(&machine.object_ref(&()), blockers);
        Ok(())
    }
}
