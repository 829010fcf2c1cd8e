//! Findings about the ClusterNetwork and HostSubnets. The controller's own planner gives them, afresh.

use boatswain_api::{Blocker, ObjectRef, Reason, names::BUDGET_CONFIG_MAP, names::PROGRAM, network::names};
use boatswain_nodes::pause::paused;
use boatswain_runtime::LeaderReport;
use boatswain_subnets::{Observation, Standing, Survey, sdn_running, survey};
use kube::ResourceExt;

use super::{installation, is_recent, kind};
use crate::{
    Finding, Target, WhyError,
    snapshot::{Access, Snapshot},
};

const COMPONENT: &str = "subnets";
/// A leader that runs these too was most likely started with `all`.
const OTHERS: [&str; 3] = ["hosts", "approver", "machines"];

/// Adds what bears on the cluster, or on a Node.
pub(super) fn add_to(findings: &mut Vec<Finding>, snapshot: &Snapshot, target: Option<&Target>) {
    let name = match target {
        None => None,
        Some(Target::Node(name)) => Some(name),
        Some(_) => return,
    };
    if !are_in_use(snapshot) {
        return;
    }
    let surveyed = look(snapshot);
    let mut own = match (&surveyed, name) {
        (Ok(survey), None) => standings(snapshot, survey),
        (Err(_), None) => Vec::new(),
        (_, Some(name)) => vec![subnet_finding(snapshot, &surveyed, name)],
    };
    own.retain(|finding| !finding.is_quiet());
    if name.is_none() {
        own.insert(0, network_finding(&surveyed));
    }
    // A Node whose subnet is settled does not depend on the controller.
    let controller = installation::controller(snapshot, &[COMPONENT]).filter(|_| !own.is_empty());
    for new in own.into_iter().chain(controller).filter(|finding| !finding.is_quiet()) {
        let is_lease = new.subject.kind == "Lease";
        match findings.iter_mut().filter(|_| is_lease).find(|known| known.subject == new.subject) {
            Some(known) => *known = known.clone().blocked_by(new.blockers),
            None => findings.push(new),
        }
    }
}

/// `object` is a HostSubnet or a ClusterNetwork.
pub(super) fn about_one(snapshot: &Snapshot, object: &ObjectRef) -> Result<Vec<Finding>, WhyError> {
    let (seen, name, is_network) = (&snapshot.network, &object.name, object.kind == "ClusterNetwork");
    let (access, exists, is_expected) = if is_network {
        let is_malformed = seen.networks.malformed.iter().any(|one| one.metadata.name.as_ref() == Some(name));
        (seen.networks.access, seen.networks.get(name).is_some() || is_malformed, name == names::DEFAULT)
    } else {
        (seen.subnets.access, seen.subnets.get(name).is_some(), snapshot.nodes.get(name).is_some())
    };
    let is_ours = is_chosen(snapshot) || are_in_use(snapshot);
    if access == Access::Unread {
        return Err(WhyError::Forbidden(object.clone()));
    }
    if !(exists || is_ours && is_expected) {
        return Err(WhyError::NotFound(object.clone()));
    }
    let idle = |note: &str| Ok(vec![Finding::new(object, "Present").noting([note.to_owned()])]);
    if !is_ours {
        return idle("boatswain gives out no subnets here; its component `subnets` would.");
    }
    if is_network && !is_expected {
        return idle("Only the ClusterNetwork named default counts.");
    }
    let surveyed = look(snapshot);
    let mut findings = if is_network {
        let usage = surveyed.iter().flat_map(|survey| survey.usage.clone());
        let standings = surveyed.iter().flat_map(|survey| standings(snapshot, survey));
        [network_finding(&surveyed).noting(usage)].into_iter().chain(standings).collect()
    } else {
        let known = seen.subnets.get(name).filter(|subnet| !subnet.subnet.is_empty());
        let note = known.map(|subnet| format!("It has {}, at {}.", subnet.subnet, subnet.host_ip));
        vec![subnet_finding(snapshot, &surveyed, name).noting(note)]
    };
    findings.extend(installation::controller(snapshot, &[COMPONENT]));
    Ok(findings)
}

/// The kinds that bear on the question, and how far they could be read.
pub(super) fn kinds(snapshot: &Snapshot, target: Option<&Target>) -> Vec<(String, Access)> {
    let seen = &snapshot.network;
    let are_needed = matches!(target, Some(Target::Network(_))) || are_in_use(snapshot);
    let kinds = [kind(&seen.networks), kind(&seen.subnets), kind(&seen.sdn_workload)];
    kinds.into_iter().filter(|_| are_needed).collect()
}

