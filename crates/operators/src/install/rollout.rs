//! Goes through an operator's layout stage by stage, as far as it can.

use std::{sync::Arc, time::Duration};

use boatswain_api::{
    Blocker, ObjectRef, Reason,
    operators::names::{BUNDLE_ANNOTATION, COPIED_LABEL, ROTATE_ANNOTATION},
    text::error_chain,
};
use boatswain_manifests::{
    ObjectId,
    json::Lookup,
    live::{Health, follow_pods},
};
use boatswain_runtime::{ApiError, ApiResultExt, key_of};
use futures::future::join_all;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde_json::json;
use tokio::task::JoinSet;

use super::{
    PATIENCE, Pass, failed_request,
    memory::{Laid, Pods},
    progress::Verdict,
    requirements,
};
use crate::{
    bundles,
    family::has_charge,
    layout::{
        Care, Inputs, Stage, Step,
        certificates::{Keys, Terms},
        lay_out, secret_name, servers,
    },
    naming::annotation,
    objects::Done,
};

pub(super) async fn run(pass: &mut Pass<'_>, mut inputs: Inputs) -> Result<Verdict, ApiError> {
    let csv = pass.csv.clone();
    let invalid = |cause: String| {
        let (message, remedy) = (
            format!("{} cannot be installed: {cause}.", csv.name_any()),
            "Use another version of the operator.",
        );
        Ok(Verdict::Refused(
            "InvalidInstallStrategy",
            Blocker::new(Reason::BundleInvalid, ObjectRef::of(&*csv), message, remedy),
        ))
    };
    for deployment in servers(&csv.spec) {
        match keys(pass, deployment).await? {
            Ok(keys) => inputs.keys.insert(deployment.clone(), keys),
            Err(error) => return invalid(format!("no certificate can be made for {deployment}: {error}")),
        };
    }
    loop {
        let laid = match laid(pass, inputs).await? {
            Ok(laid) => laid,
            Err(error) => return invalid(error_chain(&error)),
        };
        let (verdict, is_trusted) = follow(pass, &laid).await?;
        let times =
            laid.inputs.keys.values().map(|keys| keys.times(pass.context.settings.certificate_lifetime));
        pass.certificates = times.min_by_key(|(_, due)| *due);
        inputs = laid.inputs.clone();
        for keys in inputs.keys.values_mut().filter(|_| is_trusted && !pass.context.runtime.dry_run()) {
            *keys = keys.advanced(verdict == Verdict::Running).unwrap_or_else(|| keys.clone());
        }
        if inputs == laid.inputs {
            pass.memory.laid.take_if(|_| verdict == Verdict::Running);
            return Ok(verdict);
        }
    }
}

async fn keys(pass: &Pass<'_>, deployment: &str) -> Result<Result<Keys, rcgen::Error>, ApiError> {
    let (namespace, name) = (&pass.csv.namespace().unwrap_or_default(), secret_name(deployment));
    let stored = pass
        .context
        .api::<Secret>(namespace)
        .get_opt(&name)
        .await
        .during(|| format!("read Secret/{namespace}/{name}"))?;
    // Until the first are stored, the same ones keep the layout from being made anew.
    let unstored = pass
        .memory
        .laid
        .as_ref()
        .and_then(|laid| laid.inputs.keys.get(deployment))
        .filter(|_| stored.is_none() && !has_charge(&pass.csv));
    let (lifetime, request) =
        (pass.context.settings.certificate_lifetime, annotation(&*pass.csv, ROTATE_ANNOTATION));
    let terms = Terms { deployment, namespace, lifetime, request, now: pass.now };
    Ok(unstored.cloned().map_or_else(|| Keys::renewed(stored.as_ref(), &terms), Ok))
}

async fn laid(
    pass: &mut Pass<'_>,
    inputs: Inputs,
) -> Result<Result<Arc<Laid>, boatswain_manifests::Error>, ApiError> {
    if let Some(laid) = pass.memory.laid.as_ref().filter(|laid| laid.inputs == inputs) {
        return Ok(Ok(laid.clone()));
    }
    let digest = annotation(&*pass.csv, BUNDLE_ANNOTATION);
    let bundle = match digest {
        "" => None,
        digest => {
            bundles::load(pass.context.runtime.client(), &pass.csv.namespace().unwrap_or_default(), digest)
                .await?
        }
    };
    let (steps, is_whole) = (
        tokio::task::block_in_place(|| lay_out(&inputs, bundle.as_ref())),
        digest.is_empty() || bundle.is_some(),
    );
    Ok(steps.map(|steps| pass.memory.laid.insert(Arc::new(Laid { inputs, steps, is_whole })).clone()))
}

