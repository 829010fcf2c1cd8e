//! Keeps a list of status conditions, with their times as the API server stores them.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

/// Sets one condition. Its transition time moves only when its status does, so that setting the same
/// thing again changes nothing.
pub fn set_condition(
    conditions: &mut Vec<Condition>,
    kind: &str,
    holds: bool,
    reason: &str,
    message: &str,
    now: Timestamp,
) {
    let mut condition = Condition {
        type_: kind.to_owned(),
        status: if holds { "True" } else { "False" }.to_owned(),
        reason: reason.to_owned(),
        message: message.to_owned(),
        last_transition_time: stored_time(now),
        observed_generation: None,
    };
    let Some(existing) = conditions.iter_mut().find(|existing| existing.type_ == kind) else {
        conditions.push(condition);
        return;
    };
    if existing.status == condition.status {
        condition.last_transition_time = existing.last_transition_time.clone();
    }
    *existing = condition;
}

/// `now` as it reads back from the API server, which keeps whole seconds.
pub fn stored_time(now: Timestamp) -> Time {
    Time(Timestamp::from_second(now.as_second()).unwrap_or(now))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let mut conditions = Vec::new();
        set_condition(&mut conditions, "Ready", false, "A", "", at(1));
        set_condition(&mut conditions, "Ready", false, "B", "", at(2));
        assert_eq!((conditions[0].reason.as_str(), conditions[0].last_transition_time.0), ("B", at(1)));
        set_condition(&mut conditions, "Ready", true, "C", "", at(3));
        assert_eq!((conditions.len(), conditions[0].last_transition_time.0), (1, at(3)));
    }
}
