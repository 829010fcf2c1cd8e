//! Machines, MachineSets and health checks.

pub mod approval;
pub mod aws;
mod azure;
mod conformance;
mod connections;
mod definitions;
mod faults;
pub mod fleet;
mod health;
mod lifecycle;
pub mod local;
mod over_ssh;
mod set_faults;
pub mod set_steps;
mod sets;
mod vanishing;
