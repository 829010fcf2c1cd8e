//! The commands that bring FRR from what it has to what is wanted, and touch nothing else. No I/O happens here.
//!
//! Names are digests of what they stand for. So a neighbour whose description is right is right, a list holds the prefixes that
//! one peer gets with one set of attributes, and no user's name reaches FRR.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, Ipv4Addr},
};

use super::running::{Router, Running};
use crate::{
    announce::{Attributes, Routes},
    config::{Bfd, Peer, digest},
};

const DENY_ALL: &str = "deny-all";
const LAST_ENTRY: u32 = 65535;

pub(super) struct Wanted {
    /// No two of them clash.
    pub(super) peers: BTreeMap<String, Peer>,
    pub(super) routes: Routes,
    pub(super) usual_id: Ipv4Addr,
}

/// Commands that stand or fall together, with the BGPPeer that they are for, if any.
pub(super) type Block = (Option<String>, Vec<String>);

/// One peer's prefixes of one family that have the same attributes.
struct Group<'a> {
    is_v6: bool,
    attributes: &'a Attributes,
    prefixes: BTreeSet<String>,
}

pub(super) fn description(name: &str, peer: &Peer) -> String {
    digest(&(name, &peer.session))
}

fn map_name(peer: &str) -> String {
    format!("out-{}", digest(&peer))
}

fn ip(is_v6: bool) -> &'static str {
    if is_v6 { "ipv6" } else { "ip" }
}

fn family(is_v6: bool) -> String {
    format!("address-family {} unicast", if is_v6 { "ipv6" } else { "ipv4" })
}

fn router_line(asn: &str, vrf: &str) -> String {
    if vrf.is_empty() { format!("router bgp {asn}") } else { format!("router bgp {asn} vrf {vrf}") }
}

/// The numbers that `taken` leaves free.
fn free_numbers(taken: Option<&BTreeMap<u32, String>>) -> impl Iterator<Item = u32> {
    (1..).filter(move |number| taken.is_none_or(|taken| !taken.contains_key(number)))
}

impl Wanted {
    /// Filters come before the routes that they let through, and go after them. One that is half made lets nothing through.
    pub(super) fn blocks(&self, running: &Running) -> Vec<Block> {
        let mut groups = BTreeMap::<String, BTreeMap<String, Group<'_>>>::from_iter(
            self.peers.keys().map(|peer| (map_name(peer), BTreeMap::new())),
        );
        for ((peer, prefix), attributes) in &self.routes {
            let is_v6 = prefix.addr().is_ipv6();
            let (list, group) =
                (digest(&(peer, is_v6, attributes)), Group { is_v6, attributes, prefixes: BTreeSet::new() });
            groups.entry(map_name(peer)).and_modify(|lists| {
                _ = lists.entry(list).or_insert(group).prefixes.insert(prefix.to_string())
            });
        }
        let mut blocks = Vec::<Block>::new();
        if !running.maps.contains_key(DENY_ALL) {
            blocks.push((
                None,
                vec![
                    format!("route-map {DENY_ALL} deny {LAST_ENTRY}"),
                    "exit".into(),
                    "bgp route-map delay-timer 1".into(),
                ],
            ));
        }
        for (map, lists) in &groups {
            blocks.extend(filters(map, lists, running).into_iter().map(|lines| (None, lines)));
        }
        blocks.extend(self.routers(running));
        let needed = BTreeMap::from_iter(groups.values().flatten());
        let mut removals = Vec::new();
        for (map, entries) in running.maps.iter().filter(|(map, _)| *map != DENY_ALL) {
            let stale = entries.iter().filter(|(_, list)| !needed.contains_key(list));
            match groups.contains_key(map) {
                true => {
                    removals.extend(stale.map(|(number, _)| format!("no route-map {map} permit {number}")))
                }
                false => removals.push(format!("no route-map {map}")),
            }
        }
        for (list, entries) in &running.lists {
            let stale = entries
                .iter()
                .filter(|(_, prefix)| needed.get(list).is_none_or(|group| !group.prefixes.contains(*prefix)));
            removals.extend(stale.map(|(number, prefix)| {
                format!("no {} prefix-list {list} seq {number} permit {prefix}", ip(prefix.contains(':')))
            }));
        }
        blocks.push((None, removals));
        blocks.retain(|(_, lines)| !lines.is_empty());
        blocks
    }

    fn routers(&self, running: &Running) -> Vec<Block> {
        let asn =
            |vrf: &str| self.peers.values().find(|peer| peer.vrf == vrf).map(|peer| peer.my_asn.to_string());
        let stale =
            running.routers.iter().rev().filter(|(vrf, router)| asn(vrf).as_ref() != Some(&router.asn));
        let mut blocks = Vec::from_iter(
            stale.map(|(vrf, router)| (None, vec![format!("no {}", router_line(&router.asn, vrf))])),
        );
        for vrf in BTreeSet::from_iter(self.peers.values().map(|peer| &peer.vrf)) {
            let (asn, none) = (asn(vrf).unwrap_or_default(), Router::default());
            let router = running.routers.get(vrf).filter(|router| router.asn == asn).unwrap_or(&none);
            let peers = BTreeMap::from_iter(self.peers.iter().filter(|(_, peer)| peer.vrf == *vrf));
            let mut add = |peer: Option<&String>, lines: Vec<String>| {
                blocks.extend(
                    (!lines.is_empty())
                        .then(|| (peer.cloned(), [vec![router_line(&asn, vrf)], lines].concat())),
                );
            };
            let id = peers.values().find_map(|peer| peer.router_id).unwrap_or(self.usual_id).to_string();
            if router.id != id {
                let basics = [
                    "no bgp default ipv4-unicast",
                    "no bgp network import-check",
                    "no bgp ebgp-requires-policy",
                    "bgp graceful-restart preserve-fw-state",
                ];
                add(
                    None,
                    basics.map(String::from).into_iter().chain([format!("bgp router-id {id}")]).collect(),
                );
            }
            let wanted = BTreeMap::from_iter(
                peers.iter().map(|(name, peer)| (&peer.session.neighbour, description(name, peer))),
            );
            let stale = router
                .neighbours
                .iter()
                .filter(|(neighbour, description)| wanted.get(neighbour) != Some(description));
            add(None, stale.map(|(neighbour, _)| format!("no neighbor {neighbour}")).collect());
            for (name, peer) in peers.iter().filter(|(name, peer)| {
                router.neighbours.get(&peer.session.neighbour) != Some(&description(name, peer))
            }) {
                add(Some(name), neighbour(name, peer));
            }
            let networks = BTreeSet::from_iter(
                self.routes
                    .keys()
                    .filter(|(peer, _)| peers.contains_key(peer))
                    .map(|(_, prefix)| prefix.to_string()),
            );
            for is_v6 in [false, true] {
                let changes = networks.difference(&router.networks).map(|it| format!("network {it}"));
                let changes =
                    changes.chain(router.networks.difference(&networks).map(|it| format!("no network {it}")));
                let changes = Vec::from_iter(changes.filter(|line| line.contains(':') == is_v6));
                add(None, if changes.is_empty() { changes } else { [vec![family(is_v6)], changes].concat() });
            }
        }
        blocks
    }
}

