//! Carries out a plan's actions.

use std::time::Duration;

use boatswain_api::{Blocker, Halt, HostProfile, ObjectRef, Reason, UpgradeStep, names};
use boatswain_nodes::Drain;
use boatswain_runtime::{ApiError, ApiResultExt, Severity, delete_exactly, set_finalizer};
use k8s_openapi::api::core::v1::Node;
use kube::{
    Api, Resource, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::json;
use tokio::time::Instant;

use crate::{
    change::Change,
    plan::{Action, halt_blocker},
    reconcile::Pass,
    token::{self, Token},
};

/// The wait is bounded because a DaemonSet's pod stays, and may hold a volume for ever.
const VOLUME_PATIENCE: Duration = Duration::from_secs(120);

/// Then the machine is asked again whether it has rebooted.
const HANG_UP_PATIENCE: Duration = Duration::from_secs(20);

/// What an action means for the rest of its step.
pub(crate) enum Outcome {
    Done,
    /// The step's premise no longer holds.
    PlanAgain,
    /// The machine hung up, as was to be expected. The same step may be needed again.
    Interrupted,
    Stopped {
        blockers: Vec<Blocker>,
        retry_after: Option<Duration>,
    },
}

impl From<Option<Blocker>> for Outcome {
    fn from(blocker: Option<Blocker>) -> Self {
        blocker.map_or(Self::Done, |blocker| Self::Stopped { blockers: vec![blocker], retry_after: None })
    }
}

impl Pass<'_> {
    pub(crate) async fn act(&mut self, action: Action) -> Result<Outcome, ApiError> {
        let context = self.context;
        let client = context.runtime.client();
        let nodes = Api::<Node>::all(client.clone());
        let reference = ObjectRef::of(&self.host);
        self.acted = true;
        match (action, self.node.clone()) {
            (Action::SetFinalizer(present), _) => {
                set_finalizer(&Api::all(client), &mut self.host, names::HOST_FINALIZER, present).await?;
            }
            (Action::Record(status), _) => self.store(*status, Vec::new()).await?,
            (Action::Apply(changes), _) => return Ok(self.apply(&changes).await),
            (Action::CreateToken, _) => self.create_token().await?,
            (Action::AwaitReboot, _) => return Ok(self.await_reboot().await),
            (Action::CheckToken(record), _) => {
                let bearer = match self.bearer().await {
                    Ok(bearer) => bearer,
                    Err(blocker) => return Ok(Some(blocker).into()),
                };
                return Ok(token::check(context, &record, bearer, &reference).await?.into());
            }
            (Action::DeleteToken(record), _) => {
                // First, so that a delete whose answer is lost cannot leave a dead token in use.
                self.memory.token = Token::generate();
                boatswain_nodes::bootstrap::delete_token(client, &record).await?;
            }
            (Action::ReleaseBudget, _) => {
                context.budget.release(&self.us.host).await?;
                self.released = true;
            }
            (Action::CheckRollout(rollout), _) => return Ok(self.check_rollout(&rollout).await?.into()),
            (Action::HaltRollout(halt), _) => self.halt_rollout(&halt).await?,
            (Action::Announce { reason, message, warning: true }, _) => {
                context
                    .runtime
                    .event_now(self.host.object_ref(&()), Severity::Warning, reason, &message)
                    .await?;
            }
            (Action::Announce { reason, message, warning: false }, _) => {
                context.runtime.event(self.host.object_ref(&()), Severity::Normal, reason, &message);
            }
            (Action::MarkNode(patch), Some(node)) => {
                let name = node.name_any();
                let patched = nodes.patch(&name, &PatchParams::default(), &Patch::Merge(patch)).await;
                patched.during(|| format!("label and taint Node/{name}"))?;
            }
            (Action::ClaimBudget, Some(node)) => return self.claim_budget(&node).await,
            (Action::Drain, Some(node)) => {
                if let Drain::Waiting { blockers, retry_after } = context.drainer.drain(&node).await? {
                    return Ok(Outcome::Stopped { blockers, retry_after });
                }
            }
            (Action::AwaitVolumes, Some(node)) => return Ok(self.await_volumes(&node)),
            (Action::Uncordon, Some(node)) => context.drainer.uncordon(&node).await?,
            (Action::DeleteNode { uid }, Some(node)) => {
                delete_exactly(&nodes, &node.name_any(), &uid).await?
            }
            // What remains acts on the Node, and there is none.
            (_, None) => {}
        }
        Ok(Outcome::Done)
    }

    async fn apply(&mut self, changes: &[Change]) -> Outcome {
        // SSH does not pass the API client's gate.
        if !self.context.runtime.may_act() {
            return Outcome::Stopped { blockers: Vec::new(), retry_after: Some(Duration::from_secs(1)) };
        }
        let Err(blocker) = self.command(changes).await else { return Outcome::Done };
        if self.was_cut_as_expected() {
            // A cleaning first looks at the ledger and at its task's result, so it needs no probe before it.
            while changes == [Change::Clean] && self.was_cut_as_expected() && self.context.runtime.may_act() {
                if self.command(changes).await.is_ok() {
                    return Outcome::Done;
                }
            }
            return Outcome::Interrupted;
        }
        let upgrade = self.host.status.as_ref().and_then(|status| status.upgrade.as_ref());
        // A lost connection is no verdict on the new files. A failed step is.
        if blocker.reason == Reason::HostCommandFailed
            && upgrade.is_some_and(|upgrade| upgrade.step == UpgradeStep::Switching)
        {
            self.memory.switch_failure = Some(blocker.message);
            return Outcome::PlanAgain;
        }
        Some(blocker).into()
    }

    fn was_cut_as_expected(&self) -> bool {
        self.was_cut && self.memory.outage.expected_since().is_some()
    }

    async fn await_reboot(&mut self) -> Outcome {
        let hung_up = self.machine.hangs_up(HANG_UP_PATIENCE).await;
        self.memory.probe_due = None;
        self.memory.outage.begin();
        if hung_up {
            return Outcome::Interrupted;
        }
        Outcome::Stopped { blockers: Vec::new(), retry_after: Some(Duration::ZERO) }
    }

    /// The kubelet unstages a volume only after its pod is gone, and needs its CSI plugin for that.
    fn await_volumes(&mut self, node: &Node) -> Outcome {
        let in_use = node.status.as_ref().and_then(|status| status.volumes_in_use.as_ref());
        let waited = self.memory.drained_at.get_or_insert_with(Instant::now).elapsed();
        match VOLUME_PATIENCE.checked_sub(waited) {
            Some(left)
                if in_use.is_some_and(|volumes| !volumes.is_empty()) && boatswain_nodes::is_ready(node) =>
            {
                Outcome::Stopped { blockers: Vec::new(), retry_after: Some(left) }
            }
            _ => Outcome::Done,
        }
    }

    async fn create_token(&mut self) -> Result<(), ApiError> {
        let mut status = self.host.status.clone().unwrap_or_default();
        if let Some(record) = &mut status.bootstrap_token {
            let client = self.context.runtime.client();
            record.secret_uid = self.memory.token.create(client, record, &ObjectRef::of(&self.host)).await?;
        }
        let blockers = status.blockers.clone();
        self.store(status, blockers).await
    }

    async fn claim_budget(&mut self, node: &Node) -> Result<Outcome, ApiError> {
        let name = self.host.name_any();
        // In line before asking, so that a release in between still wakes this Host.
        {
            let mut waiting = self.context.waiting_for_budget.lock();
            if !waiting.contains(&name) {
                waiting.push(name.clone());
            }
        }
        self.in_line = true;
        let mut refusal = self.context.budget.claim(&ObjectRef::of(&self.host), &self.us.host, node).await?;
        (self.in_line, self.released) = (refusal.is_some(), false);
        // Naming the holders would rewrite every waiting Host's status at each turn of a rollout.
        if let Some(full) = refusal.as_mut().filter(|blocker| blocker.reason == Reason::DisruptionBudgetFull)
        {
            full.message = "The cluster's disruption budget has no room for this Node yet.".to_owned();
        }
        Ok(refusal.into())
    }

    async fn check_rollout(&self, rollout: &str) -> Result<Option<Blocker>, ApiError> {
        let name = &self.host.spec.profile;
        let profile = Api::<HostProfile>::all(self.context.runtime.client()).get(name).await;
        let halt =
            profile.during(|| format!("read HostProfile/{name}"))?.status.and_then(|status| status.halted);
        Ok(halt.filter(|halt| halt.rollout == rollout).map(|halt| halt_blocker(name, &halt)))
    }

    async fn halt_rollout(&self, halt: &Halt) -> Result<(), ApiError> {
        let name = &self.host.spec.profile;
        let patch = Patch::Merge(json!({ "status": { "halted": halt } }));
        let profiles = Api::<HostProfile>::all(self.context.runtime.client());
        let patched = profiles.patch_status(name, &PatchParams::default(), &patch).await;
        patched.map(drop).during(|| format!("halt the rollout of HostProfile/{name}"))
    }
}
