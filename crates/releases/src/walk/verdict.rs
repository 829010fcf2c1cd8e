//! How one step stands: what it needs, whether the walk may go past it, and what to tell a person.

use std::time::Duration;

use boatswain_api::{Blocker, Reason};
use boatswain_manifests::{
    Manifest,
    apply::{Failure, Fit},
    live::{Health, PodTrouble},
};

use super::{
    Gravity, Trouble,
    sight::{Seen, Sight},
};
use crate::{
    gate::Finding,
    selection::{Role, Step},
};

const AT_ONCE: Gravity = Gravity::FailingAfter(Duration::ZERO);
const DISCOVERY_PATIENCE: Duration = Duration::from_secs(60);
/// Operators are often degraded for a while, as their operands roll.
const DEGRADED_PATIENCE: Duration = Duration::from_secs(40 * 60);
const UPDATING_PATIENCE: Duration = Duration::from_secs(30 * 60);
/// It reboots every node.
const MACHINE_CONFIG_PATIENCE: Duration = Duration::from_secs(90 * 60);

/// A write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Apply,
    /// The same, without a look first.
    ApplyOutdated,
    Create,
    Announce,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Installing,
    Updating,
    /// The walk has come to its end.
    Keeping,
}

pub(super) struct Situation<'a> {
    pub(super) step: &'a Step,
    pub(super) seen: &'a Seen,
    pub(super) phase: Phase,
    pub(super) is_passed: bool,
    /// Whether an earlier step brings its CRD.
    pub(super) is_provided: bool,
    pub(super) pod: Option<&'a PodTrouble>,
}

#[derive(Debug, Default)]
pub(super) struct Verdict {
    pub(super) action: Option<Action>,
    pub(super) lets_pass: bool,
    pub(super) trouble: Option<Trouble>,
}

impl Verdict {
    fn pass() -> Self {
        Self { lets_pass: true, ..Self::default() }
    }

    fn act(action: Action) -> Self {
        Self { action: Some(action), ..Self::default() }
    }

    fn held(trouble: Trouble) -> Self {
        Self { trouble: Some(trouble), ..Self::default() }
    }
}

