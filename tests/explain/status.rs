//! `status`, and `timeline` on a live cluster and on all that kubectl prints of it.

mod extended {
    use std::process::Stdio;

    use boatswain_testkit::eventually;
    use serde_json::{Value, json};
    use tokio::io::{AsyncBufReadExt, BufReader};

    use crate::{
        explain::rig::{offline, web},
        machines::{fleet::machine_set, local},
        objects::merged,
        world::{PROGRAM, World, holds},
    };

    #[tokio::test]
    async fn a_watch_follows_a_scale_up_and_a_cause() {
        let world = World::simulated().await.with_machines().await.with_local_user_data().await;
        let _controller = world.machine_controller();
        let mut command = tokio::process::Command::from(world.sandbox.command(PROGRAM));
        command.args(["status", "--watch", "-o", "json"]).env("KUBECONFIG", world.sandbox.kubeconfig());
        let mut watch = command.stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();
        let mut shows = async |pointer: &str, wanted: Value| {
            eventually(&format!("{pointer} to be {wanted}"), async || {
                let status: Value = serde_json::from_str(&lines.next_line().await.unwrap().unwrap()).unwrap();
                holds(status.pointer(pointer) == Some(&wanted), status)
            })
            .await;
        };
        shows("/causes", json!([])).await;

        world.apply(machine_set("slow", 2, &local::held(local::simulated()))).await;
        shows("/progress", json!([{ "what": "MachineSet/slow", "done": 0, "total": 2 }])).await;
        let vms = eventually("two VMs", async || {
            Some(world.live_vms().await).filter(|vms| vms.len() == 2).ok_or("not yet")
        })
        .await;
        world.sandbox.vms().start(&vms[0].id).await.unwrap();
        shows("/progress/0/done", json!(1)).await;
        world.apply(web("default", json!({}), json!({ "nodeSelector": { "pool": "none" } }))).await;
        shows("/causes/0/reason", json!("Unschedulable")).await;

        let screen = world.boatswain(&["status"]).await;
        for words in [
            "Nodes      1 Ready",
            "Machines   1 Running, 1 Provision",
            "████████████░░░░░░░░░░░░  1 of 2",
            "1. Unschedulable: Pod/",
        ] {
            assert!(screen.code == 1 && screen.stdout.contains(words), "{words}: {}", screen.stdout);
        }
    }

    #[tokio::test]
    async fn every_listing_that_kubectl_prints_gives_the_clusters_events() {
        let world = World::simulated().await;
        world.apply(merged(web("default", json!({}), json!({})), json!({ "spec": { "replicas": 2 } }))).await;
        world.first_cause(&["deployment/web"], "Unschedulable").await;
        let _node = world.simulated_node("a").await;
        world.kubectl(&["rollout", "status", "deployment/web"]).await.ok();
        let gist = |timeline: Value| {
            assert_eq!(timeline["unread"]["count"], 0, "{timeline:#}");
            let events = timeline["events"].as_array().unwrap().iter();
            let mut gist = Vec::from_iter(events.map(|it| {
                json!([it["type"], it["reason"], it["kind"], it["name"], it["message"]]).to_string()
            }));
            gist.sort();
            gist
        };
        let listings: [&[&str]; 9] = [
            &["get", "events"],
            &["get", "events", "-A"],
            &["get", "events", "-o", "wide"],
            &["get", "events", "-A", "-o", "wide", "--no-headers"],
            &["get", "events", "-o", "yaml"],
            &["get", "events.events.k8s.io", "-o", "json"],
            &["events"],
            &["events", "-A"],
            &["events", "-o", "yaml"],
        ];
        for listing in listings {
            eventually(&listing.join(" "), async || {
                let scope: &[&str] = if listing.contains(&"-A") { &[] } else { &["-n", "default"] };
                let live = world.boatswain(&[&["timeline", "-o", "json"], scope].concat()).await.json();
                let pasted =
                    offline(&["timeline", "-", "-o", "json"], world.kubectl(listing).await.ok()).json();
                assert_eq!(
                    pasted["incidents"].as_array().unwrap().len(),
                    live["incidents"].as_array().unwrap().len().max(1),
                    "{pasted:#}"
                );
                let (live, pasted) = (gist(live), gist(pasted));
                holds(live == pasted && live.len() > 5, (live, pasted))
            })
            .await;
        }
        let described =
            offline(&["timeline", "-", "-o", "json"], world.kubectl(&["describe", "pods"]).await.ok()).json();
        assert_eq!(
            (&described["incidents"][0]["recovered"], &described["unread"]["count"]),
            (&json!(true), &json!(0)),
            "{described:#}"
        );
    }
}
