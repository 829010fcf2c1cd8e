//! `boatswain operator approve` and `rollback`.

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use boatswain_api::{
    ObjectRef,
    operators::{InstallPlan, Subscription, names::REJECTED_ANNOTATION},
    text::one_line,
};
use clap::Args;
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::json;

use super::{
    all,
    follow::{Waiting, follow, progress_of},
    name, require,
};
use crate::connection::Connection;

#[derive(Args)]
pub struct Approve {
    /// The package whose plan waits
    #[arg(value_name = "PACKAGE", value_parser = name)]
    package: String,
    /// Approve only if this is still the plan that waits
    #[arg(long, value_name = "NAME", value_parser = name)]
    plan: Option<String>,
    #[command(flatten)]
    waiting: Waiting,
}

#[derive(Args)]
pub struct Rollback {
    /// The package
    #[arg(value_name = "PACKAGE", value_parser = name)]
    package: String,
    #[command(flatten)]
    waiting: Waiting,
}

pub async fn approve(
    connection: &Connection,
    Approve { package, plan: expected, waiting }: Approve,
) -> Result<ExitCode> {
    let client = connection.client().await?;
    let subscription = require(connection, &client, &package).await?;
    let namespace = subscription.namespace().unwrap_or_default();
    // A plan that only adds a dependency is no Subscription's own, but the set's.
    let is_owner = |plan: &InstallPlan| {
        plan.owner_references().iter().any(|owner| Some(&owner.uid) == subscription.metadata.uid.as_ref())
    };
    let plans = all::<InstallPlan>(&client, Some(&namespace))
        .await?
        .into_iter()
        .filter(|plan| !plan.spec.approved && is_owner(plan));
    let plan = plans
        .max_by_key(|plan| plan.spec.generation)
        .with_context(|| format!("no plan for {package} waits for approval"))?;
    let (name, versions) =
        (plan.name_any(), one_line(&plan.spec.cluster_service_version_names.join(", "), 2000));
    ensure!(
        expected.is_none_or(|expected| expected == name),
        "the plan that waits is {name}, for {versions}"
    );
    let patch = json!({ "metadata": { "uid": plan.uid() }, "spec": { "approved": true } });
    let patched = Api::<InstallPlan>::namespaced(client.clone(), &namespace)
        .patch(&name, &PatchParams::default(), &Patch::Merge(patch))
        .await;
    patched.with_context(|| format!("cannot approve {name}"))?;
    eprintln!("Approved {name}, for {versions}.");
    follow(&client, &subscription, &waiting).await
}

pub async fn rollback(connection: &Connection, Rollback { package, waiting }: Rollback) -> Result<ExitCode> {
    let client = connection.client().await?;
    let subscription = require(connection, &client, &package).await?;
    let progress = progress_of(&client, &subscription).await?;
    let head = progress.head().with_context(|| format!("no version of {package} is installed"))?;
    let (bad, earlier, mut rejected) = (head.name_any(), &head.spec.replaces, subscription.rejected());
    ensure!(!earlier.is_empty(), "{bad} replaced nothing, so there is no version to go back to");
    ensure!(
        !rejected.contains(&&**earlier),
        "{bad} is what was gone back to, from {earlier}; there is no record of a version before it"
    );
    rejected.extend((!rejected.contains(&&*bad)).then_some(&*bad));
    let subject = ObjectRef::of(&*subscription);
    let patch = json!({ "metadata": { "uid": subscription.uid(), "annotations": { REJECTED_ANNOTATION: rejected.join(",") } } });
    let api = Api::<Subscription>::namespaced(client.clone(), &subscription.namespace().unwrap_or_default());
    api.patch(&subject.name, &PatchParams::default(), &Patch::Merge(patch))
        .await
        .with_context(|| format!("cannot change {subject}"))?;
    eprintln!("Rejected {bad}; going back to {}.", one_line(earlier, 253));
    follow(&client, &subscription, &waiting).await
}
