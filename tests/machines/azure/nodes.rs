//! Nodes without Machines, whose VMs a CloudAccount finds in Azure.

mod extended {
    use boatswain_api::names::{NAMESPACE, UNINITIALIZED_TAINT};
    use boatswain_testkit::{
        azure::{OTHER_SUBSCRIPTION, REGION, SUBSCRIPTION},
        eventually,
    };
    use k8s_openapi::api::core::v1::Node;
    use kube::{Api, ResourceExt};
    use serde_json::json;

    use super::super::rig::Rig;
    use crate::{
        accounts::rig::{COMPONENTS, cloud_account, controller, has_taint},
        world::{World, holds},
    };

    const STOPPED: &str = "node.cloudprovider.kubernetes.io/shutdown";

    async fn start() -> Rig {
        let rig = Rig::bare(World::simulated().await);
        rig.world.boatswain(&["install", "--no-deployment", COMPONENTS]).await.ok();
        add_account(&rig, "main", SUBSCRIPTION).await;
        rig
    }

    async fn add_account(rig: &Rig, name: &str, subscription: &str) {
        let spec = json!({ "provider": "azure", "regions": [REGION], "credentialsSecret": { "name": name } });
        let items = [rig.azure.secret(NAMESPACE, name, subscription), cloud_account(name, &spec)];
        rig.world.apply_all(items).await;
    }

    /// Registers a Node as a kubelet with an external cloud provider does. None runs, so it is never Ready.
    async fn register(rig: &Rig, name: &str, provider_id: Option<String>) {
        let taint = json!({ "key": UNINITIALIZED_TAINT, "value": "true", "effect": "NoSchedule" });
        let node = json!({
            "metadata": { "name": name },
            "spec": { "providerID": provider_id, "taints": [taint] },
            "status": { "addresses": [{ "type": "InternalIP", "address": rig.console().address(name) }] },
        });
        let nodes = Api::<Node>::all(rig.world.client.clone());
        nodes.create(&Default::default(), &serde_json::from_value(node).unwrap()).await.unwrap();
    }

    async fn await_taint(rig: &Rig, name: &str, taint: &str, present: bool) -> Node {
        eventually(&format!("{taint} on {name} to be {present}"), async || {
            let node = rig.world.node(name).await.unwrap();
            let is_known = node.labels().contains_key("topology.kubernetes.io/region");
            holds(is_known && has_taint(&node, taint) == present, &node).map(|()| node)
        })
        .await
    }

    #[tokio::test]
    async fn a_node_is_initialised_tainted_while_its_vm_is_off_and_removed_with_it() {
        let rig = start().await;
        let (world, console) = (&rig.world, rig.console());
        console.launch("nameless");
        // This one keeps the capitals of its resource group.
        let written = format!("azure://{}", console.launch("named"));
        register(&rig, "nameless", None).await;
        register(&rig, "named", Some(written.clone())).await;
        let _controller = controller(world);
        for (name, id) in [("nameless", rig.provider_id("nameless")), ("named", written)] {
            let node = await_taint(&rig, name, UNINITIALIZED_TAINT, false).await;
            let labels = [
                "topology.kubernetes.io/region",
                "topology.kubernetes.io/zone",
                "node.kubernetes.io/instance-type",
            ];
            assert_eq!(
                labels.map(|label| node.labels()[label].as_str()),
                [REGION, "centralus-2", "Standard_D4s_v5"]
            );
            assert_eq!(node.spec.unwrap().provider_id, Some(id));
        }
        world.boatswain(&["why", "cloudaccount/main"]).await.ok();

        console.set_power("named", "deallocated");
        await_taint(&rig, "named", STOPPED, true).await;
        console.delete_vm("nameless");
        eventually("the Node to be deleted", async || {
            holds(world.node("nameless").await.is_none(), "it stays")
        })
        .await;
        assert!(world.node("named").await.is_some(), "a deallocated VM was taken for gone");
        let writes = rig.azure.calls().into_iter().filter(|call| !call.body.is_null()).count();
        assert_eq!((writes, rig.deletions()), (0, 0));
    }

    #[tokio::test]
    async fn revoked_and_swapped_credentials_an_empty_answer_and_a_failing_page_delete_no_node() {
        let rig = start().await;
        let (azure, world, names) = (&rig.azure, &rig.world, ["a", "b", "c"]);
        // Its polls show time passing.
        add_account(&rig, "clock", OTHER_SUBSCRIPTION).await;
        let mut running = controller(world);
        for name in names {
            rig.console().launch(name);
            register(&rig, name, Some(rig.provider_id(name))).await;
        }
        for name in names {
            await_taint(&rig, name, UNINITIALIZED_TAINT, false).await;
        }
        let mut endure = async |reason: &str| {
            world.blocked("node/a", reason).await;
            running.terminate().await;
            running = controller(world);
            rig.await_polls(OTHER_SUBSCRIPTION, 7).await;
            world.blocked("node/c", reason).await;
            assert_eq!(
                world.proxy.writes().iter().filter(|write| write.method == "DELETE").count(),
                0,
                "{reason}"
            );
        };
        let recover = async || {
            world.apply(azure.secret(NAMESPACE, "main", SUBSCRIPTION)).await;
            eventually("the account to recover", async || {
                world.boatswain(&["why", "cloudaccount/main"]).await.result()
            })
            .await;
        };

        azure.revoke_credentials(SUBSCRIPTION);
        endure("CloudCredentials").await;
        world.apply(azure.secret(NAMESPACE, "main", OTHER_SUBSCRIPTION)).await;
        endure("CloudAccountChanged").await;
        recover().await;
        azure.set_page_size(2);
        azure.break_later_pages(true);
        endure("CloudUnavailable").await;
        azure.break_later_pages(false);
        recover().await;
        azure.hide_vms(true);
        endure("MassVanishing").await;
    }
}
