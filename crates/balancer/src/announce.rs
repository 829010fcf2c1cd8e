//! Which Nodes announce a Service, and what. Speakers and the controller all work this out alike. No I/O happens here.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    sync::Arc,
};

use ipnet::IpNet;
use sha2::{Digest, Sha256};

use crate::{
    config::{Advertisement, Config, selects},
    kinds::{Node, Service, labels},
};

/// What a route carries.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub(crate) struct Attributes {
    pub(crate) communities: BTreeSet<String>,
    /// 0 for none.
    pub(crate) local_preference: u32,
}

/// By peer and prefix.
pub(crate) type Routes = BTreeMap<(String, IpNet), Attributes>;

impl Attributes {
    pub(crate) fn merge(&mut self, other: &Self) {
        self.communities.extend(other.communities.iter().cloned());
        self.local_preference = self.local_preference.max(other.local_preference);
    }
}

/// A Service that has an address.
pub(crate) struct Subject<'a> {
    config: &'a Config,
    service: &'a Service,
    /// The address that the election goes by.
    deciding: Option<IpAddr>,
    /// The Nodes of its usable endpoints.
    endpoints: BTreeSet<String>,
    pub(crate) layer2: Vec<&'a Advertisement>,
    pub(crate) bgp: Vec<&'a Advertisement>,
}

impl<'a> Subject<'a> {
    pub(crate) fn of(
        config: &'a Config,
        service: &'a Service,
        endpoints: BTreeSet<String>,
        sharers: &[Arc<Service>],
    ) -> Self {
        let mut layer2 = config.covering(&config.layer2, service);
        // Those that share an address must agree on its Node.
        layer2.retain(|advertisement| sharers.is_empty() || advertisement.service_selectors.is_empty());
        let (own, theirs) =
            (service.addresses(), Vec::from_iter(sharers.iter().map(|other| other.addresses())));
        let is_common = |address: &&IpAddr| theirs.iter().any(|theirs| theirs.contains(address));
        let deciding = if theirs.iter().all(|theirs| theirs.first() == own.first()) {
            own.first()
        } else {
            own.iter().filter(is_common).min()
        };
        Self {
            deciding: deciding.copied(),
            config,
            service,
            endpoints,
            layer2,
            bgp: config.covering(&config.bgp, service),
        }
    }

    pub(crate) fn has_endpoints(&self) -> bool {
        !self.endpoints.is_empty()
    }

