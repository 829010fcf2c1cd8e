//! Keeps one kind of call within a cloud's request limits.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(16);

/// A token bucket that serves its callers in order.
pub(crate) struct Bucket {
    interval: Duration,
    /// The time that all tokens but one take to come back.
    depth: Duration,
    turn: tokio::sync::Mutex<()>,
    level: Mutex<Level>,
}

struct Level {
    /// When the bucket will be full.
    full: Instant,
    pause: Duration,
    paused_until: Instant,
}

impl Bucket {
    pub(crate) fn new(burst: u32, per_second: u32) -> Self {
        let (interval, now) = (Duration::from_secs(1) / per_second, Instant::now());
        let level = Mutex::new(Level { full: now, pause: FIRST_PAUSE, paused_until: now });
        Self { interval, depth: interval * (burst - 1), turn: tokio::sync::Mutex::default(), level }
    }

    /// Waits for a token. A caller that gives up takes none.
    pub(crate) async fn take(&self) {
        let _turn = self.turn.lock().await;
        loop {
            let wait = {
                let (mut level, now) = (self.level.lock(), Instant::now());
                let wait = level.full.saturating_duration_since(now + self.depth);
                if wait.is_zero() {
                    level.full = level.full.max(now) + self.interval;
                    return;
                }
                now + wait
            };
            sleep_until(wait).await;
        }
    }

    /// Others spend from the account's bucket too. Empties ours, and pauses for longer each time.
    pub(crate) fn throttled(&self) {
        let (mut level, now) = (self.level.lock(), Instant::now());
        // The calls that were under way together are refused together, and count once.
        if now >= level.paused_until {
            level.paused_until = now + level.pause;
            level.full = level.full.max(level.paused_until + self.depth);
            level.pause = LONGEST_PAUSE.min(level.pause * 2);
        }
    }

    /// The cloud has named the pause itself.
    pub(crate) fn pause_for(&self, pause: Duration) {
        let mut level = self.level.lock();
        level.paused_until = level.paused_until.max(Instant::now() + pause);
        level.full = level.full.max(level.paused_until + self.depth);
    }

    /// What is left of the pause.
    pub(crate) fn pause(&self) -> Duration {
        self.level.lock().paused_until.saturating_duration_since(Instant::now())
    }

    pub(crate) fn accepted(&self) {
        self.level.lock().pause = FIRST_PAUSE;
    }
}
