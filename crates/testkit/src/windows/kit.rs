//! A kit for Windows, whose programs are the markers that the stand-in runs as fakes.

use std::fs;
use std::path::Path;

use anyhow::Result;
use boatswain_api::{Arch, Artifact, Component, HostProfile, HostProfileSpec, Kit, Os, windows};
use boatswain_sandbox::{Sandbox, file_url};
use flate2::Compression;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};

use super::machine::programs::Marker;

/// The version of the programs that are not Kubernetes' own.
pub(super) const STEADY_VERSION: &str = "v1.0.0";

/// The HostProfile `windows`. `kubelet_version` is also kube-proxy's; a kubelet of the version `broken`
/// logs an error and exits.
pub fn windows_profile(sandbox: &Sandbox, kubelet_version: &str) -> HostProfile {
    let artifacts = artifacts(sandbox.kit_dir(), kubelet_version).expect("cannot write the Windows kit");
    let kit = Kit { artifacts, pull_secret: None };
    HostProfile::new(windows::PROFILE, HostProfileSpec { kit, ..Default::default() })
}

fn artifacts(folder: &Path, version: &str) -> Result<Vec<Artifact>> {
    let steady = |name| Marker::content(name, STEADY_VERSION);
    let contents = [
        (Component::Kubelet, Marker::content("kubelet", version)),
        (Component::KubeProxy, Marker::content("kube-proxy", version)),
        (Component::KubeLogRunner, steady("kube-log-runner")),
        (Component::HybridOverlay, steady("hybrid-overlay-node")),
        (Component::WindowsExporter, steady("windows_exporter")),
        (Component::CsiProxy, steady("csi-proxy")),
        (Component::Containerd, archive("bin/", &["containerd", "containerd-shim-runhcs-v1", "ctr"])?),
        (Component::CniPlugins, archive("", &["host-local", "win-bridge", "win-overlay", "flannel"])?),
    ];
    let save = |(component, content): (Component, Vec<u8>)| {
        let sha256 = hex::encode(Sha256::digest(&content));
        let file = folder.join(format!("windows-{component}-{sha256}"));
        // A controller may be reading the file for an earlier profile.
        if !file.exists() {
            fs::write(&file, content)?;
        }
        Ok(Artifact { component, os: Os::Windows, arch: Arch::Amd64, url: file_url(&file), sha256 })
    };
    contents.into_iter().map(save).collect()
}

fn archive(folder: &str, programs: &[&str]) -> Result<Vec<u8>> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for program in programs {
        let (content, mut header) = (Marker::content(program, STEADY_VERSION), tar::Header::new_gnu());
        header.set_size(content.len() as u64);
        header.set_mode(0o755);
        archive.append_data(&mut header, format!("{folder}{program}.exe"), content.as_slice())?;
    }
    Ok(archive.into_inner()?.finish()?)
}
