//! Reads a component's ConfigMap of settings, in which a slip must not fall back to a default.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;

use crate::{Blocker, ObjectRef, Reason, names::NAMESPACE};

/// The entries that have yet to be read.
pub struct SettingsEntries {
    name: &'static str,
    /// By key, as they are stored.
    pub unread: BTreeMap<String, String>,
}

impl SettingsEntries {
    /// Those of the ConfigMap `name` in boatswain's namespace, which need not exist.
    pub fn of(name: &'static str, stored: Option<&ConfigMap>) -> Result<Self, Box<Blocker>> {
        let entries =
            Self { name, unread: stored.and_then(|stored| stored.data.clone()).unwrap_or_default() };
        match stored.and_then(|stored| stored.binary_data.as_ref()?.keys().next()) {
            Some(key) => {
                Err(entries.invalid(key, "not UTF-8 text; save it as that, and a key in armoured form"))
            }
            None => Ok(entries),
        }
    }

    /// One value, without what an editor puts around it.
    pub fn take(&mut self, key: &str, default: &str) -> String {
        self.unread.remove(key).as_deref().unwrap_or(default).trim_start_matches('\u{feff}').trim().to_owned()
    }

    /// The blocker for a value that cannot be used.
    pub fn invalid(&self, key: &str, problem: &str) -> Box<Blocker> {
        let object = ObjectRef::namespaced("ConfigMap", NAMESPACE, self.name);
        let remedy = format!("Correct it with `kubectl -n {NAMESPACE} edit configmap {}`.", self.name);
        Box::new(Blocker::new(
            Reason::InvalidSpec,
            object.clone(),
            format!("{object}, key {key}: {problem}."),
            remedy,
        ))
    }

    /// Fails if a key was never taken.
    pub fn finish(self) -> Result<(), Box<Blocker>> {
        self.unread
            .keys()
            .next()
            .map_or(Ok(()), |key| Err(self.invalid(key, "unknown; check its spelling, or remove it")))
    }
}
