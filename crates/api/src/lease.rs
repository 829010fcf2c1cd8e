//! Who holds a leader's Lease, and until when.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::LeaseSpec;

/// Its holder. One that was handed back has none, or an empty one.
pub fn holder(spec: &LeaseSpec) -> Option<&str> {
    spec.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

/// When it runs out, if it is held. A renewal that was `seen` counts from then, in case its holder's clock is behind.
pub fn end(spec: &LeaseSpec, seen: Option<Timestamp>) -> Option<Timestamp> {
    holder(spec)?;
    let renewed = spec.renew_time.as_ref().map(|time| time.0).max(seen)?;
    renewed.checked_add(SignedDuration::from_secs(spec.lease_duration_seconds?.into())).ok()
}
