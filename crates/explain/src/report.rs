//! What `why` found. Its JSON form is part of the command line's contract.

use boatswain_api::{Blocker, ObjectRef, text::one_line};
use serde::Serialize;

const API_VERSION: &str = "boatswain.dev/v1alpha1";
const TEXT_LIMIT: usize = 600;

/// The answer to `why`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    api_version: &'static str,
    kind: &'static str,
    /// What was asked about; absent for the whole cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<ObjectRef>,
    /// The target, and each object that bears on it and has something to say.
    pub findings: Vec<Finding>,
    /// The kinds that the user may not list, and that were therefore left out.
    pub unread: Vec<String>,
}

/// How one object stands. Its text is safe to print.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    /// The object.
    pub subject: ObjectRef,
    /// Its state in a word, such as `Joining`.
    pub state: String,
    /// What is under way or worth knowing, but is no trouble.
    pub notes: Vec<String>,
    /// What holds it back.
    pub blockers: Vec<Blocker>,
}

impl Report {
    pub(crate) fn new(target: Option<ObjectRef>, findings: Vec<Finding>, unread: Vec<String>) -> Self {
        Self { api_version: API_VERSION, kind: "Explanation", target, findings, unread }
    }

    /// Whether anything is stuck.
    pub fn has_trouble(&self) -> bool {
        self.findings.iter().any(|finding| !finding.blockers.is_empty())
    }
}

impl Finding {
    pub(crate) fn new(subject: &ObjectRef, state: &str) -> Self {
        Self {
            subject: printable(subject),
            state: one_line(state, TEXT_LIMIT),
            notes: vec![],
            blockers: vec![],
        }
    }

    pub(crate) fn noting(mut self, notes: impl IntoIterator<Item = String>) -> Self {
        self.notes.extend(notes.into_iter().map(|note| one_line(&note, TEXT_LIMIT)));
        self
    }

    /// A blocker that was read from a status may have been written by anyone, so it is cleaned anew.
    pub(crate) fn blocked_by(mut self, blockers: impl IntoIterator<Item = Blocker>) -> Self {
        for Blocker { reason, object, message, remedy } in blockers {
            let blocker = Blocker::new(reason, printable(&object), message, remedy);
            if !self.blockers.contains(&blocker) {
                self.blockers.push(blocker);
            }
        }
        self
    }

    pub(crate) fn is_quiet(&self) -> bool {
        self.notes.is_empty() && self.blockers.is_empty()
    }
}

fn printable(object: &ObjectRef) -> ObjectRef {
    let clean = |text: &String| one_line(text, TEXT_LIMIT);
    ObjectRef {
        kind: clean(&object.kind),
        namespace: object.namespace.as_ref().map(clean),
        name: clean(&object.name),
    }
}
