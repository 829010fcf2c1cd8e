//! Load-balancer addresses: allocation on any machine, and announcements on real hosts, which need root.

mod allocation;
mod bgp;
mod configuration;
mod faults;
mod layer2;
pub mod rig;
