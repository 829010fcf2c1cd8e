//! One pass over a Machine: observe, plan and act, until there is nothing more to do for now.

use std::{mem::discriminant, sync::Arc};

use boatswain_api::{
    Blocker, ObjectRef, Reason, machines::Machine, machines::names::FINALIZER, text::error_chain,
};
use boatswain_cloud::{Cloud, Vm};
use boatswain_runtime::{ApiError, Next, Severity};
use k8s_openapi::api::core::v1::Node;
use kube::{Resource, ResourceExt};

use super::{
    Controller,
    act::Outcome,
    lines::Turn,
    memory::Memory,
    plan::{Action, Plan, REFUSAL_RETRY, plan},
};
use crate::clouds::Spec;

/// More patches of one object than any pass needs.
const REPEATS: usize = 3;

pub(super) struct Pass {
    pub controller: Arc<Controller>,
    pub key: String,
    pub machine: Arc<Machine>,
    pub spec: Spec,
    pub memory: Box<Memory>,
    pub cloud: Option<Arc<dyn Cloud>>,
    pub turn: Option<Turn>,
    /// The VM as a call has just reported it.
    pub answered: Option<Arc<Vm>>,
    /// The Node as this pass has left it, which the cache does not show yet.
    pub patched_node: Option<Arc<Node>>,
    /// Whether `machine` came from the API server a moment ago.
    pub is_live: bool,
    pub waits_for_budget: bool,
}

pub(super) async fn reconcile(controller: Arc<Controller>, key: String) -> Result<Next, ApiError> {
    let turn = controller.lines.collect(&key);
    let remembered = controller.memories.lock().remove(&key);
    let machine = controller.latest(&key);
    let spec = match &machine {
        Some(machine) => controller.admit(machine).await?,
        None => None,
    };
    let (Some(machine), Some(spec)) = (machine.clone(), spec) else {
        return controller.leave_alone(&key, machine.as_deref()).await.map(|()| Next::OnChange);
    };
    let uid = machine.uid().unwrap_or_default();
    let mut memory = remembered
        .filter(|memory| memory.uid == uid)
        .unwrap_or_else(|| Box::new(Memory { uid, ..Memory::default() }));
    memory.begin_pass(machine.metadata.generation);
    let mut pass = Pass {
        controller: controller.clone(),
        key: key.clone(),
        machine,
        spec,
        memory,
        cloud: None,
        turn,
        answered: None,
        patched_node: None,
        is_live: false,
        waits_for_budget: false,
    };
    let next = Box::pin(pass.run()).await;
    if !pass.waits_for_budget {
        controller.stop_waiting_for_budget(&key);
    }
    if !pass.memory.is_blank() {
        controller.memories.lock().insert(key, pass.memory);
    }
    next
}

impl Pass {
    async fn run(&mut self) -> Result<Next, ApiError> {
        let controller = self.controller.clone();
        let mut done = Vec::new();
        loop {
            if self.machine.record().is_some_and(|record| record.vm.is_some()) {
                self.memory.vm_is_stored();
            }
            let facts = self.observe().await?;
            let mut plan = plan(&self.machine, &self.memory, &facts);
            if controller.context.runtime.dry_run() {
                if !matches!(plan.action, Some(Action::AddFinalizer)) {
                    return Ok(self.propose(&plan));
                }
                // What follows matters more, since it may cost money.
                Arc::make_mut(&mut self.machine)
                    .metadata
                    .finalizers
                    .get_or_insert_default()
                    .push(FINALIZER.to_owned());
                continue;
            }
            let Some(action) = plan.action.take() else { return self.finish(plan).await };
            if action.follows_status() {
                self.is_live |= controller.store(&mut self.machine, plan.status.clone()).await?;
            }
            let outcome = match Box::pin(self.act(&action, &facts)).await {
                Ok(Outcome::Done)
                    if action.should_last()
                        && done.iter().filter(|done| **done == discriminant(&action)).count() >= REPEATS =>
                {
                    self.refused(&action, &format!("can {action}, but that does not last"))
                }
                Err(error) if error.is_refusal() => self.refused(&action, &error_chain(&error)),
                outcome => outcome?,
            };
            match outcome {
                Outcome::Done => done.push(discriminant(&action)),
                Outcome::Left(next) => return Ok(next),
                Outcome::Stopped { blockers, retry_after } => {
                    plan.blockers.extend(blockers);
                    plan.recheck = plan.recheck.into_iter().chain(retry_after).min();
                    return self.finish(plan).await;
                }
            }
        }
    }

    async fn finish(&mut self, plan: Plan) -> Result<Next, ApiError> {
        self.controller.conclude(&mut self.machine, plan.status, &plan.blockers).await?;
        if self.machine.record().is_some_and(|record| record.vm.is_some()) {
            self.memory.vm_is_stored();
        }
        Ok(plan.recheck.map_or(Next::OnChange, Next::After))
    }

    /// A Node that cannot be marked holds nothing else back.
    fn refused(&mut self, action: &Action, what: &str) -> Outcome {
        let remedy = "Check boatswain's permissions, which `boatswain install` restores, the labels and taints that the \
                      Machine asks for, and any admission webhook.";
        let blocker = Blocker::new(
            Reason::ApiRefused,
            ObjectRef::of(self.machine.as_ref()),
            format!("boatswain {what}."),
            remedy,
        );
        if matches!(action, Action::MarkNode(..) | Action::WarnNode(_)) {
            self.memory.this_pass.node_refusal = Some(blocker);
            return Outcome::Done;
        }
        Outcome::Stopped { blockers: vec![blocker], retry_after: Some(REFUSAL_RETRY) }
    }

    fn propose(&self, plan: &Plan) -> Next {
        let phase = plan.status.phase.filter(|phase| Some(*phase) != self.machine.phase());
        let steps = phase.map(|phase| format!("set the phase {phase}")).into_iter();
        let steps = steps.chain(plan.action.as_ref().map(Action::to_string));
        let waits = plan.blockers.iter().map(|blocker| format!("wait: {blocker}"));
        self.controller
            .context
            .runtime
            .propose(&ObjectRef::of(self.machine.as_ref()), steps.chain(waits).collect());
        plan.recheck.map_or(Next::OnChange, Next::After)
    }

    pub(super) fn announce(&self, severity: Severity, reason: &str, message: &str) {
        self.controller.context.runtime.event(self.machine.object_ref(&()), severity, reason, message);
    }
}
