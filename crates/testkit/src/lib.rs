//! Support for boatswain's tests: visible skips, waiting on conditions, the [`FaultProxy`], a [`WebProxy`], a [`Registry`],
//! and a stand-in each for [`windows`] hosts, [`aws`] and [`azure`].

#![expect(
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    reason = "test support reports trouble by failing the test"
)]

pub mod aws;
pub mod azure;
mod form;
mod hold;
mod proxy;
mod registry;
mod serving;
mod skip;
mod wait;
mod web_proxy;
pub mod windows;

pub use proxy::{Class, Failure, FaultProxy, LoggedRequest, Outage};
pub use registry::{Registry, RegistryOptions};
pub use skip::{corpus, require_tool, skip};
pub use wait::{eventually, eventually_within};
pub use web_proxy::WebProxy;
