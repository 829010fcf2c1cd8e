//! Findings about what boatswain keeps: the blockers that its controllers store, or would. `leads` makes links of them.

pub(crate) mod balancer;
mod cloud;
mod csr;
mod host;
mod installation;
mod instances;
mod leads;
mod machines;
mod node;
mod operators;
mod releases;
mod subnets;

use boatswain_api::{Blocker, Host, HostProfile, ObjectRef, Reason, machines::Machine};
use boatswain_nodes::approver::{concerned_nodes, is_for_kubelet};
use boatswain_runtime::Malformed;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{
    api::{certificates::v1::CertificateSigningRequest as Csr, core::v1::Node},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
};
use kube::Resource;

pub use self::installation::says_nobody_runs;
use self::instances::Troubles;
pub(crate) use self::{
    csr::is_open,
    host::node_name,
    installation::controller_of,
    leads::{POD_FAULTS, VM_LOST, links},
};
use crate::{
    Finding, Target, WhyError,
    kinds::Kind,
    snapshot::{Access, Listing, Snapshot},
    stock::word,
};

/// A controller answers within moments. What has waited for less than this is under way, and not stuck.
const PATIENCE: SignedDuration = SignedDuration::from_secs(10);

/// Whether the ClusterVersion is boatswain's, and not OpenShift's own operator's.
pub(crate) fn runs_releases(snapshot: &Snapshot) -> bool {
    snapshot.has_boatswain() && releases::are_in_use(snapshot)
}

/// Whether operators are boatswain's, and not the Operator Lifecycle Manager's.
pub(crate) fn runs_operators(snapshot: &Snapshot) -> bool {
    snapshot.has_boatswain() && operators::are_in_use(snapshot)
}

/// Those that bear on `target`, or all.
pub(crate) fn findings(snapshot: &Snapshot, target: Option<&Target>) -> Result<Vec<Finding>, WhyError> {
    let troubles = Troubles::of(snapshot);
    let mut findings = match target {
        None => cluster(snapshot, &troubles),
        Some(target) => without_strays(about_target(snapshot, target, &troubles)?),
    };
    // The rules for other controllers' versions and operators read them untyped, in whatever shape they have.
    let is_foreign = |subject: &ObjectRef| match Kind::named(&subject.kind).map(Kind::group) {
        Some(boatswain_api::releases::names::GROUP | boatswain_api::operators::names::GROUP) => {
            !snapshot.has_boatswain()
        }
        _ => false,
    };
    for finding in findings.iter_mut().filter(|finding| is_foreign(&finding.subject)) {
        if finding.blockers.extract_if(.., |blocker| blocker.reason == Reason::Malformed).count() > 0 {
            "Present".clone_into(&mut finding.state);
        }
    }
    subnets::add_to(&mut findings, snapshot, target);
    Ok(findings)
}

/// A stray VM holds no object back.
fn without_strays(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.retain_mut(|finding| {
        let strays = finding.blockers.extract_if(.., |blocker| blocker.reason == Reason::StrayVm).count();
        strays == 0 || !finding.is_quiet()
    });
    findings
}

