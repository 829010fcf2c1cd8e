//! The names that are to be looked at again at some time, and how often each has been tried.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use boatswain_runtime::Backoff;
use jiff::Timestamp;

const RETRY: Backoff = Backoff { first: Duration::from_millis(50), cap: Duration::from_secs(30) };

#[derive(Default)]
pub(super) struct Agenda {
    timers: BTreeSet<(Timestamp, String)>,
    due_by_name: HashMap<String, Timestamp>,
    /// The actions since a name last needed none.
    attempts: HashMap<String, u32>,
}

impl Agenda {
    pub(super) fn set(&mut self, name: &str, due: Option<Timestamp>) {
        if let Some(earlier) = self.due_by_name.remove(name) {
            self.timers.remove(&(earlier, name.to_owned()));
        }
        if let Some(due) = due {
            self.due_by_name.insert(name.to_owned(), due);
            self.timers.insert((due, name.to_owned()));
        }
    }

    /// Counts an action, and returns how many there have been.
    pub(super) fn count(&mut self, name: &str) -> u32 {
        let attempts = self.attempts.entry(name.to_owned()).or_default();
        *attempts = attempts.saturating_add(1);
        *attempts
    }

    pub(super) fn back_off(&mut self, name: &str) {
        let wait = RETRY.after(self.attempts.get(name).copied().unwrap_or(1));
        self.set(name, Timestamp::now().checked_add(wait).ok());
    }

    pub(super) fn settle(&mut self, name: &str) {
        self.attempts.remove(name);
    }

    pub(super) fn next(&self) -> Option<Timestamp> {
        self.timers.first().map(|(due, _)| *due)
    }

    pub(super) fn take_due(&mut self, now: Timestamp) -> Vec<String> {
        let due = self.timers.iter().take_while(|(due, _)| *due <= now);
        let names: Vec<String> = due.map(|(_, name)| name.clone()).collect();
        names.iter().for_each(|name| self.set(name, None));
        names
    }
}
