//! Fetches, verifies and builds the binaries that make a host a node.
