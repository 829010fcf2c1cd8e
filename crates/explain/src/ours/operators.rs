//! Findings about catalogs, Subscriptions and what they install, from the reports that the controller leaves on them.

use boatswain_api::{
    Blocker, ObjectRef, Reason,
    operators::{
        CatalogSource, ClusterServiceVersion as Csv, CsvPhase, InstallPlan, OperatorGroup, Report,
        Subscription,
        names::{ANSWERED_ANNOTATION, REPORT_ANNOTATION},
    },
};
use kube::{Resource, ResourceExt};

use super::{about, installation, is_recent, malformed};
use crate::{
    Finding, WhyError,
    snapshot::{Access, Listing, Snapshot},
};

const COMPONENT: &str = "operators";

/// The Operator Lifecycle Manager may be in charge. A Subscription that it never answered is meant for us.
pub(super) fn are_in_use(snapshot: &Snapshot) -> bool {
    let is_ours =
        |it: &Subscription| it.status.is_none() || it.annotations().contains_key(ANSWERED_ANNOTATION);
    let operators = &snapshot.operators;
    operators.subscriptions.objects.iter().any(is_ours)
        || operators.sources.objects.iter().any(|source| source.status.is_none())
        || operators
            .csvs
            .objects
            .iter()
            .any(|csv| csv.annotations().keys().any(|key| key.starts_with("boatswain.dev/")))
}

pub(super) fn kinds(snapshot: &Snapshot) -> [(String, Access); 3] {
    let operators = &snapshot.operators;
    [super::kind(&operators.sources), super::kind(&operators.subscriptions), super::kind(&operators.csvs)]
}

/// What was skipped or is deprecated is for whoever asks about that object.
pub(super) fn all(snapshot: &Snapshot) -> Vec<Finding> {
    fn each<K: Resource<DynamicType = ()>>(
        listing: &Listing<K>,
        finding: impl Fn(&K) -> Finding,
    ) -> Vec<Finding> {
        let found = listing.objects.iter().map(|object| Finding { notes: Vec::new(), ..finding(object) });
        listing.malformed.iter().map(malformed::<K>).chain(found).collect()
    }
    let operators = &snapshot.operators;
    if !are_in_use(snapshot)
        && !operators.sources.objects.iter().any(|it| it.annotations().contains_key(REPORT_ANNOTATION))
    {
        return Vec::new();
    }
    let subscriptions = each(&operators.subscriptions, |it| subscription(snapshot, it));
    let csvs = each(&operators.csvs, |it| csv(snapshot, it));
    [
        each(&operators.sources, source),
        each(&operators.groups, group),
        subscriptions,
        each(&operators.plans, plan),
        csvs,
    ]
    .concat()
}

pub(super) fn about_one(snapshot: &Snapshot, object: &ObjectRef) -> Result<Vec<Finding>, WhyError> {
    let operators = &snapshot.operators;
    let with = |own: Finding, related: Vec<Finding>| {
        (
            own,
            installation::controller(snapshot, &[COMPONENT])
                .filter(|_| are_in_use(snapshot))
                .into_iter()
                .chain(related)
                .collect(),
        )
    };
    let beside = |other: &dyn Fn(&Csv) -> bool| {
        let csvs = operators.csvs.objects.iter().filter(|it| it.namespace() == object.namespace && other(it));
        Vec::from_iter(csvs.map(|it| csv(snapshot, it)))
    };
    let planned =
        |plan: &InstallPlan| beside(&|it| plan.spec.cluster_service_version_names.contains(&it.name_any()));
    match object.kind.as_str() {
        "CatalogSource" => about(snapshot, &operators.sources, object, |it| with(source(it), Vec::new())),
        "OperatorGroup" => {
            about(snapshot, &operators.groups, object, |it| with(group(it), beside(&|_| true)))
        }
        "InstallPlan" => about(snapshot, &operators.plans, object, |it| with(plan(it), planned(it))),
        "Subscription" => about(snapshot, &operators.subscriptions, object, |it| {
            let (spec, status) = (&it.spec, it.status.clone().unwrap_or_default());
            let is_its = |other: &&CatalogSource| {
                other.name_any() == spec.source && other.namespace().as_ref() == Some(&spec.source_namespace)
            };
            let catalog = operators
                .sources
                .objects
                .iter()
                .filter(is_its)
                .map(|it| Finding { notes: Vec::new(), ..source(it) });
            let latest = operators
                .plans
                .objects
                .iter()
                .find(|plan| status.install_plan_ref.iter().any(|it| it.uid == plan.uid()));
            let is_concerned = |other: &Csv| {
                other.name_any() == status.installed_csv
                    || latest
                        .iter()
                        .any(|it| it.spec.cluster_service_version_names.contains(&other.name_any()))
            };
            with(
                subscription(snapshot, it),
                catalog.chain(latest.map(plan)).chain(beside(&is_concerned)).collect(),
            )
        }),
        _ => about(snapshot, &operators.csvs, object, |it| {
            with(
                csv(snapshot, it),
                beside(&|other| other.spec.replaces == it.name_any() || it.spec.replaces == other.name_any()),
            )
        }),
    }
}

fn reported(object: &impl Resource<DynamicType = ()>, state: &str) -> Finding {
    let report = Report::of(object.meta());
    Finding::new(&ObjectRef::of(object), if state.is_empty() { "Pending" } else { state })
        .noting(report.notes)
        .blocked_by(report.blockers)
}

fn source(source: &CatalogSource) -> Finding {
    let state = source.status.as_ref().and_then(|status| status.connection_state.as_ref());
    reported(
        source,
        state.map_or("", |state| if state.last_observed_state == "READY" { "Served" } else { "Not served" }),
    )
}

fn group(group: &OperatorGroup) -> Finding {
    reported(group, if group.status.is_some() { "Active" } else { "" })
}

fn plan(plan: &InstallPlan) -> Finding {
    reported(plan, &format!("{:?}", plan.phase()))
}

fn subscription(snapshot: &Snapshot, subscription: &Subscription) -> Finding {
    let finding = reported(subscription, subscription.status.as_ref().map_or("", |status| &status.state));
    finding.blocked_by(overdue(snapshot, subscription, "answered it").filter(|_| {
        !subscription.is_answered() && (subscription.status.is_none() || super::runs_operators(snapshot))
    }))
}

fn csv(snapshot: &Snapshot, csv: &Csv) -> Finding {
    let is_deleted = csv.metadata.deletion_timestamp.is_some();
    let finding =
        reported(csv, &if is_deleted { "Being removed".to_owned() } else { format!("{:?}", csv.phase()) });
    let is_unattended = finding.blockers.is_empty()
        && (is_deleted || csv.phase() == CsvPhase::Unknown)
        && !is_recent(csv.metadata.deletion_timestamp.as_ref(), snapshot.now);
    finding.blocked_by(
        overdue(snapshot, csv, if is_deleted { "finished removing it" } else { "answered it" })
            .filter(|_| is_unattended),
    )
}

fn overdue(snapshot: &Snapshot, object: &impl Resource<DynamicType = ()>, action: &str) -> Option<Blocker> {
    let changed = object.managed_fields().iter().filter_map(|entry| entry.time.as_ref()).max();
    let (message, remedy) =
        (format!("No controller has {action}."), installation::overdue_remedy(snapshot, COMPONENT));
    (!is_recent(changed, snapshot.now))
        .then(|| Blocker::new(Reason::StatusOutdated, ObjectRef::of(object), message, remedy))
}
