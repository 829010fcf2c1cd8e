//! The demo's fourth part: an operator is installed from a catalog, and serves the API server.

use anyhow::Result;

use super::{Demo, IMAGE, heading};
use crate::{SandboxRegistry, util};

macro_rules! examples {
    ($($file:literal),*) => {
        [$(($file, include_str!(concat!("../../../manifests/operators/", $file)))),*]
    };
}

const FILES: [(&str, &str); 4] = examples![
    "greeter/1.0.0/metadata/annotations.yaml",
    "greeter/1.0.0/manifests/greetings.crd.yaml",
    "greeter/1.0.0/manifests/greeter.clusterserviceversion.yaml",
    "greeting.yaml"
];
const CATALOG: &str = include_str!("../../../manifests/operators/catalog.yaml");
const EXAMPLE_IMAGE: &str = "registry.example/catalog:latest";
const OPERATOR_IMAGE: &str = "registry.example/greeter-operator:1.0.0";
const NAMESPACE: &str = "greeter-system";
const COLUMNS: &str =
    "custom-columns=NAME:.metadata.name,MESSAGE:.spec.message,SEEN-BY:.metadata.labels.seen-by";

impl Demo {
    pub(super) async fn install_an_operator(&self, registry: Option<&SandboxRegistry>) -> Result<()> {
        heading("Building a catalog of an operator's bundle, and seeing what it would be granted");
        let path = |file: &str| self.sandbox.dir().join(file);
        for (file, text) in FILES {
            path(file).parent().map_or(Ok(()), util::create_dir)?;
            util::write(&path(file), text.replace(OPERATOR_IMAGE, &format!("registry.example/{IMAGE}")))?;
        }
        let (bundle, folder) =
            (path("greeter").to_string_lossy().into_owned(), self.sandbox.kit_dir().join("catalog"));
        let (option, place, image) = match &registry {
            Some(_) => (
                "--push",
                format!("{}/catalog", SandboxRegistry::ADDRESS),
                format!("{}/catalog", SandboxRegistry::ADDRESS),
            ),
            None => ("--dir", folder.display().to_string(), format!("file://{}", folder.display())),
        };
        self.boatswain(&["operator", "catalog", "build", option, &place, &bundle]).await?;
        util::write(&path("catalog.yaml"), CATALOG.replace(EXAMPLE_IMAGE, &image))?;
        self.kubectl(&["apply", "-f", &path("catalog.yaml").to_string_lossy()]).await?;
        self.kubectl(&["wait", "--for=create", "packagemanifest/greeter", "--timeout=2m"]).await?;
        self.boatswain(&["operator", "plan", "-n", NAMESPACE, "greeter"]).await?;
        let Some(registry) = registry else {
            println!("Running the operator needs real hosts, and docker-registry.");
            return Ok(());
        };

        heading("Installing it: a host pulls its image, and the API server calls its pod");
        registry.push_program(&self.sandbox.launcher.program, &[IMAGE]).await?;
        self.sandbox.route_to_pods().await?;
        self.boatswain(&["operator", "install", "-n", NAMESPACE, "greeter"]).await?;
        self.kubectl(&["apply", "-f", &path("greeting.yaml").to_string_lossy()]).await?;
        println!(
            "It was written as v1alpha1. The operator's webhooks have labelled it, and convert it to v1."
        );
        self.kubectl(&["get", "greetings.v1.greeter.example", "-o", COLUMNS]).await?;
        self.boatswain(&["operator", "list"]).await
    }
}