    fn offered_by<'b>(
        &self,
        all: &'b [&'a Advertisement],
        node: &'b Node,
    ) -> impl Iterator<Item = &'a Advertisement> + use<'a, 'b> {
        let can_forward = node.may_announce()
            && if self.service.is_local() {
                self.endpoints.contains(node.name())
            } else {
                self.has_endpoints()
            };
        all.iter()
            .copied()
            .filter(move |it| can_forward && selects(&it.node_selectors, labels(&node.metadata)))
    }

    /// The Nodes that may answer for it. The first that has a live speaker does. The order is MetalLB's.
    pub(crate) fn succession<'n>(&self, nodes: &'n [Arc<Node>]) -> Vec<&'n Node> {
        let Some(address) = self.deciding else {
            return Vec::new();
        };
        let place = |node: &'n Arc<Node>| {
            let mut offered = self.offered_by(&self.layer2, node).peekable();
            offered.peek()?;
            let preferences = offered
                .flat_map(|it| &it.preferred_node_selectors)
                .filter(|it| it.preference.matches(labels(&node.metadata)));
            let weight = preferences.map(|it| u64::from(it.weight)).sum::<u64>();
            Some((
                (Reverse(weight), <[u8; 32]>::from(Sha256::digest(format!("{}#{address}", node.name())))),
                &**node,
            ))
        };
        let mut places = Vec::from_iter(nodes.iter().filter_map(place));
        places.sort_unstable_by_key(|(place, _)| *place);
        places.into_iter().map(|(_, node)| node).collect()
    }

    /// Where `node` answers. None stands for all.
    pub(crate) fn interfaces(&self, node: &Node) -> BTreeSet<String> {
        let lists = self
            .offered_by(&self.layer2, node)
            .map(|it| Some(&it.interfaces).filter(|names| !names.is_empty()));
        lists.collect::<Option<Vec<_>>>().into_iter().flatten().flatten().cloned().collect()
    }

    pub(crate) fn routes(&self, node: &Node) -> Routes {
        let mut routes = Routes::new();
        for advertisement in self.offered_by(&self.bgp, node) {
            let communities = self.config.communities_of(advertisement).unwrap_or_default();
            let attributes = Attributes { communities, local_preference: advertisement.local_pref };
            let peers = self.config.peers.iter().filter(|(name, peer)| {
                advertisement.tells(name) && selects(&peer.node_selectors, labels(&node.metadata))
            });
            for (name, peer) in peers {
                let carried = self
                    .service
                    .addresses()
                    .into_iter()
                    .filter(|address| peer.session.carries(address.is_ipv6()));
                for prefix in carried.filter_map(|address| {
                    IpNet::new(address, advertisement.prefix_length(address.is_ipv6())).ok()
                }) {
                    routes.entry((name.clone(), prefix.trunc())).or_default().merge(&attributes);
                }
            }
        }
        routes
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::{config, entry, node, pool, service};

    fn succession(advertisement: Value, spec: Value, endpoints: &[&str], is_shared: bool) -> String {
        let config = config(vec![pool("p", "10.0.0.0/24"), entry("L2Advertisement", "a", advertisement)]);
        let mut nodes = Vec::from_iter(["a", "b", "c"].map(|name| node(name, json!({ "name": name }))));
        nodes.push(node("excluded", json!({ boatswain_api::balancer::names::EXCLUDED_LABEL: "" })));
        let service = service("s", &[], spec, &["10.0.0.1"]);
        let subject = Subject::of(
            &config,
            &service,
            endpoints.iter().map(|it| (*it).to_owned()).collect(),
            &Vec::from_iter(is_shared.then(|| service.clone())),
        );
        subject.succession(&nodes).into_iter().map(Node::name).collect()
    }

    #[test]
    fn the_succession_is_by_weight_and_then_by_metallbs_digest() {
        let (named, none) = (|name| json!({ "matchLabels": { "name": name } }), || json!({}));
        // In the order of `printf 'NODE#10.0.0.1' | sha256sum`.
        assert_eq!(succession(none(), none(), &["a"], false), "acb");
        let preferring = json!({ "preferredNodeSelectors": [{ "weight": 2, "preference": named("b") }] });
        assert!(succession(preferring, none(), &["a"], false).starts_with("b"));
        assert_eq!(succession(json!({ "nodeSelectors": [named("b")] }), none(), &["a"], false), "b");
        assert_eq!(
            succession(none(), json!({ "externalTrafficPolicy": "Local" }), &["c", "excluded"], false),
            "c"
        );
        assert_eq!(succession(none(), none(), &[], false), "");
        assert_eq!(succession(json!({ "ipAddressPools": ["other"] }), none(), &["a"], false), "");
        let selecting = || json!({ "ipAddressPools": ["other"], "ipAddressPoolSelectors": [{ "matchLabels": { "pool": "p" } }], "serviceSelectors": [{}] });
        assert_eq!(
            [false, true].map(|is_shared| succession(selecting(), none(), &["a"], is_shared).len()),
            [3, 0]
        );
    }

    #[test]
    fn those_that_share_one_address_elect_by_it() {
        let config = config(vec![pool("p", "10.0.0.0/24,fd00::/64")]);
        let (single, dual) = (
            service("a", &[], json!({}), &["10.0.0.1"]),
            service("b", &[], json!({}), &["fd00::1", "10.0.0.1"]),
        );
        let deciding = |own, other: &Arc<Service>| {
            Subject::of(&config, own, BTreeSet::new(), std::slice::from_ref(other)).deciding
        };
        assert_eq!(deciding(&single, &dual), deciding(&dual, &single));
    }

    #[test]
    fn each_peer_is_told_its_own_families_and_advertisements() {
        let peer = |name, address| {
            entry("BGPPeer", name, json!({ "myASN": 1, "peerASN": 1, "peerAddress": address }))
        };
        let config = config(vec![
            pool("p", "10.0.0.0/24,fd00::/64"),
            peer("four", "192.0.2.1"),
            peer("six", "2001:db8::1"),
            entry("Community", "c", json!({ "communities": [{ "name": "big", "value": "large:1:2:3" }] })),
            entry("BGPAdvertisement", "all", json!({ "communities": ["1:1"] })),
            entry("BGPAdvertisement", "more", json!({ "communities": ["big"], "peers": ["six"] })),
            entry(
                "BGPAdvertisement",
                "wide",
                json!({ "aggregationLength": 24, "aggregationLengthV6": 64, "localPref": 7, "peers": ["four"] }),
            ),
        ]);
        let service = service("s", &[], json!({}), &["10.0.0.1", "fd00::1"]);
        let routes =
            Subject::of(&config, &service, ["a".to_owned()].into(), &[]).routes(&node("n", json!({})));
        let told = routes.iter().map(|((peer, prefix), it)| {
            format!("{peer} {prefix} {:?} {}", it.communities, it.local_preference)
        });
        assert_eq!(
            Vec::from_iter(told),
            [
                "four 10.0.0.0/24 {} 7",
                r#"four 10.0.0.1/32 {"1:1"} 0"#,
                r#"six fd00::1/128 {"1:1", "1:2:3"} 0"#
            ]
        );
    }
}
