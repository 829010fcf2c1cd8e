//! The rules for states that the sandbox cannot bring about, each on a few objects.

use serde_json::{Value, json};

use super::rig::{causes, object, offline};
use crate::objects::merged;

const NOW: &str = "2030-01-01T12:00:00Z";
const EARLIER: &str = "2030-01-01T11:00:00Z";

fn found(objects: &[Value]) -> Vec<String> {
    let clock = object("v1", "Namespace", "", "clock", json!({ "metadata": { "creationTimestamp": NOW } }));
    let items = Vec::from_iter(objects.iter().chain([&clock]));
    let ran = offline(
        &["why", "--from", "-", "-o", "json"],
        json!({ "apiVersion": "v1", "kind": "List", "items": items }).to_string(),
    );
    causes(&ran.json())
}

fn with_conditions(object: Value, conditions: &[(&str, &str, &str, &str)]) -> Value {
    let condition = |(kind, status, reason, message): &(&str, &str, &str, &str)| json!({ "type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": EARLIER });
    merged(object, json!({ "status": { "conditions": Vec::from_iter(conditions.iter().map(condition)) } }))
}

fn node(conditions: &[(&str, &str, &str, &str)]) -> Value {
    with_conditions(object("v1", "Node", "", "n", json!({})), conditions)
}

fn pod(name: &str, owner: &str, status: Value) -> Value {
    let metadata = json!({ "creationTimestamp": EARLIER, "labels": { "app": "a" }, "ownerReferences": [{ "kind": owner, "name": "w" }] });
    let status = json!({ "phase": "Running", "containerStatuses": [merged(json!({ "name": "c", "restartCount": 5 }), status)] });
    object(
        "v1",
        "Pod",
        "a",
        name,
        json!({ "metadata": metadata, "spec": { "nodeName": "n" }, "status": status }),
    )
}

fn crashing(reason: &str) -> Value {
    json!({ "state": { "waiting": { "reason": "CrashLoopBackOff" } }, "lastState": { "terminated": { "exitCode": 137, "reason": reason } } })
}

fn machine(fields: Value) -> Value {
    let usual =
        json!({ "metadata": { "creationTimestamp": EARLIER }, "spec": { "providerSpec": { "value": {} } } });
    object("machine.openshift.io/v1beta1", "Machine", "m", "m", merged(usual, fields))
}

fn warning(kind: &str, namespace: &str, name: &str, reason: &str, message: &str) -> Value {
    let about = json!({ "kind": kind, "namespace": namespace, "name": name });
    object(
        "v1",
        "Event",
        namespace,
        "e",
        json!({ "involvedObject": about, "type": "Warning", "reason": reason, "message": message, "lastTimestamp": NOW }),
    )
}

#[test]
fn pods_and_nodes() {
    assert_eq!(
        found(&[pod("p", "DaemonSet", crashing("OOMKilled")), pod("q", "DaemonSet", crashing("OOMKilled"))]),
        ["OutOfMemory Pod/a/p"]
    );
    assert_eq!(
        found(&[node(&[("Ready", "True", "", ""), ("DiskPressure", "True", "", "full")])]),
        ["NodePressure Node/n"]
    );
    let unnetworked = node(&[(
        "Ready",
        "False",
        "KubeletNotReady",
        "container runtime network not ready: cni plugin not initialized",
    )]);
    let waiting =
        pod("waiting", "StatefulSet", json!({ "state": { "waiting": { "reason": "ContainerCreating" } } }));
    assert_eq!(
        found(&[unnetworked, pod("agent", "DaemonSet", crashing("Error")), waiting.clone()]),
        ["CrashLooping Pod/a/agent"]
    );
    assert_eq!(
        found(&[waiting, warning("Pod", "a", "waiting", "FailedCreatePodSandBox", "no address is left")]),
        ["SandboxFailed Pod/a/waiting"]
    );

    let lease = json!({ "spec": { "holderIdentity": "one", "leaseDurationSeconds": 15, "renewTime": "2030-01-01T11:00:00.000000Z" } });
    let unseen = object("v1", "Pod", "a", "p", json!({ "spec": { "schedulerName": "default-scheduler" } }));
    let lease = object("coordination.k8s.io/v1", "Lease", "kube-system", "kube-scheduler", lease);
    assert_eq!(found(&[lease, unseen]), ["ControlPlaneDown Lease/kube-system/kube-scheduler"]);
}

