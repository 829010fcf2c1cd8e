//! The MachineSet controller. It only creates, adopts and deletes Machines; their own controller does the rest.
//!
//! A set is woken by a change to itself, by news of one of its Machines or their Nodes, and by news of a
//! Machine without a controller in its namespace.

mod act;
mod capacity;
mod ledger;
mod metrics;
mod plan;
mod reconcile;
mod template;

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use boatswain_api::machines::{Machine, MachineSet};
use boatswain_runtime::{Cache, Queue, Subscription, key_of};
use jiff::Timestamp;
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::time::Instant;

use self::plan::controller_of;
use crate::{
    context::Context,
    upkeep::{self, news},
};

const WORKERS: usize = 8;
/// A Machine that is made this soon after a failed one left counts as its replacement.
const SUCCESSION: Duration = Duration::from_secs(60);

struct Sets {
    context: Arc<Context>,
    cache: Cache<MachineSet>,
    queue: Queue,
    memories: Mutex<HashMap<String, reconcile::Memory>>,
    capacity: capacity::Answers,
    /// By the set's UID: the longest run of failures among the members that just left, and when.
    departures: Mutex<HashMap<String, (u32, Instant)>>,
}

pub(crate) async fn run(context: Arc<Context>) -> Infallible {
    let runtime = &context.runtime;
    let sets = Arc::new(Sets {
        context: context.clone(),
        cache: runtime.cache(),
        queue: runtime.queue("machineset"),
        memories: Mutex::default(),
        capacity: capacity::Answers::default(),
        departures: Mutex::default(),
    });
    sets.cache.synced().await;
    let hints = runtime.queue("machineset-capacity");
    let _subscriptions = subscribe(&sets, &hints);
    tokio::select! {
        never = sets.queue.work(WORKERS, |key| reconcile::reconcile(sets.clone(), key)) => never,
        never = hints.work(WORKERS, |key| capacity::reconcile(sets.clone(), key)) => never,
    }
}

fn subscribe(sets: &Arc<Sets>, hints: &Queue) -> Vec<Subscription> {
    let [for_departures, for_news, for_sets, for_metrics] = std::array::from_fn(|_| sets.clone());
    let (context, for_hints) = (&sets.context, hints.clone());
    // Listeners are called in this order, so a departure is noted before it wakes the set.
    let mut all = vec![
        context.machines.subscribe(move |_, old, new| for_departures.note_departure(old, new)),
        context.runtime.metrics().expose(move |out| metrics::expose(&for_metrics.cache.list(), out)),
        sets.cache.subscribe(move |key, _, _| {
            for_sets.queue.add(key);
            for_hints.add(key);
        }),
    ];
    all.extend(news::subscribe(context, move |machine| for_news.wake_for(machine)));
    all.extend(upkeep::wake_on_holds(context, &sets.cache, &sets.queue));
    all.extend(upkeep::wake_on_holds(context, &sets.cache, hints));
    all
}

impl Sets {
    fn wake_for(&self, machine: &Machine) {
        let namespace = machine.metadata.namespace.as_deref().unwrap_or_default();
        match controller_of(&machine.metadata) {
            Some(owner) if owner.kind == "MachineSet" => {
                self.queue.add(&format!("{namespace}/{}", owner.name))
            }
            Some(_) => {}
            None => {
                let neighbours = self.cache.lookup(&upkeep::by_namespace(), namespace);
                neighbours.iter().for_each(|set| self.queue.add(&key_of(set.as_ref())));
            }
        }
    }

    /// A failed member may be deleted by a health check, and be gone before the set's next pass.
    fn note_departure(&self, old: Option<&Machine>, new: Option<&Machine>) {
        let leaves = new.is_none_or(Machine::is_deleting) && !old.is_some_and(Machine::is_deleting);
        let Some(machine) = old.or(new).filter(|_| leaves) else { return };
        let failures = upkeep::failures_after(machine, Timestamp::now());
        let Some(owner) = controller_of(&machine.metadata).filter(|_| failures > 0) else { return };
        let mut departures = self.departures.lock();
        departures.retain(|_, (_, when)| when.elapsed() < SUCCESSION);
        if departures.get(&owner.uid).is_none_or(|(longest, _)| *longest <= failures) {
            departures.insert(owner.uid.clone(), (failures, Instant::now()));
        }
    }

    fn recent_failures(&self, set: &MachineSet) -> u32 {
        let noted = self.departures.lock().get(&set.uid().unwrap_or_default()).copied();
        noted.filter(|(_, when)| when.elapsed() < SUCCESSION).map_or(0, |(failures, _)| failures)
    }
}
