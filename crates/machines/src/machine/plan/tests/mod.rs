//! The planner against a model of the cluster and the cloud.

mod cases;
mod properties;

use std::collections::BTreeSet;

use boatswain_api::machines::LaunchIntent;
use boatswain_cloud::{Circumstances, Evidence, Sighting, Vm, VmState, instance_id};
use jiff::SignedDuration;
use k8s_openapi::api::core::v1::NodeAddress;
use serde_json::{Value, json};

use super::*;
use crate::machine::tokens;

const PACE: Pace = Pace { interval: Duration::from_secs(30), gone_after: Duration::from_secs(300) };

/// How a call to the cloud goes.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Luck {
    Fine,
    /// It takes no effect.
    Fails(ErrorClass),
    /// It takes effect, and its answer is lost.
    Unanswered,
    /// It takes effect, and the process dies before the answer.
    Killed,
}

struct ModelVm {
    token: String,
    vm: Vm,
    visible_from: Timestamp,
}

/// Changes the facts that the model gives.
type Twist = fn(&mut Facts);

struct Model {
    machine: Machine,
    released: bool,
    memory: Memory,
    now: Timestamp,
    vms: Vec<ModelVm>,
    /// How long a new VM is invisible.
    lag: SignedDuration,
    nodes: Vec<Arc<Node>>,
    host: Option<Arc<Host>>,
    token_secrets: BTreeSet<String>,
    done: Vec<Action>,
    blockers: Vec<Blocker>,
    twist: Twist,
}

fn scope() -> CloudScope {
    CloudScope { provider: "aws".into(), account: "1".into(), region: "north".into() }
}

fn node(name: &str, provider_id: Option<&str>) -> Arc<Node> {
    let node = json!({
        "metadata": { "name": name, "uid": format!("uid-{name}"), "creationTimestamp": "2030-01-01T00:01:00Z" },
        "spec": { "providerID": provider_id },
        "status": {
            "conditions": [{ "type": "Ready", "status": "True" }],
            "addresses": [{ "type": "InternalIP", "address": "192.0.2.1" }],
        },
    });
    Arc::new(serde_json::from_value(node).unwrap())
}

fn merge(into: &mut Value, patch: &Value) {
    match patch.as_object() {
        None => *into = patch.clone(),
        Some(entries) => {
            if !into.is_object() {
                *into = json!({});
            }
            for (key, value) in entries {
                match value {
                    Value::Null => drop(into.as_object_mut().unwrap().remove(key)),
                    _ => merge(&mut into[key], value),
                }
            }
        }
    }
}

fn patched<K: serde::Serialize + serde::de::DeserializeOwned>(object: &K, patch: &Value) -> K {
    let mut value = json!(object);
    merge(&mut value, patch);
    serde_json::from_value(value).unwrap()
}

impl Model {
    fn new() -> Self {
        let metadata = json!({
            "name": "a", "namespace": "n", "uid": "uid", "generation": 1,
            "creationTimestamp": "2030-01-01T00:00:00Z", "labels": { names::CLUSTER_LABEL: "c" },
        });
        Self {
            machine: patched(&Machine::default(), &json!({ "metadata": metadata })),
            released: false,
            memory: Memory::default(),
            now: "2030-01-01T00:00:00Z".parse().unwrap(),
            vms: Vec::new(),
            lag: SignedDuration::ZERO,
            nodes: Vec::new(),
            host: None,
            token_secrets: BTreeSet::new(),
            done: Vec::new(),
            blockers: Vec::new(),
            twist: |_| {},
        }
    }

    /// A Machine with a VM and a Node.
    fn running() -> Self {
        let mut model = Self::new();
        model.settle();
        model.register();
        model.settle();
        assert_eq!(model.machine.phase(), Some(MachinePhase::Running));
        model.done.clear();
        model
    }

    fn edit(&mut self, patch: Value) {
        self.machine = patched(&self.machine, &patch);
    }

    fn delete(&mut self) {
        if !self.machine.is_deleting() {
            self.released = self.machine.finalizers().is_empty();
            self.edit(json!({ "metadata": { "deletionTimestamp": self.now, "generation": 2 } }));
            self.memory.begin_pass(Some(2));
        }
    }