fn about_target(snapshot: &Snapshot, target: &Target, troubles: &Troubles) -> Result<Vec<Finding>, WhyError> {
    let object = &target.object();
    match target {
        Target::Other(_) => Ok(Vec::new()),
        Target::Instances => about_instances(snapshot, troubles),
        Target::MachineApi(_) => machines::about_one(snapshot, object),
        Target::CloudAccount(_) => cloud::about_account(snapshot, object),
        Target::ClusterVersion => releases::about_one(snapshot, object),
        Target::Operators(_) => operators::about_one(snapshot, object),
        Target::Network(_) => subnets::about_one(snapshot, object),
        Target::Host(_) => about(snapshot, &snapshot.hosts, object, |host| {
            let csrs = host::node_name(host).map(|node| csrs_of(snapshot, node)).unwrap_or_default();
            let own = host::finding(host, snapshot).blocked_by(troubles.waiting_on(&ObjectRef::of(host)));
            (own, [installation::findings(snapshot), csrs].concat())
        }),
        Target::HostProfile(name) => about(snapshot, &snapshot.profiles, object, |profile| {
            let hosts = hosts_where(snapshot, |host| host.spec.profile == *name);
            let own = host::profile_finding(profile, &snapshot.hosts.objects);
            (own, [installation::findings(snapshot), hosts].concat())
        }),
        Target::Node(name) => about(snapshot, &snapshot.nodes, object, |node| {
            let hosts = hosts_where(snapshot, |host| host::node_name(host) == Some(name));
            let is_linked = |machine: &Machine| {
                machine.node_ref().map(|linked| &linked.uid) == node.metadata.uid.as_ref()
            };
            let owners = [
                hosts,
                machines::machines_where(snapshot, |machine| {
                    machine.node_ref().is_some() && is_linked(machine)
                }),
            ]
            .concat();
            // Any other Node does not depend on boatswain.
            let installation = if owners.is_empty() && !cloud::has_record(node) {
                Vec::new()
            } else {
                installation::findings(snapshot)
            };
            (
                node_finding(node, troubles),
                [owners, cloud::around(snapshot, node), installation, csrs_of(snapshot, name)].concat(),
            )
        }),
        Target::Csr(_) => about(snapshot, &snapshot.csrs, object, |csr| {
            let own = csr::Explainer::new(snapshot).finding(csr);
            let awaits_us = own.blockers.iter().any(|blocker| blocker.reason == Reason::CsrNotApproved);
            (
                own,
                if awaits_us {
                    installation::controller(snapshot, &["approver"]).into_iter().collect()
                } else {
                    Vec::new()
                },
            )
        }),
    }
}

/// `findings` gives the object's own finding, which is always shown, and those that bear on it.
fn about<K: Resource<DynamicType = ()>>(
    snapshot: &Snapshot,
    listing: &Listing<K>,
    object: &ObjectRef,
    findings: impl FnOnce(&K) -> (Finding, Vec<Finding>),
) -> Result<Vec<Finding>, WhyError> {
    let is_meant = |metadata: &ObjectMeta| {
        metadata.name.as_ref() == Some(&object.name) && metadata.namespace == object.namespace
    };
    if let Some(object) = listing.objects.iter().find(|object| is_meant(object.meta())) {
        let (own, related) = findings(object);
        return Ok([own]
            .into_iter()
            .chain(related.into_iter().filter(|finding| !finding.is_quiet()))
            .collect());
    }
    if let Some(object) = listing.malformed.iter().find(|object| is_meant(&object.metadata)) {
        return Ok(vec![malformed::<K>(object)]);
    }
    let object = object.clone();
    match listing.access {
        Access::Listed => Err(WhyError::NotFound(object)),
        Access::Unread => Err(WhyError::Forbidden(object)),
        Access::NotServed if object.namespace.is_some() => Err(WhyError::NotFound(object)),
        Access::NotServed => Ok(installation::missing_crds(snapshot, &[])),
    }
}

fn about_instances(snapshot: &Snapshot, troubles: &Troubles) -> Result<Vec<Finding>, WhyError> {
    let maps = troubles.map_findings(snapshot);
    let hosts = hosts_where(snapshot, instances::is_listed);
    let nodes =
        snapshot.nodes.objects.iter().filter(|node| !troubles.holding(&ObjectRef::of(*node)).is_empty());
    let nodes: Vec<Finding> = nodes.map(|node| node_finding(node, troubles)).collect();
    if maps.is_empty() && hosts.is_empty() && nodes.is_empty() {
        let object = Target::Instances.object();
        let is_known = snapshot.instances.access == Access::Listed;
        return Err(if is_known { WhyError::NotFound(object) } else { WhyError::Forbidden(object) });
    }
    let related = [installation::findings(snapshot), hosts, nodes].concat();
    Ok(maps.into_iter().chain(related.into_iter().filter(|finding| !finding.is_quiet())).collect())
}

fn node_finding(node: &Node, troubles: &Troubles) -> Finding {
    node::finding(node).blocked_by(troubles.holding(&ObjectRef::of(node)))
}

fn cluster(snapshot: &Snapshot, troubles: &Troubles) -> Vec<Finding> {
    let Snapshot { hosts, profiles, nodes, csrs, .. } = snapshot;
    let mut findings = installation::findings(snapshot);
    findings.extend(profiles.malformed.iter().map(malformed::<HostProfile>));
    findings.extend(profiles.objects.iter().map(|profile| host::profile_finding(profile, &hosts.objects)));
    findings.extend(troubles.map_findings(snapshot));
    findings.extend(hosts.malformed.iter().map(malformed::<Host>));
    findings.extend(hosts_where(snapshot, |_| true));
    findings.extend(releases::all(snapshot));
    findings.extend(operators::all(snapshot));
    findings.extend(balancer::all(snapshot));
    findings.extend(machines::all(snapshot));
    findings.extend(cloud::all(snapshot));
    findings.extend(nodes.objects.iter().map(|node| node_finding(node, troubles)));
    findings.extend(csrs.malformed.iter().map(malformed::<Csr>));
    findings.extend(open_csrs(snapshot, |_| true));
    findings.retain(|finding| !finding.is_quiet());
    findings
}

