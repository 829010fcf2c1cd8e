//! End-to-end scenarios: the real binary, under its shipped RBAC, against a real control plane.
//!
//! Scenarios in a module named `extended` run in `make test-all`, and not in `make test`.
#![allow(clippy::expect_used, clippy::indexing_slicing, clippy::panic, clippy::unwrap_used)]
#![expect(unreachable_pub, reason = "a program exports nothing")]

mod accounts;
mod approver;
mod balancer;
mod controller;
mod demo;
mod deploy;
mod disturbance;
mod drain;
mod explain;
mod hosts;
mod in_cluster;
mod install;
mod instances;
mod kills;
mod machines;
mod moving;
mod objects;
mod openshift;
mod operators;
mod powershell;
mod prepare;
mod proxies;
mod releases;
mod runtime;
mod soak;
mod subnets;
mod windows;
mod world;
