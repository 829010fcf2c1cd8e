//! The projects' own releases: which versions go together, where they lie, and their published checksums.

use std::collections::BTreeSet;
use std::fmt;

use boatswain_api::{Arch, Artifact, Component, Kit, Os};
use boatswain_registry::http::{Download, Url, redact};
use futures::future::try_join_all;

use crate::error::{Cause, Error};
use crate::sink::parse_sha256;
use crate::unpack::program_name;

const RUNC: &str = "1.4.3";
const CNI_PLUGINS: &str = "1.9.1";
const WINDOWS_EXPORTER: &str = "0.31.8";
const MAX_CHECKSUM_FILE_BYTES: usize = 64 << 10;

/// The components that have official releases.
pub(crate) fn released_for(os: Os) -> &'static [Component] {
    use Component::{CniPlugins, Containerd, KubeLogRunner, KubeProxy, Kubelet, Runc, WindowsExporter};
    match os {
        Os::Linux => &[Kubelet, Containerd, Runc, CniPlugins],
        Os::Windows => &[Kubelet, Containerd, CniPlugins, KubeProxy, KubeLogRunner, WindowsExporter],
    }
}

/// An operating system and a processor.
pub(crate) type Platform = (Os, Arch);

/// Each pairing that Kubernetes has nodes for: on Windows, only amd64.
pub(crate) fn platforms(systems: &[Os], arches: &[Arch]) -> BTreeSet<Platform> {
    let all = systems.iter().flat_map(|&os| arches.iter().map(move |&arch| (os, arch)));
    all.filter(|&(os, arch)| os == Os::Linux || arch == Arch::Amd64).collect()
}

/// containerd lists its 2.3 series for Kubernetes from 1.36 on.
fn containerd_for(kubernetes: &Version) -> &'static str {
    if kubernetes.minor >= 36 { "2.3.5" } else { "2.2.4" }
}

/// Where releases are downloaded from. The default is the projects' own hosts.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Origins {
    mirror: Option<String>,
}

impl Origins {
    /// One server for everything, which has `https://HOST/PATH` at `base_url/HOST/PATH`.
    pub fn mirror(base_url: impl AsRef<str>) -> Self {
        Self { mirror: Some(base_url.as_ref().trim().trim_end_matches('/').to_owned()) }
    }

    fn url(&self, host_and_path: &str) -> String {
        match &self.mirror {
            Some(mirror) => format!("{mirror}/{host_and_path}"),
            None => format!("https://{host_and_path}"),
        }
    }
}

impl fmt::Debug for Origins {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Origins").field("mirror", &self.mirror.as_deref().map(redact)).finish()
    }
}

/// A kit of the official releases that suit a Kubernetes version, for those of `arches` that `os` has
/// nodes for. Only checksum files are downloaded.
pub async fn official_kit(
    kubernetes_version: &str,
    os: Os,
    arches: &[Arch],
    origins: &Origins,
) -> Result<Kit, Error> {
    let version = Version::parse(kubernetes_version)?;
    let mut lookups = Vec::new();
    for platform in platforms(&[os], arches) {
        let components = released_for(os).iter();
        lookups
            .extend(components.map(|&component| official_artifact(component, &version, platform, origins)));
    }
    Ok(Kit { artifacts: try_join_all(lookups).await?.into_iter().flatten().collect(), pull_secret: None })
}

/// A released component, from the first of its releases that the server has. kube-log-runner is not
/// among the downloads that Kubernetes documents, and a node works without it, so it may be absent.
pub(crate) async fn official_artifact(
    component: Component,
    kubernetes: &Version,
    (os, arch): Platform,
    origins: &Origins,
) -> Result<Option<Artifact>, Error> {
    let mut first_error = None;
    for release in releases(component, kubernetes, (os, arch)) {
        let checksums = origins.url(&format!("{}/{}", release.folder, release.checksums));
        match published_checksum(&checksums, &release.file).await {
            Ok(sha256) => {
                let url = origins.url(&format!("{}/{}", release.folder, release.file));
                return Ok(Some(Artifact { component, os, arch, url, sha256 }));
            }
            Err(cause) => {
                let error = Error::new(
                    format!("read the checksum of {component} from {}", redact(&checksums)),
                    cause,
                );
                if !error.is_not_found() {
                    return Err(error);
                }
                first_error.get_or_insert(error);
            }
        }
    }
    if component == Component::KubeLogRunner {
        return Ok(None);
    }
    let unpublished = || Cause::NoPublishedChecksum(component.to_string());
    Err(first_error.unwrap_or_else(|| Error::new("use the official releases", unpublished())))
}

struct Release {
    folder: String,
    file: String,
    checksums: String,
}

