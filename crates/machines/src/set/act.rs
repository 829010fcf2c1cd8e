//! Carries out a set's plan.

use std::sync::atomic::{AtomicBool, Ordering};

use boatswain_api::machines::{Machine, MachineSet};
use boatswain_nodes::{is_control_plane, pause::paused};
use boatswain_runtime::{ApiError, ApiResultExt, Severity};
use futures::{StreamExt, stream};
use kube::{Resource, ResourceExt, api::PostParams};
use serde_json::json;

use super::{
    ledger::Ledger,
    plan::{Cause, Plan},
    template,
};
use crate::{
    context::Context,
    upkeep::{
        Member,
        live::{self, Premise},
        wording,
    },
};

const CONCURRENCY: usize = 32;
/// After this many creations the set is read again, so that a mistyped count can be taken back.
const BATCH: usize = 500;

/// How far a plan was carried out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Done,
    /// There is more to create.
    Unfinished,
    /// Something was no longer as it had been observed.
    Outdated,
}

pub(super) struct Actor<'a> {
    pub context: &'a Context,
    pub set: &'a MachineSet,
    pub ledger: &'a mut Ledger,
    /// How many failures in a row new Machines come after.
    pub failures: u32,
}

impl Actor<'_> {
    /// A deletion that fails holds back no creation, nor the other way round.
    pub(super) async fn carry_out(&mut self, plan: &Plan) -> Result<Outcome, ApiError> {
        let adopted = self.adopt(plan).await;
        // The choice of whom to delete counted on those adoptions.
        let deleted = if matches!(adopted, Ok(true)) { self.delete(plan).await } else { adopted };
        self.create(plan.create.min(BATCH)).await?;
        Ok(match (deleted?, plan.create > BATCH) {
            (_, true) => Outcome::Unfinished,
            (true, false) => Outcome::Done,
            (false, false) => Outcome::Outdated,
        })
    }

    async fn adopt(&mut self, plan: &Plan) -> Result<bool, ApiError> {
        let (context, owner) = (self.context, template::owner(self.set));
        let adoptions = plan.adopt.iter().map(|machine| {
            let others =
                machine.owner_references().iter().filter(|o| Some(&o.uid) != self.set.meta().uid.as_ref());
            let owners = json!(others.chain(&owner).collect::<Vec<_>>());
            live::patch_metadata(context, machine.as_ref(), "ownerReferences", owners)
        });
        let outcomes = concurrently(adoptions.collect()).await;
        let names: Vec<String> = plan.adopt.iter().map(|machine| machine.name_any()).collect();
        let adopted = succeeded(&names, &outcomes);
        adopted.iter().for_each(|name| self.ledger.gained(name));
        self.announce("Adopted", "Adopted", &adopted, "");
        all_done(outcomes)
    }

    async fn delete(&self, plan: &Plan) -> Result<bool, ApiError> {
        let deletions = plan.delete.iter().map(|(member, cause)| delete(self.context, member, *cause));
        let outcomes = concurrently(deletions.collect()).await;
        let deleted = succeeded(&plan.delete, &outcomes);
        for cause in [Cause::Surplus, Cause::Outdated, Cause::Gone] {
            self.announce(
                "SuccessfulDelete",
                "Deleted",
                &deleted_for(deleted.iter().copied(), cause),
                why(cause),
            );
        }
        all_done(outcomes)
    }

    async fn create(&mut self, count: usize) -> Result<(), ApiError> {
        if count == 0 {
            return Ok(());
        }
        let (context, set) = (self.context, self.set);
        let namespace = set.namespace().unwrap_or_default();
        let is_free = |name: &String| context.machines.get(&format!("{namespace}/{name}")).is_none();
        let names = self.ledger.names(count, || Some(template::random_name(set)).filter(is_free));
        let (api, model) = (&live::beside::<Machine>(context, set), &template::machine(set, self.failures));
        let halted = &AtomicBool::new(false);
        let create = |name: &String| {
            let name = name.clone();
            async move {
                if halted.load(Ordering::Relaxed) {
                    return Ok(false);
                }
                let mut machine = model.clone();
                machine.metadata.name = Some(name);
                let created = api.create(&PostParams::default(), &machine).await;
                halted.fetch_or(created.is_err(), Ordering::Relaxed);
                created.map(|_| true).during(|| "create a Machine".to_owned())
            }
        };
        // The first goes alone, so that a template that is refused costs one request.
        let mut outcomes = concurrently(names.iter().take(1).map(create).collect()).await;
        outcomes.extend(concurrently(names.iter().skip(1).map(create).collect()).await);
        for (name, outcome) in names.iter().zip(&outcomes) {
            match outcome {
                Ok(true) => self.ledger.gained(name),
                Ok(false) => {}
                Err(error) => self.ledger.failed(name, error.code()),
            }
        }
        self.announce("SuccessfulCreate", "Created", &succeeded(&names, &outcomes), "");
        all_done(outcomes).map(drop)
    }

    /// One event for all: one for each Machine would double the writes of a scale-up.
    fn announce(&self, reason: &str, verb: &str, names: &[impl AsRef<str>], why: &str) {
        if !names.is_empty() {
            let message = format!("{verb} {}{why}.", wording::machines(names));
            self.context.runtime.event(self.set.object_ref(&()), Severity::Normal, reason, &message);
        }
    }
}

