//! Carries out one InstallPlan: a Subscription for each new dependency, and a ClusterServiceVersion for each pick.

use std::sync::Arc;

use boatswain_api::{
    Blocker, ObjectRef,
    operators::{
        ClusterServiceVersion as Csv, InstallPlan, Pick, PlanRecord, Report, Subscription, SubscriptionSpec,
        names::{
            BUNDLE_ANNOTATION, COPIED_LABEL, CSV_FINALIZER, GROUP, MADE_BY_ANNOTATION, MANAGED_LABEL,
            MANAGER, REPLACES_ANNOTATION,
        },
    },
    text::error_chain,
};
use boatswain_catalog::Bundle;
use boatswain_manifests::json;
use boatswain_runtime::{ApiError, ApiResultExt, Severity, with_warnings};
use jiff::Timestamp;
use kube::{
    Api, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, PostParams},
};
use serde::Deserialize;
use serde_json::json;

use super::{
    Situation,
    plans::{self, Course},
};
use crate::{
    Targets, bundles,
    context::{Context, reason_for},
    groups,
    naming::component_label,
    objects::CSV,
};

/// A plan of ours, and what it is still good for.
pub(super) struct Planned {
    pub(super) plan: Arc<InstallPlan>,
    pub(super) record: PlanRecord,
    pub(super) course: Course,
    /// The bundles that are at hand, by their picks' positions.
    pub(super) bundles: Vec<Option<Bundle>>,
}

impl Planned {
    /// Returns whether something was refused, and is to be tried again.
    pub(super) async fn advance(
        &mut self,
        context: &Context,
        situation: &Situation,
        is_paused: bool,
    ) -> Result<bool, ApiError> {
        let (namespace, mut failure) = (&situation.namespace, None);
        let mut status = self.plan.status.clone().unwrap_or_default();
        if let Course::Open(unmade) = self.course.clone() {
            let lacks_steps = status.plan.is_empty();
            for (position, pick) in self.record.picks.clone().iter().enumerate() {
                let is_due =
                    unmade.contains(pick) && self.plan.spec.approved && !is_paused && failure.is_none();
                if !is_due && !lacks_steps {
                    continue;
                }
                let at_hand = self.bundles.get_mut(position).and_then(Option::take);
                let Some(bundle) = (match at_hand {
                    Some(bundle) => Some(bundle),
                    None => bundles::load(context.runtime.client(), namespace, &pick.bundle).await?,
                }) else {
                    self.course =
                        Course::Void(format!("The stored bundle of {} has been deleted.", pick.csv));
                    break;
                };
                if is_due {
                    failure = self.make(context, situation, pick, &bundle).await?;
                }
                if lacks_steps {
                    let targets = context
                        .groups
                        .within(namespace)
                        .first()
                        .and_then(|group| groups::targets(context, group)?.ok());
                    status.plan.extend(plans::steps(
                        pick,
                        &bundle,
                        namespace,
                        &targets.unwrap_or_else(|| Targets::of([&**namespace])),
                    ));
                }
            }
        }
        let csvs = Vec::from_iter(
            self.record.picks.iter().map(|pick| context.csvs.get(&format!("{namespace}/{}", pick.csv))),
        );
        let status = plans::conclude(
            &self.plan,
            status,
            (&self.record, &self.course),
            &csvs,
            failure.as_ref(),
            Timestamp::now(),
        );
        let is_waiting = !self.plan.spec.approved && matches!(self.course, Course::Open(_));
        let report = Report::blocked(
            failure
                .clone()
                .into_iter()
                .chain(is_waiting.then(|| plans::awaiting_approval(&self.plan, situation))),
        );
        context.warn(&*self.plan, &report);
        context
            .publish((&context.plans, &mut self.plan), status, &report, Vec::new())
            .await
            .map(|()| failure.is_some())
    }

