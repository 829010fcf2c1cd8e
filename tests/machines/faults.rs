//! A Machine's life ends the same whatever befalls the controller.

use boatswain_api::machines::MachinePhase;

use super::{fleet::machine, local};
use crate::{
    disturbance::{assert_disturbed, disturb},
    kills::Victim,
    world::World,
};

async fn play(world: &World) {
    let launched = async || world.sandbox.vms().list().await.unwrap().len();
    let before = launched().await;
    world.apply(machine("a", &local::simulated())).await;
    let running = world.machine_in("a", MachinePhase::Running).await;
    assert_eq!(running.spec.provider_id, Some(world.live_vms().await[0].provider_id()));
    world.on_machines(&["delete", "machine/a", "--wait=false"]).await;
    world.expect_nothing_left().await;
    assert_eq!(launched().await, before + 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_machine_has_one_vm_and_leaves_nothing_after_a_kill_after_a_write() {
    let world = World::simulated().await.with_machines().await.with_local_user_data().await;
    let mut victim = Victim::start(&world, World::machine_controller);
    play(&world).await;
    victim.kill_in_rounds(world.proxy.writes().len(), async |_| play(&world).await).await;
}

mod extended {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn a_machine_survives_lagging_watches_cut_watches_and_errors() {
        let world = World::simulated().await.with_machines().await.with_local_user_data().await;
        let _controller = world.machine_controller();
        play(&world).await;
        disturb(&world, 700, 0.15);
        for _ in 0..3 {
            play(&world).await;
        }
        assert_disturbed(&world);
    }
}
