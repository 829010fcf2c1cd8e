//! Real hosts: sshd, systemd, containerd and a kubelet. These need root.

mod access;
mod faults;
mod lifecycle;
mod preflight;
mod profiles;
mod removal;
mod steps;
mod upgrades;

pub use steps::{differences, inventory, is_settled};
pub use upgrades::upgraded;
