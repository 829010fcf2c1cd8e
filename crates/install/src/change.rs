//! What became of each object.

use std::fmt;

use boatswain_api::ObjectRef;
use serde::Serialize;

/// What became of one object.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Change {
    /// The object.
    pub object: ObjectRef,
    /// What was done to it.
    pub outcome: Outcome,
    /// Why it was left, or how it was changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

/// What was done to an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    /// It did not exist.
    Created,
    /// It differed.
    Changed,
    /// It was as wanted.
    Unchanged,
    /// It is no longer needed.
    Deleted,
    /// It was left alone on purpose.
    Left,
}

impl Change {
    pub(crate) fn new(object: ObjectRef, outcome: Outcome) -> Self {
        Self { object, outcome, note: None }
    }

    pub(crate) fn left(object: ObjectRef, because: impl Into<String>) -> Self {
        Self { object, outcome: Outcome::Left, note: Some(because.into()) }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.object, format!("{:?}", self.outcome).to_lowercase())?;
        self.note.iter().try_for_each(|note| write!(f, ": {note}"))
    }
}
