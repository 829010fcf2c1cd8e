//! Releases: building, verifying, applying and pruning them.

mod contents;
mod faults;
mod gpg;
mod incident;
mod law;
mod oc;
mod pruning;
pub mod registries;
pub mod rig;
mod takeover;
mod updates;
