//! Why a pod has no Node, and which Node or Machine it would have had.

use std::collections::{BTreeMap, HashMap};

use boatswain_api::{HostPhase, ObjectRef, Reason, machines::names::OS_LABEL};
use boatswain_manifests::json::Lookup;
use boatswain_nodes::{is_cordoned, is_ready};
use k8s_openapi::api::core::v1::Node;
use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};
use serde_json::{Value, json};

use super::{condition, control_plane, kubectl, lacking, look_at, pairs, pods::Case, selector, told};
use crate::{
    causes::{Link, Suspect},
    index::{Index, beside},
    phrases::{has_any, missing_object},
};

/// Any one of them would do, so a few stand for all.
const MAX_SUSPECTS: usize = 5;
const REQUIRED_TERMS: &str =
    "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";
const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
/// A worker has these without anyone's asking.
const USUAL_LABELS: [(&str, &str); 3] = [
    ("kubernetes.io/os", "linux"),
    ("node-role.kubernetes.io/worker", ""),
    ("beta.kubernetes.io/os", "linux"),
];
const NODE_FAULTS: &[Reason] = &[Reason::NodeNotReady, Reason::NodePressure, Reason::NodeUninitialized];

const RESOURCES: [&str; 2] = ["cpu", "memory"];

/// An amount of each of those.
type Size = [f64; 2];

pub(super) struct Scheduling<'a> {
    /// The Nodes that take no pods now.
    closed: Vec<&'a Node>,
    /// The Machines and Hosts that have no Node yet, each with what it is known to become.
    newcomers: Vec<(ObjectRef, Option<&'a Value>)>,
    /// A newcomer is taken to be no larger than the Nodes that there are.
    largest: Size,
    /// By workload and message.
    known: HashMap<(ObjectRef, String), Vec<Suspect>>,
}

impl<'a> Scheduling<'a> {
    pub(super) fn of(index: &Index<'a>) -> Self {
        let is_tainted = |node: &Node| {
            node.spec
                .iter()
                .flat_map(|spec| spec.taints.iter().flatten())
                .any(|it| it.key.starts_with("node."))
        };
        let closed = index
            .snapshot
            .nodes
            .objects
            .iter()
            .filter(|node| !is_ready(node) || is_cordoned(node) || is_tainted(node));
        let machines = index
            .all("Machine")
            .filter(|(_, machine)| !machine.has("/status/nodeRef") && !super::is_deleted(machine));
        let hosts = index.snapshot.hosts.objects.iter().filter(|host| {
            !host.is_for_machine()
                && host
                    .status
                    .as_ref()
                    .is_none_or(|it| it.node_uid.is_none() && it.phase != Some(HostPhase::Joined))
        });
        let newcomers = machines
            .map(|(name, machine)| (name.clone(), Some(machine)))
            .chain(hosts.map(|host| (ObjectRef::of(host), None)));
        let sizes = index.snapshot.nodes.objects.iter().map(room);
        let largest = sizes.reduce(|[a, b], [c, d]| [a.max(c), b.max(d)]);
        Self {
            closed: closed.collect(),
            newcomers: newcomers.collect(),
            largest: largest.unwrap_or([f64::INFINITY; 2]),
            known: HashMap::new(),
        }
    }

    pub(super) fn link(&mut self, case: &Case<'_>) -> Link {
        let Some(refusal) = condition(case.detail, "PodScheduled", "False") else {
            let scheduler = case.detail.text("/spec/schedulerName");
            let remedy = format!(
                "Check that this scheduler runs, or correct schedulerName: `{}`.",
                kubectl("edit", &case.family)
            );
            let leases = control_plane::leases(case.index, "kube-scheduler")
                .filter(|_| scheduler == "default-scheduler");
            return case
                .shared(
                    Reason::SchedulerSilent,
                    format!("The scheduler {scheduler} has not looked at it"),
                    remedy,
                )
                .like(scheduler)
                .suspecting(leases)
                .under_way_if(case.index.is_recent(case.detail.text("/metadata/creationTimestamp")));
        };
        let whole = told(refusal);
        let cause = [" preemption:", " no new claims"]
            .into_iter()
            .fold(whole, |cause, end| cause.split(end).next().unwrap_or(cause));
        if let Some(missing) = missing_object(cause, case.namespace()) {
            return lacking(case.name, missing).with_evidence([format!("Scheduler: {cause}")]);
        }
        let is_gated = refusal.text("/reason") == "SchedulingGated";
        let claims = case.pod.claims.iter().map(|claim| beside(case.name, "PersistentVolumeClaim", claim));
        let key = (case.family.clone(), cause.to_owned());
        let suspects = self.known.get(&key).cloned().unwrap_or_else(|| self.suspects(case.detail, cause));
        self.known.insert(key, suspects.clone());
        case.shared(Reason::Unschedulable, format!("It is Pending: {cause}"), remedy(case, cause))
            .suspecting(claims.filter(|_| has_any(cause, &["PersistentVolumeClaim", "persistent volume"])))
            .with_suspects(suspects)
            .harmless_if(is_gated)
    }

