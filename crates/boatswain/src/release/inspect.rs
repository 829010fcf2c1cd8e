//! `boatswain release info`, `diff` and `plan`. None of them writes.

use std::process::ExitCode;

use anyhow::{Context, Result};
use boatswain_api::text::one_line;
use boatswain_registry::{Access, Folders, Source};
use boatswain_releases::{
    DEFAULT_PROFILE, Forecast, Payload, Summary, compare, fetch, forecast, requests::cluster_version,
};
use clap::Args;
use serde_json::json;

use super::{Registries, image};
use crate::{
    connection::Connection,
    output::{Output, blocker_lines, exit_code, table},
};

#[derive(Args)]
pub struct Info {
    /// An image or a folder [default: the cluster's release]
    #[arg(value_name = "RELEASE", value_parser = image)]
    release: Option<String>,
    #[command(flatten)]
    registries: Registries,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
pub struct Diff {
    /// An image or a folder
    #[arg(value_name = "FROM", value_parser = image)]
    from: String,
    /// Another
    #[arg(value_name = "TO", value_parser = image)]
    to: String,
    /// The cluster profile to compare them for
    #[arg(long, value_name = "NAME", default_value = DEFAULT_PROFILE)]
    profile: String,
    /// The feature set to compare them for
    #[arg(long, value_name = "NAME", default_value = "Default")]
    feature_set: String,
    #[command(flatten)]
    registries: Registries,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
pub struct Plan {
    /// An image or a folder
    #[arg(value_name = "RELEASE", value_parser = image)]
    release: String,
    /// Plan as for `apply --force`
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    registries: Registries,
    #[command(flatten)]
    output: Output,
}

/// With the digest of the image's manifest.
pub(super) async fn load(image: &str, access: &Access, profile: &str) -> Result<(Payload, Option<String>)> {
    let fetched = fetch(&Source::parse(image)?, access, &Folders::Any).await?;
    let payload =
        Payload::load(image, &fetched.files, profile).with_context(|| format!("cannot load {image}"))?;
    Ok((payload, fetched.digest))
}

pub async fn info(connection: &Connection, arguments: Info) -> Result<ExitCode> {
    let image = match arguments.release {
        Some(image) => image,
        None => {
            let version = cluster_version(&connection.client().await?).await?;
            let head = version.as_ref().and_then(|version| version.history().first());
            head.context("the cluster has no release; name one")?.image.clone()
        }
    };
    let (payload, digest) = load(&image, &arguments.registries.access()?, DEFAULT_PROFILE).await?;
    let summary = payload.summary(digest);
    arguments.output.print(&summary, || summary_text(&summary))?;
    Ok(ExitCode::SUCCESS)
}

fn summary_text(summary: &Summary) -> String {
    let facts = [
        ("Version:", summary.release.version.clone()),
        ("Image:", summary.release.image.clone()),
        ("Digest:", summary.digest.clone().unwrap_or_default()),
        ("Follows:", summary.previous.join(", ")),
        ("Channels:", summary.release.channels.join(", ")),
        ("URL:", summary.release.url.clone()),
        ("Objects:", summary.objects.to_string()),
        ("Skipped:", summary.unrendered.join(", ")),
    ];
    let facts = facts.iter().filter(|(_, fact)| !fact.is_empty());
    let mut text: String =
        facts.map(|(name, fact)| format!("{name:<10}{}\n", one_line(fact, 2000))).collect();
    let components =
        summary.components.iter().map(|it| [it.level.clone(), it.name.clone(), it.objects.to_string()]);
    text += &format!("\n{}", table(["LEVEL", "COMPONENT", "OBJECTS"], components));
    if !summary.images.is_empty() {
        text +=
            &format!("\n{}", table(["NAME", "IMAGE"], summary.images.clone().into_iter().map(Into::into)));
    }
    text
}

pub async fn diff(arguments: Diff) -> Result<ExitCode> {
    let access = arguments.registries.access()?;
    let (from, _) = load(&arguments.from, &access, &arguments.profile).await?;
    let (to, _) = load(&arguments.to, &access, &arguments.profile).await?;
    let changes = compare(&from, &to, &arguments.feature_set);
    arguments.output.print(&json!({ "from": from.release, "to": to.release, "changes": changes }), || {
        let lines: String = changes.iter().map(|change| format!("{change}\n")).collect();
        format!(
            "{lines}From {} to {}, objects that differ: {}.",
            from.release.version,
            to.release.version,
            changes.len()
        )
    })?;
    Ok(ExitCode::SUCCESS)
}

pub async fn plan(connection: &Connection, arguments: Plan) -> Result<ExitCode> {
    let (client, access) = (connection.client().await?, arguments.registries.access()?);
    let forecast = forecast(client, &arguments.release, arguments.force, access).await?;
    arguments.output.print(&forecast, || forecast_text(&forecast))?;
    Ok(exit_code(forecast.has_trouble()))
}

fn forecast_text(forecast: &Forecast) -> String {
    let mut lines: Vec<String> = forecast.changes.iter().map(ToString::to_string).collect();
    lines.extend(forecast.notes.iter().map(|note| format!("Note: {}", one_line(note, 1000))));
    lines.extend(forecast.risks.iter().map(|risk| format!("Risk: {risk}")));
    let from = forecast.from.as_deref().map_or("nothing".to_owned(), |from| one_line(from, 100));
    lines.push(format!(
        "From {from} to {}: {} listed, {} unchanged.",
        forecast.to.version,
        forecast.changes.len(),
        forecast.unchanged
    ));
    if !forecast.refusals.is_empty() {
        lines.push("It would be refused:".to_owned());
        lines.extend(forecast.refusals.iter().map(blocker_lines));
    }
    lines.join("\n")
}
