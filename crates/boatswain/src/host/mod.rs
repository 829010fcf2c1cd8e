//! `boatswain host`.

mod add;
mod default_profile;
mod follow;
mod list;
mod plan;
mod remove;

use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail};
use boatswain_api::Host;
use clap::Subcommand;
use kube::{Api, Client, ResourceExt, api::ListParams, core::DeserializeGuard};

use crate::connection::Connection;

#[derive(Subcommand)]
pub enum Command {
    /// Join machines to the cluster, and follow them until they are Ready
    Add(add::Add),
    /// List the Hosts
    List(list::List),
    /// Show what would be done to Hosts, and change nothing
    Plan(plan::Plan),
    /// Drain machines, clean them, and delete their Nodes
    Remove(remove::Remove),
}

pub async fn run(connection: &Connection, command: Command) -> Result<ExitCode> {
    match command {
        Command::Add(arguments) => add::run(connection, arguments).await,
        Command::List(arguments) => list::run(connection, arguments).await,
        Command::Plan(arguments) => plan::run(connection, arguments).await,
        Command::Remove(arguments) => remove::run(connection, arguments).await,
    }
}

/// Every Host that parses. One that does not is named on standard error.
async fn all_hosts(client: &Client) -> Result<Vec<Host>> {
    let list = match Api::<DeserializeGuard<Host>>::all(client.clone()).list(&ListParams::default()).await {
        Err(kube::Error::Api(status)) if status.code == 404 => {
            bail!("this cluster does not know Hosts; run `boatswain install` first")
        }
        list => list.context("cannot list the Hosts")?,
    };
    let parsed = list.items.into_iter().filter_map(|host| {
        let name = host.name_any();
        host.0
            .inspect_err(|_| {
                eprintln!("warning: Host/{name} does not parse; see `boatswain why host/{name}`")
            })
            .ok()
    });
    Ok(parsed.collect())
}

/// The Host of exactly this name. Its Node's name or its address gets a hint, never a guess.
fn find<'a>(hosts: &'a [Host], name: &str) -> Result<&'a Host> {
    let name = name.strip_prefix("host/").unwrap_or(name);
    hosts.iter().find(|host| host.name_any() == name).ok_or_else(|| {
        match hosts.iter().find(|host| host.spec.address == name || node_name(host) == Some(name)) {
            Some(host) => {
                anyhow!("there is no Host named {name}; that machine's Host is {}", host.name_any())
            }
            None => anyhow!("there is no Host named {name}; `boatswain host list` shows them"),
        }
    })
}

fn node_name(host: &Host) -> Option<&str> {
    Some(&host.status.as_ref()?.identity.as_ref()?.node_name)
}

fn is_ready(host: &Host) -> bool {
    let mut conditions = host.status.iter().flat_map(|status| &status.conditions);
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}
