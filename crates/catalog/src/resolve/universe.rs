//! Every bundle that may end up installed, with the candidates for each of its needs.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use super::{Catalog, Installed, Move, Trouble, Wish, options};
use crate::{Offer, need::Need};

/// A need such as "anything but" is met by a whole catalog.
const MAX_CANDIDATES: usize = 256;

/// A position among the nodes.
pub(super) type NodeId = usize;

pub(super) struct Node {
    pub(super) offer: Arc<Offer>,
    /// The catalog and the channel; absent for what is installed.
    pub(super) place: Option<(usize, String)>,
    pub(super) needs: Vec<Demand>,
}

pub(super) struct Demand {
    pub(super) need: Need,
    /// The best comes first.
    pub(super) candidates: Vec<NodeId>,
    /// Whether it is an installed bundle's, and unmet today.
    pub(super) is_lapsed: bool,
}

/// A package that is installed or wished for. No other bundle of it than its options is a candidate for anything.
pub(super) struct Root<'a> {
    pub(super) package: String,
    pub(super) wish: Option<&'a Wish>,
    pub(super) installed: Option<NodeId>,
    /// The bundle before the installed one, if that is rejected.
    way_back: Option<String>,
    /// The best comes first, and what is installed last.
    pub(super) options: Vec<NodeId>,
    pub(super) trouble: Option<Trouble>,
}

pub(super) struct Universe<'a> {
    pub(super) catalogs: &'a [Catalog],
    pub(super) nodes: Vec<Node>,
    pub(super) roots: Vec<Root<'a>>,
    /// The APIs that several packages provide, with those packages. Only one of them may be installed.
    pub(super) contested: BTreeMap<String, BTreeSet<String>>,
    /// By catalog, package and name.
    ids: HashMap<(usize, String, String), NodeId>,
}

impl<'a> Universe<'a> {
    pub(super) fn of(catalogs: &'a [Catalog], wishes: &'a [Wish], installed: &[Installed]) -> Self {
        let mut universe = Self {
            catalogs,
            nodes: Vec::new(),
            roots: Vec::new(),
            contested: BTreeMap::new(),
            ids: HashMap::new(),
        };
        for package in wishes.iter().map(|it| &it.package).chain(installed.iter().map(|it| &it.offer.package))
        {
            if universe.root(package).is_none() {
                let wish = wishes.iter().find(|wish| wish.package == *package);
                universe.add_root(package, wish, installed.iter().find(|it| it.offer.package == *package));
            }
        }
        let mut known = HashMap::new();
        let mut next = 0;
        while let Some(Node { offer, place, .. }) = universe.nodes.get(next) {
            let wish = universe.root(&offer.package).and_then(|root| root.wish);
            let (is_installed, home) =
                (place.is_none(), place.as_ref().map(|(it, _)| *it).or(wish.and_then(|it| it.catalog)));
            let mut needs = Vec::new();
            for need in Need::all_of(offer) {
                let is_lapsed = is_installed && !installed.iter().any(|other| need.is_met_by(&other.offer));
                // Nobody has asked for what a CSV without a Subscription lacks.
                if is_lapsed && wish.is_none() {
                    continue;
                }
                let candidates =
                    known.entry((need.to_string(), home)).or_insert_with(|| universe.candidates(&need, home));
                needs.push(Demand { candidates: candidates.clone(), need, is_lapsed });
            }
            universe.nodes.get_mut(next).into_iter().for_each(|node| node.needs = std::mem::take(&mut needs));
            next += 1;
        }
        for Node { offer, .. } in &universe.nodes {
            offer.apis().for_each(|api| {
                _ = universe.contested.entry(api.into()).or_default().insert(offer.package.clone())
            });
        }
        // Two that are installed side by side already are not ours to part.
        let providers = |api: &str| installed.iter().filter(|it| it.offer.apis().any(|it| it == api)).count();
        universe.contested.retain(|api, packages| packages.len() > 1 && providers(api) < 2);
        universe
    }

