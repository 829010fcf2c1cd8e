//! The fault proxy: stands between boatswain and the API server, logs every request, and misbehaves on demand.
//!
//! This file holds the controls. `faults` decides each request's fate, and `relay` carries it out.

mod faults;
mod log;
mod relay;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;

pub use self::faults::{Failure, Outage};
use self::faults::{Hold, RandomFailures};
pub use self::log::{Class, LoggedRequest};
use self::relay::Relay;
use crate::serving;

/// A running proxy. It works on the runtime that started it, and stops when dropped.
pub struct FaultProxy {
    address: SocketAddr,
    relay: Arc<Relay>,
    random_cuts: Mutex<JoinSet<()>>,
    _server: JoinSet<()>,
}

impl FaultProxy {
    /// Serves plain HTTP on a loopback listener. Of `upstream`, only the address and the trust are used:
    /// each request has the rights of its own `Authorization` header.
    pub async fn start(listener: std::net::TcpListener, upstream: kube::Config) -> Self {
        let (address, listener) = serving::on_loopback(listener);

        // Fails only if the test has installed a provider already.
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let mut anonymous = kube::Config::new(upstream.cluster_url);
        anonymous.root_cert = upstream.root_cert;
        anonymous.tls_server_name = upstream.tls_server_name;
        anonymous.accept_invalid_certs = upstream.accept_invalid_certs;
        anonymous.default_retry = false;
        let relay = Arc::new(Relay {
            upstream: anonymous.try_into().expect("cannot make a client for the API server"),
            faults: Mutex::default(),
            log: Mutex::default(),
            hang_up: watch::Sender::new(()),
            cut: watch::Sender::new(()),
        });
        let mut server = JoinSet::new();
        server.spawn(Arc::clone(&relay).accept(listener));
        Self { address, relay, random_cuts: Mutex::default(), _server: server }
    }

    /// `http://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Writes a kubeconfig that leads through the proxy. It suits boatswain but not kubectl, which sends no
    /// token over plain HTTP.
    pub fn write_kubeconfig(&self, path: impl AsRef<Path>, bearer_token: &str) {
        let kubeconfig = serde_json::json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "proxy",
            "contexts": [{ "name": "proxy", "context": { "cluster": "proxy", "user": "proxy" } }],
            "clusters": [{ "name": "proxy", "cluster": { "server": self.url() } }],
            "users": [{ "name": "proxy", "user": { "token": bearer_token } }],
        });
        std::fs::write(path, kubeconfig.to_string()).expect("cannot write the kubeconfig");
    }

    /// Every request so far, in order of arrival.
    pub fn requests(&self) -> Vec<LoggedRequest> {
        self.relay.log.lock().clone()
    }

    /// The writes that were passed on: the ones that [`hold_after_write`](Self::hold_after_write) counts.
    pub fn writes(&self) -> Vec<LoggedRequest> {
        self.requests().into_iter().filter(|request| request.is_write() && request.forwarded).collect()
    }

    /// Lets the `n`th write from now (the next is 1) reach the server, and from then on lets nothing pass
    /// in either direction. Takes effect at the call; the future gives that write once the server has
    /// answered it. Kill the client then, and [`release`](Self::release).
    pub fn hold_after_write(&self, n: usize) -> impl Future<Output = LoggedRequest> + Send + use<> {
        assert!(n > 0, "writes are counted from 1");
        let (reached, position) = oneshot::channel();
        let previous =
            std::mem::replace(&mut self.relay.faults.lock().hold, Hold::Armed { writes_left: n, reached });
        assert!(!matches!(previous, Hold::Holding), "release the previous hold first");
        let relay = Arc::clone(&self.relay);
        async move {
            let position = position.await.expect("the hold was called off before its write came");
            relay.log.lock().get(position).cloned().expect("the log only grows")
        }
    }

    /// Ends or calls off a hold. Held connections are closed, and held requests are never passed on.
    pub fn release(&self) {
        let mut faults = self.relay.faults.lock();
        if matches!(std::mem::take(&mut faults.hold), Hold::Holding) {
            self.relay.hang_up.send_replace(());
        }
    }

    /// Delays each watch event from now on, keeping their order. Zero ends the lag.
    pub fn lag_watches(&self, lag: Duration) {
        self.relay.faults.lock().watch_lag = lag;
    }

    /// Breaks every open watch. Events that are lagging are lost with it.
    #[cfg(test)]
    fn cut_watches(&self) {
        self.relay.cut.send_replace(());
    }

    /// Breaks every open watch again and again, after seeded pauses that average `mean_pause`.
    pub fn cut_watches_at_random(&self, seed: u64, mean_pause: Duration) {
        let (cut, mut random) = (self.relay.cut.clone(), StdRng::seed_from_u64(seed));
        let mut task = JoinSet::new();
        task.spawn(async move {
            loop {
                tokio::time::sleep(mean_pause.mul_f64(random.random_range(0.0..2.0))).await;
                cut.send_replace(());
            }
        });
        *self.random_cuts.lock() = task;
    }

    /// Gives a seeded `share` of requests, from 0 to 1, one of the failures in `kinds` that suits them.
    pub fn fail_requests(&self, seed: u64, share: f64, kinds: &[Failure]) {
        self.relay.faults.lock().failures = Some(RandomFailures::new(seed, share, kinds));
    }

    /// Begins an outage, or ends it with `None`, which closes the connections that hung.
    pub fn set_outage(&self, outage: Option<Outage>) {
        let mut faults = self.relay.faults.lock();
        let previous = std::mem::replace(&mut faults.outage, outage);
        if previous != outage && outage != Some(Outage::Hang) {
            self.relay.hang_up.send_replace(());
        }
    }

    /// Switches every fault off.
    pub fn heal(&self) {
        self.random_cuts.lock().abort_all();
        self.relay.faults.lock().failures = None;
        self.lag_watches(Duration::ZERO);
        self.set_outage(None);
        self.release();
    }
}
