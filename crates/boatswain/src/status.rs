//! `boatswain status`.

use std::{
    io::{self, IsTerminal, Write},
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use boatswain_api::text::{error_chain, one_line};
use boatswain_explain::{Source, changes, status};
use clap::Args;
use futures::{FutureExt, StreamExt};
use serde_json::{Value, json};

use crate::{
    connection::Connection,
    output::{Output, exit_code, wants_colour},
    why::Origin,
};

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// What waits becomes stuck by the clock alone.
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// A large cluster is given this many times as long to rest as it took to read.
const REST: u32 = 4;
const CLEAR_SCREEN: &str = "\x1b[H\x1b[J";

#[derive(Args)]
pub struct Status {
    /// Show it anew whenever it changes; with -o json, one line each time
    #[arg(short, long, conflicts_with = "from")]
    watch: bool,
    #[command(flatten)]
    origin: Origin,
    #[command(flatten)]
    output: Output,
}

fn width() -> usize {
    console::Term::stdout().size_checked().map_or(usize::MAX, |(_, columns)| columns.into())
}

pub async fn run(connection: &Connection, arguments: Status) -> Result<ExitCode> {
    let source = arguments.origin.source(connection).await?;
    if arguments.watch {
        return watch(&source, arguments.output.is_json()).await;
    }
    let status = status(&source).await?;
    arguments.output.print(&status, || status.render(wants_colour(), width()))?;
    Ok(exit_code(status.has_trouble()))
}

async fn watch(source: &Source, is_json: bool) -> Result<ExitCode> {
    let Source::Cluster(client) = source else { bail!("only a cluster can be watched") };
    let (mut changes, mut shown) = (changes(client), None::<Value>);
    loop {
        let began = Instant::now();
        let (gist, screen) = match status(source).await {
            Ok(status) if is_json => {
                let mut gist = json!(status);
                gist.as_object_mut().map(|fields| fields.remove("time"));
                (gist, Some(format!("{}\n", json!(status))))
            }
            Ok(status) => {
                let screen = status.render(wants_colour(), width());
                let is_terminal = io::stdout().is_terminal();
                (
                    json!(screen),
                    Some(if is_terminal { format!("{CLEAR_SCREEN}{screen}") } else { screen + "\n" }),
                )
            }
            Err(error) if shown.is_none() => return Err(error.into()),
            // An update may well restart the API server.
            Err(error) => (json!(one_line(&error_chain(&error), 600)), None),
        };
        if shown.as_ref() != Some(&gist) {
            match screen {
                Some(screen) => io::stdout().write_all(screen.as_bytes())?,
                None => eprintln!("warning: {}; trying again", gist.as_str().unwrap_or_default()),
            }
            shown = Some(gist);
        }
        let rest = SHORTEST_PAUSE.max(began.elapsed() * REST);
        // The watches are polled meanwhile, and what they tell is kept for afterwards.
        let mut has_changed = false;
        let _ = tokio::time::timeout(
            rest,
            changes.by_ref().for_each(|()| {
                has_changed = true;
                async {}
            }),
        )
        .await;
        if !has_changed {
            let _ = tokio::time::timeout(LONGEST_PAUSE.max(rest * REST), changes.next().map(drop)).await;
        }
    }
}
