//! ClusterNetworks and HostSubnets.

mod faults;
mod lifecycle;
pub mod rig;
mod stuck;
