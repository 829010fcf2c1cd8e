//! Why a workload lacks pods: they are refused, or they are not ready.

use std::collections::{BTreeMap, HashMap};

use boatswain_api::{ObjectRef, Reason};
use boatswain_manifests::json::Lookup;
use serde_json::Value;

use super::{condition, control_plane, is_deleted, kubectl, lacking, look_at, sentence, services, told};
use crate::{
    causes::Link,
    index::{Index, beside, owner_of},
    phrases::{between, missing_object},
    wording::counted,
};

const KINDS: [&str; 6] =
    ["Deployment", "ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job"];

pub(super) fn links(index: &Index<'_>) -> Vec<Link> {
    // A dump may have the pods alone.
    let of_pods = index.unready.keys().filter(|name| KINDS.contains(&&*name.kind));
    let mut workloads = BTreeMap::from_iter(of_pods.map(|name| (name, &Value::Null)));
    workloads.extend(KINDS.into_iter().flat_map(|kind| index.all(kind)));
    let mut latest_runs = HashMap::<ObjectRef, &str>::new();
    for (schedule, job) in index.all("Job").filter_map(|(name, job)| Some((owner_of(name, job)?, job))) {
        let latest = latest_runs.entry(schedule).or_default();
        *latest = (*latest).max(job.text("/metadata/creationTimestamp"));
    }
    let one = |(name, workload): (&ObjectRef, &Value)| {
        let owner = owner_of(name, workload);
        let is_superseded = match owner.as_ref().map(|owner| (&*owner.kind, owner)) {
            Some(("CronJob", schedule)) => {
                latest_runs.get(schedule) != Some(&workload.text("/metadata/creationTimestamp"))
            }
            Some(("Deployment", _)) => true,
            _ => name.kind == "ReplicaSet" && workload.is_null(),
        };
        if is_deleted(workload) || is_superseded && index.target != Some(name) {
            return None;
        }
        if name.kind == "Job" { job(index, name, workload) } else { replicated(index, name, workload) }
    };
    workloads.into_iter().filter_map(one).collect()
}

fn unready_pods(index: &Index<'_>, name: &ObjectRef, with_failed: bool) -> Vec<ObjectRef> {
    let pods = index.unready.get(name).into_iter().flatten().filter(|(_, pod)| with_failed || !pod.is_over);
    pods.map(|(pod, _)| (*pod).clone()).collect()
}

fn replicated(index: &Index<'_>, name: &ObjectRef, workload: &Value) -> Option<Link> {
    let count =
        |field: &str| workload.get("status").and_then(|status| status.get(field)?.as_i64()).unwrap_or(0);
    let (wanted, made, ready) = match name.kind.as_str() {
        "DaemonSet" => {
            (count("desiredNumberScheduled"), count("currentNumberScheduled"), count("numberReady"))
        }
        _ => (workload.number("/spec/replicas").unwrap_or(1), count("replicas"), count("readyReplicas")),
    };
    let refused = condition(workload, "ReplicaFailure", "True")
        .map(told)
        .or_else(|| last_refusal(index, name, workload).filter(|_| made < wanted));
    if let Some(cause) = refused {
        return Some(refusal(index, name, cause));
    }
    let (pods, overdue) = (unready_pods(index, name, false), condition(workload, "Progressing", "False"));
    if pods.is_empty() && ready >= wanted && overdue.is_none() {
        return None;
    }
    let message = match (workload.is_null(), ready < wanted) {
        (false, true) => {
            format!("It has {ready} of {} ready.", counted(usize::try_from(wanted).unwrap_or(0), "pod"))
        }
        _ if pods.is_empty() => "Its rollout does not finish.".to_owned(),
        _ => format!("It waits for {}.", counted(pods.len(), "pod")),
    };
    let link = Link::new(name, Reason::RolloutIncomplete, message, look_at(name))
        .with_evidence(overdue.map(|overdue| format!("{name}: {}", told(overdue))))
        .suspecting(control_plane::leases(index, "kube-controller-manager").filter(|_| made < wanted));
    Some(link.suspecting(pods).under_way_if(overdue.is_none()))
}

fn last_refusal<'a>(index: &Index<'a>, name: &ObjectRef, workload: &Value) -> Option<&'a str> {
    let event = index.events(name, workload.text("/metadata/uid")).into_iter().next()?;
    (event.reason == "FailedCreate").then_some(&event.message)
}

fn job(index: &Index<'_>, name: &ObjectRef, job: &Value) -> Option<Link> {
    if let Some(failure) = condition(job, "Failed", "True") {
        let remedy =
            format!("Mend the cause, and make the Job anew. `{}` clears this.", kubectl("delete", name));
        let link = Link::new(
            name,
            Reason::WorkloadFailed,
            sentence(format!("It has failed: {}", told(failure))),
            remedy,
        );
        return Some(link.suspecting(unready_pods(index, name, true)));
    }
    if condition(job, "Complete", "True").or(condition(job, "Suspended", "True")).is_some() {
        return None;
    }
    let refused = last_refusal(index, name, job).filter(|_| job.number("/status/active").unwrap_or(0) == 0);
    Some(refused.map(|cause| refusal(index, name, cause)).unwrap_or_else(|| {
        let link = Link::new(name, Reason::RolloutIncomplete, "It has not finished.", look_at(name));
        link.suspecting(unready_pods(index, name, false)).under_way_if(true)
    }))
}

/// The API server does not take a workload's pods.
fn refusal(index: &Index<'_>, name: &ObjectRef, whole: &str) -> Link {
    let cause = whole.split_once("is forbidden: ").map_or(whole, |(_, cause)| cause);
    let quota = between(cause, "exceeded quota: ", ",").or_else(|| between(cause, "failed quota: ", ":"));
    if let Some(quota) = quota.map(|quota| beside(name, "ResourceQuota", quota)) {
        let remedy =
            format!("Raise it, with `{}`, or have the pods ask for what it allows.", kubectl("edit", &quota));
        let message = sentence(format!("The quota allows no pod of {name}: {cause}"));
        return Link::new(name, Reason::QuotaExceeded, message, remedy).like(&quota).blaming(quota);
    }
    if let Some(missing) = missing_object(cause, name.namespace.as_deref().unwrap_or_default()) {
        return lacking(name, missing).with_evidence([format!("API server: {cause}")]);
    }
    let message = sentence(format!("Its pods are refused: {cause}"));
    match between(cause, "failed calling webhook \"", "\"") {
        Some(webhook) => {
            let configurations = services::configurations_with(index, webhook);
            let remedy = configurations
                .first()
                .map_or("Mend the webhook's server.".to_owned(), services::webhook_remedy);
            let link = Link::new(name, Reason::WebhookUnavailable, message, remedy).like(webhook);
            link.blaming(configurations.first().unwrap_or(name).clone()).suspecting(configurations)
        }
        None => Link::new(
            name,
            Reason::AdmissionRefused,
            message,
            format!("Make them meet that rule: `{}`.", kubectl("edit", name)),
        ),
    }
}
