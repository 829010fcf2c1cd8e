//! Services get the same addresses whatever befalls the controller.

mod extended {
    use std::time::Duration;

    use boatswain_testkit::Failure;
    use serde_json::json;

    use crate::{
        balancer::rig::*,
        kills::{Victim, points, seed},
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
        let mut killed = false;
        for (round, point) in points(world.proxy.writes().len()).into_iter().enumerate() {
            killed |= victim.kill_during(point, play(world, round + 1)).await;
        }
        assert!(killed);
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn they_are_despite_lagging_watches_cut_watches_and_errors() {
        let world = &installed(World::simulated().await).await;
        let (proxy, _running) = (&world.proxy, controller(world));
        play(world, 0).await;
        proxy.lag_watches(Duration::from_millis(500));
        proxy.cut_watches_at_random(seed(), Duration::from_secs(2));
        proxy.fail_requests(seed(), 0.2, &Failure::ALL);
        for round in 1..=3 {
            play(world, round).await;
        }
        let failed = proxy.requests().into_iter().filter(|request| matches!(request.status, Some(429 | 500)));
        assert!(failed.count() >= 3, "the failures did not happen");
    }
}
