//! Machines and Nodes on Azure, against its stand-in.

mod corpus;
mod doubts;
mod faults;
mod leaks;
mod lifecycle;
mod nodes;
pub mod provider;
mod proxy;
mod rig;
mod windows;
