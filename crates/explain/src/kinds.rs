//! The kinds that explanations know, and the names that people call them by.

use std::borrow::Cow;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Kind {
    pub(crate) name: &'static str,
    pub(crate) api_version: &'static str,
    pub(crate) is_namespaced: bool,
    short: &'static str,
    /// Whether `why` reads it. The others are only named, by events and blockers.
    pub(crate) is_read: bool,
}

const fn namespaced(api_version: &'static str, name: &'static str, short: &'static str) -> Kind {
    Kind { name, api_version, is_namespaced: true, short, is_read: true }
}

const fn global(api_version: &'static str, name: &'static str, short: &'static str) -> Kind {
    Kind { is_namespaced: false, ..namespaced(api_version, name, short) }
}

const fn named(kind: Kind) -> Kind {
    Kind { is_read: false, ..kind }
}

const OURS: &str = "boatswain.dev/v1alpha1";
const MACHINES: &str = "machine.openshift.io/v1beta1";
const OPERATORS: &str = "operators.coreos.com/v1alpha1";
const BALANCER: &str = "metallb.io/v1beta1";
const ADMISSION: &str = "admissionregistration.k8s.io/v1";

pub(crate) const CSR: &str = "CertificateSigningRequest";
pub(crate) const CSV: &str = "ClusterServiceVersion";

pub(crate) static KINDS: &[Kind] = &[
    namespaced("v1", "Pod", "po"),
    namespaced("v1", "Event", "ev"),
    global("v1", "Node", "no"),
    global("v1", "Namespace", "ns"),
    namespaced("v1", "Service", "svc"),
    namespaced("v1", "ConfigMap", "cm"),
    namespaced("v1", "PersistentVolumeClaim", "pvc"),
    namespaced("v1", "ReplicationController", "rc"),
    namespaced("apps/v1", "Deployment", "deploy"),
    namespaced("apps/v1", "ReplicaSet", "rs"),
    namespaced("apps/v1", "DaemonSet", "ds"),
    namespaced("apps/v1", "StatefulSet", "sts"),
    namespaced("batch/v1", "Job", ""),
    namespaced("policy/v1", "PodDisruptionBudget", "pdb"),
    namespaced("coordination.k8s.io/v1", "Lease", ""),
    global("storage.k8s.io/v1", "StorageClass", "sc"),
    global("certificates.k8s.io/v1", CSR, "csr"),
    global("apiregistration.k8s.io/v1", "APIService", ""),
    global(ADMISSION, "ValidatingWebhookConfiguration", ""),
    global(ADMISSION, "MutatingWebhookConfiguration", ""),
    global(OURS, "Host", ""),
    global(OURS, "HostProfile", ""),
    global(OURS, "CloudAccount", ""),
    namespaced(MACHINES, "Machine", ""),
    namespaced(MACHINES, "MachineSet", ""),
    namespaced(MACHINES, "MachineHealthCheck", "mhc"),
    global("network.openshift.io/v1", "ClusterNetwork", ""),
    global("network.openshift.io/v1", "HostSubnet", ""),
    global("config.openshift.io/v1", "ClusterVersion", ""),
    global("config.openshift.io/v1", "ClusterOperator", "co"),
    global("machineconfiguration.openshift.io/v1", "MachineConfigPool", "mcp"),
    namespaced(OPERATORS, "CatalogSource", "catsrc"),
    namespaced(OPERATORS, "Subscription", "sub"),
    namespaced(OPERATORS, "InstallPlan", "ip"),
    namespaced(OPERATORS, CSV, "csv"),
    namespaced("operators.coreos.com/v1", "OperatorGroup", "og"),
    namespaced(BALANCER, "MetalLB", ""),
    namespaced(BALANCER, "IPAddressPool", ""),
    namespaced(BALANCER, "L2Advertisement", ""),
    namespaced(BALANCER, "BGPAdvertisement", ""),
    namespaced(BALANCER, "BFDProfile", ""),
    namespaced(BALANCER, "Community", ""),
    namespaced(BALANCER, "ServiceL2Status", ""),
    namespaced(BALANCER, "ServiceBGPStatus", ""),
    namespaced("metallb.io/v1beta2", "BGPPeer", ""),
    named(namespaced("v1", "Secret", "")),
    named(namespaced("v1", "ServiceAccount", "sa")),
    named(namespaced("v1", "ResourceQuota", "quota")),
    named(global("v1", "PersistentVolume", "pv")),
    named(namespaced("batch/v1", "CronJob", "cj")),
    named(namespaced("autoscaling/v2", "HorizontalPodAutoscaler", "hpa")),
    named(namespaced("discovery.k8s.io/v1", "EndpointSlice", "")),
    named(namespaced("apps.openshift.io/v1", "DeploymentConfig", "dc")),
];

impl Kind {
    pub(crate) fn group(&self) -> &'static str {
        group_of(self.api_version)
    }

    pub(crate) fn plural(&self) -> String {
        plural(self.name).to_lowercase()
    }

    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        KINDS.iter().find(|kind| kind.name == name)
    }

    /// The kind of an object that may lack its API version. Some have changed their group.
    pub(crate) fn of(name: &str, api_version: &str) -> Option<&'static Self> {
        let group = group_of(api_version);
        Self::named(name).filter(|kind| {
            api_version.is_empty() || [kind.group(), "events.k8s.io", "extensions"].contains(&group)
        })
    }

    /// As kubectl takes them: singular, plural or short, in any case, with or without their group.
    pub(crate) fn called(word: &str) -> Option<&'static Self> {
        let word = word.to_lowercase();
        let (word, group) = word.split_once('.').unwrap_or((&word, ""));
        let short = word.strip_suffix('s').unwrap_or(word);
        let is_called = |kind: &&Self| {
            let is_short = !kind.short.is_empty() && [word, short].contains(&kind.short);
            (is_short || kind.name.eq_ignore_ascii_case(word) || kind.plural() == word)
                && (group.is_empty() || group == kind.group())
        };
        KINDS.iter().find(is_called)
    }
}

fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

pub(crate) fn plural(kind: &str) -> String {
    match kind.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'o'])) {
        Some(stem) => format!("{stem}ies"),
        None => format!("{kind}{}", if kind.ends_with('s') { "es" } else { "s" }),
    }
}

/// A kind as its objects spell it, from the lower case of a listing.
pub(crate) fn spelled(word: &str) -> Cow<'static, str> {
    KINDS.iter().find(|kind| kind.name.eq_ignore_ascii_case(word)).map_or_else(
        || {
            let mut letters = word.chars();
            letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters).collect()
        },
        |kind| Cow::Borrowed(kind.name),
    )
}
