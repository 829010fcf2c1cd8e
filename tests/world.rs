//! A sandbox with boatswain installed, and the commands that a user would type at it.

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::{Output, Stdio},
    sync::atomic::{AtomicU32, Ordering},
};

use boatswain_sandbox::{KubeletOptions, Options, Sandbox, SimulatedKubelet, can_run_hosts};
use boatswain_testkit::{FaultProxy, eventually, skip};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde_json::{Value, json};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::controller::Controller;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_boatswain");
/// The user that controllers run as.
pub const SERVICE_ACCOUNT: &str = "system:serviceaccount:boatswain-system:boatswain";

/// Short enough that a dead node is noticed soon, and long enough that a busy machine kills none.
const NODE_GRACE_SECONDS: u32 = 16;

/// A control plane with real hosts keeps two cores busy, and runs alone. Two without them run side by side.
const CORES: u32 = 2;
static TURNS: Semaphore = Semaphore::const_new(CORES as usize);
static SERIAL: AtomicU32 = AtomicU32::new(0);

/// The program that a world runs. `make soak` names a release build.
fn program() -> PathBuf {
    std::env::var_os("BOATSWAIN_PROGRAM").map_or(PROGRAM.into(), PathBuf::from)
}

pub async fn take_turn(is_simulated: bool) -> SemaphorePermit<'static> {
    TURNS.acquire_many(if is_simulated { 1 } else { CORES }).await.unwrap()
}

pub struct World {
    pub sandbox: Sandbox,
    /// An administrator's client.
    pub client: Client,
    /// Stands between each controller and the API server. It does no harm until told to.
    pub proxy: FaultProxy,
    /// Where each controller finds AWS. Until a test starts the stand-in it is the proxy, never the real one.
    pub aws_endpoint: Option<String>,
    /// The same for Azure, and for Microsoft Entra.
    pub azure_endpoint: Option<String>,
    /// More variables for each controller.
    pub environment: Vec<(&'static str, String)>,
    service_account_token: String,
    _turn: SemaphorePermit<'static>,
}

/// What a command printed, and its exit status.
#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(output: Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    /// The standard output of a command that had to succeed.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    pub fn result(self) -> Result<String, String> {
        if self.code == 0 { Ok(self.stdout) } else { Err(self.stdout + &self.stderr) }
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }
}

impl World {
    /// A control plane on loopback, which needs no root.
    pub async fn simulated() -> Self {
        Self::start(Options { simulated: true, ..Options::default() }).await
    }

    /// Like [`World::simulated`], with an API server that takes no bootstrap tokens, as OpenShift's.
    pub async fn simulated_without_bootstrap_tokens() -> Self {
        Self::start(Options { simulated: true, bootstrap_tokens: false, ..Options::default() }).await
    }

    /// Like [`World::simulated`], with a controller manager that gives Nodes no `podCIDRs`.
    pub async fn simulated_without_pod_cidrs() -> Self {
        Self::start(Options { simulated: true, pod_cidrs: false, ..Options::default() }).await
    }

    /// Like [`World::simulated`], where a Node may be silent for this many seconds, and heartbeats are as rare.
    pub async fn simulated_with_grace(seconds: u32) -> Self {
        Self::start(Options { simulated: true, node_grace_seconds: Some(seconds), ..Options::default() })
            .await
    }

    /// A world that can boot real hosts, with the sandbox's profile as the default. Without root, a reported skip.
    pub async fn real() -> Option<Self> {
        Self::real_with_certificates(None).await
    }

    /// Like [`World::real`], with kubelet certificates that last this many seconds.
    pub async fn real_with_certificates(seconds: Option<u32>) -> Option<Self> {
        Self::real_with(Options { certificate_seconds: seconds, ..Options::default() }).await
    }

    /// Like [`World::real`], with an API server that takes no bootstrap tokens, as OpenShift's.
    pub async fn real_without_bootstrap_tokens() -> Option<Self> {
        Self::real_with(Options { bootstrap_tokens: false, ..Options::default() }).await
    }

    /// Like [`World::real`], with IPv6 for pods and Services too.
    pub async fn real_dual_stack() -> Option<Self> {
        Self::real_with(Options { dual_stack: true, ..Options::default() }).await
    }

    /// Like [`World::real`], with heartbeats as in [`World::simulated_with_grace`].
    pub async fn real_with_grace(seconds: u32) -> Option<Self> {
        Self::real_with(Options { node_grace_seconds: Some(seconds), ..Options::default() }).await
    }

