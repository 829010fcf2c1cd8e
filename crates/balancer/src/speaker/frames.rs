//! ARP and NDP, as Ethernet frames. No I/O happens here.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use etherparse::{
    ArpEthIpv4Packet, ArpOperation, Icmpv6Type, LinkSlice, NetSlice, PacketBuilder, SlicedPacket,
    TransportSlice, icmpv6::NeighborAdvertisementHeader,
};

pub(super) type Mac = [u8; 6];

const BROADCAST: Mac = [0xff; 6];
const ALL_NODES: (Mac, Ipv6Addr) = ([0x33, 0x33, 0, 0, 0, 1], Ipv6Addr::new(0xff02, 0, 0, 0, 0, 0, 0, 1));
/// Proves that a packet has crossed no router.
const HOP_LIMIT: u8 = 255;
/// The option with the target's link-layer address, and its length in units of eight bytes.
const TARGET_OPTION: [u8; 2] = [2, 1];

/// Someone asks who has `target`.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Question {
    pub(super) target: IpAddr,
    asker: (Mac, IpAddr),
}

impl Question {
    /// Unless it was sent to another machine than `own`.
    pub(super) fn read(frame: &[u8], own: Mac) -> Option<Self> {
        let SlicedPacket { link: Some(LinkSlice::Ethernet2(link)), net, transport, .. } =
            SlicedPacket::from_ethernet(frame).ok()?
        else {
            return None;
        };
        let [first, ..] = link.destination();
        (link.destination() == own || first & 1 == 1).then_some(())?;
        match (net?, transport) {
            (NetSlice::Arp(arp), _) => {
                // An announcement has the form of a request, and two speakers must not answer each other's.
                let arp =
                    arp.to_packet().try_eth_ipv4().ok().filter(|it| {
                        it.operation == ArpOperation::REQUEST && it.sender_ipv4 != it.target_ipv4
                    })?;
                Some(Self { target: arp.target_ipv4.into(), asker: (arp.sender_mac, arp.sender_ipv4.into()) })
            }
            (NetSlice::Ipv6(ip), Some(TransportSlice::Icmpv6(icmp)))
                if ip.header().hop_limit() == HOP_LIMIT
                    && icmp.icmp_type() == Icmpv6Type::NeighborSolicitation =>
            {
                Some(Self {
                    target: IpAddr::V6((*icmp.payload().first_chunk::<16>()?).into()),
                    asker: (link.source(), ip.header().source().into()),
                })
            }
            _ => None,
        }
    }

    pub(super) fn answer(&self, own: Mac) -> Option<Vec<u8>> {
        match (self.target, self.asker) {
            (IpAddr::V4(target), (mac, IpAddr::V4(asker))) => {
                arp(ArpOperation::REPLY, (own, target), (mac, asker))
            }
            // One who checks whether the address is taken has none to be answered at.
            (IpAddr::V6(target), (_, IpAddr::V6(asker))) if asker.is_unspecified() => {
                advertisement((own, target), ALL_NODES, false)
            }
            (IpAddr::V6(target), (mac, IpAddr::V6(asker))) => {
                advertisement((own, target), (mac, asker), true)
            }
            _ => None,
        }
    }
}

/// Tells everyone that `own` has `address`. Some routers heed only a request, and others only a reply.
pub(super) fn announcements(own: Mac, address: IpAddr) -> Vec<Vec<u8>> {
    match address {
        IpAddr::V4(address) => [ArpOperation::REQUEST, ArpOperation::REPLY]
            .into_iter()
            .filter_map(|it| arp(it, (own, address), (BROADCAST, address)))
            .collect(),
        IpAddr::V6(address) => Vec::from_iter(advertisement((own, address), ALL_NODES, false)),
    }
}

/// Where solicitations for `address` are sent.
pub(super) fn solicited_group(address: Ipv6Addr) -> Ipv6Addr {
    Ipv6Addr::from_bits(
        Ipv6Addr::new(0xff02, 0, 0, 0, 0, 1, 0xff00, 0).to_bits() | address.to_bits() & 0xff_ffff,
    )
}

fn arp(
    operation: ArpOperation,
    (sender_mac, sender): (Mac, Ipv4Addr),
    (target_mac, target): (Mac, Ipv4Addr),
) -> Option<Vec<u8>> {
    let packet = ArpEthIpv4Packet {
        operation,
        sender_mac,
        sender_ipv4: sender.octets(),
        target_mac,
        target_ipv4: target.octets(),
    };
    let mut frame = Vec::new();
    PacketBuilder::ethernet2(sender_mac, target_mac)
        .arp(packet.to_arp_packet())
        .write(&mut frame)
        .ok()
        .map(|()| frame)
}

/// It always overrides, so that whoever missed an announcement is set right by its next question.
fn advertisement(
    (own, address): (Mac, Ipv6Addr),
    (mac, receiver): (Mac, Ipv6Addr),
    solicited: bool,
) -> Option<Vec<u8>> {
    let header = Icmpv6Type::NeighborAdvertisement(NeighborAdvertisementHeader {
        router: false,
        solicited,
        r#override: true,
    });
    let (payload, mut frame) = ([&address.octets()[..], &TARGET_OPTION, &own].concat(), Vec::new());
    let builder = PacketBuilder::ethernet2(own, mac)
        .ipv6(address.octets(), receiver.octets(), HOP_LIMIT)
        .icmpv6(header);
    builder.write(&mut frame, &payload).ok().map(|()| frame)
}

#[cfg(test)]
mod tests {
    use super::*;

    const OWN: Mac = [2, 0, 0, 0, 0, 1];
    const OTHER: Mac = [2, 0, 0, 0, 0, 2];

    #[test]
    fn only_a_question_to_this_machine_or_to_all_is_answered() {
        let (asker, target) = (Ipv4Addr::new(192, 0, 2, 1), Ipv4Addr::new(192, 0, 2, 9));
        let request = |to| arp(ArpOperation::REQUEST, (OTHER, asker), (to, target)).unwrap();
        let answer = Question::read(&request(BROADCAST), OWN).unwrap().answer(OWN).unwrap();
        assert_eq!(
            hex::encode(&answer),
            "02000000000202000000000108060001080006040002020000000001c0000209020000000002c0000201"
        );
        assert!(
            Question::read(&request(OWN), OWN).is_some() && Question::read(&request([2; 6]), OWN).is_none()
        );
        let told = [
            announcements(OTHER, target.into()),
            announcements(OTHER, "2001:db8::9".parse().unwrap()),
            vec![answer],
        ]
        .concat();
        assert!(told.len() == 4 && told.iter().all(|frame| Question::read(frame, OTHER).is_none()));
        assert!((0..42).all(|length| Question::read(&request(OWN)[..length], OWN).is_none()));
    }

    #[test]
    fn a_solicitation_that_has_crossed_a_router_is_not() {
        let target: Ipv6Addr = "2001:db8::ab:cdef".parse().unwrap();
        let ask = |hop_limit| {
            let (mut frame, builder) =
                (Vec::new(), PacketBuilder::ethernet2(OTHER, OWN).ipv6([1; 16], target.octets(), hop_limit));
            builder.icmpv6(Icmpv6Type::NeighborSolicitation).write(&mut frame, &target.octets()).unwrap();
            Question::read(&frame, OWN).map(|question| question.target)
        };
        assert_eq!((ask(255), ask(254)), (Some(target.into()), None));
        assert_eq!(solicited_group(target).to_string(), "ff02::1:ffab:cdef");
    }
}
