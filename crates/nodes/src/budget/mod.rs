//! The cluster-wide disruption budget: how many Ready Nodes boatswain may have out of service at once.
//!
//! The limit and the claims stand in one ConfigMap, and a claim is a compare-and-swap on it. The budget
//! therefore holds across controllers, restarts and a change of leader.

mod ledger;
mod plan;

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use boatswain_api::{Blocker, ObjectRef, names};
use boatswain_runtime::{ApiError, ApiResultExt, Cache, Runtime, Scope, Subscription};
use k8s_openapi::api::core::v1::{ConfigMap, Node};
use kube::{Api, ResourceExt, api::PostParams};
pub use ledger::Claim;
pub(crate) use ledger::{initial, reference};
use plan::Step;

/// Each lost swap is another's success, so this many means a crowd, and the caller should back off.
const SWAP_ATTEMPTS: u32 = 32;

/// The disruption budget.
#[derive(Clone)]
pub struct Budget {
    config_maps: Api<ConfigMap>,
    live_nodes: Api<Node>,
    stored: Cache<ConfigMap>,
    nodes: Cache<Node>,
}

impl Budget {
    /// Starts the caches that it needs.
    pub fn new(runtime: &Runtime) -> Self {
        Self {
            config_maps: Api::namespaced(runtime.client(), names::NAMESPACE),
            live_nodes: Api::all(runtime.client()),
            stored: runtime.scoped_cache(Scope::Object(names::NAMESPACE, names::BUDGET_CONFIG_MAP)),
            nodes: runtime.cache(),
        }
    }

    /// Waits for those caches.
    pub async fn synced(&self) {
        tokio::join!(self.stored.synced(), self.nodes.synced());
    }

    /// Asks whether the object `holder`, with this `uid`, may disrupt `node`. `None` means that it may.
    ///
    /// A refusal can rest on the caches, so ask again when [`subscribe`](Self::subscribe) calls or the
    /// Node changes. Leave to go ahead always rests on live reads.
    pub async fn claim(
        &self,
        holder: &ObjectRef,
        uid: &str,
        node: &Node,
    ) -> Result<Option<Blocker>, ApiError> {
        let claim = Claim { holder: holder.clone(), uid: uid.to_owned(), node: node.name_any() };
        // Every waiting holder asks again at each release; most are turned away without a request.
        if let Step::Refuse(blocker) = plan::claim(&self.cached(), &claim, Some(node), self.nodes.count()) {
            return Ok(Some(blocker));
        }
        let live =
            self.live_nodes.get_opt(&claim.node).await.during(|| format!("read Node/{}", claim.node))?;
        let live = live.filter(|live| live.uid() == node.uid());
        self.swap(|stored| plan::claim(stored, &claim, live.as_ref(), self.nodes.count())).await
    }

    /// Gives back the claim of the object with this `uid`, if it has one.
    pub async fn release(&self, uid: &str) -> Result<(), ApiError> {
        self.swap(|stored| plan::release(stored, uid)).await.map(drop)
    }

    /// The claims, as of a moment ago.
    pub fn claims(&self) -> Vec<Claim> {
        ledger::claims(&self.cached()).unwrap_or_default()
    }

    /// The cluster-wide pause, as of a moment ago.
    pub fn paused(&self) -> Option<Blocker> {
        crate::pause::paused(self.cached().as_ref())
    }

    /// What is wrong with the budget's ConfigMap: a limit or claims that cannot be read.
    pub fn faults(stored: &ConfigMap) -> Vec<Blocker> {
        [ledger::limit(stored).err(), ledger::claims(stored).err()].into_iter().flatten().collect()
    }

    /// Calls `listener` when the claims, the limit or the cluster-wide pause change, and when a change in
    /// the number of Nodes moves a limit that is a percentage.
    pub fn subscribe(&self, listener: impl Fn() + Send + Sync + 'static) -> Subscription {
        let listener = Arc::new(listener);
        let (budget, on_resize) = (self.clone(), listener.clone());
        let allowed = AtomicUsize::new(self.allowed());
        let resizes = self.nodes.subscribe(move |_, old, new| {
            if old.is_some() != new.is_some() {
                let now = budget.allowed();
                if allowed.swap(now, Ordering::Relaxed) != now {
                    on_resize();
                }
            }
        });
        self.stored.subscribe(move |_, _, _| {
            let _ends_with_this_listener = &resizes;
            listener();
        })
    }

    fn allowed(&self) -> usize {
        ledger::limit(&self.cached()).map_or(0, |limit| limit.of(self.nodes.count()))
    }

    fn cached(&self) -> Arc<ConfigMap> {
        let key = format!("{}/{}", names::NAMESPACE, names::BUDGET_CONFIG_MAP);
        self.stored.get(&key).unwrap_or_else(|| Arc::new(initial()))
    }

    async fn swap(&self, plan: impl Fn(&ConfigMap) -> Step) -> Result<Option<Blocker>, ApiError> {
        let mut attempts = 1;
        loop {
            let stored = self.config_maps.get_opt(names::BUDGET_CONFIG_MAP).await;
            let mut stored = stored.during(|| format!("read {}", reference()))?.unwrap_or_else(initial);
            match plan(&stored) {
                Step::Proceed => return Ok(None),
                Step::Refuse(blocker) => return Ok(Some(blocker)),
                Step::Store(claims) => ledger::set_claims(&mut stored, &claims),
            }
            let params = PostParams::default();
            let written = match stored.resource_version() {
                Some(_) => self.config_maps.replace(names::BUDGET_CONFIG_MAP, &params, &stored).await,
                None => self.config_maps.create(&params, &stored).await,
            };
            match written.during(|| format!("store the claims in {}", reference())) {
                Err(error) if error.code() == Some(409) && attempts < SWAP_ATTEMPTS => attempts += 1,
                outcome => return outcome.map(|_| None),
            }
        }
    }
}
