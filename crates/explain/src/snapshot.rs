//! All that an explanation rests on, wherever it was read from.

use std::collections::BTreeMap;

use boatswain_api::{
    CloudAccount, Host, HostProfile, ObjectRef,
    machines::{Machine, MachineHealthCheck, MachineSet},
    names::{BUDGET_CONFIG_MAP, NAMESPACE, PROGRAM},
    network::{
        ClusterNetwork, HostSubnet,
        names::{CLAIMS_CONFIG_MAP, SDN_CONTROLLER, SDN_LEASE, SDN_NAMESPACE},
    },
    operators::{CatalogSource, ClusterServiceVersion, InstallPlan, OperatorGroup, Subscription},
    releases::{ClusterVersion, names::RECORD_CONFIG_MAP},
    windows,
};
use boatswain_nodes::{approver, stock};
use boatswain_runtime::{Guarded, Malformed};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment},
    certificates::v1::CertificateSigningRequest,
    coordination::v1::Lease,
    core::v1::{ConfigMap, Node},
};
use kube::Resource;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    event::Event,
    logs::Logs,
    pod::Pod,
    source::{Coverage, Intake},
    wording::counted,
};

/// The objects that are asked for by name, which takes fewer rights. An empty namespace stands for any.
pub(crate) const NAMED: [(&str, &str, &str); 14] = [
    ("Lease", NAMESPACE, PROGRAM),
    ("Lease", "", stock::LEASE),
    ("Lease", SDN_NAMESPACE, SDN_LEASE),
    ("Lease", "", "kube-scheduler"),
    ("Lease", "", "kube-controller-manager"),
    ("ConfigMap", NAMESPACE, BUDGET_CONFIG_MAP),
    ("ConfigMap", NAMESPACE, RECORD_CONFIG_MAP),
    ("ConfigMap", NAMESPACE, CLAIMS_CONFIG_MAP),
    ("ConfigMap", NAMESPACE, windows::INSTANCES),
    ("ConfigMap", windows::NAMESPACE, windows::INSTANCES),
    ("ConfigMap", approver::UPSTREAM_NAMESPACE, approver::SETTINGS),
    ("Deployment", windows::NAMESPACE, windows::OPERATOR),
    ("Deployment", approver::UPSTREAM_NAMESPACE, approver::UPSTREAM),
    ("DaemonSet", SDN_NAMESPACE, SDN_CONTROLLER),
];
/// A dump that does not give its time is taken to be this much younger than its latest, so that what is pending in it counts.
const DUMP_AGE: SignedDuration = SignedDuration::from_secs(31);
/// Such a dump may have taken this long to make, which makes a Lease that was read early look stale.
const DUMP_SPREAD: SignedDuration = SignedDuration::from_mins(15);

/// Whether a listing of the snapshot holds `object`.
pub(crate) fn is_typed(object: &ObjectRef) -> bool {
    let groups = ["boatswain.dev", "machine.openshift.io", "network.openshift.io", "operators.coreos.com"];
    ["Node", "CertificateSigningRequest", "ClusterVersion"].contains(&&*object.kind)
        || crate::kinds::Kind::named(&object.kind).is_some_and(|kind| groups.contains(&kind.group()))
        || NAMED
            .iter()
            .any(|(kind, namespace, name)| *kind == object.kind && is_within(object, namespace, name))
}

fn is_within(object: &ObjectRef, namespace: &str, name: &str) -> bool {
    (name.is_empty() || object.name == name)
        && (namespace.is_empty() || object.namespace.as_deref() == Some(namespace))
}

