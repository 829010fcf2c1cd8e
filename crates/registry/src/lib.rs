//! Pulls from and pushes to OCI registries.
