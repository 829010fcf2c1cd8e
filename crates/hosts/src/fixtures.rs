//! Values that the unit tests share.

use boatswain_api::{Arch, HostIdentity, HostProfileSpec, Os};
use serde_json::{Value, json};

use crate::{cluster::Cluster, configs::merge, probe::Probe};

pub(crate) fn profile(extra: Value) -> HostProfileSpec {
    let mut spec = json!({"kit": {"artifacts": []}});
    merge(&mut spec, extra);
    serde_json::from_value(spec).unwrap()
}

pub(crate) fn cluster() -> Cluster {
    let kubelet = json!({"clusterDNS": ["10.96.0.10"], "maxPods": 110, "resolvConf": "/run/systemd/resolve/resolv.conf"});
    Cluster {
        server: "https://api.example:6443".into(),
        ca: "CA".into(),
        kubelet: kubelet.as_object().unwrap().clone(),
    }
}

pub(crate) fn identity() -> HostIdentity {
    HostIdentity {
        node_name: "web-1".into(),
        node_ip: "10.0.0.7".into(),
        machine_id: "m1".into(),
        os: Os::Linux,
        arch: Arch::Amd64,
        flavour: Default::default(),
        alt_names: Vec::new(),
    }
}

pub(crate) fn fresh_machine() -> Probe {
    Probe {
        os: Os::Linux,
        arch: Arch::Amd64,
        hostname: "Web-1".into(),
        machine_id: "m1".into(),
        local_address: "10.0.0.7".into(),
        clock_offset: Default::default(),
        swap_enabled: false,
        uses_resolved: false,
        programs: Default::default(),
        kubelet_sign: None,
        files: Default::default(),
        services: Default::default(),
        client_certificate: None,
        token_id: None,
        ledger: Default::default(),
        windows: Default::default(),
    }
}
