//! What would become of one object, as a forecast or a comparison of two releases tells it.

use std::fmt;

use boatswain_api::{ObjectRef, text::one_line};
use boatswain_manifests::{Difference, ObjectId};
use serde::Serialize;

/// What would become of one object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Intent {
    /// It is new.
    Create,
    /// It is changed in place.
    Change,
    /// It is deleted and made anew.
    Recreate,
    /// It is deleted.
    Delete,
    /// The release lacks it, but it stays.
    Leave,
    /// The release has it, but it is not applied for now.
    Skip,
    /// It cannot be applied, and the release would stop there.
    Refuse,
}

/// One object that does not simply stay as it is.
#[derive(Clone, Debug, Serialize)]
pub struct PlannedChange {
    /// The object.
    pub object: ObjectRef,
    /// What would become of it.
    pub action: Intent,
    /// The file that has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// Why, where that needs saying.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// The fields that would change.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub differences: Vec<Difference>,
}

impl PlannedChange {
    pub(crate) fn new(id: &ObjectId, action: Intent) -> Self {
        Self { object: id.reference(), action, file: None, note: None, differences: Vec::new() }
    }

    pub(crate) fn noting(self, note: &str) -> Self {
        Self { note: Some(one_line(note, 1200)), ..self }
    }
}

impl fmt::Display for PlannedChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:<9}{}", format!("{:?}", self.action).to_lowercase(), self.object)?;
        self.note.iter().try_for_each(|note| write!(f, "\n           {note}"))?;
        self.differences.iter().try_for_each(|difference| write!(f, "\n           {difference}"))
    }
}
