//! Why something waits. Conditions, events, metrics and `boatswain why` all derive from this value.

use std::fmt;

use kube::{Resource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Reason, text::one_line};

/// Leaves room for the remedy within the 1,024 bytes that an event's note may hold.
const SENTENCE_LIMIT: usize = 600;

/// An object in the cluster, by kind and name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct ObjectRef {
    /// The object's kind, such as `Pod`.
    pub kind: String,
    /// Absent for a cluster-scoped object.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The object's name.
    pub name: String,
}

impl ObjectRef {
    /// A cluster-scoped object.
    pub fn cluster(kind: &str, name: &str) -> Self {
        Self { kind: kind.to_owned(), namespace: None, name: name.to_owned() }
    }

    /// An object in a namespace.
    pub fn namespaced(kind: &str, namespace: &str, name: &str) -> Self {
        Self { kind: kind.to_owned(), namespace: Some(namespace.to_owned()), name: name.to_owned() }
    }

    /// The reference to `object`.
    pub fn of<K: Resource<DynamicType = ()>>(object: &K) -> Self {
        Self { kind: K::kind(&()).into_owned(), namespace: object.namespace(), name: object.name_any() }
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{}/{namespace}/{}", self.kind, self.name),
            None => write!(f, "{}/{}", self.kind, self.name),
        }
    }
}

/// One thing that holds an object back.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Blocker {
    /// A stable name for this way of being stuck.
    #[schemars(with = "String")]
    pub reason: Reason,
    /// The object that is waited on.
    pub object: ObjectRef,
    /// What is wrong, in a sentence.
    pub message: String,
    /// What a person can do about it.
    pub remedy: String,
}

impl Blocker {
    /// Both sentences may quote a host or a user, so they are made safe to print.
    pub fn new(reason: Reason, object: ObjectRef, message: impl AsRef<str>, remedy: impl AsRef<str>) -> Self {
        Self {
            reason,
            object,
            message: one_line(message.as_ref(), SENTENCE_LIMIT),
            remedy: one_line(remedy.as_ref(), SENTENCE_LIMIT),
        }
    }
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.reason, self.message)
    }
}