/// The verdict, and whether every object that names a CA is as laid out.
async fn follow(pass: &mut Pass<'_>, laid: &Laid) -> Result<(Verdict, bool), ApiError> {
    let (sight, is_dry_run) = (&pass.context.sight, pass.context.runtime.dry_run());
    pass.report = Default::default();
    if !laid.is_whole {
        pass.report.notes.push("Its stored bundle has been deleted, so only what the ClusterServiceVersion itself names is kept.".to_owned());
    }
    let mut lack = requirements::check(pass, &laid.steps).await?;
    if let Some(lack) = lack.take_if(|lack| !lack.is_coming) {
        pass.retry(None);
        return Ok((Verdict::Unmet(lack.blocker), false));
    }
    if !has_charge(&pass.csv) && !pass.writer.kin.is_empty() {
        return Ok((rehearse(pass, &laid.steps).await, false));
    }
    let mut is_trusted = true;
    for stage in laid.steps.chunk_by(|a, b| a.stage == b.stage) {
        let Some(kind) = stage.first().map(|step| step.stage) else { continue };
        if kind >= Stage::Workloads
            && let Some(lack) = lack.take()
        {
            pass.retry(Some(Duration::ZERO));
            return Ok((Verdict::Applying(Some(lack.blocker)), false));
        }
        // An earlier version's pods serve too, so the Deployment must first be this one's.
        let serves = |id: &ObjectId| {
            laid.steps.iter().any(|it| it.manifest.id == *id && sight.is_verified(&it.manifest))
                && sight.health(id) == Health::Ready
        };
        let is_due = |step: &Step| step.served_by.as_ref().is_none_or(serves);
        let outcomes = join_all(stage.iter().map(|step| pass.writer.ensure_if(step, is_due(step)))).await;
        is_trusted &= !outcomes.contains(&Done::Later);
        if let Some(verdict) = record(pass, stage, &outcomes).filter(|_| kind != Stage::Extras) {
            return Ok((verdict, false));
        }
        let made = stage
            .iter()
            .zip(&outcomes)
            .filter(|(_, done)| kind == Stage::Definitions && **done == Done::Applied && !is_dry_run);
        if let Some((id, health)) = made
            .map(|(step, _)| (&step.manifest.id, sight.health(&step.manifest.id)))
            .find(|(_, it)| *it != Health::Ready)
        {
            let blocker = unready(id, &health, None);
            return Ok((
                if blocker.reason == Reason::WorkloadFailed {
                    Verdict::Unapplied(blocker)
                } else {
                    Verdict::Applying(Some(blocker))
                },
                false,
            ));
        }
    }
    if pass.waits.is_empty() {
        pass.memory.failures = 0;
    }
    let servers = laid
        .steps
        .iter()
        .filter(|step| matches!(step.manifest.id.kind.as_str(), "Deployment" | "APIService"));
    if let Some((step, health)) =
        servers.map(|step| (step, sight.health(&step.manifest.id))).find(|(_, it)| *it != Health::Ready)
    {
        let pod = (step.stage == Stage::Workloads).then(|| worst_pod(pass, step)).flatten();
        return Ok((Verdict::Rolling(unready(&step.manifest.id, &health, pod)), is_trusted));
    }
    // A Deployment has come up since its webhooks were passed over.
    if !is_trusted {
        pass.waits.push(Duration::ZERO);
        return Ok((Verdict::Applying(None), false));
    }
    tidy(pass, laid).await.map(|()| (Verdict::Running, true))
}

/// Finds what would stop an upgrade halfway, while the earlier version still has charge.
async fn rehearse(pass: &mut Pass<'_>, steps: &[Step]) -> Verdict {
    let crds = steps.iter().filter(|step| step.stage == Stage::Definitions);
    for prepared in join_all(crds.map(|step| pass.writer.prepare(step))).await {
        if let Err(Done::Blocked(blocker, passing)) = prepared {
            pass.retry(passing);
            return if passing.is_some() {
                Verdict::Unchanged(blocker)
            } else {
                Verdict::Refused("CRDValidation", blocker)
            };
        }
    }
    Verdict::Admitted
}

/// Puts one stage's outcomes into the report, and gives the verdict if they stop the rollout.
fn record(pass: &mut Pass<'_>, stage: &[Step], outcomes: &[Done]) -> Option<Verdict> {
    let home = pass.csv.namespace().unwrap_or_default();
    let mut worst: Option<(&Blocker, Option<Duration>)> = None;
    for (step, done) in stage.iter().zip(outcomes) {
        let id = &step.manifest.id;
        match done {
            Done::Applied | Done::Shared | Done::Later => {}
            Done::Skipped(note) => {
                pass.report.notes.push(note.clone());
                pass.report.skipped.push(format!("{}/{}", id.kind, id.name));
            }
            // A target that is missing, is being deleted or has a role in the way holds up no other.
            Done::Blocked(blocker, _)
                if step.stage == Stage::Extras || !["", &home, "kube-system"].contains(&&*id.namespace) =>
            {
                pass.report.blockers.push(blocker.clone());
                pass.waits.push(super::RECHECK.after(pass.memory.failures.saturating_add(1)));
            }
            Done::Blocked(blocker, passing)
                if worst.is_none_or(|(_, known)| known.is_some() && passing.is_none()) =>
            {
                worst = Some((blocker, *passing))
            }
            Done::Blocked(..) => {}
        }
    }
    let Some((blocker, passing)) = worst else {
        pass.memory.failures += u32::from(
            outcomes.iter().any(|done| matches!(done, Done::Blocked(..))) && pass.memory.failures < 100,
        );
        return None;
    };
    pass.retry(passing);
    let is_told = pass.memory.failures >= PATIENCE || blocker.reason == Reason::DriftContested;
    Some(if passing.is_some() {
        Verdict::Applying(is_told.then(|| blocker.clone()))
    } else {
        Verdict::Unapplied(blocker.clone())
    })
}

