//! `boatswain host prepare`.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Context, Result, anyhow, bail};
use boatswain_api::{names, windows};
use boatswain_hosts::Preparation;
use boatswain_machines::WindowsLogin;
use clap::{Args, ValueEnum};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;

use crate::connection::Connection;

#[derive(Args)]
pub struct Prepare {
    /// The machine's operating system
    #[arg(long, value_name = "OS", ignore_case = true)]
    os: System,
    /// The SSH key to let in, public or private [default: the cluster's cloud-private-key Secret]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
}

/// The systems that do not come with SSH switched on.
#[derive(Clone, Copy, ValueEnum)]
enum System {
    Windows,
}

pub async fn run(connection: &Connection, Prepare { os: System::Windows, key }: Prepare) -> Result<ExitCode> {
    let (source, text) = match key {
        Some(path) => (path.display().to_string(), boatswain_manifests::read_text(&path)?),
        None => {
            cluster_key(connection).await.context("cannot take the key from the cluster, so give --key")?
        }
    };
    let preparation = Preparation::for_key(&text)
        .map_err(|problem| anyhow!("cannot use the key in {source}: {problem}"))?;
    io::stdout().write_all(preparation.script.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

/// The same script, for a Windows Machine's user data.
pub fn windows_login(key: &[u8]) -> Result<WindowsLogin, String> {
    let text = boatswain_manifests::decode_text(key).map_err(|_| "it is not text")?;
    let Preparation { public_key, script } = Preparation::for_key(&text)?;
    Ok(WindowsLogin { public_key, script })
}

/// Where the key of the listed Windows hosts is, and its text.
async fn cluster_key(connection: &Connection) -> Result<(String, String)> {
    let client = connection.client().await?;
    for namespace in [windows::NAMESPACE, names::NAMESPACE] {
        let source = format!("Secret/{namespace}/{}", windows::KEY_SECRET);
        let secret = Api::<Secret>::namespaced(client.clone(), namespace).get_opt(windows::KEY_SECRET).await;
        let Some(secret) = secret.with_context(|| format!("cannot read {source}"))? else { continue };
        let data = secret.data.unwrap_or_default();
        let entry = data.get(windows::KEY_ENTRY).or_else(|| data.get(names::SSH_KEY_ENTRY));
        let entry = entry.with_context(|| format!("{source} has no entry {}", windows::KEY_ENTRY))?;
        let text =
            boatswain_manifests::decode_text(&entry.0).with_context(|| format!("cannot read {source}"))?;
        return Ok((source, text));
    }
    bail!("there is no Secret {} in {} or {}", windows::KEY_SECRET, windows::NAMESPACE, names::NAMESPACE)
}
