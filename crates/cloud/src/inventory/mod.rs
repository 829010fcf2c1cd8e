//! One poll of each account and region, which serves all who want to know about a VM there.
//!
//! A holder, such as a Machine, states its [`Interest`] in one VM. A poll lists the VMs with the clusters'
//! tags, or all where a CloudAccount wants that. It then asks by ID about each held VM that the listing lacks or
//! calls terminated, and wakes the holders for whom that is news.

mod ledger;
mod nodes;
mod poll;
#[cfg(test)]
pub(crate) mod tests;

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Weak},
    time::Duration,
};

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    task::JoinSet,
    time::{Instant, sleep_until},
};

pub use self::nodes::{Census, Clue, Match, Standing};
use self::{ledger::Ledger, nodes::NODE_HOLDER, poll::Poll};
use crate::{Cloud, CloudError, CloudScope, Evidence, Sighting, Vm, VmState, existence::is_ending};

/// The least time between polls, however many ask for one.
const SHORTEST_GAP: Duration = Duration::from_millis(300);
const DENIALS: u32 = 3;

/// How often a cloud is asked, and how long it must deny a VM.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// The time between polls while nothing changes.
    pub interval: Duration,
    /// How long a VM must be denied.
    pub gone_after: Duration,
}

impl Pace {
    /// The time between polls while something is awaited.
    pub fn hurried(self) -> Duration {
        self.interval / 3
    }

    /// How long a new VM may stay invisible.
    pub fn visibility(self) -> Duration {
        self.gone_after * 3
    }

    /// Whether this many denials in a row, over this time, are to be believed.
    pub fn is_conclusive(self, denials: u32, over: Duration) -> bool {
        denials >= DENIALS && over >= self.gone_after
    }
}

/// What a holder knows about its VM.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Interest {
    /// When it was launched or first seen in this account and region, if it ever was.
    pub seen_since: Option<Timestamp>,
    /// The cloud may take it back.
    pub interruptible: bool,
    /// Its end was asked for, so is no surprise.
    pub leaving: bool,
    /// It was recorded as one of too many that vanished. Until that is settled, so is any other that does.
    pub frozen: bool,
    /// A person has confirmed that it is gone.
    pub confirmed: bool,
}

