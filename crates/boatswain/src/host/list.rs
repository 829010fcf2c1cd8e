//! `boatswain host list`, and the summary of a Host that the other verbs print too.

use std::process::ExitCode;

use anyhow::Result;
use boatswain_api::{Blocker, Host, HostPhase};
use clap::Args;
use kube::ResourceExt;
use serde::Serialize;
use serde_json::json;

use super::{all_hosts, is_ready, node_name};
use crate::{
    connection::Connection,
    output::{Output, exit_code, table},
};

#[derive(Args)]
pub struct List {
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub name: String,
    address: String,
    profile: String,
    phase: HostPhase,
    ready: bool,
    pub node: Option<String>,
    pub kubelet_version: Option<String>,
    pub activity: Option<String>,
    pub blockers: Vec<Blocker>,
}

impl Summary {
    pub fn of(host: &Host) -> Self {
        let status = host.status.clone().unwrap_or_default();
        Self {
            name: host.name_any(),
            address: host.spec.address.clone(),
            profile: host.spec.profile.clone(),
            phase: status.phase.unwrap_or(HostPhase::Pending),
            ready: is_ready(host),
            node: node_name(host).map(str::to_owned),
            kubelet_version: status.kubelet_version,
            activity: status.activity,
            blockers: status.blockers,
        }
    }

    fn row(&self) -> [String; 7] {
        let or_dash = |text: &Option<String>| text.clone().unwrap_or_else(|| "-".to_owned());
        let state = match (self.blockers.first(), &self.activity) {
            (Some(blocker), _) => format!("blocked: {}", blocker.reason),
            (None, None) if self.ready => "ready".to_owned(),
            (None, activity) => or_dash(activity),
        };
        let (name, address, profile) = (self.name.clone(), self.address.clone(), self.profile.clone());
        [
            name,
            address,
            self.phase.to_string(),
            or_dash(&self.node),
            or_dash(&self.kubelet_version),
            profile,
            state,
        ]
    }
}

pub async fn run(connection: &Connection, arguments: List) -> Result<ExitCode> {
    let all = all_hosts(&connection.client().await?).await?;
    let hosts: Vec<Summary> = all.parsed.iter().map(Summary::of).collect();
    arguments.output.print(&json!({ "hosts": hosts }), || {
        if hosts.is_empty() && all.malformed.is_empty() {
            eprintln!("There are no Hosts. `boatswain host add USER@ADDRESS --key FILE` adds one.");
            return String::new();
        }
        table(
            ["NAME", "ADDRESS", "PHASE", "NODE", "VERSION", "PROFILE", "STATE"],
            hosts.iter().map(Summary::row),
        )
    })?;
    Ok(exit_code(!all.malformed.is_empty() || hosts.iter().any(|host| !host.blockers.is_empty())))
}
