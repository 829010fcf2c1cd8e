//! A walk's decisions. It is told what is seen and what became of each write, and says which write is next.
//! Each piece of news costs work for its own step alone.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use boatswain_manifests::{
    apply::{Failure, Fit, Outcome},
    live::PodTrouble,
};
use boatswain_runtime::Backoff;
use serde_json::Value;
use tokio::time::Instant;

use super::{
    Progress, Trouble,
    sight::Seen,
    verdict::{self, Action, Phase, Situation},
};
use crate::{
    order::{Mode, Route},
    selection::{Role, Step},
};

const PASSING_RETRY: Backoff = Backoff { first: Duration::from_millis(50), cap: Duration::from_secs(15) };
const REFUSED_RETRY: Backoff = Backoff { first: Duration::from_secs(1), cap: Duration::from_secs(60) };
/// With the back-off, this many failures take over a second.
const PATIENCE: u32 = 6;
/// So many repairs in a row may be a person's edits. More are a fight.
const FREE_REPAIRS: u32 = 3;
const CONTEST_RETRY: Backoff = Backoff { first: Duration::from_secs(1), cap: Duration::from_secs(300) };
/// A fight is over when a repair has held for this long after the next was allowed.
const CALM: Duration = Duration::from_secs(60);
/// They are stored in one ConfigMap, and nobody reads more.
const MAX_TOLD: usize = 50;

/// Where an earlier walk of the same route stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Resume {
    AfterStages(usize),
    Finished,
}

pub(crate) struct Walk {
    route: Route,
    mode: Mode,
    states: Vec<State>,
    stage: usize,
    open_chains: usize,
    done: usize,
    total: usize,
    errors: u32,
    /// The steps that want a write now.
    due: BTreeSet<usize>,
    timers: BTreeSet<(Instant, usize)>,
    /// The steps that have something to tell, or an unready workload.
    notable: BTreeSet<usize>,
}

struct State {
    seen: Seen,
    /// Whether its chain ends with it.
    is_last: bool,
    /// The earlier steps that bring its namespace and its CRD.
    namespace: Option<usize>,
    crd: Option<usize>,
    dependents: Vec<usize>,
    is_reached: bool,
    is_passed: bool,
    /// Whether it has been as this release says, and so is repaired even before it is reached.
    is_kept: bool,
    is_busy: bool,
    /// Whether the write under way restores it.
    is_repair: bool,
    failures: u32,
    failure: Option<Box<Trouble>>,
    retry: Option<Instant>,
    contest: Option<Contest>,
    rival: Option<String>,
    pod: Option<PodTrouble>,
}

#[derive(Clone, Copy)]
struct Contest {
    repairs: u32,
    next_repair: Instant,
}

impl Walk {
    pub(crate) fn new(route: Route, mode: Mode, resume: Resume, now: Instant) -> Self {
        let total = route.steps.iter().filter(|step| step.role != Role::Announce).count();
        let stage = match resume {
            Resume::AfterStages(stages) => stages.min(route.stages.len()),
            Resume::Finished => route.stages.len(),
        };
        let mut states = states_of(&route);
        let behind = route
            .stages
            .get(stage)
            .and_then(|chains| chains.first())
            .map_or(states.len(), |chain| chain.start);
        states.iter_mut().take(behind).for_each(|state| (state.is_reached, state.is_passed) = (true, true));
        let done = route.steps.iter().take(behind).filter(|step| step.role != Role::Announce).count();
        let (due, timers, notable) = Default::default();
        let mut walk =
            Self { route, mode, states, stage, open_chains: 0, done, total, errors: 0, due, timers, notable };
        let first = walk.open_stage();
        walk.settle(first, now);
        walk
    }

    pub(super) fn steps(&self) -> &[Step] {
        &self.route.steps
    }

    pub(super) fn is_finished(&self) -> bool {
        self.stage >= self.route.stages.len()
    }

    pub(super) fn see(&mut self, step: usize, seen: Seen, now: Instant) {
        let Some(state) = self.states.get_mut(step) else { return };
        if std::mem::discriminant(&state.seen) != std::mem::discriminant(&seen) {
            state.retry = None;
        }
        if let Seen::Present(sight) = &seen {
            // To restore a Job is to run it, and that must wait its turn.
            let is_applied =
                self.route.steps.get(step).is_some_and(|step| step.role == Role::Apply && !step.is_job());
            state.is_kept |= is_applied && matches!(sight.fit, Fit::Current | Fit::Drifted);
            state.rival = sight.rival.clone().or(state.rival.take());
            state.pod = state.pod.take().filter(|_| sight.selector.is_some());
        }
        state.seen = seen;
        self.settle(vec![step], now);
    }

    pub(super) fn see_pod(&mut self, step: usize, pod: Option<PodTrouble>, now: Instant) {
        self.states.get_mut(step).into_iter().for_each(|state| state.pod.clone_from(&pod));
        self.settle(vec![step], now);
    }

