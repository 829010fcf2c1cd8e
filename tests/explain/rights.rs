//! What a user with few rights is told, and that nothing is written.

mod extended {
    use boatswain_testkit::Class;
    use serde_json::json;

    use crate::{
        explain::rig::{causes, web},
        objects::{crd, merged},
        world::World,
    };

    #[tokio::test]
    async fn what_is_hidden_is_named_and_the_rest_is_explained_by_reading_alone() {
        let world = World::simulated().await;
        world.apply(web("default", json!({}), json!({ "serviceAccountName": "absent" }))).await;
        world.first_cause(&["deployment/web"], "ObjectMissing").await;
        let token = world.kubectl(&["create", "token", "default"]).await.ok();
        world.proxy.write_kubeconfig(world.path("user.kubeconfig"), token.trim());
        let kubeconfig = format!("--kubeconfig={}", world.path("user.kubeconfig").display());
        let as_user = async |arguments: &[&str]| world.boatswain(&[arguments, &[&kubeconfig]].concat()).await;
        let nothing = as_user(&["why"]).await;
        assert!(nothing.code == 2 && nothing.stderr.contains("you may not list any"), "{nothing:?}");

        let resources = "--resource=pods,events,deployments,replicasets";
        world.kubectl(&["create", "role", "reader", "--verb=list", resources]).await.ok();
        world
            .kubectl(&[
                "create",
                "rolebinding",
                "reader",
                "--role=reader",
                "--serviceaccount=default:default",
            ])
            .await
            .ok();
        let report = world.first_cause(&[&kubeconfig], "ObjectMissing").await;
        assert_eq!(causes(&report), ["ObjectMissing ServiceAccount/default/absent"]);
        assert!(
            ["nodes", "pods", "hosts"]
                .iter()
                .all(|kind| report["unread"].as_array().unwrap().contains(&json!(kind))),
            "{report:#}"
        );
        assert!(as_user(&["why", "node/a"]).await.stderr.contains("you may not list objects of its kind"));
        assert!(as_user(&["timeline"]).await.stdout.contains("only the events of the namespace default"));
        assert!(as_user(&["status"]).await.stdout.contains("Nodes      not read"));
        let archive = world.path("few.tar.gz");
        assert!(as_user(&["gather", archive.to_str().unwrap()]).await.ok().contains("You may not list all"));
        assert!(world.proxy.requests().iter().all(|request| request.class != Class::Write));
    }

    #[tokio::test]
    async fn an_object_of_any_kind_is_followed_through_what_it_owns() {
        let world = World::simulated().await;
        let short_name = json!({ "spec": { "names": { "shortNames": ["sh"] } } });
        world.apply(merged(crd("example.com", "Shop"), short_name)).await;
        world.kubectl(&["wait", "--for=condition=Established", "crd/shops.example.com"]).await.ok();
        let status = json!({ "conditions": [{ "type": "Ready", "status": "False", "message": "closed" }] });
        world.apply(json!({ "apiVersion": "example.com/v1", "kind": "Shop", "metadata": { "name": "a" }, "status": status })).await;
        let report = world.first_cause(&["sh/a"], "ConditionFailing Shop/default/a").await;
        assert_eq!(report["causes"][0]["isKnown"], false);

        let uid = world.kubectl(&["get", "shop/a", "-o=jsonpath={.metadata.uid}"]).await.ok();
        let mut owned = web("default", json!({}), json!({}));
        owned["metadata"]["ownerReferences"] =
            json!([{ "apiVersion": "example.com/v1", "kind": "Shop", "name": "a", "uid": uid }]);
        world.apply(owned).await;
        world.first_cause(&["shops.example.com/a"], "Unschedulable Pod/default/web-").await;
        assert_eq!(world.boatswain(&["why", "shop/b"]).await.code, 2);
        assert_eq!(world.boatswain(&["pause", "deployment/web"]).await.code, 2);
    }
}
