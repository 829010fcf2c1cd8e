//! The faults that are switched on, and the fate that they give each request. No I/O.

use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use tokio::sync::oneshot;

use super::Class;

/// A wrong answer that the proxy can give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// 409, to a write that is not passed on.
    Conflict,
    /// 429 with `Retry-After: 1`, to any request, which is not passed on.
    TooManyRequests,
    /// 500, to any request, which is not passed on.
    ServerError,
    /// 500, to a write that the server has in fact received.
    ServerErrorAfterWrite,
}

impl Failure {
    /// Every failure.
    pub const ALL: [Self; 4] =
        [Self::Conflict, Self::TooManyRequests, Self::ServerError, Self::ServerErrorAfterWrite];

    fn suits(self, class: Class) -> bool {
        class == Class::Write || matches!(self, Self::TooManyRequests | Self::ServerError)
    }
}

/// How the server is unreachable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outage {
    /// Connections are closed at once. The port stays bound, so that no other test can take it.
    Refuse,
    /// Connections stay open, and nothing moves on them.
    Hang,
}

pub(super) enum Fate {
    Forward,
    ForwardThenFail,
    /// Tell the test once the server has answered.
    ForwardThenHold(oneshot::Sender<usize>),
    Fail(Failure),
    Ignore,
}

#[derive(Default)]
pub(super) enum Hold {
    #[default]
    Off,
    Armed {
        writes_left: usize,
        reached: oneshot::Sender<usize>,
    },
    Holding,
}

pub(super) struct RandomFailures {
    random: StdRng,
    share: f64,
    kinds: Vec<Failure>,
}

impl RandomFailures {
    pub(super) fn new(seed: u64, share: f64, kinds: &[Failure]) -> Self {
        assert!((0.0..=1.0).contains(&share), "a share lies between 0 and 1, unlike {share}");
        Self { random: StdRng::seed_from_u64(seed), share, kinds: kinds.to_vec() }
    }

    fn draw(&mut self, class: Class) -> Option<Failure> {
        let suitable: Vec<Failure> = self.kinds.iter().copied().filter(|kind| kind.suits(class)).collect();
        let failure = *suitable.choose(&mut self.random)?;
        self.random.random_bool(self.share).then_some(failure)
    }
}

#[derive(Default)]
pub(super) struct Faults {
    pub(super) hold: Hold,
    pub(super) outage: Option<Outage>,
    pub(super) failures: Option<RandomFailures>,
    pub(super) watch_lag: Duration,
}

impl Faults {
    /// Whether nothing may pass, in either direction.
    pub(super) fn is_frozen(&self) -> bool {
        self.outage.is_some() || matches!(self.hold, Hold::Holding)
    }

    pub(super) fn decide(&mut self, class: Class) -> Fate {
        if self.is_frozen() {
            return Fate::Ignore;
        }
        let fate = match self.failures.as_mut().and_then(|failures| failures.draw(class)) {
            None => Fate::Forward,
            Some(Failure::ServerErrorAfterWrite) => Fate::ForwardThenFail,
            Some(failure) => return Fate::Fail(failure),
        };
        if class != Class::Write {
            return fate;
        }
        // The hold begins before the write is sent, or a watch could tell the client how it went.
        let (hold, fate) = match std::mem::take(&mut self.hold) {
            Hold::Armed { writes_left: 1, reached } => (Hold::Holding, Fate::ForwardThenHold(reached)),
            Hold::Armed { writes_left, reached } => {
                (Hold::Armed { writes_left: writes_left - 1, reached }, fate)
            }
            unarmed => (unarmed, fate),
        };
        self.hold = hold;
        fate
    }
}
