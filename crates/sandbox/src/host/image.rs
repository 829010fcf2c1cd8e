//! What this machine needs to run hosts, and the system image that they share.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::Result;
use nix::sys::statfs::{OVERLAYFS_SUPER_MAGIC, statfs};
use nix::unistd::{AccessFlags, access, geteuid};
use sha2::{Digest, Sha256};

use crate::cache::{self, Build, Lock};
use crate::{cgroup, process, tools, util};

const BUILD_SCRIPT: &str = include_str!("image.sh");

/// Programs that hosts need on the machine, with their Debian packages.
const PROGRAMS: [(&str, &str); 5] = [
    ("debootstrap", "debootstrap"),
    ("ip", "iproute2"),
    ("mount", "mount"),
    ("nsenter", "util-linux"),
    ("unshare", "util-linux"),
];

/// Whether this process can boot real hosts, and if not, why.
pub fn can_run_hosts() -> Result<(), String> {
    if !geteuid().is_root() {
        return Err("needs root".to_owned());
    }
    if cgroup::mount_point().is_none_or(|path| access(&path, AccessFlags::W_OK).is_err()) {
        return Err("needs a writable cgroup version 2 hierarchy".to_owned());
    }
    let probe = Command::new("unshare").args(["--net", "--mount", "--pid", "--fork", "true"]).output();
    if !probe.is_ok_and(|probe| probe.status.success()) {
        return Err("needs permission to create namespaces".to_owned());
    }
    let cache = cache::root().map_err(|error| error.to_string())?;
    let disk = cache.ancestors().find_map(|dir| statfs(dir).ok());
    if disk.is_some_and(|disk| disk.filesystem_type() == OVERLAYFS_SUPER_MAGIC) {
        return Err("needs BOATSWAIN_CACHE on a file system other than overlayfs".to_owned());
    }
    let missing = missing_packages();
    if !missing.is_empty() && process::find("apt-get").is_none() {
        return Err(format!("needs these packages: {}", missing.join(", ")));
    }
    Ok(())
}

fn missing_packages() -> Vec<&'static str> {
    let missing = PROGRAMS.into_iter().filter(|(program, _)| process::find(program).is_none());
    missing.map(|(_, package)| package).collect()
}

/// Returns the folder that `image.sh` fills, building it if this is the first use.
pub(crate) async fn prepare() -> Result<PathBuf> {
    build("host-image", BUILD_SCRIPT, "the hosts' Debian system").await
}

/// Returns the folder in the cache that `script` fills with debootstrap's help.
pub(crate) async fn build(name: &str, script: &str, what: &str) -> Result<PathBuf> {
    install_packages().await?;
    let version: String = hex::encode(Sha256::digest(script)).chars().take(12).collect();
    let image = cache::root()?.join(format!("{name}-{version}"));
    if let Some(build) = Build::start(&image).await? {
        eprintln!("Building {what} in {}; this takes a minute or two, once", image.display());
        util::create_dir(&image)?;
        // In namespaces of their own, debootstrap's mounts and processes end with it.
        let mut command = Command::new("unshare");
        command.args(["--mount", "--pid", "--kill-child", "--mount-proc", "bash", "-c", script, name]);
        command.arg(&image).arg(tools::architecture()?.to_string());
        command.env("PATH", process::search_path()).stdin(build.lock.as_stdin()?);
        process::output(&format!("building {what}"), command).await?;
        build.finish()?;
    }
    Ok(image)
}

async fn install_packages() -> Result<()> {
    if missing_packages().is_empty() {
        return Ok(());
    }
    let _lock = util::blocking(|| Lock::acquire(&cache::root()?.join("apt"))).await?;
    let packages = missing_packages();
    if packages.is_empty() {
        return Ok(());
    }
    eprintln!("Installing with apt-get: {}", packages.join(", "));
    // One unreachable third-party source fails the update, and the install may work regardless.
    let _ = apt_get(&["update"]).await;
    apt_get(&[&["install", "--yes", "--no-install-recommends"], packages.as_slice()].concat()).await
}

async fn apt_get(arguments: &[&str]) -> Result<()> {
    let mut command = Command::new("apt-get");
    command.args(["-o", "DPkg::Lock::Timeout=300"]).args(arguments).stdin(Stdio::null());
    command.env("PATH", process::search_path()).env("DEBIAN_FRONTEND", "noninteractive");
    process::output("apt-get", command).await.map(drop)
}
