//! Starting a program inside a sandbox. A [`Launcher`] makes the command; in the new process, [`enter`]
//! records itself, joins the sandbox's network and name service, and becomes the program.

use std::convert::Infallible;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Write;
use std::net::Ipv4Addr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};

use crate::folder::Folder;
use crate::process::{self, ProcessId};
use crate::{cgroup, network, util};

/// Set for every program in a sandbox, to the sandbox's folder.
pub(crate) const INSIDE_VARIABLE: &str = "BOATSWAIN_SANDBOX";

const PROXY_VARIABLES: [&str; 4] = ["http_proxy", "https_proxy", "all_proxy", "no_proxy"];

#[derive(Clone, Debug)]
pub(crate) struct Launcher {
    /// The program that has the `sandbox` subcommands.
    pub program: PathBuf,
    pub folder: Folder,
}

impl Launcher {
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        self.entering(None, program.as_ref())
    }

    /// A command for a background process, with a session and a control group of its own.
    pub(crate) fn daemon(&self, name: &str, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.entering(Some(name), program.as_ref());
        command.current_dir(self.folder.path());
        command
    }

    fn entering(&self, daemon: Option<&str>, program: &OsStr) -> Command {
        let mut path = self.folder.join("bin").into_os_string();
        path.push(":");
        path.push(process::search_path());

        let mut command = Command::new(&self.program);
        command.args(["sandbox", "enter"]).arg(self.folder.path());
        command.args(daemon.map(|name| format!("--daemon={name}"))).arg("--").arg(program);
        command.env("PATH", path).env(INSIDE_VARIABLE, self.folder.path());
        command.env("KUBECONFIG", self.folder.kubeconfig());
        command.env("KUBECACHEDIR", self.folder.join("kubectl-cache"));
        for variable in PROXY_VARIABLES {
            command.env_remove(variable).env_remove(variable.to_uppercase());
        }
        command
    }
}

/// Replaces this process with `command`, inside the sandbox.
pub(crate) fn enter(folder: &Folder, daemon: Option<&str>, command: &[OsString]) -> Result<Infallible> {
    let (program, arguments) = command.split_first().context("no program was given")?;
    match folder.running()?.isolation {
        Some(isolation) => {
            cgroup::join(&isolation.cgroup.join(daemon.unwrap_or("commands")))?;
            network::join(&isolation.network).context("cannot join the sandbox's network")?;
            use_own_names(folder).context("cannot confine name lookups to the sandbox")?;
        }
        None => util::write(&folder.processes().join(ProcessId::current()?.to_file_name()), "")?,
    }
    if daemon.is_some() {
        nix::unistd::setsid().context("cannot leave the terminal's session")?;
    }
    let error = Command::new(program).args(arguments).exec();
    Err(error).with_context(|| format!("cannot run {}", program.display()))
}

/// Writes the files that replace the machine's name service inside the sandbox.
pub(crate) fn write_name_service(folder: &Folder) -> Result<()> {
    let machine = fs::read_to_string("/etc/nsswitch.conf").unwrap_or_default();
    let other_databases = machine.lines().filter(|line| !line.trim_start().starts_with("hosts"));
    let switch: Vec<_> = other_databases.chain(["hosts: files\n"]).collect();
    util::create_dir(&folder.join("etc/empty"))?;
    util::write(&folder.join("etc/nsswitch.conf"), switch.join("\n"))?;
    util::write(&folder.join("etc/resolv.conf"), "nameserver 127.0.0.1\n")?;
    util::write(&folder.join("etc/hosts"), "127.0.0.1 localhost\n")
}

/// Makes `name` resolve inside the sandbox, also for programs that are already running.
pub(crate) fn add_name(folder: &Folder, name: &str, address: Ipv4Addr) -> Result<()> {
    let hosts = folder.join("etc/hosts");
    let file = File::options().append(true).open(&hosts);
    file.and_then(|mut file| file.write_all(format!("{address} {name}\n").as_bytes()))
        .with_context(|| format!("cannot add {name} to {}", hosts.display()))
}

/// A network namespace stops DNS, but not lookups through systemd-resolved's or nscd's Unix socket.
fn use_own_names(folder: &Folder) -> nix::Result<()> {
    const NONE: Option<&str> = None;
    unshare(CloneFlags::CLONE_NEWNS)?;
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SLAVE, NONE)?;
    for (own, machines) in [
        ("etc/nsswitch.conf", "/etc/nsswitch.conf"),
        ("etc/resolv.conf", "/etc/resolv.conf"),
        ("etc/hosts", "/etc/hosts"),
        ("etc/empty", "/run/nscd"),
    ] {
        if Path::new(machines).exists() {
            mount(Some(&folder.join(own)), machines, NONE, MsFlags::MS_BIND, NONE)?;
        }
    }
    Ok(())
}
