//! Leader election, bad objects, missing CRDs, logs and probes. None of this needs root.

use boatswain_testkit::{Outage, eventually};
use serde_json::{Value, json};

use crate::world::{World, holds};

/// A Host that is blocked as soon as it is looked at, without any connection being made.
fn keyless_host(name: &str) -> Value {
    let spec = json!({"address": "127.0.0.1", "user": "core", "keySecret": {"name": "absent"}});
    json!({"apiVersion": "boatswain.dev/v1alpha1", "kind": "Host", "metadata": {"name": name}, "spec": spec})
}

async fn leader(world: &World) -> String {
    let get =
        ["-n", "boatswain-system", "get", "lease", "boatswain", "-o", "jsonpath={.spec.holderIdentity}"];
    world.kubectl(&get).await.ok()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_leader_that_shuts_down_hands_over_without_waiting_for_its_lease_to_run_out() {
    let world = World::simulated().await;
    let mut first = world.controller(&["--identity=first", "--lease-duration=3600"]);
    first.logs("leading", 1).await;
    let second = world.controller(&["--identity=second", "--lease-duration=3600"]);
    second.logs("following first", 1).await;
    assert_eq!(second.metric(&world, "boatswain_leader").await, 0.0);

    assert!(first.terminate().await.success());
    second.logs("leading", 1).await;
    world.apply(keyless_host("a")).await;
    world.blocked("host/a", "KeyUnusable").await;
    assert_eq!(leader(&world).await, "second");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_leader_that_is_cut_off_stops_acting_stays_alive_and_leads_again() {
    let world = World::simulated().await;
    let mut cut_off = world.controller(&["--identity=cut-off", "--lease-duration=6"]);
    cut_off.logs("leading", 1).await;
    let mut other = world.direct_controller(&["--identity=other", "--lease-duration=3600"]);
    other.logs("following cut-off", 1).await;

    world.proxy.set_outage(Some(Outage::Hang));
    other.logs("leading", 1).await;
    assert!(cut_off.log().contains("in doubt"), "it stopped before the other began");
    assert!(cut_off.get(&world, "/healthz").await.contains("200 OK"));
    world.proxy.set_outage(None);
    cut_off.logs("following other", 1).await;
    world.apply(keyless_host("a")).await;
    world.blocked("host/a", "KeyUnusable").await;
    assert!(world.proxy.writes().is_empty(), "a follower writes nothing");

    other.terminate().await;
    cut_off.logs("leading", 2).await;
    world.apply(keyless_host("b")).await;
    world.blocked("host/b", "KeyUnusable").await;
    assert!(cut_off.is_running());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_short_outage_does_not_even_end_the_term() {
    let world = World::simulated().await;
    let controller = world.controller(&["--lease-duration=3600"]);
    controller.logs("watching Hosts", 1).await;
    world.proxy.set_outage(Some(Outage::Refuse));
    world.apply(keyless_host("a")).await;
    controller.logs("cannot watch", 1).await;
    world.proxy.set_outage(None);
    world.blocked("host/a", "KeyUnusable").await;
    assert_eq!(controller.log().matches("leading").count(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_host_that_does_not_parse_blocks_only_itself() {
    let world = World::simulated().await;
    // As another version's CRD might, this one lets through what boatswain cannot read.
    let path = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/user";
    let patch =
        json!([{"op": "replace", "path": path, "value": {"x-kubernetes-int-or-string": true}}]).to_string();
    world.kubectl(&["patch", "crd", "hosts.boatswain.dev", "--type=json", "-p", &patch]).await.ok();
    let mut broken = keyless_host("broken");
    broken["spec"]["user"] = json!(7);
    let file = world.file("broken.json", broken.to_string());
    eventually("the CRD to allow it", async || world.kubectl(&["apply", "-f", &file]).await.result()).await;
    world.apply(keyless_host("sound")).await;

    let controller = world.controller(&["--log-format=json"]);
    world.blocked("host/sound", "KeyUnusable").await;
    world.blocked("host/broken", "Malformed").await;
    let listed = world.boatswain(&["host", "list"]).await;
    assert!(
        listed.code == 1
            && listed.stdout.contains("blocked: KeyUnusable")
            && listed.stderr.contains("Host/broken"),
        "{listed:?}"
    );
    let removed = world.remove("broken").await;
    assert!(removed.code == 2 && removed.stderr.contains("kubectl edit host broken"), "{removed:?}");
    for line in controller.log().lines() {
        assert!(serde_json::from_str::<Value>(line).unwrap()["message"].is_string(), "{line}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_controller_waits_for_its_crds_and_a_stuck_host_is_reported_once() {
    let world = World::simulated().await;
    world.kubectl(&["delete", "crd", "hosts.boatswain.dev"]).await.ok();
    let controller = world.controller(&[]);
    controller.logs("waiting for the CRD", 1).await;
    assert!(world.reasons("").await.contains(&"CrdMissing".to_owned()));
    eventually("readiness", async || {
        let response = controller.get(&world, "/readyz").await;
        holds(response.contains("200 OK"), response)
    })
    .await;

    world.boatswain(&["install", "--crds-only"]).await.ok();
    world.apply(keyless_host("a")).await;
    world.event("a", "KeyUnusable").await;
    let writes = world.proxy.writes().len();
    let passes = async || {
        controller.metric(&world, r#"boatswain_reconciles_total{controller="hosts",result="ok"}"#).await
    };
    eventually("retries", async || if passes().await >= 3.0 { Ok(()) } else { Err("too few") }).await;
    assert_eq!(world.proxy.writes().len(), writes);
    let counts = world.kubectl(&[
        "get",
        "events",
        "--field-selector=reason=KeyUnusable",
        "-o",
        "jsonpath={.items[*].count}",
    ]);
    assert_eq!(counts.await.ok(), "1");
}

#[tokio::test(flavor = "multi_thread")]
async fn why_and_host_add_say_when_no_controller_runs() {
    let world = World::simulated().await;
    world.kubectl(&["apply", "-f", world.sandbox.profile_manifest().to_str().unwrap()]).await.ok();
    let added = world.add_at("core@127.0.0.1:1", "a", &[]).await;
    assert!(added.code == 1 && added.stderr.contains("ControllerNotRunning"), "{added:?}");
    world.blocked("host/a", "ControllerNotRunning").await;
    assert_eq!(world.remove("a").await.ok(), "Host/a is removed.\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_list_or_watch_is_a_blocker_until_it_is_allowed() {
    let world = World::simulated().await;
    let rules =
        world.kubectl(&["get", "clusterrole", "boatswain", "-o", "json"]).await.json()["rules"].clone();
    // Nodes may be listed, so their cache fills and only its watch fails. Pods may not even be listed.
    let mut fewer = rules.as_array().unwrap().clone();
    fewer.retain(|rule| rule["resources"] != json!(["nodes"]) && rule["resources"] != json!(["pods"]));
    fewer.push(json!({"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]}));
    world.patch("clusterrole/boatswain", json!({"rules": fewer})).await;
    let controller = world.controller(&["--lease-duration=12"]);
    let blocked = async |kind: &str| {
        controller.metric(&world, &format!(r#"boatswain_blocked{{kind="{kind}",reason="ApiRefused"}}"#)).await
    };
    eventually("`why` to name both", async || {
        let ran = world.boatswain(&["why"]).await;
        let says = ["ApiRefused", r#"cannot watch resource "nodes""#, r#"cannot list resource "pods""#];
        holds(ran.code == 1 && says.iter().all(|text| ran.stdout.contains(text)), ran)
    })
    .await;
    assert_eq!([blocked("Node").await, blocked("Pod").await], [1.0; 2]);
    let readiness = controller.get(&world, "/readyz").await;
    assert!(readiness.contains(" 503 ") && readiness.contains("Node/*"), "{readiness}");

    world.patch("clusterrole/boatswain", json!({"rules": rules})).await;
    world.all_clear().await;
    assert_eq!([blocked("Node").await, blocked("Pod").await], [0.0; 2]);
    assert!(controller.get(&world, "/readyz").await.contains("200 OK"));
}
