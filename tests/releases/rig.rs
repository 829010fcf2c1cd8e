//! A world with the `releases` component installed, and releases to apply to it.

use std::path::{Path, PathBuf};

use boatswain_api::releases::{ClusterVersion, StatusCondition};
use boatswain_sandbox::{KubeletOptions, SimulatedKubelet};
use boatswain_testkit::{Class, eventually};
use kube::Api;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

pub use crate::objects::crd;
use crate::{
    controller::Controller,
    world::{Ran, World, holds},
};

pub const COMPONENT: &str = "--components=releases";
pub const VERSION: &str = "clusterversion/version";
pub const CLUSTER_ID: &str = "00000000-0000-4000-8000-000000000000";
/// Where the objects that tests make up are.
pub const APP: &str = "app";
pub const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples");

pub async fn start() -> World {
    with_releases(World::simulated().await).await
}

pub async fn with_releases(world: World) -> World {
    world.boatswain(&["install", "--no-deployment", COMPONENT]).await.ok();
    world
}

/// With OpenShift's own CRDs, from this folder.
pub async fn start_with_crds(crds: &Path) -> World {
    let world = World::simulated().await;
    world.kubectl(&["create", "-f", crds.to_str().unwrap()]).await.ok();
    with_releases(world).await
}

pub fn controller(world: &World) -> Controller {
    world.controller(&[COMPONENT])
}

/// A Node on which any pod is Ready at once.
pub async fn add_node(world: &World) -> SimulatedKubelet {
    let kubelet = world.ready_kubelet(KubeletOptions::named("node")).await;
    world.kubectl(&["label", "node/node", "node-role.kubernetes.io/master="]).await.ok();
    kubelet
}

pub fn object(api_version: &str, kind: &str, name: &str, mut fields: Value) -> Value {
    (fields["apiVersion"], fields["kind"]) = (json!(api_version), json!(kind));
    fields["metadata"]["name"] = json!(name);
    if !["Namespace", "ClusterOperator", "CustomResourceDefinition", "ClusterRole"].contains(&kind) {
        fields["metadata"]["namespace"] = fields["metadata"].get("namespace").cloned().unwrap_or(json!(APP));
    }
    fields
}

pub fn namespace(name: &str) -> Value {
    object("v1", "Namespace", name, json!({}))
}

pub fn config_map(name: &str, value: &str) -> Value {
    object("v1", "ConfigMap", name, json!({ "data": { "key": value } }))
}

pub fn workload(kind: &str, name: &str, pod: Value) -> Value {
    let labels = json!({ "app": name });
    let spec = json!({ "selector": { "matchLabels": labels }, "template": { "metadata": { "labels": labels }, "spec": pod } });
    object("apps/v1", kind, name, json!({ "spec": spec }))
}

pub fn deployment(name: &str, image: &str) -> Value {
    workload("Deployment", name, json!({ "containers": [{ "name": "main", "image": image }] }))
}

pub fn job(name: &str, image: &str) -> Value {
    let pod = json!({ "restartPolicy": "Never", "containers": [{ "name": "main", "image": image }] });
    object("batch/v1", "Job", name, json!({ "spec": { "backoffLimit": 0, "template": { "spec": pod } } }))
}

pub fn gate(name: &str) -> Value {
    let related = json!([{ "group": "", "resource": "namespaces", "name": APP }]);
    let status = json!({ "versions": [{ "name": "operator", "version": "0.0.1-snapshot" }], "relatedObjects": related });
    object("config.openshift.io/v1", "ClusterOperator", name, json!({ "spec": {}, "status": status }))
}

pub fn annotated(mut object: Value, key: &str) -> Value {
    object["metadata"]["annotations"][key] = json!("true");
    object
}

/// Writes a component folder. Each file is named `0000_`, then its `10_component`, then its position.
pub fn component(world: &World, version: &str, objects: &[(&str, Value)]) -> String {
    let folder = world.path(&format!("source-{version}"));
    std::fs::create_dir_all(&folder).unwrap();
    for (position, (place, object)) in objects.iter().enumerate() {
        std::fs::write(folder.join(format!("0000_{place}_{position:04}.json")), object.to_string()).unwrap();
    }
    folder.to_str().unwrap().to_owned()
}

