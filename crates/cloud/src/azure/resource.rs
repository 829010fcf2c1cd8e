//! The kinds of resource that boatswain calls for, and their IDs.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Vm,
    Disk,
    Sizes,
    Interface,
    PublicIp,
    Balancer,
    Subnet,
}

impl Kind {
    pub(super) fn path(self) -> &'static str {
        match self {
            Self::Vm => "Microsoft.Compute/virtualMachines",
            Self::Disk => "Microsoft.Compute/disks",
            Self::Sizes => "Microsoft.Compute/skus",
            Self::Interface => "Microsoft.Network/networkInterfaces",
            Self::PublicIp => "Microsoft.Network/publicIPAddresses",
            Self::Balancer => "Microsoft.Network/loadBalancers",
            Self::Subnet => "Microsoft.Network/virtualNetworks",
        }
    }

    pub(super) fn api_version(self) -> &'static str {
        match self {
            Self::Vm => "2024-07-01",
            Self::Disk => "2024-03-02",
            Self::Sizes => "2021-07-01",
            Self::Interface | Self::PublicIp | Self::Balancer | Self::Subnet => "2024-05-01",
        }
    }

    pub(super) fn noun(self) -> &'static str {
        match self {
            Self::Vm => "VM",
            Self::Disk => "disk",
            Self::Sizes => "size",
            Self::Interface => "network interface",
            Self::PublicIp => "public IP",
            Self::Balancer => "load balancer",
            Self::Subnet => "subnet",
        }
    }
}

/// A resource group.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Group {
    pub subscription: String,
    pub name: String,
}

impl Group {
    /// The ID of a resource of any type, such as `Microsoft.Compute/availabilitySets`.
    pub(super) fn id(&self, path: &str, name: &str) -> String {
        format!("/subscriptions/{}/resourceGroups/{}/providers/{path}/{name}", self.subscription, self.name)
    }

    pub(super) fn resource(&self, kind: Kind, name: &str) -> Resource {
        Resource { kind, group: self.clone(), name: name.to_owned() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Resource {
    pub kind: Kind,
    pub group: Group,
    /// A subnet's is `VNET/subnets/NAME`.
    pub name: String,
}

impl Resource {
    /// Reads a resource ID or a provider ID, if it is of this kind.
    pub(super) fn parse(kind: Kind, id: &str) -> Option<Self> {
        let parts: Vec<&str> = id.strip_prefix("azure://").unwrap_or(id).split('/').collect();
        let ["", _, subscription, _, group, .., name] = parts.as_slice() else { return None };
        let group = Group { subscription: subscription.to_ascii_lowercase(), name: (*group).to_owned() };
        let resource = group.resource(kind, name);
        let is_safe = [&group.subscription, &group.name, &resource.name].iter().all(|part| is_name(part));
        (is_safe && resource.id().eq_ignore_ascii_case(&parts.join("/"))).then_some(resource)
    }

    pub(super) fn id(&self) -> String {
        self.group.id(self.kind.path(), &self.name)
    }

    pub(super) fn provider_id(&self) -> String {
        let group = Group { name: self.group.name.to_lowercase(), ..self.group.clone() };
        format!("azure://{}", group.id(self.kind.path(), &self.name))
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} {} in {}", self.kind.noun(), self.name, self.group.name)
    }
}

/// Whether Azure could know something by this name, which then is one segment of a URL.
pub(super) fn is_name(name: &str) -> bool {
    (1..=260).contains(&name.len())
        && !name.ends_with('.')
        && name.chars().all(|c| c.is_alphanumeric() || "-_.()".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_read_in_any_case_and_only_if_it_is_of_its_kind() {
        let id = "/subscriptions/AB/resourcegroups/GROUP/providers/microsoft.compute/virtualmachines/Vm";
        assert_eq!(
            Resource::parse(Kind::Vm, id).unwrap().provider_id(),
            "azure:///subscriptions/ab/resourceGroups/group/providers/Microsoft.Compute/virtualMachines/Vm"
        );
        let of_a_scale_set = id.replace("virtualmachines", "virtualMachineScaleSets/s/virtualMachines");
        for other in
            [of_a_scale_set, id.replace("/Vm", "/.."), id.replace("GROUP", "%2e%2e"), "i-0abc".into()]
        {
            assert_eq!(Resource::parse(Kind::Vm, &other), None, "{other}");
        }
    }
}
