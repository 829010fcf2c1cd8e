//! The parts of a node's configuration that are the same on every operating system.

use boatswain_api::{HostProfileSpec, Mirror, Proxy};
use serde_json::{Value, json};

use crate::{cluster::Cluster, profile::Invalid};

/// Merges objects key by key; `null` removes a key, and anything else replaces it.
pub(crate) fn merge(base: &mut Value, overlay: Value) {
    let Value::Object(overlay) = overlay else {
        *base = overlay;
        return;
    };
    if !base.is_object() {
        *base = json!({});
    }
    let Some(base) = base.as_object_mut() else { return };
    for (key, value) in overlay {
        if value.is_null() {
            base.remove(&key);
        } else {
            merge(base.entry(key).or_insert(Value::Null), value);
        }
    }
}

/// Such a Node would be Ready, so no rollout would halt, and yet its pods could not find a Service.
pub(crate) fn require_cluster_dns(kubelet_config: &Value) -> Result<(), Invalid> {
    let problem =
        "is not set, and neither is it in kube-system/kubelet-config; give the DNS Service's address, or []";
    kubelet_config.get("clusterDNS").map(drop).ok_or_else(|| Invalid::new("kubelet.clusterDNS", problem))
}

pub(crate) fn containerd_toml(mut defaults: Value, profile: &HostProfileSpec) -> Result<String, Invalid> {
    merge(&mut defaults, Value::Object(profile.containerd.clone()));
    defaults.sort_all_objects();
    toml::to_string(&defaults)
        .map_err(|error| Invalid::new("containerd", format!("cannot be written as TOML: {error}")))
}

pub(crate) fn mirror_hosts(mirror: &Mirror) -> String {
    let entry =
        |endpoint: &String| format!("[host.\"{endpoint}\"]\ncapabilities = [\"pull\", \"resolve\"]\n");
    mirror.endpoints.iter().map(entry).collect()
}

/// Each as `NAME=value`.
pub(crate) fn proxy_variables(proxy: &Proxy, cluster: &Cluster) -> Vec<String> {
    let always = ["localhost", "127.0.0.1", "::1", cluster.server_host()];
    let direct: Vec<&str> = always.into_iter().chain(proxy.no_proxy.iter().map(String::as_str)).collect();
    let settings = [
        ("HTTP_PROXY", &proxy.http_proxy),
        ("HTTPS_PROXY", &proxy.https_proxy),
        ("NO_PROXY", &Some(direct.join(","))),
    ];
    settings.iter().filter_map(|(name, value)| Some(format!("{name}={}", value.as_ref()?))).collect()
}