    async fn real_with(options: Options) -> Option<Self> {
        if let Err(why) = can_run_hosts() {
            skip(format!("real hosts: {why}"));
            return None;
        }
        let world = Self::start(options).await;
        world.kubectl(&["apply", "-f", world.sandbox.profile_manifest().to_str().unwrap()]).await.ok();
        Some(world)
    }

    async fn start(options: Options) -> Self {
        let turn = take_turn(options.simulated).await;
        let options = Options {
            name: format!("e2e-{}-{}", std::process::id(), SERIAL.fetch_add(1, Ordering::Relaxed)),
            program: program(),
            ephemeral: true,
            node_grace_seconds: options.node_grace_seconds.or(Some(NODE_GRACE_SECONDS)),
            ..options
        };
        let sandbox = Sandbox::up(options).await.unwrap();
        let kubeconfig = Kubeconfig::read_from(sandbox.kubeconfig()).unwrap();
        let upstream =
            Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap();
        let mut world = Self {
            client: boatswain_runtime::connect(upstream.clone()).unwrap(),
            proxy: FaultProxy::start(sandbox.listen().unwrap(), upstream).await,
            sandbox,
            aws_endpoint: None,
            azure_endpoint: None,
            environment: Vec::new(),
            service_account_token: String::new(),
            _turn: turn,
        };
        world.boatswain(&["install", "--no-deployment"]).await.ok();
        let token =
            world.kubectl(&["-n", "boatswain-system", "create", "token", "boatswain", "--duration=3h"]).await;
        world.service_account_token = token.ok().trim().to_owned();
        // The default service account appears a moment after its namespace, and no pod is admitted before.
        eventually("the default service account", async || {
            world.kubectl(&["get", "sa", "default"]).await.result()
        })
        .await;
        world
    }

    /// Runs `boatswain` as an administrator, inside the sandbox's network.
    pub async fn boatswain(&self, arguments: &[&str]) -> Ran {
        self.run(&program(), arguments).await
    }

    pub async fn kubectl(&self, arguments: &[&str]) -> Ran {
        self.run(self.sandbox.kubectl(), arguments).await
    }

    pub async fn run(&self, program: &Path, arguments: &[&str]) -> Ran {
        let mut command = tokio::process::Command::from(self.sandbox.command(program));
        command
            .args(arguments)
            .env("KUBECONFIG", self.sandbox.kubeconfig())
            .env("KUBECACHEDIR", self.path("kube-cache"));
        Ran::of(command.stdin(Stdio::null()).kill_on_drop(true).output().await.unwrap())
    }

    /// `kubectl apply` of one object.
    pub async fn apply(&self, object: Value) {
        let path =
            self.file(&format!("object-{}.json", SERIAL.fetch_add(1, Ordering::Relaxed)), object.to_string());
        self.kubectl(&["apply", "-f", &path]).await.ok();
    }

    pub async fn apply_all(&self, objects: impl IntoIterator<Item = Value>) {
        self.apply(json!({ "apiVersion": "v1", "kind": "List", "items": Vec::from_iter(objects) })).await;
    }

    /// Whether the API server would allow `user` this request, in the words of `kubectl auth can-i`.
    pub async fn may(&self, user: &str, request: &[&str]) -> bool {
        let ran = self.kubectl(&[&["auth", "can-i", "--as", user], request].concat()).await;
        // A refusal and a failure to ask have the same exit status.
        assert!(ran.code == 0 || ran.stdout.starts_with("no"), "{ran:?}");
        ran.code == 0
    }

    /// Starts a simulated kubelet, and waits until its Node is Ready.
    pub async fn ready_kubelet(&self, options: KubeletOptions) -> SimulatedKubelet {
        let kubelet = self.sandbox.simulate_kubelets([options]).await.unwrap().remove(0);
        kubelet.ready().await.unwrap();
        kubelet
    }

    /// `kubectl patch` with a merge patch.
    pub async fn patch(&self, object: &str, patch: Value) {
        self.kubectl(&["patch", object, "--type=merge", "-p", &patch.to_string()]).await.ok();
    }

    /// A path that goes when the sandbox does.
    pub fn path(&self, name: &str) -> PathBuf {
        self.sandbox.dir().join(name)
    }

