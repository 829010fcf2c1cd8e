//! The controllers that `run` starts and `install` gives permissions to.

use std::collections::BTreeSet;

use boatswain_api::dns;
use boatswain_runtime::Permission;
use clap::{Args, ValueEnum};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Component {
    /// Joins, upgrades and removes Hosts, and makes them from the windows-instances ConfigMap
    Hosts,
    /// Approves kubelets' certificate requests
    Approver,
    /// Launches, heals and removes Machines, for MachineSets and MachineHealthChecks too
    Machines,
    /// Initialises clouds' Nodes, taints the stopped ones and deletes the gone ones, across CloudAccounts
    Nodes,
    /// Gives each Node a HostSubnet from the ClusterNetwork
    Subnets,
    /// Installs, upgrades and downgrades the cluster to the release that the ClusterVersion names
    Releases,
    /// Installs and upgrades operators from catalogs
    Operators,
    /// Gives Services load-balancer addresses, and runs the speakers that announce them
    Balancer,
    /// Every component
    All,
}

impl Component {
    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    pub fn permissions(
        self,
        machine_namespaces: &[&'static str],
        balancer_namespace: &'static str,
    ) -> Vec<Permission> {
        match self {
            Self::Hosts => [
                boatswain_hosts::PERMISSIONS,
                boatswain_hosts::OPENSHIFT_PERMISSIONS,
                boatswain_instances::PERMISSIONS,
                boatswain_nodes::DRAIN_PERMISSIONS,
            ]
            .concat(),
            Self::Approver => boatswain_nodes::approver::PERMISSIONS.to_vec(),
            Self::Machines => {
                [&boatswain_machines::permissions(machine_namespaces), boatswain_nodes::DRAIN_PERMISSIONS]
                    .concat()
            }
            Self::Nodes => boatswain_accounts::PERMISSIONS.to_vec(),
            Self::Subnets => boatswain_subnets::PERMISSIONS.to_vec(),
            Self::Releases => boatswain_releases::PERMISSIONS.to_vec(),
            Self::Operators => boatswain_operators::PERMISSIONS.to_vec(),
            Self::Balancer => boatswain_balancer::permissions(balancer_namespace),
            Self::All => Vec::new(),
        }
    }
}

#[derive(Args)]
pub struct Components {
    /// The controllers, separated by commas [default: hosts,approver]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    components: Vec<Component>,
    /// The namespace with the balancer's configuration and speakers
    #[arg(long, value_name = "NAME", default_value = boatswain_api::balancer::names::NAMESPACE, value_parser = namespace)]
    pub balancer_namespace: &'static str,
}

impl Components {
    pub fn are_named(&self) -> bool {
        !self.components.is_empty()
    }

    /// Each once, with `all` spelt out.
    pub fn chosen(&self) -> BTreeSet<Component> {
        let chosen = match &self.components[..] {
            [] => &[Component::Hosts, Component::Approver],
            named if named.contains(&Component::All) => Component::value_variants(),
            named => named,
        };
        chosen.iter().copied().filter(|component| *component != Component::All).collect()
    }
}

pub fn namespace(text: &str) -> Result<&'static str, &'static str> {
    let name = text.trim();
    if dns::is_label(name) {
        // A permission's namespace lasts as long as the process.
        return Ok(name.to_owned().leak());
    }
    Err("a namespace's name has up to 63 small letters, digits and inner hyphens")
}
