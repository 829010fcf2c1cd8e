//! Everything that a plan depends on.

use boatswain_api::{
    Blocker, Flavour, Halt, Host, HostIdentity, HostPhase, ObjectRef, PinnedKey, Reason, names,
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::Value;

use crate::{
    probe::{Owner, Probe},
    target::Target,
};

#[derive(Clone, Debug)]
pub(crate) struct Observation {
    pub now: Timestamp,
    pub host: Host,
    /// This cluster and this Host, as the machine's ledger would name them.
    pub us: Owner,
    pub contact: Result<Probe, Blocker>,
    /// Whether the machine is silent only because it reboots, or changes its networks.
    pub expected_back: bool,
    /// What the machine would be set up for, if it joined now.
    pub flavour: Flavour,
    pub host_key: Option<PinnedKey>,
    pub bastion_host_key: Option<PinnedKey>,
    pub wanted: Result<Wanted, Blocker>,
    /// Set while the profile's present rollout is halted.
    pub halt: Option<Halt>,
    /// A pause on the Host, its profile or its Node, or upstream at work. It holds everything back.
    pub paused: Option<Blocker>,
    /// The cluster-wide pause. It does not hold a join back, since that disrupts nothing.
    pub cluster_paused: Option<Blocker>,
    /// The Node of the Host's name, whoever's it is.
    pub node: Option<NodeFacts>,
    pub marks_patch: Option<Value>,
    /// When the kubelet last renewed its Lease. Read only for a deleted Host that does not answer.
    pub last_heartbeat: Option<Timestamp>,
    pub rivals: Rivals,
    pub holds_budget: bool,
    /// The ID of the token whose secret this process holds.
    pub token_id: String,
    /// Why the last attempt to switch files failed on the host.
    pub switch_failure: Option<String>,
}

/// What the profile asks of this machine.
#[derive(Clone, Debug)]
pub(crate) struct Wanted {
    pub target: Target,
    pub rollout: String,
    pub registration_taints: String,
}

/// Other Hosts, by name, that stand in this one's way.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rivals {
    pub for_node_name: Option<String>,
    pub for_machine: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NodeFacts {
    pub uid: String,
    pub machine_id: String,
    pub is_control_plane: bool,
    /// Its names and addresses.
    pub addresses: Vec<String>,
    pub kubelet_version: String,
    pub ready: bool,
    pub ready_message: String,
    /// Whether it still bears our cordon's mark, although someone has uncordoned it.
    pub stale_cordon_mark: bool,
    /// When the kubelet last posted its status, by the machine's clock.
    pub reported: Option<Timestamp>,
}

impl NodeFacts {
    pub(crate) fn of(node: &Node) -> Self {
        let info = node.status.as_ref().and_then(|status| status.node_info.as_ref());
        let addresses = boatswain_nodes::addresses_of(node).iter();
        let condition = boatswain_nodes::ready_condition(node);
        Self {
            uid: node.uid().unwrap_or_default(),
            machine_id: boatswain_nodes::machine_id(node).unwrap_or_default(),
            is_control_plane: boatswain_nodes::is_control_plane(node),
            addresses: addresses.map(|address| address.address.clone()).collect(),
            kubelet_version: info.map(|info| info.kubelet_version.clone()).unwrap_or_default(),
            ready: boatswain_nodes::is_ready(node),
            stale_cordon_mark: node.annotations().contains_key(names::CORDONED_ANNOTATION)
                && !boatswain_nodes::is_cordoned(node),
            ready_message: condition.and_then(|condition| condition.message.clone()).unwrap_or_default(),
            reported: condition
                .and_then(|condition| condition.last_heartbeat_time.as_ref())
                .map(|time| time.0),
        }
    }
}

impl Observation {
    pub(crate) fn identity(&self) -> Option<&HostIdentity> {
        self.host.status.as_ref()?.identity.as_ref()
    }

    pub(super) fn phase(&self) -> HostPhase {
        self.host.status.as_ref().and_then(|status| status.phase).unwrap_or(HostPhase::Pending)
    }

    /// The Node, if it is the one that was recorded or one that this machine has registered since.
    pub(crate) fn our_node(&self) -> Option<&NodeFacts> {
        let status = self.host.status.as_ref()?;
        let identity = status.identity.as_ref()?;
        let is_ours = |node: &&NodeFacts| {
            status.node_uid.as_ref() == Some(&node.uid) || node.machine_id == identity.machine_id
        };
        self.node.as_ref().filter(is_ours)
    }

    /// The probe, unless it is of another machine than the one that was recorded.
    pub(crate) fn our_machine(&self) -> Result<&Probe, Blocker> {
        let probe = self.contact.as_ref().map_err(Blocker::clone)?;
        if self.identity().is_some_and(|identity| identity.machine_id != probe.machine_id) {
            return Err(self.blocker(
                Reason::MachineChanged,
                format!(
                    "{} is no longer the machine that joined: its machine ID differs.",
                    self.host.spec.address
                ),
                "Correct spec.address. If the machine was reinstalled, remove this Host and add it again.",
            ));
        }
        Ok(probe)
    }

    pub(super) fn halt_blocker(&self) -> Option<Blocker> {
        let own = self.host.status.as_ref().and_then(|status| status.halted.as_ref());
        let own = own.filter(|halt| self.wanted.as_ref().is_ok_and(|wanted| wanted.rollout == halt.rollout));
        self.halt.as_ref().or(own).map(|halt| halt_blocker(&self.host.spec.profile, halt))
    }

    pub(super) fn any_pause(&self) -> Option<Blocker> {
        self.paused.clone().or_else(|| self.cluster_paused.clone())
    }
}

pub(crate) fn halt_blocker(profile: &str, halt: &Halt) -> Blocker {
    Blocker::new(
        Reason::RolloutHalted,
        ObjectRef::cluster("HostProfile", profile),
        format!(
            "The change to HostProfile {profile} failed on Host {} and was rolled back: {}",
            halt.host, halt.message
        ),
        format!(
            "Correct or revert the profile. To try the same change again, run `kubectl annotate --overwrite \
             hostprofile {profile} {}=$(date +%s)`.",
            names::RETRY_ANNOTATION
        ),
    )
}
