//! The files of a Windows node, and where each goes.

use std::collections::BTreeSet;

use boatswain_api::{Component, HostIdentity, HostProfileSpec, Mirror};
use boatswain_kit::KitFile;
use serde_json::{Value, json};

use super::{kubelet, paths::*, request::NETWORK_TASK, services::definitions};
use crate::{
    cluster::Cluster,
    configs::{containerd_toml, merge, mirror_hosts, require_cluster_dns},
    openshift::{self, Platform},
    probe::Service,
    profile::Invalid,
    target::{Content, PRIVATE, PUBLIC, Target, TargetFile, Upkeep},
};

/// Paths that hold credentials or boatswain's own records, or that are rebuilt on the host.
const RESERVED: [&str; 6] =
    [RECORDS, PKI, KUBECONFIG, BOOTSTRAP_KUBECONFIG, PROXY_CONFIG, OVERLAY_CNI_CONFIG];

/// All that decides a node's files.
pub(crate) struct NodeSettings<'a> {
    pub profile: &'a HostProfileSpec,
    pub kit: &'a [KitFile],
    pub cluster: &'a Cluster,
    pub identity: &'a HostIdentity,
    pub openshift: Option<&'a openshift::Settings>,
    /// A certificate and its key.
    pub exporter_certificate: Option<&'a (String, String)>,
}

impl NodeSettings<'_> {
    pub(super) fn has(&self, component: Component) -> bool {
        self.kit.iter().any(|file| file.component == component)
    }

    pub(super) fn platform(&self) -> Option<Platform> {
        self.openshift.map(|openshift| openshift.platform)
    }

    /// A kubelet that is told of a provider which it lacks does not start.
    pub(super) fn credential_providers(&self) -> Option<&str> {
        self.openshift?.credential_providers.as_deref().filter(|_| self.has(Component::EcrCredentialProvider))
    }

    /// The folders of the CNI programs and of their configuration.
    fn cni_folders(&self) -> (&'static str, &'static str) {
        match self.openshift {
            Some(_) => (r"C:\k\cni", OVERLAY_CNI_CONFIG),
            None => (r"C:\opt\cni\bin", r"C:\etc\cni\net.d"),
        }
    }
}

/// The target for one machine. The profile has been through [`validate`](crate::profile::validate).
pub(crate) fn render(settings: &NodeSettings<'_>) -> Result<Target, Invalid> {
    check_kit(settings)?;
    let profile = settings.profile;
    let kubelet_config = kubelet::config(settings);
    require_cluster_dns(&kubelet_config)?;
    let (for_kubelet, for_containerd) = (Some(Service::Kubelet), Some(Service::Containerd));
    let mut files = vec![
        TargetFile::text(KUBELET_CONFIG, PUBLIC, &format!("{kubelet_config:#}\n"), for_kubelet),
        TargetFile::text(CLUSTER_CA, PUBLIC, &settings.cluster.ca, for_kubelet),
        TargetFile::text(CONTAINERD_CONFIG, PUBLIC, &containerd_config(settings)?, for_containerd),
    ];
    files.extend(
        profile
            .mirrors
            .iter()
            .map(|mirror| TargetFile::text(&mirror_path(mirror), PUBLIC, &mirror_hosts(mirror), None)),
    );
    files.extend(settings.kit.iter().filter_map(|file| program(settings, file)));
    files.extend(openshift_files(settings));
    files.extend(exporter_files(settings));
    files.extend(network_files(settings));

    let mut private = Vec::new();
    for (index, extra) in profile.files.iter().enumerate() {
        let Some(path) = canonical_path(&extra.path) else { continue };
        let taken: Vec<&str> = files.iter().map(|file| file.path.as_str()).chain(RESERVED).collect();
        if let Some(other) = taken.iter().find(|other| overlaps(&path, other)) {
            return Err(Invalid::new(format!("files[{index}].path"), format!("collides with {other}")));
        }
        let is_private = extra.mode.is_some_and(|mode| mode & 0o004 == 0);
        files.push(TargetFile::text(&path, if is_private { PRIVATE } else { PUBLIC }, &extra.content, None));
        private.extend(is_private.then_some(path));
    }

    let definitions = definitions(settings);
    let (programs, configurations) = settings.cni_folders();
    let logs = definitions.iter().map(|definition| definition.log_folder.as_str());
    let folders: Vec<&str> = [PKI, programs, configurations].into_iter().chain(logs).collect();
    let node = json!({ "format": 1, "services": definitions, "folders": folders, "private": private });
    files.push(record("node.json", &format!("{node:#}\n")));
    let services: BTreeSet<Service> = definitions.iter().map(|definition| definition.service).collect();
    Ok(Target { services, ..Target::for_profile(files, settings.kit, profile, true) })
}

fn check_kit(settings: &NodeSettings<'_>) -> Result<(), Invalid> {
    let mut needed = vec![Component::Containerd];
    if settings.openshift.is_some() {
        needed.extend([Component::KubeProxy, Component::HybridOverlay, Component::CniPlugins]);
    }
    needed.extend((settings.platform() == Some(Platform::Azure)).then_some(Component::CloudNodeManager));
    let missing: Vec<String> =
        needed.into_iter().filter(|component| !settings.has(*component)).map(|one| one.to_string()).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let arch = settings.identity.arch;
    Err(Invalid::new("kit", format!("has no {} for windows/{arch}", missing.join(", "))))
}

