//! A set that grows, is repaired and shrinks ends the same whatever befalls the controller.

use std::{collections::BTreeSet, time::Duration};

use boatswain_api::machines::names;
use boatswain_testkit::Failure;
use kube::ResourceExt;
use serde_json::json;

use super::{fleet::machine_set, local, set_steps::*};
use crate::{
    disturbance::assert_disturbed,
    kills::{Victim, points, seed},
    world::World,
};

async fn prepare() -> World {
    let world = World::simulated().await.with_machines().await;
    install_reboots(&world).await;
    let create_in_namespace = ["-n", names::NAMESPACE, "create"];
    for grant in [
        ["role", "reboots", "--verb=get,list,create,delete", "--resource=reboots,reboottemplates"],
        ["rolebinding", "reboots", "--role=reboots", "--serviceaccount=boatswain-system:boatswain"],
    ] {
        world.kubectl(&[&create_in_namespace[..], &grant].concat()).await.ok();
    }
    create(&world, rebooting_check("hung")).await;
    create(&world, check("broken", "Broken", "0s", json!({}))).await;
    world
}

/// Ends with five VMs launched, the three chosen Machines deleted, and nothing left over.
async fn play(world: &World, set: &str) {
    create(world, machine_set(set, 3, &local::instant())).await;
    let [sick, vanishing, marked] = &await_members(world, set, 3, &[]).await[..] else { panic!() };
    add_node(world, sick).await;
    report(world, sick, "Hung", "True").await;
    await_reboot(world, sick, true).await;
    report(world, sick, "Hung", "False").await;
    await_reboot(world, sick, false).await;
    await_claims(world, &[]).await;

    report(world, sick, "Broken", "True").await;
    world.sandbox.vms().destroy(&vanishing.name_any()).await.unwrap();
    await_members(world, set, 3, &[sick, vanishing]).await;
    annotate(world, "Machine", &marked.name_any(), names::DELETE_MACHINE_ANNOTATIONS[0], Some("yes")).await;
    scale(world, set, 2).await;
    await_members(world, set, 2, &[marked]).await;
    await_fields(world, SET, set, &[("/status/replicas", json!(2)), ("/status/conditions", json!(null))])
        .await;
    await_claims(world, &[]).await;

    let is_ours = |name: &String| name.starts_with(&format!("{set}-"));
    let removed: BTreeSet<String> = deleted(world).into_iter().filter(is_ours).collect();
    assert_eq!(removed, [sick, vanishing, marked].map(|machine| machine.name_any()).into());
    assert_eq!(world.sandbox.vms().list().await.unwrap().iter().filter(|vm| is_ours(&vm.machine)).count(), 5);
    assert_eq!(world.live_vms().await.iter().filter(|vm| is_ours(&vm.machine)).count(), 2);
}

/// Keeps later rounds from counting these Machines.
async fn clear(world: &World, set: &str) {
    scale(world, set, 0).await;
    await_members(world, set, 0, &[]).await;
    objects(world, SET).delete(set, &Default::default()).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn upkeep_survives_a_kill_after_a_write() {
    let world = prepare().await;
    let mut victim = Victim::start(&world, World::machine_controller);
    play(&world, "undisturbed").await;
    let writes = world.proxy.writes().len();
    clear(&world, "undisturbed").await;
    let mut killed = false;
    for point in points(writes) {
        let set = format!("killed-{point}");
        killed |= victim.kill_during(point, play(&world, &set)).await;
        clear(&world, &set).await;
    }
    assert!(killed);
}

mod extended {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn upkeep_survives_lagging_watches_cut_watches_and_errors() {
        let world = prepare().await;
        let _controller = world.machine_controller();
        world.proxy.lag_watches(Duration::from_millis(700));
        world.proxy.cut_watches_at_random(seed(), Duration::from_secs(3));
        world.proxy.fail_requests(seed(), 0.15, &Failure::ALL);
        play(&world, "workers").await;

        // Enough creations that some of their answers are lost.
        let before = deleted(&world);
        scale(&world, "workers", 30).await;
        await_members(&world, "workers", 30, &[]).await;
        assert_eq!(deleted(&world), before);
        assert_disturbed(&world);
    }
}
