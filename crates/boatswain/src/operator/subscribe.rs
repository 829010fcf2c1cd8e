//! `boatswain operator plan` and `install`, which put the same question.

use std::{fmt::Write, process::ExitCode};

use anyhow::Result;
use boatswain_api::text::one_line;
use boatswain_catalog::Range;
use boatswain_manifests::json::Lookup;
use boatswain_operators::{
    Forecast, Grant, forecast,
    requests::{Draft, Wish},
};
use clap::{Args, ValueEnum};
use kube::{Client, ResourceExt};
use serde_json::Value;

use super::{
    follow::{Waiting, follow},
    name,
};
use crate::{
    connection::Connection,
    output::{Output, blocker_lines, exit_code},
    registries::Registries,
};

#[derive(Args)]
struct Request {
    /// The package; it goes into the namespace of -n, or where it is already, or into one of its own name
    #[arg(value_name = "PACKAGE", value_parser = name)]
    package: String,
    /// The channel to follow [default: the package's]
    #[arg(long, value_name = "NAME")]
    channel: Option<String>,
    /// Pin it to these versions, such as 1.2.x or '>=1.2.0 <2.0.0'; x lifts a pin
    #[arg(long, value_name = "RANGE")]
    version: Option<Range>,
    /// The CatalogSource [default: the preferred one that has the package]
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    catalog: Option<String>,
    /// The namespaces to serve, if its own has no OperatorGroup yet [default: all, or its own if it cannot serve all]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = name)]
    targets: Vec<String>,
}

#[derive(Args)]
pub struct Plan {
    #[command(flatten)]
    request: Request,
    #[command(flatten)]
    registries: Registries,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
pub struct Install {
    #[command(flatten)]
    request: Request,
    /// Whether each version waits for `operator approve` [default: automatic]
    #[arg(long, value_name = "MODE", ignore_case = true)]
    approval: Option<Approval>,
    #[command(flatten)]
    waiting: Waiting,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Approval {
    Automatic,
    Manual,
}

impl Request {
    async fn draft(self, connection: &Connection, client: &Client) -> Result<Draft> {
        let Self { package, channel, version, catalog, targets } = self;
        let namespace = connection.namespace().map(str::to_owned);
        Ok(Wish { package, namespace, channel, version, catalog, targets }.draft(client).await?)
    }
}

pub async fn plan(connection: &Connection, arguments: Plan) -> Result<ExitCode> {
    let client = connection.client().await?;
    let Draft { subscription, targets, .. } = arguments.request.draft(connection, &client).await?;
    let namespace = subscription.namespace().unwrap_or_default();
    let forecast = forecast(client, subscription, targets, arguments.registries.access()?).await?;
    arguments.output.print(&forecast, || shown(&forecast, &namespace))?;
    Ok(exit_code(!forecast.blockers.is_empty()))
}

fn shown(forecast: &Forecast, namespace: &str) -> String {
    let mut text = String::new();
    // Writing to a String cannot fail.
    let mut line = |indent: usize, line: &str| _ = writeln!(text, "{:indent$}{}", "", one_line(line, 2000));
    if forecast.operators.is_empty() && forecast.blockers.is_empty() {
        line(0, "Nothing would be installed.");
    }
    for operator in &forecast.operators {
        let action = operator
            .replaces
            .as_ref()
            .map_or_else(|| "Install".to_owned(), |old| format!("Replace {old} with"));
        let why = if operator.is_dependency { ", as a dependency" } else { "" };
        line(
            0,
            &format!(
                "{action} {} in {namespace}, from the channel {} of {}{why}",
                operator.name, operator.channel, operator.catalog
            ),
        );
        for (title, items) in
            [("Runs", &operator.images), ("CRDs", &operator.crds), ("Serves", &operator.serves)]
        {
            items.first().into_iter().for_each(|_| line(2, &format!("{title}: {}", items.join(", "))));
        }
        for Grant { subjects, namespace, role, rules } in &operator.grants {
            let place = namespace
                .as_ref()
                .map_or_else(|| "in the whole cluster".to_owned(), |namespace| format!("in {namespace}"));
            line(2, &format!("Grants {} {place}:", subjects.join(", ")));
            match rules {
                Some(rules) => rules.iter().for_each(|rule| line(4, &told(rule))),
                None => line(4, &format!("all that {role} allows")),
            }
        }
    }
    forecast
        .plan
        .iter()
        .for_each(|plan| line(0, &format!("This is the plan {plan}, which waits for approval.")));
    forecast.notes.iter().for_each(|note| line(0, note));
    text + &String::from_iter(forecast.blockers.iter().map(|blocker| blocker_lines(blocker) + "\n"))
}

/// An RBAC rule, as `get, list: pods, deployments.apps`.
fn told(rule: &Value) -> String {
    let words = |list: &str| Vec::from_iter(rule.items(list).iter().map(|word| word.text("").to_owned()));
    let of_group = |group: String| {
        words("/resources")
            .into_iter()
            .map(move |it| if group.is_empty() { it } else { format!("{it}.{group}") })
    };
    let objects =
        Vec::from_iter(words("/apiGroups").into_iter().flat_map(of_group).chain(words("/nonResourceURLs")));
    let names = Some(words("/resourceNames").join(", "))
        .filter(|names| !names.is_empty())
        .map(|names| format!(" named {names}"));
    format!("{}: {}{}", words("/verbs").join(", "), objects.join(", "), names.unwrap_or_default())
}

pub async fn install(connection: &Connection, arguments: Install) -> Result<ExitCode> {
    let client = connection.client().await?;
    let mut draft = arguments.request.draft(connection, &client).await?;
    if let Some(approval) = arguments.approval {
        draft.subscription.spec.install_plan_approval = format!("{approval:?}");
    }
    let stored = draft.store(&client, |done| eprintln!("{done}")).await?;
    follow(&client, &stored, &arguments.waiting).await
}
