//! OpenShift's own client, and update graphs.

use boatswain_testkit::{Registry, RegistryOptions, require_tool};
use serde_json::json;

use super::{gpg::Gpg, registries::*, rig::*};

#[tokio::test(flavor = "multi_thread")]
async fn oc_lists_and_starts_updates_and_reads_the_images_that_we_build() {
    let (Some(program), Some(gpg)) = (require_tool("oc"), Gpg::new()) else { return };
    let world = &start().await;
    let Some(registry) = Registry::start(world.path("registry"), RegistryOptions::default()).await else {
        return;
    };
    let oc = async |arguments: &[&str]| world.run(&program, arguments).await;
    set(world, json!({ "verifier-public-key-ours": gpg.key("ours", "ed25519", "never") })).await;
    let mut images = Vec::new();
    for version in ["1.0.0", "1.0.1", "1.0.2", "1.0.3"] {
        let objects = [("00_a", namespace(APP)), ("10_a", config_map("a", version))];
        let image = push(world, &registry.address, version, &objects, &["--previous=0.9.0"]).await;
        store_signature(world, &image, &gpg.sign("ours", &image)).await;
        images.push(image);
    }
    let info = oc(&["adm", "release", "info", "--insecure", &images[1]]).await.ok();
    assert!(
        info.contains("1.0.1") && info.contains(digest(&images[1])) && info.contains("Upgrades: 0.9.0"),
        "{info}"
    );
    let extracted = world.path("extracted");
    oc(&["adm", "release", "extract", "--insecure", "--to", extracted.to_str().unwrap(), &images[1]])
        .await
        .ok();
    let extracted = boatswain_manifests::read_file(extracted.join("0000_10_a_0001.json")).unwrap();
    assert_eq!(extracted[0].value, config_map("a", "1.0.1"));

    let channels = json!({ "io.openshift.upgrades.graph.release.channels": "stable,fast" });
    let risk = json!({ "name": "Leaks", "message": "It leaks.", "url": "https://example.com/leaks", "matchingRules": [{ "type": "Always" }] });
    let graph = json!({
        "nodes": Vec::from_iter((0..3).map(|n| json!({ "version": format!("1.0.{n}"), "payload": images[n], "metadata": channels }))),
        "edges": [[0, 1]],
        "conditionalEdges": [{ "edges": [{ "from": "1.0.0", "to": "1.0.2" }], "risks": [risk] }],
    });
    let upstream = serve(world, move |target| {
        if target.contains("channel=stable") { (200, graph.to_string().into()) } else { (404, Vec::new()) }
    });
    let _running = controller(world);
    world.boatswain(&["release", "apply", "--timeout=150", &images[0]]).await.ok();
    world.apply(gate("op")).await;
    report(world, "op", "1.0.0", &[]).await;
    let row = |table: String| {
        table.lines().nth(1).unwrap().split_whitespace().take(3).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(row(oc(&["get", "clusterversion"]).await.ok()), "version 1.0.0 True");
    assert_eq!(row(oc(&["get", "co"]).await.ok()), "op 1.0.0 True");

    oc(&["adm", "upgrade", "channel", "stable"]).await.ok();
    condition(world, "RetrievedUpdates", "False", "NoUpstream").await;
    world.patch(VERSION, json!({ "spec": { "upstream": upstream } })).await;
    condition(world, "RetrievedUpdates", "True", "").await;
    let listing = oc(&["adm", "upgrade", "--include-not-recommended"]).await;
    let says = ["Cluster version is 1.0.0", "available channels: fast, stable", &images[1], "Reason: Leaks"];
    assert!(
        listing.code == 0
            && listing.stderr.is_empty()
            && says.iter().all(|words| listing.stdout.contains(words)),
        "{listing:?}"
    );

    assert_ne!(oc(&["adm", "upgrade", "--to=1.0.2"]).await.code, 0);
    oc(&["adm", "upgrade", "--to=1.0.1"]).await.ok();
    condition(world, "Progressing", "False", "Cluster version is 1.0.1").await;
    oc(&[
        "adm",
        "upgrade",
        "--allow-explicit-upgrade",
        "--to-image",
        &images[2].replace("/release@", "/absent@"),
    ])
    .await
    .ok();
    condition(world, "ReleaseAccepted", "False", "404 Not Found").await;
    oc(&["adm", "upgrade", "--clear"]).await.ok();
    condition(world, "ReleaseAccepted", "True", "1.0.1").await;
    oc(&["adm", "upgrade", "--allow-explicit-upgrade", "--to-image", &images[3]]).await.ok();
    condition(world, "RetrievedUpdates", "False", "VersionNotFound").await;
    condition(world, "Progressing", "False", "Cluster version is 1.0.3").await;
    world.boatswain(&["release", "rollback", "--timeout=150"]).await.ok();
    assert_eq!(value_of(world, "a").await.unwrap(), "1.0.1");
}

mod extended {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn a_real_graphs_risks_are_judged_by_prometheus_under_upstreams_crds() {
        let Some(corpus) = boatswain_testkit::corpus("") else { return };
        let world = &start_with_crds(&corpus.join("crds/releases")).await;
        let graph = std::fs::read(corpus.join("releases/graph/stable-4.7-amd64.json")).unwrap();
        let server = serve(world, move |target| {
            let sample = |value| json!({ "status": "success", "data": { "resultType": "vector", "result": [{ "value": [0, value] }] } });
            match target.split_once('?').unwrap() {
                ("/graph", query)
                    if query.ends_with(&format!("channel=stable-4.7&id={CLUSTER_ID}&version=4.6.15")) =>
                {
                    (200, graph.clone())
                }
                ("/exposed/api/v1/query", query) if query.contains("cluster_proxy_enabled") => {
                    (200, sample("1").to_string().into())
                }
                ("/exposed/api/v1/query" | "/clear/api/v1/query", _) => (200, sample("0").to_string().into()),
                _ => (404, Vec::new()),
            }
        });
        inherit(
            world,
            &[("Completed", "4.6.15", &build(world, "4.6.15", &[("10_a", namespace(APP))]).await)],
        )
        .await;
        world
            .patch(
                VERSION,
                json!({ "spec": { "upstream": format!("{server}/graph"), "channel": "stable-4.7" } }),
            )
            .await;
        let _running = controller(world);
        for (prometheus, reason) in [
            ("", "EvaluationFailed"),
            ("exposed", "AuthOAuthProxyLeakedConnections"),
            ("clear", "NotExposedToRisks"),
        ] {
            set(world, json!({ "prometheus-url": if prometheus.is_empty() { String::new() } else { format!("{server}/{prometheus}") } })).await;
            let status = boatswain_testkit::eventually(reason, async || {
                let status = cluster_version(world).await.status.unwrap();
                crate::world::holds(
                    status.conditional_updates.first().is_some_and(|it| it.conditions[0].reason == reason),
                    &status,
                )
                .map(|()| status)
            })
            .await;
            let available =
                Vec::from_iter(status.available_updates.unwrap().into_iter().map(|release| release.version));
            assert!(
                available.len() > 20 && available.contains(&"4.7.4".into()) == (prometheus == "clear"),
                "{available:?}"
            );
        }
    }
}
