//! `boatswain speaker`: draws traffic for Services to one Node.
//!
//! `duties` turns the caches into what this Node may have to announce. The `wire` thread hears the other speakers,
//! decides which of that is its turn, and answers ARP and NDP; it never waits for the API server. `bgp` keeps FRR true.

mod bgp;
mod duties;
mod frames;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod link;
mod members;
mod metrics;
mod report;
mod wire;

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, SocketAddr},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use boatswain_api::{Blocker, ObjectRef, Reason};
use boatswain_runtime::Runtime;
use kube::Client;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{
    announce::Routes,
    kinds::Node,
    published::{Orders, SpeakerReport},
};

/// Where speakers hear each other, by UDP. MetalLB's have the port below.
pub const HEARTBEAT_PORT: u16 = 7947;
/// Where a speaker serves its metrics and its health.
pub const METRICS_PORT: u16 = 7476;
const LAST_REPORT_TIME: Duration = Duration::from_secs(1);

/// How a speaker runs.
#[derive(Clone, Debug)]
pub struct Options {
    /// Its Node's name.
    pub node: String,
    /// Its Node's address, and the port for heartbeats.
    pub address: SocketAddr,
    /// Where the configuration is.
    pub namespace: &'static str,
    /// The folder with FRR's sockets, if FRR runs beside it.
    pub frr_sockets: Option<PathBuf>,
}

/// A speaker cannot start.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action}")]
pub struct SpeakerError {
    action: &'static str,
    source: std::io::Error,
}

/// What this Node announces of one Service.
#[derive(Clone, Debug, Default, PartialEq)]
struct Duty {
    addresses: Vec<IpAddr>,
    /// The Nodes that come before this one, if it is in the succession at all.
    ahead: Option<Vec<Arc<str>>>,
    /// None stands for all.
    interfaces: BTreeSet<String>,
    routes: Routes,
}

/// What the parts of a speaker tell each other.
#[derive(Default)]
struct Board {
    /// Absent until the cluster has been read.
    orders: Option<Arc<Orders>>,
    own: Option<Arc<Node>>,
    /// The other Nodes' addresses.
    others: BTreeMap<Arc<str>, IpAddr>,
    /// By Service.
    duties: BTreeMap<String, Duty>,
    /// Grows with each change to the above.
    revision: u64,
    is_leaving: bool,
    report: SpeakerReport,
    /// For each address: requests received, answers sent, and announcements sent.
    counts: BTreeMap<IpAddr, [u64; 3]>,
    /// For each peer: its address, the updates that it was sent, and the prefixes that it has.
    peers: BTreeMap<String, (String, u64, u64)>,
}

struct Shared {
    options: Options,
    board: Mutex<Board>,
    routes_changed: Notify,
    report_changed: Notify,
}

impl Shared {
    fn report(&self, change: impl FnOnce(&mut SpeakerReport)) {
        change(&mut self.board.lock().report);
        self.report_changed.notify_one();
    }

    fn blocker(&self, reason: Reason, message: String, remedy: &str) -> Blocker {
        Blocker::new(reason, ObjectRef::cluster("Node", &self.options.node), message, remedy)
    }
}

/// Runs until `shutdown`, and then hands its addresses over. `client` writes the report, and `runtime` only watches.
pub async fn run(
    runtime: Runtime,
    client: Client,
    options: Options,
    shutdown: impl Future<Output = ()>,
) -> Result<(), SpeakerError> {
    let board = Board {
        report: SpeakerReport { node: options.node.clone(), ..SpeakerReport::default() },
        ..Board::default()
    };
    let shared = Arc::new(Shared {
        options,
        board: Mutex::new(board),
        routes_changed: Notify::new(),
        report_changed: Notify::new(),
    });
    let _metrics = metrics::expose(&runtime, shared.clone());
    let mut wire = wire::Wire::open(shared.clone())?;
    let mut wire = tokio::task::spawn_blocking(move || wire.run());
    tokio::select! {
        never = duties::follow(&runtime, &shared) => match never {},
        never = bgp::follow(&shared) => match never {},
        never = report::follow(&runtime, &client, &shared) => match never {},
        _ = &mut wire => return Err(SpeakerError { action: "answer for addresses", source: std::io::Error::other("its thread has ended") }),
        () = shutdown => {}
    }
    shared.board.lock().is_leaving = true;
    let _ = wire.await;
    let _ = tokio::time::timeout(LAST_REPORT_TIME, report::send(&client, &shared)).await;
    Ok(())
}
