//! Keys, certificates and the kubeconfigs that carry them.

use std::path::Path;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, ExtendedKeyUsagePurpose,
    IsCa, KeyPair, KeyUsagePurpose,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::util;

/// A certificate and its key, in PEM.
#[derive(Clone)]
pub(crate) struct Identity {
    pub certificate: String,
    pub key: String,
}

impl Identity {
    pub(crate) fn save(&self, dir: &Path, name: &str) -> Result<()> {
        util::write(&dir.join(format!("{name}.crt")), &self.certificate)?;
        util::write(&dir.join(format!("{name}.key")), &self.key)
    }

    /// The `user` of a kubeconfig.
    pub(crate) fn user(&self) -> Value {
        json!({
            "client-certificate-data": STANDARD.encode(&self.certificate),
            "client-key-data": STANDARD.encode(&self.key),
        })
    }
}

/// P-256, as a kubelet uses.
pub(crate) fn new_key() -> Result<KeyPair> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).context("cannot generate a key")
}

/// The subject and alternative names of a certificate or a request for one.
pub(crate) fn subject(
    name: &str,
    group: Option<&str>,
    alternative_names: Vec<String>,
) -> Result<CertificateParams> {
    let mut params = CertificateParams::new(alternative_names)
        .with_context(|| format!("cannot put the names of {name} in a certificate"))?;
    params.distinguished_name = DistinguishedName::new();
    if let Some(group) = group {
        params.distinguished_name.push(DnType::OrganizationName, group);
    }
    params.distinguished_name.push(DnType::CommonName, name);
    Ok(params)
}

pub(crate) struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub(crate) fn new(name: &str) -> Result<Self> {
        let mut params = subject(name, None, Vec::new())?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyCertSign];
        let issuer = CertifiedIssuer::self_signed(params, new_key()?);
        issuer.map(Self).with_context(|| format!("cannot create the certificate authority {name}"))
    }

    pub(crate) fn identity(&self) -> Identity {
        Identity { certificate: self.0.pem(), key: self.0.key().serialize_pem() }
    }

    pub(crate) fn client(&self, name: &str, group: Option<&str>) -> Result<Identity> {
        self.issue(subject(name, group, Vec::new())?, ExtendedKeyUsagePurpose::ClientAuth)
    }

    pub(crate) fn server(&self, name: &str, alternative_names: Vec<String>) -> Result<Identity> {
        self.issue(subject(name, None, alternative_names)?, ExtendedKeyUsagePurpose::ServerAuth)
    }

    fn issue(&self, mut params: CertificateParams, purpose: ExtendedKeyUsagePurpose) -> Result<Identity> {
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![purpose];
        let key = new_key()?;
        let certificate = params.signed_by(&key, &self.0).context("cannot sign a certificate")?;
        Ok(Identity { certificate: certificate.pem(), key: key.serialize_pem() })
    }
}

/// Where an API server is, and the authority that vouches for it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Endpoint {
    pub url: String,
    pub authority: String,
}

impl Endpoint {
    /// The `cluster` of a kubeconfig.
    pub(crate) fn cluster(&self) -> Value {
        json!({ "server": self.url, "certificate-authority-data": STANDARD.encode(&self.authority) })
    }

    pub(crate) fn kubeconfig(&self, user: Value) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{ "name": "sandbox", "cluster": self.cluster() }],
            "users": [{ "name": "sandbox", "user": user }],
            "contexts": [{ "name": "sandbox", "context": { "cluster": "sandbox", "user": "sandbox" } }],
            "current-context": "sandbox",
        })
    }

    pub(crate) async fn client(&self, user: Value) -> Result<kube::Client> {
        let failure = || format!("cannot make a client for {}", self.url);
        let kubeconfig = serde_json::from_value(self.kubeconfig(user)).with_context(failure)?;
        let config = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await;
        let mut config = config.with_context(failure)?;
        // A proxy from the environment could not reach this machine's loopback.
        config.proxy_url = None;
        kube::Client::try_from(config).with_context(failure)
    }
}
