//! The flags that `run` and `host plan` share.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use clap::{Args, value_parser};

#[derive(Args)]
pub struct HostSettings {
    /// Allow kits, releases and catalogs to be file:/// URLs under this folder
    #[arg(long, value_name = "DIR")]
    local_root: Option<PathBuf>,
    /// Where to keep fetched kits and releases, and catalogs' indexes [default: ~/.cache/boatswain]
    #[arg(long, value_name = "DIR", env = "BOATSWAIN_CACHE")]
    cache_dir: Option<PathBuf>,
    /// How many hosts to work on at once
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = value_parser!(u16).range(1..))]
    parallel: u16,
}

impl HostSettings {
    pub fn resolve(&self, probe_interval: Duration) -> Result<boatswain_hosts::Settings> {
        let caches = std::env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
        let caches = caches.or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let cache_dir = self.cache_dir.clone().or_else(|| Some(caches?.join("boatswain")));
        let local_root = self.local_root.as_ref().map(|root| {
            root.canonicalize().with_context(|| format!("cannot use {} as --local-root", root.display()))
        });
        Ok(boatswain_hosts::Settings {
            parallel: self.parallel.into(),
            probe_interval,
            cache_dir: cache_dir.context("there is no home folder; give --cache-dir")?,
            local_root: local_root.transpose()?,
        })
    }
}
