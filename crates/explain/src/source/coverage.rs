//! How much of each kind has been seen, which says whether an object's absence means anything.

use std::collections::BTreeMap;

use boatswain_api::ObjectRef;
use serde::{Deserialize, Serialize};

use crate::snapshot::Access;

/// How far each kind was read, by `KIND/NAMESPACE/NAME`. An empty part stands for all.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Coverage(BTreeMap<String, Access>);

impl Coverage {
    pub(crate) fn set(&mut self, kind: &str, namespace: &str, name: &str, access: Access) {
        self.0.insert(format!("{kind}/{namespace}/{name}"), access);
    }

    /// Unless it is `Unread`, what is not at hand does not exist.
    pub(crate) fn get(&self, kind: &str, namespace: &str, name: &str) -> Access {
        let scopes = [(namespace, name), ("", name), (namespace, ""), ("", "")];
        let mut known = scopes
            .into_iter()
            .filter_map(|(namespace, name)| self.0.get(&format!("{kind}/{namespace}/{name}")));
        known.find(|access| **access != Access::Unread).copied().unwrap_or(Access::Unread)
    }

    pub(crate) fn has_all_like(&self, object: &ObjectRef) -> bool {
        self.get(&object.kind, object.namespace.as_deref().unwrap_or_default(), &object.name)
            != Access::Unread
    }

    pub(crate) fn has_any(&self, kind: &str) -> bool {
        self.0
            .iter()
            .any(|(scope, access)| *access == Access::Listed && scope.split('/').next() == Some(kind))
    }
}
