//! Real hosts: systemd and sshd in their own namespaces, each on an overlay of one shared Debian system.

pub(crate) mod image;

use std::fs;
use std::io::{ErrorKind, Read};
use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use russh::keys::PrivateKey;
use russh::keys::ssh_key::LineEnding;
use russh::keys::ssh_key::private::Ed25519Keypair;

pub use self::image::can_run_hosts;
use crate::daemon::{Daemon, wait_for};
use crate::enter::{self, Launcher};
use crate::folder::Isolation;
use crate::process::{self, ProcessId};
use crate::{Sandbox, cgroup, network, util};

/// The user on every host who has the sandbox's key and may use sudo.
pub(crate) const USER: &str = "core";
/// With these, root on a host could change the machine's clock, kernel or devices.
const WITHHELD_CAPABILITIES: &str = "-sys_time,-sys_module,-sys_rawio,-syslog";
const SEARCH_PATH: &str = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// How a new host starts out.
#[derive(Clone, Copy, Debug, Default)]
pub struct HostOptions {
    /// Whether it has Debian's containerd, running, with runc and the CNI plugins.
    pub preinstalled: bool,
}

/// A host in a sandbox. It lasts until the sandbox is removed.
#[derive(Clone, Debug)]
pub struct SandboxHost {
    launcher: Launcher,
    isolation: Isolation,
    name: String,
    address: Ipv4Addr,
}

/// Writes a new OpenSSH private key to `path`, and its public half beside it.
pub(crate) fn write_ssh_key(path: &Path) -> Result<()> {
    let key = PrivateKey::from(Ed25519Keypair::from_seed(&rand::random()));
    util::write(path, key.to_openssh(LineEnding::LF).context("cannot encode the SSH key")?.as_bytes())?;
    let public = key.public_key().to_openssh().context("cannot encode the SSH key")?;
    util::write(&path.with_extension("pub"), public + "\n")
}

impl SandboxHost {
    fn numbered(launcher: &Launcher, isolation: &Isolation, number: u8) -> Self {
        let (name, address) = (format!("host-{number}"), network::host_address(number));
        Self { launcher: launcher.clone(), isolation: isolation.clone(), name, address }
    }

