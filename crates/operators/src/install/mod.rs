//! The one writer of an operator's objects.
//!
//! Each pass over a ClusterServiceVersion ends in a `Verdict`. Its place in its family or its `admission` may give one
//! at once. Otherwise the `requirements` are looked up and the `rollout` goes through the layout. `progress` turns the
//! verdict into phases, and nothing there ever starts an install over.

mod admission;
mod condition;
mod memory;
mod progress;
mod removal;
mod requirements;
mod rollout;

use std::{sync::Arc, time::Duration};

use boatswain_api::{
    Blocker, ObjectRef, Reason,
    operators::{
        ClusterServiceVersion as Csv, CsvPhase, OperatorGroup, Report, RequirementStatus,
        names::{CSV_FINALIZER, MADE_BY_ANNOTATION},
    },
    text::error_chain,
};
use boatswain_runtime::{ApiError, Backoff, Next, Severity, delete_exactly, key_of, set_finalizer};
use jiff::Timestamp;
use kube::{Resource, ResourceExt};

pub(crate) use self::{admission::flaw_of, memory::Memories};
use self::{memory::Memory, progress::Verdict};
use crate::{
    Targets,
    context::{Context, reason_for},
    family::{Family, belongs_to, has_been, has_charge, is_applied},
    groups,
    layout::{Inputs, access::is_beyond, membership},
    naming::{annotation, of_key},
    objects::{CSV, Owner, Writer},
    wakers::BY_API,
};

const RETRY: Backoff = Backoff { first: Duration::from_millis(100), cap: Duration::from_secs(30) };
/// For what only a person or another program can mend, and no watch tells of.
const RECHECK: Backoff = Backoff { first: Duration::from_secs(1), cap: Duration::from_secs(60) };
/// So many passing failures in a row are worth a blocker.
const PATIENCE: u32 = 4;

/// One look at one ClusterServiceVersion.
struct Pass<'a> {
    context: &'a Context,
    csv: Arc<Csv>,
    neighbours: &'a [Arc<Csv>],
    writer: Writer<'a>,
    memory: &'a mut Memory,
    now: Timestamp,
    report: Report,
    annotations: Vec<(&'static str, Option<String>)>,
    /// Absent unless they were looked up.
    requirements: Option<Vec<RequirementStatus>>,
    /// When its certificates were made, and are due.
    certificates: Option<(Timestamp, Timestamp)>,
    /// How soon to look again, if nothing changes.
    waits: Vec<Duration>,
}

pub(crate) async fn reconcile(context: Arc<Context>, key: String) -> Result<Next, ApiError> {
    let subject = of_key(CSV, &key);
    let (owner, namespace) = (Owner::of(&subject), subject.namespace.clone().unwrap_or_default());
    let mut writer = Writer::new(&context, &owner);
    let Some(csv) = context.csvs.get(&key).filter(|csv| !csv.is_copy()) else {
        context.memories.take(&key);
        context.runtime.forget(&subject);
        return removal::clear_leftovers(&context, &writer, &subject).await.map(|()| Next::OnChange);
    };
    let neighbours = context.csvs_in(&namespace);
    let kin = [Family(&neighbours).ancestors(&csv), Family(&neighbours).descendants(&csv)].concat();
    let leaving = kin.iter().filter(|csv| csv.metadata.deletion_timestamp.is_some());
    writer.leaving = leaving.map(|csv| Owner::of(&ObjectRef::of(&***csv))).collect();
    writer.kin = kin.into_iter().map(|csv| Owner::of(&ObjectRef::of(&**csv))).collect();
    let mut memory =
        context.memories.take(&key).filter(|it| it.uid == csv.uid()).unwrap_or_else(|| Memory::of(&csv));
    let (report, annotations, waits) = Default::default();
    let (now, requirements, certificates) = (Timestamp::now(), None, None);
    let pass = Pass {
        context: &context,
        csv,
        neighbours: &neighbours,
        writer,
        memory: &mut memory,
        now,
        report,
        annotations,
        requirements,
        certificates,
        waits,
    };
    let outcome = pass.run().await;
    context.memories.put(&key, memory);
    outcome
}

