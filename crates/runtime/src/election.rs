//! Leader election on one Lease.
//!
//! No wall clock is trusted. A follower takes a Lease over once it has itself seen it unchanged for the
//! Lease's whole duration. The leader stops acting after two thirds of that without a renewal, but does
//! not exit: when the API server is back, it campaigns again.

use std::{convert::Infallible, pin::pin, sync::Arc, time::Duration};

use boatswain_api::{lease::holder, names, text::error_chain};
use jiff::Timestamp;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
};
use kube::{Api, api::PostParams};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout, timeout_at},
};

use crate::{ApiError, ApiResultExt, LeaderReport, Runtime, Scope};

/// Shutdown is not held up for longer than this by an API server that does not answer.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(3);

/// How this process campaigns.
#[derive(Clone, Debug)]
pub struct Election {
    /// Unique among running processes. One that restarts under the same name leads again at once.
    pub identity: String,
    /// How long others wait for a leader that has gone silent.
    pub lease_duration: Duration,
    /// The components that this process runs, which it publishes on the Lease.
    pub components: Vec<String>,
}

/// Runs `controllers` whenever this process leads, and drops their future when the Lease is in doubt.
/// Returns after `shutdown`, with the Lease handed back. A dry run takes no Lease.
pub async fn lead<F: Future<Output = Infallible>>(
    runtime: &Runtime,
    election: Election,
    shutdown: impl Future<Output = ()>,
    controllers: impl Fn() -> F,
) {
    if runtime.dry_run() {
        tokio::select! { _ = controllers() => {}, () = shutdown => {} }
        return;
    }
    let leases = Api::namespaced(runtime.election_client(), names::NAMESPACE);
    let mut candidate = Candidate { runtime, election, leases, seen: None };
    let mut shutdown = pin!(shutdown);
    loop {
        let term = async {
            let deadline = candidate.campaign().await;
            tracing::info!(identity = candidate.election.identity, "leading");
            runtime.metrics().leader.set(1);
            tokio::select! { _ = controllers() => {}, () = candidate.hold(deadline) => {} }
        };
        let stopping = tokio::select! { () = term => false, () = &mut shutdown => true };
        runtime.gate().close();
        runtime.metrics().leader.set(0);
        runtime.forget_all();
        if stopping {
            return candidate.release().await;
        }
        tracing::warn!("the Lease is in doubt; the controllers stop until it is won again");
    }
}

struct Candidate<'a> {
    runtime: &'a Runtime,
    election: Election,
    leases: Api<Lease>,
    /// The Lease as last seen, and since when it has looked so.
    seen: Option<(LeaseSpec, Instant)>,
}

