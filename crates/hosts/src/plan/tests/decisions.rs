//! Each decision of a join, an upgrade and a removal.

use super::*;

#[test]
fn a_join_changes_the_machine_in_three_commands_and_leaves_no_token() {
    let mut seen = new_host();
    let actions = settle(&mut seen);
    assert_eq!(actions.iter().filter(|action| matches!(action, Action::Apply(_))).count(), 3);
    assert_eq!(lines(&actions).last().unwrap(), "delete the bootstrap token");
    assert_eq!((seen.phase(), &status(&seen).bootstrap_token), (HostPhase::Joined, &None));
    assert_eq!(seen.identity(), Some(&fixtures::identity()));
}

#[test]
fn preflight_names_what_is_wrong_and_touches_nothing() {
    type Spoil = fn(&mut Observation);
    let cases: [(Spoil, Reason); 12] = [
        (|seen| machine(seen).swap_enabled = true, Reason::SwapEnabled),
        (|seen| machine(seen).clock_offset = SignedDuration::from_mins(-2), Reason::ClockSkew),
        (|seen| machine(seen).hostname = "under_score".into(), Reason::NodeNameInvalid),
        (|seen| machine(seen).hostname = "localhost.localdomain".into(), Reason::NodeNameInvalid),
        (|seen| machine(seen).hostname = "kubernetes.default".into(), Reason::NodeNameInvalid),
        (|seen| machine(seen).hostname = "vault.vault.svc.cluster.local".into(), Reason::NodeNameInvalid),
        (|seen| machine(seen).local_address = "127.0.0.1".into(), Reason::InvalidSpec),
        (|seen| machine(seen).kubelet_sign = Some("port 10250 is in use".into()), Reason::ForeignKubelet),
        (
            |seen| machine(seen).ledger.owner = Some(Owner { cluster: "x".into(), host: "y".into() }),
            Reason::ForeignKubelet,
        ),
        (|seen| seen.node = Some(strangers_node()), Reason::NodeNameTaken),
        (|seen| seen.rivals.for_node_name = Some("b".into()), Reason::NodeNameTaken),
        (|seen| seen.rivals.for_machine = Some("b".into()), Reason::DuplicateHost),
    ];
    for (spoil, reason) in cases {
        let mut seen = new_host();
        spoil(&mut seen);
        assert_eq!(settle(&mut seen), [], "{reason}");
        assert_eq!((reasons(&seen), seen.identity()), (vec![reason], None));
    }
}

#[test]
fn drift_is_repaired_without_a_drain_and_restarts_only_its_reader() {
    let mut seen = joined();
    machine(&mut seen).files.get_mut("/kubelet").unwrap().sha256 = "edited".into();
    assert_eq!(lines(&settle(&mut seen)), ["write /kubelet", "restart kubelet"]);
}

#[test]
fn a_paused_host_is_neither_repaired_upgraded_nor_removed() {
    let mut seen = joined();
    seen.paused = Some(blocker(Reason::Paused));
    machine(&mut seen).services.clear();
    seen.wanted = Ok(wanted(2));
    for mut seen in [seen.clone(), deleted(seen)] {
        assert_eq!((settle(&mut seen), reasons(&seen)), (vec![], vec![Reason::Paused]));
    }
}

#[test]
fn the_host_of_a_machine_goes_without_touching_the_machine_or_its_node() {
    let mut seen = joined();
    let source =
        boatswain_api::HostSource { kind: "Machine".into(), namespace: "n".into(), name: "a".into() };
    seen.host.spec.source = Some(source);
    assert_eq!(settle(&mut deleted(seen)), [Action::ReleaseBudget, Action::SetFinalizer(false)]);
}

#[test]
fn an_upgrade_drains_before_it_switches_and_drops_obsolete_files() {
    let mut seen = joined();
    seen.wanted = Ok(wanted(2));
    let expected = [
        "claim the disruption budget",
        "cordon and drain the Node",
        "write /extra-2",
        "write /kubelet",
        "remove /extra-1",
        "restart containerd",
        "pull app",
        "restart kubelet",
        "uncordon the Node, unless an administrator cordoned it",
        "release the disruption budget",
    ];
    assert_eq!(lines(&settle(&mut seen)), expected);
}

