//! A Windows Node that OpenShift's operator should have removed.

use std::net::IpAddr;

use boatswain_api::{ObjectRef, Reason, windows};
use boatswain_runtime::Upstream;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use super::word;
use crate::{
    causes::Link,
    index::Index,
    logs::Line,
    phrases::{has_any, mentions},
};

fn addresses(node: &Node) -> impl Iterator<Item = &str> {
    node.status.iter().flat_map(|status| status.addresses.iter().flatten()).map(|it| it.address.as_str())
}

pub(super) fn links(index: &Index<'_>) -> Vec<Link> {
    let snapshot = index.snapshot;
    let brought = Vec::from_iter(
        snapshot.nodes.objects.iter().filter(|node| node.labels().contains_key(windows::LISTED_LABEL)),
    );
    let is_upstreams = !snapshot.has_boatswain()
        || snapshot.upstream.objects.iter().any(|it| Upstream::running(it).is_some());
    if brought.is_empty() || !is_upstreams {
        return Vec::new();
    }
    let map = ObjectRef::namespaced("ConfigMap", windows::NAMESPACE, windows::INSTANCES);
    let entries = Vec::from_iter(
        snapshot
            .instances
            .objects
            .iter()
            .flat_map(|map| map.data.iter().flatten())
            .map(|(entry, _)| entry.trim()),
    );
    let is_map_known = !snapshot.instances.objects.is_empty() || snapshot.coverage.has_all_like(&map);
    // An entry may be a name that no Node shows among its addresses, and that only DNS relates to one.
    let is_some_nodes = |entry: &&str| {
        entry.parse::<IpAddr>().is_ok() || brought.iter().any(|node| is_listed(node, &[entry]))
    };
    let is_sure = is_map_known && entries.iter().all(is_some_nodes);

    let logs = index.logs_of(index.pods_in(windows::NAMESPACE, windows::OPERATOR), "");
    let lines = Vec::from_iter(logs.iter().flat_map(|log| &log.lines));
    let lookups = Vec::from_iter(brought.iter().filter_map(|node| failed_lookup(node, &lines)));
    let culprits = Vec::from_iter(lookups.iter().map(|link| link.subject.clone()));
    let operator = ObjectRef::namespaced("Deployment", windows::NAMESPACE, windows::OPERATOR);
    let unlisted = brought.iter().filter(|node| !is_listed(node, &entries)).map(|node| {
        let state = if is_sure { "is not" } else { "may no longer be" };
        let remedy =
            format!("Read `kubectl -n {} logs deployment/{}`.", windows::NAMESPACE, windows::OPERATOR);
        Link::new(
            &ObjectRef::of(*node),
            Reason::RemovalStuck,
            format!("It {state} listed in {map}, and has not been removed."),
            remedy,
        )
        .suspecting_of(culprits.clone(), &[Reason::ReverseLookupFailed])
        .suspecting([operator.clone()])
        .with_evidence(lines.last().filter(|_| culprits.is_empty()).map(|line| line.quoted()))
        .under_way_if(!is_sure)
    });
    unlisted.chain(lookups).collect()
}

fn is_listed(node: &Node, entries: &[&str]) -> bool {
    let short = |name: &str| {
        if name.parse::<IpAddr>().is_ok() {
            name.to_owned()
        } else {
            name.split('.').next().unwrap_or(name).to_lowercase()
        }
    };
    addresses(node).any(|address| entries.iter().any(|entry| short(entry) == short(address)))
}

fn failed_lookup(node: &Node, lines: &[&Line]) -> Option<Link> {
    let (address, line) =
        addresses(node).filter(|address| address.parse::<IpAddr>().is_ok()).find_map(|address| {
            let reversed = format!("{}.in-addr.arpa", Vec::from_iter(address.rsplit('.')).join("."));
            let is_about_it = |text: &str| {
                mentions(text, &reversed)
                    || text.contains(&format!("lookup {address}:"))
                    || text.contains(&format!("lookup {address} "))
            };
            let is_failure =
                |text: &str| has_any(text, &["no such host", "misbehaving", "not known", "timeout"]);
            Some((address, lines.iter().rfind(|line| is_about_it(&line.text) && is_failure(&line.text))?))
        })?;
    let message = format!(
        "Its address {address} has no PTR record. The Windows operator looks up every address of a Node, and gives up \
         the whole pass at that failure, so it removes no Node."
    );
    let remedy = format!(
        "Add a PTR record for {address}, or upgrade the operator. Or stop the kubelet on the host, and run `kubectl delete node {}`.",
        word(&node.name_any())
    );
    let link = Link::new(&ObjectRef::of(node), Reason::ReverseLookupFailed, message, remedy);
    Some(link.with_evidence([line.quoted()]).harmless_if(true))
}
