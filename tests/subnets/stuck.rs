//! Each way to be stuck is named, and ends with its cause.

mod extended {
    use boatswain_api::network::names;
    use boatswain_testkit::eventually;
    use jiff::Timestamp;
    use serde_json::json;

    use crate::{
        subnets::rig::*,
        world::{SERVICE_ACCOUNT, World, holds},
    };

    #[tokio::test(flavor = "multi_thread")]
    async fn exhaustion_ends_with_a_release_or_another_range() {
        let world = &world_with(&["10.0.0.0/23"]).await;
        let running = controller(world);
        join(world, "a").await;
        join(world, "b").await;
        leave(world, "a").await;
        register(world, node("c")).await;
        blocked(world, "node/c", "SubnetsExhausted", "Add a range").await;
        blocked(world, NETWORK, "SubnetsExhausted", "may return: a").await;
        running
            .await_metric(world, r#"boatswain_blocked{kind="HostSubnet",reason="SubnetsExhausted"}"#, 1.0)
            .await;
        world.event("c", "SubnetsExhausted").await;
        end_grace(world, "a").await;
        assert_eq!(served(world, "c").await.subnet, "10.0.0.0/24");

        register(world, node("d")).await;
        running.logs("No subnet is free", 2).await;
        set_ranges(world, &["10.0.0.0/23", "10.9.0.0/16"]).await;
        assert_eq!(served(world, "d").await.subnet, "10.9.0.0/24");
        world.boatswain(&["why", NETWORK]).await.ok();
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn what_stops_all_work_is_named_in_turn() {
        let world = &World::simulated_without_pod_cidrs().await;
        install(world).await;
        world.kubectl(&["delete", "crd/hostsubnets.network.openshift.io"]).await.ok();
        register(world, node("a")).await;
        let running = controller(world);
        blocked(world, "node/a", "CrdMissing", "`subnets`").await;
        install(world).await;
        blocked(world, "", "ClusterNetworkMissing", "examples/clusternetwork.yaml").await;
        set_ranges(world, &["10.0.0.0/16", "10.0.8.0/24"]).await;
        blocked(world, NETWORK, "InvalidSpec", "clusterNetworks[1].CIDR").await;

        let ledger = ["-n", "boatswain-system", "create", "configmap", names::CLAIMS_CONFIG_MAP];
        world.kubectl(&[&ledger[..], &[r#"--from-literal=ledger={"version":2}"#]].concat()).await.ok();
        set_ranges(world, &["10.0.0.0/16"]).await;
        blocked(world, NETWORK, "Malformed", "version").await;
        running.logs("its version is not 1", 1).await;

        let role = world.kubectl(&["get", "clusterrole/boatswain", "-o", "json"]).await.json();
        let is_it = |rule: &serde_json::Value| rule["resources"][0] == "hostsubnets";
        let place = role["rules"].as_array().unwrap().iter().position(is_it).unwrap();
        let path = format!("/rules/{place}/verbs");
        let patch = json!([{ "op": "replace", "path": path, "value": ["get", "list", "watch"] }]).to_string();
        world.kubectl(&["patch", "clusterrole/boatswain", "--type=json", "-p", &patch]).await.ok();
        eventually("the permission to end", async || {
            holds(!world.may(SERVICE_ACCOUNT, &["create", "hostsubnets"]).await, "it is held")
        })
        .await;
        world
            .kubectl(&["-n", "boatswain-system", "delete", "configmap", names::CLAIMS_CONFIG_MAP])
            .await
            .ok();
        blocked(world, "node/a", "ApiRefused", "create HostSubnet/a").await;
        install(world).await;
        assert_eq!(served(world, "a").await.subnet, "10.0.0.0/24");
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_bad_node_or_subnet_blocks_only_itself() {
        let world = &world_with(&["10.0.0.0/16"]).await;
        opt_in(world).await;
        let _running = controller(world);
        join(world, "a").await;
        let (mut lost, mut foreign) = (node("lost"), node("foreign"));
        lost["status"]["addresses"] = json!([]);
        foreign["spec"] = json!({ "podCIDRs": ["10.7.0.0/24"] });
        register(world, lost).await;
        register(world, foreign).await;
        let mut held = by_hand("held", Some("10.0.200.0/24"));
        held["metadata"]["finalizers"] = json!(["example.com/hold"]);
        for manifest in [by_hand("twin", Some("10.0.0.0/25")), by_hand("far", Some("10.8.0.0/24")), held] {
            world.apply(manifest).await;
        }
        world.kubectl(&["delete", "--wait=false", "hostsubnet/held"]).await.ok();

        blocked(world, "node/lost", "NodeAddressUnusable", "--node-ip").await;
        blocked(world, "node/foreign", "SubnetMismatch", "--allocate-node-cidrs=false").await;
        blocked(world, "hostsubnet/twin", "SubnetOverlap", "HostSubnet/a").await;
        blocked(world, "hostsubnet/far", "SubnetOutOfRange", "10.0.0.0/16").await;
        blocked(world, "hostsubnet/held", "SubnetTerminating", "example.com/hold").await;
        world.boatswain(&["why", "hostsubnet/a"]).await.ok();
        assert_eq!(join(world, "b").await, "10.0.2.0/24");

        let status = json!({ "status": node("lost")["status"] }).to_string();
        world
            .kubectl(&["patch", "node/lost", "--subresource=status", "--type=merge", "-p", &status])
            .await
            .ok();
        assert_eq!(served(world, "lost").await.subnet, "10.0.3.0/24");
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn it_stands_aside_for_the_sdn_controller_and_takes_over_its_subnets() {
        let world = &world_with(&["10.0.0.0/16"]).await;
        register(world, node("a")).await;
        world.kubectl(&["create", "namespace", names::SDN_NAMESPACE]).await.ok();
        let labels = json!({ "app": "sdn" });
        let pod = json!({ "tolerations": [{ "operator": "Exists" }], "containers": [{ "name": "c", "image": "none" }] });
        world
            .apply(json!({
                "apiVersion": "apps/v1", "kind": "DaemonSet",
                "metadata": { "name": names::SDN_CONTROLLER, "namespace": names::SDN_NAMESPACE },
                "spec": { "selector": { "matchLabels": labels }, "template": { "metadata": { "labels": labels }, "spec": pod } },
            }))
            .await;
        let running = controller(world);
        running.logs("stands aside", 1).await;
        blocked(world, "node/a", "UpstreamRunning", "delete daemonset sdn-controller").await;

        drop(running);
        let lease = |seconds: u32| {
            let renewed = format!("{:.6}", Timestamp::now());
            json!({
                "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
                "metadata": { "name": names::SDN_LEASE, "namespace": names::SDN_NAMESPACE },
                "spec": { "holderIdentity": "sdn", "renewTime": renewed, "leaseDurationSeconds": seconds },
            })
        };
        world.apply(lease(3600)).await;
        world.kubectl(&["-n", names::SDN_NAMESPACE, "delete", "daemonset", names::SDN_CONTROLLER]).await.ok();
        let running = controller(world);
        running.logs("stands aside", 1).await;
        world.apply(by_hand("a", Some("10.0.7.0/24"))).await;
        blocked(world, NETWORK, "UpstreamRunning", "sdn-controller").await;
        assert_eq!(world.proxy.writes(), []);

        world.apply(lease(1)).await;
        assert_eq!(served(world, "a").await.subnet, "10.0.7.0/24");
    }
}
