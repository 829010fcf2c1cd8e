//! `boatswain pause` and `resume`.

use std::process::ExitCode;

use anyhow::{Result, bail};
use boatswain_explain::Target;
use clap::Args;
use serde_json::json;

use crate::{connection::Connection, output::Output};

#[derive(Args)]
pub struct Pause {
    /// A Host, HostProfile, Machine, MachineSet, MachineHealthCheck, HostSubnet, ClusterNetwork, ClusterVersion, Subscription or Node [default: the whole cluster]
    #[arg(value_name = "KIND/NAME")]
    target: Option<Target>,
    #[command(flatten)]
    output: Output,
}

pub async fn run(connection: &Connection, arguments: Pause, paused: bool) -> Result<ExitCode> {
    if let Some(Target::Other(object)) = &arguments.target {
        bail!("boatswain does nothing to {object}; `boatswain pause --help` lists what can be paused");
    }
    let client = connection.client().await?;
    let target = connection.complete(&client, arguments.target).await?.map(|target| target.object());
    let changed = boatswain_nodes::pause::set(client, target.as_ref(), paused).await?;
    arguments.output.print(&json!({ "target": target, "paused": paused, "changed": changed }), || {
        let subject = target.as_ref().map_or_else(|| "The cluster".to_owned(), ToString::to_string);
        let state = match (paused, changed) {
            (true, true) => "is paused",
            (true, false) => "was paused already",
            (false, true) => "is resumed",
            (false, false) => "was not paused",
        };
        format!("{subject} {state}.")
    })?;
    Ok(ExitCode::SUCCESS)
}
