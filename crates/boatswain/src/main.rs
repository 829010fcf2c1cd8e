//! The `boatswain` command line. It parses, wires and prints; the crates below it decide.
#![expect(unreachable_pub, reason = "a program exports nothing")]

mod components;
mod connection;
mod gather;
mod host;
mod host_settings;
mod install;
mod machine;
mod operator;
mod output;
mod pause;
mod plugin;
mod providers;
mod registries;
mod release;
mod run;
mod shutdown;
mod speaker;
mod status;
mod timeline;
mod why;

use std::{io::Write, process::ExitCode};

use anyhow::{Context, Result};
use boatswain_api::text::{error_chain, one_line};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::connection::Connection;

/// The work is waiting on sockets, and each thread keeps a heap of its own.
const THREAD_LIMIT: usize = 4;

/// Joins hosts to a Kubernetes cluster, keeps them as declared, and says why when anything is stuck
#[derive(Parser)]
#[command(version, after_help = "Exit status: 0 fine; 1 ran, and found trouble; 2 could not run.")]
struct Cli {
    #[command(flatten)]
    connection: Connection,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Add, list, plan and remove hosts
    #[command(subcommand)]
    Host(host::Command),
    /// Confirm that VMs are gone, and list or remove those that have no Machine
    #[command(subcommand)]
    Machine(machine::Command),
    /// Build, inspect, plan, apply and roll back releases
    #[command(subcommand)]
    Release(Box<release::Command>),
    /// Find, plan, install, approve, roll back and remove operators, and build catalogs
    #[command(subcommand)]
    Operator(operator::Command),
    /// Say what holds an object or the cluster back, and what to do about it
    Why(why::Why),
    /// Show hosts, machines, the version, operators and addresses, and the worst causes
    Status(status::Status),
    /// Put events in order, and find the incidents among them
    Timeline(timeline::Timeline),
    /// Write an archive for a bug report, which `why --from` reads
    Gather(gather::Gather),
    /// Stop disruptive actions, for one object or the whole cluster
    Pause(pause::Pause),
    /// Undo a pause
    Resume(pause::Pause),
    /// Build the set of programs that makes a host a node
    #[command(subcommand)]
    Kit(Box<boatswain_kit::cli::Command>),
    /// Install the CRDs, permissions and Deployment
    Install(install::Install),
    /// Remove what `install` added; nodes stay as they are
    Uninstall(install::Uninstall),
    /// Run the controllers, in or outside the cluster
    Run(run::Run),
    /// Announce load-balancer addresses from this Node
    Speaker(speaker::Speaker),
    /// Make `kubectl boatswain` and `oc boatswain` work
    #[command(subcommand)]
    Plugin(plugin::Command),
    /// Print a shell's completions
    Completion(plugin::Completion),
    /// Try boatswain on a real cluster on this machine
    #[cfg(feature = "sandbox")]
    #[command(subcommand)]
    Sandbox(boatswain_sandbox::cli::Command),
}

fn main() -> ExitCode {
    let name = match plugin::role() {
        plugin::Role::Named(name) => name,
        plugin::Role::Completer => {
            let words =
                Vec::from_iter(std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()));
            let _ = writeln!(std::io::stdout(), "{}", plugin::complete(Cli::command(), &words));
            return ExitCode::SUCCESS;
        }
    };
    let cli = Cli::from_arg_matches(&Cli::command().bin_name(name).get_matches())
        .unwrap_or_else(|error| error.exit());
    start(cli).unwrap_or_else(|error| {
        if !output::is_closed_pipe(&error) {
            let message = error_chain(error.as_ref());
            let lines: Vec<String> = message.lines().map(|line| one_line(line, 2000)).collect();
            eprintln!("error: {}", lines.join("\n"));
        }
        ExitCode::from(output::COULD_NOT_RUN)
    })
}

fn start(cli: Cli) -> Result<ExitCode> {
    // This fails only if a provider is installed already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(THREAD_LIMIT);
    // A speaker runs on every Node, and has a thread of its own for what cannot wait.
    let threads = if matches!(cli.command, Command::Speaker(_)) { 1 } else { threads };
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build();
    let runtime = runtime.context("cannot start the async runtime")?;
    let outcome = runtime.block_on(dispatch(cli));
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

async fn dispatch(Cli { connection, command }: Cli) -> Result<ExitCode> {
    match command {
        Command::Host(command) => host::run(&connection, command).await,
        Command::Machine(command) => machine::run(&connection, command).await,
        Command::Release(command) => release::run(&connection, *command).await,
        Command::Operator(command) => operator::run(&connection, command).await,
        Command::Why(arguments) => why::run(&connection, arguments).await,
        Command::Status(arguments) => status::run(&connection, arguments).await,
        Command::Timeline(arguments) => timeline::run(&connection, arguments).await,
        Command::Gather(arguments) => gather::run(&connection, arguments).await,
        Command::Speaker(arguments) => speaker::run(&connection, arguments).await,
        Command::Plugin(command) => plugin::run(command),
        Command::Completion(arguments) => plugin::completion(Cli::command(), &arguments),
        Command::Pause(arguments) => pause::run(&connection, arguments, true).await,
        Command::Resume(arguments) => pause::run(&connection, arguments, false).await,
        Command::Kit(command) => boatswain_kit::cli::run(*command).await,
        Command::Install(arguments) => install::install(&connection, arguments).await,
        Command::Uninstall(arguments) => install::uninstall(&connection, arguments).await,
        Command::Run(arguments) => run::run(&connection, arguments).await,
        #[cfg(feature = "sandbox")]
        Command::Sandbox(command) => boatswain_sandbox::cli::run(command).await,
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn no_two_arguments_collide() {
        super::Cli::command().debug_assert();
    }
}