/// The files that would do, best first.
fn releases(component: Component, kubernetes: &Version, (os, arch): Platform) -> Vec<Release> {
    let github = |project: &str, version: &str| format!("github.com/{project}/releases/download/v{version}");
    let with_own_checksum = |folder: String, file: String, suffix: &str| Release {
        folder,
        checksums: format!("{file}.{suffix}"),
        file,
    };
    match component {
        Component::Kubelet | Component::KubeProxy | Component::KubeLogRunner => {
            let folder = format!("dl.k8s.io/release/{}/bin/{os}/{arch}", kubernetes.tag);
            vec![with_own_checksum(folder, program_name(component, os), "sha256")]
        }
        Component::Containerd => {
            let version = containerd_for(kubernetes);
            // The static build runs whatever the age of the host's C library.
            let builds: &[_] =
                if os == Os::Linux { &["containerd-static", "containerd"] } else { &["containerd"] };
            let builds = builds.iter().map(|build| {
                let file = format!("{build}-{version}-{os}-{arch}.tar.gz");
                with_own_checksum(github("containerd/containerd", version), file, "sha256sum")
            });
            builds.collect()
        }
        Component::Runc => vec![Release {
            folder: github("opencontainers/runc", RUNC),
            file: format!("runc.{arch}"),
            checksums: "runc.sha256sum".into(),
        }],
        Component::CniPlugins => {
            let file = format!("cni-plugins-{os}-{arch}-v{CNI_PLUGINS}.tgz");
            vec![with_own_checksum(github("containernetworking/plugins", CNI_PLUGINS), file, "sha256")]
        }
        Component::WindowsExporter => vec![Release {
            folder: github("prometheus-community/windows_exporter", WINDOWS_EXPORTER),
            file: format!("windows_exporter-{WINDOWS_EXPORTER}-{arch}.exe"),
            checksums: "sha256sums.txt".into(),
        }],
        _ => Vec::new(),
    }
}

async fn published_checksum(url: &str, file: &str) -> Result<String, Cause> {
    let url = Url::parse(url).map_err(|_| Cause::InvalidUrl)?;
    let download = Download::start(&url).await.map_err(Cause::Http)?;
    let body = download.read_to_end(MAX_CHECKSUM_FILE_BYTES).await.map_err(Cause::Http)?;
    find_checksum(&String::from_utf8_lossy(&body), file)
        .ok_or_else(|| Cause::NoPublishedChecksum(file.into()))
}

/// Reads a bare checksum, or `sha256sum` output among other lines, such as those of a signature.
fn find_checksum(text: &str, file: &str) -> Option<String> {
    parse_sha256(text.trim()).or_else(|| {
        text.lines().find_map(|line| {
            let (sha256, path) = line.trim().split_once(char::is_whitespace)?;
            let name = path.trim_start_matches([' ', '*']).rsplit(['/', '\\']).next()?;
            parse_sha256(sha256).filter(|_| name == file)
        })
    })
}

/// An upstream Kubernetes release.
pub(crate) struct Version {
    minor: u32,
    tag: String,
}

impl Version {
    /// Reads a version as an API server reports it, dropping what a vendor has appended.
    pub(crate) fn parse(text: &str) -> Result<Self, Error> {
        Self::recognise(text.trim())
            .ok_or_else(|| Error::new(format!("make a kit for `{text}`"), Cause::InvalidVersion))
    }

    fn recognise(text: &str) -> Option<Self> {
        let text = text.strip_prefix('v').unwrap_or(text).split('+').next()?;
        let (numbers, suffix) = text.split_once('-').unwrap_or((text, ""));
        let numbers: Vec<u32> =
            numbers.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        let &[1, minor, patch] = numbers.as_slice() else { return None };
        let mut suffix = suffix.split(['.', '-']);
        let prerelease = match (suffix.next(), suffix.next().map(str::parse::<u32>)) {
            (Some(stage @ ("alpha" | "beta" | "rc")), Some(Ok(number))) => format!("-{stage}.{number}"),
            _ => String::new(),
        };
        Some(Self { minor, tag: format!("v1.{minor}.{patch}{prerelease}") })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vendor_suffixes_go_and_upstream_prereleases_stay() {
        for (reported, tag) in [
            (" 1.35.3\n", "v1.35.3"),
            ("v1.34.2-eks-1", "v1.34.2"),
            ("v1.34.2+k3s1", "v1.34.2"),
            ("v1.34.2-gke.1200", "v1.34.2"),
            ("v1.37.0-rc.1+k3s1", "v1.37.0-rc.1"),
        ] {
            assert_eq!(Version::parse(reported).unwrap().tag, tag);
        }
    }

    #[test]
    fn partial_and_foreign_versions_are_refused() {
        for text in ["", "1.35", "latest", "4.18.2", "1.35.3/../x", "1.35.3.1"] {
            assert!(Version::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_checksum_is_taken_only_from_the_line_of_its_file() {
        let (a, b) = ("a".repeat(64), "B".repeat(64));
        let text = format!("Hash: SHA256\n\n{a}  runc.amd64.asc\r\n{b} *out/runc.amd64\r\n");
        assert_eq!(find_checksum(&text, "runc.amd64"), Some("b".repeat(64)));
        assert_eq!(find_checksum(&text, "runc.arm64"), None);
        assert_eq!(find_checksum("<html>sign in</html>", "kubelet"), None);
    }

    #[test]
    fn the_default_origins_are_the_projects_hosts_over_https() {
        assert_eq!(Origins::default().url("dl.k8s.io/release"), "https://dl.k8s.io/release");
    }
}
