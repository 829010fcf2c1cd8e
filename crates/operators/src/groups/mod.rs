//! Keeps each OperatorGroup's status, its list of provided APIs, and its roles.

mod selections;
mod targets;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use boatswain_api::{
    Blocker, ObjectRef, Reason,
    operators::{
        OperatorGroup, Report,
        names::{COPY_ANNOTATION, PROVIDED_APIS_ANNOTATION},
    },
    releases::stored_time,
    set_condition,
};
use boatswain_runtime::{ApiError, ApiResultExt, Next, key_of};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::ResourceExt;

pub(crate) use self::selections::Selections;
pub use self::targets::Targets;
use crate::{
    context::Context,
    family::has_charge,
    layout::group_roles,
    naming::{annotation, of_key},
    objects::{Done, Owner, Writer},
};

const SEVERAL: &str = "MultipleOperatorGroup";
const RETRY: Duration = Duration::from_secs(5);

/// The group's targets, or what is wrong with it; absent until its selector has been asked.
pub(crate) fn targets(context: &Context, group: &OperatorGroup) -> Option<Result<Targets, String>> {
    match Targets::of_spec(&group.spec) {
        Err(problem) => Some(Err(problem)),
        Ok(Ok(targets)) => Some(Ok(targets)),
        Ok(Err(labels)) => context
            .selections
            .namespaces(&key_of(group), &labels)
            .map(|names| names.map(Targets::Only).map_err(|cause| format!("spec.selector: {cause}"))),
    }
}

/// The namespaces that get copies of its members; absent until they are known.
pub(crate) fn copied_to(
    context: &Context,
    group: &OperatorGroup,
    targets: &Targets,
) -> Option<BTreeSet<String>> {
    let mut names = match targets {
        _ if annotation(group, COPY_ANNOTATION) != "true" => BTreeSet::new(),
        Targets::All => context.selections.namespaces(&key_of(group), "")?.unwrap_or_default(),
        Targets::Only(names) => names.clone(),
    };
    names.remove(&group.namespace().unwrap_or_default());
    Some(names)
}

pub(crate) async fn reconcile(context: Arc<Context>, key: String) -> Result<Next, ApiError> {
    let subject = of_key("OperatorGroup", &key);
    let (namespace, owner) = (subject.namespace.clone().unwrap_or_default(), Owner::of(&subject));
    let Some(mut group) = context.groups.get(&key) else {
        context.selections.stop(&key);
        context.runtime.forget(&subject);
        return clear_away(&context, &subject, &owner).await.map(|()| Next::OnChange);
    };
    let Some(targets) = targets(&context, &group) else { return Ok(Next::OnChange) };
    if !matches!(Targets::of_spec(&group.spec), Ok(Err(_))) && annotation(&*group, COPY_ANNOTATION) != "true"
    {
        context.selections.stop(&key);
    }
    let members = context.csvs_in(&namespace);
    let members = members.iter().filter(|csv| has_charge(csv));
    let provided: BTreeSet<String> = members.flat_map(|csv| csv.spec.owned().map(|api| api.api())).collect();

    let (mut report, mut next) = (Report::default(), Next::OnChange);
    for step in group_roles(&owner, &provided) {
        if let Done::Blocked(blocker, _) = Writer::new(&context, &owner).ensure(&step).await {
            report.blockers.push(blocker);
            next = Next::After(RETRY);
        }
    }
    let (mut status, now) = (group.status.clone().unwrap_or_default(), Timestamp::now());
    status.namespaces = targets.as_ref().map(Targets::names).unwrap_or_default();
    status.service_account_ref =
        Some(group.spec.service_account_name.clone()).filter(|name| !name.is_empty()).map(|name| {
            let (api_version, kind) = (Some("v1".to_owned()), Some("ServiceAccount".to_owned()));
            ObjectReference {
                api_version,
                kind,
                name: Some(name),
                namespace: Some(namespace.clone()),
                ..Default::default()
            }
        });
    if let Err(problem) = targets {
        report.blockers.push(Blocker::new(
            Reason::InvalidSpec,
            subject.clone(),
            format!("{subject}, field {problem}."),
            "Correct it.",
        ));
    }
    let is_alone = context.groups.within(&namespace).len() == 1;
    status.conditions.retain(|condition| condition.type_ != SEVERAL || !is_alone);
    if !is_alone {
        let message = format!(
            "The namespace {namespace} has several OperatorGroups, so its operators are not installed."
        );
        set_condition(&mut status.conditions, SEVERAL, true, "MultipleOperatorGroupsFound", &message, now);
        report.blockers.push(Blocker::new(
            Reason::OperatorGroupUnusable,
            subject,
            message,
            "Delete all but one.",
        ));
    }
    if group.status.as_ref() != Some(&status) {
        status.last_updated = Some(stored_time(now));
    }
    let listed = (!provided.is_empty()).then(|| Vec::from_iter(provided).join(","));
    let more =
        Vec::from_iter((!group.spec.static_provided_apis).then_some((PROVIDED_APIS_ANNOTATION, listed)));
    context.warn(&*group, &report);
    context.publish((&context.groups, &mut group), status, &report, more).await.map(|()| next)
}

/// A group has no finalizer, so its roles are found by the watch on them.
async fn clear_away(context: &Context, group: &ObjectRef, owner: &Owner) -> Result<(), ApiError> {
    let spare: Vec<_> = context.sight.owned_by(owner).into_iter().filter(|object| object.is_ours).collect();
    if spare.is_empty() {
        return Ok(());
    }
    let found = context.api::<OperatorGroup>(&owner.namespace).get_metadata_opt(&group.name).await;
    if found.during(|| format!("read {group}"))?.is_none() {
        for object in spare {
            Writer::new(context, owner).delete(&object).await?;
        }
    }
    Ok(())
}
