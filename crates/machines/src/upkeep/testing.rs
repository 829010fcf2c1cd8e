//! Machines and Nodes for the planners' tests.

use std::sync::Arc;

use boatswain_api::{
    Blocker, ObjectRef, Reason,
    machines::{Machine, MachinePhase, MachineStatus, Record, names},
};
use jiff::Timestamp;
use k8s_openapi::{api::core::v1::Node, apimachinery::pkg::apis::meta::v1::Time};
use kube::ResourceExt;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{from_value, json};

use super::Member;

/// The same cases on every run.
pub(crate) fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub(crate) fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

pub(crate) fn lacks_provider(machine: &Machine) -> Option<Blocker> {
    let known = machine.spec.provider_spec.value.as_ref().is_some_and(|spec| spec.text().contains("Known"));
    (!known).then(|| Blocker::new(Reason::ProviderUnsupported, ObjectRef::of(machine), "Unknown.", "None."))
}

/// A worker of the set `workers`, made at second 0, whose Node has been Ready since.
pub(crate) fn running(name: &str) -> Member {
    let owner = json!({ "apiVersion": "v1", "kind": "MachineSet", "name": "workers", "uid": "set", "controller": true });
    let machine = json!({
        "metadata": {
            "name": name, "namespace": "ns", "uid": format!("uid-{name}"), "creationTimestamp": at(0),
            "labels": { "pool": "workers" }, "ownerReferences": [owner],
        },
        "spec": { "providerSpec": { "value": { "kind": "Known" } }, "providerID": format!("test:///{name}") },
        "status": { "phase": "Running", "lastUpdated": at(0), "providerStatus": { "boatswain": { "version": 1 } } },
    });
    Member { machine: Arc::new(from_value(machine).unwrap()), node: None }.joined(0)
}

impl Member {
    pub(crate) fn with(mut self, change: impl FnOnce(&mut Machine)) -> Self {
        change(Arc::make_mut(&mut self.machine));
        self
    }

    pub(crate) fn with_status(self, change: impl FnOnce(&mut MachineStatus)) -> Self {
        self.with(|machine| change(machine.status.get_or_insert_default()))
    }

    pub(crate) fn with_node(mut self, change: impl FnOnce(&mut Node)) -> Self {
        if let Some(node) = &mut self.node {
            change(Arc::make_mut(node));
        }
        self
    }

    fn with_record(self, change: impl FnOnce(&mut Record)) -> Self {
        self.with_status(|s| change(s.provider_status.get_or_insert_default().record.get_or_insert_default()))
    }

    /// With a Node that registered, and became Ready, at `second`.
    pub(crate) fn joined(mut self, second: i64) -> Self {
        let (name, uid) = (self.name().to_owned(), format!("node-{}", self.name()));
        let metadata = json!({ "name": name, "uid": uid, "creationTimestamp": at(second) });
        self.node = Some(Arc::new(from_value(json!({ "metadata": metadata })).unwrap()));
        self.with_status(|status| status.node_ref = from_value(json!({ "name": name, "uid": uid })).unwrap())
            .condition("Ready", "True", second)
    }

    pub(crate) fn condition(self, kind: &str, status: &str, since: i64) -> Self {
        self.with_node(|node| {
            let conditions = node.status.get_or_insert_default().conditions.get_or_insert_default();
            conditions.retain(|condition| condition.type_ != kind);
            let condition = json!({ "type": kind, "status": status, "lastTransitionTime": at(since) });
            conditions.push(from_value(condition).unwrap());
        })
    }

    pub(crate) fn annotated(self, key: &str, value: &str) -> Self {
        self.with(|machine| drop(machine.annotations_mut().insert(key.to_owned(), value.to_owned())))
    }

    pub(crate) fn born(self, second: i64) -> Self {
        self.with(|machine| machine.metadata.creation_timestamp = Some(Time(at(second))))
    }

    pub(crate) fn booting(self) -> Self {
        Self { node: None, ..self }
            .with_status(|status| (status.node_ref, status.phase) = (None, Some(MachinePhase::Provisioned)))
    }

    pub(crate) fn failed(self) -> Self {
        self.with_status(|status| status.phase = Some(MachinePhase::Failed))
    }

    pub(crate) fn gone(self) -> Self {
        self.failed().with_record(|record| record.gone = true)
    }

    pub(crate) fn frozen(self) -> Self {
        self.with_record(|record| record.frozen = true)
    }

    pub(crate) fn deleting(self) -> Self {
        self.with(|machine| machine.metadata.deletion_timestamp = Some(Time(at(0))))
    }

    pub(crate) fn paused(self) -> Self {
        self.annotated(boatswain_api::names::PAUSED_ANNOTATION, "true")
    }

    pub(crate) fn orphan(self) -> Self {
        self.with(|machine| machine.metadata.owner_references = None)
    }

    pub(crate) fn foreign(self) -> Self {
        self.with(|machine| machine.spec.provider_spec.value = Some(json!({ "kind": "Other" }).into()))
    }

    pub(crate) fn of_cluster_api(self) -> Self {
        self.with_status(|status| status.authoritative_api = Some("ClusterAPI".to_owned()))
    }

    pub(crate) fn master(self) -> Self {
        self.with(|machine| drop(machine.labels_mut().insert(names::ROLE_LABEL.into(), "master".into())))
    }

    pub(crate) fn on_master_node(self) -> Self {
        let label = boatswain_api::names::CONTROL_PLANE_LABELS[0];
        self.with_node(|node| drop(node.labels_mut().insert(label.to_owned(), String::new())))
    }
}
