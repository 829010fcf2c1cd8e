//! What an operator says of itself in its OperatorCondition.

use boatswain_api::{
    Blocker, ObjectRef, Reason,
    machines::Json,
    operators::{ClusterServiceVersion, OperatorCondition, OperatorConditionStatus},
};
use boatswain_manifests::json::{self, Lookup};
use boatswain_runtime::{ApiError, key_of, write_status};
use kube::ResourceExt;

use crate::context::Context;

/// Why `csv` must not be replaced now, if it says so. The spec is read, since the status can only lag it.
pub(super) fn objection(context: &Context, csv: &ClusterServiceVersion) -> Option<Blocker> {
    let stored = context.conditions.get(&key_of(csv))?;
    let mut conditions = stored.spec.overrides.iter().chain(&stored.spec.conditions).map(Json::value);
    let said =
        conditions.find(|it| it.text("/type") == "Upgradeable").filter(|it| it.text("/status") != "True")?;
    let (name, namespace) = (csv.name_any(), csv.namespace().unwrap_or_default());
    let remedy = format!(
        "Wait for the operator, or overrule it: `kubectl -n {namespace} edit operatorcondition {name}`, and add an Upgradeable condition with the status True to spec.overrides."
    );
    let message = format!(
        "{name} says that it cannot be upgraded now: {} ({}).",
        said.text("/message").trim_end_matches('.'),
        said.text("/reason")
    );
    Some(Blocker::new(Reason::NotUpgradeable, ObjectRef::of(&*stored), message, remedy))
}

/// Copies the operator's conditions into the status, by which it knows that they have been seen.
pub(super) async fn mirror(context: &Context, csv: &ClusterServiceVersion) -> Result<(), ApiError> {
    let Some(stored) = context.conditions.get(&key_of(csv)).filter(|_| !context.runtime.dry_run()) else {
        return Ok(());
    };
    let seen = |condition: &Json| {
        let mut condition = condition.value();
        json::put(&mut condition, &["observedGeneration"], stored.metadata.generation.unwrap_or(0).into());
        Json::from(condition)
    };
    let status = OperatorConditionStatus { conditions: stored.spec.conditions.iter().map(seen).collect() };
    if stored.status.clone().unwrap_or_default() != status {
        let mut changed = OperatorCondition::clone(&stored);
        write_status(&context.api(&csv.namespace().unwrap_or_default()), &mut changed, status).await?;
        context.conditions.wrote(changed);
    }
    Ok(())
}
