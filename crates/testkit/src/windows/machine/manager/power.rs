//! Rebooting, and the other ways in which Windows drops its SSH connections.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::Result;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::Manager;
use crate::windows::machine::state::Folder;

const SHUTDOWN: Duration = Duration::from_millis(500);
const OUTAGE: Duration = Duration::from_millis(300);

impl Manager {
    pub(super) fn request_reboot(&mut self) {
        if self.reboot_at.is_none() {
            self.folder.journal("reboot");
            self.reboot_at = Some(Instant::now() + SHUTDOWN);
        }
    }

    pub(super) fn reboot_if_due(&mut self) -> Result<()> {
        let due = self.reboot_at.is_some_and(|at| at <= Instant::now());
        if due && !self.folder.0.join(Folder::HOLD_REBOOT).exists() {
            cut_ssh();
            // This ends the host's own pid namespace.
            Command::new("busybox").args(["reboot", "-f", "-n"]).status()?;
        }
        Ok(())
    }
}

/// What happens when the adapter is bound to a virtual switch, or released from one.
pub(super) fn rebind_adapter() -> Result<()> {
    if cut_ssh() {
        Folder::inside().journal("ssh-cut");
    }
    let link = |state| Command::new("ip").args(["link", "set", "eth0", state]).status();
    // Clients should learn of the cut, and the kernel needs a moment to tell them.
    thread::sleep(OUTAGE / 3);
    link("down")?;
    thread::sleep(OUTAGE);
    link("up")?;
    Ok(())
}

/// Ends all that descends from the listening sshd. Sessions go first, so none reports an exit status.
/// Returns whether there were any.
fn cut_ssh() -> bool {
    let listener = fs::read_to_string("/run/sshd.pid").ok().and_then(|pid| pid.trim().parse().ok());
    listener.is_some_and(end_descendants)
}

/// Kills parents before their children, and returns whether there were any.
pub(super) fn end_descendants(ancestor: i32) -> bool {
    let mut children = BTreeMap::<i32, Vec<i32>>::new();
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let stat = fs::read_to_string(entry.path().join("stat")).unwrap_or_default();
        let parent = stat.rsplit_once(") ").and_then(|(_, fields)| fields.split(' ').nth(1)?.parse().ok());
        if let Some((parent, pid)) = parent.zip(entry.file_name().to_string_lossy().parse().ok()) {
            children.entry(parent).or_default().push(pid);
        }
    }
    let mut doomed = children.remove(&ancestor).unwrap_or_default();
    let found = !doomed.is_empty();
    while let Some(pid) = doomed.pop() {
        let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
        doomed.extend(children.remove(&pid).unwrap_or_default());
    }
    found
}
