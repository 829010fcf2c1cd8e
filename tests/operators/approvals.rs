//! Nothing that a Manual Subscription brings is installed unseen, and no plan stays in the way.

mod extended {
    use serde_json::json;

    use crate::{operators::rig::*, world::World};

    async fn install_manually(world: &World, package: &str) {
        operator(world, &format!("install {package} --approval manual")).await.ok();
        operator(world, &format!("approve {package}")).await.ok();
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_rollback_with_no_way_back_approves_no_later_version() {
        let (.., world) = &start().await;
        publish(world, &[op("a", "1.1.0")]).await;
        install_manually(world, "a").await;
        kubectl(world, "annotate sub/a boatswain.dev/rejected=a.v1.1.0").await.ok();
        publish(world, &[op("a", "1.2.0")]).await;
        told(world, "sub/a", "for a.v1.2.0 waits for approval").await;
        await_only(world, "a.v1.1.0").await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_lost_dependency_waits_for_approval_beside_an_automatic_upgrade() {
        let (.., world) = &start().await;
        let b = |version| op("b", version).needing("base", "1.x");
        let a = op("a", "1.0.0").needing("lib", "1.x").needing("base", "1.x");
        publish(world, &[a, b("1.0.0"), op("lib", "1.0.0"), op("base", "1.0.0")]).await;
        install_manually(world, "a").await;
        operator(world, "install b").await.ok();
        kubectl(world, "delete sub/lib-stable-test-olm csv/lib.v1.0.0").await.ok();
        told(world, "sub/a", "for lib.v1.0.0 waits for approval").await;
        publish(world, &[b("1.1.0")]).await;
        assert!(told(world, "sub/b", "waits for approval").await.contains("b.v1.1.0"));
        await_only(world, "a.v1.0.0 b.v1.0.0 base.v1.0.0").await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn an_approved_plan_that_is_refused_is_told_and_gives_way_to_the_next_version() {
        let (.., world) = &start().await;
        let unfit = op("a", "1.0.0").with(|op| op.csv["metadata"]["labels"] = json!({ "no label": "x" }));
        publish(world, &[unfit]).await;
        operator(world, "install a --approval manual").await.ok();
        operator(world, "approve a --no-wait").await.ok();
        told(world, "sub/a", "a.v1.0.0 is not installed").await;
        publish(world, &[op("a", "1.1.0")]).await;
        told(world, "sub/a", "for a.v1.1.0 waits for approval").await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn plan_shows_the_rules_that_would_be_written_even_without_the_catalog() {
        let (.., world) = &start().await;
        let with_role = |package, version, role: &str, verb: &str| {
            op(package, version).with(|op| {
                let (api, metadata) = ("rbac.authorization.k8s.io/v1", json!({ "name": role }));
                let rules = json!([{ "apiGroups": [""], "resources": ["nodes"], "verbs": [verb] }]);
                let subjects = json!([{ "kind": "ServiceAccount", "name": package, "namespace": HOME }]);
                let bound = json!({ "apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role });
                op.objects.push(json!({ "apiVersion": api, "kind": "ClusterRole", "metadata": metadata, "rules": rules }));
                op.objects.push(json!({ "apiVersion": api, "kind": "ClusterRoleBinding", "metadata": metadata, "subjects": subjects, "roleRef": bound }));
            })
        };
        let (first, stranger) =
            (with_role("a", "1.0.0", "shared", "get"), with_role("b", "1.0.0", "shared", "patch"));
        publish(world, &[first, stranger, with_role("c", "1.0.0", "left", "watch")]).await;
        install_manually(world, "a").await;
        let planned = operator(world, "plan b").await.ok();
        assert!(
            planned.contains("all that ClusterRole/shared allows") && !planned.contains("patch: nodes"),
            "{planned}"
        );

        // The owner of this role is gone, so the install would overwrite it.
        let labels = json!({ "olm.owner": "gone", "olm.owner.kind": "ClusterServiceVersion", "olm.owner.namespace": HOME });
        world.apply(json!({ "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": { "name": "left", "labels": labels } })).await;
        assert!(operator(world, "plan c").await.ok().contains("watch: nodes"));

        publish(world, &[with_role("a", "1.1.0", "shared", "delete")]).await;
        told(world, "sub/a", "waits for approval").await;
        std::fs::remove_dir_all(catalog_dir(world)).unwrap();
        let planned = operator(world, "plan a").await.ok();
        assert!(planned.contains("a.v1.1.0") && planned.contains("delete: nodes"), "{planned}");
    }
}
