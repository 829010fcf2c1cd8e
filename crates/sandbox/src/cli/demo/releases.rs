//! The demo's third part: a running workload is upgraded and downgraded.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::{apps::v1::Deployment, core::v1::Service};
use kube::Api;

use super::{Demo, heading};
use crate::util;

macro_rules! examples {
    ($($version:literal / $file:literal),*) => {
        [$(($version, $file, include_str!(concat!("../../../manifests/releases/", $version, "/greeter/", $file)))),*]
    };
}

/// Each file of the two example releases, after its version and its name.
const FILES: [(&str, &str, &str); 6] = examples![
    "1.0.0" / "00-namespace.yaml",
    "1.0.0" / "10-deployment.yaml",
    "1.0.1" / "00-namespace.yaml",
    "1.0.1" / "0000_90_greeter_monitoring.yaml",
    "1.0.1" / "10-metrics.yaml",
    "1.0.1" / "20-deployment.yaml"
];
const NAME: &str = "greeter";
const COLUMNS: &str = "custom-columns=DEPLOYMENT:.metadata.name,CONTAINERS:.spec.template.spec.containers[*].name,READY:.status.readyReplicas";

impl Demo {
    pub(super) async fn upgrade_and_downgrade(&self) -> Result<()> {
        heading("Building two releases of a workload, and installing the first");
        let (older, newer) = (self.build_release("1.0.0").await?, self.build_release("1.0.1").await?);
        println!("A folder has no signature, so it takes --force.");
        self.boatswain(&["release", "apply", "--force", &older]).await?;
        self.kubectl(&["-n", NAME, "rollout", "status", "deployment/greeter", "--timeout=2m"]).await?;

        heading("Upgrading: the workload gains a first container, and objects beside it");
        self.boatswain(&["release", "apply", "--force", &newer]).await?;
        self.kubectl(&["-n", NAME, "get", "deployments", "-o", COLUMNS]).await?;

        heading("Downgrading: all of that goes again");
        self.boatswain(&["release", "plan", "--force", &older]).await?;
        self.boatswain(&["release", "rollback", "--force"]).await?;
        self.kubectl(&["-n", NAME, "get", "deployments", "-o", COLUMNS]).await?;
        self.kubectl(&["get", "clusterversion"]).await?;
        let client = self.sandbox.client().await?;
        let deployment = Api::<Deployment>::namespaced(client.clone(), NAME)
            .get(NAME)
            .await
            .context("cannot read the Deployment")?;
        let pod = deployment.spec.and_then(|spec| spec.template.spec).unwrap_or_default();
        let service = Api::<Service>::namespaced(client, NAME)
            .get_opt("metrics")
            .await
            .context("cannot read the Service")?;
        ensure!(
            pod.containers.len() == 1 && pod.volumes.is_none() && service.is_none(),
            "a part of 1.0.1 is left over"
        );
        println!("The container, its volumes and the new objects are gone.");
        Ok(())
    }

    /// Returns its folder.
    async fn build_release(&self, version: &str) -> Result<String> {
        let source = self.sandbox.dir().join(version).join(NAME);
        util::create_dir(&source)?;
        FILES
            .iter()
            .filter(|(of, ..)| *of == version)
            .try_for_each(|(_, name, text)| util::write(&source.join(name), text))?;
        let built = self.sandbox.kit_dir().join("releases").join(version).to_string_lossy().into_owned();
        self.boatswain(&[
            "release",
            "build",
            "--version",
            version,
            "--dir",
            &built,
            &source.to_string_lossy(),
        ])
        .await?;
        Ok(built)
    }
}
