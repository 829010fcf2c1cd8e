//! Launches, heals and removes cloud machines.
//!
//! Each kind has a controller of its own. They share caches and connections through one `Context`, and
//! otherwise meet only through the resources: a set or a health check deletes a Machine, and the Machine's
//! controller does the rest.

mod clouds;
mod context;
mod health;
mod machine;
mod node;
mod permissions;
pub mod requests;
mod secrets;
mod set;
mod strays;
mod upkeep;

use std::{convert::Infallible, sync::Arc, time::Duration};

use boatswain_cloud::{Inventory, Pace, Providers};
use boatswain_runtime::Runtime;
pub use permissions::permissions;
use tokio::task::JoinSet;

use crate::context::Context;

/// How the `machines` component runs.
#[derive(Clone)]
pub struct Settings {
    /// The clouds that this program has.
    pub providers: Providers,
    /// How often each account and region is asked for its VMs.
    pub inventory_interval: Duration,
    /// How long a cloud must deny a VM before it counts as gone.
    pub gone_after: Duration,
    /// From a private SSH key, as people save it, to what lets it log in to Windows. An error says what is
    /// wrong with the key.
    pub windows_login: fn(&[u8]) -> Result<WindowsLogin, String>,
}

/// What lets one SSH key log in to a new Windows machine.
pub struct WindowsLogin {
    /// The public key, as `TYPE BASE64`.
    pub public_key: String,
    /// The PowerShell to run there.
    pub script: String,
}

impl Settings {
    /// That of the inventory that [`run`] must be given.
    pub fn pace(&self) -> Pace {
        Pace { interval: self.inventory_interval, gone_after: self.gone_after }
    }
}

/// Runs the `machines` component for as long as the future is polled.
pub async fn run(runtime: Runtime, settings: Settings, inventory: Arc<Inventory>) -> Infallible {
    let context = Context::start(runtime, settings, inventory).await;
    tracing::info!(machines = context.machines.count(), "watching Machines");
    let mut controllers = JoinSet::<Infallible>::new();
    controllers.spawn(machine::run(context.clone()));
    controllers.spawn(strays::run(context.clone()));
    controllers.spawn(set::run(context.clone()));
    controllers.spawn(health::run(context.clone()));
    // A controller ends only by a panic, which must end the component too.
    match controllers.join_next().await {
        Some(Err(failure)) if failure.is_panic() => std::panic::resume_unwind(failure.into_panic()),
        _ => std::future::pending().await,
    }
}
