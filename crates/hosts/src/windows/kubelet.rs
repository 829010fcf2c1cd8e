//! The kubelet's configuration on Windows.

use serde_json::{Map, Value, json};

use super::{
    layout::NodeSettings,
    paths::{CLUSTER_CA, KUBELET_CA},
};
use crate::configs::merge;

/// The rest of a cluster's own settings describe Linux machines.
const SHARED_WITH_LINUX: [&str; 5] =
    ["clusterDNS", "clusterDomain", "featureGates", "tlsCipherSuites", "tlsMinVersion"];

/// Defaults, then the cluster's settings, then the profile's, then what a Windows node cannot do without.
pub(super) fn config(settings: &NodeSettings<'_>) -> Value {
    let mut config = json!({
        "clusterDomain": "cluster.local",
        "serverTLSBootstrap": true,
        // Windows images are large and slow to unpack.
        "runtimeRequestTimeout": "10m",
        "serializeImagePulls": false,
        "systemReserved": { "cpu": "500m", "memory": "2Gi", "ephemeral-storage": "1Gi" },
        "evictionHard": { "nodefs.available": "10%", "imagefs.available": "15%" },
        "authentication": { "anonymous": { "enabled": false } },
    });
    let is_shared = |(key, _): &(String, Value)| SHARED_WITH_LINUX.contains(&key.as_str());
    let shared: Map<String, Value> = settings.cluster.kubelet.clone().into_iter().filter(is_shared).collect();
    merge(&mut config, Value::Object(shared));
    if settings.openshift.is_some() {
        let openshift = json!({
            "enableSystemLogQuery": true,
            "featureGates": { "NodeLogQuery": true, "RotateKubeletServerCertificate": true },
            "maxPods": 250,
            "kubeAPIQPS": 50,
            "kubeAPIBurst": 100,
            "containerLogMaxSize": "50Mi",
        });
        merge(&mut config, openshift);
    }
    merge(&mut config, Value::Object(settings.profile.kubelet.clone()));
    let client_ca = if settings.openshift.is_some() { KUBELET_CA } else { CLUSTER_CA };
    let required = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": { "x509": { "clientCAFile": client_ca } },
        "rotateCertificates": true,
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": ["none"],
        "resolvConf": "",
        "containerRuntimeEndpoint": "npipe://./pipe/containerd-containerd",
    });
    merge(&mut config, required);
    config.sort_all_objects();
    config
}
