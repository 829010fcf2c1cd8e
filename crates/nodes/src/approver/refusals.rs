//! Remembers which CSRs stand refused and since when, to decide when a refusal is written down.

use std::{collections::HashMap, time::Duration};

use boatswain_api::Blocker;
use tokio::time::Instant;

/// A genuine CSR can reach its cache before the Host that vouches for it reaches another. A refusal
/// that has stood for this long is no such race.
const SETTLING_TIME: Duration = Duration::from_secs(5);

/// The refusals that have yet to be written down or to be overturned, by the CSR's name.
#[derive(Default)]
pub(super) struct Refusals(HashMap<String, Refusal>);

struct Refusal {
    uid: Option<String>,
    blocker: Blocker,
    /// When to write it down. Absent once that is done.
    due: Option<Instant>,
}

impl Refusals {
    /// Returns whether this is news.
    pub(super) fn record(&mut self, name: &str, uid: Option<String>, blocker: Blocker, now: Instant) -> bool {
        let is_news = self.0.get(name).is_none_or(|known| known.uid != uid || known.blocker != blocker);
        if is_news {
            self.0.insert(name.to_owned(), Refusal { uid, blocker, due: Some(now + SETTLING_TIME) });
        }
        is_news
    }

    /// The refusal to write down, and when.
    pub(super) fn unwritten(&self, name: &str) -> Option<(Blocker, Instant)> {
        let refusal = self.0.get(name)?;
        refusal.due.map(|due| (refusal.blocker.clone(), due))
    }

    /// Returns whether `blocker` still stands: the verdict may have changed during the write.
    pub(super) fn mark_written(&mut self, name: &str, blocker: &Blocker) -> bool {
        let standing = self.0.get_mut(name).filter(|refusal| refusal.blocker == *blocker);
        standing.map(|refusal| refusal.due = None).is_some()
    }

    pub(super) fn clear(&mut self, name: &str) {
        self.0.remove(name);
    }
}

#[cfg(test)]
mod tests {
    use boatswain_api::{ObjectRef, Reason};

    use super::*;

    fn blocker(reason: Reason) -> Blocker {
        Blocker::new(reason, ObjectRef::cluster("Host", "a"), "", "")
    }

    #[test]
    fn a_refusal_is_written_once_after_it_has_stood_a_while() {
        let (mut refusals, start, unknown) =
            (Refusals::default(), Instant::now(), blocker(Reason::CsrUnknownNode));
        assert!(refusals.record("a", None, unknown.clone(), start));
        assert!(!refusals.record("a", None, unknown.clone(), start + Duration::from_secs(1)));
        assert_eq!(refusals.unwritten("a"), Some((unknown.clone(), start + SETTLING_TIME)));

        assert!(refusals.mark_written("a", &unknown));
        assert!(!refusals.record("a", None, unknown.clone(), start + SETTLING_TIME));
        assert_eq!(refusals.unwritten("a"), None);
        assert!(refusals.record("a", Some("a successor".to_owned()), unknown, start + SETTLING_TIME));
    }

    #[test]
    fn a_verdict_that_changes_during_the_write_is_still_to_be_written() {
        let (mut refusals, now) = (Refusals::default(), Instant::now());
        refusals.record("a", None, blocker(Reason::CsrUnknownNode), now);
        refusals.record("a", None, blocker(Reason::CsrNameMismatch), now);
        assert!(!refusals.mark_written("a", &blocker(Reason::CsrUnknownNode)));
        assert_eq!(refusals.unwritten("a").unwrap().0.reason, Reason::CsrNameMismatch);
    }
}