/// What a dry run says that it would do.
pub(super) fn describe(plan: &Plan) -> Vec<String> {
    let adopted: Vec<String> = plan.adopt.iter().map(|machine| machine.name_any()).collect();
    let mut lines =
        Vec::from_iter((!adopted.is_empty()).then(|| format!("adopt {}", wording::machines(&adopted))));
    lines.extend(
        plan.delete.iter().map(|(member, cause)| format!("delete Machine {}{}", member.name(), why(*cause))),
    );
    lines.extend((plan.create > 0).then(|| format!("create {} Machine(s)", plan.create)));
    lines
}

async fn delete(context: &Context, member: &Member, cause: Cause) -> Result<bool, ApiError> {
    // The plan knew the Node only from the cache, which may lack it or its latest labels.
    let node = live::node_named_by(context, &member.machine).await?;
    let linked = node.filter(|node| node.metadata.uid.as_ref() == member.machine.node_ref().map(|n| &n.uid));
    if linked.is_some_and(|node| is_control_plane(&node) || paused(&node).is_some()) {
        return Ok(false);
    }
    // The others were chosen from a list of a moment ago, and may be busy launching.
    let premise = if cause == Cause::Gone { Premise::Version } else { Premise::Identity };
    live::delete(context, &member.machine, premise).await
}

fn deleted_for<'a>(deleted: impl Iterator<Item = &'a (Member, Cause)>, cause: Cause) -> Vec<&'a str> {
    deleted.filter(|(_, other)| *other == cause).map(|(member, _)| member.name()).collect()
}

fn why(cause: Cause) -> &'static str {
    match cause {
        Cause::Surplus => ", to scale down",
        Cause::Outdated => ", made from an earlier template",
        Cause::Gone => ", whose VM is gone",
    }
}

async fn concurrently<F: Future>(requests: Vec<F>) -> Vec<F::Output> {
    let numbered = requests.into_iter().enumerate().map(numbered).collect::<Vec<_>>();
    let mut outcomes: Vec<_> = stream::iter(numbered).buffer_unordered(CONCURRENCY).collect().await;
    outcomes.sort_by_key(|(position, _)| *position);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}

async fn numbered<F: Future>((position, request): (usize, F)) -> (usize, F::Output) {
    (position, request.await)
}

fn succeeded<'a, T>(subjects: &'a [T], outcomes: &[Result<bool, ApiError>]) -> Vec<&'a T> {
    let pairs = subjects.iter().zip(outcomes);
    pairs.filter(|(_, outcome)| matches!(outcome, Ok(true))).map(|(subject, _)| subject).collect()
}

fn all_done(outcomes: Vec<Result<bool, ApiError>>) -> Result<bool, ApiError> {
    outcomes.into_iter().try_fold(true, |all, outcome| Ok(outcome? && all))
}
