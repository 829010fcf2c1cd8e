//! The objects that `kubeadm init` leaves in a cluster for nodes to join by.

use std::fmt::Debug;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::api::rbac::v1::{ClusterRoleBinding, Role, RoleBinding};
use kube::{Api, Client};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::pki::Endpoint;
use crate::network;

/// The group of kubeadm's bootstrap tokens, whose client certificate requests the cluster approves itself.
pub const KUBEADM_BOOTSTRAP_GROUP: &str = "system:bootstrappers:kubeadm:default-node-token";
const NODES: &str = "system:nodes";
const RBAC: &str = "rbac.authorization.k8s.io";

/// `endpoint` is the API server as the hosts reach it.
pub(crate) async fn install(client: &Client, endpoint: &Endpoint, lease_seconds: u32) -> Result<()> {
    let requests = "system:certificates.k8s.io:certificatesigningrequests";
    for (name, role, group) in [
        ("kubelet-bootstrap", "system:node-bootstrapper".to_owned(), KUBEADM_BOOTSTRAP_GROUP),
        ("node-autoapprove-bootstrap", format!("{requests}:nodeclient"), KUBEADM_BOOTSTRAP_GROUP),
        ("node-autoapprove-certificate-rotation", format!("{requests}:selfnodeclient"), NODES),
    ] {
        let binding = binding(&format!("kubeadm:{name}"), "ClusterRole", &role, &[("Group", group)]);
        create(Api::<ClusterRoleBinding>::all(client.clone()), binding).await?;
    }

    let cluster_info = json!({ "apiVersion": "v1", "kind": "Config", "clusters": [{ "name": "", "cluster": endpoint.cluster() }] });
    let published = [
        Published {
            namespace: "kube-public",
            name: "cluster-info",
            data: json!({ "kubeconfig": serde_saphyr::to_string(&cluster_info)? }),
            role: "kubeadm:bootstrap-signer-clusterinfo",
            readers: &[("User", "system:anonymous")],
        },
        Published {
            namespace: "kube-system",
            name: "kubelet-config",
            data: json!({ "kubelet": kubelet_config(lease_seconds) }),
            role: "kubeadm:kubelet-config",
            readers: &[("Group", NODES), ("Group", KUBEADM_BOOTSTRAP_GROUP)],
        },
    ];
    for config_map in published {
        config_map.create(client).await?;
    }
    Ok(())
}

/// Creates a bootstrap token in `group`, and returns it as `ID.SECRET`.
pub(crate) async fn create_token(client: &Client, group: &str) -> Result<String> {
    let (id, secret) = (hex::encode(rand::random::<[u8; 3]>()), hex::encode(rand::random::<[u8; 8]>()));
    let token = json!({
        "metadata": { "name": format!("bootstrap-token-{id}") },
        "type": "bootstrap.kubernetes.io/token",
        "stringData": {
            "token-id": id,
            "token-secret": secret,
            "usage-bootstrap-authentication": "true",
            "auth-extra-groups": group,
        },
    });
    create(Api::<Secret>::namespaced(client.clone(), "kube-system"), token).await?;
    Ok(format!("{id}.{secret}"))
}

pub(crate) fn kubelet_config(lease_seconds: u32) -> String {
    let defaults = include_str!("kubelet-config.yaml");
    format!("{defaults}clusterDNS:\n- {}\nnodeLeaseDurationSeconds: {lease_seconds}\n", network::DNS_SERVICE)
}

/// A ConfigMap, and who may read it.
struct Published {
    namespace: &'static str,
    name: &'static str,
    data: Value,
    role: &'static str,
    readers: &'static [(&'static str, &'static str)],
}

impl Published {
    async fn create(self, client: &Client) -> Result<()> {
        let Self { namespace, name, data, role, readers } = self;
        let config_map = json!({ "metadata": { "name": name }, "data": data });
        create(Api::<ConfigMap>::namespaced(client.clone(), namespace), config_map).await?;
        let rule = json!({ "apiGroups": [""], "resources": ["configmaps"], "resourceNames": [name], "verbs": ["get"] });
        let reader = json!({ "metadata": { "name": role }, "rules": [rule] });
        create(Api::<Role>::namespaced(client.clone(), namespace), reader).await?;
        create(
            Api::<RoleBinding>::namespaced(client.clone(), namespace),
            binding(role, "Role", role, readers),
        )
        .await
    }
}

fn binding(name: &str, role_kind: &str, role: &str, subjects: &[(&str, &str)]) -> Value {
    let subjects: Vec<_> =
        subjects.iter().map(|(kind, name)| json!({ "apiGroup": RBAC, "kind": kind, "name": name })).collect();
    json!({
        "metadata": { "name": name },
        "roleRef": { "apiGroup": RBAC, "kind": role_kind, "name": role },
        "subjects": subjects,
    })
}

async fn create<K>(api: Api<K>, object: Value) -> Result<()>
where
    K: kube::Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned,
{
    let object: K = serde_json::from_value(object)?;
    let name = object.meta().name.as_deref().unwrap_or_default();
    let created = api.create(&Default::default(), &object).await;
    created.map(drop).with_context(|| format!("cannot create the {} {name}", K::kind(&())))
}
