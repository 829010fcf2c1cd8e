//! A Machine: one VM, and the Node that it becomes.

use std::{collections::BTreeMap, fmt};

use k8s_openapi::{
    api::core::v1::{NodeAddress, Taint},
    apimachinery::pkg::apis::meta::v1::{OwnerReference, Time},
};
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Conditions, Json, ProviderStatus, Record, names};
use crate::{Blocker, names::CONTROL_PLANE_LABELS, windows};

/// Which VM to run, and what its Node gets.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "machine.openshift.io",
    version = "v1beta1",
    kind = "Machine",
    doc = "One VM, and the Node that it becomes. Deleting it drains the Node and terminates the VM.",
    namespaced,
    status = "MachineStatus",
    derive = "PartialEq",
    derive = "Default",
    printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#,
    printcolumn = r#"{"name":"Type","type":"string","jsonPath":".metadata.labels['machine\\.openshift\\.io/instance-type']"}"#,
    printcolumn = r#"{"name":"Region","type":"string","jsonPath":".metadata.labels['machine\\.openshift\\.io/region']"}"#,
    printcolumn = r#"{"name":"Zone","type":"string","jsonPath":".metadata.labels['machine\\.openshift\\.io/zone']"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Node","type":"string","priority":1,"jsonPath":".status.nodeRef.name"}"#,
    printcolumn = r#"{"name":"ProviderID","type":"string","priority":1,"jsonPath":".spec.providerID"}"#,
    printcolumn = r#"{"name":"State","type":"string","priority":1,"jsonPath":".metadata.annotations['machine\\.openshift\\.io/instance-state']"}"#,
    printcolumn = r#"{"name":"Blocked","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type==\"Blocked\")].reason"}"#
)]
#[serde(rename_all = "camelCase", default)]
pub struct MachineSpec {
    /// Labels and annotations to keep on the Node.
    pub metadata: EmbeddedMetadata,
    /// Hooks that hold a deletion back until their owners remove them.
    pub lifecycle_hooks: LifecycleHooks,
    /// Taints to keep on the Node.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Taint>,
    /// The VM to launch.
    pub provider_spec: ProviderSpec,
    /// The VM's ID, as its Node has it. The controller writes it.
    #[serde(rename = "providerID", skip_serializing_if = "Option::is_none")]
    pub provider_id: Option<String>,
    /// `MachineAPI` or `ClusterAPI`.
    #[serde(rename = "authoritativeAPI", skip_serializing_if = "Option::is_none")]
    pub authoritative_api: Option<String>,
}

/// Metadata for another object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct EmbeddedMetadata {
    /// Not used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Not used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generate_name: Option<String>,
    /// Not used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The labels.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// The annotations.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// Not used.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub owner_references: Vec<OwnerReference>,
}

/// The two points at which a deletion can be held.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct LifecycleHooks {
    /// These hold back the drain.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub pre_drain: Vec<LifecycleHook>,
    /// These hold back the VM's termination.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub pre_terminate: Vec<LifecycleHook>,
}

/// One hold on a deletion.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LifecycleHook {
    /// Its name, with an optional DNS prefix and a slash.
    #[schemars(
        length(min = 3, max = 256),
        regex(pattern = r"^([a-z0-9]([-.a-z0-9]*[a-z0-9])?/)?[A-Za-z0-9]([-\w.]*[A-Za-z0-9])?$")
    )]
    pub name: String,
    /// Who will remove it.
    #[schemars(length(min = 3, max = 512))]
    pub owner: String,
}

/// The VM to launch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProviderSpec {
    /// A provider's own settings. Their `kind` says which provider.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<Json>,
}

/// How a Machine stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct MachineStatus {
    /// Where the Machine is in its life.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub phase: Option<MachinePhase>,
    /// The Node. It is never cleared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_ref: Option<NodeReference>,
    /// The VM's names and addresses.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<NodeAddress>,
    /// When the phase, the addresses or the Node last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_updated: Option<Time>,
    /// A stable name for why the Machine failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_reason: Option<String>,
    /// Why the Machine failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_message: Option<String>,
    /// Not written by boatswain.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_operation: Option<Box<LastOperation>>,
    /// The provider's fields, and under `boatswain` what boatswain remembers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider_status: Option<ProviderStatus>,
    /// `InstanceExists`, `Drainable`, `Terminable`, `Drained`, `Paused` and `Blocked`.
    #[serde(skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
    /// `ClusterAPI` and `Migrating` make boatswain leave the Machine alone.
    #[serde(rename = "authoritativeAPI", skip_serializing_if = "Option::is_none")]
    pub authoritative_api: Option<String>,
    /// Written by a migration to the Cluster API.
    #[serde(rename = "synchronizedAPI", skip_serializing_if = "Option::is_none")]
    pub synchronized_api: Option<String>,
    /// Written by a migration to the Cluster API.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub synchronized_generation: Option<i64>,
}

