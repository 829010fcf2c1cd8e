//! A sandbox as its owner sees it: bringing it up, adding nodes, reaching in, and taking it down.

use std::ffi::OsStr;
use std::io;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use boatswain_api::{HostProfile, HostProfileSpec, names};
use k8s_openapi::api::core::v1::Node;

use crate::cloud::{self, Console};
use crate::cluster::{Cluster, KUBEADM_BOOTSTRAP_GROUP, Server, kubeadm};
use crate::enter::{self, Launcher};
use crate::folder::{Folder, State};
use crate::host::{self, HostOptions, SandboxHost, can_run_hosts};
use crate::registry::SandboxRegistry;
use crate::simulated::{self, KubeletOptions, SimulatedKubelet};
use crate::supervisor::{self, Tether};
use crate::tools::Tools;
use crate::{network, profile, util};

pub(crate) const DEFAULT_NAME: &str = "default";
/// A kubelet renews its Lease at most about once a second.
const SHORTEST_GRACE_SECONDS: u32 = 4;

/// How to start a sandbox.
#[derive(Clone, Debug)]
pub struct Options {
    /// Tells it from the other sandboxes on this machine.
    pub name: String,
    /// The program whose `sandbox` subcommand is [`crate::cli`]. The default is the running one.
    pub program: PathBuf,
    /// Stays on loopback, without real hosts. This is implied where [`can_run_hosts`] fails.
    pub simulated: bool,
    /// Removes the sandbox when the [`Sandbox`] is dropped or this process dies.
    pub ephemeral: bool,
    /// How long a silent node stays Ready, in place of 50 seconds. Kubelets' heartbeats are paced to suit.
    pub node_grace_seconds: Option<u32>,
    /// How long kubelets' certificates last, in place of a year.
    pub certificate_seconds: Option<u32>,
    /// Whether the API server accepts bootstrap tokens. kubeadm's does, and OpenShift's does not.
    pub bootstrap_tokens: bool,
    /// Whether the controller manager gives each Node its `podCIDRs`, without which no pod runs on a real host.
    pub pod_cidrs: bool,
    /// Whether pods and Services have IPv6 addresses too.
    pub dual_stack: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            name: DEFAULT_NAME.to_owned(),
            program: std::env::current_exe().unwrap_or_else(|_| names::PROGRAM.into()),
            simulated: false,
            ephemeral: false,
            node_grace_seconds: None,
            certificate_seconds: None,
            bootstrap_tokens: true,
            pod_cidrs: true,
            dual_stack: false,
        }
    }
}

/// A running local cluster.
pub struct Sandbox {
    owner: Owner,
    pub(crate) launcher: Launcher,
    pub(crate) cluster: Cluster,
    /// The hosts' system, unless the sandbox is simulated.
    pub(crate) image: Option<PathBuf>,
    profile: HostProfileSpec,
    kubeconfig: PathBuf,
    kubectl: PathBuf,
    kit_dir: PathBuf,
    ssh_key: PathBuf,
}

/// Removes the sandbox when dropped, unless its tether was released.
struct Owner {
    folder: Folder,
    state: State,
    tether: Option<Tether>,
}

impl Drop for Owner {
    fn drop(&mut self) {
        if self.tether.is_some()
            && let Err(error) = self.folder.remove_if_run_by(&self.state.supervisor)
        {
            eprintln!("Cannot remove the sandbox {}: {error:#}", self.folder.name());
        }
    }
}

