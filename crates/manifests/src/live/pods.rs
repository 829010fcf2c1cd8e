//! Finds the pod that holds up a rollout, and the cause.

use std::{
    collections::{BTreeMap, HashMap},
    convert::Infallible,
};

use boatswain_api::{selector, text::one_line};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use super::{Change, Selection, Watcher};
use crate::json::Lookup;

/// A pod that is not as it should be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodTrouble {
    /// Its name.
    pub pod: String,
    /// A clause about it.
    pub cause: String,
    /// Whether that is a fault, and not just a start or a stop that takes its time.
    pub is_fault: bool,
}

#[derive(Default)]
struct Seen {
    /// By name, with the UID.
    troubled: BTreeMap<String, (String, PodTrouble)>,
    /// The latest warning about each pod, by its UID, after the event's name. A volume that cannot be mounted shows
    /// nowhere else.
    warnings: HashMap<String, (String, String)>,
    told: Option<PodTrouble>,
}

/// Watches the pods that a workload's `selector` matches, and tells `listener` whenever the worst of them changes.
pub async fn follow_pods(
    watcher: Watcher,
    namespace: String,
    selector: Value,
    listener: impl Fn(Option<PodTrouble>) + Sync,
) -> Infallible {
    let selector =
        LabelSelector::deserialize(selector).ok().and_then(|written| selector::parse(&written).ok());
    let Some(labels) = selector.map(|selector| selector.to_string()).filter(|labels| !labels.is_empty())
    else {
        return std::future::pending().await;
    };
    let seen = Mutex::new(Seen::default());
    let note = |change: &dyn Fn(&mut Seen)| {
        let mut seen = seen.lock();
        change(&mut seen);
        let worst = seen.worst();
        if seen.told != worst {
            seen.told.clone_from(&worst);
            listener(worst);
        }
    };
    let pods = Selection { namespace: namespace.clone(), labels, ..Selection::all("v1", "Pod") };
    let warnings = Selection {
        namespace,
        fields: "involvedObject.kind=Pod,type=Warning".into(),
        ..Selection::all("v1", "Event")
    };
    tokio::select! {
        never = watcher.clone().follow(pods, |change| note(&|seen| seen.pod_changed(&change))) => never,
        never = watcher.follow(warnings, |change| note(&|seen| seen.warning_changed(&change))) => never,
    }
}

impl Seen {
    fn pod_changed(&mut self, change: &Change) {
        match change {
            Change::Listing => self.troubled.clear(),
            Change::Put(pod) | Change::Gone(pod) => {
                let name = pod.text("/metadata/name");
                self.troubled.remove(name);
                let trouble = trouble(pod).filter(|_| matches!(change, Change::Put(_)));
                self.troubled.extend(
                    trouble.map(|trouble| (name.into(), (pod.text("/metadata/uid").into(), trouble))),
                );
            }
            _ => {}
        }
    }

    fn warning_changed(&mut self, change: &Change) {
        match change {
            Change::Listing => self.warnings.clear(),
            Change::Put(event) if event.text("/reason") != "FailedScheduling" => {
                let warning = format!("{}: {}", event.text("/reason"), event.text("/message"));
                let latest = (event.text("/metadata/name").to_owned(), one_line(&warning, 300));
                self.warnings.insert(event.text("/involvedObject/uid").to_owned(), latest);
            }
            Change::Gone(event) => {
                let pod = event.text("/involvedObject/uid");
                if self.warnings.get(pod).is_some_and(|(name, _)| name == event.text("/metadata/name")) {
                    self.warnings.remove(pod);
                }
            }
            _ => {}
        }
    }

    fn worst(&self) -> Option<PodTrouble> {
        let explained = self.troubled.values().map(|(uid, trouble)| match self.warnings.get(uid) {
            Some((_, warning)) if !trouble.is_fault => PodTrouble {
                cause: format!("{} ({warning})", trouble.cause),
                is_fault: true,
                ..trouble.clone()
            },
            _ => trouble.clone(),
        });
        explained.min_by_key(|trouble| !trouble.is_fault)
    }
}

