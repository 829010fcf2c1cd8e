//! Single decisions.

use super::*;

/// The kinds of the actions since the Machine ran, in order.
fn actions(model: &Model) -> Vec<String> {
    let kind = |action| format!("{action:?}").chars().take_while(char::is_ascii_alphabetic).collect();
    model.done.iter().map(kind).collect()
}

fn hook() -> Value {
    json!([{ "name": "backup", "owner": "storage" }])
}

fn trouble() -> Blocker {
    Blocker::new(Reason::CloudCredentials, ObjectRef::cluster("Secret", "s"), "Missing.", "Create it.")
}

#[test]
fn a_deletion_waits_for_each_hook_at_its_point_and_goes_in_order() {
    let mut model = Model::running();
    model.edit(json!({ "spec": { "lifecycleHooks": { "preDrain": hook(), "preTerminate": hook() } } }));
    model.delete();
    model.settle();
    assert_eq!((model.reasons(), model.done.len()), (vec![Reason::HookPresent], 0));

    model.edit(json!({ "spec": { "lifecycleHooks": { "preDrain": null } } }));
    model.settle();
    assert_eq!(actions(&model), ["Claim", "Drain"]);
    let conditions = &model.machine.status.as_ref().unwrap().conditions;
    assert!(conditions.holds("Drained") && conditions.holds("Drainable") && !conditions.holds("Terminable"));

    model.done.clear();
    model.edit(json!({ "spec": { "lifecycleHooks": { "preTerminate": null } } }));
    model.settle();
    assert_eq!(actions(&model), ["Claim", "Drain", "Detach", "Terminate", "DeleteNodes", "Release"]);
}

#[test]
fn a_vm_that_is_gone_is_not_drained_and_its_address_is_not_detached() {
    let mut model = Model::running();
    model.vms.clear();
    model.settle();
    assert_eq!(
        (model.machine.phase(), model.reasons()),
        (Some(MachinePhase::Failed), vec![Reason::InstanceGone])
    );
    assert_eq!(model.machine.status.as_ref().unwrap().error_reason, None);
    model.delete();
    model.settle();
    assert_eq!(actions(&model), ["Mark", "Detach", "DeleteNodes", "Release"]);
    assert!(model.done.contains(&Action::Detach { id: "i-0".to_owned(), address: None }));
}

#[test]
fn a_vm_that_turns_up_again_revives_its_machine() {
    let mut model = Model::running();
    let vms = std::mem::take(&mut model.vms);
    model.settle();
    model.vms = vms;
    model.settle();
    assert!(model.machine.phase() == Some(MachinePhase::Running) && !model.machine.is_gone());
}

#[test]
fn no_doubt_fails_a_machine_or_lets_its_deletion_begin() {
    let twists: [Twist; 6] = [
        |facts| (facts.cloud, facts.existence) = (Err(trouble()), None),
        |facts| facts.existence = Some(Existence::Unknown(Doubt::Denied)),
        |facts| facts.existence = Some(Existence::Unknown(Doubt::KubeletAlive)),
        |facts| facts.existence = Some(Existence::Unknown(Doubt::NeverSeen)),
        |facts| facts.existence = Some(Existence::Unknown(Doubt::Frozen)),
        |facts| {
            facts.existence =
                Some(Existence::Unknown(Doubt::Unanswered(CloudError::new(ErrorClass::Transient, "x"))))
        },
    ];
    for twist in twists {
        let mut model = Model { twist, ..Model::running() };
        model.wait(600);
        assert_eq!((model.machine.phase(), model.blockers.len()), (Some(MachinePhase::Running), 1));
        model.delete();
        model.wait(600);
        assert_eq!((model.done.len(), model.blockers.len()), (0, 1), "{:?}", model.done);
    }
}

#[test]
fn a_pause_holds_a_deletion_back() {
    let mut model = Model { twist: |facts| facts.paused = Some(trouble()), ..Model::running() };
    model.delete();
    model.settle();
    assert_eq!((model.done.len(), model.blockers), (0, vec![trouble()]));
}

