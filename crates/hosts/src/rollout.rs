//! Says which rollout a profile is in.

use boatswain_api::{HostProfile, HostProfileSpec, TaintEffect, names};
use kube::ResourceExt;
use serde_json::json;

use crate::{cluster::Cluster, openshift, target::short_digest};

/// Stands for all that a profile and the cluster put on hosts. A halt binds while this stays the same.
pub(crate) fn of(
    profile: &HostProfile,
    cluster: Option<&Cluster>,
    openshift: Option<&openshift::Settings>,
) -> String {
    let mut on_hosts = HostProfileSpec { labels: Default::default(), ..profile.spec.clone() };
    on_hosts.taints.retain(|taint| taint.effect == TaintEffect::NoExecute);
    let (kubelet, ca) = cluster.map(|cluster| (&cluster.kubelet, &cluster.ca)).unzip();
    // Without the token and the kubelet's client CA, which reach a host outside any rollout.
    let openshift = openshift.map(|it| {
        json!([
            it.server,
            it.ca,
            it.cluster_dns,
            it.vxlan_port,
            it.cloud_provider,
            it.cloud_config,
            it.credential_providers
        ])
    });
    let mut inputs =
        json!([on_hosts, kubelet, ca, openshift, profile.annotations().get(names::RETRY_ANNOTATION)]);
    inputs.sort_all_objects();
    short_digest(&inputs.to_string())
}