    fn suspects(&self, pod: &Value, cause: &str) -> Vec<Suspect> {
        let (needs, placements) = (requests(pod), placements(pod));
        let selects = |labels: &BTreeMap<String, String>| placements.iter().any(|it| it.matches(labels));
        let fitting = |wanted: &dyn Fn(&Node) -> bool| {
            let fits = |node: &Node| selects(node.labels()) && is_within(needs, room(node));
            Vec::from_iter(
                self.closed
                    .iter()
                    .filter(|node| wanted(node) && fits(node))
                    .take(MAX_SUSPECTS)
                    .map(|node| ObjectRef::of(*node)),
            )
        };
        let tainted = fitting(&|node| {
            has_any(cause, &["taint", "not ready"]) && (!is_ready(node) || !is_cordoned(node))
        });
        let cordoned = fitting(&|node| cause.contains("were unschedulable") && is_cordoned(node));
        let would_fit = |(_, machine): &&(ObjectRef, Option<&Value>)| selects(&expected_labels(*machine));
        let lacks_nodes = has_any(
            cause,
            &["no nodes available", "didn't match", "Insufficient", "Too many pods", "taint", "free ports"],
        );
        let newcomers = self
            .newcomers
            .iter()
            .filter(|_| lacks_nodes && is_within(needs, self.largest))
            .filter(would_fit)
            .take(MAX_SUSPECTS);
        [
            Suspect::all(tainted, NODE_FAULTS),
            Suspect::all(cordoned, &[Reason::NodeCordoned]),
            Suspect::all(newcomers.map(|(name, _)| name.clone()), &[]),
        ]
        .concat()
    }
}

fn amount(quantity: &str) -> Option<f64> {
    let number = quantity.trim_end_matches(char::is_alphabetic);
    let unit = quantity.get(number.len()..)?;
    let power = "kMGTPE"
        .find(|prefix: char| unit.starts_with([prefix, prefix.to_ascii_uppercase()]))
        .and_then(|at| i32::try_from(at + 1).ok());
    let base: f64 = if unit.ends_with('i') { 1024.0 } else { 1000.0 };
    Some(number.parse::<f64>().ok()? * base.powi(if unit == "m" { -1 } else { power.unwrap_or(0) }))
}

fn requests(pod: &Value) -> Size {
    let each = |resource| {
        pod.items("/spec/containers")
            .iter()
            .filter_map(move |it| amount(it.pointer("/resources/requests")?.get(resource)?.as_str()?))
    };
    RESOURCES.map(|resource| each(resource).sum())
}

fn room(node: &Node) -> Size {
    let known = |resource: &str| amount(&node.status.as_ref()?.allocatable.as_ref()?.get(resource)?.0);
    RESOURCES.map(|resource| known(resource).unwrap_or(f64::INFINITY))
}

fn is_within(needs: Size, room: Size) -> bool {
    needs.iter().zip(room).all(|(need, room)| *need <= room)
}

/// The Nodes that a pod may run on: any one of these selectors will do.
fn placements(pod: &Value) -> Vec<Selector> {
    let placement = |term: &Value| {
        // The one field that can be matched is the Node's name.
        let fields = term.items("/matchFields").iter().map(|field| {
            json!({ "key": HOSTNAME_LABEL, "operator": field.get("operator"), "values": field.get("values") })
        });
        let expressions = Vec::from_iter(term.items("/matchExpressions").iter().cloned().chain(fields));
        selector(pairs(pod, "/spec/nodeSelector"), &expressions)
    };
    match pod.items(REQUIRED_TERMS) {
        [] => vec![placement(&Value::Null)],
        terms => terms.iter().map(placement).collect(),
    }
}