fn hosts_where(snapshot: &Snapshot, wanted: impl Fn(&Host) -> bool) -> Vec<Finding> {
    snapshot
        .hosts
        .objects
        .iter()
        .filter(|host| wanted(host))
        .map(|host| host::finding(host, snapshot))
        .collect()
}

fn csrs_of(snapshot: &Snapshot, node: &str) -> Vec<Finding> {
    open_csrs(snapshot, |csr| concerned_nodes(csr).iter().any(|name| name == node))
}

fn open_csrs(snapshot: &Snapshot, wanted: impl Fn(&Csr) -> bool) -> Vec<Finding> {
    let explainer = csr::Explainer::new(snapshot);
    let open =
        snapshot.csrs.objects.iter().filter(|csr| is_for_kubelet(csr) && csr::is_open(csr) && wanted(csr));
    open.map(|csr| explainer.finding(csr)).collect()
}

fn malformed<K: Resource<DynamicType = ()>>(object: &Malformed) -> Finding {
    let name = object.metadata.name.as_deref().unwrap_or_default();
    let subject =
        ObjectRef { namespace: object.metadata.namespace.clone(), ..ObjectRef::cluster(&K::kind(&()), name) };
    let place =
        subject.namespace.as_ref().map(|namespace| format!("-n {} ", word(namespace))).unwrap_or_default();
    let blocker = Blocker::new(
        Reason::Malformed,
        subject.clone(),
        format!("{subject} does not parse, so boatswain passes over it: {}.", object.error),
        format!(
            "Correct it with `kubectl {place}edit {} {}`, or use the boatswain that matches the CRDs.",
            subject.kind.to_lowercase(),
            word(name)
        ),
    );
    Finding::new(&subject, "Unreadable").blocked_by([blocker])
}

/// The kinds that these findings lack.
pub(crate) fn unread(snapshot: &Snapshot, target: Option<&Target>) -> Vec<String> {
    let mut kinds = kinds(snapshot).to_vec();
    if target == Some(&Target::Instances) || instances::are_in_use(snapshot) {
        kinds.extend([kind(&snapshot.instances), kind(&snapshot.upstream)]);
    }
    if matches!(target, Some(Target::MachineApi(_))) || machines::are_in_use(snapshot) {
        kinds.extend([kind(&snapshot.machines), kind(&snapshot.sets), kind(&snapshot.checks)]);
    }
    if matches!(target, Some(Target::CloudAccount(_))) || snapshot.nodes.objects.iter().any(cloud::has_record)
    {
        kinds.push(kind(&snapshot.accounts));
    }
    if target == Some(&Target::ClusterVersion) {
        kinds.push(kind(&snapshot.release_record));
    }
    if matches!(target, Some(Target::Operators(_))) || operators::are_in_use(snapshot) {
        kinds.extend(operators::kinds(snapshot));
    }
    kinds.extend(subnets::kinds(snapshot, target));
    kinds.retain(|(_, access)| *access == Access::Unread);
    kinds.dedup();
    kinds.into_iter().map(|(plural, _)| plural).collect()
}

/// A kind's plural name, and how far it could be read.
fn kind<K: Resource<DynamicType = ()>>(listing: &Listing<K>) -> (String, Access) {
    (K::plural(&()).into_owned(), listing.access)
}

/// The kinds that bear on any cluster.
fn kinds(snapshot: &Snapshot) -> [(String, Access); 6] {
    let Snapshot { hosts, profiles, nodes, csrs, lease, budget, .. } = snapshot;
    [kind(hosts), kind(profiles), kind(nodes), kind(csrs), kind(lease), kind(budget)]
}

fn is_recent(since: Option<&Time>, now: Timestamp) -> bool {
    since.is_some_and(|since| now.duration_since(since.0) < PATIENCE)
}

#[cfg(test)]
mod tests;
