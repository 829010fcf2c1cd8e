//! Installs, upgrades and downgrades a cluster from release payloads.
//!
//! A `payload` is read from a `source`. `acceptance` decides whether the cluster may move to it, by `trust` and
//! `preconditions`. `selection` picks its objects for this cluster and `order` lays them out. A `walk` goes through
//! them, and then keeps them. What an earlier release left in the `inventory` is pruned. The `controller` wires
//! these together and writes the `status`, with the updates that the `graph` offers. The command line makes its
//! [`requests`] here too.

mod acceptance;
mod adoption;
pub mod build;
mod capabilities;
mod change;
mod controller;
mod forecast;
mod gate;
mod graph;
mod history;
mod inventory;
mod metrics;
mod order;
mod payload;
mod preconditions;
mod prune;
pub mod requests;
mod selection;
mod settings;
mod shelf;
mod source;
mod status;
mod store;
mod summary;
#[cfg(test)]
mod testing;
mod trust;
mod walk;

use boatswain_runtime::Permission;
pub use change::{Intent, PlannedChange};
pub use controller::{Options, run};
pub use forecast::{Forecast, ForecastError, forecast};
pub use payload::{Payload, PayloadError};
pub use settings::DEFAULT_PROFILE;
pub use source::{Fetched, fetch};
pub use summary::{Summary, compare};

/// What the `releases` component needs: a release may hold any object, ClusterRoles among them.
pub const PERMISSIONS: &[Permission] = &[Permission::new("*", &["*"], &["*"])];
