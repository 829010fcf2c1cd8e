//! Support for boatswain's tests: visible skips, waiting on conditions, and the [`FaultProxy`].

#![expect(clippy::expect_used, clippy::panic, reason = "test support reports trouble by failing the test")]

mod proxy;
mod skip;
mod wait;

pub use proxy::{Class, Failure, FaultProxy, LoggedRequest, Outage};
pub use skip::{require_tool, skip};
pub use wait::{eventually, eventually_within};
