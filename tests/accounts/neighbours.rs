//! Beside a stock cloud controller, and beside Machines.

mod extended {
    use boatswain_api::machines::{MachinePhase, names::NAMESPACE};
    use boatswain_testkit::eventually;
    use serde_json::json;

    use crate::{accounts::rig::*, world::holds};

    #[tokio::test]
    async fn why_names_the_nodes_that_a_stock_controller_would_delete_until_that_is_switched_off() {
        let Some(rig) = Rig::start().await else { return };
        let world = &rig.world;
        world.apply(stock_lease("first")).await;
        rig.add_account("main", MAIN).await;
        let (master, worker, far) = (rig.join(MAIN).await, rig.join(MAIN).await, rig.join(SECOND).await);
        world
            .kubectl(&["label", "node", &master.dns_name, "node-role.kubernetes.io/control-plane="])
            .await
            .ok();
        let _running = controller(world);
        rig.settled(&worker, MAIN).await;
        let told = rig.blocked(&far, "NodeAtRisk").await;
        assert!(told.contains("-cloud-node-lifecycle"), "{told}");
        rig.add_account("second", SECOND).await;
        rig.settled(&far, SECOND).await;
        let is_at_risk =
            async |target: String| world.reasons(&target).await.contains(&"NodeAtRisk".to_owned());
        assert!(is_at_risk(String::new()).await && is_at_risk(format!("node/{}", far.dns_name)).await);
        assert!(!is_at_risk(format!("node/{}", worker.dns_name)).await);

        rig.aws.console(MAIN).terminate(&worker.id).await;
        rig.blocked(&worker, "UpstreamRunning").await;
        assert_eq!(rig.deletions(), [""; 0]);
        let container =
            json!({ "name": "c", "image": "none", "args": ["--controllers=*,-cloud-node-lifecycle"] });
        let metadata = json!({ "name": "ccm", "labels": { "k8s-app": "aws-cloud-controller-manager" } });
        world.apply(json!({ "apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": { "containers": [container] } })).await;
        world.apply(stock_lease("second")).await;
        rig.removed(&worker).await;
        assert!(!is_at_risk(String::new()).await);
    }

    #[tokio::test]
    async fn a_machines_node_needs_no_account_and_with_one_a_single_poll_serves_both() {
        let Some(rig) = Rig::start().await else { return };
        let (world, components) = (&rig.world, "--components=machines,nodes");
        world.boatswain(&["install", "--no-deployment", components]).await.ok();
        world.apply(rig.aws.secret(NAMESPACE, "aws-cloud-credentials", MAIN)).await;
        world
            .on_machines(&["create", "secret", "generic", "worker-user-data", "--from-literal=userData=x"])
            .await;
        let _running = world.controller(&[&[components][..], &HASTE].concat());
        world.apply(crate::machines::fleet::machine("a", &rig.aws.worker_spec().await)).await;
        world.machine_in("a", MachinePhase::Provisioned).await;
        let vm = rig.aws.console(MAIN).running().await.remove(0);
        rig.register(nameless(&vm)).await;
        rig.settled(&vm, MAIN).await;
        world.machine_in("a", MachinePhase::Running).await;

        // Neither a stranger's VM nor a Node's is a stray.
        let (_stranger, bystander) = (rig.launch(MAIN).await, rig.join(MAIN).await);
        rig.add_account("main", MAIN).await;
        rig.settled(&bystander, MAIN).await;
        rig.outlast_patience().await;
        let before = rig.aws.calls().len();
        rig.outlast_patience().await;
        let calls = rig.aws.calls().split_off(before);
        assert!(
            calls
                .iter()
                .all(|call| call.action() == "DescribeInstances" && call.get("Filter.1.Name").is_empty()),
            "{calls:#?}"
        );
        assert!(world.boatswain(&["machine", "strays"]).await.ok().contains("no VM"));

        world.on_machines(&["delete", "machine/a", "--wait=false"]).await;
        rig.removed(&vm).await;
        eventually("the Machine to go", async || {
            holds(world.machines().get_opt("a").await.unwrap().is_none(), "it stays")
        })
        .await;
    }
}
