//! Turns changes in the cluster and the clouds into Machines to reconcile. Each wakes only those that it
//! concerns.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use boatswain_api::{Host, machines::Machine};
use boatswain_cloud::{News, instance_id};
use boatswain_nodes::is_ready;
use boatswain_runtime::{Subscription, key_of};
use k8s_openapi::api::core::v1::{Node, Pod};

use super::{
    Controller, is_newer,
    observe::{NODES_BY_ADDRESS, UNLINKED_BY_ADDRESS},
    ssh::machine_of,
};
use crate::{
    context::{MACHINES_BY_INSTANCE, MACHINES_BY_NODE, NODES_BY_INSTANCE},
    node::{first_internal_ip, provider_id_of},
};

/// How many of the Machines in line are woken when the budget changes. Each that gets a share changes it
/// again, which wakes the next.
const WOKEN_FOR_BUDGET: usize = 8;

pub(super) fn subscribe(controller: &Arc<Controller>) -> Vec<Subscription> {
    let context = &controller.context;
    let queue = controller.queue.clone();
    context.inventory.subscribe(move |news| {
        if let News::Holder(key) = news {
            queue.add(key);
        }
    });
    let weak = Arc::downgrade(controller);
    context.secrets.on_change(move |key| weak.upgrade().iter().for_each(|this| this.secret_changed(key)));
    let [machines, nodes, pods, budget, upstream, meters, hosts, keys, windows] =
        std::array::from_fn(|_| controller.clone());
    let (was_paused, stood_aside) =
        (AtomicBool::default(), AtomicBool::new(context.upstream.blocker().is_some()));
    vec![
        context.machines.subscribe(move |key, old, new| machines.machine_changed(key, old, new)),
        context.nodes.subscribe(move |name, old, new| nodes.node_changed(name, old, new)),
        context.runtime.cache::<Pod>().subscribe(move |_, old, new| pods.pod_changed(old.or(new))),
        context.budget.subscribe(move || budget.budget_changed(&was_paused)),
        context.upstream.subscribe(move || {
            let stands_aside = upstream.context.upstream.blocker().is_some();
            if stood_aside.swap(stands_aside, Ordering::Relaxed) != stands_aside {
                upstream.wake(upstream.context.machines.list());
            }
        }),
        controller.ssh.hosts.subscribe(move |_, old, new| hosts.host_changed(old, new)),
        controller.ssh.keys.subscribe(move |_, _, _| keys.wake_those_with_hosts()),
        controller.ssh.windows_operator.subscribe(move || windows.wake_those_with_hosts()),
        context.runtime.metrics().expose(move |out| meters.meters.expose(&meters.context, out)),
    ]
}

impl Controller {
    fn wake(&self, machines: impl IntoIterator<Item = Arc<Machine>>) {
        machines.into_iter().for_each(|machine| self.queue.add(&key_of(machine.as_ref())));
    }

    fn machine_changed(&self, key: &str, old: Option<&Machine>, new: Option<&Machine>) {
        let ids = [old, new].map(|machine| machine.and_then(Machine::provider_id));
        if let [before, after] = ids
            && before != after
        {
            for id in ids.into_iter().flatten() {
                let twins = self.context.machines.lookup(&MACHINES_BY_INSTANCE, &instance_id(id));
                self.wake(twins.into_iter().filter(|twin| key_of(twin.as_ref()) != key));
            }
        }
        let ours = self.written.lock().get(key).cloned();
        let is_ours = ours
            .zip(new)
            .is_some_and(|(ours, new)| ours.metadata.uid == new.metadata.uid && !is_newer(new, &ours));
        // Drops our copy once the cache has caught up.
        self.latest(key);
        if !is_ours || new.is_some_and(|new| self.may_have_missed_its_node(old, new)) {
            self.queue.add(key);
        }
    }

