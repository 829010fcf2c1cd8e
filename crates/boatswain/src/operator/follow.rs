//! Follows a Subscription until its operator runs, waits for a person, or has failed.

use std::{collections::BTreeSet, process::ExitCode, time::Duration};

use anyhow::Result;
use boatswain_api::{
    ObjectRef, Reason,
    operators::{CsvPhase, Report, Subscription},
    text::one_line,
};
use boatswain_operators::requests::{POLL, progress_of};
use clap::Args;
use kube::{Client, ResourceExt};
use serde_json::json;
use tokio::time::Instant;

use crate::output::{Output, blocker_lines, exit_code};

/// A controller answers within moments, unless it is reading a large catalog.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Args)]
pub(super) struct Waiting {
    /// Return as soon as the request is stored
    #[arg(long)]
    pub(super) no_wait: bool,
    /// Stop waiting after this long; the controller goes on
    #[arg(long, value_name = "SECONDS", default_value_t = 600)]
    pub(super) timeout: u32,
    #[command(flatten)]
    pub(super) output: Output,
}

pub(super) async fn follow(
    client: &Client,
    subscription: &Subscription,
    waiting: &Waiting,
) -> Result<ExitCode> {
    let (subject, started, mut said) = (ObjectRef::of(subscription), Instant::now(), BTreeSet::new());
    let mut say = |line: String| said.insert(line.clone()).then(|| eprintln!("{line}"));
    let (progress, is_trouble) = loop {
        let progress = progress_of(client, subscription).await?;
        let end = if waiting.no_wait { Some(false) } else { progress.end() };
        if end.is_some() || started.elapsed().as_secs() >= waiting.timeout.into() {
            break (progress, end.unwrap_or(true));
        }
        for csv in
            progress.concerned().filter(|csv| progress.is_answered() && csv.phase() != CsvPhase::Unknown)
        {
            say(format!("{}: {:?}", csv.name_any(), csv.phase()));
        }
        for blocker in progress
            .blockers()
            .iter()
            .filter(|it| !matches!(it.reason, Reason::RolloutIncomplete | Reason::HandoverPending))
        {
            say(blocker_lines(blocker));
        }
        if !progress.is_answered() && started.elapsed() > PATIENCE {
            say("No controller has answered yet. `boatswain why` says whether one runs the `operators` component.".to_owned());
        }
        tokio::time::sleep(POLL).await;
    };
    let (head, blockers) = (progress.head(), if waiting.no_wait { Vec::new() } else { progress.blockers() });
    let (csv, phase) = (head.map(|csv| csv.name_any()), head.map(|csv| format!("{:?}", csv.phase())));
    let result = json!({ "subscription": subject, "csv": csv, "phase": phase, "blockers": blockers });
    waiting.output.print(&result, || {
        let namespace = subject.namespace.as_deref().unwrap_or_default();
        let summary = match csv.as_ref().zip(phase.as_ref()) {
            _ if waiting.no_wait => format!("{subject} is stored."),
            Some((csv, phase)) => format!("{csv} in {namespace}: {phase}."),
            None => {
                format!("{} is not installed in {namespace} yet.", one_line(&subscription.spec.name, 253))
            }
        };
        let notes =
            head.into_iter().filter(|_| !waiting.no_wait).flat_map(|csv| Report::of(&csv.metadata).notes);
        let notes = notes.map(|note| format!("  {}", one_line(&note, 600)));
        Vec::from_iter([summary].into_iter().chain(notes).chain(blockers.iter().map(blocker_lines)))
            .join("\n")
    })?;
    Ok(exit_code(is_trouble))
}
