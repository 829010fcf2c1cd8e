//! A profile change on one machine: stage, drain, switch, await the Node; or roll back and halt.

use boatswain_api::{Halt, HostPhase, HostStatus, Upgrade, UpgradeStep, text::one_line};
use jiff::SignedDuration;
use kube::ResourceExt;

use super::{Action, Observation, Plan, Reached, WATCH_CLOSELY, Wanted, await_node, is_serving};
use crate::{
    change::{Change, converge, stage},
    probe::Service,
};

/// How long a drained Node that is still Ready waits for its machine to answer, before it serves again.
const DRAINED_PATIENCE: SignedDuration = SignedDuration::from_mins(5);

/// A machine that is lost before its switch must not keep its share of the budget.
pub(super) fn without_the_machine(seen: &Observation, plan: Plan) -> Plan {
    let draining = plan.status.upgrade.as_ref().is_some_and(|upgrade| upgrade.step == UpgradeStep::Draining);
    let just_now = plan
        .status
        .silent_since
        .as_ref()
        .is_some_and(|since| seen.now.duration_since(since.0) < DRAINED_PATIENCE);
    if !draining || (just_now && seen.our_node().is_some_and(|node| node.ready)) {
        return plan;
    }
    let revision = plan.status.revision.clone();
    finish(revision, plan, None)
}

pub(super) fn begin(reached: &Reached<'_>, wanted: &Wanted, mut plan: Plan) -> Plan {
    plan.status.upgrade = Some(Upgrade {
        revision: wanted.target.revision.clone(),
        rollout: wanted.rollout.clone(),
        step: UpgradeStep::Draining,
        was_ready: reached.node.is_some_and(|node| node.ready),
        was_lagging: reached.probe.laggard().is_some(),
        failure: None,
    });
    plan.phase(HostPhase::Upgrading).doing("staging the new files", [])
}

pub(super) fn advance(reached: &Reached<'_>, mut upgrade: Upgrade, mut plan: Plan) -> Plan {
    // A profile that changes again is followed at once. The files to roll back to stay the first ones.
    if let Ok(wanted) = &reached.seen.wanted
        && matches!(upgrade.step, UpgradeStep::Draining | UpgradeStep::Switching)
    {
        upgrade.revision.clone_from(&wanted.target.revision);
        upgrade.rollout.clone_from(&wanted.rollout);
        plan.status.upgrade = Some(upgrade.clone());
    }
    match upgrade.step {
        UpgradeStep::Draining => drain(reached, upgrade, plan),
        UpgradeStep::Switching => switch(reached, upgrade, plan),
        UpgradeStep::Finishing => {
            let news = Action::announce("Upgraded", format!("Now runs revision {}.", upgrade.revision));
            finish(reached.probe.ledger.revision.clone(), plan, Some(news))
        }
        UpgradeStep::RollingBack => roll_back(reached, upgrade, plan),
    }
}

fn drain(reached: &Reached<'_>, upgrade: Upgrade, plan: Plan) -> Plan {
    let Reached { seen, probe, identity, node } = reached;
    let still_wanted = seen.wanted.as_ref().ok().filter(|wanted| {
        probe.ledger.revision.as_ref() != Some(&wanted.target.revision)
            && seen.halt.is_none()
            && probe.ledger.owner.as_ref() == Some(&seen.us)
            && probe.has_credentials(&identity.node_name, seen.now)
    });
    let (Some(wanted), Some(node)) = (still_wanted, node) else {
        return finish(reached.probe.ledger.revision.clone(), plan, None);
    };
    if let Some(paused) = seen.any_pause() {
        return plan.blocked([paused]);
    }
    // The wait for the budget may be long, and a stopped service should not have to sit it out.
    let mut changes = stage(probe, &wanted.target);
    // On a Node that is down anyway, the new files may be the very thing that its services need.
    changes.extend(node.ready.then(|| converge(probe, None, Vec::new())).into_iter().flatten());
    if !changes.is_empty() {
        return plan.doing("staging the new files", [Action::Apply(changes)]);
    }
    let actions = [Action::ClaimBudget, Action::CheckRollout(wanted.rollout.clone()), Action::Drain];
    let next = Upgrade {
        step: UpgradeStep::Switching,
        was_ready: upgrade.was_ready || node.ready,
        was_lagging: probe.laggard().is_some(),
        ..upgrade
    };
    plan.doing("draining the Node", actions).then_record(|status| status.upgrade = Some(next))
}

