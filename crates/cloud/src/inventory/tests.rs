//! The ledger, poll by poll, on a clock of its own.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use proptest::{prelude::*, test_runner::RngSeed};
use tokio::time::Instant;

use super::{Clue, Interest, NODE_HOLDER, Pace, Poll, ledger::Ledger};
use crate::{Circumstances, CloudError, Doubt, ErrorClass, Existence, Vm, VmState};

const PACE: Pace = Pace { interval: Duration::from_secs(30), gone_after: Duration::from_secs(300) };
const OLD: Interest = Interest {
    seen_since: Some(Timestamp::UNIX_EPOCH),
    interruptible: false,
    leaving: false,
    frozen: false,
    confirmed: false,
};

pub(crate) fn vm(id: &str, state: VmState) -> Vm {
    Vm {
        provider_id: format!("aws:///z/{id}"),
        state,
        zone: "z".to_owned(),
        instance_type: "t".to_owned(),
        addresses: Vec::new(),
        interruptible: false,
        doomed: false,
        particulars: None,
        name: None,
        machine_uid: None,
        clusters: Vec::new(),
    }
}

/// A cloud whose VMs are named by number, and a ledger that holds them all.
struct Fleet {
    ledger: Ledger,
    now: (Instant, Timestamp),
    vms: HashMap<String, Vm>,
    untagged: bool,
    asked: usize,
}

impl Fleet {
    fn of(size: usize) -> Self {
        let now = (Instant::now(), Timestamp::from_second(1_000_000).unwrap());
        let vms: HashMap<_, _> =
            (0..size).map(|n| (n.to_string(), vm(&n.to_string(), VmState::Running))).collect();
        let mut ledger = Ledger::new(PACE, now.0);
        vms.keys().for_each(|id| ledger.hold(id, id, OLD));
        let mut fleet = Self { ledger, now, vms, untagged: false, asked: 0 };
        fleet.poll(1);
        fleet
    }

    fn tick(&mut self) {
        self.now = (self.now.0 + PACE.interval, self.now.1 + PACE.interval);
    }

    /// Returns the holders that the last poll woke.
    fn poll(&mut self, times: usize) -> Vec<String> {
        let mut woken = Vec::new();
        for _ in 0..times {
            self.tick();
            let mut answers = if self.untagged { HashMap::new() } else { self.vms.clone() };
            let asked = self.ledger.to_ask(&answers, self.now.1);
            self.asked += asked.len();
            answers.extend(asked.iter().filter_map(|id| Some((id.clone(), self.vms.get(id)?.clone()))));
            let poll = Poll { vms: answers, asked: asked.into_iter().collect(), ..Poll::default() };
            woken = self.ledger.absorb(Ok(poll), self.now);
        }
        woken
    }

    fn fail(&mut self, class: ErrorClass) -> Vec<String> {
        self.tick();
        self.ledger.absorb(Err(CloudError::new(class, "no")), self.now)
    }

    fn terminate(&mut self, ids: impl IntoIterator<Item = usize>) {
        ids.into_iter().for_each(|id| self.vms.get_mut(&id.to_string()).unwrap().state = VmState::Terminated);
    }

    fn verdict(&self, id: usize) -> Existence {
        self.ledger
            .sighting(&id.to_string())
            .existence(Circumstances { seen_here: true, ..Default::default() })
    }

    fn is_gone(&self, id: usize) -> bool {
        matches!(self.verdict(id), Existence::Gone(_))
    }
}

#[test]
fn a_settled_fleet_wakes_nobody_and_needs_only_the_listing() {
    let mut fleet = Fleet::of(5);
    assert_eq!((fleet.poll(3), fleet.asked, fleet.ledger.is_changing()), (vec![], 0, false));
}

#[test]
fn a_stray_keeps_the_polls_going_through_an_outage_but_not_past_its_credentials() {
    let (mut fleet, clusters) = (Fleet::of(0), ["ours".to_owned()].into());
    assert!(!fleet.ledger.serves_machines(&clusters));
    fleet.vms.insert("1".into(), Vm { clusters: vec!["ours".into()], ..vm("1", VmState::Running) });
    fleet.poll(1);
    for _ in 0..10 {
        fleet.fail(ErrorClass::Transient);
    }
    assert!(fleet.ledger.serves_machines(&clusters));
    fleet.fail(ErrorClass::Credentials);
    assert!(!fleet.ledger.serves_machines(&clusters));
}

