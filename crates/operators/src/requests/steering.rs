//! Letting a plan go ahead, and going back a version.

use boatswain_api::{
    ObjectRef,
    operators::{InstallPlan, Subscription, names::REJECTED_ANNOTATION},
    text::one_line,
};
use boatswain_runtime::{ApiResultExt, RequestError};
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::json;

use super::lookup::{all, progress_of};

/// Approves the latest plan that waits, if it is the `expected` one. Returns a sentence that says so.
pub async fn approve(
    client: &Client,
    subscription: &Subscription,
    expected: Option<&str>,
) -> Result<String, RequestError> {
    let (namespace, package) = (subscription.namespace().unwrap_or_default(), &subscription.spec.name);
    // A plan that only adds a dependency is no Subscription's own, but the set's.
    let is_owner = |plan: &InstallPlan| {
        plan.owner_references().iter().any(|owner| Some(&owner.uid) == subscription.metadata.uid.as_ref())
    };
    let plans = all::<InstallPlan>(client, Some(&namespace)).await?;
    let waiting = plans.iter().filter(|plan| !plan.spec.approved && is_owner(plan));
    let plan = waiting.max_by_key(|plan| plan.spec.generation);
    let plan = plan.ok_or_else(|| format!("no plan for {package} waits for approval"))?;
    let (name, versions) =
        (plan.name_any(), one_line(&plan.spec.cluster_service_version_names.join(", "), 2000));
    if expected.is_some_and(|expected| expected != name) {
        return Err(format!("the plan that waits is {name}, for {versions}").into());
    }
    let patch = Patch::Merge(json!({ "metadata": { "uid": plan.uid() }, "spec": { "approved": true } }));
    let api = Api::<InstallPlan>::namespaced(client.clone(), &namespace);
    api.patch(&name, &PatchParams::default(), &patch).await.during(|| format!("approve {name}"))?;
    Ok(format!("Approved {name}, for {versions}."))
}

/// Rejects the present version, so that the one before comes back. Returns a sentence that says so.
pub async fn roll_back(client: &Client, subscription: &Subscription) -> Result<String, RequestError> {
    let (progress, package) = (progress_of(client, subscription).await?, &subscription.spec.name);
    let head = progress.head().ok_or_else(|| format!("no version of {package} is installed"))?;
    let (bad, earlier, mut rejected) = (head.name_any(), &head.spec.replaces, subscription.rejected());
    if earlier.is_empty() {
        return Err(format!("{bad} replaced nothing, so there is no version to go back to").into());
    }
    if rejected.contains(&&**earlier) {
        return Err(RequestError::Refused(format!(
            "{bad} is what was gone back to, from {earlier}; there is no record of a version before it"
        )));
    }
    rejected.extend((!rejected.contains(&&*bad)).then_some(&*bad));
    let (subject, annotations) =
        (ObjectRef::of(subscription), json!({ REJECTED_ANNOTATION: rejected.join(",") }));
    let patch =
        Patch::Merge(json!({ "metadata": { "uid": subscription.uid(), "annotations": annotations } }));
    let api = Api::<Subscription>::namespaced(client.clone(), &subscription.namespace().unwrap_or_default());
    api.patch(&subject.name, &PatchParams::default(), &patch).await.during(|| format!("change {subject}"))?;
    Ok(format!("Rejected {bad}; going back to {}.", one_line(earlier, 253)))
}
