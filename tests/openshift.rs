//! Makes a sandbox look like OpenShift, as far as a Windows node can tell. No operator of OpenShift's runs.

use base64::{Engine, engine::general_purpose::STANDARD};
use boatswain_api::windows;
use boatswain_testkit::eventually;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, config::Kubeconfig};
use serde_json::{Value, json};

use crate::{
    objects::{crd, merged},
    world::World,
};

const TOKEN_NAMESPACE: &str = "openshift-machine-config-operator";
const TOKEN_SECRET: &str = "node-bootstrapper-token";
const BOOTSTRAPPER: &str = "node-bootstrapper";
const MACHINE_CONFIGURATION: &str = "machineconfiguration.openshift.io";
const KUBELET_UNIT: &str =
    "[Service]\nExecStart=/usr/bin/kubelet \\\n  --cloud-provider= \\\n  \\\n  --v=2\n";

/// Adds what OpenShift has on the platform `None`, with the hybrid overlay on, and takes away kubeadm's
/// `cluster-info`, which OpenShift lacks.
pub async fn make_openshift(world: &World) {
    let (server, ca) = published_endpoint(world).await;
    let services = world.kubectl(&["get", "servicecidr", "kubernetes", "-o", "json"]).await.json();
    let overlay = json!({ "hybridClusterNetwork": [{ "cidr": "10.200.0.0/14", "hostPrefix": 23 }] });
    let network = json!({
        "serviceNetwork": services["spec"]["cidrs"],
        "defaultNetwork": { "type": "OVNKubernetes", "ovnKubernetesConfig": { "hybridOverlayConfig": overlay } },
    });
    let ignition = json!({
        "ignition": { "version": "3.5.0" },
        "systemd": { "units": [{ "name": "kubelet.service", "contents": KUBELET_UNIT }] },
    });
    let infrastructure = json!({ "apiServerInternalURI": server, "platformStatus": { "type": "None" } });
    let custom = [
        ("config.openshift.io", "Infrastructure", "cluster", json!({ "status": infrastructure })),
        ("operator.openshift.io", "Network", "cluster", json!({ "spec": network })),
        (
            MACHINE_CONFIGURATION,
            "ControllerConfig",
            "machine-config-controller",
            json!({ "spec": { "kubeAPIServerServingCAData": ca } }),
        ),
        (
            MACHINE_CONFIGURATION,
            "MachineConfig",
            "rendered-worker-1a",
            json!({ "spec": { "config": ignition } }),
        ),
    ];

    let definitions = custom.iter().map(|(group, kind, ..)| definition(group, kind));
    world.apply_all(definitions.chain(built_in_objects())).await;
    world.kubectl(&["wait", "--for=condition=Established", "crd", "--all"]).await.ok();
    let objects = custom.map(|(group, kind, name, body)| object(&format!("{group}/v1"), kind, name, body));
    world.apply_all(objects).await;
    world.kubectl(&["-n", "kube-public", "delete", "configmap", "cluster-info"]).await.ok();
    shared_token(world).await;
}

/// The token that authenticates as [`windows::BOOTSTRAP_USER`], once the controller manager has made it.
pub async fn shared_token(world: &World) -> String {
    let secrets = Api::<Secret>::namespaced(world.client.clone(), TOKEN_NAMESPACE);
    eventually("the shared bootstrap token", async || {
        let token = secrets.get(TOKEN_SECRET).await.unwrap().data.unwrap_or_default().remove("token");
        token.map(|token| String::from_utf8(token.0).unwrap()).ok_or_else(|| "it is empty".to_owned())
    })
    .await
}

/// Does what OVN-Kubernetes does for a new Windows Node, as soon as that exists.
pub async fn allot_overlay_subnet(world: &World, node_name: &str, cidr: &str) {
    let annotation = format!("k8s.ovn.org/hybrid-overlay-node-subnet={cidr}");
    eventually(&format!("Node/{node_name} to take its subnet"), async || {
        world.kubectl(&["annotate", "--overwrite", "node", node_name, &annotation]).await.result()
    })
    .await;
}

/// The API server's URL as hosts reach it, and its CA in base64.
async fn published_endpoint(world: &World) -> (String, String) {
    let info = Api::<ConfigMap>::namespaced(world.client.clone(), "kube-public").get("cluster-info").await;
    let kubeconfig = Kubeconfig::from_yaml(&info.unwrap().data.unwrap()["kubeconfig"]).unwrap();
    let cluster = kubeconfig.clusters[0].cluster.clone().unwrap();
    (cluster.server.unwrap(), cluster.certificate_authority_data.unwrap())
}

fn built_in_objects() -> Vec<Value> {
    let within = |namespace: &str, mut object: Value| {
        object["metadata"]["namespace"] = json!(namespace);
        object
    };
    let binding = |name: &str, role: &str, subject: Value| {
        let role = json!({ "apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role });
        let body = json!({ "roleRef": role, "subjects": [subject] });
        object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", name, body)
    };
    let mut token =
        object("v1", "Secret", TOKEN_SECRET, json!({ "type": "kubernetes.io/service-account-token" }));
    token["metadata"]["annotations"] = json!({ "kubernetes.io/service-account.name": BOOTSTRAPPER });
    let exporter =
        rcgen::generate_simple_self_signed([format!("windows-exporter.{}.svc", windows::NAMESPACE)]).unwrap();
    let exporter = json!({ "type": "kubernetes.io/tls", "data": {
        "tls.crt": STANDARD.encode(exporter.cert.pem()),
        "tls.key": STANDARD.encode(exporter.signing_key.serialize_pem()),
    } });
    vec![
        object("v1", "Namespace", TOKEN_NAMESPACE, json!({})),
        object("v1", "Namespace", windows::NAMESPACE, json!({})),
        within(TOKEN_NAMESPACE, object("v1", "ServiceAccount", BOOTSTRAPPER, json!({}))),
        within(TOKEN_NAMESPACE, token),
        within(windows::NAMESPACE, object("v1", "Secret", "windows-machine-config-operator-tls", exporter)),
        binding(
            "system-bootstrap-node-bootstrapper",
            "system:node-bootstrapper",
            json!({ "kind": "ServiceAccount", "namespace": TOKEN_NAMESPACE, "name": BOOTSTRAPPER }),
        ),
        binding(
            "system:node-proxiers",
            "system:node-proxier",
            json!({ "kind": "Group", "name": "system:nodes" }),
        ),
    ]
}

/// A cluster-scoped kind that holds anything.
fn definition(group: &str, kind: &str) -> Value {
    merged(crd(group, kind), json!({ "spec": { "scope": "Cluster" } }))
}

fn object(api_version: &str, kind: &str, name: &str, mut body: Value) -> Value {
    body["apiVersion"] = json!(api_version);
    body["kind"] = json!(kind);
    body["metadata"] = json!({ "name": name });
    body
}
