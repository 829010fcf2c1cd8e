//! The manager: it boots the stand-in, answers requests, and moves on what takes time.

mod containers;
mod hns;
mod power;
mod processes;
mod registry;
mod sc;
mod services;
mod system;
mod tasks;

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use super::command_line::through_powershell;
use super::drive::Drive;
use super::protocol::{Answer, Envelope, Request, SOCKET};
use super::state::{Feature, Folder, Settings, StartMode, State, Status};

const TICK: Duration = Duration::from_millis(25);

struct Manager {
    folder: Folder,
    drive: Drive,
    settings: Settings,
    state: State,
    saved: State,
    processes: Vec<processes::Process>,
    timers: BTreeMap<String, services::Timers>,
    reboot_at: Option<Instant>,
}

/// Lets go of the lock while a service's dependencies start.
type Held<'a> = MutexGuard<'a, Manager>;

pub(super) fn run() -> Result<()> {
    let folder = Folder::inside();
    let (settings, state) = (folder.settings()?, folder.state()?);
    let mut manager = Manager {
        folder,
        drive: Drive::inside(),
        settings,
        saved: state.clone(),
        state,
        processes: Vec::new(),
        timers: BTreeMap::new(),
        reboot_at: None,
    };
    manager.boot()?;
    let manager = Arc::new(Mutex::new(manager));
    let listener = UnixListener::bind(SOCKET)?;
    fs::set_permissions(SOCKET, Permissions::from_mode(0o666))?;
    let serving = manager.clone();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let manager = serving.clone();
            thread::spawn(move || serve(&manager, &stream));
        }
    });
    loop {
        let due = manager.lock().tick()?;
        for service in due {
            let manager = manager.clone();
            thread::spawn(move || services::start(&mut manager.lock(), &service));
        }
        thread::sleep(TICK);
    }
}

fn serve(manager: &Mutex<Manager>, mut stream: &UnixStream) -> Result<()> {
    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line)?;
    let answer: Answer = {
        let mut manager = manager.lock();
        let answer =
            serde_json::from_str(&line).map_err(Into::into).and_then(|ask| answer(&mut manager, ask));
        manager.save()?;
        answer.map_err(|error| format!("{error:#}"))
    };
    Ok(stream.write_all((serde_json::to_string(&answer)? + "\n").as_bytes())?)
}

fn answer(manager: &mut Held, Envelope { administrator, request }: Envelope) -> Result<Value> {
    if !administrator && request.needs_administrator() {
        if let Request::Sc { .. } = request {
            return Ok(json!(sc::failure(&manager.settings, services::Error::AccessDenied)));
        }
        bail!("{}", manager.settings.say("Access is denied.", "Zugriff verweigert"));
    }
    // Whoever has seen a process end must find that its service has too.
    manager.reap();
    Ok(match request {
        Request::Login => {
            manager.state.ssh_commands += 1;
            Value::Null
        }
        Request::Ready { pid } => {
            manager.note_ready(pid);
            Value::Null
        }
        Request::Serving { program } => json!(manager.is_serving(&program)),
        Request::Sc { arguments } => json!(sc::run(manager, &through_powershell(&arguments))),
        Request::Ctr { arguments } => json!(manager.ctr(&through_powershell(&arguments))),
        Request::RunContainer { id } => json!(manager.state.containers.insert(id, true)),
        Request::Cim { class } => manager.cim(&class)?,
        Request::GetFeature => json!(manager.state.containers_feature),
        Request::InstallFeature => json!(manager.install_feature()),
        Request::Restart => {
            manager.request_reboot();
            Value::Null
        }
        Request::GetKey { path } => manager.registry_key(&path)?,
        Request::SetValue { path, name, value, force } => {
            manager.set_value(&path, name, value, force)?.into()
        }
        Request::RemoveValue { path, name } => manager.remove_value(&path, &name)?.into(),
        Request::GetAcl { path } => {
            json!(manager.state.acls.sddl(&manager.drive, &manager.drive.existing(&path)?)?)
        }
        Request::SetAcl { path, sddl } => manager.set_acl(&path, &sddl)?.into(),
        Request::GetRules => manager.state.firewall.values().cloned().collect(),
        Request::NewRule { name, rule } => manager.new_rule(&name, rule)?.into(),
        Request::RemoveRule { name } => manager.remove_rule(&name)?.into(),
        Request::GetTasks => manager.tasks(),
        Request::RegisterTask { task, force } => manager.register_task(task, force)?.into(),
        Request::StartTask { name } => manager.start_task(&name)?.into(),
        Request::StopTask { name } => manager.stop_task(&name)?.into(),
        Request::UnregisterTask { name } => manager.unregister_task(&name)?.into(),
        Request::GetNetworks => manager.networks()?,
        Request::GetEndpoints => manager.endpoints()?,
        Request::EnsureNetwork { name, kind, subnet, persistent } => {
            json!(manager.ensure_network(name, kind, subnet, persistent)?)
        }
        Request::RemoveNetwork { id } => manager.remove_network(&id)?.into(),
        Request::HnsCall { method, path, body } => {
            json!(manager.hns_call(&method, &path, &body)?.to_string())
        }
    })
}

impl Manager {
    fn boot(&mut self) -> Result<()> {
        let state = &mut self.state;
        state.boots += 1;
        state.boot_milliseconds = jiff::Timestamp::now().as_millisecond();
        if state.containers_feature == Feature::InstallPending {
            state.containers_feature = Feature::Installed;
        }
        state.networks.retain(|network| network.persistent);
        state
            .endpoints
            .retain(|endpoint| state.networks.iter().any(|network| network.id == endpoint.network));
        state.containers.values_mut().for_each(|running| *running = false);
        for (key, service) in state.services.iter_mut().filter(|(_, service)| !service.built_in) {
            (service.status, service.pid, service.exit_code) = (Status::Stopped, 0, services::NEVER_STARTED);
            if service.start_mode == StartMode::Auto {
                self.timers.entry(key.clone()).or_default().start_at = Some(Instant::now());
            }
        }
        let triggered = state.tasks.values().filter(|task| task.at_startup);
        for name in triggered.map(|task| task.name.clone()).collect::<Vec<_>>() {
            self.start_task(&name)?;
        }
        self.save()
    }

    /// Returns the services that are due to start.
    fn tick(&mut self) -> Result<Vec<String>> {
        self.reap();
        let due = self.advance_services();
        self.save()?;
        self.reboot_if_due()?;
        Ok(due)
    }

    fn save(&mut self) -> Result<()> {
        if self.state != self.saved {
            self.folder.save(Folder::STATE, &self.state)?;
            self.saved = self.state.clone();
        }
        Ok(())
    }
}