fn switch(reached: &Reached<'_>, upgrade: Upgrade, mut plan: Plan) -> Plan {
    let Reached { seen, probe, .. } = reached;
    let mut failure = seen.switch_failure.clone();
    if failure.is_none() {
        let target = seen.wanted.as_ref().ok().map(|wanted| &wanted.target);
        if let Err(blocker) = &seen.wanted
            && probe.ledger.revision.as_ref() != Some(&upgrade.revision)
        {
            return plan.blocked([blocker.clone()]);
        }
        let changes = converge(probe, target, Vec::new());
        if !changes.is_empty() {
            if seen.halt.is_some() && !probe.ledger.can_roll_back {
                return finish(probe.ledger.revision.clone(), plan, None);
            }
            if let Some(paused) = seen.any_pause() {
                return plan.blocked([paused]);
            }
            let changes = [Change::KeepForRollback].into_iter().chain(changes).collect();
            return plan.doing("switching to the new files", [Action::Apply(changes)]);
        }
        if !probe.ledger.can_roll_back {
            // Stored before the budget is released, so that nothing is switched without it.
            plan.status.upgrade = Some(Upgrade { step: UpgradeStep::Finishing, ..upgrade });
            return plan.doing("finishing the upgrade", []);
        }
        failure = if upgrade.was_lagging { probe.crash_among(&Service::CORE) } else { probe.crash() };
    }
    if failure.is_none() && is_back(reached, &upgrade) {
        return plan.doing("finishing the upgrade", [Action::Apply(vec![Change::Commit])]);
    }
    let timeout = seen.host.spec.ready_timeout_seconds;
    if failure.is_none() && probe.since_start(seen.now).as_secs() > timeout.into() {
        failure = Some(match probe.laggard() {
            Some((service, words)) => {
                format!("{} did not come up within {timeout} s: {words}", service.name())
            }
            None => format!("the Node did not report Ready within {timeout} s"),
        });
    }
    if failure.is_none() {
        return plan.waiting("waiting for the Node to be Ready", WATCH_CLOSELY);
    }
    let failure = failure.map(|words| one_line(&words, 600));
    plan.status.upgrade = Some(Upgrade { step: UpgradeStep::RollingBack, failure, ..upgrade });
    plan.doing("rolling back", [])
}

fn roll_back(reached: &Reached<'_>, upgrade: Upgrade, mut plan: Plan) -> Plan {
    let Reached { seen, probe, identity, node } = reached;
    let message = upgrade.failure.clone().unwrap_or_default();
    let superseding = seen.wanted.as_ref().ok().filter(|wanted| wanted.rollout != upgrade.rollout);
    let halt =
        Halt { rollout: upgrade.rollout.clone(), host: seen.host.name_any(), message: message.clone() };
    if !upgrade.was_ready {
        // A Node that was broken already says nothing about the profile, so the other hosts go on.
        plan.status.halted = Some(halt);
    } else if seen.wanted.is_ok() && superseding.is_none() && seen.halt.is_none() {
        // The halt is stored before the budget is released, so the next Host to claim it finds the halt.
        return plan.doing("rolling back", [Action::HaltRollout(halt)]);
    }
    if probe.ledger.can_roll_back {
        return plan.doing("rolling back", [Action::Apply(vec![Change::RollBack])]);
    }
    let restarts = converge(probe, None, Vec::new());
    let cannot_return =
        !upgrade.was_ready || node.is_none() || !probe.has_credentials(&identity.node_name, seen.now);
    // A lesser service that stays down is no reason to keep a Ready Node drained, and the budget with it.
    let only_lags = node.is_some_and(|node| node.ready)
        && probe.laggard().is_some()
        && probe.since_start(seen.now).as_secs() > seen.host.spec.ready_timeout_seconds.into();
    if cannot_return || only_lags || (restarts.is_empty() && is_back(reached, &upgrade)) {
        let news =
            Action::warn("UpgradeRolledBack", format!("The profile change was rolled back: {message}"));
        return finish(probe.ledger.revision.clone(), plan, Some(news));
    }
    match superseding {
        // The old files may never bring it back, but the corrected profile may.
        Some(wanted) if seen.halt.is_none() => begin(reached, wanted, plan),
        _ if !restarts.is_empty() => plan.doing("rolling back", [Action::Apply(restarts)]),
        _ => await_node(reached, plan).blocked(seen.halt_blocker()),
    }
}

/// A Node stays Ready for most of a minute after its kubelet dies, so only a report from the
/// restarted kubelet counts.
fn is_back(reached: &Reached<'_>, upgrade: &Upgrade) -> bool {
    reached.node.is_some_and(|node| {
        let works = if upgrade.was_lagging { node.ready } else { is_serving(reached) };
        node.reported > reached.probe.ledger.started && (works || !upgrade.was_ready)
    })
}

fn finish(revision: Option<String>, plan: Plan, news: Option<Action>) -> Plan {
    let actions = [Action::Uncordon, Action::ReleaseBudget].into_iter().chain(news);
    plan.doing("finishing the upgrade", actions).then_record(|status| {
        *status = HostStatus {
            upgrade: None,
            activity: None,
            phase: Some(HostPhase::Joined),
            revision,
            ..status.clone()
        };
    })
}
