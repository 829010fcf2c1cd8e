//! The objects of a listing, and which belongs to which, as far as messages and names tell.

use std::collections::HashMap;

use boatswain_api::ObjectRef;

use crate::{event::Event, kinds::CSV, phrases::between};

/// The letters of the suffixes that Kubernetes generates.
const SUFFIX_LETTERS: &str = "bcdfghjklmnpqrstvwxz2456789";
/// Pod, ReplicaSet, Deployment and CSV, with a Lease below. Messages could also make a circle.
const MAX_GENERATIONS: usize = 6;

pub(super) struct Object {
    pub(super) name: ObjectRef,
    pub(super) parent: Option<usize>,
    /// For a pod, the position of its Node.
    pub(super) node: Option<usize>,
}

/// The kind, the namespace and the name.
type Key<'a> = (&'a str, &'a str, &'a str);

pub(super) struct Relations {
    pub(super) objects: Vec<Object>,
    /// For each event, its object's position.
    pub(super) subjects: Vec<usize>,
}

impl Relations {
    pub(super) fn of(events: &[Event]) -> Self {
        let (mut positions, mut objects) = (HashMap::<Key<'_>, usize>::new(), Vec::new());
        let mut subjects = Vec::with_capacity(events.len());
        for event in events {
            let subject =
                positions.entry((&event.kind, event.object_namespace(), &event.name)).or_insert_with(|| {
                    objects.push(Object { name: event.object(), parent: None, node: None });
                    objects.len() - 1
                });
            subjects.push(*subject);
        }
        let mut relations = Self { objects, subjects };
        for (position, event) in events.iter().enumerate() {
            relations.learn(position, event, &positions);
        }
        relations.guess(&positions);
        relations
    }

    fn learn(&mut self, position: usize, event: &Event, positions: &HashMap<Key<'_>, usize>) -> Option<()> {
        let (own, message) = (*self.subjects.get(position)?, event.message.as_str());
        let find = |kind, name: Option<&str>| positions.get(&(kind, &*event.namespace, name?)).copied();
        let (child, parent) = match (&*event.kind, event.reason.as_str()) {
            ("Pod", "Scheduled") => {
                let node = positions.get(&("Node", "", message.rsplit(' ').next()?))?;
                self.objects.get_mut(own)?.node = Some(*node);
                return None;
            }
            ("Pod", _) => {
                let node = positions.get(&("Node", "", event.source.strip_prefix("kubelet, ")?))?;
                self.objects.get_mut(own)?.node = Some(*node);
                return None;
            }
            ("CronJob", _) => (find("Job", between(message, " job ", " "))?, own),
            (_, "SuccessfulCreate" | "SuccessfulDelete") => (find("Pod", managed_pod(message))?, own),
            (_, "ScalingReplicaSet") => (find("ReplicaSet", between(message, "replica set ", " "))?, own),
            (_, "LeaderElection") => (own, find("Pod", message.split(['_', ' ']).next())?),
            ("InstallPlan", _) => (own, find(CSV, between(message, "operator \"", "\""))?),
            (CSV, _) => (find("Deployment", between(message, "for deployment ", " "))?, own),
            _ => return None,
        };
        self.objects.get_mut(child)?.parent = Some(parent);
        None
    }

    /// Names tell what no message did.
    fn guess(&mut self, positions: &HashMap<Key<'_>, usize>) {
        let csvs = positions.iter().filter(|((kind, ..), _)| *kind == CSV);
        let mut packages = HashMap::new();
        for ((_, namespace, name), position) in csvs {
            let latest =
                packages.entry((*namespace, name.split('.').next().unwrap_or(name))).or_insert(*position);
            *latest = (*position).max(*latest);
        }
        for Object { name: object, parent, .. } in self.objects.iter_mut().filter(|it| it.parent.is_none()) {
            let (namespace, name) = (object.namespace.as_deref().unwrap_or_default(), object.name.as_str());
            let find = |kind, name: &str| positions.get(&(kind, namespace, name)).copied();
            let stem = name.rsplit_once('-').map_or("", |(stem, _)| stem);
            *parent = match object.kind.as_str() {
                "Pod" => ["ReplicaSet", "DaemonSet", "StatefulSet", "Job", "ReplicationController"]
                    .into_iter()
                    .find_map(|kind| find(kind, stem))
                    .or_else(|| find("Deployment", workload(name))),
                "ReplicaSet" => find("Deployment", stem),
                "Job" => find("CronJob", stem),
                "Machine" => find("MachineSet", stem),
                "Deployment" => std::iter::successors(Some(name), |name| Some(name.rsplit_once('-')?.0))
                    .find_map(|prefix| packages.get(&(namespace, prefix)).copied()),
                _ => None,
            };
        }
    }

    /// `object`, its parent, and so on.
    pub(super) fn lineage(&self, object: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(object), |at| self.objects.get(*at)?.parent).take(MAX_GENERATIONS)
    }
}

/// The pod that a controller says it has made or deleted.
pub(super) fn managed_pod(message: &str) -> Option<&str> {
    between(message, " pod: ", " ").or_else(|| between(message, " Pod ", " "))
}

/// A pod's name without what was generated, which its siblings share.
pub(super) fn workload(pod: &str) -> &str {
    let strip = |name, lengths: std::ops::RangeInclusive<usize>| {
        let (stem, suffix) = str::rsplit_once(name, '-')?;
        (lengths.contains(&suffix.len()) && suffix.chars().all(|c| SUFFIX_LETTERS.contains(c)))
            .then_some(stem)
    };
    strip(pod, 5..=5).map_or(pod, |stem| strip(stem, 6..=10).unwrap_or(stem))
}
