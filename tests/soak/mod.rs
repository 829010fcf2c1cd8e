//! Every component at once, on simulated Nodes and two real hosts, while all that can fail does. `make soak` runs it at full size.

mod checker;
mod hosts;
mod rig;

mod extended {
    use std::time::{Duration, Instant};

    use boatswain_sandbox::Server;

    use super::rig::{BUDGET, Soak};

    /// The troubles take turns, and each strikes while its round's work is under way.
    const TROUBLES: [Trouble; 4] =
        [Trouble::Restart(Server::Api), Trouble::Kill, Trouble::Throttle, Trouble::Restart(Server::Etcd)];
    const THROTTLED_CALLS: u32 = 5;
    /// With fewer samples of one leader's memory, a trend cannot be told from its warming up.
    const FEWEST_SAMPLES: usize = 9;
    const TOLERATED_GROWTH: f64 = 1.02;

    #[derive(Clone, Copy, Debug)]
    enum Trouble {
        Restart(Server),
        Kill,
        Throttle,
    }

    fn setting(name: &str, default: usize) -> usize {
        std::env::var(name).map_or(default, |value| value.parse().expect(name))
    }

    fn median(samples: &[f64]) -> f64 {
        let mut sorted = samples.to_vec();
        sorted.sort_by(f64::total_cmp);
        sorted[sorted.len() / 2]
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn nothing_healthy_is_lost_and_nothing_is_leaked_or_given_twice() {
        let (nodes, minutes) = (setting("BOATSWAIN_SOAK_NODES", 30), setting("BOATSWAIN_SOAK_MINUTES", 0));
        let (began, mut soak) = (Instant::now(), Soak::start(nodes).await);
        soak.await_settled().await;
        println!("{nodes} Nodes joined in {:.0?}", began.elapsed());

        let (began, length) = (Instant::now(), Duration::from_secs(60 * minutes as u64));
        let (console, mut memory, mut round) = (soak.world.sandbox.vms(), Vec::new(), 0);
        while round < TROUBLES.len() || began.elapsed() < length {
            // Later, one leader must last for its memory to be judged, and no harm may take minutes to show.
            let is_early = round < TROUBLES.len() || began.elapsed() < length / 2;
            let trouble = match TROUBLES[round % TROUBLES.len()] {
                Trouble::Kill if !is_early => Trouble::Throttle,
                trouble => trouble,
            };
            round += 1;
            soak.change(round).await;
            let destroyed = soak.victims(2).await;
            for vm in &destroyed {
                console.destroy(vm).await.unwrap();
            }
            if let [stopped, denied] = &soak.victims(if is_early { 2 } else { 0 }).await[..] {
                console.stop(stopped).await.unwrap();
                console.forget(denied).await.unwrap();
            }
            match trouble {
                Trouble::Restart(server) => soak.restart(server).await,
                Trouble::Kill => soak.kill_leader().await,
                Trouble::Throttle => console.throttle(THROTTLED_CALLS).await.unwrap(),
            }
            soak.await_round(round, &destroyed).await;
            let (leader, mib) = soak.memory().await;
            println!(
                "{:>5.0?}: round {round} is over, after {trouble:?}; {leader} leads, in {mib:.1} MiB",
                began.elapsed()
            );
            memory.push((leader, mib));
        }
        soak.await_settled().await;
        soak.await_nothing_held().await;

        let book = soak.checker.book();
        let (harmed, deleted, cordoned) = (book.harmed.len(), book.nodes_deleted, book.most_cordoned);
        println!(
            "{round} rounds, {harmed} VMs harmed, {deleted} Nodes deleted, at most {cordoned} of {BUDGET} cordoned"
        );
        println!("{} VMs were held as too many at once, until vouched for", soak.confirmed.get());
        assert!(book.violations.is_empty(), "{:#?}", book.violations);
        assert!(
            book.saw_a_machine_drained && book.subnets_seen > nodes && !book.addresses.is_empty(),
            "the checker was blind"
        );
        let longest = memory.chunk_by(|a, b| a.0 == b.0).max_by_key(|term| term.len()).unwrap();
        let samples = Vec::from_iter(longest.iter().map(|(_, mib)| *mib));
        if samples.len() < FEWEST_SAMPLES {
            assert!(minutes < 10, "no leader lasted {FEWEST_SAMPLES} rounds, so its memory cannot be judged");
            return println!("Memory is not judged: no leader lasted {FEWEST_SAMPLES} rounds");
        }
        let third = samples.len() / 3;
        let (middle, last) = (median(&samples[third..2 * third]), median(&samples[2 * third..]));
        println!("{middle:.1} MiB in the second third of the longest term, and {last:.1} MiB in the last");
        assert!(last <= middle * TOLERATED_GROWTH, "memory grows");
    }
}
