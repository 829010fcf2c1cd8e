//! Profile changes, rolled through hosts under the disruption budget.

use boatswain_api::{Component, HostStatus};
use boatswain_sandbox::SandboxHost;
use boatswain_testkit::eventually;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::steps::is_settled;
use crate::world::{World, holds};

const RUNNING_KUBELET: &str = "sha256sum </proc/$(systemctl show -P MainPID kubelet)/exe | cut -c1-64";

/// Gives the default profile a kubelet with this content, and returns its digest.
async fn use_kubelet(world: &World, name: &str, program: &[u8]) -> String {
    let path = world.sandbox.kit_dir().join(name);
    std::fs::write(&path, program).unwrap();
    let mut kit = world.sandbox.profile().kit;
    let artifact =
        kit.artifacts.iter_mut().find(|artifact| artifact.component == Component::Kubelet).unwrap();
    (artifact.url, artifact.sha256) =
        (format!("file://{}", path.display()), hex::encode(Sha256::digest(program)));
    let digest = artifact.sha256.clone();
    world.patch("hostprofile/default", json!({"spec": {"kit": kit}})).await;
    digest
}

/// A working kubelet that is another file: loaders ignore bytes after a program's end.
fn other_kubelet(world: &World) -> Vec<u8> {
    [std::fs::read(world.sandbox.kit_dir().join("kubelet")).unwrap(), b"next".to_vec()].concat()
}

async fn running_kubelet(host: &SandboxHost) -> String {
    host.run(RUNNING_KUBELET).await.unwrap().trim().to_owned()
}

pub async fn upgraded(world: &World, name: &str, before: &HostStatus) -> HostStatus {
    eventually(&format!("Host {name} to be upgraded"), async || {
        let status = world.status(name).await;
        holds(is_settled(&status) && status.revision != before.revision, &status).map(|()| status)
    })
    .await
}

async fn is_cordoned(world: &World, name: &str) -> bool {
    boatswain_nodes::is_cordoned(&world.node(name).await.unwrap())
}

