//! `sandbox up`: starts a sandbox with its hosts or simulated nodes, and says how to use it.

use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use boatswain_api::machines::names::NAMESPACE;
use clap::Args;
use futures::future::try_join_all;
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use kube::api::ListParams;
use serde::Serialize;

use super::{Format, Which, controller};
use crate::daemon::{Daemon, wait_for};
use crate::process::{as_typed, quoted};
use crate::sandbox::DEFAULT_NAME;
use crate::simulated::Simulation;
use crate::{
    HostOptions, KUBEADM_BOOTSTRAP_GROUP, KubeletOptions, Options, Sandbox, can_run_hosts, host, network,
    util,
};

/// The arguments of `sandbox up`.
#[derive(Debug, Args)]
pub struct Up {
    #[command(flatten)]
    which: Which,
    /// How many hosts to boot, or nodes to simulate
    #[arg(long, default_value_t = 2, value_name = "N", value_parser = clap::value_parser!(u32).range(..=10_000))]
    hosts: u32,
    /// Simulate nodes on loopback even where real hosts could run
    #[arg(long)]
    simulated: bool,
    /// Neither install nor run boatswain
    #[arg(long)]
    bare: bool,
    /// How to print the result
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    output: Format,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    name: String,
    simulated: bool,
    kubeconfig: PathBuf,
    kubectl: PathBuf,
    ssh_key: PathBuf,
    profile: PathBuf,
    local_root: PathBuf,
    machine_set: PathBuf,
    bare: bool,
    hosts: Vec<ReportedHost>,
    simulated_nodes: u32,
}

#[derive(Serialize)]
struct ReportedHost {
    name: String,
    user: &'static str,
    address: Ipv4Addr,
}

pub(super) async fn run(
    Up { which: Which { name }, hosts: count, simulated, bare, output }: Up,
) -> Result<()> {
    let obstacle = if simulated { None } else { can_run_hosts().err() };
    if let Some(obstacle) = &obstacle {
        eprintln!("Booting real hosts {obstacle}, so this sandbox simulates its nodes");
    }
    let simulated = simulated || obstacle.is_some();
    ensure!(
        simulated || count <= network::MAX_HOSTS.into(),
        "a sandbox holds at most {} real hosts; use --simulated for more",
        network::MAX_HOSTS
    );

    eprintln!("Starting the control plane");
    // It is ephemeral until it is whole, so an interrupted start leaves nothing.
    let options = Options { name: name.clone(), simulated, ephemeral: true, ..Default::default() };
    let mut sandbox = Sandbox::up(options).await?;
    let mut hosts = Vec::new();
    if simulated {
        eprintln!("Joining simulated nodes: {count}");
        start_simulation(&sandbox, count).await?;
    } else {
        eprintln!("Booting hosts: {count}");
        for host in try_join_all((0..count).map(|_| sandbox.add_host(HostOptions::default()))).await? {
            hosts.push(ReportedHost {
                name: host.name().to_owned(),
                user: host::USER,
                address: host.address(),
            });
        }
    }
    if !bare {
        eprintln!("Installing and starting boatswain");
        controller::install(&sandbox).await?;
        controller::start(&sandbox).await?;
    }
    let machine_set = controller::write_machine_set(&sandbox, controller::MACHINE_SET)?;
    sandbox.keep()?;

    let report = Report {
        name,
        simulated,
        kubeconfig: sandbox.kubeconfig().to_owned(),
        kubectl: sandbox.kubectl().to_owned(),
        ssh_key: sandbox.ssh_key().to_owned(),
        profile: sandbox.profile_manifest(),
        local_root: sandbox.kit_dir().to_owned(),
        machine_set,
        bare,
        hosts,
        simulated_nodes: if simulated { count } else { 0 },
    };
    let text = match output {
        Format::Text => report.lines(&as_typed(&sandbox.launcher.program)).join("\n"),
        Format::Json => serde_json::to_string_pretty(&report)?,
    };
    writeln!(io::stdout(), "{text}").context("cannot print the result")
}

