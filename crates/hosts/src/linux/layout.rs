//! The files of a Linux node, and where each goes.

use boatswain_api::{Component, HostIdentity, HostProfileSpec, Mirror};
use boatswain_kit::KitFile;

use super::{containerd, kubelet};
use crate::{
    cluster::Cluster,
    configs::{mirror_hosts, proxy_variables, require_cluster_dns},
    probe::{Probe, Service},
    profile::Invalid,
    target::{Content, PRIVATE, PUBLIC, Target, TargetFile, Upkeep},
};

pub(super) const KUBELET: &str = "/usr/local/bin/kubelet";
pub(super) const KUBELET_CONFIG: &str = "/var/lib/kubelet/config.yaml";
pub(crate) const CLUSTER_CA: &str = "/etc/kubernetes/pki/ca.crt";
pub(super) const PROXY_ENV: &str = "/etc/kubernetes/proxy.env";
pub(super) const CNI_FOLDER: &str = "/opt/cni/bin";
pub(super) const MIRRORS_FOLDER: &str = "/etc/containerd/certs.d";
pub(super) const SYSCTLS: &str = "/etc/sysctl.d/90-boatswain.conf";
const KUBELET_UNIT: &str = "/etc/systemd/system/kubelet.service";
const KUBELET_DROP_IN: &str = "/etc/systemd/system/kubelet.service.d/90-boatswain.conf";
const CONTAINERD: &str = "/usr/local/bin/containerd";
const CONTAINERD_CONFIG: &str = "/etc/containerd/config.toml";
const CONTAINERD_UNIT: &str = "/etc/systemd/system/containerd.service";
const RUNC: &str = "/usr/local/sbin/runc";
const MODULES: &str = "/etc/modules-load.d/boatswain.conf";

/// The paths that do not depend on the profile.
pub(super) const FIXED_PATHS: [&str; 14] = [
    KUBELET,
    KUBELET_CONFIG,
    KUBELET_UNIT,
    KUBELET_DROP_IN,
    CLUSTER_CA,
    PROXY_ENV,
    CONTAINERD,
    "/usr/local/bin/containerd-shim-runc-v2",
    "/usr/local/bin/ctr",
    CONTAINERD_CONFIG,
    CONTAINERD_UNIT,
    RUNC,
    MODULES,
    SYSCTLS,
];

/// Paths that hold credentials or boatswain's own records.
const RESERVED: [&str; 4] = [
    "/var/lib/boatswain",
    "/var/lib/kubelet/pki",
    "/etc/kubernetes/kubelet.conf",
    "/etc/kubernetes/bootstrap-kubelet.conf",
];

/// All that decides a node's files.
pub(crate) struct NodeSettings<'a> {
    pub profile: &'a HostProfileSpec,
    pub kit: &'a [KitFile],
    pub cluster: &'a Cluster,
    pub identity: &'a HostIdentity,
    pub probe: &'a Probe,
}

/// The paths that a profile adds, which a probe must be asked about.
pub(crate) fn extra_paths(profile: &HostProfileSpec) -> Vec<String> {
    let files = profile.files.iter().map(|file| file.path.clone()).filter(|path| path.starts_with('/'));
    files.chain(profile.mirrors.iter().map(mirror_path)).collect()
}

impl NodeSettings<'_> {
    /// Where a program will be: at the kit's place for it, or else wherever the host has its own.
    fn program(&self, component: Component, kit_path: &str) -> Result<String, Invalid> {
        if self.kit.iter().any(|file| file.component == component) {
            return Ok(kit_path.to_owned());
        }
        // The host's copy must not be one that an earlier kit put there, for that is about to go.
        let own = self.probe.programs.get(&component.to_string()).filter(|path| {
            !self.probe.ledger.files.contains(*path)
                && path.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/-_.".contains(&byte))
        });
        own.cloned().ok_or_else(|| {
            let arch = self.identity.arch;
            Invalid::new(
                "kit",
                format!("has no {component} for linux/{arch}, and the host has none of its own"),
            )
        })
    }
}

