//! boatswain itself in a sandbox, as `up` and `demo` run it.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result};
use boatswain_api::names;
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;

use crate::daemon::{Daemon, wait_for};
use crate::{Sandbox, process, util};

pub(super) const INSTALL: [&str; 3] = ["install", "--no-deployment", "--components=all"];
/// A user-data Secret, and the MachineSet `workers`.
pub(super) const MACHINE_SET: &str = include_str!("../../manifests/machineset-local.yaml");

/// Writes `manifest` into the sandbox, and returns its path.
pub(super) fn write_machine_set(sandbox: &Sandbox, manifest: &str) -> Result<PathBuf> {
    let path = sandbox.dir().join("machineset.yaml");
    util::write(&path, manifest).map(|()| path)
}

/// Installs every component, and the hosts' profile if there are hosts.
pub(super) async fn install(sandbox: &Sandbox) -> Result<()> {
    let mut install = sandbox.command(&sandbox.launcher.program);
    install.args(INSTALL).stdin(Stdio::null());
    process::output("boatswain install", install).await?;
    if !sandbox.is_simulated() {
        let mut apply = sandbox.command(sandbox.kubectl());
        apply.args(["apply", "-f"]).arg(sandbox.profile_manifest()).stdin(Stdio::null());
        process::output("applying the hosts' profile", apply).await?;
    }
    Ok(())
}

/// Runs every component until the sandbox is removed, and returns once they lead.
pub(super) async fn start(sandbox: &Sandbox) -> Result<()> {
    let launcher = &sandbox.launcher;
    let mut command = launcher.daemon(names::PROGRAM, &launcher.program);
    // This cloud has no limit on requests, and nobody wants to watch a sandbox for minutes.
    command.args([
        "run",
        "--components=all",
        "--listen=127.0.0.1:0",
        "--inventory-interval=1",
        "--gone-after=10",
    ]);
    let folders: [OsString; 4] = [
        "--local-root".into(),
        sandbox.kit_dir().into(),
        "--cache-dir".into(),
        sandbox.dir().join("cache").into(),
    ];
    command.args(folders);
    let controller = [Daemon::spawn(&launcher.folder, names::PROGRAM, command)?];
    let leases = Api::<Lease>::namespaced(sandbox.cluster.admin.clone(), names::NAMESPACE);
    let leads = || async { leases.get(names::PROGRAM).await.map(drop).context("it has taken no Lease") };
    wait_for("boatswain", &controller, leads).await
}
