//! The cluster's side of Windows hosts. It meets the controller of Hosts only through Host resources.
//!
//! Three small controllers each keep one thing: `roster` the Hosts that the `windows-instances` ConfigMaps
//! list, `exporter` the endpoints of the `windows-exporter` Service, and `proxier` the binding that lets
//! kube-proxy work with a Windows kubelet's credentials.

mod context;
mod controller;
mod entry;
mod exporter;
#[cfg(test)]
mod fixtures;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod hints;
mod news;
mod node;
mod pin;
mod plan;
mod proxier;
mod record;
mod roster;

use boatswain_api::{names, windows};
use boatswain_runtime::{Permission, READ};

pub use controller::run;
pub use plan::{Observation, Trouble, troubles};

/// Where a `windows-instances` ConfigMap counts. A machine that is new to both is taken from the first.
pub const NAMESPACES: [&str; 2] = [names::NAMESPACE, windows::NAMESPACE];

const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

/// What this part of the `hosts` component needs. Upstream's namespace may not exist at install time,
/// so the rules are cluster-wide and narrowed by name. A name narrows `create` too, for a server-side apply.
pub const PERMISSIONS: &[Permission] = &[
    Permission::new(names::GROUP, &["hosts"], &["create", "delete"]),
    Permission::new("apps", &["deployments"], READ).named(&[windows::OPERATOR]),
    Permission::new("", &["secrets"], READ).named(&[windows::KEY_SECRET]),
    Permission::new("", &["configmaps"], READ).named(&[windows::INSTANCES]),
    Permission::new("", &["configmaps"], &["get"]).named(&[windows::HOST_KEYS]),
    Permission::new("", &["events"], &["create", "get", "update"]),
    Permission::new("", &["services", "endpoints"], &["get", "list", "watch", "create", "patch"])
        .named(&[windows::EXPORTER]),
    Permission::new(RBAC_GROUP, &["clusterrolebindings"], &["get", "list", "watch", "patch"])
        .named(&[names::PROXIER_BINDING]),
    Permission::new(RBAC_GROUP, &["clusterroles"], &["bind"]).named(&[names::PROXIER_ROLE]),
];
