//! A client reaches pods through an address, by ARP and NDP, whatever befalls the Node that announces it.

mod extended {
    use std::time::Duration;

    use boatswain_testkit::eventually;
    use serde_json::json;

    use crate::{balancer::rig::*, world::holds};

    async fn announcer_is(site: &Site, node: &str) {
        site.answered_by(node).await;
        shows(&site.world, "servicel2statuses", "{.items[*].status.node}", node).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn the_address_is_reached_through_a_partition_an_outage_a_shutdown_and_a_loss_of_power() {
        let Some(site) = Site::start().await else { return };
        let (world, elected, other) = (&site.world, site.host(site.elected()), site.other(site.elected()));
        announcer_is(&site, elected.name()).await;
        let told =
            eventually("the all-clear", async || world.boatswain(&["why", "service/web"]).await.result())
                .await;
        assert!(told.contains(&format!("Announced by layer 2 from {}.", elected.name())), "{told}");
        assert!(world.event("web", "nodeAssigned").await.contains("layer2"));
        assert!(
            speaker_metrics(elected)
                .await
                .unwrap()
                .contains(&format!(r#"protocol="layer2",node="{}",ip="{SIX}"}} 1"#, elected.name()))
        );
        assert!(!elected.run("ip address").await.unwrap().contains(FOUR));

        // The speakers lose each other, and the client hears both. Only an announcement can then bring it back.
        let cut = format!(
            "nft add table ip cut; nft 'add chain ip cut in {{ type filter hook input priority 0; }}'; nft add rule ip cut in ip saddr {} drop",
            other.address()
        );
        elected.run(&cut).await.unwrap();
        site.answered_by(other.name()).await;
        world.blocked("metallb/metallb", "SpeakersApart").await;
        elected.run("nft delete table ip cut").await.unwrap();
        there(world, &["delete", "configmap", &format!("speaker-{}", elected.name())]).await.ok();
        there(world, &["wait", "--for=create", &format!("configmap/speaker-{}", elected.name())]).await.ok();
        announcer_is(&site, elected.name()).await;

        // Neither Node reaches the API server, and the client must ask anew.
        let outage = "nft add table ip cut; nft 'add chain ip cut in { type filter hook input priority 0; }'; nft add rule ip cut in ip saddr 10.77.0.1 drop; nft 'add chain ip cut out { type filter hook output priority 0; }'; nft add rule ip cut out ip daddr 10.77.0.1 tcp flags != rst reject with tcp reset";
        for host in &site.hosts {
            host.run(outage).await.unwrap();
        }
        eventually("the kubelets to have missed the API server", async || {
            assert!(site.client.command("ip").args(["neigh", "flush", "all"]).status().unwrap().success());
            assert_eq!(
                [FOUR, SIX].map(|address| site.fetch(address, Duration::from_secs(30)).unwrap()),
                [elected.name(); 2]
            );
            let ready = world
                .kubectl(&[
                    "get",
                    "nodes",
                    r#"-o=jsonpath={.items[*].status.conditions[?(@.type=="Ready")].status}"#,
                ])
                .await
                .ok();
            holds(ready == "Unknown Unknown", ready)
        })
        .await;
        elected.power_off().await.unwrap();
        site.answered_by(other.name()).await;
        other.run("nft delete table ip cut").await.unwrap();
        elected.power_on().await.unwrap();
        site.all_heard().await;
        announcer_is(&site, elected.name()).await;

        world.kubectl(&["label", "node", other.name(), "edge=true"]).await.ok();
        there(
            world,
            &[
                "patch",
                "metallb/metallb",
                "--type=merge",
                "-p",
                r#"{"spec":{"nodeSelector":{"edge":"true"}}}"#,
            ],
        )
        .await
        .ok();
        announcer_is(&site, other.name()).await;

        world.apply(setting("L2Advertisement", "lan", json!({ "interfaces": ["eth9"] }))).await;
        world.blocked("service/web", "InterfaceMissing").await;
        world
            .apply(setting(
                "L2Advertisement",
                "lan",
                json!({ "nodeSelectors": [{ "matchLabels": { "a": "b" } }] }),
            ))
            .await;
        world.blocked("service/web", "NoEligibleNode").await;
        world.apply(setting("L2Advertisement", "lan", json!({}))).await;
        there(world, &["delete", "ipaddresspool/lan"]).await.ok();
        world.blocked("service/web", "AddressOutsidePool").await;
        announcer_is(&site, other.name()).await;
        world.kubectl(&["delete", "daemonset/web"]).await.ok();
        assert!(world.blocked("service/web", "NotAnnounced").await.contains("no ready endpoint"));
        shows(world, "servicel2statuses", "{.items}", "[]").await;
    }
}
