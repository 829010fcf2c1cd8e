//! What an InstallPlan is still good for, and the status that says so. No I/O happens here.

use std::sync::Arc;

use boatswain_api::{
    Blocker, ObjectRef, Reason,
    operators::{
        Approval, ClusterServiceVersion as Csv, CsvPhase, InstallPlan, InstallPlanSpec, InstallPlanStatus,
        Pick, PlanPhase, PlanRecord, Report, Step, StepResource,
        names::{GROUP, PLAN_ANNOTATION},
    },
    releases::{StatusCondition, stored_time},
};
use boatswain_catalog::{
    Bundle,
    resolve::{Move, Resolution},
};
use boatswain_runtime::key_of;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Resource, ResourceExt};

use super::Situation;
use crate::{
    Targets,
    family::is_applied,
    layout::{Inputs, lay_out},
    naming::{as_name, component_label, digest},
    objects::CSV,
};

const INSTALLED: &str = "Installed";
const SUPERSEDED: &str = "Superseded";

/// What a plan is still good for.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Course {
    /// It has ended.
    Closed,
    /// Events have overtaken it, as this sentence says.
    Void(String),
    /// These of its ClusterServiceVersions have yet to be made.
    Open(Vec<Pick>),
}

pub(super) fn is_closed(plan: &InstallPlan) -> bool {
    let mut conditions = plan.status.iter().flat_map(|status| &status.conditions);
    plan.phase() == PlanPhase::Complete || conditions.any(|condition| condition.reason == SUPERSEDED)
}

pub(super) fn course(
    plan: &InstallPlan,
    record: &PlanRecord,
    situation: &Situation,
    sets: &[Resolution],
) -> Course {
    if is_closed(plan) {
        return Course::Closed;
    }
    let mut unmade = Vec::new();
    for pick in &record.picks {
        let subscription = situation.subscription(&pick.subscription);
        let head = situation.head(&pick.package);
        if subscription.is_some_and(|subscription| subscription.rejected().contains(&&*pick.csv)) {
            return Course::Void(format!("{} has been rejected.", pick.csv));
        } else if head.is_some_and(|head| head.name_any() == pick.csv) {
            continue;
        } else if !pick.subscription_uid.is_empty()
            && subscription.and_then(|it| it.uid()).as_ref() != Some(&pick.subscription_uid)
        {
            return Course::Void(format!("The Subscription {} is gone.", pick.subscription));
        } else if head.and_then(|head| head.uid()).unwrap_or_default() != pick.replaces_uid {
            return Course::Void(format!("What is installed of {} has changed.", pick.package));
        }
        unmade.push(pick.clone());
    }
    // What a person has approved, or what is begun, goes ahead whatever the catalog says by now, unless it is refused.
    let is_refused = plan.phase() == PlanPhase::Failed && !unmade.is_empty();
    let is_settled = !is_refused
        && (unmade.len() < record.picks.len()
            || plan.spec.approved && plan.spec.approval == Approval::Manual);
    let is_unknown = |pick: &Pick| {
        situation.source(&pick.catalog_namespace, &pick.catalog).is_some_and(|it| it.served.is_none())
    };
    let is_wanted = |set: &Resolution| {
        set.moves.len() == unmade.len()
            && unmade.iter().all(|pick| set.moves.iter().any(|each| is_pick_of(situation, pick, each)))
            && approval(situation, set) == plan.spec.approval
    };
    let is_blind =
        situation.sources.iter().any(|source| source.is_awaited) || record.picks.iter().any(is_unknown);
    if is_settled || is_blind || sets.iter().any(is_wanted) {
        Course::Open(unmade)
    } else {
        Course::Void("The Subscriptions now resolve to something else.".to_owned())
    }
}

/// Whether `pick` was made of the same bundle of the same catalog.
pub(crate) fn is_pick_of(situation: &Situation, pick: &Pick, each: &Move) -> bool {
    let catalog = situation.served().nth(each.catalog).map(|served| key_of(&*served.source));
    pick.offer == each.offer.fingerprint()
        && catalog == Some(format!("{}/{}", pick.catalog_namespace, pick.catalog))
}