pub fn release_dir(world: &World, version: &str) -> PathBuf {
    world.sandbox.kit_dir().join("releases").join(version)
}

/// Builds a release that the controller may read, and returns its `file://` name.
pub async fn build_from(world: &World, version: &str, components: &[&str]) -> String {
    let folder = release_dir(world, version);
    let arguments =
        [&["release", "build", "--version", version, "--dir", folder.to_str().unwrap()], components].concat();
    world.boatswain(&arguments).await.ok().trim().to_owned()
}

pub async fn build(world: &World, version: &str, objects: &[(&str, Value)]) -> String {
    build_from(world, version, &[&component(world, version, objects)]).await
}

/// `release apply --force`, to its end.
pub async fn apply(world: &World, release: &str) -> Ran {
    world.boatswain(&["release", "apply", "--force", "--timeout=150", release]).await
}

pub async fn request(world: &World, release: &str) {
    world.boatswain(&["release", "apply", "--force", "--no-wait", release]).await.ok();
}

pub async fn set(world: &World, settings: Value) {
    let metadata = json!({ "namespace": "boatswain-system" });
    world
        .apply(object(
            "v1",
            "ConfigMap",
            "release-settings",
            json!({ "metadata": metadata, "data": settings }),
        ))
        .await;
}

/// A ClusterVersion as OpenShift's operator leaves it. `history` has states, versions and images.
pub async fn inherit(world: &World, history: &[(&str, &str, &str)]) {
    let spec = json!({ "clusterID": CLUSTER_ID });
    world.apply(json!({ "apiVersion": "config.openshift.io/v1", "kind": "ClusterVersion", "metadata": { "name": "version" }, "spec": spec })).await;
    let entries = Vec::from_iter(history.iter().map(|(state, version, image)| {
        let time = "2020-01-01T00:00:00Z";
        json!({ "state": state, "version": version, "image": image, "verified": true, "startedTime": time, "completionTime": time })
    }));
    let desired = json!({ "version": history[0].1, "image": history[0].2 });
    let status = json!({ "desired": desired, "history": entries, "observedGeneration": 1, "versionHash": "x", "availableUpdates": [] });
    set_status(world, &[VERSION], status).await;
}

pub async fn set_status(world: &World, object: &[&str], status: Value) {
    let patch = json!({ "status": status }).to_string();
    world
        .kubectl(&[&["patch", "--subresource=status", "--type=merge", "-p", &patch], object].concat())
        .await
        .ok();
}

/// What an operator says once it runs. Each of `adverse` is a condition that has its bad status.
pub async fn report(world: &World, operator: &str, version: &str, adverse: &[&str]) {
    let conditions = [("Available", true), ("Degraded", false), ("Upgradeable", true)].map(|(kind, good)| {
        let status = if good != adverse.contains(&kind) { "True" } else { "False" };
        json!({ "type": kind, "status": status, "reason": "Because", "message": "it says so", "lastTransitionTime": "2020-01-01T00:00:00Z" })
    });
    let status =
        json!({ "conditions": conditions, "versions": [{ "name": "operator", "version": version }] });
    set_status(world, &["co", operator], status).await;
}

pub async fn cluster_version(world: &World) -> ClusterVersion {
    Api::all(world.client.clone()).get("version").await.unwrap()
}

/// Each entry as `version state`, newest first.
pub async fn history(world: &World) -> Vec<String> {
    cluster_version(world)
        .await
        .history()
        .iter()
        .map(|entry| format!("{} {:?}", entry.version, entry.state))
        .collect()
}

/// Waits for a condition with this status and these words in its reason or message.
pub async fn condition(world: &World, kind: &str, status: &str, words: &str) -> StatusCondition {
    eventually(&format!("{kind}={status} with {words}"), async || {
        let version = cluster_version(world).await;
        let found = version
            .condition(kind)
            .filter(|it| it.status == status && format!("{} {}", it.reason, it.message).contains(words));
        found.cloned().filter(|_| version.is_observed()).ok_or(format!("{:#?}", version.status))
    })
    .await
}

