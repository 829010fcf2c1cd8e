//! `boatswain run`.

use std::{convert::Infallible, net::SocketAddr, process::ExitCode, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use boatswain_cloud::Inventory;
use boatswain_nodes::approver::{self, CloudIdentities};
use boatswain_runtime::{Election, Runtime, lead, logging, server};
use clap::{Args, ValueEnum, value_parser};
use tokio::{net::TcpListener, task::JoinSet};

use crate::{
    components::{Component, Components},
    connection::Connection,
    host_settings::HostSettings,
    shutdown::shutdown,
};

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    components: Components,
    /// Where to serve /metrics, /healthz and /readyz
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// Log what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    hosts: HostSettings,
    /// How often each settled host is checked for drift
    #[arg(long, value_name = "SECONDS", default_value_t = 300, value_parser = value_parser!(u32).range(1..))]
    probe_interval: u32,
    /// How often each cloud account and region is asked for its VMs; thrice as often while some are changing
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = value_parser!(u32).range(1..=3600))]
    inventory_interval: u32,
    /// How long a cloud must deny a VM that it does not report terminated, before that counts as gone
    #[arg(long, value_name = "SECONDS", default_value_t = 300, value_parser = value_parser!(u32).range(1..=86400))]
    gone_after: u32,
    /// How long a Node that no cloud account can see keeps the uninitialized taint
    #[arg(long, value_name = "SECONDS", default_value_t = 120, value_parser = value_parser!(u32).range(1..=86400))]
    uninitialized_timeout: u32,
    /// How long a deleted Node's subnet is kept for its return: seconds, or such as 90m or 12h
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = grace)]
    subnet_grace: Duration,
    /// The image of the balancer's speakers, unless the MetalLB object names another
    #[arg(long, value_name = "REF")]
    speaker_image: Option<String>,
    /// This process's name in the leader Lease; one that restarts under the same name leads again at once
    /// [default: the host name and a random suffix]
    #[arg(long, value_name = "NAME", env = "POD_NAME")]
    identity: Option<String>,
    /// How long others wait for a silent leader; it stops acting after two thirds of this
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = value_parser!(u32).range(3..=3600))]
    lease_duration: u32,
    /// The logs' format
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
    /// error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: tracing::Level,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

pub async fn run(connection: &Connection, arguments: Run) -> Result<ExitCode> {
    logging::start(arguments.log_level, arguments.log_format == LogFormat::Json);
    let shutdown = shutdown()?;
    let settings = arguments.hosts.resolve(Duration::from_secs(arguments.probe_interval.into()))?;
    let machine_settings = boatswain_machines::Settings {
        providers: crate::providers::all(),
        inventory_interval: Duration::from_secs(arguments.inventory_interval.into()),
        gone_after: Duration::from_secs(arguments.gone_after.into()),
        windows_login: crate::host::windows_login,
    };
    let node_settings = boatswain_accounts::Settings {
        providers: machine_settings.providers.clone(),
        pace: machine_settings.pace(),
        uninitialized_timeout: Duration::from_secs(arguments.uninitialized_timeout.into()),
    };
    let runtime = Runtime::new(connection.config().await?, arguments.dry_run)?;
    runtime.look_past_rivals();
    let listener = TcpListener::bind(arguments.listen).await;
    let listener =
        listener.with_context(|| format!("cannot listen on {}; give another --listen", arguments.listen))?;

    let components = arguments.components.chosen();
    let names: Vec<String> = components.iter().map(|component| component.name()).collect();
    let (version, listen) = (env!("CARGO_PKG_VERSION"), listener.local_addr()?);
    tracing::info!(version, components = names.join(","), %listen, dry_run = arguments.dry_run, "starting");
    tokio::spawn(server::serve(runtime.clone(), listener));

    let release_options = boatswain_releases::Options {
        local_root: settings.local_root.clone(),
        cache_dir: settings.cache_dir.clone(),
        components: names.clone(),
    };
    let operator_options = boatswain_operators::Options {
        local_root: settings.local_root.clone(),
        cache_dir: settings.cache_dir.clone(),
    };
    let election = Election {
        identity: arguments.identity.filter(|name| !name.is_empty()).unwrap_or_else(unique_identity),
        lease_duration: Duration::from_secs(arguments.lease_duration.into()),
        components: names,
    };
    let balancer_options = boatswain_balancer::Options {
        namespace: arguments.components.balancer_namespace,
        speaker_image: arguments.speaker_image,
    };
    let controllers = async || {
        let mut tasks = JoinSet::<Infallible>::new();
        let (inventory, identities) =
            (Arc::new(Inventory::new(node_settings.pace)), CloudIdentities::default());
        for component in &components {
            match component {
                Component::Hosts => {
                    tasks.spawn(boatswain_instances::run(runtime.clone()));
                    tasks.spawn(boatswain_hosts::run(runtime.clone(), settings.clone()))
                }
                Component::Approver => tasks.spawn(approver::run(runtime.clone(), identities.clone())),
                Component::Machines => tasks.spawn(boatswain_machines::run(
                    runtime.clone(),
                    machine_settings.clone(),
                    inventory.clone(),
                )),
                Component::Nodes => tasks.spawn(boatswain_accounts::run(
                    runtime.clone(),
                    node_settings.clone(),
                    inventory.clone(),
                    identities.clone(),
                )),
                Component::Subnets => {
                    tasks.spawn(boatswain_subnets::run(runtime.clone(), arguments.subnet_grace))
                }
                Component::Releases => {
                    tasks.spawn(boatswain_releases::run(runtime.clone(), release_options.clone()))
                }
                Component::Operators => {
                    tasks.spawn(boatswain_operators::run(runtime.clone(), operator_options.clone()))
                }
                Component::Balancer => {
                    tasks.spawn(boatswain_balancer::run(runtime.clone(), balancer_options.clone()))
                }
                Component::All => continue,
            };
        }
        // A component ends only by a panic. Exiting lets a fresh process take its place.
        tasks.join_next().await;
        std::process::exit(crate::output::COULD_NOT_RUN.into())
    };
    lead(&runtime, election, shutdown, controllers).await;
    tracing::info!("stopped");
    Ok(ExitCode::SUCCESS)
}

fn grace(text: &str) -> Result<Duration, &'static str> {
    let with_unit = || text.parse::<jiff::SignedDuration>().ok()?.try_into().ok();
    let duration = text.parse().map(Duration::from_secs).ok().or_else(with_unit);
    duration
        .filter(|duration| duration.as_secs() <= 365 * 24 * 3600)
        .ok_or("give seconds, or a number with s, m or h, of at most a year")
}

fn unique_identity() -> String {
    let hostname = nix::unistd::gethostname().unwrap_or_default();
    format!("{}_{:08x}", hostname.to_string_lossy(), rand::random::<u32>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grace_period_is_seconds_or_has_units() {
        for (text, seconds) in [("0", 0), ("90", 90), ("90s", 90), ("1h30m", 5400)] {
            assert_eq!(grace(text), Ok(Duration::from_secs(seconds)));
        }
        for text in ["", "-1", "-1h", "soon", "9000h"] {
            assert!(grace(text).is_err(), "{text}");
        }
    }
}
