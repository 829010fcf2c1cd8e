//! Looks after one namespace's Subscriptions and InstallPlans.
//!
//! A pass resolves the `situation`, moves on the `plans` that are open, and makes one for each connected set that has
//! something to install and none. A plan is made only once its bundles are stored.

mod aftermath;
mod execution;
mod planning;
mod plans;
mod situation;
mod status;

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use boatswain_api::{
    Blocker, ObjectRef,
    operators::{ClusterServiceVersion as Csv, CsvPhase, InstallPlan, PlanRecord},
    text::error_chain,
};
use boatswain_catalog::resolve::Resolution;
use boatswain_nodes::pause::paused;
use boatswain_runtime::{ApiError, Next, delete_exactly, key_of};
use kube::ResourceExt;
use parking_lot::Mutex;

use self::{execution::Planned, plans::Course};
pub(crate) use self::{
    plans::{is_pick_of, pick},
    situation::{Situation, Source, serves},
};
use crate::{
    bundles,
    context::{Context, reason_for},
};

/// The key that finds the namespaces which have stored bundles, and may have nothing else left.
pub(crate) const LEFTOVERS: &str = "";
const RETRY: Duration = Duration::from_secs(10);

/// So many failed passes in a row are worth a blocker.
const PATIENCE: u32 = 3;

/// What is remembered of each namespace.
#[derive(Default)]
pub(crate) struct Counted {
    /// The objects whose blockers are counted in the metrics.
    objects: Mutex<HashMap<String, BTreeSet<ObjectRef>>>,
    /// How many passes in a row have met a failure.
    failures: Mutex<HashMap<String, u32>>,
}

impl Counted {
    fn is_lasting(&self, namespace: &str) -> bool {
        self.failures.lock().get(namespace).is_some_and(|failures| *failures >= PATIENCE)
    }
}

/// A set's bundles that are not at hand: their names, and the first failure.
type Fetching = (String, Option<Blocker>);

struct Pass<'a> {
    context: &'a Context,
    situation: Situation,
    sets: Vec<Resolution>,
    /// The oldest comes first.
    plans: Vec<Planned>,
    /// By the set's position.
    fetching: HashMap<usize, Fetching>,
    /// By package.
    waits: HashMap<String, Blocker>,
    is_retried: bool,
    /// The first request that failed. It stops only its own set, plan or Subscription.
    failure: Option<ApiError>,
}

pub(crate) async fn reconcile(context: Arc<Context>, namespace: String) -> Result<Next, ApiError> {
    if namespace == LEFTOVERS {
        bundles::namespaces(&context)
            .await?
            .iter()
            .for_each(|namespace| context.queues.namespaces.add(namespace));
        return Ok(Next::OnChange);
    }
    let situation = observe(&context, &namespace);
    let sets = tokio::task::block_in_place(|| situation.resolve());
    let mut all = context.plans.within(&namespace);
    all.sort_by_key(|plan| plan.spec.generation);
    let planned = |plan: &Arc<InstallPlan>| {
        let record = PlanRecord::of(&plan.metadata)?;
        Some(Planned {
            course: plans::course(plan, &record, &situation, &sets),
            plan: plan.clone(),
            record,
            bundles: Vec::new(),
        })
    };
    let plans = all.iter().filter_map(planned).collect();
    let (fetching, waits) = Default::default();
    let mut pass =
        Pass { context: &context, situation, sets, plans, fetching, waits, is_retried: false, failure: None };
    if context.runtime.dry_run() {
        pass.propose();
        return Ok(Next::OnChange);
    }
    let rolled_back = pass.roll_back().await;
    pass.plan(&rolled_back, all.last().map_or(0, |plan| plan.spec.generation)).await;
    pass.execute().await;
    pass.tell().await;
    let tidied = if pass.failure.is_none() { pass.tidy(all).await } else { Ok(()) };
    let mut failures = context.counted.failures.lock();
    if let Some(error) = pass.failure.or(tidied.err()) {
        *failures.entry(namespace).or_default() += 1;
        return Err(error);
    }
    if !pass.is_retried {
        failures.remove(&namespace);
    }
    Ok(if pass.is_retried { Next::After(RETRY) } else { Next::OnChange })
}

