//! Runs the speakers that the MetalLB object asks for, and says how they stand.

use boatswain_api::{
    Blocker, ObjectRef, Reason,
    balancer::names::{FRR_IMAGE_ANNOTATION, INSTALLATION, SPEAKER, SPEAKER_IMAGE_ANNOTATION},
    names::PROGRAM,
    operators::Report,
    set_condition,
};
use boatswain_manifests::json::Lookup;
use boatswain_runtime::{ApiError, ApiResultExt};
use jiff::Timestamp;
use kube::api::{ApiResource, Patch, PatchParams};
use serde_json::json;

use super::{
    Context, STANDING,
    hearing::Hearing,
    pods,
    services::PATIENCE,
    write::{Held, refusal},
};
use crate::{
    config::{Config, digest},
    kinds::{Installation, Speakers, annotation},
    speaker::HEARTBEAT_PORT,
};

pub(super) async fn remove(context: &Context) -> Result<(), ApiError> {
    match context.speakers.list().first().filter(|_| !context.runtime.dry_run()) {
        Some(speakers) => context.delete(&Held::of(&**speakers)).await,
        None => Ok(()),
    }
}

pub(super) async fn reconcile(context: &Context, config: &Config, hearing: &Hearing) -> Result<(), ApiError> {
    for stray in
        context.installations.list().iter().filter(|it| it.metadata.name.as_deref() != Some(INSTALLATION))
    {
        let message = format!("Only the MetalLB object named {INSTALLATION} counts.");
        let blocker = Blocker::new(
            Reason::InvalidSpec,
            ObjectRef::of(&**stray),
            message,
            "Delete this one, and make it under that name.",
        );
        tell(context, stray, vec![blocker], "IncorrectMetalLBResourceName").await?;
    }
    // Its DaemonSet goes with it, by the garbage collector.
    let Some(installation) = context.installation().filter(|it| it.metadata.deletion_timestamp.is_none())
    else {
        return Ok(());
    };
    let own = ObjectRef::of(&*installation);
    let image =
        |key| annotation(&installation.metadata, key).map(str::trim).filter(|image| !image.is_empty());
    let lacking = |what: &str, key: &str| {
        let remedy = format!(
            "Run `kubectl -n {} annotate metallb {INSTALLATION} {key}=IMAGE`.",
            context.options.namespace
        );
        Blocker::new(Reason::ImageUnnamed, own.clone(), format!("No image is named for {what}."), remedy)
    };
    let (needs_frr, mut blockers) = (!config.peers.is_empty(), Vec::new());
    let frr = image(FRR_IMAGE_ANNOTATION).filter(|_| needs_frr);
    blockers
        .extend((needs_frr && frr.is_none()).then(|| lacking("FRR, which BGP needs", FRR_IMAGE_ANNOTATION)));
    let mut outcome = Ok(());
    match image(SPEAKER_IMAGE_ANNOTATION).or(context.options.speaker_image.as_deref()) {
        None => blockers.push(lacking("the speakers", SPEAKER_IMAGE_ANNOTATION)),
        Some(image) => outcome = apply(context, &pods::daemon_set(&installation, image, frr)).await,
    }
    blockers.extend(outcome.as_ref().err().and_then(|error| refusal(own.clone(), error)));
    blockers.extend(split(context, hearing, &own));
    blockers.extend(
        hearing
            .live
            .values()
            .flat_map(|speaker| &speaker.blockers)
            .filter(|blocker| blocker.object.kind == "Node")
            .take(3)
            .cloned(),
    );
    tell(context, &installation, blockers, "").await.and(outcome)
}

/// Speakers that do not hear each other all answer. Those that start together take a moment to.
fn split(context: &Context, hearing: &Hearing, installation: &ObjectRef) -> Option<Blocker> {
    let mut state = context.state.lock();
    let since = state.silent.remove(STANDING).unwrap_or_else(tokio::time::Instant::now);
    let (unheard, hearer) = hearing.unheard.first().zip(hearing.live.keys().next())?;
    state.silent.insert(STANDING.to_owned(), since);
    if since.elapsed() < PATIENCE {
        context.queue.add(STANDING);
        return None;
    }
    let message = format!(
        "The speaker on Node/{hearer} does not hear that on Node/{unheard}, which is Ready, so both may answer for one address."
    );
    let remedy =
        format!("Open UDP port {HEARTBEAT_PORT} between the Nodes, and check that this speaker runs.");
    Some(Blocker::new(Reason::SpeakersApart, installation.clone(), message, remedy))
}

/// Only if the manifest has changed, or someone else has changed the DaemonSet.
async fn apply(context: &Context, manifest: &serde_json::Value) -> Result<(), ApiError> {
    let (generation, stamp) =
        (context.speakers.list().first().and_then(|it| it.metadata.generation), digest(manifest));
    if context.runtime.dry_run()
        || generation.is_some() && context.state.lock().deployed == Some((generation, stamp.clone()))
    {
        return Ok(());
    }
    let api = context.api(&ApiResource::erase::<Speakers>(&()));
    let applied = api.patch(SPEAKER, &PatchParams::apply(PROGRAM).force(), &Patch::Apply(manifest)).await;
    let applied = applied.during(|| format!("apply the DaemonSet {SPEAKER}"))?;
    context.state.lock().deployed = Some((applied.metadata.generation, stamp));
    Ok(())
}

/// `reason` stands in for the first blocker's, unless it is empty.
async fn tell(
    context: &Context,
    installation: &Installation,
    blockers: Vec<Blocker>,
    reason: &str,
) -> Result<(), ApiError> {
    let speakers = context.speakers.list().into_iter().next().filter(|_| reason.is_empty());
    let count = |field| speakers.as_ref().and_then(|it| it.status.number(field)).unwrap_or(0);
    let (wanted, ready) = (count("/desiredNumberScheduled"), count("/numberReady"));
    let is_current =
        speakers.as_ref().is_some_and(|it| it.status.number("/observedGeneration") == it.metadata.generation);
    let is_available =
        is_current && ready == wanted && count("/updatedNumberScheduled") == wanted && blockers.is_empty();
    let (fault, progress) = (blockers.first(), format!("{ready} of {wanted} speakers are ready."));
    let fault_reason =
        fault.map(|fault| if reason.is_empty() { fault.reason.to_string() } else { reason.to_owned() });

    let mut conditions =
        serde_json::from_value(installation.status.get("conditions").cloned().unwrap_or_default())
            .unwrap_or_default();
    let mut set = |kind, holds, reason: Option<&str>, message: &str| {
        set_condition(&mut conditions, kind, holds, reason.unwrap_or(kind), message, Timestamp::now())
    };
    set("Available", is_available, None, &progress);
    set("Upgradeable", is_available, None, "");
    set("Progressing", !is_available && fault.is_none(), None, "");
    set("Degraded", fault.is_some(), fault_reason.as_deref(), fault.map_or("", |fault| &fault.message));
    let held = Held::of(installation);
    context.set_status(&held, json!({ "conditions": conditions })).await?;
    context.set_report(&held, &Report::blocked(blockers)).await
}
