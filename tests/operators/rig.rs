//! A world with the `operators` component installed, and bundles to install in it.

use std::path::{Path, PathBuf};

use boatswain_sandbox::SimulatedKubelet;
use boatswain_testkit::eventually;
use serde_json::{Value, json};

pub use crate::releases::rig::{EXAMPLES, add_node, errands, get_in, namespace, renewals};
use crate::{
    controller::Controller,
    world::{Ran, World, holds},
};

pub const COMPONENT: &str = "--components=operators";
/// Where operators are installed, unless a test says otherwise.
pub const HOME: &str = "ops";
const MODES: [&str; 4] = ["OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces"];

pub async fn prepare(world: World) -> World {
    world.boatswain(&["install", "--no-deployment", COMPONENT]).await.ok();
    world.apply(namespace("olm")).await;
    world
}

/// With a Node on which any pod is Ready at once, and a controller, which must be dropped first to show its log.
pub async fn start() -> (Controller, SimulatedKubelet, World) {
    let world = prepare(World::simulated().await).await;
    let (node, running) = (add_node(&world).await, controller(&world));
    (running, node, world)
}

pub fn controller(world: &World) -> Controller {
    world.controller(&[COMPONENT, "--lease-duration=9"])
}

/// A bundle that a test makes up.
#[derive(Clone)]
pub struct Op {
    pub package: String,
    pub csv: Value,
    pub objects: Vec<Value>,
    pub dependencies: Vec<Value>,
}

/// One Deployment, a permission, and the CRD `things.PACKAGE.example`, in any install mode.
pub fn op(package: &str, version: &str) -> Op {
    let (labels, name) = (json!({ "app": package }), format!("things.{package}.example"));
    let pod = json!({ "serviceAccountName": package, "containers": [{ "name": "main", "image": format!("r/{package}:{version}") }] });
    let deployment = json!({ "name": package, "spec": { "selector": { "matchLabels": labels }, "template": { "metadata": { "labels": labels }, "spec": pod } } });
    let permission = json!({ "serviceAccountName": package, "rules": [{ "apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"] }] });
    let csv = json!({
        "apiVersion": "operators.coreos.com/v1alpha1", "kind": "ClusterServiceVersion", "metadata": { "name": format!("{package}.v{version}") },
        "spec": {
            "displayName": package, "version": version, "installModes": MODES.map(|mode| json!({ "type": mode, "supported": true })),
            "customresourcedefinitions": { "owned": [{ "name": name, "version": "v1", "kind": "Thing" }] },
            "install": { "strategy": "deployment", "spec": { "deployments": [deployment], "permissions": [permission] } },
        },
    });
    Op {
        package: package.into(),
        csv,
        objects: vec![crate::releases::rig::crd(&format!("{package}.example"), "Thing")],
        dependencies: Vec::new(),
    }
}

impl Op {
    pub fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    pub fn needing(self, package: &str, range: &str) -> Self {
        self.with(|op| {
            op.dependencies
                .push(json!({ "type": "olm.package", "value": { "packageName": package, "version": range } }))
        })
    }

    pub fn pod(&mut self) -> &mut Value {
        &mut self.csv["spec"]["install"]["spec"]["deployments"][0]["spec"]["template"]["spec"]
    }

    /// It serves `v1` and stores `v2`.
    pub fn storing_v2(self) -> Self {
        self.with(|op| {
            let versions = op.objects[0]["spec"]["versions"].as_array_mut().unwrap();
            let mut v2 = versions[0].clone();
            (v2["name"], versions[0]["storage"]) = (json!("v2"), json!(false));
            versions.push(v2);
        })
    }

    /// Its pods find no Node.
    pub fn broken(self) -> Self {
        self.with(|op| op.pod()["nodeSelector"] = json!({ "nowhere": "true" }))
    }

