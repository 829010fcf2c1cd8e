//! A real local Kubernetes cluster with hosts to join.
