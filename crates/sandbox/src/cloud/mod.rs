//! The sandbox's own cloud, and the `local` provider that launches Machines in it.
//!
//! The VMs belong to one of the sandbox's processes, which answers on a Unix socket in the sandbox's
//! folder. It finishes whatever it was asked, so a caller that is killed leaves nothing half done.

mod client;
mod console;
mod disk;
mod fleet;
mod guest;
mod protocol;
mod provider;
pub(crate) mod server;
mod spec;

pub use console::Console;
pub use protocol::{LocalVm, VmMode};
pub use provider::LocalProvider;
