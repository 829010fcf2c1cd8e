//! `boatswain host plan`.

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Result, bail, ensure};
use boatswain_api::{Host, HostProfile, text::one_line};
use boatswain_hosts::{Preview, preview};
use boatswain_runtime::Runtime;
use clap::Args;
use kube::ResourceExt;
use serde_json::json;

use super::{all_hosts, find};
use crate::{
    connection::Connection,
    host_settings::HostSettings,
    output::{Output, blocker_lines, exit_code},
};

#[derive(Args)]
#[command(
    after_help = "The machines are probed from here, so this needs a route to them, and their key Secrets."
)]
pub struct Plan {
    /// The Hosts [default: those that the files bear on, or else all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Plan as if the Hosts and HostProfiles in this file were applied; may be repeated
    #[arg(short, long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    settings: HostSettings,
    #[command(flatten)]
    output: Output,
}

pub async fn run(connection: &Connection, arguments: Plan) -> Result<ExitCode> {
    let (proposed, profiles) = read_files(&arguments.files)?;
    let runtime = Runtime::new(connection.config().await?, true)?;
    let all = all_hosts(&runtime.client()).await?;
    if arguments.files.is_empty() {
        arguments.names.iter().try_for_each(|name| all.ensure_parses(name))?;
    }
    let mut hosts = all.parsed;
    let proposed_names: Vec<String> = proposed.iter().map(ResourceExt::name_any).collect();
    for host in proposed {
        match hosts.iter_mut().find(|known| known.name_any() == host.name_any()) {
            Some(known) => known.spec = host.spec,
            None => hosts.push(Host::new(&host.name_any(), host.spec)),
        }
    }
    if !arguments.names.is_empty() {
        hosts = arguments.names.iter().map(|name| find(&hosts, name).cloned()).collect::<Result<_>>()?;
    } else if !arguments.files.is_empty() {
        let uses_proposed =
            |host: &Host| profiles.iter().any(|profile| profile.name_any() == host.spec.profile);
        hosts.retain(|host| proposed_names.contains(&host.name_any()) || uses_proposed(host));
    }
    let previews = preview(runtime, &arguments.settings.resolve(Duration::ZERO)?, hosts, &profiles).await?;
    arguments.output.print(&json!({ "hosts": previews }), || {
        if previews.is_empty() {
            "There are no Hosts to plan for.".to_owned()
        } else {
            previews.iter().map(render).collect()
        }
    })?;
    Ok(exit_code(previews.iter().any(|preview| !preview.blockers.is_empty())))
}

fn read_files(paths: &[PathBuf]) -> Result<(Vec<Host>, Vec<HostProfile>)> {
    let (mut hosts, mut profiles) = (Vec::new(), Vec::new());
    for path in paths {
        let before = hosts.len() + profiles.len();
        for document in boatswain_manifests::read_file(path)? {
            match (document.kind(), document.name()) {
                (Some("Host"), Some(_)) => hosts.push(document.parse()?),
                (Some("HostProfile"), Some(_)) => profiles.push(document.parse()?),
                (Some(kind @ ("Host" | "HostProfile")), None) => {
                    bail!("{}: a {kind} lacks metadata.name", path.display())
                }
                _ => {}
            }
        }
        ensure!(
            hosts.len() + profiles.len() > before,
            "{} holds no object of kind Host or HostProfile",
            path.display()
        );
    }
    Ok((hosts, profiles))
}

fn render(preview: &Preview) -> String {
    let name = one_line(&preview.host, 253);
    if preview.steps.is_empty() && preview.blockers.is_empty() {
        return format!("Host/{name}: nothing to do\n");
    }
    let steps = preview.steps.iter().map(|step| format!("  {}\n", one_line(step, 1100)));
    let blockers = preview.blockers.iter().map(|blocker| blocker_lines(blocker) + "\n");
    [format!("Host/{name}:\n")].into_iter().chain(steps).chain(blockers).collect()
}
