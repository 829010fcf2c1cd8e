//! Reads operators' catalogs and bundles, and chooses versions from them. Nothing here asks a cluster.
//!
//! A catalog's files stream by as `blobs`, of which only an [`Index`] is kept. It says what each bundle provides and
//! `need`s, and how its channel leads from one version to the next. [`resolve`] chooses from several indexes, and
//! only then is a [`Bundle`] fetched.

mod blobs;
pub mod build;
mod bundle;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod ignore;
mod index;
mod need;
mod offer;
mod range;
mod read;
pub mod resolve;
mod save;

use boatswain_registry::SourceError;
pub use bundle::Bundle;
pub use index::{Channel, Entry, Index, Package};
pub use offer::{Blurb, Offer};
pub use range::{Range, parse_version};
pub use read::{Edition, Origin};
pub use save::SaveError;

/// Why a catalog or a bundle cannot be had.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Its image or folder cannot be read.
    #[error(transparent)]
    Source(#[from] SourceError),
    /// The image holds a catalog in the older format.
    #[error("the image holds a SQLite catalog")]
    Sqlite,
    /// The tag has come to stand for another image.
    #[error("its tag moved while it was read")]
    Moved,
    /// Its content cannot be used. The text says where, and what to do.
    #[error("{0}")]
    Invalid(String),
}

impl From<boatswain_manifests::Error> for Error {
    fn from(error: boatswain_manifests::Error) -> Self {
        Self::Invalid(boatswain_api::text::error_chain(&error))
    }
}

fn invalid<T>(problem: impl AsRef<str>) -> Result<T, Error> {
    Err(Error::Invalid(boatswain_api::text::one_line(problem.as_ref(), 600)))
}

/// Names from a catalog become objects' names, and appear in commands that remedies suggest.
fn is_name(text: &str) -> bool {
    (1..=253).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || "._+-".contains(c))
}
