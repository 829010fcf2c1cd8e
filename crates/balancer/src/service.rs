//! What a Service has, and what it asks for.

use std::net::IpAddr;

use boatswain_api::balancer::names::POOL_ANNOTATION;

use crate::{
    config::digest,
    kinds::{Service, annotation},
};

const PREFIX: &str = "metallb.io/";
pub(crate) const OLD_PREFIX: &str = "metallb.universe.tf/";
const REQUESTS: [&str; 3] = ["address-pool", "loadBalancerIPs", "allow-shared-ip"];

/// Whether an address is of IPv6.
pub(crate) type IsV6 = bool;

impl Service {
    pub(crate) fn key(&self) -> String {
        format!("{}/{}", self.namespace(), self.metadata.name.as_deref().unwrap_or_default())
    }

    pub(crate) fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub(crate) fn version(&self) -> u64 {
        self.metadata.resource_version.as_deref().and_then(|number| number.parse().ok()).unwrap_or(0)
    }

    pub(crate) fn is_balanced(&self) -> bool {
        self.spec.kind == "LoadBalancer"
    }

    pub(crate) fn is_of(&self, class: &str) -> bool {
        self.is_balanced() && self.spec.load_balancer_class == class
    }

    pub(crate) fn is_local(&self) -> bool {
        self.spec.external_traffic_policy == "Local"
    }

    pub(crate) fn addresses(&self) -> Vec<IpAddr> {
        self.status.load_balancer.ingress.iter().filter_map(|ingress| ingress.ip.parse().ok()).collect()
    }

    /// The one that it prefers comes first.
    pub(crate) fn families(&self) -> Vec<IsV6> {
        let families = Vec::from_iter(self.spec.ip_families.iter().map(|family| family == "IPv6"));
        if families.is_empty() { vec![false] } else { families }
    }

    pub(crate) fn needs_every_family(&self) -> bool {
        self.spec.ip_family_policy != "PreferDualStack"
    }

    fn request(&self, name: &str) -> Option<&str> {
        let given = |prefix| {
            annotation(&self.metadata, &format!("{prefix}{name}"))
                .map(str::trim)
                .filter(|value| !value.is_empty())
        };
        given(PREFIX).or_else(|| given(OLD_PREFIX))
    }

    pub(crate) fn requested_pool(&self) -> Option<&str> {
        self.request("address-pool")
    }

    pub(crate) fn sharing_key(&self) -> Option<&str> {
        self.request("allow-shared-ip")
    }

    /// The pool that its addresses came from.
    pub(crate) fn recorded_pool(&self) -> Option<&str> {
        annotation(&self.metadata, POOL_ANNOTATION).or_else(|| self.request("ip-allocated-from-pool"))
    }

    pub(crate) fn old_annotations(&self) -> impl Iterator<Item = &'static str> {
        REQUESTS
            .into_iter()
            .filter(|name| annotation(&self.metadata, &format!("{OLD_PREFIX}{name}")).is_some())
    }

    /// In the order of its families. The error completes "It …".
    pub(crate) fn requested_addresses(&self) -> Result<Vec<IpAddr>, String> {
        let listed = match (self.request("loadBalancerIPs"), self.spec.load_balancer_ip.trim()) {
            (None, "") => return Ok(Vec::new()),
            (Some(listed), "") | (None, listed) => listed,
            _ => return Err("has both spec.loadBalancerIP and the annotation loadBalancerIPs".to_owned()),
        };
        let parse = |text: &str| {
            text.trim().parse().map_err(|_| format!("asks for \"{}\", which is no IP address", text.trim()))
        };
        let (asked, families) =
            (listed.split(',').map(parse).collect::<Result<Vec<IpAddr>, _>>()?, self.families());
        let ordered = Vec::from_iter(
            families.iter().filter_map(|family| asked.iter().find(|it| it.is_ipv6() == *family)).copied(),
        );
        if ordered.len() != asked.len() || self.needs_every_family() && ordered.len() != families.len() {
            return Err(format!("asks for {listed}, and not for one address of each of its ipFamilies"));
        }
        Ok(ordered)
    }

    /// Why it cannot have an address that `other` has. The error completes "which …".
    pub(crate) fn can_share_with(&self, other: &Self) -> Result<(), String> {
        if self.sharing_key().is_none()
            || self.sharing_key() != other.sharing_key()
            || self.spec.load_balancer_class != other.spec.load_balancer_class
        {
            return Err("has no sharing key in common with it".to_owned());
        }
        if let Some(port) = self.spec.ports.iter().find(|port| other.spec.ports.contains(port)) {
            return Err(format!("also uses the port {}/{}", port.port, port.protocol));
        }
        let has_same_pods =
            self.namespace() == other.namespace() && self.spec.selector == other.spec.selector;
        match (self.is_local(), other.is_local()) {
            (false, false) => Ok(()),
            (true, true) if has_same_pods => Ok(()),
            _ => Err("has another externalTrafficPolicy, or other pods under the policy Local".to_owned()),
        }
    }

    /// A digest of all that sharing rests on, if it offers to share.
    pub(crate) fn terms(&self) -> Option<String> {
        let ports = Vec::from_iter(self.spec.ports.iter().map(|port| (&port.protocol, port.port)));
        Some(digest(&(self.sharing_key()?, ports, self.is_local().then_some(&self.spec.selector))))
    }
}
