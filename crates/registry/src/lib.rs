//! Pulls from and pushes to OCI registries.
//!
//! A [`Repository`] speaks the distribution API for one repository. Blobs are streamed in both
//! directions, every exchange has a deadline, and no error shows a credential. The [`http`] module
//! offers the same care for plain downloads.

mod challenge;
mod credentials;
mod error;
pub mod http;
mod manifest;
mod reference;
mod repository;

pub use credentials::Credentials;
pub use error::{Error, Fault};
pub use manifest::{Descriptor, Manifest};
pub use reference::Reference;
pub use repository::Repository;
