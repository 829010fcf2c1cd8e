//! How far a Subscription has come, for whoever waits on it.

use std::sync::Arc;

use boatswain_api::{
    Blocker, Reason,
    operators::{ClusterServiceVersion as Csv, CsvPhase, InstallPlan, PlanPhase, Report, Subscription},
};
use kube::ResourceExt;

use crate::family::Family;

/// A Subscription, with its namespace's versions and its latest plan.
pub struct Progress {
    subscription: Arc<Subscription>,
    csvs: Vec<Arc<Csv>>,
    plan: Option<Arc<InstallPlan>>,
}

impl Progress {
    /// `plans` may be those of any namespaces.
    pub(crate) fn of(
        subscription: Arc<Subscription>,
        csvs: Vec<Arc<Csv>>,
        plans: &[Arc<InstallPlan>],
    ) -> Self {
        let uid =
            subscription.status.as_ref().and_then(|status| status.install_plan_ref.as_ref()?.uid.clone());
        Self { plan: plans.iter().find(|plan| plan.uid() == uid).cloned(), subscription, csvs }
    }

    /// Whether a controller has answered the Subscription as it is now.
    pub fn is_answered(&self) -> bool {
        self.subscription.is_answered()
    }

    /// Its own latest version.
    pub fn head(&self) -> Option<&Arc<Csv>> {
        Family(&self.csvs).head_of(&self.subscription)
    }

    /// Its plan, if that waits for a person.
    fn unapproved(&self) -> Option<&Arc<InstallPlan>> {
        self.plan.as_ref().filter(|plan| !plan.spec.approved)
    }

    /// Its own latest version, and the dependencies that came with that.
    pub fn concerned(&self) -> impl Iterator<Item = &Arc<Csv>> {
        let is_planned = |csv: &Csv| {
            self.plan.iter().any(|plan| plan.spec.cluster_service_version_names.contains(&csv.name_any()))
        };
        let own = self.head().and_then(|head| head.uid());
        Family(&self.csvs).heads().into_iter().filter(move |csv| is_planned(csv) || csv.uid() == own)
    }

    /// All that holds it, its plan or those versions back.
    pub fn blockers(&self) -> Vec<Blocker> {
        let objects =
            [&self.subscription.metadata].into_iter().chain(self.plan.iter().map(|plan| &plan.metadata));
        let all =
            objects.chain(self.concerned().map(|csv| &csv.metadata)).flat_map(|it| Report::of(it).blockers);
        all.filter(|blocker| blocker.reason != Reason::ApprovalRequired || self.unapproved().is_some())
            .collect()
    }

    /// Whether it has ended in trouble, once it has ended.
    pub fn end(&self) -> Option<bool> {
        let status = self.subscription.status.as_ref().filter(|_| self.subscription.is_answered())?;
        let own = Report::of(&self.subscription.metadata).blockers;
        // These end by themselves, or as soon as an image or the API server is there.
        if own.iter().any(|it| {
            !matches!(
                it.reason,
                Reason::ApplyFailed
                    | Reason::BundleUnavailable
                    | Reason::CatalogUnavailable
                    | Reason::CatalogPending
                    | Reason::HandoverPending
            )
        }) {
            return Some(true);
        }
        if self.unapproved().is_some() {
            return Some(self.head().is_some_and(|head| head.phase() == CsvPhase::Failed));
        }
        let head = self.head().filter(|head| {
            !self.subscription.rejected().contains(&&*head.name_any())
                && head.name_any() == status.current_csv
        })?;
        let is_moving = status.state == "UpgradePending";
        if self.concerned().any(|csv| csv.phase() == CsvPhase::Failed)
            && !is_moving
            && self.plan.as_ref().is_none_or(|it| it.phase() != PlanPhase::Installing)
        {
            return Some(true);
        }
        let is_alone = self.csvs.iter().all(|csv| {
            csv.uid() == head.uid()
                || csv.spec.replaces != head.name_any() && csv.name_any() != head.spec.replaces
        });
        (status.state == "AtLatestKnown"
            && is_alone
            && own.is_empty()
            && self.concerned().all(|csv| csv.phase() == CsvPhase::Succeeded))
        .then_some(false)
    }
}

#[cfg(test)]
mod tests {
    use boatswain_api::{
        ObjectRef,
        operators::names::{ANSWERED_ANNOTATION, REPORT_ANNOTATION},
    };
    use serde_json::json;

    use super::*;

    fn end_at(reason: Reason) -> Option<bool> {
        let spec = json!({"name": "a", "source": "test", "sourceNamespace": "olm"});
        let mut subscription: Subscription =
            serde_json::from_value(json!({"metadata": {"name": "a"}, "spec": spec, "status": {}})).unwrap();
        let report =
            Report::blocked([Blocker::new(reason, ObjectRef::cluster("Namespace", "ops"), "m", "r")]);
        let answer = subscription.question();
        subscription.annotations_mut().extend([
            (ANSWERED_ANNOTATION.to_owned(), answer),
            (REPORT_ANNOTATION.to_owned(), report.annotation().unwrap()),
        ]);
        Progress::of(Arc::new(subscription), Vec::new(), &[]).end()
    }

    #[test]
    fn a_refusal_ends_the_wait_but_a_failing_api_server_does_not() {
        assert_eq!(end_at(Reason::ApiRefused), Some(true));
        assert_eq!(end_at(Reason::ApplyFailed), None);
    }
}
