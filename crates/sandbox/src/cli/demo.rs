//! `sandbox demo`: the main job from start to end, with the commands that a user would type.

mod balancer;
mod machines;
mod operators;
mod releases;

use std::ffi::OsStr;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use boatswain_api::names;
use boatswain_nodes::{Drain, Drainer};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use tokio::process::Command;

use super::controller;
use crate::process::as_typed;
use crate::{
    BUSYBOX_IMAGE, HostOptions, KubeletOptions, Options, Sandbox, SandboxHost, SimulatedKubelet,
    can_run_hosts, host,
};

const GREETING: &str = "echo Hello from $HOSTNAME; trap exit TERM; sleep 86400 & wait";
/// An image of this program, which plays the operator and the speakers.
const IMAGE: &str = "boatswain:demo";
const DRAIN_LIMIT: Duration = Duration::from_secs(60);

pub(super) async fn run() -> Result<()> {
    let started = Instant::now();
    let obstacle = can_run_hosts().err();
    heading("Starting etcd, the API server, the controller manager and the scheduler");
    let name = format!("demo-{}", std::process::id());
    let sandbox = Sandbox::up(Options { name, ephemeral: true, ..Options::default() }).await?;
    let demo = Demo { sandbox };
    demo.start_boatswain().await?;
    let (joined, _kubelets) = match obstacle {
        None => (Some(demo.with_real_hosts().await?), Vec::new()),
        Some(obstacle) => (None, demo.with_simulated_nodes(&obstacle).await?),
    };
    demo.heal_a_machine_set().await?;
    demo.upgrade_and_downgrade().await?;
    let registry = demo.sandbox.start_registry().await.ok();
    demo.install_an_operator(registry.as_ref()).await?;
    demo.balance_a_service(registry.as_ref().and(joined.as_ref())).await?;
    let program = as_typed(&demo.sandbox.launcher.program);
    demo.sandbox.down().await?;
    let seconds = started.elapsed().as_secs();
    heading(&format!(
        "Done in {seconds} s, and the sandbox is gone. `{program} sandbox up` starts one to keep."
    ));
    Ok(())
}

fn heading(text: &str) {
    println!("\n== {text}");
}

struct Demo {
    sandbox: Sandbox,
}

impl Demo {
    /// Returns the host that remains.
    async fn with_real_hosts(&self) -> Result<SandboxHost> {
        heading("Booting two hosts, with systemd and sshd and nothing of Kubernetes");
        let hosts = try_join_all([(); 2].map(|()| self.sandbox.add_host(HostOptions::default()))).await?;
        let logins: Vec<String> =
            hosts.iter().map(|host| format!("{}@{}", host::USER, host.address())).collect();

        heading("Saying what hosts run, in a profile");
        self.kubectl(&["apply", "-f", &self.sandbox.profile_manifest().to_string_lossy()]).await?;

        heading("Joining both hosts over SSH");
        let key = self.sandbox.ssh_key().to_string_lossy();
        let add = ["host", "add", "--key", &key].into_iter().chain(logins.iter().map(String::as_str));
        self.boatswain(&add.collect::<Vec<_>>()).await?;
        self.kubectl(&["get", "hosts"]).await?;

        let node = self.run_a_pod().await?;
        self.kubectl(&["logs", "deployment/hello"]).await?;

        heading(&format!("Removing {node}, where the pod runs: drain, clean, delete the Node"));
        let leaving = hosts.iter().find(|host| host.name() == node).context("the pod runs on no host")?;
        self.boatswain(&["host", "remove", &leaving.address().to_string()]).await?;
        let left = leaving
            .run("ls -d /usr/local/bin/* /etc/kubernetes /var/lib/kubelet 2>/dev/null || true")
            .await?;
        ensure!(left.is_empty(), "the host was not cleaned: {left}");
        println!("{node} has no kubelet, containerd or credentials left.");
        self.show_where_the_pod_went().await?;
        self.boatswain(&["why"]).await?;
        hosts.into_iter().find(|host| host.name() != node).context("no host remains")
    }

