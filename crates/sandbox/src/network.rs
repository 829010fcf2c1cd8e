//! The sandbox's network: one bridge in a namespace with no route out.

use std::fs::File;
use std::io;
use std::net::Ipv4Addr;
use std::path::Path;
use std::thread;

use anyhow::Result;
use nix::sched::{CloneFlags, setns};

use crate::enter::Launcher;
use crate::process;

pub(crate) const BRIDGE: &str = "hosts";
pub(crate) const HOST_SUBNET: &str = "10.77.0.0/24";
pub(crate) const CONTROL_PLANE: Ipv4Addr = Ipv4Addr::new(10, 77, 0, 1);
pub(crate) const UNUSED: Ipv4Addr = Ipv4Addr::new(10, 77, 0, 250);
pub(crate) const MAX_HOSTS: u8 = 200;

/// Room for 16,384 nodes with a /24 each.
pub(crate) const POD_SUBNET: &str = "10.128.0.0/10";
pub(crate) const SERVICE_SUBNET: &str = "10.96.0.0/12";
pub(crate) const HOST_SUBNET_V6: &str = "fd77::/64";
pub(crate) const POD_SUBNET_V6: &str = "fd80::/50";
pub(crate) const SERVICE_SUBNET_V6: &str = "fd96::/112";
pub(crate) const API_SERVICE: Ipv4Addr = Ipv4Addr::new(10, 96, 0, 1);
pub(crate) const DNS_SERVICE: Ipv4Addr = Ipv4Addr::new(10, 96, 0, 10);

pub(crate) fn host_address(number: u8) -> Ipv4Addr {
    Ipv4Addr::new(10, 77, 0, number.saturating_add(10))
}

/// The IPv6 address that goes with a host's or a neighbour's, and ends in the same digits.
pub(crate) fn address_v6(address: Ipv4Addr) -> String {
    let [.., last] = address.octets();
    format!("fd77::{last}")
}

/// A fixed hardware address, so that neighbours' ARP entries outlast a reboot.
pub(crate) fn hardware_address(address: Ipv4Addr) -> String {
    let [.., last] = address.octets();
    format!("02:00:0a:4d:00:{last:02x}")
}

pub(crate) async fn create_bridge(launcher: &Launcher) -> Result<()> {
    let mut command = launcher.command("sh");
    command.arg("-ec").arg(format!(
        "ip link set lo up
         ip link add {BRIDGE} address {} up type bridge
         ip address add {CONTROL_PLANE}/24 dev {BRIDGE}",
        hardware_address(CONTROL_PLANE)
    ));
    process::output("setting up the sandbox's network", command).await.map(drop)
}

pub(crate) async fn route(launcher: &Launcher, subnet: &str, via: Ipv4Addr) -> Result<()> {
    let mut command = launcher.command("ip");
    command.args(["route", "replace", subnet, "via", &via.to_string(), "dev", BRIDGE, "onlink"]);
    process::output("adding a route to a Node's pods", command).await.map(drop)
}

/// Moves the calling thread into the network namespace at `path`.
pub(crate) fn join(path: &Path) -> io::Result<()> {
    Ok(setns(File::open(path)?, CloneFlags::CLONE_NEWNET)?)
}

/// Opens a socket in the network namespace at `path`. It stays there, whichever thread uses it.
pub(crate) fn within<T: Send>(path: &Path, open: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
    thread::scope(|scope| scope.spawn(|| join(path).and_then(|()| open())).join())
        .unwrap_or_else(|_| Err(io::Error::other("the thread in the sandbox's network panicked")))
}
