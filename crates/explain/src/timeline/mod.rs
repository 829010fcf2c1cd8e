//! `boatswain timeline`: events in order, and the incidents among them.
//!
//! A listing is read as a `table` or as objects. `relations` links its objects, `signs` says what each event stands for,
//! `episodes` follows each trouble on each object, and `incidents` groups those.

mod episodes;
mod html;
mod incidents;
mod relations;
mod signs;
mod table;
#[cfg(test)]
mod tests;
mod text;

use std::{cmp::Reverse, collections::HashMap};

use boatswain_api::text::one_line;
use boatswain_manifests::bulk::read_bulk;
use jiff::Timestamp;
use serde::Serialize;

use self::{episodes::Course, incidents::Incident, relations::Relations};
use crate::{
    Source, WhyError,
    event::Event,
    report::API_VERSION,
    source::{dump, live},
};

const KEPT_LINES: usize = 1000;
const LINE_LIMIT: usize = 300;

/// Events in order, the oldest first. Its JSON form is part of the command line's contract.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Timeline {
    api_version: &'static str,
    kind: &'static str,
    incidents: Vec<Incident>,
    objects: Vec<Lane>,
    unread: Unread,
    events: Vec<Event>,
    /// For each event, its object's position.
    #[serde(skip)]
    subjects: Vec<usize>,
}

#[derive(Serialize)]
struct Lane {
    object: String,
    /// What it belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    parent: Option<String>,
}

/// The text that holds no event that could be read, and is no prompt or the like.
#[derive(Default, Serialize)]
struct Unread {
    count: usize,
    /// The first of them.
    lines: Vec<UnreadLine>,
}

#[derive(Serialize)]
struct UnreadLine {
    line: usize,
    text: String,
}

impl Unread {
    fn add(&mut self, line: usize, text: &str) {
        self.count += 1;
        if self.lines.len() < KEPT_LINES {
            let start = text.get(..text.floor_char_boundary(4 * LINE_LIMIT)).unwrap_or_default();
            self.lines.push(UnreadLine { line, text: one_line(start, LINE_LIMIT) });
        }
    }
}

/// The events of a cluster or a dump, in one namespace or in all.
pub async fn timeline(source: &Source, namespace: Option<&str>) -> Result<Timeline, WhyError> {
    let mut intake = match source {
        Source::Cluster(client) => live::events(client, namespace).await.map_err(WhyError::Api)?,
        Source::Dump(paths) => dump::read(paths, None)?,
    };
    intake.events.retain(|event| namespace.is_none_or(|namespace| event.namespace == namespace));
    let mut unread = Unread::default();
    let broken = intake.broken.iter().filter(|json| json.contains("involvedObject"));
    intake.problems.iter().chain(broken).for_each(|text| unread.add(0, text));
    Ok(Timeline::of(intake.events, unread, !intake.is_dump))
}

impl Timeline {
    /// From any listing. Dates in it become ages as of `now`.
    pub fn of_text(text: &str, now: Timestamp) -> Self {
        let mut reader = table::Reader::new(now);
        let head = text.get(..text.floor_char_boundary(200)).unwrap_or_default();
        let is_list = head.contains("apiVersion") && head.contains("items");
        if is_list || ["involvedObject", "regarding\":", "regarding:\n"].iter().any(|key| text.contains(key))
        {
            let bulk = read_bulk(text, |item| Event::of_json(item.json, now));
            reader.events = bulk.items;
            let (mut line, mut counted) = (1, 0);
            for (offset, stray) in bulk.strays {
                line += text.get(counted..offset).unwrap_or_default().matches('\n').count();
                counted = offset;
                match stray.trim().contains('\n') {
                    true => reader.unread.add(line, stray),
                    false => reader.read(stray, line),
                }
            }
        } else {
            reader.read(text, 1);
        }
        Self::of(reader.events, reader.unread, false)
    }

    /// `is_current` says that nothing has happened since the last event.
    fn of(events: Vec<Event>, unread: Unread, is_current: bool) -> Self {
        let (events, times) = in_order(events);
        // A table's ages count from when it was printed. Dates do not tell when that was.
        let end = if is_current || events.iter().all(|it| it.time.is_none()) {
            0
        } else {
            times.last().copied().unwrap_or(0)
        };
        let relations = Relations::of(&events);
        let incidents =
            incidents::find(&Course { events: &events, times: &times, end, relations: &relations });
        let name = |position: usize| Some(relations.objects.get(position)?.name.to_string());
        let objects = relations
            .objects
            .iter()
            .map(|it| Lane { object: it.name.to_string(), parent: it.parent.and_then(name) });
        let objects = objects.collect();
        Self {
            api_version: API_VERSION,
            kind: "Timeline",
            incidents,
            objects,
            unread,
            events,
            subjects: relations.subjects,
        }
    }

    /// Whether the listing shows no end of some incident.
    pub fn has_trouble(&self) -> bool {
        self.incidents.iter().any(|incident| !incident.recovered)
    }

    /// Whether there was text, and none of it an event.
    pub fn is_unreadable(&self) -> bool {
        self.events.is_empty() && self.unread.count > 0
    }
}

/// The oldest first, each with its time. Those of one age keep the listing's order, and one of no age stays with its
/// neighbour.
fn in_order(events: Vec<Event>) -> (Vec<Event>, Vec<i64>) {
    let mut age = events.iter().find_map(|event| event.age_seconds).unwrap_or(0);
    let creations = events.iter().enumerate().filter(|(_, event)| event.reason == "SuccessfulCreate");
    let creations: HashMap<_, _> = creations
        .filter_map(|(at, it)| Some(((&it.namespace, relations::managed_pod(&it.message)?), at)))
        .collect();
    let mut places = Vec::with_capacity(events.len());
    for (position, event) in events.iter().enumerate() {
        age = event.age_seconds.unwrap_or(age);
        // The scheduler's events have no lastTimestamp, so a listing that is sorted by that has them first.
        let creation =
            (event.reason == "Scheduled").then(|| creations.get(&(&event.namespace, &*event.name))).flatten();
        let creation =
            creation.filter(|at| events.get(**at).is_some_and(|it| it.age_seconds == event.age_seconds));
        places.push((
            Reverse(age),
            creation.map_or(position, |at| position.max(*at)),
            creation.is_some(),
            position,
        ));
    }
    places.sort_unstable();
    let times = places.iter().map(|(Reverse(age), ..)| -age).collect();
    let mut events: Vec<Option<Event>> = events.into_iter().map(Some).collect();
    (places.iter().filter_map(|(.., position)| events.get_mut(*position)?.take()).collect(), times)
}
