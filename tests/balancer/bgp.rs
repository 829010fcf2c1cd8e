//! Real FRR in the speakers' pods, and gobgpd as their router.

mod extended {
    use std::{path::PathBuf, process::Stdio};

    use boatswain_sandbox::{Neighbour, router_programs};
    use boatswain_testkit::eventually;
    use serde_json::{Value, json};

    use crate::{
        balancer::rig::*,
        world::{Ran, holds},
    };

    const PASSWORD: &str = "sword-fish!";

    struct Router {
        _daemon: tokio::process::Child,
        machine: Neighbour,
        programs: PathBuf,
    }

    impl Router {
        /// In the Nodes' AS, with a password, over IPv4; and the same over IPv6, without one.
        async fn start(site: &Site) -> Self {
            let (machine, programs) =
                (site.world.sandbox.add_neighbour(241).await.unwrap(), router_programs().await.unwrap());
            let neighbours = site.hosts.iter().flat_map(|host| {
                [
                    (host.address().to_string(), PASSWORD, "ipv4"),
                    (format!("fd77::{}", host.address().octets()[3]), "", "ipv6"),
                ]
            });
            let neighbours = neighbours.map(|(address, password, family)| {
                json!({
                    "config": { "neighbor-address": address, "peer-as": 64512, "auth-password": password },
                    "transport": { "config": { "passive-mode": true } }, "afi-safis": [{ "config": { "afi-safi-name": format!("{family}-unicast") } }],
                })
            });
            let config = json!({ "global": { "config": { "as": 64512, "router-id": "10.77.0.241" } }, "neighbors": Vec::from_iter(neighbours) });
            let mut daemon = tokio::process::Command::from(machine.command(programs.join("gobgpd")));
            daemon.args([
                "--pprof-disable",
                "--api-hosts=127.0.0.1:50051",
                "-t",
                "json",
                "-f",
                &site.world.file("gobgpd.json", config.to_string()),
            ]);
            Self {
                _daemon: daemon.stdout(Stdio::null()).kill_on_drop(true).spawn().unwrap(),
                machine,
                programs,
            }
        }

        fn ask(&self, command: &str) -> Result<String, String> {
            Ran::of(
                self.machine.command(self.programs.join("gobgp")).args(command.split(' ')).output().unwrap(),
            )
            .result()
        }

        /// Waits until what it has from the Nodes is `expected`: each prefix, how many announce it, and its attributes.
        async fn has(&self, family: &str, expected: &[&str]) {
            eventually(&format!("the router to have {expected:?}"), async || {
                let table = self.ask(&format!("global rib -a {family}"))?;
                let rows = table.lines().filter(|row| row.starts_with('*') && !row.contains("203.0.113"));
                let rows = rows.map(|row| {
                    format!(
                        "{} {}",
                        row.trim_start_matches(['*', '>', ' ']).split(' ').next().unwrap(),
                        row.split_once("{Med: 0} ").map_or(row, |(_, rest)| rest)
                    )
                });
                let mut rows = Vec::from_iter(rows);
                rows.sort();
                holds(
                    rows.len() == 2 * expected.len()
                        && rows
                            .chunks(2)
                            .zip(expected)
                            .all(|(pair, expected)| pair.iter().all(|row| row.starts_with(expected))),
                    rows,
                )
            })
            .await;
        }

