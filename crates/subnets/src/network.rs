//! Reads and checks the ClusterNetwork.

use std::net::Ipv4Addr;

use boatswain_api::{
    Blocker, ObjectRef, Reason,
    network::{ClusterNetwork, ClusterNetworkEntry, names},
};
use boatswain_nodes::{pause::paused, some_of};
use boatswain_runtime::Malformed;
use ipnet::Ipv4Net;
use kube::ResourceExt;

use crate::{
    cidr::{exact, overlap},
    range::Range,
};

const EDIT: &str = "Correct it with `kubectl edit clusternetwork default`.";

/// A ClusterNetwork whose ranges can be used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Network {
    pub ranges: Vec<Range>,
    services: Ipv4Net,
    pub sets_pod_cidrs: bool,
    pub sets_overlay: bool,
    /// Opt-ins that are neither on nor off. They count as off, and stop nothing else.
    pub flaws: Vec<Blocker>,
    pub paused: Option<Blocker>,
}

pub(crate) fn reference() -> ObjectRef {
    ObjectRef::cluster("ClusterNetwork", names::DEFAULT)
}

pub(crate) fn crds_missing() -> Blocker {
    Blocker::new(
        Reason::CrdMissing,
        reference(),
        "The cluster does not serve both ClusterNetworks and HostSubnets.",
        "Run `boatswain install` with `subnets` among its `--components`.",
    )
}

impl Network {
    pub(crate) fn read(
        stored: Option<&ClusterNetwork>,
        malformed: Option<&Malformed>,
    ) -> Result<Self, Blocker> {
        if let Some(Malformed { error, .. }) = malformed {
            let message = format!("{} does not parse, so no subnet is given out: {error}.", reference());
            return Err(Blocker::new(Reason::Malformed, reference(), message, EDIT));
        }
        let stored = stored.ok_or_else(|| {
            Blocker::new(
                Reason::ClusterNetworkMissing,
                reference(),
                "There is no ClusterNetwork named default, so no subnet is given out.",
                "Create one like examples/clusternetwork.yaml, or leave `subnets` out of `--components`.",
            )
        })?;
        let (ranges, services) = ranges(stored).map_err(|fault| {
            let message = format!("No subnet is given out, because {fault}.");
            Blocker::new(Reason::InvalidSpec, reference(), message, EDIT)
        })?;
        let mut flaws = Vec::new();
        let mut is_on = |annotation: &str| {
            let value = stored.annotations().get(annotation)?;
            let is_on = value.trim().to_lowercase().parse::<bool>().ok();
            if is_on.is_none() {
                let message =
                    format!("The annotation {annotation} is \"{value}\", not \"true\" or \"false\".");
                flaws.push(Blocker::new(Reason::InvalidSpec, reference(), message, EDIT));
            }
            is_on
        };
        let sets_pod_cidrs = is_on(names::SET_POD_CIDRS_ANNOTATION) == Some(true);
        let sets_overlay = is_on(names::SET_OVERLAY_ANNOTATION) == Some(true);
        Ok(Self { ranges, services, sets_pod_cidrs, sets_overlay, flaws, paused: paused(stored) })
    }

    pub(crate) fn contains(&self, subnet: Ipv4Net) -> bool {
        self.ranges.iter().any(|range| range.cidr.contains(&subnet))
    }

    /// The ranges, for a sentence.
    pub(crate) fn describe(&self) -> String {
        some_of(self.ranges.iter().map(|range| range.cidr))
    }

    /// An error completes a sentence about the address.
    pub(crate) fn check_host_ip(&self, address: Ipv4Addr) -> Result<(), String> {
        if address == Ipv4Addr::LOCALHOST || address.is_unspecified() {
            return Err(format!("is {address}, which no other host can reach"));
        }
        let pods = self.ranges.iter().map(|range| ("cluster", range.cidr));
        match pods.chain([("service", self.services)]).find(|(_, range)| range.contains(&address)) {
            Some((kind, range)) => Err(format!("is {address}, which lies in the {kind} network {range}")),
            None => Ok(()),
        }
    }
}