/// The target for one machine. The profile has been through [`validate`](crate::profile::validate).
pub(crate) fn render(settings: &NodeSettings<'_>) -> Result<Target, Invalid> {
    let NodeSettings { profile, cluster, .. } = settings;
    let kubelet_config = kubelet::config(settings);
    require_cluster_dns(&kubelet_config)?;
    let text = TargetFile::text;
    let containerd_path = settings.program(Component::Containerd, CONTAINERD)?;
    settings.program(Component::Runc, RUNC)?;
    let systemd_cgroups = kubelet_config.get("cgroupDriver").is_some_and(|driver| driver == "systemd");
    let tolerates_swap = kubelet_config.get("failSwapOn").is_some_and(|fail| fail == false);

    let (for_kubelet, for_containerd) = (Some(Service::Kubelet), Some(Service::Containerd));
    let mut files = vec![
        text(KUBELET_CONFIG, PUBLIC, &format!("{kubelet_config:#}\n"), for_kubelet),
        text(KUBELET_UNIT, PUBLIC, kubelet::UNIT, for_kubelet),
        text(KUBELET_DROP_IN, PUBLIC, &kubelet::drop_in(settings.identity), for_kubelet),
        text(CLUSTER_CA, PUBLIC, &cluster.ca, for_kubelet),
        text(CONTAINERD_CONFIG, PRIVATE, &containerd::config(profile, systemd_cgroups)?, for_containerd),
        text(CONTAINERD_UNIT, PUBLIC, &containerd::unit(&containerd_path), for_containerd),
        text(MODULES, PUBLIC, "overlay\nbr_netfilter\n", None),
        text(SYSCTLS, PUBLIC, &sysctls(settings.identity), for_containerd),
    ];
    if let Some(proxy) = &profile.proxy {
        files.push(text(
            PROXY_ENV,
            PRIVATE,
            &(proxy_variables(proxy, cluster).join("\n") + "\n"),
            for_containerd,
        ));
    }
    for mirror in &profile.mirrors {
        files.push(text(&mirror_path(mirror), PRIVATE, &mirror_hosts(mirror), None));
    }
    for file in settings.kit {
        let (path, restarts) = match file.component {
            Component::Kubelet => (KUBELET.to_owned(), for_kubelet),
            Component::Containerd => (format!("/usr/local/bin/{}", file.name), for_containerd),
            Component::Runc => (RUNC.to_owned(), None),
            Component::CniPlugins => (format!("{CNI_FOLDER}/{}", file.name), None),
            _ => continue,
        };
        let upkeep =
            if file.component == Component::CniPlugins { Upkeep::Replaceable } else { Upkeep::Pinned };
        files.push(TargetFile { path, mode: 0o755, content: Content::of_kit(file), restarts, upkeep });
    }
    for (index, extra) in profile.files.iter().enumerate().filter(|(_, extra)| extra.path.starts_with('/')) {
        let taken: Vec<&str> = files.iter().map(|file| file.path.as_str()).chain(RESERVED).collect();
        if let Some(other) = taken.iter().find(|other| overlaps(&extra.path, other)) {
            return Err(Invalid::new(format!("files[{index}].path"), format!("collides with {other}")));
        }
        files.push(text(&extra.path, extra.mode.map_or(PUBLIC, i32::unsigned_abs), &extra.content, None));
    }
    Ok(Target::for_profile(files, settings.kit, profile, tolerates_swap))
}

fn overlaps(a: &str, b: &str) -> bool {
    std::path::Path::new(a).starts_with(b) || std::path::Path::new(b).starts_with(a)
}

fn mirror_path(mirror: &Mirror) -> String {
    format!("{MIRRORS_FOLDER}/{}/hosts.toml", mirror.registry)
}

