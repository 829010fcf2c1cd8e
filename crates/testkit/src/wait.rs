//! Waits for a condition, in place of sleeping.

use std::fmt::Display;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

/// Long enough for a busy machine: only a failing test ever waits it out.
const DEADLINE: Duration = Duration::from_secs(180);
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// Repeats `check` until it succeeds. After three minutes, or `BOATSWAIN_PATIENCE` seconds, panics with `what` and
/// the last error.
pub async fn eventually<T, E: Display>(what: &str, check: impl AsyncFnMut() -> Result<T, E>) -> T {
    let seconds = std::env::var("BOATSWAIN_PATIENCE").ok().and_then(|seconds| seconds.parse().ok());
    eventually_within(seconds.map_or(DEADLINE, Duration::from_secs), what, check).await
}

/// As [`eventually`], for what takes longer by design.
pub async fn eventually_within<T, E: Display>(
    limit: Duration,
    what: &str,
    mut check: impl AsyncFnMut() -> Result<T, E>,
) -> T {
    let deadline = Instant::now() + limit;
    let mut last_error = String::from("the check never finished");
    let mut pause = FIRST_PAUSE;
    while Instant::now() < deadline {
        match timeout_at(deadline, check()).await {
            Ok(Ok(value)) => return value,
            Ok(Err(error)) => last_error = format!("{error:#}"),
            Err(_) => break,
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
    panic!("gave up after {} s waiting for {what}: {last_error}", limit.as_secs());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_first_success_is_returned() {
        let mut attempts = 0;
        let check = async || {
            attempts += 1;
            if attempts < 3 { Err("not yet") } else { Ok(attempts) }
        };
        assert_eq!(eventually("the third attempt", check).await, 3);
    }

    #[tokio::test(start_paused = true)]
    #[should_panic(expected = "waiting for the node: still NotReady")]
    async fn giving_up_shows_the_last_error() {
        eventually("the node", async || Err::<(), _>("still NotReady")).await;
    }

    #[tokio::test(start_paused = true)]
    #[should_panic(expected = "the check never finished")]
    async fn a_check_that_hangs_meets_the_deadline_too() {
        eventually("the node", async || std::future::pending::<Result<(), String>>().await).await;
    }
}
