//! Where to look for what is behind one of boatswain's own blockers.

use std::collections::HashMap;

use boatswain_api::{Blocker, Host, ObjectRef, Reason, machines::Machine, names};
use boatswain_nodes::{
    approver::{self, concerned_nodes},
    ready_condition,
};
use k8s_openapi::api::certificates::v1::CertificateSigningRequest as Csr;
use kube::Resource;

use super::{installation::controller_of, node_name};
use crate::{
    Finding,
    causes::Link,
    index::{Index, beside, node_names, short_name},
    kinds::CSR,
    phrases::has_any,
    snapshot::Listing,
};

pub(crate) const VM_LOST: &[Reason] = &[Reason::InstanceGone, Reason::InstanceReplaced];
const VM_DOWN: &[Reason] = &[
    Reason::InstanceGone,
    Reason::InstanceReplaced,
    Reason::InstanceStopped,
    Reason::InstanceUnconfirmed,
    Reason::MassVanishing,
];
const HOST_DOWN: &[Reason] =
    &[Reason::Unreachable, Reason::HostCommandFailed, Reason::MachineChanged, Reason::RebootIncomplete];
pub(crate) const POD_FAULTS: &[Reason] = &[
    Reason::CrashLooping,
    Reason::OutOfMemory,
    Reason::ImagePullFailed,
    Reason::ObjectMissing,
    Reason::ContainerNotCreated,
];

struct Leads<'a> {
    index: &'a Index<'a>,
    hosts: HashMap<ObjectRef, &'a Host>,
    /// By their Machine.
    made_hosts: HashMap<ObjectRef, &'a Host>,
    machines: HashMap<ObjectRef, &'a Machine>,
    csrs: HashMap<ObjectRef, &'a Csr>,
}

fn by_reference<K: Resource<DynamicType = ()>>(listing: &Listing<K>) -> HashMap<ObjectRef, &K> {
    listing.objects.iter().map(|object| (ObjectRef::of(object), object)).collect()
}

fn machine_of(host: &Host) -> Option<ObjectRef> {
    let source = host.spec.source.as_ref().filter(|_| host.is_for_machine())?;
    Some(ObjectRef::namespaced("Machine", &source.namespace, &source.name))
}

/// The component that answers objects of this kind.
fn component_for(kind: &str) -> &'static str {
    match kind {
        "Host" => "hosts",
        "Machine" => "machines",
        "CloudAccount" => "nodes",
        "HostSubnet" => "subnets",
        "ClusterVersion" => "releases",
        _ => "operators",
    }
}

pub(crate) fn links<'a>(index: &Index<'_>, findings: impl Iterator<Item = &'a Finding>) -> Vec<Link> {
    let snapshot = index.snapshot;
    let made_hosts =
        snapshot.hosts.objects.iter().filter_map(|host| Some((machine_of(host)?, host))).collect();
    let (hosts, machines, csrs) =
        (by_reference(&snapshot.hosts), by_reference(&snapshot.machines), by_reference(&snapshot.csrs));
    let (leads, mut seen) =
        (Leads { index, hosts, made_hosts, machines, csrs }, std::collections::HashSet::new());
    let all = findings.flat_map(|finding| finding.blockers.iter().map(|blocker| (&finding.subject, blocker)));
    let distinct = all.filter(|(subject, blocker)| seen.insert((*subject, blocker.reason, &blocker.message)));
    distinct.map(|(subject, blocker)| leads.link(subject, blocker)).collect()
}

