//! Judges a soak by the cluster's objects and the cloud's console alone. It uses none of boatswain's logic or records.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    fmt::Debug,
    sync::{Arc, Mutex, MutexGuard},
};

use boatswain_api::network::HostSubnet;
use boatswain_sandbox::LocalVm;
use futures::StreamExt;
use k8s_openapi::api::core::v1::{Node, Service};
use kube::{
    Api, Client, Resource, ResourceExt,
    runtime::watcher::{self, Event},
};
use serde::de::DeserializeOwned;
use tokio::task::JoinSet;

/// The zone of the one MachineSet that is ever scaled down.
pub const ELASTIC: &str = "elastic";

#[derive(Default)]
pub struct Book {
    /// The provider IDs of the VMs that the soak has destroyed or stopped.
    pub harmed: HashSet<String>,
    /// How many more healthy Nodes the scale-downs so far have asked to be rid of.
    pub may_leave: usize,
    /// The Hosts whose removal has been asked for, and has not yet taken their Nodes.
    pub hosts_leaving: HashSet<String>,
    /// The provider IDs of the Nodes that have one.
    pub nodes: HashSet<String>,
    /// The names of the others, which are Hosts'.
    pub hosts: HashSet<String>,
    /// Hosts that have left, and whose subnets have yet to. One may be back under its name before that is seen.
    departed: HashSet<String>,
    pub most_cordoned: usize,
    pub saw_a_machine_drained: bool,
    pub nodes_deleted: usize,
    pub subnets_seen: usize,
    /// The first address of each Service.
    pub addresses: Facts<String>,
    pub violations: BTreeSet<String>,
}

#[derive(Clone, PartialEq)]
struct NodeFact {
    /// Its provider ID, or a Host's name.
    vm: String,
    is_host: bool,
    is_cordoned: bool,
}

pub struct Checker {
    book: Arc<Mutex<Book>>,
    _watches: JoinSet<()>,
}

impl Checker {
    pub fn start(client: &Client, budget: usize) -> Self {
        let (book, mut watches) = (Arc::<Mutex<Book>>::default(), JoinSet::new());
        let node = |node: Node| {
            let (name, spec) = (node.name_any(), node.spec?);
            let (is_host, is_cordoned) = (spec.provider_id.is_none(), spec.unschedulable == Some(true));
            Some(NodeFact { vm: spec.provider_id.unwrap_or(name), is_host, is_cordoned })
        };
        watches.spawn(follow(client.clone(), book.clone(), node, move |book, before, now| {
            book.see_nodes(before, now, budget)
        }));
        let subnet = |subnet: HostSubnet| Some((subnet.host, subnet.subnet));
        watches.spawn(follow(client.clone(), book.clone(), subnet, Book::see_subnets));
        let address = |service: Service| service.status?.load_balancer?.ingress?.pop()?.ip;
        watches.spawn(follow(client.clone(), book.clone(), address, |book, _, now| book.see_addresses(now)));
        Self { book, _watches: watches }
    }

    pub fn book(&self) -> MutexGuard<'_, Book> {
        self.book.lock().unwrap()
    }

    /// Terminated ones count too: no Machine may ever have had two.
    pub fn see_vms(&self, vms: &[LocalVm]) {
        self.book().none_twice("Machine in a VM's tags", vms.iter().map(|vm| &vm.machine_uid));
    }
}

impl Book {
    fn see_nodes(&mut self, before: &Facts<NodeFact>, now: &Facts<NodeFact>, budget: usize) {
        for (_, NodeFact { vm, .. }) in before.iter().filter(|(uid, _)| !now.contains_key(*uid)) {
            self.nodes_deleted += 1;
            self.nodes.remove(vm);
            self.departed.extend(self.hosts.take(vm));
            if self.harmed.contains(vm) || self.hosts_leaving.remove(vm) {
                continue;
            }
            match self.may_leave.checked_sub(1).filter(|_| vm.contains(ELASTIC)) {
                Some(left) => self.may_leave = left,
                None => drop(self.violations.insert(format!("the healthy Node of {vm} was deleted"))),
            }
        }
        let mut cordoned = 0;
        for node in now.values() {
            let is_disrupted = node.is_cordoned && !self.harmed.contains(&node.vm);
            cordoned += usize::from(is_disrupted);
            self.saw_a_machine_drained |= is_disrupted && !node.is_host;
            let known = if node.is_host { &mut self.hosts } else { &mut self.nodes };
            if !known.contains(&node.vm) {
                known.insert(node.vm.clone());
            }
        }
        self.most_cordoned = self.most_cordoned.max(cordoned);
        if cordoned > budget {
            self.violations.insert(format!("{cordoned} healthy Nodes were cordoned at once"));
        }
    }

