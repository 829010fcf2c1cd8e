//! Finding Kubernetes, etcd and PowerShell: from conda-forge, else from their releases. For the first
//! two, `PATH` comes before either.

mod download;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use boatswain_api::Arch;

use self::download::Release;
use crate::cache::{self, Build};
use crate::process;

/// The hosts' containerd 1.6 is too old for any later kubelet.
const KUBERNETES_MINOR: &str = "1.34";
const POWERSHELL_MINOR: &str = "7.6";
const KUBERNETES_PROGRAMS: [&str; 6] =
    ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kubectl", "kube-proxy"];
/// The first release with `--unsafe-no-fsync`.
const OLDEST_ETCD: [u32; 3] = [3, 4, 10];

#[derive(Clone, Debug)]
pub(crate) struct Tools {
    pub etcd: PathBuf,
    pub api_server: PathBuf,
    pub controller_manager: PathBuf,
    pub scheduler: PathBuf,
    pub kubelet: PathBuf,
    pub kubectl: PathBuf,
    pub proxy: PathBuf,
}

impl Tools {
    pub(crate) async fn find() -> Result<Self> {
        let kubernetes = match kubernetes_on_path().await {
            Some(programs) => programs,
            None => {
                let bin = install_for_cluster(Release::kubernetes()).await?;
                KUBERNETES_PROGRAMS.map(|program| bin.join(program))
            }
        };
        let etcd = match etcd_on_path().await {
            Some(etcd) => etcd,
            None => install_for_cluster(Release::etcd()).await?.join("etcd"),
        };
        let [api_server, controller_manager, scheduler, kubelet, kubectl, proxy] = kubernetes;
        Ok(Self { etcd, api_server, controller_manager, scheduler, kubelet, kubectl, proxy })
    }
}

pub(crate) fn architecture() -> Result<Arch> {
    let name = std::env::consts::ARCH;
    Arch::from_name(name).with_context(|| format!("the sandbox does not run on {name} processors"))
}

/// All or none, so that their versions match.
async fn kubernetes_on_path() -> Option<[PathBuf; 6]> {
    let programs: Vec<_> = KUBERNETES_PROGRAMS.into_iter().map(process::find).collect::<Option<_>>()?;
    for program in &programs {
        let flags: &[_] =
            if program.ends_with("kubectl") { &["version", "--client"] } else { &["--version"] };
        let [major, minor, _] = version(program, flags).await?;
        if format!("{major}.{minor}") != KUBERNETES_MINOR {
            return None;
        }
    }
    programs.try_into().ok()
}

async fn etcd_on_path() -> Option<PathBuf> {
    let etcd = process::find("etcd")?;
    (OLDEST_ETCD..[4, 0, 0]).contains(&version(&etcd, &["--version"]).await?).then_some(etcd)
}

async fn version(program: &Path, flags: &[&str]) -> Option<[u32; 3]> {
    let mut command = Command::new(program);
    // Some kubectl wrappers ask the current cluster which version to be.
    command.args(flags).env("KUBECONFIG", "/dev/null");
    parse_version(&process::output("a version check", command).await.ok()?)
}

fn parse_version(text: &str) -> Option<[u32; 3]> {
    text.split(|c: char| !c.is_ascii_digit() && c != '.').find_map(|word| {
        word.split('.').map(|number| number.parse().ok()).collect::<Option<Vec<_>>>()?.try_into().ok()
    })
}

/// Returns the path of `pwsh`, first installing it if need be. This needs no root.
///
/// Run it with `POWERSHELL_TELEMETRY_OPTOUT=1` and `POWERSHELL_UPDATECHECK=Off`, or it calls its maker.
pub async fn powershell() -> Result<PathBuf> {
    let (prefix, packages) =
        (format!("conda-powershell-{POWERSHELL_MINOR}"), [format!("powershell={POWERSHELL_MINOR}")]);
    let (Installed::Conda(folder) | Installed::Release(folder)) =
        install(&prefix, &packages, Release::powershell()).await?;
    Ok(folder.join("powershell/pwsh"))
}

/// Returns a folder with the programs of `release`, which is Kubernetes' or etcd's.
async fn install_for_cluster(release: Release) -> Result<PathBuf> {
    let kubernetes = ["server", "node", "client"].map(|part| format!("kubernetes-{part}={KUBERNETES_MINOR}"));
    let packages: Vec<_> = kubernetes.into_iter().chain(["etcd".to_owned()]).collect();
    Ok(match install(&format!("conda-{KUBERNETES_MINOR}"), &packages, release).await? {
        Installed::Conda(prefix) => prefix.join("bin"),
        Installed::Release(folder) => folder,
    })
}

enum Installed {
    Conda(PathBuf),
    Release(PathBuf),
}

async fn install(prefix: &str, packages: &[String], release: Release) -> Result<Installed> {
    let tools = cache::root()?.join("tools");
    let (from_conda, downloaded) = (tools.join(prefix), tools.join(release.name()));
    if cache::is_complete(&from_conda) {
        return Ok(Installed::Conda(from_conda));
    }
    if !cache::is_complete(&downloaded)
        && let Some(conda) = ["micromamba", "mamba", "conda"].into_iter().find_map(process::find)
    {
        install_from_conda(&conda, &from_conda, packages).await?;
        return Ok(Installed::Conda(from_conda));
    }
    if let Some(build) = Build::start(&downloaded).await? {
        eprintln!("Downloading {} into {}", release.name(), tools.display());
        release.fetch(&download::client().build()?, architecture()?, &downloaded).await?;
        build.finish()?;
    }
    Ok(Installed::Release(downloaded))
}

async fn install_from_conda(conda: &Path, prefix: &Path, packages: &[String]) -> Result<()> {
    let Some(build) = Build::start(prefix).await? else { return Ok(()) };
    eprintln!("Installing {} from conda-forge into {}", packages.join(", "), prefix.display());
    let mut command = Command::new(conda);
    command.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]);
    command.arg("--prefix").arg(prefix).args(packages).stdin(build.lock.as_stdin()?);
    process::output(&conda.to_string_lossy(), command).await.with_context(|| {
        format!(
            "cannot install from conda-forge; without {} on PATH, releases are downloaded",
            conda.display()
        )
    })?;
    build.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_program_s_version_is_read() {
        for (text, version) in [
            ("Kubernetes v1.34.3\n", Some([1, 34, 3])),
            ("Client Version: v1.34.1-gke.2\nKustomize Version: v5.7.1\n", Some([1, 34, 1])),
            ("etcd Version: 3.4.23\nGo Version: go1.19.8\n", Some([3, 4, 23])),
            ("unknown flag", None),
        ] {
            assert_eq!(parse_version(text), version, "{text}");
        }
    }
}
