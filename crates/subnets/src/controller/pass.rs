//! One pass: observe, plan a batch of names, store the ledger, act.

use std::{iter::from_fn, time::Duration};

use boatswain_api::{Blocker, ObjectRef, network::names, text::error_chain};
use boatswain_runtime::{ApiError, Next};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use kube::{ResourceExt, api::Preconditions};

use super::{
    Controller,
    act::{Done, Task},
};
use crate::{
    ledger::Claim,
    network::Network,
    plan::{Action, Plan, Terms, needs_every_subnet, plan},
};

/// The names that share one write to the ledger.
const BATCH: usize = 256;
const AT_ONCE: usize = 32;
/// More actions than this in one pass are a burst.
const FEW: usize = 16;
/// Half of what a ConfigMap may hold.
const LEDGER_ROOM: usize = 512 * 1024;
/// No name needs more actions in a row, unless something undoes them.
const LONGEST_CHAIN: u32 = 5;
/// The name under which whole passes are counted.
const PASS: &str = "";

impl Controller {
    pub(super) async fn pass(&mut self) -> Result<Next, ApiError> {
        let outcome = self.work(Timestamp::now()).await;
        match &outcome {
            Ok(_) => {
                self.agenda.settle(PASS);
                self.reports.mended(PASS);
            }
            Err(error) => self.reports.failed(PASS, error, self.agenda.count(PASS)),
        }
        self.reports.publish();
        let wait = |due| Duration::try_from(Timestamp::now().duration_until(due)).unwrap_or_default();
        Ok(outcome?.map_or(Next::OnChange, |due| Next::After(wait(due))))
    }

    /// Returns when the next pass is due.
    async fn work(&mut self, now: Timestamp) -> Result<Option<Timestamp>, ApiError> {
        let network = match self.watches.network(&self.runtime, now) {
            Ok(network) => network,
            Err(blocker) => return Ok(self.halt(blocker, now)),
        };
        let due = self.agenda.take_due(now);
        self.shared.lock().book.changed.extend(due);
        self.observe(now).await?;
        if let Some(blocker) = self.knowledge.ledger_fault.clone() {
            return Ok(self.halt(blocker, now));
        }
        let terms = self.terms(&network, now);
        let batch = self.next_batch(now);
        if let Err(error) = self.work_on(&batch, &terms).await {
            self.shared.lock().book.changed.extend(batch);
            return Err(error);
        }
        let book = &self.shared.lock().book;
        if !book.changed.is_empty() || self.knowledge.has_questions() {
            return Ok(Some(now));
        }
        self.reports.is_quiet = false;
        let expiries = book.ledger().claims.iter().filter_map(Claim::expiry);
        Ok(expiries.chain(self.agenda.next()).chain(self.knowledge.echoes.next()).min())
    }

    fn halt(&mut self, blocker: Blocker, now: Timestamp) -> Option<Timestamp> {
        self.shared.lock().network = None;
        self.reports.network(self.network_uid(), vec![blocker]);
        self.reports.is_quiet = false;
        self.watches.sdn_lease_end(now)
    }

    fn network_uid(&self) -> Option<String> {
        self.watches.networks.get(names::DEFAULT)?.uid()
    }

