//! The network interface and the public IP of a spec.

use std::sync::Arc;

use serde_json::{Value, json};

use super::name;
use crate::{
    CloudError, ErrorClass, Owner,
    azure::{
        companions,
        resource::{Group, Kind, Resource, is_name},
    },
    fields::Fields,
};

pub(in crate::azure) struct Network<'a> {
    group: Option<&'a str>,
    /// The virtual network, and the subnet in it.
    place: Option<(&'a str, &'a str)>,
    is_public: bool,
    is_accelerated: Option<bool>,
    security_group: Option<&'a str>,
    application_groups: Vec<String>,
    /// The public one, and the internal one.
    balancers: [Option<&'a str>; 2],
    /// Which of the public balancer's inbound NAT rules leads here.
    nat_rule: Option<usize>,
}

/// The properties of what [`Network`] names.
pub(in crate::azure) struct Found {
    /// With its ID.
    pub subnet: (String, Arc<Value>),
    pub balancers: Vec<(Resource, Arc<Value>)>,
}

impl<'a> Network<'a> {
    pub(super) fn read(spec: &mut Fields<'a>) -> Result<Self, CloudError> {
        let (vnet, subnet) = (name(spec, "vnet")?, name(spec, "subnet")?);
        if vnet.is_some() != subnet.is_some() {
            let missing = if vnet.is_none() { "vnet" } else { "subnet" };
            return Err(spec.invalid(missing, "is missing; give both vnet and subnet, or neither"));
        }
        let application_groups = spec.texts("applicationSecurityGroups")?;
        if !application_groups.iter().all(|group| is_name(group)) {
            return Err(
                spec.invalid("applicationSecurityGroups", "has an entry that is not a name; correct it")
            );
        }
        let balancers = [name(spec, "publicLoadBalancer")?, name(spec, "internalLoadBalancer")?];
        let nat_rule = match (spec.take("natRule")?.map(Value::as_u64), balancers) {
            (None, _) => None,
            (Some(Some(position)), [Some(_), _]) => Some(usize::try_from(position).unwrap_or(usize::MAX)),
            _ => {
                return Err(
                    spec.invalid("natRule", "is not a number, or has no publicLoadBalancer; correct that")
                );
            }
        };
        Ok(Self {
            group: name(spec, "networkResourceGroup")?,
            place: vnet.zip(subnet),
            is_public: spec.flag("publicIP")?.unwrap_or(false),
            is_accelerated: spec.flag("acceleratedNetworking")?,
            security_group: name(spec, "securityGroup")?,
            application_groups,
            balancers,
            nat_rule,
        })
    }

    /// Without one in the spec, it is the workers' subnet that OpenShift's installer makes.
    pub(crate) fn subnet(&self, group: &Group, Owner { cluster, .. }: &Owner) -> Resource {
        let name = match self.place {
            Some((vnet, subnet)) => format!("{vnet}/subnets/{subnet}"),
            None => format!("{cluster}-vnet/subnets/{cluster}-worker-subnet"),
        };
        Group { name: self.group.unwrap_or(&group.name).to_owned(), ..group.clone() }
            .resource(Kind::Subnet, &name)
    }

    pub(crate) fn balancers(&self, group: &Group) -> Vec<Resource> {
        self.balancers.iter().flatten().map(|name| group.resource(Kind::Balancer, name)).collect()
    }

    pub(super) fn public_ip(&self) -> Option<Value> {
        let properties = json!({ "publicIPAllocationMethod": "Static", "publicIPAddressVersion": "IPv4" });
        self.is_public.then(|| json!({ "sku": { "name": "Standard" }, "properties": properties }))
    }

    pub(super) fn interface(&self, group: &Group, machine: &str, found: &Found) -> Result<Value, CloudError> {
        let (subnet, properties) = &found.subnet;
        let pools = found.balancers.iter().map(|balancer| part(balancer, "backendAddressPools", 0));
        let rule = self.nat_rule.zip(found.balancers.first());
        let rule =
            rule.map(|(position, balancer)| part(balancer, "inboundNatRules", position)).transpose()?;
        let public_ip = self.is_public.then(|| {
            json!({ "id": companions::public_ip(group, machine).id(), "properties": { "deleteOption": "Delete" } })
        });
        let member =
            |name: &String| json!({ "id": group.id("Microsoft.Network/applicationSecurityGroups", name) });
        let memberships: Vec<Value> = self.application_groups.iter().map(member).collect();
        let mut configurations = vec![json!({
            "name": "ipv4",
            "properties": {
                "primary": true,
                "subnet": { "id": subnet },
                "privateIPAllocationMethod": "Dynamic",
                "publicIPAddress": public_ip,
                "applicationSecurityGroups": memberships,
                "loadBalancerBackendAddressPools": pools.collect::<Result<Vec<_>, _>>()?,
                "loadBalancerInboundNatRules": rule.map(|rule| [rule]),
            },
        })];
        let prefixes = properties.get("addressPrefixes").and_then(Value::as_array).into_iter().flatten();
        if prefixes.filter_map(Value::as_str).any(|prefix| prefix.contains(':')) {
            let properties = json!({
                "subnet": { "id": subnet },
                "privateIPAllocationMethod": "Dynamic",
                "privateIPAddressVersion": "IPv6",
                "applicationSecurityGroups": memberships,
            });
            configurations.push(json!({ "name": "ipv6", "properties": properties }));
        }
        let security_group =
            self.security_group.map(|name| group.id("Microsoft.Network/networkSecurityGroups", name));
        Ok(json!({
            "properties": {
                "ipConfigurations": configurations,
                "enableAcceleratedNetworking": self.is_accelerated,
                "networkSecurityGroup": { "id": security_group },
            },
        }))
    }
}

/// A reference to one entry of a load balancer's list.
fn part(
    (balancer, properties): &(Resource, Arc<Value>),
    list: &str,
    position: usize,
) -> Result<Value, CloudError> {
    let id = properties.get(list).and_then(|entries| entries.get(position)?.get("id"));
    id.map(|id| json!({ "id": id })).ok_or_else(|| {
        CloudError::new(
            ErrorClass::Capacity,
            format!("cannot find entry {position} of the {list} of {balancer}"),
        )
    })
}
