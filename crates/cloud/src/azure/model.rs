//! The parts of Azure's resources that boatswain reads, and what they say of a VM. No I/O.

use std::collections::BTreeMap;

use boatswain_api::text::one_line;
use k8s_openapi::api::core::v1::NodeAddress;
use serde::Deserialize;

use super::{
    failure::without,
    resource::Resource,
    spec::{CLUSTER_TAG_PREFIX, UID_TAG},
};
use crate::{Particulars, Vm, VmState};

/// A resource, with the properties `P`.
#[derive(Clone, Deserialize)]
pub(super) struct Item<P> {
    pub id: String,
    pub location: Option<String>,
    pub zones: Option<Vec<String>>,
    pub tags: Option<BTreeMap<String, Option<String>>>,
    pub properties: P,
}

impl<P> Item<P> {
    /// Azure ignores the case of a tag's name.
    pub(super) fn tag(&self, name: &str) -> Option<&str> {
        self.tags.iter().flatten().find(|(key, _)| key.eq_ignore_ascii_case(name))?.1.as_deref()
    }

    pub(super) fn clusters(&self) -> Vec<String> {
        let owning = self.tags.iter().flatten().filter(|(_, value)| value.as_deref() == Some("owned"));
        owning.filter_map(|(key, _)| key.strip_prefix(CLUSTER_TAG_PREFIX)).map(str::to_owned).collect()
    }
}

#[derive(Clone, Deserialize)]
pub(super) struct Link {
    pub id: String,
    #[serde(default)]
    properties: Option<Rank>,
}

