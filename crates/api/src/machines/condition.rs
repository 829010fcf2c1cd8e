//! The machine API's conditions, which have a severity, and the one that carries blockers.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Blocker, ObjectRef, Reason, condition::stored_time, text::one_line};

const BLOCKED: &str = "Blocked";
const REMEDY_PREFIX: &str = "Fix: ";

/// One aspect of an object's state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The aspect.
    #[serde(rename = "type")]
    pub kind: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
    /// When the status last changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<Time>,
    /// `Error`, `Warning` or `Info`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub severity: String,
    /// A stable name for the cause.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// The cause, for a person.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

/// A condition's status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Truth {
    /// It holds.
    True,
    /// It does not.
    False,
    /// That cannot be told.
    Unknown,
}

/// An object's conditions, one of each type.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline, extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
pub struct Conditions(Vec<Condition>);

impl Conditions {
    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The condition of this type.
    pub fn get(&self, kind: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.kind == kind)
    }

    /// Whether the condition of this type is `True`.
    pub fn holds(&self, kind: &str) -> bool {
        self.get(kind).is_some_and(|condition| condition.status == "True")
    }

    /// Sets one condition. Its transition time moves only when its status does.
    pub fn set(&mut self, kind: &str, truth: Truth, reason: &str, message: &str, now: Timestamp) {
        let status = format!("{truth:?}");
        let unchanged_since = self
            .get(kind)
            .filter(|old| old.status == status)
            .and_then(|old| old.last_transition_time.clone());
        let condition = Condition {
            kind: kind.to_owned(),
            status,
            last_transition_time: unchanged_since.or(Some(stored_time(now))),
            severity: if truth == Truth::False { "Warning" } else { "" }.to_owned(),
            reason: reason.to_owned(),
            message: message.to_owned(),
        };
        match self.0.iter_mut().find(|old| old.kind == kind) {
            Some(old) => *old = condition,
            None => self.0.push(condition),
        }
    }

    /// Drops the condition of this type.
    pub fn remove(&mut self, kind: &str) {
        self.0.retain(|condition| condition.kind != kind);
    }

    /// Stores `blockers` as the condition `Blocked`, two lines for each, or drops that if there are none.
    pub fn set_blockers(&mut self, blockers: &[Blocker], now: Timestamp) {
        let Some(first) = blockers.first() else { return self.remove(BLOCKED) };
        let write = |Blocker { reason, object, message, remedy }: &Blocker| {
            let object = one_line(&object.to_string(), 400).replace(' ', "");
            format!("{reason} on {object}: {message}\n{REMEDY_PREFIX}{remedy}")
        };
        let lines: Vec<String> = blockers.iter().map(write).collect();
        self.set(BLOCKED, Truth::True, &first.reason.to_string(), &lines.join("\n"), now);
    }

    /// What [`set_blockers`](Self::set_blockers) stored.
    pub fn blockers(&self) -> Vec<Blocker> {
        let mut lines = self.get(BLOCKED).into_iter().flat_map(|blocked| blocked.message.split('\n'));
        let pairs = std::iter::from_fn(|| lines.next().zip(lines.next()));
        pairs.filter_map(|(finding, remedy)| read_blocker(finding, remedy)).collect()
    }
}

fn read_blocker(finding: &str, remedy: &str) -> Option<Blocker> {
    let (reason, rest) = finding.split_once(" on ")?;
    let (object, message) = rest.split_once(": ")?;
    let (kind, path) = object.split_once('/')?;
    let object = match path.split_once('/') {
        Some((namespace, name)) => ObjectRef::namespaced(kind, namespace, name),
        None => ObjectRef::cluster(kind, path),
    };
    let reason: Reason = serde_json::from_value(reason.into()).ok()?;
    Some(Blocker::new(reason, object, message, remedy.strip_prefix(REMEDY_PREFIX)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blockers_come_back_as_they_were_stored() {
        let blockers = [
            Blocker::new(Reason::Paused, ObjectRef::cluster("Node", "a"), "It is on hold: now.\nFix: no", ""),
            Blocker::new(
                Reason::InvalidSpec,
                ObjectRef::namespaced("Secret", "n", "a:b"),
                "Bad.",
                "Mend it.",
            ),
        ];
        let mut conditions = Conditions::default();
        conditions.set_blockers(&blockers, Timestamp::UNIX_EPOCH);
        assert_eq!(conditions.blockers(), blockers);

        let before = conditions.clone();
        conditions.set_blockers(&blockers, Timestamp::MAX);
        assert_eq!(conditions, before);
        conditions.set_blockers(&[], Timestamp::MAX);
        assert!(conditions.is_empty());
    }
}