    fn register(&mut self) {
        if let Some(held) =
            self.vms.iter().find(|held| held.vm.state == VmState::Running && self.nodes.is_empty())
        {
            self.nodes.push(node("node", Some(&held.vm.provider_id)));
        }
    }

    fn facts(&self) -> Facts {
        let id = vm_of(&self.machine, &self.memory).map(instance_id);
        let id = id.as_deref();
        let existence = id.map(|id| {
            let held = self.vms.iter().find(|held| held.vm.id() == id);
            let evidence = match held {
                Some(held) if held.visible_from <= self.now || self.memory.found.is_some() => {
                    Evidence::Reported(Arc::new(held.vm.clone()))
                }
                _ => Evidence::Denied { conclusive: held.is_none() },
            };
            let seen_here = self.machine.record().is_some_and(|record| record.vm.is_some());
            let known =
                Circumstances { seen_here, leaving: self.machine.is_deleting(), ..Circumstances::default() };
            Sighting { evidence, settled: true, crowded: false }.existence(known)
        });
        let linked =
            |node: &&Arc<Node>| self.machine.node_ref().map(|linked| linked.uid.clone()) == node.uid();
        let with_id = |id: Option<&str>| {
            let matches =
                |node: &&Arc<Node>| crate::node::provider_id_of(node).map(instance_id).as_deref() == id;
            self.nodes.iter().filter(matches).cloned().collect()
        };
        let mut facts = Facts {
            now: self.now,
            pace: PACE,
            cloud: Ok(scope()),
            invalid: None,
            attachments: true,
            companions: false,
            digest: "digest".to_owned(),
            existence,
            twin: None,
            linked: self.nodes.iter().find(linked).cloned(),
            nodes_by_id: if id.is_some() { with_id(id) } else { Vec::new() },
            nodes_by_address: with_id(None),
            heir: None,
            host_key: Some(KeySecret { name: "key".to_owned(), namespace: None }),
            host: self.host.clone(),
            paused: None,
            claimed: false,
        };
        (self.twist)(&mut facts);
        facts
    }

    /// Plans once, and carries that out. Returns whether there was an action.
    fn step(&mut self, luck: Luck) -> bool {
        if self.released {
            return false;
        }
        let Plan { status, action, blockers, .. } = plan(&self.machine, &self.memory, &self.facts());
        if action.as_ref().is_none_or(Action::follows_status) {
            self.machine.status = Some(status);
        }
        if self.machine.record().is_some_and(|record| record.vm.is_some()) {
            self.memory.vm_is_stored();
        }
        let Some(action) = action else {
            self.blockers = blockers;
            self.memory.begin_pass(self.machine.metadata.generation);
            return false;
        };
        self.act(&action, luck);
        self.done.push(action);
        if luck == Luck::Killed {
            self.memory = Memory::default();
        }
        true
    }

    fn settle(&mut self) {
        assert!((0..30).any(|_| !self.step(Luck::Fine)), "the pass never ends: {:#?}", self.done.last());
    }

    fn wait(&mut self, seconds: i64) {
        for _ in 0..seconds / 30 {
            self.now += SignedDuration::from_secs(30);
            self.settle();
        }
    }

    fn reasons(&self) -> Vec<Reason> {
        self.blockers.iter().map(|blocker| blocker.reason).collect()
    }

    fn act(&mut self, action: &Action, luck: Luck) {
        let progress = &mut self.memory.this_pass;
        match action {
            Action::AddFinalizer => self.machine.finalizers_mut().push(names::FINALIZER.to_owned()),
            Action::NameCluster => {
                self.edit(json!({ "metadata": { "labels": { names::CLUSTER_LABEL: "c" } } }))
            }
            Action::Mark(patch) => self.edit(patch.clone()),
            Action::MarkNode(node, patch) => self.patch_node(node, patch),
            Action::WarnNode(node) => self.patch_node(
                node,
                &json!({ "status": { "conditions": [{ "type": "Terminating", "status": "True" }] } }),
            ),
            Action::DeleteToken => {
                let id = &self.machine.record().unwrap().bootstrap_token.as_ref().unwrap().id;
                progress.token_deleted = Some(id.clone());
                self.token_secrets.remove(id);
            }
            Action::ApplyHost(host) => self.host = Some(host.clone().into()),
            Action::DeleteHost(_) => self.host = None,
            Action::Claim(_) => progress.claimed = true,
            Action::Drain(_) => progress.drained = true,
            Action::DeleteNodes(nodes) => {
                progress.nodes_deleted = true;
                self.nodes.retain(|node| !nodes.contains(node));
            }
            Action::Withdraw => {}
            Action::Release(_) => self.released = true,
            _ => self.call(action, luck),
        }
    }

