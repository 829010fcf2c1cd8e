//! A cluster in memory, and a controller that carries plans out on it and can die half-way.

use std::{collections::BTreeMap, mem::take, net::Ipv4Addr, sync::Arc};

use boatswain_api::{
    Blocker, Reason,
    network::{HostSubnet, names},
};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::Time};
use kube::ResourceExt;
use serde_json::{Value, from_value, json};

use crate::{
    book::Book,
    cidr::{meant, overlap, usable},
    ledger::Ledger,
    network::Network,
    node::NodeFacts,
    plan::{Action, Terms, plan},
};

pub(super) const GRACE_MINUTES: i64 = 10;
/// The longest that a request can be under way.
const FLIGHT: SignedDuration = SignedDuration::from_mins(16);
/// Marks what a person made, which may overlap anything.
const BY_HAND: &str = "by-hand";

pub(super) struct Model {
    pub network: Network,
    pub paused: Option<Blocker>,
    pub room: usize,
    pub nodes: BTreeMap<String, NodeFacts>,
    pub subnets: BTreeMap<String, HostSubnet>,
    pub blockers: BTreeMap<String, Vec<Blocker>>,
    pub book: Book,
    pub writes: usize,
    ledger: Option<ConfigMap>,
    timers: BTreeMap<String, Timestamp>,
    /// Creations that a dead leader sent, and when.
    in_flight: Vec<(Timestamp, HostSubnet)>,
    now: Timestamp,
    serial: u64,
}

pub(super) fn network(ranges: &[(&str, u8)]) -> Network {
    let entry = |(cidr, bits): &(&str, u8)| json!({ "CIDR": cidr, "hostSubnetLength": bits });
    let entries: Vec<Value> = ranges.iter().map(entry).collect();
    let stored =
        from_value(json!({ "clusterNetworks": entries, "serviceNetwork": "172.30.0.0/16" })).unwrap();
    Network::read(Some(&stored), None).unwrap()
}

pub(super) fn node() -> NodeFacts {
    NodeFacts { address: Some(Ipv4Addr::new(192, 0, 2, 1)), ..NodeFacts::default() }
}

pub(super) fn node_with(pod_cidr: &str) -> NodeFacts {
    NodeFacts { pod_cidrs: vec![pod_cidr.to_owned()], ranges: vec![meant(pod_cidr).unwrap()], ..node() }
}

pub(super) fn by_hand(name: &str, subnet: &str) -> HostSubnet {
    let metadata = json!({ "name": name, "labels": { BY_HAND: "" } });
    from_value(json!({ "metadata": metadata, "host": name, "hostIP": "192.0.2.9", "subnet": subnet }))
        .unwrap()
}

pub(super) fn request(name: &str, subnet: &str) -> HostSubnet {
    let mut request = by_hand(name, subnet);
    request.annotations_mut().insert(names::ASSIGN_ANNOTATION.to_owned(), "true".to_owned());
    request
}

impl Model {
    pub(super) fn new(ranges: &[(&str, u8)]) -> Self {
        Self {
            network: network(ranges),
            paused: None,
            room: usize::MAX,
            nodes: BTreeMap::new(),
            subnets: BTreeMap::new(),
            blockers: BTreeMap::new(),
            book: Book::default(),
            writes: 0,
            ledger: None,
            timers: BTreeMap::new(),
            in_flight: Vec::new(),
            now: "2030-01-01T00:00:00Z".parse().unwrap(),
            serial: 0,
        }
    }

    /// Registers a Node, with a new UID.
    pub(super) fn join(&mut self, name: &str, node: NodeFacts) {
        let uid = self.next_serial();
        self.put_node(name, NodeFacts { uid, ..node });
    }

    pub(super) fn edit_node(&mut self, name: &str, edit: impl FnOnce(&mut NodeFacts)) {
        let Some(mut node) = self.nodes.get(name).cloned() else { return };
        edit(&mut node);
        self.put_node(name, node);
    }

    pub(super) fn leave(&mut self, name: &str) {
        self.nodes.remove(name);
        self.book.set_node(name, None);
    }

    /// Does nothing if the name is taken.
    pub(super) fn create(&mut self, mut subnet: HostSubnet) {
        if !self.subnets.contains_key(&subnet.name_any()) {
            subnet.metadata.creation_timestamp = Some(Time(self.now));
            self.put_subnet(subnet);
        }
    }

    pub(super) fn edit_subnet(&mut self, name: &str, edit: impl FnOnce(&mut HostSubnet)) {
        let mut subnet = self.subnets[name].clone();
        edit(&mut subnet);
        self.put_subnet(subnet);
    }

    pub(super) fn delete(&mut self, name: &str) {
        self.subnets.remove(name);
        self.book.set_subnet(name, None);
    }

    pub(super) fn wait(&mut self, minutes: i64) {
        self.now += SignedDuration::from_mins(minutes);
        self.in_flight.retain(|(sent, _)| self.now < *sent + FLIGHT);
        let due = self.timers.iter().filter(|(_, due)| **due <= self.now);
        self.book.changed.extend(due.map(|(name, _)| name.clone()));
    }

    /// A new leader, which knows only what is stored.
    pub(super) fn restart(&mut self) {
        (self.book, self.blockers, self.timers) = Default::default();
        self.book.set_ledger(Ledger::read(self.ledger.as_ref()).unwrap());
        self.book.set_subnets(self.subnets.values().cloned().map(Arc::new).collect());
        self.nodes.iter().for_each(|(name, node)| self.book.set_node(name, Some(node.clone())));
    }

