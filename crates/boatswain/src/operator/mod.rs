//! `boatswain operator`.

mod catalog;
mod follow;
mod inspect;
mod remove;
mod steer;
mod subscribe;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

use crate::connection::Connection;

#[derive(Subcommand)]
pub enum Command {
    /// List the packages that the cluster's catalogs offer
    Search(inspect::Search),
    /// Say which versions, dependencies and permissions a package would bring; writes nothing
    Plan(Box<subscribe::Plan>),
    /// Subscribe to a package, or change its Subscription, and follow the progress
    Install(Box<subscribe::Install>),
    /// Let a package's waiting InstallPlan go ahead
    Approve(steer::Approve),
    /// List the installed operators, and what holds any back
    List(inspect::List),
    /// Go back to the version before, and pass over the present one from now on
    Rollback(steer::Rollback),
    /// Remove an operator; its CRDs and their objects stay unless told
    Remove(remove::Remove),
    /// Make catalogs
    #[command(subcommand)]
    Catalog(Box<catalog::Command>),
}

pub async fn run(connection: &Connection, command: Command) -> Result<ExitCode> {
    match command {
        Command::Search(arguments) => inspect::search(connection, arguments).await,
        Command::Plan(arguments) => subscribe::plan(connection, *arguments).await,
        Command::Install(arguments) => subscribe::install(connection, *arguments).await,
        Command::Approve(arguments) => steer::approve(connection, arguments).await,
        Command::List(arguments) => inspect::list(connection, arguments).await,
        Command::Rollback(arguments) => steer::rollback(connection, arguments).await,
        Command::Remove(arguments) => remove::run(connection, arguments).await,
        Command::Catalog(command) => catalog::run(*command).await,
    }
}

/// A name that can stand in a request's path.
fn name(text: &str) -> Result<String, &'static str> {
    let name = text.trim();
    let is_name = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    if is_name { Ok(name.to_owned()) } else { Err("a name has letters, digits, dots and hyphens") }
}
