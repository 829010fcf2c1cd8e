//! The control plane: etcd, the API server, the controller manager and the scheduler, set up as kubeadm would.

pub(crate) mod kubeadm;
pub(crate) mod pki;

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Namespace, ServiceAccount};
use k8s_openapi::api::rbac::v1::ClusterRole;
use kube::{Api, Client};
use parking_lot::Mutex;

pub use self::kubeadm::KUBEADM_BOOTSTRAP_GROUP;
use self::pki::{Authority, Endpoint};
use crate::daemon::{Daemon, wait_for};
use crate::enter::Launcher;
use crate::folder::{Folder, State};
use crate::process::ProcessId;
use crate::tools::Tools;
use crate::{Options, network, util};

/// A Unix socket in the sandbox's folder, closed to other users. etcd wants its name to look like an address.
const ETCD_CLIENTS: &str = "unix://127.0.0.1:2379";
const ETCD_PEERS: &str = "unix://127.0.0.1:2380";
/// Kubernetes' own defaults.
const NODE_GRACE_SECONDS: u32 = 50;
const NODE_LEASE_SECONDS: u32 = 40;

/// A part of the control plane that can be restarted.
#[derive(Clone, Copy, Debug)]
pub enum Server {
    /// The store.
    Etcd,
    /// The API server.
    Api,
}

/// One of the control plane's programs, and its present process.
struct Program {
    name: &'static str,
    path: PathBuf,
    flags: Vec<String>,
    process: Mutex<Option<ProcessId>>,
}

impl Program {
    fn new(name: &'static str, path: &Path, flags: Vec<String>) -> Self {
        Self { name, path: path.to_owned(), flags, process: Mutex::default() }
    }

    fn start(&self, launcher: &Launcher) -> Result<Daemon> {
        let mut command = launcher.daemon(self.name, &self.path);
        // etcd refuses to start if an ETCD_ variable repeats one of its flags.
        for (variable, _) in std::env::vars_os() {
            if variable.as_encoded_bytes().starts_with(b"ETCD_") {
                command.env_remove(variable);
            }
        }
        command.args(self.flags.iter().map(|flag| format!("--{flag}")));
        let daemon = Daemon::spawn(&launcher.folder, self.name, command)?;
        self.process.lock().clone_from(&daemon.process);
        Ok(daemon)
    }
}

/// A running control plane.
pub(crate) struct Cluster {
    /// The API server on loopback.
    pub endpoint: Endpoint,
    pub admin: Client,
    /// The duration of a node's Lease, which its kubelet renews four times as often.
    pub lease_seconds: u32,
    etcd: Program,
    api_server: Program,
}

impl Cluster {
    pub(crate) async fn start(
        launcher: &Launcher,
        state: &State,
        tools: &Tools,
        options: &Options,
    ) -> Result<Self> {
        let folder = &launcher.folder;
        let grace_seconds = options.node_grace_seconds.unwrap_or(NODE_GRACE_SECONDS);
        let lease_seconds = grace_seconds
            .min(NODE_LEASE_SECONDS)
            .max(grace_seconds * NODE_LEASE_SECONDS / NODE_GRACE_SECONDS);
        let (endpoint, admin) = write_credentials(folder, state.port).await?;
        let etcd = Program::new("etcd", &tools.etcd, etcd_flags());
        let api_server = Program::new("kube-apiserver", &tools.api_server, api_server_flags(state, options));

        let mut daemons = vec![etcd.start(launcher)?];
        // An API server that finds no etcd waits a second before it tries again.
        let socket = socket_path(folder, ETCD_CLIENTS);
        wait_for("etcd", &daemons, || async { Ok(socket.metadata().map(drop)?) }).await?;
        daemons.push(api_server.start(launcher)?);
        wait_for("the API server", &daemons, || api_server_is_ready(&admin)).await?;

        let mut flags = controller_manager_flags(grace_seconds, options);
        flags.push(format!("allocate-node-cidrs={}", options.pod_cidrs));
        flags.extend(
            options.certificate_seconds.map(|seconds| format!("cluster-signing-duration={seconds}s")),
        );
        daemons
            .push(Program::new("kube-controller-manager", &tools.controller_manager, flags).start(launcher)?);
        daemons.push(
            Program::new("kube-scheduler", &tools.scheduler, client_flags("scheduler")).start(launcher)?,
        );
        let url = format!("https://{}:{}", advertised_address(state), state.port);
        kubeadm::install(&admin, &Endpoint { url, ..endpoint.clone() }, lease_seconds).await?;
        wait_for("the controller manager", &daemons, || controllers_are_working(&admin)).await?;
        Ok(Self { endpoint, admin, lease_seconds, etcd, api_server })
    }

