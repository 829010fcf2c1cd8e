//! `boatswain release`.

mod apply;
mod build;
mod follow;
mod inspect;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

use crate::{connection::Connection, registries::Registries};

#[derive(Subcommand)]
pub enum Command {
    /// Make a release of component folders, as a folder or a pushed image
    Build(Box<build::Build>),
    /// Say what a release holds
    Info(inspect::Info),
    /// Say how the objects of two releases differ
    Diff(inspect::Diff),
    /// Say what a release would change, prune or be refused for on this cluster; writes nothing
    Plan(inspect::Plan),
    /// Install, upgrade or downgrade to a release, and follow the progress
    Apply(apply::Apply),
    /// Go back to the release before the present one
    Rollback(apply::Rollback),
}

pub async fn run(connection: &Connection, command: Command) -> Result<ExitCode> {
    match command {
        Command::Build(arguments) => build::run(*arguments).await,
        Command::Info(arguments) => inspect::info(connection, arguments).await,
        Command::Diff(arguments) => inspect::diff(arguments).await,
        Command::Plan(arguments) => inspect::plan(connection, arguments).await,
        Command::Apply(arguments) => apply::apply(connection, arguments).await,
        Command::Rollback(arguments) => apply::rollback(connection, arguments).await,
    }
}

/// A release as a ClusterVersion names it. A plain path to a folder will do here.
fn image(text: &str) -> Result<String, String> {
    let text = text.trim();
    let is_path = text.starts_with(['.', '/']) || std::path::Path::new(text).is_dir();
    let image = match std::fs::canonicalize(text) {
        _ if !is_path => text.to_owned(),
        Ok(path) => format!("file://{}", path.display()),
        Err(error) => {
            return Err(format!("{error}; for a folder on the controller's machine, give file:///…"));
        }
    };
    boatswain_registry::Source::parse(&image)
        .map(|_| image)
        .map_err(|error| boatswain_api::text::error_chain(&error))
}
