//! OpenShift's version, its cluster operators and its pools of Nodes.

use boatswain_api::{
    ObjectRef, Reason,
    releases::names::{UPSTREAM, UPSTREAM_NAMESPACE},
};
use boatswain_manifests::json::Lookup;
use boatswain_nodes::{is_ready, ready_condition};
use jiff::SignedDuration;
use k8s_openapi::api::core::v1::Node;
use kube::{ResourceExt, core::SelectorExt};
use serde_json::Value;

use super::{condition, kubectl, look_at, pairs, selector, sentence, services::budgets_on, told};
use crate::{
    causes::Link,
    index::Index,
    ours,
    phrases::{between, mentions, words},
};

pub(super) const REPLACE_OPERATOR: &str = "Each release brings its own operator, and this one cannot start another. Run a release \
    whose operator works: `oc adm upgrade --to-image=IMAGE --allow-explicit-upgrade --allow-upgrade-with-warnings`, and \
    `oc -n openshift-cluster-version set image deployment/cluster-version-operator '*=IMAGE'`.";
const PROGRESS: SignedDuration = SignedDuration::from_mins(30);
const DRAIN: SignedDuration = SignedDuration::from_mins(10);
const REBOOT: SignedDuration = SignedDuration::from_mins(15);
const NODE_STATE: &str = "machineconfiguration.openshift.io/state";
const NODE_CAUSE: &str = "machineconfiguration.openshift.io/reason";

pub(super) fn version_operator() -> ObjectRef {
    ObjectRef::namespaced("Deployment", UPSTREAM_NAMESPACE, UPSTREAM)
}

pub(super) fn links(index: &Index<'_>) -> Vec<Link> {
    let versions = index.all("ClusterVersion").filter(|_| !ours::runs_releases(index.snapshot));
    let versions = versions.filter_map(|(name, it)| version(index, name, it));
    let operators = index.all("ClusterOperator").map(|(name, it)| operator(index, name, it));
    let pools = index.all("MachineConfigPool").filter_map(|(name, it)| pool(index, name, it));
    versions.chain(operators).chain(pools).chain(degraded_nodes(index)).collect()
}

fn version(index: &Index<'_>, name: &ObjectRef, version: &Value) -> Option<Link> {
    if let Some(refusal) = condition(version, "ReleaseAccepted", "False") {
        let reason = match refusal.text("/reason") {
            "RetrievePayload" if told(refusal).contains("verif") => Reason::PayloadUnverified,
            "RetrievePayload" => Reason::PayloadUnavailable,
            "PreconditionChecks" => Reason::PreconditionFailed,
            _ => Reason::PayloadInvalid,
        };
        let link = Link::new(
            name,
            reason,
            sentence(told(refusal)),
            "Remove that cause, or withdraw the update: `oc adm upgrade --clear`.",
        );
        let downloads =
            index.pods_in(UPSTREAM_NAMESPACE, "version-").into_iter().filter(|(_, pod)| !pod.is_over);
        return Some(link.suspecting(downloads.map(|(pod, _)| pod.clone())));
    }
    let failing = condition(version, "Failing", "True").or(condition(version, "Failing", "Unknown"));
    let Some(state) = failing.or(condition(version, "Progressing", "True")) else {
        let link = Link::new(
            name,
            Reason::StatusOutdated,
            "Nothing keeps the release in place, or answers a change.",
            look_at(name),
        );
        return Some(link.suspecting([version_operator()]).under_way_if(true));
    };
    let cause = told(state);
    let operators =
        index.all("ClusterOperator").map(|(name, _)| name).filter(|operator| mentions(cause, &operator.name));
    let workloads = [("Deployment", "deployment "), ("DaemonSet", "daemonset ")].into_iter().filter_map(
        |(kind, start)| {
            let (namespace, name) = between(cause, start, " ")?.trim_matches(['"', ':']).split_once('/')?;
            Some(ObjectRef::namespaced(kind, namespace, name))
        },
    );
    let link = Link::new(
        name,
        Reason::RolloutIncomplete,
        sentence(cause),
        "See `oc adm upgrade`, and `oc get clusteroperators`.",
    );
    Some(
        link.suspecting(operators.cloned().chain(workloads).chain([version_operator()]))
            .under_way_if(failing.is_none()),
    )
}

