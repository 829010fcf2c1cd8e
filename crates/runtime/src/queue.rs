//! The keys that a controller has yet to reconcile.
//!
//! A key is queued at most once and worked on by one task at a time. Waiting is a timer on the key and
//! never a sleeping worker, so one slow object delays no other.

use std::{
    collections::{BTreeSet, HashMap, HashSet, VecDeque},
    convert::Infallible,
    error::Error,
    sync::Arc,
    time::Duration,
};

use boatswain_api::text::error_chain;
use parking_lot::Mutex;
use tokio::{sync::Notify, task::JoinSet, time::Instant};
use tracing::Instrument;

use crate::{Backoff, Metrics};

const RETRY: Backoff = Backoff { first: Duration::from_millis(50), cap: Duration::from_secs(30) };

/// When a key should be reconciled again, if nothing changes before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Only when something changes.
    OnChange,
    /// After this long.
    After(Duration),
}

/// A controller's queue.
#[derive(Clone)]
pub struct Queue {
    controller: &'static str,
    metrics: Arc<Metrics>,
    state: Arc<Mutex<State>>,
    wake: Arc<Notify>,
}

#[derive(Default)]
struct State {
    ready: VecDeque<String>,
    /// Keys in `ready`, and running keys that changed again.
    wanted: HashSet<String>,
    running: HashSet<String>,
    timers: BTreeSet<(Instant, String)>,
    due_by_key: HashMap<String, Instant>,
    failures: HashMap<String, u32>,
}

impl State {
    fn add(&mut self, key: &str) {
        if self.wanted.insert(key.to_owned()) && !self.running.contains(key) {
            self.ready.push_back(key.to_owned());
        }
    }

    fn start_next(&mut self, now: Instant) -> Option<String> {
        while self.timers.first().is_some_and(|(due, _)| *due <= now) {
            let (_, key) = self.timers.pop_first()?;
            self.add(&key);
        }
        let key = self.ready.pop_front()?;
        self.wanted.remove(&key);
        if let Some(due) = self.due_by_key.remove(&key) {
            self.timers.remove(&(due, key.clone()));
        }
        self.running.insert(key.clone());
        Some(key)
    }

    /// `next` is absent after a failure.
    fn finish(&mut self, key: String, next: Option<Next>, now: Instant) {
        self.running.remove(&key);
        let next = if let Some(next) = next {
            self.failures.remove(&key);
            next
        } else {
            let failures = self.failures.entry(key.clone()).or_default();
            *failures = failures.saturating_add(1);
            Next::After(RETRY.after(*failures))
        };
        if self.wanted.contains(&key) {
            self.ready.push_back(key);
        } else if let Next::After(wait) = next
            && let Some(due) = now.checked_add(wait)
        {
            self.due_by_key.insert(key.clone(), due);
            self.timers.insert((due, key));
        }
    }
}

impl Queue {
    pub(crate) fn new(controller: &'static str, metrics: Arc<Metrics>) -> Self {
        Self { controller, metrics, state: Arc::default(), wake: Arc::default() }
    }

    /// Asks for `key` to be reconciled.
    pub fn add(&self, key: &str) {
        self.state.lock().add(key);
        self.wake.notify_one();
    }

    /// Reconciles up to `workers` keys at once, for ever. A failure is logged and tried again after a
    /// capped back-off. Dropping the future stops the work under way.
    pub async fn work<F, E>(&self, workers: usize, reconcile: impl Fn(String) -> F) -> Infallible
    where
        F: Future<Output = Result<Next, E>> + Send + 'static,
        E: Error + Send + 'static,
    {
        let mut tasks = JoinSet::new();
        let mut started = HashMap::new();
        loop {
            while tasks.len() < workers
                && let Some(key) = self.start_next()
            {
                let span = tracing::info_span!("reconcile", controller = self.controller, object = key);
                let outcome = reconcile(key.clone());
                let task = async {
                    outcome.await.inspect_err(|error| tracing::warn!("{}", error_chain(error))).ok()
                };
                started.insert(tasks.spawn(task.instrument(span)).id(), (key, Instant::now()));
            }
            let due = self.state.lock().timers.first().map(|(due, _)| *due).filter(|_| tasks.len() < workers);
            tokio::select! {
                Some(joined) = tasks.join_next_with_id() => {
                    // A panic is a failure of its key alone.
                    let (id, next) = joined.unwrap_or_else(|panic| (panic.id(), None));
                    if let Some((key, since)) = started.remove(&id) {
                        self.metrics.reconciled(self.controller, next.is_some(), since.elapsed());
                        self.state.lock().finish(key, next, Instant::now());
                    }
                }
                () = tokio::time::sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
                () = self.wake.notified() => {}
            }
        }
    }

    fn start_next(&self) -> Option<String> {
        self.state.lock().start_next(Instant::now())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_changes_while_it_runs_runs_once_more_afterwards() {
        let (mut state, now) = (State::default(), Instant::now());
        state.add("a");
        state.add("a");
        assert_eq!(state.start_next(now).as_deref(), Some("a"));
        state.add("a");
        state.add("a");
        assert_eq!(state.start_next(now), None);
        state.finish("a".to_owned(), Some(Next::OnChange), now);
        assert_eq!(state.start_next(now).as_deref(), Some("a"));
        state.finish("a".to_owned(), Some(Next::OnChange), now);
        assert_eq!(state.start_next(now + RETRY.cap), None);
    }

    #[test]
    fn a_change_runs_a_waiting_key_at_once_and_cancels_its_timer() {
        let (mut state, now) = (State::default(), Instant::now());
        let minute = Duration::from_secs(60);
        state.finish("a".to_owned(), Some(Next::After(minute)), now);
        assert_eq!(state.start_next(now), None);
        state.add("a");
        assert_eq!(state.start_next(now).as_deref(), Some("a"));
        state.finish("a".to_owned(), Some(Next::OnChange), now);
        assert_eq!(state.start_next(now + minute), None);
    }

    #[tokio::test(start_paused = true)]
    async fn a_stuck_key_and_a_failing_key_delay_no_other() {
        let queue = Queue::new("test", Arc::new(Metrics::new()));
        let (sender, mut attempts) = tokio::sync::mpsc::unbounded_channel();
        ["stuck", "failing", "fine"].iter().for_each(|key| queue.add(key));
        let work = queue.work(2, |key| {
            sender.send(key.clone()).unwrap();
            async move {
                match key.as_str() {
                    "stuck" => std::future::pending().await,
                    "failing" => Err(std::fmt::Error),
                    _ => Ok(Next::OnChange),
                }
            }
        });
        let check = async {
            for expected in ["stuck", "failing", "fine", "failing", "failing"] {
                assert_eq!(attempts.recv().await.unwrap(), expected);
            }
        };
        tokio::select! { _ = work => {}, () = check => {} }
    }
}
