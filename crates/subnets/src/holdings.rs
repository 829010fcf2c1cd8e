//! Who holds which range. Ranges may be of any size, and may overlap.

use std::{collections::BTreeSet, net::Ipv4Addr};

use ipnet::Ipv4Net;

/// What holds a range for a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Holder {
    HostSubnet,
    /// Its `podCIDRs` or an overlay's annotation.
    Node,
    Claim,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Holding {
    pub range: Ipv4Net,
    pub holder: Holder,
    pub name: String,
}

/// Sorted by first address, the wider range first.
#[derive(Debug, Default)]
pub(crate) struct Holdings(BTreeSet<Holding>);

impl Holdings {
    pub(crate) fn insert(&mut self, range: Ipv4Net, holder: Holder, name: &str) {
        self.0.insert(Holding { range, holder, name: name.to_owned() });
    }

    pub(crate) fn remove(&mut self, range: Ipv4Net, holder: Holder, name: &str) {
        self.0.remove(&Holding { range, holder, name: name.to_owned() });
    }

    /// Those around `range`, widest first, and then those within it, in order.
    pub(crate) fn overlapping(&self, range: Ipv4Net) -> impl Iterator<Item = &Holding> {
        let wider = (0..range.prefix_len()).filter_map(move |length| Ipv4Net::new(range.addr(), length).ok());
        let around = wider.flat_map(|wider| {
            let wider = wider.trunc();
            self.starting_at(wider).take_while(move |holding| holding.range == wider)
        });
        let last: Ipv4Addr = range.broadcast();
        around.chain(self.starting_at(range).take_while(move |holding| holding.range.addr() <= last))
    }

    /// Whether nothing but `name` holds any part of `range`.
    pub(crate) fn is_free_for(&self, range: Ipv4Net, name: &str) -> bool {
        self.overlapping(range).all(|holding| holding.name == name)
    }

    fn starting_at(&self, range: Ipv4Net) -> impl Iterator<Item = &Holding> {
        self.0.range(Holding { range, holder: Holder::HostSubnet, name: String::new() }..)
    }
}