impl Pass<'_> {
    async fn run(mut self) -> Result<Next, ApiError> {
        let outcome = if self.csv.metadata.deletion_timestamp.is_some() {
            self.depart().await
        } else {
            self.judge().await
        };
        let verdict = match outcome {
            Ok(verdict) => verdict,
            Err(error) => {
                self.retry(Some(Duration::ZERO));
                if !error.is_refusal() && self.memory.failures < PATIENCE {
                    return Err(error);
                }
                self.report = Report { blockers: Vec::new(), ..Report::of(self.csv.meta()) };
                Some(Verdict::Unchanged(failed_request(&self.csv, &error)))
            }
        };
        let remarks = std::mem::take(&mut *self.writer.remarks.lock());
        self.context.runtime.propose(&ObjectRef::of(&*self.csv), remarks.proposals);
        let plan = format!(
            "{}/{}",
            self.csv.namespace().unwrap_or_default(),
            annotation(&*self.csv, MADE_BY_ANNOTATION)
        );
        let subject = self
            .context
            .plans
            .get(&plan)
            .map_or_else(|| self.csv.object_ref(&()), |plan| plan.object_ref(&()));
        for (reason, message) in remarks.warnings {
            self.context.runtime.event(subject.clone(), Severity::Warning, reason, &message);
        }
        match verdict {
            Some(verdict) => self.conclude(verdict).await,
            None => Ok(Next::OnChange),
        }
    }

    async fn finalize(&mut self, is_present: bool) -> Result<(), ApiError> {
        if self.csv.finalizers().iter().any(|held| held == CSV_FINALIZER) != is_present
            && !self.context.runtime.dry_run()
        {
            let (api, mut stored) =
                (self.context.api(&self.csv.namespace().unwrap_or_default()), Csv::clone(&self.csv));
            set_finalizer(&api, &mut stored, CSV_FINALIZER, is_present).await?;
            if is_present || !stored.finalizers().is_empty() {
                self.csv = self.context.csvs.wrote(stored);
            } else {
                self.context.csvs.deleted(&self.csv);
            }
        }
        Ok(())
    }

    /// An earlier version that is still there takes its objects back first, or they would go with this one.
    async fn depart(&mut self) -> Result<Option<Verdict>, ApiError> {
        let mut staying = Family(self.neighbours).ancestors(&self.csv);
        staying.retain(|csv| csv.metadata.deletion_timestamp.is_none() && csv.phase() != CsvPhase::Deleting);
        let is_relieved =
            !has_been(&self.csv, CsvPhase::InstallReady) || staying.iter().any(|csv| is_applied(csv));
        if let Some(earlier) = staying.first().filter(|_| !is_relieved) {
            return Ok(Some(Verdict::Unchanged(handover(earlier, "take its objects back"))));
        }
        if self.csv.finalizers().iter().any(|held| held == CSV_FINALIZER) {
            removal::clear(self.context, &self.writer, &self.csv).await?;
            self.finalize(false).await?;
        }
        Ok(None)
    }

    /// Absent while a watch that it needs has yet to list.
    async fn judge(&mut self) -> Result<Option<Verdict>, ApiError> {
        self.finalize(true).await?;
        let (csv, family) = (self.csv.clone(), Family(self.neighbours));
        condition::mirror(self.context, &csv).await?;
        let groups = self.context.groups.within(&csv.namespace().unwrap_or_default());
        let targets = match &groups[..] {
            [group] => groups::targets(self.context, group),
            _ => Some(Ok(Targets::All)),
        };
        let Some(targets) = targets else { return Ok(None) };
        if let ([_], Ok(targets)) = (&groups[..], &targets) {
            self.revoke(targets).await?;
        }
        let ancestors = family.ancestors(&csv);
        if let Some(successor) = family
            .descendants(&csv)
            .into_iter()
            .filter(|it| has_charge(it))
            .max_by_key(|it| it.phase() == CsvPhase::Succeeded)
        {
            // The oldest goes first, so that the line never breaks.
            let is_spent = successor.phase() == CsvPhase::Succeeded && ancestors.is_empty();
            return Ok(Some(if is_spent {
                Verdict::Replaced
            } else {
                Verdict::Replacing(successor.name_any())
            }));
        }
        let (group, targets) =
            match admission::admit(&csv, &groups, targets, &self.rivals(), &self.context.groups.list()) {
                Ok(admitted) => admitted,
                Err(refusal) => return Ok(Some(Verdict::Refused(refusal.reason, *refusal.blocker))),
            };
        let Some(inputs) = self.inputs(group, targets)? else { return Ok(None) };
        let mut running = ancestors
            .iter()
            .filter(|it| it.phase() != CsvPhase::Replacing && it.metadata.deletion_timestamp.is_none());
        if !has_charge(&csv) {
            if let Some(blocker) = running.find_map(|earlier| condition::objection(self.context, earlier)) {
                return Ok(Some(Verdict::Pending("OperatorConditionNotUpgradeable", blocker)));
            }
        } else if let Some(earlier) = running.next() {
            return Ok(Some(Verdict::Unchanged(handover(earlier, "let go of its objects"))));
        }
        rollout::run(self, inputs).await.map(Some)
    }

    /// Rights in namespaces that are no longer targets go at once, whatever else is the matter.
    async fn revoke(&self, targets: &Targets) -> Result<(), ApiError> {
        for held in self.context.sight.owned_by(self.writer.owner()) {
            if held.is_ours && is_beyond(&self.csv, targets, &held.id) {
                self.writer.delete(&held).await?;
            }
        }
        Ok(())
    }

    /// The other operators that provide one of its APIs.
    fn rivals(&self) -> Vec<Arc<Csv>> {
        let sharers =
            self.csv.spec.owned().flat_map(|api| self.context.csvs.cache().lookup(&BY_API, &api.api()));
        let mut keys: Vec<String> = sharers.map(|csv| key_of(&*csv)).collect();
        keys.sort_unstable();
        keys.dedup();
        let is_stranger = |other: &Arc<Csv>| {
            other.uid() != self.csv.uid() && !self.writer.kin.contains(&Owner::of(&ObjectRef::of(&**other)))
        };
        keys.iter().filter_map(|key| self.context.csvs.get(key)).filter(is_stranger).collect()
    }

    fn inputs(&mut self, group: &OperatorGroup, targets: Targets) -> Result<Option<Inputs>, ApiError> {
        let (namespace, account) =
            (self.csv.namespace().unwrap_or_default(), &group.spec.service_account_name);
        let Some(copied_to) = groups::copied_to(self.context, group, &targets) else { return Ok(None) };
        self.annotations.extend(
            membership(&group.name_any(), &namespace, &targets).map(|(key, value)| (key, Some(value))),
        );
        if !account.is_empty() {
            let client =
                self.context.runtime.client_as(&format!("system:serviceaccount:{namespace}:{account}"))?;
            self.writer.account = Some((account.clone(), crate::context::applier(client)));
        }
        let mut subscriptions = self.context.subscriptions.within(&namespace);
        subscriptions.retain(|subscription| belongs_to(&self.csv, subscription));
        let config = subscriptions
            .iter()
            .min_by_key(|it| it.creation_timestamp())
            .and_then(|it| it.spec.config.clone());
        Ok(Some(Inputs {
            config: config.unwrap_or_default(),
            copied_to,
            ..Inputs::new(&self.csv, &group.name_any(), targets)
        }))
    }

    async fn conclude(mut self, verdict: Verdict) -> Result<Next, ApiError> {
        let context = self.context;
        if !matches!(verdict, Verdict::Rolling { .. }) {
            (self.memory.down_since, self.memory.pods) = (None, None);
        }
        let down_since = *self.memory.down_since.get_or_insert(self.now);
        if self.csv.phase() != CsvPhase::Succeeded || !matches!(verdict, Verdict::Rolling { .. }) {
            self.memory.down_since = None;
        }
        let mut progress = progress::after(&self.csv, &verdict, &context.settings, down_since, self.now);
        progress.note(self.requirements, self.certificates, self.now);
        self.report.blockers.splice(..0, progress.blocker);
        context
            .publish((&context.csvs, &mut self.csv), progress.status, &self.report, self.annotations)
            .await?;
        for (severity, reason, message) in progress.events.into_iter().filter(|_| !context.runtime.dry_run())
        {
            context.runtime.event(self.csv.object_ref(&()), severity, reason, &message);
        }
        if verdict == Verdict::Replaced && !context.runtime.dry_run() {
            let api = context.api::<Csv>(&self.csv.namespace().unwrap_or_default());
            delete_exactly(&api, &self.csv.name_any(), &self.csv.uid().unwrap_or_default()).await?;
        }
        let due = self
            .certificates
            .map(|(_, due)| due)
            .into_iter()
            .chain(progress.deadline)
            .filter(|due| *due > self.now);
        self.waits.extend(due.map(|due| due.duration_since(self.now).unsigned_abs()));
        Ok(self.waits.into_iter().min().map_or(Next::OnChange, Next::After))
    }

    /// Looks again after a back-off, which is short if the trouble is likely to pass by itself.
    fn retry(&mut self, passing: Option<Duration>) {
        self.memory.failures = self.memory.failures.saturating_add(1);
        self.waits.push(passing.map_or_else(
            || RECHECK.after(self.memory.failures),
            |it| it.max(RETRY.after(self.memory.failures)),
        ));
    }
}

fn handover(earlier: &Csv, action: &str) -> Blocker {
    let earlier = ObjectRef::of(earlier);
    let remedy = format!(
        "Wait, or run `boatswain why -n {} csv/{}`.",
        earlier.namespace.as_deref().unwrap_or_default(),
        earlier.name
    );
    Blocker::new(
        Reason::HandoverPending,
        earlier.clone(),
        format!("{} has yet to {action}.", earlier.name),
        remedy,
    )
}

fn failed_request(csv: &Csv, error: &ApiError) -> Blocker {
    let message = format!("{} is held up: {}.", csv.name_any(), error_chain(error));
    let remedy = "Lift the policy or webhook that refuses it, or check the API server. It is tried again.";
    Blocker::new(reason_for(error), ObjectRef::of(csv), message, remedy)
}
