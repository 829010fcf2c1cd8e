//! `boatswain operator search` and `list`.

use std::process::ExitCode;

use anyhow::Result;
use boatswain_operators::requests::{self, Installed};
use clap::Args;
use serde_json::json;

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

pub async fn search(connection: &Connection, arguments: Search) -> Result<ExitCode> {
    let (client, text) = (connection.client().await?, arguments.text.unwrap_or_default());
    let found = requests::search(&client, connection.namespace(), &text).await?;
    if found.is_empty() {
        eprintln!("No catalog offers such a package. `kubectl get catalogsources -A` lists the catalogs.");
    }
    let rows = found.iter().map(|it| {
        [&it.package, &it.version, &it.default_channel, &it.catalog, &it.display_name].map(String::clone)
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

pub async fn list(connection: &Connection, arguments: List) -> Result<ExitCode> {
    let (client, namespace) = (connection.client().await?, connection.namespace());
    let rows = requests::installed(&client, namespace).await?;
    arguments.output.print(&json!({ "operators": rows }), || {
        let cells = |row: &Installed| {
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
