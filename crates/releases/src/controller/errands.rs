//! Each piece of work that takes time: fetching releases, walking, pruning, and asking for updates.

use std::{sync::Arc, time::Duration};

use boatswain_api::{
    Blocker, ObjectRef, Reason,
    releases::{ClusterVersion, HistoryEntry, Pin},
    text::error_chain,
};
use boatswain_manifests::{
    ObjectId,
    apply::{Applier, Manager, Removal},
    live::Watcher,
};
use boatswain_registry::cluster::{MANAGED_NAMESPACE, TRUSTED_BUNDLE, config_map};
use boatswain_runtime::{Backoff, Runtime, Severity};
use jiff::Timestamp;
use k8s_openapi::{api::core::v1::ObjectReference, apimachinery::pkg::apis::meta::v1::Time};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep},
};

use super::errand::{Errand, Post};
use crate::{
    acceptance::{Fetcher, Loaded, Refusal, Target},
    adoption::{Running, select_next},
    graph::{Offers, Question, Reach, Unanswered},
    inventory::Inventory,
    order::{Mode, Route},
    prune::Leftovers,
    selection::{Context, Selected, select},
    settings::Settings,
    walk::{Progress, Resume, Runner, Walk},
};

const FETCH_RETRY: Backoff = Backoff { first: Duration::from_secs(1), cap: Duration::from_secs(120) };
const QUICK_RETRY: Backoff = Backoff { first: Duration::from_millis(100), cap: Duration::from_secs(60) };
/// With the quick back-off, this many failures in a row take a few seconds.
const PATIENCE: u32 = 6;
/// With the same, these take some minutes: enough for pods to stop.
const EMPTYING_LOOKS: u32 = 14;
const GRAPH_POLL: Backoff = Backoff { first: Duration::from_secs(2), cap: Duration::from_secs(200) };
const TOKEN_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/token";

/// Tells one accepted release from any other: its image, and when it was accepted.
type Acceptance = (String, String, Time);

fn acceptance(head: &HistoryEntry) -> Acceptance {
    (head.image.clone(), head.version.clone(), head.started_time.clone())
}

/// The accepted release's objects, for this cluster.
pub(super) struct Selection {
    pub(super) selected: Selected,
    pub(super) digest: String,
    basis: (Acceptance, Context),
}

/// What pruning has come to.
#[derive(Default)]
pub(super) struct Pruned {
    /// Those to take off the inventory.
    pub(super) settled: Vec<ObjectId>,
    pub(super) notes: Vec<String>,
    pub(super) blockers: Vec<Blocker>,
    /// Whether each object has had its answer.
    pub(super) is_done: bool,
}

/// All that the verdict on a requested release rests on.
type Candidacy = (Target, Option<i64>, Settings, Context, bool);
/// What the update service said, and when.
type Answer = (Result<Offers, Unanswered>, Timestamp);

pub(super) struct Errands {
    runtime: Runtime,
    watcher: Watcher,
    is_held: watch::Sender<bool>,
    running: Errand<(Acceptance, Settings), Result<Arc<Running>, Refusal>>,
    at_hand: Option<(Acceptance, Arc<Running>)>,
    selection: Option<Arc<Selection>>,
    /// Whether the inventory is known to list the selection.
    is_listed: bool,
    candidate: Errand<Candidacy, Result<Arc<Loaded>, Refusal>>,
    walk: Errand<((Acceptance, Context), Manager), Progress>,
    prune: Errand<((Acceptance, Context), Manager), Pruned>,
    graph: Errand<(Question, Settings), Answer>,
}

impl Errands {
    pub(super) fn new(runtime: Runtime, watcher: Watcher, wake: &Arc<Notify>) -> Self {
        Self {
            runtime,
            watcher,
            is_held: watch::Sender::new(false),
            running: Errand::new(wake),
            at_hand: None,
            selection: None,
            is_listed: false,
            candidate: Errand::new(wake),
            walk: Errand::new(wake),
            prune: Errand::new(wake),
            graph: Errand::new(wake),
        }
    }

    pub(super) fn stop(&mut self) {
        self.stop_writing();
        self.running.stop();
        self.candidate.stop();
        self.graph.stop();
        (self.at_hand, self.selection) = (None, None);
    }

    pub(super) fn stop_writing(&mut self) {
        self.walk.stop();
        self.prune.stop();
    }

    pub(super) fn hold(&mut self, is_held: bool) {
        self.is_held.send_if_modified(|held| std::mem::replace(held, is_held) != is_held);
        if is_held {
            self.prune.stop();
        }
    }