    /// Makes a pass that dies after this many actions. Its other creations stay under way.
    pub(super) fn crash(&mut self, actions: usize) {
        self.pass(actions);
        self.restart();
    }

    /// Lets the oldest creation that is under way arrive.
    pub(super) fn land(&mut self) {
        if !self.in_flight.is_empty() {
            let (_, draft) = self.in_flight.remove(0);
            self.create_apart(draft, |other| !other.labels().contains_key(BY_HAND));
        }
    }

    pub(super) fn converge(&mut self) {
        for _ in 0..20 {
            self.pass(usize::MAX);
            if self.book.changed.is_empty() {
                return;
            }
        }
        panic!("no end to the work on {:?}", self.book.changed);
    }

    /// Each HostSubnet's name and range, once all work is done.
    pub(super) fn table(&mut self) -> String {
        self.converge();
        let rows = self.subnets.iter().map(|(name, subnet)| format!("{name}={}", subnet.subnet));
        rows.collect::<Vec<_>>().join(" ")
    }

    /// Why `name` is stuck, once all work is done.
    pub(super) fn reasons(&mut self, name: &str) -> Vec<Reason> {
        self.converge();
        self.blockers.get(name).into_iter().flatten().map(|blocker| blocker.reason).collect()
    }

    pub(super) fn pass(&mut self, mut actions: usize) {
        self.book.expire_claims(self.now);
        let terms = Terms {
            network: &self.network,
            cluster_paused: self.paused.clone(),
            grace: SignedDuration::from_mins(GRACE_MINUTES),
            room: self.room,
            now: self.now,
        };
        let names = take(&mut self.book.changed).into_iter().collect();
        let plan = plan(&mut self.book, names, &terms);
        if plan.stores_ledger {
            self.ledger = Some(self.book.ledger().stored(None));
            self.writes += 1;
        }
        for (name, step) in plan.steps {
            self.timers.remove(&name);
            self.timers.extend(step.due.map(|due| (name.clone(), due)));
            self.blockers.remove(&name);
            self.blockers.extend((!step.blockers.is_empty()).then(|| (name.clone(), step.blockers)));
            match step.action {
                Some(action) if actions > 0 => {
                    actions -= 1;
                    self.act(&name, action);
                }
                Some(Action::Create { draft, .. }) => {
                    self.delete(&name);
                    self.in_flight.push((self.now, *draft));
                }
                _ => {}
            }
        }
    }

    fn act(&mut self, name: &str, action: Action) {
        self.writes += 1;
        match action {
            Action::Create { draft, .. } => {
                self.delete(name);
                self.create_apart(*draft, |_| true);
            }
            Action::Confirm => self.annotate(name, names::ASSIGN_ANNOTATION, None),
            Action::Bind { uid, host_ip } => {
                self.annotate(name, names::NODE_UID_ANNOTATION, Some(uid));
                self.annotate(name, names::RELEASE_ANNOTATION, None);
                if let Some(address) = host_ip {
                    self.edit_subnet(name, |subnet| subnet.host_ip = address.to_string());
                }
            }
            Action::Hold(end) => self.annotate(name, names::RELEASE_ANNOTATION, Some(end.to_string())),
            Action::Release => {
                assert!(!self.nodes.contains_key(name), "{name} is in use");
                self.delete(name);
            }
            Action::Publish { subnet, as_pod_cidr, as_overlay } => {
                for (other, node) in self.nodes.iter().filter(|(other, _)| *other != name) {
                    assert!(
                        !node.ranges.iter().any(|range| overlap(*range, subnet)),
                        "{other} bears {subnet}"
                    );
                }
                self.edit_node(name, |node| {
                    node.ranges.push(subnet);
                    node.pod_cidrs.extend(as_pod_cidr.then(|| subnet.to_string()));
                    node.overlay = node.overlay.take().or(as_overlay.then(|| subnet.to_string()));
                });
            }
            Action::DeclareRoute => self.edit_node(name, |node| node.awaits_route = false),
        }
    }

    pub(super) fn annotate(&mut self, name: &str, key: &str, value: Option<String>) {
        self.edit_subnet(name, |subnet| {
            subnet.annotations_mut().remove(key);
            subnet.annotations_mut().extend(value.map(|value| (key.to_owned(), value)));
        });
    }

    /// Creates what the planner drafted, which must overlap no HostSubnet that `counts`.
    fn create_apart(&mut self, mut draft: HostSubnet, counts: fn(&HostSubnet) -> bool) {
        let range = meant(&draft.subnet).unwrap();
        assert!(self.network.contains(range), "{range} is outside the network");
        for other in self.subnets.values().filter(|other| other.host != draft.host && counts(other)) {
            let overlaps = usable(&other.subnet).is_some_and(|held| overlap(held, range));
            assert!(!overlaps, "{} got {range}, and {} has {}", draft.host, other.host, other.subnet);
        }
        draft.labels_mut().remove(BY_HAND);
        self.create(draft);
    }

    fn put_node(&mut self, name: &str, node: NodeFacts) {
        self.book.set_node(name, Some(node.clone()));
        self.nodes.insert(name.to_owned(), node);
    }

    fn put_subnet(&mut self, mut subnet: HostSubnet) {
        subnet.metadata.resource_version = Some(self.next_serial());
        self.book.set_subnet(&subnet.name_any(), Some(Arc::new(subnet.clone())));
        self.subnets.insert(subnet.name_any(), subnet);
    }

    fn next_serial(&mut self) -> String {
        self.serial += 1;
        self.serial.to_string()
    }
}
