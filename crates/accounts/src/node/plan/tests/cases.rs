//! One Node through each turn of its life.

use boatswain_api::machines::names::CONFIRM_GONE_ANNOTATION;
use boatswain_cloud::ErrorClass;
use boatswain_nodes::addresses_of;

use super::*;

fn after(node: &Node, whereabouts: Whereabouts, now: i64) -> Node {
    settle(node, &facts(whereabouts, now)).unwrap()
}

fn with_node_ip(addresses: &str) -> Node {
    patched(
        &newcomer(),
        &json!({ "metadata": { "annotations": { "alpha.kubernetes.io/provided-node-ip": addresses } } }),
    )
}

fn plain_addresses(node: &Node) -> Vec<&str> {
    addresses_of(node).iter().map(|held| held.address.as_str()).collect()
}

#[test]
fn a_newcomer_gets_its_addresses_before_its_taint_goes() {
    let first = plan(&newcomer(), &NodeRecord::default(), &facts(found(), 1)).action;
    assert!(matches!(first, Some(Action::SetAddresses(_))), "{first:?}");
    let node = initialised();
    assert_eq!((provider_id(&node), record(&node).vm.unwrap().scope), (Some(ID), scope()));
    assert_eq!(plain_addresses(&node), ["10.0.0.1", "10.0.0.2", "n", "own"]);
    assert!(has_taint(&node, "own") && !has_taint(&node, UNINITIALIZED_TAINT));
    let labels: Vec<&str> = node.labels().values().map(String::as_str).collect();
    assert_eq!(labels, ["large", "x", "z", "z-a", "large", "z", "z-a"]);
}

#[test]
fn a_node_that_waits_for_no_cloud_keeps_its_addresses_and_labels() {
    let node = patched(&newcomer(), &json!({ "spec": { "taints": [], "providerID": "i-1" } }));
    let node = after(&node, found(), 1);
    assert_eq!((plain_addresses(&node), provider_id(&node)), (vec!["own"], Some("i-1")));
    assert_eq!((node.labels()["topology.kubernetes.io/zone"].as_str(), node.labels().len()), ("old", 7));
    assert!(record(&node).vm.is_some());
}

#[test]
fn the_kubelets_own_address_leads_and_must_be_the_vms() {
    assert_eq!(plain_addresses(&after(&with_node_ip(" 10.0.0.2"), found(), 1)), ["10.0.0.2", "n", "own"]);
    assert_eq!(plain_addresses(&after(&with_node_ip("::"), found(), 1)).len(), 4);
    let stuck = after(&with_node_ip("10.0.0.2,2001:db8::1"), found(), 1000);
    assert!(has_taint(&stuck, UNINITIALIZED_TAINT) && reasons(&stuck) == [Reason::NodeAddressForeign]);
}

#[test]
fn an_unseen_node_is_let_go_in_time_names_who_was_asked_and_is_initialised_once_seen() {
    let waiting = after(&newcomer(), unseen(), TIMEOUT - 1);
    assert!(has_taint(&waiting, UNINITIALIZED_TAINT));
    assert_eq!(
        plan(&waiting, &record(&waiting), &facts(unseen(), 20)).recheck,
        Some(Duration::from_secs(100))
    );
    let released = after(&waiting, unseen(), TIMEOUT);
    assert!(!has_taint(&released, UNINITIALIZED_TAINT));
    assert!(record(&released).blockers[0].message.ends_with("main (there); other (there, which fails)."));
    let seen = after(&released, found(), 1000);
    assert_eq!((seen.labels(), addresses_of(&seen)), (initialised().labels(), addresses_of(&initialised())));
    assert_eq!(reasons(&seen), []);
}

#[test]
fn time_without_a_leader_does_not_count_while_an_answer_is_awaited() {
    let is_waiting = |now| {
        let facts = Facts { leading_since: at(1000), ..facts(Whereabouts::Sought, now) };
        has_taint(&settle(&newcomer(), &facts).unwrap(), UNINITIALIZED_TAINT)
    };
    assert_eq!((is_waiting(1001), is_waiting(1000 + TIMEOUT)), (true, false));
}

#[test]
fn labels_that_cannot_be_had_now_are_awaited() {
    let labels = Err(CloudError::new(ErrorClass::Throttled, "cannot call"));
    let node = settle(&newcomer(), &Facts { labels, ..facts(found(), 1) }).unwrap();
    assert!(has_taint(&node, UNINITIALIZED_TAINT) && reasons(&node) == [Reason::CloudUnavailable]);
}

#[test]
fn a_stopped_vm_taints_its_node_until_that_is_ready_again() {
    assert!(!has_taint(&after(&ready(&initialised()), present(VmState::Stopped), 9), SHUTDOWN_TAINT));
    let stopped = after(&initialised(), present(VmState::Stopped), 9);
    assert!(has_taint(&stopped, SHUTDOWN_TAINT) && reasons(&stopped) == [Reason::InstanceStopped]);
    assert!(has_taint(&after(&stopped, present(VmState::Running), 9), SHUTDOWN_TAINT));
    assert!(!has_taint(&after(&ready(&stopped), doubted(Doubt::Unasked), 9), SHUTDOWN_TAINT));
}

