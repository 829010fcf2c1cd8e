//! Brings the book up to date, and never back to an earlier state.
//!
//! The book may be ahead of the caches, by this process's writes and live reads. Versions have no order, so
//! where the two differ about a HostSubnet, the API server is asked.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use boatswain_api::{
    Blocker,
    names::NAMESPACE,
    network::{HostSubnet, names},
};
use boatswain_runtime::{ApiError, ApiResultExt};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{
    api::core::v1::{ConfigMap, Node},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{
    Api, ResourceExt,
    api::{ListParams, PostParams},
};

use super::{Controller, agenda::Agenda};
use crate::{
    ledger::{self, Ledger},
    node::NodeFacts,
};

const PAGE_SIZE: u32 = 500;
/// For more than this many, one list is cheaper than a request each.
const SINGLE_READS: usize = 64;
/// A HostSubnet that came and went while the watch was down is never reported. So one that the watch has not
/// shown after this long is read again.
const ECHO: SignedDuration = SignedDuration::from_secs(30);

/// How far the book can be trusted.
#[derive(Default)]
pub(super) struct Knowledge {
    has_begun: bool,
    /// The ledger's metadata, if it exists.
    ledger: Option<ObjectMeta>,
    /// Whether the book holds that version of the ledger.
    has_ledger: bool,
    pub ledger_fault: Option<Blocker>,
    /// Whether the HostSubnets were listed after the last write to the ledger that was not this process's.
    is_complete: bool,
    /// The HostSubnets to read again.
    unsure: BTreeSet<String>,
    /// The HostSubnets of which the book is ahead of the cache.
    pub echoes: Agenda,
    /// For each Node whose cache is behind this process's writes, the versions that those replaced, and the last.
    patched: HashMap<String, (Vec<String>, String)>,
}

impl Knowledge {
    /// Has a HostSubnet read again before the next plan.
    pub(super) fn question(&mut self, name: &str) {
        self.unsure.insert(name.to_owned());
    }

    pub(super) fn has_questions(&self) -> bool {
        !self.unsure.is_empty()
    }
}

impl Controller {
    pub(super) async fn observe(&mut self, now: Timestamp) -> Result<(), ApiError> {
        let news = self.watches.take_news();
        news.nodes.iter().for_each(|name| self.observe_node(name));
        if !std::mem::replace(&mut self.knowledge.has_begun, true) {
            self.shared.lock().book.set_subnets(self.watches.subnets.list());
        }
        for name in news.subnets.into_iter().chain(self.knowledge.echoes.take_due(now)) {
            let (cached, book) = (self.watches.subnets.get(&name), &mut self.shared.lock().book);
            if book.agrees(&name, cached.as_deref()) {
                // The two then share one copy.
                book.set_subnet(&name, cached);
                self.knowledge.echoes.set(&name, None);
            } else {
                self.knowledge.unsure.insert(name);
            }
        }
        if !self.knowledge.has_ledger
            || (news.ledger && self.watches.ledger_version() != self.ledger_version())
        {
            self.read_ledger().await?;
        }
        if self.knowledge.unsure.len() > SINGLE_READS {
            self.list_subnets().await?;
        }
        while let Some(name) = self.knowledge.unsure.first().cloned() {
            let live = self.subnets().get_opt(&name).await.during(|| format!("read HostSubnet/{name}"))?;
            self.learn_subnet(&name, live);
        }
        Ok(())
    }

    pub(super) fn observe_node(&mut self, name: &str) {
        let cached = self.watches.nodes.get(name);
        let version = cached.as_ref().and_then(|node| node.resource_version()).unwrap_or_default();
        if self.knowledge.patched.get(name).is_some_and(|(replaced, _)| replaced.contains(&version)) {
            return;
        }
        self.knowledge.patched.remove(name);
        self.shared.lock().book.set_node(name, cached.as_deref().map(NodeFacts::of));
    }

    /// The version of the Node that the book describes, unless the cache has moved on to other facts.
    pub(super) fn node_version(&self, name: &str) -> Option<String> {
        if let Some((_, last)) = self.knowledge.patched.get(name) {
            return Some(last.clone());
        }
        let cached = self.watches.nodes.get(name)?;
        cached
            .resource_version()
            .filter(|_| self.shared.lock().book.node(name) == Some(&NodeFacts::of(&cached)))
    }

    pub(super) fn learn_node(&mut self, name: &str, replaced: String, node: &Node) {
        let (earlier, last) = self.knowledge.patched.entry(name.to_owned()).or_default();
        earlier.push(replaced);
        *last = node.resource_version().unwrap_or_default();
        self.shared.lock().book.set_node(name, Some(NodeFacts::of(node)));
    }

    /// Takes in what the API server has just answered.
    pub(super) fn learn_subnet(&mut self, name: &str, live: Option<HostSubnet>) {
        self.shared.lock().book.set_subnet(name, live.map(trimmed));
        self.knowledge.unsure.remove(name);
        self.await_echo(name);
    }

    fn await_echo(&mut self, name: &str) {
        let agrees = self.shared.lock().book.agrees(name, self.watches.subnets.get(name).as_deref());
        self.knowledge.echoes.set(name, Timestamp::now().checked_add(ECHO).ok().filter(|_| !agrees));
    }

    /// Makes sure that the book has every HostSubnet, before a subnet is claimed or written on a Node.
    pub(super) async fn complete(&mut self) -> Result<(), ApiError> {
        if self.knowledge.is_complete {
            // The ledger knows nothing of one that was made by hand a moment ago, but the count gives it away.
            let first = self.subnets().list(&ListParams::default().limit(1)).await;
            let first = first.during(|| "count the HostSubnets".to_owned())?;
            let rest = usize::try_from(first.metadata.remaining_item_count.unwrap_or(0)).unwrap_or(0);
            if first.items.len() + rest == self.shared.lock().book.subnet_count() {
                return Ok(());
            }
        }
        self.list_subnets().await
    }

    async fn list_subnets(&mut self) -> Result<(), ApiError> {
        let (mut params, mut listed) = (ListParams::default().limit(PAGE_SIZE), Vec::new());
        loop {
            let page = self.subnets().list(&params).await.during(|| "list the HostSubnets".to_owned())?;
            listed.extend(page.items.into_iter().map(trimmed));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                break;
            }
        }
        let corrected = self.shared.lock().book.set_subnets(listed);
        for name in corrected.into_iter().chain(std::mem::take(&mut self.knowledge.unsure)) {
            self.await_echo(&name);
        }
        self.knowledge.is_complete = true;
        Ok(())
    }

    async fn read_ledger(&mut self) -> Result<(), ApiError> {
        let had_ledger = std::mem::take(&mut self.knowledge.has_ledger);
        let live = self.config_maps().get_opt(names::CLAIMS_CONFIG_MAP).await;
        let live = live.during(|| format!("read {}", ledger::reference()))?;
        let is_same = live.as_ref().and_then(ResourceExt::resource_version) == self.ledger_version();
        if !(is_same && had_ledger) {
            let read = Ledger::read(live.as_ref());
            self.knowledge.ledger_fault = read.as_ref().err().cloned();
            self.shared.lock().book.set_ledger(read.unwrap_or_default());
        }
        self.knowledge.is_complete &= is_same;
        (self.knowledge.ledger, self.knowledge.has_ledger) = (live.map(|live| live.metadata), true);
        Ok(())
    }

    /// The compare-and-swap. After a failure the ledger is read again, and no claim in it is this process's own.
    pub(super) async fn store_ledger(&mut self) -> Result<(), ApiError> {
        let new = self.shared.lock().book.ledger().stored(self.knowledge.ledger.clone());
        self.knowledge.has_ledger = false;
        let stored = match self.knowledge.ledger {
            Some(_) => {
                self.config_maps().replace(names::CLAIMS_CONFIG_MAP, &PostParams::default(), &new).await
            }
            None => self.config_maps().create(&PostParams::default(), &new).await,
        };
        let stored = stored.during(|| format!("write {}", ledger::reference()))?;
        (self.knowledge.ledger, self.knowledge.has_ledger) = (Some(stored.metadata), true);
        Ok(())
    }

    fn ledger_version(&self) -> Option<String> {
        self.knowledge.ledger.as_ref()?.resource_version.clone()
    }

    fn subnets(&self) -> Api<HostSubnet> {
        Api::all(self.runtime.client())
    }

    fn config_maps(&self) -> Api<ConfigMap> {
        Api::namespaced(self.runtime.client(), NAMESPACE)
    }
}

fn trimmed(mut subnet: HostSubnet) -> Arc<HostSubnet> {
    subnet.metadata.managed_fields = None;
    Arc::new(subnet)
}