fn filters(map: &str, lists: &BTreeMap<String, Group<'_>>, running: &Running) -> Vec<Vec<String>> {
    let entries = running.maps.get(map);
    let mut blocks =
        Vec::from_iter(entries.is_none().then(|| vec![format!("route-map {map} deny {LAST_ENTRY}")]));
    let mut entry_numbers = free_numbers(entries);
    for (list, Group { is_v6, attributes, prefixes }) in lists {
        let (ip, held) = (ip(*is_v6), running.lists.get(list));
        let listed = BTreeSet::from_iter(held.into_iter().flat_map(BTreeMap::values));
        let new = prefixes.iter().filter(|prefix| !listed.contains(prefix)).zip(free_numbers(held));
        blocks.push(
            new.map(|(prefix, number)| format!("{ip} prefix-list {list} seq {number} permit {prefix}"))
                .collect(),
        );
        if entries.is_some_and(|entries| entries.values().any(|matched| matched == list)) {
            continue;
        }
        let number = entry_numbers.next().unwrap_or_default();
        let of_size = |colons| {
            Vec::from_iter(
                attributes
                    .communities
                    .iter()
                    .filter(|it| it.matches(':').count() == colons)
                    .map(String::as_str),
            )
            .join(" ")
        };
        let preference = Some(attributes.local_preference)
            .filter(|it| *it > 0)
            .map(|it| it.to_string())
            .unwrap_or_default();
        let settings =
            [("community", of_size(1)), ("large-community", of_size(2)), ("local-preference", preference)];
        let settings = settings
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| format!("set {name} {value}"));
        // An entry without a match lets everything through, so it denies until it is whole.
        let head =
            [format!("route-map {map} deny {number}"), format!("match {ip} address prefix-list {list}")];
        blocks.push(
            head.into_iter()
                .chain(settings)
                .chain(["exit".to_owned(), format!("route-map {map} permit {number}")])
                .collect(),
        );
    }
    blocks
}