fn ranges(stored: &ClusterNetwork) -> Result<(Vec<Range>, Ipv4Net), String> {
    let services = exact(&stored.service_network).map_err(|fault| format!("serviceNetwork {fault}"))?;
    let legacy_cidr = stored.network.as_deref().filter(|cidr| !cidr.is_empty());
    let legacy_bits = stored.hostsubnetlength.filter(|bits| *bits != 0);
    let entries = stored.cluster_networks.as_deref().unwrap_or_default();
    let mut ranges = Vec::new();
    match entries.first() {
        None => {
            let cidr = legacy_cidr.ok_or("clusterNetworks is empty")?;
            ranges.push(range(("network", cidr), ("hostsubnetlength", legacy_bits.unwrap_or(0)))?);
        }
        Some(first) if legacy_cidr.is_some_and(|cidr| cidr != first.cidr) => {
            return Err("network differs from clusterNetworks[0].CIDR".to_owned());
        }
        Some(first) if legacy_bits.is_some_and(|bits| bits != first.host_subnet_length) => {
            return Err("hostsubnetlength differs from clusterNetworks[0].hostSubnetLength".to_owned());
        }
        Some(_) => {}
    }
    for (place, ClusterNetworkEntry { cidr, host_subnet_length }) in entries.iter().enumerate() {
        let field = |name| format!("clusterNetworks[{place}].{name}");
        let new = range((&field("CIDR"), cidr), (&field("hostSubnetLength"), *host_subnet_length))?;
        if let Some(earlier) = ranges.iter().find(|earlier| overlap(earlier.cidr, new.cidr)) {
            return Err(format!("{} is {cidr}, which overlaps {}", field("CIDR"), earlier.cidr));
        }
        ranges.push(new);
    }
    match ranges.iter().find(|range| overlap(range.cidr, services)) {
        Some(range) => Err(format!("serviceNetwork is {services}, which overlaps {}", range.cidr)),
        None => Ok((ranges, services)),
    }
}

/// Each value comes with its field's name.
fn range((cidr_field, cidr): (&str, &str), (bits_field, bits): (&str, i64)) -> Result<Range, String> {
    let cidr = exact(cidr).map_err(|fault| format!("{cidr_field} {fault}"))?;
    let host_bits = u8::try_from(bits).ok().filter(|bits| (2..=30).contains(bits));
    let host_bits = host_bits.ok_or_else(|| format!("{bits_field} is {bits}, and must be from 2 to 30"))?;
    let available = 32 - cidr.prefix_len();
    if host_bits > available {
        return Err(format!(
            "{bits_field} is {bits}, but {cidr} has only {available} host bits; it counts those, so 9 yields a /23"
        ));
    }
    Ok(Range { cidr, host_bits })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(mut fields: Value) -> Result<Network, Blocker> {
        fields.as_object_mut().unwrap().entry("serviceNetwork").or_insert(json!("172.30.0.0/16"));
        Network::read(Some(&serde_json::from_value(fields).unwrap()), None)
    }

    fn entry(cidr: &str, bits: i64) -> Value {
        json!({ "CIDR": cidr, "hostSubnetLength": bits })
    }

    #[test]
    fn the_legacy_fields_repeat_the_first_entry_or_replace_an_empty_list() {
        let listed = read(json!({ "clusterNetworks": [entry("10.128.0.0/14", 9)] })).unwrap();
        for list in [json!(null), json!([]), json!([entry("10.128.0.0/14", 9)])] {
            let fields =
                json!({ "clusterNetworks": list, "network": "10.128.0.0/14", "hostsubnetlength": 9 });
            assert_eq!(read(fields).unwrap(), listed);
        }
    }

    #[test]
    fn a_fault_names_its_field() {
        let (good, list) = (entry("10.128.0.0/14", 9), "clusterNetworks");
        for (fields, expected) in [
            (json!({}), "clusterNetworks is empty"),
            (json!({ "network": "10.0.0.0/8" }), "hostsubnetlength is 0"),
            (json!({ list: [good], "network": "10.0.0.0/8" }), "network differs"),
            (json!({ list: [good], "hostsubnetlength": 8 }), "hostsubnetlength differs"),
            (json!({ list: [good], "serviceNetwork": "" }), "serviceNetwork is missing"),
            (json!({ list: [good], "serviceNetwork": "10.0.0.0/8" }), "which overlaps 10.128.0.0/14"),
            (json!({ list: [good, entry("10.130.0.0/16", 8)] }), "[1].CIDR is 10.130.0.0/16, which overlaps"),
            (json!({ list: [entry("10.129.0.0/14", 9)] }), "must be written 10.128.0.0/14"),
            (json!({ list: [entry("fd00::/48", 9)] }), "no IPv4 range"),
            (json!({ list: [entry("10.128.0.0/14", 23)] }), "has only 18 host bits"),
            (json!({ list: [entry("10.128.0.0/14", -1)] }), "from 2 to 30"),
        ] {
            let blocker = read(fields).unwrap_err();
            assert!(blocker.reason == Reason::InvalidSpec && blocker.message.contains(expected), "{blocker}");
        }
    }

    #[test]
    fn a_mistyped_opt_in_is_off_and_is_reported() {
        let annotations =
            json!({ names::SET_POD_CIDRS_ANNOTATION: "yes", names::SET_OVERLAY_ANNOTATION: " True" });
        let fields = json!({ "metadata": { "annotations": annotations }, "clusterNetworks": [entry("10.0.0.0/8", 8)] });
        let network = read(fields).unwrap();
        assert_eq!((network.sets_pod_cidrs, network.sets_overlay, network.flaws.len()), (false, true, 1));
    }
}