impl Sandbox {
    /// Starts a control plane with no nodes, first installing what is missing and clearing away dead sandboxes.
    pub async fn up(options: Options) -> Result<Self> {
        let folder = Folder::named(&options.name)?;
        ensure!(
            options.node_grace_seconds.is_none_or(|seconds| seconds >= SHORTEST_GRACE_SECONDS),
            "the node grace period must be at least {SHORTEST_GRACE_SECONDS} seconds"
        );
        let program = std::path::absolute(&options.program).context("the sandbox's program has no path")?;
        let launcher = Launcher { program, folder: folder.clone() };
        let isolated = !options.simulated && can_run_hosts().is_ok();
        let tools = Tools::find().await?;
        let image = if isolated { Some(host::image::prepare().await?) } else { None };

        let Launcher { program, folder: owned } = launcher.clone();
        let owner = util::blocking(move || {
            let (state, tether) = supervisor::start(&program, &owned, isolated)?;
            Ok(Owner { folder: owned, state, tether: Some(tether) })
        })
        .await?;
        if isolated {
            enter::write_name_service(&folder)?;
            network::create_bridge(&launcher).await?;
        }
        let (kubectl, kit_dir, ssh_key) =
            (folder.join("bin/kubectl"), folder.join("kit"), folder.join("id_ed25519"));
        util::create_dir(&folder.join("bin"))?;
        std::os::unix::fs::symlink(&tools.kubectl, &kubectl)
            .context("cannot link kubectl into the sandbox")?;
        std::os::unix::fs::symlink(&launcher.program, folder.join("bin").join(names::PROGRAM))
            .context("cannot link boatswain into the sandbox")?;
        host::write_ssh_key(&ssh_key)?;

        let kit = (kit_dir.clone(), tools.kubelet.clone(), image.clone(), options.dual_stack);
        let (cluster, profile) = tokio::join!(
            Cluster::start(&launcher, &owner.state, &tools, &options),
            util::blocking(move || profile::create(&kit.0, &kit.1, kit.2.as_deref(), kit.3)),
        );
        let (cluster, profile, kubeconfig) = (cluster?, profile?, folder.kubeconfig());
        let mut sandbox =
            Self { owner, launcher, cluster, image, profile, kubeconfig, kubectl, kit_dir, ssh_key };
        let manifest = HostProfile::new(names::DEFAULT_PROFILE, sandbox.profile());
        util::write(&sandbox.profile_manifest(), serde_saphyr::to_string(&manifest)?)?;
        cloud::server::start(&sandbox).await?;
        if !options.ephemeral {
            sandbox.keep()?;
        }
        Ok(sandbox)
    }

    /// Lets an ephemeral sandbox outlive this value and this process.
    pub fn keep(&mut self) -> Result<()> {
        self.owner.tether.take().map_or(Ok(()), Tether::release)
    }

    /// Ends every process of the sandbox, those from [`Self::command`] too, and deletes its files.
    pub async fn down(&self) -> Result<()> {
        let (folder, supervisor) = (self.owner.folder.clone(), self.owner.state.supervisor.clone());
        util::blocking(move || folder.remove_if_run_by(&supervisor)).await
    }

    /// Whether it is on loopback, without real hosts.
    pub fn is_simulated(&self) -> bool {
        self.image.is_none()
    }

    /// The sandbox's folder, which is deleted with it. The control plane's logs are in `logs`.
    pub fn dir(&self) -> &Path {
        self.owner.folder.path()
    }

    /// An administrator's kubeconfig, which works both inside the sandbox's network and outside.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// An administrator's client.
    pub async fn client(&self) -> Result<kube::Client> {
        Ok(self.cluster.admin.clone())
    }

    /// A kubectl of the cluster's version.
    pub fn kubectl(&self) -> &Path {
        &self.kubectl
    }

    /// The OpenSSH private key that every host accepts for `core` and `root`.
    pub fn ssh_key(&self) -> &Path {
        &self.ssh_key
    }

    /// The folder that holds the files of [`Self::profile`]'s kit.
    pub fn kit_dir(&self) -> &Path {
        &self.kit_dir
    }

    /// The profile with which the sandbox's hosts become nodes.
    pub fn profile(&self) -> HostProfileSpec {
        self.profile.clone()
    }

    /// A file with [`Self::profile`] as the default HostProfile.
    pub fn profile_manifest(&self) -> PathBuf {
        self.dir().join("profile.yaml")
    }

    /// An address on the hosts' subnet at which nothing answers.
    pub fn unused_address(&self) -> Ipv4Addr {
        network::UNUSED
    }

