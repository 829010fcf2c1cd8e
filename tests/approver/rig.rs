//! Filing CSRs as anyone, and waiting for the approver's verdicts.

use boatswain_api::names::{BOOTSTRAP_GROUP, REFUSED_ANNOTATION};
use boatswain_testkit::eventually;
use k8s_openapi::{ByteString, api::certificates::v1::CertificateSigningRequest as Csr};
use kube::{
    Api, Config, ResourceExt,
    config::{KubeConfigOptions, Kubeconfig},
};
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use serde_json::json;

use crate::world::{World, holds};

pub const APPROVER: &str = "--components=approver";
pub const CLIENT: &str = "kubernetes.io/kube-apiserver-client-kubelet";
pub const SERVING: &str = "kubernetes.io/kubelet-serving";
const CSRS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
pub const ADDRESS: &str = "127.0.0.11";

/// Someone who files CSRs, mostly by impersonation.
pub struct Requester(pub Api<Csr>);

impl Requester {
    pub async fn new(world: &World, user: String, group: &str) -> Self {
        let kubeconfig = Kubeconfig::read_from(world.sandbox.kubeconfig()).unwrap();
        let mut config =
            Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap();
        config.auth_info.impersonate = Some(user);
        config.auth_info.impersonate_groups = Some(vec![group.to_owned()]);
        Self(Api::all(config.try_into().unwrap()))
    }

    pub async fn token(world: &World, id: &str) -> Self {
        Self::new(world, format!("system:bootstrap:{id}"), BOOTSTRAP_GROUP).await
    }

    pub async fn node(world: &World, name: &str) -> Self {
        Self::new(world, format!("system:node:{name}"), "system:nodes").await
    }

    /// Authenticates for real, so the API server supplies the user and the groups.
    pub async fn bearing(world: &World, token: &str) -> Self {
        let mut kubeconfig = json!(Kubeconfig::read_from(world.sandbox.kubeconfig()).unwrap());
        kubeconfig["users"][0]["user"] = json!({ "token": token });
        let kubeconfig = serde_json::from_value(kubeconfig).unwrap();
        let config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap();
        Self(Api::all(config.try_into().unwrap()))
    }

    pub async fn try_file(&self, name: &str, signer: &str, pem: String) -> kube::Result<Csr> {
        let purpose = if signer == SERVING { "server auth" } else { "client auth" };
        let request = ByteString(pem.into_bytes());
        let spec =
            json!({ "signerName": signer, "request": request, "usages": ["digital signature", purpose] });
        let csr = serde_json::from_value(json!({ "metadata": { "name": name }, "spec": spec })).unwrap();
        self.0.create(&Default::default(), &csr).await
    }

    pub async fn file(&self, name: &str, signer: &str, request: CertificateParams) {
        self.try_file(name, signer, signed(&request)).await.unwrap();
    }
}

pub fn request(node: &str, alt_names: &[&str]) -> CertificateParams {
    let mut request =
        CertificateParams::new(alt_names.iter().map(|name| name.to_string()).collect::<Vec<_>>()).unwrap();
    request.distinguished_name = DistinguishedName::new();
    request.distinguished_name.push(DnType::OrganizationName, "system:nodes");
    request.distinguished_name.push(DnType::CommonName, format!("system:node:{node}"));
    request
}

pub fn signed(request: &CertificateParams) -> String {
    request.serialize_request(&KeyPair::generate().unwrap()).unwrap().pem().unwrap()
}

async fn stored(world: &World, name: &str) -> Csr {
    Api::all(world.client.clone()).get(name).await.unwrap()
}

pub async fn issued_by_our_approval(world: &World, name: &str) -> Csr {
    eventually(&format!("{name} to be issued"), async || {
        let csr = stored(world, name).await;
        let status = json!(csr.status);
        let ours = status["conditions"][0]["message"].as_str().is_some_and(|text| text.contains("boatswain"));
        holds(ours && status["certificate"].is_string(), status).map(|()| csr)
    })
    .await
}

/// Waits until the CSR bears `reason`, and checks that it is pending and that `why` says the same.
pub async fn refused(world: &World, name: &str, reason: &str) {
    let csr = eventually(&format!("{name} to bear {reason}"), async || {
        let csr = stored(world, name).await;
        let note = csr.annotations().get(REFUSED_ANNOTATION).cloned();
        holds(note.as_ref().is_some_and(|note| note.starts_with(reason)), (note, &csr.status)).map(|()| csr)
    })
    .await;
    assert_eq!(csr.status.unwrap_or_default().conditions, None, "{name} is not pending");
    assert_eq!(world.reasons(&format!("csr/{name}")).await, [reason], "{name}");
}

/// The controller's writes, with the path that all CSRs share left out.
pub fn writes(world: &World) -> Vec<String> {
    world.proxy.writes().iter().map(|write| write.path.trim_start_matches(CSRS).to_owned()).collect()
}