impl Candidate<'_> {
    fn renew_interval(&self) -> Duration {
        self.election.lease_duration / 6
    }

    /// Waits until the Lease is ours, and returns when it falls into doubt unless renewed.
    async fn campaign(&mut self) -> Instant {
        let released = Arc::new(Notify::new());
        let cache = self.runtime.scoped_cache::<Lease>(Scope::Object(names::NAMESPACE, names::PROGRAM));
        let notify = released.clone();
        let _subscription = cache.subscribe(move |_, _, lease| {
            if lease.and_then(|lease| lease.spec.as_ref()).and_then(holder).is_none() {
                notify.notify_one();
            }
        });
        let mut last_note = String::new();
        loop {
            let note = match self.claim_in_time().await {
                Some(Ok(Some(deadline))) => return deadline,
                Some(Ok(None)) => format!(
                    "following {}",
                    self.seen.as_ref().and_then(|(spec, _)| holder(spec)).unwrap_or("")
                ),
                Some(Err(error)) if error.code() == Some(404) => {
                    format!("waiting for the namespace {}; `boatswain install` creates it", names::NAMESPACE)
                }
                Some(Err(error)) => error_chain(&error),
                None => "cannot claim the Lease: the API server does not answer".to_owned(),
            };
            if note != last_note {
                tracing::info!("{}", boatswain_api::text::one_line(&note, 500));
                last_note = note;
            }
            // The holder may have chosen a shorter lease than ours, and is watched as closely as that needs.
            let theirs =
                self.seen.as_ref().map(|(spec, _)| duration_of(spec)).filter(|duration| !duration.is_zero());
            let shortest = theirs
                .map_or(self.election.lease_duration, |theirs| theirs.min(self.election.lease_duration));
            let _ = timeout(shortest / 12, released.notified()).await;
        }
    }

    /// Renews the Lease, and returns once it is lost or in doubt.
    async fn hold(&mut self, mut deadline: Instant) {
        let mut pause = self.renew_interval();
        loop {
            let renewal = async {
                sleep(pause).await;
                self.claim_in_time().await
            };
            match timeout_at(deadline, renewal).await {
                Ok(Some(Ok(Some(renewed)))) => (deadline, pause) = (renewed, self.renew_interval()),
                Ok(Some(Ok(None))) | Err(_) => return,
                Ok(Some(Err(_)) | None) => pause = self.renew_interval() / 5,
            }
        }
    }

    /// One hung request must not use up the time that a second could succeed in.
    async fn claim_in_time(&mut self) -> Option<Result<Option<Instant>, ApiError>> {
        timeout(self.renew_interval(), self.claim()).await.ok()
    }

    /// Takes or renews the Lease if it may, and opens the write gate until the returned deadline.
    async fn claim(&mut self) -> Result<Option<Instant>, ApiError> {
        let action = || format!("claim Lease/{}/{}", names::NAMESPACE, names::PROGRAM);
        let stored = self.leases.get_opt(names::PROGRAM).await.during(action)?;
        let started = Instant::now();
        if let Some(spec) = stored.as_ref().and_then(|lease| lease.spec.as_ref())
            && self.seen.as_ref().is_none_or(|(seen, _)| seen != spec)
        {
            self.seen = Some((spec.clone(), started));
        }
        // A deleted Lease still binds as last seen: its holder may not have noticed yet.
        if self
            .seen
            .as_ref()
            .is_some_and(|(spec, since)| binds(spec, &self.election.identity, since.elapsed()))
        {
            return Ok(None);
        }
        let params = PostParams::default();
        let Election { identity, components, .. } = &self.election;
        let report = LeaderReport::new(identity, components, self.runtime.lease_blockers());
        match stored {
            Some(mut lease) => {
                lease.spec = Some(self.ours(lease.spec.take().unwrap_or_default()));
                report.write_on(&mut lease);
                self.leases.replace(names::PROGRAM, &params, &lease).await
            }
            None => {
                let metadata = ObjectMeta { name: Some(names::PROGRAM.to_owned()), ..ObjectMeta::default() };
                let mut lease = Lease { metadata, spec: Some(self.ours(LeaseSpec::default())) };
                report.write_on(&mut lease);
                self.leases.create(&params, &lease).await
            }
        }
        .during(action)?;
        let deadline = started + self.election.lease_duration * 2 / 3;
        self.runtime.gate().open_until(deadline);
        Ok(Some(deadline))
    }

    fn ours(&self, mut spec: LeaseSpec) -> LeaseSpec {
        let now = MicroTime(Timestamp::now());
        if holder(&spec) != Some(&self.election.identity) {
            spec.holder_identity = Some(self.election.identity.clone());
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.renew_time = Some(now);
        spec.lease_duration_seconds = i32::try_from(self.election.lease_duration.as_secs()).ok();
        spec
    }

    async fn release(&self) {
        let hand_back = async {
            loop {
                let Some(mut lease) = self.leases.get_opt(names::PROGRAM).await? else { return Ok(()) };
                let Some(spec) =
                    lease.spec.as_mut().filter(|spec| holder(spec) == Some(&self.election.identity))
                else {
                    return Ok(());
                };
                spec.holder_identity = None;
                match self.leases.replace(names::PROGRAM, &PostParams::default(), &lease).await {
                    // A renewal that was cut short by the shutdown landed in between.
                    Err(kube::Error::Api(status)) if status.is_conflict() => {}
                    outcome => return outcome.map(drop),
                }
            }
        };
        if !matches!(timeout(RELEASE_TIMEOUT, hand_back).await, Ok(Ok(()))) {
            tracing::warn!("cannot hand the Lease back; the next leader will wait for it to expire");
        }
    }
}

/// Whether someone else holds the Lease and may still be acting on it.
fn binds(spec: &LeaseSpec, identity: &str, unchanged_for: Duration) -> bool {
    holder(spec).is_some_and(|holder| holder != identity) && unchanged_for < duration_of(spec)
}

fn duration_of(spec: &LeaseSpec) -> Duration {
    Duration::from_secs(spec.lease_duration_seconds.unwrap_or(0).unsigned_abs().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn anothers_lease_binds_for_its_own_duration_whatever_its_clock_says() {
        let spec = |holder: &str| LeaseSpec {
            holder_identity: Some(holder.to_owned()),
            lease_duration_seconds: Some(30),
            renew_time: Some(MicroTime(Timestamp::UNIX_EPOCH)),
            ..LeaseSpec::default()
        };
        assert!(binds(&spec("other"), "me", Duration::from_secs(29)));
        assert!(!binds(&spec("other"), "me", Duration::from_secs(30)));
        assert!(!binds(&spec("me"), "me", Duration::ZERO));
        assert!(!binds(&spec(""), "me", Duration::ZERO));
    }
}
