//! Findings about Hosts and their profiles. The controller has stored most of it in their status.

use boatswain_api::{Blocker, Host, HostPhase, HostProfile, ObjectRef, Reason, names};
use boatswain_nodes::pause::paused;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use super::{installation::overdue_remedy, is_recent};
use crate::{Finding, snapshot::Snapshot};

pub(super) fn finding(host: &Host, snapshot: &Snapshot) -> Finding {
    let status = host.status.clone().unwrap_or_default();
    let finding = Finding::new(&ObjectRef::of(host), &status.phase.unwrap_or(HostPhase::Pending).to_string())
        .noting(status.activity.map(|activity| format!("Under way: {}.", activity.trim_end_matches('.'))))
        .blocked_by(status.blockers)
        .blocked_by(paused(host));
    if status.observed_generation >= host.metadata.generation {
        finding
    } else if is_recent(last_edit(host), snapshot.now) {
        finding.noting(["It was changed a moment ago, and its status has yet to follow.".to_owned()])
    } else {
        finding.blocked_by([Blocker::new(
            Reason::StatusOutdated,
            ObjectRef::of(host),
            "The controller has not answered the latest change to this Host.",
            overdue_remedy(snapshot, "hosts"),
        )])
    }
}

/// A halt that holds no Host back is history: the profile has changed since.
pub(super) fn profile_finding(profile: &HostProfile, hosts: &[Host]) -> Finding {
    let (object, name) = (ObjectRef::of(profile), profile.name_any());
    let statuses =
        hosts.iter().filter(|host| host.spec.profile == name).filter_map(|host| host.status.as_ref());
    let binds = statuses.flat_map(|status| &status.blockers).any(|held| held.reason == Reason::RolloutHalted);
    let halt = profile.status.as_ref().and_then(|status| status.halted.as_ref()).filter(|_| binds);
    let halt = halt.map(|halt| {
        Blocker::new(
            Reason::RolloutHalted,
            ObjectRef::cluster("Host", &halt.host),
            format!("The change failed on Host/{}: {}.", halt.host, halt.message.trim_end_matches('.')),
            format!(
                "Correct the profile, or try it again: `kubectl annotate --overwrite hostprofile {} {}=$(date +%s)`.",
                crate::stock::word(&name),
                names::RETRY_ANNOTATION
            ),
        )
    });
    Finding::new(&object, if halt.is_some() { "Halted" } else { "Active" })
        .blocked_by(halt)
        .blocked_by(paused(profile))
}

pub(crate) fn node_name(host: &Host) -> Option<&str> {
    Some(&host.status.as_ref()?.identity.as_ref()?.node_name)
}

fn last_edit(host: &Host) -> Option<&Time> {
    let edits = host.managed_fields().iter().filter(|entry| entry.subresource.is_none());
    let times = edits.filter_map(|entry| entry.time.as_ref());
    times.chain(&host.metadata.creation_timestamp).chain(&host.metadata.deletion_timestamp).max()
}
