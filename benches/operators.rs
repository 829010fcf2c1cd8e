//! Installing an operator, indexing a large catalog, and what namespaces cost.

use std::time::{Duration, Instant};

use base64::{Engine, engine::general_purpose::STANDARD};
use boatswain_api::operators::{ClusterServiceVersion, CsvPhase, PackageManifest};
use boatswain_manifests::{Manifest, apply::Kinds};
use boatswain_registry::{Access, Files};
use boatswain_testkit::{Registry, RegistryOptions};
use futures::{StreamExt, stream};
use k8s_openapi::{
    api::core::v1::Namespace, apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, ResourceExt,
    api::{DynamicObject, Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};

use crate::{
    machines::{CONCURRENCY, watch_until},
    median,
    operator_rig::*,
    print_figure, print_memory, print_times,
    world::World,
};

const ROUNDS: usize = 7;
const CRDS: usize = 10;
const PACKAGES: usize = 500;
const VERSIONS: usize = 10;

pub async fn measure() {
    install().await;
    large_catalog().await;
    for count in [10, 1000] {
        among_namespaces(count).await;
    }
}

/// About MetalLB's size: ten CRDs of 25 KB, with a conversion webhook.
fn bundle(package: &str) -> Op {
    let field = json!({ "type": "string", "description": "words ".repeat(35) });
    let fields = serde_json::Map::from_iter((0..100).map(|number| (format!("field{number}"), field.clone())));
    op(package, "1.0.0").with_webhooks().with(|op| {
        for kind in (1..CRDS).map(|number| format!("Kind{number}")) {
            op.objects.push(crate::objects::crd(&format!("{package}.example"), &kind));
            let owned = json!({ "name": op.objects.last().unwrap()["metadata"]["name"], "version": "v1", "kind": kind });
            op.csv["spec"]["customresourcedefinitions"]["owned"].as_array_mut().unwrap().push(owned);
        }
        op.objects.iter_mut().for_each(|crd| crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] = json!(fields));
    })
}

async fn subscribe(world: &World, package: &str) {
    let spec = json!({ "name": package, "source": "test", "sourceNamespace": "olm" });
    let metadata = json!({ "name": package, "namespace": HOME });
    let subscription = json!({ "apiVersion": "operators.coreos.com/v1alpha1", "kind": "Subscription", "metadata": metadata, "spec": spec });
    let api = Api::<boatswain_api::operators::Subscription>::namespaced(world.client.clone(), HOME);
    api.patch(package, &PatchParams::apply("bench"), &Patch::Apply(subscription)).await.unwrap();
}

async fn with_group(world: World) -> World {
    let world = prepare(world).await;
    world.apply(namespace(HOME)).await;
    world.apply(json!({ "apiVersion": "operators.coreos.com/v1", "kind": "OperatorGroup", "metadata": { "name": "g", "namespace": HOME } })).await;
    world
}

/// The two take turns in one cluster, so that both meet the machine at the same speed.
async fn install() {
    let world = &with_group(World::simulated().await).await;
    let _running = world.direct_controller(&[COMPONENT]);
    let packages = Vec::from_iter((0..ROUNDS).map(|round| format!("ours{round}")));
    publish(world, &Vec::from_iter(packages.iter().map(|package| bundle(package)))).await;
    let (mut ours, mut floors, mut waits) = (Vec::new(), Vec::new(), Vec::new());
    for package in &packages {
        let (csvs, started) =
            (Api::<ClusterServiceVersion>::namespaced(world.client.clone(), HOME), Instant::now());
        let is_applied = |csv: &ClusterServiceVersion| {
            csv.name_any().starts_with(package) && csv.phase() == CsvPhase::Installing
        };
        tokio::join!(subscribe(world, package), watch_until(csvs, 1, is_applied));
        ours.push(started.elapsed());
        let (floor, wait) = by_hand(world, package).await;
        floors.push(floor);
        waits.push(wait);
    }
    print_times("From a Subscription until its objects are applied", ours, floors);
    print_figure("  The API server's own wait for the CRDs, besides", format!("{:.2?}", median(waits)));
}