    /// A change in them concerns every name.
    fn terms<'a>(&mut self, network: &'a Network, now: Timestamp) -> Terms<'a> {
        self.reports.network(self.network_uid(), network.flaws.clone());
        let (cluster_paused, mut shared) = (self.watches.cluster_paused(), self.shared.lock());
        if shared.network.as_ref() != Some(network) || self.was_paused != cluster_paused.is_some() {
            (shared.network, self.was_paused) = (Some(network.clone()), cluster_paused.is_some());
            shared.book.change_all();
        }
        // A dry run's claims are never met, so they pile up.
        let room = if self.runtime.dry_run() { usize::MAX } else { LEDGER_ROOM };
        Terms { network, cluster_paused, grace: self.grace, room, now }
    }

    fn next_batch(&mut self, now: Timestamp) -> Vec<String> {
        let book = &mut self.shared.lock().book;
        book.expire_claims(now);
        from_fn(|| book.changed.pop_first()).take(BATCH).collect()
    }

    async fn work_on(&mut self, batch: &[String], terms: &Terms<'_>) -> Result<(), ApiError> {
        if batch.iter().any(|name| needs_every_subnet(&self.shared.lock().book, name, terms)) {
            self.complete().await?;
        }
        let plan = plan(&mut self.shared.lock().book, batch.to_vec(), terms);
        if plan.stores_ledger && !self.runtime.dry_run() {
            self.store_ledger().await?;
        }
        let tasks = self.tasks(plan);
        let (client, is_burst) = (self.runtime.client(), tasks.len() > FEW);
        let runs = stream::iter(tasks).map(|task| {
            let client = client.clone();
            async move { (task.run(client).await, task) }
        });
        let mut runs = runs.buffer_unordered(AT_ONCE);
        while let Some((outcome, task)) = runs.next().await {
            self.conclude(task, outcome, is_burst);
        }
        Ok(())
    }

    /// Reports each step, and returns the actions to take.
    fn tasks(&mut self, plan: Plan) -> Vec<Task> {
        self.reports.is_quiet &= plan.steps.iter().all(|(_, step)| step.action.is_none());
        let mut tasks = Vec::new();
        for (name, step) in plan.steps {
            self.reports.name(&self.shared.lock().book, &name, &step.blockers);
            self.agenda.set(&name, step.due);
            let object = ObjectRef::cluster("HostSubnet", &name);
            match step.action {
                None => {
                    self.agenda.settle(&name);
                    self.reports.mended(&name);
                    if step.blockers.is_empty() {
                        self.runtime.forget(&object);
                    }
                }
                Some(action) if self.runtime.dry_run() => {
                    self.runtime.propose(&object, vec![action.describe(&name)])
                }
                Some(action) => {
                    let subnet = self.shared.lock().book.subnet(&name).map(|subnet| Preconditions {
                        uid: subnet.uid(),
                        resource_version: subnet.resource_version(),
                    });
                    tasks.push(Task { node_version: self.node_version(&name), name, action, subnet });
                }
            }
        }
        tasks
    }

    fn conclude(&mut self, task: Task, outcome: Result<Done, ApiError>, is_burst: bool) {
        let Task { name, action, node_version, .. } = task;
        let attempts = self.agenda.count(&name);
        let has_written = !matches!(outcome, Ok(Done::Nothing) | Err(_));
        if has_written {
            self.reports.done(&self.shared.lock().book, &name, &action, is_burst);
            self.reports.undone(&name, &action, attempts);
        }
        match outcome {
            Ok(Done::Subnet(subnet)) => self.learn_subnet(&name, Some(*subnet)),
            Ok(Done::Node(node)) => self.learn_node(&name, node_version.unwrap_or_default(), &node),
            // A finalizer may keep it.
            Ok(Done::Deleted) => self.knowledge.question(&name),
            Ok(Done::Nothing) => {}
            Err(error) => {
                if error.code() == Some(409) {
                    tracing::debug!("{}", error_chain(&error));
                } else {
                    tracing::warn!("{}", error_chain(&error));
                }
                self.reports.failed(&name, &error, attempts);
                if matches!(action, Action::Publish { .. } | Action::DeclareRoute) {
                    self.observe_node(&name);
                } else {
                    self.knowledge.question(&name);
                }
                // Only a refusal proves that a creation will not land.
                let is_refused = matches!(error.code(), Some(400..=407 | 409..=429));
                if matches!(action, Action::Create { .. }) && !is_refused {
                    self.shared.lock().book.doubt(&name);
                }
            }
        }
        if has_written && attempts < LONGEST_CHAIN {
            self.shared.lock().book.changed.insert(name);
        } else {
            self.agenda.back_off(&name);
        }
    }
}