/// A plan is manual if a Subscription that it moves is. One that brings back a lost dependency goes by the whole set.
pub(super) fn approval(situation: &Situation, set: &Resolution) -> Approval {
    let mut concerned: Vec<&String> = set.moves.iter().filter_map(|each| each.wish.as_ref()).collect();
    let is_needed = |dependency: &Move| {
        let offered = [(*dependency.offer).clone()];
        set.moves.iter().any(|other| other.offer.unmet_needs(&offered) < other.offer.unmet_needs(&[]))
    };
    if concerned.is_empty() || set.moves.iter().any(|each| each.wish.is_none() && !is_needed(each)) {
        concerned.extend(set.wishes.keys());
    }
    let is_manual = |name: &&String| {
        situation.subscription(name).is_some_and(|it| it.spec.install_plan_approval == "Manual")
    };
    if concerned.iter().any(is_manual) { Approval::Manual } else { Approval::Automatic }
}

/// One move, whose bundle is stored under `digest`.
pub(crate) fn pick(situation: &Situation, each: &Move, bundle: &Bundle, digest: String) -> Pick {
    let source = situation.served().nth(each.catalog).map(|served| &served.source);
    let (catalog, catalog_namespace) =
        source.map(|it| (it.name_any(), it.namespace().unwrap_or_default())).unwrap_or_default();
    let (package, head) = (each.offer.package.clone(), situation.head(&each.offer.package));
    let generated = || as_name(&format!("{package}-{}-{catalog}-{catalog_namespace}", each.channel));
    Pick {
        csv: bundle.csv.name_any(),
        version: each.offer.version.to_string(),
        channel: each.channel.clone(),
        subscription: each.wish.clone().unwrap_or_else(generated),
        subscription_uid: each
            .wish
            .as_ref()
            .and_then(|name| situation.subscription(name)?.uid())
            .unwrap_or_default(),
        replaces: head.map(|head| head.name_any()).unwrap_or_default(),
        replaces_uid: head.and_then(|head| head.uid()).unwrap_or_default(),
        offer: each.offer.fingerprint(),
        bundle: digest,
        package,
        catalog,
        catalog_namespace,
    }
}

/// Its name follows from its content and its generation, so making it twice makes one.
pub(super) fn draft(
    situation: &Situation,
    set: &Resolution,
    record: &PlanRecord,
    generation: i64,
) -> InstallPlan {
    let approval = approval(situation, set);
    let spec = InstallPlanSpec {
        cluster_service_version_names: record.picks.iter().rev().map(|pick| pick.csv.clone()).collect(),
        // Whoever asks for a rollback has decided.
        approved: approval == Approval::Automatic || set.moves.iter().all(|each| each.is_rollback),
        approval,
        generation,
        ..InstallPlanSpec::default()
    };
    let mut plan = InstallPlan::new(
        &format!("install-{}", digest(&[&record.annotation(), &generation.to_string()], 5)),
        spec,
    );
    let owners = set.wishes.keys().filter_map(|name| situation.subscription(name)?.owner_ref(&()));
    plan.metadata.owner_references =
        Some(owners.map(|it| OwnerReference { block_owner_deletion: Some(false), ..it }).collect());
    plan.metadata.labels = Some(
        record
            .picks
            .iter()
            .map(|it| (component_label(&it.package, &situation.namespace), String::new()))
            .collect(),
    );
    plan.annotations_mut().insert(PLAN_ANNOTATION.to_owned(), record.annotation());
    plan
}

