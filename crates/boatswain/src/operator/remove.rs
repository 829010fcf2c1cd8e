//! `boatswain operator remove`.

use std::{process::ExitCode, sync::Arc};

use anyhow::{Context, Result, bail};
use boatswain_api::{
    ObjectRef,
    operators::{ClusterServiceVersion as Csv, Subscription},
};
use boatswain_operators::{Family, dependents, owned_by, package_of};
use boatswain_runtime::delete_exactly;
use clap::Args;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition as Crd;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Preconditions},
};
use serde_json::json;
use tokio::time::{Duration, Instant};

use super::{
    all, find,
    follow::{POLL, Waiting},
    name, only_home,
};
use crate::{connection::Connection, output::exit_code};

#[derive(Args)]
pub struct Remove {
    /// The package
    #[arg(value_name = "PACKAGE", value_parser = name)]
    package: String,
    /// Also delete its CRDs, and every object of them in every namespace
    #[arg(long, conflicts_with = "no_wait")]
    delete_crds: bool,

    #[command(flatten)]
    waiting: Waiting,
}

pub async fn run(
    connection: &Connection,
    Remove { package, delete_crds, waiting }: Remove,
) -> Result<ExitCode> {
    let (client, deadline) =
        (connection.client().await?, Instant::now() + Duration::from_secs(waiting.timeout.into()));
    let (subscription, everywhere) =
        (find(connection, &client, &package).await?, all::<Csv>(&client, None).await?);
    let named = everywhere.iter().filter(|csv| package_of(csv) == package).filter_map(|csv| csv.namespace());
    let namespace = match &subscription {
        Some(subscription) => subscription.namespace(),
        None => only_home(&package, named.filter(|home| connection.namespace().is_none_or(|it| it == home)))?,
    };
    let namespace = namespace
        .with_context(|| format!("{package} is not installed; `boatswain operator list` shows what is"))?;
    let own = |beside: &[Arc<Csv>]| Family(beside).versions_of(&package, subscription.as_deref());
    let beside = all::<Csv>(&client, Some(&namespace)).await?;
    let csvs = own(&beside);
    let needing = Vec::from_iter(dependents(&beside, &csvs).iter().map(|csv| csv.name_any()));
    if !needing.is_empty() {
        bail!(
            "{} needs {package}, and would have it installed again; remove that first",
            needing.join(" and ")
        );
    }
    let crds = brought(&client, &csvs).await?;
    let uses = |other: &&Arc<Csv>| {
        other.spec.owned().chain(other.spec.required()).any(|api| crds.contains(&api.name))
    };
    if let Some(other) = everywhere
        .iter()
        .filter(|other| delete_crds && !csvs.iter().any(|it| it.uid() == other.uid()))
        .find(uses)
    {
        bail!("{} uses the same CRDs, so they cannot be deleted", ObjectRef::of(&**other));
    }
    // The objects go while the operator still runs, and can act on their finalizers.
    for crd in crds.iter().filter(|_| delete_crds) {
        empty(&client, crd, deadline).await?;
    }
    if let Some(subscription) = &subscription {
        let api = Api::<Subscription>::namespaced(client.clone(), &namespace);
        delete_exactly(&api, &subscription.name_any(), &subscription.uid().unwrap_or_default()).await?;
    }
    let remaining = loop {
        let left = own(&all::<Csv>(&client, Some(&namespace)).await?);
        for csv in left.iter().filter(|csv| csv.metadata.deletion_timestamp.is_none()) {
            delete_exactly(
                &Api::<Csv>::namespaced(client.clone(), &namespace),
                &csv.name_any(),
                &csv.uid().unwrap_or_default(),
            )
            .await?;
        }
        if left.is_empty() || waiting.no_wait || Instant::now() > deadline {
            break left;
        }
        tokio::time::sleep(POLL).await;
    };
    let is_stuck = !remaining.is_empty() && !waiting.no_wait;
    for crd in crds.iter().filter(|_| delete_crds && !is_stuck) {
        let api = Api::<Crd>::all(client.clone());
        if let Some(stored) =
            api.get_metadata_opt(crd).await.with_context(|| format!("cannot read the CRD {crd}"))?
        {
            delete_exactly(&api, crd, &stored.uid().unwrap_or_default()).await?;
        }
    }
    let result = json!({ "package": package, "namespace": namespace, "removed": remaining.is_empty(), "crds": crds, "crdsDeleted": delete_crds && !is_stuck });
    waiting.output.print(&result, || match (remaining.is_empty(), crds.join(", ")) {
        (false, _) => {
            format!("{package} is being removed from {namespace}. `boatswain why` says what that waits for.")
        }
        (true, crds) if crds.is_empty() => format!("{package} is removed from {namespace}."),
        (true, crds) if delete_crds => {
            format!("{package} is removed from {namespace}, with its CRDs: {crds}.")
        }
        (true, crds) => {
            format!("{package} is removed from {namespace}. Its CRDs and their objects stay: {crds}.")
        }
    })?;
    Ok(exit_code(is_stuck))
}

/// The CRDs that these versions have applied. One that they merely name may be someone else's.
async fn brought(client: &Client, csvs: &[Arc<Csv>]) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for csv in csvs {
        let listed = Api::<Crd>::all(client.clone())
            .list_metadata(&ListParams::default().labels(&owned_by(csv)))
            .await;
        names.extend(listed.context("cannot list the CRDs")?.iter().map(ResourceExt::name_any));
    }
    Ok(names)
}

async fn empty(client: &Client, crd: &str, deadline: Instant) -> Result<()> {
    let stored = Api::<Crd>::all(client.clone())
        .get_opt(crd)
        .await
        .with_context(|| format!("cannot read the CRD {crd}"))?;
    let Some(Crd { spec, .. }) = stored else { return Ok(()) };
    let Some(version) =
        spec.versions.iter().filter(|version| version.served).max_by_key(|version| version.storage)
    else {
        return Ok(());
    };
    let resource = ApiResource::from_gvk_with_plural(
        &GroupVersionKind::gvk(&spec.group, &version.name, &spec.names.kind),
        &spec.names.plural,
    );
    let api = |namespace: Option<String>| match namespace {
        Some(namespace) => Api::<DynamicObject>::namespaced_with(client.clone(), &namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    };
    loop {
        let left = api(None)
            .list_metadata(&ListParams::default())
            .await
            .with_context(|| format!("cannot list the {crd}"))?
            .items;
        let Some(first) = left.first() else { return Ok(()) };
        if Instant::now() > deadline {
            bail!(
                "{}/{} is not gone, so the operator stays; see its finalizers",
                spec.names.kind,
                first.name_any()
            );
        }
        for object in left.iter().filter(|object| object.metadata.deletion_timestamp.is_none()) {
            let preconditions = Some(Preconditions { uid: object.uid(), resource_version: None });
            let only_this = DeleteParams { preconditions, ..DeleteParams::default() };
            match api(object.namespace()).delete(&object.name_any(), &only_this).await {
                Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => {}
                deleted => deleted
                    .map(drop)
                    .with_context(|| format!("cannot delete {}/{}", spec.names.kind, object.name_any()))?,
            }
        }
        tokio::time::sleep(POLL).await;
    }
}