/// Where a Machine is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum MachinePhase {
    /// Its VM is being launched.
    Provisioning,
    /// It has a VM, but no Node yet.
    Provisioned,
    /// It has a Node, Ready or not.
    Running,
    /// Its settings are invalid, or its VM is gone. Only deletion leads on from here.
    Failed,
    /// It was deleted.
    Deleting,
    /// A phase that another program wrote.
    #[serde(other)]
    Unknown,
}

impl fmt::Display for MachinePhase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// A Machine's Node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct NodeReference {
    /// `Node`.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// Its UID.
    pub uid: String,
}

/// The last operation of another controller.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct LastOperation {
    /// What it was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// When it was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_updated: Option<Time>,
    /// How it went.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<String>,
    /// Its kind.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
}

impl Machine {
    /// The phase, once there is one.
    pub fn phase(&self) -> Option<MachinePhase> {
        self.status.as_ref()?.phase
    }

    /// The Node, once there has been one.
    pub fn node_ref(&self) -> Option<&NodeReference> {
        self.status.as_ref()?.node_ref.as_ref()
    }

    /// What boatswain remembers.
    pub fn record(&self) -> Option<&Record> {
        self.status.as_ref()?.provider_status.as_ref()?.record.as_ref()
    }

    /// The VM's provider ID. The recorded one outranks the spec's, which anyone may edit.
    pub fn provider_id(&self) -> Option<&str> {
        let recorded = self.record().and_then(|record| record.vm.as_ref()).map(|vm| vm.provider_id.as_str());
        recorded.or(self.spec.provider_id.as_deref().map(str::trim)).filter(|id| !id.is_empty())
    }

    /// The instance ID that a controller wrote. Unlike the spec's, a user's manifest cannot set it.
    pub fn stated_instance(&self) -> Option<&str> {
        let status = self.status.as_ref()?.provider_status.as_ref()?;
        let on_azure = || status.fields.get("vmId")?.as_str().filter(|id| id.starts_with('/'));
        status.instance_id.as_deref().filter(|id| !id.is_empty()).or_else(on_azure)
    }

    /// The VM's addresses of one type, such as `InternalIP`.
    pub fn addresses<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a str> {
        let all = self.status.iter().flat_map(|status| &status.addresses);
        all.filter(move |address| address.type_ == kind).map(|address| address.address.as_str())
    }

    /// What holds the Machine back.
    pub fn blockers(&self) -> Vec<Blocker> {
        self.status.as_ref().map(|status| status.conditions.blockers()).unwrap_or_default()
    }

    /// Whether it was deleted.
    pub fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// Whether boatswain has proven its VM gone.
    pub fn is_gone(&self) -> bool {
        self.record().is_some_and(|record| record.gone)
    }

    /// Whether its VM vanished with many others, so that nothing may delete it until a person confirms.
    pub fn is_frozen(&self) -> bool {
        self.record().is_some_and(|record| record.frozen)
    }

    /// Whether the Cluster API has, or is taking, charge of it.
    pub fn belongs_to_cluster_api(&self) -> bool {
        super::belongs_to_cluster_api(self.status.as_ref().and_then(|s| s.authoritative_api.as_deref()))
    }

    /// Whether its own labels, or those that its Node is given or last had, make it part of the control plane.
    pub fn is_control_plane(&self) -> bool {
        let roles = [names::ROLE_LABEL, names::TYPE_LABEL].map(|label| self.labels().get(label));
        roles.into_iter().flatten().any(|role| role == "master" || role == "control-plane")
            || self.record().is_some_and(|record| record.control_plane)
            || CONTROL_PLANE_LABELS.iter().any(|key| self.spec.metadata.labels.contains_key(*key))
    }

    /// Whether it runs Windows.
    pub fn is_windows(&self) -> bool {
        self.labels().get(names::OS_LABEL).is_some_and(|os| os == "Windows")
    }

    /// The HostProfile with which it is configured over SSH, if it joins that way.
    pub fn host_profile(&self) -> Option<&str> {
        let named = self.annotations().get(names::HOST_PROFILE_ANNOTATION).map(|name| name.trim());
        let ignored = self.labels().get(names::WINDOWS_IGNORE_LABEL).is_some_and(|value| value == "true");
        named.filter(|name| !name.is_empty()).or((self.is_windows() && !ignored).then_some(windows::PROFILE))
    }
}
