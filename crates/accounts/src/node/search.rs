//! Looks for the VM of a Node that has none on record.

use std::{net::IpAddr, sync::Arc};

use boatswain_api::{NodeRecord, names::UNINITIALIZED_TAINT};
use boatswain_cloud::{Cloud, Clue, Match, Vm, VmState, instance_id};
use boatswain_nodes::addresses_of;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use tokio::time::Instant;

use super::{
    Nodes, has_taint,
    plan::{Whereabouts, provided_addresses},
    provider_id,
};
use crate::account::{Answer, Asked};

impl Nodes {
    pub(super) fn search(
        &self,
        node: &Node,
        record: &NodeRecord,
        is_host: bool,
    ) -> (Whereabouts, Option<Arc<dyn Cloud>>) {
        let (name, is_waiting) = (node.name_any(), has_taint(node, UNINITIALIZED_TAINT));
        let is_expected = match provider_id(node).map(|id| id.split_once("://")) {
            Some(Some((scheme, _))) => self.settings.providers.named(scheme).is_some(),
            Some(None) => true,
            None => is_waiting || record.external,
        };
        // A Host may be a VM too, but nothing is amiss if it is not.
        if !is_expected && (provider_id(node).is_some() || !is_host) {
            self.seeking.lock().remove(&name);
            return (Whereabouts::NoClouds, None);
        }
        let since = self.seek(node);
        let asked = self.accounts.asked(since);
        let (mut matches, is_certain) = match provider_id(node) {
            Some(id) => (self.inventory.search(Clue::Id(&instance_id(id))), true),
            None => {
                let mut matches = self.inventory.search(Clue::Name(&name));
                matches.retain(|Match { vm, .. }| {
                    matches!(vm.state, VmState::Pending | VmState::Running)
                        && shares_address(node, vm, is_expected)
                        && !self.inventory.is_another_clusters(vm)
                });
                let is_certain = matches.iter().all(|found| is_unrivalled(found, since, &asked));
                (matches, is_certain)
            }
        };
        if is_certain
            && matches.len() == 1
            && let Some(Match { cloud, vm, .. }) = matches.pop()
        {
            return (Whereabouts::Found(cloud.scope().clone(), vm), Some(cloud));
        }
        let is_awaited = asked.iter().any(|account| account.answer == Answer::Awaited);
        if is_waiting {
            self.inventory.hurry();
        }
        let described = |found: &Match| format!("{} in the {}", found.vm.provider_id, found.cloud.scope());
        let whereabouts = match matches.as_slice() {
            _ if !is_expected => Whereabouts::NoClouds,
            [_, _, ..] => Whereabouts::Ambiguous(matches.iter().map(described).collect()),
            _ if is_awaited => Whereabouts::Sought,
            [only] if asked.iter().any(|account| account.answer == Answer::Failing) => {
                Whereabouts::Ambiguous(vec![described(only)])
            }
            _ if asked.is_empty() && !is_waiting && !record.external => Whereabouts::NoClouds,
            _ => Whereabouts::Unseen(asked),
        };
        (whereabouts, None)
    }

    /// Has the Node woken by each poll, and returns since when it has been.
    pub(super) fn seek(&self, node: &Node) -> Instant {
        let (mut seeking, fresh) = (self.seeking.lock(), (node.uid(), Instant::now()));
        let held = seeking.entry(node.name_any()).or_insert_with(|| fresh.clone());
        if held.0 != fresh.0 {
            *held = fresh;
        }
        held.1
    }
}

/// Clouds reuse names, and two accounts may have the same. So a name counts only in a listing that is newer than
/// the Node, and once every account of that cloud has been heard.
fn is_unrivalled(found: &Match, since: Instant, asked: &[Asked]) -> bool {
    let mut of_its_cloud = asked.iter().filter(|account| account.provider == found.cloud.scope().provider);
    found.as_of >= Some(since) && of_its_cloud.all(|account| account.answer == Answer::Listed)
}

/// A kubelet that leaves its addresses to the cloud may state none.
fn shares_address(node: &Node, vm: &Vm, may_state_none: bool) -> bool {
    let reported = addresses_of(node).iter().filter_map(|held| held.address.parse::<IpAddr>().ok());
    let stated: Vec<IpAddr> = provided_addresses(node).into_iter().chain(reported).collect();
    let is_stated = |address: &str| address.parse().is_ok_and(|address| stated.contains(&address));
    stated.is_empty() && may_state_none || vm.addresses.iter().any(|held| is_stated(&held.address))
}
