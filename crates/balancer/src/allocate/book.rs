//! Who holds which address. A Service holds those in its status, and those that a write may yet put there.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    net::IpAddr,
    sync::Arc,
};

use crate::{
    config::{Pool, Range, address, number},
    kinds::Service,
};

struct Page {
    service: Arc<Service>,
    /// Sent in a write to this very version, whose outcome is unknown until a later one is seen.
    promised: Vec<IpAddr>,
    /// Where its addresses came from. `kubectl replace` drops the annotation, and keeps the status.
    pool: Option<String>,
}

impl Page {
    fn held(&self) -> BTreeSet<u128> {
        self.service.addresses().iter().chain(&self.promised).copied().map(number).collect()
    }
}

#[derive(Default)]
pub(crate) struct Book {
    pages: HashMap<String, Page>,
    holders: BTreeMap<u128, BTreeSet<String>>,
    /// The held addresses as runs, from first to last, so that a free one is found without passing each.
    runs: BTreeMap<u128, u128>,
    /// The Services that offer to share, by their key.
    sharers: HashMap<String, BTreeSet<String>>,
}

impl Book {
    pub(crate) fn get(&self, key: &str) -> Option<&Arc<Service>> {
        self.pages.get(key).map(|page| &page.service)
    }

    pub(crate) fn services(&self) -> impl Iterator<Item = &Arc<Service>> {
        self.pages.values().map(|page| &page.service)
    }

    pub(crate) fn recorded_pool(&self, key: &str) -> Option<&str> {
        self.pages.get(key)?.pool.as_deref()
    }

    pub(super) fn promised(&self, key: &str) -> &[IpAddr] {
        self.pages.get(key).map_or(&[], |page| &page.promised)
    }

    /// Takes in a version, unless a later one is known. Returns whether that may have made room for another Service.
    pub(crate) fn see(&mut self, service: Arc<Service>) -> bool {
        let key = service.key();
        if self.get(&key).is_some_and(|known| known.version() >= service.version()) {
            return false;
        }
        let earlier = self.pages.get(&key).filter(|page| page.service.addresses() == service.addresses());
        let pool = service.recorded_pool().map(str::to_owned).or_else(|| earlier?.pool.clone());
        let page = Page { service, promised: Vec::new(), pool };
        let makes_room = self.remove(&key).is_some_and(|old| {
            !old.held().is_subset(&page.held()) || old.service.terms() != page.service.terms()
        });
        self.add(key, page);
        makes_room
    }

    /// Returns whether it held anything.
    pub(crate) fn forget(&mut self, key: &str) -> bool {
        self.remove(key).is_some_and(|page| !page.held().is_empty())
    }

    pub(crate) fn promise(&mut self, key: &str, addresses: &[IpAddr]) {
        if let Some(mut page) = self.remove(key) {
            page.promised
                .extend(Vec::from_iter(addresses.iter().filter(|address| !page.promised.contains(address))));
            self.add(key.to_owned(), page);
        }
    }

    fn add(&mut self, key: String, page: Page) {
        for number in page.held() {
            let holders = self.holders.entry(number).or_default();
            holders.insert(key.clone());
            if holders.len() == 1 {
                let first = number
                    .checked_sub(1)
                    .and_then(|before| self.run_with(before))
                    .map_or(number, |(first, _)| first);
                let last = number.checked_add(1).and_then(|after| self.runs.remove(&after)).unwrap_or(number);
                self.runs.insert(first, last);
            }
        }
        if let Some(sharing) = page.service.sharing_key() {
            self.sharers.entry(sharing.to_owned()).or_default().insert(key.clone());
        }
        self.pages.insert(key, page);
    }

    fn remove(&mut self, key: &str) -> Option<Page> {
        let page = self.pages.remove(key)?;
        for number in page.held() {
            if self.holders.get_mut(&number).is_some_and(|holders| holders.remove(key) && holders.is_empty())
                && let Some((first, last)) = self.run_with(number)
            {
                self.holders.remove(&number);
                self.runs.remove(&first);
                self.runs.extend(
                    (first < number)
                        .then(|| (first, number - 1))
                        .into_iter()
                        .chain((number < last).then(|| (number + 1, last))),
                );
            }
        }
        if let Some(sharing) = page.service.sharing_key()
            && self.sharers.get_mut(sharing).is_some_and(|keys| keys.remove(key) && keys.is_empty())
        {
            self.sharers.remove(sharing);
        }
        Some(page)
    }

    fn run_with(&self, number: u128) -> Option<(u128, u128)> {
        self.runs
            .range(..=number)
            .next_back()
            .map(|(first, last)| (*first, *last))
            .filter(|(_, last)| *last >= number)
    }

    /// The others that hold `address`.
    pub(crate) fn beside(&self, service: &Service, address: IpAddr) -> impl Iterator<Item = &Arc<Service>> {
        let own = service.key();
        self.holders
            .get(&number(address))
            .into_iter()
            .flatten()
            .filter(move |key| **key != own)
            .filter_map(|key| self.get(key))
    }

    /// Another holder of `address` with which `service` cannot share it, and why not.
    pub(super) fn obstacle(&self, service: &Service, address: IpAddr) -> Option<(&Arc<Service>, String)> {
        self.beside(service, address).find_map(|other| Some((other, service.can_share_with(other).err()?)))
    }

    /// The first address of a family in `pool` that is free, or that `service` may share.
    pub(super) fn first_usable(&self, service: &Service, pool: &Pool, is_v6: bool) -> Option<IpAddr> {
        let sharers = service.sharing_key().and_then(|key| self.sharers.get(key)).into_iter().flatten();
        let shared = BTreeSet::from_iter(sharers.filter_map(|key| self.pages.get(key)).flat_map(Page::held));
        pool.ranges_of(is_v6).find_map(|range| {
            let is_usable = |number: &u128| {
                !pool.avoids(address(*number)) && self.obstacle(service, address(*number)).is_none()
            };
            shared
                .range(range.numbers())
                .copied()
                .find(is_usable)
                .into_iter()
                .chain(self.first_free(pool, range))
                .min()
                .map(address)
        })
    }

    fn first_free(&self, pool: &Pool, range: &Range) -> Option<u128> {
        let mut number = *range.numbers().start();
        while range.numbers().contains(&number) {
            match self.run_with(number) {
                Some((_, last)) => number = last.checked_add(1)?,
                None if pool.avoids(address(number)) => number += 1,
                None => return Some(number),
            }
        }
        None
    }

    /// How many addresses of a family in `pool` are held.
    pub(crate) fn in_use(&self, pool: &Pool, is_v6: bool) -> usize {
        pool.ranges_of(is_v6).map(|range| self.holders.range(range.numbers()).count()).sum()
    }
}
