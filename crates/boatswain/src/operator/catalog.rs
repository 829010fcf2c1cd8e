//! `boatswain operator catalog build`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use boatswain_catalog::build::{self, Folder};
use boatswain_registry::Reference;
use clap::{ArgGroup, Args, Subcommand};
use serde_json::json;

use crate::{output::Output, registries::Registries};

#[derive(Subcommand)]
pub enum Command {
    /// Make a catalog of bundle folders, as a folder or a pushed image
    Build(Build),
}

#[derive(Args)]
#[command(group(ArgGroup::new("destination").required(true)))]
pub struct Build {
    /// Bundles, each with manifests/ and metadata/, or folders that hold such
    #[arg(value_name = "FOLDER", required = true)]
    folders: Vec<PathBuf>,
    /// Write the catalog into this folder, which may hold an earlier one and nothing else
    #[arg(long, value_name = "DIR", group = "destination")]
    dir: Option<PathBuf>,
    /// Push the catalog; the tag is latest unless one is given
    #[arg(long, value_name = "REGISTRY/REPOSITORY[:TAG]", group = "destination")]
    push: Option<Reference>,
    /// Push each bundle as an image under this path, instead of embedding it in the catalog
    #[arg(long, value_name = "REGISTRY/PATH")]
    push_bundles: Option<Reference>,
    #[command(flatten)]
    registries: Registries,
    #[command(flatten)]
    output: Output,
}

pub async fn run(Command::Build(arguments): Command) -> Result<ExitCode> {
    let mut paths = Vec::new();
    for folder in &arguments.folders {
        paths.extend(build::find(
            &folder.canonicalize().with_context(|| format!("cannot find {}", folder.display()))?,
        )?);
    }
    paths.sort();
    paths.dedup();
    let mut bundles = paths.iter().map(|path| Folder::read(path)).collect::<Result<Vec<_>, _>>()?;
    // Nothing is pushed for a catalog that would be refused.
    let mut built = build::catalog(&bundles)?;
    if let Some(repository) = &arguments.push_bundles {
        let access = arguments.registries.access()?;
        for bundle in &mut bundles {
            bundle.push(&access, repository).await?;
        }
        built = build::catalog(&bundles)?;
    }
    let (image, digest) = match (&arguments.push, &arguments.dir) {
        (Some(reference), _) => {
            let digest = built.push(&arguments.registries.access()?, reference).await?;
            (format!("{reference}:{}", reference.tag().unwrap_or("latest")), Some(digest))
        }
        (None, folder) => {
            let folder = folder.as_ref().context("give --dir or --push")?;
            built.save(folder)?;
            let folder = folder.canonicalize().context("cannot find the folder again")?;
            (format!("file://{}", folder.display()), None)
        }
    };
    let packages: Vec<&str> = built.index.packages.keys().map(String::as_str).collect();
    eprintln!(
        "Built a catalog of {}, with {} {}.",
        packages.join(", "),
        bundles.len(),
        if bundles.len() == 1 { "bundle" } else { "bundles" }
    );
    arguments
        .output
        .print(&json!({ "image": image, "digest": digest, "packages": packages }), || image.clone())?;
    Ok(ExitCode::SUCCESS)
}
