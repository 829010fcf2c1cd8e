//! Nodes come, go and return, and keep their subnets.

use kube::ResourceExt;
use serde_json::json;

use super::rig::*;
use crate::world::World;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/clusternetwork.yaml");

/// `placeholder` is the subnet of a HostSubnet that asks for one.
async fn come_go_and_return(world: &World, placeholder: Option<&str>) {
    install(world).await;
    world.kubectl(&["apply", "--validate=strict", "-f", EXAMPLE]).await.ok();
    world.apply(by_hand("router", Some("10.129.0.0/23"))).await;
    let running = controller(world);
    assert_eq!(join(world, "a").await, "10.128.0.0/23");
    assert_eq!(join(world, "win").await, "10.130.0.0/23");
    assert_eq!(request(world, "f5", placeholder).await, "10.131.0.0/23");
    assert_eq!(borne(&nodes(world).get("win").await.unwrap()), [None, None]);

    let first = served(world, "a").await;
    leave(world, "a").await;
    claims_settled(world).await;
    drop(running);
    let (before, _running) = (world.proxy.writes().len(), controller(world));
    assert_eq!(join(world, "b").await, "10.128.2.0/23");
    for write in &world.proxy.writes()[before..] {
        let is_for_b =
            ["/subnet-claims", "/hostsubnets", "/nodes/b/status"].iter().any(|end| write.path.ends_with(end));
        assert!(is_for_b, "a restart led to {write}");
    }

    let mut returned = node("a");
    returned["status"]["addresses"][0]["address"] = json!("192.0.2.2");
    register(world, returned).await;
    let second = served(world, "a").await;
    assert_eq!(
        (second.uid(), second.subnet, second.host_ip.as_str()),
        (first.uid(), first.subnet, "192.0.2.2")
    );

    opt_in(world).await;
    for (name, subnet, is_windows) in [("a", "10.128.0.0/23", false), ("win", "10.130.0.0/23", true)] {
        let expected = [Some(subnet.to_owned()), is_windows.then(|| subnet.to_owned())];
        await_node(world, name, "given its subnet", |node| borne(node) == expected).await;
    }
    let told = world.boatswain(&["why", NETWORK]).await.ok();
    assert!(told.contains("5 of 512 subnets"), "{told}");
}

#[tokio::test(flavor = "multi_thread")]
async fn nodes_get_subnets_in_order_and_one_that_returns_after_a_restart_keeps_its_own() {
    come_go_and_return(&World::simulated_without_pod_cidrs().await, None).await;
}

mod extended {
    use boatswain_testkit::{Class, corpus, eventually};
    use futures::{StreamExt, stream};

    use super::*;
    use crate::world::holds;

    #[tokio::test(flavor = "multi_thread")]
    async fn they_do_the_same_under_upstreams_crds_which_outlast_an_uninstall() {
        let Some(crds) = corpus("crds/network") else { return };
        let world = World::simulated_without_pod_cidrs().await;
        world.kubectl(&["create", "-f", crds.to_str().unwrap()]).await.ok();
        come_go_and_return(&world, Some("0.0.0.0/0")).await;
        world.boatswain(&["uninstall", "--delete-crds"]).await.ok();
        assert_eq!(table(&world).await.len(), 5);
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_subnet_is_released_when_its_grace_ends_unless_it_is_paused() {
        let world = &world_with(&["10.0.0.0/16"]).await;
        world.apply(by_hand("router", Some("10.0.9.0/24"))).await;
        let start = || world.controller(&[COMPONENT, "--subnet-grace=1s"]);
        let mut running = start();
        for pause in [&[][..], &[NETWORK], &["hostsubnet/a"]] {
            join(world, "a").await;
            // A controller that starts after the pause cannot have missed it.
            drop(running);
            world.boatswain(&[&["pause"], pause].concat()).await.ok();
            running = start();
            leave(world, "a").await;
            running.await_metric(world, r#"boatswain_blocked{kind="HostSubnet",reason="Paused"}"#, 1.0).await;
            blocked(world, "hostsubnet/a", "Paused", "boatswain resume").await;
            world.boatswain(&[&["resume"], pause].concat()).await.ok();
            released(world, "a").await;
        }
        assert_eq!(table(world).await, ["router=10.0.9.0/24"]);
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_dry_run_says_what_it_would_give_out_and_writes_nothing() {
        let world = &world_with(&["10.0.0.0/16"]).await;
        register(world, node("a")).await;
        let running = world.controller(&[COMPONENT, "--dry-run"]);
        running.logs("would create HostSubnet/a with 10.0.0.0/24", 1).await;
        register(world, node("b")).await;
        running.logs("would create HostSubnet/b with 10.0.1.0/24", 1).await;
        let changes = world.proxy.requests().into_iter().filter(|request| !request.method.is_safe());
        assert_eq!(Vec::from_iter(changes), []);
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_burst_shares_its_claims_and_nodes_other_changes_cost_no_request() {
        const COUNT: usize = 600;
        let world = &world_with(&["10.0.0.0/8"]).await;
        let quiet = |number| {
            let mut node = node(&format!("node-{number}"));
            node["status"]["conditions"] = json!([]);
            register(world, node)
        };
        stream::iter(0..COUNT).for_each_concurrent(8, quiet).await;
        let running = controller(world);
        running.await_metric(world, r#"boatswain_subnets{state="used"}"#, COUNT as f64).await;
        eventually("all HostSubnets", async || {
            let count = table(world).await.len();
            holds(count == COUNT, count)
        })
        .await;
        claims_settled(world).await;
        let work = || {
            let requests = world.proxy.requests().into_iter();
            let is_work = |request: &boatswain_testkit::LoggedRequest| {
                matches!(request.class, Class::Read | Class::Write) && !request.path.contains("/leases")
            };
            Vec::from_iter(requests.filter(is_work).map(|request| request.to_string()))
        };
        let before = work().len();
        assert!(before < COUNT + 50, "{before} requests");

        world.kubectl(&["label", "nodes", "node-1", "node-2", "colour=red"]).await.ok();
        assert_eq!(join(world, "last").await, "10.2.88.0/24");
        let since = work().split_off(before);
        assert!(since.iter().all(|request| !request.contains("node-")), "{since:#?}");
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn the_crds_and_permissions_come_with_their_component_and_go_only_when_no_subnet_is_left() {
        let world = &World::simulated_without_pod_cidrs().await;
        let crds = async || world.kubectl(&["get", "crds", "-o", "name"]).await.ok();
        let granted = async || world.kubectl(&["get", "clusterrole/boatswain", "-o", "json"]).await.ok();
        let plain = crds().await + &granted().await;
        assert!(!plain.contains("hostsubnets") && !plain.contains("cloudaccounts"), "{plain}");
        world.boatswain(&["install", "--no-deployment", "--components=nodes,subnets"]).await.ok();
        for kind in ["hostsubnets", "clusternetworks", "cloudaccounts"] {
            assert!(crds().await.contains(kind) && granted().await.contains(kind), "{kind}");
        }

        world.apply(by_hand("router", Some("10.0.0.0/24"))).await;
        let refused = world.boatswain(&["uninstall", "--delete-crds"]).await;
        assert!(refused.code == 2 && refused.stderr.contains("HostSubnet/router"), "{refused:?}");
        world.kubectl(&["delete", "hostsubnet/router"]).await.ok();
        world.boatswain(&["uninstall", "--delete-crds"]).await.ok();
        eventually("the CRDs to go", async || {
            let left = crds().await;
            holds(left.is_empty(), left)
        })
        .await;
    }
}
