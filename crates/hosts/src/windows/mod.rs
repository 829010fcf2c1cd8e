//! Windows Server: which files and services a node has, and how PowerShell on the host is told to look
//! and change. The layout is the Windows Machine Config Operator's, so that its nodes can be adopted.

mod cluster;
mod kubelet;
mod layout;
mod logs;
mod marks;
mod paths;
mod prepare;
mod report;
mod request;
mod services;
#[cfg(test)]
mod tests;

pub(crate) use cluster::WindowsCluster;
pub(crate) use layout::{NodeSettings, render};
pub(crate) use logs::{logs_command, read_logs};
pub(crate) use marks::{add_cloud_marks, add_marks, pinned_host_key};
pub(crate) use paths::{CLUSTER_CA, canonical_path};
pub use prepare::Preparation;
pub(crate) use report::{idle_time, read_report};
pub(crate) use request::encode;