    /// Returns the kubelet that remains, which runs until it is dropped.
    async fn with_simulated_nodes(&self, obstacle: &str) -> Result<Vec<SimulatedKubelet>> {
        heading(&format!("Booting real hosts {obstacle}, so two simulated kubelets join instead"));
        println!(
            "They bootstrap for real, but run no containers. Joining over SSH and cleaning are skipped."
        );
        let mut kubelets =
            self.sandbox.simulate_kubelets(["node-1", "node-2"].map(KubeletOptions::named)).await?;
        for kubelet in &mut kubelets {
            kubelet.ready().await?;
        }
        self.kubectl(&["get", "csr,nodes"]).await?;

        let name = self.run_a_pod().await?;
        heading(&format!("Draining {name}, where the pod runs, and deleting its Node"));
        let client = self.sandbox.client().await?;
        let node = Api::<Node>::all(client.clone()).get(&name).await.context("cannot read the Node")?;
        let (drainer, started) = (Drainer::uncached(client.clone()), Instant::now());
        while drainer.drain(&node).await? != Drain::Done {
            ensure!(started.elapsed() < DRAIN_LIMIT, "the drain of {name} does not finish");
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        kubelets.retain(|kubelet| kubelet.name() != name);
        let uid = node.uid().unwrap_or_default();
        boatswain_runtime::delete_exactly(&Api::<Node>::all(client), &name, &uid).await?;
        self.show_where_the_pod_went().await.map(|()| kubelets)
    }

    /// Returns the pod's Node.
    async fn run_a_pod(&self) -> Result<String> {
        heading("Running a pod");
        let image = format!("--image={BUSYBOX_IMAGE}");
        self.kubectl(&["create", "deployment", "hello", &image, "--", "sh", "-c", GREETING]).await?;
        self.kubectl(&["rollout", "status", "deployment/hello", "--timeout=2m"]).await?;
        let pods = Api::<Pod>::namespaced(self.sandbox.client().await?, "default");
        let pods = pods.list(&ListParams::default()).await.context("cannot list the pods")?;
        pods.into_iter().find_map(|pod| pod.spec?.node_name).context("the pod is on no Node")
    }

    async fn show_where_the_pod_went(&self) -> Result<()> {
        heading("The pod has moved to the Node that remains");
        self.kubectl(&["rollout", "status", "deployment/hello", "--timeout=2m"]).await?;
        self.kubectl(&["get", "nodes"]).await?;
        self.kubectl(&[
            "get",
            "pods",
            "-o",
            "custom-columns=POD:.metadata.name,STATUS:.status.phase,NODE:.spec.nodeName",
        ])
        .await
    }

    async fn start_boatswain(&self) -> Result<()> {
        heading("Installing and starting boatswain");
        self.boatswain(&controller::INSTALL).await?;
        println!("$ boatswain run --components=all --local-root kit --inventory-interval=1 &");
        controller::start(&self.sandbox).await
    }

    async fn boatswain(&self, arguments: &[&str]) -> Result<()> {
        self.show_and_run(names::PROGRAM, &self.sandbox.launcher.program, arguments).await
    }

    async fn kubectl(&self, arguments: &[&str]) -> Result<()> {
        self.show_and_run("kubectl", self.sandbox.kubectl(), arguments).await
    }

    async fn show_and_run(&self, name: &str, program: &Path, arguments: &[&str]) -> Result<()> {
        let words: Vec<String> = arguments.iter().map(|argument| self.shown(argument)).collect();
        println!("$ {name} {}", words.join(" "));
        let status = self.command(program).args(arguments).status().await;
        ensure!(
            status.with_context(|| format!("cannot run {name}"))?.success(),
            "the demo stops, because {name} failed"
        );
        Ok(())
    }

    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::from(self.sandbox.command(program));
        command
            .env("KUBECACHEDIR", self.sandbox.dir().join("kube-cache"))
            .stdin(Stdio::null())
            .kill_on_drop(true);
        command
    }

    /// A word as a user in the sandbox's folder would type it.
    fn shown(&self, word: &str) -> String {
        let word =
            Path::new(word).strip_prefix(self.sandbox.dir()).map_or(word.into(), Path::to_string_lossy);
        if word.contains(' ') { format!("'{word}'") } else { word.into_owned() }
    }
}
