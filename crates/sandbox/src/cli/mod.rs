//! The `sandbox` subcommands. The hidden ones are the sandbox's own helper processes.

mod controller;
mod demo;
mod up;
mod vm;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand, ValueEnum};

pub use self::up::Up;
pub use self::vm::Vm;
use crate::enter::{self, INSIDE_VARIABLE, Launcher};
use crate::folder::Folder;
use crate::host::SandboxHost;
use crate::sandbox::DEFAULT_NAME;
use crate::{cloud, greeter, supervisor, util};

/// What to do with a local cluster.
#[derive(Debug, Subcommand)]
pub enum Command {
    /// Start a local cluster with boatswain running: with real hosts as root, with simulated nodes otherwise
    Up(Up),
    /// Watch each component at work in a throwaway cluster
    Demo,
    /// Stop a sandbox and delete all of it
    Down(Which),
    /// Run a command in a sandbox's network, with KUBECONFIG set, and kubectl and boatswain on PATH
    Exec {
        /// The sandbox
        #[command(flatten)]
        which: Which,
        /// The program and its arguments
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
    },
    /// Open a root shell on a host, or run a command there; works even if its sshd does not
    #[command(visible_alias = "ssh")]
    Shell {
        /// The sandbox
        #[command(flatten)]
        which: Which,
        /// The host's name or address
        host: String,
        /// A program and its arguments
        #[arg(trailing_var_arg = true)]
        command: Vec<OsString>,
    },
    /// List, stop, start and destroy the VMs of Machines, as in a cloud's console
    #[command(subcommand)]
    Vm(Vm),
    /// Hold a sandbox's network, and remove the sandbox when standard input closes
    #[command(hide = true)]
    Supervise {
        /// The sandbox's folder
        dir: PathBuf,
        /// Give it a network of its own
        #[arg(long)]
        isolated: bool,
    },
    /// Become a program inside a sandbox
    #[command(hide = true)]
    Enter {
        /// The sandbox's folder
        dir: PathBuf,
        /// Run in the background under this name
        #[arg(long)]
        daemon: Option<String>,
        /// The program and its arguments
        #[arg(last = true)]
        command: Vec<OsString>,
    },
    /// Keep a sandbox's VMs until killed
    #[command(hide = true)]
    Cloud {
        /// The sandbox's folder
        dir: PathBuf,
    },
    /// Be the example operator, in a pod
    #[command(hide = true)]
    Greeter {
        /// The version to report
        version: String,
    },
    /// Run simulated kubelets until killed
    #[command(hide = true)]
    Simulate {
        /// The file that describes the cluster
        simulation: PathBuf,
        /// How many to run
        count: u32,
    },
}

/// How to print a result.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Format {
    /// For people
    Text,
    /// For programs
    Json,
}

/// The choice of a sandbox.
#[derive(Debug, Args)]
pub struct Which {
    /// The sandbox's name; several can run at once
    #[arg(long, default_value = DEFAULT_NAME)]
    name: String,
}

impl Which {
    fn launcher(&self) -> Result<Launcher> {
        let program = std::env::current_exe().context("cannot find this program's own path")?;
        Ok(Launcher { program, folder: Folder::named(&self.name)? })
    }
}

/// Carries out `command`. The caller's command line must have it under `sandbox`.
pub async fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Up(arguments) => up::run(arguments).await?,
        Command::Demo => demo::run().await?,
        Command::Down(which) => util::blocking(move || down(&which.name)).await?,
        Command::Exec { which, command } => {
            let (program, arguments) = command.split_first().context("no program was given")?;
            return Err(which.launcher()?.command(program).args(arguments).exec())
                .context("cannot enter the sandbox");
        }
        Command::Shell { which, host, command } => {
            let command = if command.is_empty() { vec!["bash".into(), "--login".into()] } else { command };
            let error = SandboxHost::find(&which.launcher()?, &host)?.command()?.args(command).exec();
            return Err(error).with_context(|| format!("cannot enter {host}"));
        }
        Command::Vm(command) => vm::run(command).await?,
        Command::Cloud { dir } => cloud::server::run(&dir).await?,
        Command::Supervise { dir, isolated } => supervisor::run(Folder::at(dir), isolated).await?,
        Command::Enter { dir, daemon, command } => {
            match enter::enter(&Folder::at(dir), daemon.as_deref(), &command)? {}
        }
        Command::Greeter { version } => greeter::run(version.into()).await?,
        Command::Simulate { simulation, count } => up::simulate(&simulation, count).await?,
    }
    Ok(ExitCode::SUCCESS)
}

fn down(name: &str) -> Result<()> {
    let folder = Folder::named(name)?;
    ensure!(
        std::env::var_os(INSIDE_VARIABLE).is_none_or(|inside| inside != folder.path()),
        "cannot remove the sandbox {name} from inside it; leave `boatswain sandbox exec` first"
    );
    let lock = folder.lock()?;
    if folder.path().exists() {
        folder.remove(&lock)?;
        eprintln!("Removed the sandbox {name}");
    } else {
        eprintln!("There is no sandbox named {name}");
    }
    Ok(())
}
