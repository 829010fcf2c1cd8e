//! What one account and region has said about its VMs, poll by poll. No I/O happens here.

use std::{
    cell::OnceCell,
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use tokio::time::Instant;

use super::{Clue, DENIALS, Interest, NODE_HOLDER, Pace, Poll};
use crate::{CloudError, ErrorClass, Evidence, Sighting, Vm, VmState, existence::is_ending};

/// Fewer failed polls in a row are not passed on, or each stumble would rewrite every status twice.
const FAILURES_TO_TELL: u32 = 3;
/// VMs that vanish within this time of each other, beyond the time that a denial takes, vanish at once.
const CROWD_WINDOW: Duration = Duration::from_mins(10);
/// Until then, a new VM that a listing lacks is not worth a call of its own.
const USUAL_LAG: Duration = Duration::from_mins(1);

#[derive(Default)]
struct Entry {
    holders: Vec<(String, Interest)>,
    vm: Option<Arc<Vm>>,
    /// Whether a poll has shown it. If not, it may be too new to be visible.
    polled: bool,
    /// Since when, and how often, it has been denied in a way that counts.
    denied: Option<(Instant, u32)>,
    /// Whether it was last seen being deleted, by a cloud that has no state for a VM once that is done.
    seen_going: bool,
    /// How many polls in a row have found it ending or denied.
    vanished: u32,
    crowded: bool,
}

impl Entry {
    fn any(&self, test: impl Fn(&Interest) -> bool) -> bool {
        self.holders.iter().any(|(_, interest)| test(interest))
    }

    fn is_younger_than(&self, age: Duration, now: Timestamp) -> bool {
        let is_young = |since: Timestamp| since.checked_add(age).is_ok_and(|grown| now < grown);
        !self.polled && self.any(|interest| interest.seen_since.is_some_and(is_young))
    }

    fn is_in(&self, states: &[VmState]) -> bool {
        self.vm.as_ref().is_some_and(|vm| states.contains(&vm.state))
    }

    /// A cloud that takes back interruptible VMs does as agreed, however many they are.
    fn vanished_unexpectedly(&self) -> bool {
        let was_there = match &self.vm {
            Some(vm) => !vm.interruptible,
            None => self.any(|interest| interest.seen_since.is_some() && !interest.interruptible),
        };
        self.vanished > 0 && was_there && !self.any(|interest| interest.leaving || interest.confirmed)
    }
}

pub(super) struct Ledger {
    pace: Pace,
    entries: HashMap<String, Entry>,
    /// Whether the listings are of every VM, whatever its tags.
    pub lists_all: bool,
    /// The VMs of the last listing that nobody holds.
    others: HashMap<String, Arc<Vm>>,
    /// The live VMs by their Nodes' possible names. It is built when first needed after a poll.
    by_name: OnceCell<HashMap<String, Vec<Arc<Vm>>>>,
    failures: Option<(u32, CloudError)>,
    /// See [`Poll::hidden`].
    pub hidden: HashMap<String, CloudError>,
    /// When each VM that vanished lately did. It outlasts the entry, which goes with a replaced Machine.
    recently_vanished: HashMap<String, Instant>,
    last_poll: Instant,
}

impl Ledger {
    pub(super) fn new(pace: Pace, now: Instant) -> Self {
        Self {
            pace,
            entries: HashMap::new(),
            lists_all: false,
            others: HashMap::new(),
            by_name: OnceCell::new(),
            failures: None,
            hidden: HashMap::new(),
            recently_vanished: HashMap::new(),
            last_poll: now,
        }
    }

    pub(super) fn hold(&mut self, holder: &str, id: &str, interest: Interest) {
        let entry = self.entries.entry(id.to_owned()).or_insert_with(|| {
            // That a VM has ended is believed only when it was asked for by its ID.
            let vm = self.others.remove(id).filter(|vm| !is_ending(vm));
            Entry { polled: vm.is_some(), vm, ..Entry::default() }
        });
        // Whoever confirms has seen those that went before, too.
        if interest.confirmed && entry.crowded && !entry.any(|held| held.confirmed) {
            self.recently_vanished.clear();
        }
        match entry.holders.iter_mut().find(|(held, _)| held == holder) {
            Some((_, held)) => *held = interest,
            None => {
                entry.holders.reserve_exact(1);
                entry.holders.push((holder.to_owned(), interest));
            }
        }
    }

    pub(super) fn release(&mut self, holder: &str, id: &str) {
        if let Some(entry) = self.entries.get_mut(id) {
            entry.holders.retain(|(held, _)| held != holder);
            if entry.holders.is_empty() {
                self.entries.remove(id);
            }
        }
    }

    /// Takes the answer to a launch or a termination.
    pub(super) fn note(&mut self, vm: Arc<Vm>) {
        if let Some(entry) =
            self.entries.get_mut(&*vm.id()).filter(|entry| !entry.is_in(&[VmState::Terminated]))
        {
            (entry.vm, entry.denied) = (Some(vm), None);
        }
    }

    pub(super) fn serves_machines(&self, clusters: &BTreeSet<String>) -> bool {
        let mut holders = self.entries.values().flat_map(|entry| &entry.holders);
        let is_shut_out = self.failure(true).is_some_and(|error| error.class == ErrorClass::Credentials);
        holders.any(|(holder, _)| !holder.starts_with(NODE_HOLDER))
            || !is_shut_out && !self.without_machine(clusters).is_empty()
    }

    pub(super) fn without_machine(&self, clusters: &BTreeSet<String>) -> Vec<Arc<Vm>> {
        let is_for_nodes =
            |entry: &&Entry| entry.holders.iter().all(|(holder, _)| holder.starts_with(NODE_HOLDER));
        let for_nodes = self.entries.values().filter(is_for_nodes).filter_map(|entry| entry.vm.as_ref());
        let is_tagged = |vm: &Vm| vm.clusters.iter().any(|cluster| clusters.contains(cluster));
        self.others.values().chain(for_nodes).filter(|vm| is_tagged(vm) && !is_ending(vm)).cloned().collect()
    }

    pub(super) fn search(&self, clue: Clue<'_>) -> Vec<Arc<Vm>> {
        match clue {
            Clue::Id(id) => {
                let held = self.entries.get(id).and_then(|entry| entry.vm.as_ref());
                held.or(self.others.get(id)).cloned().into_iter().collect()
            }
            Clue::Name(name) => {
                self.by_name.get_or_init(|| self.name_index()).get(name).cloned().unwrap_or_default()
            }
        }
    }

    /// Whether a VM that is held bears the tag of one of `clusters`. Nothing, if none bears any cluster's.
    pub(super) fn holds_any_of(&self, clusters: &[String]) -> Option<bool> {
        let held = self.entries.values().filter_map(|entry| entry.vm.as_ref());
        let mut tags = held.flat_map(|vm| &vm.clusters).peekable();
        tags.peek()?;
        Some(tags.any(|tag| clusters.contains(tag)))
    }

    fn name_index(&self) -> HashMap<String, Vec<Arc<Vm>>> {
        let mut index = HashMap::<_, Vec<_>>::new();
        let held = self.entries.values().filter_map(|entry| entry.vm.as_ref());
        for vm in self.others.values().chain(held).filter(|vm| !is_ending(vm)) {
            vm.node_names().into_iter().for_each(|name| index.entry(name).or_default().push(vm.clone()));
        }
        index
    }

    /// Why the polls fail. A mere stumble is told only if `always`.
    pub(super) fn failure(&self, always: bool) -> Option<&CloudError> {
        let (count, error) = self.failures.as_ref()?;
        (always || *count >= FAILURES_TO_TELL || error.class == ErrorClass::Credentials).then_some(error)
    }

    pub(super) fn sighting(&self, id: &str) -> Sighting {
        let entry = self.entries.get(id);
        let failure =
            |always: bool| self.failure(always).or(self.hidden.get(id)).cloned().map(Evidence::Unanswered);
        let evidence = match entry.map(|entry| (&entry.vm, entry.denied, entry.vanished)) {
            Some((Some(vm), _, 2..)) if vm.state == VmState::Terminated => Evidence::Reported(vm.clone()),
            Some((Some(vm), ..)) => failure(false).unwrap_or_else(|| Evidence::Reported(vm.clone())),
            Some((None, Some((since, count)), _)) => failure(false).unwrap_or(Evidence::Denied {
                conclusive: self.pace.is_conclusive(count, self.last_poll.duration_since(since))
                    || count >= DENIALS && entry.is_some_and(|entry| entry.seen_going),
            }),
            _ => failure(true).unwrap_or(Evidence::Unasked),
        };
        Sighting {
            evidence,
            settled: entry.is_some_and(|entry| entry.vanished > 1),
            crowded: entry.is_some_and(|entry| entry.crowded),
        }
    }

    /// The IDs that `listed` does not vouch for. A listing goes by tags, which anyone may strip.
    pub(super) fn to_ask(&self, listed: &HashMap<String, Vm>, now: Timestamp) -> Vec<String> {
        let lag = USUAL_LAG.min(self.pace.gone_after);
        let needs_asking = |id: &String, entry: &Entry| match listed.get(id) {
            _ if entry.is_in(&[VmState::Terminated]) => false,
            Some(vm) => vm.state == VmState::Terminated,
            None => !entry.is_younger_than(lag, now) || entry.any(|interest| interest.leaving),
        };
        self.entries.iter().filter(|(id, entry)| needs_asking(id, entry)).map(|(id, _)| id.clone()).collect()
    }

    /// Takes a poll, and returns the holders whose sighting changed.
    pub(super) fn absorb(
        &mut self,
        poll: Result<Poll, CloudError>,
        now: (Instant, Timestamp),
    ) -> Vec<String> {
        let before: Vec<(String, Sighting)> =
            self.entries.keys().map(|id| (id.clone(), self.sighting(id))).collect();
        self.last_poll = now.0;
        match poll {
            Ok(Poll { vms, asked, hidden }) => {
                // As after a failed poll, the count of denials starts over.
                for id in hidden.keys() {
                    self.entries
                        .get_mut(id)
                        .and_then(|entry| entry.denied.as_mut())
                        .into_iter()
                        .for_each(|denied| denied.1 = 0);
                }
                self.hidden = hidden;
                self.take_answers(vms, &asked, now);
            }
            Err(error) => {
                let count = self.failures.as_ref().map_or(0, |(count, _)| *count);
                self.failures = Some((count.saturating_add(1), error));
                for denied in self.entries.values_mut().filter_map(|entry| entry.denied.as_mut()) {
                    denied.1 = 0;
                }
            }
        }
        let changed = before.into_iter().filter(|(id, before)| self.sighting(id) != *before);
        let entries = changed.filter_map(|(id, _)| self.entries.get(&id));
        entries.flat_map(|entry| entry.holders.iter().map(|(holder, _)| holder.clone())).collect()
    }

    /// Whether the next poll is likely to bring news.
    pub(super) fn is_changing(&self) -> bool {
        self.entries.values().any(|entry| {
            entry.is_in(&[VmState::Pending, VmState::Stopping, VmState::ShuttingDown])
                || entry.vanished == 1
                || entry.vm.is_none() && entry.denied.is_none()
                || entry.seen_going && entry.denied.is_some_and(|(_, count)| count < DENIALS)
        })
    }

    fn take_answers(
        &mut self,
        mut vms: HashMap<String, Vm>,
        asked: &BTreeSet<String>,
        now: (Instant, Timestamp),
    ) {
        (self.failures, self.by_name) = (None, OnceCell::new());
        // An account that shows no VM at all is as likely to be broken as to be empty.
        let is_blank = self.lists_all && vms.is_empty();
        for (id, entry) in &mut self.entries {
            let was_asked = asked.contains(id);
            if let Some(vm) = &entry.vm {
                entry.seen_going = is_ending(vm) && vm.particulars.is_some();
            }
            match vms.remove(id).filter(|vm| was_asked || vm.state != VmState::Terminated) {
                _ if entry.is_in(&[VmState::Terminated]) => {}
                Some(vm) => {
                    entry.vm = entry.vm.take().filter(|held| **held == vm).or_else(|| Some(Arc::new(vm)));
                    (entry.polled, entry.denied) = (true, None);
                }
                None if !was_asked => continue,
                None if entry.is_younger_than(self.pace.visibility(), now.1) => {
                    (entry.vm, entry.denied) = (None, Some((now.0, 0)));
                    continue;
                }
                None => {
                    let (since, count) = entry.denied.filter(|(_, count)| *count > 0).unwrap_or((now.0, 0));
                    (entry.vm, entry.denied) = (None, Some((since, count.saturating_add(1))));
                }
            }
            if entry.vm.as_deref().is_some_and(|vm| !is_ending(vm)) {
                (entry.vanished, entry.crowded) = (0, false);
                self.recently_vanished.remove(id);
                continue;
            }
            entry.vanished = entry.vanished.saturating_add(1);
            if entry.vanished == 1 && entry.vanished_unexpectedly() {
                self.recently_vanished.insert(id.clone(), now.0);
            }
            entry.crowded |= is_blank && entry.vm.is_none() && entry.any(|held| held.seen_since.is_some());
        }
        self.others = vms.into_iter().map(|(id, vm)| (id, Arc::new(vm))).collect();
        self.mark_crowd(now.0);
    }

    fn mark_crowd(&mut self, now: Instant) {
        let window = CROWD_WINDOW + self.pace.gone_after;
        self.recently_vanished.retain(|_, when| now.duration_since(*when) < window);
        let still_frozen = |entry: &Entry| entry.vanished_unexpectedly() && entry.any(|held| held.frozen);
        if self.recently_vanished.len() > tolerated(self.entries.len())
            || self.entries.values().any(still_frozen)
        {
            for entry in self.entries.values_mut().filter(|entry| entry.vanished_unexpectedly()) {
                entry.crowded = true;
            }
        }
    }
}

/// How many of a fleet may vanish at once and be replaced unasked.
fn tolerated(fleet: usize) -> usize {
    (fleet / 4).clamp(2, 20)
}
