//! What every controller stands on.
//!
//! A [`Runtime`] owns one [`Cache`] for each kind. A controller subscribes to the caches that it needs,
//! turns their changes into keys on its [`Queue`], and reconciles each key: it observes the caches, plans,
//! and acts through [`Runtime::client`]. That client refuses to write in a dry run and while the leader
//! Lease is in doubt, so no controller has to remember to check.

mod backoff;
mod cache;
mod client;
mod election;
mod events;
mod exposition;
mod fresh;
mod guard;
mod key;
mod kinds;
mod leader_report;
pub mod logging;
mod metrics;
mod queue;
mod rbac;
mod request;
mod runtime;
pub mod server;
mod store;
mod upstream;
mod warnings;
mod watch_health;
mod write;

pub use backoff::Backoff;
pub use cache::{Cache, CacheState, Cached, Scope, Subscription};
pub use client::{ApiError, ApiResultExt, connect};
pub use election::{Election, lead};
pub use events::Severity;
pub use exposition::{Exposition, SampleLabels};
pub use fresh::Fresh;
pub use guard::{Guarded, Malformed};
pub use key::key_of;
pub use kinds::PODS_BY_NODE;
pub use leader_report::LeaderReport;
pub use metrics::Metrics;
pub use queue::{Next, Queue};
pub use rbac::{PERMISSIONS, Permission, READ, WATCH};
pub use request::RequestError;
pub use runtime::Runtime;
pub use store::Index;
pub use upstream::Upstream;
pub use warnings::with_warnings;
pub use write::{delete_exactly, set_finalizer, write_status};