    /// The next write, which then counts as under way. Earlier steps come first.
    pub(super) fn next(&mut self) -> Option<(usize, Action)> {
        let step = self.due.pop_first()?;
        let action = self.situation(step)?.verdict().action?;
        let state = self.states.get_mut(step)?;
        (state.is_busy, state.is_repair) = (true, state.is_kept || state.is_passed);
        Some((step, action))
    }

    /// Ends a write. `seen` is what it showed of the object, unless a watch has shown more since.
    pub(super) fn wrote(
        &mut self,
        step: usize,
        outcome: Result<Outcome, &Failure>,
        seen: Option<Seen>,
        now: Instant,
    ) {
        let (Some(state), Some(Step { manifest, .. })) =
            (self.states.get_mut(step), self.route.steps.get(step))
        else {
            return;
        };
        state.is_busy = false;
        match outcome {
            Ok(outcome) if outcome != Outcome::Unchanged && state.is_repair => {
                let repairs = state.contest.map_or(0, |contest| contest.repairs).saturating_add(1);
                let pause = repairs
                    .checked_sub(FREE_REPAIRS)
                    .map_or(Duration::ZERO, |more| CONTEST_RETRY.after(more + 1));
                state.contest = Some(Contest { repairs, next_repair: now + pause });
                self.timers.extend([(now + pause, step), (now + pause + CALM, step)]);
            }
            Ok(_) => {}
            Err(failure) => {
                self.errors = self.errors.saturating_add(1);
                state.failures = state.failures.saturating_add(1);
                let retry = now
                    + if failure.is_passing() { PASSING_RETRY } else { REFUSED_RETRY }.after(state.failures);
                if !failure.is_passing() || (state.failures >= PATIENCE && state.failure.is_none()) {
                    state.failure = Some(Box::new(verdict::of_failure(failure, manifest)));
                }
                state.retry = Some(retry);
                self.timers.insert((retry, step));
            }
        }
        match seen {
            Some(seen) => self.see(step, seen, now),
            None => self.settle(vec![step], now),
        }
    }

    /// When time alone will next change anything.
    pub(super) fn timer(&self) -> Option<Instant> {
        self.timers.first().map(|(at, _)| *at)
    }

    pub(super) fn pass_time(&mut self, now: Instant) {
        while self.timer().is_some_and(|at| at <= now) {
            let steps = self.timers.pop_first().map(|(_, step)| step).into_iter().collect();
            self.settle(steps, now);
        }
    }

    /// The workloads that are not ready, with their selectors. Those that hold the walk up come first.
    pub(super) fn unready(&self) -> impl Iterator<Item = (usize, &Value)> {
        let with = move |is_passed: bool| {
            self.notable.iter().filter_map(move |step| match self.states.get(*step) {
                Some(state @ State { seen: Seen::Present(sight), .. }) if state.is_passed == is_passed => {
                    Some((*step, sight.selector.as_ref()?))
                }
                _ => None,
            })
        };
        with(false).chain(with(true))
    }

    pub(super) fn progress(&self) -> Progress {
        let (done, total, errors) = (self.done, self.total, self.errors);
        let mut progress = Progress {
            done,
            total,
            errors,
            stages: self.stage,
            is_finished: self.is_finished(),
            ..Progress::default()
        };
        let passed = self
            .route
            .steps
            .iter()
            .zip(&self.states)
            .filter(|(step, state)| state.is_passed && step.is_job());
        progress.jobs_run = passed.map(|(step, _)| step.manifest.id.reference()).collect();
        for index in &self.notable {
            let (Some(situation), Some(state)) = (self.situation(*index), self.states.get(*index)) else {
                continue;
            };
            let Step { manifest, role, .. } = situation.step;
            let verdict = situation.verdict();
            if *role == Role::Delete && is_terminating(&state.seen) {
                progress.deleting.push(manifest.id.reference());
            } else if state.seen == Seen::NotServed && verdict.lets_pass && progress.notes.len() < MAX_TOLD {
                progress.notes.push(format!("{} is skipped until the cluster serves its kind.", manifest.id));
            }
            let contest = is_contested(state).then(|| verdict::of_contest(manifest, state.rival.as_deref()));
            let trouble = state
                .failure
                .as_deref()
                .cloned()
                .or(contest)
                .or(verdict.trouble.filter(|_| !self.awaits_another(state)));
            if progress.troubles.len() < MAX_TOLD
                || !state.is_passed && progress.troubles.len() < 2 * MAX_TOLD
            {
                progress.troubles.extend(trouble.filter(|trouble| !progress.troubles.contains(trouble)));
            }
        }
        progress
    }

