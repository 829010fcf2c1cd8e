//! What an upgrade checks first, and the ways out of a bad one.

mod extended {
    use serde_json::{Value, json};

    use crate::operators::rig::*;

    fn version(op: &mut Op, position: usize) -> &mut Value {
        &mut op.objects[0]["spec"]["versions"][position]
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn an_upgrade_waits_for_the_operators_word_and_for_objects_that_its_crds_would_refuse() {
        let (.., world) = &start().await;
        publish(world, &[op("a", "1.0.0").storing_v2()]).await;
        operator(world, "install a").await.ok();
        world.apply(json!({ "apiVersion": "a.example/v1", "kind": "Thing", "metadata": { "name": "t", "namespace": HOME }, "size": "large" })).await;
        let busy = json!({ "spec": { "conditions": [{ "type": "Upgradeable", "status": "False", "reason": "Migrating", "message": "data is on the move" }] } });
        world
            .kubectl(&[
                "-n",
                HOME,
                "--as=system:serviceaccount:ops:a",
                "patch",
                "operatorcondition/a.v1.0.0",
                "--type=merge",
                "-p",
                &busy.to_string(),
            ])
            .await
            .ok();
        awaited(world, HOME, "operatorcondition/a.v1.0.0", |it| {
            it["status"]["conditions"][0]["observedGeneration"] == 2
        })
        .await;

        let strict = op("a", "1.1.0").storing_v2().with(|op| {
            version(op, 0)["schema"]["openAPIV3Schema"]["properties"] =
                json!({ "size": { "type": "integer" } });
        });
        publish(world, &[strict]).await;
        await_phase(world, "a.v1.1.0", "Pending", "OperatorConditionNotUpgradeable").await;
        told(world, "sub/a", "data is on the move").await;
        patch(
            world,
            "operatorcondition/a.v1.0.0",
            json!({ "spec": { "overrides": [{ "type": "Upgradeable", "status": "True" }] } }),
        )
        .await;
        told(world, "sub/a", "would refuse Thing/ops/t, whose field size has another type").await;
        await_phase(world, "a.v1.0.0", "Succeeded", "InstallSucceeded").await;
        patch(world, "things.a.example/t", json!({ "size": 3 })).await;
        await_only(world, "a.v1.1.0").await;

        publish(world, &[op("a", "1.2.0")]).await;
        told(world, "sub/a", "would lose its version v2").await;
        awaited(world, HOME, "sub/a", |it| it["status"]["state"] == "UpgradeFailed").await;
        publish(world, &[op("a", "1.3.0").storing_v2()]).await;
        await_only(world, "a.v1.3.0").await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_bad_upgrade_is_rolled_back_with_no_gap_or_passed_by_the_next_version() {
        let (.., world) = &start().await;
        set(world, json!({ "install-timeout": "8s" })).await;
        publish(world, &[op("a", "1.0.0")]).await;
        operator(world, "install a").await.ok();
        let (fresh, pods) = (owned(world).await, kubectl(world, "get pods -o name").await.ok());

        let extra = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "extra" } });
        publish(world, &[op("a", "1.1.0").storing_v2().broken().with(|op| op.objects.push(extra))]).await;
        told(world, "sub/a", "cannot be scheduled").await;
        assert!(operator(world, "rollback a").await.ok().contains("a.v1.0.0 in ops: Succeeded"));
        awaited(world, HOME, "cm/extra", Value::is_null).await;
        awaited(world, HOME, "operatorcondition/a.v1.1.0", Value::is_null).await;
        boatswain_testkit::eventually("the same objects and pod", async || {
            let now = (owned(world).await, kubectl(world, "get pods -o name").await.ok());
            crate::world::holds(now == (fresh.clone(), pods.clone()), now)
        })
        .await;
        assert_eq!(
            get_in(world, "", "crd/things.a.example").await.unwrap()["spec"]["versions"][1]["served"],
            false
        );

        publish(world, &[op("a", "1.2.0").storing_v2().broken()]).await;
        await_phase(world, "a.v1.2.0", "Failed", "InstallCheckFailed").await;
        publish(world, &[op("a", "1.3.0").storing_v2()]).await;
        await_only(world, "a.v1.3.0").await;

