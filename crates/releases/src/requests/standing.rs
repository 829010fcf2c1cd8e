//! How a request for a release stands, for whoever waits on it.

use boatswain_api::{
    Reason,
    releases::{ClusterVersion, Record},
};
use boatswain_runtime::ApiError;
use kube::Client;
use serde::Serialize;

use super::{cluster_version, record};

/// These do not pass by waiting.
const NEEDS_A_PERSON: [Reason; 3] = [Reason::ManifestInvalid, Reason::ImmutableField, Reason::WorkloadFailed];

/// What has come of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    /// It is stored, or under way.
    Requested,
    /// The cluster is at that release.
    Completed,
    /// The release was not accepted.
    Refused,
    /// It waits for a person.
    Blocked,
    /// Another target has been set.
    Superseded,
    /// Whoever waited has stopped.
    TimedOut,
}

/// What is known of a request.
pub struct Standing {
    /// What has come of it.
    pub outcome: Outcome,
    /// As it is now.
    pub version: ClusterVersion,
    /// The controller's blockers and notes.
    pub record: Record,
}

impl Standing {
    /// How the target of `requested` stands now, unless the ClusterVersion is gone.
    pub async fn read(client: &Client, requested: &ClusterVersion) -> Result<Option<Self>, ApiError> {
        // The record is written first, so read in this order it is at least as new as the status.
        let (version, record) = (cluster_version(client).await?, record(client).await?);
        Ok(version.map(|version| Self::of(requested, version, record)))
    }

    fn of(requested: &ClusterVersion, version: ClusterVersion, record: Record) -> Self {
        let (accepted, head) = (version.condition("ReleaseAccepted"), version.history().first());
        let pass = head.and_then(|head| record.pass_of(head));
        let outcome = if !is_same_target(&version, requested) {
            Outcome::Superseded
        } else if !version.is_observed() {
            Outcome::Requested
        } else if accepted.is_some_and(|it| it.is_false()) || version.condition("Invalid").is_some() {
            Outcome::Refused
        } else if !accepted.is_some_and(|it| it.is_true()) {
            Outcome::Requested
        } else if head.is_some_and(|head| head.is_completed()) && pass.is_some_and(|pass| pass.pruned) {
            Outcome::Completed
        } else if pass.is_some_and(|pass| !pass.finished)
            && record.blockers.iter().any(|it| NEEDS_A_PERSON.contains(&it.reason))
        {
            Outcome::Blocked
        } else {
            Outcome::Requested
        };
        Self { outcome, version, record }
    }
}

/// A second `apply` of the same release may add its version.
fn is_same_target(now: &ClusterVersion, requested: &ClusterVersion) -> bool {
    now.spec.desired_update.as_ref().zip(requested.spec.desired_update.as_ref()).is_some_and(
        |(now, requested)| {
            now.image == requested.image && (requested.version.is_empty() || now.version == requested.version)
        },
    )
}
