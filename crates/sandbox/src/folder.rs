//! A sandbox's folder: what is in it, and removing it with everything that it records.
//!
//! Sandboxes are created and removed under one lock, so a folder without a living supervisor is dead.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::cache::{self, Lock};
use crate::process::ProcessId;
use crate::{cgroup, util};

/// What other processes need to know of a running sandbox.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct State {
    pub supervisor: ProcessId,
    /// The API server's port, on loopback both inside the sandbox's network and outside.
    pub port: u16,
    /// Absent in a simulated sandbox.
    pub isolation: Option<Isolation>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Isolation {
    /// The network namespace, as a path under the supervisor in `/proc`.
    pub network: PathBuf,
    pub cgroup: PathBuf,
}

#[derive(Clone, Debug)]
pub(crate) struct Folder(PathBuf);

impl Folder {
    pub(crate) fn named(name: &str) -> Result<Self> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
        ensure!(
            (1..=100).contains(&name.len()) && name.chars().all(allowed),
            "{name:?} cannot name a sandbox: use 1 to 100 letters, digits, '-' and '_'"
        );
        Ok(Self(cache::root()?.join("sandboxes").join(name)))
    }

    pub(crate) fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn name(&self) -> String {
        self.0.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub(crate) fn join(&self, entry: impl AsRef<Path>) -> PathBuf {
        self.0.join(entry)
    }

    pub(crate) fn kubeconfig(&self) -> PathBuf {
        self.join("kubeconfig")
    }

    pub(crate) fn log(&self, process: &str) -> PathBuf {
        self.join(format!("logs/{process}.log"))
    }

    /// Holds an empty file named for each process, where there is no control group to hold them.
    pub(crate) fn processes(&self) -> PathBuf {
        self.join("processes")
    }

    fn siblings(&self) -> &Path {
        self.0.parent().unwrap_or(&self.0)
    }

    /// Takes the lock that all sandboxes share.
    pub(crate) fn lock(&self) -> Result<Lock> {
        Lock::acquire(self.siblings())
    }

    pub(crate) fn state(&self) -> Option<State> {
        serde_json::from_slice(&fs::read(self.join("state.json")).ok()?).ok()
    }

    pub(crate) fn running(&self) -> Result<State> {
        let name = self.name();
        self.state().filter(|state| state.supervisor.is_alive()).with_context(|| {
            format!("the sandbox {name} is not running; start it with `boatswain sandbox up --name {name}`")
        })
    }

    pub(crate) fn save(&self, state: &State) -> Result<()> {
        util::write(&self.join("state.json"), serde_json::to_vec(state)?)
    }

    /// Removes every dead sandbox. One that resists is reported, and holds up only its own name.
    pub(crate) fn sweep(&self, lock: &Lock) {
        for entry in fs::read_dir(self.siblings()).into_iter().flatten().flatten() {
            let folder = Self(entry.path());
            if folder.running().is_err()
                && let Err(error) = folder.remove(lock)
            {
                eprintln!("Cannot clear away the dead sandbox {}: {error:#}", folder.name());
            }
        }
    }

    /// Removes the sandbox, unless its name has passed to one with another supervisor.
    pub(crate) fn remove_if_run_by(&self, supervisor: &ProcessId) -> Result<()> {
        let lock = self.lock()?;
        match self.state() {
            Some(state) if state.supervisor != *supervisor => Ok(()),
            _ => self.remove(&lock),
        }
    }

    /// Ends the sandbox's processes, then deletes its files, so that an interrupted removal can be repeated.
    pub(crate) fn remove(&self, _: &Lock) -> Result<()> {
        if let Some(state) = self.state() {
            if state.supervisor != ProcessId::current()? {
                state.supervisor.kill()?;
            }
            if let Some(isolation) = state.isolation {
                cgroup::destroy(&isolation.cgroup)?;
            }
        }
        self.kill_recorded_processes()?;
        util::remove_dir(&self.0)
    }

    /// Once the list itself is gone, no process can add itself to it.
    fn kill_recorded_processes(&self) -> Result<()> {
        let list = self.processes();
        util::block_until("the sandbox's processes to end", || {
            for entry in fs::read_dir(&list).into_iter().flatten().flatten() {
                if let Some(process) = entry.file_name().to_str().and_then(ProcessId::from_file_name) {
                    process.kill()?;
                }
                let record = entry.path();
                fs::remove_file(&record).with_context(|| format!("cannot remove {}", record.display()))?;
            }
            Ok(fs::remove_dir(&list).is_ok() || !list.exists())
        })
    }
}
