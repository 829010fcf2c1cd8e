//! A profile change on one machine: stage, drain, switch, await the Node; or roll back and halt.

use boatswain_api::{Halt, HostPhase, HostStatus, Upgrade, UpgradeStep};
use kube::ResourceExt;

use super::{Action, Plan, Reached, WATCH_CLOSELY, Wanted, await_node};
use crate::change::{Change, converge, stage};

pub(super) fn begin(reached: &Reached<'_>, wanted: &Wanted, mut plan: Plan) -> Plan {
    plan.status.upgrade = Some(Upgrade {
        revision: wanted.target.revision.clone(),
        rollout: wanted.rollout.clone(),
        step: UpgradeStep::Draining,
        was_ready: reached.node.is_some_and(|node| node.ready),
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
            finish(reached, plan, Some(news))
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
    let (Some(wanted), Some(node)) = (still_wanted, node) else { return finish(reached, plan, None) };
    if let Some(paused) = seen.paused.clone() {
        return plan.blocked([paused]);
    }
    // The wait for the budget may be long, and a stopped service should not have to sit it out.
    let mut changes = stage(probe, &wanted.target);
    changes.extend(converge(probe, None, Vec::new()));
    if !changes.is_empty() {
        return plan.doing("staging the new files", [Action::Apply(changes)]);
    }
    let actions = [Action::ClaimBudget, Action::CheckRollout(wanted.rollout.clone()), Action::Drain];
    let next =
        Upgrade { step: UpgradeStep::Switching, was_ready: upgrade.was_ready || node.ready, ..upgrade };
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
            let changes = [Change::KeepForRollback].into_iter().chain(changes).collect();
            return plan.doing("switching to the new files", [Action::Apply(changes)]);
        }
        if !probe.ledger.can_roll_back {
            // Stored before the budget is released, so that nothing is switched without it.
            plan.status.upgrade = Some(Upgrade { step: UpgradeStep::Finishing, ..upgrade });
            return plan.doing("finishing the upgrade", []);
        }
        failure = probe.crash();
    }
    if failure.is_none() && is_back(reached, &upgrade) {
        return plan.doing("finishing the upgrade", [Action::Apply(vec![Change::Commit])]);
    }
    let timeout = seen.host.spec.ready_timeout_seconds;
    if failure.is_none() && probe.since_start(seen.now).as_secs() > timeout.into() {
        failure = Some(format!("the Node did not report Ready within {timeout} s"));
    }
    if failure.is_none() {
        return plan.waiting("waiting for the Node to be Ready", WATCH_CLOSELY);
    }
    plan.status.upgrade = Some(Upgrade { step: UpgradeStep::RollingBack, failure, ..upgrade });
    plan.doing("rolling back", [])
}

fn roll_back(reached: &Reached<'_>, upgrade: Upgrade, plan: Plan) -> Plan {
    let Reached { seen, probe, .. } = reached;
    let message = upgrade.failure.clone().unwrap_or_default();
    let superseding = seen.wanted.as_ref().ok().filter(|wanted| wanted.rollout != upgrade.rollout);
    // The halt is stored before the budget is released, so the next Host to claim it finds the halt.
    if seen.wanted.is_ok() && superseding.is_none() && seen.halt.is_none() {
        let halt = Halt { rollout: upgrade.rollout, host: seen.host.name_any(), message };
        return plan.doing("rolling back", [Action::HaltRollout(halt)]);
    }
    let changes =
        if probe.ledger.can_roll_back { vec![Change::RollBack] } else { converge(probe, None, Vec::new()) };
    if !changes.is_empty() {
        return plan.doing("rolling back", [Action::Apply(changes)]);
    }
    if is_back(reached, &upgrade) || reached.node.is_none() {
        let news =
            Action::warn("UpgradeRolledBack", format!("The profile change was rolled back: {message}"));
        return finish(reached, plan, Some(news));
    }
    match superseding {
        // The old files did not bring it back either, but the corrected profile may.
        Some(wanted) if seen.halt.is_none() => begin(reached, wanted, plan),
        _ => await_node(reached, plan).blocked(seen.halt_blocker()),
    }
}

/// A Node stays Ready for most of a minute after its kubelet dies, so only a report from the
/// restarted kubelet counts.
fn is_back(reached: &Reached<'_>, upgrade: &Upgrade) -> bool {
    reached.node.is_some_and(|node| {
        node.reported > reached.probe.ledger.started && (node.ready || !upgrade.was_ready)
    })
}

fn finish(reached: &Reached<'_>, plan: Plan, news: Option<Action>) -> Plan {
    let actions = [Action::Uncordon, Action::ReleaseBudget].into_iter().chain(news);
    plan.doing("finishing the upgrade", actions).then_record(|status| {
        let revision = reached.probe.ledger.revision.clone();
        *status = HostStatus {
            upgrade: None,
            activity: None,
            phase: Some(HostPhase::Joined),
            revision,
            ..status.clone()
        };
    })
}