    /// Writes a file that goes when the sandbox does, and returns its path.
    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        std::fs::File::create(self.path(name)).unwrap().write_all(content.as_ref()).unwrap();
        self.path(name).to_str().unwrap().to_owned()
    }

    /// Starts `boatswain run` as its service account, through the proxy. Unless `arguments` name an
    /// `--identity`, all controllers share one, as the restarts of a pod do.
    pub fn controller(&self, arguments: &[&str]) -> Controller {
        let kubeconfig = self.path("controller.kubeconfig");
        if !kubeconfig.exists() {
            self.proxy.write_kubeconfig(&kubeconfig, &self.service_account_token);
        }
        self.controller_with(&kubeconfig, arguments)
    }

    /// Like [`World::controller`], but straight to the API server.
    pub fn direct_controller(&self, arguments: &[&str]) -> Controller {
        let path = self.path("direct.kubeconfig");
        if !path.exists() {
            let mut kubeconfig = json!(Kubeconfig::read_from(self.sandbox.kubeconfig()).unwrap());
            kubeconfig["users"][0]["user"] = json!({ "token": self.service_account_token });
            std::fs::write(&path, kubeconfig.to_string()).unwrap();
        }
        self.controller_with(&path, arguments)
    }

    fn controller_with(&self, kubeconfig: &Path, arguments: &[&str]) -> Controller {
        let mut command = self.sandbox.command(program());
        command.args(["run", "--listen=127.0.0.1:0"]).args(arguments).arg("--kubeconfig").arg(kubeconfig);
        command.arg("--local-root").arg(self.sandbox.kit_dir()).arg("--cache-dir").arg(self.path("cache"));
        command.env("POD_NAME", "under-test");
        let is_a_clouds = |name: &str| name.starts_with("AWS_") || name.starts_with("AZURE_");
        for (name, _) in std::env::vars_os().filter(|(name, _)| is_a_clouds(&name.to_string_lossy())) {
            command.env_remove(name);
        }
        command.env("AWS_ENDPOINT_URL", self.aws_endpoint.clone().unwrap_or_else(|| self.proxy.url()));
        for name in ["AZURE_RESOURCE_MANAGER_ENDPOINT", "AZURE_AUTHORITY_HOST"] {
            command.env(name, self.azure_endpoint.clone().unwrap_or_else(|| self.proxy.url()));
        }
        command.envs(self.environment.iter().cloned());
        Controller::spawn(
            command,
            self.path(&format!("controller-{}.log", SERIAL.fetch_add(1, Ordering::Relaxed))),
        )
    }

    /// The reasons that `boatswain why` gives for `target`, or for the cluster if that is empty.
    pub async fn reasons(&self, target: &str) -> Vec<String> {
        let arguments: Vec<&str> =
            ["why", "-o", "json", target].into_iter().filter(|word| !word.is_empty()).collect();
        let report = self.boatswain(&arguments).await.json();
        let findings = report["findings"].as_array().unwrap().iter();
        let blockers =
            findings.flat_map(|finding| finding["blockers"].as_array().cloned().unwrap_or_default());
        blockers.map(|blocker| blocker["reason"].as_str().unwrap().to_owned()).collect()
    }

    /// Waits until `why` finds nothing wrong.
    pub async fn all_clear(&self) {
        eventually("the all-clear", async || self.boatswain(&["why"]).await.result()).await;
    }

    /// Waits until `why` gives `reason` for `target`, and returns what it prints for a person.
    pub async fn blocked(&self, target: &str, reason: &str) -> String {
        eventually(&format!("{target} to be blocked by {reason}"), async || {
            let arguments: Vec<&str> = ["why", target].into_iter().filter(|word| !word.is_empty()).collect();
            let ran = self.boatswain(&arguments).await;
            if ran.code == 1 && ran.stdout.contains(reason) {
                Ok(ran.stdout)
            } else {
                Err(ran.stdout + &ran.stderr)
            }
        })
        .await
    }
}

/// `Ok` if `condition` holds, or else what was `seen`: for [`eventually`].
pub fn holds(condition: bool, seen: impl std::fmt::Debug) -> Result<(), String> {
    if condition { Ok(()) } else { Err(format!("{seen:#?}")) }
}

/// Waits until `count` has grown by `more`.
pub async fn await_more(what: &str, more: usize, count: impl Fn() -> usize) {
    let wanted = count() + more;
    eventually(what, async || holds(count() >= wanted, count())).await;
}