fn sysctls(identity: &HostIdentity) -> String {
    let mut lines = "net.ipv4.ip_forward = 1\nnet.bridge.bridge-nf-call-iptables = 1\n\
                     net.bridge.bridge-nf-call-ip6tables = 1\n"
        .to_owned();
    // Forwarding makes Linux ignore router advertisements, so it is turned on only where it is needed.
    if identity.node_ip.contains(':') {
        lines.push_str("net.ipv6.conf.all.forwarding = 1\n");
    }
    lines
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{fixtures, target::Source};

    fn rendered(extra: Value, probe: &Probe, components: &[Component]) -> Result<Target, Invalid> {
        let kit = components.iter().map(|component| KitFile {
            component: *component,
            name: component.to_string(),
            sha256: "0".repeat(64),
            size: 1,
            path: "/kit".into(),
        });
        render(&NodeSettings {
            profile: &fixtures::profile(extra),
            kit: &kit.collect::<Vec<_>>(),
            cluster: &fixtures::cluster(),
            identity: &fixtures::identity(),
            probe,
        })
    }

    fn with(extra: Value) -> Result<Target, Invalid> {
        rendered(
            extra,
            &fixtures::fresh_machine(),
            &[Component::Kubelet, Component::Containerd, Component::Runc],
        )
    }

    fn file(target: &Target, path: &str) -> String {
        match &target.files.iter().find(|file| file.path == path).unwrap().content.source {
            Source::Text(text) => text.to_string(),
            Source::File(_) => panic!("{path} comes from the kit"),
        }
    }

    #[test]
    fn kubelet_settings_start_from_the_clusters_and_end_with_the_profiles() {
        let target = with(json!({"kubelet": {"maxPods": 50, "rotateCertificates": false}})).unwrap();
        let config: Value = serde_json::from_str(&file(&target, KUBELET_CONFIG)).unwrap();
        assert_eq!(config["clusterDNS"], json!(["10.96.0.10"]));
        assert_eq!((&config["maxPods"], &config["rotateCertificates"]), (&json!(50), &json!(true)));
        assert_eq!(config.get("resolvConf"), None, "this host does not run systemd-resolved");
    }

    #[test]
    fn containerd_follows_the_kubelets_cgroup_driver() {
        assert!(file(&with(json!({})).unwrap(), CONTAINERD_CONFIG).contains("SystemdCgroup = true"));
        let cgroupfs = with(json!({"kubelet": {"cgroupDriver": "cgroupfs"}})).unwrap();
        assert!(file(&cgroupfs, CONTAINERD_CONFIG).contains("SystemdCgroup = false"));
    }

    #[test]
    fn the_api_server_is_reached_without_the_proxy() {
        let target = with(json!({"proxy": {"httpsProxy": "http://p:3128", "noProxy": [".corp"]}})).unwrap();
        let expected = "HTTPS_PROXY=http://p:3128\nNO_PROXY=localhost,127.0.0.1,::1,api.example,.corp\n";
        assert_eq!(file(&target, PROXY_ENV), expected);
    }

    #[test]
    fn labels_and_taints_do_not_change_the_revision() {
        let marked =
            with(json!({"labels": {"a": "b"}, "taints": [{"key": "c", "effect": "NoSchedule"}]})).unwrap();
        assert_eq!(marked.revision, with(json!({})).unwrap().revision);
        assert_ne!(marked.revision, with(json!({"images": ["a"]})).unwrap().revision);
    }

    #[test]
    fn a_taint_that_evicts_is_a_new_revision_so_that_a_drain_comes_first() {
        let evicting = with(json!({"taints": [{"key": "c", "effect": "NoExecute"}]})).unwrap();
        assert_ne!(evicting.revision, with(json!({})).unwrap().revision);
    }

    #[test]
    fn a_kubelet_is_never_left_without_cluster_dns_by_accident() {
        assert_eq!(with(json!({"kubelet": {"clusterDNS": []}})).map(drop), Ok(()));
        let (profile, identity, probe) =
            (fixtures::profile(json!({})), fixtures::identity(), fixtures::fresh_machine());
        let cluster = Cluster { kubelet: Default::default(), ..fixtures::cluster() };
        let settings = NodeSettings {
            profile: &profile,
            kit: &[],
            cluster: &cluster,
            identity: &identity,
            probe: &probe,
        };
        assert_eq!(render(&settings).unwrap_err().field, "kubelet.clusterDNS");
    }

    #[test]
    fn an_extra_file_may_not_replace_the_nodes_own() {
        for path in [KUBELET, "/var/lib/boatswain/owner", "/etc/kubernetes"] {
            let error = with(json!({"files": [{"path": path, "content": ""}]})).unwrap_err();
            assert_eq!(error.field, "files[0].path");
        }
    }

    #[test]
    fn a_kit_without_containerd_uses_the_hosts_own_or_is_refused() {
        let mut probe = fixtures::fresh_machine();
        let components = [Component::Kubelet, Component::Runc];
        assert!(rendered(json!({}), &probe, &components).unwrap_err().problem.contains("no containerd"));
        probe.programs.insert("containerd".into(), "/usr/bin/containerd".into());
        let target = rendered(json!({}), &probe, &components).unwrap();
        assert!(file(&target, CONTAINERD_UNIT).contains("ExecStart=/usr/bin/containerd\n"));
    }
}
