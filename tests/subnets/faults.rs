//! Nodes get the same subnets whatever befalls the controller.

mod extended {
    use std::time::Duration;

    use crate::{
        disturbance::{assert_disturbed, disturb},
        kills::Victim,
        subnets::rig::*,
        world::World,
    };

    /// Each round takes the next two subnets, so one that was lost or given twice would show.
    async fn play(world: &World, round: usize) {
        let [name, asking] = ["win", "f5"].map(|stem| format!("{stem}-{round:02}"));
        let subnet = |number: usize| format!("10.0.{number}.0/24");
        let own = subnet(2 * round);
        for is_last in [false, true] {
            assert_eq!(join(world, &name).await, own);
            assert_eq!(
                borne(&nodes(world).get(&name).await.unwrap()),
                [Some(own.clone()), Some(own.clone())]
            );
            if is_last {
                request(world, &asking, None).await;
            }
            leave(world, &name).await;
        }
        end_grace(world, &name).await;
        released(world, &name).await;
        let expected = (0..=round).map(|round| format!("f5-{round:02}={}", subnet(2 * round + 1)));
        assert_eq!(table(world).await, Vec::from_iter(expected));
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_subnet_is_given_kept_and_released_despite_a_kill_after_a_write() {
        let world = &world_with(&["10.0.0.0/16"]).await;
        opt_in(world).await;
        let mut victim = Victim::start(world, controller);
        play(world, 0).await;
        victim.kill_in_rounds(world.proxy.writes().len(), async |round| play(world, round).await).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn it_is_despite_lagging_watches_cut_watches_and_errors() {
        let world = &world_with(&["10.0.0.0/16"]).await;
        opt_in(world).await;
        let _running = controller(world);
        play(world, 0).await;
        disturb(world, 500, 0.2);
        for round in 1..=3 {
            play(world, round).await;
        }
        assert_disturbed(world);
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_new_leader_leaves_alone_what_a_frozen_one_may_yet_create() {
        let world = &world_with(&["10.0.0.0/23"]).await;
        let claimed = world.proxy.hold_after_write(1);
        register(world, node("a")).await;
        let frozen = world.controller(&[COMPONENT, "--identity=frozen", "--lease-duration=6"]);
        assert!(claimed.await.path.ends_with("/configmaps"));
        nodes(world).delete("a", &Default::default()).await.unwrap();

        let mut other = world.direct_controller(&[COMPONENT, "--identity=other", "--lease-duration=3600"]);
        assert_eq!(join(world, "b").await, "10.0.1.0/24");
        register(world, node("c")).await;
        other.logs("No subnet is free", 1).await;
        blocked(world, NETWORK, "SubnetsExhausted", "10.0.0.0/24 for a").await;

        // The first leads again, with caches that missed all of that.
        world.proxy.release();
        frozen.logs("following other", 1).await;
        other.terminate().await;
        assert_eq!(join(world, "a").await, "10.0.0.0/24");
        assert_eq!(table(world).await, ["a=10.0.0.0/24", "b=10.0.1.0/24"]);
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_hand_made_subnet_is_respected_before_the_watch_shows_it() {
        let world = &world_with(&["10.0.0.0/16"]).await;
        let _running = world.controller(&[COMPONENT, "--lease-duration=3600"]);
        join(world, "a").await;
        claims_settled(world).await;
        // Each watch keeps its own order, so this event holds up that of the HostSubnets alone.
        world.proxy.lag_watches(Duration::from_secs(3600));
        world.apply(by_hand("router", Some("10.0.1.0/24"))).await;
        world.proxy.lag_watches(Duration::ZERO);
        register(world, node("b")).await;
        assert_eq!(served(world, "b").await.subnet, "10.0.2.0/24");
    }
}
