//! Catalogs, Subscriptions, plans and ClusterServiceVersions, as the Operator Lifecycle Manager leaves them.

use boatswain_api::{ObjectRef, Reason};
use boatswain_manifests::json::Lookup;
use serde_json::Value;

use super::{condition, kubectl, lacking, look_at, sentence, told, word};
use crate::{
    causes::Link,
    index::{Index, beside},
    kinds::CSV,
    ours,
};

pub(super) fn links(index: &Index<'_>) -> Vec<Link> {
    if ours::runs_operators(index.snapshot) {
        return Vec::new();
    }
    type Rule = fn(&Index<'_>, &ObjectRef, &Value) -> Option<Link>;
    let rules: [(&str, Rule); 4] =
        [("CatalogSource", catalog), ("Subscription", subscription), ("InstallPlan", plan), (CSV, csv)];
    rules
        .into_iter()
        .flat_map(|(kind, rule)| index.all(kind).filter_map(move |(name, object)| rule(index, name, object)))
        .collect()
}

fn catalog(index: &Index<'_>, name: &ObjectRef, source: &Value) -> Option<Link> {
    let state = Some(source.text("/status/connectionState/lastObservedState"))
        .filter(|state| !["READY", "IDLE"].contains(state))?;
    let cause = Some(source.text("/status/message")).filter(|it| !it.is_empty()).unwrap_or(state);
    let pods = index.pods_in(name.namespace.as_deref()?, &name.name).into_iter().map(|(pod, _)| pod.clone());
    let remedy = format!(
        "Check its image and its pod. `{}` frees the Subscriptions that wait on it.",
        kubectl("delete", name)
    );
    let link =
        Link::new(name, Reason::CatalogUnavailable, sentence(format!("It is not served: {cause}")), remedy);
    Some(link.suspecting(pods).under_way_if(["", "CONNECTING"].contains(&cause)))
}

fn subscription(index: &Index<'_>, name: &ObjectRef, subscription: &Value) -> Option<Link> {
    let source = ObjectRef::namespaced(
        "CatalogSource",
        subscription.text("/spec/sourceNamespace"),
        subscription.text("/spec/source"),
    );
    if let Some(failure) = condition(subscription, "ResolutionFailed", "True") {
        let cause = told(failure);
        if index.lacks(&source) {
            return Some(lacking(name, source).with_evidence([format!("ResolutionFailed: {cause}")]));
        }
        let is_named =
            |catalog: &&ObjectRef| **catalog == source || crate::phrases::mentions(cause, &catalog.name);
        let remedy = format!(
            "Compare `kubectl describe packagemanifest {}` with `{}`.",
            word(subscription.text("/spec/name")),
            kubectl("edit", name)
        );
        let link = Link::new(name, Reason::ResolutionFailed, sentence(cause), remedy);
        return Some(
            link.suspecting(index.all("CatalogSource").map(|(catalog, _)| catalog).filter(is_named).cloned()),
        );
    }
    let unpacking = || {
        let pods = index.pods_in(source.namespace.as_deref().unwrap_or_default(), "").into_iter();
        pods.filter(|(_, pod)| {
            !pod.is_over && pod.labels.contains_key("operatorframework.io/bundle-unpack-ref")
        })
        .map(|(pod, _)| pod.clone())
    };
    if let Some(failure) = condition(subscription, "BundleUnpackFailed", "True") {
        let remedy = "Check that the nodes can pull the bundle's image. Then delete its Job and ConfigMap beside the catalog, and subscribe anew.";
        return Some(
            Link::new(name, Reason::BundleUnavailable, sentence(told(failure)), remedy)
                .suspecting(unpacking()),
        );
    }
    let wanted = subscription.text("/status/currentCSV");
    let awaited = [
        beside(name, CSV, wanted),
        beside(name, "InstallPlan", subscription.text("/status/installPlanRef/name")),
    ];
    let message = format!("It waits for {}.", if wanted.is_empty() { "its bundle" } else { wanted });
    let link = Link::new(name, Reason::RolloutIncomplete, message, look_at(name))
        .under_way_if(true)
        .suspecting(awaited);
    Some(if condition(subscription, "BundleUnpacking", "True").is_some() {
        link.suspecting(unpacking())
    } else {
        link
    })
}

/// Old plans stay, so only one that a Subscription waits for counts.
fn plan(_: &Index<'_>, name: &ObjectRef, plan: &Value) -> Option<Link> {
    let link = match plan.text("/status/phase") {
        "RequiresApproval" => {
            let remedy = format!(
                r#"Run `{} --type=merge -p '{{"spec":{{"approved":true}}}}'`."#,
                kubectl("patch", name)
            );
            Link::new(name, Reason::ApprovalRequired, "It waits for a person's approval.", remedy)
        }
        "Installing" => {
            let cause = told(condition(plan, "Installed", "False")?);
            let reason = if cause.contains("operator group") {
                Reason::OperatorGroupUnusable
            } else {
                Reason::ApplyFailed
            };
            let remedy = "Remove that cause. The namespace needs exactly one OperatorGroup, which `kubectl get operatorgroups` shows.";
            Link::new(name, reason, sentence(format!("It cannot be installed: {cause}")), remedy)
        }
        "Failed" => {
            let cause = condition(plan, "Installed", "False").map_or(plan.text("/status/message"), told);
            let remedy =
                format!("Remove that cause, and run `{}` to have it planned anew.", kubectl("delete", name));
            Link::new(name, Reason::ApplyFailed, sentence(format!("It has failed: {cause}")), remedy)
        }
        _ => return None,
    };
    Some(link.harmless_if(true))
}

fn csv(index: &Index<'_>, name: &ObjectRef, csv: &Value) -> Option<Link> {
    let (phase, cause) = (csv.text("/status/phase"), csv.get("status").map_or("", told));
    let message = sentence(format!("It is {phase}: {cause}"));
    let is_new = index.is_recent(csv.text("/status/lastTransitionTime"));
    Some(match csv.text("/status/reason") {
        _ if ["", "Succeeded", "Replacing", "Deleting"].contains(&phase) => return None,
        reason if reason.contains("OperatorGroup") => {
            let remedy = format!(
                "Keep one that suits the operator: `kubectl -n {} get operatorgroups`.",
                word(name.namespace.as_deref()?)
            );
            Link::new(name, Reason::OperatorGroupUnusable, message, remedy)
        }
        "RequirementsNotMet" => {
            let unmet =
                csv.items("/status/requirementStatus").iter().filter(|it| it.text("/status") != "Present");
            let unmet = unmet.map(|it| format!("{} {}: {}", it.text("/kind"), it.text("/name"), told(it)));
            let remedy = format!("Add what `{}` lists as not present.", kubectl("describe", name));
            Link::new(name, Reason::RequirementsNotMet, message, remedy)
                .with_evidence(unmet)
                .under_way_if(is_new)
        }
        "OwnerConflict" => {
            Link::new(name, Reason::OwnerConflict, message, "Remove one of the two operators.")
        }
        _ => {
            let deployments = csv
                .items("/spec/install/spec/deployments")
                .iter()
                .map(|it| beside(name, "Deployment", it.text("/name")));
            Link::new(name, Reason::RolloutIncomplete, message, look_at(name))
                .suspecting(deployments)
                .under_way_if(phase != "Failed")
        }
    })
}
