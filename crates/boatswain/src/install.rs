//! `boatswain install` and `uninstall`.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use boatswain_api::machines;
use boatswain_install::{Change, Installation, Outcome, Removal};
use clap::Args;
use serde_json::json;

use crate::{
    components::{Components, namespace},
    connection::Connection,
    output::Output,
};

#[derive(Args)]
pub struct Install {
    #[command(flatten)]
    components: Components,
    /// The namespaces that hold Machines, separated by commas; boatswain may read their Secrets
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = machines::names::NAMESPACE, value_parser = namespace)]
    machine_namespaces: Vec<&'static str>,
    /// The container image to run, as `make image` builds it
    #[arg(long, value_name = "REF", conflicts_with_all = ["crds_only", "no_deployment"])]
    image: Option<String>,
    /// How many pods to run; one leads, and the others stand by
    #[arg(long, value_name = "N", default_value_t = 2, conflicts_with_all = ["crds_only", "no_deployment"])]
    replicas: u16,
    /// Install the CRDs and nothing else
    #[arg(long, conflicts_with = "no_deployment")]
    crds_only: bool,
    /// Install all but the Deployment, for a `boatswain run` outside the cluster
    #[arg(long)]
    no_deployment: bool,
    /// Print the manifests, and apply nothing
    #[arg(long)]
    print: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
pub struct Uninstall {
    /// Delete the CRDs too, and every HostProfile, CloudAccount, ClusterVersion and Subscription with them; refused while Hosts, Machines, HostSubnets, IPAddressPools or installed operators exist
    #[arg(long)]
    delete_crds: bool,
    /// Let go of Hosts, Machines and operators that are being removed, and leave their Nodes, VMs and objects behind
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    output: Output,
}

pub async fn install(connection: &Connection, arguments: Install) -> Result<ExitCode> {
    let image = arguments.image.map(|image| image.trim().to_owned()).filter(|image| !image.is_empty());
    ensure!(
        image.is_some() || arguments.crds_only || arguments.no_deployment,
        "no image is published yet: build one with `make image`, push it, and give --image; or give \
         --no-deployment and use `boatswain run` outside the cluster"
    );
    let components = arguments.components.chosen();
    let balancer_namespace = arguments.components.balancer_namespace;
    let mut namespaces = arguments.machine_namespaces;
    namespaces.sort_unstable();
    namespaces.dedup();
    let installation = Installation {
        image,
        replicas: arguments.replicas,
        components: components.iter().map(|component| component.name()).collect(),
        are_components_named: arguments.components.are_named(),
        permissions: components
            .iter()
            .flat_map(|component| component.permissions(&namespaces, balancer_namespace))
            .collect(),
        machine_namespaces: namespaces.iter().map(|name| (*name).to_owned()).collect(),
        balancer_namespace: balancer_namespace.to_owned(),
        speaker_permissions: boatswain_balancer::speaker_permissions(balancer_namespace),
        crds_only: arguments.crds_only,
    };
    installation.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));
    if arguments.print {
        let manifests = installation.manifests();
        let documents = manifests.iter().map(boatswain_manifests::to_yaml).collect::<Result<Vec<_>, _>>()?;
        let list = json!({ "apiVersion": "v1", "kind": "List", "items": manifests });
        arguments.output.print(&list, || documents.join("---\n"))?;
        return Ok(ExitCode::SUCCESS);
    }
    let changes = installation.apply(connection.client().await?).await?;
    let is_a_controller = |change: &Change| ["Deployment", "Lease"].contains(&&*change.object.kind);
    let stranded = changes.iter().find(|change| change.outcome == Outcome::Left && is_a_controller(change));
    stranded.iter().for_each(|change| eprintln!("warning: {change}"));
    report(&arguments.output, &changes)
}

pub async fn uninstall(connection: &Connection, arguments: Uninstall) -> Result<ExitCode> {
    let removal = Removal { delete_crds: arguments.delete_crds, force: arguments.force };
    let changes = removal.apply(&connection.client().await?).await?;
    report(&arguments.output, &changes)
}

fn report(output: &Output, changes: &[Change]) -> Result<ExitCode> {
    output.print(&json!({ "changes": changes }), || {
        changes.iter().map(|change| format!("{change}\n")).collect()
    })?;
    Ok(ExitCode::SUCCESS)
}
