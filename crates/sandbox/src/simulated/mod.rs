//! Simulated kubelets. To the API server each is a real one, with its own key, certificate and
//! connections; but it is only a task, and runs no containers.

mod certificate;
mod errands;
mod node;
mod pods;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use kube::Client;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use self::certificate::Purpose;
pub use self::errands::KubeletErrands;
use crate::cluster::pki::{Endpoint, Identity};
use crate::util;

/// The label, with the value `true`, on every simulated Node.
const SIMULATED_LABEL: &str = "boatswain.dev/simulated";
/// What each Node says that it has.
pub(crate) const CPUS: u32 = 4;
pub(crate) const MEMORY_GIB: u64 = 16;
/// Thousands that connect at one instant only time out and are throttled.
const START_INTERVAL: Duration = Duration::from_millis(10);

/// Who a simulated kubelet claims to be.
#[derive(Clone)]
pub struct KubeletOptions {
    /// The Node's name.
    pub name: String,
    /// The Node's InternalIP.
    pub address: IpAddr,
    /// The bootstrap token, as `ID.SECRET`. Without one it gets a kubeadm token, which the cluster approves.
    pub token: Option<String>,
    /// Whether it also asks for a serving certificate, for its name and address. Kubernetes approves none.
    pub serving_certificate: bool,
    /// The Node's provider ID.
    pub provider_id: Option<String>,
    /// More labels for the Node.
    pub labels: BTreeMap<String, String>,
}

impl KubeletOptions {
    /// A kubelet that joins unaided. Its address is on loopback, so `kubectl logs` dials no other machine.
    pub fn named(name: impl Into<String>) -> Self {
        let name = name.into();
        let [a, b, c, ..]: [u8; 32] = Sha256::digest(&name).into();
        let address = Ipv4Addr::new(127, a.clamp(1, 254), b, c).into();
        Self {
            name,
            address,
            token: None,
            serving_certificate: false,
            provider_id: None,
            labels: BTreeMap::new(),
        }
    }
}

/// What all the simulated kubelets of a cluster share.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Simulation {
    pub endpoint: Endpoint,
    pub version: String,
    pub lease_seconds: u32,
    pub default_token: String,
}

impl Simulation {
    pub(crate) fn start(self, kubelets: Vec<KubeletOptions>) -> Result<Vec<SimulatedKubelet>> {
        util::raise_open_file_limit()?;
        let simulation = Arc::new(self);
        let start = |(position, options): (u32, KubeletOptions)| {
            let mut kubelet = simulation.switched_off(options);
            kubelet.power_on_after(START_INTERVAL * position);
            kubelet
        };
        Ok((0..).zip(kubelets).map(start).collect())
    }

    pub(crate) fn switched_off(self: &Arc<Self>, options: KubeletOptions) -> SimulatedKubelet {
        let report = watch::channel(Progress::default()).0;
        let kubelet = Arc::new(Kubelet { options, lease_seconds: self.lease_seconds, report });
        SimulatedKubelet { kubelet, simulation: self.clone(), task: None }
    }
}

/// A simulated kubelet. Dropping it silences the node, as a power cut would.
pub struct SimulatedKubelet {
    kubelet: Arc<Kubelet>,
    simulation: Arc<Simulation>,
    task: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Progress {
    /// The client certificate, which outlasts a power cut.
    identity: Option<Identity>,
    /// The node's own client, once its Node is Ready and has a Lease.
    joined: Option<Client>,
    serving_certificate: Option<String>,
    last_failure: Option<String>,
    gave_up: bool,
}

impl SimulatedKubelet {
    /// The Node's name.
    pub fn name(&self) -> &str {
        &self.kubelet.options.name
    }

    pub(crate) fn power_on(&mut self) {
        self.power_on_after(Duration::ZERO);
    }

    pub(crate) async fn power_off(&mut self) {
        if let Some(task) = self.task.take() {
            task.abort();
            let _ = task.await;
        }
        self.kubelet.report.send_modify(|progress| progress.joined = None);
    }

