//! The official releases of Kubernetes, etcd and PowerShell, checked against their published sums.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use boatswain_api::Arch;
use reqwest::{Client, ClientBuilder, Response};
use sha2::{Digest, Sha256};
use tokio::io::AsyncWriteExt;

use super::KUBERNETES_PROGRAMS;
use crate::util;

const KUBERNETES_VERSION: &str = "v1.34.3";
const ETCD_VERSION: &str = "v3.6.5";
const POWERSHELL_VERSION: &str = "7.6.6";
/// A list of sums is a few lines; anything longer is something else.
const MAX_SUMS_BYTES: usize = 64 << 10;

pub(super) fn client() -> ClientBuilder {
    Client::builder().connect_timeout(Duration::from_secs(30)).read_timeout(Duration::from_secs(60))
}

/// A release, with the URL under which its project keeps all versions.
pub(super) enum Release {
    Kubernetes(String),
    Etcd(String),
    PowerShell(String),
}

impl Release {
    pub(super) fn kubernetes() -> Self {
        Self::Kubernetes("https://dl.k8s.io/release".to_owned())
    }

    pub(super) fn etcd() -> Self {
        Self::Etcd("https://github.com/etcd-io/etcd/releases/download".to_owned())
    }

    pub(super) fn powershell() -> Self {
        Self::PowerShell("https://github.com/PowerShell/PowerShell/releases/download".to_owned())
    }

    pub(super) fn name(&self) -> String {
        match self {
            Self::Kubernetes(_) => format!("kubernetes-{KUBERNETES_VERSION}"),
            Self::Etcd(_) => format!("etcd-{ETCD_VERSION}"),
            Self::PowerShell(_) => format!("powershell-{POWERSHELL_VERSION}"),
        }
    }

    /// Puts the release's programs in `dir`.
    pub(super) async fn fetch(&self, client: &Client, arch: Arch, dir: &Path) -> Result<()> {
        util::create_dir(dir)?;
        match self {
            Self::Kubernetes(base) => {
                for program in KUBERNETES_PROGRAMS {
                    let url = format!("{base}/{KUBERNETES_VERSION}/bin/linux/{arch}/{program}");
                    let sum = published_sum(client, &format!("{url}.sha256"), program).await?;
                    save(client, &url, &sum, &dir.join(program)).await?;
                    make_executable(&dir.join(program))?;
                }
                Ok(())
            }
            Self::Etcd(base) => {
                let name = format!("etcd-{ETCD_VERSION}-linux-{arch}.tar.gz");
                let sum = published_sum(client, &format!("{base}/{ETCD_VERSION}/SHA256SUMS"), &name).await?;
                let (archive, etcd) = (dir.join(&name), dir.join("etcd"));
                save(client, &format!("{base}/{ETCD_VERSION}/{name}"), &sum, &archive).await?;
                util::blocking(move || {
                    extract_etcd(&archive, &etcd).with_context(|| format!("cannot unpack {name}"))?;
                    make_executable(&etcd)
                })
                .await
            }
            Self::PowerShell(base) => {
                let arch = if arch == Arch::Amd64 { "x64".to_owned() } else { arch.to_string() };
                let name = format!("powershell-{POWERSHELL_VERSION}-linux-{arch}.tar.gz");
                let base = format!("{base}/v{POWERSHELL_VERSION}");
                let sum = published_sum(client, &format!("{base}/hashes.sha256"), &name).await?;
                let (archive, folder) = (dir.join(&name), dir.join("powershell"));
                save(client, &format!("{base}/{name}"), &sum, &archive).await?;
                util::blocking(move || {
                    extract_all(&archive, &folder).with_context(|| format!("cannot unpack {name}"))?;
                    make_executable(&folder.join("pwsh"))
                })
                .await
            }
        }
    }
}

async fn get(client: &Client, url: &str) -> Result<Response> {
    let response = client.get(url).send().await.and_then(Response::error_for_status);
    response.with_context(|| format!("cannot download {url}"))
}

/// Reads a bare sum, or `file`'s line in the output of `sha256sum`.
async fn published_sum(client: &Client, url: &str, file: &str) -> Result<String> {
    let mut response = get(client, url).await?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.with_context(|| format!("cannot download {url}"))? {
        body.extend_from_slice(&chunk);
        ensure!(body.len() <= MAX_SUMS_BYTES, "{url} is too long to be a list of checksums");
    }
    // PowerShell's list may be in UTF-16, with a byte order mark.
    body.retain(|byte| byte.is_ascii() && *byte != 0);
    let text = String::from_utf8_lossy(&body);
    let sum = text.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let sum = words.next().filter(|sum| sum.len() == 64 && hex::decode(sum).is_ok())?;
        words.next().is_none_or(|name| name.trim_start_matches('*') == file).then_some(sum)
    });
    Ok(sum.with_context(|| format!("{url} has no checksum for {file}"))?.to_lowercase())
}

async fn save(client: &Client, url: &str, expected: &str, path: &Path) -> Result<()> {
    let failure = || format!("cannot write {}", path.display());
    let mut response = get(client, url).await?;
    let mut file = tokio::fs::File::create(path).await.with_context(failure)?;
    let mut digest = Sha256::new();
    while let Some(chunk) = response.chunk().await.with_context(|| format!("cannot download {url}"))? {
        digest.update(&chunk);
        file.write_all(&chunk).await.with_context(failure)?;
    }
    file.flush().await.with_context(failure)?;
    let actual = hex::encode(digest.finalize());
    ensure!(actual == expected, "{url} has the SHA-256 {actual}, but its project publishes {expected}");
    Ok(())
}

