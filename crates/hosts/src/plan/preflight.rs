//! The checks that a machine passes before anything on it is changed.

use std::{collections::BTreeSet, net::IpAddr};

use boatswain_api::{Blocker, Flavour, Host, HostIdentity, HostPhase, ObjectRef, Os, Reason, dns};
use jiff::SignedDuration;

use super::{Action, Observation, Plan};
use crate::probe::Probe;

/// Certificates are dated five minutes back, so a larger skew makes fresh ones invalid. One minute
/// leaves room to drift.
const CLOCK_TOLERANCE: SignedDuration = SignedDuration::from_secs(60);
/// A Node's name is also the value of its `kubernetes.io/hostname` label.
const NODE_NAME_LIMIT: usize = 63;
const ALT_NAME_LIMIT: usize = 32;

/// The identity that `host` has, or would get if it joined now.
pub(crate) fn identify(host: &Host, probe: &Probe, flavour: Flavour) -> Result<HostIdentity, Blocker> {
    if let Some(identity) = host.status.as_ref().and_then(|status| status.identity.clone()) {
        return Ok(identity);
    }
    // A Windows node that is taken over keeps the name and the address that it has.
    let certified = probe.client_certificate.as_ref().filter(|_| probe.os == Os::Windows);
    let certified = certified.and_then(|certificate| certificate.user.strip_prefix("system:node:"));
    let node_name = host.spec.node_name.clone();
    let node_name = node_name.unwrap_or_else(|| certified.unwrap_or(&probe.hostname).to_ascii_lowercase());
    if !dns::is_subdomain(&node_name)
        || node_name.len() > NODE_NAME_LIMIT
        || node_name.split('.').next() == Some("localhost")
        || host.spec.node_name.is_none() && is_a_services_name(&node_name)
    {
        return Err(Blocker::new(
            Reason::NodeNameInvalid,
            ObjectRef::of(host),
            format!("\"{node_name}\" cannot be a Node's name."),
            "Rename the machine or set spec.nodeName: at most 63 lower-case letters, digits, `-` and `.`, and not localhost, kubernetes or a name under .svc.",
        ));
    }
    let address =
        host.spec.node_ip.as_ref().or(probe.windows.kubelet_ip.as_ref()).unwrap_or(&probe.local_address);
    let Some(node_ip) = usable_address(address) else {
        return Err(Blocker::new(
            Reason::InvalidSpec,
            ObjectRef::of(host),
            format!("\"{address}\" cannot be a Node's address."),
            "Set spec.nodeIP to the IP address at which the rest of the cluster reaches the machine.",
        ));
    };
    Ok(HostIdentity {
        node_name,
        node_ip,
        machine_id: probe.machine_id.clone(),
        os: probe.os,
        arch: probe.arch,
        flavour,
        alt_names: Vec::new(),
    })
}

/// A serving certificate for such a name would let the machine pass for the API server, or another Service.
fn is_a_services_name(name: &str) -> bool {
    matches!(name, "kubernetes" | "kubernetes.default") || name.split('.').skip(2).any(|label| label == "svc")
}

fn usable_address(text: &str) -> Option<String> {
    let address = text.trim().parse::<IpAddr>().ok()?.to_canonical();
    (!address.is_loopback() && !address.is_unspecified() && !address.is_multicast())
        .then(|| address.to_string())
}

pub(super) fn plan(seen: &Observation, plan: Plan) -> Plan {
    let mut plan = plan.phase(HostPhase::Pending);
    let probe = match &seen.contact {
        Ok(probe) => probe,
        Err(blocker) => return plan.blocked([blocker.clone()]),
    };
    let identity = identify(&seen.host, probe, seen.flavour);
    let mut blockers: Vec<Blocker> = belongs_elsewhere(seen, probe).into_iter().collect();
    match &identity {
        // A second Host for one machine also wants the first one's name, which is not news.
        Ok(identity) if blockers.is_empty() => blockers.extend(name_taken(seen, probe, identity)),
        Ok(_) => {}
        Err(blocker) => blockers.push(blocker.clone()),
    }
    if blockers.is_empty() {
        blockers.extend(service_conflict(seen, probe));
    }
    blockers.extend(clock_skew(seen, probe));
    match &seen.wanted {
        Ok(wanted) if probe.swap_enabled && !wanted.target.tolerates_swap => {
            blockers.push(swap_blocker(seen))
        }
        Err(blocker) if !blockers.contains(blocker) => blockers.push(blocker.clone()),
        _ => {}
    }
    blockers.extend(seen.paused.clone());
    if !blockers.is_empty() {
        return plan.blocked(blockers);
    }
    if !seen.has_finalizer() {
        return plan.doing("starting the join", [Action::SetFinalizer(true)]);
    }
    plan.status.identity = identity.ok().map(|identity| with_adopted_names(seen, probe, identity));
    plan.phase(HostPhase::Joining).doing("starting the join", [])
}

/// Whether upstream set the machine up, as a Node of this cluster.
fn is_adoptable(seen: &Observation, probe: &Probe) -> bool {
    probe.windows.upstream && seen.node.as_ref().is_some_and(|node| node.machine_id == probe.machine_id)
}

/// Upstream approved any name in a serving certificate, so an adopted kubelet will ask for all that it has.
fn with_adopted_names(seen: &Observation, probe: &Probe, mut identity: HostIdentity) -> HostIdentity {
    let adopted = seen.node.iter().filter(|_| is_adoptable(seen, probe));
    let names: BTreeSet<&String> = adopted.flat_map(|node| &node.addresses).collect();
    let others = names.into_iter().filter(|name| **name != identity.node_name && **name != identity.node_ip);
    identity.alt_names = others.take(ALT_NAME_LIMIT).cloned().collect();
    identity
}