    pub(crate) async fn restart(&self, launcher: &Launcher, server: Server) -> Result<()> {
        let program = match server {
            Server::Etcd => &self.etcd,
            Server::Api => &self.api_server,
        };
        let process =
            program.process.lock().take().with_context(|| format!("{} does not run", program.name))?;
        util::blocking(move || process.kill()).await?;
        for socket in [ETCD_CLIENTS, ETCD_PEERS].into_iter().filter(|_| matches!(server, Server::Etcd)) {
            std::fs::remove_file(socket_path(&launcher.folder, socket))
                .context("cannot remove etcd's socket")?;
        }
        wait_for(program.name, &[program.start(launcher)?], || api_server_is_ready(&self.admin)).await
    }
}

async fn write_credentials(folder: &Folder, port: u16) -> Result<(Endpoint, Client)> {
    let dir = folder.join("pki");
    util::create_dir(&dir)?;
    let authority = Authority::new("kubernetes")?;
    authority.identity().save(&dir, "ca")?;
    let names =
        ["localhost", "kubernetes", "kubernetes.default", "kubernetes.default.svc"].map(str::to_owned);
    let addresses =
        [Ipv4Addr::LOCALHOST, network::CONTROL_PLANE, network::API_SERVICE].map(|ip| ip.to_string());
    authority.server("kube-apiserver", [&names[..], &addresses[..]].concat())?.save(&dir, "apiserver")?;
    let masters = Some("system:masters");
    authority.client("kube-apiserver-kubelet-client", masters)?.save(&dir, "apiserver-kubelet-client")?;

    let front_proxy = Authority::new("front-proxy-ca")?;
    front_proxy.identity().save(&dir, "front-proxy-ca")?;
    front_proxy.client("front-proxy-client", None)?.save(&dir, "front-proxy-client")?;

    let service_accounts = pki::new_key()?;
    util::write(&dir.join("sa.key"), service_accounts.serialize_pem())?;
    util::write(&dir.join("sa.pub"), service_accounts.public_key_pem())?;

    let endpoint =
        Endpoint { url: format!("https://127.0.0.1:{port}"), authority: authority.identity().certificate };
    let admin = authority.client("kubernetes-admin", masters)?;
    for (path, identity) in [
        (folder.kubeconfig(), &admin),
        // kubeadm gives each controller an account of its own, which would add seconds to every start.
        (dir.join("controller-manager.conf"), &authority.client("system:kube-controller-manager", masters)?),
        (dir.join("kube-proxy.conf"), &authority.client("system:kube-proxy", None)?),
        (dir.join("scheduler.conf"), &authority.client("system:kube-scheduler", None)?),
    ] {
        util::write(&path, serde_saphyr::to_string(&endpoint.kubeconfig(identity.user()))?)?;
    }
    let client = endpoint.client(admin.user()).await?;
    Ok((endpoint, client))
}

fn socket_path(folder: &Folder, url: &str) -> PathBuf {
    folder.join(url.trim_start_matches("unix://"))
}

fn advertised_address(state: &State) -> Ipv4Addr {
    if state.isolation.is_some() { network::CONTROL_PLANE } else { Ipv4Addr::LOCALHOST }
}

fn etcd_flags() -> Vec<String> {
    vec![
        "data-dir=etcd".into(),
        "unsafe-no-fsync".into(),
        format!("listen-client-urls={ETCD_CLIENTS}"),
        format!("advertise-client-urls={ETCD_CLIENTS}"),
        format!("listen-peer-urls={ETCD_PEERS}"),
        format!("initial-advertise-peer-urls={ETCD_PEERS}"),
        format!("initial-cluster=default={ETCD_PEERS}"),
        // A lone member still waits out part of an election before it serves.
        "heartbeat-interval=20".into(),
        "election-timeout=100".into(),
    ]
}

fn ranges(options: &Options, four: &str, six: &str) -> String {
    if options.dual_stack { format!("{four},{six}") } else { four.to_owned() }
}