async fn two_joined(world: &World) -> [SandboxHost; 2] {
    let (a, b) = tokio::join!(world.boot(), world.boot());
    let (added_a, added_b) = tokio::join!(world.add(&a, &[]), world.add(&b, &[]));
    added_a.ok();
    added_b.ok();
    [a, b]
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_kubelet_rolls_through_one_host_at_a_time_and_an_administrators_cordon_stays() {
    let Some(world) = World::real().await else { return };
    let _controller = world.controller(&[]);
    let hosts = two_joined(&world).await;
    let before = [world.settled(hosts[0].name()).await, world.settled(hosts[1].name()).await];
    let old = running_kubelet(&hosts[0]).await;
    for host in &hosts {
        world.run_pod(host.name(), host.name()).await;
        world.protect_pod(host.name()).await;
    }
    world.kubectl(&["cordon", hosts[1].name()]).await.ok();

    let new = use_kubelet(&world, "kubelet-next", &other_kubelet(&world)).await;
    eventually("one host to drain and the other to wait", async || {
        let mut reasons = world.reasons("").await;
        reasons.sort();
        holds(reasons == ["DisruptionBudgetFull", "PodDisruptionBudget"], reasons)
    })
    .await;
    assert_eq!(world.budget_claims().await.as_array().unwrap().len(), 1);
    for host in &hosts {
        assert_eq!(running_kubelet(host).await, old, "nothing is switched before the drain ends");
        host.run(&format!("test -f /var/lib/boatswain/staged/{new}")).await.unwrap();
    }

    world.kubectl(&["delete", "poddisruptionbudgets", "--all"]).await.ok();
    for (host, before) in hosts.iter().zip(&before) {
        assert_eq!(upgraded(&world, host.name(), before).await.node_uid, before.node_uid);
        assert_eq!(running_kubelet(host).await, new);
        assert!(!world.has_pod(host.name()).await);
    }
    assert_eq!(
        (is_cordoned(&world, hosts[0].name()).await, is_cordoned(&world, hosts[1].name()).await),
        (false, true)
    );
    assert_eq!(world.budget_claims().await, json!([]));
    world.run_pod("after", hosts[0].name()).await;
}

mod extended {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn a_containerd_that_does_not_start_and_a_kubelet_that_hangs_are_rolled_back_too() {
        let Some(world) = World::real().await else { return };
        let host = world.boot().await;
        let (name, target) = (host.name(), format!("host/{}", host.name()));
        let _controller = world.controller(&[]);
        world.add(&host, &[]).await.ok();
        let before = host.run("cat /etc/containerd/config.toml /var/lib/boatswain/files").await.unwrap();

        let mut files = json!(world.sandbox.profile().files);
        files.as_array_mut().unwrap().push(json!({"path": "/etc/new file", "content": "x"}));
        world
            .patch("hostprofile/default", json!({"spec": {"containerd": {"root": 7}, "files": files}}))
            .await;
        assert!(world.event(name, "UpgradeRolledBack").await.contains("containerd does not start"));
        assert_eq!(
            host.run("cat /etc/containerd/config.toml /var/lib/boatswain/files").await.unwrap(),
            before
        );
        host.run("test ! -e '/etc/new file'").await.unwrap();

        world.patch(&target, json!({"spec": {"readyTimeoutSeconds": 10}})).await;
        use_kubelet(&world, "kubelet-silent", b"#!/bin/sh\nexec sleep 86400\n").await;
        world.patch("hostprofile/default", json!({"spec": {"containerd": {"root": null}}})).await;
        eventually("the silent kubelet to be given up", async || {
            let why = world.boatswain(&["why", &target]).await.stdout;
            holds(why.contains("did not report Ready within 10 s"), why)
        })
        .await;
        world.run_pod("web", name).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_pause_holds_an_upgrade_back_until_it_is_lifted() {
        let Some(world) = World::real().await else { return };
        let host = world.boot().await;
        let (name, target) = (host.name(), format!("host/{}", host.name()));
        let _controller = world.controller(&[]);
        world.add(&host, &[]).await.ok();
        let before = world.settled(name).await;

        world.boatswain(&["pause"]).await.ok();
        world.patch("hostprofile/default", json!({"spec": {"kubelet": {"maxPods": 7}}})).await;
        eventually("the Host to wait for the cluster", async || {
            let blockers = world.status(name).await.blockers;
            holds(blockers.iter().any(|blocker| blocker.reason.to_string() == "Paused"), blockers)
        })
        .await;
        world.boatswain(&["pause", &target]).await.ok();
        eventually("the Host to wait for itself", async || {
            let blockers = world.status(name).await.blockers;
            holds(blockers.iter().any(|blocker| blocker.object.name == name), blockers)
        })
        .await;
        world.boatswain(&["resume"]).await.ok();
        assert!(!is_cordoned(&world, name).await);

        world.boatswain(&["resume", &target]).await.ok();
        upgraded(&world, name, &before).await;
        assert_eq!(world.node(name).await.unwrap().status.unwrap().capacity.unwrap()["pods"].0, "7");
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_kubelet_that_crashes_is_rolled_back_and_reaches_no_second_host() {
        let Some(world) = World::real().await else { return };
        let _controller = world.controller(&[]);
        let hosts = two_joined(&world).await;
        let old = running_kubelet(&hosts[0]).await;

        use_kubelet(
            &world,
            "kubelet-broken",
            b"#!/bin/sh\ntouch /tmp/tried; echo 'Error: no such flag' >&2; exit 1\n",
        )
        .await;
        for host in &hosts {
            let target = format!("host/{}", host.name());
            assert!(world.blocked(&target, "RolloutHalted").await.contains("no such flag"));
            eventually("the upgrade to end", async || {
                let status = world.status(host.name()).await;
                holds(status.upgrade.is_none(), status)
            })
            .await;
            assert_eq!(running_kubelet(host).await, old);
            assert!(!is_cordoned(&world, host.name()).await);
            world.run_pod(host.name(), host.name()).await;
        }
        let tried =
            (hosts[0].run("ls /tmp/tried").await.is_ok(), hosts[1].run("ls /tmp/tried").await.is_ok());
        assert_ne!(tried.0, tried.1, "exactly one host ran the broken kubelet");

        world.patch("hostprofile/default", json!({"spec": {"kit": world.sandbox.profile().kit}})).await;
        for host in &hosts {
            world.settled(host.name()).await;
            assert!(world.has_pod(host.name()).await, "a revert disturbs nobody");
        }
    }
}
