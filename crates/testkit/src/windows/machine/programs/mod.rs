//! The fake node programs. Each knows only its command line and the files that this names.

mod containerd;
pub(crate) mod daemon;
mod flags;
pub(crate) mod kubeconfig;
mod kubelet;
pub(crate) mod network;
pub(crate) mod node;
mod proxy;

use std::fmt::Display;
use std::fs::File;
use std::future::pending;
use std::io;
use std::net::Ipv4Addr;
use std::ops::RangeInclusive;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use self::flags::Flags;
use super::drive::{Drive, read_as_go};
use super::protocol::Request;

/// How often a program looks again at what it waits for.
const POLL: Duration = Duration::from_millis(200);
const MARKER: &str = "stand-in-program";

/// The first line of a file that stands for a program.
pub(crate) struct Marker {
    pub name: String,
    pub version: String,
}

impl Marker {
    pub(crate) fn content(name: &str, version: &str) -> Vec<u8> {
        let mut content = format!("{MARKER} {name} {version}\n").into_bytes();
        if name == "kubelet" {
            content.extend((0..=u8::MAX).collect::<Vec<_>>().repeat(8 << 10));
        }
        content
    }

    /// A file that was cut short or mangled is no program.
    pub(crate) fn parse(content: &[u8]) -> Option<Self> {
        let line = str::from_utf8(content.split(|byte| *byte == b'\n').next()?).ok()?;
        let (name, version) = line.strip_prefix(MARKER)?.trim_start().split_once(' ')?;
        (content == Self::content(name, version)).then(|| Self { name: name.into(), version: version.into() })
    }
}

/// Whether the program, so called, would connect to the service control manager.
pub(crate) fn is_service(program: &str, arguments: &[String]) -> bool {
    let switch = match program {
        "windows_exporter" => return true,
        "containerd" => "run-service",
        _ => "windows-service",
    };
    arguments.iter().any(|argument| argument.trim_start_matches('-').trim_end_matches("=true") == switch)
}

pub(crate) fn run(arguments: &[String]) -> Result<ExitCode> {
    let [name, version, path, arguments @ ..] = arguments else { bail!("no program was named") };
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let program = async {
        match name.as_str() {
            "kube-log-runner" => pending().await,
            "containerd" => containerd::run(path, arguments).await,
            "kubelet" => kubelet::run(version, arguments).await,
            "kube-proxy" => proxy::run(arguments).await,
            "hybrid-overlay-node" => network::run_hybrid_overlay(arguments).await,
            "windows_exporter" => exporter(arguments).await,
            "csi-proxy" => csi_proxy(arguments).await,
            daemon::NAME => daemon::run().await,
            _ => bail!("{name} is not a service"),
        }
    };
    if let Err(error) = tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(program)
    {
        log_as('E', format!("{error:#}"));
    }
    Ok(ExitCode::FAILURE)
}

pub(crate) fn open_log(file: &Path) -> io::Result<File> {
    File::options().append(true).create(true).open(file)
}

/// Sends all further messages to `path`, whose folder must exist.
fn log_to(path: Option<&str>) -> Result<()> {
    let Some(path) = path else { return Ok(()) };
    let file = open_log(&Drive::inside().locate(path)?).with_context(|| format!("cannot open {path}"))?;
    Ok(nix::unistd::dup2_stderr(file)?)
}

fn log(message: impl Display) {
    log_as('I', message);
}

/// In the form of Kubernetes' own logs.
fn log_as(severity: char, message: impl Display) {
    eprintln!(
        "{severity}{} {}] {message}",
        jiff::Timestamp::now().strftime("%m%d %H:%M:%S%.6f"),
        std::process::id()
    );
}

/// Tells the service control manager that the service runs.
fn report_running() -> Result<()> {
    log("running as a service");
    Request::Ready { pid: std::process::id() }.send().map(drop)
}

/// Tries until it works, and logs each new complaint.
async fn persist<T>(mut attempt: impl AsyncFnMut() -> Result<T>) -> T {
    let mut last = String::new();
    loop {
        match attempt().await.map_err(|error| format!("{error:#}")) {
            Ok(value) => return value,
            Err(complaint) if complaint == last => {}
            Err(complaint) => {
                log(&complaint);
                last = complaint;
            }
        }
        tokio::time::sleep(POLL).await;
    }
}

fn read_yaml(path: &str) -> Result<Value> {
    serde_saphyr::from_str(&read_as_go(path)?).with_context(|| format!("cannot parse {path}"))
}

/// The addresses of an IPv4 subnet, as numbers.
pub(crate) fn addresses_of(subnet: &str) -> Result<RangeInclusive<u32>> {
    let parts = subnet.split_once('/');
    let parsed = parts.and_then(|(base, bits)| base.parse::<Ipv4Addr>().ok().zip(bits.parse().ok()));
    let (base, bits) = parsed.with_context(|| format!("{subnet:?} is no subnet"))?;
    let hosts = u32::MAX.checked_shr(bits).unwrap_or(0);
    Ok(base.to_bits() & !hosts..=base.to_bits() | hosts)
}

async fn exporter(arguments: &[String]) -> Result<()> {
    let known = "collectors.enabled web.config.file web.listen-address log.level log.file log.format";
    let flags = Flags::parse(arguments, known, "")?;
    log_to(flags.get("log.file").filter(|file| !matches!(*file, "stdout" | "stderr" | "eventlog")))?;
    if let Some(path) = flags.get("web.config.file") {
        let tls = &read_yaml(path)?["tls_server_config"];
        // A configuration that says nothing of TLS means plain HTTP.
        for field in ["cert_file", "key_file"].into_iter().filter(|_| !tls.is_null()) {
            let file = tls[field].as_str().with_context(|| format!("{path} lacks {field}"))?;
            ensure!(!read_as_go(file)?.is_empty(), "{file} is empty");
        }
    }
    report_running()?;
    pending().await
}

async fn csi_proxy(arguments: &[String]) -> Result<()> {
    let flags =
        Flags::parse(arguments, "log_file v kubelet-path working-dir", "windows-service logtostderr")?;
    log_to(flags.get("log_file"))?;
    report_running()?;
    pending().await
}
