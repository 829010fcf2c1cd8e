//! The supervisor: the process whose life is the sandbox's. It holds the network namespace, relays a
//! loopback port into it, and removes the sandbox when told to stop or when its owner dies.
//!
//! The owner holds the supervisor's standard input. Closing that ends the sandbox, unless a byte came first.

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::{ChildStdin, Command, Stdio};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sched::{CloneFlags, unshare};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use crate::folder::{Folder, Isolation, State};
use crate::process::{ProcessId, as_typed};
use crate::{cgroup, util};

/// The owner's end of the supervisor's standard input.
#[derive(Debug)]
pub(crate) struct Tether(ChildStdin);

impl Tether {
    /// Lets the sandbox outlive this process.
    pub(crate) fn release(mut self) -> Result<()> {
        self.0.write_all(b"\n").context("cannot reach the sandbox's supervisor")
    }
}

/// Clears away dead sandboxes, then creates this one's folder and supervisor.
pub(crate) fn start(program: &Path, folder: &Folder, isolated: bool) -> Result<(State, Tether)> {
    let lock = folder.lock()?;
    folder.sweep(&lock);
    let name = folder.name();
    ensure!(
        folder.running().is_err(),
        "the sandbox {name} is already running; remove it with `{} sandbox down --name {name}`, \
         or choose another name",
        as_typed(program)
    );
    folder.path().parent().map(util::create_dir).transpose()?;
    for dir in [folder.path(), &folder.join("logs"), &folder.processes()] {
        let created = DirBuilder::new().mode(0o700).create(dir);
        created.with_context(|| format!("cannot create {}", dir.display()))?;
    }

    let log = folder.log("supervisor");
    let mut child = Command::new(program)
        .args(["sandbox", "supervise"])
        .arg(folder.path())
        .args(isolated.then_some("--isolated"))
        .current_dir("/")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(File::create(&log).with_context(|| format!("cannot create {}", log.display()))?)
        .spawn()
        .with_context(|| format!("cannot start {} as the sandbox's supervisor", program.display()))?;
    let (stdin, stdout) =
        child.stdin.take().zip(child.stdout.take()).context("the supervisor has no pipes")?;
    thread::spawn(move || child.wait());

    let report = BufReader::new(stdout).lines().next().and_then(Result::ok).unwrap_or_default();
    let state: State = serde_json::from_str(&report)
        .ok()
        .with_context(|| format!("the sandbox's supervisor did not start: {}", util::tail(&log)))?;
    folder.save(&state)?;
    if let Some(Isolation { cgroup, .. }) = &state.isolation {
        fs::create_dir(cgroup).with_context(|| format!("cannot create {}", cgroup.display()))?;
    }
    Ok((state, Tether(stdin)))
}

/// The supervisor's whole life.
pub(crate) async fn run(folder: Folder, isolated: bool) -> Result<()> {
    nix::unistd::setsid().context("cannot leave the terminal's session")?;
    util::raise_open_file_limit()?;
    let mut terminate = signal(SignalKind::terminate()).context("cannot listen for SIGTERM")?;
    let supervisor = ProcessId::current()?;

    // Bound but not listening, the socket keeps the port from being given out, yet the API server can bind it.
    let socket = reserve_port().context("cannot find a free loopback port")?;
    let address = socket.local_addr().context("cannot read the reserved port")?;
    let isolation = if isolated {
        let hierarchy = cgroup::mount_point().context("cgroup version 2 is not mounted")?;
        let cgroup = hierarchy.join(format!("boatswain-{}-{}", folder.name(), supervisor.to_file_name()));
        let listener = socket.listen(4096).with_context(|| format!("cannot listen on {address}"))?;
        Some(Isolation { network: hold_network(listener, address).await?, cgroup })
    } else {
        None
    };
    let state = State { supervisor: supervisor.clone(), port: address.port(), isolation };
    // If the owner is already dead, that shows on standard input too.
    let _ = writeln!(io::stdout(), "{}", serde_json::to_string(&state)?);

    let (abandon, abandoned) = oneshot::channel();
    thread::spawn(move || {
        if io::stdin().read_exact(&mut [0]).is_err() {
            let _ = abandon.send(());
        }
    });
    tokio::select! {
        Ok(()) = abandoned => {}
        _ = terminate.recv() => {}
    }
    util::blocking(move || folder.remove_if_run_by(&supervisor)).await
}

fn reserve_port() -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    Ok(socket)
}

/// Starts a thread in a new network namespace, which relays `outside` to the same address within.
async fn hold_network(outside: TcpListener, address: SocketAddr) -> Result<PathBuf> {
    let runtime = tokio::runtime::Handle::current();
    let (report, created) = oneshot::channel();
    thread::spawn(move || {
        let thread = unshare(CloneFlags::CLONE_NEWNET).map(|()| nix::unistd::gettid());
        if report.send(thread).is_ok() && thread.is_ok() {
            runtime.block_on(relay(outside, address));
        }
    });
    let thread = created.await?.context("cannot create a network namespace")?;
    Ok(format!("/proc/{}/task/{thread}/ns/net", std::process::id()).into())
}

async fn relay(outside: TcpListener, address: SocketAddr) {
    loop {
        // The inner socket is made here, not in the task, which runs on a thread outside the namespace.
        match outside.accept().await.and_then(|(client, _)| Ok((client, TcpSocket::new_v4()?))) {
            Ok((client, inside)) => drop(tokio::spawn(splice(client, inside, address))),
            Err(error) => {
                eprintln!("cannot relay a connection: {error}");
                thread::sleep(Duration::from_millis(100));
            }
        }
    }
}

async fn splice(mut client: TcpStream, inside: TcpSocket, address: SocketAddr) -> io::Result<()> {
    let mut server = inside.connect(address).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}
