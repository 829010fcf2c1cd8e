//! How long a cloud is polled.

mod extended {
    use boatswain_api::machines::MachinePhase;

    use crate::{
        machines::{fleet::machine, local},
        releases::rig::renewals,
        world::World,
    };

    const CLOSING: &str = "closing a cloud connection";

    #[tokio::test(flavor = "multi_thread")]
    async fn a_connection_lasts_while_a_quiet_machine_needs_it_and_no_longer() {
        let world = World::simulated().await.with_machines().await;
        let flags =
            ["--components=machines", "--inventory-interval=1", "--gone-after=1", "--lease-duration=9"];
        let controller = world.controller(&flags);
        world.apply(machine("a", &local::instant())).await;
        world.machine_in("a", MachinePhase::Provisioned).await;
        // These take longer than an unused connection lasts.
        renewals(&world, 12).await;
        assert!(!controller.log().contains(CLOSING));

        world.sandbox.vms().destroy("a").await.unwrap();
        world.machine_in("a", MachinePhase::Failed).await;
        world.delete_machine("a").await;
        controller.logs(CLOSING, 1).await;
    }
}
