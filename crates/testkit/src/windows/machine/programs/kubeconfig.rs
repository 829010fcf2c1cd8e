//! Kubeconfigs with Windows' paths in them, and the certificate files that they point to.

use std::fs;
use std::os::unix::fs::symlink;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kube::{Client, Config};
use serde_json::{Value, json};

use super::read_yaml;
use crate::windows::machine::drive::{Drive, read_as_go};

/// A kubeconfig's current context.
pub(crate) struct Access {
    pub cluster: Value,
    pub user: Value,
}

impl Access {
    pub(crate) fn read(path: &str) -> Result<Self> {
        let config = read_yaml(path)?;
        let entry = |kind: &str, name: &Value| {
            let mut entries = config[format!("{kind}s")].as_array().into_iter().flatten();
            let found = entries.find(|entry| entry["name"] == *name).map(|entry| entry[kind].clone());
            found.with_context(|| format!("{path} has no {kind} named {name}"))
        };
        let context = entry("context", &config["current-context"])?;
        Ok(Self { cluster: entry("cluster", &context["cluster"])?, user: entry("user", &context["user"])? })
    }

    /// The access of one whose certificate and key are both in the file at `pem`.
    pub(crate) fn with_certificate(cluster: Value, pem: &str) -> Self {
        Self { cluster, user: json!({ "client-certificate": pem, "client-key": pem }) }
    }

    pub(crate) fn document(&self) -> Value {
        let context = json!({ "cluster": "default-cluster", "user": "default-auth" });
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{ "name": "default-cluster", "cluster": self.cluster }],
            "users": [{ "name": "default-auth", "user": self.user }],
            "contexts": [{ "name": "default-context", "context": context }],
            "current-context": "default-context",
        })
    }

    pub(crate) async fn client(&self) -> Result<Client> {
        let (mut cluster, mut user) = (self.cluster.clone(), self.user.clone());
        embed(&mut cluster, "certificate-authority")?;
        embed(&mut user, "client-certificate")?;
        embed(&mut user, "client-key")?;
        if let Some(Value::String(path)) = user.as_object_mut().and_then(|user| user.remove("tokenFile")) {
            user["token"] = json!(read_as_go(&path)?.trim());
        }
        let document = serde_json::from_value(Self { cluster, user }.document())?;
        let mut config = Config::from_custom_kubeconfig(document, &Default::default()).await?;
        // A service's proxy settings name no real proxy.
        config.proxy_url = None;
        Ok(Client::try_from(config)?)
    }
}

fn embed(section: &mut Value, field: &str) -> Result<()> {
    if let Some(Value::String(path)) = section.as_object_mut().and_then(|section| section.remove(field)) {
        section[format!("{field}-data")] = json!(STANDARD.encode(read_as_go(&path)?));
    }
    Ok(())
}

/// The link to the newest of a store's certificates.
pub(crate) fn current_certificate(folder: &str, store: &str) -> String {
    format!(r"{}\{store}-current.pem", folder.trim_end_matches(['\\', '/']))
}

/// Keeps a certificate as Kubernetes' programs do: in a dated file, with a link to it.
pub(crate) fn store_certificate(drive: &Drive, folder: &str, store: &str, pem: &str) -> Result<()> {
    let dated = format!("{store}-{}.pem", jiff::Timestamp::now().strftime("%Y-%m-%d-%H-%M-%S"));
    drive.write(&format!(r"{folder}\{dated}"), pem)?;
    let link = drive.locate(&current_certificate(folder, store))?;
    let _ = fs::remove_file(&link);
    Ok(symlink(dated, link)?)
}
