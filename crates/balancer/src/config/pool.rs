//! A pool, as the ends of its ranges. Its size costs nothing.

use std::net::{IpAddr, Ipv6Addr};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::{Selector, selects};
use crate::kinds::{Labels, Service, labels};

/// Both families on one line: IPv4 lies where IPv6 maps it.
pub(crate) fn number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_ipv6_mapped().to_bits(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

pub(crate) fn address(number: u128) -> IpAddr {
    Ipv6Addr::from_bits(number).to_canonical()
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Range {
    pub(crate) first: IpAddr,
    pub(crate) last: IpAddr,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Pool {
    pub(crate) labels: Labels,
    pub(crate) ranges: Vec<Range>,
    pub(crate) is_automatic: bool,
    pub(crate) avoids_buggy: bool,
    pub(crate) allocation: Option<Allocation>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Allocation {
    priority: u32,
    namespaces: Vec<String>,
    namespace_selectors: Vec<Selector>,
    service_selectors: Vec<Selector>,
}

impl Range {
    /// The error completes "which …".
    pub(super) fn parse(text: &str) -> Result<Self, &'static str> {
        let ends = match text.split_once('-') {
            Some((first, last)) => first.trim().parse().ok().zip(last.trim().parse().ok()),
            None => text.trim().parse::<IpNet>().ok().map(|net| (net.network(), net.broadcast())),
        };
        let (first, last): (IpAddr, IpAddr) = ends.ok_or("is neither a CIDR nor FIRST-LAST")?;
        let mapped = Self { first: [0; 4].into(), last: [255; 4].into() };
        match (Self { first, last }) {
            _ if first.is_ipv6() != last.is_ipv6() => Err("mixes IPv4 and IPv6"),
            _ if first > last => Err("ends before it begins"),
            range if first.is_ipv6() && range.overlaps(&mapped) => {
                Err("covers IPv4 addresses in IPv6's form")
            }
            range => Ok(range),
        }
    }

    pub(crate) fn numbers(&self) -> std::ops::RangeInclusive<u128> {
        number(self.first)..=number(self.last)
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        number(self.first) <= number(other.last) && number(other.first) <= number(self.last)
    }

    /// The length of the widest prefix that lies within it.
    pub(super) fn widest_prefix(&self) -> u8 {
        let (first, last, bits) =
            (number(self.first), number(self.last), if self.first.is_ipv6() { 128 } else { 32 });
        let fits = |length: &u8| {
            let hosts = u128::MAX.checked_shr(u32::from(128 - (bits - length))).unwrap_or(0);
            first.checked_add(hosts).is_some_and(|end| end | hosts <= last)
        };
        (0..bits).find(fits).unwrap_or(bits)
    }
}

impl std::fmt::Display for Range {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}-{}", self.first, self.last)
    }
}

impl Pool {
    pub(crate) fn contains(&self, address: IpAddr) -> bool {
        self.ranges.iter().any(|range| range.numbers().contains(&number(address)))
    }

    pub(crate) fn avoids(&self, address: IpAddr) -> bool {
        self.avoids_buggy
            && matches!(address, IpAddr::V4(address) if matches!(address.octets(), [.., 0 | 255]))
    }

    pub(crate) fn ranges_of(&self, is_v6: bool) -> impl Iterator<Item = &Range> {
        self.ranges.iter().filter(move |range| range.first.is_ipv6() == is_v6)
    }

    /// How many addresses it can give.
    pub(crate) fn size(&self, is_v6: bool) -> u128 {
        let size = |range: &Range| {
            let (first, last) = range.numbers().into_inner();
            let buggy = |ending: u128| (last + 256 - ending) / 256 - (first + 255 - ending) / 256;
            let avoided = if self.avoids_buggy && !is_v6 { buggy(0) + buggy(255) } else { 0 };
            (last - first).saturating_add(1) - avoided
        };
        self.ranges_of(is_v6).map(size).fold(0, u128::saturating_add)
    }

    pub(crate) fn admits(&self, service: &Service, namespace_labels: &Labels) -> bool {
        self.allocation.as_ref().is_none_or(
            |Allocation { namespaces, namespace_selectors, service_selectors, .. }| {
                let is_selected = (namespaces.is_empty() || !namespace_selectors.is_empty())
                    && selects(namespace_selectors, namespace_labels);
                (is_selected || namespaces.iter().any(|name| name == service.namespace()))
                    && selects(service_selectors, labels(&service.metadata))
            },
        )
    }

    /// Lower ones are tried first.
    pub(crate) fn rank(&self) -> (u8, u32) {
        self.allocation
            .as_ref()
            .map_or((2, 0), |allocation| (u8::from(allocation.priority == 0), allocation.priority))
    }
}
