//! Machines, MachineSets and health checks.

mod approval;
mod aws;
mod azure;
mod conformance;
mod definitions;
mod faults;
pub mod fleet;
mod health;
mod lifecycle;
pub mod local;
mod over_ssh;
mod set_faults;
mod set_steps;
mod sets;
mod vanishing;
