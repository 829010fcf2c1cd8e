//! From the configuration in force and the objects as they are now, to the next one.
//!
//! An object that is invalid, or conflicts with another, keeps its last valid form and holds up no other.

use std::collections::BTreeMap;

use boatswain_api::Reason;

use super::{Config, Entry, conflicts};

/// An object's kind and name.
pub(crate) type Id = (&'static str, String);
/// Why an object is not in force as it is written, with a clause.
pub(crate) type Fault = (Reason, String);

impl Config {
    fn entries(&self) -> BTreeMap<Id, Entry> {
        fn of<'a, T: Clone>(
            kind: &'static str,
            all: &'a BTreeMap<String, T>,
            entry: fn(T) -> Entry,
        ) -> impl Iterator<Item = (Id, Entry)> + 'a {
            all.iter().map(move |(name, value)| ((kind, name.clone()), entry(value.clone())))
        }
        of("IPAddressPool", &self.pools, Entry::Pool)
            .chain(of("L2Advertisement", &self.layer2, Entry::Layer2))
            .chain(of("BGPAdvertisement", &self.bgp, Entry::Bgp))
            .chain(of("BGPPeer", &self.peers, Entry::Peer))
            .chain(of("BFDProfile", &self.bfd, Entry::Bfd))
            .chain(of("Community", &self.communities, Entry::Community))
            .collect()
    }

    pub(crate) fn has(&self, kind: &str, name: &str) -> bool {
        self.entries().keys().any(|id| id.0 == kind && id.1 == name)
    }

    fn of(entries: &BTreeMap<Id, Entry>) -> Self {
        let mut config = Self::default();
        for ((_, name), entry) in entries.clone() {
            match entry {
                Entry::Pool(pool) => drop(config.pools.insert(name, pool)),
                Entry::Layer2(advertisement) => drop(config.layer2.insert(name, advertisement)),
                Entry::Bgp(advertisement) => drop(config.bgp.insert(name, advertisement)),
                Entry::Peer(peer) => drop(config.peers.insert(name, peer)),
                Entry::Bfd(profile) => _ = config.bfd.insert(name, profile),
                Entry::Community(names) => drop(config.communities.insert(name, names)),
            }
        }
        config
    }
}

/// `objects` has the oldest first, which wins a conflict between two that are new.
pub(crate) fn settle(
    last: &Config,
    objects: Vec<(Id, Result<Entry, String>)>,
) -> (Config, BTreeMap<Id, Fault>) {
    let (mut entries, mut faults) = (last.entries(), BTreeMap::new());
    let mut deleted = entries.clone();
    let mut changes = Vec::<(Id, Option<Entry>)>::new();
    for (id, read) in objects {
        match (deleted.remove(&id), read) {
            (_, Err(fault)) => drop(faults.insert(id, (Reason::InvalidSpec, fault))),
            (held, Ok(entry)) => changes.extend((held.as_ref() != Some(&entry)).then_some((id, Some(entry)))),
        }
    }
    changes.extend(deleted.into_keys().map(|id| (id, None)));
    let attempt = |entries: &mut BTreeMap<Id, Entry>, changes: &[(Id, Option<Entry>)]| {
        let mut next = entries.clone();
        for (id, entry) in changes {
            next.remove(id);
            next.extend(entry.clone().map(|entry| (id.clone(), entry)));
        }
        let conflict = conflicts::first(&Config::of(&next));
        if conflict.is_none() {
            *entries = next;
        }
        conflict
    };
    // Some changes are valid only together, as when two pools swap ranges; others only after another.
    while attempt(&mut entries, &changes).is_some() {
        let before = changes.len();
        changes.retain(|change| attempt(&mut entries, std::slice::from_ref(change)).is_some());
        if changes.len() == before {
            for change in &changes {
                let conflict = attempt(&mut entries.clone(), std::slice::from_ref(change));
                faults.extend(
                    conflict.map(|conflict| (change.0.clone(), (Reason::ConfigurationConflict, conflict))),
                );
            }
            break;
        }
    }
    let mut config = Config::of(&entries);
    let gone = last
        .pools
        .iter()
        .map(|(name, pool)| (name, &pool.labels))
        .chain(&last.retired)
        .filter(|(name, _)| !config.pools.contains_key(*name));
    config.retired = gone.map(|(name, labels)| (name.clone(), labels.clone())).collect();
    (config, faults)
}