#[derive(Clone, Deserialize)]
struct Rank {
    primary: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Machine {
    vm_id: Option<String>,
    provisioning_state: Option<String>,
    priority: Option<String>,
    hardware_profile: Option<Hardware>,
    os_profile: Option<Named>,
    network_profile: Option<Network>,
    pub instance_view: Option<View>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Hardware {
    vm_size: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Named {
    computer_name: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Network {
    network_interfaces: Option<Vec<Link>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct View {
    computer_name: Option<String>,
    platform_fault_domain: Option<u32>,
    statuses: Option<Vec<Status>>,
}

#[derive(Deserialize)]
struct Status {
    code: Option<String>,
    message: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Interface {
    ip_configurations: Option<Vec<Configuration>>,
    dns_settings: Option<Dns>,
}

#[derive(Clone, Deserialize)]
struct Configuration {
    properties: Addressing,
}

#[derive(Clone, Deserialize)]
struct Addressing {
    primary: Option<bool>,
    #[serde(rename = "privateIPAddress")]
    private: Option<String>,
    #[serde(rename = "publicIPAddress")]
    public: Option<Link>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Dns {
    internal_domain_name_suffix: Option<String>,
    fqdn: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PublicIp {
    ip_address: Option<String>,
    dns_settings: Option<Dns>,
}

impl Machine {
    /// The IDs of its interfaces, the primary one first.
    pub(super) fn interfaces(&self) -> Vec<&str> {
        let links =
            self.network_profile.iter().flat_map(|network| network.network_interfaces.iter().flatten());
        let mut links: Vec<&Link> = links.collect();
        links.sort_by_key(|link| link.properties.as_ref().and_then(|rank| rank.primary) != Some(true));
        links.into_iter().map(|link| link.id.as_str()).collect()
    }

    /// The state, Azure's word for it, and why it failed.
    fn state(&self) -> (VmState, &'static str, Option<String>) {
        let status = |prefix: &str| {
            let mut statuses = self.instance_view.iter().flat_map(|view| view.statuses.iter().flatten());
            statuses.find_map(|status| Some((status.code.as_deref()?.strip_prefix(prefix)?, status)))
        };
        let (provisioning, power) = (status("ProvisioningState/"), status("PowerState/"));
        let step =
            provisioning.map(|(code, _)| code).or(self.provisioning_state.as_deref()).unwrap_or_default();
        let (step, cause) = step.split_once('/').unwrap_or((step, ""));
        let power = power.map_or("", |(code, _)| code).to_ascii_lowercase();
        let (state, word) = match (step.to_ascii_lowercase().as_str(), power.as_str()) {
            ("deleting", _) => (VmState::ShuttingDown, "Deleting"),
            ("creating", _) => (VmState::Pending, "Creating"),
            // A failed update or extension leaves a VM at work.
            (_, "running") => (VmState::Running, "Running"),
            ("failed", _) => {
                let message = provisioning.and_then(|(_, status)| status.message.as_deref());
                let parts = [cause, message.unwrap_or_default()].into_iter().filter(|part| !part.is_empty());
                let why = one_line(&without(&parts.collect::<Vec<_>>().join(": "), &[]), 400);
                let why = if why.is_empty() { "Azure gives no cause".to_owned() } else { why };
                return (VmState::Stopped, "Failed", Some(why));
            }
            (_, "stopping") => (VmState::Stopping, "Stopping"),
            (_, "deallocating") => (VmState::Stopping, "Deallocating"),
            (_, "stopped") => (VmState::Stopped, "Stopped"),
            (_, "deallocated") => (VmState::Stopped, "Deallocated"),
            (_, "starting") => (VmState::Pending, "Starting"),
            _ => (VmState::Pending, "Updating"),
        };
        (state, word, None)
    }
}

impl Interface {
    fn configurations(&self) -> Vec<&Addressing> {
        let mut all: Vec<_> = self.ip_configurations.iter().flatten().map(|one| &one.properties).collect();
        all.sort_by_key(|addressing| addressing.primary != Some(true));
        all
    }

    pub(super) fn public_ips(&self) -> Vec<&str> {
        self.configurations().into_iter().filter_map(|one| Some(one.public.as_ref()?.id.as_str())).collect()
    }
}

pub(super) fn vm(resource: &Resource, item: &Item<Machine>, network: (&[Interface], &[PublicIp])) -> Vm {
    let (machine, view) = (&item.properties, item.properties.instance_view.as_ref());
    let (state, word, failure) = machine.state();
    let computer = machine.os_profile.as_ref().and_then(|profile| profile.computer_name.as_ref());
    let computer = computer.or(view.and_then(|view| view.computer_name.as_ref())).unwrap_or(&resource.name);
    Vm {
        provider_id: resource.provider_id(),
        state,
        zone: item.zones.iter().flatten().next().cloned().unwrap_or_default(),
        instance_type: machine
            .hardware_profile
            .as_ref()
            .and_then(|it| it.vm_size.clone())
            .unwrap_or_default(),
        addresses: addresses(computer, network),
        interruptible: matches!(machine.priority.as_deref(), Some("Spot" | "Low")),
        doomed: false,
        name: Some(resource.name.clone()),
        machine_uid: item.tag(UID_TAG).map(str::to_owned),
        clusters: item.clusters(),
        particulars: Some(Box::new(Particulars {
            serial: machine.vm_id.clone(),
            state: word,
            failure,
            fault_domain: view.and_then(|view| view.platform_fault_domain),
        })),
    }
}

/// None without an IP address, or names alone would take the place of all that was known.
fn addresses(computer: &str, (interfaces, public): (&[Interface], &[PublicIp])) -> Vec<NodeAddress> {
    let private = interfaces.iter().flat_map(Interface::configurations).filter_map(|one| one.private.clone());
    let mut all: Vec<(&str, String)> = private.map(|ip| ("InternalIP", ip)).collect();
    if all.is_empty() {
        return Vec::new();
    }
    all.extend(public.iter().filter_map(|ip| Some(("ExternalIP", ip.ip_address.clone()?))));
    all.extend(["InternalDNS", "Hostname"].map(|kind| (kind, computer.to_owned())));
    let domain =
        interfaces.first().and_then(|it| it.dns_settings.as_ref()?.internal_domain_name_suffix.as_ref());
    all.extend(domain.map(|domain| ("InternalDNS", format!("{computer}.{domain}"))));
    all.extend(public.iter().filter_map(|ip| Some(("ExternalDNS", ip.dns_settings.as_ref()?.fqdn.clone()?))));
    all.into_iter().map(|(kind, address)| NodeAddress { type_: kind.to_owned(), address }).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_state_follows_from_provisioning_and_power() {
        for (provisioning, power, state, word) in [
            ("creating", "running", VmState::Pending, "Creating"),
            ("succeeded", "running", VmState::Running, "Running"),
            ("failed/VMExtensionProvisioningError", "running", VmState::Running, "Running"),
            ("failed/AllocationFailed", "deallocated", VmState::Stopped, "Failed"),
            ("updating", "deallocating", VmState::Stopping, "Deallocating"),
            ("succeeded", "deallocated", VmState::Stopped, "Deallocated"),
            ("deleting", "running", VmState::ShuttingDown, "Deleting"),
            ("new", "new", VmState::Pending, "Updating"),
        ] {
            let statuses = json!([
                { "code": format!("ProvisioningState/{provisioning}"), "message": "No room." },
                { "code": format!("PowerState/{power}") },
            ]);
            let machine: Machine =
                serde_json::from_value(json!({ "instanceView": { "statuses": statuses } })).unwrap();
            let failure = (word == "Failed").then(|| "AllocationFailed: No room.".to_owned());
            assert_eq!(machine.state(), (state, word, failure));
        }
    }
}
