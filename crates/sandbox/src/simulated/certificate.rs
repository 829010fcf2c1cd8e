//! Asking for a certificate as a kubelet does, and waiting for the answer.

use anyhow::{Context, Result, bail};
use k8s_openapi::ByteString;
use k8s_openapi::api::certificates::v1::{CertificateSigningRequest, CertificateSigningRequestSpec};
use kube::api::ObjectMeta;
use kube::runtime::wait::await_condition;
use kube::{Api, Client};

use super::Kubelet;
use crate::cluster::pki::{self, Identity};

pub(super) enum Purpose {
    Client,
    Serving,
}

pub(super) async fn obtain(kubelet: &Kubelet, client: &Client, purpose: Purpose) -> Result<Identity> {
    let node = &kubelet.options;
    let (signer, usage, names) = match purpose {
        Purpose::Client => ("kube-apiserver-client-kubelet", "client auth", Vec::new()),
        Purpose::Serving => {
            ("kubelet-serving", "server auth", vec![node.name.clone(), node.address.to_string()])
        }
    };
    let key = pki::new_key()?;
    let subject = pki::subject(&format!("system:node:{}", node.name), Some("system:nodes"), names)?;
    let pem =
        subject.serialize_request(&key).and_then(|request| request.pem()).context("cannot sign a request")?;
    // With the name chosen here, a retry cannot file the request twice.
    let name = format!("csr-{}", hex::encode(rand::random::<[u8; 8]>()));
    let request = CertificateSigningRequest {
        metadata: ObjectMeta { name: Some(name.clone()), ..Default::default() },
        spec: CertificateSigningRequestSpec {
            request: ByteString(pem.into_bytes()),
            signer_name: format!("kubernetes.io/{signer}"),
            usages: Some(vec!["digital signature".to_owned(), usage.to_owned()]),
            ..Default::default()
        },
        status: None,
    };

    let api = Api::all(client.clone());
    let answered = kubelet.retry(|| submit(&api, &name, &request)).await;
    match answered.status.and_then(|status| status.certificate) {
        Some(ByteString(pem)) => {
            Ok(Identity { certificate: String::from_utf8_lossy(&pem).into_owned(), key: key.serialize_pem() })
        }
        None => bail!("the request {name} was denied, or could not be signed"),
    }
}

async fn submit(
    api: &Api<CertificateSigningRequest>,
    name: &str,
    request: &CertificateSigningRequest,
) -> Result<CertificateSigningRequest> {
    match api.create(&Default::default(), request).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => {}
        created => drop(created.with_context(|| format!("cannot create the request {name}"))?),
    }
    let settled = |request: Option<&CertificateSigningRequest>| request.is_none_or(is_answered);
    let answered = await_condition(api.clone(), name, settled).await;
    answered
        .with_context(|| format!("cannot watch the request {name}"))?
        .with_context(|| format!("the request {name} is gone"))
}

fn is_answered(request: &CertificateSigningRequest) -> bool {
    request.status.as_ref().is_some_and(|status| {
        let mut conditions = status.conditions.iter().flatten();
        status.certificate.is_some()
            || conditions.any(|each| matches!(each.type_.as_str(), "Denied" | "Failed"))
    })
}
