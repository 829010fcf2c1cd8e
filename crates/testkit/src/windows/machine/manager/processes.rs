//! The processes of services and tasks, and the locks that Windows would hold on their executables.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::Instant;

use anyhow::Result;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::Manager;
use super::services::Error;
use crate::windows::machine::programs::{self, Marker};
use crate::windows::machine::state::Service;
use crate::windows::machine::{command_line, myself};

const LOG_RUNNER: &str = "kube-log-runner";

pub(super) struct Process {
    pub child: Child,
    pub owner: Owner,
    pub program: String,
    pub path: String,
    pub command_line: String,
    /// The log runner that started it, and that ends when it does.
    pub parent: Option<u32>,
    pub ready: bool,
    /// When a stopped service's process ends, unless it is made to linger.
    pub ends_at: Option<Instant>,
    lock: Option<Lock>,
}

#[derive(Clone, PartialEq)]
pub(super) enum Owner {
    Service(String),
    Task(String),
}

struct Lock {
    executable: File,
    modified: (i64, i64),
}

impl Lock {
    fn on(path: &Path) -> Result<Self> {
        let executable = File::open(path)?;
        let metadata = executable.metadata()?;
        Ok(Self { executable, modified: (metadata.mtime(), metadata.mtime_nsec()) })
    }

    fn is_broken(&self) -> bool {
        let now = self.executable.metadata();
        now.is_ok_and(|now| now.nlink() == 0 || (now.mtime(), now.mtime_nsec()) != self.modified)
    }
}

impl Process {
    pub(super) fn new(child: Child, owner: Owner, program: &str, path: String, command_line: String) -> Self {
        let program = program.to_owned();
        Self {
            child,
            owner,
            program,
            path,
            command_line,
            parent: None,
            ready: false,
            ends_at: None,
            lock: None,
        }
    }

    pub(super) fn signal(&self, signal: Signal) {
        let _ = kill(Pid::from_raw(self.child.id().cast_signed()), signal);
    }
}

/// A program on drive C:, with its arguments.
struct Invocation {
    path: String,
    marker: Marker,
    arguments: Vec<String>,
}

impl Manager {
    /// Starts a service's command line, and returns the pid that the service control manager knows.
    pub(super) fn launch(&mut self, service: &Service) -> Result<u32, Error> {
        let owner = Owner::Service(service.name.to_lowercase());
        if self.processes.iter().any(|process| process.owner == owner) {
            self.folder.violation(format!("{} was started while its old process still ran", service.name));
        }
        let first = self.resolve(&command_line::split(&service.command_line))?;
        if first.marker.name != LOG_RUNNER {
            return self.spawn_service(service, &first, None, None);
        }
        // Whatever goes wrong from here on, nothing ever connects to the service control manager.
        let (option, command) = first.arguments.split_first().ok_or(Error::NoResponse)?;
        let log = option.trim_start_matches('-').strip_prefix("log-file=").ok_or(Error::NoResponse)?;
        let log = self.drive.locate(log).ok().and_then(|log| programs::open_log(&log).ok());
        let log = log.ok_or(Error::NoResponse)?;
        let second = self.resolve(command).map_err(|_| Error::NoResponse)?;
        if !programs::is_service(&second.marker.name, &second.arguments) {
            return Err(Error::NoResponse);
        }
        let runner = self.spawn_service(service, &first, None, None)?;
        self.spawn_service(service, &second, Some(log), Some(runner))?;
        Ok(runner)
    }

    /// As Windows does with an unquoted path, this tries ever more words as the program's name.
    fn resolve(&self, words: &[String]) -> Result<Invocation, Error> {
        let found = (1..=words.len()).find_map(|count| {
            let file = self.drive.locate(&words[..count].join(" ")).ok().filter(|file| file.is_file())?;
            Some((file, words[count..].to_vec()))
        });
        let (file, arguments) = found.ok_or(Error::FileNotFound)?;
        let marker = fs::read(&file).ok().and_then(|content| Marker::parse(&content));
        Ok(Invocation {
            path: self.drive.windows_path(&file),
            marker: marker.ok_or(Error::BadFormat)?,
            arguments,
        })
    }

    fn spawn_service(
        &mut self,
        service: &Service,
        Invocation { path, marker, arguments }: &Invocation,
        log: Option<File>,
        parent: Option<u32>,
    ) -> Result<u32, Error> {
        if marker.name != LOG_RUNNER && !programs::is_service(&marker.name, arguments) {
            return Err(Error::NoResponse);
        }
        let start = || -> Result<Process> {
            let lock = Lock::on(&self.drive.locate(path)?)?;
            let mut command = myself(&marker.name)?;
            command.args(["program", &marker.name, &marker.version, path]).args(arguments);
            let environment = service.environment();
            command.env_clear().envs(environment.iter().filter_map(|line| line.split_once('=')));
            command.stdin(Stdio::null()).stderr(log.map_or_else(Stdio::inherit, Stdio::from));
            let (owner, line) = (Owner::Service(service.name.to_lowercase()), arguments.join(" "));
            let process =
                Process::new(command.spawn()?, owner, &marker.name, path.clone(), format!("{path} {line}"));
            Ok(Process { parent, lock: Some(lock), ..process })
        };
        let process = start().map_err(|_| Error::NoResponse)?;
        let pid = process.child.id();
        self.processes.push(process);
        Ok(pid)
    }

    pub(super) fn is_serving(&self, program: &str) -> bool {
        self.processes.iter().any(|each| each.program == program && each.ready && each.ends_at.is_none())
    }

    /// Notes broken locks and ended processes.
    pub(super) fn reap(&mut self) {
        let mut ended = Vec::new();
        for mut process in std::mem::take(&mut self.processes) {
            // In this order, a file that was replaced after its process ended is never held against it.
            let broken = process.lock.as_ref().is_some_and(Lock::is_broken);
            if !matches!(process.child.try_wait(), Ok(None)) {
                ended.push(process);
                continue;
            }
            if broken {
                process.lock = None;
                self.folder.violation(format!("{} was overwritten or deleted while it ran", process.path));
            }
            self.processes.push(process);
        }
        for process in ended {
            let runner = self.processes.iter().position(|runner| Some(runner.child.id()) == process.parent);
            if let Some(mut runner) = runner.map(|position| self.processes.remove(position)) {
                let _ = runner.child.kill().and_then(|()| runner.child.wait());
            }
            if let Owner::Service(key) = &process.owner {
                self.note_exit(key, process.parent.unwrap_or(process.child.id()));
            }
        }
    }
}