pub async fn get_in(world: &World, namespace: &str, object: &str) -> Option<Value> {
    let text = world
        .kubectl(&[
            "-n",
            namespace,
            "get",
            object,
            "-o",
            "json",
            "--show-managed-fields",
            "--ignore-not-found",
        ])
        .await
        .ok();
    serde_json::from_str(&text).ok()
}

pub async fn get(world: &World, object: &str) -> Option<Value> {
    get_in(world, APP, object).await
}

pub async fn value_of(world: &World, config_map: &str) -> Option<String> {
    Some(get(world, &format!("cm/{config_map}")).await?["data"]["key"].as_str()?.to_owned())
}

pub async fn await_object(world: &World, object: &str, test: impl Fn(Option<&Value>) -> bool) {
    eventually(object, async || {
        let live = get(world, object).await;
        holds(test(live.as_ref()), live)
    })
    .await;
}

/// Waits until `why` says these words about the ClusterVersion, and returns all that it says.
pub async fn told(world: &World, words: &str) -> String {
    eventually(&format!("`why` to say {words}"), async || {
        let text =
            world.boatswain(&["why", VERSION]).await.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
        if text.contains(words) { Ok(text) } else { Err(text) }
    })
    .await
}

/// All of an object that a fresh one must share.
pub fn content(mut live: Value) -> Value {
    let take = |object: &mut Value, keys: &[&str]| {
        keys.iter().for_each(|key| drop(object.as_object_mut().and_then(|it| it.remove(*key))))
    };
    take(&mut live, &["status"]);
    take(
        &mut live["metadata"],
        &["creationTimestamp", "generation", "managedFields", "resourceVersion", "uid"],
    );
    take(
        &mut live["metadata"]["annotations"],
        &["deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation"],
    );
    if live["kind"] == "Service" {
        let is_headless = live["spec"]["clusterIP"] == "None";
        take(
            &mut live["spec"],
            if is_headless { &[] } else { &["clusterIP", "clusterIPs", "healthCheckNodePort"] },
        );
        for port in live["spec"].get_mut("ports").and_then(Value::as_array_mut).into_iter().flatten() {
            port["nodePort"] = json!(port.get("nodePort").is_some());
        }
    }
    live
}

/// The content of each object that these manifests name and that exists.
pub async fn snapshot(world: &World, manifests: &Path) -> Vec<Value> {
    let listed = world
        .kubectl(&["get", "-f", manifests.to_str().unwrap(), "-o", "json", "--ignore-not-found"])
        .await
        .json();
    let mut all = Vec::from_iter(listed["items"].as_array().unwrap().iter().cloned().map(content));
    all.sort_by_key(|object| {
        format!("{}{}{}", object["kind"], object["metadata"]["namespace"], object["metadata"]["name"])
    });
    all
}

/// The controller's requests so far, but for watches and its Lease.
pub fn errands(world: &World) -> Vec<String> {
    let requests = world
        .proxy
        .requests()
        .into_iter()
        .filter(|it| !matches!(it.class, Class::Watch) && !it.path.contains("/leases"));
    requests.map(|request| request.to_string()).collect()
}

/// Waits while the leader renews its Lease this often.
pub async fn renewals(world: &World, count: usize) {
    let renewals = || world.proxy.requests().iter().filter(|request| request.class == Class::Lease).count();
    let wanted = renewals() + count;
    eventually("the Lease to be renewed", async || holds(renewals() >= wanted, renewals())).await;
}

/// Serves HTTP on loopback, with a status and a body for each request's target. Returns its URL.
pub fn serve(world: &World, answer: impl Fn(&str) -> (u16, Vec<u8>) + Send + 'static) -> String {
    let listener = world.sandbox.listen().unwrap();
    listener.set_nonblocking(true).unwrap();
    let (url, listener) = (
        format!("http://{}", listener.local_addr().unwrap()),
        tokio::net::TcpListener::from_std(listener).unwrap(),
    );
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let mut head = Vec::new();
            while !head.ends_with(b"\r\n\r\n")
                && let Ok(byte) = stream.read_u8().await
            {
                head.push(byte);
            }
            let (status, body) = answer(String::from_utf8_lossy(&head).split(' ').nth(1).unwrap_or_default());
            let head =
                format!("HTTP/1.1 {status} -\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
            let _ = stream.write_all(&[head.into_bytes(), body].concat()).await;
        }
    });
    url
}