pub(crate) struct Snapshot {
    /// When it was taken, by the cluster's clock.
    pub(crate) now: Timestamp,
    /// How much earlier than that any one object may have been read.
    pub(crate) spread: SignedDuration,
    pub(crate) is_dump: bool,
    pub(crate) coverage: Coverage,
    /// What could not be read, each in a sentence.
    pub(crate) problems: Vec<String>,
    pub(crate) pods: BTreeMap<ObjectRef, Pod>,
    /// The oldest comes first.
    pub(crate) events: Vec<Event>,
    /// The objects that the rules read as they are, without their bulk.
    pub(crate) objects: BTreeMap<ObjectRef, Value>,
    pub(crate) logs: Logs,
    /// Those of a stock cloud controller and of the control plane, and others that are asked for by name.
    pub(crate) leases: Listing<Lease>,
    /// The stock cloud controller, if one is seen to run.
    pub(crate) stock: Option<stock::Stock>,
    pub(crate) hosts: Listing<Host>,
    pub(crate) profiles: Listing<HostProfile>,
    pub(crate) machines: Listing<Machine>,
    pub(crate) sets: Listing<MachineSet>,
    pub(crate) checks: Listing<MachineHealthCheck>,
    pub(crate) accounts: Listing<CloudAccount>,
    pub(crate) nodes: Listing<Node>,
    pub(crate) csrs: Listing<CertificateSigningRequest>,
    pub(crate) network: NetworkSnapshot,
    pub(crate) operators: OperatorsSnapshot,
    pub(crate) versions: Listing<ClusterVersion>,
    /// The ConfigMap with the record of releases, if boatswain has ever kept one.
    pub(crate) release_record: Listing<ConfigMap>,
    /// The leader Lease, if it exists.
    pub(crate) lease: Listing<Lease>,
    /// The disruption budget's ConfigMap, if it exists.
    pub(crate) budget: Listing<ConfigMap>,
    /// The `windows-instances` ConfigMaps. They are unread if either is, and may still hold the other.
    pub(crate) instances: Listing<ConfigMap>,
    /// The Deployment of the Windows Machine Config Operator, if it exists.
    pub(crate) upstream: Listing<Deployment>,
    /// The Deployment of OpenShift's approver, if it exists.
    pub(crate) upstream_approver: Listing<Deployment>,
    /// The ConfigMap with that approver's settings, if it exists.
    pub(crate) approver_settings: Listing<ConfigMap>,
}

impl Snapshot {
    pub(crate) fn of(mut intake: Intake) -> Self {
        intake.events.sort_by_key(|event| event.time);
        if !intake.broken.is_empty() {
            intake.problems.push(format!("{} did not parse.", counted(intake.broken.len(), "object")));
        }
        let seen = &intake;
        let mut snapshot = Self {
            now: seen.now.unwrap_or_default(),
            spread: if seen.now.is_some() { SignedDuration::ZERO } else { DUMP_SPREAD },
            sets: listing(seen, "", ""),
            checks: listing(seen, "", ""),
            accounts: listing(seen, "", ""),
            hosts: listing(seen, "", ""),
            profiles: listing(seen, "", ""),
            machines: listing(seen, "", ""),
            nodes: listing(seen, "", ""),
            csrs: listing(seen, "", ""),
            network: NetworkSnapshot {
                networks: listing(seen, "", ""),
                subnets: listing(seen, "", ""),
                claims: listing(seen, NAMESPACE, CLAIMS_CONFIG_MAP),
                sdn_workload: listing(seen, SDN_NAMESPACE, SDN_CONTROLLER),
                sdn_lease: listing(seen, SDN_NAMESPACE, SDN_LEASE),
            },
            operators: OperatorsSnapshot {
                sources: listing(seen, "", ""),
                subscriptions: listing(seen, "", ""),
                plans: listing(seen, "", ""),
                csvs: listing(seen, "", ""),
                groups: listing(seen, "", ""),
            },
            versions: listing(seen, "", ""),
            release_record: listing(seen, NAMESPACE, RECORD_CONFIG_MAP),
            lease: listing(seen, NAMESPACE, PROGRAM),
            leases: listing(seen, "", ""),
            budget: listing(seen, NAMESPACE, BUDGET_CONFIG_MAP),
            instances: listing(seen, NAMESPACE, windows::INSTANCES).merged(listing(
                seen,
                windows::NAMESPACE,
                windows::INSTANCES,
            )),
            upstream: listing(seen, windows::NAMESPACE, windows::OPERATOR),
            upstream_approver: listing(seen, approver::UPSTREAM_NAMESPACE, approver::UPSTREAM),
            approver_settings: listing(seen, approver::UPSTREAM_NAMESPACE, approver::SETTINGS),
            stock: None,
            is_dump: intake.is_dump,
            coverage: intake.coverage,
            problems: intake.problems,
            pods: intake.pods,
            events: intake.events,
            objects: intake.objects,
            logs: Logs { loose: intake.loose_logs, ..Logs::default() },
        };
        if intake.now.is_none() {
            let latest = snapshot.latest_time().unwrap_or_else(Timestamp::now);
            snapshot.now = latest.checked_add(DUMP_AGE).unwrap_or(latest);
        }
        snapshot.stock = snapshot.stock();
        snapshot
    }

    fn latest_time(&self) -> Option<Timestamp> {
        use boatswain_manifests::json::Lookup;
        let objects = self.objects.values().chain(self.pods.values().filter_map(|pod| pod.detail.as_ref()));
        let stated = objects.flat_map(|object| {
            let changes = object.items("/status/conditions").iter().map(|it| it.text("/lastTransitionTime"));
            changes.chain([object.text("/metadata/creationTimestamp")]).filter_map(|time| time.parse().ok())
        });
        let conditions =
            self.nodes.objects.iter().filter_map(|node| node.status.as_ref()?.conditions.as_ref()).flatten();
        let heartbeats = conditions
            .filter_map(|it| Some(it.last_heartbeat_time.as_ref().max(it.last_transition_time.as_ref())?.0));
        let renewals =
            self.leases.objects.iter().filter_map(|lease| Some(lease.spec.as_ref()?.renew_time.as_ref()?.0));
        let requests =
            self.csrs.objects.iter().filter_map(|csr| Some(csr.metadata.creation_timestamp.as_ref()?.0));
        stated
            .chain(heartbeats)
            .chain(renewals)
            .chain(requests)
            .chain(self.events.last().and_then(|it| it.time))
            .max()
    }

