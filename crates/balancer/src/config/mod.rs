//! The configuration that is in force. It is stored, so it outlasts a bad edit, a restart and the objects themselves.

mod conflicts;
mod pool;
mod read;
mod selector;
mod settle;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, Ipv4Addr},
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub(crate) use self::{
    pool::{Pool, Range, address, number},
    read::Entry,
    selector::{Selector, selects},
    settle::{Fault, Id, settle},
};
use crate::kinds::{Labels, Service, labels};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Config {
    /// The loadBalancerClass that is served.
    pub(crate) class: String,
    pub(crate) pools: BTreeMap<String, Pool>,
    /// The labels of deleted pools whose addresses are still in use, so that these are still announced.
    pub(crate) retired: BTreeMap<String, Labels>,
    pub(crate) layer2: BTreeMap<String, Advertisement>,
    pub(crate) bgp: BTreeMap<String, Advertisement>,
    pub(crate) peers: BTreeMap<String, Peer>,
    pub(crate) bfd: BTreeMap<String, Bfd>,
    /// For each Community object, its names and their values.
    pub(crate) communities: BTreeMap<String, BTreeMap<String, String>>,
    /// Patterns, in place of the usual prefixes.
    pub(crate) excluded_interfaces: Option<Vec<String>>,
}

/// The spec of an L2Advertisement or a BGPAdvertisement.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Advertisement {
    pub(crate) ip_address_pools: Vec<String>,
    pub(crate) ip_address_pool_selectors: Vec<Selector>,
    pub(crate) node_selectors: Vec<Selector>,
    pub(crate) service_selectors: Vec<Selector>,
    pub(crate) interfaces: Vec<String>,
    pub(crate) preferred_node_selectors: Vec<Preference>,
    pub(crate) peers: Vec<String>,
    pub(crate) aggregation_length: Option<u8>,
    pub(crate) aggregation_length_v6: Option<u8>,
    pub(crate) local_pref: u32,
    pub(crate) communities: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Preference {
    pub(crate) weight: u32,
    pub(crate) preference: Selector,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Peer {
    pub(crate) node_selectors: Vec<Selector>,
    pub(crate) vrf: String,
    pub(crate) my_asn: u32,
    pub(crate) router_id: Option<Ipv4Addr>,
    pub(crate) session: Session,
}

/// What cannot change without the session's beginning anew.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Session {
    /// An address, or an interface.
    pub(crate) neighbour: String,
    /// A number, `internal` or `external`.
    pub(crate) remote_as: String,
    pub(crate) local_as: Option<u32>,
    pub(crate) port: u16,
    pub(crate) source: Option<IpAddr>,
    /// The keepalive and the hold time, in seconds.
    pub(crate) timers: Option<(u16, u16)>,
    pub(crate) connect_seconds: Option<u16>,
    pub(crate) password: String,
    pub(crate) bfd_profile: String,
    pub(crate) is_multihop: bool,
    pub(crate) restarts_gracefully: bool,
    pub(crate) has_both_families: bool,
}

impl std::fmt::Debug for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "a session with {}", self.neighbour)
    }
}

/// The spec of a BFDProfile.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Bfd {
    pub(crate) receive_interval: Option<u32>,
    pub(crate) transmit_interval: Option<u32>,
    pub(crate) echo_interval: Option<u32>,
    pub(crate) detect_multiplier: Option<u8>,
    pub(crate) minimum_ttl: Option<u8>,
    pub(crate) echo_mode: bool,
    pub(crate) passive_mode: bool,
}

impl Session {
    pub(crate) fn carries(&self, is_v6: bool) -> bool {
        self.has_both_families
            || self.neighbour.parse::<IpAddr>().map_or(true, |address| address.is_ipv6() == is_v6)
    }
}

impl Advertisement {
    pub(crate) fn covers(&self, pool: &str, labels: &Labels) -> bool {
        let (names, selectors) = (&self.ip_address_pools, &self.ip_address_pool_selectors);
        names.iter().any(|name| name == pool)
            || (names.is_empty() || !selectors.is_empty()) && selects(selectors, labels)
    }

    pub(crate) fn tells(&self, peer: &str) -> bool {
        self.peers.is_empty() || self.peers.iter().any(|name| name == peer)
    }

    pub(crate) fn prefix_length(&self, is_v6: bool) -> u8 {
        if is_v6 { self.aggregation_length_v6.unwrap_or(128) } else { self.aggregation_length.unwrap_or(32) }
    }
}

impl Config {
    pub(crate) fn pool_with(&self, address: IpAddr) -> Option<(&String, &Pool)> {
        self.pools.iter().find(|(_, pool)| pool.contains(address))
    }

    /// Those of `all` that announce `service`. An address that has left its pool is announced as before.
    pub(crate) fn covering<'a>(
        &self,
        all: &'a BTreeMap<String, Advertisement>,
        service: &Service,
    ) -> Vec<&'a Advertisement> {
        let holding = service.addresses().first().and_then(|address| self.pool_with(*address));
        let recorded = || {
            let name = service.recorded_pool()?;
            Some((name, self.pools.get(name).map(|pool| &pool.labels).or_else(|| self.retired.get(name))?))
        };
        let Some((pool, pool_labels)) =
            holding.map(|(name, pool)| (name.as_str(), &pool.labels)).or_else(recorded)
        else {
            return Vec::new();
        };
        all.values()
            .filter(|it| {
                it.covers(pool, pool_labels) && selects(&it.service_selectors, labels(&service.metadata))
            })
            .collect()
    }

    /// Its communities' values, or else the name that has none.
    pub(crate) fn communities_of<'a>(
        &'a self,
        advertisement: &'a Advertisement,
    ) -> Result<BTreeSet<String>, &'a str> {
        let value = |given: &'a String| {
            let named = self.communities.values().find_map(|names| names.get(given)).cloned();
            named.or_else(|| read::community(given)).ok_or(given.as_str())
        };
        advertisement.communities.iter().map(value).collect()
    }
}

/// A short name for `value`.
pub(crate) fn digest(value: &impl Serialize) -> String {
    hex::encode(Sha256::digest(serde_json::to_vec(value).unwrap_or_default())).chars().take(16).collect()
}
