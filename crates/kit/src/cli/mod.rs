//! `boatswain kit`: its arguments, and the HostProfile that it prints.

mod gather;
mod publish;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use boatswain_api::{Arch, Component, HostProfile, HostProfileSpec, Kit, Os, dns, names, windows};
use clap::{Args, Subcommand, ValueEnum};

use self::publish::Destination;
pub use self::publish::read_docker_config;

/// The verbs of `boatswain kit`.
#[derive(Debug, Subcommand)]
pub enum Command {
    /// Copy a node's programs to a folder or a registry, and print a HostProfile that uses them
    Build(Build),
}

/// The arguments of `boatswain kit build`.
#[derive(Debug, Args)]
pub struct Build {
    /// The Kubernetes version, such as v1.35.3
    #[arg(long, value_name = "VERSION")]
    kubernetes: String,
    /// A folder, or oci://REGISTRY/REPOSITORY:TAG
    #[arg(long, value_name = "PLACE")]
    to: String,
    /// The hosts' operating system: linux or windows; may be repeated
    #[arg(long = "os", value_name = "OS", default_value = "linux", value_delimiter = ',', value_parser = parse_os)]
    systems: Vec<Os>,
    /// The hosts' processor: amd64, or for Linux also arm64, ppc64le or s390x; may be repeated
    #[arg(long = "arch", value_name = "ARCH", default_value = "amd64", value_delimiter = ',', value_parser = parse_arch)]
    arches: Vec<Arch>,
    /// Download https://HOST/PATH from URL/HOST/PATH instead
    #[arg(long, value_name = "URL")]
    mirror: Option<String>,
    /// Use this kubelet instead of the official one
    #[arg(long, value_name = "FILE")]
    kubelet: Option<PathBuf>,
    /// Use this containerd archive (.tar.gz) instead of the official one
    #[arg(long, value_name = "FILE")]
    containerd: Option<PathBuf>,
    /// Use this runc instead of the official one
    #[arg(long, value_name = "FILE")]
    runc: Option<PathBuf>,
    /// Use this archive of CNI plugins (.tgz) instead of the official one
    #[arg(long, value_name = "FILE")]
    cni_plugins: Option<PathBuf>,
    /// For Windows, use this kube-proxy.exe instead of the official one
    #[arg(long, value_name = "FILE")]
    kube_proxy: Option<PathBuf>,
    /// For Windows, use this kube-log-runner.exe instead of the official one
    #[arg(long, value_name = "FILE")]
    kube_log_runner: Option<PathBuf>,
    /// For Windows, use this windows_exporter.exe instead of the official one
    #[arg(long, value_name = "FILE")]
    windows_exporter: Option<PathBuf>,
    /// For Windows, add this csi-proxy.exe
    #[arg(long, value_name = "FILE")]
    csi_proxy: Option<PathBuf>,
    /// For Windows on OpenShift, which needs it, add this hybrid-overlay-node.exe
    #[arg(long, value_name = "FILE")]
    hybrid_overlay: Option<PathBuf>,
    /// For Windows on OpenShift on AWS, add this ecr-credential-provider.exe
    #[arg(long, value_name = "FILE")]
    ecr_credential_provider: Option<PathBuf>,
    /// For Windows on OpenShift on Azure, add this azure-cloud-node-manager.exe
    #[arg(long, value_name = "FILE")]
    cloud_node_manager: Option<PathBuf>,
    /// Do not download this component, such as windows-exporter; may be repeated
    #[arg(long, value_name = "COMPONENT", value_delimiter = ',', value_parser = parse_dispensable)]
    without: Vec<Component>,
    /// An image archive to preload on each host; may be repeated
    #[arg(long = "image-archive", value_name = "FILE")]
    image_archives: Vec<PathBuf>,
    /// Credentials for the push [default: config.json in $DOCKER_CONFIG or ~/.docker]
    #[arg(long, value_name = "FILE", env = "REGISTRY_AUTH_FILE")]
    auth_file: Option<PathBuf>,
    /// The Secret in boatswain-system with which the cluster will pull the kit
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    pull_secret: Option<String>,
    /// The HostProfile's name [default: default, or windows for Windows alone]
    #[arg(long, value_parser = parse_name)]
    name: Option<String>,
    /// The HostProfile's format
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
}

