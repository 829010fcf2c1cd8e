//! Follows the stock cloud controller, so that the two never do the same work.

use std::{convert::Infallible, sync::Arc, time::Duration};

use boatswain_api::{Blocker, Reason, text::error_chain};
use boatswain_nodes::stock::{self, Stock};
use boatswain_runtime::{ApiError, Cache, Next, Runtime};
use jiff::Timestamp;
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Pod};
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::{sync::watch, time::Instant};

/// New flags come with a new leader, but the old pods may outlast that.
const POD_MEMORY: Duration = Duration::from_secs(30);

/// The work that is left to a stock controller.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Ceded {
    pub initialising: bool,
    /// Why Nodes are neither tainted as stopped nor deleted.
    pub deleting: Option<Blocker>,
}

/// The pods that were read, for which leader, and when.
type Memory = Option<(Vec<Pod>, Option<String>, Instant)>;

pub(crate) struct Rival {
    runtime: Runtime,
    leases: Cache<Lease>,
    memory: Mutex<Memory>,
    pub ceded: watch::Sender<Ceded>,
}

impl Rival {
    /// Returns once it is known whether one runs.
    pub(crate) async fn start(runtime: &Runtime) -> Arc<Self> {
        let (leases, ceded) = (runtime.named_cache(stock::LEASE), watch::Sender::default());
        let rival = Arc::new(Self { runtime: runtime.clone(), leases, memory: Mutex::default(), ceded });
        rival.leases.settled().await;
        rival.look().await;
        rival
    }

    pub(crate) async fn run(self: Arc<Self>) -> Infallible {
        let queue = self.runtime.queue("stock-cloud-controller");
        let (on_lease, on_state) = (queue.clone(), queue.clone());
        let _subscriptions = [
            self.leases.subscribe(move |_, _, _| on_lease.add(stock::LEASE)),
            self.leases.subscribe_to_state(move || on_state.add(stock::LEASE)),
        ];
        queue.add(stock::LEASE);
        let look = |_| {
            let rival = self.clone();
            async move { Ok::<_, ApiError>(rival.look().await) }
        };
        queue.work(1, look).await
    }

    async fn look(&self) -> Next {
        let now = Timestamp::now();
        let live =
            self.leases.list().into_iter().find_map(|lease| Some((stock::time_left(&lease, now)?, lease)));
        let ceded = match (self.leases.failure(), &live) {
            (Some(failure), _) => Ceded { initialising: true, deleting: Some(failure) },
            (None, None) => Ceded::default(),
            (None, Some((_, lease))) => {
                let stock = Stock::of(lease, &self.pods(lease).await);
                let message = "A stock cloud controller runs its cloud-node-lifecycle, so boatswain leaves stopped \
                               and gone Nodes to it.";
                let deleting = stock.deletes.then(|| stock.blocker(Reason::UpstreamRunning, message));
                let initialising = stock.initialises && !self.runtime.dry_run();
                Ceded { initialising, deleting: self.runtime.yield_to(deleting) }
            }
        };
        if *self.ceded.borrow() != ceded {
            ceded
                .deleting
                .iter()
                .for_each(|blocker| tracing::warn!("{} {}", blocker.message, blocker.remedy));
            self.ceded.send_replace(ceded);
        }
        live.map_or(Next::OnChange, |(left, _)| Next::After(left.unsigned_abs()))
    }

    async fn pods(&self, lease: &Lease) -> Vec<Pod> {
        let leader = lease.spec.as_ref().and_then(|spec| spec.holder_identity.clone());
        if let Some((pods, held, read)) = &*self.memory.lock()
            && *held == leader
            && read.elapsed() < POD_MEMORY
        {
            return pods.clone();
        }
        let pods = stock::pods(self.runtime.client(), lease).await;
        let pods =
            pods.inspect_err(|error| tracing::warn!(lease = lease.name_any(), "{}", error_chain(error)));
        *self.memory.lock() = pods.as_ref().ok().map(|pods| (pods.clone(), leader, Instant::now()));
        pods.unwrap_or_default()
    }
}
