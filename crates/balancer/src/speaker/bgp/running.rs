//! What FRR has now, read from the few lines of its configuration that every version prints alike.

use std::collections::{BTreeMap, BTreeSet};

/// Each list's or map's entries, by their sequence numbers.
pub(super) type Numbered = BTreeMap<String, BTreeMap<u32, String>>;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Running {
    /// By VRF.
    pub(super) routers: BTreeMap<String, Router>,
    /// The prefixes.
    pub(super) lists: Numbered,
    /// The lists that permitting entries match.
    pub(super) maps: Numbered,
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Router {
    pub(super) asn: String,
    pub(super) id: String,
    /// With their descriptions.
    pub(super) neighbours: BTreeMap<String, String>,
    pub(super) networks: BTreeSet<String>,
}

impl Running {
    pub(super) fn read(text: &str) -> Self {
        let (mut running, mut vrf, mut entry) = (Self::default(), String::new(), None);
        for line in text.lines() {
            let words = Vec::from_iter(line.split_whitespace());
            match (words.as_slice(), running.routers.get_mut(&vrf)) {
                (["router", "bgp", asn, rest @ ..], _) => {
                    vrf = if let ["vrf", name, ..] = rest { (*name).to_owned() } else { String::new() };
                    running
                        .routers
                        .insert(vrf.clone(), Router { asn: (*asn).to_owned(), ..Router::default() });
                }
                (["bgp", "router-id", id], Some(router)) => (*id).clone_into(&mut router.id),
                (["neighbor", name, "description", text], Some(router)) => {
                    drop(router.neighbours.insert((*name).to_owned(), (*text).to_owned()))
                }
                (["neighbor", name, ..], Some(router)) => {
                    _ = router.neighbours.entry((*name).to_owned()).or_default()
                }
                (["network", prefix], Some(router)) => _ = router.networks.insert((*prefix).to_owned()),
                (["ip" | "ipv6", "prefix-list", name, "seq", number, "permit", prefix], _) => {
                    running
                        .lists
                        .entry((*name).to_owned())
                        .or_default()
                        .extend(number.parse().map(|number| (number, (*prefix).to_owned())));
                }
                (["route-map", name, action, number], _) => {
                    entry = number
                        .parse::<u32>()
                        .ok()
                        .filter(|_| *action == "permit")
                        .map(|number| ((*name).to_owned(), number));
                    running
                        .maps
                        .entry((*name).to_owned())
                        .or_default()
                        .extend(entry.iter().map(|(_, number)| (*number, String::new())));
                }
                (["match", _, "address", "prefix-list", list], _) => {
                    entry.take().into_iter().for_each(|(name, number)| {
                        drop(running.maps.entry(name).or_default().insert(number, (*list).to_owned()))
                    });
                }
                _ => {}
            }
        }
        running
    }
}
