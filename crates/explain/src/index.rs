//! A snapshot, arranged so that no rule has to search it.

use std::collections::{BTreeMap, HashMap};

use boatswain_api::{ObjectRef, machines::Machine};
use boatswain_manifests::json::Lookup;
use boatswain_nodes::approver::concerned_nodes;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Node;
use serde_json::Value;

use crate::{event::Event, logs::Digest, ours, pod::Pod, snapshot::Snapshot};

/// Kubernetes' own components are given this long before their silence counts.
const PATIENCE: SignedDuration = SignedDuration::from_secs(30);
const QUOTED_EVENTS: usize = 2;

pub(crate) type NamedPod<'a> = (&'a ObjectRef, &'a Pod);

pub(crate) struct Index<'a> {
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) target: Option<&'a ObjectRef>,
    pub(crate) nodes: HashMap<&'a str, &'a Node>,
    /// The pods that are neither ready nor done, by their owner and by its Deployment.
    pub(crate) unready: BTreeMap<ObjectRef, Vec<NamedPod<'a>>>,
    by_node: HashMap<&'a str, Vec<NamedPod<'a>>>,
    events: HashMap<ObjectRef, Vec<&'a Event>>,
    /// By each name that its Node has, or may take.
    machines: HashMap<&'a str, Vec<&'a Machine>>,
    hosts: HashMap<&'a str, ObjectRef>,
    open_csrs: HashMap<String, Vec<ObjectRef>>,
}

impl<'a> Index<'a> {
    pub(crate) fn of(snapshot: &'a Snapshot, target: Option<&'a ObjectRef>) -> Self {
        let nodes =
            snapshot.nodes.objects.iter().filter_map(|node| Some((node.metadata.name.as_deref()?, node)));
        let hosts = snapshot
            .hosts
            .objects
            .iter()
            .filter_map(|host| Some((ours::node_name(host)?, ObjectRef::of(host))));
        let mut index = Self {
            snapshot,
            target,
            nodes: nodes.collect(),
            hosts: hosts.collect(),
            unready: BTreeMap::new(),
            by_node: HashMap::new(),
            events: HashMap::new(),
            machines: HashMap::new(),
            open_csrs: HashMap::new(),
        };
        for (name, pod) in snapshot.pods.iter().filter(|(_, pod)| pod.detail.is_some()) {
            for owner in index.owners(name, pod) {
                index.unready.entry(owner).or_default().push((name, pod));
            }
        }
        snapshot
            .pods
            .iter()
            .for_each(|(name, pod)| index.by_node.entry(&pod.node).or_default().push((name, pod)));
        snapshot.events.iter().for_each(|event| index.events.entry(event.object()).or_default().push(event));
        for machine in &snapshot.machines.objects {
            node_names(machine)
                .into_iter()
                .for_each(|name| index.machines.entry(name).or_default().push(machine));
        }
        for csr in snapshot.csrs.objects.iter().filter(|csr| ours::is_open(csr)) {
            for node in concerned_nodes(csr) {
                // A kubelet may put another domain on its Machine's name.
                let names = short_name(&node).map(str::to_owned).into_iter().chain([node]);
                names.for_each(|name| index.open_csrs.entry(name).or_default().push(ObjectRef::of(csr)));
            }
        }
        index
    }

    /// A pod's workload, and above that its Deployment. A dump may lack the ReplicaSet, whose name tells as much.
    pub(crate) fn owners(&self, name: &ObjectRef, pod: &Pod) -> Vec<ObjectRef> {
        let Some((kind, owner)) = pod.owner.as_ref().filter(|(kind, _)| kind != "Node") else {
            return Vec::new();
        };
        let direct = beside(name, kind, owner);
        let by_name = || owner.strip_suffix(pod.labels.get("pod-template-hash")?)?.strip_suffix('-');
        let deployment = match self.snapshot.objects.get(&direct) {
            Some(set) => owner_of(&direct, set).filter(|owner| owner.kind == "Deployment"),
            None => by_name().map(|deployment| beside(name, "Deployment", deployment)),
        };
        [direct].into_iter().chain(deployment).collect()
    }

    pub(crate) fn all(&self, kind: &'a str) -> impl Iterator<Item = (&'a ObjectRef, &'a Value)> + use<'a> {
        self.snapshot.all(kind)
    }

    pub(crate) fn all_in(&self, kind: &str, namespace: &str) -> Vec<ObjectRef> {
        let from =
            self.snapshot.objects.range(ObjectRef::namespaced(kind, namespace, "")..).map(|(name, _)| name);
        from.take_while(|name| name.kind == kind && name.namespace.as_deref() == Some(namespace))
            .cloned()
            .collect()
    }

    /// Those whose names begin with `prefix`.
    pub(crate) fn pods_in(&self, namespace: &str, prefix: &str) -> Vec<NamedPod<'a>> {
        let from = self.snapshot.pods.range(ObjectRef::namespaced("Pod", namespace, prefix)..);
        from.take_while(|(name, _)| {
            name.namespace.as_deref() == Some(namespace) && name.name.starts_with(prefix)
        })
        .collect()
    }

