//! Nodes that take no pods, and Nodes that a cloud's controller has deleted while they lived.

use std::collections::{BTreeMap, HashSet};

use boatswain_api::{
    NodeRecord, ObjectRef, Reason,
    machines::{MachinePhase, names::INSTANCE_STATE_ANNOTATION},
    names::UNINITIALIZED_TAINT,
};
use boatswain_nodes::{is_cordoned, is_ready};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Node;

use super::{sentence, word};
use crate::{
    causes::Link,
    index::Index,
    logs::NODE_DELETIONS,
    phrases::{between, has_any, mentions},
};

const INITIALISATION: SignedDuration = SignedDuration::from_mins(5);
/// A cloud takes longer to give a deleted Node's name to another VM.
const RETURN: SignedDuration = SignedDuration::from_mins(10);
/// Each with the start of its pods' names, and its container.
const CLOUD_CONTROLLERS: [(&str, &str, &str); 5] = [
    ("openshift-kube-controller-manager", "kube-controller-manager", "kube-controller-manager"),
    ("openshift-cloud-controller-manager", "", "cloud-controller-manager"),
    ("kube-system", "kube-controller-manager", ""),
    ("kube-system", "aws-cloud-controller-manager", ""),
    ("kube-system", "cloud-controller-manager", ""),
];

pub(super) fn links(index: &Index<'_>) -> Vec<Link> {
    let closed = index.snapshot.nodes.objects.iter().flat_map(|node| closures(index, node));
    closed
        .chain(deletions(index).into_iter().map(|(name, deletion)| deleted(index, name, deletion)))
        .collect()
}

fn closures(index: &Index<'_>, node: &Node) -> Vec<Link> {
    let (name, mut links) = (ObjectRef::of(node), Vec::new());
    let conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    for adverse in conditions.filter(|it| it.status == "True" && is_ready(node)) {
        let remedy = match adverse.type_.as_str() {
            "MemoryPressure" => "Move pods away, or give them memory limits",
            "DiskPressure" => "Free its disk, as with `crictl rmi --prune` there, or enlarge it",
            "PIDPressure" => "Find the pod that starts so many processes, and set the kubelet's podPidsLimit",
            _ => continue,
        };
        let message = sentence(format!(
            "It has {}, so it evicts pods and takes few: {}",
            adverse.type_,
            adverse.message.as_deref().unwrap_or_default()
        ));
        links.push(Link::new(
            &name,
            Reason::NodePressure,
            message,
            format!("{remedy}. {}", super::look_at(&name)),
        ));
    }
    if is_cordoned(node) {
        let remedy = format!("When its maintenance is over, run `kubectl uncordon {}`.", word(&name.name));
        links.push(
            Link::new(&name, Reason::NodeCordoned, "It is cordoned, and takes no pods.", remedy)
                .harmless_if(true),
        );
    }
    if node
        .spec
        .iter()
        .flat_map(|spec| spec.taints.iter().flatten())
        .any(|taint| taint.key == UNINITIALIZED_TAINT)
    {
        let is_new = node
            .metadata
            .creation_timestamp
            .as_ref()
            .is_some_and(|made| index.snapshot.now.duration_since(made.0) < INITIALISATION);
        let is_explained = NodeRecord::of(node).is_ok_and(|record| !record.blockers.is_empty());
        let remedy = "Check that a cloud controller runs, and that its account has this Node's VM.";
        let link = Link::new(
            &name,
            Reason::NodeUninitialized,
            "No cloud controller has initialised it, so it takes no pods.",
            remedy,
        );
        let link = link.suspecting_of(
            [name.clone()],
            &[Reason::NodeUnseen, Reason::NodeAddressForeign, Reason::InstanceStopped],
        );
        links.push(link.like("").harmless_if(is_new || is_explained));
    }
    links
}

#[derive(Default)]
struct Deletion {
    times: u64,
    /// The latest, if an event tells.
    time: Option<Timestamp>,
    evidence: Vec<String>,
}