    pub(super) fn root(&self, package: &str) -> Option<&Root<'a>> {
        self.roots.iter().find(|root| root.package == package)
    }

    fn add_root(&mut self, package: &str, wish: Option<&'a Wish>, installed: Option<&Installed>) {
        let (catalogs, home) = (self.catalogs, wish.and_then(|wish| wish.catalog));
        let found = wish.map_or(Ok(Vec::new()), |wish| {
            options::of(wish, home.and_then(|it| catalogs.get(it)), installed)
        });
        let (found, trouble) =
            found.map_or_else(|trouble| (Vec::new(), Some(trouble)), |found| (found, None));
        let mut options = Vec::new();
        for (offer, channel) in found {
            let id = self.node(offer, home.unwrap_or_default(), channel);
            options.extend((!options.contains(&id)).then_some(id));
        }
        let way_back = installed
            .filter(|it| wish.is_some_and(|wish| wish.rejected.contains(&it.offer.name)))
            .map(|it| it.replaces.clone());
        let installed = installed.map(|installed| {
            self.nodes.push(Node { offer: installed.offer.clone(), place: None, needs: Vec::new() });
            self.nodes.len() - 1
        });
        options.extend(installed);
        self.roots.push(Root { package: package.to_owned(), wish, installed, way_back, options, trouble });
    }

    fn node(&mut self, offer: &Arc<Offer>, catalog: usize, channel: &str) -> NodeId {
        *self.ids.entry((catalog, offer.package.clone(), offer.name.clone())).or_insert_with(|| {
            self.nodes.push(Node {
                offer: offer.clone(),
                place: Some((catalog, channel.to_owned())),
                needs: Vec::new(),
            });
            self.nodes.len() - 1
        })
    }

    fn candidates(&mut self, need: &Need, home: Option<usize>) -> Vec<NodeId> {
        let mut roots: Vec<&Root<'_>> = self.roots.iter().collect();
        roots.sort_by_key(|root| root.installed.is_none());
        let options = roots.into_iter().flat_map(|root| root.options.iter().copied());
        let mut found: Vec<NodeId> =
            options.filter(|id| self.offer(*id).is_some_and(|it| need.is_met_by(it))).collect();
        let mut catalogs: Vec<(usize, &'a Catalog)> = self.catalogs.iter().enumerate().collect();
        catalogs.sort_by_key(|(position, _)| Some(*position) != home);
        for (position, catalog) in catalogs {
            for (name, package) in &catalog.index.packages {
                if need.package_name().is_some_and(|only| only != name) || self.root(name).is_some() {
                    continue;
                }
                let mut asked = BTreeSet::new();
                for (channel, path) in package.channels_by_preference() {
                    let entries =
                        path.entries.iter().filter(|entry| !entry.is_skipped && asked.insert(&entry.name));
                    for offer in entries.filter_map(|entry| package.offers.get(&entry.name)) {
                        if found.len() < MAX_CANDIDATES && need.is_met_by(offer) {
                            found.push(self.node(offer, position, channel));
                        }
                    }
                }
            }
        }
        found
    }

    pub(super) fn offer(&self, id: NodeId) -> Option<&Arc<Offer>> {
        self.nodes.get(id).map(|node| &node.offer)
    }

    /// The packages, parted wherever no need and no contested API links them.
    pub(super) fn sets(&self) -> Vec<BTreeSet<String>> {
        let own = self.roots.iter().map(|root| BTreeSet::from([root.package.clone()]));
        let needed = self.nodes.iter().map(|node| {
            let candidates =
                node.needs.iter().flat_map(|demand| &demand.candidates).filter_map(|id| self.offer(*id));
            candidates.chain([&node.offer]).map(|offer| offer.package.clone()).collect()
        });
        let mut sets = Vec::<BTreeSet<String>>::new();
        for mut linked in own.chain(needed).chain(self.contested.values().cloned()) {
            let touched: Vec<_> = sets.extract_if(.., |set| !set.is_disjoint(&linked)).collect();
            linked.extend(touched.into_iter().flatten());
            sets.push(linked);
        }
        sets
    }

    /// Those of `chosen` that are not installed, each after what it needs.
    pub(super) fn moves(&self, chosen: &BTreeSet<NodeId>) -> Vec<Move> {
        let (mut rest, mut moves) =
            (Vec::from_iter(chosen.iter().filter_map(|id| Some((*id, self.nodes.get(*id)?)))), Vec::new());
        while !rest.is_empty() {
            let waits = |(id, node): &(NodeId, &Node)| {
                let mut candidates = node.needs.iter().flat_map(|demand| &demand.candidates);
                candidates.any(|other| other != id && rest.iter().any(|(unplaced, _)| unplaced == other))
            };
            // In a circle of needs, any may come first.
            let (_, Node { offer, place, .. }) =
                rest.remove(rest.iter().position(|it| !waits(it)).unwrap_or(0));
            let Some((catalog, channel)) = place.clone() else { continue };
            let root = self.root(&offer.package);
            let (wish, replaces) =
                (root.and_then(|it| it.wish), root.and_then(|it| self.offer(it.installed?)).cloned());
            let is_rollback = root.is_some_and(|it| it.way_back.as_ref() == Some(&offer.name));
            let wish = wish.map(|wish| wish.name.clone());
            moves.push(Move { offer: offer.clone(), catalog, channel, wish, replaces, is_rollback });
        }
        moves
    }
}
