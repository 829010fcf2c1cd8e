//! `boatswain why`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use boatswain_explain::{Question, Source, Target};
use clap::Args;

use crate::{
    connection::Connection,
    output::{Output, exit_code, wants_colour},
};

#[derive(Args)]
#[command(after_help = "With -n and no object, only what is stuck in that namespace is explained.")]
pub struct Why {
    /// An object of any kind, such as deployment/web, node/worker-1 or clusterversion/version [default: the whole cluster]
    #[arg(value_name = "KIND/NAME")]
    target: Option<Target>,
    #[command(flatten)]
    origin: Origin,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
pub struct Origin {
    /// Read this in place of a cluster: the output of `kubectl get -o yaml|json`, a log, a must-gather, an archive, or - for standard input; may be repeated
    #[arg(long, value_name = "PATH")]
    from: Vec<PathBuf>,
}

impl Origin {
    pub async fn source(self, connection: &Connection) -> Result<Source> {
        Ok(if self.from.is_empty() {
            Source::Cluster(connection.client().await?)
        } else {
            Source::Dump(self.from)
        })
    }
}

pub async fn run(connection: &Connection, arguments: Why) -> Result<ExitCode> {
    let question =
        Question { target: arguments.target, namespace: connection.namespace().map(str::to_owned) };
    let report = boatswain_explain::why(&arguments.origin.source(connection).await?, &question).await?;
    arguments.output.print(&report, || report.render(wants_colour()))?;
    Ok(exit_code(report.has_trouble()))
}
