//! A sandbox's background processes: their logs, and waiting for them to start working.

use std::fs::File;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::folder::Folder;
use crate::process::ProcessId;
use crate::util;

#[derive(Debug)]
pub(crate) struct Daemon {
    name: String,
    log: PathBuf,
    /// Absent if it ended at once.
    pub process: Option<ProcessId>,
    reaper: thread::JoinHandle<()>,
}

impl Daemon {
    pub(crate) fn spawn(folder: &Folder, name: &str, mut command: Command) -> Result<Self> {
        let log = folder.log(name);
        let open = || {
            let file = File::options().append(true).create(true).open(&log);
            file.with_context(|| format!("cannot open {}", log.display()))
        };
        command.stdin(Stdio::null()).stdout(open()?).stderr(open()?);
        let mut child = command.spawn().with_context(|| format!("cannot start {name}"))?;
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", child.id())).unwrap_or_default();
        let process = ProcessId::from_stat(&stat);
        Ok(Self { name: name.to_owned(), log, process, reaper: thread::spawn(move || drop(child.wait())) })
    }

    /// Fails, with the end of its log, if the process has exited.
    fn check(&self) -> Result<()> {
        ensure!(!self.reaper.is_finished(), "{} exited:\n{}", self.name, util::tail(&self.log));
        Ok(())
    }
}

/// Repeats `check` until it passes. Fails at once if one of `daemons` exits.
pub(crate) async fn wait_for<F: Future<Output = Result<()>>>(
    what: &str,
    daemons: &[Daemon],
    check: impl Fn() -> F,
) -> Result<()> {
    let deadline = tokio::time::Instant::now() + util::PATIENCE;
    loop {
        let outcome = tokio::time::timeout(Duration::from_secs(20), check()).await;
        let Err(error) = outcome.context("no answer").flatten() else { return Ok(()) };
        daemons.iter().try_for_each(Daemon::check)?;
        if tokio::time::Instant::now() > deadline {
            return Err(error.context(format!("gave up waiting for {what}")));
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