#[test]
fn what_failed_long_ago_and_was_done_anew_is_no_cause() {
    let failed = merged(
        pod("p", "Job", json!({ "state": { "terminated": { "exitCode": 1 } } })),
        json!({ "status": { "phase": "Failed" } }),
    );
    let job = |name, made, outcome| {
        let metadata = json!({ "creationTimestamp": made, "ownerReferences": [{ "kind": "CronJob", "name": "nightly" }] });
        with_conditions(
            object("batch/v1", "Job", "a", name, json!({ "metadata": metadata })),
            &[(outcome, "True", "", "")],
        )
    };
    assert_eq!(found(&[failed.clone(), job("w", EARLIER, "Failed")]), ["PodFailed Pod/a/p"]);
    assert_eq!(found(&[failed, job("w", EARLIER, "Failed"), job("x", NOW, "Complete")]), [""; 0]);
}

#[test]
fn the_machine_api() {
    let missing = json!({ "status": { "phase": "Failed", "errorMessage": "Can't find created instance.", "nodeRef": { "kind": "Node", "name": "n" } } });
    assert_eq!(
        found(&[machine(missing), node(&[("Ready", "Unknown", "", "")])]),
        ["InstanceGone Machine/m/m"]
    );
    let refused =
        warning("Machine", "m", "m", "FailedCreate", "InsufficientInstanceCapacity: none in this zone");
    assert_eq!(
        found(&[machine(json!({ "status": { "phase": "Provisioning" } })), refused]),
        ["CloudCapacity Machine/m/m"]
    );
    assert_eq!(
        found(&[machine(
            json!({ "metadata": { "creationTimestamp": NOW }, "status": { "phase": "Provisioned" } })
        )]),
        [""; 0]
    );

    let deleted = machine(
        json!({ "metadata": { "deletionTimestamp": EARLIER }, "status": { "phase": "Deleting", "nodeRef": { "kind": "Node", "name": "n" } } }),
    );
    let hooks =
        json!({ "spec": { "lifecycleHooks": { "preDrain": [{ "name": "Backup", "owner": "saver" }] } } });
    assert_eq!(found(&[merged(deleted.clone(), hooks)]), ["HookPresent Machine/m/m"]);
    let drain = r#"error when evicting pods/"p" -n "a": global timeout reached"#;
    let budget = json!({ "spec": { "selector": { "matchLabels": { "app": "a" } } }, "status": { "disruptionsAllowed": 0 } });
    let objects = [
        with_conditions(deleted, &[("Drained", "False", "DrainError", drain)]),
        object("policy/v1", "PodDisruptionBudget", "a", "b", budget),
        with_conditions(pod("p", "StatefulSet", json!({})), &[("Ready", "True", "", "")]),
    ];
    assert_eq!(found(&objects), ["PodDisruptionBudget PodDisruptionBudget/a/b"]);
}

#[test]
fn openshifts_pools_and_its_lifecycle_manager() {
    let marks = json!({ "machineconfiguration.openshift.io/state": "Degraded", "machineconfiguration.openshift.io/reason": "content mismatch" });
    let pool = object(
        "machineconfiguration.openshift.io/v1",
        "MachineConfigPool",
        "",
        "worker",
        json!({ "status": { "machineCount": 1 } }),
    );
    let operator = object("config.openshift.io/v1", "ClusterOperator", "", "machine-config", json!({}));
    let objects = [
        merged(node(&[("Ready", "True", "", "")]), json!({ "metadata": { "annotations": marks } })),
        with_conditions(pool, &[("NodeDegraded", "True", "", "one node")]),
        with_conditions(operator, &[("Degraded", "True", "", "pool worker is not ready")]),
    ];
    assert_eq!(found(&objects), ["NodeConfigFailed Node/n"]);
    let [outsider, pool, _] = objects;
    let others = json!({ "matchExpressions": [{ "key": "infra", "operator": "Exists" }] });
    let causes = found(&[outsider, merged(pool, json!({ "spec": { "nodeSelector": others } }))]);
    assert!(causes.contains(&"RolloutIncomplete MachineConfigPool/worker".to_owned()), "{causes:?}");

    let olm = |kind, name, fields| object("operators.coreos.com/v1alpha1", kind, "a", name, fields);
    let spec = json!({ "name": "p", "source": "c", "sourceNamespace": "a" });
    let subscription =
        olm("Subscription", "s", json!({ "spec": spec, "status": { "installPlanRef": { "name": "i" } } }));
    let plan = |name| {
        olm(
            "InstallPlan",
            name,
            json!({ "spec": { "approval": "Manual", "approved": false, "clusterServiceVersionNames": [] }, "status": { "phase": "RequiresApproval" } }),
        )
    };
    assert_eq!(found(&[subscription.clone(), plan("i"), plan("old")]), ["ApprovalRequired InstallPlan/a/i"]);
    let catalog = olm(
        "CatalogSource",
        "c",
        json!({ "spec": { "sourceType": "grpc" }, "status": { "connectionState": { "lastObservedState": "TRANSIENT_FAILURE" } } }),
    );
    let unresolved = with_conditions(
        subscription,
        &[("ResolutionFailed", "True", "ErrorPreventedResolution", "failed to list bundles")],
    );
    assert_eq!(
        found(&[unresolved, catalog, pod("c-x7k2p", "CatalogSource", crashing("Error"))]),
        ["CrashLooping Pod/a/c-x7k2p"]
    );
}