/// By the Node's name. boatswain's own deletions rest on proof, and have another reason.
fn deletions<'a>(index: &Index<'a>) -> BTreeMap<&'a str, Deletion> {
    let (mut found, mut seen) = (BTreeMap::<&str, Deletion>::new(), HashSet::new());
    for event in index
        .snapshot
        .events
        .iter()
        .filter(|event| event.is_node_deletion() && !event.source.starts_with("boatswain"))
    {
        let deletion = found.entry(&event.name).or_default();
        // The count of one event is that of the attempts on one Node.
        deletion.times +=
            u64::from(seen.insert((&event.name, &event.uid, event.time.filter(|_| event.uid.is_empty()))));
        (deletion.time, deletion.evidence) = (event.time, vec![event.quoted()]);
    }
    // Events last for hours, and logs longer. Reading them costs a live cluster something.
    let is_sought = index.snapshot.is_dump
        || index.target.is_some_and(|target| target.kind == "Node" && index.lacks(target));
    let logs =
        CLOUD_CONTROLLERS.into_iter().filter(|_| is_sought).flat_map(|(namespace, prefix, container)| {
            index.logs_of(index.pods_in(namespace, prefix), container)
        });
    for line in logs.flat_map(|log| &log.lines).filter(|line| has_any(&line.text, &NODE_DELETIONS)) {
        let named = between(&line.text, "eleting node ", " because")
            .or_else(|| between(&line.text, "eleting Node ", " because"));
        let Some(name) = named.filter(|name| !name.contains(' ')).or_else(|| line.text.rsplit(' ').next())
        else {
            continue;
        };
        let deletion = found.entry(name.trim_matches(['"', '.'])).or_default();
        if deletion.time.is_none() {
            deletion.times = deletion.times.max(line.count as u64);
        }
        deletion.evidence.push(line.quoted());
    }
    found
}

fn sign_of_life(index: &Index<'_>, name: &str, deletion: &Deletion) -> Option<String> {
    let is_soon_after = |time: Timestamp| {
        deletion.time.is_some_and(|deleted| time >= deleted && time.duration_since(deleted) < RETURN)
    };
    let events = index.events(&ObjectRef::cluster("Node", name), "");
    let spoke = events
        .iter()
        .find(|event| event.source.starts_with("kubelet") && event.time.is_some_and(is_soon_after));
    let returned = index
        .nodes
        .get(name)
        .and_then(|node| node.metadata.creation_timestamp.as_ref())
        .is_some_and(|made| is_soon_after(made.0));
    let mut lines = index.snapshot.logs.loose.iter().flat_map(|(_, log)| &log.lines);
    let complaint = lines.find(|line| {
        line.text.contains("node status") && line.text.contains("not found") && mentions(&line.text, name)
    });
    let runs = index.machines_of(name).find(|machine| {
        let state = machine.metadata.annotations.as_ref().and_then(|all| all.get(INSTANCE_STATE_ANNOTATION));
        machine.phase() == Some(MachinePhase::Running)
            && state.is_some_and(|state| state.eq_ignore_ascii_case("running"))
    });
    (deletion.times > 1)
        .then(|| format!("It was deleted {} times, so its kubelet keeps registering it.", deletion.times))
        .or_else(|| spoke.map(|event| format!("Its kubelet spoke afterwards. {}", event.quoted())))
        .or_else(|| returned.then(|| "Its kubelet registered it again.".to_owned()))
        .or_else(|| complaint.map(|line| format!("Its kubelet still runs. {}", line.quoted())))
        .or_else(|| runs.map(|machine| format!("{} says that its VM runs.", ObjectRef::of(machine))))
}

/// Without a sign of life, this is how a Node goes whenever its VM has gone.
fn deleted(index: &Index<'_>, name: &str, deletion: Deletion) -> Link {
    let node = ObjectRef::cluster("Node", name);
    let mut events = index.events(&node, "").into_iter().filter(|_| !index.lacks(&node));
    if let Some(failure) = events.find(|event| event.reason == "DeletingNodeFailed") {
        let message = sentence(format!(
            "Its VM is gone, and the cloud controller cannot delete it: {}",
            failure.message
        ));
        return Link::new(
            &node,
            Reason::InstanceGone,
            message,
            format!("Remove that cause, or run `{}`.", super::kubectl("delete", &node)),
        );
    }
    let life = sign_of_life(index, name, &deletion);
    let verdict = match life {
        Some(_) => "The machine lives, so it is most likely in another account or region",
        None => "Nothing shows whether that VM is gone, or is in another account or region",
    };
    let message =
        format!("The cloud controller deleted it, because its own account has no such VM. {verdict}.");
    let remedy = "Give the cloud controller `--controllers=*,-cloud-node-lifecycle`, and restart the kubelet. \
                  `boatswain install --components nodes`, with a CloudAccount for each account, takes that work over.";
    let link = Link::new(&ObjectRef::cluster("Node", name), Reason::NodeDeleted, message, remedy)
        .like(verdict)
        .harmless_if(life.is_none());
    link.with_evidence(deletion.evidence.into_iter().chain(life))
}
