//! An episode is one stretch of one trouble on one object. Each may have another as its cause, and an event that ends it.

use std::collections::HashMap;

use super::{
    relations::{Relations, workload},
    signs::{self, Relief, Trouble},
};
use crate::{event::Event, phrases::between};

/// After this many quiet seconds, the same trouble is a new one.
pub(super) const GAP: i64 = 600;
/// An effect follows its cause within this many seconds.
const REACH: i64 = 300;
/// Ages are rounded, so an effect may seem to come first by this much.
const ROUNDING: i64 = 60;
/// A container that keeps crashing is started again at least every five minutes.
const LONGEST_BACKOFF: i64 = 360;
/// Only the latest few are weighed as causes, so that the work stays linear.
const CANDIDATES: usize = 16;

pub(super) struct Episode {
    pub(super) object: usize,
    pub(super) trouble: Trouble,
    /// What tells its cause apart, and the event that said so.
    pub(super) key: Option<(String, usize)>,
    pub(super) events: Vec<usize>,
    pub(super) start: i64,
    pub(super) end: i64,
    pub(super) cause: Option<usize>,
    pub(super) relief: Option<usize>,
}

/// The events in order, each with a time in seconds that grows toward `end`.
pub(super) struct Course<'a> {
    pub(super) events: &'a [Event],
    pub(super) times: &'a [i64],
    pub(super) end: i64,
    pub(super) relations: &'a Relations,
}

impl Course<'_> {
    pub(super) fn episodes(&self) -> Vec<Episode> {
        let mut episodes = self.gather();
        self.find_reliefs(&mut episodes);
        self.find_causes(&mut episodes);
        episodes
    }

    fn time(&self, event: usize) -> i64 {
        self.times.get(event).copied().unwrap_or_default()
    }

    fn gather(&self) -> Vec<Episode> {
        let (mut episodes, mut open) = (Vec::<Episode>::new(), HashMap::new());
        for ((position, event), object) in
            self.events.iter().enumerate().zip(self.relations.subjects.iter().copied())
        {
            let Some((trouble, key)) = signs::trouble(event) else { continue };
            let end = self.time(position);
            let start = end
                - event
                    .first_age_seconds
                    .zip(event.age_seconds)
                    .map_or(0, |(first, last)| (first - last).max(0));
            let distinct = key.clone().filter(|_| matches!(trouble, Trouble::Other | Trouble::MissingObject));
            let latest = open.entry((object, trouble, distinct)).or_insert(usize::MAX);
            let key = key.map(|key| (key, position));
            match episodes.get_mut(*latest).filter(|episode| start - episode.end <= GAP) {
                Some(episode) => {
                    episode.events.push(position);
                    (episode.start, episode.end) = (episode.start.min(start), end);
                    episode.key = episode.key.take().or(key);
                }
                None => {
                    *latest = episodes.len();
                    episodes.push(Episode {
                        object,
                        trouble,
                        key,
                        events: vec![position],
                        start,
                        end,
                        cause: None,
                        relief: None,
                    });
                }
            }
        }
        episodes
    }

    /// What the pods that stand in for each other share.
    pub(super) fn siblings(&self, object: usize) -> (Option<&str>, &str) {
        self.relations
            .objects
            .get(object)
            .map_or((None, ""), |it| (it.name.namespace.as_deref(), workload(&it.name.name)))
    }

    fn find_reliefs(&self, episodes: &mut [Episode]) {
        let (mut reliefs, mut starts) = (HashMap::<_, Vec<usize>>::new(), HashMap::<_, Vec<usize>>::new());
        for ((position, event), object) in
            self.events.iter().enumerate().zip(self.relations.subjects.iter().copied())
        {
            let Some(relief) = signs::relief(event) else { continue };
            // A pod that leads is running.
            for object in self.relations.lineage(object).take(if relief == Relief::Leading { 2 } else { 1 }) {
                reliefs.entry((object, relief)).or_default().push(position);
            }
            if relief == Relief::Started {
                starts.entry(self.siblings(object)).or_default().push(position);
            }
        }
        for episode in episodes {
            let last = episode.events.last().copied().unwrap_or_default();
            let next = |all: Option<&Vec<usize>>| {
                all?.get(all?.partition_point(|position| *position < last)).copied()
            };
            // Another container's image says nothing of this one.
            let image = |position: &usize| between(&self.events.get(*position)?.message, "mage \"", "\"");
            let failed =
                episode.events.iter().rev().filter(|_| episode.trouble == Trouble::Pull).find_map(image);
            let next_relief = |all: Option<&Vec<usize>>| {
                let later =
                    all?.iter().skip(all?.partition_point(|position| *position < last)).take(CANDIDATES);
                let repository = |image: &'_ str| {
                    image
                        .split('@')
                        .next()
                        .and_then(|it| it.rsplit('/').next()?.split(':').next())
                        .map(str::to_owned)
                };
                later.copied().find(|at| {
                    failed
                        .zip(image(at))
                        .is_none_or(|(failed, pulled)| repository(failed) == repository(pulled))
                })
            };
            let lasts = |relief: &Relief, position: &usize| {
                episode.trouble != Trouble::Crash
                    || *relief != Relief::Started
                    || self.end - self.time(*position) > LONGEST_BACKOFF
            };
            let owners = if episode.trouble == Trouble::Notice { 2 } else { 1 };
            let own =
                self.relations.lineage(episode.object).take(owners).flat_map(|object| {
                    let reliefs = &reliefs;
                    episode.trouble.reliefs().iter().filter_map(move |it| {
                        next_relief(reliefs.get(&(object, *it))).filter(|at| lasts(it, at))
                    })
                });
            let is_gone = episode.trouble == Trouble::Eviction
                || next(reliefs.get(&(episode.object, Relief::Stopped))).is_some();
            episode.relief =
                own.min().or_else(|| next(starts.get(&self.siblings(episode.object))).filter(|_| is_gone));
        }
    }

    fn find_causes(&self, episodes: &mut [Episode]) {
        let mut within = HashMap::<usize, Vec<(i64, usize)>>::new();
        for (position, episode) in episodes.iter().enumerate() {
            self.relations
                .lineage(episode.object)
                .for_each(|it| within.entry(it).or_default().push((episode.start, position)));
        }
        within.values_mut().for_each(|all| all.sort_unstable());
        let cause_of = |effect: &Episode| {
            let node = self.relations.objects.get(effect.object).and_then(|object| object.node);
            let near = [Some(effect.object), node].into_iter().filter_map(|object| within.get(&object?));
            let candidates = near.flat_map(|all| {
                let begun = all.partition_point(|(start, _)| *start <= effect.start + ROUNDING);
                all.iter()
                    .take(begun)
                    .rev()
                    .take(CANDIDATES)
                    .filter_map(|(_, at)| Some((*at, episodes.get(*at)?)))
            });
            let reaches = |cause: &Episode| {
                let end = match (cause.trouble, cause.relief) {
                    (Trouble::NodeDown, relief) => relief.map_or(self.end, |relief| self.time(relief)),
                    _ => cause.end,
                };
                cause.trouble.leads_to(effect.trouble) && effect.start <= end + REACH
            };
            candidates
                .filter(|(_, cause)| reaches(cause))
                .min_by_key(|(_, cause)| cause.trouble)
                .map(|(at, _)| at)
        };
        let causes: Vec<Option<usize>> = episodes.iter().map(cause_of).collect();
        episodes.iter_mut().zip(causes).for_each(|(episode, cause)| episode.cause = cause);
    }
}