#[test]
fn only_an_invalid_launch_fails_the_machine() {
    let mut model = Model::new();
    for luck in [Luck::Fine, Luck::Fine, Luck::Fails(ErrorClass::Capacity)] {
        model.step(luck);
    }
    model.settle();
    assert_eq!(
        (model.machine.phase(), model.reasons()),
        (Some(MachinePhase::Provisioning), vec![Reason::CloudCapacity])
    );
    assert_eq!(model.machine.record().unwrap().launch, None, "an edit of the spec could not take effect");

    model.now += SignedDuration::from_secs(5);
    model.step(Luck::Fine);
    model.step(Luck::Fails(ErrorClass::Invalid));
    model.wait(600);
    assert_eq!(model.machine.status.as_ref().unwrap().error_reason.as_deref(), Some("InvalidConfiguration"));
    assert!(model.vms.is_empty() && model.token_secrets.is_empty());
}

#[test]
fn a_launch_that_another_controller_began_is_looked_for_before_any_other() {
    let mut model = Model { lag: SignedDuration::from_secs(200), ..Model::new() };
    model.launch("theirs");
    model.edit(json!({ "status": { "phase": "Provisioning" } }));
    model.wait(150);
    assert_eq!(model.reasons(), [Reason::LaunchUnconfirmed]);
    model.wait(600);
    assert_eq!((model.vms.len(), model.machine.provider_id()), (1, Some("aws:///z/i-0")));
}

#[test]
fn a_machine_that_names_anothers_vm_never_terminates_it() {
    let twists: [(Twist, &str); 2] =
        [(|facts| facts.twin = Some(ObjectRef::cluster("Machine", "b")), "a"), (|_| {}, "database")];
    for (twist, name) in twists {
        let mut model = Model { twist, ..Model::new() };
        model.launch("theirs");
        (model.vms[0].vm.name, model.vms[0].vm.machine_uid) = (Some(name.to_owned()), None);
        model.register();
        model.edit(json!({ "spec": { "providerID": "i-0" } }));
        model.settle();
        assert_eq!(model.reasons(), [Reason::DuplicateMachine]);
        model.delete();
        model.settle();
        assert_eq!(actions(&model), ["AddFinalizer", "Release"]);
    }
}

#[test]
fn an_address_links_only_a_newer_node_without_a_provider_id() {
    let older = Arc::new(patched(
        node("b", None).as_ref(),
        &json!({ "metadata": { "creationTimestamp": "2029-01-01T00:00:00Z" } }),
    ));
    for (nodes, linked, reasons) in [
        (vec![node("b", None)], Some("b"), vec![]),
        (vec![older], None, vec![]),
        (vec![node("b", Some("aws:///z/i-other"))], None, vec![]),
        (vec![node("b", None), node("c", Some("i-0"))], Some("c"), vec![]),
        (vec![node("b", Some("i-0")), node("c", Some("i-0"))], None, vec![Reason::NodeAmbiguous]),
    ] {
        let mut model = Model { nodes, ..Model::new() };
        model.settle();
        assert_eq!(
            (model.machine.node_ref().map(|node| node.name.as_str()), model.reasons()),
            (linked, reasons)
        );
    }
}

#[test]
fn a_successor_with_the_nodes_name_is_neither_drained_nor_deleted() {
    let mut model = Model::running();
    let successor =
        patched(node("node", Some("aws:///z/i-other")).as_ref(), &json!({ "metadata": { "uid": "new" } }));
    model.nodes = vec![Arc::new(successor)];
    model.delete();
    model.settle();
    assert_eq!(actions(&model), ["Detach", "Terminate", "DeleteNodes", "Release"]);
    assert_eq!(model.nodes.len(), 1);
}

