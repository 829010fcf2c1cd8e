//! `sandbox vm`: the console of the sandbox's cloud.

use std::io::{self, Write};

use anyhow::{Context, Result};
use boatswain_api::text::one_line;
use clap::{Args, Subcommand};

use super::{Format, Which};
use crate::{Console, LocalVm};

/// What to do with the VMs of Machines.
#[derive(Debug, Subcommand)]
pub enum Vm {
    /// List the VMs, terminated ones too
    List {
        /// The sandbox
        #[command(flatten)]
        which: Which,
        /// How to print them
        #[arg(short, long, value_enum, default_value_t = Format::Text)]
        output: Format,
    },
    /// Cut VMs' power, and keep their disks
    Stop(Chosen),
    /// Boot VMs that are stopped or held
    Start(Chosen),
    /// Terminate VMs
    Destroy {
        /// The VMs
        #[command(flatten)]
        chosen: Chosen,
        /// Make the cloud deny that they exist, rather than report them terminated
        #[arg(long)]
        forget: bool,
    },
}

/// The choice of VMs.
#[derive(Debug, Args)]
pub struct Chosen {
    #[command(flatten)]
    which: Which,
    /// Each one's ID, provider ID or host name, or the name of its Machine
    #[arg(required = true, value_name = "VM")]
    vms: Vec<String>,
}

pub(super) async fn run(command: Vm) -> Result<()> {
    match command {
        Vm::List { which, output } => {
            let vms = console(&which)?.list().await?;
            print(&match output {
                Format::Text => table(&vms),
                Format::Json => serde_json::to_string_pretty(&vms)?,
            })
        }
        Vm::Stop(chosen) => chosen.change(Console::stop).await,
        Vm::Start(chosen) => chosen.change(Console::start).await,
        Vm::Destroy { chosen, forget: false } => chosen.change(Console::destroy).await,
        Vm::Destroy { chosen, forget: true } => chosen.change(Console::forget).await,
    }
}

impl Chosen {
    async fn change(&self, change: impl AsyncFn(&Console, &str) -> Result<LocalVm>) -> Result<()> {
        let console = console(&self.which)?;
        for vm in &self.vms {
            let vm = change(&console, vm).await?;
            print(&format!("{} is {}", vm.id, vm.state.word()))?;
        }
        Ok(())
    }
}

fn console(which: &Which) -> Result<Console> {
    let launcher = which.launcher()?;
    launcher.folder.running()?;
    Ok(Console::new(launcher))
}

fn print(text: &str) -> Result<()> {
    writeln!(io::stdout(), "{text}").context("cannot print the result")
}

fn table(vms: &[LocalVm]) -> String {
    let row = |[id, state, mode, hostname, address, machine]: [&str; 6]| {
        format!("{id:<17}{state:<15}{mode:<11}{hostname:<17}{address:<15}{machine}")
    };
    let mut rows = vec![row(["ID", "STATE", "MODE", "HOST NAME", "ADDRESS", "MACHINE"])];
    rows.extend(vms.iter().map(|vm| {
        let (address, machine) = (vm.address.to_string(), one_line(&vm.machine, 253));
        row([&vm.id, vm.state.word(), vm.mode.word(), &vm.hostname, &address, &machine])
    }));
    rows.join("\n")
}
