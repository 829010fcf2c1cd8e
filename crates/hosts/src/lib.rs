//! Joins, upgrades and removes hosts over SSH.
//!
//! For each Host, `observe` gathers the cluster's caches and one probe of the machine; `plan`, which is
//! pure, chooses the next step; and `act` carries it out. The plan speaks of files, services and images.
//! Only `linux` and `windows` know where those go and how a machine is told.

mod act;
mod agent;
mod change;
mod cluster;
mod configs;
mod contact;
mod context;
mod controller;
#[cfg(test)]
mod fixtures;
pub mod inventory;
mod linux;
mod logs;
mod machine;
mod marks;
mod memory;
mod meters;
mod observe;
mod openshift;
mod outage;
mod plan;
mod preview;
mod probe;
mod profile;
mod reconcile;
mod rollout;
mod route;
mod ssh;
mod status;
mod target;
mod tidy;
mod token;
mod wanted;
mod windows;

use std::{path::PathBuf, time::Duration};

use boatswain_api::names;
use boatswain_runtime::{Permission, READ};

pub use controller::run;
pub use logs::service_logs;
pub use openshift::PERMISSIONS as OPENSHIFT_PERMISSIONS;
pub use preview::{Preview, PreviewError, preview};
pub use windows::Preparation;

/// How the `hosts` component runs.
#[derive(Clone, Debug)]
pub struct Settings {
    /// How many machines run a command at once.
    pub parallel: usize,
    /// How often a settled machine is checked for drift.
    pub probe_interval: Duration,
    /// Where fetched kits are kept.
    pub cache_dir: PathBuf,
    /// The only folder that a kit's `file:///` URLs may point into.
    pub local_root: Option<PathBuf>,
}

/// What the component needs, beyond draining. It can make and delete Secrets in kube-system, but not read any.
pub const PERMISSIONS: &[Permission] = &[
    Permission::new(names::GROUP, &["hosts"], &["get", "list", "watch", "patch"]),
    Permission::new(names::GROUP, &["hosts/status"], &["update"]),
    Permission::new(names::GROUP, &["hostprofiles"], READ),
    Permission::new(names::GROUP, &["hostprofiles/status"], &["patch"]),
    Permission::new("", &["nodes"], &["get", "list", "watch", "patch", "delete"]),
    Permission::new("", &["namespaces"], &["get"]).named(&["kube-system"]),
    Permission::new("", &["secrets"], READ).within(names::NAMESPACE),
    Permission::new("", &["secrets"], &["create", "delete"]).within("kube-system"),
    Permission::new("", &["configmaps"], READ)
        .within(cluster::CLUSTER_INFO.0)
        .named(&[cluster::CLUSTER_INFO.1]),
    Permission::new("", &["configmaps"], READ)
        .within(cluster::KUBELET_CONFIG.0)
        .named(&[cluster::KUBELET_CONFIG.1]),
    Permission::new("coordination.k8s.io", &["leases"], &["get"]).within("kube-node-lease"),
];