#[test]
fn a_node_gains_labels_and_taints_and_loses_none() {
    let mut model = Model::running();
    let taint = |key, value| json!({ "key": key, "value": value, "effect": "NoSchedule" });
    let own = json!({ "metadata": { "labels": { "own": "1", "role": "old" } }, "spec": { "taints": [taint("a", "own")] } });
    model.patch_node(&model.nodes[0].clone(), &own);
    model.edit(json!({ "spec": { "metadata": { "labels": { "role": "new" } }, "taints": [taint("a", "x"), taint("b", "x")] } }));
    model.vms[0].vm.doomed = true;
    model.settle();
    let node = json!(model.nodes[0].as_ref());
    assert_eq!(node["metadata"]["labels"], json!({ "own": "1", "role": "new" }));
    assert_eq!(node["metadata"]["annotations"][names::MACHINE_ANNOTATION], "n/a");
    assert_eq!(node["spec"]["taints"], json!([taint("a", "own"), taint("b", "x")]));
    assert_eq!(node["status"]["conditions"][0]["type"], "Terminating");
}

#[test]
fn a_windows_machine_has_a_host_until_its_node_is_drained() {
    let mut model = Model::running();
    model.edit(json!({ "metadata": { "labels": { names::OS_LABEL: "Windows" } } }));
    model.settle();
    let spec = &model.host.as_ref().unwrap().spec;
    assert_eq!([&spec.address, &spec.user, &spec.profile], ["192.0.2.1", "Administrator", "windows"]);
    assert_eq!(spec.node_name.as_deref(), Some("node"));
    model.delete();
    model.settle();
    assert_eq!(actions(&model)[1..5], ["Claim", "Drain", "DeleteHost", "Detach"]);
}

#[test]
fn a_linked_node_stays_ours_under_an_id_of_another_kind_and_not_under_another_vms() {
    for (id, drained) in [("k3s://b", true), ("aws:///z/i-other", false)] {
        let mut model = Model { nodes: vec![node("b", None)], ..Model::new() };
        model.settle();
        model.patch_node(&model.nodes[0].clone(), &json!({ "spec": { "providerID": id } }));
        model.delete();
        model.settle();
        assert_eq!(
            (actions(&model).contains(&"Drain".to_owned()), model.nodes.is_empty()),
            (drained, drained)
        );
    }
}

#[test]
fn of_the_nodes_at_a_dead_vms_address_only_its_hosts_is_deleted() {
    for (registered, left) in [("uid-b", 0), ("uid-other", 1)] {
        let mut model = Model::new();
        model.edit(json!({ "metadata": { "annotations": { names::HOST_PROFILE_ANNOTATION: "default" } } }));
        model.settle();
        let host = patched(model.host.as_deref().unwrap(), &json!({ "status": { "nodeUID": registered } }));
        (model.host, model.nodes, model.vms) = (Some(Arc::new(host)), vec![node("b", None)], Vec::new());
        model.settle();
        model.delete();
        model.settle();
        assert_eq!((model.nodes.len(), model.host.is_none()), (left, true));
        assert_eq!(model.done.last(), Some(&Action::Release(vec!["b".to_owned(); left])));
    }
}

#[test]
fn an_excluded_node_takes_the_budget_but_no_drain_and_no_hook_for_it() {
    let mut model = Model::running();
    model.edit(json!({
        "metadata": { "annotations": { names::EXCLUDE_DRAIN_ANNOTATION: "" } },
        "spec": { "lifecycleHooks": { "preDrain": hook() } },
    }));
    model.delete();
    model.settle();
    assert_eq!(actions(&model), ["Claim", "Detach", "Terminate", "DeleteNodes", "Release"]);
}

#[test]
fn volumes_hold_a_termination_for_a_while() {
    let mut model = Model::running();
    model.patch_node(&model.nodes[0].clone(), &json!({ "status": { "volumesInUse": ["disk"] } }));
    model.memory.drained_since = Some(model.now);
    model.delete();
    model.wait(90);
    assert_eq!((model.reasons(), model.vms[0].vm.state), (vec![Reason::VolumesInUse], VmState::Running));
    model.wait(30);
    assert!(model.released);
}

