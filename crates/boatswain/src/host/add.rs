//! `boatswain host add`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result, ensure};
use boatswain_api::{Bastion, Host, HostSpec, dns, names};
use boatswain_hosts::inventory::{Login, checked_host_key, key_secret};
use clap::Args;
use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams, PostParams},
};
use serde_json::json;

use super::{
    all_hosts,
    default_profile::{self, ProfileOffer},
    follow::{Goal, Waiting, follow},
};
use crate::connection::Connection;

#[derive(Args)]
pub struct Add {
    /// Where to log in: as root, as a user who may use sudo without a password, or on Windows as an
    /// administrator, who may be DOMAIN\USER or USER@DOMAIN
    #[arg(required = true, value_name = "USER@ADDRESS[:PORT]")]
    logins: Vec<Login>,
    /// The SSH private key, which is stored in a Secret in boatswain-system
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// The Host's name [default: its address]
    #[arg(long, value_parser = object_name)]
    name: Option<String>,
    /// The HostProfile to run; `windows` is the usual one for Windows [default: default]
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    profile: Option<String>,
    /// The machine's public host key or SHA256: fingerprint [default: trust it at first contact]
    #[arg(long, value_name = "KEY", value_parser = checked_host_key)]
    host_key: Option<String>,
    /// Connect through this machine, with the same key
    #[arg(long, value_name = "USER@ADDRESS[:PORT]")]
    bastion: Option<Login>,
    /// The Node's name [default: the machine's host name]
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    node_name: Option<String>,
    /// The Node's address [default: the one that SSH reaches]
    #[arg(long, value_name = "IP")]
    node_ip: Option<std::net::IpAddr>,
    #[command(flatten)]
    offer: ProfileOffer,
    #[command(flatten)]
    waiting: Waiting,
}

pub async fn run(connection: &Connection, arguments: Add) -> Result<ExitCode> {
    let for_one =
        [&arguments.name, &arguments.host_key, &arguments.node_name].iter().any(|flag| flag.is_some());
    ensure!(
        arguments.logins.len() == 1 || !(for_one || arguments.node_ip.is_some()),
        "--name, --host-key, --node-name and --node-ip describe one machine, but several were given"
    );
    let secret = key_secret(&arguments.key)?;
    let wanted = arguments.hosts(&secret.name_any())?;
    let client = connection.client().await?;
    let existing = all_hosts(&client).await?;
    wanted.iter().try_for_each(|host| existing.ensure_parses(&host.name_any()))?;
    let known = |host: &Host| existing.parsed.iter().find(|known| known.name_any() == host.name_any());
    for (host, known) in wanted.iter().filter_map(|host| Some((host, known(host)?))) {
        let (name, HostSpec { address, port, .. }) = (host.name_any(), &known.spec);
        ensure!(
            (address, *port) == (&host.spec.address, host.spec.port),
            "Host {name} exists, at {address} port {port}; give another --name, or if that machine has \
             moved, say so with `kubectl edit host {name}`"
        );
        ensure!(
            known.metadata.deletion_timestamp.is_none(),
            "Host {name} is being removed; see `boatswain why host/{name}`"
        );
    }
    if arguments.profile.is_some() || wanted.iter().any(|host| known(host).is_none()) {
        let profile = arguments.profile.as_deref().unwrap_or(names::DEFAULT_PROFILE);
        default_profile::ensure(&client, profile, &arguments.offer).await?;
    }
    match Api::<Secret>::namespaced(client.clone(), names::NAMESPACE)
        .create(&PostParams::default(), &secret)
        .await
    {
        Err(kube::Error::Api(status)) if status.is_already_exists() => {}
        created => drop(created.context("cannot store the key; has `boatswain install` been run?")?),
    }

    let api = Api::<Host>::all(client.clone());
    let mut stored = Vec::new();
    for host in &wanted {
        let name = host.name_any();
        let outcome = if known(host).is_some() {
            api.patch(&name, &PatchParams::default(), &Patch::Merge(arguments.update(host))).await
        } else {
            api.create(&PostParams::default(), host).await
        };
        stored.push(outcome.with_context(|| format!("cannot store Host {name}"))?);
    }
    follow(client, stored, Goal::Ready, &arguments.waiting).await
}

/// Checks for a DNS subdomain, as the API server would only after the key is stored.
fn object_name(name: &str) -> Result<String> {
    ensure!(
        dns::is_subdomain(name),
        "expected at most 253 lower-case letters, digits, dots and dashes, with a letter or digit at each \
         end and beside each dot"
    );
    Ok(name.to_owned())
}

impl Add {
    /// One Host for each login. A login that is given twice counts once.
    fn hosts(&self, key_secret: &str) -> Result<Vec<Host>> {
        let mut hosts: Vec<Host> = Vec::new();
        for host in self.logins.iter().map(|login| self.host(login, key_secret)) {
            let name = host.name_any();
            object_name(&name).with_context(|| format!("{name} cannot name a Host, so give --name"))?;
            match hosts.iter().find(|earlier| earlier.name_any() == name) {
                Some(earlier) => ensure!(
                    earlier.spec == host.spec,
                    "two logins would both be Host {name}; give one, or add each with its own --name"
                ),
                None => hosts.push(host),
            }
        }
        Ok(hosts)
    }

    fn host(&self, login: &Login, key_secret: &str) -> Host {
        let defaults = HostSpec::new(&login.address, &login.user, key_secret);
        let bastion = self.bastion.as_ref().map(|bastion| Bastion {
            address: bastion.address.clone(),
            port: bastion.port.into(),
            user: Some(bastion.user.clone()),
            key_secret: None,
            host_key: None,
        });
        let spec = HostSpec {
            port: login.port.into(),
            host_key: self.host_key.clone(),
            bastion,
            profile: self.profile.clone().unwrap_or_else(|| defaults.profile.clone()),
            node_name: self.node_name.clone(),
            node_ip: self.node_ip.map(|address| address.to_string()),
            ..defaults
        };
        Host::new(&self.name.clone().unwrap_or_else(|| login.host_name()), spec)
    }

    /// Changes only what the command line gave, and has the machine looked at again now.
    fn update(&self, host: &Host) -> serde_json::Value {
        let mut spec = json!(host.spec);
        if let Some(spec) = spec.as_object_mut() {
            spec.retain(|field, _| {
                !field.ends_with("Seconds") && (field != "profile" || self.profile.is_some())
            });
        }
        json!({ "metadata": { "annotations": { names::RETRY_ANNOTATION: jiff::Timestamp::now() } }, "spec": spec })
    }
}
