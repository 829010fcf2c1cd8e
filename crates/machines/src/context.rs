//! What the area's controllers share for one term of leadership.

use std::sync::Arc;

use boatswain_api::{
    ObjectRef,
    machines::{Machine, NodeReference, names},
};
use boatswain_cloud::{Inventory, instance_id};
use boatswain_nodes::Budget;
use boatswain_runtime::{Cache, Index, Runtime, Subscription, Upstream};
use k8s_openapi::api::core::v1::Node;

use crate::{Settings, clouds::Clouds, node::provider_id_of, secrets::Secrets};

/// Machines by the name in their `nodeRef`.
pub(crate) const MACHINES_BY_NODE: Index<Machine> = Index {
    name: "node",
    values: |machine| machine.node_ref().iter().map(|node| node.name.clone()).collect(),
};

/// Machines by the instance ID of their VM.
pub(crate) const MACHINES_BY_INSTANCE: Index<Machine> = Index {
    name: "instance",
    values: |machine| machine.provider_id().iter().map(|id| instance_id(id).into_owned()).collect(),
};

/// Nodes by the instance ID in their provider ID.
pub(crate) const NODES_BY_INSTANCE: Index<Node> = Index {
    name: "instance",
    values: |node| provider_id_of(node).iter().map(|id| instance_id(id).into_owned()).collect(),
};

pub(crate) struct Context {
    pub runtime: Runtime,
    pub settings: Settings,
    pub machines: Cache<Machine>,
    pub nodes: Cache<Node>,
    pub budget: Budget,
    /// While it has a blocker, no controller writes anything: the objects are another program's.
    pub upstream: Upstream,
    pub secrets: Arc<Secrets>,
    pub clouds: Clouds,
    pub inventory: Arc<Inventory>,
    _standing_aside: Subscription,
}

impl Context {
    /// Returns once the caches can be believed.
    pub(crate) async fn start(runtime: Runtime, settings: Settings, inventory: Arc<Inventory>) -> Arc<Self> {
        let (machines, nodes, budget) = (runtime.cache(), runtime.cache(), Budget::new(&runtime));
        let upstream = Upstream::watch(&runtime, names::NAMESPACE, names::UPSTREAM);
        tokio::join!(machines.synced(), nodes.synced(), budget.synced(), upstream.settled());
        let report = {
            let (runtime, upstream) = (runtime.clone(), upstream.clone());
            let object = ObjectRef::namespaced("Deployment", names::NAMESPACE, names::UPSTREAM);
            move || runtime.report_on_lease(&object, upstream.blocker())
        };
        report();
        let secrets = Arc::new(Secrets::new(runtime.clone()));
        Arc::new(Self {
            _standing_aside: upstream.subscribe(report),
            clouds: Clouds::new(settings.providers.clone(), secrets.clone()),
            inventory,
            runtime,
            settings,
            machines,
            nodes,
            budget,
            upstream,
            secrets,
        })
    }

    /// The Node that the Machine is linked to, and no successor of the same name.
    pub(crate) fn node_of(&self, machine: &Machine) -> Option<Arc<Node>> {
        let NodeReference { name, uid, .. } = machine.node_ref()?;
        self.nodes.get(name).filter(|node| node.metadata.uid.as_ref() == Some(uid))
    }
}
