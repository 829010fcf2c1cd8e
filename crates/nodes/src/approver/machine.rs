//! What a Machine says of its VM, as far as certificates depend on it.

use std::net::IpAddr;

use boatswain_api::{
    ObjectRef,
    machines::{Machine, MachinePhase, NodeReference},
};
use jiff::Timestamp;

/// What a Machine has recorded about its VM.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MachineIdentity {
    /// The Machine.
    pub owner: ObjectRef,
    /// The names that its Node has or may take.
    pub node_names: Vec<String>,
    pub(super) node: Option<NodeReference>,
    /// The names under which OpenShift's shared token may ask.
    pub(super) internal_dns: Vec<String>,
    pub(super) dns_names: Vec<String>,
    pub(super) addresses: Vec<IpAddr>,
    /// The user that its own token stands for.
    pub(super) token_user: Option<String>,
    pub(super) created: Timestamp,
    /// A launch can wait for hours on a cloud's capacity, so the time to join runs from here.
    pub(super) launched: Timestamp,
    /// Why it vouches for nothing, as the end of a sentence about it.
    pub(super) void: Option<&'static str>,
}

impl MachineIdentity {
    /// One that joins over SSH has none, because its Host has; nor has one that is the Cluster API's. A
    /// Windows Machine always has, since OpenShift's operator may configure it, with no Host.
    pub fn of(machine: &Machine) -> Option<Self> {
        if machine.host_profile().is_some() && !machine.is_windows() || machine.belongs_to_cluster_api() {
            return None;
        }
        let names = |kinds: &[&str]| {
            distinct(kinds.iter().flat_map(|kind| machine.addresses(kind)).map(plain_name).collect())
        };
        let node_names = match machine.node_ref() {
            Some(node) => vec![node.name.clone()],
            // A kubelet that is told no name takes its host's, which often lacks the domain.
            None => {
                let whole = names(&["InternalDNS", "Hostname"]);
                let short = whole.iter().filter(|name| name.parse::<IpAddr>().is_err());
                let short = short.filter_map(|name| Some(name.split_once('.')?.0.to_owned()));
                distinct(short.chain(whole.iter().cloned()).collect())
            }
        };
        let addresses = machine.addresses("InternalIP").chain(machine.addresses("ExternalIP"));
        let created = machine.metadata.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default();
        let record = machine.record();
        Some(Self {
            owner: ObjectRef::of(machine),
            node_names,
            node: machine.node_ref().cloned(),
            internal_dns: names(&["InternalDNS"]),
            dns_names: names(&["InternalDNS", "ExternalDNS", "Hostname"]),
            addresses: addresses
                .filter_map(|text| Some(text.parse::<IpAddr>().ok()?.to_canonical()))
                .collect(),
            token_user: record.and_then(|record| record.bootstrap_token.as_ref()).map(|token| token.user()),
            created,
            launched: record
                .and_then(|record| record.vm.as_ref())
                .map_or(created, |vm| vm.since.0.max(created)),
            void: void(machine),
        })
    }
}

fn void(machine: &Machine) -> Option<&'static str> {
    if machine.is_deleting() || machine.phase() == Some(MachinePhase::Deleting) {
        Some("is being deleted")
    } else if machine.is_gone() {
        Some("has lost its VM")
    } else {
        (machine.phase() == Some(MachinePhase::Failed)).then_some("has failed")
    }
}

/// A DNS name in lower case, without the dot that may end it.
pub(super) fn plain_name(name: &str) -> String {
    name.strip_suffix('.').unwrap_or(name).to_ascii_lowercase()
}

fn distinct(mut names: Vec<String>) -> Vec<String> {
    names.retain(|name| !name.is_empty());
    names.sort_unstable();
    names.dedup();
    names
}
