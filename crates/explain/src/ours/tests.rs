//! Explanations of small clusters, given as JSON.

use boatswain_api::names;
use k8s_openapi::ByteString;
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::*;
use crate::{
    Question, Report,
    source::{Coverage, Intake},
};

const NOW: &str = "2030-01-01T12:00:00Z";
const JUST_NOW: &str = "2030-01-01T11:59:58Z";
const LONG_AGO: &str = "2030-01-01T11:00:00Z";
const NOTHING: [&str; 0] = [];

fn listing<K: Resource + DeserializeOwned>(objects: impl IntoIterator<Item = Value>) -> Listing<K> {
    let mut listing = Listing::empty(Access::Listed);
    objects.into_iter().for_each(|object| listing.push(serde_json::from_value(object).unwrap()));
    listing
}

fn with(mut object: Value, path: &str, value: Value) -> Value {
    *path.split('.').fold(&mut object, |parent, field| &mut parent[field]) = value;
    object
}

fn host(name: &str, reasons: &[&str]) -> Value {
    let blocker = |reason| json!({ "reason": reason, "object": { "kind": "Host", "name": name }, "message": "Stuck.", "remedy": "Mend." });
    let identity =
        json!({ "nodeName": name, "nodeIP": "192.0.2.1", "machineID": "m", "os": "linux", "arch": "amd64" });
    json!({
        "metadata": { "name": name, "generation": 1, "creationTimestamp": LONG_AGO },
        "spec": { "address": name, "user": "root", "keySecret": { "name": "key" } },
        "status": {
            "phase": "Joined",
            "observedGeneration": 1,
            "identity": identity,
            "blockers": reasons.iter().map(blocker).collect::<Vec<_>>(),
        },
    })
}

fn node(name: &str, ready: &str) -> Value {
    json!({ "metadata": { "name": name }, "status": { "conditions": [{ "type": "Ready", "status": ready }] } })
}

fn lease(renewed: &str) -> Value {
    let spec = json!({ "holderIdentity": "one", "leaseDurationSeconds": 15, "renewTime": renewed });
    json!({ "metadata": { "name": names::PROGRAM }, "spec": spec })
}

/// A request by the node `sender` for the client certificate of `node`.
fn csr(name: &str, sender: &str, node: &str) -> Value {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::OrganizationName, "system:nodes");
    params.distinguished_name.push(DnType::CommonName, format!("system:node:{node}"));
    let pem = params.serialize_request(&KeyPair::generate().unwrap()).unwrap().pem().unwrap();
    json!({
        "metadata": { "name": name, "creationTimestamp": LONG_AGO },
        "spec": {
            "request": ByteString(pem.into_bytes()),
            "signerName": "kubernetes.io/kube-apiserver-client-kubelet",
            "usages": ["digital signature", "client auth"],
            "username": format!("system:node:{sender}"),
            "groups": ["system:nodes"],
        },
    })
}

fn decided(csr: Value, decision: &str, when: &str) -> Value {
    with(csr, "status.conditions", json!([{ "type": decision, "status": "True", "lastUpdateTime": when }]))
}

fn healthy() -> Snapshot {
    let mut coverage = Coverage::default();
    crate::kinds::KINDS.iter().for_each(|kind| coverage.set(kind.name, "", "", Access::Listed));
    Snapshot {
        hosts: listing([host("a", &[]), host("b", &[])]),
        nodes: listing([node("a", "True"), node("b", "True")]),
        lease: listing([lease(JUST_NOW)]),
        ..Snapshot::of(Intake { now: NOW.parse().ok(), coverage, ..Intake::default() })
    }
}

fn report(snapshot: &Snapshot, target: &str) -> Result<Report, WhyError> {
    let target = (!target.is_empty()).then(|| target.parse().unwrap());
    crate::why::answer(snapshot, &Question { target, namespace: None })
}

/// Each blocker as its subject's name and its reason.
fn trouble(snapshot: &Snapshot, target: &str) -> Vec<String> {
    let findings = report(snapshot, target).unwrap().findings;
    let lines = findings.iter().flat_map(|finding| {
        finding.blockers.iter().map(|blocker| format!("{} {}", finding.subject.name, blocker.reason))
    });
    lines.collect()
}

