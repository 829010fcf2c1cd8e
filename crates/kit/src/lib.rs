//! Fetches, verifies and builds the programs that make a host a node.
//!
//! A [`Kit`](boatswain_api::Kit) lists artifacts by URL and SHA-256. The [`Store`] turns those for one
//! platform into [`KitFile`]s on local disk, ready to send to a host. [`official_kit`] writes the list for
//! the projects' own releases, and [`cli`] copies a kit to where an air-gapped cluster can reach it.

mod cache;
pub mod cli;
mod error;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod official;
mod sink;
mod source;
mod store;
#[cfg(test)]
mod tests;
mod unpack;

pub use error::Error;
pub use official::{Origins, official_kit};
pub use store::{KitFile, Store};
