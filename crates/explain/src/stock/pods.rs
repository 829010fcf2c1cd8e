//! Why a pod is not ready.

use boatswain_api::{ObjectRef, Reason};
use boatswain_manifests::json::Lookup;
use boatswain_nodes::ready_condition;
use serde_json::Value;

use super::{
    condition, containers, deletions, is_deleted, kubectl, lacking, look_at, scheduling::Scheduling,
    sentence, services, word,
};
use crate::{
    causes::Link,
    event::Event,
    index::{Index, beside},
    ours::POD_FAULTS,
    phrases::missing_object,
    pod::Pod,
};

/// One pod that is not ready.
pub(super) struct Case<'a> {
    pub(super) index: &'a Index<'a>,
    pub(super) name: &'a ObjectRef,
    pub(super) pod: &'a Pod,
    pub(super) detail: &'a Value,
    /// Its topmost workload, or else itself.
    pub(super) family: ObjectRef,
    /// The latest first.
    pub(super) warnings: Vec<&'a Event>,
}

pub(super) fn links(index: &Index<'_>) -> Vec<Link> {
    let mut scheduling = Scheduling::of(index);
    let one = |(name, pod): (&ObjectRef, &Pod)| {
        let detail = pod.detail.as_ref()?;
        let mut warnings = index.events(name, detail.text("/metadata/uid"));
        warnings.retain(|event| event.is_warning());
        let family = index.owners(name, pod).pop().unwrap_or_else(|| name.clone());
        let case = Case { index, name, pod, detail, family, warnings };
        if pod.node.is_empty() && !is_deleted(detail) && !pod.is_over {
            Some(scheduling.link(&case))
        } else {
            case.link()
        }
    };
    index.snapshot.pods.iter().filter_map(one).collect()
}

