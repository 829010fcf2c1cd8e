//! Decides a Service's addresses. No I/O happens here.
//!
//! An address in a Service's status stays there until that Service asks for another, and can have it.

mod book;
#[cfg(test)]
mod tests;

use std::net::IpAddr;

use boatswain_api::{Blocker, ObjectRef, Reason, balancer::names::TERMS_ANNOTATION};

pub(crate) use self::book::Book;
use crate::{
    config::{Config, Pool},
    kinds::{Labels, Service, annotation},
};

/// How a Service should stand.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Decision {
    pub(crate) addresses: Vec<IpAddr>,
    pub(crate) pool: Option<String>,
    /// The terms on which it has them.
    pub(crate) terms: Option<String>,
    pub(crate) blocker: Option<Blocker>,
    /// Whether an address that another Service gives up may be of use to it.
    pub(crate) is_waiting: bool,
}

pub(crate) struct Case<'a> {
    pub(crate) config: &'a Config,
    pub(crate) book: &'a Book,
    pub(crate) service: &'a Service,
    pub(crate) namespace_labels: &'a Labels,
    /// Where the pools are.
    pub(crate) namespace: &'a str,
}

pub(crate) fn listed(addresses: &[IpAddr]) -> String {
    Vec::from_iter(addresses.iter().map(IpAddr::to_string)).join(", ")
}

