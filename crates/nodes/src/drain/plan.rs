//! Decides which of a Node's pods stay, which are evicted and which are awaited. No I/O happens here.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use boatswain_api::{Blocker, ObjectRef, Reason};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;

use crate::{node::is_unreachable, wording::some_of};

const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";
/// A kubelet kills a pod when its grace period ends, and then still has volumes and a network to undo.
const CLEAN_UP_TIME: SignedDuration = SignedDuration::from_secs(30);
/// A silent kubelet will never confirm that a pod has stopped, so its pods get a token grace period.
const UNREACHABLE_GRACE_SECONDS: u32 = 1;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Eviction {
    pub(super) pod: ObjectRef,
    pub(super) uid: String,
    /// Absent for the pod's own.
    pub(super) grace_seconds: Option<u32>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Plan {
    pub(super) evictions: Vec<Eviction>,
    pub(super) blockers: Vec<Blocker>,
    /// How long until the first of the stopping pods has had its time.
    pub(super) next_deadline: Option<Duration>,
}

impl Plan {
    pub(super) fn is_done(&self) -> bool {
        *self == Self::default()
    }
}

pub(super) fn plan(
    node: &Node,
    pods: &[Arc<Pod>],
    missing_daemon_sets: &BTreeSet<ObjectRef>,
    now: Timestamp,
) -> Plan {
    let short_grace = is_unreachable(node).then_some(UNREACHABLE_GRACE_SECONDS);
    let patience = short_grace.map_or(CLEAN_UP_TIME, |grace| SignedDuration::from_secs(grace.into()));
    let mut leaving: Vec<&Pod> =
        pods.iter().map(Arc::as_ref).filter(|pod| !stays(pod, missing_daemon_sets)).collect();
    leaving.sort_by_key(|pod| (&pod.metadata.namespace, &pod.metadata.name));

    let mut plan = Plan::default();
    for pod in leaving {
        let time_left =
            pod.metadata.deletion_timestamp.as_ref().map(|end| end.0.duration_since(now) + patience);
        let grace_too_long =
            short_grace.is_some_and(|grace| pod.metadata.deletion_grace_period_seconds > Some(grace.into()));
        match time_left {
            Some(left) if !left.is_positive() => {
                plan.blockers.extend(short_grace.is_none().then(|| overdue(pod, node)));
            }
            Some(left) if !grace_too_long => {
                plan.next_deadline = plan.next_deadline.into_iter().chain([left.unsigned_abs()]).min();
            }
            _ => plan.evictions.push(Eviction {
                pod: ObjectRef::of(pod),
                uid: pod.uid().unwrap_or_default(),
                grace_seconds: short_grace,
            }),
        }
    }
    plan
}

/// The DaemonSet that controls `pod`.
pub(super) fn daemon_set(pod: &Pod) -> Option<ObjectRef> {
    let owner = pod.owner_references().iter().find(|owner| owner.controller == Some(true))?;
    (owner.kind == "DaemonSet" && owner.api_version.starts_with("apps/"))
        .then(|| ObjectRef::namespaced("DaemonSet", &pod.namespace().unwrap_or_default(), &owner.name))
}

/// Evicting these is futile: the kubelet or the DaemonSet would put them back at once.
fn stays(pod: &Pod, missing_daemon_sets: &BTreeSet<ObjectRef>) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    let finished = matches!(phase, Some("Succeeded" | "Failed"));
    pod.annotations().contains_key(MIRROR_ANNOTATION)
        || !finished && daemon_set(pod).is_some_and(|owner| !missing_daemon_sets.contains(&owner))
}