#[test]
fn a_vm_that_does_not_end_and_a_node_that_another_vm_uses_are_reported() {
    let mut model = Model::running();
    model.vms[0].vm.state = VmState::ShuttingDown;
    model.settle();
    assert_eq!(model.reasons(), [Reason::InstanceStopped]);
    model.memory.terminated = Some((model.now, model.now));
    model.delete();
    model.wait(600);
    assert_eq!(model.reasons(), [Reason::InstanceNotTerminating]);

    model.vms[0].vm.state = VmState::Terminated;
    model.twist = |facts| facts.heir = Some(ObjectRef::cluster("Machine", "b"));
    model.wait(600);
    assert_eq!((model.reasons(), model.nodes.len()), (vec![Reason::NodeAmbiguous], 1));
}

#[test]
fn a_vm_that_the_cloud_takes_back_is_drained_without_the_budget() {
    let mut model = Model::running();
    model.vms[0].vm.doomed = true;
    model.delete();
    model.settle();
    assert_eq!(actions(&model)[..2], ["Drain", "Detach"]);
}

#[test]
fn a_machine_stays_control_plane_after_its_node_is_gone() {
    let mut model = Model::running();
    let label = json!({ "metadata": { "labels": { boatswain_api::names::CONTROL_PLANE_LABELS[0]: "" } } });
    model.patch_node(&model.nodes[0].clone(), &label);
    model.settle();
    (model.nodes, model.vms) = (Vec::new(), Vec::new());
    model.settle();
    assert!(model.machine.is_gone() && model.machine.is_control_plane());
}

#[test]
fn an_address_that_a_dying_vm_has_given_up_links_no_node() {
    let mut model = Model::new();
    model.settle();
    (model.vms[0].vm.state, model.vms[0].vm.addresses) = (VmState::ShuttingDown, Vec::new());
    model.nodes = vec![node("b", None)];
    model.settle();
    assert_eq!(model.machine.node_ref(), None);
}

#[test]
fn companions_are_swept_once_the_vm_is_gone_and_after_a_launch_that_made_none() {
    let with_companions = |model: Model| Model { twist: |facts| facts.companions = true, ..model };
    let mut model = with_companions(Model::running());
    model.delete();
    model.settle();
    assert_eq!(actions(&model), ["Claim", "Drain", "Detach", "Terminate", "DeleteNodes", "Sweep", "Release"]);

    let mut refused = with_companions(Model::new());
    while refused.done.last() != Some(&Action::Prepare) {
        refused.step(Luck::Fine);
    }
    refused.step(Luck::Fails(ErrorClass::Capacity));
    refused.settle();
    refused.delete();
    refused.memory = Memory::default();
    while refused.step(Luck::Fails(ErrorClass::Credentials)) {}
    assert_eq!((refused.released, refused.reasons()), (false, vec![Reason::CloudCredentials]));
    refused.wait(60);
    assert!(refused.done.ends_with(&[Action::Sweep(None), Action::Release(Vec::new())]));

    let mut never_launched = with_companions(Model::new());
    never_launched.step(Luck::Fine);
    never_launched.delete();
    never_launched.settle();
    assert_eq!(actions(&never_launched), ["AddFinalizer", "Release"]);
}

#[test]
fn a_later_vm_with_the_same_name_is_not_the_machines_to_delete() {
    let numbered = |serial: &str| {
        Some(Box::new(boatswain_cloud::Particulars { serial: Some(serial.to_owned()), ..Default::default() }))
    };
    let mut model = Model::running();
    model.vms[0].vm.particulars = numbered("first");
    model.settle();
    model.vms[0].vm.particulars = numbered("second");
    model.done.clear();
    model.settle();
    assert_eq!(model.reasons(), [Reason::DuplicateMachine]);
    model.delete();
    model.settle();
    assert_eq!((actions(&model), model.vms[0].vm.state), (vec!["Release".to_owned()], VmState::Running));
}
