//! Linux with systemd: which files a node has, and how a script on the host is told to look and change.

mod containerd;
mod kubelet;
mod layout;
mod report;
mod request;

pub(crate) use layout::{CLUSTER_CA, NodeSettings, extra_paths, render};
pub(crate) use report::read_report;
pub(crate) use request::{encode, journal_command};