    fn patch_node(&mut self, node: &Arc<Node>, patch: &Value) {
        *self.nodes.iter_mut().find(|held| *held == node).unwrap() = Arc::new(patched(node.as_ref(), patch));
    }

    fn call(&mut self, action: &Action, luck: Luck) {
        let error = match luck {
            Luck::Fails(class) => Some(CloudError::new(class, "cannot")),
            Luck::Unanswered | Luck::Killed => Some(CloudError::new(ErrorClass::Transient, "no answer")),
            Luck::Fine => None,
        };
        let takes_effect = !matches!(luck, Luck::Fails(_));
        let record = self.machine.record().cloned().unwrap_or_default();
        match action {
            Action::Prepare if error.is_none() => {
                let token = format!("token-{}", self.done.len());
                let intent = LaunchIntent {
                    token,
                    scope: scope(),
                    parameters: json!({}).into(),
                    since: stored_time(self.now),
                };
                self.memory
                    .prepared(intent, Some(tokens::for_launch(record.bootstrap_token.as_ref(), self.now)));
            }
            Action::Launch => {
                self.token_secrets.insert(record.bootstrap_token.unwrap().id);
                let vm = takes_effect.then(|| self.launch(&record.launch.unwrap().token));
                self.memory.launched(&error.clone().map_or_else(|| Ok(vm.unwrap()), Err), &scope());
            }
            Action::Find => {
                let matches =
                    |held: &&ModelVm| record.launch.as_ref().is_none_or(|intent| intent.token == held.token);
                let found = self.vms.iter().filter(|held| held.visible_from <= self.now).find(matches);
                let found = found.map(|held| Arc::new(held.vm.clone()));
                self.memory.looked(&error.clone().map_or(Ok(found), Err), &scope(), self.now);
            }
            Action::Terminate(vm) if takes_effect => {
                self.vms.iter_mut().find(|held| held.vm.id() == vm.id()).unwrap().vm.state =
                    VmState::Terminated;
                self.memory.terminated = error.is_none().then_some((self.now, self.now));
            }
            Action::Update(_) => self.memory.this_pass.updated = error.is_none(),
            Action::Sweep(_) => self.memory.swept = error.is_none(),
            Action::Detach { .. } => self.memory.detached = error.is_none(),
            _ => {}
        }
        let of_launch = action.is_of_launch();
        match error {
            Some(error) => self.memory.failed(error, of_launch, self.machine.metadata.generation, self.now),
            None if !of_launch && *action != Action::Find => self.memory.setback = None,
            None => {}
        }
    }

    fn launch(&mut self, token: &str) -> Arc<Vm> {
        // As EC2 does, the model forgets a terminated VM's token after an hour.
        let remembered = |held: &&ModelVm| {
            held.token == token
                && (held.vm.state != VmState::Terminated
                    || self.now < held.visible_from + SignedDuration::from_hours(1))
        };
        if let Some(held) = self.vms.iter().find(remembered) {
            return Arc::new(held.vm.clone());
        }
        let vm = Vm {
            provider_id: format!("aws:///z/i-{}", self.vms.len()),
            state: VmState::Running,
            zone: "z".to_owned(),
            instance_type: "small".to_owned(),
            addresses: vec![NodeAddress { type_: "InternalIP".to_owned(), address: "192.0.2.1".to_owned() }],
            interruptible: false,
            doomed: false,
            particulars: None,
            name: Some("a".to_owned()),
            machine_uid: Some("uid".to_owned()),
            clusters: Vec::new(),
        };
        self.vms.push(ModelVm { token: token.to_owned(), vm: vm.clone(), visible_from: self.now + self.lag });
        Arc::new(vm)
    }
}
