//! What runs inside the stand-in.
//!
//! One manager process is the part of Windows that keeps state: services, tasks, networks and the rest.
//! The login shell, the PowerShell commands and the fake node programs all ask it over a socket. It
//! keeps its state in a folder that the test shares, so the test can read it even during a reboot.

pub(super) mod acl;
mod command_line;
pub(super) mod drive;
mod manager;
pub(super) mod programs;
pub(super) mod protocol;
mod setup;
pub(super) mod shell;
pub(super) mod state;

use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail};

/// The stand-in's own files and state, as the host sees them.
const HOME: &str = "/srv/stand-in";

/// Runs the role that the first argument names.
#[doc(hidden)]
pub fn run_inside(arguments: &[String]) -> Result<ExitCode> {
    let (role, arguments) = arguments.split_first().context("no role was given")?;
    // Some roles reboot the machine or cut its connections.
    if !Path::new(HOME).exists() || !Path::new("/run/sandbox").exists() {
        bail!("this program runs only inside a sandbox's host");
    }
    match role.as_str() {
        "setup" => setup::run().map(|()| ExitCode::SUCCESS),
        "manager" => manager::run().map(|()| ExitCode::SUCCESS),
        "login" => shell::login(arguments).map(ExitCode::from),
        "powershell" => shell::powershell(arguments).map(ExitCode::from),
        "program" => programs::run(arguments),
        _ => bail!("there is no role {role}"),
    }
}

/// This program again, as a process called `name`. It was linked against the machine's C library,
/// which may be newer than the host's, so it starts through a copy of the machine's loader.
fn myself(name: &str) -> Result<Command> {
    let link = Path::new("/run/stand-in").join(name);
    if !link.exists() {
        std::fs::create_dir_all("/run/stand-in")?;
        std::os::unix::fs::symlink(format!("{HOME}/lib/loader"), &link)?;
    }
    let mut command = Command::new(link);
    command.arg("--library-path").args([format!("{HOME}/lib"), format!("{HOME}/program")]);
    Ok(command)
}
