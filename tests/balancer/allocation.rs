//! Addresses are given, shared, kept and freed.

use boatswain_testkit::corpus;
use serde_json::json;

use super::rig::*;
use crate::world::World;

async fn lifecycle(world: &World) {
    let running = controller(world);
    world.apply(pool("small", &["192.0.2.1-192.0.2.2"])).await;
    world
        .apply(service(
            "asking",
            json!({ "metallb.universe.tf/loadBalancerIPs": "192.0.2.2", "metallb.io/allow-shared-ip": "k" }),
            80,
        ))
        .await;
    gets(world, "asking", "192.0.2.2").await;
    world.apply(service("plain", json!({}), 80)).await;
    gets(world, "plain", "192.0.2.1").await;
    world.apply(service("sharing", json!({ "metallb.io/allow-shared-ip": "k" }), 81)).await;
    gets(world, "sharing", "192.0.2.2").await;
    world.apply(service("a-waiting", json!({}), 80)).await;
    assert!(world.blocked("service/a-waiting", "PoolExhausted").await.contains("edit ipaddresspool small"));
    world.blocked("service/plain", "NotAdvertised").await;
    shows(world, "ipaddresspool/small", "{.status.assignedIPv4} {.status.availableIPv4}", "2 0").await;
    assert_eq!(running.metric(world, r#"metallb_allocator_addresses_in_use_total{pool="small"}"#).await, 2.0);
    for (name, reason) in
        [("plain", "IPAllocated"), ("asking", "deprecatedAnnotation"), ("a-waiting", "AllocationFailed")]
    {
        world.event(name, reason).await;
    }

    // A restart with a full pool, and a Service that waits and comes first by its name.
    drop(running);
    let since = world.proxy.writes().len();
    let _running = controller(world);
    world.apply(service("later", json!({}), 80)).await;
    world.blocked("service/later", "PoolExhausted").await;
    let writes = Vec::from_iter(
        world.proxy.writes().into_iter().skip(since).filter(|write| write.path.contains("/services/")),
    );
    assert!(writes.iter().all(|write| write.path.contains("/later/")), "{writes:#?}");

    world.kubectl(&["delete", "service", "later", "plain"]).await.ok();
    gets(world, "a-waiting", "192.0.2.1").await;
    world.apply(pool("other", &["10.0.0.0/8", "2001:db8::/64"])).await;
    there(world, &["delete", "ipaddresspool/small"]).await.ok();
    world.blocked("service/a-waiting", "AddressOutsidePool").await;
    assert_eq!(addresses(world, "a-waiting").await, "192.0.2.1");
    world.kubectl(&["annotate", "service/a-waiting", "metallb.io/address-pool=other"]).await.ok();
    gets(world, "a-waiting", "10.0.0.0").await;
    shows(
        world,
        "ipaddresspool/other",
        "{.status.availableIPv4} {.status.availableIPv6}",
        "16777215 9223372036854775807",
    )
    .await;

    world.patch("service/a-waiting", json!({ "spec": { "type": "ClusterIP" } })).await;
    shows(world, "ipaddresspool/other", "{.status.assignedIPv4}", "0").await;
    boatswain_testkit::eventually("its marks to go", async || {
        let marks =
            world.kubectl(&["get", "service/a-waiting", "-o=jsonpath={.metadata.annotations}"]).await.ok();
        crate::world::holds(!marks.contains("allocated-from") && !marks.contains("boatswain"), marks)
    })
    .await;
}

#[tokio::test]
async fn addresses_are_given_shared_and_kept_through_a_restart_and_a_pools_deletion() {
    lifecycle(&installed(World::simulated().await).await).await;
}

mod extended {
    use super::*;

    #[tokio::test]
    async fn and_with_metallbs_own_crds() {
        let Some(crds) = corpus("crds/metallb") else { return };
        let world = World::simulated().await;
        world.kubectl(&["create", "-f", crds.to_str().unwrap()]).await.ok();
        lifecycle(&installed(world).await).await;
    }

    #[tokio::test]
    async fn it_stands_aside_for_metallb_or_serves_another_class_beside_it() {
        let world = &installed(World::simulated().await).await;
        let labels = json!({ "app": "metallb" });
        let template = json!({ "metadata": { "labels": labels }, "spec": { "containers": [{ "name": "c", "image": "c" }] } });
        let metadata = json!({ "name": "controller", "namespace": NAMESPACE, "labels": labels });
        world.apply(json!({ "apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": { "selector": { "matchLabels": labels }, "template": template } })).await;
        world.apply(pool("theirs", &["192.0.2.0/24"])).await;
        world.apply(service("theirs", json!({}), 80)).await;
        let running = controller(world);
        world.blocked("", "UpstreamRunning").await;
        let status = r#"{"status":{"loadBalancer":{"ingress":[{"ip":"192.0.2.0"}]}}}"#;
        world.kubectl(&["patch", "service/theirs", "--subresource=status", "-p", status]).await.ok();
        drop(running);

        world.boatswain(&["install", "--no-deployment", COMPONENTS, "--balancer-namespace=edge"]).await.ok();
        let mut ours = service("ours", json!({}), 80);
        ours["spec"]["loadBalancerClass"] = "example.com/edge".into();
        world.apply(ours).await;
        for mut object in [
            setting("MetalLB", "metallb", json!({ "loadBalancerClass": "example.com/edge" })),
            pool("ours", &["192.0.2.0/24"]),
        ] {
            object["metadata"]["namespace"] = "edge".into();
            world.apply(object).await;
        }
        let dry = world.controller(&[COMPONENTS, "--balancer-namespace=edge", "--dry-run"]);
        dry.logs("would give Service/default/ours 192.0.2.1", 1).await;
        assert_eq!(addresses(world, "ours").await, "");
        let _running = world.controller(&[COMPONENTS, "--balancer-namespace=edge"]);
        gets(world, "ours", "192.0.2.1").await;
        assert!(
            world
                .proxy
                .writes()
                .iter()
                .all(|write| !write.path.contains("theirs") && !write.path.contains(NAMESPACE))
        );
    }
}
