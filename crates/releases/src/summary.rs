//! What `release info` and `release diff` tell.

use std::collections::{BTreeMap, BTreeSet};

use boatswain_api::releases::Release;
use boatswain_manifests::{ObjectId, diff};
use serde::Serialize;

use crate::{
    Payload,
    change::{Intent, PlannedChange},
    order::place,
    selection::{Context, Role, Step, select},
};

/// A release at a glance.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// Its version, image and channels.
    #[serde(flatten)]
    pub release: Release,
    /// The digest of its manifest; absent for a folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// The versions that it says it can follow.
    pub previous: Vec<String>,
    /// How many objects it has, for all profiles and feature sets.
    pub objects: usize,
    /// The run level, name and number of objects of each component, in order.
    pub components: Vec<Component>,
    /// Pull specs by name.
    pub images: BTreeMap<String, String>,
    /// The templates that cannot be rendered, and are skipped.
    pub unrendered: Vec<String>,
}

/// The files that share a run level and a component.
#[derive(Debug, Serialize)]
pub struct Component {
    /// Empty for files that are not named by the rule.
    pub level: String,
    /// The component, or else the file.
    pub name: String,
    /// How many objects they hold.
    pub objects: usize,
}

impl Payload {
    /// This release at a glance.
    pub fn summary(&self, digest: Option<String>) -> Summary {
        let places = self.objects.iter().map(|object| &*object.manifest.origin);
        let places: Vec<(&str, &str)> = places.map(|file| place(file).unwrap_or(("", file))).collect();
        let components = places.chunk_by(PartialEq::eq).filter_map(|chunk| {
            chunk.first().map(|(level, name)| Component {
                level: (*level).into(),
                name: (*name).into(),
                objects: chunk.len(),
            })
        });
        Summary {
            release: self.release.clone(),
            digest,
            previous: self.previous.clone(),
            objects: self.objects.len(),
            components: components.collect(),
            images: self.images.clone(),
            unrendered: self.unrendered.clone(),
        }
    }
}

/// How the objects of `after` differ from those of `before`, for a cluster with this feature set and every capability.
pub fn compare(before: &Payload, after: &Payload, feature_set: &str) -> Vec<PlannedChange> {
    let objects = |payload: &Payload| -> BTreeMap<ObjectId, Step> {
        let steps = select(payload, &Context::plain(&payload.profile, feature_set)).steps.into_iter();
        steps.filter(|step| step.role != Role::Delete).map(|step| (step.manifest.id.clone(), step)).collect()
    };
    let (before, after) = (objects(before), objects(after));
    let change = |id: &ObjectId| {
        let (old, new) = (before.get(id), after.get(id));
        let (intent, differences) = match (old, new) {
            (Some(old), Some(new)) => (Intent::Change, diff(&old.manifest.value(), &new.manifest.value())),
            (None, _) => (Intent::Create, Vec::new()),
            (_, None) => (Intent::Delete, Vec::new()),
        };
        let file = Some(new.or(old)?.manifest.origin.clone());
        let is_same = intent == Intent::Change && differences.is_empty();
        (!is_same).then(|| PlannedChange { file, differences, ..PlannedChange::new(id, intent) })
    };
    before.keys().chain(after.keys()).collect::<BTreeSet<_>>().into_iter().filter_map(change).collect()
}