impl Situation<'_> {
    pub(super) fn verdict(&self) -> Verdict {
        let manifest = &self.step.manifest;
        let deletes = self.phase == Phase::Updating && !self.is_passed;
        match (self.step.role, self.seen) {
            (_, Seen::Unknown) => Verdict::default(),
            (Role::Delete, Seen::Present(sight)) if deletes && !sight.is_terminating => {
                Verdict::act(Action::Delete)
            }
            (Role::Delete, _) => Verdict::pass(),
            (_, Seen::NotServed) if self.is_provided => Verdict::held(Trouble {
                gravity: Gravity::FailingAfter(DISCOVERY_PATIENCE),
                ..of_failure(&Failure::KindMissing, manifest)
            }),
            (_, Seen::NotServed) if self.step.is_optional => Verdict::pass(),
            (_, Seen::NotServed) => Verdict::held(of_failure(&Failure::KindMissing, manifest)),
            (Role::Gate, Seen::Absent) => self.gate(Finding::NotAvailable, "does not exist"),
            (Role::Gate, Seen::Present(sight)) => {
                sight.finding.as_ref().map_or_else(Verdict::pass, |(finding, told)| self.gate(*finding, told))
            }
            (Role::Announce, Seen::Present(sight)) if sight.fit == Fit::Current => Verdict::pass(),
            (Role::Announce, _) => Verdict::act(Action::Announce),
            (Role::CreateOnly, Seen::Absent) => Verdict::act(Action::Create),
            (Role::CreateOnly, Seen::Present(_)) => Verdict::pass(),
            // A Job runs once for each release, though its time to live may remove it.
            (Role::Apply, Seen::Absent) if (self.is_passed || self.step.has_run) && self.step.is_job() => {
                Verdict::pass()
            }
            (Role::Apply, Seen::Absent) => Verdict::act(Action::Apply),
            (Role::Apply, Seen::Present(sight)) => self.applied(sight),
        }
    }

    fn applied(&self, sight: &Sight) -> Verdict {
        let Manifest { id, .. } = &self.step.manifest;
        let (told, reason, gravity) = match (sight.fit, &sight.health) {
            _ if sight.is_terminating => {
                return Verdict::held(of_failure(&Failure::Terminating, &self.step.manifest));
            }
            (Fit::Outdated, _) => return Verdict::act(Action::ApplyOutdated),
            (Fit::Drifted | Fit::Inherited, _) => return Verdict::act(Action::Apply),
            (Fit::Current, Health::Ready) => return Verdict::pass(),
            (Fit::Current, _) if self.phase == Phase::Installing => return Verdict::pass(),
            (Fit::Current, Health::Waiting(told)) if self.pod.is_some_and(|pod| pod.is_fault) => {
                (told, "", Gravity::Notable)
            }
            (Fit::Current, Health::Waiting(_)) if self.is_passed => return Verdict::pass(),
            (Fit::Current, Health::Waiting(told)) => (told, "", Gravity::Usual),
            (Fit::Current, Health::Stalled(told)) => (told, "WorkloadNotProgressing", AT_ONCE),
            (Fit::Current, Health::Down(told)) => (told, "WorkloadNotAvailable", AT_ONCE),
        };
        let (about_pod, mut remedy) = match self.pod {
            Some(PodTrouble { pod, cause, .. }) => (
                format!(" Pod/{}/{pod} {}.", id.namespace, cause.trim_end_matches('.')),
                format!("See `kubectl -n {} describe pod {pod}`.", id.namespace),
            ),
            None => (String::new(), format!("See `{}`.", id.kubectl("describe"))),
        };
        if gravity == AT_ONCE && self.step.is_job() && !self.is_passed {
            remedy += " Delete the Job to run it again.";
        } else if gravity != Gravity::Usual && !self.is_passed {
            remedy += " To go back, run `boatswain release rollback`.";
        }
        let message = format!("{id}: {}.{about_pod}", told.trim_end_matches('.'));
        let kind = if gravity == AT_ONCE { Reason::WorkloadFailed } else { Reason::RolloutIncomplete };
        Verdict::held(Trouble {
            blocker: Blocker::new(kind, id.reference(), message, remedy),
            reason: reason.to_owned(),
            gravity,
        })
    }

    fn gate(&self, finding: Finding, told: &str) -> Verdict {
        let id = &self.step.manifest.id;
        let patience = if id.name == "machine-config" { MACHINE_CONFIG_PATIENCE } else { UPDATING_PATIENCE };
        let gravity = match (finding, self.phase) {
            (Finding::NoVersions | Finding::NotAvailable, _) | (Finding::Degraded, Phase::Keeping) => AT_ONCE,
            (Finding::Degraded, Phase::Installing) | (Finding::Updating, Phase::Keeping) => Gravity::Notable,
            (Finding::Degraded, Phase::Updating) => Gravity::FailingAfter(DEGRADED_PATIENCE),
            (Finding::Updating, Phase::Updating) => Gravity::SlowAfter(patience),
            (Finding::Updating, Phase::Installing) => return Verdict::pass(),
        };
        let remedy = match finding {
            Finding::NoVersions => format!("Add status.versions to {}.", self.step.manifest.origin),
            _ => format!("See `{}`, and its operator's pods.", id.kubectl("describe")),
        };
        let blocker = Blocker::new(
            Reason::OperatorNotReady,
            id.reference(),
            format!("{id} {}.", told.trim_end_matches('.')),
            remedy,
        );
        let trouble = Trouble { blocker, reason: format!("ClusterOperator{}", finding.word()), gravity };
        Verdict { lets_pass: gravity == Gravity::Notable, ..Verdict::held(trouble) }
    }
}

pub(super) fn of_failure(failure: &Failure, manifest: &Manifest) -> Trouble {
    let cause = match failure {
        Failure::KindMissing => "ResourceTypeMissing",
        Failure::NamespaceMissing => "ResourceNotFound",
        Failure::Invalid(_) | Failure::Immutable { .. } => "ResourceInvalid",
        Failure::Terminating => "ResourceConflict",
        Failure::Api(error) => match error.code() {
            Some(401) => "ClusterUnauthorized",
            Some(403) => "ResourceForbidden",
            Some(409) => "ResourceConflict",
            Some(429) => "ClusterOverloaded",
            Some(500) => "ClusterError",
            None | Some(502..=504) => "ClusterDown",
            Some(_) => "Failed",
        },
    };
    Trouble { blocker: failure.blocker(manifest), reason: format!("UpdatePayload{cause}"), gravity: AT_ONCE }
}

pub(super) fn of_contest(manifest: &Manifest, rival: Option<&str>) -> Trouble {
    let (id, rival) = (&manifest.id, rival.unwrap_or("Something"));
    let message = format!("{rival} keeps changing or deleting {id}, so it is restored less and less often.");
    let remedy = "Stop that writer, take the field out of the manifest, or make the object unmanaged in spec.overrides.";
    let blocker = Blocker::new(Reason::DriftContested, id.reference(), message, remedy);
    Trouble { blocker, reason: String::new(), gravity: Gravity::Notable }
}
