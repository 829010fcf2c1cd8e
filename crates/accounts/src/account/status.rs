//! Decides a CloudAccount's status. No I/O happens here.

use std::collections::BTreeMap;

use boatswain_api::{
    Blocker, CloudAccount, CloudAccountStatus, RegionStatus, releases::stored_time, set_condition,
};
use boatswain_cloud::Census;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

const READY: &str = "Ready";

/// How one region stands. With neither field, its first poll is awaited.
#[derive(Clone, Debug)]
pub(super) struct RegionReport {
    pub census: Option<Census>,
    pub trouble: Option<Blocker>,
}

/// `caller` is the account and the principal, if any region is connected.
pub(super) fn plan(
    account: &CloudAccount,
    caller: Option<(&str, Option<&str>)>,
    reports: &BTreeMap<String, RegionReport>,
    now: Timestamp,
) -> CloudAccountStatus {
    let stored = account.status.clone().unwrap_or_default();
    let mut status =
        CloudAccountStatus { observed_generation: account.metadata.generation, ..stored.clone() };
    if let Some((reached, principal)) = caller {
        // Until it has answered, a subscription's ID may be a typing error.
        if reports.values().any(|report| report.census.is_some()) {
            status.account.get_or_insert_with(|| reached.to_owned());
        }
        status.principal = principal.map(str::to_owned);
    }
    let region = |(name, report): (&String, &RegionReport)| match report.census {
        Some(Census { taken, vms, .. }) => Some(RegionStatus {
            name: name.clone(),
            vms: vms.try_into().unwrap_or(u32::MAX),
            last_inventory: stored_time(taken),
        }),
        None => stored.regions.iter().find(|held| held.name == *name).cloned(),
    };
    status.regions = reports.iter().filter_map(region).collect();
    let mut blockers: Vec<Blocker> = reports.values().filter_map(|report| report.trouble.clone()).collect();
    blockers.dedup();
    let is_awaited = reports.values().any(|report| report.census.is_none() && report.trouble.is_none());
    // After a restart, what was known stands until the first poll.
    if !is_awaited || status.observed_generation != stored.observed_generation {
        let (holds, reason, message) = match blockers.first() {
            Some(first) => (false, first.reason.to_string(), first.message.as_str()),
            None if is_awaited => (false, "Listing".to_owned(), "The first inventory is under way."),
            None => (
                true,
                "Listed".to_owned(),
                "The latest inventory is complete. One that changes nothing is not written down.",
            ),
        };
        set_condition(&mut status.conditions, READY, holds, &reason, message, now);
        status.blockers = blockers;
    }
    if undated(&status) == undated(&stored) { stored } else { status }
}

/// A settled cluster costs no writes, so the times alone are no news.
fn undated(status: &CloudAccountStatus) -> CloudAccountStatus {
    let mut status = status.clone();
    status.regions.iter_mut().for_each(|region| region.last_inventory = Time(Timestamp::UNIX_EPOCH));
    status
}

#[cfg(test)]
mod tests {
    use boatswain_api::{ObjectRef, Reason};
    use tokio::time::Instant;

    use super::*;

    fn after(account: &mut CloudAccount, census: Option<(i64, usize)>, failing: bool) -> CloudAccountStatus {
        let census = census.map(|(at, vms)| Census {
            begun: Instant::now(),
            taken: Timestamp::from_second(at).unwrap(),
            vms,
        });
        let trouble =
            failing.then(|| Blocker::new(Reason::CloudCredentials, ObjectRef::of(account), "No.", "Mend."));
        let reports = [("r".to_owned(), RegionReport { census, trouble })].into();
        let status = plan(account, Some(("1", Some("me"))), &reports, Timestamp::UNIX_EPOCH);
        account.status.insert(status).clone()
    }

    #[test]
    fn the_time_is_written_only_with_other_news_and_a_failure_gives_the_last_one() {
        let mut account = CloudAccount::new("a", Default::default());
        account.metadata.generation = Some(1);
        assert_eq!(after(&mut account, None, false).conditions[0].reason, "Listing");
        assert_eq!(after(&mut account, None, true).account, None);
        let first = after(&mut account, Some((10, 3)), false);
        assert_eq!((first.account.as_deref(), first.conditions[0].status.as_str()), (Some("1"), "True"));
        assert_eq!(after(&mut account, Some((20, 3)), false), first);
        assert_eq!(after(&mut account, None, false), first, "a restart is no news");

        let time = |status: CloudAccountStatus| {
            (status.regions[0].last_inventory.0.as_second(), status.blockers.len())
        };
        assert_eq!(time(after(&mut account, Some((30, 4)), false)), (30, 0));
        assert_eq!(time(after(&mut account, Some((40, 4)), true)), (40, 1));
        assert_eq!(time(after(&mut account, None, false)), (40, 1));
        assert_eq!(time(after(&mut account, None, true)), (40, 1));
        assert_eq!(time(after(&mut account, Some((90, 4)), false)), (90, 0));
    }
}
