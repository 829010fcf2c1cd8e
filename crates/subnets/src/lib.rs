//! Gives each Node a HostSubnet, cut from the ranges of the ClusterNetwork `default`.
//!
//! The `book` holds what is known of Nodes, HostSubnets and the `ledger`, and who holds which range. `plan`
//! decides from it, name by name, and the `controller` keeps it true and acts. `ledger` says why no two
//! subnets can overlap.

mod book;
mod cidr;
mod controller;
mod holdings;
mod ledger;
mod network;
mod node;
mod plan;
mod range;
mod sdn;
mod survey;

use boatswain_api::{names::BUDGET_CONFIG_MAP, names::NAMESPACE, network::names};
use boatswain_runtime::{Permission, READ};
pub use controller::run;
pub use sdn::sdn_running;
pub use survey::{Observation, Standing, Survey, survey};

/// What the `subnets` component needs. The SDN's namespace may not exist, so those rules are narrowed by name.
pub const PERMISSIONS: &[Permission] = &[
    Permission::new(names::GROUP, &["clusternetworks"], READ),
    Permission::new(names::GROUP, &["hostsubnets"], &["get", "list", "watch", "create", "patch", "delete"]),
    Permission::new("", &["nodes"], &["get", "list", "watch", "patch"]),
    Permission::new("", &["nodes/status"], &["patch"]),
    Permission::new("", &["configmaps"], &["create"]).within(NAMESPACE),
    Permission::new("", &["configmaps"], &["get", "list", "watch", "update"])
        .within(NAMESPACE)
        .named(&[names::CLAIMS_CONFIG_MAP]),
    Permission::new("", &["configmaps"], READ).within(NAMESPACE).named(&[BUDGET_CONFIG_MAP]),
    Permission::new("apps", &["daemonsets"], READ).named(&[names::SDN_CONTROLLER]),
    Permission::new("coordination.k8s.io", &["leases"], READ).named(&[names::SDN_LEASE]),
];