fn program(settings: &NodeSettings<'_>, file: &KitFile) -> Option<TargetFile> {
    let (folder, restarts) = match file.component {
        Component::Containerd => (CONTAINERD_HOME, Some(Service::Containerd)),
        Component::Kubelet | Component::KubeLogRunner => (HOME, Some(Service::Kubelet)),
        Component::KubeProxy => (HOME, Some(Service::Network)),
        Component::HybridOverlay if settings.openshift.is_some() => (HOME, Some(Service::Network)),
        Component::WindowsExporter => (HOME, Some(Service::Exporter)),
        Component::CsiProxy => (HOME, Some(Service::CsiProxy)),
        Component::CniPlugins => (settings.cni_folders().0, None),
        Component::EcrCredentialProvider if settings.credential_providers().is_some() => (HOME, None),
        Component::CloudNodeManager if settings.platform() == Some(Platform::Azure) => {
            (HOME, Some(Service::CloudNodeManager))
        }
        _ => return None,
    };
    let replaceable = file.component == Component::CniPlugins && settings.openshift.is_none();
    Some(TargetFile {
        path: format!(r"{folder}\{}", file.name),
        mode: PUBLIC,
        content: Content::of_kit(file),
        restarts,
        upkeep: if replaceable { Upkeep::Replaceable } else { Upkeep::Pinned },
    })
}

/// In version 2 of the format, which containerd 1 and 2 both read.
fn containerd_config(settings: &NodeSettings<'_>) -> Result<String, Invalid> {
    let (programs, configurations) = settings.cni_folders();
    let mut runtime = json!({
        "cni": { "bin_dir": programs, "conf_dir": configurations },
        "containerd": {
            "default_runtime_name": "runhcs-wcow-process",
            "snapshotter": "windows",
            "runtimes": { "runhcs-wcow-process": { "runtime_type": "io.containerd.runhcs.v1" } },
        },
        "registry": { "config_path": MIRRORS },
    });
    if settings.openshift.is_some() {
        merge(&mut runtime, json!({ "sandbox_image": "mcr.microsoft.com/oss/kubernetes/pause:3.9" }));
    }
    let defaults = json!({
        "version": 2,
        "root": r"C:\ProgramData\containerd\root",
        "state": r"C:\ProgramData\containerd\state",
        "plugins": { "io.containerd.grpc.v1.cri": runtime },
    });
    containerd_toml(defaults, settings.profile)
}

/// A folder's name cannot hold a colon, so containerd looks for `host:5000` under `host_5000_`.
fn mirror_path(mirror: &Mirror) -> String {
    let folder = match mirror.registry.rsplit_once(':') {
        Some((host, port)) => format!("{}_{port}_", host.replace(':', "")),
        None => mirror.registry.clone(),
    };
    format!(r"{MIRRORS}\{folder}\hosts.toml")
}

fn openshift_files(settings: &NodeSettings<'_>) -> Vec<TargetFile> {
    let Some(openshift) = settings.openshift else { return Vec::new() };
    let for_kubelet = |path, text| TargetFile::text(path, PRIVATE, text, Some(Service::Kubelet));
    // This CA is rotated on a schedule, and the kubelet reads it again by itself.
    let mut files = vec![TargetFile::text(KUBELET_CA, PUBLIC, &openshift.kubelet_ca, None).live()];
    files.extend(openshift.cloud_config.as_deref().map(|text| for_kubelet(CLOUD_CONFIG, text)));
    files.extend(settings.credential_providers().map(|text| for_kubelet(CREDENTIAL_PROVIDERS, text)));
    files
}

fn exporter_files(settings: &NodeSettings<'_>) -> Vec<TargetFile> {
    if !settings.has(Component::WindowsExporter) {
        return Vec::new();
    }
    let config = |config: Value| {
        TargetFile::text(EXPORTER_CONFIG, PUBLIC, &format!("{config:#}\n"), Some(Service::Exporter)).live()
    };
    let Some((certificate, key)) = settings.exporter_certificate else { return vec![config(json!({}))] };
    vec![
        config(
            json!({ "tls_server_config": { "cert_file": EXPORTER_CERTIFICATE, "key_file": EXPORTER_KEY } }),
        ),
        TargetFile::text(EXPORTER_CERTIFICATE, PUBLIC, certificate, None).live(),
        TargetFile::text(EXPORTER_KEY, PRIVATE, key, None).live(),
    ]
}

/// They take effect when the task next runs, so a new boatswain does not drain every node for them.
fn network_files(settings: &NodeSettings<'_>) -> Vec<TargetFile> {
    if !settings.has(Component::KubeProxy) {
        return Vec::new();
    }
    let network = json!({
        "format": 1,
        "nodeName": settings.identity.node_name,
        "hybridOverlay": settings.openshift.is_some(),
        "serviceNetwork": settings.openshift.map(|openshift| &openshift.service_network),
    });
    vec![record("network.json", &format!("{network:#}\n")).live(), record("network.ps1", NETWORK_TASK).live()]
}

fn record(name: &str, text: &str) -> TargetFile {
    TargetFile::text(&format!(r"{RECORDS}\{name}"), PRIVATE, text, None)
}
