//! From EC2's description of an instance to a [`Vm`].

use k8s_openapi::api::core::v1::NodeAddress;

use super::{
    spec::{CLUSTER_TAG_PREFIX, NAME_TAG, UID_TAG},
    xml::Element,
};
use crate::{Vm, VmState};

pub(super) struct Instance {
    pub vm: Vm,
    pub vpc: Option<String>,
}

impl Instance {
    /// Nothing if it lacks an ID or a known state.
    pub(super) fn read(item: &Element) -> Option<Self> {
        let tags = item.all("tagSet/item");
        let tags = || tags.iter().filter_map(|tag| Some((tag.text("key")?, tag.text("value")?)));
        let tag = |name| tags().find(|(key, _)| *key == name).map(|(_, value)| value.to_owned());
        let zone = item.text("placement/availabilityZone").unwrap_or_default();
        let owners = tags().filter(|(_, value)| *value == "owned");
        let vm = Vm {
            provider_id: format!("aws:///{zone}/{}", item.text("instanceId")?),
            state: state(item.text("instanceState/name")?)?,
            zone: zone.to_owned(),
            instance_type: item.text("instanceType").unwrap_or_default().to_owned(),
            addresses: addresses(item),
            interruptible: item.text("instanceLifecycle") == Some("spot"),
            doomed: false,
            particulars: None,
            name: tag(NAME_TAG),
            machine_uid: tag(UID_TAG),
            clusters: owners
                .filter_map(|(key, _)| key.strip_prefix(CLUSTER_TAG_PREFIX))
                .map(String::from)
                .collect(),
        };
        Some(Self { vm, vpc: item.text("vpcId").map(String::from) })
    }
}

/// Adds the names that a VM has in its VPC's own domains.
pub(super) fn add_domains(vm: &mut Vm, domains: &[String]) {
    let Some(name) = vm.addresses.iter().find(|address| address.type_ == "Hostname") else { return };
    let host = name.address.split('.').next().unwrap_or_default().to_owned();
    for domain in domains {
        add(&mut vm.addresses, "InternalDNS", &format!("{host}.{}", domain.trim_matches('.')));
    }
}

pub(super) fn state(word: &str) -> Option<VmState> {
    use VmState::*;
    [Pending, Running, Stopping, Stopped, ShuttingDown, Terminated]
        .into_iter()
        .find(|state| state.word() == word)
}

/// The primary address comes first: it is the one that Nodes and load balancers go by.
fn addresses(item: &Element) -> Vec<NodeAddress> {
    let mut addresses = Vec::new();
    for (kind, path) in [
        ("InternalIP", "privateIpAddress"),
        ("InternalIP", "networkInterfaceSet/item/privateIpAddressesSet/item/privateIpAddress"),
        ("InternalIP", "networkInterfaceSet/item/ipv6AddressesSet/item/ipv6Address"),
        ("ExternalIP", "ipAddress"),
        ("InternalDNS", "privateDnsName"),
        ("Hostname", "privateDnsName"),
        ("ExternalDNS", "dnsName"),
    ] {
        let mut found: Vec<&str> = item.texts(path).collect();
        found.sort_unstable();
        found.into_iter().for_each(|address| add(&mut addresses, kind, address));
    }
    addresses.shrink_to_fit();
    addresses
}

fn add(addresses: &mut Vec<NodeAddress>, kind: &str, address: &str) {
    if !addresses.iter().any(|known| known.type_ == kind && known.address == address) {
        addresses.push(NodeAddress { type_: kind.to_owned(), address: address.to_owned() });
    }
}

#[cfg(test)]
mod tests {
    use super::{super::xml, *};

    const ITEM: &str = "<item><instanceId>i-1</instanceId><instanceState><name>running</name></instanceState>
        <privateDnsName>ip-10-0-0-9.ec2.internal</privateDnsName><dnsName/>
        <placement><availabilityZone>us-east-1a</availabilityZone></placement>
        <privateIpAddress>10.0.0.9</privateIpAddress><ipAddress>192.0.2.1</ipAddress>
        <networkInterfaceSet><item><privateIpAddressesSet>
          <item><privateIpAddress>10.0.0.5</privateIpAddress></item>
          <item><privateIpAddress>10.0.0.9</privateIpAddress></item>
          <item><privateIpAddress>10.0.0.2</privateIpAddress></item>
        </privateIpAddressesSet><ipv6AddressesSet><item><ipv6Address>2001:db8::1</ipv6Address></item>
        </ipv6AddressesSet></item></networkInterfaceSet>
        <tagSet><item><key>kubernetes.io/cluster/a</key><value>owned</value></item>
          <item><key>kubernetes.io/cluster/b</key><value>shared</value></item></tagSet></item>";

    #[tokio::test]
    async fn the_primary_address_leads_and_a_shared_vm_is_not_owned() {
        let Instance { mut vm, .. } = Instance::read(&xml::parse(ITEM).await.unwrap()).unwrap();
        add_domains(&mut vm, &["ec2.internal".into(), "corp.test.".into()]);
        let addresses: Vec<_> = vm.addresses.iter().map(|a| format!("{} {}", a.type_, a.address)).collect();
        let expected = [
            "InternalIP 10.0.0.9",
            "InternalIP 10.0.0.2",
            "InternalIP 10.0.0.5",
            "InternalIP 2001:db8::1",
            "ExternalIP 192.0.2.1",
            "InternalDNS ip-10-0-0-9.ec2.internal",
            "Hostname ip-10-0-0-9.ec2.internal",
            "InternalDNS ip-10-0-0-9.corp.test",
        ];
        assert_eq!(addresses, expected);
        assert_eq!((vm.provider_id.as_str(), vm.clusters), ("aws:///us-east-1a/i-1", vec!["a".to_owned()]));
    }

    #[tokio::test]
    async fn an_unknown_state_is_not_guessed() {
        assert!(Instance::read(&xml::parse(&ITEM.replace("running", "migrating")).await.unwrap()).is_none());
    }
}