/// The checks that still apply once the identity is recorded.
pub(super) fn recheck(seen: &Observation, probe: &Probe, identity: &HostIdentity) -> Result<(), Blocker> {
    let spec = &seen.host.spec;
    let renamed = spec.node_name.as_ref().is_some_and(|name| *name != identity.node_name);
    let moved =
        spec.node_ip.as_ref().is_some_and(|ip| usable_address(ip).as_ref() != Some(&identity.node_ip));
    if renamed || moved {
        return Err(seen.blocker(
            Reason::InvalidSpec,
            format!(
                "The machine joined as {} at {}, and that cannot change.",
                identity.node_name, identity.node_ip
            ),
            "Put spec.nodeName and spec.nodeIP back, or remove this Host and add it again.",
        ));
    }
    if probe.ledger.owner.as_ref() != Some(&seen.us)
        && let Some(blocker) = belongs_elsewhere(seen, probe)
    {
        return Err(blocker);
    }
    if seen.node.is_some() && seen.our_node().is_none() {
        return Err(node_exists(identity));
    }
    Ok(())
}

fn belongs_elsewhere(seen: &Observation, probe: &Probe) -> Option<Blocker> {
    if let Some(rival) = &seen.rivals.for_machine {
        return Some(Blocker::new(
            Reason::DuplicateHost,
            ObjectRef::cluster("Host", rival),
            format!("{} is the same machine as Host {rival}.", seen.host.spec.address),
            "Delete this Host. If the two are clones of one image, give each its own SSH host keys, and its own /etc/machine-id or on Windows system UUID.",
        ));
    }
    let sign = match &probe.ledger.owner {
        Some(owner) if owner.cluster != seen.us.cluster => "boatswain joined it to another cluster",
        // Its Host is gone and the machine was left uncleaned, so this one takes over.
        Some(_) => return None,
        // The ledger was deleted by hand, but the kubelet is this Host's own.
        None if seen.our_node().is_some() || is_adoptable(seen, probe) => return None,
        None => probe.kubelet_sign.as_ref()?,
    };
    let remedy = if probe.windows.upstream {
        "The Windows Machine Config Operator set it up, but this cluster has no Node of it to adopt. If it belongs \
         here, restart its kubelet service so that it registers. If not, take it out of its cluster first."
    } else {
        "Take it out of its cluster first, with `boatswain host remove` there or `kubeadm reset`."
    };
    Some(seen.blocker(Reason::ForeignKubelet, format!("The machine already has a kubelet: {sign}."), remedy))
}

/// Someone else's service that has the name of one that the profile asks for.
pub(super) fn service_conflict(seen: &Observation, probe: &Probe) -> Option<Blocker> {
    let mut names = seen.wanted.as_ref().ok()?.target.services.iter().map(|service| service.name());
    let name = names.find(|name| probe.windows.foreign_services.contains(*name))?;
    Some(seen.blocker(
        Reason::UnsupportedHost,
        format!("The machine has a service named {name} that boatswain did not make."),
        "Uninstall it. Or, unless it is containerd, leave its component out of the profile's kit.",
    ))
}

fn name_taken(seen: &Observation, probe: &Probe, identity: &HostIdentity) -> Option<Blocker> {
    if let Some(rival) = &seen.rivals.for_node_name {
        return Some(Blocker::new(
            Reason::NodeNameTaken,
            ObjectRef::cluster("Host", rival),
            format!("Host {rival} already has the Node name {}.", identity.node_name),
            "Rename this machine, or set spec.nodeName.",
        ));
    }
    let node = seen.node.as_ref()?;
    let taking_over =
        (probe.ledger.owner.is_some() || probe.windows.upstream) && node.machine_id == probe.machine_id;
    // All of that is the machine's own word, and boatswain never joined a control-plane Node.
    (!taking_over || node.is_control_plane).then(|| node_exists(identity))
}

fn node_exists(identity: &HostIdentity) -> Blocker {
    let name = &identity.node_name;
    Blocker::new(
        Reason::NodeNameTaken,
        ObjectRef::cluster("Node", name),
        format!("A Node named {name} exists, and this Host did not register it."),
        format!(
            "Rename this machine or set spec.nodeName. If that Node's machine is gone, run `kubectl delete node {name}`."
        ),
    )
}

pub(super) fn clock_skew(seen: &Observation, probe: &Probe) -> Option<Blocker> {
    let direction = if probe.clock_offset.is_negative() { "behind" } else { "ahead of" };
    // Whole minutes, so that the sentence does not change with each probe.
    let minutes = probe.clock_offset.as_secs().unsigned_abs().saturating_add(30) / 60;
    (probe.clock_offset.unsigned_abs() > CLOCK_TOLERANCE.unsigned_abs()).then(|| {
        seen.blocker(
            Reason::ClockSkew,
            format!("The machine's clock is about {minutes} min {direction} the controller's."),
            "Turn on time synchronisation there, for example with `timedatectl set-ntp true`, or on Windows `w32tm /resync`.",
        )
    })
}

pub(super) fn swap_blocker(seen: &Observation) -> Blocker {
    seen.blocker(
        Reason::SwapEnabled,
        "The machine has swap, with which the kubelet would refuse to start.",
        "Run `swapoff -a` and take swap out of /etc/fstab, or set `kubelet: {failSwapOn: false}` in the profile.",
    )
}