/// Runs the kubelets in a process of the sandbox's, so that they outlast this one.
async fn start_simulation(sandbox: &Sandbox, count: u32) -> Result<()> {
    let launcher = &sandbox.launcher;
    let simulation = sandbox.simulation(sandbox.bootstrap_token(KUBEADM_BOOTSTRAP_GROUP).await?).await?;
    let file = launcher.folder.join("simulation.json");
    util::write(&file, serde_json::to_vec(&simulation)?)?;
    let mut command = launcher.daemon("kubelets", &launcher.program);
    command.args(["sandbox", "simulate"]).arg(file).arg(count.to_string());
    let kubelets = [Daemon::spawn(&launcher.folder, "kubelets", command)?];

    // A kubelet's Lease is its last step. Listing one gives the number of the rest.
    let leases = Api::<Lease>::namespaced(sandbox.cluster.admin.clone(), "kube-node-lease");
    // Waiting in steps puts the deadline on progress, however many there are.
    for wanted in (0..count).step_by(100).chain([count]) {
        wait_for("the simulated nodes", &kubelets, || async {
            let page = leases.list_metadata(&ListParams::default().limit(1)).await?;
            let joined = i64::from(!page.items.is_empty()) + page.metadata.remaining_item_count.unwrap_or(0);
            ensure!(joined >= wanted.into(), "only {joined} of {count} have joined");
            Ok(())
        })
        .await?;
    }
    Ok(())
}

pub(super) async fn simulate(file: &Path, count: u32) -> Result<()> {
    let simulation: Simulation = serde_json::from_str(&util::read(file)?)
        .with_context(|| format!("cannot parse {}", file.display()))?;
    let names = (1..=count).map(|number| format!("simulated-{number}"));
    let _running = simulation.start(names.map(KubeletOptions::named).collect())?;
    std::future::pending().await
}

impl Report {
    fn lines(&self, program: &str) -> Vec<String> {
        let which = if self.name == DEFAULT_NAME { String::new() } else { format!(" --name {}", self.name) };
        let exec = format!("  {program} sandbox exec{which} --");
        let [kubeconfig, key, profile, local_root, machine_set] =
            [&self.kubeconfig, &self.ssh_key, &self.profile, &self.local_root, &self.machine_set]
                .map(|path| quoted(path));

        let mut lines = vec![format!("Kubeconfig  {kubeconfig}")];
        if self.simulated {
            lines.push(format!("Nodes       {}, simulated: they run no containers", self.simulated_nodes));
        } else {
            lines.push(format!("SSH key     {key}"));
            lines.push(format!("Profile     {profile}"));
            lines.push(format!("Local root  {local_root}"));
            lines.extend(
                self.hosts.iter().map(|host| format!("{:<11} {}@{}", host.name, host.user, host.address)),
            );
        }
        lines.push("\nNext:".to_owned());
        if self.bare {
            lines.push(format!("{exec} boatswain {}", controller::INSTALL.join(" ")));
            lines.extend((!self.simulated).then(|| format!("{exec} kubectl apply -f {profile}")));
            lines.push(format!("{exec} boatswain run --components=all --local-root {local_root} &"));
        }
        if let Some(ReportedHost { user, address, .. }) = self.hosts.first() {
            lines.push(format!("{exec} boatswain host add {user}@{address} --key {key}"));
        }
        lines.push(format!("{exec} kubectl apply -f {machine_set}"));
        lines.push(format!(
            "{exec} kubectl -n {NAMESPACE} wait machineset/workers --for=jsonpath=.status.readyReplicas=2 --timeout=3m"
        ));
        lines.push(format!("{exec} kubectl get nodes"));
        lines.push(format!("  {program} sandbox down{which}"));
        lines
    }
}