fn marked(node: Value, marks: &[(&str, &str)]) -> Value {
    let marks = serde_json::Map::from_iter(
        marks.iter().map(|(key, value)| (format!("machineconfiguration.openshift.io/{key}"), json!(value))),
    );
    merged(node, json!({ "metadata": { "annotations": marks } }))
}

#[test]
fn an_upgrade_that_stalls_is_a_cause_and_one_that_moves_is_none() {
    let operator = with_conditions(
        object("config.openshift.io/v1", "ClusterOperator", "", "a", json!({})),
        &[("Progressing", "True", "", "")],
    );
    let operator = merged(
        operator,
        json!({ "status": { "relatedObjects": [{ "resource": "namespaces", "name": "a" }] } }),
    );
    let stranger =
        merged(pod("debug", "", crashing("Error")), json!({ "metadata": { "ownerReferences": [] } }));
    assert_eq!(
        found(&[operator, stranger]),
        ["OperatorNotReady ClusterOperator/a", "CrashLooping Pod/a/debug"]
    );

    let mut rebooting = marked(node(&[("Ready", "Unknown", "", "")]), &[("state", "Working")]);
    let waiting = pod("p", "DaemonSet", json!({}));
    assert_eq!(found(&[rebooting.clone(), waiting.clone()]), ["NodeNotReady Node/n"]);
    rebooting["status"]["conditions"][0]["lastTransitionTime"] = NOW.into();
    assert_eq!(found(&[rebooting, waiting]), [""; 0]);

    let cordon = json!({ "spec": { "taints": [{ "key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule", "timeAdded": EARLIER }] } });
    let budget = json!({ "spec": { "selector": { "matchLabels": { "app": "a" } } }, "status": { "disruptionsAllowed": 0 } });
    let objects = [
        marked(
            merged(node(&[("Ready", "True", "", "")]), cordon),
            &[("desiredDrain", "drain-b"), ("lastAppliedDrain", "uncordon-a")],
        ),
        object("policy/v1", "PodDisruptionBudget", "a", "b", budget),
        with_conditions(pod("p", "StatefulSet", json!({})), &[("Ready", "True", "", "")]),
    ];
    assert_eq!(found(&objects), ["PodDisruptionBudget PodDisruptionBudget/a/b"]);
}

#[test]
fn a_deletion_that_is_tried_or_read_twice_is_no_sign_of_life() {
    let deleting = merged(
        warning("Node", "", "n", "DeletingNode", ""),
        json!({ "count": 40, "involvedObject": { "uid": "1" }, "metadata": { "namespace": "default" } }),
    );
    assert_eq!(found(&[deleting.clone(), deleting.clone()]), [""; 0]);
    let failure = warning("Node", "", "n", "DeletingNodeFailed", "forbidden");
    assert_eq!(found(&[deleting, failure, node(&[("Ready", "Unknown", "", "")])]), ["InstanceGone Node/n"]);
}

#[test]
fn a_missing_operator_group_is_found_before_there_is_an_operator() {
    let olm = |kind, name, status| {
        object("operators.coreos.com/v1alpha1", kind, "a", name, json!({ "status": status }))
    };
    let failure = [(
        "Installed",
        "False",
        "InstallCheckFailed",
        "no operator group found that is managing this namespace",
    )];
    let plan = with_conditions(olm("InstallPlan", "i", json!({ "phase": "Installing" })), &failure);
    assert_eq!(
        found(&[olm("Subscription", "s", json!({ "installPlanRef": { "name": "i" } })), plan]),
        ["OperatorGroupUnusable InstallPlan/a/i"]
    );
}
