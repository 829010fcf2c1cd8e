//! Finds the cluster as kubectl does.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use boatswain_api::{ObjectRef, machines, operators, text::one_line};
use boatswain_explain::Target;
use clap::Args;
use kube::{
    Api, Client, Config,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams},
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
            None => self.in_cluster()?,
        };
        if let Some(namespace) = &self.namespace {
            config.default_namespace.clone_from(namespace);
        }
        Ok(config)
    }

    pub async fn client(&self) -> Result<Client> {
        Ok(boatswain_runtime::connect(self.config().await?)?)
    }

    /// The namespace that `-n` names.
    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    /// Gives an object of a namespaced kind its namespace: that of `-n`, or else the context's, or else the
    /// only one in which it exists.
    pub async fn locate(&self, client: &Client, object: ObjectRef) -> Result<ObjectRef> {
        let usual = client.default_namespace();
        let mut homes = Vec::new();
        let is_name = object.name.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c));
        ensure!(
            is_name && !object.name.is_empty(),
            "no {} can be named \"{}\"",
            object.kind,
            one_line(&object.name, 80)
        );
        if self.namespace.is_none() {
            let (group, version) = match object.kind.as_str() {
                "Machine" | "MachineSet" | "MachineHealthCheck" => (machines::names::GROUP, "v1beta1"),
                "OperatorGroup" => (operators::names::GROUP, "v1"),
                _ => (operators::names::GROUP, "v1alpha1"),
            };
            let kind = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, &object.kind));
            let named = ListParams::default().fields(&format!("metadata.name={}", object.name));
            let named = named.labels(&format!("!{}", operators::names::COPIED_LABEL));
            // If this fails, so does the command's own request, with the better message.
            let found = Api::<DynamicObject>::all_with(client.clone(), &kind).list_metadata(&named).await;
            homes.extend(found.into_iter().flatten().filter_map(|found| found.metadata.namespace));
        }
        let namespace = match homes.as_slice() {
            [only] => only,
            all if all.is_empty() || all.iter().any(|home| home == usual) => usual,
            all => bail!("{object} exists in {}; give -n", all.join(" and ")),
        };
        Ok(ObjectRef { namespace: Some(namespace.to_owned()), ..object })
    }

    /// The same target, with a namespace if its kind has one.
    pub async fn complete(&self, client: &Client, target: Option<Target>) -> Result<Option<Target>> {
        match target {
            Some(Target::MachineApi(object)) if object.namespace.is_none() => {
                Ok(Some(Target::MachineApi(self.locate(client, object).await?)))
            }
            Some(Target::Operators(object)) if object.namespace.is_none() => {
                Ok(Some(Target::Operators(self.locate(client, object).await?)))
            }
            other => Ok(other),
        }
    }

    /// Whoever names a context may well mean another cluster than the pod's own.
    fn in_cluster(&self) -> Result<Config> {
        if let Some(context) = &self.context {
            bail!(
                "there is no kubeconfig, and so no context {context}; set KUBECONFIG, or give --kubeconfig"
            );
        }
        Config::incluster()
            .map_err(|_| anyhow!("there is no kubeconfig; set KUBECONFIG, or give --kubeconfig"))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_named_context_never_falls_back_to_the_pods_own_cluster() {
        let connection =
            Connection { kubeconfig: None, context: Some("staging".to_owned()), namespace: None };
        let refusal = connection.in_cluster().map(drop).unwrap_err().to_string();
        assert!(refusal.contains("no context staging"), "{refusal}");
    }
}
