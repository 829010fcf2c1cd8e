//! A timeline as one page that needs nothing else. Events reach it only as JSON, which its script sets as text.

use std::collections::{BTreeSet, HashMap};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{Timeline, text::when};
use crate::{event::Event, redact::redact};

/// A browser draws this many at once, and a ticket takes the file.
const MAX_EVENTS: usize = 10_000;
const MAX_INCIDENTS: usize = 500;
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");
const BODY: &str = include_str!("page.html");

impl Timeline {
    /// The page. What looks like a secret is left out of it.
    pub fn html(&self) -> String {
        let incidents =
            self.incidents.get(self.incidents.len().saturating_sub(MAX_INCIDENTS)..).unwrap_or_default();
        let telling = incidents.iter().rev().flat_map(|it| it.events.iter().chain(&it.recoveries).copied());
        let mut shown = BTreeSet::new();
        for position in telling.chain((0..self.events.len()).rev()) {
            if shown.len() == MAX_EVENTS {
                break;
            }
            shown.insert(position);
        }
        let places: HashMap<usize, usize> = shown.iter().copied().zip(0..).collect();
        let placed = |positions: &[usize]| Vec::from_iter(positions.iter().filter_map(|it| places.get(it)));
        let event = |position: &usize| {
            let (event, lane): (&Event, _) =
                (self.events.get(*position)?, self.objects.get(*self.subjects.get(*position)?)?);
            Some(json!({
                "when": when(event), "type": event.severity, "isWarning": event.is_warning(), "reason": event.reason,
                "object": lane.object, "parent": lane.parent, "message": redact(&event.message), "count": event.count,
                "source": event.source,
            }))
        };
        let incident = |(number, it): (usize, &super::Incident)| {
            json!({
                "number": number, "title": it.title, "cause": redact(&it.likely_cause), "span": self.span_of(it),
                "recovered": it.recovered, "events": placed(&it.events), "recoveries": placed(&it.recoveries),
            })
        };
        let omitted = match (self.events.len() - shown.len(), self.incidents.len() - incidents.len()) {
            (0, 0) => String::new(),
            (events, incidents) => {
                format!(" The page leaves out {events} of the events and {incidents} of the incidents.")
            }
        };
        let data = json!({
            "summary": self.summary() + &omitted,
            "events": Vec::from_iter(shown.iter().filter_map(event)),
            "incidents": Vec::from_iter((self.incidents.len() - incidents.len() + 1..).zip(incidents).map(incident)),
            "unreadCount": self.unread.count,
            "unread": Vec::from_iter(self.unread.lines.iter().map(|it| format!("{}: {}", it.line, redact(&it.text)))),
        });
        let data = data.to_string().replace('<', "\\u003c");
        let [style, script] = [STYLE, SCRIPT].map(|text| STANDARD.encode(Sha256::digest(text)));
        format!(
            "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'\">\n\
             <title>Event timeline</title>\n<style>{STYLE}</style>\n{BODY}\
             <script type=\"application/json\" id=\"data\">{data}</script>\n<script>{SCRIPT}</script>\n</html>\n"
        )
    }
}
