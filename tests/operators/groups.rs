//! Whom an operator serves, and with whose rights it is installed.

mod extended {
    use boatswain_testkit::eventually;
    use serde_json::{Value, json};

    use crate::{
        operators::rig::*,
        world::{World, holds},
    };

    async fn await_targets(world: &World, targets: &str) {
        awaited(world, HOME, "deployment/a", |it| {
            it["spec"]["template"]["metadata"]["annotations"]["olm.targetNamespaces"] == targets
        })
        .await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn rights_annotations_and_copies_follow_the_group_through_every_mode() {
        let (.., world) = &start().await;
        publish(world, &[op("a", "1.0.0")]).await;
        for name in ["x", "y"] {
            world.apply(namespace(name)).await;
        }
        operator(world, "install a --targets ops").await.ok();
        assert!(may(world, "a", "get configmaps").await && !may(world, "a", "get configmaps -n x").await);
        for (spec, targets, held) in [
            (json!({ "targetNamespaces": ["x"] }), "x", [true, false]),
            (json!({ "targetNamespaces": null }), "", [true, true]),
            (
                json!({ "selector": { "matchLabels": { "kubernetes.io/metadata.name": "y" } } }),
                "y",
                [false, true],
            ),
            (json!({ "targetNamespaces": ["x", "y"] }), "x,y", [true, true]),
        ] {
            patch(world, "og/ops", json!({ "spec": spec })).await;
            await_targets(world, targets).await;
            for (name, is_held) in ["x", "y"].into_iter().zip(held) {
                await_right(world, "a", &format!("get configmaps -n {name}"), is_held).await;
            }
        }
        let group =
            awaited(world, HOME, "og/ops", |it| it["status"]["namespaces"] == json!(["x", "y"])).await;
        assert_eq!(group["metadata"]["annotations"]["olm.providedAPIs"], "Thing.v1.a.example");

        assert_eq!(kubectl(world, "get csv -n x -o name").await.ok(), "");
        kubectl(world, "annotate og/ops boatswain.dev/copy-csvs=true").await.ok();
        awaited(world, "x", "csv/a.v1.0.0", |it| it["status"]["reason"] == "Copied").await;
        kubectl(world, "annotate og/ops boatswain.dev/copy-csvs-").await.ok();
        awaited(world, "x", "csv/a.v1.0.0", Value::is_null).await;

        // A second copy of the operator may serve other namespaces, and shares the CRD.
        assert!(
            operator(world, "install a -n second --targets y")
                .await
                .stdout
                .contains("provides Thing.v1.a.example to some of the same namespaces")
        );
        patch(world, "og/ops", json!({ "spec": { "targetNamespaces": ["x"] } })).await;
        awaited(world, "second", "csv/a.v1.0.0", |it| it["status"]["phase"] == "Succeeded").await;
        patch(
            world,
            "sub/a",
            json!({ "spec": { "config": { "env": [{ "name": "LEVEL", "value": "debug" }] } } }),
        )
        .await;
        awaited(world, HOME, "deployment/a", |it| {
            it["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"] == "debug"
        })
        .await;
        kubectl(world, "delete namespace ops --wait").await.ok();
        awaited(world, "", "crd/things.a.example", |it| {
            it["metadata"]["labels"]["olm.owner.namespace"] == "second"
        })
        .await;
        awaited(world, "", "clusterrole/things.a.example-v1-view", |it| {
            it["metadata"]["labels"]["olm.owner.namespace"] == "second"
        })
        .await;
        eventually("the first one's roles to go", async || {
            let left =
                kubectl(world, "get clusterroles,roles -A -o name -l olm.owner.namespace=ops").await.ok();
            holds(left.is_empty(), left)
        })
        .await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_groups_account_limits_the_install_and_a_namespaces_administrator_can_start_none() {
        let (.., world) = &start().await;
        let greedy = op("greedy", "1.0.0").with(|op| {
            let everything = json!({ "apiGroups": ["*"], "resources": ["*"], "verbs": ["*"] });
            op.csv["spec"]["install"]["spec"]["clusterPermissions"] =
                json!([{ "serviceAccountName": "greedy", "rules": [everything] }]);
        });
        publish(world, &[op("a", "1.0.0"), greedy]).await;
        world.apply(namespace(HOME)).await;
        let spec = json!({ "targetNamespaces": [HOME], "serviceAccountName": "tenant" });
        world.apply(json!({ "apiVersion": "operators.coreos.com/v1alpha2", "kind": "OperatorGroup", "metadata": { "name": "g", "namespace": HOME }, "spec": spec })).await;
        kubectl(world, "create serviceaccount tenant").await.ok();
        let refused = operator(world, "install a").await;
        assert!(
            refused.code == 1 && refused.stdout.contains("Grant that to the group's ServiceAccount tenant"),
            "{refused:?}"
        );
        kubectl(world, "create rolebinding tenant --clusterrole=admin --serviceaccount=ops:tenant")
            .await
            .ok();
        await_only(world, "a.v1.0.0").await;
        assert_eq!(operator(world, "install greedy").await.code, 1);
        assert!(
            !may(world, "greedy", "get secrets -n kube-system").await
                && get_in(world, HOME, "deployment/greedy").await.is_none()
        );

        // Neither may it change a CRD that someone else has installed.
        world.apply(op("other", "1.0.0").objects.remove(0)).await;
        publish(world, &[op("other", "1.0.0")]).await;
        assert!(
            operator(world, "install other").await.stdout.contains("things.other.example\" is forbidden")
        );
        operator(world, "remove other --delete-crds").await.ok();
        kubectl(world, "get things.other.example").await.ok();

        await_right(world, "tenant", "create things.a.example", true).await;
        await_right(world, "tenant", "list subscriptions", true).await;
        for kind in
            ["subscriptions", "installplans", "clusterserviceversions", "catalogsources", "operatorgroups"]
        {
            for verb in ["create", "update", "patch", "delete"] {
                assert!(!may(world, "tenant", &format!("{verb} {kind}")).await, "{verb} {kind}");
            }
        }
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn what_was_there_before_is_neither_overwritten_nor_removed() {
        let (.., world) = &start().await;
        let role = json!({ "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": { "name": "cluster-admin" }, "rules": [] });
        publish(world, &[op("a", "1.0.0").with(|op| op.objects.push(role))]).await;
        world.apply(namespace(HOME)).await;
        kubectl(world, "create deployment a --image=r/theirs:1").await.ok();
        assert!(
            operator(world, "install a")
                .await
                .stdout
                .contains("Deployment/ops/a exists, and is not an operator's")
        );
        kubectl(world, "delete deployment/a").await.ok();
        await_only(world, "a.v1.0.0").await;
        told(world, "csv/a.v1.0.0", "ClusterRole/cluster-admin was there already").await;
        assert!(
            world
                .boatswain(&["uninstall", "--delete-crds"])
                .await
                .stderr
                .contains("while operators are installed")
        );
        operator(world, "remove a").await.ok();
        assert_eq!(
            get_in(world, "", "clusterrole/cluster-admin").await.unwrap()["rules"][0]["verbs"],
            json!(["*"])
        );
    }
}
