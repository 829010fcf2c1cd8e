//! The HostProfile for a sandbox's hosts: a kit of local files, and the settings that let a kubelet and
//! containerd run without control groups of their own. None of these settings suits a real machine.

use std::fmt::Write;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result};
use boatswain_api::{Artifact, Component, ExtraFile, HostProfileSpec, Kit, Mirror, Os};
use serde_json::{Map, Value, json};

use crate::{network, registry, tools, util};

/// The one image on the hosts. It runs `sleep` unless a pod gives a command.
pub const BUSYBOX_IMAGE: &str = "localhost/busybox:1";
const CNI_TEMPLATE: &str = "/etc/containerd/cni-template.json";

/// Fills `kit_dir` and describes it. Without the hosts' `image`, the kit is the kubelet alone.
pub(crate) fn create(
    kit_dir: &Path,
    kubelet: &Path,
    image: Option<&Path>,
    dual_stack: bool,
) -> Result<HostProfileSpec> {
    util::create_dir(kit_dir)?;
    let mut artifacts = vec![add(Component::Kubelet, kubelet, &kit_dir.join("kubelet"))?];
    if let Some(image) = image {
        for (component, file) in [
            (Component::Containerd, "containerd.tar.gz"),
            (Component::Runc, "runc"),
            (Component::CniPlugins, "cni-plugins.tgz"),
            (Component::Images, "images.tar"),
        ] {
            artifacts.push(add(component, &image.join("kit").join(file), &kit_dir.join(file))?);
        }
    }
    Ok(HostProfileSpec {
        kit: Kit { artifacts, pull_secret: None },
        kubelet: kubelet_settings()?,
        containerd: containerd_settings()?,
        mirrors: vec![Mirror {
            registry: registry::NAME.to_owned(),
            endpoints: vec![format!("http://{}:{}", network::CONTROL_PLANE, registry::PORT)],
        }],
        files: vec![ExtraFile {
            path: CNI_TEMPLATE.to_owned(),
            content: cni_template(dual_stack),
            mode: None,
        }],
        ..Default::default()
    })
}

/// Copies rather than links, so that changing a sandbox's kit cannot damage the cache.
fn add(component: Component, source: &Path, copy: &Path) -> Result<Artifact> {
    fs::copy(source, copy).with_context(|| format!("cannot copy {} into the kit", source.display()))?;
    let (arch, sha256) = (tools::architecture()?, util::sha256(copy)?);
    Ok(Artifact { component, os: Os::Linux, arch, url: file_url(copy), sha256 })
}

/// The URL by which a kit names the file at an absolute path.
pub fn file_url(path: &Path) -> String {
    let mut url = "file://".to_owned();
    for &byte in path.as_os_str().as_bytes() {
        if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) {
            url.push(byte.into());
        } else {
            let _ = write!(url, "%{byte:02X}");
        }
    }
    url
}

fn kubelet_settings() -> serde_json::Result<Map<String, Value>> {
    serde_json::from_value(json!({
        "cgroupDriver": "cgroupfs",
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        // This gate makes the kubelet carry on when it may not change the kernel's settings.
        "featureGates": { "KubeletInUserNamespace": true },
        "oomScoreAdj": 0,
        "resolvConf": "",
        // The disk is the machine's, and how full that is should evict nothing.
        "evictionHard": { "nodefs.available": "0%", "imagefs.available": "0%" },
        "imageGCHighThresholdPercent": 100,
    }))
}

fn containerd_settings() -> serde_json::Result<Map<String, Value>> {
    serde_json::from_value(json!({
        "plugins": {
            "io.containerd.grpc.v1.cri": {
                "sandbox_image": BUSYBOX_IMAGE,
                "disable_apparmor": true,
                "disable_cgroup": true,
                "disable_hugetlb_controller": true,
                "restrict_oom_score_adj": true,
                "cni": { "conf_template": CNI_TEMPLATE },
            },
        },
    }))
}

/// containerd fills in the Node's pod subnet, so one profile serves every host.
fn cni_template(dual_stack: bool) -> String {
    let six = [network::HOST_SUBNET_V6, network::POD_SUBNET_V6, network::SERVICE_SUBNET_V6]
        .into_iter()
        .filter(|_| dual_stack);
    let routes = [network::HOST_SUBNET, network::POD_SUBNET, network::SERVICE_SUBNET].into_iter().chain(six);
    let routes = Vec::from_iter(routes.map(|to| json!({ "dst": to })));
    let ranges = Vec::from_iter(
        (0..=usize::from(dual_stack))
            .map(|family| json!([{ "subnet": format!("{{{{index .PodCIDRRanges {family}}}}}") }])),
    );
    let bridge = json!({
        "type": "bridge",
        "bridge": "cni0",
        "isGateway": true,
        "hairpinMode": true,
        // A host that joins again may find the bridge with its earlier subnet.
        "forceAddress": true,
        "ipam": { "type": "host-local", "ranges": ranges, "routes": routes },
    });
    format!("{:#}\n", json!({ "cniVersion": "1.0.0", "name": "pods", "plugins": [bridge] }))
}
