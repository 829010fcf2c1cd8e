//! Keeps the calls to one account and region within AWS's default request limits.

use super::{endpoint::Service, query::Query};
use crate::bucket::Bucket;

pub(super) struct Pace {
    launches: Bucket,
    changes: Bucket,
    reads: Bucket,
    balancers: Bucket,
}

impl Default for Pace {
    /// The rates are AWS's. The bursts are a fifth below, since calls that leave evenly may arrive together.
    fn default() -> Self {
        Self {
            launches: Bucket::new(4, 2),
            changes: Bucket::new(40, 5),
            reads: Bucket::new(80, 20),
            balancers: Bucket::new(16, 4),
        }
    }
}

impl Pace {
    pub(super) fn bucket(&self, query: &Query) -> &Bucket {
        match query.action {
            _ if query.service != Service::Ec2 => &self.balancers,
            "RunInstances" => &self.launches,
            action if action.starts_with("Describe") => &self.reads,
            _ => &self.changes,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::time::Instant;

    use super::*;

    async fn milliseconds_to_take(bucket: &Bucket, tokens: usize) -> u128 {
        let start = Instant::now();
        futures::future::join_all((0..tokens).map(|_| bucket.take())).await;
        start.elapsed().as_millis()
    }

    #[tokio::test(start_paused = true)]
    async fn launches_come_in_a_burst_and_then_two_a_second_and_hold_up_no_read() {
        let pace = Pace::default();
        let launches = pace.bucket(&Query::ec2("RunInstances"));
        assert_eq!(milliseconds_to_take(launches, 4).await, 0);
        assert_eq!(milliseconds_to_take(launches, 20).await, 10_000);
        assert_eq!(milliseconds_to_take(pace.bucket(&Query::ec2("DescribeInstances")), 50).await, 0);
        tokio::time::sleep(Duration::from_secs(3600)).await;
        assert_eq!(milliseconds_to_take(launches, 5).await, 500);
    }

    #[tokio::test(start_paused = true)]
    async fn each_round_of_throttling_doubles_the_pause_until_a_call_is_accepted() {
        let bucket = Bucket::new(80, 20);
        for expected in [500, 1000, 2000, 4000, 8000, 16_000, 16_000] {
            (0..10).for_each(|_| bucket.throttled());
            assert_eq!(milliseconds_to_take(&bucket, 1).await, expected);
        }
        bucket.accepted();
        bucket.throttled();
        assert_eq!(milliseconds_to_take(&bucket, 2).await, 550);
    }
}
