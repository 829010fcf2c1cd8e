//! Finds the cluster as kubectl does.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use clap::Args;
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// The kubeconfig [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The namespace, for kinds that have one; Hosts and HostProfiles do not
    #[arg(short, long, global = true, value_name = "NAME")]
    namespace: Option<String>,
}

impl Connection {
    pub async fn config(&self) -> Result<Config> {
        let mut merged: Option<Kubeconfig> = None;
        for path in self.paths() {
            let next = read(&path)?;
            merged = Some(match merged {
                Some(merged) => {
                    merged.merge(next).with_context(|| format!("cannot merge {}", path.display()))?
                }
                None => next,
            });
        }
        let mut config = match merged {
            Some(kubeconfig) => {
                let options =
                    KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
                let config = Config::from_custom_kubeconfig(kubeconfig, &options).await;
                config
                    .context("cannot use the kubeconfig; `kubectl config get-contexts` lists its contexts")?
            }
            None => Config::incluster()
                .map_err(|_| anyhow!("there is no kubeconfig; set KUBECONFIG, or give --kubeconfig"))?,
        };
        if let Some(namespace) = &self.namespace {
            config.default_namespace.clone_from(namespace);
        }
        Ok(config)
    }

    pub async fn client(&self) -> Result<Client> {
        Ok(boatswain_runtime::connect(self.config().await?)?)
    }

    /// A file that is named by the flag must exist. Of the others, missing ones are skipped.
    fn paths(&self) -> Vec<PathBuf> {
        if let Some(path) = &self.kubeconfig {
            return vec![path.clone()];
        }
        let mut paths: Vec<PathBuf> = match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
            Some(list) => std::env::split_paths(&list).collect(),
            None => std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
        };
        paths.retain(|path| path.exists());
        paths
    }
}

fn read(path: &Path) -> Result<Kubeconfig> {
    match Kubeconfig::read_from(path) {
        Ok(kubeconfig) => Ok(kubeconfig),
        Err(KubeconfigError::ReadConfig(source, _)) => {
            Err(source).with_context(|| format!("cannot read {}", path.display()))
        }
        // The parser's own message quotes the file's lines, and those hold credentials.
        Err(_) => {
            boatswain_manifests::read_file(path)?;
            Err(anyhow!("{} is not a kubeconfig; `kubectl config view` shows what is wrong", path.display()))
        }
    }
}