#[test]
fn each_hold_on_a_gone_node_is_named() {
    let gone = || facts(gone(), 9);
    assert_eq!(settle(&initialised(), &gone()), None);
    let ceded = Ceded { deleting: hold(Reason::UpstreamRunning), ..Ceded::default() };
    for (facts, reason) in [
        (Facts { host: hold(Reason::InstanceGone), ..gone() }, Reason::InstanceGone),
        (Facts { paused: hold(Reason::Paused), ..gone() }, Reason::Paused),
        (Facts { ceded, ..gone() }, Reason::UpstreamRunning),
        (Facts { kubelet_alive: true, ..gone() }, Reason::InstanceGone),
    ] {
        assert_eq!(reasons(&settle(&initialised(), &facts).unwrap()), [reason]);
    }
}

#[test]
fn a_freeze_is_recorded_and_goes_with_its_confirmation_when_the_vm_is_back() {
    let frozen = after(&initialised(), doubted(Doubt::Frozen), 9);
    assert!(record(&after(&frozen, doubted(Doubt::Unasked), 9)).frozen);
    let confirmed =
        patched(&frozen, &json!({ "metadata": { "annotations": { CONFIRM_GONE_ANNOTATION: ID } } }));
    assert_eq!(after(&confirmed, present(VmState::Running), 9), initialised());
}

#[test]
fn an_accounts_trouble_costs_its_nodes_no_write_but_its_removal_is_told() {
    let failure = doubted(Doubt::Unanswered(CloudError::new(ErrorClass::Credentials, "no")));
    let out_of_reach = |has_account| Whereabouts::OutOfReach { has_account };
    for (whereabouts, now) in [(failure, 1000), (out_of_reach(true), 1000), (out_of_reach(false), 9)] {
        assert_eq!(after(&initialised(), whereabouts, now), initialised());
    }
    assert_eq!(reasons(&after(&initialised(), out_of_reach(false), 60)), [Reason::CloudAccountMissing]);
}

#[test]
fn a_stock_controller_has_a_head_start_and_keeps_the_addresses_of_its_own() {
    let beside = |node: &Node, initialising, now| {
        settle(node, &Facts { ceded: Ceded { initialising, deleting: None }, ..facts(found(), now) }).unwrap()
    };
    assert_eq!(beside(&newcomer(), true, 29), newcomer());
    assert!(!has_taint(&beside(&newcomer(), true, 30), UNINITIALIZED_TAINT));
    let status = json!({ "addresses": [address("InternalDNS", "theirs")] });
    let theirs =
        patched(&newcomer(), &json!({ "spec": { "taints": [], "providerID": ID }, "status": status }));
    assert_eq!(plain_addresses(&beside(&theirs, true, 99)), ["theirs"]);
    assert_eq!(plain_addresses(&beside(&theirs, false, 99)), ["10.0.0.1", "10.0.0.2", "n"]);
}

#[test]
fn a_record_that_is_another_vms_is_dropped() {
    let copy = patched(&initialised(), &json!({ "spec": { "providerID": "aws:///z-a/i-2" } }));
    assert_eq!(recorded_vm(&copy, &record(&copy)), None);
    assert_eq!(record(&after(&copy, Whereabouts::Sought, 9)), NodeRecord::default());
}

#[test]
fn a_node_whose_kubelet_long_outlives_its_vm_is_never_deleted_for_that_vm() {
    for verdict in [gone(), doubted(Doubt::KubeletAlive)] {
        let alive = |node: &Node, now| {
            settle(node, &Facts { kubelet_alive: true, lease_fresh: true, ..facts(verdict.clone(), now) })
                .unwrap()
        };
        let fading = alive(&initialised(), 100);
        assert_eq!(settle(&alive(&fading, 399), &facts(gone(), 1000)), None);
        let merely_ready = Facts { kubelet_alive: true, ..facts(verdict.clone(), 400) };
        assert!(!record(&settle(&fading, &merely_ready).unwrap()).outlived);
        let kept = after(&alive(&fading, 400), gone(), 1000);
        assert_eq!(reasons(&kept), [Reason::InstanceUnconfirmed]);
        assert_eq!(after(&kept, present(VmState::Running), 1000), initialised());
    }
}

#[test]
fn a_newcomer_is_initialised_while_its_vm_starts_and_told_why_not_while_that_stops() {
    let found = |state| after(&newcomer(), Whereabouts::Found(scope(), vm(state)), 1);
    assert_eq!(found(VmState::Pending), initialised());
    assert_eq!(reasons(&found(VmState::Stopping)), [Reason::InstanceStopped]);
}

#[test]
fn a_shorter_list_of_addresses_by_another_keeper_stands_while_it_is_true() {
    let after_keeper = |ip| {
        let status = json!({ "addresses": [address("InternalIP", ip), address("Hostname", "own")] });
        plain_addresses(&after(
            &patched(&initialised(), &json!({ "status": status })),
            present(VmState::Running),
            9,
        ))
        .len()
    };
    assert_eq!((after_keeper("10.0.0.1"), after_keeper("10.0.0.9")), (2, 4));
}