    pub(super) fn doubt_inventory(&mut self) {
        self.is_listed = false;
    }

    /// The release at the head of the history, once that has been tried for.
    pub(super) fn running(
        &mut self,
        fetcher: &Fetcher,
        history: &[HistoryEntry],
        pin: Option<&Pin>,
    ) -> Option<Result<Arc<Running>, Refusal>> {
        let head = history.first()?;
        if let Some((of, running)) = &self.at_hand
            && (of, &running.loaded.payload.profile) == (&acceptance(head), &fetcher.settings.profile)
        {
            return Some(Ok(running.clone()));
        }
        let outcome = self.running.outcome((acceptance(head), fetcher.settings.clone()), |post| {
            let (fetcher, head, history, pin) =
                (fetcher.clone(), head.clone(), history.to_vec(), pin.cloned());
            async move { persist(post, || Running::load(&fetcher, &head, &history, pin.as_ref())).await }
        })?;
        if let Ok(running) = &*outcome {
            self.have(head, running.clone());
        }
        Some(Result::clone(&outcome))
    }

    pub(super) fn have(&mut self, head: &HistoryEntry, running: Arc<Running>) {
        self.running.stop();
        (self.at_hand, self.selection) = (Some((acceptance(head), running)), None);
    }

    /// The target, verified, loaded and checked, once that has been tried.
    pub(super) fn candidate(
        &mut self,
        (fetcher, context, inventory): (&Fetcher, &Context, &Inventory),
        target: &Target,
        generation: Option<i64>,
        running: Option<Arc<Running>>,
    ) -> Option<Result<Arc<Loaded>, Refusal>> {
        let key = (target.clone(), generation, fetcher.settings.clone(), context.clone(), running.is_some());
        let outcome = self.candidate.outcome(key, |post| {
            let (fetcher, context, inventory, target) =
                (fetcher.clone(), context.clone(), inventory.clone(), target.clone());
            async move {
                let attempt = || async {
                    let loaded = fetcher
                        .candidate(&target, running.as_ref().map(|it| (&it.loaded.payload, &context)))
                        .await?;
                    fetcher
                        .check(&loaded.payload, &select_next(&loaded.payload, &context, &inventory).1)
                        .await
                        .map(|()| loaded)
                };
                persist(post, attempt).await;
            }
        });
        outcome.as_deref().cloned()
    }

    pub(super) fn drop_candidate(&mut self) {
        self.candidate.stop();
    }

    /// With whether the inventory may lack any of its objects.
    pub(super) fn selection(
        &mut self,
        head: &HistoryEntry,
        running: &Running,
        context: &Context,
    ) -> (Arc<Selection>, bool) {
        let basis = (acceptance(head), context.clone());
        let selection = self.selection.take().filter(|known| known.basis == basis).unwrap_or_else(|| {
            self.is_listed = false;
            let selected = select(&running.loaded.payload, context);
            Arc::new(Selection { digest: selected.digest(), selected, basis })
        });
        (self.selection.insert(selection).clone(), !std::mem::replace(&mut self.is_listed, true))
    }

    pub(super) fn walk(
        &mut self,
        selection: &Selection,
        manager: Manager,
        (mode, resume): (Mode, Resume),
        jobs_run: &[ObjectRef],
    ) -> Option<Arc<Progress>> {
        self.walk.outcome((selection.basis.clone(), manager.clone()), |post| {
            let mut route = Route::new(&selection.selected.steps, mode);
            route
                .steps
                .iter_mut()
                .for_each(|step| step.has_run = jobs_run.contains(&step.manifest.id.reference()));
            let walk = Walk::new(route, mode, resume, Instant::now());
            let runner =
                Runner::new(walk, Applier::new(self.runtime.client(), manager), self.watcher.clone());
            let is_held = self.is_held.subscribe();
            async move { match runner.run(is_held, |progress| post.send(progress)).await {} }
        })
    }

    pub(super) fn prune(
        &mut self,
        selection: &Selection,
        manager: Manager,
        inventory: &Inventory,
        subject: ObjectReference,
    ) -> Option<Arc<Pruned>> {
        if *self.is_held.borrow() {
            return None;
        }
        self.prune.outcome((selection.basis.clone(), manager.clone()), |post| {
            let leftovers = Leftovers::of(inventory, &selection.selected, &selection.basis.1);
            prune(self.runtime.clone(), manager, leftovers, subject, post)
        })
    }

    pub(super) fn stop_pruning(&mut self) {
        self.prune.stop();
    }