fn observe(context: &Context, namespace: &str) -> Situation {
    let sources =
        context.sources.list().into_iter().filter(|source| serves(source, namespace)).map(|object| {
            let key = key_of(&*object);
            // A reading may end between the two questions, and must not then look like a failure.
            Source { is_awaited: context.shelf.is_awaited(&key), served: context.shelf.served(&key), object }
        });
    let mut situation = Situation::new(
        namespace,
        context.subscriptions.within(namespace),
        context.csvs_in(namespace),
        sources.collect(),
    );
    situation.fails_forward = context
        .groups
        .within(namespace)
        .iter()
        .any(|it| it.spec.upgrade_strategy == "TechPreviewUnsafeFailForward");
    situation
}

impl Pass<'_> {
    fn propose(&self) {
        let moves = self.sets.iter().flat_map(|set| &set.moves).map(|each| match &each.replaces {
            Some(old) => format!("replace {} with {}", old.name, each.offer.name),
            None => format!("install {}", each.offer.name),
        });
        self.context
            .runtime
            .propose(&ObjectRef::cluster("Namespace", &self.situation.namespace), moves.collect());
    }

    /// Whether `package` must keep its version for now.
    fn is_paused(&mut self, package: &str) -> bool {
        let own = self
            .situation
            .subscriptions
            .iter()
            .filter(|it| it.spec.name == package)
            .find_map(|it| paused(&**it));
        let pause = own.or_else(|| self.context.cluster_pause());
        pause.map(|pause| self.waits.insert(package.to_owned(), pause)).is_some()
    }

    fn hold(&mut self, packages: impl IntoIterator<Item = String>, blocker: &Blocker) {
        self.waits.extend(packages.into_iter().map(|package| (package, blocker.clone())));
    }

    fn fail(&mut self, packages: impl IntoIterator<Item = String>, error: ApiError) {
        if error.is_refusal() || self.context.counted.is_lasting(&self.situation.namespace) {
            let message = format!("Its next step fails: {}.", error_chain(&error));
            let remedy =
                "Lift the policy or quota that refuses it, or check the API server. It is tried again.";
            let namespace = ObjectRef::cluster("Namespace", &self.situation.namespace);
            self.hold(packages, &Blocker::new(reason_for(&error), namespace, message, remedy));
        }
        self.failure.get_or_insert(error);
    }

    /// A rejected version whose predecessor is still there need only go. Returns the packages of which that is so.
    async fn roll_back(&mut self) -> Vec<String> {
        let mut packages = Vec::new();
        for subscription in self.situation.subscriptions.clone() {
            let (package, rejected) = (&subscription.spec.name, subscription.rejected());
            let Some(head) =
                self.situation.head(package).filter(|head| rejected.contains(&&*head.name_any())).cloned()
            else {
                continue;
            };
            let is_there = |csv: &&Arc<Csv>| {
                csv.metadata.deletion_timestamp.is_none() && csv.phase() != CsvPhase::Deleting
            };
            if !self.situation.family().ancestors(&head).iter().any(is_there) {
                continue;
            }
            packages.push(package.clone());
            let api = self.context.api::<Csv>(&self.situation.namespace);
            if head.metadata.deletion_timestamp.is_none()
                && !self.is_paused(package)
                && let Err(error) =
                    delete_exactly(&api, &head.name_any(), &head.uid().unwrap_or_default()).await
            {
                self.fail([package.clone()], error);
            }
        }
        packages
    }

    async fn execute(&mut self) {
        for mut planned in std::mem::take(&mut self.plans) {
            // Nobody must be able to approve such a plan.
            let is_spare = matches!(planned.course, Course::Void(_)) && !planned.plan.spec.approved;
            let outcome = match planned.course.clone() {
                Course::Closed => Ok(false),
                _ if is_spare => self.delete(&planned.plan).await.map(|()| false),
                course => {
                    let unmade = if let Course::Open(unmade) = course { unmade } else { Vec::new() };
                    let replacing =
                        unmade.iter().filter(|pick| !pick.replaces.is_empty() && planned.plan.spec.approved);
                    let is_paused = replacing.filter(|pick| self.is_paused(&pick.package)).count() > 0;
                    planned.advance(self.context, &self.situation, is_paused).await
                }
            };
            match outcome {
                Ok(is_refused) => self.is_retried |= is_refused,
                Err(error) => self.fail(planned.record.picks.iter().map(|pick| pick.package.clone()), error),
            }
            self.plans.extend((!is_spare).then_some(planned));
        }
    }

    async fn delete(&self, plan: &Arc<InstallPlan>) -> Result<(), ApiError> {
        let api = self.context.api::<InstallPlan>(&self.situation.namespace);
        delete_exactly(&api, &plan.name_any(), &plan.uid().unwrap_or_default())
            .await
            .map(|()| self.context.plans.deleted(plan))
    }
}
