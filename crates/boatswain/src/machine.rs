//! `boatswain machine`: the decisions about Machines that only a person may take.

use std::process::ExitCode;

use anyhow::Result;
use boatswain_api::{
    ObjectRef,
    machines::{Stray, Strays},
    text::one_line,
};
use boatswain_cloud::instance_id;
use boatswain_machines::requests::{self, Confirmation};
use clap::{Args, Subcommand};
use kube::Client;
use serde_json::json;

use crate::{
    connection::Connection,
    output::{Output, exit_code, table},
};

#[derive(Subcommand)]
pub enum Command {
    /// Confirm that the VMs of Machines or Nodes are gone, where boatswain will not conclude so by itself
    ConfirmGone(ConfirmGone),
    /// List the VMs that bear the cluster's tag but have no Machine
    Strays(Output),
    /// Have VMs from that list terminated
    RemoveStray(RemoveStray),
}

#[derive(Args)]
pub struct ConfirmGone {
    /// The Machines, or as node/NAME the Nodes
    #[arg(value_name = "NAME", required_unless_present = "all")]
    names: Vec<String>,
    /// Every Machine and Node whose VM vanished together with many others; with -n, the Machines there alone
    #[arg(long, conflicts_with = "names")]
    all: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
pub struct RemoveStray {
    /// The VMs, by instance ID or provider ID
    #[arg(value_name = "ID", required = true)]
    ids: Vec<String>,
    #[command(flatten)]
    output: Output,
}

pub async fn run(connection: &Connection, command: Command) -> Result<ExitCode> {
    let client = connection.client().await?;
    match command {
        Command::ConfirmGone(arguments) => confirm_gone(connection, client, arguments).await,
        Command::Strays(output) => list_strays(client, &output).await,
        Command::RemoveStray(arguments) => remove_strays(client, arguments).await,
    }
}

async fn confirm_gone(connection: &Connection, client: Client, arguments: ConfirmGone) -> Result<ExitCode> {
    let mut confirmation = Confirmation::default();
    if arguments.all {
        confirmation.add_frozen(&client, connection.namespace()).await?;
    }
    for name in arguments.names.iter().map(|name| name.trim()) {
        if let Some(node) = name.strip_prefix("node/") {
            confirmation.add_node(&client, node).await?;
        } else {
            let named = ObjectRef::cluster("Machine", name.trim_start_matches("machine/"));
            confirmation.add_machine(&client, &connection.locate(&client, named).await?).await?;
        }
    }
    let confirmed = confirmation.store(&client).await?;
    arguments.output.print(&json!({ "confirmed": confirmed }), || match confirmed.as_slice() {
        [] => "No Machine or Node waits for a confirmation.".to_owned(),
        all => all
            .iter()
            .map(|object| format!("{object}: its VM counts as gone once the cloud agrees.\n"))
            .collect(),
    })?;
    Ok(ExitCode::SUCCESS)
}

async fn list_strays(client: Client, output: &Output) -> Result<ExitCode> {
    let Strays { vms, to_remove } = requests::strays(client).await?;
    output.print(&json!({ "vms": vms, "toRemove": to_remove }), || {
        if vms.is_empty() {
            return "The controller has found no VM without a Machine.".to_owned();
        }
        let row = |vm: &Stray| {
            let or_dash = |text: &Option<String>| text.clone().unwrap_or_else(|| "-".to_owned());
            let state = if to_remove.contains(&vm.provider_id) { "to be removed" } else { &vm.state };
            let (account, region) = (vm.scope.account.clone(), vm.scope.region.clone());
            [
                instance_id(&vm.provider_id).into_owned(),
                or_dash(&vm.name),
                state.to_owned(),
                or_dash(&vm.node),
                account,
                region,
            ]
        };
        table(["ID", "NAME", "STATE", "NODE", "ACCOUNT", "REGION"], vms.iter().map(row))
    })?;
    Ok(exit_code(vms.iter().any(|vm| vm.node.is_none())))
}

async fn remove_strays(client: Client, arguments: RemoveStray) -> Result<ExitCode> {
    let asked = requests::remove_strays(client, &arguments.ids).await?;
    arguments.output.print(&json!({ "toRemove": asked }), || {
        asked.iter().map(|id| format!("The controller will terminate {}.\n", one_line(id, 300))).collect()
    })?;
    Ok(ExitCode::SUCCESS)
}