/// The objects that `pick` brings and asks for.
pub(super) fn steps(pick: &Pick, bundle: &Bundle, namespace: &str, targets: &Targets) -> Vec<Step> {
    let step = |api_version: &str, kind: &str, name: &str, optional| {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let (source_name, source_namespace) = (pick.catalog.clone(), pick.catalog_namespace.clone());
        let resource = StepResource {
            group: group.into(),
            version: version.into(),
            kind: kind.into(),
            name: name.into(),
            source_name,
            source_namespace,
        };
        Step { resolving: pick.csv.clone(), status: "Unknown".to_owned(), optional, resource }
    };
    let mut csv = bundle.csv.clone();
    csv.metadata.namespace = Some(namespace.to_owned());
    let laid = lay_out(&Inputs::new(&csv, "", targets.clone()), Some(bundle)).unwrap_or_default();
    let laid = laid.iter().filter(|it| {
        (it.is_asked_for || it.manifest.id.is_crd()) && ["", namespace].contains(&&*it.manifest.id.namespace)
    });
    let laid = laid.map(|it| {
        step(
            &it.manifest.api_version,
            &it.manifest.id.kind,
            &it.manifest.id.name,
            Bundle::is_optional(&it.manifest),
        )
    });
    [step(&format!("{GROUP}/v1alpha1"), CSV, &pick.csv, false)].into_iter().chain(laid).collect()
}

/// `status` has the steps. `failure` is why a ClusterServiceVersion could not be made.
pub(super) fn conclude(
    plan: &InstallPlan,
    mut status: InstallPlanStatus,
    (record, course): (&PlanRecord, &Course),
    csvs: &[Option<Arc<Csv>>],
    failure: Option<&Blocker>,
    now: Timestamp,
) -> InstallPlanStatus {
    status.catalog_sources = record.picks.iter().map(|pick| pick.catalog.clone()).collect();
    status.catalog_sources.dedup();
    for csv in csvs.iter().flatten().filter(|csv| is_applied(csv)) {
        let skipped = Report::of(csv.meta()).skipped;
        for Step { status, resource, .. } in
            status.plan.iter_mut().filter(|step| step.resolving == csv.name_any())
        {
            let is_skipped = skipped.contains(&format!("{}/{}", resource.kind, resource.name));
            *status = if is_skipped { "NotCreated" } else { "Created" }.to_owned();
        }
    }
    let failed = csvs.iter().flatten().find(|csv| csv.phase() == CsvPhase::Failed && !is_applied(csv));
    let failure =
        failure.map(|it| it.message.clone()).or_else(|| Some(failed?.status.as_ref()?.message.clone()));
    let (phase, reason, message) = match (course, failure) {
        (Course::Void(sentence), _) => (PlanPhase::Failed, SUPERSEDED, sentence.clone()),
        _ if !plan.spec.approved => (PlanPhase::RequiresApproval, "", String::new()),
        _ if csvs.iter().all(|csv| csv.as_deref().is_some_and(is_applied)) => {
            (PlanPhase::Complete, "", String::new())
        }
        (_, Some(message)) => (PlanPhase::Failed, "InstallComponentFailed", message),
        _ => (PlanPhase::Installing, "", String::new()),
    };
    if plan.spec.approved {
        status.start_time.get_or_insert(stored_time(now));
    }
    match phase {
        PlanPhase::Complete | PlanPhase::Failed => {
            StatusCondition::set(
                &mut status.conditions,
                INSTALLED,
                Some(phase == PlanPhase::Complete),
                (reason, &message),
                now,
            );
        }
        _ => status.conditions.clear(),
    }
    InstallPlanStatus { phase, message, ..status }
}

pub(super) fn awaiting_approval(plan: &InstallPlan, situation: &Situation) -> Blocker {
    let subject = ObjectRef::of(plan);
    let message = format!(
        "The plan {} for {} waits for approval.",
        subject.name,
        plan.spec.cluster_service_version_names.join(", ")
    );
    let owners = plan.owner_references().iter().filter_map(|owner| situation.subscription(&owner.name));
    let owner = owners.max_by_key(|subscription| subscription.spec.install_plan_approval == "Manual");
    let (namespace, package) =
        (&situation.namespace, owner.map_or("", |subscription| &subscription.spec.name));
    let remedy = format!(
        "See it with `boatswain operator plan -n {namespace} {package}`, and then run `boatswain operator approve -n {namespace} {package}`."
    );
    Blocker::new(Reason::ApprovalRequired, subject, message, remedy)
}