/// The description comes last, and so marks one that is whole.
fn neighbour(name: &str, peer: &Peer) -> Vec<String> {
    let (session, line) =
        (&peer.session, |setting: String| format!("neighbor {} {setting}", peer.session.neighbour));
    let address = session.neighbour.parse::<IpAddr>().ok();
    let is_external = session.remote_as != "internal" && session.remote_as != peer.my_asn.to_string();
    let has_bfd = !session.bfd_profile.is_empty();
    let settings = [
        Some(format!("{}remote-as {}", if address.is_some() { "" } else { "interface " }, session.remote_as)),
        Some("shutdown".to_owned()),
        session.local_as.map(|asn| format!("local-as {asn} no-prepend replace-as")),
        (session.port != 179).then(|| format!("port {}", session.port)),
        session.source.map(|source| format!("update-source {source}")),
        session.timers.map(|(keepalive, hold)| format!("timers {keepalive} {hold}")),
        Some(format!("timers connect {}", session.connect_seconds.unwrap_or(5))),
        (!session.password.is_empty()).then(|| format!("password {}", session.password)),
        session.is_multihop.then(|| "ebgp-multihop".to_owned()),
        (is_external && !session.is_multihop && address.is_some_and(|it| it.is_ipv6()))
            .then(|| "disable-connected-check".to_owned()),
        session.restarts_gracefully.then(|| "graceful-restart".to_owned()),
        has_bfd.then(|| "bfd".to_owned()),
        has_bfd.then(|| format!("bfd profile {}", digest(&session.bfd_profile))),
    ];
    let families = [false, true].into_iter().filter(|is_v6| session.carries(*is_v6)).flat_map(|is_v6| {
        let settings = [
            format!("route-map {DENY_ALL} in"),
            format!("route-map {} out", map_name(name)),
            "activate".to_owned(),
        ];
        [family(is_v6)].into_iter().chain(settings.map(line)).chain(["exit-address-family".to_owned()])
    });
    let end = [
        format!("no {}", line("shutdown".to_owned())),
        line(format!("description {}", description(name, peer))),
    ];
    settings.into_iter().flatten().map(line).chain(families).chain(end).collect()
}

/// Every setting is given, so that one that was dropped goes back to its default.
pub(super) fn bfd_profile(name: &str, profile: &Bfd) -> Vec<String> {
    let switch = |is_on: bool, setting: &str| format!("{}{setting}", if is_on { "" } else { "no " });
    let echo = profile.echo_interval.unwrap_or(50);
    vec![
        "bfd".to_owned(),
        format!("profile {}", digest(&name)),
        format!("receive-interval {}", profile.receive_interval.unwrap_or(300)),
        format!("transmit-interval {}", profile.transmit_interval.unwrap_or(300)),
        format!("detect-multiplier {}", profile.detect_multiplier.unwrap_or(3)),
        format!("echo transmit-interval {echo}"),
        format!("echo receive-interval {echo}"),
        format!("minimum-ttl {}", profile.minimum_ttl.unwrap_or(254)),
        switch(profile.echo_mode, "echo-mode"),
        switch(profile.passive_mode, "passive-mode"),
    ]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{config, entry};

    fn wanted(prefixes: &[&str], hold: &str) -> Wanted {
        let peer = |name, address, hold| {
            entry(
                "BGPPeer",
                name,
                json!({ "myASN": 1, "peerASN": 2, "peerAddress": address, "holdTime": hold }),
            )
        };
        let peers = config(vec![peer("one", "192.0.2.1", "9s"), peer("two", "192.0.2.2", hold)]).peers;
        let routes = prefixes
            .iter()
            .map(|prefix| (("one".to_owned(), prefix.parse().unwrap()), Attributes::default()))
            .collect();
        Wanted { peers, routes, usual_id: Ipv4Addr::LOCALHOST }
    }

    fn commands(wanted: &Wanted, running: &Running) -> String {
        Vec::from_iter(wanted.blocks(running).into_iter().flat_map(|(_, lines)| lines)).join("\n")
    }

    #[test]
    fn only_what_has_changed_is_touched() {
        let first = wanted(&["10.0.0.1/32"], "9s");
        // As FRR prints it: a router once, and an entry in its last form.
        let made = commands(&first, &Running::default()).replace("deny 1\n", "permit 1\n");
        let mut seen = BTreeSet::new();
        let running =
            Running::read(&Vec::from_iter(made.lines().filter(|line| seen.insert(*line))).join("\n"));
        assert_eq!(commands(&first, &running), "");

        let moved = commands(&wanted(&["10.0.0.2/32"], "9s"), &running);
        assert!(
            moved.contains("seq 2 permit 10.0.0.2/32")
                && moved.contains("no network 10.0.0.1/32")
                && !moved.contains("neighbor"),
            "{moved}"
        );
        let edited = commands(&wanted(&["10.0.0.1/32"], "30s"), &running);
        assert!(
            edited.contains("no neighbor 192.0.2.2")
                && edited.contains("timers 10 30")
                && !edited.contains("192.0.2.1"),
            "{edited}"
        );
    }
}
