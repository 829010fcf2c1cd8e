//! `boatswain host remove`.

use std::process::ExitCode;

use anyhow::Result;
use boatswain_api::Host;
use boatswain_runtime::delete_exactly;
use clap::Args;
use kube::{Api, ResourceExt};

use super::{
    all_hosts, find,
    follow::{Goal, Waiting, follow},
};
use crate::connection::Connection;

#[derive(Args)]
pub struct Remove {
    /// The Hosts, as `boatswain host list` names them
    #[arg(required = true, value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    waiting: Waiting,
}

pub async fn run(connection: &Connection, arguments: Remove) -> Result<ExitCode> {
    let client = connection.client().await?;
    let all = all_hosts(&client).await?;
    // Every name is checked before the first is deleted.
    arguments.names.iter().try_for_each(|name| all.ensure_parses(name))?;
    let hosts =
        arguments.names.iter().map(|name| find(&all.parsed, name).cloned()).collect::<Result<Vec<Host>>>()?;
    let api = Api::<Host>::all(client.clone());
    for host in &hosts {
        delete_exactly(&api, &host.name_any(), &host.uid().unwrap_or_default()).await?;
    }
    follow(client, hosts, Goal::Gone, &arguments.waiting).await
}
