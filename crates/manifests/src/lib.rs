//! Reads YAML and JSON as people save them, and writes YAML that Kubernetes reads back unchanged.
//!
//! Bytes become text ([`decode_text`]), text becomes [`Document`]s ([`read_bytes`]), and a document
//! becomes a typed object ([`Document::parse`]). Errors say where the trouble is and what to do, and
//! never quote a value, since any value may be a secret.
//!
//! Input is refused past 16 MiB, 64 levels of nesting or 10,000 documents, or when its YAML aliases
//! expand by more than 100,000 values.
//!
//! A [`Manifest`] is a document made fit to send. [`apply`] brings a cluster's objects to their manifests, and
//! [`live`] follows how they fare. [`bulk`] reads dumps, which those limits would refuse.

pub mod apply;
pub mod bulk;
mod diff;
mod document;
mod error;
pub mod json;
pub mod live;
mod manifest;
mod read;
#[cfg(test)]
mod tests;
mod text;
mod yaml;

pub use diff::{Difference, diff};
pub use document::Document;
pub use error::Error;
pub use manifest::{Manifest, ObjectId};
pub use read::{read_bytes, read_file};
pub use text::{decode_text, read_text};
pub use yaml::to_yaml;

/// Ten times what the API server stores in one object.
const MAX_BYTES: usize = 16 << 20;
/// Parsers recurse, so depth costs stack.
const MAX_DEPTH: usize = 64;
const MAX_DOCUMENTS: usize = 10_000;
const MAX_ALIASED_VALUES: usize = 100_000;
