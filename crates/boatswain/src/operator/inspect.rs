//! `boatswain operator search` and `list`.

use std::process::ExitCode;

use anyhow::Result;
use boatswain_api::{
    Blocker,
    operators::{
        ClusterServiceVersion, InstallPlan, PackageManifest, PackageManifestStatus, Subscription,
        names::{GLOBAL_NAMESPACES, RANGE_ANNOTATION},
    },
};
use boatswain_manifests::json::Lookup;
use boatswain_operators::{Family, Progress, package_of};
use clap::Args;
use kube::{Api, Client, ResourceExt, api::ListParams};
use serde::Serialize;
use serde_json::{Value, json};

use super::{all, installed};
use crate::{
    connection::Connection,
    output::{Output, blocker_lines, exit_code, table},
};

#[derive(Args)]
pub struct Search {
    /// A part of the package's name, its title or its description [default: all]
    #[arg(value_name = "TEXT")]
    text: Option<String>,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
pub struct List {
    #[command(flatten)]
    output: Output,
}

/// What the catalogs offer, the preferred catalog's first. With `namespace`, only those that serve it.
pub(super) async fn offered(client: &Client, namespace: Option<&str>) -> Result<Vec<PackageManifestStatus>> {
    let mut listed = installed(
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

pub async fn search(connection: &Connection, arguments: Search) -> Result<ExitCode> {
    let (text, mut found) = (arguments.text.unwrap_or_default().trim().to_lowercase(), Vec::new());
    for package in offered(&connection.client().await?, connection.namespace()).await? {
        let head = head(&package, "");
        let (title, summary) = (head.text("/displayName"), head.text("/annotations/description"));
        if [&package.package_name, title, summary].iter().any(|words| words.to_lowercase().contains(&text)) {
            let channels = Vec::from_iter(
                package.channels.iter().map(|channel| channel.value().text("/name").to_owned()),
            );
            found.push(json!({
                "package": package.package_name, "version": head.text("/version"), "displayName": title, "description": summary,
                "defaultChannel": package.default_channel, "channels": channels, "deprecated": package.deprecation.is_some(),
                "catalog": format!("{}/{}", package.catalog_source_namespace, package.catalog_source),
            }));
        }
    }
    if found.is_empty() {
        eprintln!("No catalog offers such a package. `kubectl get catalogsources -A` lists the catalogs.");
    }
    let rows = found.iter().map(|it| {
        ["/package", "/version", "/defaultChannel", "/catalog", "/displayName"]
            .map(|field| it.text(field).to_owned())
    });
    let shown = || {
        if found.is_empty() {
            String::new()
        } else {
            table(["PACKAGE", "VERSION", "CHANNEL", "CATALOG", "TITLE"], rows)
        }
    };
    arguments.output.print(&json!({ "packages": found }), shown).map(|()| exit_code(found.is_empty()))
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    namespace: String,
    package: String,
    subscription: Option<String>,
    csv: Option<String>,
    version: Option<String>,
    phase: Option<String>,
    channel: Option<String>,
    approval: Option<String>,
    pinned: Option<String>,
    blockers: Vec<Blocker>,
}

impl Row {
    fn of(csv: Option<&ClusterServiceVersion>) -> Self {
        let (version, phase) =
            (csv.map(|it| it.spec.version.clone()), csv.map(|it| format!("{:?}", it.phase())));
        Self { csv: csv.map(ResourceExt::name_any), version, phase, ..Self::default() }
    }
}

pub async fn list(connection: &Connection, arguments: List) -> Result<ExitCode> {
    let (client, namespace) = (connection.client().await?, connection.namespace());
    let (subscriptions, plans) =
        (all::<Subscription>(&client, namespace).await?, all::<InstallPlan>(&client, namespace).await?);
    let (csvs, mut rows) = (all::<ClusterServiceVersion>(&client, namespace).await?, Vec::<Row>::new());
    let within =
        |home: Option<String>| Vec::from_iter(csvs.iter().filter(|csv| csv.namespace() == home).cloned());
    for subscription in &subscriptions {
        let progress = Progress::of(subscription.clone(), within(subscription.namespace()), &plans);
        let spec = &subscription.spec;
        rows.push(Row {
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
            ..Row::of(progress.head().map(|csv| &**csv))
        });
    }
    for csv in &csvs {
        let namespace = csv.namespace().unwrap_or_default();
        let is_head = Family(&within(csv.namespace())).heads().iter().any(|head| head.uid() == csv.uid());
        if is_head && !rows.iter().any(|row| row.namespace == namespace && row.csv == csv.metadata.name) {
            let blockers = boatswain_api::operators::Report::of(&csv.metadata).blockers;
            rows.push(Row { namespace, package: package_of(csv), blockers, ..Row::of(Some(csv)) });
        }
    }
    rows.sort_by(|a, b| (&a.namespace, &a.package).cmp(&(&b.namespace, &b.package)));
    arguments.output.print(&json!({ "operators": rows }), || {
        let cells = |row: &Row| {
            let given = [&row.version, &row.phase, &row.channel, &row.approval, &row.pinned];
            let [version, phase, channel, approval, pinned] =
                given.map(|cell| cell.clone().unwrap_or("-".to_owned()));
            [row.namespace.clone(), row.package.clone(), version, phase, channel, approval, pinned]
        };
        let blocked = rows.iter().filter(|row| !row.blockers.is_empty()).map(|row| {
            let lines = Vec::from_iter(row.blockers.iter().map(blocker_lines)).join("\n");
            format!("\n{}/{}\n{lines}\n", row.namespace, boatswain_api::text::one_line(&row.package, 253))
        });
        table(
            ["NAMESPACE", "PACKAGE", "VERSION", "PHASE", "CHANNEL", "APPROVAL", "PINNED"],
            rows.iter().map(cells),
        ) + &String::from_iter(blocked)
    })?;
    Ok(exit_code(rows.iter().any(|row| !row.blockers.is_empty())))
}
