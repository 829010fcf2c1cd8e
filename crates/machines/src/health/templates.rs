//! What one check knows of its remediation template, and says of it in its conditions.

use std::{collections::HashMap, time::Duration};

use boatswain_api::{
    Blocker,
    machines::{Conditions, Machine, MachineHealthCheck, Truth},
    selector,
};
use boatswain_runtime::ApiError;
use jiff::Timestamp;
use kube::{ResourceExt, core::SelectorExt};
use tokio::time::Instant;

use super::{
    request::{self, Template, Trouble},
    rules::TemplateRef,
    ticket::{Ticket, handed_over},
};
use crate::context::Context;

const TEMPLATE_AVAILABLE: &str = "ExternalRemediationTemplateAvailable";
const REQUEST_AVAILABLE: &str = "ExternalRemediationRequestAvailable";
/// No watch announces a new kind, template or permission.
const RECHECK: Duration = Duration::from_secs(5);
/// Nor does one announce that a request was deleted while its Machine is still unhealthy.
const REQUEST_LIFETIME: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct TemplateState {
    found: Option<Template>,
    unavailable: Option<(Blocker, Instant)>,
    /// How the last attempt to make a request went.
    last_request: Option<Result<(), Blocker>>,
    /// By the Machine's UID: until when its request is not tried again, and why it failed if it did.
    attempts: HashMap<String, (Instant, Option<Blocker>)>,
}

impl TemplateState {
    pub(super) fn template(&self) -> Option<&Template> {
        self.found.as_ref()
    }

    /// Looks for the template, unless it is known or was just looked for.
    pub(super) async fn prepare(
        &mut self,
        context: &Context,
        check: &MachineHealthCheck,
        given: &TemplateRef,
    ) -> Result<(), ApiError> {
        self.attempts.retain(|_, (until, _)| Instant::now() < *until);
        if self.found.is_some() || self.unavailable.as_ref().is_some_and(|(_, until)| Instant::now() < *until)
        {
            return Ok(());
        }
        match find(context, check, given).await {
            Ok(template) => (self.found, self.unavailable) = (template, None),
            Err(Trouble::Blocked(blocker)) => self.lost(blocker),
            Err(Trouble::Failed(error)) => return Err(error),
        }
        Ok(())
    }

    pub(super) fn lost(&mut self, blocker: Blocker) {
        (self.found, self.unavailable) = (None, Some((blocker, Instant::now() + RECHECK)));
    }

    pub(super) fn was_just_tried(&self, machine: &Machine) -> bool {
        machine.metadata.uid.as_ref().is_some_and(|uid| self.attempts.contains_key(uid))
    }

    pub(super) fn tried(&mut self, machine: &Machine, outcome: Result<(), Blocker>) {
        let until = Instant::now() + if outcome.is_ok() { REQUEST_LIFETIME } else { RECHECK };
        self.attempts.insert(machine.uid().unwrap_or_default(), (until, outcome.clone().err()));
        self.last_request = Some(outcome);
    }

    pub(super) fn withdrawn(&mut self, machine: &Machine) {
        self.attempts.remove(&machine.uid().unwrap_or_default());
    }

    pub(super) fn blockers(&self) -> Vec<Blocker> {
        let mut refusals: Vec<Blocker> = self.attempts.values().filter_map(|(_, why)| why.clone()).collect();
        refusals.sort_by(|a, b| a.message.cmp(&b.message));
        self.unavailable.iter().map(|(blocker, _)| blocker.clone()).chain(refusals).collect()
    }

    /// When there is something to look at again.
    pub(super) fn due(&self) -> Option<Duration> {
        let unknown = (self.found.is_none() && self.unavailable.is_none()).then(|| Instant::now() + RECHECK);
        let times = self.attempts.values().map(|(until, _)| *until);
        let first = times.chain(self.unavailable.iter().map(|(_, until)| *until)).chain(unknown).min()?;
        Some(first.saturating_duration_since(Instant::now()))
    }

    /// What this process has not found out yet stays as an earlier one stored it.
    pub(super) fn describe(&self, conditions: &mut Conditions, now: Timestamp) {
        if let Some((blocker, _)) = &self.unavailable {
            let reason = "ExternalRemediationTemplateNotFound";
            conditions.set(TEMPLATE_AVAILABLE, Truth::False, reason, &blocker.message, now);
        } else if self.found.is_some() {
            conditions.set(TEMPLATE_AVAILABLE, Truth::True, "", "", now);
        }
        match &self.last_request {
            Some(Err(blocker)) => {
                let reason = "ExternalRemediationRequestCreationFailed";
                conditions.set(REQUEST_AVAILABLE, Truth::False, reason, &blocker.message, now);
            }
            Some(Ok(())) => conditions.set(REQUEST_AVAILABLE, Truth::True, "", "", now),
            None => {}
        }
    }
}

/// For a check without a template.
pub(super) fn remove_conditions(conditions: &mut Conditions) {
    [TEMPLATE_AVAILABLE, REQUEST_AVAILABLE].iter().for_each(|kind| conditions.remove(kind));
}

/// Also takes over the requests that OpenShift's controller left, by giving their Machines a ticket.
/// Gives nothing if that must be repeated.
async fn find(
    context: &Context,
    check: &MachineHealthCheck,
    given: &TemplateRef,
) -> Result<Option<Template>, Trouble> {
    let namespace = check.namespace().unwrap_or_default();
    let template = Template::find(context, &namespace, given).await?;
    template.read(context).await?;
    let ticket = Ticket::new(check.name_any(), &template.requests);
    let selector = selector::parse(&check.spec.selector).ok();
    for request in template.standing_requests(context).await? {
        let inherited =
            context.machines.get(&format!("{namespace}/{}", request.name_any())).filter(|machine| {
                request::is_for(&request, machine)
                    && handed_over(machine).is_none()
                    && selector.as_ref().is_some_and(|selector| selector.matches(machine.labels()))
            });
        if let Some(machine) = inherited.filter(|_| !context.runtime.dry_run())
            && !request::set_ticket(context, &machine, Some(&ticket)).await.map_err(Trouble::Failed)?
        {
            return Ok(None);
        }
    }
    Ok(Some(template))
}
