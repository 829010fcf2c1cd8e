//! How the ClusterServiceVersions of one namespace follow each other, and which of them has charge of their objects.

use std::sync::Arc;

use boatswain_api::operators::{
    ClusterServiceVersion as Csv, CsvPhase, Subscription,
    names::{PROPERTIES_ANNOTATION, REPLACES_ANNOTATION},
};
use boatswain_catalog::Offer;
use boatswain_manifests::json::Lookup;
use kube::ResourceExt;
use serde_json::Value;

use crate::naming::annotation;

/// How many changes of phase or reason a status keeps.
pub(crate) const HISTORY: usize = 20;
/// The reasons for `Failed` of a version that has applied all that it could.
const UNWELL: [&str; 3] = ["InstallCheckFailed", "ComponentUnhealthy", "APIServiceResourceIssue"];
/// Those of one that has begun to.
const INTERRUPTED: [&str; 2] = ["InstallComponentFailed", "RequirementsNotMet"];
/// Those that the version itself, and not its surroundings, is to blame for.
const FLAWED: [&str; 6] = [
    "InstallComponentFailed",
    "InvalidInstallStrategy",
    "InvalidWebhookDescription",
    "InvalidInstallModes",
    "OwnerConflict",
    "CRDValidation",
];

/// The ClusterServiceVersions of one namespace, without copies.
#[derive(Clone, Copy)]
pub(crate) struct Family<'a>(pub(crate) &'a [Arc<Csv>]);

impl<'a> Family<'a> {
    /// After a rollback two of them name each other, and only the UID tells which is the later.
    fn predecessor(self, csv: &Csv) -> Option<&'a Arc<Csv>> {
        let uid = annotation(csv, REPLACES_ANNOTATION);
        let is_meant = |other: &&Arc<Csv>| uid.is_empty() || other.metadata.uid.as_deref() == Some(uid);
        self.0.iter().find(|other| other.metadata.name.as_ref() == Some(&csv.spec.replaces)).filter(is_meant)
    }

    /// Those that `csv` replaces, the nearest first. One in a circle has none.
    pub(crate) fn ancestors(self, csv: &Csv) -> Vec<&'a Arc<Csv>> {
        let line = std::iter::successors(self.predecessor(csv), |older| self.predecessor(older));
        let line: Vec<_> = line.take(self.0.len()).collect();
        if line.len() == self.0.len() { Vec::new() } else { line }
    }

    pub(crate) fn descendants(self, csv: &Csv) -> Vec<&'a Arc<Csv>> {
        let follows =
            |other: &&Arc<Csv>| self.ancestors(other).iter().any(|it| it.metadata.name == csv.metadata.name);
        self.0.iter().filter(follows).collect()
    }

    /// Those that nothing replaces.
    pub(crate) fn heads(self) -> Vec<&'a Arc<Csv>> {
        let replaced = Vec::from_iter(self.0.iter().filter_map(|csv| self.ancestors(csv).first().copied()));
        self.0.iter().filter(|csv| !replaced.iter().any(|older| Arc::ptr_eq(older, csv))).collect()
    }

    /// The latest version of what `subscription` follows.
    pub(crate) fn head_of(self, subscription: &Subscription) -> Option<&'a Arc<Csv>> {
        let heads = self.heads().into_iter().filter(|csv| belongs_to(csv, subscription));
        heads.max_by_key(|csv| csv.creation_timestamp())
    }

    /// All that are of this package or that its `subscription` follows, in the order in which to delete them: the
    /// oldest first, or it would take its objects back.
    pub(crate) fn versions_of(self, name: &str, subscription: Option<&Subscription>) -> Vec<Arc<Csv>> {
        let followed = subscription.and_then(|subscription| self.head_of(subscription));
        let line = Vec::from_iter(
            followed.into_iter().flat_map(|head| [head].into_iter().chain(self.ancestors(head))),
        );
        let mut own =
            Vec::from_iter(self.0.iter().filter(|csv| package(csv) == name || line.contains(csv)).cloned());
        own.sort_by_key(|csv| self.ancestors(csv).len());
        own
    }
}

