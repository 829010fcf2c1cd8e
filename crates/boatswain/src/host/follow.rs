//! Live progress for `host add` and `host remove`. The controller does the work, so stopping this stops nothing.

use std::{
    collections::BTreeMap,
    io::IsTerminal,
    pin::pin,
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::Result;
use boatswain_api::{Blocker, Host, text::one_line};
use boatswain_explain::{Question, Source, says_nobody_runs, why};
use boatswain_runtime::Guarded;
use clap::Args;
use futures::StreamExt;
use indicatif::{MultiProgress, ProgressBar};
use k8s_openapi::api::core::v1::Event;
use kube::{
    Api, Client, ResourceExt,
    api::ListParams,
    runtime::{WatchStreamExt, watcher},
};
use serde::Serialize;
use serde_json::json;

use super::{is_ready, list::Summary};
use crate::output::{Output, blocker_lines, exit_code};

/// After this long without news, we check that a controller runs at all.
const QUIET: Duration = Duration::from_secs(5);
/// A Host that is added again shows its old blockers until the controller has had another look.
const SECOND_LOOK: Duration = Duration::from_secs(15);

#[derive(Args)]
pub struct Waiting {
    /// Return once the request is stored
    #[arg(long)]
    no_wait: bool,
    /// Stop following after this long; the work goes on
    #[arg(long, value_name = "SECONDS", default_value_t = 1800)]
    timeout: u32,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    /// A blocker ends the wait, since it nearly always needs a person.
    Ready,
    /// Blockers are shown and sat out, since budgets and deadlines pass.
    Gone,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
enum Outcome {
    Requested,
    Ready,
    Blocked,
    Removed,
    RemovedUncleaned,
}

struct Followed {
    host: Host,
    outcome: Outcome,
    old_blockers: Vec<Blocker>,
    shown: String,
    spinner: ProgressBar,
}

struct Progress {
    goal: Goal,
    hosts: BTreeMap<String, Followed>,
    spinners: Option<MultiProgress>,
    started: Instant,
}

pub async fn follow(client: Client, hosts: Vec<Host>, goal: Goal, waiting: &Waiting) -> Result<ExitCode> {
    let mut progress = Progress::new(hosts, goal, !waiting.no_wait && std::io::stderr().is_terminal());
    if !waiting.no_wait {
        let limit = Duration::from_secs(waiting.timeout.into());
        if tokio::time::timeout(limit, progress.watch(&client)).await.is_err() {
            progress.say("The time is up, but the work goes on. `boatswain why` says what it waits for.");
        }
    }
    for followed in progress.hosts.values_mut() {
        followed.spinner.finish_and_clear();
        if followed.outcome == Outcome::Removed && was_left_uncleaned(&client, &followed.host).await {
            followed.outcome = Outcome::RemovedUncleaned;
        }
    }
    let results: Vec<_> =
        progress.hosts.values().map(|host| (host.outcome, Summary::of(&host.host))).collect();
    let as_json = |(outcome, host): &(Outcome, Summary)| json!({ "name": host.name, "outcome": outcome, "node": host.node, "blockers": host.blockers });
    let hosts: Vec<_> = results.iter().map(as_json).collect();
    waiting.output.print(&json!({ "hosts": hosts }), || {
        results.iter().map(|result| sentence(goal, result)).collect()
    })?;
    let reached = if goal == Goal::Ready { Outcome::Ready } else { Outcome::Removed };
    Ok(exit_code(!waiting.no_wait && results.iter().any(|(outcome, _)| *outcome != reached)))
}

fn sentence(goal: Goal, (outcome, host): &(Outcome, Summary)) -> String {
    let shown = |text: &Option<String>| one_line(text.as_deref().unwrap_or_default(), 253);
    let rest = match (outcome, goal) {
        (Outcome::Ready, _) => {
            format!("is Ready as Node {} ({}).", shown(&host.node), shown(&host.kubelet_version))
        }
        (Outcome::Blocked, _) => {
            let blockers: String =
                host.blockers.iter().map(|blocker| format!("\n{}", blocker_lines(blocker))).collect();
            format!("is blocked, and will go on by itself once this is mended:{blockers}")
        }
        (Outcome::Requested, Goal::Ready) => "is stored, and not Ready yet.".to_owned(),
        (Outcome::Requested, Goal::Gone) => "is marked for removal.".to_owned(),
        (Outcome::Removed, _) => "is removed.".to_owned(),
        (Outcome::RemovedUncleaned, _) => {
            "is removed, but its machine was silent and was not cleaned.".to_owned()
        }
    };
    format!("Host/{} {rest}\n", host.name)
}

impl Progress {
    fn new(hosts: Vec<Host>, goal: Goal, on_terminal: bool) -> Self {
        let spinners = on_terminal.then(MultiProgress::new);
        let followed = |host: Host| {
            let spinner =
                spinners.as_ref().map_or_else(ProgressBar::hidden, |all| all.add(ProgressBar::new_spinner()));
            spinner.set_message(format!("{}: waiting for the controller", host.name_any()));
            spinner.enable_steady_tick(Duration::from_millis(100));
            let old_blockers = Summary::of(&host).blockers;
            (
                host.name_any(),
                Followed { host, outcome: Outcome::Requested, old_blockers, shown: String::new(), spinner },
            )
        };
        Self { goal, hosts: hosts.into_iter().map(followed).collect(), spinners, started: Instant::now() }
    }

    fn say(&self, text: &str) {
        match &self.spinners {
            Some(spinners) => spinners.suspend(|| eprintln!("{text}")),
            None => eprintln!("{text}"),
        }
    }

    async fn watch(&mut self, client: &Client) {
        let mut config = watcher::Config::default();
        if let [only] = self.hosts.keys().collect::<Vec<_>>().as_slice() {
            config = config.fields(&format!("metadata.name={only}"));
        }
        let mut events = pin!(watcher(Api::<Guarded<Host>>::all(client.clone()), config).default_backoff());
        let mut listed = Vec::new();
        let mut quiet = QUIET;
        while self.hosts.values().any(|followed| followed.outcome == Outcome::Requested) {
            match tokio::time::timeout(quiet, events.next()).await {
                Ok(Some(Ok(watcher::Event::Init))) => listed.clear(),
                Ok(Some(Ok(watcher::Event::InitApply(host) | watcher::Event::Apply(host)))) => {
                    listed.push(host.uid());
                    host.0.into_iter().for_each(|host| self.update(host));
                }
                Ok(Some(Ok(watcher::Event::InitDone))) => {
                    self.mark_gone(|host| !listed.contains(&host.uid()))
                }
                Ok(Some(Ok(watcher::Event::Delete(gone)))) => self.mark_gone(|host| host.uid() == gone.uid()),
                Ok(Some(Err(error))) => {
                    self.say(&format!("warning: {}", boatswain_api::text::error_chain(&error)))
                }
                Ok(None) => return,
                Err(_) => {
                    if let Some(blocker) = missing_controller(client).await {
                        return self.say(&format!("Nothing is happening:\n{}", blocker_lines(&blocker)));
                    }
                    quiet = quiet.saturating_mul(2).min(Duration::from_secs(60));
                    let hosts: Vec<Host> =
                        self.hosts.values().map(|followed| followed.host.clone()).collect();
                    hosts.into_iter().for_each(|host| self.update(host));
                }
            }
        }
    }

    fn mark_gone(&mut self, is_gone: impl Fn(&Host) -> bool) {
        for followed in self.hosts.values_mut().filter(|followed| is_gone(&followed.host)) {
            followed.outcome = Outcome::Removed;
            followed.host.status.iter_mut().for_each(|status| status.blockers.clear());
            followed.spinner.finish_and_clear();
        }
    }

    fn update(&mut self, host: Host) {
        let is_open = |followed: &&mut Followed| {
            followed.host.uid() == host.uid() && followed.outcome == Outcome::Requested
        };
        let Some(followed) = self.hosts.get_mut(&host.name_any()).filter(is_open) else { return };
        let current =
            host.status.as_ref().is_some_and(|status| status.observed_generation == host.metadata.generation);
        let Summary { name, activity, blockers, .. } = Summary::of(&host);
        followed.host = host;
        if !current {
            return;
        }
        let elapsed = self.started.elapsed();
        if self.goal == Goal::Ready && blockers.is_empty() && is_ready(&followed.host) {
            followed.outcome = Outcome::Ready;
        } else if self.goal == Goal::Ready && !blockers.is_empty() {
            if blockers != followed.old_blockers || elapsed >= SECOND_LOOK {
                followed.outcome = Outcome::Blocked;
            }
        } else if activity.is_some() || !blockers.is_empty() {
            let headline = format!("{name}: {}", one_line(activity.as_deref().unwrap_or("waiting"), 200));
            followed.spinner.set_message(headline.clone());
            let text = [headline]
                .into_iter()
                .chain(blockers.iter().map(blocker_lines))
                .collect::<Vec<_>>()
                .join("\n");
            if std::mem::replace(&mut followed.shown, text.clone()) != text {
                self.say(&format!("{:5.1}s  {text}", elapsed.as_secs_f64()));
            }
            return;
        }
        if followed.outcome != Outcome::Requested {
            followed.spinner.finish_and_clear();
        }
    }
}

async fn missing_controller(client: &Client) -> Option<Blocker> {
    let report = why(&Source::Cluster(client.clone()), &Question::default()).await.ok()?;
    let mut blockers = report.findings.into_iter().flat_map(|finding| finding.blockers);
    blockers.find(|blocker| says_nobody_runs(blocker, "hosts"))
}

async fn was_left_uncleaned(client: &Client, host: &Host) -> bool {
    let selector = format!("involvedObject.uid={},reason=HostNotCleaned", host.uid().unwrap_or_default());
    let events = Api::<Event>::namespaced(client.clone(), "default")
        .list(&ListParams::default().fields(&selector))
        .await;
    events.is_ok_and(|events| !events.items.is_empty())
}
