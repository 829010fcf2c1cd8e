//! The Node's interfaces, and the sockets that hear ARP and NDP on all of them. No address is ever put on an interface.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    net::Ipv6Addr,
    os::fd::{AsFd, AsRawFd, BorrowedFd},
    path::Path,
};

use nix::{
    ifaddrs::getifaddrs,
    libc,
    net::if_::InterfaceFlags,
    sys::socket::{LinkAddr, MsgFlags, NetlinkAddr, bind, recv, recvfrom, sendto},
};
use regex::RegexSet;
use socket2::{Domain, Protocol, SockFilter, Socket, Type};

use super::frames::Mac;

/// Those of pods, tunnels and bridges for containers.
const USUAL_EXCLUSIONS: [&str; 13] = [
    "docker",
    "cbr",
    "dummy",
    "virbr",
    "lxcbr",
    "veth",
    "cali",
    "tunl",
    "flannel",
    "kube-ipvs",
    "cni",
    "nodelocaldns",
    "lxc",
];
/// Classic BPF that lets only neighbour solicitations through: the next header is ICMPv6, and its type is 135.
const SOLICITATIONS: [SockFilter; 6] = [
    SockFilter::new(0x30, 0, 0, 20),
    SockFilter::new(0x15, 0, 3, 58),
    SockFilter::new(0x30, 0, 0, 54),
    SockFilter::new(0x15, 0, 1, 135),
    SockFilter::new(0x06, 0, 0, FRAME_BYTES as u32),
    SockFilter::new(0x06, 0, 0, 0),
];
const FRAME_BYTES: usize = 512;
/// A socket's memory for options holds some hundred groups.
const GROUPS_A_SOCKET: usize = 128;

#[derive(Clone, PartialEq)]
pub(super) struct Interface {
    pub(super) name: String,
    pub(super) mac: Mac,
    address: LinkAddr,
}

pub(super) struct Links {
    /// For ARP, and for NDP.
    sockets: [Socket; 2],
    /// Readable when an interface has changed.
    news: Socket,
    /// By index.
    pub(super) interfaces: BTreeMap<usize, Interface>,
    groups: BTreeSet<(Ipv6Addr, usize)>,
    memberships: Vec<Socket>,
}

impl Links {
    pub(super) fn open() -> io::Result<Self> {
        let raw = |domain, protocol: i32| {
            Socket::new(domain, Type::RAW.nonblocking(), Some(Protocol::from(protocol)))
        };
        let packets = |ether_type: u16| raw(Domain::PACKET, ether_type.to_be().into());
        let (arp, ndp, news) =
            (packets(0x0806)?, packets(0x86dd)?, raw(libc::AF_NETLINK.into(), libc::NETLINK_ROUTE)?);
        ndp.attach_filter(&SOLICITATIONS)?;
        bind(news.as_raw_fd(), &NetlinkAddr::new(0, libc::RTMGRP_LINK.cast_unsigned()))?;
        Ok(Self {
            sockets: [arp, ndp],
            news,
            interfaces: BTreeMap::new(),
            groups: BTreeSet::new(),
            memberships: Vec::new(),
        })
    }

    pub(super) fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.sockets.iter().chain([&self.news]).map(AsFd::as_fd)
    }

    pub(super) fn has_news(&self) -> bool {
        let next = || recv(self.news.as_raw_fd(), &mut [0; 16], MsgFlags::empty());
        std::iter::repeat_with(next)
            .take(1000)
            .take_while(|read| matches!(read, Ok(_) | Err(nix::Error::ENOBUFS)))
            .count()
            > 0
    }

    /// Returns whether the interfaces have changed.
    pub(super) fn scan(&mut self, exclusions: Option<&RegexSet>) -> bool {
        let Ok(all) = getifaddrs() else { return false };
        let usable = all.filter_map(|found| {
            let (name, flags, address) = (found.interface_name, found.flags, *found.address?.as_link_addr()?);
            let is_excluded = exclusions.map_or_else(
                || USUAL_EXCLUSIONS.iter().any(|it| name.starts_with(it)),
                |patterns| patterns.is_match(&name),
            );
            let is_able = flags.contains(
                InterfaceFlags::IFF_UP | InterfaceFlags::IFF_RUNNING | InterfaceFlags::IFF_BROADCAST,
            ) && !flags.intersects(InterfaceFlags::IFF_NOARP | InterfaceFlags::IFF_LOOPBACK);
            // A bridge or a bond speaks for its members. A VRF does not.
            let master = Path::new("/sys/class/net").join(&name);
            let is_member = || {
                master.join("brport").exists()
                    || flags.contains(InterfaceFlags::IFF_SLAVE) && master.join("bonding_slave").exists()
                    || master.join("upper_ovs-system").exists()
            };
            (is_able && !is_excluded && !is_member())
                .then_some((address.ifindex(), Interface { name, mac: address.addr()?, address }))
        });
        let before = std::mem::replace(&mut self.interfaces, usable.collect());
        before != self.interfaces
    }

    /// Has cards and switches pass on the solicitations to these groups. The new are joined before the old are left.
    pub(super) fn join(&mut self, groups: BTreeSet<(Ipv6Addr, usize)>) {
        if groups == self.groups {
            return;
        }
        let member = |some: &[&(Ipv6Addr, usize)]| {
            let socket = Socket::new(Domain::IPV6, Type::DGRAM, None).ok()?;
            some.iter().for_each(|(group, index)| {
                _ = socket.join_multicast_v6(group, u32::try_from(*index).unwrap_or(0))
            });
            Some(socket)
        };
        self.memberships = Vec::from_iter(&groups).chunks(GROUPS_A_SOCKET).filter_map(member).collect();
        self.groups = groups;
    }

    /// At most `limit` frames from each socket, each with its interface, so that a flood cannot silence the heartbeats.
    pub(super) fn receive(&self, limit: usize, mut each: impl FnMut(&Interface, &[u8])) {
        let mut frame = [0; FRAME_BYTES];
        for socket in &self.sockets {
            for _ in 0..limit {
                let Ok((length, Some(source))) = recvfrom::<LinkAddr>(socket.as_raw_fd(), &mut frame) else {
                    break;
                };
                // The frames of a VLAN that the Node is not on come as another host's.
                let interface = self
                    .interfaces
                    .get(&source.ifindex())
                    .filter(|_| source.pkttype() < libc::PACKET_OTHERHOST);
                interface
                    .zip(frame.get(..length))
                    .into_iter()
                    .for_each(|(interface, frame)| each(interface, frame));
            }
        }
    }

    pub(super) fn send(&self, interface: &Interface, frame: &[u8]) -> bool {
        let [socket, _] = &self.sockets;
        sendto(socket.as_raw_fd(), frame, &interface.address, MsgFlags::empty()).is_ok()
    }
}