fn service_ranges(options: &Options) -> String {
    format!(
        "service-cluster-ip-range={}",
        ranges(options, network::SERVICE_SUBNET, network::SERVICE_SUBNET_V6)
    )
}

fn api_server_flags(state: &State, options: &Options) -> Vec<String> {
    let mut flags = vec![
        format!("etcd-servers={ETCD_CLIENTS}"),
        format!("secure-port={}", state.port),
        format!("advertise-address={}", advertised_address(state)),
        service_ranges(options),
    ];
    let reach: &[_] = match state.isolation {
        Some(_) => &["bind-address=0.0.0.0"],
        // A Service's endpoint cannot be a loopback address.
        None => &["bind-address=127.0.0.1", "endpoint-reconciler-type=none"],
    };
    let fixed = [
        "allow-privileged",
        "authorization-mode=Node,RBAC",
        "enable-admission-plugins=NodeRestriction",
        // No kube-proxy runs, so webhooks and APIServices are called at their pods' addresses.
        "enable-aggregator-routing",
        "client-ca-file=pki/ca.crt",
        "tls-cert-file=pki/apiserver.crt",
        "tls-private-key-file=pki/apiserver.key",
        "kubelet-certificate-authority=pki/ca.crt",
        "kubelet-client-certificate=pki/apiserver-kubelet-client.crt",
        "kubelet-client-key=pki/apiserver-kubelet-client.key",
        "kubelet-preferred-address-types=InternalIP",
        "proxy-client-cert-file=pki/front-proxy-client.crt",
        "proxy-client-key-file=pki/front-proxy-client.key",
        "requestheader-client-ca-file=pki/front-proxy-ca.crt",
        "requestheader-allowed-names=front-proxy-client",
        "requestheader-username-headers=X-Remote-User",
        "requestheader-group-headers=X-Remote-Group",
        "requestheader-extra-headers-prefix=X-Remote-Extra-",
        "service-account-issuer=https://kubernetes.default.svc.cluster.local",
        "service-account-key-file=pki/sa.pub",
        "service-account-signing-key-file=pki/sa.key",
    ];
    flags.extend(reach.iter().chain(&fixed).map(|flag| (*flag).to_owned()));
    flags.extend(options.bootstrap_tokens.then(|| "enable-bootstrap-token-auth".to_owned()));
    flags
}

/// What the controller manager and the scheduler share. The rate suits thousands of nodes joining at once.
fn client_flags(name: &str) -> Vec<String> {
    let fixed = ["leader-elect=false", "secure-port=0", "kube-api-qps=500", "kube-api-burst=1000"];
    fixed.map(str::to_owned).into_iter().chain([format!("kubeconfig=pki/{name}.conf")]).collect()
}

fn controller_manager_flags(grace_seconds: u32, options: &Options) -> Vec<String> {
    let mut flags = client_flags("controller-manager");
    flags.extend([
        "controllers=*,bootstrapsigner,tokencleaner".into(),
        "cluster-signing-cert-file=pki/ca.crt".into(),
        "cluster-signing-key-file=pki/ca.key".into(),
        "root-ca-file=pki/ca.crt".into(),
        "service-account-private-key-file=pki/sa.key".into(),
        // The default is a system folder, which it would create.
        "flex-volume-plugin-dir=flex-volumes".into(),
        format!("cluster-cidr={}", ranges(options, network::POD_SUBNET, network::POD_SUBNET_V6)),
        service_ranges(options),
        format!("node-monitor-grace-period={grace_seconds}s"),
        format!("node-monitor-period={}s", (grace_seconds / 10).clamp(1, 5)),
    ]);
    flags
}

async fn api_server_is_ready(client: &Client) -> Result<()> {
    client.request_text(http::Request::get("/readyz").body(Vec::new())?).await?;
    for namespace in ["kube-system", "kube-public", "kube-node-lease"] {
        Api::<Namespace>::all(client.clone()).get(namespace).await?;
    }
    Ok(())
}

/// Pods are refused until their service account exists, and `admin` grants nothing until it is aggregated.
async fn controllers_are_working(client: &Client) -> Result<()> {
    Api::<ServiceAccount>::namespaced(client.clone(), "default").get("default").await?;
    let admin = Api::<ClusterRole>::all(client.clone()).get("admin").await?;
    admin.rules.filter(|rules| !rules.is_empty()).map(drop).context("the role admin has no rules yet")
}
