//! `boatswain why`, `status`, `timeline` and `gather`: what is stuck, and what is behind it.
//!
//! A `source` gives a `snapshot`, and all that follows does no I/O. `ours` reads boatswain's own blockers, and `stock`
//! reads objects as other controllers leave them. Both give links, which `causes` follows to their roots.

mod archive;
mod causes;
mod event;
mod index;
mod kinds;
mod logs;
mod ours;
mod paint;
mod phrases;
mod pod;
mod redact;
mod render;
mod report;
mod snapshot;
mod source;
mod status;
mod stock;
mod target;
mod timeline;
mod why;
mod wording;

use std::path::PathBuf;

use boatswain_api::ObjectRef;
use boatswain_runtime::ApiError;

pub use crate::{
    archive::{Archive, Extent, Gathered},
    ours::says_nobody_runs,
    report::{Finding, Report},
    source::{Source, dump::read_text},
    status::{Status, changes, status},
    target::{Target, TargetError},
    timeline::{Timeline, timeline},
    why::{Question, why},
};

/// Why there is no explanation.
#[derive(Debug, thiserror::Error)]
pub enum WhyError {
    /// The object that was asked about does not exist.
    #[error("{0} does not exist; `kubectl get {kind}{all}` lists those that do", kind = .0.kind.to_lowercase(), all = if kinds::Kind::named(&.0.kind).is_some_and(|it| it.is_namespaced) { " -A" } else { "" })]
    NotFound(ObjectRef),
    /// The object that was asked about is not in the dump.
    #[error("{0} is not in the dump")]
    NotInDump(ObjectRef),
    /// Objects of that name are in several namespaces.
    #[error("{0} exists in {1}; give -n")]
    Ambiguous(ObjectRef, String),
    /// The user may not list the kind of the object that was asked about.
    #[error("cannot explain {0}, because you may not list objects of its kind")]
    Forbidden(ObjectRef),
    /// The user may list none of the kinds that an explanation rests on.
    #[error(
        "cannot explain the cluster, because you may not list any of its Hosts, Nodes, Pods or other objects"
    )]
    NothingReadable,
    /// A file cannot be read or written.
    #[error("cannot use {}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// Why not.
        source: std::io::Error,
    },
    /// The files hold nothing to explain.
    #[error(
        "no object and no log with an error is in there; give the output of `kubectl get -o yaml`, a must-gather or an archive. `boatswain timeline` reads tables of events"
    )]
    EmptyDump,
    /// The cluster could not be read.
    #[error(transparent)]
    Api(ApiError),
}
