//! What is known of Nodes, HostSubnets and claims, and which names a change concerns. No I/O happens here.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem::take,
    sync::Arc,
};

use boatswain_api::network::{HostSubnet, names};
use ipnet::Ipv4Net;
use jiff::Timestamp;
use kube::ResourceExt;

use crate::{
    cidr::usable,
    holdings::{Holder, Holdings},
    ledger::{Claim, Ledger},
    node::NodeFacts,
};

/// Everything is filed under the name that a Node and its HostSubnet share.
#[derive(Debug, Default)]
pub(crate) struct Book {
    nodes: BTreeMap<String, NodeFacts>,
    subnets: BTreeMap<String, Arc<HostSubnet>>,
    ledger: Ledger,
    holdings: Holdings,
    /// The names to plan.
    pub changed: BTreeSet<String>,
    /// The names to plan when a range or a claim is let go.
    pub waiting: BTreeSet<String>,
}

pub(crate) fn asks_for_subnet(subnet: &HostSubnet) -> bool {
    subnet.annotations().contains_key(names::ASSIGN_ANNOTATION)
}

/// Its range, or while it asks again, the one that it was given before.
pub(crate) fn held_by(subnet: &HostSubnet) -> Option<Ipv4Net> {
    let assigned = subnet.annotations().get(names::ASSIGNED_ANNOTATION).filter(|_| asks_for_subnet(subnet));
    usable(&subnet.subnet).or_else(|| usable(assigned?))
}

impl Book {
    pub(crate) fn node(&self, name: &str) -> Option<&NodeFacts> {
        self.nodes.get(name)
    }

    pub(crate) fn subnet(&self, name: &str) -> Option<&HostSubnet> {
        self.subnets.get(name).map(Arc::as_ref)
    }

    pub(crate) fn subnet_count(&self) -> usize {
        self.subnets.len()
    }

    pub(crate) fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    pub(crate) fn holdings(&self) -> &Holdings {
        &self.holdings
    }

    pub(crate) fn change_all(&mut self) {
        let claimed = self.ledger.claims.iter().map(|claim| &claim.name);
        self.changed.extend(self.nodes.keys().chain(self.subnets.keys()).chain(claimed).cloned());
    }

    pub(crate) fn set_node(&mut self, name: &str, node: Option<NodeFacts>) {
        if self.nodes.get(name) == node.as_ref() {
            return;
        }
        let before = self.nodes.remove(name).map(|node| node.ranges).unwrap_or_default();
        self.rehold(name, Holder::Node, &before, node.as_ref().map_or(&[], |node| &node.ranges));
        self.nodes.extend(node.map(|node| (name.to_owned(), node)));
    }

    pub(crate) fn set_subnet(&mut self, name: &str, subnet: Option<Arc<HostSubnet>>) {
        let before = self.subnets.remove(name);
        let [before, after] = [&before, &subnet].map(|subnet| {
            subnet.as_deref().map(|subnet| (subnet.metadata.resource_version.clone(), held_by(subnet)))
        });
        if before != after {
            let [before, after] = [before, after].map(|state| state.and_then(|(_, range)| range));
            self.rehold(name, Holder::HostSubnet, before.as_slice(), after.as_slice());
        }
        self.subnets.extend(subnet.map(|subnet| (name.to_owned(), subnet)));
    }

    /// Takes `listed` for all the HostSubnets that there are. Returns the names that it was wrong about.
    pub(crate) fn set_subnets(&mut self, listed: Vec<Arc<HostSubnet>>) -> Vec<String> {
        let mut listed: BTreeMap<String, Option<Arc<HostSubnet>>> =
            listed.into_iter().map(|subnet| (subnet.name_any(), Some(subnet))).collect();
        for name in self.subnets.keys() {
            listed.entry(name.clone()).or_default();
        }
        listed.retain(|name, subnet| !self.agrees(name, subnet.as_deref()));
        listed.iter().for_each(|(name, subnet)| self.set_subnet(name, subnet.clone()));
        listed.into_keys().collect()
    }

    /// Whether `other` is the version of that HostSubnet that is known.
    pub(crate) fn agrees(&self, name: &str, other: Option<&HostSubnet>) -> bool {
        self.subnet(name).map(|known| &known.metadata.resource_version)
            == other.map(|other| &other.metadata.resource_version)
    }

    pub(crate) fn set_ledger(&mut self, ledger: Ledger) {
        self.drop_claims(|_| true);
        self.ledger.last = ledger.last;
        for claim in ledger.claims {
            if claim.successor.is_some() {
                self.changed.insert(claim.name.clone());
            }
            self.add_claim(claim);
        }
    }

    pub(crate) fn add_claim(&mut self, claim: Claim) {
        self.holdings.insert(claim.subnet, Holder::Claim, &claim.name);
        self.ledger.claims.push(claim);
    }

    /// For changes to anything but their names and subnets.
    pub(crate) fn claims_mut(&mut self, name: &str) -> impl Iterator<Item = &mut Claim> {
        self.ledger.claims.iter_mut().filter(move |claim| claim.name == name)
    }

    /// Returns whether there were any.
    pub(crate) fn drop_claims(&mut self, is_spent: impl Fn(&Claim) -> bool) -> bool {
        let spent: Vec<Claim> = self.ledger.claims.extract_if(.., |claim| is_spent(claim)).collect();
        for claim in &spent {
            self.holdings.remove(claim.subnet, Holder::Claim, &claim.name);
            self.changed.extend(take(&mut self.waiting));
        }
        !spent.is_empty()
    }

    /// Expiry needs no write: the next one leaves those claims out.
    pub(crate) fn expire_claims(&mut self, now: Timestamp) {
        self.drop_claims(|claim| claim.expiry().is_some_and(|expiry| expiry <= now));
    }

    /// Notes that a creation for `name` went unanswered, and so may yet land.
    pub(crate) fn doubt(&mut self, name: &str) {
        self.claims_mut(name).for_each(|claim| claim.is_accounted_for = false);
    }

    pub(crate) fn resume_after(&mut self, range: Ipv4Net, subnet: Ipv4Net) {
        self.ledger.last.insert(range.to_string(), subnet.to_string());
    }

    fn rehold(&mut self, name: &str, holder: Holder, before: &[Ipv4Net], after: &[Ipv4Net]) {
        self.changed.insert(name.to_owned());
        before.iter().for_each(|range| self.holdings.remove(*range, holder, name));
        after.iter().for_each(|range| self.holdings.insert(*range, holder, name));
        // Even with the same range it may be a newer object, which changes who is at fault for an overlap.
        for range in before.iter().chain(after) {
            self.changed.extend(self.holdings.overlapping(*range).map(|holding| holding.name.clone()));
        }
        if !before.is_empty() && before != after {
            self.changed.extend(take(&mut self.waiting));
        }
    }
}