/// The labels that a Node on its way is likely to have.
fn expected_labels(machine: Option<&Value>) -> BTreeMap<String, String> {
    let is_windows = machine.is_some_and(|machine| machine.label(OS_LABEL) == Some("Windows"));
    let own = machine.into_iter().flat_map(|machine| pairs(machine, "/spec/metadata/labels"));
    let owned = |(key, value): (&str, &str)| {
        (key.to_owned(), if is_windows && value == "linux" { "windows" } else { value }.to_owned())
    };
    USUAL_LABELS.into_iter().chain(own).map(owned).collect()
}

fn remedy(case: &Case<'_>, cause: &str) -> String {
    let edit = kubectl("edit", &case.family);
    // The control plane's taint is in nearly every such message, and is meant to be there.
    let cause =
        Vec::from_iter(cause.split(", ").filter(|clause| !clause.contains("node-role.kubernetes.io/")))
            .join(", ");
    let remedies = [
        ("no nodes available", "Add a Node.".to_owned()),
        (
            "Insufficient",
            format!(
                "Add a Node, or ask for less: `{} --requests=RESOURCE=AMOUNT`.",
                kubectl("set resources", &case.family)
            ),
        ),
        ("Too many pods", "Add a Node, or raise the kubelets' maxPods.".to_owned()),
        ("free ports", format!("Add a Node, or give up the hostPort: `{edit}`.")),
        (
            "volume node affinity",
            "Add a Node in its volume's zone, or bring back the one that has its volume.".to_owned(),
        ),
        (
            "topology spread",
            format!("Add a Node where the spread lacks one, or relax the constraint: `{edit}`."),
        ),
        ("anti-affinity", format!("Add a Node, or relax the rule: `{edit}`.")),
        (
            "affinity/selector",
            format!(
                "Label a Node to match, with `kubectl label node NAME KEY=VALUE`, or correct the selector: `{edit}`."
            ),
        ),
        (
            "taint",
            format!(
                "Add a Node without that taint. If the pod belongs on the tainted ones, tolerate it: `{edit}`."
            ),
        ),
        (
            "scheduling gates",
            format!("Whoever set spec.schedulingGates must remove them: `{}`.", kubectl("edit", case.name)),
        ),
    ];
    remedies
        .into_iter()
        .find(|(sign, _)| cause.contains(sign))
        .map_or_else(|| look_at(case.name), |(_, remedy)| remedy)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_needs_its_node_selector_and_any_one_of_its_terms() {
        let term = |key: &str, operator: &str, value: &str| json!({ "key": key, "operator": operator, "values": [value] });
        let terms = json!([
            { "matchExpressions": [term("zone", "In", "a"), term("cores", "Gt", "4")] },
            { "matchFields": [term("metadata.name", "In", "chosen")] },
        ]);
        let affinity =
            json!({ "requiredDuringSchedulingIgnoredDuringExecution": { "nodeSelectorTerms": terms } });
        let pod = json!({ "spec": { "nodeSelector": { "disk": "ssd" }, "affinity": { "nodeAffinity": affinity } } });
        for (labels, fits) in [
            (json!({ "disk": "ssd", "zone": "a" }), true),
            (json!({ "disk": "ssd", HOSTNAME_LABEL: "chosen" }), true),
            (json!({ "disk": "ssd", "zone": "b", HOSTNAME_LABEL: "other" }), false),
            (json!({ "zone": "a" }), false),
        ] {
            let labels = serde_json::from_value(labels).unwrap();
            assert_eq!(placements(&pod).iter().any(|it| it.matches(&labels)), fits, "{labels:?}");
        }
    }

    #[test]
    fn quantities_have_their_units() {
        assert_eq!(
            ["250m", "2", "1Ki", "3M", "1e3", "lots"].map(amount),
            [Some(0.25), Some(2.0), Some(1024.0), Some(3e6), Some(1e3), None]
        );
    }
}
