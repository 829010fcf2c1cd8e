//! The planner against the rehearsal's model: tables for each decision, and properties over kills and drift.

use boatswain_api::{Host, HostSpec, UpgradeStep};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use proptest::{prelude::*, test_runner::RngSeed};

use super::{rehearsal::perform, *};
use crate::{
    fixtures,
    probe::{Owner, Service},
    target::{Content, Target, TargetFile},
};

fn wanted(version: u8) -> Wanted {
    let file = |path: &str, text: &str, restarts| TargetFile {
        path: path.to_owned(),
        mode: 0o644,
        content: Content::text(text),
        restarts,
    };
    let files = vec![
        file("/kubelet", &format!("kubelet {version}"), Some(Service::Kubelet)),
        file("/containerd", "containerd", Some(Service::Containerd)),
        file(&format!("/extra-{version}"), "extra", None),
    ];
    let target = Target::new(files, vec![Content::text("images")], vec!["app".into()], false);
    Wanted { target, rollout: format!("rollout-{version}"), registration_taints: String::new() }
}

fn new_host() -> Observation {
    Observation {
        now: Timestamp::from_second(1_000_000).unwrap(),
        host: Host::new("a", HostSpec::new("10.0.0.7", "core", "key")),
        us: Owner { cluster: "cluster".into(), host: "a-uid".into() },
        contact: Ok(fixtures::fresh_machine()),
        host_key: None,
        bastion_host_key: None,
        wanted: Ok(wanted(1)),
        halt: None,
        paused: None,
        node: None,
        marks_patch: None,
        last_heartbeat: None,
        rivals: Rivals::default(),
        holds_budget: false,
        token_id: "token0".into(),
        switch_failure: None,
    }
}

/// Plans and performs until `stop` holds or nothing is left to do.
fn run_until(seen: &mut Observation, stop: impl Fn(&Observation) -> bool) -> Vec<Action> {
    let mut done = Vec::new();
    for _ in 0..64 {
        let plan = plan(seen);
        if stop(seen) || (plan.actions.is_empty() && seen.host.status.as_ref() == Some(&plan.status)) {
            return done;
        }
        seen.host.status = Some(plan.status);
        plan.actions.iter().for_each(|action| perform(seen, action));
        done.extend(plan.actions);
    }
    panic!("no end to the plans: {done:#?}");
}

fn settle(seen: &mut Observation) -> Vec<Action> {
    run_until(seen, |_| false)
}

fn joined() -> Observation {
    let mut seen = new_host();
    settle(&mut seen);
    pass(&mut seen, 600);
    seen
}

fn switched() -> Observation {
    let mut seen = joined();
    seen.wanted = Ok(wanted(2));
    run_until(&mut seen, |seen| seen.contact.as_ref().unwrap().ledger.can_roll_back);
    seen
}

fn deleted(mut seen: Observation) -> Observation {
    seen.host.metadata.deletion_timestamp = Some(Time(seen.now));
    seen
}

fn pass(seen: &mut Observation, seconds: i64) {
    seen.now += SignedDuration::from_secs(seconds);
}

fn machine(seen: &mut Observation) -> &mut Probe {
    seen.contact.as_mut().unwrap()
}

fn status(seen: &Observation) -> &HostStatus {
    seen.host.status.as_ref().unwrap()
}

fn lines(actions: &[Action]) -> Vec<String> {
    actions.iter().flat_map(Action::describe).collect()
}

fn reasons(seen: &Observation) -> Vec<Reason> {
    plan(seen).blockers.iter().map(|blocker| blocker.reason).collect()
}

fn blocker(reason: Reason) -> Blocker {
    Blocker::new(reason, ObjectRef::cluster("Host", "a"), "It is so.", "Mend it.")
}

