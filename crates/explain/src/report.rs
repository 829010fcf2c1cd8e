//! What `why` found. Its JSON form is part of the command line's contract.

use boatswain_api::{Blocker, ObjectRef, Reason, text::one_line};
use serde::{Serialize, Serializer};

use crate::snapshot::Snapshot;

pub(crate) const API_VERSION: &str = "boatswain.dev/v1alpha1";
const TEXT_LIMIT: usize = 600;

/// The answer to `why`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    api_version: &'static str,
    kind: &'static str,
    /// What was asked about; absent for the whole cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) target: Option<ObjectRef>,
    /// The distinct causes, the worst first.
    pub(crate) causes: Vec<Cause>,
    /// The target, and each object that bears on it and of which boatswain's own rules have something to say.
    pub findings: Vec<Finding>,
    /// The kinds that the user may not list or the dump lacks, and that were therefore left out.
    pub(crate) unread: Vec<String>,
    /// What else could not be read, each in a sentence.
    pub(crate) problems: Vec<String>,
    #[serde(skip)]
    pub(crate) is_dump: bool,
}

/// Where some symptoms end. Its text is safe to print.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Cause {
    /// What is at fault.
    #[serde(serialize_with = "as_text")]
    pub(crate) object: ObjectRef,
    /// A stable name for the fault.
    pub(crate) reason: Reason,
    /// What is wrong.
    pub(crate) message: String,
    /// What a person can do about it.
    pub(crate) remedy: String,
    /// All that it holds back, the gravest first.
    #[serde(serialize_with = "as_texts")]
    pub(crate) affects: Vec<ObjectRef>,
    /// False if this is only the last symptom that could be followed.
    pub(crate) is_known: bool,
    /// From the object that was asked about, or the gravest symptom, to the cause.
    pub(crate) chain: Vec<Step>,
    /// Quotations from events, statuses and logs.
    pub(crate) evidence: Vec<String>,
}

/// One object on the way to a cause.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Step {
    /// What is held back.
    #[serde(serialize_with = "as_text")]
    pub(crate) object: ObjectRef,
    /// A stable name for how.
    pub(crate) reason: Reason,
    /// The same, in a sentence.
    pub(crate) message: String,
    #[serde(skip)]
    pub(crate) remedy: String,
}

fn as_text<S: Serializer>(object: &ObjectRef, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(object)
}

fn as_texts<S: Serializer>(objects: &[ObjectRef], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(objects.iter().map(ToString::to_string))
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
    pub(crate) fn new(target: Option<ObjectRef>, causes: Vec<Cause>, findings: Vec<Finding>) -> Self {
        let (target, unread, problems) = (target.as_ref().map(printable), Vec::new(), Vec::new());
        Self {
            api_version: API_VERSION,
            kind: "Explanation",
            target,
            causes,
            findings,
            unread,
            problems,
            is_dump: false,
        }
    }

    pub(crate) fn lacking(self, unread: Vec<String>, snapshot: &Snapshot) -> Self {
        let problems = snapshot.problems.iter().map(|problem| one_line(problem, TEXT_LIMIT)).collect();
        Self { unread, problems, is_dump: snapshot.is_dump, ..self }
    }

    /// Whether anything is stuck.
    pub fn has_trouble(&self) -> bool {
        !self.causes.is_empty()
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

pub(crate) fn printable(object: &ObjectRef) -> ObjectRef {
    let clean = |text: &String| one_line(text, TEXT_LIMIT);
    ObjectRef {
        kind: clean(&object.kind),
        namespace: object.namespace.as_ref().map(clean),
        name: clean(&object.name),
    }
}
