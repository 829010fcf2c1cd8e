//! The `nodes` component: keeps Nodes true to their VMs, in any number of cloud accounts.
//!
//! `account` connects to each CloudAccount and has the inventory list it. `node` finds each Node's VM in the
//! inventory, records where, and from then on takes only that place's word on it.

mod account;
mod node;
mod rival;

use std::{convert::Infallible, sync::Arc, time::Duration};

use boatswain_api::{machines, names};
use boatswain_cloud::{Inventory, Pace, Providers};
use boatswain_nodes::{approver::CloudIdentities, stock};
use boatswain_runtime::{Permission, Runtime, WATCH};

/// What the `nodes` component needs to be allowed.
pub const PERMISSIONS: &[Permission] = &[
    Permission::new(names::GROUP, &["cloudaccounts", "hosts"], WATCH),
    Permission::new(names::GROUP, &["cloudaccounts/status"], &["update"]),
    Permission::new(machines::names::GROUP, &["machines"], WATCH),
    Permission::new("", &["secrets"], WATCH).within(names::NAMESPACE),
    Permission::new("", &["configmaps"], WATCH).within(names::NAMESPACE).named(&[names::BUDGET_CONFIG_MAP]),
    Permission::new("", &["nodes"], &["list", "watch", "patch", "delete"]),
    Permission::new("", &["nodes/status"], &["patch"]),
    Permission::new("coordination.k8s.io", &["leases"], &["get"]).within("kube-node-lease"),
    // A stock cloud controller, and its flags.
    Permission::new("coordination.k8s.io", &["leases"], WATCH).named(&[stock::LEASE]),
    Permission::new("", &["pods"], &["list"]),
];

/// How the `nodes` component runs.
#[derive(Clone)]
pub struct Settings {
    /// The clouds that this program has.
    pub providers: Providers,
    /// That of the inventory.
    pub pace: Pace,
    /// How long a Node that no account can see keeps the uninitialized taint.
    pub uninitialized_timeout: Duration,
}

/// Runs the `nodes` component for as long as the future is polled. It keeps `identities` for the approver.
pub async fn run(
    runtime: Runtime,
    settings: Settings,
    inventory: Arc<Inventory>,
    identities: CloudIdentities,
) -> Infallible {
    let (accounts, rival) = tokio::join!(
        account::Accounts::start(&runtime, &settings, &inventory),
        rival::Rival::start(&runtime)
    );
    let nodes = node::run(runtime, settings, inventory, identities, accounts.clone(), rival.clone());
    tokio::select! {
        never = nodes => never,
        never = accounts.run() => never,
        never = rival.run() => never,
    }
}