fn strangers_node() -> NodeFacts {
    NodeFacts { uid: "other".into(), machine_id: "m2".into(), ..joined().node.unwrap() }
}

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
    let cases: [(Spoil, Reason); 10] = [
        (|seen| machine(seen).swap_enabled = true, Reason::SwapEnabled),
        (|seen| machine(seen).clock_offset = SignedDuration::from_mins(-2), Reason::ClockSkew),
        (|seen| machine(seen).hostname = "under_score".into(), Reason::NodeNameInvalid),
        (|seen| machine(seen).hostname = "localhost.localdomain".into(), Reason::NodeNameInvalid),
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

#[derive(Clone, Debug)]
enum Happening {
    /// The controller runs this many single effects, and is then killed.
    RunThenKill(usize),
    EditFile(usize),
    StopService(Service),
    ChangeProfile(u8),
    DeleteNode,
    Wait(i64),
}

fn happenings() -> impl Strategy<Value = Vec<Happening>> {
    let happening = prop_oneof![
        5 => (0..30usize).prop_map(Happening::RunThenKill),
        1 => (0..3usize).prop_map(Happening::EditFile),
        1 => prop::sample::select(Service::ALL.to_vec()).prop_map(Happening::StopService),
        2 => (1..4u8).prop_map(Happening::ChangeProfile),
        1 => Just(Happening::DeleteNode),
        1 => (1..2000i64).prop_map(Happening::Wait),
    ];
    prop::collection::vec(happening, 0..14)
}

/// Splits SSH commands into single changes, so that a kill can fall inside one.
fn effects(actions: Vec<Action>) -> Vec<Action> {
    let split = |action| match action {
        Action::Apply(changes) => changes.into_iter().map(|change| Action::Apply(vec![change])).collect(),
        other => vec![other],
    };
    actions.into_iter().flat_map(split).collect()
}

fn check_effect(seen: &Observation, effect: &Action) {
    let Action::Apply(changes) = effect else { return };
    let ledger = &seen.contact.as_ref().unwrap().ledger;
    assert!(seen.has_finalizer() && seen.identity().is_some(), "a change came before its intent was stored");
    match &changes[0] {
        Change::Claim { .. } => {}
        _ if ledger.owner.as_ref() != Some(&seen.us) => panic!("{effect:?} on a machine that is not ours"),
        Change::Write { path, sha256, .. } => {
            assert!(ledger.files.contains(path) && ledger.staged.contains(sha256))
        }
        Change::GiveToken => assert_eq!(status(seen).bootstrap_token.as_ref().unwrap().id, seen.token_id),
        Change::Clean | Change::KeepForRollback => assert!(seen.holds_budget || seen.node.is_none()),
        _ => {}
    }
}

fn live_through(seen: &mut Observation, happenings: Vec<Happening>) {
    for (index, happening) in happenings.into_iter().enumerate() {
        match happening {
            Happening::RunThenKill(mut left) => {
                while left > 0 {
                    let plan = plan(seen);
                    seen.host.status = Some(plan.status);
                    left -= 1;
                    for effect in effects(plan.actions).iter().take(left) {
                        check_effect(seen, effect);
                        perform(seen, effect);
                        left -= 1;
                    }
                }
                seen.token_id = format!("token{}", index + 1);
            }
            Happening::EditFile(nth) => {
                machine(seen)
                    .files
                    .values_mut()
                    .skip(nth)
                    .take(1)
                    .for_each(|file| file.sha256 = "edited".into());
            }
            Happening::StopService(service) => {
                machine(seen).services.entry(service).or_default().started = false
            }
            Happening::ChangeProfile(version) => seen.wanted = Ok(wanted(version)),
            Happening::DeleteNode => seen.node = None,
            Happening::Wait(seconds) => pass(seen, seconds),
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), cases: 2000, ..ProptestConfig::default() })]

    #[test]
    fn whatever_happens_a_host_converges_and_planning_again_is_empty(happenings in happenings()) {
        let mut seen = new_host();
        live_through(&mut seen, happenings);
        settle(&mut seen);

        let again = plan(&seen);
        prop_assert_eq!((again.actions, again.blockers, again.look_again), (vec![], vec![], None));
        prop_assert_eq!((seen.phase(), seen.holds_budget), (HostPhase::Joined, false));
        prop_assert_eq!((&status(&seen).bootstrap_token, &status(&seen).upgrade), (&None, &None));
        let (probe, target) = (seen.contact.unwrap(), seen.wanted.unwrap().target);
        let held: Vec<_> = probe.files.iter().map(|(path, file)| (path, &file.sha256)).collect();
        let expected: Vec<_> = target.files.iter().map(|file| (&file.path, &file.content.sha256)).collect();
        prop_assert_eq!(held, expected);
    }

    #[test]
    fn a_host_deleted_at_any_moment_leaves_nothing(before in happenings(), after in happenings()) {
        let mut seen = new_host();
        live_through(&mut seen, before);
        let mut seen = deleted(seen);
        live_through(&mut seen, after);
        settle(&mut seen);

        prop_assert!(!seen.has_finalizer() && !seen.holds_budget && seen.node.is_none());
        prop_assert!(seen.host.status.iter().all(|status| status.bootstrap_token.is_none()));
        let probe = seen.contact.unwrap();
        prop_assert!(probe.files.is_empty() && probe.ledger.owner.is_none() && probe.client_certificate.is_none());
    }
}
