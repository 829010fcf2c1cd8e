//! Pulls from and pushes to OCI registries.
//!
//! A [`Repository`] speaks the distribution API for one repository. Blobs are streamed in both
//! directions, every exchange has a deadline, and no error shows a credential. The [`http`] module
//! offers the same care for plain downloads. An [`Access`] reads files out of whole images, by way of mirrors,
//! and [`signature`] says who vouches for one.

mod access;
mod challenge;
pub mod cluster;
mod credentials;
mod error;
#[cfg(feature = "fuzz")]
pub mod fuzz;
pub mod http;
mod image;
mod layer;
mod manifest;
mod reference;
mod repository;
pub mod signature;
mod source;

pub use access::{Access, Mirror, MirrorUse};
pub(crate) use credentials::Credentials;
pub use error::{Error, Fault};
pub use image::{Described, Pulled};
pub use layer::{Files, MAX_FILE_BYTES, MAX_FILES, MAX_TOTAL_BYTES, Shallow, Sieve};
pub use manifest::{Descriptor, Manifest};
pub use reference::{ImageName, Reference};
pub use repository::Repository;
pub use source::{Folders, Source, SourceError, read_limited};

/// This machine's architecture, as images name it.
pub fn architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "powerpc64" => "ppc64le",
        other => other,
    }
}
