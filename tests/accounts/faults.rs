//! A Node's life ends the same whatever befalls the controller.

mod extended {
    use boatswain_testkit::eventually;
    use kube::ResourceExt;
    use serde_json::json;

    use crate::{
        accounts::rig::*,
        disturbance::{assert_disturbed, disturb},
        kills::Victim,
        world::holds,
    };

    /// The Node is announced as leaving, or the third round would look like a mass vanishing.
    async fn play(rig: &Rig) {
        rig.add_account("second", SECOND).await;
        let (vm, console) = (rig.launch(SECOND).await, rig.aws.console(SECOND));
        let mut node = nameless(&vm);
        node["spec"]["taints"]
            .as_array_mut()
            .unwrap()
            .push(json!({ "key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule" }));
        rig.register(node).await;
        let node = rig.settled(&vm, SECOND).await;
        assert_eq!((node.labels().len(), node.spec.unwrap().provider_id), (7, Some(provider_id(&vm))));
        assert!(node.status.unwrap().addresses.unwrap().iter().any(|held| held.address == vm.dns_name));
        console.stop(&vm.id).await;
        rig.await_node(&vm, "tainted", |node, _| {
            has_taint(node, "node.cloudprovider.kubernetes.io/shutdown")
        })
        .await;
        console.terminate(&vm.id).await;
        rig.removed(&vm).await;
        eventually("the account's status", async || {
            let status = rig.account("second").await.status.unwrap_or_default();
            holds(
                status.regions.first().is_some_and(|region| region.vms == 0) && status.blockers.is_empty(),
                status,
            )
        })
        .await;
        rig.world.kubectl(&["delete", "cloudaccount/second"]).await.ok();
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_node_is_initialised_tainted_and_deleted_despite_a_kill_after_a_write() {
        let Some(rig) = Rig::start().await else { return };
        let mut victim = Victim::start(&rig.world, controller);
        play(&rig).await;
        victim.kill_in_rounds(rig.world.proxy.writes().len(), async |_| play(&rig).await).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn it_is_despite_lagging_watches_cut_watches_and_errors() {
        let Some(rig) = Rig::start().await else { return };
        let _running = controller(&rig.world);
        play(&rig).await;
        disturb(&rig.world, 700, 0.15);
        for _ in 0..2 {
            play(&rig).await;
        }
        assert_disturbed(&rig.world);
    }
}
