//! What one event is a sign of: some trouble, or the end of one.

use crate::{
    event::Event,
    kinds::CSV,
    phrases::{PullFailure, has_any, missing_object},
};

/// A trouble leads only to those after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Trouble {
    NodeDown,
    NodeDeleted,
    Pressure,
    Eviction,
    Creation,
    Scheduling,
    MissingObject,
    Mount,
    Network,
    Pull,
    Leadership,
    Probe,
    Crash,
    /// Nothing listens for a readiness probe, as when a container is down.
    Refusal,
    Operator,
    Reinstall,
    Machine,
    Notice,
    Other,
}

/// What shows that a trouble has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Relief {
    Scheduled,
    Pulled,
    Started,
    Stopped,
    Leading,
    NodeReady,
    Eased,
    Succeeded,
}

const TIME_OUTS: [&str; 4] = ["Timeout", "deadline exceeded", "timed out", "i/o timeout"];

/// The trouble, and what tells its causes apart, if this event says.
pub(super) fn trouble(event: &Event) -> Option<(Trouble, Option<String>)> {
    let (reason, message) = (event.reason.as_str(), event.message.as_str());
    let plain = |trouble| Some((trouble, None));
    match reason {
        "LeaderElection" if message.ends_with("stopped leading") => return plain(Trouble::Leadership),
        "NodeNotReady" | "Rebooted" => return plain(Trouble::NodeDown),
        "NodeHasDiskPressure" | "NodeHasInsufficientMemory" | "NodeHasInsufficientPID" => {
            return plain(Trouble::Pressure);
        }
        "TaintManagerEviction" if message.starts_with("Marking") => return plain(Trouble::Eviction),
        "BackOff" if message.contains("pulling image") => return plain(Trouble::Pull),
        "Killing" if message.contains("will be restarted") => return plain(Trouble::Crash),
        "NeedsReinstall" => return plain(Trouble::Reinstall),
        _ if event.is_node_deletion() => return plain(Trouble::NodeDeleted),
        // The oldest listings have no types.
        _ if event.severity.is_empty() && has_any(reason, &["ailed", "BackOff", "nhealthy"]) => {}
        _ if !event.is_warning() => return None,
        _ => {}
    }
    if let Some(object) = missing_object(message, &event.namespace) {
        return Some((Trouble::MissingObject, Some(object.to_string())));
    }
    let trouble = match reason {
        "Unhealthy" | "ProbeError" if has_any(message, &TIME_OUTS) => {
            return Some((Trouble::Probe, Some(TIMED_OUT.into())));
        }
        "Unhealthy" | "ProbeError" if message.starts_with("Readiness") && message.contains("refused") => {
            Trouble::Refusal
        }
        "Unhealthy" | "ProbeError" => Trouble::Probe,
        "Failed" | "InspectFailed" | "ErrImageNeverPull" if has_any(message, &["mage", "Pull"]) => {
            return Some((
                Trouble::Pull,
                PullFailure::of(message).map(|failure| failure.told()[0].to_owned()),
            ));
        }
        "BackOff" | "OOMKilling" | "OOMKilled" => Trouble::Crash,
        "FailedScheduling" => return Some((Trouble::Scheduling, Some(shape(event)))),
        "FailedMount" | "FailedAttachVolume" | "FailedMapVolume" | "ProvisioningFailed" | "FailedBinding" => {
            Trouble::Mount
        }
        "FailedCreatePodSandBox" | "NetworkNotReady" => Trouble::Network,
        "EvictionThresholdMet" | "SystemOOM" | "FreeDiskSpaceFailed" | "ImageGCFailed" => Trouble::Pressure,
        "Evicted" => Trouble::Eviction,
        _ if event.kind == "Machine" => {
            return Some((Trouble::Machine, Some(format!("{reason} {}", shape(event)))));
        }
        "FailedCreate" => return Some((Trouble::Creation, Some(shape(event)))),
        _ if event.kind == CSV => Trouble::Operator,
        _ if reason == "AppliedWithWarnings" || message.contains("deprecated") => Trouble::Notice,
        _ => return Some((Trouble::Other, Some(format!("{reason} {}", shape(event))))),
    };
    plain(trouble)
}

const TIMED_OUT: &str = "timed out";

/// The message without the words that differ among objects in the same trouble.
fn shape(event: &Event) -> String {
    let is_general =
        |word: &&str| !word.contains(|c: char| c.is_ascii_digit() || c == '"') && *word != event.name;
    event.message.split(' ').filter(is_general).take(24).collect()
}

pub(super) fn relief(event: &Event) -> Option<Relief> {
    let (reason, message) = (event.reason.as_str(), event.message.as_str());
    Some(match reason {
        _ if event.is_warning() => return None,
        "Scheduled" => Relief::Scheduled,
        "Pulled" => Relief::Pulled,
        "Started" if event.kind == "Pod" => Relief::Started,
        "Killing" if message.starts_with("Stopping") => Relief::Stopped,
        "LeaderElection" if message.ends_with("became leader") => Relief::Leading,
        "NodeReady" => Relief::NodeReady,
        "NodeHasNoDiskPressure" | "NodeHasSufficientMemory" | "NodeHasSufficientPID" => Relief::Eased,
        "InstallSucceeded" if message.starts_with("waiting") => return None,
        "Create" | "Created" | "Update" | "Updated" if event.kind == "Machine" => Relief::Succeeded,
        _ if has_any(reason, &["Succe", "Completed", "Ensured", "Synced", "Allocated", "Issued"])
            && !reason.contains("Delete") =>
        {
            Relief::Succeeded
        }
        _ => return None,
    })
}

