//! What an operator's changes must not take from its earlier version, or from another copy of it.

mod extended {
    use serde_json::{Value, json};

    use crate::{operators::rig::*, world::World};

    async fn field(world: &World, object: &str, path: &str) -> String {
        kubectl(world, &format!("get {object} -o jsonpath={{{path}}}")).await.ok()
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn calls_keep_their_way_until_the_new_pods_serve() {
        let (.., world) = &start().await;
        let moved = |version| {
            op("a", version).with_webhooks().with(|op| {
                let webhooks = op.csv["spec"]["webhookdefinitions"].as_array_mut().unwrap();
                webhooks.iter_mut().for_each(|webhook| webhook["containerPort"] = json!(9443));
            })
        };
        publish(world, &[op("a", "1.0.0").with_webhooks(), op("b", "1.0.0").storing_v2()]).await;
        for package in ["a", "b"] {
            operator(world, &format!("install {package}")).await.ok();
        }
        let converting = |version| op("b", version).storing_v2().with_webhooks();
        let ways = async || {
            [
                field(world, "service/a-service", ".spec.ports[*].port").await,
                field(world, "crd/things.a.example", ".spec.conversion..port").await,
                field(world, "crd/things.b.example", ".spec.conversion.strategy").await,
            ]
        };
        publish(world, &[moved("1.1.0").broken(), converting("1.1.0").broken()]).await;
        for subscription in ["sub/a", "sub/b"] {
            told(world, subscription, "cannot be scheduled").await;
        }
        assert_eq!(ways().await, ["443 9443", "443", "None"]);
        set(world, json!({ "install-timeout": "5s" })).await;
        publish(world, &[moved("1.2.0"), converting("1.2.0")]).await;
        await_only(world, "a.v1.2.0 b.v1.2.0").await;
        assert_eq!(ways().await, ["9443", "9443", "Webhook"]);
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn narrowing_a_group_revokes_the_rights_of_a_version_that_is_being_replaced() {
        let (.., world) = &start().await;
        publish(world, &[op("a", "1.0.0")]).await;
        operator(world, "install a").await.ok();
        publish(world, &[op("a", "1.1.0").broken()]).await;
        told(world, "sub/a", "cannot be scheduled").await;
        assert!(may(world, "a", "get configmaps -n default").await);
        patch(world, "og/ops", json!({ "spec": { "targetNamespaces": [HOME] } })).await;
        await_right(world, "a", "get configmaps -n default", false).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn rights_are_revoked_for_a_group_that_lost_its_targets_while_no_controller_ran() {
        let (first, _node, world) = start().await;
        let (running, world) = (first, &world);
        publish(world, &[op("a", "1.0.0")]).await;
        operator(world, "install a --targets default").await.ok();
        drop(running);
        let spec = json!({ "targetNamespaces": null, "selector": { "matchLabels": { "none": "such" } } });
        patch(world, "og/ops", json!({ "spec": spec })).await;
        let _running = controller(world);
        await_right(world, "a", "get configmaps -n default", false).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn one_copy_takes_neither_a_namespace_nor_a_served_version_from_another() {
        let (.., world) = &start().await;
        publish(world, &[op("a", "1.0.0")]).await;
        operator(world, "install a --targets ops").await.ok();
        operator(world, "install a -n second --targets second --version 1.0.0").await.ok();
        patch(world, "og/ops", json!({ "spec": { "targetNamespaces": [HOME, "second"] } })).await;
        await_phase(world, "a.v1.0.0", "Failed", "InterOperatorGroupOwnerConflict").await;
        assert!(!may(world, "a", "get configmaps -n second").await);
        assert_eq!(get_in(world, "second", "csv/a.v1.0.0").await.unwrap()["status"]["phase"], "Succeeded");
        patch(world, "og/ops", json!({ "spec": { "targetNamespaces": [HOME] } })).await;
        await_only(world, "a.v1.0.0").await;

        let without_v1 = op("a", "2.0.0").storing_v2().with(|op| {
            op.objects[0]["spec"]["versions"][0]["served"] = json!(false);
            op.csv["spec"]["customresourcedefinitions"]["owned"][0]["version"] = json!("v2");
        });
        publish(world, &[without_v1]).await;
        told(world, "csv/a.v2.0.0", "would no longer serve v1").await;
        operator(world, "remove a -n second").await.ok();
        awaited(world, "second", "csv/a.v1.0.0", Value::is_null).await;
        await_only(world, "a.v2.0.0").await;
    }
}