/// What the last leader said of itself, even if it has died since.
fn last_leader(snapshot: &Snapshot) -> Option<LeaderReport> {
    LeaderReport::on(snapshot.lease.get(PROGRAM)?)
}

fn is_chosen(snapshot: &Snapshot) -> bool {
    last_leader(snapshot).is_some_and(|leader| leader.runs(COMPONENT))
}

fn are_in_use(snapshot: &Snapshot) -> bool {
    let seen = &snapshot.network;
    let has_network = !seen.networks.objects.is_empty() || !seen.networks.malformed.is_empty();
    let has_given_out = !seen.claims.objects.is_empty();
    let is_sdns = sdn(snapshot).is_some();
    match last_leader(snapshot).filter(|leader| leader.runs(COMPONENT)) {
        // `all` starts the component in clusters that have no use for it.
        Some(leader) if OTHERS.iter().all(|other| leader.runs(other)) => {
            has_given_out || (has_network && !is_sdns)
        }
        Some(_) => true,
        None => has_given_out && has_network && !is_sdns,
    }
}

fn sdn(snapshot: &Snapshot) -> Option<Blocker> {
    let seen = &snapshot.network;
    sdn_running(seen.sdn_workload.objects.first(), seen.sdn_lease.objects.first(), snapshot.now)
}

/// An error is what stops all work. What follows from an object's absence needs a full reading.
fn look(snapshot: &Snapshot) -> Result<Survey, Blocker> {
    let seen = &snapshot.network;
    sdn(snapshot).map_or(Ok(()), Err)?;
    let accesses = [seen.networks.access, seen.subnets.access, snapshot.nodes.access];
    if accesses.contains(&Access::Unread) {
        return Ok(Survey::default());
    }
    survey(&Observation {
        is_served: !accesses.contains(&Access::NotServed),
        network: seen.networks.get(names::DEFAULT),
        malformed_network: seen
            .networks
            .malformed
            .iter()
            .find(|network| network.metadata.name.as_deref() == Some(names::DEFAULT)),
        subnets: &seen.subnets.objects,
        nodes: &snapshot.nodes.objects,
        claims: seen.claims.objects.first(),
        cluster_paused: snapshot.budget.get(BUDGET_CONFIG_MAP).and_then(paused),
        now: snapshot.now,
    })
}

fn network_finding(surveyed: &Result<Survey, Blocker>) -> Finding {
    let object = ObjectRef::cluster("ClusterNetwork", names::DEFAULT);
    match surveyed {
        Ok(survey) => Finding::new(&object, "Active").blocked_by(survey.blockers.clone()),
        Err(blocker) => Finding::new(&object, "Halted").blocked_by([blocker.clone()]),
    }
}

fn standings(snapshot: &Snapshot, survey: &Survey) -> Vec<Finding> {
    survey.standings.iter().map(|standing| standing_finding(snapshot, standing)).collect()
}

fn subnet_finding(snapshot: &Snapshot, surveyed: &Result<Survey, Blocker>, name: &str) -> Finding {
    let object = ObjectRef::cluster("HostSubnet", name);
    match surveyed {
        Ok(survey) => match survey.standings.iter().find(|standing| standing.name == name) {
            Some(standing) => standing_finding(snapshot, standing),
            None => Finding::new(&object, "Present"),
        },
        Err(_) if snapshot.network.subnets.get(name).is_some() => Finding::new(&object, "Present")
            .noting(["It is not kept up: see `boatswain why clusternetwork/default`.".to_owned()]),
        Err(blocker) => Finding::new(&object, "Missing").blocked_by([blocker.clone()]),
    }
}

fn standing_finding(snapshot: &Snapshot, standing: &Standing) -> Finding {
    let Standing { name, exists, blockers, next, kept_until } = standing;
    let object = ObjectRef::cluster("HostSubnet", name);
    let kept =
        kept_until.map(|end| format!("Its Node is gone. It is kept until {end:.0}, in case that returns."));
    // Only a creation's delay can be dated. The controller itself tells of other writes that fail.
    let is_overdue = next.is_some()
        && !exists
        && snapshot
            .nodes
            .get(name)
            .is_some_and(|node| !is_recent(node.creation_timestamp().as_ref(), snapshot.now));
    let overdue = is_overdue.then(|| {
        let remedy = installation::overdue_remedy(snapshot, COMPONENT);
        Blocker::new(
            Reason::StatusOutdated,
            object.clone(),
            format!("Node/{name} has no HostSubnet yet."),
            remedy,
        )
    });
    let under_way =
        next.as_ref().filter(|_| !is_overdue).map(|next| format!("The controller has yet to {next}."));
    Finding::new(&object, if *exists { "Present" } else { "Missing" })
        .noting(kept.into_iter().chain(under_way))
        .blocked_by(blockers.iter().cloned().chain(overdue))
}