#[test]
fn a_terminated_vm_is_gone_at_the_second_poll_and_stays_so() {
    let mut fleet = Fleet::of(5);
    fleet.terminate([1]);
    assert_eq!(fleet.poll(1), ["1"]);
    assert!(!fleet.is_gone(1) && fleet.ledger.is_changing());
    assert_eq!(fleet.poll(1), ["1"]);
    fleet.vms.remove("1");
    fleet.poll(1);
    fleet.fail(ErrorClass::Credentials);
    assert!(fleet.is_gone(1));
    assert_eq!(fleet.asked, 1);
}

#[test]
fn stripped_tags_change_nothing() {
    let mut fleet = Fleet::of(5);
    fleet.untagged = true;
    assert!(fleet.poll(100).is_empty());
    assert!(matches!(fleet.verdict(0), Existence::Present(_)));
}

#[test]
fn a_denial_must_last_and_an_error_starts_it_over() {
    let mut fleet = Fleet::of(5);
    fleet.vms.remove("2");
    fleet.poll(10);
    assert_eq!(fleet.verdict(2), Existence::Unknown(Doubt::Denied));
    fleet.fail(ErrorClass::Transient);
    fleet.poll(10);
    assert!(!fleet.is_gone(2));
    assert_eq!(fleet.poll(1), ["2"]);
    assert!(fleet.is_gone(2));
}

#[test]
fn a_new_vm_has_time_to_become_visible() {
    let mut fleet = Fleet::of(0);
    fleet.ledger.hold("7", "7", Interest { seen_since: Some(fleet.now.1), ..OLD });
    fleet.ledger.note(Arc::new(vm("7", VmState::Pending)));
    fleet.poll(1);
    assert_eq!((fleet.asked, matches!(fleet.verdict(7), Existence::Present(_))), (0, true));
    fleet.poll(38);
    assert!(!fleet.is_gone(7));
    fleet.poll(1);
    assert!(fleet.is_gone(7));
}

#[test]
fn one_failed_poll_is_no_news_but_lasting_failure_and_refused_credentials_are() {
    let mut fleet = Fleet::of(2);
    assert_eq!([(); 4].map(|()| fleet.fail(ErrorClass::Throttled).len()), [0, 0, 2, 0]);
    assert_eq!(fleet.poll(1).len(), 2);
    assert_eq!(fleet.fail(ErrorClass::Credentials).len(), 2);
}

#[test]
fn many_that_vanish_at_once_freeze_until_they_return() {
    let mut fleet = Fleet::of(8);
    let all = std::mem::take(&mut fleet.vms);
    fleet.poll(100);
    assert!((0..8).all(|id| fleet.verdict(id) == Existence::Unknown(Doubt::Frozen)));
    fleet.vms = all;
    fleet.terminate([0]);
    fleet.poll(2);
    assert!(matches!(fleet.verdict(1), Existence::Present(_)));
}

#[test]
fn those_that_were_replaced_a_moment_ago_count_toward_a_freeze() {
    let mut fleet = Fleet::of(8);
    fleet.terminate([0, 1]);
    fleet.poll(2);
    assert!(fleet.is_gone(0) && fleet.is_gone(1));
    ["0", "1"].iter().for_each(|id| fleet.ledger.release(id, id));
    fleet.terminate([2]);
    fleet.poll(2);
    assert_eq!(fleet.verdict(2), Existence::Unknown(Doubt::Frozen));

    fleet.ledger.hold("2", "2", Interest { confirmed: true, ..OLD });
    fleet.terminate([3]);
    fleet.poll(2);
    assert!(fleet.is_gone(3));
}

#[test]
fn a_recorded_freeze_takes_in_the_next_vm_to_vanish() {
    let mut fleet = Fleet::of(8);
    fleet.ledger.hold("0", "0", Interest { frozen: true, ..OLD });
    fleet.terminate([0, 1]);
    fleet.poll(2);
    assert_eq!(fleet.verdict(1), Existence::Unknown(Doubt::Frozen));
}

