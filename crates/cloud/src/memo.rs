//! Remembers lookups for a while. However many want the same one, it is made once.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::CloudError;

/// A new image or group is in use after this long.
const LIFETIME: Duration = Duration::from_secs(300);
/// A failure is remembered too, or a fleet would repeat it once for each Machine.
const FAILURE_LIFETIME: Duration = Duration::from_secs(5);

type Slot<V> = Arc<tokio::sync::Mutex<Option<Entry<V>>>>;

struct Entry<V> {
    outcome: Result<V, CloudError>,
    until: Instant,
}

pub(crate) struct Memo<V>(Mutex<HashMap<String, Slot<V>>>);

impl<V> Default for Memo<V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<V: Clone> Memo<V> {
    /// What is remembered under `key`, or else the outcome of `lookup`.
    pub(crate) async fn get(
        &self,
        key: String,
        lookup: BoxFuture<'_, Result<V, CloudError>>,
    ) -> Result<V, CloudError> {
        let is_fresh = |entry: &Entry<V>| Instant::now() < entry.until;
        let slot = {
            let mut slots = self.0.lock();
            if !slots.contains_key(&key) {
                let holds =
                    |slot: &Slot<V>| slot.try_lock().is_ok_and(|entry| entry.as_ref().is_some_and(is_fresh));
                slots.retain(|_, slot| Arc::strong_count(slot) > 1 || holds(slot));
            }
            slots.entry(key).or_default().clone()
        };
        let mut slot = slot.lock().await;
        if let Some(entry) = slot.as_ref().filter(|entry| is_fresh(entry)) {
            return entry.outcome.clone();
        }
        let outcome = lookup.await;
        let until = Instant::now() + if outcome.is_ok() { LIFETIME } else { FAILURE_LIFETIME };
        slot.insert(Entry { outcome, until }).outcome.clone()
    }

    /// Forgets everything.
    pub(crate) fn clear(&self) {
        self.0.lock().clear();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use futures::future::join_all;
    use tokio::time::sleep;

    use super::*;
    use crate::ErrorClass;

    #[tokio::test(start_paused = true)]
    async fn a_crowd_shares_one_lookup_and_a_failure_is_soon_forgotten() {
        let (memo, lookups) = (Memo::default(), AtomicU32::new(0));
        let crowd = async || {
            let lookup = async || {
                sleep(Duration::from_secs(1)).await;
                match lookups.fetch_add(1, Ordering::Relaxed) {
                    0 => Err(CloudError::new(ErrorClass::Transient, "not now")),
                    count => Ok(count),
                }
            };
            join_all((0..3).map(|_| memo.get("key".into(), Box::pin(lookup())))).await
        };
        assert!(crowd().await.iter().all(Result::is_err));
        sleep(FAILURE_LIFETIME).await;
        assert_eq!(crowd().await, [Ok(1), Ok(1), Ok(1)]);
        sleep(LIFETIME / 2).await;
        assert_eq!(crowd().await, [Ok(1), Ok(1), Ok(1)]);
        sleep(LIFETIME / 2).await;
        assert_eq!(crowd().await, [Ok(2), Ok(2), Ok(2)]);
    }
}
