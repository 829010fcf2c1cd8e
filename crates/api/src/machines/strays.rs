//! The VMs that bear a cluster's tags but have no Machine, as the ConfigMap `stray-vms` lists them.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::ConfigMap;
use serde::{Deserialize, Serialize};

use super::CloudScope;

/// The entry's name carries the version of its format.
const VMS: &str = "vms.v1";
const REMOVE: &str = "remove";

/// One VM without a Machine.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stray {
    /// Where it is.
    pub scope: CloudScope,
    /// Its provider ID.
    #[serde(rename = "providerID")]
    pub provider_id: String,
    /// Its name tag.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Its state, in the word of a Machine's status.
    pub state: String,
    /// The Node that bears its provider ID or its address. Such a VM is in use, and is not removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
}

/// The ConfigMap's content.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Strays {
    /// The controller writes these.
    pub vms: Vec<Stray>,
    /// The provider IDs of those that a person wants terminated.
    pub to_remove: BTreeSet<String>,
}

impl Strays {
    /// What does not parse counts as absent: the controller writes the list anew.
    pub fn read(stored: &ConfigMap) -> Self {
        let entry =
            |name: &str| stored.data.as_ref().and_then(|data| data.get(name)).map_or("", String::as_str);
        Self {
            vms: entry(VMS).lines().filter_map(|line| serde_json::from_str(line).ok()).collect(),
            to_remove: entry(REMOVE).split_whitespace().map(str::to_owned).collect(),
        }
    }

    /// Replaces these entries of `stored`, with one line for each VM.
    pub fn write(&self, stored: &mut ConfigMap) {
        let vms: Vec<String> = self.vms.iter().filter_map(|vm| serde_json::to_string(vm).ok()).collect();
        let data = stored.data.get_or_insert_default();
        data.insert(VMS.to_owned(), vms.join("\n"));
        data.insert(REMOVE.to_owned(), Vec::from_iter(self.to_remove.iter().map(String::as_str)).join("\n"));
    }
}