    pub(crate) fn all<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = (&'a ObjectRef, &'a Value)> {
        self.objects.range(ObjectRef::cluster(kind, "")..).take_while(move |(name, _)| name.kind == kind)
    }

    /// Whether someone held `lease` when it was read.
    pub(crate) fn is_held(&self, lease: &Lease) -> bool {
        stock::time_left(lease, self.now.checked_sub(self.spread).unwrap_or(self.now)).is_some()
    }

    fn stock(&self) -> Option<stock::Stock> {
        let is_its =
            |lease: &&Lease| lease.metadata.name.as_deref() == Some(stock::LEASE) && self.is_held(lease);
        let lease = self.leases.objects.iter().find(is_its)?;
        let pods = self.pods.iter().filter(|(name, _)| name.namespace == lease.metadata.namespace);
        let pods = pods.filter_map(|(_, pod)| serde_json::from_str(pod.cloud_controller.as_ref()?).ok());
        Some(stock::Stock::of(lease, &Vec::from_iter(pods)))
    }

    /// Whether boatswain is installed here, or its work is in the dump.
    pub(crate) fn has_boatswain(&self) -> bool {
        self.hosts.access == Access::Listed
            || !self.hosts.objects.is_empty()
            || !self.lease.objects.is_empty()
    }
}

fn listing<K: Resource<DynamicType = ()> + DeserializeOwned>(
    intake: &Intake,
    namespace: &str,
    name: &str,
) -> Listing<K> {
    let kind = K::kind(&());
    let mut listing = Listing::empty(intake.coverage.get(&kind, namespace, name));
    // A dump of a kind that has namespaces never says that it has them all.
    if intake.is_dump && name.is_empty() && intake.coverage.has_any(&kind) {
        listing.access = Access::Listed;
    }
    let texts = intake
        .texts
        .get(&*kind)
        .into_iter()
        .flatten()
        .filter(|(object, _)| is_within(object, namespace, name));
    texts.for_each(|(_, text)| listing.push(Guarded::parse(text)));
    listing
}

/// What subnets rest on.
pub(crate) struct NetworkSnapshot {
    pub(crate) networks: Listing<ClusterNetwork>,
    pub(crate) subnets: Listing<HostSubnet>,
    /// The ConfigMap of claims, if a subnet was ever given out.
    pub(crate) claims: Listing<ConfigMap>,
    /// The DaemonSet of OpenShift's sdn-controller, if it exists.
    pub(crate) sdn_workload: Listing<DaemonSet>,
    /// That controller's Lease, if it exists.
    pub(crate) sdn_lease: Listing<Lease>,
}

/// Catalogs, and what is installed from them.
pub(crate) struct OperatorsSnapshot {
    pub(crate) sources: Listing<CatalogSource>,
    pub(crate) subscriptions: Listing<Subscription>,
    pub(crate) plans: Listing<InstallPlan>,
    /// Without copies.
    pub(crate) csvs: Listing<ClusterServiceVersion>,
    pub(crate) groups: Listing<OperatorGroup>,
}

/// How far a kind could be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Access {
    Listed,
    /// Its CRD is missing, so there are none.
    NotServed,
    /// It may not be listed, or is not in the dump. Nothing follows from an object's absence.
    Unread,
}

/// The objects of one kind.
pub(crate) struct Listing<K> {
    pub(crate) access: Access,
    pub(crate) objects: Vec<K>,
    pub(crate) malformed: Vec<Malformed>,
}

impl<K: Resource> Listing<K> {
    pub(crate) fn empty(access: Access) -> Self {
        Self { access, objects: Vec::new(), malformed: Vec::new() }
    }

    pub(crate) fn push(&mut self, object: Guarded<K>) {
        match object.0 {
            Ok(object) => self.objects.push(object),
            Err(malformed) => self.malformed.push(malformed),
        }
    }

    fn merged(mut self, other: Self) -> Self {
        if other.access != Access::Listed {
            self.access = other.access;
        }
        self.objects.extend(other.objects);
        self.malformed.extend(other.malformed);
        self
    }

    pub(crate) fn get(&self, name: &str) -> Option<&K> {
        self.objects.iter().find(|object| object.meta().name.as_deref() == Some(name))
    }
}