#[test]
fn a_healthy_cluster_has_nothing_to_say() {
    assert_eq!(report(&healthy(), "").unwrap().render(false), "Nothing is stuck.\n");
    assert_eq!(report(&healthy(), "node/a").unwrap().render(false), "Node/a: Ready\n\nNothing is stuck.\n");
}

#[test]
fn the_json_form_is_stable() {
    let snapshot = Snapshot { hosts: listing([host("a", &["Unreachable"])]), ..healthy() };
    let object = json!({ "kind": "Host", "name": "a" });
    let blocker =
        json!({ "reason": "Unreachable", "object": object, "message": "Stuck.", "remedy": "Mend." });
    assert_eq!(
        json!(report(&snapshot, "host/a").unwrap()),
        json!({
            "apiVersion": "boatswain.dev/v1alpha1",
            "kind": "Explanation",
            "target": object,
            "findings": [{ "subject": object, "state": "Joined", "notes": [], "blockers": [blocker] }],
            "causes": [{
                "object": "Host/a", "reason": "Unreachable", "message": "Stuck.", "remedy": "Mend.", "affects": ["Host/a"],
                "isKnown": true, "chain": [{ "object": "Host/a", "reason": "Unreachable", "message": "Stuck." }], "evidence": [],
            }],
            "unread": [],
            "problems": [],
        })
    );
}

#[test]
fn a_host_and_its_node_show_their_own_trouble_and_nobody_elses() {
    let snapshot = Snapshot {
        hosts: listing([host("a", &["Unreachable"]), host("b", &[])]),
        nodes: listing([node("a", "Unknown"), node("b", "True")]),
        csrs: listing([csr("forged", "x", "a")]),
        ..healthy()
    };
    assert_eq!(trouble(&snapshot, "host/a"), ["a Unreachable", "forged CsrWrongRequester"]);
    assert_eq!(trouble(&snapshot, "node/a"), ["a NodeNotReady", "a Unreachable", "forged CsrWrongRequester"]);
    assert_eq!(trouble(&snapshot, ""), ["a Unreachable", "a NodeNotReady", "forged CsrWrongRequester"]);
    assert_eq!(trouble(&snapshot, "host/b"), NOTHING);
    assert_eq!(trouble(&snapshot, "node/b"), NOTHING);
}

#[test]
fn work_under_way_is_shown_but_is_no_trouble() {
    let busy = with(host("a", &[]), "status.activity", json!("sending files"));
    let report = report(&Snapshot { hosts: listing([busy]), ..healthy() }, "").unwrap();
    assert_eq!(report.render(false), "Host/a: Joined\n  Under way: sending files.\n\nNothing is stuck.\n");
}

#[test]
fn a_host_that_does_not_parse_hides_no_other() {
    let broken = with(host("a", &[]), "spec.port", json!("ssh"));
    let snapshot = Snapshot { hosts: listing([broken, host("b", &["ClockSkew"])]), ..healthy() };
    assert_eq!(trouble(&snapshot, "host/a"), ["a Malformed"]);
    assert_eq!(trouble(&snapshot, ""), ["a Malformed", "b ClockSkew"]);
}

#[test]
fn a_status_behind_its_spec_is_trouble_only_after_a_while() {
    let edited = |when: &str| {
        let host = with(host("a", &[]), "metadata.generation", json!(2));
        let edits = json!([{ "time": when }, { "time": JUST_NOW, "subresource": "status" }]);
        Snapshot { hosts: listing([with(host, "metadata.managedFields", edits)]), ..healthy() }
    };
    assert_eq!(trouble(&edited(JUST_NOW), "host/a"), NOTHING);
    assert_eq!(trouble(&edited(LONG_AGO), "host/a"), ["a StatusOutdated"]);
}

#[test]
fn an_absent_expired_or_released_lease_means_no_controller() {
    let released = with(lease(JUST_NOW), "spec.holderIdentity", Value::Null);
    for leases in [vec![], vec![lease(LONG_AGO)], vec![released]] {
        let snapshot = Snapshot { lease: listing(leases), ..healthy() };
        assert_eq!(trouble(&snapshot, "host/a"), ["boatswain ControllerNotRunning"]);
    }
}

