//! The MachineHealthCheck controller. It deletes unhealthy Machines, or hands them to another controller.
//!
//! A check is woken by a change to itself, by news of a Machine that it selects or of that Machine's Node,
//! by the disruption budget, and by a timer when a timeout runs out.

mod act;
mod leftovers;
mod metrics;
mod observe;
mod plan;
mod reconcile;
mod request;
mod rules;
mod templates;
mod ticket;

use std::{collections::HashMap, convert::Infallible, sync::Arc};

use boatswain_api::{
    machines::{Machine, MachineHealthCheck},
    selector,
};
use boatswain_runtime::{Cache, Queue, Subscription, key_of};
use jiff::Timestamp;
use kube::{ResourceExt, core::SelectorExt};
use parking_lot::Mutex;

use self::ticket::handed_over;
use crate::{
    context::Context,
    upkeep::{self, news},
};

const WORKERS: usize = 4;

struct Checks {
    context: Arc<Context>,
    cache: Cache<MachineHealthCheck>,
    queue: Queue,
    leftovers: Queue,
    watching_since: Timestamp,
    /// Held from the last look at a Machine to the end of the deed, so that no check acts on what another is
    /// changing, and no claim is taken for a leftover before its deed.
    turn: tokio::sync::Mutex<()>,
    memories: Mutex<HashMap<String, reconcile::Memory>>,
    /// Remediations in this term, by the check's key.
    successes: Mutex<HashMap<String, u32>>,
}

pub(crate) async fn run(context: Arc<Context>) -> Infallible {
    let runtime = &context.runtime;
    let checks = Arc::new(Checks {
        context: context.clone(),
        cache: runtime.cache(),
        queue: runtime.queue("machinehealthcheck"),
        leftovers: runtime.queue("remediation-leftovers"),
        watching_since: Timestamp::now(),
        turn: tokio::sync::Mutex::default(),
        memories: Mutex::default(),
        successes: Mutex::default(),
    });
    checks.cache.synced().await;
    let _subscriptions = subscribe(&checks);
    checks.leftovers.add(leftovers::ALL);
    tokio::select! {
        never = checks.queue.work(WORKERS, |key| reconcile::reconcile(checks.clone(), key)) => never,
        never = leftovers::run(checks.clone(), &checks.leftovers) => never,
    }
}

fn subscribe(checks: &Arc<Checks>) -> Vec<Subscription> {
    let [for_checks, for_news, for_metrics] = std::array::from_fn(|_| checks.clone());
    let sweep = || {
        let queue = checks.leftovers.clone();
        move || queue.add(leftovers::ALL)
    };
    let context = &checks.context;
    let mut all = vec![
        context.runtime.metrics().expose(move |out| metrics::expose(&for_metrics, out)),
        context.budget.subscribe(sweep()),
        context.upstream.subscribe(sweep()),
        checks.cache.subscribe(move |key, _, new| {
            for_checks.queue.add(key);
            if new.is_none() {
                for_checks.leftovers.add(leftovers::ALL);
            }
        }),
    ];
    all.extend(news::subscribe(context, move |machine| for_news.wake_for(machine)));
    all.extend(upkeep::wake_on_holds(context, &checks.cache, &checks.queue));
    all
}

impl Checks {
    fn wake_for(&self, machine: &Machine) {
        let is_handed_over = handed_over(machine).is_some();
        if is_handed_over || machine.is_deleting() {
            self.leftovers.add(leftovers::ALL);
        }
        let namespace = machine.metadata.namespace.as_deref().unwrap_or_default();
        for check in self.cache.lookup(&upkeep::by_namespace(), namespace) {
            let selector = selector::parse(&check.spec.selector);
            if is_handed_over || selector.is_ok_and(|selector| selector.matches(machine.labels())) {
                self.queue.add(&key_of(check.as_ref()));
            }
        }
    }

    fn count_success(&self, check: &MachineHealthCheck) {
        *self.successes.lock().entry(key_of(check)).or_default() += 1;
    }
}
