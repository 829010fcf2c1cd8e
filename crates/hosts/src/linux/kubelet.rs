//! The kubelet's configuration and its systemd unit.

use boatswain_api::HostIdentity;
use serde_json::{Value, json};

use super::layout::{CLUSTER_CA, KUBELET, KUBELET_CONFIG, NodeSettings, PROXY_ENV};
use crate::configs::merge;

const RESOLVED_CONF: &str = "/run/systemd/resolve/resolv.conf";

pub(super) const UNIT: &str = "\
[Unit]
Description=Kubernetes node agent, managed by boatswain
Wants=containerd.service network-online.target
After=containerd.service network-online.target
StartLimitIntervalSec=0

[Service]
Restart=always
RestartSec=2

[Install]
WantedBy=multi-user.target
";

/// The command line is in a drop-in, so that it outranks the one that a kubeadm package may have left.
pub(super) fn drop_in(identity: &HostIdentity) -> String {
    let HostIdentity { node_name, node_ip, .. } = identity;
    format!(
        "[Service]\n\
         EnvironmentFile=-{PROXY_ENV}\n\
         EnvironmentFile=-/var/lib/boatswain/registration.env\n\
         ExecStart=\n\
         ExecStart={KUBELET} --config={KUBELET_CONFIG} --kubeconfig=/etc/kubernetes/kubelet.conf \
         --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf \
         --hostname-override={node_name} --node-ip={node_ip} $REGISTRATION\n"
    )
}

/// Defaults, then the cluster's settings, then what suits this host, then the profile's, then what a
/// join cannot do without.
pub(super) fn config(settings: &NodeSettings<'_>) -> Value {
    let mut config = json!({ "cgroupDriver": "systemd", "clusterDomain": "cluster.local" });
    merge(&mut config, Value::Object(settings.cluster.kubelet.clone()));

    // The cluster's value describes the machine on which it was created.
    let generic = config.get("resolvConf").is_none_or(|path| path == RESOLVED_CONF);
    if generic {
        merge(&mut config, json!({ "resolvConf": settings.probe.uses_resolved.then_some(RESOLVED_CONF) }));
    }
    let runtime = "unix:///run/containerd/containerd.sock";
    merge(&mut config, json!({ "containerRuntimeEndpoint": runtime, "serverTLSBootstrap": true }));

    merge(&mut config, Value::Object(settings.profile.kubelet.clone()));
    let required = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": { "x509": { "clientCAFile": CLUSTER_CA } },
        "rotateCertificates": true,
    });
    merge(&mut config, required);
    config.sort_all_objects();
    config
}
