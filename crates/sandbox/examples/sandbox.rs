//! The sandbox's command line as a program of its own. This crate's tests use it for helper processes.

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
enum Program {
    /// Runs a local cluster.
    #[command(subcommand)]
    Sandbox(boatswain_sandbox::cli::Command),
}

#[tokio::main]
async fn main() -> anyhow::Result<ExitCode> {
    let Program::Sandbox(command) = Program::parse();
    boatswain_sandbox::cli::run(command).await
}
