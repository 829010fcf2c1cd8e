//! A timeline for a terminal. The incidents come last, where the eye is when the output stops.

use std::io::{self, Write};

use super::{Timeline, incidents::Incident};
use crate::{
    event::Event,
    paint::{BOLD, DIM, GREEN, Paint, RED, YELLOW},
    wording::{counted, span},
};

const STORY_LINES: usize = 10;
const UNREAD_LINES: usize = 10;
const MESSAGE_LIMIT: usize = 200;
/// A longer cell pushes only its own row aside.
const WIDEST: usize = 64;
const SPACES: &str = "                                                                  ";
const DIGEST_DIGITS: usize = 64;

pub(super) fn when(event: &Event) -> String {
    match (event.time, event.age_seconds) {
        (Some(time), _) => format!("{time:.0}"),
        (None, Some(age)) => span(age),
        (None, None) => "?".to_owned(),
    }
}

/// With its digests cut to what tells them apart.
fn shortened(message: &str, line: &mut String) {
    let mut parts = message.split("@sha256:");
    line.push_str(parts.next().unwrap_or_default());
    for part in parts {
        match part.get(..8).zip(part.get(DIGEST_DIGITS..)) {
            Some((start, rest)) => line.extend(["@sha256:", start, "…", rest]),
            None => line.extend(["@sha256:", part]),
        }
    }
}

impl Timeline {
    /// Writes the events, if they are wanted, and then the incidents.
    pub fn write_text(&self, out: &mut dyn Write, with_events: bool, colour: bool) -> io::Result<()> {
        let paint = Paint(colour);
        if with_events && !self.events.is_empty() {
            self.write_events(out, paint)?;
        }
        for (number, incident) in (1..).zip(&self.incidents) {
            self.write_incident(out, paint, number, incident)?;
        }
        if self.unread.count > 0 {
            writeln!(
                out,
                "{}",
                paint.with(YELLOW, &format!("{} could not be read:", counted(self.unread.count, "line")))
            )?;
            for line in self.unread.lines.iter().take(UNREAD_LINES) {
                writeln!(out, "  {}: {}", line.line, line.text)?;
            }
            if self.unread.count > UNREAD_LINES {
                writeln!(
                    out,
                    "  and {} more; `-o json` has up to a thousand.",
                    self.unread.count - UNREAD_LINES
                )?;
            }
            writeln!(out)?;
        }
        writeln!(out, "{}", self.summary())
    }

    pub(super) fn summary(&self) -> String {
        let warnings = self.events.iter().filter(|event| event.is_warning()).count();
        let open = self.incidents.iter().filter(|incident| !incident.recovered).count();
        format!(
            "{}, {}, on {}. {}{}.",
            counted(self.events.len(), "event"),
            counted(warnings, "warning"),
            counted(self.objects.len(), "object"),
            counted(self.incidents.len(), "incident"),
            if self.incidents.is_empty() {
                String::new()
            } else {
                format!(", {open} with no recovery shown")
            },
        )
    }

    pub(super) fn span_of(&self, incident: &Incident) -> String {
        let Some((start, end)) = incident.start_age_seconds.zip(incident.end_age_seconds) else {
            return "At an unknown time".to_owned();
        };
        let dated = incident
            .events
            .first()
            .and_then(|first| self.events.get(*first))
            .and_then(|it| it.time.zip(it.age_seconds));
        let moment = |age: i64| match dated
            .and_then(|(time, own)| jiff::Timestamp::from_second(time.as_second() + own - age).ok())
        {
            Some(time) => format!("{time:.0}"),
            None => format!("{} ago", span(age)),
        };
        match (start == end, dated) {
            (true, None) => moment(start),
            (true, Some(_)) => format!("At {}", moment(start)),
            (false, _) => format!("From {} to {}", moment(start), moment(end)),
        }
    }

    fn write_events(&self, out: &mut dyn Write, paint: Paint) -> io::Result<()> {
        let mut marks = vec![0; self.events.len()];
        for (number, incident) in (1_usize..).zip(&self.incidents) {
            incident
                .events
                .iter()
                .for_each(|event| marks.get_mut(*event).into_iter().for_each(|mark| *mark = number));
        }
        let widest = |lengths: &mut dyn Iterator<Item = usize>| lengths.fold(6, usize::max).min(WIDEST);
        let widths = [
            if self.events.iter().any(|event| event.time.is_some()) { 20 } else { 5 },
            self.incidents.len().to_string().len(),
            7,
            widest(&mut self.events.iter().map(|event| event.reason.len())),
            widest(&mut self.objects.iter().map(|lane| lane.object.len())),
        ];
        let start = |line: &mut String, cells: [&str; 5]| {
            line.clear();
            for (cell, width) in cells.into_iter().zip(widths) {
                line.extend([cell, SPACES.get(..width.saturating_sub(cell.len()) + 2).unwrap_or(" ")]);
            }
        };
        let mut line = String::new();
        start(&mut line, ["WHEN", "#", "TYPE", "REASON", "OBJECT"]);
        writeln!(out, "{}", paint.with(DIM, &(line.clone() + "MESSAGE")))?;
        for ((event, subject), mark) in self.events.iter().zip(&self.subjects).zip(marks) {
            let object = self.objects.get(*subject).map_or("", |lane| &lane.object);
            let mark = if mark > 0 { mark.to_string() } else { String::new() };
            start(&mut line, [&when(event), &mark, &event.severity, &event.reason, object]);
            shortened(&event.message, &mut line);
            if event.count > 1 {
                line.push_str(&format!(" (x{})", event.count));
            }
            if event.is_warning() {
                line = paint.with(YELLOW, &line);
            }
            line.push('\n');
            out.write_all(line.as_bytes())?;
        }
        writeln!(out)
    }

    fn write_incident(
        &self,
        out: &mut dyn Write,
        paint: Paint,
        number: usize,
        incident: &Incident,
    ) -> io::Result<()> {
        let outcome = if incident.recovered {
            paint.with(GREEN, "recovered")
        } else {
            paint.with(RED, "no recovery shown")
        };
        writeln!(out, "{} [{outcome}]", paint.with(BOLD, &format!("{number}. {}", incident.title)))?;
        writeln!(out, "   {}, on {}.", self.span_of(incident), counted(incident.objects.len(), "object"))?;
        writeln!(out, "   Likely cause: {}", incident.likely_cause)?;
        let mut story = [&incident.events[..], &incident.recoveries].concat();
        story.sort_unstable();
        let all = story.len();
        // The first of each sort of event on each object tells the story.
        let mut told = Vec::new();
        for (event, subject) in
            story.into_iter().filter_map(|at| self.events.get(at).zip(self.subjects.get(at)))
        {
            let sort = (subject, &event.reason, event.is_warning(), event.message.ends_with("leading"));
            if told.len() < STORY_LINES && !told.contains(&sort) {
                told.push(sort);
                let mut message = String::new();
                shortened(&event.message, &mut message);
                let message = boatswain_api::text::one_line(&message, MESSAGE_LIMIT);
                writeln!(
                    out,
                    "   {:>5}  {}/{}  {}: {message}",
                    when(event),
                    event.kind,
                    event.name,
                    event.reason
                )?;
            }
        }
        if all > told.len() {
            writeln!(out, "   {}", paint.with(DIM, &format!("       and {} more", all - told.len())))?;
        }
        writeln!(out)
    }
}
