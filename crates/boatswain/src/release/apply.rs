//! `boatswain release apply` and `rollback`. They set the target; the controller does the work.

use std::process::ExitCode;

use anyhow::Result;
use boatswain_api::releases::Update;
use boatswain_releases::{DEFAULT_PROFILE, requests};
use clap::{ArgGroup, Args};

use super::{Registries, follow::Waiting, image, inspect::load};
use crate::connection::Connection;

#[derive(Args)]
#[command(group(ArgGroup::new("target").required(true).multiple(true)))]
pub struct Apply {
    /// An image, or a folder under the controller's --local-root
    #[arg(value_name = "RELEASE", value_parser = image, group = "target")]
    release: Option<String>,
    /// Alone, one of the available updates; beside a release, the version that it must have
    #[arg(long, value_name = "VERSION", group = "target")]
    to: Option<String>,
    /// Waive the signature and the preconditions; a folder or a tag needs this
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    registries: Registries,
    #[command(flatten)]
    waiting: Waiting,
}

#[derive(Args)]
pub struct Rollback {
    /// Waive the signature and the preconditions; a lower minor version needs this
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    waiting: Waiting,
}

pub async fn apply(connection: &Connection, arguments: Apply) -> Result<ExitCode> {
    let (image, version) =
        (arguments.release.unwrap_or_default(), arguments.to.unwrap_or_default().trim().to_owned());
    let mut update = Update { version, image, force: arguments.force, ..Update::default() };
    let client = connection.client().await?;
    let stored = requests::cluster_version(&client).await?;
    if let Some(head) = requests::namesake(stored.as_ref(), &update) {
        let image = &update.image;
        match load(image, &arguments.registries.access()?, DEFAULT_PROFILE).await {
            Ok((payload, _)) => requests::tell_apart(&client, head, &payload, &mut update).await?,
            Err(_) => eprintln!(
                "warning: the cluster has accepted {image} already; if that has changed since, give its version with --to"
            ),
        }
    }
    arguments.waiting.follow(&client, requests::set_target(&client, stored.as_ref(), update).await?).await
}

pub async fn rollback(connection: &Connection, arguments: Rollback) -> Result<ExitCode> {
    let client = connection.client().await?;
    arguments.waiting.follow(&client, requests::roll_back(&client, arguments.force).await?).await
}