/// Whether it has begun to apply its objects, and has not given them up.
pub(crate) fn has_charge(csv: &Csv) -> bool {
    let has_begun = csv.phase() == CsvPhase::InstallReady || is_failed_for(csv, &INTERRUPTED);
    (has_begun || is_applied(csv)) && csv.metadata.deletion_timestamp.is_none()
}

/// Whether all that comes before its pods has been applied.
pub(crate) fn is_applied(csv: &Csv) -> bool {
    matches!(csv.phase(), CsvPhase::Installing | CsvPhase::Succeeded) || is_failed_for(csv, &UNWELL)
}

/// Whether the next version may fare better.
pub(crate) fn is_bad(csv: &Csv) -> bool {
    is_failed_for(csv, &UNWELL) || is_failed_for(csv, &FLAWED)
}

/// A history that is full may have lost the phase.
pub(crate) fn has_been(csv: &Csv, phase: CsvPhase) -> bool {
    csv.status.as_ref().is_some_and(|status| {
        status.conditions.len() >= HISTORY || status.conditions.iter().any(|it| it.phase == phase)
    })
}

fn is_failed_for(csv: &Csv, reasons: &[&str]) -> bool {
    csv.phase() == CsvPhase::Failed && reasons.contains(&csv.reason())
}

/// The properties that its bundle had.
pub(crate) fn properties(csv: &Csv) -> Vec<Value> {
    let listed = serde_json::from_str::<Value>(annotation(csv, PROPERTIES_ANNOTATION));
    listed.unwrap_or_default().items("/properties").to_vec()
}

/// Its package. One that was applied by hand has only its name to tell by.
pub(crate) fn package(csv: &Csv) -> String {
    let named = properties(csv).into_iter().find(|property| property.text("/type") == "olm.package");
    named.map(|property| property.text("/value/packageName").to_owned()).unwrap_or_else(|| {
        let name = csv.name_any();
        name.split_once('.').map_or(name.clone(), |(stem, _)| stem.to_owned())
    })
}

/// Those of `beside` that need one of `leaving`, and have nothing else that would do.
pub(crate) fn dependents<'a>(beside: &'a [Arc<Csv>], leaving: &[Arc<Csv>]) -> Vec<&'a Arc<Csv>> {
    let offer = |csv: &Arc<Csv>| Offer::of_csv(&csv.name_any(), &package(csv), &csv.spec, &properties(csv));
    let staying = Vec::from_iter(beside.iter().filter(|csv| !leaving.iter().any(|it| it.uid() == csv.uid())));
    let (before, after) =
        (Vec::from_iter(beside.iter().map(offer)), Vec::from_iter(staying.iter().copied().map(offer)));
    staying
        .into_iter()
        .filter(|csv| offer(csv).unmet_needs(&after) > offer(csv).unmet_needs(&before))
        .collect()
}

pub(crate) fn belongs_to(csv: &Csv, subscription: &Subscription) -> bool {
    let is_recorded = subscription
        .status
        .as_ref()
        .is_some_and(|status| Some(&status.installed_csv) == csv.metadata.name.as_ref());
    package(csv) == subscription.spec.name || is_recorded && annotation(csv, PROPERTIES_ANNOTATION).is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::csv;

    fn lines(all: &[Csv]) -> Vec<String> {
        let all = Vec::from_iter(all.iter().cloned().map(Arc::new));
        let line = |head: &Arc<Csv>| {
            [head].into_iter().chain(Family(&all).ancestors(head)).map(|it| it.name_any()).collect()
        };
        Family(&all).heads().into_iter().map(line).collect()
    }

    #[test]
    fn a_line_runs_from_the_latest_back_and_a_circle_is_none() {
        assert_eq!(lines(&[csv("1", ""), csv("2", "1"), csv("3", "2"), csv("b", "gone")]), ["321", "b"]);
        assert_eq!(lines(&[csv("1", "2"), csv("2", "1"), csv("3", "3")]), ["1", "2", "3"]);
    }

    #[test]
    fn a_version_that_is_gone_back_to_is_the_later_one() {
        let (mut again, mut bad) = (csv("1", "2"), csv("2", "1"));
        again.annotations_mut().insert(REPLACES_ANNOTATION.into(), bad.uid().unwrap());
        bad.annotations_mut().insert(REPLACES_ANNOTATION.into(), "the first 1".into());
        assert_eq!(lines(&[again, bad]), ["12"]);
    }
}
