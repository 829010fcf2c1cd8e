//! One change that swaps, drops and adds entries ends the same whatever befalls the controller.

use super::*;
use crate::{
    disturbance::{assert_disturbed, disturb},
    kills::{Victim, points},
};

/// Two joined Hosts. The first is swapped for its Node's address, and the second for an entry that never
/// gets a verdict, so neither may go until the map does.
async fn prepare(world: &World) -> Vec<Option<String>> {
    list(world, OURS, json!({"127.0.0.11": GOOD, "127.0.0.12": GOOD})).await;
    let before = ["127.0.0.11 capi@127.0.0.11", "127.0.0.12 capi@127.0.0.12"];
    expect_hosts(world, &before).await;
    pretend_joined(world, "127.0.0.11", "win-1", "127.0.0.21").await;
    pretend_joined(world, "127.0.0.12", "win-2", "127.0.0.12").await;
    expect_proxiers(world, "system:node:win-1 system:node:win-2").await;
    expect_hosts(world, &before).await.iter().map(Host::uid).collect()
}

async fn play(world: &World, uids: &[Option<String>]) {
    list(world, OURS, json!({"127.0.0.21": GOOD, "127.0.0.13": GOOD})).await;
    let after = ["127.0.0.11 capi@127.0.0.21", "127.0.0.12 capi@127.0.0.12", "127.0.0.13 capi@127.0.0.13"];
    assert_eq!(expect_hosts(world, &after).await.iter().take(2).map(Host::uid).collect::<Vec<_>>(), uids);
    world.blocked("host/127.0.0.12", "InstanceUndetermined").await;

    world.kubectl(&["-n", OURS, "delete", "service/windows-exporter"]).await.ok();
    expect_targets(world, OURS, "192.0.2.9").await;
    expect_field(world, OURS, "service/windows-exporter", ".spec.clusterIP", "None").await;
    world.kubectl(&["-n", OURS, "delete", MAP]).await.ok();
    expect_hosts(world, &[]).await;
    expect_proxiers(world, "").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_change_survives_a_kill_after_a_write() {
    let world = World::simulated().await;
    add_node(&world, "win-9", "192.0.2.9", json!({})).await;
    let mut victim = Victim::start(&world, |world| world.controller(&[]));
    let uids = prepare(&world).await;
    let before = world.proxy.writes().len();
    play(&world, &uids).await;
    let mut killed = false;
    for point in points(world.proxy.writes().len() - before) {
        let uids = prepare(&world).await;
        killed |= victim.kill_during(point, play(&world, &uids)).await;
    }
    assert!(killed);
}

mod extended {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn a_change_survives_lagging_watches_cut_watches_and_errors() {
        let world = World::simulated().await;
        add_node(&world, "win-9", "192.0.2.9", json!({})).await;
        let _controller = world.controller(&[]);
        let uids = prepare(&world).await;
        disturb(&world, 700, 0.15);
        play(&world, &uids).await;
        assert_disturbed(&world);
    }
}
