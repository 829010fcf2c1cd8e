//! `boatswain operator approve` and `rollback`.

use std::process::ExitCode;

use anyhow::Result;
use boatswain_operators::requests;
use clap::Args;

use super::{
    follow::{Waiting, follow},
    name,
};
use crate::connection::Connection;

#[derive(Args)]
pub struct Approve {
    /// The package whose plan waits
    #[arg(value_name = "PACKAGE", value_parser = name)]
    package: String,
    /// Approve only if this is still the plan that waits
    #[arg(long, value_name = "NAME", value_parser = name)]
    plan: Option<String>,
    #[command(flatten)]
    waiting: Waiting,
}

#[derive(Args)]
pub struct Rollback {
    /// The package
    #[arg(value_name = "PACKAGE", value_parser = name)]
    package: String,
    #[command(flatten)]
    waiting: Waiting,
}

pub async fn approve(
    connection: &Connection,
    Approve { package, plan: expected, waiting }: Approve,
) -> Result<ExitCode> {
    let client = connection.client().await?;
    let subscription = requests::subscription_to(&client, connection.namespace(), &package).await?;
    eprintln!("{}", requests::approve(&client, &subscription, expected.as_deref()).await?);
    follow(&client, &subscription, &waiting).await
}

pub async fn rollback(connection: &Connection, Rollback { package, waiting }: Rollback) -> Result<ExitCode> {
    let client = connection.client().await?;
    let subscription = requests::subscription_to(&client, connection.namespace(), &package).await?;
    eprintln!("{}", requests::roll_back(&client, &subscription).await?);
    follow(&client, &subscription, &waiting).await
}
