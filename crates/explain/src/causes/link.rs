//! One step from a symptom toward its cause.

use boatswain_api::{Blocker, ObjectRef, Reason};

/// These hold an object back in their own way, and explain nothing else about it.
const BYSTANDERS: [Reason; 8] = [
    Reason::Paused,
    Reason::StrayVm,
    Reason::NodeAtRisk,
    Reason::NodeCordoned,
    Reason::NodePressure,
    Reason::UpdatesUnavailable,
    Reason::UpgradeHeld,
    Reason::UpstreamRunning,
];

/// What holds `subject` back, and where the cause of that may be.
#[derive(Clone, Debug)]
pub(crate) struct Link {
    pub(crate) subject: ObjectRef,
    pub(crate) blocker: Blocker,
    pub(super) suspects: Vec<Suspect>,
    pub(super) evidence: Vec<String>,
    /// It is work under way, unless a suspect is in trouble.
    pub(super) needs_cause: bool,
    /// It is harmless, unless something waits on it.
    pub(super) needs_victim: bool,
    /// Links of one reason and one likeness are one cause.
    pub(super) likeness: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Suspect {
    pub(super) object: ObjectRef,
    /// Empty for any.
    reasons: &'static [Reason],
    /// Of its blockers with this reason, only the one with this message counts.
    only: Option<(Reason, String)>,
}

impl Suspect {
    pub(crate) fn all(objects: impl IntoIterator<Item = ObjectRef>, reasons: &'static [Reason]) -> Vec<Self> {
        objects.into_iter().map(|object| Self { object, reasons, only: None }).collect()
    }

    pub(crate) fn narrowed_to(self, reason: Reason, message: String) -> Self {
        Self { only: Some((reason, message)), ..self }
    }

    pub(super) fn is_guilty_of(&self, Blocker { reason, message, .. }: &Blocker) -> bool {
        if self.only.as_ref().is_some_and(|only| only.0 == *reason && only.1 != *message) {
            return false;
        }
        if self.reasons.is_empty() { !BYSTANDERS.contains(reason) } else { self.reasons.contains(reason) }
    }
}

impl Link {
    pub(crate) fn new(
        subject: &ObjectRef,
        reason: Reason,
        message: impl AsRef<str>,
        remedy: impl AsRef<str>,
    ) -> Self {
        Self::of(subject, Blocker::new(reason, subject.clone(), message, remedy))
    }

    pub(crate) fn of(subject: &ObjectRef, blocker: Blocker) -> Self {
        let (suspects, evidence) = (Vec::new(), Vec::new());
        Self {
            subject: subject.clone(),
            blocker,
            suspects,
            evidence,
            needs_cause: false,
            needs_victim: false,
            likeness: None,
        }
    }

    /// Puts the fault with another object than the subject.
    pub(crate) fn blaming(mut self, object: ObjectRef) -> Self {
        self.blocker.object = object;
        self
    }

    /// Any trouble of `objects` may be behind this.
    pub(crate) fn suspecting(self, objects: impl IntoIterator<Item = ObjectRef>) -> Self {
        self.suspecting_of(objects, &[])
    }

    pub(crate) fn suspecting_of(
        self,
        objects: impl IntoIterator<Item = ObjectRef>,
        reasons: &'static [Reason],
    ) -> Self {
        self.with_suspects(Suspect::all(objects, reasons))
    }

    pub(crate) fn with_suspects(mut self, suspects: Vec<Suspect>) -> Self {
        self.suspects.extend(suspects);
        self
    }

    pub(crate) fn with_evidence(mut self, evidence: impl IntoIterator<Item = String>) -> Self {
        self.evidence.extend(evidence);
        self
    }

    pub(crate) fn under_way_if(self, needs_cause: bool) -> Self {
        Self { needs_cause, ..self }
    }

    pub(crate) fn harmless_if(self, needs_victim: bool) -> Self {
        Self { needs_victim, ..self }
    }

    pub(crate) fn like(self, likeness: impl ToString) -> Self {
        Self { likeness: Some(likeness.to_string()), ..self }
    }
}
