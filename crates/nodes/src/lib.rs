//! What happens to a Node whoever owns its machine: bootstrap tokens, the approval of its kubelet's
//! certificates, drain, the disruption budget and pause; and what a stock cloud controller does to it.

pub mod approver;
pub mod bootstrap;
mod budget;
mod drain;
mod heartbeat;
mod node;
pub mod pause;
pub mod stock;
#[cfg(test)]
mod testing;
mod wording;

use boatswain_api::names;
use boatswain_runtime::{Permission, WATCH};
pub use budget::{Budget, Claim};
pub use drain::{Drain, Drainer};
pub use heartbeat::{is_kubelet_alive, is_lease_fresh};
pub use node::{
    addresses_of, is_control_plane, is_cordoned, is_cordoned_by_us, is_ready, machine_id, ready_condition,
    runs_windows,
};
pub use wording::some_of;

/// What [`Drainer`] and [`Budget`] need to be allowed.
pub const DRAIN_PERMISSIONS: &[Permission] = &[
    Permission::new("", &["nodes"], &["get", "list", "watch", "patch"]),
    Permission::new("", &["pods"], WATCH),
    Permission::new("", &["pods/eviction"], &["create"]),
    Permission::new("apps", &["daemonsets"], &["get"]),
    Permission::new("", &["configmaps"], &["create"]).within(names::NAMESPACE),
    Permission::new("", &["configmaps"], &["get", "list", "watch", "update"])
        .within(names::NAMESPACE)
        .named(&[names::BUDGET_CONFIG_MAP]),
];
