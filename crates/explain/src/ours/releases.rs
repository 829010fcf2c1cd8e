//! The finding about the ClusterVersion, from its status and the controller's record.

use boatswain_api::{
    Blocker, ObjectRef, Reason,
    names::BUDGET_CONFIG_MAP,
    releases::{ClusterVersion, Record, names},
};
use boatswain_nodes::pause::paused;

use super::{about, installation, is_recent};
use crate::{Finding, WhyError, snapshot::Snapshot};

const COMPONENT: &str = "releases";

/// OpenShift's own operator may be in charge of a ClusterVersion. One that it never answered is meant for us.
pub(super) fn are_in_use(snapshot: &Snapshot) -> bool {
    let is_ours =
        |version: &ClusterVersion| version.status.is_none() || !snapshot.release_record.objects.is_empty();
    snapshot.versions.get(names::VERSION).is_some_and(is_ours)
}

pub(super) fn all(snapshot: &Snapshot) -> Vec<Finding> {
    let malformed = snapshot.versions.malformed.iter().map(super::malformed::<ClusterVersion>);
    let version = snapshot.versions.get(names::VERSION).filter(|_| are_in_use(snapshot));
    // What was skipped or left is for whoever asks about the release.
    let found = version.map(|version| Finding {
        notes: under_way(version).into_iter().collect(),
        ..finding(snapshot, version)
    });
    malformed.chain(found).collect()
}

pub(super) fn about_one(snapshot: &Snapshot, object: &ObjectRef) -> Result<Vec<Finding>, WhyError> {
    if snapshot.versions.access == crate::snapshot::Access::NotServed {
        return Err(WhyError::NotFound(object.clone()));
    }
    about(snapshot, &snapshot.versions, object, |version| {
        (
            finding(snapshot, version),
            installation::controller(snapshot, &[COMPONENT])
                .filter(|_| are_in_use(snapshot))
                .into_iter()
                .collect(),
        )
    })
}

fn under_way(version: &ClusterVersion) -> Option<String> {
    Some(format!("{}.", version.condition("Progressing").filter(|it| it.is_true())?.message))
}

fn finding(snapshot: &Snapshot, version: &ClusterVersion) -> Finding {
    let subject = ObjectRef::of(version);
    let record = snapshot
        .release_record
        .get(names::RECORD_CONFIG_MAP)
        .and_then(|stored| Record::of(stored).ok())
        .unwrap_or_default();
    let state = match (version.history().first(), version.completed()) {
        (None, _) => "Pending".to_owned(),
        (Some(head), _) if head.is_completed() => format!("At {}", head.version),
        (Some(head), None) => format!("Installing {}", head.version),
        (Some(head), Some(_)) => format!("Moving to {}", head.version),
    };
    let fetching = version
        .condition("ReleaseAccepted")
        .filter(|it| !it.is_true() && !it.is_false())
        .map(|it| it.message.clone());
    let obstacles =
        version.condition("Upgradeable").filter(|it| it.is_false() && it.reason != "ClusterVersionUpdating");
    let obstacles = obstacles.map(|it| format!("A higher minor version would be refused. {}", it.message));
    let pause = paused(version)
        .or_else(|| paused(snapshot.budget.get(BUDGET_CONFIG_MAP)?).filter(|_| under_way(version).is_some()));
    let changed =
        version.metadata.managed_fields.iter().flatten().filter_map(|entry| entry.time.as_ref()).max();
    let outdated = (!version.is_observed() && !is_recent(changed, snapshot.now)).then(|| {
        let remedy = installation::overdue_remedy(snapshot, COMPONENT);
        Blocker::new(
            Reason::StatusOutdated,
            subject.clone(),
            "No controller has answered its present spec.",
            remedy,
        )
    });
    Finding::new(&subject, &state)
        .noting(under_way(version).into_iter().chain(fetching).chain(obstacles).chain(record.notes))
        .blocked_by(pause.into_iter().chain(outdated).chain(record.blockers))
}