    fn power_on_after(&mut self, delay: Duration) {
        let (kubelet, simulation) = (self.kubelet.clone(), self.simulation.clone());
        self.task.get_or_insert_with(|| {
            tokio::spawn(async move {
                tokio::time::sleep(delay).await;
                if let Err(error) = kubelet.run(&simulation).await {
                    kubelet.note_failure(&error);
                    kubelet.report.send_modify(|progress| progress.gave_up = true);
                }
            })
        });
    }

    /// Waits until its Node is Ready, and returns a client with the node's own certificate.
    pub async fn ready(&self) -> Result<Client> {
        self.wait_for("a Ready Node", |progress| progress.joined.clone()).await
    }

    /// Waits until its serving certificate is issued, and returns that in PEM.
    pub async fn serving_certificate(&self) -> Result<String> {
        self.wait_for("a serving certificate", |progress| progress.serving_certificate.clone()).await
    }

    async fn wait_for<T>(&self, what: &str, reached: impl Fn(&Progress) -> Option<T>) -> Result<T> {
        let mut progress = self.kubelet.report.subscribe();
        let over = |now: &Progress| now.gave_up || reached(now).is_some();
        let _ = tokio::time::timeout(util::PATIENCE, progress.wait_for(over)).await;
        let now = progress.borrow();
        reached(&now).ok_or_else(|| {
            let why = now.last_failure.as_deref().unwrap_or("no request of its own was approved");
            anyhow!("the simulated kubelet {} did not get {what}: {why}", self.name())
        })
    }
}

impl Drop for SimulatedKubelet {
    fn drop(&mut self) {
        self.task.iter().for_each(JoinHandle::abort);
    }
}

/// The task behind a [`SimulatedKubelet`].
struct Kubelet {
    options: KubeletOptions,
    lease_seconds: u32,
    report: watch::Sender<Progress>,
}

impl Kubelet {
    async fn run(&self, simulation: &Simulation) -> Result<()> {
        let client = self.bootstrap(simulation).await?;
        let node = self.retry(|| node::register(self, &client, &simulation.version)).await;
        self.retry(|| node::renew_lease(self, &client, &node)).await;
        self.report.send_modify(|progress| progress.joined = Some(client.clone()));
        tokio::join!(
            node::keep_alive(self, &client, &simulation.version),
            pods::run(self, &client),
            self.request_serving(&client)
        );
        bail!("its watch on pods ended")
    }

    async fn bootstrap(&self, simulation: &Simulation) -> Result<Client> {
        let Simulation { endpoint, default_token, .. } = simulation;
        let kept = self.report.borrow().identity.clone();
        if let Some(identity) = kept {
            return endpoint.client(identity.user()).await;
        }
        let token = self.options.token.as_ref().unwrap_or(default_token);
        let client = endpoint.client(json!({ "token": token })).await?;
        let identity = certificate::obtain(self, &client, Purpose::Client).await;
        let identity = identity.context("cannot get a client certificate")?;
        self.report.send_modify(|progress| progress.identity = Some(identity.clone()));
        endpoint.client(identity.user()).await
    }

    async fn request_serving(&self, client: &Client) {
        if self.options.serving_certificate && self.report.borrow().serving_certificate.is_none() {
            match certificate::obtain(self, client, Purpose::Serving).await {
                Ok(issued) => {
                    self.report.send_modify(|now| now.serving_certificate = Some(issued.certificate))
                }
                Err(error) => self.note_failure(&error),
            }
        }
    }

    /// Like a real kubelet, it tries for ever: even a refused token may only be too new to be known.
    async fn retry<T, F: Future<Output = Result<T>>>(&self, attempt: impl Fn() -> F) -> T {
        let mut pause = Duration::from_millis(100);
        loop {
            match Box::pin(attempt()).await {
                Ok(value) => return value,
                Err(error) => self.note_failure(&error),
            }
            tokio::time::sleep(pause.mul_f64(rand::random_range(0.5..1.5))).await;
            pause = (pause * 2).min(Duration::from_secs(5));
        }
    }

    fn note_failure(&self, error: &anyhow::Error) {
        self.report.send_modify(|progress| progress.last_failure = Some(format!("{error:#}")));
    }
}