#[test]
fn a_node_without_a_host_needs_no_controller() {
    let snapshot = Snapshot { hosts: listing([]), lease: listing([]), ..healthy() };
    assert_eq!(trouble(&snapshot, "node/a"), NOTHING);
}

#[test]
fn a_missing_crd_is_the_answer_for_any_host() {
    let snapshot = Snapshot { hosts: Listing::empty(Access::NotServed), ..healthy() };
    assert_eq!(trouble(&snapshot, "host/any"), ["hosts.boatswain.dev CrdMissing"]);
}

#[test]
fn an_unknown_name_is_an_error() {
    let error = report(&healthy(), "host/c").unwrap_err();
    assert_eq!(error.to_string(), "Host/c does not exist; `kubectl get host` lists those that do");
}

#[test]
fn what_may_not_be_listed_is_noted_and_never_taken_for_absent() {
    let snapshot = Snapshot {
        hosts: Listing::empty(Access::Unread),
        lease: Listing::empty(Access::Unread),
        csrs: listing([csr("sound", "a", "a")]),
        ..healthy()
    };
    assert_eq!(trouble(&snapshot, ""), NOTHING);
    assert_eq!(report(&snapshot, "").unwrap().unread, ["hosts", "leases"]);
    assert!(matches!(report(&snapshot, "host/a"), Err(WhyError::Forbidden(_))));
}

#[test]
fn a_cordon_is_put_down_to_whoever_set_it() {
    let cordoned = |name| with(node(name, "True"), "spec.unschedulable", json!(true));
    let ours = with(cordoned("a"), "metadata.annotations", json!({ names::CORDONED_ANNOTATION: "true" }));
    let setter = json!([{ "manager": "kubectl", "fieldsV1": { "f:spec": { "f:unschedulable": {} } } }]);
    let theirs = with(cordoned("b"), "metadata.managedFields", setter);
    let findings = report(&Snapshot { nodes: listing([ours, theirs]), ..healthy() }, "").unwrap().findings;
    assert_eq!(findings[0].notes, ["Cordoned by boatswain, for a drain."]);
    assert_eq!(
        findings[1].notes,
        ["Cordoned by someone else, with kubectl. boatswain leaves that as it is."]
    );
}

#[test]
fn a_csr_is_followed_from_pending_to_issued() {
    let sound = || csr("c", "a", "a");
    let issued = with(decided(sound(), "Approved", LONG_AGO), "status.certificate", json!("AAAA"));
    let foreign = with(sound(), "spec.signerName", json!("example.com/signer"));
    for (csr, when_asked, in_cluster) in [
        (with(sound(), "metadata.creationTimestamp", json!(JUST_NOW)), None, false),
        (sound(), Some("c CsrNotApproved"), true),
        (csr("c", "x", "x"), Some("c CsrUnknownNode"), true),
        (decided(sound(), "Approved", JUST_NOW), None, false),
        (decided(sound(), "Approved", LONG_AGO), Some("c CsrNotIssued"), true),
        (issued, None, false),
        (decided(sound(), "Denied", LONG_AGO), Some("c CsrDenied"), false),
        (decided(sound(), "Failed", LONG_AGO), Some("c CsrNotIssued"), false),
        (foreign, Some("c CsrForAnotherApprover"), false),
    ] {
        let snapshot = Snapshot { csrs: listing([csr]), ..healthy() };
        assert_eq!(trouble(&snapshot, "csr/c"), Vec::from_iter(when_asked));
        assert_eq!(trouble(&snapshot, ""), Vec::from_iter(when_asked.filter(|_| in_cluster)));
    }
}

#[test]
fn a_halt_is_shown_only_while_it_holds_a_host_back() {
    let halted = json!({ "rollout": "r", "host": "a", "message": "the kubelet did not start" });
    let spec = boatswain_api::HostProfileSpec::default();
    let profile = json!({ "metadata": { "name": "default" }, "spec": spec, "status": { "halted": halted } });
    let mut snapshot = Snapshot { profiles: listing([profile]), ..healthy() };
    assert_eq!(trouble(&snapshot, "hostprofile/default"), NOTHING);
    snapshot.hosts = listing([host("b", &["RolloutHalted"])]);
    assert_eq!(trouble(&snapshot, ""), ["default RolloutHalted", "b RolloutHalted"]);
    assert_eq!(trouble(&snapshot, "hostprofile/default"), trouble(&snapshot, ""));
}

