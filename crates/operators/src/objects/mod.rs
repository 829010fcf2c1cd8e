//! The objects that operators are made of, in the cluster: a `sight` of them all, and the `writer` that brings one to
//! its step of a layout. A CRD holds other people's data, so `definitions` checks each change of one first.

mod definitions;
mod schema;
mod sight;
mod writer;

use boatswain_api::{
    ObjectRef,
    operators::{
        ClusterServiceVersion,
        names::{OWNER_KIND_LABEL, OWNER_LABEL, OWNER_NAMESPACE_LABEL},
    },
};
use boatswain_manifests::json::Lookup;
use serde_json::Value;

pub(crate) use self::{
    sight::{Held, Sight},
    writer::{Done, Writer},
};
use crate::naming::short;

pub(crate) const CSV: &str = "ClusterServiceVersion";

/// The ClusterServiceVersion or OperatorGroup that an object's labels name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Owner {
    pub(crate) kind: String,
    pub(crate) namespace: String,
    /// Shortened to fit a label.
    pub(crate) name: String,
}

impl Owner {
    pub(crate) fn of(object: &ObjectRef) -> Self {
        Self {
            kind: object.kind.clone(),
            namespace: object.namespace.clone().unwrap_or_default(),
            name: short(&object.name),
        }
    }

    pub(crate) fn named_by(live: &Value) -> Option<Self> {
        let [kind, namespace, name] =
            [OWNER_KIND_LABEL, OWNER_NAMESPACE_LABEL, OWNER_LABEL].map(|key| live.label(key));
        Some(Self { kind: kind?.to_owned(), namespace: namespace?.to_owned(), name: name?.to_owned() })
    }

    pub(crate) fn selector(&self) -> String {
        self.labels().map(|(key, value)| format!("{key}={value}")).join(",")
    }

    pub(crate) fn labels(&self) -> [(&'static str, &str); 3] {
        [(OWNER_KIND_LABEL, &self.kind), (OWNER_NAMESPACE_LABEL, &self.namespace), (OWNER_LABEL, &self.name)]
    }
}

/// The label selector for all that `csv` has applied.
pub(crate) fn owned_by(csv: &ClusterServiceVersion) -> String {
    Owner::of(&ObjectRef::of(csv)).selector()
}
