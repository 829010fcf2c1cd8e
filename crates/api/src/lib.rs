//! The resource types of boatswain, the CRDs generated from them, and the [`Blocker`] that says why
//! something waits. Nothing here does I/O.

mod account;
pub mod balancer;
mod blocker;
mod condition;
pub mod dns;
mod host;
mod kit;
pub mod lease;
pub mod machines;
pub mod names;
pub mod network;
mod node_record;
pub mod operators;
mod profile;
mod reason;
pub mod releases;
pub mod selector;
mod settings;
pub mod text;
pub mod windows;

pub use account::{
    AccountRole, CloudAccount, CloudAccountSpec, CloudAccountStatus, CredentialsSecret, RegionStatus,
};
pub use blocker::{Blocker, ObjectRef};
pub use condition::set_condition;
pub use host::{
    Bastion, BootstrapToken, Flavour, Host, HostIdentity, HostPhase, HostSource, HostSpec, HostStatus,
    KeySecret, PinnedKey, Upgrade, UpgradeStep,
};
pub use kit::{Arch, Artifact, Component, Kit, Os};
pub use node_record::NodeRecord;
pub use profile::{
    ExtraFile, Halt, HostProfile, HostProfileSpec, HostProfileStatus, Mirror, NodeTaint, Proxy, TaintEffect,
};
pub use reason::Reason;
pub use settings::SettingsEntries;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

/// The definitions that every installation has.
pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![Host::crd(), HostProfile::crd()]
}