fn extract_etcd(archive: &Path, etcd: &Path) -> Result<()> {
    let mut entries = tar::Archive::new(flate2::read::GzDecoder::new(File::open(archive)?));
    for entry in entries.entries()? {
        let mut entry = entry?;
        if entry.header().entry_type().is_file() && entry.path()?.ends_with("etcd") {
            io::copy(&mut entry, &mut File::create(etcd)?)?;
            return Ok(fs::remove_file(archive)?);
        }
    }
    bail!("it holds no program named etcd")
}

fn extract_all(archive: &Path, folder: &Path) -> Result<()> {
    tar::Archive::new(flate2::read::GzDecoder::new(File::open(archive)?)).unpack(folder)?;
    Ok(fs::remove_file(archive)?)
}

fn make_executable(path: &Path) -> Result<()> {
    fs::set_permissions(path, Permissions::from_mode(0o755))
        .with_context(|| format!("cannot make {} executable", path.display()))
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use super::*;

    type Files = HashMap<String, Vec<u8>>;

    fn serve(files: Files) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let base = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let (status, body) = match files.get(head[0].split(' ').nth(1).unwrap()) {
                    Some(body) => ("200 OK", body.as_slice()),
                    None => ("404 Not Found", [].as_slice()),
                };
                write!(stream, "HTTP/1.1 {status}\r\nconnection: close\r\n\r\n").unwrap();
                stream.write_all(body).unwrap();
            }
        });
        base
    }

    async fn fetch(release: Release, dir: &Path) -> Result<()> {
        release.fetch(&client().no_proxy().build().unwrap(), Arch::Arm64, dir).await
    }

    fn kubernetes_path(file: &str) -> String {
        format!("/{KUBERNETES_VERSION}/bin/linux/arm64/{file}")
    }

    fn kubernetes_files() -> Files {
        let files = KUBERNETES_PROGRAMS.into_iter().flat_map(|program| {
            let sum = hex::encode(Sha256::digest(program));
            [(kubernetes_path(program), program.into()), (kubernetes_path(program) + ".sha256", sum.into())]
        });
        files.collect()
    }

    fn is_executable(path: &Path) -> bool {
        path.metadata().is_ok_and(|file| file.permissions().mode() & 0o100 != 0)
    }

    #[tokio::test]
    async fn kubernetes_programs_are_downloaded_ready_to_run() {
        let dir = tempfile::tempdir().unwrap();
        fetch(Release::Kubernetes(serve(kubernetes_files())), dir.path()).await.unwrap();
        for program in KUBERNETES_PROGRAMS {
            assert_eq!(util::read(&dir.path().join(program)).unwrap(), program);
            assert!(is_executable(&dir.path().join(program)));
        }
    }

    #[tokio::test]
    async fn a_download_that_cannot_be_verified_never_becomes_executable() {
        for (file, content, complaint) in [
            ("kubelet", Some("changed"), "but its project publishes"),
            ("kubelet.sha256", Some("<html>"), "has no checksum for kubelet"),
            ("kubelet.sha256", None, "404"),
        ] {
            let mut files = kubernetes_files();
            files.remove(&kubernetes_path(file));
            files.extend(content.map(|content| (kubernetes_path(file), content.into())));
            let dir = tempfile::tempdir().unwrap();
            let error = fetch(Release::Kubernetes(serve(files)), dir.path()).await.unwrap_err();
            assert!(format!("{error:#}").contains(complaint), "{error:#}");
            assert!(!is_executable(&dir.path().join("kubelet")));
        }
    }

    fn archive_of(folder: &str, programs: &[&str]) -> Vec<u8> {
        let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), Default::default()));
        for program in programs {
            let mut header = tar::Header::new_gnu();
            header.set_size(program.len() as u64);
            header.set_mode(0o644);
            archive.append_data(&mut header, format!("{folder}/{program}"), program.as_bytes()).unwrap();
        }
        archive.into_inner().unwrap().finish().unwrap()
    }

    #[tokio::test]
    async fn powershell_is_checked_against_a_list_in_utf_16() {
        let name = format!("powershell-{POWERSHELL_VERSION}-linux-arm64.tar.gz");
        let archive = archive_of(".", &["pwsh", "pwsh.dll"]);
        let sums = format!("\u{feff}{} *{name}\r\n", hex::encode(Sha256::digest(&archive)));
        let sums = sums.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let files = Files::from([
            (format!("/v{POWERSHELL_VERSION}/hashes.sha256"), sums),
            (format!("/v{POWERSHELL_VERSION}/{name}"), archive),
        ]);

        let dir = tempfile::tempdir().unwrap();
        fetch(Release::PowerShell(serve(files)), dir.path()).await.unwrap();
        assert!(is_executable(&dir.path().join("powershell/pwsh")));
        assert!(dir.path().join("powershell/pwsh.dll").exists());
    }

    #[tokio::test]
    async fn only_etcd_is_taken_from_its_archive() {
        let name = format!("etcd-{ETCD_VERSION}-linux-arm64");
        let archive = archive_of(&name, &["etcdctl", "etcd"]);
        let sum = hex::encode(Sha256::digest(&archive));
        let sums = format!("{}  another.zip\n{sum}  {name}.tar.gz\n", "0".repeat(64));
        let files = Files::from([
            (format!("/{ETCD_VERSION}/SHA256SUMS"), sums.into()),
            (format!("/{ETCD_VERSION}/{name}.tar.gz"), archive),
        ]);

        let dir = tempfile::tempdir().unwrap();
        fetch(Release::Etcd(serve(files)), dir.path()).await.unwrap();
        assert_eq!(util::read(&dir.path().join("etcd")).unwrap(), "etcd");
        assert!(is_executable(&dir.path().join("etcd")));
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
    }
}