fn operator(index: &Index<'_>, name: &ObjectRef, operator: &Value) -> Link {
    let adverse = [
        ("Available", "False", "is not available"),
        ("Available", "Unknown", "may not be available"),
        ("Degraded", "True", "is degraded"),
        ("Progressing", "True", "is progressing"),
    ];
    let state = adverse
        .into_iter()
        .find_map(|(kind, status, words)| Some((kind, words, condition(operator, kind, status)?)));
    // The pools speak for the Nodes' updates, which take hours.
    let is_timely = |state: &Value| {
        name.name == "machine-config" || index.is_within(state.text("/lastTransitionTime"), PROGRESS)
    };
    let is_under_way = state.is_none_or(|(kind, _, state)| kind == "Progressing" && is_timely(state));
    let state = state.map(|(kind, words, state)| (kind, words, told(state)));
    let message = state
        .map_or("It has yet to report the release's version.".to_owned(), |(_, words, cause)| {
            sentence(format!("It {words}: {cause}"))
        });
    let related =
        operator.items("/status/relatedObjects").iter().filter(|it| it.text("/resource") == "namespaces");
    let mut namespaces = Vec::from_iter(related.map(|it| it.text("/name").to_owned()));
    namespaces.extend([format!("openshift-{}", name.name), format!("openshift-{}-operator", name.name)]);
    namespaces.sort_unstable();
    namespaces.dedup();
    let nodes = words(state.map_or("", |(.., cause)| cause)).filter(|word| index.nodes.contains_key(word));
    // Anyone may run a pod there. The control plane's belong to their Nodes.
    let is_its_own = |workload: &ObjectRef| {
        index.snapshot.pods.get(workload).is_none_or(|pod| {
            pod.owner.is_some() || state.is_some_and(|(.., cause)| mentions(cause, &workload.name))
        })
    };
    let pools = index
        .all("MachineConfigPool")
        .filter(|_| name.name == "machine-config")
        .map(|(pool, _)| pool.clone());
    Link::new(
        name,
        Reason::OperatorNotReady,
        message,
        format!("See `{}`, and its operator's log.", kubectl("describe", name)),
    )
    .suspecting(
        namespaces.iter().flat_map(|namespace| index.workloads_in(namespace)).filter(is_its_own).chain(pools),
    )
    .suspecting_of(nodes.map(|node| ObjectRef::cluster("Node", node)), &[Reason::NodeNotReady])
    .under_way_if(is_under_way)
    .harmless_if(state.is_none())
}

fn pool(index: &Index<'_>, name: &ObjectRef, pool: &Value) -> Option<Link> {
    let [all, updated] =
        ["/status/machineCount", "/status/updatedMachineCount"].map(|field| pool.number(field).unwrap_or(0));
    let degraded = ["RenderDegraded", "NodeDegraded", "Degraded"]
        .into_iter()
        .find_map(|kind| condition(pool, kind, "True"));
    let progress = format!("It has updated {updated} of {all} Nodes");
    if degraded.is_none() && updated >= all {
        return None;
    }
    if degraded.is_none() && pool.pointer("/spec/paused") == Some(&Value::Bool(true)) {
        let remedy =
            format!(r#"Run `{} --type=merge -p '{{"spec":{{"paused":false}}}}'`."#, kubectl("patch", name));
        return Some(Link::new(name, Reason::Paused, format!("{progress}, and is paused."), remedy));
    }
    let pooled = selector(
        pairs(pool, "/spec/nodeSelector/matchLabels"),
        pool.items("/spec/nodeSelector/matchExpressions"),
    );
    let members = index.snapshot.nodes.objects.iter().filter(|node| pooled.matches(node.labels()));
    let stuck = members.filter(|node| is_degraded(node) || !is_ready(node) || drains_slowly(index, node));
    let message = sentence(
        degraded.map_or(progress.clone(), |it| format!("{progress}, and is degraded: {}", told(it))),
    );
    let link = Link::new(name, Reason::RolloutIncomplete, message, look_at(name));
    Some(link.suspecting(stuck.map(ObjectRef::of)).under_way_if(degraded.is_none()))
}

fn is_degraded(node: &Node) -> bool {
    node.annotations()
        .get(NODE_STATE)
        .is_some_and(|state| ["Degraded", "Unreconcilable"].contains(&state.as_str()))
}

/// Whether it is down for its update, and has not been for long.
pub(crate) fn is_rebooting(index: &Index<'_>, node: &Node) -> bool {
    let since = ready_condition(node).and_then(|ready| ready.last_transition_time.as_ref());
    node.annotations().get(NODE_STATE).is_some_and(|state| state == "Working")
        && since.is_some_and(|since| index.snapshot.now.duration_since(since.0) < REBOOT)
}

fn drains_slowly(index: &Index<'_>, node: &Node) -> bool {
    let [wanted, done] = ["desiredDrain", "lastAppliedDrain"]
        .map(|key| node.annotations().get(&format!("machineconfiguration.openshift.io/{key}")));
    let mut taints = node
        .spec
        .iter()
        .flat_map(|spec| spec.taints.iter().flatten())
        .filter(|it| it.key.ends_with("/unschedulable"));
    wanted.is_some_and(|wanted| wanted.starts_with("drain") && Some(wanted) != done)
        && taints.any(|taint| {
            taint.time_added.as_ref().is_some_and(|added| index.snapshot.now.duration_since(added.0) > DRAIN)
        })
}

fn degraded_nodes(index: &Index<'_>) -> Vec<Link> {
    let link = |node: &Node| {
        let cause = node
            .annotations()
            .get(NODE_CAUSE)
            .filter(|_| is_degraded(node))
            .map_or("its drain does not end", String::as_str);
        let remedy = "Remove that cause. The logs of machine-config-controller, and of machine-config-daemon on the Node, say more.";
        let message = sentence(format!("Its configuration cannot be applied: {cause}"));
        let budgets = cause.contains("drain").then(|| budgets_on(index, &node.name_any()));
        Link::new(&ObjectRef::of(node), Reason::NodeConfigFailed, message, remedy)
            .suspecting_of(budgets.into_iter().flatten(), &[Reason::PodDisruptionBudget])
    };
    index
        .snapshot
        .nodes
        .objects
        .iter()
        .filter(|node| is_degraded(node) || drains_slowly(index, node))
        .map(link)
        .collect()
}
