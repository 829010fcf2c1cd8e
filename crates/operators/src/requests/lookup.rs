//! Finding what a request is about.

use std::{collections::BTreeSet, fmt::Debug, sync::Arc};

use boatswain_api::{
    ObjectRef,
    operators::{
        PackageManifest, PackageManifestStatus, Subscription,
        names::{COPIED_LABEL, GLOBAL_NAMESPACES},
    },
};
use boatswain_manifests::json::Lookup;
use boatswain_runtime::{ApiResultExt, Guarded, RequestError};
use k8s_openapi::NamespaceResourceScope;
use kube::{Api, Client, Resource, ResourceExt, api::ListParams};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Progress;

/// The objects that parse, in one namespace or in all. Copies of ClusterServiceVersions are left out.
pub(super) async fn all<K>(client: &Client, namespace: Option<&str>) -> Result<Vec<Arc<K>>, RequestError>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + DeserializeOwned + Debug,
{
    let api: Api<Guarded<K>> =
        namespace.map_or_else(|| Api::all(client.clone()), |it| Api::namespaced(client.clone(), it));
    let listed = api.list(&ListParams::default().labels(&format!("!{COPIED_LABEL}"))).await;
    Ok(served(listed, &K::kind(&()))?.into_iter().filter_map(|object| object.0.ok()).map(Arc::new).collect())
}

fn served<T>(listed: kube::Result<T>, kind: &str) -> Result<T, RequestError> {
    match listed {
        Err(kube::Error::Api(status)) if status.code == 404 => Err(RequestError::Refused(format!(
            "the cluster serves no {kind}s; run `boatswain install` with `operators` among its --components"
        ))),
        listed => Ok(listed.during(|| format!("list the {kind}s"))?),
    }
}

/// The Subscription to `package`: in `namespace`, or else the only one anywhere.
pub(super) async fn find(
    client: &Client,
    namespace: Option<&str>,
    package: &str,
) -> Result<Option<Arc<Subscription>>, RequestError> {
    let mut found = all::<Subscription>(client, namespace).await?;
    found.retain(|subscription| subscription.spec.name == package);
    found.sort_by_key(|subscription| subscription.creation_timestamp());
    only_home(package, found.iter().filter_map(|subscription| subscription.namespace()))?;
    Ok(found.into_iter().next())
}

/// The Subscription to `package`, which must exist: in `namespace`, or else the only one anywhere.
pub async fn subscription_to(
    client: &Client,
    namespace: Option<&str>,
    package: &str,
) -> Result<Arc<Subscription>, RequestError> {
    let missing = || format!("nothing subscribes to {package}; `boatswain operator list` shows what does");
    Ok(find(client, namespace, package).await?.ok_or_else(missing)?)
}

pub(super) fn only_home(
    package: &str,
    homes: impl Iterator<Item = String>,
) -> Result<Option<String>, String> {
    let mut homes = Vec::from_iter(homes.collect::<BTreeSet<_>>());
    if homes.len() > 1 {
        return Err(format!("{package} is in {}; give -n", homes.join(" and ")));
    }
    Ok(homes.pop())
}

/// How far it has come by now.
pub async fn progress_of(client: &Client, subscription: &Subscription) -> Result<Progress, RequestError> {
    let (namespace, subject) = (subscription.namespace().unwrap_or_default(), ObjectRef::of(subscription));
    // The Subscription comes first, so that all else is at least as new as what it says.
    let stored = Api::<Subscription>::namespaced(client.clone(), &namespace).get(&subject.name).await;
    let stored = Arc::new(stored.during(|| format!("read {subject}"))?);
    let plans = all(client, Some(&namespace)).await?;
    Ok(Progress::of(stored, all(client, Some(&namespace)).await?, &plans))
}

/// What the catalogs offer, the preferred catalog's first. With `namespace`, only those that serve it.
pub(super) async fn offered(
    client: &Client,
    namespace: Option<&str>,
) -> Result<Vec<PackageManifestStatus>, RequestError> {
    let mut listed = served(
        Api::<PackageManifest>::all(client.clone()).list(&ListParams::default()).await,
        "PackageManifest",
    )?
    .items;
    listed.sort_by_key(|it| {
        (it.status.as_ref().map(|status| status.package_name.clone()), it.name_any().len())
    });
    let serves =
        |home: &str| namespace.is_none_or(|namespace| home == namespace) || GLOBAL_NAMESPACES.contains(&home);
    Ok(listed
        .into_iter()
        .filter_map(|it| it.status)
        .filter(|it| serves(&it.catalog_source_namespace))
        .collect())
}

/// The description of a channel's head; of the default channel's if `channel` is empty.
pub(super) fn head(package: &PackageManifestStatus, channel: &str) -> Value {
    let name = if channel.is_empty() { &package.default_channel } else { channel };
    let found =
        package.channels.iter().map(|channel| channel.value()).find(|channel| channel.text("/name") == name);
    found.and_then(|mut channel| channel.get_mut("currentCSVDesc").map(Value::take)).unwrap_or_default()
}
