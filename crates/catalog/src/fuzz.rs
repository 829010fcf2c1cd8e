//! The way in for the fuzzer.

/// Indexes a catalog of one file.
pub fn index(content: &[u8]) -> Result<crate::Index, crate::Error> {
    crate::read::index_of("catalog", content)
}
