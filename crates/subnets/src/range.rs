//! One range of the cluster's network, and the order in which its subnets are given out.
//!
//! A subnet's number is rotated so that those whose shared octet is zero come first: 10.128.0.0/23,
//! 10.129.0.0/23 and so on, and only then 10.128.2.0/23. The order thus sweeps the range several times. The
//! number's low bits say in which sweep a subnet comes, and its high bits at which step.

use ipnet::Ipv4Net;

use crate::holdings::Holdings;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Range {
    pub cidr: Ipv4Net,
    /// No more than `cidr` has.
    pub host_bits: u8,
}

impl Range {
    /// How many subnets it has.
    pub(crate) fn size(self) -> u64 {
        1 << self.number_bits()
    }

    /// Whether `subnet` is one of those that it is cut into.
    pub(crate) fn yields(self, subnet: Ipv4Net) -> bool {
        self.cidr.contains(&subnet) && subnet.prefix_len() == 32 - self.host_bits
    }

    /// The first free subnet after `last`, wrapping around.
    pub(crate) fn next_free(self, last: Option<Ipv4Net>, holdings: &Holdings) -> Option<Ipv4Net> {
        let start = last.map_or(0, |last| self.position(self.numbers(last).0) + 1);
        self.first_free(start, self.size(), holdings).or_else(|| self.first_free(0, start, holdings))
    }

    /// How many of its subnets are held, wholly or in part.
    pub(crate) fn used(self, holdings: &Holdings) -> u64 {
        let (mut used, mut counted) = (0, 0);
        for holding in holdings.overlapping(self.cidr) {
            let (first, end) = self.numbers(holding.range);
            used += end.saturating_sub(first.max(counted));
            counted = counted.max(end);
        }
        used
    }

    fn first_free(self, mut position: u64, end: u64, holdings: &Holdings) -> Option<Ipv4Net> {
        let steps = self.size() >> self.rotation();
        while position < end {
            let (sweep, step) = (position / steps, position % steps);
            let subnet = self.subnet(step << self.rotation() | sweep)?;
            let Some(holding) = holdings.overlapping(subnet).next() else { return Some(subnet) };
            // A wide holding is passed in one stride, since it may cover millions of subnets.
            let beyond = (self.numbers(holding.range).1 - sweep).div_ceil(1 << self.rotation());
            position = sweep * steps + beyond.min(steps);
        }
        None
    }

    fn number_bits(self) -> u8 {
        32 - self.cidr.prefix_len() - self.host_bits
    }

    fn rotation(self) -> u8 {
        let shared = (8 - self.host_bits % 8) % 8;
        if self.number_bits() > shared { shared } else { 0 }
    }

    /// Where the subnet with this number comes in the order.
    fn position(self, number: u64) -> u64 {
        let sweep = number % (1 << self.rotation());
        sweep * (self.size() >> self.rotation()) + (number >> self.rotation())
    }

    fn subnet(self, number: u64) -> Option<Ipv4Net> {
        let address =
            u32::try_from(u64::from(self.cidr.addr().to_bits()) + (number << self.host_bits)).ok()?;
        Ipv4Net::new(address.into(), 32 - self.host_bits).ok()
    }

    /// The first number that an overlapping range touches, and the one after its last.
    fn numbers(self, range: Ipv4Net) -> (u64, u64) {
        let number = |address: std::net::Ipv4Addr| {
            let offset =
                address.clamp(self.cidr.addr(), self.cidr.broadcast()).to_bits() - self.cidr.addr().to_bits();
            u64::from(offset) >> self.host_bits
        };
        (number(range.addr()), number(range.broadcast()) + 1)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::{cidr::overlap, holdings::Holder};

    fn range(cidr: &str, host_bits: u8) -> Range {
        Range { cidr: cidr.parse().unwrap(), host_bits }
    }

    fn order(range: Range) -> impl Iterator<Item = Ipv4Net> {
        let (mut holdings, mut last) = (Holdings::default(), None);
        std::iter::from_fn(move || {
            last = range.next_free(last, &holdings);
            holdings.insert(last?, Holder::Claim, "a");
            last
        })
    }

    #[test]
    fn subnets_come_in_openshifts_order() {
        for (cidr, host_bits, expected) in [
            ("10.128.0.0/14", 9, "10.128.0.0/23 10.129.0.0/23 10.130.0.0/23 10.131.0.0/23 10.128.2.0/23"),
            ("10.1.0.0/16", 8, "10.1.0.0/24 10.1.1.0/24 10.1.2.0/24 10.1.3.0/24 10.1.4.0/24"),
            ("10.1.0.0/16", 9, "10.1.0.0/23 10.1.2.0/23 10.1.4.0/23 10.1.6.0/23 10.1.8.0/23"),
            ("10.1.0.0/23", 6, "10.1.0.0/26 10.1.1.0/26 10.1.0.64/26 10.1.1.64/26 10.1.0.128/26"),
            ("10.1.0.0/24", 7, "10.1.0.0/25 10.1.0.128/25"),
            ("10.1.0.0/24", 8, "10.1.0.0/24"),
            ("0.0.0.0/0", 30, "0.0.0.0/2 64.0.0.0/2 128.0.0.0/2 192.0.0.0/2"),
        ] {
            let given: Vec<String> =
                order(range(cidr, host_bits)).take(5).map(|net| net.to_string()).collect();
            assert_eq!(given.join(" "), expected);
        }
    }

    #[test]
    fn a_holding_of_a_billion_subnets_is_not_searched_one_by_one() {
        let (range, mut holdings) = (range("0.0.0.0/0", 2), Holdings::default());
        holdings.insert("0.0.0.0/0".parse().unwrap(), Holder::Node, "a");
        assert_eq!((range.next_free(None, &holdings), range.used(&holdings)), (None, 1 << 30));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_search_agrees_with_trying_each_subnet_in_turn(
            host_bits in 2u8..=10,
            number_bits in 0u8..=8,
            held in prop::collection::vec((any::<u32>(), 0u8..=11), 0..24),
            last in any::<prop::sample::Index>(),
        ) {
            let bits = host_bits + number_bits;
            let range = range(&format!("10.128.0.0/{}", 32 - bits), host_bits);
            let all: Vec<Ipv4Net> = order(range).collect();
            prop_assert_eq!(all.len(), 1 << number_bits);

            let near = |(offset, size): (u32, u8)| {
                let address = range.cidr.addr().to_bits() + offset % (2 << bits);
                Ipv4Net::new(address.into(), 32 - size - host_bits + 2).unwrap().trunc()
            };
            let (held, mut holdings): (Vec<_>, _) = (held.into_iter().map(near).collect(), Holdings::default());
            held.iter().for_each(|range| holdings.insert(*range, Holder::Node, "a"));
            let is_free = |subnet: &&Ipv4Net| !held.iter().any(|range| overlap(*range, **subnet));
            let last = last.index(all.len());
            let expected = all.iter().cycle().skip(last + 1).take(all.len()).find(is_free);
            prop_assert_eq!(range.next_free(Some(all[last]), &holdings), expected.copied());
            prop_assert_eq!(range.used(&holdings), (all.len() - all.iter().filter(is_free).count()) as u64);
        }
    }
}
