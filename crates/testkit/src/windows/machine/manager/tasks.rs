//! The task scheduler. Its tasks run PowerShell, and outlive the SSH connection that started them.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::processes::{Owner, Process};
use super::{Manager, power};
use crate::windows::machine::state::Task;
use crate::windows::machine::{command_line, myself, shell};

const POWERSHELL: &str = r"C:\Windows\System32\WindowsPowerShell\v1.0\powershell.exe";

impl Manager {
    pub(super) fn tasks(&self) -> Value {
        let describe = |task: &Task| {
            json!({
                "TaskName": task.name,
                "TaskPath": r"\",
                "State": if self.instance(task).is_some() { "Running" } else { "Ready" },
                "Actions": [{ "Execute": task.execute, "Arguments": task.arguments }],
            })
        };
        self.state.tasks.values().map(describe).collect()
    }

    pub(super) fn register_task(&mut self, task: Task, force: bool) -> Result<()> {
        let exists = self.settings.say("The task already exists.", "Die Aufgabe ist bereits vorhanden.");
        ensure!(force || self.task(&task.name).is_err(), exists);
        ensure!(shell::is_powershell(&task.execute), "the stand-in's tasks run only powershell.exe");
        self.folder.journal(format!("task-register {}", task.name));
        self.state.tasks.insert(task.name.to_lowercase(), task);
        Ok(())
    }

    /// Succeeds without effect if the task is running, or has no session to run in.
    pub(super) fn start_task(&mut self, name: &str) -> Result<()> {
        let task = self.task(name)?;
        if self.instance(&task).is_some() || !task.unattended {
            return Ok(());
        }
        let mut command = myself("powershell")?;
        command.arg("powershell").args(command_line::split(&task.arguments)).env_clear().stdin(Stdio::null());
        let (owner, line) =
            (Owner::Task(name.to_lowercase()), format!("{} {}", task.execute, task.arguments));
        self.processes.push(Process::new(command.spawn()?, owner, "powershell", POWERSHELL.to_owned(), line));
        self.folder.journal(format!("task-start {}", task.name));
        Ok(())
    }

    pub(super) fn stop_task(&mut self, name: &str) -> Result<()> {
        let task = self.task(name)?;
        if let Some(process) = self.instance(&task) {
            power::end_descendants(process.child.id().cast_signed());
            process.signal(Signal::SIGKILL);
            self.folder.journal(format!("task-stop {}", task.name));
        }
        Ok(())
    }

    /// A running instance carries on.
    pub(super) fn unregister_task(&mut self, name: &str) -> Result<()> {
        self.folder.journal(format!("task-unregister {}", self.task(name)?.name));
        self.state.tasks.remove(&name.to_lowercase());
        Ok(())
    }

    fn task(&self, name: &str) -> Result<Task> {
        let absent = self.settings.say("No such task was found.", "Die Aufgabe wurde nicht gefunden.");
        self.state.tasks.get(&name.to_lowercase()).cloned().context(absent)
    }

    fn instance(&self, task: &Task) -> Option<&Process> {
        self.processes.iter().find(|process| process.owner == Owner::Task(task.name.to_lowercase()))
    }
}