#[test]
fn a_scale_down_and_reclaimed_spot_vms_freeze_nothing() {
    let mut fleet = Fleet::of(9);
    ["0", "1", "2", "3"].iter().for_each(|id| fleet.ledger.hold(id, id, Interest { leaving: true, ..OLD }));
    ["4", "5", "6", "7"].iter().for_each(|id| fleet.vms.get_mut(*id).unwrap().interruptible = true);
    fleet.terminate(0..9);
    fleet.poll(2);
    assert!((0..9).all(|id| fleet.is_gone(id)));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_vm_that_shows_itself_within_every_period_is_never_gone(steps in prop::collection::vec(0..12u8, 0..200)) {
        let mut fleet = Fleet::of(1);
        let mut denials = 0;
        for step in steps {
            fleet.vms.clear();
            match step {
                0 => drop(fleet.fail(ErrorClass::Transient)),
                1 | 2 => drop(fleet.vms.insert("0".to_owned(), vm("0", VmState::Stopped))),
                _ => {}
            }
            fleet.untagged = step == 2;
            if step > 0 {
                fleet.poll(1);
            }
            denials = if step > 2 { denials + 1 } else { 0 };
            prop_assert_eq!(fleet.is_gone(0), denials > 10);
        }
    }
}

#[test]
fn an_account_that_shows_nothing_at_all_proves_nothing_however_few_its_vms() {
    for (lists_all, is_gone) in [(true, false), (false, true)] {
        let mut fleet = Fleet::of(1);
        fleet.ledger.lists_all = lists_all;
        fleet.vms.clear();
        fleet.poll(20);
        assert_eq!(fleet.is_gone(0), is_gone);
    }
}

#[test]
fn a_vm_that_ended_before_it_was_held_is_found_and_then_asked_for_by_its_id() {
    let mut fleet = Fleet::of(5);
    fleet.vms.insert("9".to_owned(), vm("9", VmState::Terminated));
    fleet.poll(1);
    assert_eq!(
        (fleet.ledger.search(Clue::Id("9")).len(), fleet.ledger.search(Clue::Name("9")).len()),
        (1, 0)
    );
    fleet.ledger.hold("9", "9", OLD);
    fleet.poll(2);
    assert!(fleet.is_gone(9) && fleet.asked == 1);
}

#[test]
fn only_the_clusters_vms_can_be_strays_and_a_node_is_no_machine() {
    let mut fleet = Fleet::of(1);
    for (id, cluster) in [("0", "ours"), ("idle", "ours"), ("node", "ours"), ("foreign", "theirs")] {
        fleet
            .vms
            .insert(id.to_owned(), Vm { clusters: vec![cluster.to_owned()], ..vm(id, VmState::Running) });
    }
    fleet.ledger.hold(&format!("{NODE_HOLDER}n"), "node", OLD);
    fleet.poll(1);
    let strays = fleet.ledger.without_machine(&["ours".to_owned()].into());
    assert_eq!(strays.iter().map(|vm| vm.id()).collect::<Vec<_>>(), ["idle", "node"]);
}

#[test]
fn a_vm_that_was_seen_being_deleted_needs_three_denials_where_nothing_is_ever_terminated() {
    for (particulars, gone) in [(Some(Box::default()), true), (None, false)] {
        let mut fleet = Fleet::of(5);
        fleet.vms.insert("1".to_owned(), Vm { particulars, ..vm("1", VmState::ShuttingDown) });
        fleet.poll(1);
        fleet.vms.remove("1");
        fleet.poll(2);
        assert_eq!((fleet.is_gone(1), fleet.ledger.is_changing()), (false, gone));
        fleet.poll(1);
        assert_eq!(fleet.is_gone(1), gone);
    }
}

#[test]
fn a_vm_that_may_not_be_read_is_in_doubt_alone() {
    let mut fleet = Fleet::of(2);
    fleet.vms.remove("1");
    let refusal = CloudError::new(ErrorClass::Credentials, "no");
    let poll = Poll {
        vms: fleet.vms.clone(),
        hidden: [("1".to_owned(), refusal.clone())].into(),
        ..Poll::default()
    };
    assert_eq!(fleet.ledger.absorb(Ok(poll), fleet.now), ["1"]);
    assert_eq!(fleet.verdict(1), Existence::Unknown(Doubt::Unanswered(refusal)));
    assert!(matches!(fleet.verdict(0), Existence::Present(_)));
}

#[test]
fn an_account_that_shows_nothing_at_all_is_not_believed_even_of_a_spot_vm() {
    let mut fleet = Fleet::of(1);
    fleet.ledger.lists_all = true;
    fleet.ledger.hold("0", "0", Interest { interruptible: true, ..OLD });
    fleet.vms.clear();
    fleet.poll(20);
    assert_eq!(fleet.verdict(0), Existence::Unknown(Doubt::Frozen));
}
