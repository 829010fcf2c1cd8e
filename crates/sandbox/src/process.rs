//! Naming a process so that it cannot be mistaken for another, and running programs.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, bail};
use boatswain_api::names;
use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use crate::util;

/// One process. A pid alone is reused; with its start time and the machine's boot it is not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ProcessId {
    pub pid: i32,
    pub started: u64,
    boot: String,
}

impl ProcessId {
    pub(crate) fn current() -> Result<Self> {
        Self::from_stat(&util::read("/proc/self/stat".as_ref())?).context("cannot parse /proc/self/stat")
    }

    /// Reads the text of `/proc/PID/stat`. A process that has ended gives `None`.
    pub(crate) fn from_stat(stat: &str) -> Option<Self> {
        let pid = stat.split_once(' ')?.0.parse().ok()?;
        // The program's name, in parentheses, may itself hold spaces and parentheses.
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let (state, threads, started) = (*fields.first()?, *fields.get(17)?, fields.get(19)?.parse().ok()?);
        // The first thread is also a zombie while another thread runs exec, or has yet to exit.
        if matches!(state, "Z" | "X") && matches!(threads, "0" | "1") {
            return None;
        }
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?.trim().to_owned();
        Some(Self { pid, started, boot })
    }

    pub(crate) fn to_file_name(&self) -> String {
        format!("{}_{}_{}", self.pid, self.started, self.boot)
    }

    pub(crate) fn from_file_name(name: &str) -> Option<Self> {
        let (pid, rest) = name.split_once('_')?;
        let (started, boot) = rest.split_once('_')?;
        Some(Self { pid: pid.parse().ok()?, started: started.parse().ok()?, boot: boot.to_owned() })
    }

    pub(crate) fn is_alive(&self) -> bool {
        let stat = fs::read(format!("/proc/{}/stat", self.pid)).unwrap_or_default();
        Self::from_stat(&String::from_utf8_lossy(&stat)).as_ref() == Some(self)
    }

    /// Kills the process, unless it has ended, and waits until it has.
    pub(crate) fn kill(&self) -> Result<()> {
        if self.is_alive() {
            match kill(Pid::from_raw(self.pid), Signal::SIGKILL) {
                Ok(()) | Err(Errno::ESRCH) => {}
                Err(error) => return Err(error).with_context(|| format!("cannot kill process {}", self.pid)),
            }
        }
        util::block_until(&format!("process {} to end", self.pid), || Ok(!self.is_alive()))
    }
}

/// `PATH` with the system folders, which `su` and cron leave out.
pub(crate) fn search_path() -> OsString {
    let mut path = env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    path.push(":/usr/sbin:/sbin");
    path
}

/// Finds a program on `PATH`, or in the system folders that an ordinary user's lacks.
pub fn find(program: &str) -> Option<PathBuf> {
    env::split_paths(&search_path()).filter(|dir| dir.is_absolute()).map(|dir| dir.join(program)).find(
        |path| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0),
    )
}

/// What a user types to run boatswain at `program`: its bare name only if `PATH` leads to that very file.
pub(crate) fn as_typed(program: &Path) -> String {
    let found = find(names::PROGRAM).and_then(|found| found.canonicalize().ok());
    if found.is_some() && found == program.canonicalize().ok() {
        names::PROGRAM.to_owned()
    } else {
        quoted(program)
    }
}

/// A path as a shell would need it typed.
pub(crate) fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    if text.chars().all(|c| c.is_alphanumeric() || "/-._".contains(c)) {
        text.into_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

/// Runs a command to its end and returns its standard output. `what` names it in an error.
pub(crate) async fn output(what: &str, command: Command) -> Result<String> {
    let output = tokio::process::Command::from(command).kill_on_drop(true).output().await;
    let output = output.with_context(|| format!("cannot start {what}"))?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    if !output.status.success() {
        // debootstrap and apt-get report their failures on standard output.
        let mut last_lines: Vec<_> = stdout.lines().rev().take(10).collect();
        last_lines.reverse();
        let stderr = String::from_utf8_lossy(&output.stderr);
        last_lines.push(stderr.trim_end());
        bail!("{what} failed ({}): {}", output.status, last_lines.join("\n").trim());
    }
    Ok(stdout.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_that_only_shares_the_pid_is_not_killed() {
        let current = ProcessId::current().unwrap();
        let earlier = ProcessId { started: current.started - 1, ..current.clone() };
        let before_a_reboot = ProcessId { boot: "another".to_owned(), ..current.clone() };
        earlier.kill().unwrap();
        before_a_reboot.kill().unwrap();
        assert!(current.is_alive());
    }
}
