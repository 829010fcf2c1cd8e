//! A Host's conditions, derived from its phase, its blockers and its Node.

use boatswain_api::{Blocker, HostPhase, HostStatus, set_condition};
use jiff::Timestamp;

pub(crate) fn conclude(status: &mut HostStatus, blockers: Vec<Blocker>, node_ready: bool, now: Timestamp) {
    let phase = status.phase.unwrap_or(HostPhase::Pending);
    let (ready, reason) = match phase {
        HostPhase::Joined if node_ready => (true, "NodeReady".to_owned()),
        HostPhase::Joined => (false, "NodeNotReady".to_owned()),
        other => (false, other.to_string()),
    };
    set_condition(&mut status.conditions, "Ready", ready, &reason, "", now);
    match blockers.first() {
        Some(first) => set_condition(
            &mut status.conditions,
            "Blocked",
            true,
            &first.reason.to_string(),
            &first.message,
            now,
        ),
        None => set_condition(&mut status.conditions, "Blocked", false, "NotBlocked", "", now),
    }
    status.blockers = blockers;
}