    /// The Subscription comes first: only a missing ClusterServiceVersion says that a pick is not done.
    async fn make(
        &self,
        context: &Context,
        situation: &Situation,
        pick: &Pick,
        bundle: &Bundle,
    ) -> Result<Option<Blocker>, ApiError> {
        let (namespace, params) =
            (&situation.namespace, PostParams { field_manager: Some(MANAGER.to_owned()), dry_run: false });
        let made = async {
            if !context
                .subscriptions
                .within(namespace)
                .iter()
                .any(|subscription| subscription.spec.name == pick.package)
            {
                let created = context.api(namespace).create(&params, &subscription(pick, namespace)).await;
                context.subscriptions.wrote(
                    created.during(|| format!("create Subscription/{namespace}/{}", pick.subscription))?,
                );
            }
            let api = Api::<DynamicObject>::namespaced_with(
                context.runtime.client(),
                namespace,
                &ApiResource::erase::<Csv>(&()),
            );
            // A copy of an operator elsewhere must not keep this one out.
            if let Some(copy) =
                context.csvs.get(&format!("{namespace}/{}", pick.csv)).filter(|csv| csv.is_copy())
            {
                boatswain_runtime::delete_exactly(
                    &context.api::<Csv>(namespace),
                    &pick.csv,
                    &copy.uid().unwrap_or_default(),
                )
                .await?;
            }
            let wanted = DynamicObject::deserialize(self.csv(pick, bundle, namespace))
                .map_err(kube::Error::SerdeError);
            let created = async { api.create(&params, &wanted?).await };
            let created = created.await.during(|| format!("create {CSV}/{namespace}/{}", pick.csv))?;
            created.try_parse().into_iter().for_each(|csv| drop(context.csvs.wrote(csv)));
            Ok::<(), ApiError>(())
        };
        let (made, warnings) = with_warnings(made).await;
        if !warnings.is_empty() {
            let message = format!("While creating {CSV}/{}: {}", pick.csv, warnings.join("; "));
            context.runtime.event(
                self.plan.object_ref(&()),
                Severity::Warning,
                "AppliedWithWarnings",
                &message,
            );
        }
        match made {
            Err(error) if error.is_refusal() || context.counted.is_lasting(namespace) => {
                let (object, remedy) = (
                    ObjectRef::namespaced(CSV, namespace, &pick.csv),
                    "Remove what is in the way, or use another version of the operator. It is tried again.",
                );
                Ok(Some(Blocker::new(
                    reason_for(&error),
                    object,
                    format!("{} is not installed: {}.", pick.csv, error_chain(&error)),
                    remedy,
                )))
            }
            made => made.map(|()| None),
        }
    }

    fn csv(&self, pick: &Pick, bundle: &Bundle, namespace: &str) -> serde_json::Value {
        let mut csv = bundle.manifest.value();
        // A bundle has no say in what we record, nor in who owns its ClusterServiceVersion.
        for field in ["annotations", "labels"] {
            let held = csv.pointer_mut(&format!("/metadata/{field}")).and_then(|it| it.as_object_mut());
            held.into_iter().for_each(|all| {
                all.retain(|key, _| !key.starts_with("boatswain.dev/") && key != COPIED_LABEL)
            });
        }
        json::take(&mut csv, "/metadata", "ownerReferences");
        json::take(&mut csv, "/spec", "replaces");
        json::put(&mut csv, &["apiVersion"], format!("{GROUP}/v1alpha1").into());
        json::put(&mut csv, &["metadata", "namespace"], namespace.into());
        json::put(&mut csv, &["metadata", "finalizers"], json!([CSV_FINALIZER]));
        json::put(&mut csv, &["metadata", "labels", MANAGED_LABEL], "true".into());
        json::put(&mut csv, &["metadata", "labels", &component_label(&pick.package, namespace)], "".into());
        for (path, value) in [
            (&["spec", "replaces"][..], &pick.replaces),
            (&["metadata", "annotations", REPLACES_ANNOTATION], &pick.replaces_uid),
            (&["metadata", "annotations", BUNDLE_ANNOTATION], &pick.bundle),
            (&["metadata", "annotations", MADE_BY_ANNOTATION], &self.plan.name_any()),
        ] {
            if !value.is_empty() {
                json::put(&mut csv, path, value.as_str().into());
            }
        }
        csv
    }
}

fn subscription(pick: &Pick, namespace: &str) -> Subscription {
    let spec = SubscriptionSpec {
        name: pick.package.clone(),
        source: pick.catalog.clone(),
        source_namespace: pick.catalog_namespace.clone(),
        channel: pick.channel.clone(),
        starting_csv: pick.csv.clone(),
        install_plan_approval: "Automatic".to_owned(),
        config: None,
    };
    let mut subscription = Subscription::new(&pick.subscription, spec);
    subscription.labels_mut().extend([
        (MANAGED_LABEL.to_owned(), "true".to_owned()),
        (component_label(&pick.package, namespace), String::new()),
    ]);
    subscription
}
