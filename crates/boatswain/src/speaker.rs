//! `boatswain speaker`.

use std::{
    net::{IpAddr, SocketAddr},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Context, Result};
use boatswain_api::balancer::names::NAMESPACE;
use boatswain_balancer::speaker::{self, HEARTBEAT_PORT, METRICS_PORT, Options};
use boatswain_runtime::{Runtime, logging, server};
use clap::Args;
use tokio::net::TcpListener;

use crate::{connection::Connection, shutdown::shutdown};

#[derive(Args)]
#[command(
    after_help = "The balancer component runs one on each Node. -n names the configuration's namespace [default: metallb-system]."
)]
pub struct Speaker {
    /// This Node's name
    #[arg(long, value_name = "NAME", env = "NODE_NAME")]
    node: String,
    /// This Node's InternalIP, at which it hears other speakers and serves /metrics
    #[arg(long, value_name = "ADDRESS", env = "NODE_IP")]
    address: IpAddr,
    /// The folder with the sockets of FRR's bgpd and bfdd [default: no BGP]
    #[arg(long, value_name = "DIR")]
    frr_sockets: Option<PathBuf>,
    /// error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: tracing::Level,
}

pub async fn run(connection: &Connection, arguments: Speaker) -> Result<ExitCode> {
    logging::start(arguments.log_level, false);
    let (shutdown, config) = (shutdown()?, connection.config().await?);
    let (client, runtime) = (boatswain_runtime::connect(config.clone())?, Runtime::new(config, false)?);
    let metrics = SocketAddr::new(arguments.address, METRICS_PORT);
    let listener = TcpListener::bind(metrics).await.with_context(|| format!("cannot listen on {metrics}"))?;
    tokio::spawn(server::serve(runtime.clone(), listener));
    let namespace = connection.namespace().unwrap_or(NAMESPACE).to_owned().leak();
    tracing::info!(version = env!("CARGO_PKG_VERSION"), node = arguments.node, "starting");
    let options = Options {
        node: arguments.node,
        address: SocketAddr::new(arguments.address, HEARTBEAT_PORT),
        namespace,
        frr_sockets: arguments.frr_sockets,
    };
    speaker::run(runtime, client, options, shutdown).await?;
    Ok(ExitCode::SUCCESS)
}
