//! The kinds that are watched, each with no more fields than are read. A speaker holds them for the whole cluster.

use std::{collections::BTreeMap, net::IpAddr};

use boatswain_api::balancer::names::EXCLUDED_LABEL;
use boatswain_runtime::{Cached, Index};
use k8s_openapi::{
    ClusterResourceScope, NamespaceResourceScope, apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde::Deserialize;
use serde_json::Value;

pub(crate) type Labels = BTreeMap<String, String>;

const SERVICE_LABEL: &str = "kubernetes.io/service-name";

macro_rules! resource {
    ($type:ident, $group:literal, $version:literal, $kind:literal, $plural:literal, $scope:ty) => {
        impl k8s_openapi::Resource for $type {
            const API_VERSION: &'static str =
                if $group.is_empty() { $version } else { concat!($group, "/", $version) };
            const GROUP: &'static str = $group;
            const KIND: &'static str = $kind;
            const VERSION: &'static str = $version;
            const URL_PATH_SEGMENT: &'static str = $plural;
            type Scope = $scope;
        }

        impl k8s_openapi::Metadata for $type {
            type Ty = ObjectMeta;

            fn metadata(&self) -> &ObjectMeta {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut ObjectMeta {
                &mut self.metadata
            }
        }
    };
}

/// An object whose spec and status are read when they are needed.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Loose {
    pub(crate) metadata: ObjectMeta,
    pub(crate) spec: Value,
    pub(crate) status: Value,
}

macro_rules! loose {
    ($($type:ident: $group:literal, $version:literal, $kind:literal, $plural:literal;)*) => {$(
        #[derive(Clone, Debug, Deserialize)]
        pub(crate) struct $type(pub(crate) Loose);

        impl std::ops::Deref for $type {
            type Target = Loose;

            fn deref(&self) -> &Loose {
                &self.0
            }
        }

        impl std::ops::DerefMut for $type {
            fn deref_mut(&mut self) -> &mut Loose {
                &mut self.0
            }
        }

        impl Cached for $type {}
        resource!($type, $group, $version, $kind, $plural, NamespaceResourceScope);
    )*};
}

loose! {
    Installation: "metallb.io", "v1beta1", "MetalLB", "metallbs";
    PoolObject: "metallb.io", "v1beta1", "IPAddressPool", "ipaddresspools";
    Layer2Object: "metallb.io", "v1beta1", "L2Advertisement", "l2advertisements";
    BgpObject: "metallb.io", "v1beta1", "BGPAdvertisement", "bgpadvertisements";
    PeerObject: "metallb.io", "v1beta2", "BGPPeer", "bgppeers";
    BfdObject: "metallb.io", "v1beta1", "BFDProfile", "bfdprofiles";
    CommunityObject: "metallb.io", "v1beta1", "Community", "communities";
    Layer2Status: "metallb.io", "v1beta1", "ServiceL2Status", "servicel2statuses";
    BgpStatus: "metallb.io", "v1beta1", "ServiceBGPStatus", "servicebgpstatuses";
    ConfigurationState: "metallb.io", "v1beta1", "ConfigurationState", "configurationstates";
    Speakers: "apps", "v1", "DaemonSet", "daemonsets";
    Rival: "apps", "v1", "Deployment", "deployments";
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Service {
    pub(crate) metadata: ObjectMeta,
    pub(crate) spec: ServiceSpec,
    pub(crate) status: ServiceStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ServiceSpec {
    #[serde(rename = "type")]
    pub(crate) kind: String,
    pub(crate) load_balancer_class: String,
    #[serde(rename = "loadBalancerIP")]
    pub(crate) load_balancer_ip: String,
    pub(crate) ip_families: Vec<String>,
    pub(crate) ip_family_policy: String,
    pub(crate) external_traffic_policy: String,
    pub(crate) selector: Labels,
    pub(crate) ports: Vec<Port>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub(crate) struct Port {
    pub(crate) protocol: String,
    pub(crate) port: u16,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct ServiceStatus {
    pub(crate) load_balancer: Ingresses,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Ingresses {
    pub(crate) ingress: Vec<Ingress>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Ingress {
    pub(crate) ip: String,
}

impl Cached for Service {
    fn trim(&mut self) {
        self.metadata.owner_references = None;
        if !self.is_balanced() {
            (self.spec, self.metadata.labels) = Default::default();
        }
        if let Some(annotations) = &mut self.metadata.annotations {
            annotations.retain(|key, _| key.starts_with("metallb.") || key.starts_with("boatswain.dev/"));
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Slice {
    pub(crate) metadata: ObjectMeta,
    endpoints: Option<Vec<Endpoint>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Endpoint {
    node_name: String,
    conditions: Readiness,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(default)]
struct Readiness {
    ready: Option<bool>,
    serving: Option<bool>,
}

pub(crate) const SLICES_BY_SERVICE: Index<Slice> =
    Index { name: "service", values: |slice| Vec::from_iter(slice.service()) };

impl Slice {
    /// Its Service's key.
    pub(crate) fn service(&self) -> Option<String> {
        Some(format!("{}/{}", self.metadata.namespace.as_ref()?, self.metadata.generate_name.as_ref()?))
    }

    /// The Nodes of its usable endpoints. One that is on no Node has an empty name.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = &str> {
        self.endpoints.iter().flatten().map(|endpoint| endpoint.node_name.as_str())
    }
}

impl Cached for Slice {
    fn trim(&mut self) {
        // A map of labels would take more room than all the rest, so the one that matters moves to a spare field.
        let ObjectMeta { name, namespace, labels, .. } = std::mem::take(&mut self.metadata);
        let generate_name = labels.and_then(|mut labels| labels.remove(SERVICE_LABEL));
        self.metadata = ObjectMeta { name, namespace, generate_name, ..ObjectMeta::default() };
        if let Some(endpoints) = &mut self.endpoints {
            endpoints.retain(|it| it.conditions.ready != Some(false) || it.conditions.serving == Some(true));
            endpoints.sort_unstable();
            endpoints.dedup();
            endpoints.shrink_to_fit();
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Node {
    pub(crate) metadata: ObjectMeta,
    status: NodeStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct NodeStatus {
    addresses: Vec<NodeAddress>,
    conditions: Vec<NodeCondition>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct NodeAddress {
    #[serde(rename = "type")]
    kind: String,
    address: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct NodeCondition {
    #[serde(rename = "type")]
    kind: String,
    status: String,
}

impl Node {
    pub(crate) fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub(crate) fn has(&self, condition: &str) -> bool {
        self.status.conditions.iter().any(|it| it.kind == condition && it.status == "True")
    }

    pub(crate) fn may_announce(&self) -> bool {
        !self.has("NetworkUnavailable") && !labels(&self.metadata).contains_key(EXCLUDED_LABEL)
    }

    pub(crate) fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.status
            .addresses
            .iter()
            .filter(|it| it.kind == "InternalIP")
            .filter_map(|it| it.address.parse().ok())
    }

    /// Whether a change from `old` to `new` bears on who announces.
    pub(crate) fn differ(old: Option<&Self>, new: Option<&Self>) -> bool {
        old.map(|it| (&it.metadata.labels, &it.status)) != new.map(|it| (&it.metadata.labels, &it.status))
    }
}

impl Cached for Node {
    fn trim(&mut self) {
        self.metadata.annotations = None;
        self.status.conditions.retain(|it| ["Ready", "NetworkUnavailable"].contains(&&*it.kind));
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct Namespace {
    pub(crate) metadata: ObjectMeta,
}

impl Cached for Namespace {
    fn trim(&mut self) {
        self.metadata.annotations = None;
    }
}

resource!(Service, "", "v1", "Service", "services", NamespaceResourceScope);
resource!(Slice, "discovery.k8s.io", "v1", "EndpointSlice", "endpointslices", NamespaceResourceScope);
resource!(Node, "", "v1", "Node", "nodes", ClusterResourceScope);
resource!(Namespace, "", "v1", "Namespace", "namespaces", ClusterResourceScope);

pub(crate) fn labels(metadata: &ObjectMeta) -> &Labels {
    static NONE: Labels = Labels::new();
    metadata.labels.as_ref().unwrap_or(&NONE)
}

pub(crate) fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}
