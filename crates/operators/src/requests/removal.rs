//! Removing an operator, and if asked its CRDs with their objects.

use std::{sync::Arc, time::Duration};

use boatswain_api::{
    ObjectRef,
    operators::{ClusterServiceVersion as Csv, Subscription},
};
use boatswain_runtime::{ApiResultExt, RequestError, delete_exactly};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition as Crd;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Preconditions},
};
use serde::Serialize;
use tokio::time::Instant;

use super::{
    POLL,
    lookup::{all, find, only_home},
};
use crate::{
    family::{self, Family, dependents},
    objects::owned_by,
};

/// A request to remove an operator.
#[derive(Debug)]
pub struct Removal<'a> {
    /// Its package.
    pub package: &'a str,
    /// Where it is, if it may be in several namespaces.
    pub namespace: Option<&'a str>,
    /// Whether its CRDs go too, with every object of them.
    pub delete_crds: bool,
    /// How long to wait for it to go.
    pub patience: Duration,
}

/// What came of a [`Removal`].
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Removed {
    package: String,
    /// Where it was.
    pub namespace: String,
    /// Whether its last version is gone.
    pub removed: bool,
    /// The CRDs that it had brought.
    pub crds: Vec<String>,
    /// Whether those were deleted.
    pub crds_deleted: bool,
}

impl Removal<'_> {
    /// Refuses before it deletes anything, if another operator needs this one or its CRDs.
    pub async fn carry_out(&self, client: &Client) -> Result<Removed, RequestError> {
        let (package, deadline) = (self.package, Instant::now() + self.patience);
        let (subscription, everywhere) =
            (find(client, self.namespace, package).await?, all::<Csv>(client, None).await?);
        let namespace = self.home(subscription.as_deref(), &everywhere)?;
        let own = |beside: &[Arc<Csv>]| Family(beside).versions_of(package, subscription.as_deref());
        let beside = all::<Csv>(client, Some(&namespace)).await?;
        let csvs = own(&beside);
        let needing = Vec::from_iter(dependents(&beside, &csvs).iter().map(|csv| csv.name_any()));
        if !needing.is_empty() {
            return Err(RequestError::Refused(format!(
                "{} needs {package}, and would have it installed again; remove that first",
                needing.join(" and ")
            )));
        }
        let crds = brought(client, &csvs).await?;
        if self.delete_crds {
            refuse_if_shared(&crds, &csvs, &everywhere)?;
            // The objects go while the operator still runs, and can act on their finalizers.
            for crd in &crds {
                empty(client, crd, deadline).await?;
            }
        }
        if let Some(subscription) = &subscription {
            let api = Api::<Subscription>::namespaced(client.clone(), &namespace);
            delete_exactly(&api, &subscription.name_any(), &subscription.uid().unwrap_or_default()).await?;
        }
        let api = Api::<Csv>::namespaced(client.clone(), &namespace);
        let removed = loop {
            let left = own(&all::<Csv>(client, Some(&namespace)).await?);
            for csv in left.iter().filter(|csv| csv.metadata.deletion_timestamp.is_none()) {
                delete_exactly(&api, &csv.name_any(), &csv.uid().unwrap_or_default()).await?;
            }
            if left.is_empty() || Instant::now() > deadline {
                break left.is_empty();
            }
            tokio::time::sleep(POLL).await;
        };
        let (api, crds_deleted) = (Api::<Crd>::all(client.clone()), self.delete_crds && removed);
        for crd in crds.iter().filter(|_| crds_deleted) {
            if let Some(stored) = api.get_metadata_opt(crd).await.during(|| format!("read the CRD {crd}"))? {
                delete_exactly(&api, crd, &stored.uid().unwrap_or_default()).await?;
            }
        }
        Ok(Removed { package: package.to_owned(), namespace, removed, crds, crds_deleted })
    }

    fn home(&self, subscription: Option<&Subscription>, everywhere: &[Arc<Csv>]) -> Result<String, String> {
        let package = self.package;
        let homes =
            everywhere.iter().filter(|csv| family::package(csv) == package).filter_map(|csv| csv.namespace());
        let home = match subscription {
            Some(subscription) => subscription.namespace(),
            None => only_home(package, homes.filter(|home| self.namespace.is_none_or(|it| it == home)))?,
        };
        home.ok_or_else(|| format!("{package} is not installed; `boatswain operator list` shows what is"))
    }
}

fn refuse_if_shared(crds: &[String], own: &[Arc<Csv>], everywhere: &[Arc<Csv>]) -> Result<(), String> {
    let mut others = everywhere.iter().filter(|other| !own.iter().any(|it| it.uid() == other.uid()));
    match others
        .find(|other| other.spec.owned().chain(other.spec.required()).any(|api| crds.contains(&api.name)))
    {
        Some(other) => {
            Err(format!("{} uses the same CRDs, so they cannot be deleted", ObjectRef::of(&**other)))
        }
        None => Ok(()),
    }
}

/// The CRDs that these versions have applied. One that they merely name may be someone else's.
async fn brought(client: &Client, csvs: &[Arc<Csv>]) -> Result<Vec<String>, RequestError> {
    let mut names = Vec::new();
    for csv in csvs {
        let listed = Api::<Crd>::all(client.clone())
            .list_metadata(&ListParams::default().labels(&owned_by(csv)))
            .await;
        names.extend(listed.during(|| "list the CRDs".to_owned())?.iter().map(ResourceExt::name_any));
    }
    Ok(names)
}

async fn empty(client: &Client, crd: &str, deadline: Instant) -> Result<(), RequestError> {
    let stored =
        Api::<Crd>::all(client.clone()).get_opt(crd).await.during(|| format!("read the CRD {crd}"))?;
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
        let left =
            api(None).list_metadata(&ListParams::default()).await.during(|| format!("list the {crd}"))?.items;
        let Some(first) = left.first() else { return Ok(()) };
        if Instant::now() > deadline {
            return Err(RequestError::Refused(format!(
                "{}/{} is not gone, so the operator stays; see its finalizers",
                spec.names.kind,
                first.name_any()
            )));
        }
        for object in left.iter().filter(|object| object.metadata.deletion_timestamp.is_none()) {
            let preconditions = Some(Preconditions { uid: object.uid(), resource_version: None });
            let only_this = DeleteParams { preconditions, ..DeleteParams::default() };
            match api(object.namespace()).delete(&object.name_any(), &only_this).await {
                Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => {}
                deleted => deleted
                    .map(drop)
                    .during(|| format!("delete {}/{}", spec.names.kind, object.name_any()))?,
            }
        }
        tokio::time::sleep(POLL).await;
    }
}