/// The floor: one apply of each object that boatswain made, under another name, in no order. Then the wait for the CRDs.
async fn by_hand(world: &World, package: &str) -> (Duration, Duration) {
    let kinds = "deployments,services,secrets,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings,crds,operatorconditions";
    let made = world
        .kubectl(&["get", kinds, "-A", "-o", "json", "-l", &format!("olm.owner={package}.v1.0.0")])
        .await
        .ok();
    let other = package.replace("ours", "floor");
    let made: Value =
        serde_json::from_str(&made.replace(package, &other).replace("olm.owner", "floor")).unwrap();
    let (kinds, mut writes) = (Kinds::new(world.client.clone()), Vec::new());
    for mut object in made["items"].as_array().unwrap().iter().cloned() {
        object["metadata"]["ownerReferences"] = Value::Null;
        ["clusterIP", "clusterIPs"]
            .iter()
            .for_each(|field| drop(boatswain_manifests::json::take(&mut object, "/spec", field)));
        let manifest = Manifest::new("", object).unwrap();
        let kind = kinds.find(&manifest.api_version, &manifest.id.kind).await.unwrap().unwrap();
        let api = match kind.is_namespaced {
            true => Api::<DynamicObject>::namespaced_with(
                world.client.clone(),
                &manifest.id.namespace,
                &kind.resource,
            ),
            false => Api::all_with(world.client.clone(), &kind.resource),
        };
        writes.push((api, manifest.id.name.clone(), Patch::Apply(manifest.value())));
    }
    let write = async |(api, name, patch): &(Api<DynamicObject>, String, Patch<Value>)| {
        drop(api.patch(name, &PatchParams::apply("floor"), patch).await.unwrap())
    };
    let started = Instant::now();
    stream::iter(&writes).for_each_concurrent(CONCURRENCY, write).await;
    let written = started.elapsed();
    for (_, name, _) in writes.iter().filter(|(_, name, _)| name.ends_with(".example") && !name.contains('-'))
    {
        let is_established = kube::runtime::conditions::is_crd_established();
        kube::runtime::wait::await_condition(
            Api::<CustomResourceDefinition>::all(world.client.clone()),
            name,
            is_established,
        )
        .await
        .unwrap();
    }
    (written, started.elapsed() - written)
}

/// One file, as `opm render` writes it, with each bundle's objects embedded.
fn catalog() -> Vec<u8> {
    let mut text = Vec::new();
    for package in (0..PACKAGES).map(|number| format!("package-{number}")) {
        let name = |minor: usize| format!("{package}.v1.{minor}.0");
        let entries = (0..VERSIONS)
            .map(|minor| json!({ "name": name(minor), "replaces": minor.checked_sub(1).map(name) }));
        let mut blobs = vec![
            json!({ "schema": "olm.package", "name": package, "defaultChannel": "stable" }),
            json!({ "schema": "olm.channel", "package": package, "name": "stable", "entries": Vec::from_iter(entries) }),
        ];
        for minor in 0..VERSIONS {
            let api = |number| json!({ "type": "olm.gvk", "value": { "group": format!("{package}.example.com"), "version": "v1", "kind": format!("Kind{number}") } });
            let csv = op(&package, &format!("1.{minor}.0"))
                .with(|op| op.csv["spec"]["description"] = json!("words ".repeat(2200)))
                .csv;
            let own = [
                json!({ "type": "olm.package", "value": { "packageName": package, "version": format!("1.{minor}.0") } }),
                json!({ "type": "olm.bundle.object", "value": { "data": STANDARD.encode(csv.to_string()) } }),
            ];
            let image = format!("registry.example/{package}@sha256:{}", "0".repeat(64));
            blobs.push(json!({ "schema": "olm.bundle", "package": package, "name": name(minor), "image": image, "properties": Vec::from_iter((0..CRDS).map(api).chain(own)) }));
        }
        blobs.iter().for_each(|blob| text.extend(format!("{blob:#}\n").into_bytes()));
    }
    text
}

async fn large_catalog() {
    let world = &prepare(World::simulated().await).await;
    let Some(registry) = Registry::start(world.path("registry"), RegistryOptions::default()).await else {
        return;
    };
    let (text, image) = (catalog(), format!("{}/catalog", registry.address));
    let megabytes = text.len() / 1_000_000;
    Access::default()
        .push(
            &image.parse().unwrap(),
            &Files::from([("configs/catalog.json".into(), text)]),
            &Default::default(),
        )
        .await
        .unwrap();
    let running = world.direct_controller(&[COMPONENT]);
    let started = Instant::now();
    world.apply(source("large", &image)).await;
    watch_until(Api::<PackageManifest>::all(world.client.clone()), PACKAGES, |_| true).await;
    print_figure(
        &format!("A catalog of {megabytes} MB, pulled, indexed and listed"),
        format!("{:.2?}", started.elapsed()),
    );
    print_figure("  The process's peak", format!("{:.1} MiB", running.status_mib("VmHWM:")));
}

async fn among_namespaces(count: usize) {
    let world = &with_group(World::simulated().await).await;
    let namespaces = &Api::<Namespace>::all(world.client.clone());
    let create = async |number| {
        let namespace = serde_json::from_value(namespace(&format!("n{number}"))).unwrap();
        namespaces.create(&PostParams::default(), &namespace).await.unwrap();
    };
    stream::iter(0..count).for_each_concurrent(CONCURRENCY, create).await;
    awaited(world, &format!("n{}", count - 1), "sa/default", |it| !it.is_null()).await;
    let (_node, running) = (add_node(world).await, controller(world));
    publish(world, &[bundle("a")]).await;
    let before = world.proxy.writes().len();
    subscribe(world, "a").await;
    await_only(world, "a.v1.0.0").await;
    renewals(world, 2).await;
    print_figure(
        &format!("Writes for an operator of all namespaces, among {count}"),
        world.proxy.writes().len() - before,
    );
    print_memory("  Resident memory", &running);
}
