//! Nodes that upstream left, the exporter's endpoints, and kube-proxy's binding.

use super::*;
use crate::world::SERVICE_ACCOUNT;

/// An Ed25519 public key of zeroes, in SSH's wire format.
const PIN: &str = "AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

#[tokio::test(flavor = "multi_thread")]
async fn windows_nodes_get_their_pins_their_endpoints_and_their_proxy_permission() {
    let world = World::simulated().await;
    let controller = world.controller(&[]);
    add_node(&world, "win-1", "192.0.2.1", json!({windows::HOST_KEY_ANNOTATION: PIN})).await;
    add_node(&world, "win-2", "192.0.2.2", json!({})).await;
    assert!(world.blocked("node/win-1", "InstanceUnlisted").await.contains("192.0.2.1: username="));
    world.event("win-2", "InstanceUnlisted").await;

    list(&world, THEIRS, json!({})).await;
    let metadata = json!({"name": windows::HOST_KEYS, "namespace": THEIRS});
    world.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"127.0.0.13": PIN}})).await;
    list(&world, THEIRS, json!({"127.0.1.1": GOOD, "127.0.0.13": GOOD})).await;
    for host in expect_hosts(&world, &["127.0.0.13 capi@127.0.0.13", "127.0.1.1 capi@127.0.1.1"]).await {
        assert_eq!(host.spec.host_key, Some(format!("ssh-ed25519 {PIN}")));
    }
    assert!(!world.reasons("node/win-1").await.contains(&"InstanceUnlisted".to_owned()));

    let (metadata, spec) = (
        json!({"name": windows::EXPORTER, "namespace": OURS}),
        json!({"ports": [{"name": "metrics", "port": 9182}]}),
    );
    world.apply(json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec})).await;
    for namespace in [OURS, THEIRS] {
        expect_targets(&world, namespace, "192.0.2.1 192.0.2.2").await;
    }
    world.kubectl(&["cordon", "win-1"]).await.ok();
    expect_targets(&world, THEIRS, "192.0.2.2").await;
    world.kubectl(&["delete", "node", "win-2"]).await.ok();
    expect_targets(&world, THEIRS, "").await;
    world.kubectl(&["uncordon", "win-1"]).await.ok();
    expect_targets(&world, THEIRS, "192.0.2.1").await;

    pretend_joined(&world, "127.0.0.13", "win-3", "127.0.0.13").await;
    expect_proxiers(&world, "system:node:win-3").await;
    let slices = ["watch", "endpointslices.discovery.k8s.io", "-A"];
    assert!(world.may("system:node:win-3", &slices).await && !world.may("system:node:win-1", &slices).await);
    for request in [
        ["bind", "clusterroles/admin"],
        ["create", "services"],
        ["get", "secrets/other"],
        ["list", "configmaps"],
    ] {
        assert!(!world.may(SERVICE_ACCOUNT, &request).await, "{request:?}");
    }

    // What running Nodes need outlives the controller, and what only it keeps true does not.
    drop(controller);
    let again = world.boatswain(&["install", "--no-deployment"]).await.ok();
    assert!(again.lines().all(|line| line.ends_with("unchanged")), "{again}");
    world.boatswain(&["uninstall"]).await.ok();
    expect_proxiers(&world, "system:node:win-3").await;
    let named = "--field-selector=metadata.name=windows-exporter";
    let left = world
        .kubectl(&["get", "services,endpoints", "-A", named, "-o=jsonpath={.items[*].metadata.namespace}"])
        .await;
    assert_eq!(left.ok(), OURS);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cluster_without_windows_has_one_watch_more_and_a_refusal_is_a_blocker() {
    let world = World::simulated().await;
    let controller = world.controller(&[]);
    controller.logs("watching Hosts", 1).await;
    eventually("the look for leftovers", async || {
        let last = format!("/api/v1/namespaces/{THEIRS}/endpoints/windows-exporter");
        holds(
            world.proxy.requests().iter().any(|request| request.path == last && request.status.is_some()),
            "none",
        )
    })
    .await;
    assert!(world.proxy.requests().iter().all(|request| !request.path.ends_with("/services")));

    let role = world.kubectl(&["get", "clusterrole", "boatswain", "-o=json"]).await.json();
    let mut rules = role["rules"].as_array().unwrap().clone();
    rules.retain(|rule| rule["verbs"] != json!(["create", "delete"]));
    world.patch("clusterrole/boatswain", json!({"rules": rules})).await;
    eventually("the permission to go", async || {
        holds(!world.may(SERVICE_ACCOUNT, &["create", "hosts"]).await, "held")
    })
    .await;
    list(&world, OURS, json!({"127.0.0.11": GOOD})).await;
    assert!(world.blocked(MAP, "ApiRefused").await.contains("cannot create Host/127.0.0.11"));
    world.boatswain(&["install", "--no-deployment"]).await.ok();
    expect_hosts(&world, &["127.0.0.11 capi@127.0.0.11"]).await;
}