fn overdue(pod: &Pod, node: &Node) -> Blocker {
    let object = ObjectRef::of(pod);
    let remedy = match pod.finalizers() {
        [] => format!(
            "Read the kubelet's log on {}. Once the pod has surely stopped, run `kubectl -n {} delete pod {} --force`.",
            node.name_any(),
            pod.namespace().unwrap_or_default(),
            object.name
        ),
        finalizers => format!("Look into the controllers behind its finalizers: {}.", some_of(finalizers)),
    };
    let message = format!("{object} is still there after its grace period.");
    Blocker::new(Reason::PodTerminating, object, message, remedy)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::{OwnerReference, Time};
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{node, seeded};

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn pod(name: &str) -> Pod {
        let mut pod = Pod::default();
        pod.metadata.name = Some(name.to_owned());
        pod.metadata.namespace = Some("shop".to_owned());
        pod.metadata.uid = Some(format!("uid-of-{name}"));
        pod
    }

    fn mirror(mut pod: Pod) -> Pod {
        pod.annotations_mut().insert(MIRROR_ANNOTATION.to_owned(), "hash".to_owned());
        pod
    }

    fn owned(mut pod: Pod, kind: &str, name: &str) -> Pod {
        let (api_version, kind, name) = ("apps/v1".to_owned(), kind.to_owned(), name.to_owned());
        let owner = OwnerReference { api_version, kind, name, controller: Some(true), ..Default::default() };
        pod.owner_references_mut().push(owner);
        pod
    }

    fn finished(mut pod: Pod) -> Pod {
        pod.status.get_or_insert_default().phase = Some("Failed".to_owned());
        pod
    }

    fn deleted(mut pod: Pod, when: i64, grace: i64) -> Pod {
        pod.metadata.deletion_timestamp = Some(Time(at(when + grace)));
        pod.metadata.deletion_grace_period_seconds = Some(grace);
        pod
    }

    fn plan_at(second: i64, ready: &str, pods: &[Pod]) -> Plan {
        let missing = [ObjectRef::namespaced("DaemonSet", "shop", "removed")].into();
        let pods: Vec<_> = pods.iter().cloned().map(Arc::new).collect();
        plan(&node("n", ready), &pods, &missing, at(second))
    }

    fn fate(ready: &str, pod: Pod) -> String {
        let plan = plan_at(1000, ready, &[pod]);
        match (plan.evictions.first(), plan.blockers.first(), plan.next_deadline) {
            (Some(eviction), ..) => format!("evict {:?}", eviction.grace_seconds),
            (_, Some(blocker), _) => blocker.reason.to_string(),
            (.., Some(wait)) => format!("wait {wait:?}"),
            _ => "done".to_owned(),
        }
    }

    #[test]
    fn only_mirror_pods_and_running_pods_of_existing_daemon_sets_stay() {
        for (pod, expected) in [
            (pod("ownerless"), "evict None"),
            (owned(pod("replica"), "ReplicaSet", "web"), "evict None"),
            (mirror(pod("static")), "done"),
            (finished(mirror(pod("static-finished"))), "done"),
            (owned(pod("daemon"), "DaemonSet", "logs"), "done"),
            (finished(owned(pod("daemon-finished"), "DaemonSet", "logs")), "evict None"),
            (owned(pod("daemon-orphaned"), "DaemonSet", "removed"), "evict None"),
        ] {
            assert_eq!(fate("True", pod.clone()), expected, "{}", pod.name_any());
        }
    }

    #[test]
    fn a_stopping_pod_is_awaited_quietly_until_it_is_overdue() {
        assert_eq!(fate("True", deleted(pod("a"), 990, 60)), "wait 80s");
        assert_eq!(fate("False", deleted(pod("a"), 911, 60)), "wait 1s");
        assert_eq!(fate("True", deleted(pod("a"), 910, 60)), "PodTerminating");
    }

    #[test]
    fn pods_of_an_unreachable_node_get_one_second_and_are_then_left() {
        assert_eq!(fate("Unknown", pod("a")), "evict Some(1)");
        assert_eq!(fate("Unknown", deleted(pod("a"), 990, 3600)), "evict Some(1)");
        assert_eq!(fate("Unknown", deleted(pod("a"), 1000, 1)), "wait 2s");
        assert_eq!(fate("Unknown", deleted(pod("a"), 998, 1)), "done");
    }

    #[test]
    fn an_overdue_pod_reads_the_same_later_and_names_its_finalizers() {
        let mut held = deleted(pod("a"), 0, 0);
        held.finalizers_mut().push("example.com/backup".to_owned());
        let pods = [held];
        assert_eq!(plan_at(100, "True", &pods), plan_at(9000, "True", &pods));
        assert!(plan_at(100, "True", &pods).blockers[0].remedy.contains("example.com/backup"));
    }

    fn pods() -> impl Strategy<Value = Vec<Pod>> {
        let shape = (0..4u8, any::<bool>(), prop::option::of((900..=1000i64, 0..90i64)));
        prop::collection::vec(shape, 0..12).prop_map(|shapes| {
            let build = |(index, (kind, ended, deletion)): (usize, (_, _, Option<_>))| {
                let pod = match kind {
                    0 => mirror(pod(&format!("mirror-{index}"))),
                    1 => owned(pod(&format!("daemon-{index}")), "DaemonSet", "logs"),
                    2 => owned(pod(&format!("orphan-{index}")), "DaemonSet", "removed"),
                    _ => pod(&format!("plain-{index}")),
                };
                let pod = if ended { finished(pod) } else { pod };
                deletion.into_iter().fold(pod, |pod, (when, grace)| deleted(pod, when, grace))
            };
            shapes.into_iter().enumerate().map(build).collect()
        })
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn one_round_of_evictions_is_enough_and_what_outlives_it_is_reported(
            mut pods in pods(),
            ready in prop::sample::select(vec!["True", "False", "Unknown"]),
        ) {
            let first = plan_at(1000, ready, &pods);
            pods.reverse();
            prop_assert_eq!(&first, &plan_at(1000, ready, &pods));

            let belongs = |pod: &Pod| {
                pod.name_any().starts_with("mirror") || pod.name_any().starts_with("daemon") && pod.status.is_none()
            };
            for eviction in &first.evictions {
                let pod = pods.iter_mut().find(|pod| pod.uid().as_ref() == Some(&eviction.uid)).unwrap();
                prop_assert!(!belongs(pod));
                *pod = deleted(pod.clone(), 1000, eviction.grace_seconds.unwrap_or(30).into());
            }
            prop_assert_eq!(plan_at(1000, ready, &pods).evictions, []);

            let stuck = if ready == "Unknown" { 0 } else { pods.iter().filter(|pod| !belongs(pod)).count() };
            prop_assert_eq!(plan_at(2000, ready, &pods).blockers.len(), stuck);
            pods.retain(belongs);
            prop_assert!(plan_at(1000, ready, &pods).is_done());
        }
    }
}
