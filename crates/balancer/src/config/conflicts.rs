//! What is wrong between objects.

use std::collections::BTreeMap;

use super::{Advertisement, Config, Peer, Selector};

/// Each pair once.
fn pairs<T>(all: &BTreeMap<String, T>) -> impl Iterator<Item = ((&String, &T), (&String, &T))> {
    all.iter()
        .enumerate()
        .flat_map(move |(position, one)| all.iter().skip(position + 1).map(move |other| (one, other)))
}

/// Whether they are sure to select some of the same. Whether others do depends on labels that may change.
fn surely_meet(one: &[Selector], other: &[Selector]) -> bool {
    one.is_empty() || other.is_empty() || one.iter().any(|selector| other.contains(selector))
}

/// The first conflict, as a clause.
pub(super) fn first(config: &Config) -> Option<String> {
    overlap(config)
        .or_else(|| names(config))
        .or_else(|| aggregates(config))
        .or_else(|| preferences(config))
        .or_else(|| peers(config))
}

fn overlap(config: &Config) -> Option<String> {
    let mut ranges = Vec::from_iter(
        config.pools.iter().flat_map(|(name, pool)| pool.ranges.iter().map(move |range| (range, name))),
    );
    ranges.sort_by_key(|(range, _)| *range.numbers().start());
    let ((one, its), (other, others)) =
        ranges.iter().zip(ranges.iter().skip(1)).find(|((one, _), (other, _))| one.overlaps(other))?;
    Some(format!("{one} of the pool {its} overlaps {other} of the pool {others}"))
}

fn names(config: &Config) -> Option<String> {
    let twice = pairs(&config.communities).find_map(|((one, its), (other, others))| {
        Some(format!(
            "the Communities {one} and {other} both have the name {}",
            its.keys().find(|name| others.contains_key(*name))?
        ))
    });
    twice.or_else(|| {
        config.bgp.iter().find_map(|(name, advertisement)| {
            let unknown = config.communities_of(advertisement).err()?;
            Some(format!("the BGPAdvertisement {name} has the community \"{unknown}\", which is neither A:B, large:A:B:C nor a name in a Community"))
        })
    })
}

fn aggregates(config: &Config) -> Option<String> {
    config.bgp.iter().find_map(|(name, advertisement)| {
        let pools =
            config.pools.iter().filter(|(pool, settings)| advertisement.covers(pool, &settings.labels));
        let mut ranges =
            pools.flat_map(|(pool, settings)| settings.ranges.iter().map(move |range| (pool, range)));
        let (pool, range) = ranges
            .find(|(_, range)| advertisement.prefix_length(range.first.is_ipv6()) < range.widest_prefix())?;
        Some(format!("the aggregate of the BGPAdvertisement {name} is wider than {range} of the pool {pool}"))
    })
}

fn preferences(config: &Config) -> Option<String> {
    let meet = |one: &Advertisement, other: &Advertisement| {
        let has_same_routes = config.pools.iter().any(|(name, pool)| {
            let is_alike = |is_v6| {
                one.prefix_length(is_v6) == other.prefix_length(is_v6)
                    && pool.ranges_of(is_v6).next().is_some()
            };
            one.covers(name, &pool.labels)
                && other.covers(name, &pool.labels)
                && (is_alike(false) || is_alike(true))
        });
        has_same_routes
            && (one.peers.is_empty() || one.peers.iter().any(|peer| other.tells(peer)))
            && surely_meet(&one.node_selectors, &other.node_selectors)
            && surely_meet(&one.service_selectors, &other.service_selectors)
    };
    let ((one, _), (other, _)) = pairs(&config.bgp)
        .find(|((_, one), (_, other))| one.local_pref != other.local_pref && meet(one, other))?;
    Some(format!("the BGPAdvertisements {one} and {other} give the same route different values of localPref"))
}

impl Peer {
    /// Why one Node cannot connect to both. It completes "they …".
    pub(crate) fn clash(&self, other: &Self) -> Option<&'static str> {
        match self.vrf == other.vrf {
            true if self.my_asn != other.my_asn => Some("differ in myASN within one VRF"),
            true if self.router_id.zip(other.router_id).is_some_and(|(one, other)| one != other) => {
                Some("differ in routerID")
            }
            true if self.session.neighbour == other.session.neighbour => Some("are the same router"),
            _ => None,
        }
    }
}

fn peers(config: &Config) -> Option<String> {
    let has_ipv6 = config.pools.iter().any(|(name, pool)| {
        pool.ranges_of(true).next().is_some() && config.bgp.values().any(|it| it.covers(name, &pool.labels))
    });
    let watched = config
        .peers
        .iter()
        .map(|(name, peer)| (name, &peer.session.bfd_profile))
        .filter(|(_, profile)| !profile.is_empty());
    let bfd = watched.into_iter().find_map(|(name, profile)| match config.bfd.get(profile) {
        None => Some(format!("the BGPPeer {name} uses the BFDProfile {profile}, which would not exist")),
        Some(bfd) => (bfd.echo_mode && has_ipv6)
            .then(|| format!("the BFDProfile {profile} has echoMode, which does not work with an IPv6 pool")),
    });
    bfd.or_else(|| {
        let mut together = pairs(&config.peers)
            .filter(|((_, one), (_, other))| surely_meet(&one.node_selectors, &other.node_selectors));
        together.find_map(|((one, its), (other, others))| {
            Some(format!("the BGPPeers {one} and {other} share Nodes, and {}", its.clash(others)?))
        })
    })
}
