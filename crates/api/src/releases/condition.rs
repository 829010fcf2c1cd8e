//! The condition that OpenShift's releases and the Operator Lifecycle Manager write.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::condition::stored_time;

/// A condition whose reason and message may be absent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StatusCondition {
    /// What it is about.
    #[serde(rename = "type")]
    pub kind: String,
    /// `True`, `False` or `Unknown`.
    pub status: String,
    /// When the status last changed.
    pub last_transition_time: Time,
    /// The cause, in a word.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// The cause, in a sentence.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

impl StatusCondition {
    /// The condition of this kind among `conditions`.
    pub fn find<'a>(conditions: &'a [Self], kind: &str) -> Option<&'a Self> {
        conditions.iter().find(|condition| condition.kind == kind)
    }

    /// Sets one condition; `holds` is absent for Unknown. Its transition time moves only when its status does.
    pub fn set(
        conditions: &mut Vec<Self>,
        kind: &str,
        holds: Option<bool>,
        (reason, message): (&str, &str),
        now: Timestamp,
    ) {
        let status = holds.map_or("Unknown", |holds| if holds { "True" } else { "False" });
        let unchanged = Self::find(conditions, kind).filter(|old| old.status == status);
        let condition = Self {
            kind: kind.to_owned(),
            status: status.to_owned(),
            last_transition_time: unchanged.map_or(stored_time(now), |old| old.last_transition_time.clone()),
            reason: reason.to_owned(),
            message: message.to_owned(),
        };
        match conditions.iter_mut().find(|old| old.kind == kind) {
            Some(old) => *old = condition,
            None => conditions.push(condition),
        }
    }

    /// Whether its status is `True`.
    pub fn is_true(&self) -> bool {
        self.status == "True"
    }

    /// Whether its status is `False`.
    pub fn is_false(&self) -> bool {
        self.status == "False"
    }
}