#[test]
fn a_node_that_is_ready_from_before_the_switch_does_not_finish_the_upgrade() {
    let mut seen = switched();
    seen.node.as_mut().unwrap().reported = machine(&mut seen).ledger.started;
    assert_eq!(settle(&mut seen), []);

    pass(&mut seen, 301);
    run_until(&mut seen, |seen| seen.halt.is_some());
    assert_eq!(status(&seen).upgrade.as_ref().unwrap().step, UpgradeStep::RollingBack);
}

#[test]
fn a_failed_upgrade_halts_the_rollout_before_it_releases_the_budget() {
    let mut seen = switched();
    machine(&mut seen).services.get_mut(&Service::Kubelet).unwrap().crash = Some("bad flag".into());
    let done = lines(&run_until(&mut seen, |seen| status(seen).upgrade.is_none()));
    assert_eq!(done[..2], ["halt the profile's rollout", "put the previous files back"]);
    assert_eq!(done.last().unwrap(), "release the disruption budget");
    assert!(seen.halt.unwrap().message.contains("bad flag"));
}

#[test]
fn a_halted_rollout_starts_on_no_other_host_but_services_are_still_kept_up() {
    let mut seen = joined();
    seen.wanted = Ok(wanted(2));
    seen.halt =
        Some(boatswain_api::Halt { rollout: "rollout-2".into(), host: "b".into(), message: "x".into() });
    machine(&mut seen).services.remove(&Service::Kubelet);
    assert_eq!(lines(&settle(&mut seen)), ["start kubelet"]);
    assert_eq!(reasons(&seen), [Reason::RolloutHalted]);
}

#[test]
fn an_expired_certificate_is_replaced_by_a_new_join() {
    let mut seen = joined();
    machine(&mut seen).client_certificate.as_mut().unwrap().expires = seen.now;
    assert!(lines(&settle(&mut seen)).contains(&"create a bootstrap token".to_owned()));
    assert_eq!((reasons(&seen), &status(&seen).bootstrap_token), (vec![], &None));
}

#[test]
fn a_new_host_takes_over_a_serving_machine_and_changes_it_only_under_a_drain() {
    let old = joined();
    let mut seen = Observation { contact: old.contact, node: old.node, wanted: Ok(wanted(2)), ..new_host() };
    seen.us.host = "restored".into();
    let done = lines(&settle(&mut seen));
    assert_eq!(done[..2], ["claim the disruption budget", "cordon and drain the Node"]);
}

#[test]
fn no_machine_takes_over_a_control_plane_node_whatever_it_says_of_itself() {
    let old = joined();
    let node = old.node.map(|node| NodeFacts { is_control_plane: true, ..node });
    let mut seen = Observation { contact: old.contact, node, ..new_host() };
    seen.us.host = "impostor".into();
    assert_eq!(settle(&mut seen), []);
    assert_eq!((reasons(&seen), seen.identity()), (vec![Reason::NodeNameTaken], None));
}

#[test]
fn a_host_that_was_never_changed_goes_without_a_connection() {
    let mut seen = deleted(new_host());
    seen.host.finalizers_mut().push(names::HOST_FINALIZER.into());
    seen.contact = Err(blocker(Reason::Unreachable));
    assert_eq!(settle(&mut seen), [Action::SetFinalizer(false)]);
}

#[test]
fn a_silent_host_is_given_up_only_when_its_kubelet_is_silent_too() {
    let mut seen = deleted(joined());
    seen.contact = Err(blocker(Reason::Unreachable));
    settle(&mut seen);
    pass(&mut seen, 901);
    assert_eq!(settle(&mut seen), [], "the Node is still Ready");

    seen.node.as_mut().unwrap().ready = false;
    seen.last_heartbeat = Some(seen.now);
    pass(&mut seen, 899);
    assert_eq!((settle(&mut seen), reasons(&seen)), (vec![], vec![Reason::Unreachable]));

    pass(&mut seen, 1);
    let actions = settle(&mut seen);
    assert!(actions.iter().any(|action| matches!(action, Action::Announce { reason: "HostNotCleaned", .. })));
    assert!(seen.node.is_none() && !seen.has_finalizer());
}

#[test]
fn removal_spares_another_machines_node_and_another_machine_at_the_address() {
    let mut seen = deleted(joined());
    seen.node = Some(strangers_node());
    let actions = settle(&mut seen);
    assert!(seen.node.is_some() && !actions.contains(&Action::Drain) && !seen.has_finalizer());

    let mut seen = deleted(joined());
    machine(&mut seen).machine_id = "m2".into();
    assert_eq!((settle(&mut seen), reasons(&seen)), (vec![], vec![Reason::MachineChanged]));
}
