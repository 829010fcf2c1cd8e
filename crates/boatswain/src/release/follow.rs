//! Live progress for `release apply` and `rollback`. The controller does the work, so stopping this stops nothing.

use std::{collections::HashSet, io::IsTerminal, pin::pin, process::ExitCode, time::Duration};

use anyhow::{Context, Result};
use boatswain_api::{
    Blocker, Reason,
    names::NAMESPACE,
    releases::{ClusterVersion, Record, names},
    text::one_line,
};
use boatswain_explain::{Question, Source, Target, why};
use boatswain_releases::requests::{Outcome, Standing};
use clap::Args;
use futures::{StreamExt, stream};
use indicatif::ProgressBar;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client,
    runtime::{WatchStreamExt, watcher},
};
use serde_json::json;
use tokio::time::{Instant, timeout_at};

use crate::output::{Output, blocker_lines, exit_code};

/// After this long without news, we check that a controller runs at all.
const QUIET: Duration = Duration::from_secs(5);

#[derive(Args)]
pub struct Waiting {
    /// Return once the request is stored
    #[arg(long)]
    no_wait: bool,
    /// Stop following after this long; the work goes on
    #[arg(long, value_name = "SECONDS", default_value_t = 3 * 3600)]
    timeout: u32,
    #[command(flatten)]
    output: Output,
}

/// Says each thing once, on standard error.
struct Narrator {
    spinner: Option<ProgressBar>,
    said: HashSet<String>,
}

impl Waiting {
    pub(super) async fn follow(&self, client: &Client, requested: ClusterVersion) -> Result<ExitCode> {
        let mut standing =
            Standing { outcome: Outcome::Requested, version: requested.clone(), record: Record::default() };
        if !self.no_wait {
            let deadline = Instant::now() + Duration::from_secs(self.timeout.into());
            match timeout_at(deadline, watch(client, &requested, &mut standing)).await {
                Ok(watched) => watched?,
                Err(_) => standing.outcome = Outcome::TimedOut,
            }
        }
        let Standing { outcome, version, record } = &standing;
        let accepted = version.history().first();
        let result = json!({ "outcome": outcome, "accepted": accepted, "blockers": record.blockers, "notes": record.notes });
        self.output.print(&result, || text(&standing))?;
        Ok(exit_code(!matches!(outcome, Outcome::Requested | Outcome::Completed)))
    }
}

async fn watch(client: &Client, requested: &ClusterVersion, standing: &mut Standing) -> Result<()> {
    let (versions, maps) =
        (Api::<ClusterVersion>::all(client.clone()), Api::<ConfigMap>::namespaced(client.clone(), NAMESPACE));
    let named = |name: &str| watcher::Config::default().fields(&format!("metadata.name={name}"));
    let mut news = pin!(
        stream::select(
            watcher(versions, named(names::VERSION)).default_backoff().map(drop),
            watcher(maps, named(names::RECORD_CONFIG_MAP)).default_backoff().map(drop),
        )
        .ready_chunks(64)
    );
    let (mut narrator, mut quiet) = (Narrator::new(), QUIET);
    while standing.outcome == Outcome::Requested {
        if tokio::time::timeout(quiet, news.next()).await.is_err() {
            quiet = (quiet * 2).min(12 * QUIET);
            let question = Question { target: Some(Target::ClusterVersion), namespace: None };
            let report = why(&Source::Cluster(client.clone()), &question).await;
            let blockers =
                report.iter().flat_map(|report| &report.findings).flat_map(|finding| &finding.blockers);
            blockers.for_each(|blocker| narrator.blocker(blocker));
        }
        match Standing::read(client, requested).await {
            Ok(read) => {
                *standing = read.context("the ClusterVersion has been deleted")?;
                narrator.tell(standing);
            }
            // An update may well restart the API server.
            Err(error) => narrator
                .say(&format!("warning: {}", one_line(&boatswain_api::text::error_chain(&error), 600))),
        }
    }
    Ok(())
}

fn text(standing: &Standing) -> String {
    let head = standing.version.history().first();
    let version = one_line(head.map_or("", |head| &head.version), 100);
    let mut lines = vec![match standing.outcome {
        Outcome::Requested => {
            "The release is requested. `boatswain why clusterversion/version` says how it goes.".to_owned()
        }
        Outcome::Completed => format!("The cluster is at {version}."),
        Outcome::Refused => {
            "The release is refused. It is tried again until the target is changed or cleared.".to_owned()
        }
        Outcome::Blocked => format!("{version} is held up. It goes on once this is mended."),
        Outcome::Superseded => "Someone has set another target.".to_owned(),
        Outcome::TimedOut => "The time to wait is up. The work goes on.".to_owned(),
    }];
    lines.extend(standing.record.blockers.iter().map(blocker_lines));
    if standing.outcome == Outcome::Completed {
        let risks = head.iter().flat_map(|head| head.accepted_risks.lines());
        lines.extend(
            standing
                .record
                .notes
                .iter()
                .map(String::as_str)
                .chain(risks)
                .map(|note| format!("  {}", one_line(note, 1000))),
        );
    }
    lines.join("\n")
}

impl Narrator {
    fn new() -> Self {
        let spinner = std::io::stderr().is_terminal().then(ProgressBar::new_spinner);
        spinner.iter().for_each(|spinner| spinner.enable_steady_tick(Duration::from_millis(100)));
        Self { spinner, said: HashSet::new() }
    }

    fn tell(&mut self, Standing { outcome, version, record }: &Standing) {
        let accepted = version
            .condition("ReleaseAccepted")
            .filter(|_| version.is_observed() && *outcome == Outcome::Requested);
        let Some(accepted) = accepted else { return };
        let progressing = version.condition("Progressing").filter(|it| it.is_true() && accepted.is_true());
        // While the last objects are pruned, all that is left to tell is the acceptance, which is old news.
        let is_over = version.history().first().is_some_and(|head| head.is_completed()) && accepted.is_true();
        if let Some(latest) = progressing.or((!is_over).then_some(accepted)) {
            let line = one_line(&latest.message, 600);
            match &self.spinner {
                Some(spinner) => spinner.set_message(line),
                None => self.say(&line),
            }
        }
        // A rollout that merely takes its time is in that line already.
        let is_news = |blocker: &&Blocker| {
            blocker.reason != Reason::RolloutIncomplete || blocker.message.contains(" Pod/")
        };
        record.blockers.iter().filter(is_news).for_each(|blocker| self.blocker(blocker));
    }

    fn blocker(&mut self, blocker: &Blocker) {
        self.say(&blocker_lines(blocker));
    }

    fn say(&mut self, text: &str) {
        if self.said.insert(text.to_owned()) {
            match &self.spinner {
                Some(spinner) => spinner.println(text),
                None => eprintln!("{text}"),
            }
        }
    }
}

impl Drop for Narrator {
    fn drop(&mut self) {
        self.spinner.iter().for_each(ProgressBar::finish_and_clear);
    }
}
