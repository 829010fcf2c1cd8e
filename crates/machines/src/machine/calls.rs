//! Carries out the actions that go to the cloud, and remembers what came of them for the next plan.

use std::{sync::Arc, time::Duration};

use boatswain_api::{Blocker, ObjectRef, Reason, machines::LaunchIntent, releases::stored_time};
use boatswain_cloud::{Cloud, CloudError, ErrorClass, Launch, Lookup, Owner, Vm, VmState};
use boatswain_nodes::bootstrap::token_text;
use boatswain_runtime::{ApiError, ApiResultExt, Next, Severity};
use jiff::Timestamp;
use kube::ResourceExt;

use super::{
    act::Outcome,
    meters::Errand,
    pass::Pass,
    plan::{Action, Facts},
    tokens,
    user_data::Placeholder,
};
use crate::{context::NODES_BY_INSTANCE, secrets::REFUSAL_LIFETIME};

impl Pass {
    pub(super) async fn call(&mut self, action: &Action, facts: &Facts) -> Result<Outcome, ApiError> {
        let Some(cloud) = self.cloud.clone() else {
            return Ok(Outcome::Left(Next::After(facts.pace.hurried())));
        };
        if let Some(outcome) = self.await_turn(cloud.as_ref(), action, facts) {
            return Ok(outcome);
        }
        // The cloud knows no preconditions, so what cannot be undone rests on a live read.
        if matches!(action, Action::Launch | Action::Terminate(_) | Action::Sweep(_))
            && !self.is_current().await?
        {
            return Ok(Outcome::Left(Next::After(Duration::from_secs(1))));
        }
        let (errand, result) = match action {
            Action::Prepare | Action::Launch => {
                let attempt = match action {
                    Action::Prepare => self.prepare(cloud.as_ref(), facts.now).await,
                    _ => self.launch(cloud.as_ref()).await?,
                };
                match attempt {
                    Ok(result) => (Errand::Create, result),
                    Err(blocker) => {
                        // A Secret's change wakes the Machine, but no watch tells of what else may be missing.
                        let retry_after = (blocker.object.kind != "Secret").then_some(REFUSAL_LIFETIME);
                        return Ok(Outcome::Stopped { blockers: vec![blocker], retry_after });
                    }
                }
            }
            Action::Update(vm) => (Errand::Update, self.update(cloud.as_ref(), vm).await),
            Action::Detach { id, address } => {
                (Errand::Delete, self.detach(cloud.as_ref(), id, address.as_deref()).await)
            }
            Action::Terminate(vm) => (Errand::Delete, self.terminate(cloud.as_ref(), vm).await),
            Action::Sweep(id) => (Errand::Delete, self.sweep(cloud.as_ref(), id.as_deref()).await),
            _ => (Errand::Create, self.find(cloud.as_ref()).await),
        };
        if let Err(error) = result {
            self.controller.meters.failed(&self.key, errand, error.class);
            if self.memory.setback.as_ref().is_none_or(|setback| setback.error != error) {
                self.announce(Severity::Warning, &format!("Failed{errand:?}"), &error.message);
            }
            self.memory.failed(
                error,
                action.is_of_launch(),
                self.machine.metadata.generation,
                Timestamp::now(),
            );
        }
        Ok(Outcome::Done)
    }

    fn await_turn(&mut self, cloud: &dyn Cloud, action: &Action, facts: &Facts) -> Option<Outcome> {
        let (of_launch, now) = (action.is_of_launch(), facts.now);
        let line = (cloud.scope().clone(), of_launch);
        self.turn = self
            .turn
            .take()
            // Any turn serves a lookup, or a launch that needs one would lose its own.
            .filter(|turn| turn.line == line || turn.line.0 == line.0 && *action == Action::Find)
            .or_else(|| self.controller.lines.enter(&self.key, line));
        if self.turn.is_some() {
            self.memory.queued_since = None;
            return None;
        }
        let waited = now.duration_since(*self.memory.queued_since.get_or_insert(now)).unsigned_abs();
        // A shorter wait is not worth a write for each Machine.
        if let Some(left) = (facts.pace.interval * 2).checked_sub(waited) {
            return Some(match of_launch {
                true => Outcome::Left(Next::After(left)),
                false => Outcome::Stopped { blockers: Vec::new(), retry_after: Some(left) },
            });
        }
        let blocker = Blocker::new(
            Reason::CloudQueued,
            ObjectRef::of(self.machine.as_ref()),
            format!("It waits its turn at the {}, whose request limits boatswain keeps to.", cloud.scope()),
            "Wait: Machines are served in order.",
        );
        Some(Outcome::Stopped { blockers: vec![blocker], retry_after: None })
    }

    /// Whether this process leads, and its version of the Machine is the latest.
    async fn is_current(&mut self) -> Result<bool, ApiError> {
        if !std::mem::take(&mut self.is_live) {
            let live = self.controller.api(&self.machine).get_metadata_opt(&self.machine.name_any()).await;
            let live = live.during(|| format!("read {}", ObjectRef::of(self.machine.as_ref())))?;
            if live
                .is_none_or(|live| live.metadata.resource_version != self.machine.metadata.resource_version)
            {
                return Ok(false);
            }
        }
        Ok(self.controller.context.runtime.may_act())
    }

    fn owner(&self) -> Owner {
        Owner {
            cluster: self.cluster().unwrap_or_default().to_owned(),
            name: self.machine.name_any(),
            uid: self.memory.uid.clone(),
        }
    }

