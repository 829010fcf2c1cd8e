//! Control groups (version 2), used only to know which processes are a sandbox's or a host's.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::sys::statfs::{CGROUP2_SUPER_MAGIC, statfs};
use nix::unistd::Pid;

use crate::util;

/// Where the hierarchy is mounted, alone or beside version 1.
pub(crate) fn mount_point() -> Option<PathBuf> {
    ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"]
        .into_iter()
        .find(|path| statfs(*path).is_ok_and(|mounted| mounted.filesystem_type() == CGROUP2_SUPER_MAGIC))
        .map(PathBuf::from)
}

/// Moves this process into `group`. Its parent must exist, so a removed sandbox cannot be entered.
pub(crate) fn join(group: &Path) -> Result<()> {
    let joined = match fs::create_dir(group) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => fs::write(group.join("cgroup.procs"), "0"),
    };
    joined.with_context(|| format!("cannot join the control group {}", group.display()))
}

/// Kills every process in and under `group`, and removes it.
pub(crate) fn destroy(group: &Path) -> Result<()> {
    util::block_until(&format!("the processes in {} to end", group.display()), || {
        // This ends them all at one instant, like a power cut. Linux before 5.14 lacks it.
        let _ = fs::write(group.join("cgroup.kill"), "1");
        kill_and_remove(group)
    })
}

fn kill_and_remove(group: &Path) -> Result<bool> {
    let members = fs::read_to_string(group.join("cgroup.procs")).unwrap_or_default();
    // A process outside our pid namespace is listed as 0, which to kill(2) means our own group.
    for pid in members.lines().filter_map(|line| line.parse().ok()).filter(|pid| *pid > 0) {
        let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
    }
    for entry in fs::read_dir(group).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            kill_and_remove(&entry.path())?;
        }
    }
    match fs::remove_dir(group) {
        Err(error) if error.kind() == ErrorKind::ResourceBusy => Ok(false),
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(error).with_context(|| format!("cannot remove the control group {}", group.display()))
        }
        _ => Ok(true),
    }
}