fn worst_pod(pass: &mut Pass<'_>, step: &Step) -> Option<boatswain_manifests::live::PodTrouble> {
    let id = &step.manifest.id;
    if pass.memory.pods.as_ref().is_none_or(|pods| pods.deployment != *id) {
        let (worst, mut task) = (Arc::<parking_lot::Mutex<_>>::default(), JoinSet::new());
        let (slot, queue, key) = (worst.clone(), pass.context.queues.csvs.clone(), key_of(&*pass.csv));
        let selector = step.manifest.value().pointer("/spec/selector").cloned().unwrap_or_default();
        let watch =
            follow_pods(pass.context.watcher.clone(), id.namespace.clone(), selector, move |trouble| {
                // A pod that merely takes its time is no news.
                let fault = trouble.filter(|trouble| trouble.is_fault);
                if std::mem::replace(&mut *slot.lock(), fault.clone()) != fault {
                    queue.add(&key);
                }
            });
        task.spawn(async { match watch.await {} });
        pass.memory.pods = Some(Pods { deployment: id.clone(), worst, _task: task });
    }
    pass.memory.pods.as_ref()?.worst.lock().clone()
}

fn unready(id: &ObjectId, health: &Health, pod: Option<boatswain_manifests::live::PodTrouble>) -> Blocker {
    let look = |id: &ObjectId| format!("See `{}`.", id.kubectl("describe"));
    match (pod, health) {
        (Some(trouble), _) => {
            let pod = ObjectId::new("", "Pod", &id.namespace, &trouble.pod);
            let remedy = format!(
                "{} If this version is to blame, `boatswain operator rollback` goes back.",
                look(&pod)
            );
            Blocker::new(
                Reason::WorkloadFailed,
                pod.reference(),
                format!("The pod {} of {id} {}.", trouble.pod, trouble.cause.trim_end_matches('.')),
                remedy,
            )
        }
        (None, Health::Stalled(why) | Health::Down(why)) => {
            Blocker::new(Reason::WorkloadFailed, id.reference(), format!("{id} is stuck: {why}."), look(id))
        }
        // How many pods are up changes too often to be stored each time.
        (None, Health::Waiting(_)) if id.kind == "Deployment" => Blocker::new(
            Reason::RolloutIncomplete,
            id.reference(),
            format!("{id} is not available yet."),
            format!("Wait. {}", look(id)),
        ),
        (None, Health::Waiting(why)) => Blocker::new(
            Reason::RolloutIncomplete,
            id.reference(),
            format!("{id} is not ready: {why}."),
            format!("Wait. {}", look(id)),
        ),
        (None, Health::Ready) => Blocker::new(
            Reason::RolloutIncomplete,
            id.reference(),
            format!("{id} has just come up."),
            "Wait.",
        ),
    }
}

/// Deletes what the layout no longer has, and has the copies say that the operator runs.
async fn tidy(pass: &mut Pass<'_>, laid: &Laid) -> Result<(), ApiError> {
    for held in pass.context.sight.owned_by(pass.writer.owner()) {
        // A predecessor's webhook configurations have random names, and CAs that nobody renews.
        let is_double = held.id.kind.ends_with("WebhookConfiguration")
            || held.id.kind == crate::objects::CSV && !laid.inputs.copied_to.contains(&held.id.namespace);
        let is_spare = (held.is_ours && laid.is_whole || is_double) && !held.id.is_crd();
        if is_spare && !laid.steps.iter().any(|step| step.manifest.id == held.id) {
            match pass.writer.delete(&held).await {
                Err(error) if error.is_refusal() => {
                    pass.report.blockers.push(failed_request(&pass.csv, &error));
                    pass.retry(None);
                }
                deleted => deleted?,
            }
        }
    }
    let (applier, name) = (&pass.context.applier, pass.csv.namespace().unwrap_or_default());
    let status = json!({ "phase": "Succeeded", "reason": "Copied", "message": format!("The operator runs in {name}, and serves this namespace.") });
    for step in laid.steps.iter().filter(|step| step.care == Care::Copy && !pass.context.runtime.dry_run()) {
        let cached =
            pass.context.csvs.get(&format!("{}/{}", step.manifest.id.namespace, step.manifest.id.name));
        if cached.is_none_or(|copy| copy.is_copy() && copy.reason() != "Copied")
            && let Ok(Some(live)) = applier.read(&step.manifest).await
            && live.label(COPIED_LABEL).is_some()
            && applier.merge_status(&step.manifest, &live, status.clone()).await.is_err()
        {
            pass.retry(Some(Duration::ZERO));
        }
    }
    Ok(())
}