#[test]
fn a_pause_and_a_bad_limit_show_before_anything_waits_on_them() {
    let pause = json!({ names::PAUSED_ANNOTATION: "true" });
    let metadata =
        json!({ "name": names::BUDGET_CONFIG_MAP, "namespace": names::NAMESPACE, "annotations": pause });
    let snapshot = Snapshot {
        budget: listing([json!({ "metadata": metadata, "data": { "limit": "lots" } })]),
        hosts: listing([with(host("a", &[]), "metadata.annotations", pause)]),
        ..healthy()
    };
    assert_eq!(
        trouble(&snapshot, ""),
        ["disruption-budget Paused", "disruption-budget InvalidSpec", "a Paused"]
    );
}

#[test]
fn a_cluster_of_which_nothing_may_be_read_gets_no_all_clear() {
    let snapshot = Snapshot::of(Intake::default());
    assert!(report(&snapshot, "").is_err());
}

/// A cluster whose leader, `one`, has this on its Lease.
fn led_with(report: Value) -> Snapshot {
    let annotations = json!({ "boatswain.dev/leader": report.to_string() });
    Snapshot { lease: listing([with(lease(JUST_NOW), "metadata.annotations", annotations)]), ..healthy() }
}

fn running(components: &[&str]) -> Value {
    json!({ "version": 1, "holder": "one", "components": components, "blockers": [] })
}

#[test]
fn what_the_leader_cannot_watch_is_trouble_unless_another_leader_or_version_said_so() {
    let blockers = host("a", &["ApiRefused"])["status"]["blockers"].clone();
    let refused = with(running(&["hosts"]), "blockers", blockers);
    for target in ["", "host/a"] {
        assert_eq!(trouble(&led_with(refused.clone()), target), ["boatswain ApiRefused"]);
    }
    assert_eq!(trouble(&led_with(with(refused.clone(), "holder", json!("earlier"))), ""), NOTHING);
    assert_eq!(trouble(&led_with(with(refused, "version", json!(2))), ""), NOTHING);
}

#[test]
fn one_missing_component_says_nothing_of_another() {
    let findings = report(&led_with(running(&["approver"])), "").unwrap().findings;
    let is_missed = |component: &str| {
        let mut blockers = findings.iter().flat_map(|finding| &finding.blockers);
        blockers.any(|blocker| crate::says_nobody_runs(blocker, component))
    };
    assert!(is_missed("hosts") && !is_missed("approver"));
}

#[test]
fn undone_work_is_put_down_to_its_own_component_alone() {
    use Reason::{AddressPending, ComponentNotRunning, StatusOutdated};
    let causes = |components: &[&str], target: &Target| {
        let metadata = json!({ "creationTimestamp": LONG_AGO });
        let objects = [
            ("Service", json!({ "metadata": metadata, "spec": { "type": "LoadBalancer" } })),
            ("IPAddressPool", json!({})),
            ("MetalLB", json!({})),
        ];
        let snapshot = Snapshot {
            hosts: listing([with(host("a", &[]), "metadata.generation", json!(2))]),
            objects: objects
                .map(|(kind, object)| (ObjectRef::namespaced(kind, "default", "a"), object))
                .into(),
            ..led_with(running(components))
        };
        let target = Some(target.clone());
        let report = crate::why::answer(&snapshot, &Question { target, namespace: None }).unwrap();
        report.causes[0].chain.iter().map(|step| step.reason).collect::<Vec<_>>()
    };
    let service = Target::Other(ObjectRef::namespaced("Service", "default", "a"));
    let edited = Target::Host("a".into());
    assert_eq!(causes(&["balancer"], &service), [AddressPending]);
    assert_eq!(causes(&["hosts"], &service), [AddressPending, ComponentNotRunning]);
    assert_eq!(causes(&["hosts"], &edited), [StatusOutdated]);
    assert_eq!(causes(&["balancer"], &edited), [StatusOutdated, ComponentNotRunning]);
}

#[test]
fn a_leader_without_the_hosts_component_is_trouble_only_where_hosts_exist() {
    let snapshot = led_with(running(&["approver"]));
    assert_eq!(trouble(&snapshot, "host/a"), ["boatswain ComponentNotRunning"]);
    assert_eq!(trouble(&Snapshot { hosts: listing([]), ..snapshot }, ""), NOTHING);
}

