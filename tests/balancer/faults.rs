//! Services get the same addresses whatever befalls the controller.

mod extended {
    use serde_json::json;

    use crate::{
        balancer::rig::*,
        disturbance::{assert_disturbed, disturb},
        kills::Victim,
        world::World,
    };

    /// Each round has a pool of two addresses, so one that was lost or given twice would show.
    async fn play(world: &World, round: usize) {
        let (name, address) = (format!("pool-{round}"), |last: u8| format!("10.0.{round}.{last}"));
        let [first, second, third] = ["first", "second", "third"].map(|stem| format!("{stem}-{round}"));
        world.apply(pool(&name, &[&format!("{}/31", address(0))])).await;
        for (service_name, expected) in [(&first, address(0)), (&second, address(1)), (&third, String::new())]
        {
            world.apply(service(service_name, json!({ "metallb.io/address-pool": name }), 80)).await;
            gets(world, service_name, &expected).await;
        }
        world.blocked(&format!("service/{third}"), "PoolExhausted").await;
        world.kubectl(&["delete", "service", &first]).await.ok();
        gets(world, &third, &address(0)).await;
        shows(world, &format!("ipaddresspool/{name}"), "{.status.assignedIPv4}", "2").await;
        assert_eq!(addresses(world, &second).await, address(1));
        world.kubectl(&["delete", "service", &second, &third]).await.ok();
        shows(world, &format!("ipaddresspool/{name}"), "{.status.assignedIPv4}", "0").await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn addresses_are_given_and_freed_despite_a_kill_after_a_write() {
        let world = &installed(World::simulated().await).await;
        let mut victim = Victim::start(world, controller);
        play(world, 0).await;
        victim.kill_in_rounds(world.proxy.writes().len(), async |round| play(world, round).await).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn they_are_despite_lagging_watches_cut_watches_and_errors() {
        let world = &installed(World::simulated().await).await;
        let _running = controller(world);
        play(world, 0).await;
        disturb(world, 500, 0.2);
        for round in 1..=3 {
            play(world, round).await;
        }
        assert_disturbed(world);
    }
}