    async fn prepare(
        &mut self,
        cloud: &dyn Cloud,
        now: Timestamp,
    ) -> Result<Result<(), CloudError>, Blocker> {
        let user_data = self.user_data().await?;
        self.cluster_info(&user_data).await?;
        let held = self.machine.record().and_then(|record| record.bootstrap_token.as_ref());
        let token = user_data.holds(Placeholder::BootstrapToken).then(|| tokens::for_launch(held, now));
        Ok(cloud.resolve(&self.spec.value, &self.owner()).await.map(|parameters| {
            let intent = LaunchIntent {
                token: format!("{}-{}", self.memory.uid, token_text(8)),
                scope: cloud.scope().clone(),
                parameters: parameters.into(),
                since: stored_time(now),
            };
            self.memory.prepared(intent, token);
        }))
    }

    async fn launch(
        &mut self,
        cloud: &dyn Cloud,
    ) -> Result<Result<Result<(), CloudError>, Blocker>, ApiError> {
        let user_data = match self.render_user_data().await? {
            Ok(user_data) => user_data,
            Err(blocker) => return Ok(Err(blocker)),
        };
        let Some(intent) = self.machine.record().and_then(|record| record.launch.as_ref()) else {
            let (message, remedy) =
                ("The cluster does not keep its status.providerStatus.", "Restore the Machines' CRD.");
            return Ok(Err(Blocker::new(
                Reason::ApiRefused,
                ObjectRef::of(self.machine.as_ref()),
                message,
                remedy,
            )));
        };
        let launch =
            Launch { token: &intent.token, parameters: &intent.parameters.value(), user_data: &user_data };
        let answer = cloud.launch(&launch).await.map(Arc::new);
        self.memory.launched(&answer, cloud.scope());
        Ok(Ok(answer.map(|vm| {
            self.announce(Severity::Normal, "Create", &format!("Launched the VM {}.", vm.provider_id));
            self.answered = Some(vm);
        })))
    }

    async fn find(&mut self, cloud: &dyn Cloud) -> Result<(), CloudError> {
        let (owner, intent) = (self.owner(), self.machine.record().and_then(|record| record.launch.as_ref()));
        let lookup = intent.map_or(Lookup::Tags(&owner), |intent| Lookup::Token(&intent.token));
        // Tags also match the VMs of earlier Machines with this name.
        let may_be_ours = |vm: &Vm| {
            intent.is_some()
                || vm.state != VmState::Terminated
                    && vm.machine_uid.as_ref().is_none_or(|uid| *uid == owner.uid)
        };
        let lacks_node =
            |vm: &Vm| self.controller.context.nodes.lookup(&NODES_BY_INSTANCE, &vm.id()).is_empty();
        let best = |vms: Vec<Vm>| {
            vms.into_iter().filter(may_be_ours).min_by_key(|vm| (lacks_node(vm), vm.provider_id.clone()))
        };
        let answer = cloud.find(&lookup).await.map(|vms| best(vms).map(Arc::new));
        self.memory.looked(&answer, cloud.scope(), Timestamp::now());
        self.answered = answer?;
        Ok(())
    }

    async fn update(&mut self, cloud: &dyn Cloud, vm: &Vm) -> Result<(), CloudError> {
        self.must_lead()?;
        cloud.update(&self.spec.value, &self.owner(), vm).await?;
        self.announce(
            Severity::Normal,
            "Update",
            &format!("Gave the VM {} its tags and load balancers.", vm.provider_id),
        );
        (self.memory.this_pass.updated, self.memory.setback) = (true, None);
        Ok(())
    }

    async fn detach(&mut self, cloud: &dyn Cloud, id: &str, address: Option<&str>) -> Result<(), CloudError> {
        self.must_lead()?;
        match cloud.detach(&self.spec.value, id, address).await {
            // A spec that is wrong must not keep a VM alive, nor a missing permission a dead one's Machine.
            Err(error)
                if error.class == ErrorClass::Invalid
                    || error.class == ErrorClass::Credentials && self.machine.is_gone() =>
            {
                self.announce(Severity::Warning, "FailedDelete", &error.message)
            }
            outcome => outcome?,
        }
        (self.memory.detached, self.memory.setback) = (true, None);
        Ok(())
    }

    async fn terminate(&mut self, cloud: &dyn Cloud, vm: &Vm) -> Result<(), CloudError> {
        let state = cloud.terminate(&vm.id()).await?;
        let now = Timestamp::now();
        if self.memory.terminated.is_none() {
            self.announce(Severity::Normal, "Delete", &format!("Terminating the VM {}.", vm.provider_id));
        }
        self.memory.terminated = Some((self.memory.terminated.map_or(now, |(first, _)| first), now));
        self.memory.setback = None;
        self.answered = state.map(|state| Arc::new(Vm { state, ..vm.clone() }));
        Ok(())
    }

    async fn sweep(&mut self, cloud: &dyn Cloud, id: Option<&str>) -> Result<(), CloudError> {
        cloud.sweep(&self.spec.value, &self.owner(), id).await?;
        (self.memory.swept, self.memory.setback) = (true, None);
        Ok(())
    }

    /// Calls to a cloud do not pass the API client's gate.
    fn must_lead(&self) -> Result<(), CloudError> {
        let doubt =
            || CloudError::new(ErrorClass::Transient, "cannot act while the leader's Lease is in doubt");
        self.controller.context.runtime.may_act().then_some(()).ok_or_else(doubt)
    }
}
