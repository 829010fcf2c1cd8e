//! Load-balancer addresses, through MetalLB's API.
//!
//! The `controller` is the component `balancer`. It checks the `config` and publishes what is in force, gives Services
//! addresses from the book in `allocate`, and runs a `speaker` on each Node. Each speaker works out for itself, by
//! `announce`, what it must announce, so traffic depends on neither the controller nor the API server.

mod allocate;
mod announce;
mod config;
mod controller;
#[cfg(test)]
mod fixtures;
mod kinds;
mod published;
mod service;
pub mod speaker;

use boatswain_api::balancer::names::{GROUP, SPEAKER};
use boatswain_runtime::{Permission, READ};
pub use controller::{Options, run};

const KEEP: &[&str] = &["get", "list", "watch", "create", "patch", "update", "delete"];
const SETTINGS: &[&str] = &[
    "metallbs",
    "ipaddresspools",
    "l2advertisements",
    "bgpadvertisements",
    "bgppeers",
    "bfdprofiles",
    "communities",
];
/// What decides who announces.
const SIGHT: [Permission; 2] = [
    Permission::new("", &["services", "nodes"], READ),
    Permission::new("discovery.k8s.io", &["endpointslices"], READ),
];

/// What the `balancer` component needs, with its configuration in `namespace`.
pub fn permissions(namespace: &'static str) -> Vec<Permission> {
    let everywhere = [
        Permission::new("", &["services/status"], &["patch"]),
        Permission::new("", &["namespaces"], READ),
        Permission::new("", &["events"], &["create", "get", "update"]),
        Permission::new("apps", &["deployments"], READ).named(&controller::UPSTREAM_NAMES),
    ];
    let own = [
        Permission::new(GROUP, SETTINGS, &["get", "list", "watch", "patch"]),
        Permission::new(GROUP, &["servicel2statuses", "servicebgpstatuses", "configurationstates"], KEEP),
        Permission::new(GROUP, &["metallbs/status", "ipaddresspools/status", "bgppeers/status"], &["patch"]),
        Permission::new(
            GROUP,
            &["servicel2statuses/status", "servicebgpstatuses/status", "configurationstates/status"],
            &["patch"],
        ),
        Permission::new("", &["secrets"], &["get", "list", "watch", "create"]),
        Permission::new("", &["secrets"], &["update"]).named(&[SPEAKER]),
        Permission::new("", &["configmaps"], READ),
        Permission::new("apps", &["daemonsets"], &["create"]),
        Permission::new("apps", &["daemonsets"], KEEP).named(&[SPEAKER]),
    ];
    SIGHT.into_iter().chain(everywhere).chain(own.map(|rule| rule.within(namespace))).collect()
}

/// What a speaker needs. It writes only its own report, though RBAC cannot hold it to that ConfigMap.
pub fn speaker_permissions(namespace: &'static str) -> Vec<Permission> {
    let own = [
        Permission::new("", &["secrets"], READ).named(&[SPEAKER]),
        Permission::new("", &["configmaps"], &["list", "watch", "create", "patch"]),
        // No narrower one of OpenShift's own allows both the Node's network and added capabilities.
        Permission::new("security.openshift.io", &["securitycontextconstraints"], &["use"])
            .named(&["privileged"]),
    ];
    SIGHT.into_iter().chain(own.map(|rule| rule.within(namespace))).collect()
}
