//! Turns changes in the cluster and the clouds into Nodes to reconcile.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use boatswain_api::machines::Machine;
use boatswain_cloud::News;
use boatswain_nodes::{addresses_of, is_ready};
use boatswain_runtime::Subscription;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use super::{
    Nodes,
    observe::{machine_says, names_of_host},
};

pub(super) fn subscribe(nodes: &Arc<Nodes>) -> Vec<Subscription> {
    let weak = Arc::downgrade(nodes);
    nodes.inventory.subscribe(move |news| match (news, weak.upgrade()) {
        (News::Node(name), Some(nodes)) => nodes.queue.add(name),
        (News::Polled(_) | News::Failed(_), Some(nodes)) => {
            nodes.seeking.lock().keys().for_each(|name| nodes.queue.add(name));
        }
        _ => {}
    });
    let [for_nodes, for_hosts, for_host_watch, for_machines, for_pause] =
        std::array::from_fn(|_| nodes.clone());
    let was_paused = AtomicBool::new(nodes.budget.paused().is_some());
    vec![
        nodes.cache.subscribe(move |name, old, new| {
            let is_awaited = for_nodes.outdated.lock().contains_key(name);
            if is_awaited || !old.zip(new).is_some_and(|(old, new)| is_mere_heartbeat(old, new)) {
                for_nodes.queue.add(name);
            }
        }),
        nodes.hosts.subscribe(move |key, old, new| {
            let (before, after) = (old.map(names_of_host), new.map(names_of_host));
            if before != after || after.is_none() {
                before.into_iter().chain(after).flatten().for_each(|name| for_hosts.queue.add(&name));
                for_hosts.queue.add(key);
            }
        }),
        nodes.hosts.subscribe_to_state(move || for_host_watch.wake_all()),
        nodes.machines.subscribe(move |_, old, new| {
            if old.map(machine_says).unwrap_or_default() != new.map(machine_says).unwrap_or_default() {
                new.or(old)
                    .and_then(Machine::node_ref)
                    .iter()
                    .for_each(|node| for_machines.queue.add(&node.name));
            }
        }),
        nodes.budget.subscribe(move || {
            let paused = for_pause.budget.paused().is_some();
            if was_paused.swap(paused, Ordering::Relaxed) != paused {
                for_pause.wake_all();
            }
        }),
    ]
}

impl Nodes {
    pub(super) async fn wake_on_wide_changes(&self) -> Infallible {
        let (mut accounts, mut ceded) = (self.accounts.changes.subscribe(), self.ceded.clone());
        loop {
            self.wake_all();
            tokio::select! {
                Ok(()) = accounts.changed() => {}
                Ok(()) = ceded.changed() => {}
                else => return std::future::pending().await,
            }
        }
    }

    fn wake_all(&self) {
        self.cache.list().iter().for_each(|node| self.queue.add(&node.name_any()));
    }
}

fn is_mere_heartbeat(old: &Node, new: &Node) -> bool {
    let (before, after) = (&old.metadata, &new.metadata);
    (&before.uid, &before.annotations, &before.deletion_timestamp, &old.spec)
        == (&after.uid, &after.annotations, &after.deletion_timestamp, &new.spec)
        && (is_ready(old), addresses_of(old)) == (is_ready(new), addresses_of(new))
}
