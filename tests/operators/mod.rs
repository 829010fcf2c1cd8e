//! Operators, from catalogs to running pods.

mod approvals;
mod catalogs;
mod corpus;
mod faults;
mod greeter;
mod groups;
mod incident;
mod neighbours;
mod resolution;
pub mod rig;
mod takeover;
mod upgrades;