    fn situation(&self, step: usize) -> Option<Situation<'_>> {
        let state = self.states.get(step)?;
        let phase = match self.mode {
            _ if self.is_finished() => Phase::Keeping,
            Mode::Install => Phase::Installing,
            Mode::Update => Phase::Updating,
        };
        let (step, pod) = (self.route.steps.get(step)?, state.pod.as_ref());
        Some(Situation {
            step,
            seen: &state.seen,
            phase,
            is_passed: state.is_passed,
            is_provided: state.crd.is_some(),
            pod,
        })
    }

    fn awaits_another(&self, state: &State) -> bool {
        let needed =
            [state.namespace, state.crd].into_iter().flatten().filter_map(|step| self.states.get(step));
        !state.is_kept && needed.into_iter().any(|needed| !needed.is_passed)
    }

    /// Judges these steps anew, and each that the walk comes to by that.
    fn settle(&mut self, mut steps: Vec<usize>, now: Instant) {
        while let Some(step) = steps.pop() {
            self.due.remove(&step);
            let Some(verdict) = self.situation(step).map(|situation| situation.verdict()) else { continue };
            let is_free = self.states.get(step).is_some_and(|state| !self.awaits_another(state));
            let Some(state) = self.states.get_mut(step).filter(|state| state.is_reached || state.is_kept)
            else {
                continue;
            };
            state.contest = state.contest.filter(|contest| now < contest.next_repair + CALM);
            if verdict.action.is_none() {
                (state.failures, state.failure, state.retry) = (0, None, None);
            }
            let pauses = state.retry.into_iter().chain(state.contest.map(|contest| contest.next_repair));
            if verdict.action.is_some()
                && is_free
                && !state.is_busy
                && pauses.into_iter().all(|until| until <= now)
            {
                self.due.insert(step);
            }
            let is_odd = match &state.seen {
                Seen::Present(sight) => {
                    sight.selector.is_some() || sight.is_terminating || sight.finding.is_some()
                }
                other => *other == Seen::NotServed,
            };
            if (state.is_reached && (is_odd || verdict.trouble.is_some()))
                || state.failure.is_some()
                || is_contested(state)
            {
                self.notable.insert(step);
            } else {
                self.notable.remove(&step);
            }
            if verdict.lets_pass && state.is_reached && !state.is_passed {
                steps.extend(self.pass(step));
            }
        }
    }

    /// Returns the steps that this bears on.
    fn pass(&mut self, step: usize) -> Vec<usize> {
        let Some(state) = self.states.get_mut(step) else { return Vec::new() };
        state.is_passed = true;
        let (is_last, mut touched) = (state.is_last, std::mem::take(&mut state.dependents));
        self.done += usize::from(self.route.steps.get(step).is_some_and(|step| step.role != Role::Announce));
        if !is_last {
            self.states.get_mut(step + 1).into_iter().for_each(|next| next.is_reached = true);
            touched.push(step + 1);
            return touched;
        }
        self.open_chains = self.open_chains.saturating_sub(1);
        if self.open_chains == 0 {
            self.stage += 1;
            touched.extend(self.open_stage());
        }
        touched
    }

    fn open_stage(&mut self) -> Vec<usize> {
        // At the end, what an install did not look at comes to count.
        let Some(chains) = self.route.stages.get(self.stage) else { return (0..self.states.len()).collect() };
        self.open_chains = chains.len();
        let starts: Vec<usize> = chains.iter().map(|chain| chain.start).collect();
        for start in &starts {
            self.states.get_mut(*start).into_iter().for_each(|state| state.is_reached = true);
        }
        starts
    }
}

fn is_terminating(seen: &Seen) -> bool {
    matches!(seen, Seen::Present(sight) if sight.is_terminating)
}

fn is_contested(state: &State) -> bool {
    state.contest.is_some_and(|contest| contest.repairs > FREE_REPAIRS)
}

fn states_of(route: &Route) -> Vec<State> {
    let (mut namespaces, mut crds, mut states) = (HashMap::new(), HashMap::new(), Vec::<State>::new());
    let ends: BTreeSet<usize> = route.stages.iter().flatten().map(|chain| chain.end).collect();
    for (index, Step { manifest, role, .. }) in route.steps.iter().enumerate() {
        let id = &manifest.id;
        let (namespace, crd) = (
            namespaces.get(&id.namespace).copied(),
            crds.get(&(manifest.api_version.clone(), id.kind.clone())).copied(),
        );
        for needed in [namespace, crd].into_iter().flatten() {
            states.get_mut(needed).into_iter().for_each(|needed: &mut State| needed.dependents.push(index));
        }
        if *role != Role::Delete && id.is("", "Namespace") {
            namespaces.insert(&id.name, index);
        } else if *role != Role::Delete && id.is_crd() {
            crds.extend(manifest.served_kinds().into_iter().map(|kind| (kind, index)));
        }
        states.push(State {
            seen: Seen::Unknown,
            is_last: ends.contains(&(index + 1)),
            namespace,
            crd,
            dependents: Vec::new(),
            is_reached: false,
            is_passed: false,
            is_kept: false,
            is_busy: false,
            is_repair: false,
            failures: 0,
            failure: None,
            retry: None,
            contest: None,
            rival: None,
            pod: None,
        });
    }
    states
}
