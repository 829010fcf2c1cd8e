//! Reads and applies Kubernetes manifests.
