//! What is read from a Node.

use std::net::Ipv4Addr;

use boatswain_api::network::names;
use boatswain_nodes::{addresses_of, runs_windows};
use ipnet::Ipv4Net;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use crate::cidr::usable;

/// All that bears on its subnet, so a heartbeat changes none of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct NodeFacts {
    pub uid: String,
    /// Its first InternalIP that is IPv4.
    pub address: Option<Ipv4Addr>,
    pub is_windows: bool,
    pub pod_cidrs: Vec<String>,
    pub overlay: Option<String>,
    /// The ranges that its pods may be using, whoever gave them.
    pub ranges: Vec<Ipv4Net>,
    /// Whether its `NetworkUnavailable` condition waits for a route.
    pub awaits_route: bool,
}

impl NodeFacts {
    pub(crate) fn of(node: &Node) -> Self {
        let (spec, status) = (node.spec.as_ref(), node.status.as_ref());
        let mut pod_cidrs = spec.and_then(|spec| spec.pod_cidrs.clone()).unwrap_or_default();
        if pod_cidrs.is_empty() {
            pod_cidrs.extend(spec.and_then(|spec| spec.pod_cidr.clone()).filter(|cidr| !cidr.is_empty()));
        }
        let overlay =
            node.annotations().get(names::OVERLAY_ANNOTATION).filter(|cidr| !cidr.is_empty()).cloned();
        let mut ranges: Vec<Ipv4Net> = pod_cidrs
            .iter()
            .chain(&overlay)
            .chain(&ovn_subnets(node))
            .filter_map(|cidr| usable(cidr))
            .collect();
        ranges.dedup();
        let mut conditions = status.iter().flat_map(|status| status.conditions.iter().flatten());
        Self {
            uid: node.uid().unwrap_or_default(),
            address: addresses_of(node)
                .iter()
                .filter(|address| address.type_ == "InternalIP")
                .find_map(|address| address.address.parse().ok()),
            is_windows: runs_windows(node),
            pod_cidrs,
            overlay,
            ranges,
            awaits_route: conditions.any(|condition| {
                condition.type_ == "NetworkUnavailable"
                    && condition.status != "False"
                    && condition.reason.as_deref() == Some("NoRouteCreated")
            }),
        }
    }
}

/// The annotation maps each network to one subnet, or to a list. Only the default network is the pods' own.
fn ovn_subnets(node: &Node) -> Vec<String> {
    let text = node.annotations().get(names::OVN_SUBNETS_ANNOTATION);
    let networks = text.and_then(|text| serde_json::from_str::<serde_json::Value>(text).ok());
    let Some(subnets) = networks.as_ref().and_then(|networks| networks.get("default")) else {
        return Vec::new();
    };
    let subnets = subnets.as_array().map_or(std::slice::from_ref(subnets), Vec::as_slice);
    subnets.iter().filter_map(|subnet| subnet.as_str().map(str::to_owned)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn the_first_internal_ipv4_address_and_every_allocators_ranges_are_read() {
        let annotations = json!({
            names::OVERLAY_ANNOTATION: "10.2.0.0/24",
            names::OVN_SUBNETS_ANNOTATION: r#"{"default":["10.3.0.0/24"],"other":"10.4.0.0/24"}"#,
        });
        let addresses = [
            ("ExternalIP", "198.51.100.1"),
            ("InternalIP", "fd00::1"),
            ("InternalIP", "192.0.2.1"),
            ("InternalIP", "192.0.2.2"),
        ]
        .map(|(kind, address)| json!({ "type": kind, "address": address }));
        let facts = NodeFacts::of(
            &from_value(json!({
                "metadata": { "annotations": annotations },
                "spec": { "podCIDRs": ["fd00:1::/64", "10.1.0.0/24"] },
                "status": { "addresses": addresses },
            }))
            .unwrap(),
        );
        assert_eq!(facts.address, Some(Ipv4Addr::new(192, 0, 2, 1)));
        assert_eq!(
            facts.ranges,
            ["10.1.0.0/24", "10.2.0.0/24", "10.3.0.0/24"].map(|range| range.parse().unwrap())
        );
    }

    #[test]
    fn only_a_missing_route_is_ours_to_clear() {
        for (status, reason, awaits) in [
            ("True", "NoRouteCreated", true),
            ("False", "NoRouteCreated", false),
            ("True", "CalicoIsDown", false),
        ] {
            let condition = json!({ "type": "NetworkUnavailable", "status": status, "reason": reason });
            let node = from_value(json!({ "status": { "conditions": [condition] } })).unwrap();
            assert_eq!(NodeFacts::of(&node).awaits_route, awaits, "{condition}");
        }
    }
}
