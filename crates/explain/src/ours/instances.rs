//! Findings about the `windows-instances` ConfigMaps. The controller's own planner gives them, afresh.

use std::collections::BTreeMap;

use boatswain_api::{Blocker, ObjectRef, Reason, names, windows};
use boatswain_instances::{Observation, Trouble};
use boatswain_nodes::pause::paused;
use boatswain_runtime::Upstream;
use kube::ResourceExt;

use crate::{
    Finding,
    snapshot::{Access, Snapshot},
};

/// What holds back the entries, their Hosts' removal and their Nodes.
pub(super) struct Troubles(Vec<Trouble>);

impl Troubles {
    pub(super) fn of(snapshot: &Snapshot) -> Self {
        if !snapshot.has_boatswain() {
            return Self(Vec::new());
        }
        let seen = Observation {
            maps: snapshot.instances.objects.iter().collect(),
            hosts: snapshot.hosts.objects.iter().collect(),
            malformed_hosts: snapshot.hosts.malformed.iter().map(|host| &host.metadata).collect(),
            nodes: snapshot.nodes.objects.iter().collect(),
            profiles: snapshot.profiles.objects.iter().collect(),
            cluster_paused: snapshot.budget.get(names::BUDGET_CONFIG_MAP).and_then(paused),
            upstream: snapshot.upstream.get(windows::OPERATOR).and_then(Upstream::running),
        };
        let mut troubles = boatswain_instances::troubles(&seen);
        // The others follow from an entry's or a Host's absence, which only a full reading can show.
        if snapshot.instances.access != Access::Listed
            || !snapshot.instances.malformed.is_empty()
            || snapshot.hosts.access == Access::Unread
        {
            troubles.retain(|trouble| {
                matches!(trouble.blocker.reason, Reason::InstanceInvalid | Reason::UpstreamRunning)
            });
        }
        Self(troubles)
    }

    pub(super) fn holding(&self, subject: &ObjectRef) -> Vec<Blocker> {
        let held = self.0.iter().filter(|trouble| trouble.subject == *subject);
        held.map(|trouble| trouble.blocker.clone()).collect()
    }

    pub(super) fn waiting_on(&self, object: &ObjectRef) -> Vec<Blocker> {
        let blockers = self.0.iter().map(|trouble| &trouble.blocker);
        blockers.filter(|blocker| blocker.object == *object).cloned().collect()
    }

    /// One for each ConfigMap that exists, or whose Hosts stay although it is gone.
    pub(super) fn map_findings(&self, snapshot: &Snapshot) -> Vec<Finding> {
        let troubled = self
            .0
            .iter()
            .map(|trouble| trouble.subject.clone())
            .filter(|subject| subject.kind == "ConfigMap");
        let mut states: BTreeMap<ObjectRef, &str> = troubled.map(|subject| (subject, "Absent")).collect();
        states.extend(snapshot.instances.objects.iter().map(|map| (ObjectRef::of(map), "Present")));
        states.iter().map(|(map, state)| Finding::new(map, state).blocked_by(self.holding(map))).collect()
    }
}

/// Whether anything was read that comes from such a ConfigMap.
pub(super) fn are_in_use(snapshot: &Snapshot) -> bool {
    !snapshot.instances.objects.is_empty()
        || snapshot.hosts.objects.iter().any(is_listed)
        || snapshot.nodes.objects.iter().any(|node| node.labels().contains_key(windows::LISTED_LABEL))
}

pub(super) fn is_listed(host: &boatswain_api::Host) -> bool {
    host.spec.source.as_ref().is_some_and(|source| source.name == windows::INSTANCES)
}
