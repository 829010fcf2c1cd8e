//! Findings about CloudAccounts, their Nodes, and a stock cloud controller that endangers those.

use std::collections::BTreeMap;

use boatswain_api::{
    Blocker, CloudAccount, NodeRecord, ObjectRef, Reason, machines::CloudScope, names::UNINITIALIZED_TAINT,
};
use boatswain_nodes::{is_control_plane, some_of, stock::Stock};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use super::{about, host, installation, is_recent, malformed};
use crate::{
    Finding, WhyError,
    snapshot::{Access, Snapshot},
};

pub(super) fn is_in_use(snapshot: &Snapshot) -> bool {
    !snapshot.accounts.objects.is_empty()
}

pub(super) fn all(snapshot: &Snapshot) -> Vec<Finding> {
    let unreadable = snapshot.accounts.malformed.iter().map(malformed::<CloudAccount>);
    let accounts = snapshot.accounts.objects.iter().map(|account| finding(account, snapshot));
    unreadable.chain(accounts).chain(stock_finding(snapshot, |_| true)).collect()
}

pub(super) fn about_account(snapshot: &Snapshot, object: &ObjectRef) -> Result<Vec<Finding>, WhyError> {
    if snapshot.accounts.access == Access::NotServed {
        return Ok(installation::missing_crds(snapshot, &["nodes"]));
    }
    about(snapshot, &snapshot.accounts, object, |account| {
        let status = account.status.clone().unwrap_or_default();
        let who = status.account.map(|id| {
            format!(
                "It is the account {id}{}.",
                status.principal.map(|who| format!(", as {who}")).unwrap_or_default()
            )
        });
        let regions = status.regions.into_iter().map(|region| {
            format!("{} had {} VMs at {:.0}.", region.name, region.vms, region.last_inventory.0)
        });
        (
            finding(account, snapshot).noting(who.into_iter().chain(regions)),
            installation::findings_for(snapshot, &["nodes"]),
        )
    })
}

/// What the `nodes` component has stored on a Node.
pub(super) fn add_record(finding: Finding, node: &Node) -> Finding {
    let blockers = NodeRecord::of(node).map_or_else(|unreadable| vec![unreadable], |record| record.blockers);
    let mut taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
    let is_waiting = taints.any(|taint| taint.key == UNINITIALIZED_TAINT);
    let note = "It runs no pods until a cloud controller, or boatswain's `nodes` component, initialises it.";
    finding.noting(is_waiting.then(|| note.to_owned())).blocked_by(blockers)
}

/// The accounts that bear on a Node, and a stock controller that would delete it.
pub(super) fn around(snapshot: &Snapshot, node: &Node) -> Vec<Finding> {
    let record = NodeRecord::of(node).unwrap_or_default();
    let bears = |account: &&CloudAccount| match &record.vm {
        Some(vm) => account.covers(&vm.scope),
        None => !record.blockers.is_empty(),
    };
    let accounts = snapshot.accounts.objects.iter().filter(bears).map(|account| finding(account, snapshot));
    accounts.chain(stock_finding(snapshot, |other| other.metadata.name == node.metadata.name)).collect()
}

pub(super) fn has_record(node: &Node) -> bool {
    NodeRecord::of(node) != Ok(NodeRecord::default())
}

fn finding(account: &CloudAccount, snapshot: &Snapshot) -> Finding {
    let (object, status) = (ObjectRef::of(account), account.status.clone().unwrap_or_default());
    let state = status.conditions.first().map_or("Pending", |ready| &ready.reason);
    let edits = account.managed_fields().iter().filter(|entry| entry.subresource.is_none());
    let edited =
        edits.filter_map(|entry| entry.time.as_ref()).max().or(account.metadata.creation_timestamp.as_ref());
    let is_ignored =
        status.observed_generation != account.metadata.generation && !is_recent(edited, snapshot.now);
    let ignored = is_ignored.then(|| {
        let message = "The controller has not answered this CloudAccount's spec.";
        Blocker::new(
            Reason::StatusOutdated,
            object.clone(),
            message,
            installation::overdue_remedy(snapshot, "nodes"),
        )
    });
    Finding::new(&object, if status.blockers.is_empty() { state } else { "Failing" })
        .blocked_by(status.blockers.iter().cloned().chain(ignored))
}

/// A stock controller asks one account in one region about every Node that is not Ready.
fn stock_finding(snapshot: &Snapshot, wanted: impl Fn(&Node) -> bool) -> Option<Finding> {
    let stock = snapshot.stock.as_ref().filter(|stock| stock.deletes)?;
    let home = home(snapshot, stock);
    let is_at_risk = |node: &&Node| {
        let record = NodeRecord::of(node).unwrap_or_default();
        let has_id =
            node.spec.as_ref().and_then(|spec| spec.provider_id.as_ref()).is_some_and(|id| !id.is_empty());
        let is_host = || {
            snapshot.hosts.objects.iter().any(|host| host::node_name(host) == node.metadata.name.as_deref())
        };
        match record.vm {
            // It cannot read another cloud's provider IDs, and does nothing on an error.
            Some(vm) => {
                home.as_ref().is_some_and(|home| home.provider == vm.scope.provider && *home != vm.scope)
            }
            None => {
                record.blockers.iter().any(|blocker| blocker.reason == Reason::NodeUnseen)
                    || !has_id && is_host()
            }
        }
    };
    let at_risk = some_of(
        snapshot
            .nodes
            .objects
            .iter()
            .filter(|node| wanted(node))
            .filter(is_at_risk)
            .map(ResourceExt::name_any),
    );
    let place = home.as_ref().map_or("its own account".to_owned(), |home| format!("the {home}"));
    let finding = Finding::new(&stock.lease, "Held");
    if at_risk.is_empty() {
        let note = "A stock cloud controller runs its cloud-node-lifecycle, so boatswain leaves stopped and gone Nodes to it.";
        return is_in_use(snapshot).then(|| finding.noting([note.to_owned()]));
    }
    let message = format!(
        "A stock cloud controller looks only in {place}. It would delete these Nodes as soon as they are not Ready: {at_risk}."
    );
    Some(finding.blocked_by([stock.blocker(Reason::NodeAtRisk, &message)]))
}

/// Where a stock controller looks: where it runs, or else the control plane does, or else most Nodes do.
fn home(snapshot: &Snapshot, stock: &Stock) -> Option<CloudScope> {
    let mut counts = BTreeMap::<CloudScope, [usize; 3]>::new();
    for node in &snapshot.nodes.objects {
        let Some(vm) = NodeRecord::of(node).ok().and_then(|record| record.vm) else { continue };
        let [runs_it, control_plane, all] = counts.entry(vm.scope).or_default();
        *runs_it += usize::from(stock.nodes.contains(&node.name_any()));
        *control_plane += usize::from(is_control_plane(node));
        *all += 1;
    }
    counts.into_iter().max_by_key(|(_, counts)| *counts).map(|(scope, _)| scope)
}