impl Case<'_> {
    fn link(&self) -> Option<Link> {
        if let Some(held) = deletions::held(self.index, self.name, self.detail)
            .filter(|_| self.pod.is_over || self.pod.node.is_empty())
        {
            return Some(held);
        }
        if self.pod.is_over {
            return (!is_deleted(self.detail)).then(|| self.failure());
        }
        let ready = self
            .index
            .nodes
            .get(&*self.pod.node)
            .map(|node| ready_condition(node).map_or("", |it| &*it.status));
        match ready {
            Some("True") => {}
            // Its kubelet still reports, and a pod's own fault may be why it has no network.
            Some("False" | "") if !is_deleted(self.detail) => {
                return Some(containers::fault(self).unwrap_or_else(|| self.stranded("is not Ready")));
            }
            Some(_) => return Some(self.stranded("is not Ready")),
            None if !self.pod.node.is_empty() && self.index.lacks(&self.node()) => {
                return Some(self.stranded("does not exist"));
            }
            None => {}
        }
        if is_deleted(self.detail) {
            return self.stopping();
        }
        Some(containers::fault(self).or_else(|| self.preparation()).unwrap_or_else(|| self.unready()))
    }

    fn node(&self) -> ObjectRef {
        ObjectRef::cluster("Node", &self.pod.node)
    }

    pub(super) fn warning(&self, reasons: &[&str]) -> Option<&Event> {
        self.warnings.iter().find(|event| reasons.contains(&&*event.reason)).copied()
    }

    pub(super) fn namespace(&self) -> &str {
        self.name.namespace.as_deref().unwrap_or_default()
    }

    /// A link that the other pods of its workload share.
    pub(super) fn shared(&self, reason: Reason, message: impl AsRef<str>, remedy: impl AsRef<str>) -> Link {
        Link::new(self.name, reason, sentence(message), remedy).like(&self.family)
    }

    fn stranded(&self, state: &str) -> Link {
        let verb = if is_deleted(self.detail) { "cannot be stopped" } else { "is not ready" };
        let remedy = format!(
            "Bring the Node back. If its machine is gone for good, run `{} --force`.",
            kubectl("delete", self.name)
        );
        Link::new(
            self.name,
            Reason::PodNotReady,
            format!("It {verb}, and its {} {state}.", self.node()),
            remedy,
        )
        .under_way_if(self.index.nodes.contains_key(&*self.pod.node))
        .like(self.node())
        .suspecting_of([self.node()], &[Reason::NodeNotReady, Reason::NodeDeleted])
    }

    /// Failed pods are kept for people to look at, long after their work has been done anew.
    fn failure(&self) -> Link {
        let link = containers::fault(self).unwrap_or_else(|| {
            let cause = self.detail.get("status").map_or("", super::told);
            self.shared(Reason::PodFailed, format!("It has failed: {cause}"), look_at(self.name))
        });
        link.harmless_if(true)
    }

    /// A pod's deletionTimestamp is the end of its grace period.
    fn stopping(&self) -> Option<Link> {
        let remedy = format!(
            "Read the log of the kubelet on {}. `{} --force` gives up on it.",
            self.node(),
            kubectl("delete", self.name)
        );
        let link = Link::new(
            self.name,
            Reason::PodTerminating,
            "Its grace period is over, and it has not stopped.",
            remedy,
        );
        let link =
            link.with_evidence(self.warning(&["FailedKillPod", "FailedPreStopHook"]).map(Event::quoted));
        let is_due = !self.index.is_recent(self.detail.text("/metadata/deletionTimestamp"));
        deletions::held(self.index, self.name, self.detail).or(is_due.then_some(link))
    }

    /// What keeps the kubelet from starting any container. Only events tell.
    fn preparation(&self) -> Option<Link> {
        let statuses = containers::statuses(self.detail);
        let is_waiting = statuses
            .iter()
            .all(|it| ["ContainerCreating", "PodInitializing"].contains(&it.text("/state/waiting/reason")));
        let kinds = [
            "FailedMount",
            "FailedAttachVolume",
            "FailedMapVolume",
            "FailedCreatePodSandBox",
            "NetworkNotReady",
        ];
        let mut events = self.warnings.iter().filter(|event| is_waiting && kinds.contains(&&*event.reason));
        // The kubelet's summary of its wait names no cause.
        let event = events
            .clone()
            .find(|event| !event.message.starts_with("Unable to attach or mount"))
            .or_else(|| events.next())?;
        if let Some(missing) = missing_object(&event.message, self.namespace()) {
            let signer = services::signer_of(self.index, &missing);
            return Some(lacking(self.name, missing).suspecting(signer).with_evidence([event.quoted()]));
        }
        let link = if event.reason.contains("Mount") || event.reason.contains("Volume") {
            let remedy =
                format!("Check the volume, and its driver on {}. {}", self.node(), look_at(self.name));
            let claims =
                self.pod.claims.iter().map(|claim| beside(self.name, "PersistentVolumeClaim", claim));
            self.shared(
                Reason::VolumeUnavailable,
                format!("A volume cannot be mounted: {}", event.message),
                remedy,
            )
            .suspecting(claims)
        } else {
            let agents = self
                .index
                .unready_on(&self.pod.node)
                .filter(|(_, pod)| pod.owner.as_ref().is_some_and(|(kind, _)| kind == "DaemonSet"));
            let agents = agents.filter(|(_, pod)| {
                pod.detail
                    .as_ref()
                    .is_some_and(|it| it.pointer("/spec/hostNetwork") == Some(&Value::Bool(true)))
            });
            let remedy = format!(
                "Check the network plugin and the runtime there: `kubectl get pods -A --field-selector spec.nodeName={}`.",
                word(&self.pod.node)
            );
            let message = format!("{} cannot make its sandbox: {}", self.node(), event.message);
            self.shared(Reason::SandboxFailed, message, remedy)
                .like(self.node())
                .suspecting_of(agents.map(|(pod, _)| pod.clone()), POD_FAULTS)
        };
        Some(link.under_way_if(event.count < 3 && self.is_new()))
    }

    fn is_new(&self) -> bool {
        let changed = self.detail.condition("Ready").or_else(|| self.detail.condition("PodScheduled"));
        self.index.is_recent(
            changed
                .map_or(self.detail.text("/metadata/creationTimestamp"), |it| it.text("/lastTransitionTime")),
        )
    }

    fn unready(&self) -> Link {
        // A large image or a slow start takes minutes.
        let is_starting = self
            .index
            .is_within(self.detail.text("/metadata/creationTimestamp"), jiff::SignedDuration::from_mins(5));
        let is_done = |status: &&Value| status.number("/state/terminated/exitCode") == Some(0);
        let statuses = self.detail.items("/status/containerStatuses");
        // A pod of several steps is not ready from when the first has ended.
        let is_working = statuses.iter().any(|it| is_done(&it))
            && statuses.iter().all(|it| is_done(&it) || it.has("/state/running"));
        let is_running = self.detail.text("/status/phase") == "Running";
        if let Some(probe) = self.warning(&["Unhealthy"]).filter(|_| is_running) {
            let logs = containers::statuses(self.detail)
                .into_iter()
                .filter(|it| it.get("ready") != Some(&Value::Bool(true)));
            let logs = logs.filter_map(|it| self.index.snapshot.logs.get(self.name, it.text("/name")));
            let remedy = format!(
                "See why it does not answer, with `{}`, or correct the probe.",
                kubectl("logs", self.name)
            );
            let link = self.shared(Reason::ProbeFailing, &probe.message, remedy);
            return link
                .with_evidence(logs.flat_map(|log| log.errors()))
                .under_way_if(self.is_new() || is_starting && probe.message.starts_with("Startup"));
        }
        let detail = condition(self.detail, "Ready", "False")
            .map(super::told)
            .unwrap_or("its kubelet has not started it");
        let message = format!("It is not ready on {}: {detail}", self.node());

        self.shared(Reason::PodNotReady, message, look_at(self.name))
            .with_evidence(self.index.warnings(self.name, self.detail))
            .under_way_if(is_starting || is_working || self.is_new())
    }
}
