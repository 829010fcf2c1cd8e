//! Remediates Machines, one at a time across all checks, each after a fresh look at it.

use std::sync::Arc;

use boatswain_api::{
    Blocker, Reason,
    machines::{MachineHealthCheck, names},
    text::error_chain,
};
use boatswain_nodes::is_ready;
use boatswain_runtime::{ApiError, Severity};
use kube::{Resource, ResourceExt};
use serde_json::json;

use super::{
    Checks, observe,
    plan::{Case, Plan, Remedy, remedy_for},
    request::{self, Trouble},
    templates::TemplateState,
    ticket::Ticket,
};
use crate::{
    node::is_terminating,
    upkeep::{
        Member,
        live::{self, Premise},
    },
};

/// How one remediation went.
enum Outcome {
    /// Nothing more is to be done now.
    Settled,
    /// Something was no longer as it had been observed.
    Outdated,
    /// The disruption budget, or a pause, refuses it.
    Refused(Blocker),
}

pub(super) struct Actor<'a> {
    pub checks: &'a Checks,
    pub check: &'a MachineHealthCheck,
    pub template: &'a mut TemplateState,
}

impl Actor<'_> {
    /// Adds what refused to the plan's blockers. Returns false if the caches were out of date. One Machine's
    /// error holds back no other.
    pub(super) async fn carry_out(&mut self, plan: &mut Plan) -> Result<bool, ApiError> {
        let template = &self.template;
        plan.remediate.retain(|case| {
            case.remedy != Remedy::Request
                || (template.template().is_some() && !template.was_just_tried(&case.member.machine))
        });
        if plan.remediate.is_empty() && plan.withdraw.is_empty() {
            return Ok(true);
        }
        let fresh = live::refresh(&self.checks.context, self.check).await?;
        let Some(fresh) = fresh.filter(|fresh| fresh.spec == self.check.spec) else { return Ok(false) };
        let mut outcomes = Vec::new();
        for member in &plan.withdraw {
            outcomes.push(self.withdraw(member).await);
        }
        let mut budget_is_full = false;
        for case in &plan.remediate {
            if budget_is_full && case.member.node.as_deref().is_some_and(is_ready) && !is_doomed(case) {
                continue;
            }
            let outcome = self.remediate(&fresh, case).await;
            if let Ok(Outcome::Refused(blocker)) = &outcome {
                budget_is_full |= blocker.reason == Reason::DisruptionBudgetFull;
                plan.blockers.push(blocker.clone());
            }
            outcomes.push(outcome);
        }
        outcomes.into_iter().try_fold(true, |all, outcome| Ok(!matches!(outcome?, Outcome::Outdated) && all))
    }

    async fn withdraw(&mut self, member: &Member) -> Result<Outcome, ApiError> {
        let _turn = self.checks.turn.lock().await;
        let context = &self.checks.context;
        // An older copy of the Machine may show the ticket of an earlier remediation.
        let fresh = live::refresh(context, member.machine.as_ref()).await?;
        if fresh.is_none_or(|fresh| fresh.resource_version() != member.machine.resource_version()) {
            return Ok(Outcome::Outdated);
        }
        self.template.withdrawn(&member.machine);
        if !request::withdraw(context, &member.machine).await? {
            return Ok(Outcome::Outdated);
        }
        self.event(member, Severity::Normal, "ExternalRemediationEnded", "withdrew its remediation request");
        Ok(Outcome::Settled)
    }

    async fn remediate(&mut self, check: &MachineHealthCheck, case: &Case) -> Result<Outcome, ApiError> {
        let _turn = self.checks.turn.lock().await;
        let Some(member) = self.confirm(check, case).await? else { return Ok(Outcome::Outdated) };
        let case = &Case { member, remedy: case.remedy, symptom: case.symptom.clone() };
        let (context, machine) = (&self.checks.context, case.member.machine.as_ref());
        if case.remedy == Remedy::Request {
            return self.request(case).await;
        }
        if let Some(blocker) = self.claim(case).await? {
            return Ok(Outcome::Refused(blocker));
        }
        let (done, [success, failure], deed) = if case.remedy == Remedy::Delete {
            let deleted = live::delete(context, machine, Premise::Version).await;
            (deleted, ["MachineDeleted", "MachineDeletionFailed"], "deleted it")
        } else {
            let annotation = json!({ names::EXTERNAL_REMEDIATION_ANNOTATION: "" });
            let annotated = live::patch_metadata(context, machine, "annotations", annotation).await;
            (annotated, ["ExternalAnnotationAdded", "ExternalAnnotationFailed"], "asked Metal3 to repair it")
        };
        match &done {
            Ok(true) => self.succeeded(case, success, deed),
            Ok(false) => {}
            Err(error) => self.event(&case.member, Severity::Warning, failure, &error_chain(error)),
        }
        Ok(if done? { Outcome::Settled } else { Outcome::Outdated })
    }

    /// The Machine and its Node as they are now, if `check` still prescribes the same remedy.
    async fn confirm(&self, check: &MachineHealthCheck, case: &Case) -> Result<Option<Member>, ApiError> {
        let context = &self.checks.context;
        let Some(machine) = live::refresh(context, case.member.machine.as_ref()).await? else {
            return Ok(None);
        };
        let node = live::node_named_by(context, &machine).await?;
        let member = observe::member(Arc::new(machine), node.map(Arc::new));
        let mut control_plane = Vec::new();
        if member.is_control_plane() {
            let all = live::list(context, None).await?.machines.into_iter();
            for peer in
                all.map(|machine| observe::cached_member(context, machine)).filter(Member::is_control_plane)
            {
                let node = live::node_named_by(context, &peer.machine).await?;
                control_plane.push(observe::member(peer.machine, node.map(Arc::new)));
            }
        }
        let remedy = observe::with(self.checks, check, &[], &control_plane, |seen| remedy_for(seen, &member));
        Ok((remedy == Some(case.remedy)).then_some(member))
    }

    /// The Machine's controller claims under the same UID when it drains, so this claim carries over.
    async fn claim(&self, case: &Case) -> Result<Option<Blocker>, ApiError> {
        let Member { machine, node: Some(node) } = &case.member else { return Ok(None) };
        if is_doomed(case) {
            return Ok(None);
        }
        self.checks
            .context
            .budget
            .claim(&case.member.reference(), &machine.uid().unwrap_or_default(), node)
            .await
    }

    async fn request(&mut self, case: &Case) -> Result<Outcome, ApiError> {
        let (context, machine) = (&self.checks.context, case.member.machine.as_ref());
        let Some(template) = self.template.template() else { return Ok(Outcome::Settled) };
        let ticket = Ticket::new(self.check.name_any(), &template.requests);
        let held = Ticket::of(machine);
        if held.as_ref().is_some_and(|held| *held != ticket) {
            return request::withdraw(context, machine).await.map(|_| Outcome::Outdated);
        }
        let request = match template.read(context).await {
            Ok(model) => template.request(model, machine),
            Err(Trouble::Failed(error)) => return Err(error),
            Err(Trouble::Blocked(blocker)) => {
                self.template.lost(blocker);
                return Ok(Outcome::Settled);
            }
        };
        // A request that would be refused must not hold the budget, nor the control plane's turn.
        let mut made = template.submit(context, &request, true).await;
        if let Ok(is_missing) = made {
            if let Some(blocker) = self.claim(case).await? {
                return Ok(Outcome::Refused(blocker));
            }
            if held.is_none() && !request::set_ticket(context, machine, Some(&ticket)).await? {
                return Ok(Outcome::Outdated);
            }
            if is_missing {
                made = template.submit(context, &request, false).await;
            }
        }
        self.note_request(case, made, &ticket.kind).map(|()| Outcome::Settled)
    }

    fn note_request(&mut self, case: &Case, made: Result<bool, Trouble>, kind: &str) -> Result<(), ApiError> {
        if matches!(made, Ok(true)) {
            self.succeeded(case, "ExternalRemediationRequested", &format!("created a {kind} for it"));
        }
        match made {
            Ok(_) => self.template.tried(&case.member.machine, Ok(())),
            Err(Trouble::Blocked(blocker)) => self.template.tried(&case.member.machine, Err(blocker)),
            Err(Trouble::Failed(error)) => return Err(error),
        }
        Ok(())
    }

    fn succeeded(&self, case: &Case, reason: &str, deed: &str) {
        self.checks.count_success(self.check);
        self.event(&case.member, Severity::Normal, reason, &format!("{deed}, because it {}", case.symptom));
    }

    fn event(&self, member: &Member, severity: Severity, reason: &str, deed: &str) {
        let message = format!("Machine {}: the check {} {deed}.", member.name(), self.check.name_any());
        self.checks.context.runtime.event(member.machine.object_ref(&()), severity, reason, &message);
    }
}

/// What a dry run says that it would do.
pub(super) fn describe(plan: &Plan) -> Vec<String> {
    let withdrawals =
        plan.withdraw.iter().map(|m| format!("withdraw the remediation of Machine {}", m.name()));
    let remedies = plan.remediate.iter().map(|Case { member, remedy, symptom }| {
        let verb = match remedy {
            Remedy::Delete => "delete",
            Remedy::Annotate => "ask Metal3 to repair",
            Remedy::Request => "request the remediation of",
        };
        format!("{verb} Machine {}, which {symptom}", member.name())
    });
    withdrawals.chain(remedies).collect()
}

/// The cloud is taking the VM back, so that disruption is not boatswain's.
fn is_doomed(case: &Case) -> bool {
    case.remedy == Remedy::Delete && case.member.node.as_deref().is_some_and(is_terminating)
}
