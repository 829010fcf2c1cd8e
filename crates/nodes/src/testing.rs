//! What this crate's tests share.

use k8s_openapi::api::core::v1::Node;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

/// The same cases on every run.
pub(crate) fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// A Node whose Ready condition has the status `ready`.
pub(crate) fn node(name: &str, ready: &str) -> Node {
    serde_json::from_value(json!({
        "metadata": { "name": name, "uid": format!("uid-of-{name}") },
        "status": { "conditions": [{ "type": "Ready", "status": ready }] },
    }))
    .unwrap()
}
