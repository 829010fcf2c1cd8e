//! Applies an installation, and prunes the RBAC that it no longer needs.

use std::time::Duration;

use boatswain_api::{ObjectRef, lease, names, text::one_line};
use boatswain_manifests::{
    Manifest,
    apply::{Applier, Manager, Outcome as Applied},
};
use boatswain_runtime::{ApiError, LeaderReport};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, Client, api::DynamicObject};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::{
    Change, InstallError, Installation, Outcome, deployment,
    kind::{Kind, is_ours},
    objects::{self, Object},
};

/// A lone API server establishes a CRD at once; one of several waits 5 s for the others.
const ESTABLISH_TIMEOUT: Duration = Duration::from_secs(60);
const ESTABLISH_POLL: Duration = Duration::from_millis(50);

pub(crate) async fn apply(installation: &Installation, client: &Client) -> Result<Vec<Change>, InstallError> {
    let objects = objects::of(installation);
    // Everything is read before anything is written, so that a clash leaves no half of an installation.
    let mut stored = Vec::new();
    for object in &objects {
        let found = object.kind.get(client, &object.reference).await?;
        if found.as_ref().is_some_and(|found| !is_ours(found)) && !may_be_anothers(object.kind) {
            return Err(InstallError::NameTaken(object.reference.clone()));
        }
        stored.push(found);
    }
    let left_running = left_running(installation, client).await?;
    // What `install --print` and kubectl made is taken over. The controller's own updates are not: they stay its.
    let manager =
        Manager { name: names::PROGRAM.to_owned(), predecessors: Manager::KUBECTL.map(str::to_owned).into() };
    let (applier, mut changes) = (Applier::new(client.clone(), manager), Vec::new());
    for (object, before) in objects.iter().zip(stored) {
        changes.push(apply_one(&applier, object, before).await?);
    }
    for crd in objects.iter().filter(|object| object.kind == Kind::Crd) {
        await_established(client, crd).await?;
    }
    if !installation.crds_only {
        changes.extend(prune(client, &objects).await?);
    }
    changes.extend(left_running);
    Ok(changes)
}

/// The Deployment of an earlier install, if this one has none and takes permissions that it needs.
async fn left_running(installation: &Installation, client: &Client) -> Result<Option<Change>, InstallError> {
    if installation.crds_only {
        return Ok(None);
    }
    let reference = Kind::Deployment.reference(Some(names::NAMESPACE), names::PROGRAM);
    let Some(stored) = Kind::Deployment.get(client, &reference).await?.filter(is_ours) else {
        return Ok(left_leading(installation, client).await);
    };
    let running = deployment::components(&stored.data);
    let stranded = Vec::from_iter(running.iter().copied().filter(|component| !installation.runs(component)));
    if !stranded.is_empty() && !installation.are_components_named {
        return Err(InstallError::ComponentsUnnamed(one_line(&running.join(","), 100)));
    }
    let note = format!(
        "it still runs {}, which no longer has its permissions; install again with --image, or run \
         `kubectl -n {} delete deployment {}`",
        one_line(&stranded.join(","), 100),
        names::NAMESPACE,
        names::PROGRAM
    );
    Ok((!stranded.is_empty() && installation.image.is_none()).then(|| Change::left(reference, note)))
}

/// The Lease of a `boatswain run` outside the cluster, if this install leaves out components that it runs.
async fn left_leading(installation: &Installation, client: &Client) -> Option<Change> {
    // This only warns, so a Lease that cannot be read stops nothing.
    let lease = Api::<Lease>::namespaced(client.clone(), names::NAMESPACE).get(names::PROGRAM).await.ok()?;
    lease::end(lease.spec.as_ref()?, None).filter(|end| *end > Timestamp::now())?;
    let mut stranded = LeaderReport::on(&lease)?.components;
    stranded.retain(|component| !installation.runs(component));
    let note = format!(
        "its holder runs {}, for which boatswain's ServiceAccount has no permissions now; if it uses that \
         account, install again with every component in --components",
        one_line(&stranded.join(","), 100)
    );
    (!stranded.is_empty()).then(|| Change::left(ObjectRef::of(&lease), note))
}

/// These serve as well if someone else made them. Another's role or binding would grant the unknown.
fn may_be_anothers(kind: Kind) -> bool {
    matches!(kind, Kind::Crd | Kind::Namespace | Kind::ServiceAccount)
}

async fn apply_one(
    applier: &Applier,
    object: &Object,
    before: Option<DynamicObject>,
) -> Result<Change, InstallError> {
    let Object { reference, manifest, .. } = object;
    if before.as_ref().is_some_and(|before| !is_ours(before)) {
        return Ok(Change::left(reference.clone(), "someone else made it, so it is used as it is"));
    }
    let applied = applier.apply(&Manifest::new("the installation", manifest.clone())?).await;
    let outcome = match applied
        .map_err(|failure| InstallError::NotApplied(reference.clone(), Box::new(failure)))?
        .outcome
    {
        Applied::Created => Outcome::Created,
        Applied::Changed | Applied::Recreated => Outcome::Changed,
        Applied::Unchanged => Outcome::Unchanged,
    };
    Ok(Change::new(reference.clone(), outcome))
}

async fn await_established(client: &Client, crd: &Object) -> Result<(), InstallError> {
    let deadline = Instant::now() + ESTABLISH_TIMEOUT;
    while !crd.kind.get(client, &crd.reference).await?.is_some_and(|stored| is_established(&stored)) {
        if Instant::now() > deadline {
            return Err(InstallError::NotEstablished(crd.reference.clone()));
        }
        sleep(ESTABLISH_POLL).await;
    }
    Ok(())
}

/// One that is being deleted stays established until it vanishes, which is of no use.
fn is_established(crd: &DynamicObject) -> bool {
    let says = |condition: &Value, field, value| condition.get(field).and_then(Value::as_str) == Some(value);
    let mut conditions =
        crd.data.pointer("/status/conditions").and_then(Value::as_array).into_iter().flatten();
    crd.metadata.deletion_timestamp.is_none()
        && conditions
            .any(|condition| says(condition, "type", "Established") && says(condition, "status", "True"))
}

async fn prune(client: &Client, wanted: &[Object]) -> Result<Vec<Change>, ApiError> {
    let mut changes = Vec::new();
    for kind in Kind::RBAC {
        for stored in kind.installed(client).await? {
            let reference = kind.reference_to(&stored);
            if !wanted.iter().any(|object| object.reference == reference) {
                changes.push(kind.retire(client, &stored).await?);
            }
        }
    }
    Ok(changes)
}
