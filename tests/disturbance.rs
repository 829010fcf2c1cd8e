//! An API server that is slow, drops watches and fails.

use std::time::Duration;

use boatswain_testkit::Failure;

use crate::{kills::seed, world::World};

/// From now on, watches lag by `lag_ms` and are cut at random, and this `share` of requests fails.
pub fn disturb(world: &World, lag_ms: u64, share: f64) {
    world.proxy.lag_watches(Duration::from_millis(lag_ms));
    world.proxy.cut_watches_at_random(seed(), Duration::from_secs(2));
    world.proxy.fail_requests(seed(), share, &Failure::ALL);
}

/// Only the proxy's own answers count: the API server also gives conflicts, and refuses evictions.
#[track_caller]
pub fn assert_disturbed(world: &World) {
    let requests = world.proxy.requests();
    let failed = requests.iter().filter(|request| !request.forwarded && request.status.is_some());
    assert!(failed.count() >= 3, "the failures did not happen");
}
