//! The service control manager: starting in dependency order, stopping, deleting and failure actions.

use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use super::processes::Owner;
use super::{Held, Manager, TICK};
use crate::windows::machine::state::{Service, StartMode, Status};

pub(super) const NEVER_STARTED: u32 = 1077;
const PROCESS_ABORTED: u32 = 1067;
/// How long a stop or a deletion takes, and then how long the process outlives its service.
const LAG: Duration = Duration::from_millis(100);

/// Windows' error numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Error {
    FileNotFound = 2,
    AccessDenied = 5,
    BadFormat = 193,
    DependentsRunning = 1051,
    InvalidControl = 1052,
    NoResponse = 1053,
    AlreadyRunning = 1056,
    Disabled = 1058,
    CircularDependency = 1059,
    Absent = 1060,
    CannotAcceptControl = 1061,
    NotStarted = 1062,
    DependencyFailed = 1068,
    MarkedForDeletion = 1072,
    Exists = 1073,
    DependencyAbsent = 1075,
    Usage = 1639,
}

#[derive(Default)]
pub(super) struct Timers {
    pub start_at: Option<Instant>,
    stopped_at: Option<Instant>,
    deleted_at: Option<Instant>,
    last_failure: Option<Instant>,
    failures: usize,
}

/// Returns once the service's process runs, which is before the service does.
pub(super) fn start(manager: &mut Held, name: &str) -> Result<(), Error> {
    for dependency in manager.startable(name)?.dependencies {
        match start(manager, &dependency) {
            Ok(()) | Err(Error::AlreadyRunning) => {}
            Err(Error::Absent | Error::MarkedForDeletion) => return Err(Error::DependencyAbsent),
            Err(_) => return Err(Error::DependencyFailed),
        }
        loop {
            match manager.service(&dependency).map(|service| service.status) {
                Ok(Status::Running) => break,
                Ok(Status::StartPending) => Held::unlocked(manager, || thread::sleep(TICK)),
                _ => return Err(Error::DependencyFailed),
            }
        }
    }
    let service = manager.startable(name)?;
    let pid = manager.launch(&service)?;
    manager.folder.journal(format!("start {}", service.name));
    manager.timers(name).start_at = None;
    let service = manager.service(name)?;
    (service.status, service.pid, service.exit_code) = (Status::StartPending, pid, 0);
    Ok(())
}

impl Manager {
    pub(super) fn service(&mut self, name: &str) -> Result<&mut Service, Error> {
        self.state.services.get_mut(&name.to_lowercase()).ok_or(Error::Absent)
    }

    /// A service that is not on its way out.
    pub(super) fn changeable(&mut self, name: &str) -> Result<&mut Service, Error> {
        self.service(name)?;
        if self.timers(name).deleted_at.is_some() {
            return Err(Error::MarkedForDeletion);
        }
        self.service(name)
    }

    fn timers(&mut self, name: &str) -> &mut Timers {
        self.timers.entry(name.to_lowercase()).or_default()
    }

    fn startable(&mut self, name: &str) -> Result<Service, Error> {
        match self.changeable(name)? {
            service if service.status != Status::Stopped => Err(Error::AlreadyRunning),
            service if service.start_mode == StartMode::Disabled => Err(Error::Disabled),
            service => Ok(service.clone()),
        }
    }

    /// Whether `name` is among `dependencies`, or theirs.
    pub(super) fn leads_to(&self, dependencies: &[String], name: &str) -> bool {
        dependencies.iter().any(|dependency| {
            let next = self.state.services.get(&dependency.to_lowercase());
            dependency.eq_ignore_ascii_case(name)
                || next.is_some_and(|next| self.leads_to(&next.dependencies, name))
        })
    }

    /// A restart that a failure has already scheduled still happens, as on Windows.
    pub(super) fn stop(&mut self, name: &str) -> Result<(), Error> {
        match self.service(name)?.status {
            Status::Stopped => return Err(Error::NotStarted),
            Status::StartPending => return Err(Error::InvalidControl),
            Status::StopPending => return Err(Error::CannotAcceptControl),
            Status::Running => {}
        }
        let mut active = self.state.services.values().filter(|other| other.status != Status::Stopped);
        if active.any(|other| self.leads_to(&other.dependencies, name)) {
            return Err(Error::DependentsRunning);
        }
        self.service(name)?.status = Status::StopPending;
        self.timers(name).stopped_at = Some(Instant::now() + LAG);
        let owner = Owner::Service(name.to_lowercase());
        for process in self.processes.iter_mut().filter(|process| process.owner == owner) {
            process.signal(Signal::SIGSTOP);
            process.ends_at = Some(Instant::now() + 2 * LAG);
        }
        Ok(())
    }

    pub(super) fn delete(&mut self, name: &str) -> Result<(), Error> {
        self.changeable(name)?;
        self.timers(name).deleted_at = Some(Instant::now() + LAG);
        Ok(())
    }

    pub(super) fn note_ready(&mut self, pid: u32) {
        let Some(process) = self.processes.iter_mut().find(|process| process.child.id() == pid) else {
            return;
        };
        process.ready = true;
        let known_as = process.parent.unwrap_or(pid);
        for service in self.state.services.values_mut() {
            if service.pid == known_as && service.status == Status::StartPending {
                service.status = Status::Running;
            }
        }
    }

    pub(super) fn note_exit(&mut self, key: &str, pid: u32) {
        let Some(service) = self.state.services.get_mut(key).filter(|service| service.pid == pid) else {
            return;
        };
        let asked = service.status == Status::StopPending;
        (service.status, service.pid) = (Status::Stopped, 0);
        let timers = self.timers.entry(key.to_owned()).or_default();
        timers.stopped_at = None;
        if asked {
            return;
        }
        service.exit_code = PROCESS_ABORTED;
        self.folder.journal(format!("crash {}", service.name));
        if timers.last_failure.is_some_and(|last| last.elapsed().as_secs() >= service.failure_reset_seconds) {
            timers.failures = 0;
        }
        let action = service.failure_actions.get(timers.failures).or(service.failure_actions.last());
        timers.start_at =
            action.copied().flatten().map(|delay| Instant::now() + Duration::from_millis(delay));
        (timers.failures, timers.last_failure) = (timers.failures + 1, Some(Instant::now()));
    }

    /// Returns the services that are due to start.
    pub(super) fn advance_services(&mut self) -> Vec<String> {
        let (now, mut due) = (Instant::now(), Vec::new());
        for process in &self.processes {
            if let Owner::Service(key) = &process.owner
                && process.ends_at.is_some_and(|end| end <= now)
                && !self.folder.linger_flag(key).exists()
            {
                process.signal(Signal::SIGKILL);
            }
        }
        self.state.services.retain(|key, service| {
            let Some(timers) = self.timers.get_mut(key) else { return true };
            if timers.stopped_at.take_if(|at| *at <= now).is_some() {
                (service.status, service.pid) = (Status::Stopped, 0);
            }
            due.extend(timers.start_at.take_if(|at| *at <= now).map(|_| key.clone()));
            let gone = service.status == Status::Stopped && timers.deleted_at.is_some_and(|at| at <= now);
            if gone {
                self.timers.remove(key);
            }
            !gone
        });
        due
    }
}
