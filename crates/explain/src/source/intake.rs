//! Objects as they come in, cut down to what the rules read.

use std::collections::{BTreeMap, HashMap};

use boatswain_api::ObjectRef;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::Coverage;
use crate::{event::Event, kinds::Kind, logs::Digest, pod::Pod};

/// What no rule looks at, and takes most of the room.
const BULK: [&str; 13] = [
    "managedFields",
    "template",
    "providerSpec",
    "description",
    "icon",
    "customresourcedefinitions",
    "volumes",
    "tolerations",
    "securityContext",
    "plan",
    "availableUpdates",
    "conditionalUpdates",
    "kubectl.kubernetes.io/last-applied-configuration",
];
/// The kinds that only the snapshot's typed listings hold.
const TYPED_ONLY: [&str; 8] = [
    "Node",
    "Lease",
    "CertificateSigningRequest",
    "Host",
    "HostProfile",
    "CloudAccount",
    "ClusterNetwork",
    "HostSubnet",
];

/// An object without its bulk.
pub(crate) fn trimmed(json: &str) -> Option<Value> {
    fn trim(json: &str, depth: usize) -> Option<Value> {
        if depth == 0 || !json.starts_with('{') {
            return serde_json::from_str(json).ok();
        }
        let fields: BTreeMap<String, &RawValue> = serde_json::from_str(json).ok()?;
        let kept = fields.into_iter().filter(|(key, _)| !BULK.contains(&key.as_str()));
        let deeper = |key: &str| {
            if ["metadata", "spec", "status", "annotations"].contains(&key) { depth - 1 } else { 0 }
        };
        kept.map(|(key, field)| trim(field.get(), deeper(&key)).map(|field| (key, field))).collect()
    }
    trim(json, 3)
}

/// One object, made ready on any thread.
pub(crate) enum Parsed {
    Pod(ObjectRef, Box<Pod>),
    Event(Box<Event>),
    /// With its text, which typed listings parse, and what the rules read.
    Object(ObjectRef, String, Option<Value>),
    /// It bears on nothing, but shows that this kind was listed in this namespace.
    Other(ObjectRef),
    /// It is of a kind that is read, and does not parse.
    Broken(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Head {
    pub(super) kind: Option<String>,
    pub(super) api_version: Option<String>,
    metadata: Option<Identity>,
}

#[derive(Deserialize)]
struct Identity {
    name: Option<String>,
    namespace: Option<String>,
}

impl Head {
    pub(super) fn object(self, kind: &str) -> Option<ObjectRef> {
        let Identity { name, namespace } = self.metadata?;
        let namespace = match Kind::named(kind) {
            Some(kind) => kind.is_namespaced.then(|| namespace.unwrap_or_else(|| "default".to_owned())),
            None => namespace,
        };
        Some(ObjectRef { kind: kind.to_owned(), namespace, name: name? })
    }
}

impl Parsed {
    pub(crate) fn of(kind: &str, json: &str, now: Timestamp) -> Self {
        let parsed = match kind {
            "Pod" => Pod::of_json(json).map(|(name, pod)| Self::Pod(name, Box::new(pod))),
            "Event" => Event::of_json(json, now).map(|event| Self::Event(Box::new(event))),
            _ => serde_json::from_str::<Head>(json).ok().and_then(|head| head.object(kind)).map(|name| {
                let value = if TYPED_ONLY.contains(&kind) { None } else { trimmed(json) };
                let is_copy =
                    value.as_ref().is_some_and(|it| it.pointer("/metadata/labels/olm.copiedFrom").is_some());
                let is_typed = crate::snapshot::is_typed(&name);
                if is_copy || !is_typed && ["ConfigMap", "Lease"].contains(&kind) {
                    return Self::Other(name);
                }
                Self::Object(name, if is_typed { json.to_owned() } else { String::new() }, value)
            }),
        };
        parsed.unwrap_or_else(|| Self::Broken(json.to_owned()))
    }

    /// Its kind and its namespace.
    pub(super) fn place(&self) -> Option<(&str, &str)> {
        match self {
            Self::Pod(name, _) | Self::Object(name, ..) | Self::Other(name) => {
                Some((&name.kind, name.namespace.as_deref().unwrap_or_default()))
            }
            Self::Event(_) => Some(("Event", "")),
            Self::Broken(_) => None,
        }
    }
}

#[derive(Default)]
pub(crate) struct Intake {
    /// Absent for a dump that does not say when it was taken.
    pub(crate) now: Option<Timestamp>,
    pub(crate) is_dump: bool,
    pub(crate) coverage: Coverage,
    pub(crate) pods: BTreeMap<ObjectRef, Pod>,
    pub(crate) events: Vec<Event>,
    pub(crate) objects: BTreeMap<ObjectRef, Value>,
    /// By kind.
    pub(crate) texts: HashMap<String, BTreeMap<ObjectRef, String>>,
    pub(crate) broken: Vec<String>,
    pub(crate) loose_logs: Vec<(String, Digest)>,
    /// What could not be read, each in a sentence.
    pub(crate) problems: Vec<String>,
}

impl Intake {
    /// Of two copies of an object, the later counts.
    pub(crate) fn add(&mut self, parsed: Parsed) {
        match parsed {
            Parsed::Pod(name, pod) => drop(self.pods.insert(name, *pod)),
            Parsed::Event(event) => self.events.push(*event),
            Parsed::Object(name, text, value) => {
                if !text.is_empty() {
                    self.texts.entry(name.kind.clone()).or_default().insert(name.clone(), text);
                }
                self.objects.extend(value.map(|value| (name, value)));
            }
            Parsed::Other(_) => {}
            Parsed::Broken(json) => self.broken.push(json),
        }
    }
}
