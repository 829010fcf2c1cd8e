//! The way in for the fuzzer.

use crate::{Files, Shallow};

/// Lays an image's layer over the files `below`.
pub fn layer(layer: &[u8], below: Files) -> Result<Files, String> {
    crate::layer::unpack(layer, &mut Shallow::of(&["manifests"]), below)
}
