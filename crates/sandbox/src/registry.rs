//! A real OCI registry in the sandbox's network, from which its hosts pull.

use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use boatswain_registry::{Access, Files};
use serde_json::json;
use tokio::process::{Child, Command};

use crate::enter::Launcher;
use crate::{network, process, util};

/// What pods call it. The sandbox's profile has a mirror for this name.
pub(crate) const NAME: &str = "registry.example";
pub(crate) const PORT: u16 = 5000;
const START_LIMIT: Duration = Duration::from_secs(60);

/// It runs until it is dropped.
pub struct SandboxRegistry {
    network: PathBuf,
    _process: Child,
}

impl SandboxRegistry {
    /// Where the sandbox's own programs reach it. Pods' images name it `registry.example`.
    pub const ADDRESS: &str = "127.0.0.1:5000";

    pub(crate) async fn start(launcher: &Launcher, network: &Path, dir: &Path) -> Result<Self> {
        util::create_dir(dir)?;
        let config = json!({ "version": "0.1", "http": { "addr": format!(":{PORT}") }, "storage": { "filesystem": { "rootdirectory": dir } } });
        util::write(&dir.join("config.yaml"), config.to_string())?;
        let mut command = Command::from(launcher.command("docker-registry"));
        command.arg("serve").arg(dir.join("config.yaml")).env("OTEL_TRACES_EXPORTER", "none");
        let process = command.stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true).spawn();
        let (mut process, started) = (process.context("cannot start docker-registry")?, Instant::now());
        while network::within(network, || TcpStream::connect((Ipv4Addr::LOCALHOST, PORT))).is_err() {
            ensure!(
                process.try_wait()?.is_none() && started.elapsed() < START_LIMIT,
                "docker-registry does not start; is it installed?"
            );
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(Self { network: network.to_owned(), _process: process })
    }

    /// Pushes an image of boatswain at `program`, with its libraries, under each `repository:tag`.
    pub async fn push_program(&self, program: &Path, names: &[&str]) -> Result<()> {
        let mut ldd = std::process::Command::new("ldd");
        ldd.arg(program);
        let (linked, mut files) =
            (process::output("listing a program's libraries", ldd).await?, Files::new());
        let libraries =
            linked.split_whitespace().filter_map(|word| Some((word.strip_prefix('/')?, Path::new(word))));
        for (name, path) in libraries.chain([("usr/bin/boatswain", program)]) {
            files.insert(
                name.to_owned(),
                std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?,
            );
        }
        self.push(&files, names)
    }

    pub(crate) fn push(&self, files: &Files, names: &[&str]) -> Result<()> {
        let push = async {
            for name in names {
                Access::default()
                    .push(&format!("{}/{name}", Self::ADDRESS).parse()?, files, &Default::default())
                    .await?;
            }
            Ok(())
        };
        // Its sockets must be opened by a thread in the sandbox's network.
        let on_thread =
            || Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(push));
        tokio::task::block_in_place(|| network::within(&self.network, on_thread))?
    }
}
