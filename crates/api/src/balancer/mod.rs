//! MetalLB's resources. The `balancer` component reads their specs leniently, and checks them itself.

mod definitions;
pub mod names;

pub use definitions::crds;