    /// What runs in `namespace`: its workloads, and its pods that have none.
    pub(crate) fn workloads_in(&self, namespace: &str) -> Vec<ObjectRef> {
        let pods =
            self.pods_in(namespace, "").into_iter().filter(|(_, pod)| pod.detail.is_some() && !pod.is_over);
        let mut found = Vec::from_iter(
            pods.map(|(name, pod)| self.owners(name, pod).pop().unwrap_or_else(|| name.clone())),
        );
        found.extend(
            ["Deployment", "DaemonSet", "StatefulSet"]
                .into_iter()
                .flat_map(|kind| self.all_in(kind, namespace)),
        );
        found.sort_unstable();
        found.dedup();
        found
    }

    pub(crate) fn unready_on(&self, node: &str) -> impl Iterator<Item = NamedPod<'a>> {
        self.pods_on(node).filter(|(_, pod)| pod.detail.is_some())
    }

    pub(crate) fn pods_on(&self, node: &str) -> impl Iterator<Item = NamedPod<'a>> {
        self.by_node.get(node).filter(|_| !node.is_empty()).into_iter().flatten().copied()
    }

    /// Whether `object` is known not to exist.
    pub(crate) fn lacks(&self, object: &ObjectRef) -> bool {
        let exists = if object.kind == "Node" {
            self.nodes.contains_key(&*object.name)
        } else {
            self.snapshot.objects.contains_key(object)
        };
        !exists && self.snapshot.coverage.has_all_like(object)
    }

    /// The latest first. Those of an earlier object of that name are left out, if `uid` is given.
    pub(crate) fn events(&self, object: &ObjectRef, uid: &str) -> Vec<&'a Event> {
        let its = self.events.get(object).into_iter().flatten().rev().copied();
        its.filter(|event| uid.is_empty() || event.uid.is_empty() || event.uid == uid).collect()
    }

    /// Its latest warnings, as evidence.
    pub(crate) fn warnings(&self, name: &ObjectRef, object: &Value) -> Vec<String> {
        let warnings =
            self.events(name, object.text("/metadata/uid")).into_iter().filter(|event| event.is_warning());
        warnings.take(QUOTED_EVENTS).map(Event::quoted).collect()
    }

    pub(crate) fn machines_of(&self, node: &str) -> impl Iterator<Item = &'a Machine> {
        self.machines.get(node).into_iter().flatten().copied()
    }

    pub(crate) fn host_of(&self, node: &str) -> Option<ObjectRef> {
        self.hosts.get(node).cloned()
    }

    pub(crate) fn open_csrs_of(&self, node: &str) -> Vec<ObjectRef> {
        self.open_csrs.get(node).cloned().unwrap_or_default()
    }

    /// The logs of these pods, and the files that are nobody's.
    pub(crate) fn logs_of(&self, pods: Vec<NamedPod<'a>>, container: &str) -> Vec<&'a Digest> {
        let logs = &self.snapshot.logs;
        let own = pods.into_iter().filter_map(|(name, _)| logs.of_own(name, container));
        own.chain(logs.loose.iter().map(|(_, log)| log)).collect()
    }

    /// Whether so little time has passed since `time` that work may still be under way.
    pub(crate) fn is_recent(&self, time: &str) -> bool {
        self.is_within(time, PATIENCE)
    }

    pub(crate) fn is_within(&self, time: &str, span: SignedDuration) -> bool {
        time.parse::<Timestamp>().is_ok_and(|time| self.snapshot.now.duration_since(time) < span)
    }
}

/// An object in the namespace of `neighbour`.
pub(crate) fn beside(neighbour: &ObjectRef, kind: &str, name: &str) -> ObjectRef {
    ObjectRef { namespace: neighbour.namespace.clone(), ..ObjectRef::cluster(kind, name) }
}

pub(crate) fn owner_of(name: &ObjectRef, object: &Value) -> Option<ObjectRef> {
    let owner = object.items("/metadata/ownerReferences").first()?;
    Some(beside(name, owner.text("/kind"), owner.text("/name")))
}

/// The name of its Node, and those that its VM's kubelet may ask for.
pub(crate) fn node_names(machine: &Machine) -> Vec<&str> {
    let whole = || machine.addresses("InternalDNS").chain(machine.addresses("Hostname"));
    let short = whole().filter_map(short_name);
    let mut names =
        Vec::from_iter(machine.node_ref().map(|node| &*node.name).into_iter().chain(whole()).chain(short));
    names.sort_unstable();
    names.dedup();
    names
}

/// A DNS name without its domain, if it has one.
pub(crate) fn short_name(name: &str) -> Option<&str> {
    name.split_once('.').filter(|_| name.parse::<std::net::IpAddr>().is_err()).map(|(short, _)| short)
}
