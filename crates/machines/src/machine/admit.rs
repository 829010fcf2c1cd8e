//! Which Machines are ours to act on, and what is done about the others and about those that are gone.

use std::sync::Arc;

use boatswain_api::{
    Blocker, ObjectRef, Reason,
    machines::{Machine, RECORD_VERSION, Truth},
};
use boatswain_runtime::{ApiError, Severity, key_of};
use jiff::Timestamp;
use kube::Resource;

use super::Controller;
use crate::clouds::Spec;

impl Controller {
    /// The Machine's spec, if the Machine is ours to act on. If not, its status says why where it may.
    pub(super) async fn admit(&self, machine: &Arc<Machine>) -> Result<Option<Spec>, ApiError> {
        let (context, object) = (&self.context, ObjectRef::of(machine.as_ref()));
        self.release_stale_claims(&object, machine.metadata.uid.as_deref()).await?;
        if context.upstream.blocker().is_some() {
            context.runtime.forget(&object);
            return Ok(None);
        }
        self.delete_stale_hosts(&key_of(machine.as_ref()), Some(machine)).await?;
        if machine.record().is_some_and(|record| record.version > RECORD_VERSION) {
            let message = "A later version of boatswain has recorded its VM, so this one leaves it alone.";
            let blocker =
                Blocker::new(Reason::InvalidSpec, object, message, "Run that version, or a later one.");
            context.runtime.report(&machine.object_ref(&()), &[blocker]);
            return Ok(None);
        }
        let mut status = machine.status.clone().unwrap_or_default();
        let blocker = match context.clouds.spec(&object, &machine.spec.provider_spec) {
            _ if machine.belongs_to_cluster_api() => {
                let message = "The Cluster API is in charge of it.";
                status.conditions.set(
                    "Paused",
                    Truth::True,
                    "AuthoritativeAPINotMachineAPI",
                    message,
                    Timestamp::now(),
                );
                Blocker::new(Reason::ClusterApiInCharge, object, message, "Look at its Cluster API Machine.")
            }
            Ok(spec) => return Ok(Some(spec)),
            Err(blocker) => blocker,
        };
        let mut machine = machine.clone();
        if machine.spec.provider_spec.value.is_none() && !context.runtime.dry_run() {
            if machine.is_deleting() && machine.phase().is_none() && machine.provider_id().is_none() {
                // No controller can have launched anything for it.
                return self.set_finalizer(&mut machine, false).await.map(|()| None);
            }
            context.runtime.event(
                machine.object_ref(&()),
                Severity::Warning,
                "FailedValidate",
                &blocker.message,
            );
        }
        self.conclude(&mut machine, status, &[blocker]).await.map(|()| None)
    }

    pub(super) async fn leave_alone(&self, key: &str, machine: Option<&Machine>) -> Result<(), ApiError> {
        let context = &self.context;
        context.inventory.release(key);
        self.stop_waiting_for_budget(key);
        if machine.is_some() {
            return Ok(());
        }
        self.meters.forget(key);
        let (namespace, name) = key.split_once('/').unwrap_or_default();
        let object = ObjectRef::namespaced("Machine", namespace, name);
        let Some(malformed) = context.machines.malformed(key) else {
            context.runtime.forget(&object);
            self.delete_stale_hosts(key, None).await?;
            return self.release_stale_claims(&object, None).await;
        };
        let blocker = Blocker::new(
            Reason::Malformed,
            object,
            format!("It cannot be read: {}.", malformed.error),
            format!("Correct it with `kubectl edit machine -n {namespace} {name}`."),
        );
        context.runtime.report(
            &Machine { metadata: malformed.metadata, ..Machine::default() }.object_ref(&()),
            &[blocker],
        );
        Ok(())
    }

    /// Gives back the shares of the budget that earlier Machines of this name held.
    async fn release_stale_claims(&self, holder: &ObjectRef, uid: Option<&str>) -> Result<(), ApiError> {
        let budget = &self.context.budget;
        let stale = budget
            .claims()
            .into_iter()
            .filter(|claim| claim.holder == *holder && Some(claim.uid.as_str()) != uid);
        for claim in stale.filter(|_| !self.context.runtime.dry_run()) {
            budget.release(&claim.uid).await?;
        }
        Ok(())
    }

    pub(super) fn stop_waiting_for_budget(&self, key: &str) {
        let left = self.waiting_for_budget.lock().extract_if(.., |waiting| waiting == key).count();
        if left > 0 {
            self.wake_first_for_budget();
        }
    }
}