    /// With an admission and a conversion webhook, which no simulated pod answers.
    pub fn with_webhooks(self) -> Self {
        self.with(|op| {
            let group = format!("{}.example", op.package);
            let webhook = |kind: &str| json!({ "type": kind, "generateName": format!("hook.{group}"), "deploymentName": op.package, "admissionReviewVersions": ["v1"], "sideEffects": "None" });
            let [mut admission, mut conversion] = ["ValidatingAdmissionWebhook", "ConversionWebhook"].map(webhook);
            admission["rules"] = json!([{ "apiGroups": [group], "apiVersions": ["v1"], "resources": ["things"], "operations": ["CREATE"] }]);
            conversion["conversionCRDs"] = json!([format!("things.{group}")]);
            op.csv["spec"]["webhookdefinitions"] = json!([admission, conversion]);
            op.csv["spec"]["installModes"] = json!([{ "type": "AllNamespaces", "supported": true }]);
        })
    }

    pub fn write(&self, folder: &Path) {
        let annotations = json!({ "operators.operatorframework.io.bundle.package.v1": self.package, "operators.operatorframework.io.bundle.channels.v1": "stable" });
        let objects = Vec::from_iter([&self.csv].into_iter().chain(&self.objects));
        for (path, content) in [
            ("manifests/all.json", json!(objects)),
            ("metadata/annotations.yaml", json!({ "annotations": annotations })),
            ("metadata/dependencies.yaml", json!({ "dependencies": self.dependencies })),
        ] {
            let path = folder.join(self.csv["metadata"]["name"].as_str().unwrap()).join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, content.to_string()).unwrap();
        }
    }
}

pub fn catalog_dir(world: &World) -> PathBuf {
    world.sandbox.kit_dir().join("catalog")
}

pub fn source(name: &str, image: &str) -> Value {
    let spec = json!({ "sourceType": "grpc", "image": image, "updateStrategy": { "registryPoll": { "interval": "1s" } } });
    json!({ "apiVersion": "operators.coreos.com/v1alpha1", "kind": "CatalogSource", "metadata": { "name": name, "namespace": "olm" }, "spec": spec })
}

/// Adds these to the catalog `test`, and waits until it lists them.
pub async fn publish(world: &World, ops: &[Op]) {
    ops.iter().for_each(|op| op.write(&world.path("bundles")));
    publish_folders(world, &[&world.path("bundles")]).await;
    for op in ops {
        awaited(world, "", &format!("packagemanifest/{}", op.package), |listed| {
            listed.to_string().contains(&op.csv["metadata"]["name"].to_string())
        })
        .await;
    }
}

pub async fn publish_folders(world: &World, folders: &[&Path]) {
    let catalog = catalog_dir(world);
    let arguments = ["operator", "catalog", "build", "--dir", catalog.to_str().unwrap()]
        .into_iter()
        .chain(folders.iter().map(|it| it.to_str().unwrap()));
    let image = world.boatswain(&Vec::from_iter(arguments)).await.ok();
    world.apply(source("test", image.trim())).await;
}

/// `boatswain operator`, with these words, in `HOME` unless they have a `-n`.
pub async fn operator(world: &World, words: &str) -> Ran {
    let mut arguments = Vec::from_iter(["operator"].into_iter().chain(words.split(' ')));
    if !arguments.contains(&"-n") {
        arguments.extend(["-n", HOME]);
    }
    if ["install", "approve", "rollback", "remove"].contains(&arguments[1]) {
        arguments.push("--timeout=150");
    }
    world.boatswain(&arguments).await
}

/// `kubectl`, with these words, in `HOME` unless they have a `-n`.
pub async fn kubectl(world: &World, words: &str) -> Ran {
    world.kubectl(&Vec::from_iter(["-n", HOME].into_iter().chain(words.split(' ')))).await
}

pub async fn patch(world: &World, object: &str, patch: Value) {
    world.kubectl(&["-n", HOME, "patch", object, "--type=merge", "-p", &patch.to_string()]).await.ok();
}