    /// A Node that changed before the indexes had this version of its Machine woke nobody.
    fn may_have_missed_its_node(&self, old: Option<&Machine>, new: &Machine) -> bool {
        let nodes = &self.context.nodes;
        if new.node_ref().is_some() {
            return old.and_then(Machine::node_ref) != new.node_ref();
        }
        new.provider_id().is_some_and(|id| !nodes.lookup(&NODES_BY_INSTANCE, &instance_id(id)).is_empty())
            || new.addresses("InternalIP").any(|ip| !nodes.lookup(&NODES_BY_ADDRESS, ip).is_empty())
    }

    fn node_changed(&self, name: &str, old: Option<&Node>, new: Option<&Node>) {
        if old.zip(new).is_some_and(|(old, new)| is_mere_heartbeat(old, new)) {
            return;
        }
        let machines = &self.context.machines;
        self.wake(machines.lookup(&MACHINES_BY_NODE, name));
        for node in [old, new].into_iter().flatten() {
            match (provider_id_of(node), first_internal_ip(node)) {
                (Some(id), _) => self.wake(machines.lookup(&MACHINES_BY_INSTANCE, &instance_id(id))),
                (None, Some(ip)) => self.wake(machines.lookup(&UNLINKED_BY_ADDRESS, ip)),
                (None, None) => {}
            }
        }
    }

    fn pod_changed(&self, pod: Option<&Pod>) {
        if let Some(node) = pod.and_then(|pod| pod.spec.as_ref()?.node_name.as_ref()) {
            let machines = self.context.machines.lookup(&MACHINES_BY_NODE, node);
            let is_waiting = |machine: &Machine| self.waiting_for_budget.lock().contains(&key_of(machine));
            self.wake(machines.into_iter().filter(|machine| machine.is_deleting() && !is_waiting(machine)));
        }
    }

    fn host_changed(&self, old: Option<&Host>, new: Option<&Host>) {
        let read =
            |host: &Host| (host.spec.clone(), host.status.as_ref().map(|status| status.node_uid.clone()));
        if old.map(read) != new.map(read) {
            old.or(new).and_then(machine_of).iter().for_each(|key| self.queue.add(key));
        }
    }

    fn wake_those_with_hosts(&self) {
        self.wake(
            self.context.machines.list().into_iter().filter(|machine| machine.host_profile().is_some()),
        );
    }

    fn secret_changed(&self, key: &str) {
        let namespace = key.split_once('/').map(|(namespace, _)| namespace);
        let machines = self.context.machines.list();
        self.wake(machines.into_iter().filter(|machine| machine.metadata.namespace.as_deref() == namespace));
    }

    fn budget_changed(&self, was_paused: &AtomicBool) {
        let budget = &self.context.budget;
        let paused = budget.paused().is_some();
        if was_paused.swap(paused, Ordering::Relaxed) != paused {
            self.wake(self.context.machines.list().into_iter().filter(|machine| machine.is_deleting()));
        }
        self.wake_first_for_budget();
        // Someone may have taken the finalizer off a Machine that held a share.
        for claim in budget.claims().into_iter().filter(|claim| claim.holder.kind == "Machine") {
            let key = format!("{}/{}", claim.holder.namespace.unwrap_or_default(), claim.holder.name);
            if self.context.machines.get(&key).is_none_or(|machine| machine.metadata.uid != Some(claim.uid)) {
                self.queue.add(&key);
            }
        }
    }

    pub(super) fn wake_first_for_budget(&self) {
        let first: Vec<String> =
            self.waiting_for_budget.lock().iter().take(WOKEN_FOR_BUDGET).cloned().collect();
        first.iter().for_each(|key| self.queue.add(key));
    }
}

fn is_mere_heartbeat(old: &Node, new: &Node) -> bool {
    let has_volumes = |node: &Node| {
        node.status.iter().flat_map(|status| &status.volumes_in_use).any(|held| !held.is_empty())
    };
    let (before, after) = (&old.metadata, &new.metadata);
    (&before.uid, &before.labels, &before.annotations, &old.spec)
        == (&after.uid, &after.labels, &after.annotations, &new.spec)
        && (is_ready(old), has_volumes(old), first_internal_ip(old))
            == (is_ready(new), has_volumes(new), first_internal_ip(new))
}