impl Build {
    /// The user's own files.
    fn given(&self) -> Vec<(Component, &PathBuf)> {
        let programs = [
            (Component::Kubelet, &self.kubelet),
            (Component::Containerd, &self.containerd),
            (Component::Runc, &self.runc),
            (Component::CniPlugins, &self.cni_plugins),
            (Component::KubeProxy, &self.kube_proxy),
            (Component::KubeLogRunner, &self.kube_log_runner),
            (Component::WindowsExporter, &self.windows_exporter),
            (Component::CsiProxy, &self.csi_proxy),
            (Component::HybridOverlay, &self.hybrid_overlay),
            (Component::EcrCredentialProvider, &self.ecr_credential_provider),
            (Component::CloudNodeManager, &self.cloud_node_manager),
        ];
        let programs = programs.into_iter().filter_map(|(component, file)| Some((component, file.as_ref()?)));
        programs.chain(self.image_archives.iter().map(|file| (Component::Images, file))).collect()
    }
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    Yaml,
    Json,
}

/// Runs a verb, with its result on stdout and its progress on stderr.
pub async fn run(command: Command) -> anyhow::Result<ExitCode> {
    let manifest = render(command).await?;
    std::io::stdout().write_all(manifest.as_bytes()).context("cannot print the HostProfile")?;
    Ok(ExitCode::SUCCESS)
}

/// Runs a verb and returns what [`run`] would print on stdout.
pub(crate) async fn render(command: Command) -> anyhow::Result<String> {
    let Command::Build(build) = command;
    let destination = Destination::open(&build.to, build.auth_file.as_deref())?;
    let scratch = destination.scratch()?;
    let blobs = gather::gather(&build, scratch.path()).await?;
    let artifacts = destination.publish(&blobs, scratch.path()).await?;

    let kit = Kit { artifacts, pull_secret: build.pull_secret };
    let usual_name =
        if build.systems.contains(&Os::Linux) { names::DEFAULT_PROFILE } else { windows::PROFILE };
    let name = build.name.as_deref().unwrap_or(usual_name);
    let profile = HostProfile::new(name, HostProfileSpec { kit, ..HostProfileSpec::default() });
    Ok(match build.output {
        Format::Yaml => boatswain_manifests::to_yaml(&profile)?,
        Format::Json => serde_json::to_string_pretty(&profile).context("cannot write JSON")? + "\n",
    })
}

fn progress(line: std::fmt::Arguments<'_>) {
    // A closed stderr is no reason to abandon the build.
    let _ = writeln!(std::io::stderr(), "{line}");
}

fn parse_os(name: &str) -> Result<Os, &'static str> {
    let known = [Os::Linux, Os::Windows].into_iter().find(|os| os.to_string().eq_ignore_ascii_case(name));
    known.ok_or("use linux or windows")
}

fn parse_dispensable(name: &str) -> Result<Component, &'static str> {
    match serde_json::from_value(name.into()) {
        Ok(Component::Kubelet) => Err("every kit needs a kubelet"),
        parsed => parsed.map_err(|_| "use a component's name, such as windows-exporter"),
    }
}

fn parse_arch(name: &str) -> Result<Arch, &'static str> {
    Arch::from_name(name).ok_or("use amd64, arm64, ppc64le or s390x")
}

fn parse_name(name: &str) -> Result<String, &'static str> {
    if dns::is_subdomain(name) {
        Ok(name.to_owned())
    } else {
        Err("use lower-case letters and digits, joined by - or .")
    }
}