impl Leads<'_> {
    fn link(&self, subject: &ObjectRef, blocker: &Blocker) -> Link {
        let link = Link::of(subject, blocker.clone());
        let awaited = Some(blocker.object.clone()).filter(|object| object != subject);
        match blocker.reason {
            _ if subject.kind == CSR => self.of_csr(link),
            Reason::NodeNotReady if subject.kind == "Node" => self.of_node(link),
            Reason::NodeNotRegistered => self.of_newcomer(link),
            Reason::NodeNotReady | Reason::NetworkNotReady => {
                link.suspecting_of(awaited, &[Reason::NodeNotReady])
            }
            Reason::Unreachable => {
                link.suspecting_of(self.hosts.get(subject).and_then(|host| machine_of(host)), VM_DOWN)
            }
            Reason::InstanceGone | Reason::InstanceStopped if subject.kind == "Node" => {
                link.suspecting_of(self.index.machines_of(&subject.name).map(ObjectRef::of), VM_DOWN)
            }
            Reason::MachineFailed if awaited.is_none() => link.suspecting_of([subject.clone()], VM_LOST),
            Reason::MachineUnhealthy | Reason::NoControllerOwner | Reason::RolloutWaiting => {
                let node = self.machines.get(&blocker.object).and_then(|machine| machine.node_ref());
                // A Machine that nothing would replace is a fault of its own.
                let node = node.filter(|_| blocker.reason != Reason::NoControllerOwner);
                link.suspecting(awaited.filter(|_| blocker.reason != Reason::NoControllerOwner))
                    .suspecting_of(
                        node.map(|node| ObjectRef::cluster("Node", &node.name)),
                        &[Reason::NodeNotReady],
                    )
            }
            Reason::PodDisruptionBudget => link.suspecting_of(awaited, &[Reason::PodNotReady]),
            Reason::NotAnnounced if awaited.is_none() => {
                link.suspecting_of([subject.clone()], &[Reason::NoEndpoints])
            }
            Reason::NotAnnounced => {
                let speakers = beside(&blocker.object, "DaemonSet", boatswain_api::balancer::names::SPEAKER);
                let installation =
                    beside(&blocker.object, "MetalLB", boatswain_api::balancer::names::INSTALLATION);
                link.suspecting(awaited.into_iter().chain([speakers, installation]))
            }
            Reason::AddressUnavailable => link.suspecting(awaited),
            Reason::StatusOutdated => link.with_suspects(controller_of(component_for(&subject.kind), &[])),
            Reason::ControllerNotRunning => {
                link.suspecting([ObjectRef::namespaced("Deployment", names::NAMESPACE, names::PROGRAM)])
            }
            Reason::CatalogUnavailable
            | Reason::CatalogPending
            | Reason::HandoverPending
            | Reason::RolloutHalted => link.suspecting(awaited),
            Reason::MachineFailed | Reason::MachineNotLaunched | Reason::ControlPlaneBusy => {
                link.suspecting(awaited)
            }
            Reason::RolloutIncomplete
            | Reason::WorkloadFailed
            | Reason::OperatorNotReady
            | Reason::PodTerminating => link.suspecting(awaited),
            _ => link,
        }
    }

    fn of_csr(&self, link: Link) -> Link {
        let nodes = self.csrs.get(&link.subject).map(|csr| concerned_nodes(csr)).unwrap_or_default();
        let machines = nodes.iter().flat_map(|node| self.index.machines_of(node)).map(ObjectRef::of);
        let mut link = link.suspecting_of(machines, VM_LOST);
        link = link
            .suspecting_of(nodes.iter().map(|node| ObjectRef::cluster("Node", node)), &[Reason::NodeDeleted]);
        if link.blocker.reason == Reason::CsrUnknownNode
            && let Some(mismatch) = nodes.first().and_then(|node| self.other_domain(&link.subject, node))
        {
            link.blocker = mismatch;
        }
        if link.blocker.reason == Reason::CsrNotApproved {
            let upstream =
                ObjectRef::namespaced("Deployment", approver::UPSTREAM_NAMESPACE, approver::UPSTREAM);
            link = link.with_suspects(controller_of("approver", &[])).suspecting([upstream]);
        }
        // A kubelet that is not answered asks again and again.
        let likeness = format!("{nodes:?} {}", link.blocker.message);
        link.like(likeness)
    }

    /// A VM takes its domain from DHCP, and the cloud reports its own.
    fn other_domain(&self, csr: &ObjectRef, node: &str) -> Option<Blocker> {
        let mut namesakes = self.index.machines_of(short_name(node)?);
        let machine =
            namesakes.find(|machine| machine.node_ref().is_none() && !node_names(machine).contains(&node))?;
        let names = Vec::from_iter(machine.addresses("InternalDNS")).join(", ");
        let message = format!(
            "It asks for the name {node}, and {} has {names}, so it is not approved.",
            ObjectRef::of(machine)
        );
        let remedy = "Correct the domain that the VM's DHCP gives out, or check the request and run `kubectl certificate approve`.";
        Some(Blocker::new(Reason::CsrNameMismatch, csr.clone(), message, remedy))
    }

    fn of_node(&self, link: Link) -> Link {
        let (index, node) = (self.index, link.subject.clone());
        let (name, host) = (&*node.name, index.host_of(&node.name));
        let ready = index.nodes.get(name).and_then(|node| ready_condition(node));
        let heard = ready
            .and_then(|ready| ready.last_heartbeat_time.as_ref())
            .filter(|_| ready.is_some_and(|it| it.status != "False"));
        let lacks_network = has_any(&link.blocker.message, &["network", "Network", "cni", "CNI"]);
        let agents = index
            .unready_on(name)
            .filter(|(_, pod)| pod.owner.as_ref().is_some_and(|(kind, _)| kind == "DaemonSet"));
        let is_for_client =
            |csr: &ObjectRef| self.csrs.get(csr).is_some_and(|csr| csr.spec.signer_name.contains("client"));
        link.with_evidence(
            heard.map(|time| format!("Its kubelet last reported its status at {:.0}.", time.0)),
        )
        .under_way_if(index.nodes.get(name).is_some_and(|node| crate::stock::is_rebooting(index, node)))
        .with_evidence(self.kubelet_errors(host.as_ref()))
        .suspecting_of(index.machines_of(name).map(ObjectRef::of).chain([node.clone()]), VM_DOWN)
        .suspecting_of(host, HOST_DOWN)
        .suspecting(index.open_csrs_of(name).into_iter().filter(is_for_client))
        .suspecting_of(agents.filter(|_| lacks_network).map(|(pod, _)| pod.clone()), POD_FAULTS)
        .suspecting(lacks_network.then(|| ObjectRef::cluster("HostSubnet", name)))
    }

    /// A Host or Machine that has no Node yet.
    fn of_newcomer(&self, link: Link) -> Link {
        let made = self.made_hosts.get(&link.subject).copied();
        let host = made.or_else(|| self.hosts.get(&link.subject).copied());
        let mut names =
            self.machines.get(&link.subject).map(|machine| node_names(machine)).unwrap_or_default();
        names.extend(host.and_then(node_name));
        link.suspecting(
            names.iter().flat_map(|name| self.index.open_csrs_of(name)).chain(made.map(ObjectRef::of)),
        )
        .with_evidence(self.kubelet_errors(host.map(ObjectRef::of).as_ref()))
    }

    /// Only an archive has a Host's logs.
    fn kubelet_errors(&self, host: Option<&ObjectRef>) -> Vec<String> {
        let snapshot = self.index.snapshot;
        let log = host.filter(|_| snapshot.is_dump).and_then(|host| snapshot.logs.get(host, "kubelet"));
        log.map(|log| log.errors()).unwrap_or_default()
    }
}