#[test]
fn a_component_that_is_known_to_run_is_not_doubted() {
    let snapshot = Snapshot {
        hosts: listing([with(host("a", &[]), "metadata.generation", json!(2))]),
        csrs: listing([csr("sound", "a", "a")]),
        ..led_with(running(&["hosts", "approver"]))
    };
    assert_eq!(trouble(&snapshot, ""), ["a StatusOutdated", "sound CsrNotApproved"]);
    assert!(!report(&snapshot, "").unwrap().render(false).contains("components"));
}

#[test]
fn a_cordon_that_came_after_our_marker_is_not_put_down_to_us() {
    let node = with(node("a", "True"), "spec.unschedulable", json!(true));
    let node = with(node, "metadata.annotations", json!({ names::CORDONED_ANNOTATION: "true" }));
    let setter = json!([{ "manager": "kubectl", "fieldsV1": { "f:spec": { "f:unschedulable": {} } } }]);
    let snapshot = Snapshot { nodes: listing([with(node, "metadata.managedFields", setter)]), ..healthy() };
    assert!(report(&snapshot, "").unwrap().render(false).contains("someone else, with kubectl"));
}

#[test]
fn an_entrys_absence_is_only_believed_where_both_maps_were_read() {
    let metadata = json!({ "name": "windows-instances", "namespace": names::NAMESPACE });
    let labels = json!({ boatswain_api::windows::LISTED_LABEL: "true" });
    let mut snapshot = Snapshot {
        instances: listing([json!({ "metadata": metadata, "data": { "192.0.2.9": "capi" } })]),
        nodes: listing([with(node("win", "True"), "metadata.labels", labels)]),
        ..healthy()
    };
    let reasons = |snapshot: &Snapshot, target| -> Vec<Reason> {
        let findings = report(snapshot, target).unwrap().findings;
        findings.into_iter().flat_map(|finding| finding.blockers).map(|blocker| blocker.reason).collect()
    };
    for target in ["", "configmap/windows-instances"] {
        assert_eq!(reasons(&snapshot, target), [Reason::InstanceInvalid, Reason::InstanceUnlisted]);
    }
    assert_eq!(reasons(&snapshot, "node/win"), [Reason::InstanceUnlisted]);

    snapshot.instances.access = Access::Unread;
    assert_eq!(reasons(&snapshot, ""), [Reason::InstanceInvalid]);
    assert_eq!(report(&snapshot, "").unwrap().unread, ["configmaps"]);
    assert!(matches!(report(&healthy(), "cm/windows-instances"), Err(WhyError::NotFound(_))));
}

#[test]
fn a_node_without_a_subnet_is_explained_only_where_boatswain_gives_them_out() {
    let entry = json!({ "CIDR": "10.0.0.0/24", "hostSubnetLength": 8 });
    let network = json!({ "metadata": { "name": "default" }, "clusterNetworks": [entry], "serviceNetwork": "172.30.0.0/16" });
    let addressed = |name| {
        let node = with(node(name, "True"), "metadata.creationTimestamp", json!(LONG_AGO));
        with(node, "status.addresses", json!([{ "type": "InternalIP", "address": "192.0.2.1" }]))
    };
    let cluster = |components: &[&str], networks: &[Value]| {
        let mut snapshot = led_with(running(components));
        snapshot.nodes = listing(["a", "b"].map(addressed));
        snapshot.network.networks = listing(networks.to_vec());
        snapshot
    };
    let networks = [network];
    assert_eq!(trouble(&cluster(&["hosts"], &networks), ""), NOTHING);
    assert_eq!(trouble(&cluster(&["hosts", "approver", "machines", "subnets"], &[]), ""), NOTHING);
    assert_eq!(trouble(&cluster(&["hosts", "subnets"], &[]), ""), ["default ClusterNetworkMissing"]);
    let full = cluster(&["hosts", "subnets"], &networks);
    assert_eq!(trouble(&full, "node/a"), ["a StatusOutdated"]);
    assert_eq!(trouble(&full, "hostsubnet/b"), ["b SubnetsExhausted"]);
}
