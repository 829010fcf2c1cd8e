//! Waits that double after each failure, up to a cap.

use std::time::Duration;

/// A doubling wait with a cap.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    /// The wait after the first failure.
    pub first: Duration,
    /// The longest wait.
    pub cap: Duration,
}

impl Backoff {
    /// The wait after `failures` failures in a row. It is shortened by up to a fifth at random, so that
    /// things that failed together do not return together.
    pub fn after(self, failures: u32) -> Duration {
        let doubled = self.first.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1)));
        doubled.min(self.cap).mul_f64(rand::random_range(0.8..=1.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_doubles_and_never_passes_its_cap() {
        let backoff = Backoff { first: Duration::from_secs(1), cap: Duration::from_secs(30) };
        for (failures, full) in [(1, 1.0), (2, 2.0), (4, 8.0), (6, 30.0), (u32::MAX, 30.0)] {
            let wait = backoff.after(failures).as_secs_f64();
            assert!((full * 0.79..=full).contains(&wait), "{failures} failures gave {wait}");
        }
    }
}
