//! `boatswain timeline`.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use boatswain_explain::{Source, read_text};
use clap::{Args, ValueEnum};
use jiff::Timestamp;

use crate::{
    connection::Connection,
    output::{exit_code, wants_colour},
};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Text,
    Json,
    Html,
}

#[derive(Args)]
pub struct Timeline {
    /// Events in any form that kubectl prints, a must-gather, an archive, or - for standard input [default: the cluster's, in all namespaces or that of -n]
    #[arg(value_name = "FILE")]
    file: Option<PathBuf>,
    /// In text, show the incidents and leave out the list of events
    #[arg(long)]
    incidents: bool,
    /// The result's format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub async fn run(connection: &Connection, arguments: Timeline) -> Result<ExitCode> {
    let timeline = match arguments.file {
        None => {
            boatswain_explain::timeline(&Source::Cluster(connection.client().await?), connection.namespace())
                .await?
        }
        Some(path) if is_packed(&path) => {
            boatswain_explain::timeline(&Source::Dump(vec![path]), connection.namespace()).await?
        }
        Some(path) => {
            let text = if path == Path::new("-") {
                read_text(&mut io::stdin())
            } else {
                File::open(&path).and_then(|mut file| read_text(&mut file))
            };
            let text = text.with_context(|| format!("cannot read {}", path.display()))?;
            let timeline = boatswain_explain::Timeline::of_text(&text, Timestamp::now());
            ensure!(
                !timeline.is_unreadable(),
                "{} holds no event; give what `kubectl get events` or `kubectl describe` prints",
                path.display()
            );
            timeline
        }
    };
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match arguments.output {
        Format::Text => timeline.write_text(&mut out, !arguments.incidents, wants_colour())?,
        Format::Json => serde_json::to_writer_pretty(&mut out, &timeline)
            .map_err(io::Error::from)
            .and_then(|()| writeln!(out))?,
        Format::Html => out.write_all(timeline.html().as_bytes())?,
    }
    out.flush()?;
    let code = exit_code(timeline.has_trouble());
    // Freeing a million events takes a moment that the exit saves.
    std::mem::forget(timeline);
    Ok(code)
}

/// A folder or an archive.
fn is_packed(path: &Path) -> bool {
    path.is_dir() || [".tar", ".tgz", ".tar.gz"].iter().any(|ending| path.to_string_lossy().ends_with(ending))
}
