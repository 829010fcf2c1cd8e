//! Whether OpenShift's sdn-controller is running, which gives out the same subnets.

use boatswain_api::{Blocker, ObjectRef, Reason, network::names};
use jiff::Timestamp;
use k8s_openapi::api::{apps::v1::DaemonSet, coordination::v1::Lease};

/// The blocker, if that controller's DaemonSet has or wants pods, or its Lease is live.
pub fn sdn_running(workload: Option<&DaemonSet>, lease: Option<&Lease>, now: Timestamp) -> Option<Blocker> {
    let by_workload = workload.filter(|workload| has_pods(workload)).map(ObjectRef::of);
    let by_lease =
        lease.filter(|lease| lease_end(lease, None).is_some_and(|end| now < end)).map(ObjectRef::of);
    by_workload.or(by_lease).map(running)
}

pub(crate) fn running(sign: ObjectRef) -> Blocker {
    Blocker::new(
        Reason::UpstreamRunning,
        sign,
        "OpenShift's sdn-controller is running, so boatswain stands aside.",
        format!(
            "Leave `subnets` out of `--components`. Or stop the Cluster Network Operator from restoring it, and \
             run `kubectl -n {} delete daemonset {}`.",
            names::SDN_NAMESPACE,
            names::SDN_CONTROLLER
        ),
    )
}

pub(crate) fn lease_end(lease: &Lease, seen: Option<Timestamp>) -> Option<Timestamp> {
    boatswain_api::lease::end(lease.spec.as_ref()?, seen)
}

/// A status that does not answer the spec yet says nothing.
fn has_pods(workload: &DaemonSet) -> bool {
    workload.status.as_ref().is_none_or(|status| {
        status.observed_generation < workload.metadata.generation
            || [status.desired_number_scheduled, status.current_number_scheduled, status.number_misscheduled]
                != [0; 3]
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn it_runs_while_it_has_or_may_want_pods_or_holds_its_lease() {
        let now: Timestamp = "2030-01-01T12:00:00Z".parse().unwrap();
        for (status, runs) in [
            (json!(null), true),
            (json!({ "observedGeneration": 1 }), true),
            (json!({ "observedGeneration": 2, "desiredNumberScheduled": 1 }), true),
            (json!({ "observedGeneration": 2, "numberMisscheduled": 1 }), true),
            (json!({ "observedGeneration": 2 }), false),
        ] {
            let workload = from_value(json!({ "metadata": { "generation": 2 }, "status": status })).unwrap();
            assert_eq!(sdn_running(Some(&workload), None, now).is_some(), runs, "{status}");
        }
        for (holder, renewed, runs) in
            [("a", "11:59:01", true), ("a", "11:59:00", false), ("", "11:59:59", false)]
        {
            let renewed = format!("2030-01-01T{renewed}.000000Z");
            let spec = json!({ "holderIdentity": holder, "renewTime": renewed, "leaseDurationSeconds": 60 });
            let lease = from_value(json!({ "spec": spec })).unwrap();
            assert_eq!(sdn_running(None, Some(&lease), now).is_some(), runs, "{spec}");
            assert_eq!(lease_end(&lease, Some(now)) > Some(now), !holder.is_empty());
        }
    }
}
