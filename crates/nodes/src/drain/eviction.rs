//! Sends evictions, and turns the API server's refusals into blockers.

use std::collections::{BTreeMap, BTreeSet};

use boatswain_api::{Blocker, ObjectRef, Reason};
use boatswain_runtime::{ApiError, ApiResultExt};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client,
    api::{DeleteParams, EvictParams, Preconditions},
    core::Status,
};

use super::plan::Eviction;
use crate::wording::some_of;

/// Evictions under way at once for one Node. Each takes a connection.
const CONCURRENCY: usize = 16;

/// Tries every eviction, even if some fail, and returns what refused them.
pub(super) async fn evict_all(client: &Client, evictions: &[Eviction]) -> Result<Vec<Blocker>, ApiError> {
    let attempts: Vec<_> = evictions.iter().map(|eviction| evict(client, eviction)).collect();
    let outcomes: Vec<_> = stream::iter(attempts).buffer_unordered(CONCURRENCY).collect().await;
    let refusals: Vec<_> = outcomes.into_iter().collect::<Result<_, _>>()?;
    Ok(blockers(&refusals.into_iter().flatten().collect()))
}

async fn evict(client: &Client, eviction: &Eviction) -> Result<Option<(ObjectRef, Status)>, ApiError> {
    let Eviction { pod, uid, grace_seconds } = eviction;
    let options = DeleteParams {
        grace_period_seconds: *grace_seconds,
        preconditions: Some(Preconditions { uid: Some(uid.clone()), resource_version: None }),
        ..DeleteParams::default()
    };
    let params = EvictParams { delete_options: Some(options), ..EvictParams::default() };
    let pods = Api::<Pod>::namespaced(client.clone(), pod.namespace.as_deref().unwrap_or_default());
    match pods.evict(&pod.name, &params).await {
        // The pod is gone or replaced, or a write raced this one; the next pass sees which.
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(None),
        Err(kube::Error::Api(status)) => Ok(Some((pod.clone(), *status))),
        outcome => outcome.map(|_| None).during(|| format!("evict {pod}")),
    }
}

/// One blocker for each PodDisruptionBudget, then one for each pod that was refused otherwise.
fn blockers(refusals: &BTreeMap<ObjectRef, Status>) -> Vec<Blocker> {
    let mut pods_by_budget: BTreeMap<ObjectRef, BTreeSet<&ObjectRef>> = BTreeMap::new();
    let mut others = Vec::new();
    for (pod, status) in refusals {
        match budget_name(status) {
            Some(name) => {
                let namespace = pod.namespace.as_deref().unwrap_or_default();
                let budget = ObjectRef::namespaced("PodDisruptionBudget", namespace, name);
                pods_by_budget.entry(budget).or_default().insert(pod);
            }
            None => others.push(failed(pod, status)),
        }
    }
    pods_by_budget.into_iter().map(|(budget, pods)| protected(budget, &pods)).chain(others).collect()
}

/// The API server names the budget only inside a sentence.
fn budget_name(status: &Status) -> Option<&str> {
    let cause = status.details.as_ref()?.causes.iter().find(|cause| cause.reason == "DisruptionBudget")?;
    cause.message.strip_prefix("The disruption budget ")?.split_whitespace().next()
}

fn protected(budget: ObjectRef, pods: &BTreeSet<&ObjectRef>) -> Blocker {
    let message = format!("{budget} does not allow the eviction of {}.", some_of(pods));
    let remedy = format!(
        "Bring up more healthy replicas on other Nodes, or loosen the budget: `kubectl -n {} edit pdb {}`.",
        budget.namespace.as_deref().unwrap_or_default(),
        budget.name
    );
    Blocker::new(Reason::PodDisruptionBudget, budget, message, remedy)
}

fn failed(pod: &ObjectRef, status: &Status) -> Blocker {
    let cause = if status.message.is_empty() { &status.reason } else { &status.message };
    Blocker::new(
        Reason::EvictionFailed,
        pod.clone(),
        format!("The eviction of {pod} was answered with {}: {}.", status.code, cause.trim_end_matches('.')),
        format!(
            "Remove that cause, or if the pod may go regardless, run `kubectl -n {} delete pod {}`.",
            pod.namespace.as_deref().unwrap_or_default(),
            pod.name
        ),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(name: &str) -> ObjectRef {
        ObjectRef::namespaced("Pod", "shop", name)
    }

    fn by_budget(rest: &str) -> Status {
        let cause =
            json!({ "reason": "DisruptionBudget", "message": format!("The disruption budget {rest}") });
        serde_json::from_value(json!({ "code": 429, "details": { "causes": [cause] } })).unwrap()
    }

    #[test]
    fn pods_behind_one_budget_share_a_blocker_that_names_them_and_it() {
        let refusals = [
            (pod("web-2"), by_budget("web needs 2 healthy pods and has 1 currently")),
            (pod("web-1"), by_budget("web is still being processed by the server.")),
        ];
        let blockers = blockers(&refusals.into());
        assert_eq!(blockers.len(), 1);
        assert_eq!(blockers[0].object, ObjectRef::namespaced("PodDisruptionBudget", "shop", "web"));
        assert_eq!(
            blockers[0].message,
            "PodDisruptionBudget/shop/web does not allow the eviction of Pod/shop/web-1, Pod/shop/web-2."
        );
    }

    #[test]
    fn any_other_refusal_is_quoted() {
        let refusal = Status::failure("a webhook said no.", "").with_code(429);
        let blockers = blockers(&[(pod("db"), refusal)].into());
        assert_eq!(blockers[0].reason, Reason::EvictionFailed);
        assert_eq!(
            blockers[0].message,
            "The eviction of Pod/shop/db was answered with 429: a webhook said no."
        );
    }
}
