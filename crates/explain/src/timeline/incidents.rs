//! Groups episodes into incidents: each with its effects, and with those that share its cause at about the same time.

use std::collections::{BTreeSet, HashMap};

use serde::Serialize;

use super::{
    episodes::{Course, Episode, GAP},
    signs::{Trouble, told},
};
use crate::wording::counted;

const NAMED: usize = 3;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Incident {
    pub(super) title: String,
    pub(super) objects: Vec<String>,
    /// Whether the listing shows its end. Most recoveries leave no event.
    pub(super) recovered: bool,
    pub(super) likely_cause: String,
    pub(super) start_age_seconds: Option<i64>,
    pub(super) end_age_seconds: Option<i64>,
    /// Positions among the events.
    pub(super) events: Vec<usize>,
    /// Those of the events that show a recovery.
    pub(super) recoveries: Vec<usize>,
}

pub(super) fn find(course: &Course<'_>) -> Vec<Incident> {
    let episodes = course.episodes();
    let mut order: Vec<(usize, &Episode)> = episodes.iter().enumerate().collect();
    order.sort_by_key(|(_, episode)| (episode.cause.is_some(), episode.trouble, episode.start));
    let (mut groups, mut group_of) = (Vec::<(i64, Vec<&Episode>)>::new(), HashMap::new());
    let mut open = HashMap::new();
    for (position, episode) in order {
        let group = match episode.cause {
            Some(cause) => group_of.get(&cause).copied().unwrap_or_default(),
            // A reinstall is routine unless something went wrong first.
            None if episode.trouble == Trouble::Reinstall => continue,
            None => {
                let key = episode.key.as_ref().map(|(key, _)| key.as_str());
                let siblings =
                    (key.is_none() && !episode.trouble.spreads()).then(|| course.siblings(episode.object));
                let latest = open.entry((episode.trouble, key, siblings)).or_insert(usize::MAX);
                if groups.get(*latest).is_none_or(|(end, _)| episode.start - end > GAP) {
                    *latest = groups.len();
                    groups.push((episode.end, Vec::new()));
                }
                *latest
            }
        };
        group_of.insert(position, group);
        if let Some((end, members)) = groups.get_mut(group) {
            *end = episode.end.max(*end);
            members.push(episode);
        }
    }
    let mut incidents: Vec<Incident> =
        groups.iter().filter_map(|(_, members)| incident(course, members)).collect();
    incidents.sort_by_key(|incident| {
        (std::cmp::Reverse(incident.start_age_seconds), incident.events.first().copied())
    });
    incidents
}

fn incident(course: &Course<'_>, members: &[&Episode]) -> Option<Incident> {
    let object = |episode: &Episode| course.relations.objects.get(episode.object).map(|it| &it.name);
    let first = members.first()?;
    let telling = first.key.as_ref().map(|(_, event)| event).or(first.events.first())?;
    let (headline, likely_cause) =
        told(first.trouble, first.key.as_ref().map(|(key, _)| key.as_str()), course.events.get(*telling)?);
    let effects: BTreeSet<Trouble> =
        members.iter().map(|it| it.trouble).filter(|it| *it != first.trouble).collect();
    let steps: Vec<&str> =
        [headline.as_str()].into_iter().chain(effects.iter().filter_map(|it| it.step())).collect();

    // A pod hears that its Node is down, but not that it is back.
    let is_echo =
        |it: &Episode| it.trouble == Trouble::NodeDown && object(it).is_some_and(|it| it.kind != "Node");
    let is_telling = |it: &Episode| {
        !is_echo(it)
            && (it.cause.is_none()
                || !matches!(it.trouble, Trouble::Refusal | Trouble::Probe | Trouble::Eviction))
    };
    let mut telling: Vec<&Episode> = members.iter().copied().filter(|it| is_telling(it)).collect();
    if telling.is_empty() {
        telling = members.to_vec();
    }
    let recovered = telling.iter().all(|episode| episode.relief.is_some());

    let mut seen = BTreeSet::new();
    let origins = telling.iter().filter(|episode| episode.cause.is_none()).filter_map(|episode| {
        let holder = course
            .relations
            .lineage(episode.object)
            .nth(1)
            .filter(|_| episode.trouble == Trouble::Leadership);
        let named = &course.relations.objects.get(holder.unwrap_or(episode.object))?.name.name;
        let name =
            if episode.trouble == Trouble::Machine { named } else { super::relations::workload(named) };
        (!name.is_empty() && seen.insert(name)).then_some(name)
    });
    let origins: Vec<&str> = origins.collect();
    let whom = match origins.len() {
        0 => String::new(),
        1..=NAMED => format!(": {}", origins.join(", ")),
        count => format!(": {} and {}", origins.first()?, counted(count - 1, "other")),
    };

    let mut events: Vec<usize> = members.iter().flat_map(|episode| episode.events.iter().copied()).collect();
    events.sort_unstable();
    let recoveries = BTreeSet::from_iter(members.iter().filter_map(|episode| episode.relief));
    let at = |position: &usize| course.events.get(*position);
    let last = recoveries.last().filter(|_| recovered).max(events.last());
    let objects = BTreeSet::from_iter(members.iter().map(|episode| episode.object));
    Some(Incident {
        title: format!("{}{whom}", steps.join(" → ")),
        objects: objects
            .into_iter()
            .filter_map(|it| Some(course.relations.objects.get(it)?.name.to_string()))
            .collect(),
        recovered,
        likely_cause,
        start_age_seconds: events
            .iter()
            .filter_map(|it| at(it)?.first_age_seconds.or(at(it)?.age_seconds))
            .max(),
        end_age_seconds: last.and_then(|it| at(it)?.age_seconds),
        events,
        recoveries: recoveries.into_iter().collect(),
    })
}
