//! `boatswain gather`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use boatswain_explain::{Archive, Extent, Gathered};
use boatswain_hosts::service_logs;
use clap::Args;
use futures::{StreamExt, stream};
use jiff::Timestamp;

use crate::{connection::Connection, output::Output};

const PARALLEL_HOSTS: usize = 16;
const SHOWN_GAPS: usize = 10;

#[derive(Args)]
#[command(
    after_help = "Logs are taken from pods in trouble, from the cluster's controllers, and from the namespace of -n. \
                        Hosts are reached from here, which needs a route to them, and their key Secrets."
)]
pub struct Gather {
    /// The archive, which must not exist [default: boatswain-TIME.tar.gz]
    #[arg(value_name = "FILE")]
    file: Option<PathBuf>,
    /// How many of each log's last lines to take
    #[arg(long, value_name = "COUNT", default_value_t = 2000, value_parser = clap::value_parser!(u32).range(1..))]
    lines: u32,
    /// Take the logs of all pods and Hosts
    #[arg(long)]
    all: bool,
    /// Leave out the Hosts' logs
    #[arg(long)]
    no_ssh: bool,
    #[command(flatten)]
    output: Output,
}

pub async fn run(connection: &Connection, arguments: Gather) -> Result<ExitCode> {
    let client = connection.client().await?;
    let path = arguments
        .file
        .unwrap_or_else(|| format!("boatswain-{}.tar.gz", Timestamp::now().strftime("%Y%m%d-%H%M%S")).into());
    let extent = Extent {
        lines: arguments.lines,
        namespace: connection.namespace().map(str::to_owned),
        is_all: arguments.all,
    };
    eprintln!("Reading objects and pods' logs.");
    let mut archive = Archive::begin(&client, &path, &extent).await?;
    let hosts = if arguments.no_ssh { Vec::new() } else { archive.hosts() };
    if !hosts.is_empty() {
        eprintln!("Reading Hosts' logs over SSH.");
    }
    let mut logs = stream::iter(&hosts)
        .map(async |host| (host, service_logs(&client, host, extent.lines).await))
        .buffered(PARALLEL_HOSTS);
    while let Some((host, logs)) = logs.next().await {
        archive.add_host_logs(host, logs)?;
    }
    let gathered = archive.finish()?;
    arguments.output.print(&gathered, || render(&gathered))?;
    Ok(ExitCode::SUCCESS)
}

fn render(Gathered { path, objects, pod_logs, host_logs, missing }: &Gathered) -> String {
    let head = format!(
        "Wrote {}. Objects: {objects}. Pods' logs: {pod_logs}. Hosts' logs: {host_logs}.",
        path.display()
    );
    let more =
        (missing.len() > SHOWN_GAPS).then(|| "Its file missing.md lists all that it lacks.".to_owned());
    let gaps = missing.iter().take(SHOWN_GAPS).cloned().chain(more).map(|gap| format!("  {gap}"));
    let caution =
        "Secrets are removed by their names and shapes. Look through it before you pass it on.".to_owned();
    Vec::from_iter([head].into_iter().chain(gaps).chain([caution])).join("\n")
}