impl Trouble {
    /// Whether it may bring `effect` upon its object, that object's owners, or a Node's pods.
    pub(super) fn leads_to(self, effect: Self) -> bool {
        use Trouble::*;
        self < effect
            && match (self, effect) {
                (_, Reinstall) => self == Operator,
                (_, Operator) => true,
                (NodeDown, _) => !matches!(effect, Pull | MissingObject | Scheduling | Notice),
                (Pressure, Eviction | Probe | Crash) | (Leadership | Probe | Crash, Crash | Refusal) => true,
                _ => false,
            }
    }

    /// Whether one cause may bring it upon objects that have nothing else in common.
    pub(super) fn spreads(self) -> bool {
        use Trouble::*;
        matches!(self, NodeDown | NodeDeleted | Pressure | Eviction | Network | Notice)
    }

    /// Any of these on the same object, later on, ends it.
    pub(super) fn reliefs(self) -> &'static [Relief] {
        use Trouble::*;
        match self {
            NodeDown | NodeDeleted => &[Relief::NodeReady],
            Pressure => &[Relief::Eased],
            Scheduling => &[Relief::Scheduled, Relief::Pulled, Relief::Started],
            Pull => &[Relief::Pulled],
            MissingObject => &[Relief::Started, Relief::Succeeded],
            Mount | Network => &[Relief::Pulled, Relief::Started, Relief::Succeeded],
            Leadership => &[Relief::Leading],
            Probe | Refusal | Crash => &[Relief::Started, Relief::Leading],
            Eviction => &[],
            Creation | Operator | Reinstall | Machine | Notice | Other => {
                &[Relief::Succeeded, Relief::Started]
            }
        }
    }

    /// As a step in a chain of effects. Those without one go without saying.
    pub(super) fn step(self) -> Option<&'static str> {
        use Trouble::*;
        Some(match self {
            NodeDeleted => "Node deleted",
            Pressure => "pressure",
            Eviction => "evictions",
            Mount => "volumes not mounted",
            Network => "no pod network",
            Leadership => "lost leadership",
            Probe => "failing probes",
            Crash => "restart",
            Operator => "CSV unhealthy",
            Reinstall => "reinstall",
            _ => return None,
        })
    }
}

/// A headline and the likely cause, for an incident that begins with `event`.
pub(super) fn told(trouble: Trouble, key: Option<&str>, event: &Event) -> (String, String) {
    let quoting = |headline: &str| (headline.to_owned(), event.message.clone());
    let (headline, cause) = match trouble {
        Trouble::NodeDown => {
            ("Node not ready", "The machine restarted or lost its network, or its kubelet stopped.")
        }
        Trouble::NodeDeleted => (
            "Node deleted by the cloud controller",
            "The cloud denied its VM. If the VM lives, it is in another account or region than the controller asks.",
        ),
        Trouble::Pressure => ("Node under pressure", "The node ran short of memory, disk or processes."),
        Trouble::Leadership => (
            "Lost leadership",
            "The leader did not renew its Lease in time, and so exited: the API server was slow, or the pod starved.",
        ),
        Trouble::Probe if key == Some(TIMED_OUT) => (
            "Probe time-outs",
            "The containers were slow to answer. A busy node or a tight CPU limit does that.",
        ),
        Trouble::Crash => {
            ("Container restarts", "The container keeps exiting. `kubectl logs --previous` shows why.")
        }
        Trouble::Refusal => {
            ("Not ready", "Nothing listened for the readiness probe: the container was starting, or down.")
        }
        Trouble::Pull => match PullFailure::of(&event.message) {
            Some(failure) => (failure.told()[0], failure.told()[1]),
            None => return quoting("Image pulls failed"),
        },
        Trouble::MissingObject => {
            let object = missing_object(&event.message, "")
                .map(|it| format!("{} {}", it.kind, it.name))
                .unwrap_or_default();
            return (format!("Missing {object}"), format!("The {object} did not exist when it was needed."));
        }
        Trouble::Probe => return quoting("Failing probes"),
        Trouble::Eviction => return quoting("Evictions"),
        Trouble::Creation => return quoting("Pods cannot be created"),
        Trouble::Scheduling => return quoting("Pods cannot be scheduled"),
        Trouble::Mount => return quoting("Volumes are not ready"),
        Trouble::Network => return quoting("No pod network"),
        Trouble::Operator | Trouble::Reinstall => return quoting("CSV unhealthy"),
        Trouble::Notice => return quoting("API warnings"),
        Trouble::Machine | Trouble::Other if !event.message.contains(' ') => {
            return (event.reason.clone(), format!("Not known: the event says only \"{}\".", event.message));
        }
        Trouble::Machine | Trouble::Other => return quoting(&event.reason),
    };
    (headline.to_owned(), cause.to_owned())
}
