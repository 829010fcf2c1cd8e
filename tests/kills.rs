//! Kills the controller after one of its writes, and starts another.
//!
//! `BOATSWAIN_FAULTS=all` tries every kill point. Otherwise a sample is tried, which `BOATSWAIN_SEED` picks.

use rand::{SeedableRng, rngs::StdRng, seq::SliceRandom};

use crate::{controller::Controller, world::World};

const SAMPLE: usize = 3;

pub fn seed() -> u64 {
    std::env::var("BOATSWAIN_SEED").map_or(1, |seed| seed.parse().unwrap())
}

pub fn tries_every_point() -> bool {
    std::env::var("BOATSWAIN_FAULTS").is_ok_and(|which| which == "all")
}

/// Those to try, of a scenario that takes this many writes.
pub fn points(writes: usize) -> Vec<usize> {
    let mut points: Vec<usize> = (1..=writes).collect();
    points.shuffle(&mut StdRng::seed_from_u64(seed()));
    if !tries_every_point() {
        points.truncate(SAMPLE);
    }
    points
}

/// A controller that is started again after each kill.
pub struct Victim<'a> {
    world: &'a World,
    start: fn(&World) -> Controller,
    controller: Option<Controller>,
}

impl<'a> Victim<'a> {
    pub fn start(world: &'a World, start: fn(&World) -> Controller) -> Self {
        Self { world, start, controller: Some(start(world)) }
    }

    /// Plays a round for each kill point of a scenario that takes this many `writes`. Rounds count from 1.
    pub async fn kill_in_rounds(&mut self, writes: usize, play: impl AsyncFn(usize)) {
        let mut killed = false;
        for (round, point) in (1..).zip(points(writes)) {
            killed |= self.kill_during(point, play(round)).await;
        }
        assert!(killed, "no kill point was reached");
    }

    /// Plays `scenario` to its end, with a kill after write number `point`. Returns whether that write came:
    /// their number varies a little.
    pub async fn kill_during(&mut self, point: usize, scenario: impl Future<Output = ()>) -> bool {
        let held = self.world.proxy.hold_after_write(point);
        let mut scenario = std::pin::pin!(scenario);
        let write = tokio::select! { biased; write = held => Some(write), () = &mut scenario => None };
        eprintln!("killed after write {point}: {:?}", write.as_ref().map(ToString::to_string));
        drop(self.controller.take());
        self.world.proxy.release();
        self.controller = Some((self.start)(self.world));
        if write.is_some() {
            scenario.await;
        }
        write.is_some()
    }
}
