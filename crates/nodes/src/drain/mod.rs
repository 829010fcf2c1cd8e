//! Empties a Node: cordon it, evict its pods, and say what is in the way.
//!
//! A drain is a series of passes, none of which waits. The caller makes another when the Node or its
//! pods change, so a Node that cannot be emptied occupies no worker.

mod cordon;
mod eviction;
mod plan;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use boatswain_api::{Blocker, ObjectRef};
use boatswain_runtime::{ApiError, ApiResultExt, Cache, PODS_BY_NODE, Runtime};
use cordon::{Cordon, Cordons};
use futures::future::try_join_all;
use jiff::Timestamp;
use k8s_openapi::api::{
    apps::v1::DaemonSet,
    core::v1::{Node, Pod},
};
use kube::{Api, Client, ResourceExt, api::ListParams};

/// What refuses a drain lies outside the Node, so no change to its pods announces the end of it.
const RETRY: Duration = Duration::from_secs(3);
/// Keeps a status small. The others come to light as these are cleared.
const BLOCKER_LIMIT: usize = 8;

/// How a drain stands after one pass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Drain {
    /// The Node is cordoned and holds only pods that belong to it, or it is gone.
    Done,
    /// Pods remain.
    Waiting {
        /// Empty while pods are merely stopping.
        blockers: Vec<Blocker>,
        /// When to make another pass, if neither the Node nor its pods change before.
        retry_after: Option<Duration>,
    },
}

/// Drains and uncordons Nodes.
#[derive(Clone)]
pub struct Drainer {
    client: Client,
    pods: Option<Cache<Pod>>,
    cordons: Arc<Cordons>,
}

impl Drainer {
    /// A drainer that finds pods in the runtime's cache.
    pub fn new(runtime: &Runtime) -> Self {
        Self { pods: Some(runtime.cache()), ..Self::uncached(runtime.client()) }
    }

    /// A drainer that lists the pods at each pass. The client must not retry by itself, as one from
    /// [`boatswain_runtime::connect`] does not.
    pub fn uncached(client: Client) -> Self {
        Self { cordons: Arc::new(Cordons::new(client.clone())), client, pods: None }
    }

    /// Waits for the cache of pods.
    pub async fn synced(&self) {
        if let Some(pods) = &self.pods {
            pods.synced().await;
        }
    }

    /// Makes one pass. `node` may be outdated: it only says which Node is meant, by name and UID.
    pub async fn drain(&self, node: &Node) -> Result<Drain, ApiError> {
        let node = match self.cordons.cordon(node).await? {
            Cordon::Holds(node) => node,
            Cordon::NodeGone => return Ok(Drain::Done),
            Cordon::Refused(blocker) => {
                return Ok(Drain::Waiting { blockers: vec![blocker], retry_after: Some(RETRY) });
            }
        };
        let name = node.name_any();
        let cached = self.pods.as_ref().map(|pods| pods.lookup(&PODS_BY_NODE, &name)).unwrap_or_default();
        let mut plan = plan::plan(&node, &cached, &BTreeSet::new(), Timestamp::now());
        // The cache may not have heard of a pod yet, and knows nothing of DaemonSets.
        if plan.is_done() {
            let pods = self.live_pods(&name).await?;
            plan = plan::plan(&node, &pods, &self.missing_daemon_sets(&pods).await?, Timestamp::now());
        }
        if plan.is_done() {
            return Ok(Drain::Done);
        }
        let mut blockers = eviction::evict_all(&self.client, &plan.evictions).await?;
        blockers.extend(plan.blockers);
        blockers.truncate(BLOCKER_LIMIT);
        let retry = (!plan.evictions.is_empty()).then_some(RETRY);
        Ok(Drain::Waiting { blockers, retry_after: retry.into_iter().chain(plan.next_deadline).min() })
    }

    /// Lifts the cordon that a drain set. An administrator's cordon stays, and a marker that has
    /// outlived our cordon is dropped.
    pub async fn uncordon(&self, node: &Node) -> Result<(), ApiError> {
        self.cordons.uncordon(node).await
    }

    async fn live_pods(&self, node: &str) -> Result<Vec<Arc<Pod>>, ApiError> {
        let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));
        let pods = Api::<Pod>::all(self.client.clone()).list(&on_node).await;
        Ok(pods.during(|| format!("list the pods of Node/{node}"))?.into_iter().map(Arc::new).collect())
    }

    async fn missing_daemon_sets(&self, pods: &[Arc<Pod>]) -> Result<BTreeSet<ObjectRef>, ApiError> {
        let owners: BTreeSet<ObjectRef> = pods.iter().filter_map(|pod| plan::daemon_set(pod)).collect();
        let lookups = owners.into_iter().map(|owner| async move {
            let namespace = owner.namespace.as_deref().unwrap_or_default();
            let daemon_sets = Api::<DaemonSet>::namespaced(self.client.clone(), namespace);
            let found = daemon_sets.get_metadata_opt(&owner.name).await.during(|| format!("read {owner}"))?;
            Ok(found.is_none().then_some(owner))
        });
        Ok(try_join_all(lookups).await?.into_iter().flatten().collect())
    }
}