    /// The question's key, and its answer with when that came.
    pub(super) fn offers(
        &mut self,
        version: &ClusterVersion,
        settings: &Settings,
    ) -> (String, Option<Arc<Answer>>) {
        let question = match Question::of(version) {
            Ok(question) => question,
            Err(unanswered) => {
                self.graph.stop();
                return (String::new(), Some(Arc::new((Err(unanswered), Timestamp::now()))));
            }
        };
        let key = question.key();
        let answer = self.graph.outcome((question.clone(), settings.clone()), |post| {
            let (client, settings) = (self.runtime.client(), settings.clone());
            async move {
                let (mut bundle, mut failures) = (None, Some(0));
                loop {
                    // A settled cluster is asked nothing, so the CAs are read again only after a failure.
                    if failures.is_some() {
                        bundle = config_map(&client, MANAGED_NAMESPACE, TRUSTED_BUNDLE)
                            .await
                            .ok()
                            .flatten()
                            .or(bundle);
                    }
                    let token = std::fs::read_to_string(TOKEN_FILE).ok().map(|token| token.trim().to_owned());
                    let reach = Reach {
                        trusted: settings.trusted(bundle.as_ref()),
                        prometheus: settings.prometheus.clone(),
                        token,
                    };
                    let answer = question.ask(&reach).await;
                    let is_down = matches!(answer, Err(("RemoteFailed" | "ResponseFailed", _)));
                    failures = is_down.then(|| failures.unwrap_or(0u32).saturating_add(1));
                    post.send((answer, Timestamp::now()));
                    sleep(GRAPH_POLL.after(failures.unwrap_or(u32::MAX))).await;
                }
            }
        });
        (key, answer)
    }
}

/// Tries until it succeeds. A request to the API server that fails once is no refusal.
async fn persist<T, F: Future<Output = Result<T, Refusal>>>(
    post: Post<Result<Arc<T>, Refusal>>,
    attempt: impl Fn() -> F,
) {
    let (mut stumbles, mut refusals) = (0, 0);
    loop {
        match attempt().await {
            Ok(outcome) => return post.send(Ok(Arc::new(outcome))),
            Err(refusal) if refusal.is_passing && stumbles < PATIENCE => {
                stumbles += 1;
                sleep(QUICK_RETRY.after(stumbles)).await;
            }
            Err(refusal) => {
                post.send(Err(refusal));
                refusals += 1;
                sleep(FETCH_RETRY.after(refusals)).await;
            }
        }
    }
}

async fn prune(
    runtime: Runtime,
    manager: Manager,
    mut leftovers: Leftovers,
    subject: ObjectReference,
    post: Post<Pruned>,
) {
    let (mut settled, mut notes) = (Vec::new(), Vec::new());
    for round in 1.. {
        let (mut again, mut pruned) = (Vec::new(), Pruned { is_done: true, ..Pruned::default() });
        for (id, removal) in leftovers.remove(&Applier::new(runtime.client(), manager.clone()), false).await {
            let left = |why: &str| format!("{id} is not pruned: {why}.");
            match removal {
                Ok(Removal::Needless) => settled.push(id),
                Ok(Removal::Deleted) => {
                    runtime.event(
                        subject.clone(),
                        Severity::Normal,
                        "Pruned",
                        &format!("Deleted {id}, which the release lacks."),
                    );
                    settled.push(id);
                }
                Ok(Removal::Disowned(why)) => {
                    runtime.event(subject.clone(), Severity::Normal, "NotPruned", &left(&why));
                    notes.push(left(&why));
                    settled.push(id);
                }
                Ok(Removal::Held { what, is_emptying: true }) if round < EMPTYING_LOOKS => {
                    pruned.notes.push(format!("{id} is pruned once it is empty: {what}."));
                    again.push(id);
                }
                Ok(Removal::Held { what, .. }) => notes.push(left(&what)),
                Err(error) => {
                    let remedy = format!("Mend that, or run `{}`. It is tried again.", id.kubectl("delete"));
                    let blocker =
                        Blocker::new(Reason::ApplyFailed, id.reference(), left(&error_chain(&error)), remedy);
                    pruned.blockers.extend((round >= PATIENCE).then_some(blocker));
                    pruned.is_done = false;
                    again.push(id);
                }
            }
        }
        pruned.notes.extend(notes.iter().cloned());
        post.send(Pruned { settled: settled.clone(), ..pruned });
        leftovers.keep_only(&again);
        if leftovers.is_empty() {
            return;
        }
        sleep(QUICK_RETRY.after(round)).await;
    }
}