fn trouble(pod: &Value) -> Option<PodTrouble> {
    let node = pod.text("/spec/nodeName");
    let status = |kind| pod.condition(kind).map(|condition| condition.text("/status"));
    let mut containers =
        pod.items("/status/initContainerStatuses").iter().chain(pod.items("/status/containerStatuses"));
    let (cause, is_fault) = if pod.has("/metadata/deletionTimestamp") {
        (format!("has yet to stop on Node/{node}"), false)
    } else if status("Ready") == Some("True") || pod.text("/status/phase") == "Succeeded" {
        return None;
    } else if let Some(refusal) =
        pod.condition("PodScheduled").filter(|_| status("PodScheduled") == Some("False"))
    {
        (format!("cannot be scheduled: {}", refusal.text("/message")), true)
    } else if let Some(fault) = containers.find_map(container_fault) {
        (fault, true)
    } else {
        match pod.text("/status/phase") {
            "Failed" => (format!("has failed: {}", pod.text("/status/message")), true),
            "Running" => (format!("runs on Node/{node}, but is not ready"), false),
            _ if node.is_empty() => ("is not scheduled yet".to_owned(), false),
            _ => (format!("has yet to start on Node/{node}"), false),
        }
    };
    Some(PodTrouble { pod: pod.text("/metadata/name").to_owned(), cause: one_line(&cause, 400), is_fault })
}

/// A container's last words are left out, since they come from its log.
fn container_fault(container: &Value) -> Option<String> {
    let name = container.text("/name");
    let exit = |state: &str| {
        let code = container.number(&format!("/{state}/terminated/exitCode")).filter(|code| *code != 0)?;
        Some(format!("exited with {code} ({})", container.text(&format!("/{state}/terminated/reason"))))
    };
    let fault = match container.text("/state/waiting/reason") {
        "" | "ContainerCreating" | "PodInitializing" => exit("state")?,
        "CrashLoopBackOff" => {
            format!("is in CrashLoopBackOff; it last {}", exit("lastState").unwrap_or("ended".into()))
        }
        reason => format!("is in {reason}: {}", container.text("/state/waiting/message")),
    };
    Some(format!("has a container, {name}, that {fault}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(name: &str, state: Value) -> Change {
        let status = json!({ "phase": "Pending", "containerStatuses": [{ "name": "main", "state": state }] });
        Change::Put(
            json!({ "metadata": { "name": name, "uid": name }, "spec": { "nodeName": "n" }, "status": status }),
        )
    }

    #[test]
    fn a_fault_outranks_a_slow_start_and_a_warning_explains_one() {
        let mut seen = Seen::default();
        let told = |seen: &Seen| seen.worst().map(|worst| format!("{} {}", worst.pod, worst.cause)).unwrap();
        seen.pod_changed(&pod("a", json!({ "waiting": { "reason": "ContainerCreating" } })));
        assert_eq!(told(&seen), "a has yet to start on Node/n");
        seen.pod_changed(&pod(
            "b",
            json!({ "waiting": { "reason": "ErrImagePull", "message": "not found" } }),
        ));
        assert_eq!(told(&seen), "b has a container, main, that is in ErrImagePull: not found");
        let event =
            json!({ "involvedObject": { "uid": "a" }, "reason": "FailedMount", "message": "no secret" });
        seen.warning_changed(&Change::Put(event));
        assert_eq!(told(&seen), "a has yet to start on Node/n (FailedMount: no secret)");
    }

    #[test]
    fn a_warning_outlasts_an_older_one_but_not_a_list_that_lacks_it() {
        let mut seen = Seen::default();
        let event =
            |name| json!({ "metadata": { "name": name }, "involvedObject": { "uid": "a" }, "reason": name });
        seen.pod_changed(&pod("a", json!({})));
        for change in [Change::Put(event("Old")), Change::Put(event("New")), Change::Gone(event("Old"))] {
            seen.warning_changed(&change);
        }
        assert!(seen.worst().unwrap().cause.contains("New"));
        seen.warning_changed(&Change::Listing);
        assert!(!seen.worst().unwrap().is_fault);
    }
}
