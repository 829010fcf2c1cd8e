//! What the schemas refuse, what conflicts, and what the MetalLB object runs.

mod extended {
    use boatswain_testkit::corpus;
    use serde_json::{Value, json};

    use crate::{balancer::rig::*, objects::merged, world::World};

    async fn try_to_apply(world: &World, object: Value) -> crate::world::Ran {
        world.kubectl(&["apply", "-f", &world.file("try.json", object.to_string())]).await
    }

    #[tokio::test]
    async fn a_bad_object_is_refused_and_a_conflict_leaves_the_last_valid_form_in_force_across_a_restart() {
        let world = &installed(World::simulated().await).await;
        let peer = |more: Value| {
            merged(
                setting("BGPPeer", "r", json!({ "myASN": 1, "peerASN": 1, "peerAddress": "192.0.2.1" })),
                json!({ "spec": more }),
            )
        };
        for (object, words) in [
            (pool("p", &[]), "at least 1"),
            (pool("p", &["192.0.2.300/24"]), "give a CIDR"),
            (peer(json!({ "dynamicASN": "external" })), "either peerASN"),
            (peer(json!({ "interface": "eth0" })), "either peerAddress"),
            (peer(json!({ "holdTime": "2s" })), "at least 3s"),
            (peer(json!({ "ebgpMultiHop": true })), "another AS"),
            (peer(json!({ "password": "a", "passwordSecret": { "name": "s" } })), "not both"),
            (
                setting(
                    "BGPAdvertisement",
                    "a",
                    json!({ "aggregationLength": 24, "serviceSelectors": [{}] }),
                ),
                "an aggregate",
            ),
        ] {
            let ran = try_to_apply(world, object).await;
            assert!(ran.code == 1 && ran.stderr.contains(words), "{words}: {ran:?}");
        }
        let mut old = peer(json!({}));
        old["apiVersion"] = "metallb.io/v1beta1".into();
        assert!(try_to_apply(world, old).await.stderr.contains("deprecated; use v1beta2"));

        let running = controller(world);
        world.apply(pool("a", &["10.0.0.0/24"])).await;
        world.apply(pool("b", &["10.0.1.0/24"])).await;
        shows(world, "ipaddresspool/b", "{.status.availableIPv4}", "256").await;
        world.apply(pool("b", &["10.0.0.128/25"])).await;
        assert!(
            world
                .blocked("ipaddresspool/b", "ConfigurationConflict")
                .await
                .contains("last valid form stays in force")
        );
        shows(world, "configurationstate/controller", "{.status.result}", "Invalid").await;
        drop(running);
        let _running = controller(world);
        world.apply(service("s", json!({ "metallb.io/address-pool": "b" }), 80)).await;
        gets(world, "s", "10.0.1.0").await;
        world.apply(pool("b", &["10.0.1.0/25"])).await;
        shows(world, "configurationstate/controller", "{.status.result}", "Valid").await;
        assert!(
            world
                .boatswain(&["uninstall", "--delete-crds"])
                .await
                .stderr
                .contains("while pools of addresses exist")
        );
    }

