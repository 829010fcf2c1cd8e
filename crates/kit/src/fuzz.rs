//! The way in for the fuzzer.

use std::path::Path;

use boatswain_api::{Component, Os};

/// Unpacks an archive of CNI plugins into `folder`, and returns their names.
pub fn programs(os: Os, archive: &Path, folder: &Path) -> Vec<String> {
    let files = crate::unpack::extract_programs(Component::CniPlugins, os, archive, folder);
    files.unwrap_or_default().into_keys().collect()
}