    /// Makes the disk of a new host, which is not yet powered on.
    pub(crate) fn create(
        launcher: &Launcher,
        isolation: &Isolation,
        image: &Path,
        ssh_key: &Path,
        options: HostOptions,
    ) -> Result<Self> {
        util::create_dir(&launcher.folder.join("hosts"))?;
        for number in 1..=network::MAX_HOSTS {
            let host = Self::numbered(launcher, isolation, number);
            let dir = host.dir();
            match fs::create_dir(&dir) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => continue,
                created => created.with_context(|| format!("cannot create {}", dir.display()))?,
            }
            // Mount options cannot hold every path, so the layers go by the names of these links.
            for layer in ["base"].into_iter().chain(options.preinstalled.then_some("runtime")) {
                symlink(image.join(layer), dir.join(layer))
                    .with_context(|| format!("cannot link the {layer} layer into {}", dir.display()))?;
            }
            util::write(&dir.join("authorized_keys"), util::read(&ssh_key.with_extension("pub"))?)?;
            enter::add_name(&launcher.folder, &host.name, host.address)?;
            return Ok(host);
        }
        bail!("a sandbox holds at most {} hosts", network::MAX_HOSTS)
    }

    /// Makes a host that is not yet powered on, so that [`Self::disk`] and [`Self::shares`] can be filled first.
    pub async fn assemble(sandbox: &Sandbox) -> Result<Self> {
        let isolation = sandbox.launcher.folder.running()?.isolation;
        let isolation = isolation.context("cannot add a host to a simulated sandbox")?;
        let image = image::prepare().await?;
        Self::create(&sandbox.launcher, &isolation, &image, sandbox.ssh_key(), HostOptions::default())
    }

    /// The folder with the files that differ from the shared system. Write there only while the host is off.
    pub fn disk(&self) -> PathBuf {
        self.dir().join("disk")
    }

    /// Each folder in this one appears under `/srv` when the host boots; a link to a folder does so read-only.
    pub fn shares(&self) -> PathBuf {
        self.dir().join("shares")
    }

    /// Finds an existing host by its name or address.
    pub(crate) fn find(launcher: &Launcher, wanted: &str) -> Result<Self> {
        let sandbox = launcher.folder.name();
        let isolation = launcher.folder.running()?.isolation;
        let isolation =
            isolation.with_context(|| format!("the sandbox {sandbox} is simulated and has no hosts"))?;
        let all = (1..=network::MAX_HOSTS).map(|number| Self::numbered(launcher, &isolation, number));
        let hosts: Vec<_> = all.filter(|host| host.dir().exists()).collect();
        let names = hosts.iter().map(Self::name).collect::<Vec<_>>().join(", ");
        let found = hosts.into_iter().find(|host| host.name == wanted || host.address.to_string() == wanted);
        found
            .with_context(|| format!("the sandbox {sandbox} has no host {wanted:?}; its hosts are [{names}]"))
    }

    /// The host's own name, which also resolves inside the sandbox's network.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where sshd listens, on port 22, inside the sandbox's network.
    pub fn address(&self) -> Ipv4Addr {
        self.address
    }

    /// Runs `script` with `bash -e` as root on the host, without SSH, and returns its standard output.
    pub async fn run(&self, script: &str) -> Result<String> {
        let mut command = self.command()?;
        command.args(["bash", "-ec", script]).stdin(Stdio::null());
        let what = format!("a script on {}", self.name);
        let output = tokio::time::timeout(util::PATIENCE, process::output(&what, command)).await;
        output.with_context(|| format!("gave up waiting for {what}"))?
    }

    /// Makes `/proc/swaps` list a swap file, or none, until the next boot. Nothing is really swapped.
    pub async fn set_swap(&self, on: bool) -> Result<()> {
        let entry = if on { r"/swapfile file 1048572 0 -2\n" } else { "" };
        self.run(&format!(r"printf 'Filename Type Size Used Priority\n{entry}' >/proc/swaps")).await.map(drop)
    }

    /// Pulls the plug. The disk is kept.
    pub async fn power_off(&self) -> Result<()> {
        let group = self.isolation.cgroup.join(&self.name);
        util::blocking(move || cgroup::destroy(&group)).await?;
        // The kernel removes the link with the host's namespace, but only some time later.
        let mut unplug = self.launcher.command("sh");
        unplug.args(["-c", r#"ip link delete "$0" || ! ip link show "$0""#, &self.name]);
        process::output(&format!("unplugging {}", self.name), unplug).await.map(drop)
    }

    /// Boots the host, unless it is running, and returns when sshd answers.
    pub async fn power_on(&self) -> Result<()> {
        let mut booting = Vec::new();
        if self.init().is_err() {
            // A host that shut itself down has left its control group behind.
            self.power_off().await?;
            booting.push(Daemon::spawn(&self.launcher.folder, &self.name, self.boot_command())?);
        }
        wait_for(&format!("sshd on {}", self.name), &booting, || self.greet_sshd()).await
    }

    /// Deletes the disk of a host that is off. It keeps its name and address.
    pub(crate) fn erase(&self) -> Result<()> {
        ["disk", "work", "containerd"].iter().try_for_each(|part| util::remove_dir(&self.dir().join(part)))
    }

    /// Deletes a host that is off, so that another may take its name and address.
    pub(crate) fn remove(&self) -> Result<()> {
        util::remove_dir(&self.dir())
    }

    /// A command that runs its arguments as root on the host.
    pub(crate) fn command(&self) -> Result<Command> {
        let mut command = self.launcher.command("nsenter");
        command.arg(format!("--target={}", self.init()?.pid));
        command.args(["--mount", "--uts", "--ipc", "--net", "--pid", "--cgroup"]);
        // A shell waits for the child, since nsenter would stop when that does. systemd stops all processes as it
        // shuts down, and cannot continue one outside the host. Nor can the host end until the child is reaped.
        command.args(["--no-fork", "/bin/sh", "-c", r#""$@"; exit"#, "sh"]);
        command.args(["/usr/bin/env", "-i", SEARCH_PATH, "HOME=/root"]);
        command.args(std::env::var("TERM").map(|terminal| format!("TERM={terminal}")));
        command.args(["setpriv", "--bounding-set", WITHHELD_CAPABILITIES, "--"]);
        Ok(command)
    }

    fn dir(&self) -> PathBuf {
        self.launcher.folder.join("hosts").join(&self.name)
    }

    fn init(&self) -> Result<ProcessId> {
        let stat = fs::read_to_string(self.dir().join("init.stat")).unwrap_or_default();
        let init = ProcessId::from_stat(&stat).filter(ProcessId::is_alive);
        init.with_context(|| format!("{} is powered off", self.name))
    }

    fn boot_command(&self) -> Command {
        let layers = if self.dir().join("runtime").exists() { "runtime:base" } else { "base" };
        let mut command = self.launcher.daemon(&self.name, "bash");
        command.args(["-c", include_str!("power.sh"), "power.sh", include_str!("boot.sh"), &self.name]);
        command.args([self.address.to_string(), network::hardware_address(self.address)]);
        command.arg(&self.isolation.network).args([network::BRIDGE, layers, WITHHELD_CAPABILITIES]);
        command.current_dir(self.dir());
        command
    }

    async fn greet_sshd(&self) -> Result<()> {
        // Process 1 records itself once it is connected. Asking sooner would cost a second's wait for ARP.
        self.init()?;
        let (network, sshd) = (self.isolation.network.clone(), (self.address, 22).into());
        util::blocking(move || {
            let timeout = Duration::from_secs(5);
            let mut stream = network::within(&network, || TcpStream::connect_timeout(&sshd, timeout))?;
            let mut greeting = [0; 4];
            stream.set_read_timeout(Some(timeout))?;
            stream.read_exact(&mut greeting)?;
            ensure!(&greeting == b"SSH-", "{sshd} does not speak SSH");
            Ok(())
        })
        .await
    }
}