        /// When each session over IPv4 began.
        fn beginnings(&self) -> Vec<Value> {
            let neighbours: Vec<Value> = serde_json::from_str(&self.ask("neighbor -j").unwrap()).unwrap();
            let mut sessions = Vec::from_iter(
                neighbours
                    .into_iter()
                    .filter(|it| it["conf"]["neighbor_address"].as_str().unwrap().starts_with("10.")),
            );
            sessions.sort_by_key(|it| it["conf"]["neighbor_address"].to_string());
            sessions
                .iter()
                .map(|it| {
                    json!([
                        it["timers"]["state"]["uptime"]["seconds"].as_i64().unwrap(),
                        it["state"]["messages"]["received"]["open"]
                    ])
                })
                .collect()
        }
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn the_router_gets_the_right_routes_and_keeps_its_sessions_through_changes() {
        let Some(site) = Site::start().await else { return };
        let world = &site.world;
        site.registry.push_frr("frr:test").await.unwrap();
        there(world, &["annotate", "metallb/metallb", "boatswain.dev/frr-image=registry.example/frr:test"])
            .await
            .ok();
        world.kubectl(&["apply", "-f", &example("bgp.yaml")]).await.ok();
        assert!(world.blocked("bgppeer/router", "InvalidSpec").await.contains("does not exist"));
        let password = format!("--from-literal=password={PASSWORD}");
        there(
            world,
            &["create", "secret", "generic", "router", "--type=kubernetes.io/basic-auth", &password],
        )
        .await
        .ok();
        world.kubectl(&["annotate", "service/web", "metallb.io/address-pool=routed"]).await.ok();
        gets(world, "web", "192.0.2.0 2001:db8::").await;
        world.first_cause(&["service/web"], "BgpSessionDown BGPPeer/metallb-system/router").await;

        let router = Router::start(&site).await;
        let attributes = "{LocalPref: 150} {Communities: 64512:100} {LargeCommunity: [ 64512:1:2]}";
        router.has("ipv4", &[&format!("192.0.2.0/32 {attributes}")]).await;
        shows(world, "bgppeer/router", "{.status.established}", "2/2").await;
        shows(world, "servicebgpstatuses", "{.items[*].status.peers}", r#"["router"] ["router"]"#).await;
        assert!(
            speaker_metrics(&site.hosts[0])
                .await
                .unwrap()
                .contains(r#"metallb_bgp_session_up{peer="10.77.0.241:179"} 1"#)
        );
        let beginnings = router.beginnings();
        router.ask("global rib add 203.0.113.0/24 nexthop 10.77.0.241").unwrap();
        let route = ["route", "add", "192.0.2.0/24", "via", &site.hosts[1].address().to_string()];
        assert!(site.client.command("ip").args(route).status().unwrap().success());
        eventually("an answer by that route", async || {
            site.fetch("192.0.2.0", std::time::Duration::from_secs(1))
        })
        .await;

        world
            .apply(setting("BFDProfile", "quick", json!({ "receiveInterval": 100, "detectMultiplier": 4 })))
            .await;
        let six = json!({ "myASN": 64512, "peerASN": 64512, "peerAddress": "fd77::241", "holdTime": "9s", "bfdProfile": "quick" });
        world.apply(setting("BGPPeer", "six", six)).await;
        router.has("ipv6", &[&format!("2001:db8::/128 {attributes}")]).await;
        let changed = json!({ "ipAddressPools": ["routed"], "communities": ["1:2"], "localPref": 7, "aggregationLength": 24 });
        world.apply(setting("BGPAdvertisement", "routed", changed)).await;
        router.has("ipv4", &["192.0.2.0/24 {LocalPref: 7} {Communities: 1:2}]"]).await;

        // The speakers restart, and FRR does not.
        for host in &site.hosts {
            host.run("pkill -KILL -f '^/usr/bin/boatswain speaker'").await.unwrap();
            assert!(!host.run("ip route").await.unwrap().contains("203.0.113"));
        }
        world
            .kubectl(&[
                "patch",
                "daemonset/web",
                "-p",
                r#"{"spec":{"template":{"spec":{"nodeSelector":{"a":"b"}}}}}"#,
            ])
            .await
            .ok();
        router.has("ipv4", &[]).await;
        router.has("ipv6", &[]).await;
        assert_eq!(router.beginnings(), beginnings);

        // Then FRR does.
        world.kubectl(&["rollout", "undo", "daemonset/web"]).await.ok();
        site.hosts[0].run("pkill -KILL bgpd").await.unwrap();
        router.has("ipv4", &["192.0.2.0/24 {LocalPref: 7}"]).await;
        world.all_clear().await;
        let logs = there(
            world,
            &["logs", "-l", "app.kubernetes.io/name=boatswain-speaker", "--all-containers", "--tail=-1"],
        )
        .await
        .ok();
        let shown = logs
            + &site.controller.log()
            + &there(world, &["get", "bgppeers,metallbs,configmaps,events", "-o=yaml"]).await.ok();
        assert!(!shown.contains(PASSWORD) && !shown.contains("refuses"), "{shown}");
    }
}