        // One that came up, and whose predecessor is gone.
        publish(world, &[op("a", "1.4.0").storing_v2()]).await;
        await_only(world, "a.v1.4.0").await;
        operator(world, "rollback a").await.ok();
        await_only(world, "a.v1.3.0").await;
        assert_eq!(kubectl(world, "get deployment/a -o jsonpath={..image}").await.ok(), "r/a:1.3.0");
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn nothing_comes_to_depend_on_pods_that_never_serve_and_going_back_loses_no_webhook() {
        let (.., world) = &start().await;
        publish(world, &[op("a", "1.0.0").with_webhooks()]).await;
        operator(world, "install a").await.ok();
        let webhook = async || {
            kubectl(world, "get validatingwebhookconfigurations -o jsonpath={.items[*].metadata.uid}")
                .await
                .ok()
        };
        let (first, stored) = (webhook().await, async || {
            kubectl(world, "get crd/things.a.example -o jsonpath={.status.storedVersions}").await.ok()
        });

        publish(world, &[op("a", "1.1.0").storing_v2().with_webhooks().broken()]).await;
        told(world, "sub/a", "cannot be scheduled").await;
        assert_eq!(stored().await, r#"["v1"]"#);
        operator(world, "rollback a").await.ok();
        assert_eq!(webhook().await, first);

        publish(world, &[op("a", "1.2.0").storing_v2().with_webhooks()]).await;
        await_only(world, "a.v1.2.0").await;
        assert_eq!((stored().await.as_str(), webhook().await), (r#"["v1","v2"]"#, first));
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_rollback_that_is_refused_leaves_the_later_version_running() {
        let (.., world) = &start().await;
        let strict = |op: &mut Op| {
            version(op, 0)["schema"]["openAPIV3Schema"]["properties"] =
                json!({ "size": { "type": "integer" } })
        };
        publish(world, &[op("a", "1.0.0").with(strict)]).await;
        operator(world, "install a").await.ok();
        publish(world, &[op("a", "1.1.0").broken()]).await;
        told(world, "sub/a", "cannot be scheduled").await;
        world.apply(json!({ "apiVersion": "a.example/v1", "kind": "Thing", "metadata": { "name": "t", "namespace": HOME }, "size": "large" })).await;
        let uid = async || get_in(world, HOME, "deployment/a").await.unwrap()["metadata"]["uid"].clone();
        let deployment = uid().await;
        operator(world, "rollback a --no-wait").await.ok();
        told(world, "csv/a.v1.1.0", "would refuse Thing/ops/t").await;
        kubectl(world, "delete things.a.example/t").await.ok();
        await_only(world, "a.v1.0.0").await;
        assert_eq!(uid().await, deployment);
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn what_is_changed_or_deleted_is_mended_and_ill_health_passes_without_a_reinstall() {
        let (first, node, world) = start().await;
        let running = first;
        let world = &world;
        set(world, json!({ "health-grace": "1s" })).await;
        let seeded = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "tuning" }, "data": { "key": "shipped" } });
        let warned = json!({ "apiVersion": "v1", "kind": "Service", "metadata": { "name": "old" }, "spec": { "type": "ExternalName", "externalName": "a.example", "externalIPs": ["10.0.0.1"] } });
        let monitor = json!({ "apiVersion": "monitoring.coreos.com/v1", "kind": "ServiceMonitor", "metadata": { "name": "a" } });
        publish(
            world,
            &[op("a", "1.0.0").with_webhooks().with(|op| op.objects.extend([seeded, warned, monitor]))],
        )
        .await;
        operator(world, "install a").await.ok();
        assert!(events(world, HOME).await.iter().any(|it| {
            it.starts_with("Warning AppliedWithWarnings: 1 warning while applying Service/ops/old")
        }));
        world.apply(crate::objects::crd("monitoring.coreos.com", "ServiceMonitor")).await;
        kubectl(world, "wait --for=condition=Established crd/servicemonitors.monitoring.coreos.com")
            .await
            .ok();
        awaited(world, HOME, "servicemonitor/a", |it| !it.is_null()).await;

        let all = owned(world).await;
        patch(world, "cm/tuning", json!({ "data": { "key": "tuned" } })).await;
        kubectl(world, "set image deployment/a main=r/other:1").await.ok();
        patch(
            world,
            "crd/things.a.example",
            json!({ "spec": { "conversion": { "strategy": "None", "webhook": null } } }),
        )
        .await;
        kubectl(
            world,
            "delete clusterrolebindings,validatingwebhookconfigurations,secrets -l olm.owner=a.v1.0.0",
        )
        .await
        .ok();
        awaited(world, HOME, "deployment/a", |it| {
            it["spec"]["template"]["spec"]["containers"][0]["image"] == "r/a:1.0.0"
        })
        .await;
        awaited(world, "", "crd/things.a.example", |it| it["spec"]["conversion"]["strategy"] == "Webhook")
            .await;
        boatswain_testkit::eventually("all to be back", async || {
            crate::world::holds(owned(world).await == all, ())
        })
        .await;
        assert_eq!(get_in(world, HOME, "cm/tuning").await.unwrap()["data"]["key"], "tuned");

        kubectl(world, &format!("cordon {}", node.name())).await.ok();
        kubectl(world, "delete pods --all").await.ok();
        await_phase(world, "a.v1.0.0", "Failed", "ComponentUnhealthy").await;
        kubectl(world, &format!("uncordon {}", node.name())).await.ok();
        let healed = await_phase(world, "a.v1.0.0", "Succeeded", "InstallSucceeded").await;
        assert_eq!(history(&healed).iter().filter(|it| it.contains("Requirements")).count(), 2);

        set(world, json!({ "certificate-lifetime": "15s" })).await;
        for _ in 0..2 {
            let served =
                get_in(world, HOME, "secret/a-service-cert").await.unwrap()["data"]["tls.crt"].clone();
            awaited(world, HOME, "secret/a-service-cert", |it| it["data"]["tls.crt"] != served).await;
        }

        // Someone takes the finalizer off while no controller runs.
        drop(running);
        patch(world, "csv/a.v1.0.0", json!({ "metadata": { "finalizers": null } })).await;
        kubectl(world, "delete sub/a csv/a.v1.0.0").await.ok();
        let _running = controller(world);
        await_nothing_left(world).await;
    }
}
