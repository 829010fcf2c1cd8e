//! A move between releases ends the same whatever befalls the controller.

mod extended {
    use serde_json::{Value, json};

    use crate::{
        disturbance::{assert_disturbed, disturb},
        kills::{Victim, points},
        releases::rig::*,
        world::World,
    };

    fn older() -> Vec<(&'static str, Value)> {
        let mut frozen = annotated(config_map("frozen", "1"), "boatswain.dev/recreate");
        frozen["immutable"] = json!(true);
        let mut web = deployment("web", "r/a:1");
        web["spec"]["strategy"] = json!({ "type": "Recreate" });
        vec![("00_a", namespace(APP)), ("10_a", web), ("20_a", frozen), ("20_b", config_map("old", "1"))]
    }

    fn newer() -> Vec<(&'static str, Value)> {
        let mut release = older();
        let containers = json!([{ "name": "first", "image": "r/b:1" }, { "name": "main", "image": "r/a:2" }]);
        release[1].1 =
            workload("Deployment", "web", json!({ "containers": containers, "serviceAccountName": "web" }));
        release[2].1["data"]["key"] = json!("2");
        release[3].1 = config_map("new", "1");
        release.insert(1, ("00_a", object("v1", "ServiceAccount", "web", json!({}))));
        release
    }

    struct Scene {
        releases: [String; 2],
        fresh: Vec<Value>,
    }

    async fn everything(world: &World) -> Vec<Value> {
        let listed = world
            .kubectl(&["-n", APP, "get", "deployments,configmaps,serviceaccounts", "-o", "json"])
            .await
            .json();
        listed["items"].as_array().unwrap().iter().cloned().map(content).collect()
    }

    impl Scene {
        async fn install(world: &World) -> Self {
            let releases = [build(world, "1.0.0", &older()).await, build(world, "1.0.1", &newer()).await];
            apply(world, &releases[0]).await.ok();
            for own in ["cm/kube-root-ca.crt", "sa/default"] {
                await_object(world, own, |live| live.is_some()).await;
            }
            Self { releases, fresh: everything(world).await }
        }

        async fn play(&self, world: &World) {
            let before = history(world).await;
            for release in self.releases.iter().rev() {
                apply(world, release).await.ok();
            }
            assert_eq!(everything(world).await, self.fresh);
            assert_eq!(
                history(world).await,
                [vec!["1.0.0 Completed".to_owned(), "1.0.1 Completed".to_owned()], before].concat()
            );
        }
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn an_upgrade_and_a_downgrade_survive_a_kill_after_a_write() {
        let world = &start().await;
        let (_node, mut victim) = (add_node(world).await, Victim::start(world, controller));
        let scene = Scene::install(world).await;
        let installed = world.proxy.writes().len();
        scene.play(world).await;
        victim
            .kill_in_rounds(world.proxy.writes().len() - installed, async |_| scene.play(world).await)
            .await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_first_install_and_a_downgrade_from_a_predecessors_release_survive_one_too() {
        let world = &start().await;
        let (_node, running) = (add_node(world).await, controller(world));
        let scene = Scene::install(world).await;
        drop(running);
        let newer = release_dir(world, "1.0.1").join("release-manifests");
        let prepare = async |is_inherited: bool| {
            world
                .kubectl(&[
                    "-n",
                    "boatswain-system",
                    "delete",
                    VERSION,
                    "cm/release-record",
                    "cm/release-inventory",
                ])
                .await
                .ok();
            world.kubectl(&["-n", APP, "delete", "deployment/web", "cm/frozen", "cm/old"]).await.ok();
            if is_inherited {
                // The Namespace is there already, which `create` reports.
                world
                    .kubectl(&[
                        "create",
                        "--field-manager=cluster-version-operator",
                        "-f",
                        newer.to_str().unwrap(),
                    ])
                    .await;
                inherit(world, &[("Completed", "1.0.1", &scene.releases[1])]).await;
            }
        };
        let play = async || {
            apply(world, &scene.releases[0]).await.ok();
            assert_eq!(everything(world).await, scene.fresh);
        };
        for is_inherited in [false, true] {
            prepare(is_inherited).await;
            let (before, running) = (world.proxy.writes().len(), controller(world));
            play().await;
            drop(running);
            let mut killed = false;
            for point in points(world.proxy.writes().len() - before) {
                prepare(is_inherited).await;
                killed |= Victim::start(world, controller).kill_during(point, play()).await;
            }
            assert!(killed, "no kill point was reached");
        }
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn they_survive_lagging_watches_cut_watches_and_errors() {
        let world = &start().await;
        let (_node, _running) = (add_node(world).await, controller(world));
        let scene = Scene::install(world).await;
        disturb(world, 500, 0.2);
        for _ in 0..2 {
            scene.play(world).await;
        }
        assert_disturbed(world);
    }
}