    #[tokio::test]
    async fn the_speakers_follow_the_metallb_object_and_get_frr_only_for_a_peer() {
        let world = &installed(World::simulated().await).await;
        let (_running, _node) = (controller(world), world.simulated_node("a").await);
        world.apply(setting("MetalLB", "other", json!({}))).await;
        shows(
            world,
            "metallb/other",
            r#"{.status.conditions[?(@.type=="Degraded")].reason}"#,
            "IncorrectMetalLBResourceName",
        )
        .await;
        world.apply(setting("MetalLB", "metallb", json!({ "nodeSelector": { "pool": "a" } }))).await;
        there(world, &["wait", "--for=condition=Available", "metallb/metallb"]).await.ok();
        let (speakers, containers) =
            ("daemonset/boatswain-speaker", "{.spec.template.spec.containers[*].name}");
        shows(
            world,
            speakers,
            "{.spec.template.spec.containers[*].securityContext.capabilities}",
            r#"{"add":["NET_RAW"],"drop":["ALL"]}"#,
        )
        .await;
        let writes = Vec::from_iter(world.proxy.writes().into_iter().map(|write| write.path));
        let first = |words| writes.iter().position(|path| path.contains(words)).unwrap();
        assert!(first("/secrets") < first("/daemonsets"));

        world
            .apply(setting("BGPPeer", "r", json!({ "myASN": 1, "peerASN": 1, "peerAddress": "192.0.2.1" })))
            .await;
        world.blocked("metallb/metallb", "ImageUnnamed").await;
        there(world, &["annotate", "metallb/metallb", "boatswain.dev/frr-image=registry.example/frr:1"])
            .await
            .ok();
        shows(world, speakers, containers, "speaker frr").await;
        there(world, &["delete", "bgppeer/r"]).await.ok();
        shows(world, speakers, containers, "speaker").await;
        there(world, &["set", "image", speakers, "speaker=other"]).await.ok();
        shows(
            world,
            speakers,
            "{.spec.template.spec.containers[0].image}",
            "registry.example/boatswain:test",
        )
        .await;

        let key =
            there(world, &["get", "secret/boatswain-speaker", "-o=jsonpath={.data.secretkey}"]).await.ok();
        there(world, &["delete", "secret/boatswain-speaker"]).await.ok();
        shows(world, "secret/boatswain-speaker", "{.data.secretkey}", &key).await;
        there(world, &["delete", "metallb/metallb"]).await.ok();
        shows(world, "daemonsets", "{.items}", "[]").await;
    }

    #[tokio::test]
    async fn every_public_sample_is_accepted_or_refused_as_by_metallb() {
        let Some(samples) = corpus("metallb") else { return };
        let world = &installed(World::simulated().await).await;
        let _running = controller(world);
        let mut refused = Vec::new();
        let folders =
            ["configsamples", "operator-samples"].map(|folder| samples.join(folder).read_dir().unwrap());
        let mut files = Vec::from_iter(folders.into_iter().flatten().map(|entry| entry.unwrap().path()));
        files.sort();
        for (round, file) in files.iter().enumerate() {
            there(
                world,
                &[
                    "delete",
                    "--all",
                    "ipaddresspools,l2advertisements,bgpadvertisements,bgppeers,bfdprofiles,communities",
                ],
            )
            .await
            .ok();
            world.kubectl(&["apply", "-f", file.to_str().unwrap()]).await.ok();
            // Each kind has a watch of its own, so one of each that is known to be wrong shows that the sample has been seen.
            let marks = [
                setting("BGPPeer", "mark", json!({ "myASN": 1, "peerASN": 1, "interface": "no name" })),
                setting("BGPAdvertisement", "mark", json!({ "communities": ["mark"] })),
            ];
            world
                .apply_all(marks.into_iter().chain([pool(&format!("mark-{round}"), &["240.0.0.0/32"])]))
                .await;
            shows(world, &format!("ipaddresspool/mark-{round}"), "{.status.availableIPv4}", "1").await;
            let summary = boatswain_testkit::eventually("the marks' faults", async || {
                let summary = there(
                    world,
                    &["get", "configurationstate/controller", "-o=jsonpath={.status.errorSummary}"],
                )
                .await
                .result()?;
                crate::world::holds(summary.matches("/mark:").count() == 2, &summary).map(|()| summary)
            })
            .await;
            let name = file.file_name().unwrap().to_str().unwrap();
            let faults =
                summary.split("/metallb-system/").skip(1).filter(|fault| !fault.starts_with("mark:"));
            refused.extend(faults.map(|fault| format!("{name} {}", fault.split(':').next().unwrap())));
        }
        // Each names a Secret or a BFDProfile that its file lacks, or gives a route a second localPref.
        let expected = [
            "bgppeer_withsecret.yaml peer-with-secret",
            "metallb.io_v1beta2_bgppeer.yaml bgp-peer-sample2",
            "metallb.io_v1beta2_bgppeer.yaml bgp-peer-sample3",
        ];
        assert_eq!(refused, expected);
    }
}