    /// Each fact is a Node's name, which is its VM's ID or its Host's name, and a range.
    fn see_subnets(&mut self, before: &Facts<(String, String)>, now: &Facts<(String, String)>) {
        self.subnets_seen = self.subnets_seen.max(now.len());
        self.none_twice("subnet", now.values().map(|(_, range)| range));
        for (_, (node, range)) in before.iter().filter(|(uid, fact)| now.get(*uid) != Some(fact)) {
            let is_of_a_host = !self.departed.remove(node) && self.hosts.contains(node);
            if is_of_a_host || self.nodes.iter().any(|vm| vm.ends_with(node)) {
                self.violations.insert(format!("{range} was taken from {node}, which is still there"));
            }
        }
    }

    fn see_addresses(&mut self, now: &Facts<String>) {
        self.none_twice("address", now.values());
        for (uid, address) in now {
            if self.addresses.entry(uid.clone()).or_insert(address.clone()) != address {
                self.violations.insert(format!("a Service was moved to {address}"));
            }
        }
    }

    fn none_twice<'a>(&mut self, what: &str, values: impl Iterator<Item = &'a String>) {
        let mut seen = HashSet::new();
        let repeated = values.filter(|value| !seen.insert(*value));
        self.violations.extend(repeated.map(|value| format!("the {what} {value} was there twice")));
    }
}

/// By the objects' UIDs.
type Facts<F> = HashMap<String, F>;

/// Keeps one fact about each object. After each change, `judge` gets what the changed objects' facts were, and all as
/// they now are. A list that follows a broken watch is one change.
async fn follow<K, F: PartialEq>(
    client: Client,
    book: Arc<Mutex<Book>>,
    fact: impl Fn(K) -> Option<F>,
    judge: impl Fn(&mut Book, &Facts<F>, &Facts<F>),
) where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let mut events = watcher::watcher(Api::<K>::all(client), watcher::Config::default()).boxed();
    let (mut known, mut listed) = (Facts::new(), Facts::new());
    while let Some(event) = events.next().await {
        let (uid, now) = match event {
            Ok(Event::Apply(object)) => (object.uid().unwrap(), fact(object)),
            Ok(Event::Delete(object)) => (object.uid().unwrap(), None),
            Ok(Event::InitApply(object)) => {
                listed.extend(object.uid().zip(fact(object)));
                continue;
            }
            Ok(Event::InitDone) => {
                let before = std::mem::replace(&mut known, std::mem::take(&mut listed));
                judge(&mut book.lock().unwrap(), &before, &known);
                continue;
            }
            Ok(Event::Init) => {
                listed.clear();
                continue;
            }
            Err(_) => {
                // A backoff would keep the checker blind just when the API server is back.
                tokio::time::sleep(std::time::Duration::from_millis(200)).await;
                continue;
            }
        };
        if known.get(&uid) != now.as_ref() {
            let before = Facts::from_iter(known.remove_entry(&uid));
            known.extend(now.map(|now| (uid, now)));
            judge(&mut book.lock().unwrap(), &before, &known);
        }
    }
}

#[test]
fn the_checker_finds_what_it_looks_for() {
    let nodes = |list: &[(&str, bool)]| {
        Facts::from_iter(list.iter().map(|&(vm, is_cordoned)| {
            (vm.to_owned(), NodeFact { vm: vm.into(), is_host: vm.starts_with("host"), is_cordoned })
        }))
    };
    let mut book = Book { harmed: ["dead".to_owned()].into(), may_leave: 1, ..Book::default() };
    book.see_nodes(&nodes(&[("elastic-1", true)]), &nodes(&[("a", true), ("dead", true)]), 1);
    book.see_nodes(&nodes(&[("dead", true)]), &nodes(&[]), 1);
    book.hosts_leaving.insert("host-2".to_owned());
    book.see_nodes(&nodes(&[("host-2", true)]), &nodes(&[]), 1);
    assert!(book.violations.is_empty(), "{:?}", book.violations);
    book.see_nodes(&nodes(&[("host-2", false)]), &nodes(&[]), 1);
    book.see_nodes(&nodes(&[("elastic-2", true), ("c", false)]), &nodes(&[("a", true), ("b", true)]), 1);
    let subnet = |uid: &str, node: &str| (uid.to_owned(), (node.to_owned(), "x".to_owned()));
    book.see_subnets(&[subnet("1", "a")].into(), &[subnet("2", "b"), subnet("3", "c")].into());
    for address in ["x", "y"] {
        book.see_addresses(&[("1".to_owned(), address.to_owned())].into());
        book.see_addresses(&Facts::new());
    }
    assert_eq!(
        Vec::from_iter(book.violations),
        [
            "2 healthy Nodes were cordoned at once",
            "a Service was moved to y",
            "the healthy Node of c was deleted",
            "the healthy Node of elastic-2 was deleted",
            "the healthy Node of host-2 was deleted",
            "the subnet x was there twice",
            "x was taken from a, which is still there",
        ]
    );
}
