//! A machine on the hosts' network that is no Node: a client, or a router. It is a network namespace and nothing else.

use std::ffi::OsStr;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::io::AsyncReadExt;

use crate::enter::Launcher;
use crate::{Sandbox, network, process};

/// It lasts until it is dropped.
pub struct Neighbour {
    launcher: Launcher,
    network: PathBuf,
    _process: tokio::process::Child,
}

impl Sandbox {
    /// Connects a neighbour at 10.77.0.`number` and fd77::`number`. Those from 240 to 249 are free.
    pub async fn add_neighbour(&self, number: u8) -> Result<Neighbour> {
        ensure!(!self.is_simulated(), "this sandbox has no network of its own");
        let mut holder = tokio::process::Command::from(self.command("unshare"));
        holder.args(["--net", "sh", "-c", "echo; exec cat"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut holder = holder.kill_on_drop(true).spawn().context("cannot make a network namespace")?;
        holder
            .stdout
            .take()
            .context("it has no output")?
            .read_u8()
            .await
            .context("cannot make a network namespace")?;
        let (pid, address) = (holder.id().context("it has ended")?, Ipv4Addr::new(10, 77, 0, number));
        let mut connect = self.command("sh");
        connect.arg("-ec").arg(format!(
            "ip link add guest-{number} up master {} type veth peer name eth0 netns {pid}
             nsenter --target {pid} --net sh -ec '
               ip link set lo up; ip link set eth0 up
               ip address add {address}/24 dev eth0; ip address add {}/64 dev eth0 nodad'",
            network::BRIDGE,
            network::address_v6(address)
        ));
        process::output("connecting a neighbour", connect).await?;
        Ok(Neighbour {
            launcher: self.launcher.clone(),
            network: format!("/proc/{pid}/ns/net").into(),
            _process: holder,
        })
    }
}

impl Neighbour {
    /// A command that runs on it.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.launcher.command("nsenter");
        command.arg(format!("--net={}", self.network.display())).arg(program);
        command
    }

    /// The body of `GET /` at `address`. It blocks for about `patience` at most.
    pub fn fetch(&self, address: SocketAddr, patience: Duration) -> io::Result<String> {
        let mut stream = network::within(&self.network, || TcpStream::connect_timeout(&address, patience))?;
        stream.set_read_timeout(Some(patience.max(Duration::from_secs(1))))?;
        stream.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer)?;
        answer
            .split_once("\r\n\r\n")
            .map(|(_, body)| body.trim().to_owned())
            .ok_or_else(|| io::ErrorKind::InvalidData.into())
    }
}