pub async fn set(world: &World, settings: Value) {
    let metadata = json!({ "name": "operator-settings", "namespace": "boatswain-system" });
    world
        .apply(json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": settings }))
        .await;
}

/// Waits until the object, which is null while there is none, passes `test`.
pub async fn awaited(world: &World, namespace: &str, object: &str, test: impl Fn(&Value) -> bool) -> Value {
    eventually(object, async || {
        let live = get_in(world, namespace, object).await.unwrap_or_default();
        holds(test(&live), (&live["metadata"]["annotations"]["boatswain.dev/report"], &live["status"]))
            .map(|()| live)
    })
    .await
}

pub async fn await_phase(world: &World, csv: &str, phase: &str, reason: &str) -> Value {
    awaited(world, HOME, &format!("csv/{csv}"), |it| {
        it["status"]["phase"] == phase && it["status"]["reason"] == reason
    })
    .await
}

/// Waits until these are all the ClusterServiceVersions in `HOME`, and each has succeeded.
pub async fn await_only(world: &World, csvs: &str) {
    eventually(csvs, async || {
        let listed =
            kubectl(world, "get csv --no-headers -o custom-columns=N:.metadata.name,P:.status.phase")
                .await
                .ok();
        holds(
            listed.split_whitespace().eq(csvs.split_whitespace().flat_map(|csv| [csv, "Succeeded"])),
            listed,
        )
    })
    .await;
}

/// Waits until `why` says these words about an object in `HOME`, and returns all that it says.
pub async fn told(world: &World, object: &str, words: &str) -> String {
    eventually(&format!("`why {object}` to say {words}"), async || {
        let ran = world.boatswain(&["why", object]).await;
        let text = ran.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
        if text.contains(words) { Ok(text) } else { Err(text + &ran.stderr) }
    })
    .await
}

/// What boatswain has said in a namespace, each as `Type Reason: message`.
pub async fn events(world: &World, namespace: &str) -> Vec<String> {
    let listed = world
        .kubectl(&["-n", namespace, "get", "events", "--field-selector=source=boatswain", "-o", "json"])
        .await
        .json();
    let line = |it: &Value| {
        format!(
            "{} {}: {}",
            it["type"].as_str().unwrap(),
            it["reason"].as_str().unwrap(),
            it["message"].as_str().unwrap()
        )
    };
    listed["items"].as_array().unwrap().iter().map(line).collect()
}

/// Each reason in a ClusterServiceVersion's history, but for the wait that a quick pod spares it.
pub fn history(csv: &Value) -> Vec<&str> {
    csv["status"]["conditions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["reason"].as_str().unwrap())
        .filter(|it| *it != "InstallWaiting")
        .collect()
}

/// Every object that a ClusterServiceVersion owns.
pub async fn owned(world: &World) -> Vec<String> {
    let kinds = "deployments,services,secrets,configmaps,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings,crds,apiservices,\
                 validatingwebhookconfigurations,mutatingwebhookconfigurations,operatorconditions,csv";
    let listed = world
        .kubectl(&["get", kinds, "-A", "-o", "json", "-l", "olm.owner.kind=ClusterServiceVersion"])
        .await
        .json();
    let line = |it: &Value| {
        format!(
            "{} {} {} of {}",
            it["kind"],
            it["metadata"]["namespace"],
            it["metadata"]["name"],
            it["metadata"]["labels"]["olm.owner"]
        )
    };
    listed["items"].as_array().unwrap().iter().map(line).collect()
}

pub async fn await_nothing_left(world: &World) {
    eventually("all that was installed to go", async || {
        let bundles = world
            .kubectl(&[
                "-n",
                "boatswain-system",
                "get",
                "secrets",
                "-o",
                "name",
                "-l",
                "boatswain.dev/bundle-for",
            ])
            .await
            .ok();
        let left = owned(world).await;
        holds(left.is_empty() && bundles.is_empty(), (left, bundles))
    })
    .await;
}

pub async fn may(world: &World, account: &str, words: &str) -> bool {
    let request = Vec::from_iter(["-n", HOME].into_iter().chain(words.split(' ')));
    world.may(&format!("system:serviceaccount:{HOME}:{account}"), &request).await
}

pub async fn await_right(world: &World, account: &str, words: &str, is_held: bool) {
    eventually(words, async || holds(may(world, account, words).await == is_held, !is_held)).await;
}