/// What a poll brought.
#[derive(Clone, Copy, Debug)]
pub enum News<'a> {
    /// This holder's sighting changed.
    Holder(&'a str),
    /// The sighting for the Node of this name changed.
    Node(&'a str),
    /// The poll of this account and region is complete.
    Polled(&'a CloudScope),
    /// It failed.
    Failed(&'a CloudScope),
}

/// A connection, and the VMs there that no Machine follows.
type Unheld = (Arc<dyn Cloud>, Vec<Arc<Vm>>);
type Listener = Arc<dyn Fn(News<'_>) + Send + Sync>;

/// The polls. They end when it is dropped.
pub struct Inventory {
    pace: Pace,
    listeners: Arc<Mutex<Vec<Listener>>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    regions: HashMap<CloudScope, Arc<Region>>,
    /// Where each holder's VM is, and its ID.
    holders: HashMap<String, (Arc<Region>, String)>,
    polls: JoinSet<()>,
}

struct Region {
    scope: CloudScope,
    books: Mutex<Books>,
    due_sooner: Notify,
}

struct Books {
    ledger: Ledger,
    /// The connections to this account. One goes when its credentials are replaced.
    clouds: Vec<Weak<dyn Cloud>>,
    /// Those for which every VM is listed.
    wanting_all: Vec<Weak<dyn Cloud>>,
    clusters: BTreeSet<String>,
    last_poll: Instant,
    /// When the last complete poll began.
    last_complete: Option<Instant>,
    census: Option<Census>,
    due: Instant,
}

impl Books {
    fn connection(&self) -> Option<Arc<dyn Cloud>> {
        self.clouds.iter().find_map(Weak::upgrade)
    }
}

impl Inventory {
    /// Polls nothing until asked about something.
    pub fn new(pace: Pace) -> Self {
        Self { pace, listeners: Arc::default(), state: Mutex::default() }
    }

    /// Calls `listener` after each poll. It must not block.
    pub fn subscribe(&self, listener: impl Fn(News<'_>) + Send + Sync + 'static) {
        self.listeners.lock().push(Arc::new(listener));
    }

    /// Has the VMs with this cluster's tag listed from now on, for as long as `cloud` is kept elsewhere.
    pub fn survey(&self, cloud: &Arc<dyn Cloud>, cluster: Option<&str>) {
        self.region(cloud, cluster);
    }

    /// Follows the VM `id` for `holder`, in place of any other, and says what is known of it. `answered` is
    /// the VM as a launch or a termination has just reported it.
    pub fn follow(
        &self,
        holder: &str,
        (cloud, cluster): (&Arc<dyn Cloud>, Option<&str>),
        (id, interest): (&str, Interest),
        answered: Option<Arc<Vm>>,
    ) -> Sighting {
        let region = self.region(cloud, cluster);
        let before = self.state.lock().holders.insert(holder.to_owned(), (region.clone(), id.to_owned()));
        let kept = before.as_ref().is_some_and(|(held, old)| Arc::ptr_eq(held, &region) && old == id);
        if let Some((held, old)) = before.filter(|_| !kept) {
            held.books.lock().ledger.release(holder, &old);
        }
        let mut books = region.books.lock();
        books.ledger.hold(holder, id, interest);
        if let Some(vm) = answered {
            if vm.state != VmState::Running {
                region.poll_within(&mut books, self.pace.hurried());
            }
            books.ledger.note(vm);
        }
        let sighting = books.ledger.sighting(id);
        if !kept && sighting.evidence == Evidence::Unasked {
            region.poll_within(&mut books, SHORTEST_GAP);
        }
        sighting
    }

    /// Stops following `holder`'s VM.
    pub fn release(&self, holder: &str) {
        let held = self.state.lock().holders.remove(holder);
        held.iter().for_each(|(region, id)| region.books.lock().ledger.release(holder, id));
    }

    /// The clusters' live VMs that no Machine followed at the last complete listing, and a connection that reaches them.
    pub fn unheld(&self, scope: &CloudScope) -> Option<Unheld> {
        let region = self.state.lock().regions.get(scope)?.clone();
        let books = region.books.lock();
        Some((books.connection()?, books.ledger.without_machine(&books.clusters)))
    }

    /// Whether a Machine follows a VM there, or one of the clusters' VMs has no Machine and the credentials still work.
    pub fn serves_machines(&self, scope: &CloudScope) -> bool {
        let Some(region) = self.state.lock().regions.get(scope).cloned() else { return false };
        let books = region.books.lock();
        books.ledger.serves_machines(&books.clusters)
    }

    fn region(&self, cloud: &Arc<dyn Cloud>, cluster: Option<&str>) -> Arc<Region> {
        let region = {
            let State { regions, polls, .. } = &mut *self.state.lock();
            regions.get(cloud.scope()).cloned().unwrap_or_else(|| {
                let region = Arc::new(Region::new(cloud.scope().clone(), self.pace));
                regions.insert(region.scope.clone(), region.clone());
                polls.spawn(region.clone().poll_for_ever(self.pace, self.listeners.clone()));
                region
            })
        };
        let mut books = region.books.lock();
        let connection = Arc::downgrade(cloud);
        if !books.clouds.iter().any(|held| held.ptr_eq(&connection)) {
            books.clouds.retain(|held| held.strong_count() > 0);
            books.clouds.push(connection);
            region.poll_within(&mut books, SHORTEST_GAP);
        }
        if let Some(cluster) = cluster.filter(|cluster| !books.clusters.contains(*cluster)) {
            books.clusters.insert(cluster.to_owned());
        }
        drop(books);
        region
    }
}

impl Region {
    fn new(scope: CloudScope, pace: Pace) -> Self {
        let now = Instant::now();
        let books = Books {
            ledger: Ledger::new(pace, now),
            clouds: Vec::new(),
            wanting_all: Vec::new(),
            clusters: BTreeSet::new(),
            last_poll: now,
            last_complete: None,
            census: None,
            due: now + pace.interval,
        };
        Self { scope, books: Mutex::new(books), due_sooner: Notify::new() }
    }

    fn poll_within(&self, books: &mut Books, gap: Duration) {
        if books.last_poll + gap < books.due {
            books.due = books.last_poll + gap;
            self.due_sooner.notify_one();
        }
    }

    async fn poll_for_ever(self: Arc<Self>, pace: Pace, listeners: Arc<Mutex<Vec<Listener>>>) {
        loop {
            let due = self.books.lock().due;
            tokio::select! {
                () = sleep_until(due) => {}
                () = self.due_sooner.notified() => continue,
            }
            let (clouds, lists_all): (Vec<Arc<dyn Cloud>>, bool) = {
                let mut books = self.books.lock();
                books.last_poll = Instant::now();
                books.due = books.last_poll + pace.interval;
                books.wanting_all.retain(|held| held.strong_count() > 0);
                (books.clouds.iter().filter_map(Weak::upgrade).collect(), !books.wanting_all.is_empty())
            };
            let mut outcome = None;
            let team_size = if clouds.iter().all(|cloud| cloud.sees_all()) { 1 } else { clouds.len() };
            for team in clouds.chunks(team_size) {
                if outcome.insert(self.poll(team, lists_all).await).is_ok() {
                    break;
                }
                // The next poll begins with other credentials, if there are any.
                self.books.lock().clouds.rotate_left(1);
            }
            let Some(outcome) = outcome else { continue };
            let complete =
                outcome.as_ref().inspect_err(|error| tracing::warn!(scope = %self.scope, "{error}")).is_ok();
            let changed = {
                let mut books = self.books.lock();
                let (begun, taken) = (books.last_poll, Timestamp::now());
                if let Ok(Poll { vms, .. }) = &outcome {
                    let vms = vms.values().filter(|vm| !is_ending(vm)).count();
                    books.last_complete = Some(begun);
                    books.census = lists_all.then_some(Census { begun, taken, vms });
                }
                books.ledger.lists_all = lists_all;
                let changed = books.ledger.absorb(outcome, (Instant::now(), taken));
                // A slow poll is not followed by another at once.
                let took = books.last_poll.elapsed();
                books.last_poll += took;
                books.due += took;
                if complete && books.ledger.is_changing() {
                    self.poll_within(&mut books, pace.hurried());
                }
                changed
            };
            let listeners = listeners.lock().clone();
            let news = changed
                .iter()
                .map(|holder| holder.strip_prefix(NODE_HOLDER).map_or(News::Holder(holder), News::Node));
            for news in
                news.chain([if complete { News::Polled(&self.scope) } else { News::Failed(&self.scope) }])
            {
                listeners.iter().for_each(|listener| listener(news));
            }
        }
    }

    async fn poll(&self, team: &[Arc<dyn Cloud>], lists_all: bool) -> Result<Poll, CloudError> {
        let clusters: Vec<String> = self.books.lock().clusters.iter().cloned().collect();
        let to_ask = |listed: &HashMap<String, Vm>| self.books.lock().ledger.to_ask(listed, Timestamp::now());
        poll::poll(team, (!lists_all).then_some(clusters.as_slice()), to_ask).await
    }
}
