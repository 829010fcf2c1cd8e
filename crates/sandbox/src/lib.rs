//! A real Kubernetes control plane on this machine, with hosts to join to it.
//!
//! As root, a [`Sandbox`] has a network of its own with no route out, and each [`SandboxHost`] is a
//! Debian system with systemd and sshd in its own namespaces. Otherwise the control plane listens on
//! loopback and the only nodes are [`SimulatedKubelet`]s. Through the [`LocalProvider`], a Machine becomes either.
//!
//! A sandbox is a folder in the cache and a supervisor process, and is alive while that process is.
//! Every other process starts through `enter`, which records it before it runs, so whoever removes the
//! sandbox can find them all. Namespaces and mounts are anonymous and end with their processes.

mod cache;
mod cgroup;
pub mod cli;
mod cloud;
mod cluster;
mod daemon;
mod enter;
mod folder;
mod greeter;
mod host;
mod neighbour;
mod network;
mod process;
mod profile;
mod registry;
mod sandbox;
mod services;
mod simulated;
mod supervisor;
mod tools;
mod util;

pub use cache::root as cache_dir;
pub use cloud::{Console, LocalProvider, LocalVm, VmMode};
pub use cluster::{KUBEADM_BOOTSTRAP_GROUP, Server};
pub use host::{HostOptions, SandboxHost, can_run_hosts};
pub use neighbour::Neighbour;
pub use process::find as find_program;
pub use profile::{BUSYBOX_IMAGE, file_url};
pub use registry::SandboxRegistry;
pub use sandbox::{Options, Sandbox};
pub use services::router_programs;
pub use simulated::{KubeletErrands, KubeletOptions, SimulatedKubelet};
pub use tools::powershell;
