//! The way in for the fuzzer.

use k8s_openapi::api::core::v1::ConfigMap;

/// What is said about each entry of `windows-instances` that cannot be used.
pub fn entries(map: &ConfigMap) -> Vec<boatswain_api::Blocker> {
    crate::entry::entries(map).iter().filter_map(crate::entry::Entry::blocker).collect()
}