impl Case<'_> {
    pub(crate) fn decide(&self) -> Decision {
        let (service, held) = (self.service, self.service.addresses());
        let requested = match service.requested_addresses() {
            Ok(requested) => requested,
            Err(fault) => {
                return self.keeping(
                    held,
                    Some(self.blocker(Reason::InvalidSpec, format!("It {fault}."), "Correct the request.")),
                );
            }
        };
        // In the order in which it has them, since the first decides who announces.
        let kept =
            Vec::from_iter(held.iter().filter(|it| service.families().contains(&it.is_ipv6())).copied());
        if kept.is_empty() || self.asks_for_others(&kept, &requested) {
            let found = if requested.is_empty() { self.choose() } else { self.grant(requested) };
            return found.map_or_else(
                |blocker| self.keeping(held, Some(blocker)),
                |addresses| self.giving(addresses),
            );
        }
        if let Some(blocker) = self.conflict(&kept).or_else(|| self.estrangement(&kept)) {
            return self.keeping(kept, Some(blocker));
        }
        let Some((name, pool)) =
            kept.first().and_then(|first| self.config.pool_with(*first)).filter(|_| requested.is_empty())
        else {
            return self.giving(kept);
        };
        let lacking =
            service.families().into_iter().filter(|is_v6| kept.iter().all(|it| it.is_ipv6() != *is_v6));
        let added = Vec::from_iter(lacking.filter_map(|is_v6| self.usable(pool, is_v6)));
        let decision = self.giving([kept, added].concat());
        Decision {
            blocker: (decision.is_waiting && service.needs_every_family())
                .then(|| self.exhaustion(&[(name, pool)])),
            ..decision
        }
    }

    fn giving(&self, addresses: Vec<IpAddr>) -> Decision {
        let pool =
            addresses.first().and_then(|first| self.config.pool_with(*first)).map(|(name, _)| name.clone());
        Decision {
            is_waiting: addresses.len() < self.service.families().len(),
            addresses,
            pool,
            terms: self.service.terms(),
            blocker: None,
        }
    }

    fn keeping(&self, addresses: Vec<IpAddr>, blocker: Option<Blocker>) -> Decision {
        let holding =
            addresses.first().and_then(|first| self.config.pool_with(*first)).map(|(name, _)| name.as_str());
        // The record of a request that was granted stays, or a pool's edit would read as a new request.
        let granted = self.recorded_pool().filter(|pool| self.service.requested_pool() == Some(pool));
        let pool =
            granted.or(holding).or(self.recorded_pool()).filter(|_| !addresses.is_empty()).map(str::to_owned);
        let terms = annotation(&self.service.metadata, TERMS_ANNOTATION).map(str::to_owned);
        Decision { addresses, pool, terms, blocker, is_waiting: true }
    }

    fn recorded_pool(&self) -> Option<&str> {
        self.book.recorded_pool(&self.service.key()).or(self.service.recorded_pool())
    }

    fn blocker(&self, reason: Reason, message: String, remedy: &str) -> Blocker {
        Blocker::new(reason, ObjectRef::of(self.service), message, remedy)
    }

    fn asks_for_others(&self, kept: &[IpAddr], requested: &[IpAddr]) -> bool {
        let service = self.service;
        let is_elsewhere = |wanted: &str| {
            self.recorded_pool() != Some(wanted)
                && !self.config.pools.get(wanted).is_some_and(|pool| kept.iter().all(|it| pool.contains(*it)))
        };
        // Of two that can no longer share, the one that changed its terms has asked to leave.
        let has_changed = annotation(&service.metadata, TERMS_ANNOTATION)
            .is_some_and(|terms| Some(terms) != service.terms().as_deref());
        !requested.is_empty()
            && (requested.len() != kept.len() || requested.iter().any(|it| !kept.contains(it)))
            || service.requested_pool().is_some_and(is_elsewhere)
            || has_changed && self.conflict(kept).is_some()
    }

    fn conflict(&self, addresses: &[IpAddr]) -> Option<Blocker> {
        let (address, (other, why)) = addresses
            .iter()
            .find_map(|address| Some((address, self.book.obstacle(self.service, *address)?)))?;
        let remedy = "Have one of them ask for another address, with the annotation metallb.io/loadBalancerIPs, or let them share it.";
        Some(self.blocker(
            Reason::AddressConflict,
            format!("{address} is held by {}, which {why}.", ObjectRef::of(&**other)),
            remedy,
        ))
    }

    /// An edit of the pools has left its addresses behind.
    fn estrangement(&self, kept: &[IpAddr]) -> Option<Blocker> {
        let fault = kept.iter().find_map(|address| {
            match (self.objection(*address), self.service.requested_pool()) {
                (Ok(pool), Some(wanted)) if pool != wanted => {
                    Some(format!("{address} is now in the pool {pool}, and not in {wanted}"))
                }
                (outcome, _) => outcome.err(),
            }
        })?;
        let remedy = "Restore the pool. Or move the Service, with the annotation metallb.io/address-pool or metallb.io/loadBalancerIPs.";
        Some(self.blocker(
            Reason::AddressOutsidePool,
            format!("It keeps its address, although {fault}."),
            remedy,
        ))
    }

    /// The pool from which it may have `address`, or a clause that says why not.
    fn objection(&self, address: IpAddr) -> Result<&String, String> {
        match self.config.pool_with(address) {
            None => Err(format!("no pool has {address}")),
            Some((name, pool)) if pool.avoids(address) => Err(format!("the pool {name} avoids {address}")),
            Some((name, pool)) if !pool.admits(self.service, self.namespace_labels) => {
                Err(format!("the pool {name} is for other Services"))
            }
            Some((name, _)) => Ok(name),
        }
    }

    fn grant(&self, requested: Vec<IpAddr>) -> Result<Vec<IpAddr>, Blocker> {
        let refuse = |fault| {
            let message = format!("It asks for {}, but {fault}.", listed(&requested));
            self.blocker(Reason::AddressUnavailable, message, "Correct the request, or the pool.")
        };
        let pools = requested
            .iter()
            .map(|address| self.objection(*address))
            .collect::<Result<Vec<_>, _>>()
            .map_err(refuse)?;
        let wanted =
            self.service.requested_pool().or(pools.first().map(|name| name.as_str())).unwrap_or_default();
        if pools.iter().any(|name| *name != wanted) {
            return Err(refuse(format!("not all of that is in the pool {wanted}")));
        }
        self.conflict(&requested).map_or(Ok(requested), Err)
    }

    /// What an earlier write may have given it comes first.
    fn usable(&self, pool: &Pool, is_v6: bool) -> Option<IpAddr> {
        let mut promised = self.book.promised(&self.service.key()).iter().copied();
        let is_still_usable = |it: &IpAddr| {
            it.is_ipv6() == is_v6 && pool.contains(*it) && self.book.obstacle(self.service, *it).is_none()
        };
        promised.find(is_still_usable).or_else(|| self.book.first_usable(self.service, pool, is_v6))
    }

    fn choose(&self) -> Result<Vec<IpAddr>, Blocker> {
        let (service, families) = (self.service, self.service.families());
        let is_offered = |name: &str, pool: &Pool| {
            service.requested_pool().map_or(pool.is_automatic, |wanted| wanted == name)
        };
        let offered = self
            .config
            .pools
            .iter()
            .filter(|(name, pool)| is_offered(name, pool) && pool.admits(service, self.namespace_labels));
        let has_family = |pool: &Pool, is_v6: &bool| pool.ranges_of(*is_v6).next().is_some();
        let suits = |pool: &Pool| {
            if service.needs_every_family() {
                families.iter().all(|it| has_family(pool, it))
            } else {
                families.iter().any(|it| has_family(pool, it))
            }
        };
        let mut pools = Vec::from_iter(offered.filter(|(_, pool)| suits(pool)));
        pools.sort_by_key(|(_, pool)| pool.rank());
        let from_one_pool = |families: &[bool]| {
            pools
                .iter()
                .find_map(|(_, pool)| families.iter().map(|is_v6| self.usable(pool, *is_v6)).collect())
        };
        let singly = || families.chunks(1).filter(|_| !service.needs_every_family()).find_map(from_one_pool);
        from_one_pool(&families).or_else(singly).ok_or_else(|| self.exhaustion(&pools))
    }

    fn exhaustion(&self, pools: &[(&String, &Pool)]) -> Blocker {
        let families = Vec::from_iter(
            self.service.families().into_iter().map(|is_v6| if is_v6 { "IPv6" } else { "IPv4" }),
        )
        .join(" and ");
        let Some((first, _)) = pools.first() else {
            let message = match self.service.requested_pool() {
                Some(name) if !self.config.pools.contains_key(name) => {
                    format!("It asks for the pool {name}, which is not in force.")
                }
                Some(name) => {
                    format!("It asks for the pool {name}, which is for other Services, or lacks {families}.")
                }
                None => format!("No pool that assigns automatically is for this Service and has {families}."),
            };
            let remedy = format!(
                "Add or correct an IPAddressPool: `kubectl -n {} get ipaddresspools`.",
                self.namespace
            );
            let pool = self
                .service
                .requested_pool()
                .map(|name| ObjectRef::namespaced("IPAddressPool", self.namespace, name));
            return Blocker::new(
                Reason::AddressUnavailable,
                pool.unwrap_or_else(|| ObjectRef::of(self.service)),
                message,
                remedy,
            );
        };
        let names = Vec::from_iter(pools.iter().map(|(name, _)| name.as_str())).join(", ");
        let remedy = format!(
            "Add a range, with `kubectl -n {} edit ipaddresspool {first}`, or delete a Service.",
            self.namespace
        );
        let pool = ObjectRef::namespaced("IPAddressPool", self.namespace, first);
        Blocker::new(
            Reason::PoolExhausted,
            pool,
            format!("No address for {families} is free in: {names}."),
            remedy,
        )
    }
}
