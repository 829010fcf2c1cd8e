//! The way in for the fuzzer.

use super::request::{Request, named_node};

/// Whether a certificate request is well formed and signed, and the node that it names.
pub fn request(pem: &[u8]) -> (bool, Option<String>) {
    (Request::read(pem).and_then(|request| request.verify()).is_ok(), named_node(pem))
}