    /// A command that runs inside the sandbox's network, with `KUBECONFIG` set, kubectl on `PATH` and no
    /// proxy. The child's pid is the program's own.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        self.launcher.command(program)
    }

    /// Listens on a free port of 127.0.0.1 inside the sandbox's network.
    pub fn listen(&self) -> io::Result<TcpListener> {
        self.within(|| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))
    }

    /// Calls `open` inside the sandbox's network. The sockets and threads that it makes stay there.
    pub fn within<T: Send>(&self, open: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        match &self.owner.state.isolation {
            Some(isolation) => network::within(&isolation.network, open),
            None => open(),
        }
    }

    /// Kills a part of the control plane and starts it again. Returns when the API server is ready.
    pub async fn restart(&self, server: Server) -> Result<()> {
        self.cluster.restart(&self.launcher, server).await
    }

    /// Starts a registry from which the hosts can pull. It needs a sandbox with hosts, and `docker-registry`.
    pub async fn start_registry(&self) -> Result<SandboxRegistry> {
        let isolation =
            self.owner.state.isolation.as_ref().context("this sandbox has no network of its own")?;
        SandboxRegistry::start(&self.launcher, &isolation.network, &self.dir().join("registry")).await
    }

    /// Lets the API server reach the pods of the Nodes that there are now, as a pod network would.
    pub async fn route_to_pods(&self) -> Result<()> {
        anyhow::ensure!(!self.is_simulated(), "this sandbox has no network of its own");
        let nodes = kube::Api::<Node>::all(self.client().await?).list(&Default::default()).await;
        for node in nodes.context("cannot list the Nodes")? {
            let addresses = node.status.and_then(|status| status.addresses).into_iter().flatten();
            let address = addresses
                .filter(|it| it.type_ == "InternalIP")
                .find_map(|it| it.address.parse::<Ipv4Addr>().ok());
            if let Some((subnet, address)) = node.spec.and_then(|spec| spec.pod_cidr).zip(address) {
                network::route(&self.launcher, &subnet, address).await?;
            }
        }
        Ok(())
    }

    /// The socket on which the sandbox's programs ask for names from now on. It needs a sandbox with hosts.
    pub fn listen_for_dns(&self) -> Result<UdpSocket> {
        let isolation =
            self.owner.state.isolation.as_ref().context("this sandbox has no network of its own")?;
        let socket = network::within(&isolation.network, || UdpSocket::bind((Ipv4Addr::LOCALHOST, 53)))?;
        let switch = self.dir().join("etc/nsswitch.conf");
        util::write(
            &switch,
            std::fs::read_to_string(&switch)?.replace("hosts: files\n", "hosts: files dns\n"),
        )?;
        Ok(socket)
    }

    /// Boots a new host and returns when its sshd answers. Several may boot at once.
    pub async fn add_host(&self, options: HostOptions) -> Result<SandboxHost> {
        let real = self.owner.state.isolation.as_ref().zip(self.image.as_ref());
        let (isolation, image) = real.context("cannot add a host to a simulated sandbox")?;
        let host = SandboxHost::create(&self.launcher, isolation, image, &self.ssh_key, options)?;
        host.power_on().await?;
        Ok(host)
    }

    /// The console for the VMs that Machines of the `local` provider have here.
    pub fn vms(&self) -> Console {
        Console::new(self.launcher.clone())
    }

    /// Creates a bootstrap token in `group`, and returns it as `ID.SECRET`.
    pub async fn bootstrap_token(&self, group: &str) -> Result<String> {
        kubeadm::create_token(&self.cluster.admin, group).await
    }

    /// Starts kubelets as tasks of this process, and returns without waiting for them to join.
    pub async fn simulate_kubelets(
        &self,
        kubelets: impl IntoIterator<Item = KubeletOptions>,
    ) -> Result<Vec<SimulatedKubelet>> {
        let kubelets: Vec<_> = kubelets.into_iter().collect();
        let default_token = if kubelets.iter().any(|kubelet| kubelet.token.is_none()) {
            self.bootstrap_token(KUBEADM_BOOTSTRAP_GROUP).await?
        } else {
            String::new()
        };
        self.simulation(default_token).await?.start(kubelets)
    }

    pub(crate) async fn simulation(&self, default_token: String) -> Result<simulated::Simulation> {
        let Cluster { endpoint, admin, lease_seconds, .. } = &self.cluster;
        let version =
            admin.apiserver_version().await.context("cannot read the API server's version")?.git_version;
        Ok(simulated::Simulation {
            endpoint: endpoint.clone(),
            version,
            lease_seconds: *lease_seconds,
            default_token,
        })
    }
}
