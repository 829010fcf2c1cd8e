//! `boatswain operator remove`.

use std::{process::ExitCode, time::Duration};

use anyhow::Result;
use boatswain_operators::requests::{Removal, Removed};
use clap::Args;

use super::{follow::Waiting, name};
use crate::{connection::Connection, output::exit_code};

#[derive(Args)]
pub struct Remove {
    /// The package
    #[arg(value_name = "PACKAGE", value_parser = name)]
    package: String,
    /// Also delete its CRDs, and every object of them in every namespace
    #[arg(long, conflicts_with = "no_wait")]
    delete_crds: bool,

    #[command(flatten)]
    waiting: Waiting,
}

pub async fn run(
    connection: &Connection,
    Remove { package, delete_crds, waiting }: Remove,
) -> Result<ExitCode> {
    let patience = Duration::from_secs(if waiting.no_wait { 0 } else { waiting.timeout.into() });
    let removal = Removal { package: &package, namespace: connection.namespace(), delete_crds, patience };
    let result = removal.carry_out(&connection.client().await?).await?;
    let Removed { namespace, removed, crds, crds_deleted, .. } = &result;
    waiting.output.print(&result, || match (removed, crds.join(", ")) {
        (false, _) => {
            format!("{package} is being removed from {namespace}. `boatswain why` says what that waits for.")
        }
        (true, crds) if crds.is_empty() => format!("{package} is removed from {namespace}."),
        (true, crds) if *crds_deleted => {
            format!("{package} is removed from {namespace}, with its CRDs: {crds}.")
        }
        (true, crds) => {
            format!("{package} is removed from {namespace}. Its CRDs and their objects stay: {crds}.")
        }
    })?;
    Ok(exit_code(!removed && !waiting.no_wait))
}
