//! What the catalogs offer, and what is installed.

use boatswain_api::{
    Blocker,
    operators::{ClusterServiceVersion as Csv, InstallPlan, Report, Subscription, names::RANGE_ANNOTATION},
};
use boatswain_manifests::json::Lookup;
use boatswain_runtime::RequestError;
use kube::{Client, ResourceExt};
use serde::Serialize;

use super::lookup::{all, head, offered};
use crate::{
    Progress,
    family::{self, Family},
};

/// A package in a catalog.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Offer {
    /// Its name.
    pub package: String,
    /// The head of its default channel.
    pub version: String,
    /// Its title.
    pub display_name: String,
    description: String,
    /// The channel that is followed unless another is named.
    pub default_channel: String,
    channels: Vec<String>,
    deprecated: bool,
    /// As `NAMESPACE/NAME`.
    pub catalog: String,
}

/// The packages with `text` in their name, title or description. With `namespace`, only those offered there.
pub async fn search(
    client: &Client,
    namespace: Option<&str>,
    text: &str,
) -> Result<Vec<Offer>, RequestError> {
    let text = text.trim().to_lowercase();
    let offers = offered(client, namespace).await?.into_iter().map(|package| {
        let head = head(&package, "");
        Offer {
            version: head.text("/version").to_owned(),
            display_name: head.text("/displayName").to_owned(),
            description: head.text("/annotations/description").to_owned(),
            channels: package.channels.iter().map(|it| it.value().text("/name").to_owned()).collect(),
            deprecated: package.deprecation.is_some(),
            catalog: format!("{}/{}", package.catalog_source_namespace, package.catalog_source),
            default_channel: package.default_channel,
            package: package.package_name,
        }
    });
    let is_wanted = |it: &Offer| {
        [&it.package, &it.display_name, &it.description].iter().any(|it| it.to_lowercase().contains(&text))
    };
    Ok(offers.filter(is_wanted).collect())
}

/// An operator that is subscribed to, or runs without a Subscription.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Installed {
    /// Where it is.
    pub namespace: String,
    /// Its package's name.
    pub package: String,
    subscription: Option<String>,
    csv: Option<String>,
    /// Its latest version in the cluster.
    pub version: Option<String>,
    /// That version's phase.
    pub phase: Option<String>,
    /// The channel that it follows, if it names one.
    pub channel: Option<String>,
    /// `Automatic` or `Manual`.
    pub approval: Option<String>,
    /// The versions that it is pinned to.
    pub pinned: Option<String>,
    /// What holds it back.
    pub blockers: Vec<Blocker>,
}

impl Installed {
    fn of(csv: Option<&Csv>) -> Self {
        let (version, phase) =
            (csv.map(|it| it.spec.version.clone()), csv.map(|it| format!("{:?}", it.phase())));
        Self { csv: csv.map(ResourceExt::name_any), version, phase, ..Self::default() }
    }
}

/// The operators in `namespace` or in all, in order.
pub async fn installed(client: &Client, namespace: Option<&str>) -> Result<Vec<Installed>, RequestError> {
    let (subscriptions, plans) =
        (all::<Subscription>(client, namespace).await?, all::<InstallPlan>(client, namespace).await?);
    let (csvs, mut rows) = (all::<Csv>(client, namespace).await?, Vec::<Installed>::new());
    let within =
        |home: Option<String>| Vec::from_iter(csvs.iter().filter(|csv| csv.namespace() == home).cloned());
    for subscription in &subscriptions {
        let progress = Progress::of(subscription.clone(), within(subscription.namespace()), &plans);
        let spec = &subscription.spec;
        rows.push(Installed {
            namespace: subscription.namespace().unwrap_or_default(),
            package: spec.name.clone(),
            subscription: Some(subscription.name_any()),
            channel: Some(spec.channel.clone()).filter(|channel| !channel.is_empty()),
            approval: Some(
                if spec.install_plan_approval.is_empty() { "Automatic" } else { &spec.install_plan_approval }
                    .to_owned(),
            ),
            pinned: subscription.annotations().get(RANGE_ANNOTATION).cloned(),
            blockers: progress.blockers(),
            ..Installed::of(progress.head().map(|csv| &**csv))
        });
    }
    for csv in &csvs {
        let namespace = csv.namespace().unwrap_or_default();
        let is_head = Family(&within(csv.namespace())).heads().iter().any(|head| head.uid() == csv.uid());
        if is_head && !rows.iter().any(|row| row.namespace == namespace && row.csv == csv.metadata.name) {
            let blockers = Report::of(&csv.metadata).blockers;
            rows.push(Installed {
                namespace,
                package: family::package(csv),
                blockers,
                ..Installed::of(Some(csv))
            });
        }
    }
    rows.sort_by(|a, b| (&a.namespace, &a.package).cmp(&(&b.namespace, &b.package)));
    Ok(rows)
}
