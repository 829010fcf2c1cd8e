//! Reads events from any table that kubectl prints, also when its padding or its line breaks are lost.
//!
//! A row is known by its first cells, such as an age, a type, a reason and an object. Its message runs to the end of the
//! line, or to where the next row or header begins.

mod cells;
mod layout;
mod surroundings;
#[cfg(test)]
mod tests;

use jiff::Timestamp;

use self::{
    cells::{Cells, When, before, event_object, seconds, word},
    layout::{Column, KNOWN, PLAIN, WIDE, header, lead},
    surroundings::{Surroundings, kind_by_source, until_prompt},
};
use super::Unread;
use crate::{
    event::{Event, age, printable, severity},
    kinds::spelled,
};

pub(super) struct Reader {
    pub(super) events: Vec<Event>,
    pub(super) unread: Unread,
    now: Timestamp,
    columns: Vec<Column>,
    has_header: bool,
    surroundings: Surroundings,
    /// Whether the line before was a row, whose message may go on.
    follows_row: bool,
    /// That of the row that is being read.
    latest_age: i64,
}

enum Start<'a> {
    Header(Vec<Column>),
    /// With its columns, if they are not the present ones.
    Row(Cells<'a>, Option<Vec<Column>>),
}

/// What precedes a start, the start, and what follows it.
type Found<'a> = (&'a str, Start<'a>, &'a str);

impl Reader {
    pub(super) fn new(now: Timestamp) -> Self {
        let (events, unread, columns, surroundings) = Default::default();
        Self {
            events,
            unread,
            now,
            columns,
            has_header: false,
            surroundings,
            follows_row: false,
            latest_age: 0,
        }
    }

    /// `first_line` is the number of the line with which `text` begins.
    pub(super) fn read(&mut self, text: &str, first_line: usize) {
        for (number, line) in (first_line..).zip(text.lines()) {
            if line.contains('\x1b') {
                self.line(number, &uncoloured(line));
            } else if !line.trim_ascii().is_empty() {
                self.line(number, line);
            }
        }
    }

    fn line(&mut self, number: usize, line: &str) {
        let line = line.strip_prefix("> ").unwrap_or(line);
        // A command that has lost its line break says how the rows after it begin.
        self.surroundings.is_everywhere |= self.columns.is_empty()
            && line.split_ascii_whitespace().take(8).any(|word| word == "-A" || word == "--all-namespaces");
        let found =
            self.start(line, true).map(|(start, rest)| ("", start, rest)).or_else(|| self.search(line));
        let Some((preamble, mut start, mut rest)) = found else { return self.other(number, line) };
        if !preamble.trim_ascii().is_empty() {
            self.follows_row = false;
            self.other(number, preamble);
        }
        let mut is_joined = !preamble.is_empty();
        loop {
            self.surroundings.end_description();
            let row = match start {
                Start::Header(columns) => {
                    (self.columns, self.has_header) = (columns, true);
                    None
                }
                Start::Row(cells, columns) => {
                    columns
                        .into_iter()
                        .for_each(|columns| (self.columns, self.has_header) = (columns, false));
                    if let When::Ago(age) = cells.last {
                        self.latest_age = age;
                    }
                    Some(cells)
                }
            };
            let next = row.is_none().then(|| self.start(rest, false)).flatten();
            let next = next.map(|(start, rest)| ("", start, rest)).or_else(|| self.search(rest));
            let body = next.as_ref().map_or(rest, |(body, ..)| body);
            is_joined |= next.is_some();
            let own = row.map_or("", |_| if is_joined { until_prompt(body) } else { body });
            self.events.extend(row.map(|cells| self.event(cells, own)));
            let left = body.split_at(own.len()).1;
            if !left.trim_ascii().is_empty() {
                self.follows_row = false;
                self.other(number, left.trim_ascii());
            }
            self.follows_row = row.is_some();
            let Some(next) = next else { return };
            (_, start, rest) = next;
        }
    }

    /// The header or row with which `text` begins, and what follows its first cells.
    fn start<'a>(&self, text: &'a str, is_line: bool) -> Option<(Start<'a>, &'a str)> {
        let row = |columns: &[Column], is_lax| {
            let mut cells = Cells::default();
            let rest =
                cells.read(columns.get(..lead(columns)).filter(|lead| lead.len() > 1)?, text, is_lax)?;
            Some((cells, rest))
        };
        if let Some((cells, rest)) = row(&self.columns, false) {
            return Some((Start::Row(cells, None), rest));
        }
        if let Some((columns, rest)) = header(text) {
            return Some((Start::Header(columns), rest));
        }
        if !is_line && (!self.columns.is_empty() || self.surroundings.is_describing()) {
            return None;
        }
        // Within a line, any word before an age could pass for a namespace.
        let everywhere = KNOWN.iter().filter(|_| is_line || self.surroundings.is_everywhere);
        let everywhere = everywhere.map(|columns| [&[Column::Namespace], *columns].concat());
        let known = KNOWN.iter().map(|columns| columns.to_vec()).chain(everywhere);
        let known =
            known.filter(|columns| !self.surroundings.is_describing() || columns.contains(&Column::Type));
        let mut known = known.filter_map(|columns| {
            row(&columns, false).map(|(it, rest)| (Start::Row(it, Some(columns)), rest))
        });
        let is_lax = is_line
            && self.has_header
            && self.columns.first() != Some(&Column::Type)
            && !self.surroundings.is_describing();
        let lax = || {
            row(&self.columns, true).filter(|_| is_lax).map(|(cells, rest)| (Start::Row(cells, None), rest))
        };
        lax()
            .filter(|(start, _)| matches!(start, Start::Row(cells, _) if cells.is_padded))
            .or_else(|| known.next())
            .or_else(lax)
    }

    /// The next start within a line.
    fn search<'a>(&self, text: &'a str) -> Option<Found<'a>> {
        let is_typed = self.columns.is_empty() || self.columns.contains(&Column::Type);
        // Most lines hold one row, and need no second look.
        if is_typed
            && text.len() < 2000
            && !["Normal", "Warning", "MESSAGE", "Message"].iter().any(|it| text.contains(it))
        {
            return None;
        }
        let mut rest = text;
        while let Some((this, after)) = word(rest) {
            if let Some((start, after)) = self.start(rest, false) {
                return Some((before(text, rest), start, after));
            }
            let glued =
                self.glued_age(this, after).and_then(|length| text.get(text.len() - after.len() - length..));
            if let Some((row, (start, after))) = glued.and_then(|row| Some((row, self.start(row, false)?))) {
                return Some((before(text, row).trim_end_matches("\\n"), start, after));
            }
            rest = after;
        }
        None
    }

    /// How much of the end of `this` is the next row's age, where a line break was deleted and left no space.
    fn glued_age(&self, this: &str, after: &str) -> Option<usize> {
        word(after)
            .and_then(|(next, _)| severity(next))
            .filter(|_| self.columns.first() == Some(&Column::Last))?;
        let previous = self.latest_age;
        let ages = (2..=6).filter_map(|length| Some((length, this.get(this.len().checked_sub(length)?..)?)));
        let ages = ages.filter(|(length, age)| *length == 2 || !age.starts_with('0'));
        let ages = ages.filter_map(|(length, age)| Some((length, seconds(age)?)));
        // After a message that ends in a digit, only the row before can tell where the age begins.
        ages.min_by_key(|(_, age)| if previous == 0 { -age } else { (age - previous).abs() })
            .map(|(length, _)| length)
    }

    fn other(&mut self, number: usize, text: &str) {
        let is_indented = text.starts_with([' ', '\t']);
        let is_broken_row = text.split_whitespace().take(3).any(|word| word == "Normal" || word == "Warning");
        match self.events.last_mut() {
            Some(event) if self.follows_row && is_indented && !is_broken_row => {
                event.message = printable(format!("{} {}", event.message, text.trim()));
            }
            _ => {
                self.follows_row = false;
                if !self.surroundings.explains(text) || is_broken_row {
                    self.unread.add(number, text);
                }
            }
        }
    }

    fn event<'a>(&self, mut cells: Cells<'a>, body: &'a str) -> Event {
        let mut message = body.trim_ascii_end();
        let is_wide = !self.has_header && self.columns.ends_with(PLAIN) && event_object(message).is_some();
        let columns = if is_wide { WIDE } else { &self.columns };
        for column in columns.iter().rev().take_while(|column| **column != Column::Message) {
            let (start, last) = message.rsplit_once([' ', '\t']).unwrap_or(("", message));
            if cells.take(*column, last, false) == Some("") {
                message = start.trim_ascii_end();
            }
        }
        for column in columns.iter().skip(lead(columns)).take_while(|column| **column != Column::Message) {
            message = cells.take(*column, message, false).unwrap_or(message);
        }
        let Surroundings { namespace, kind, name, .. } = &self.surroundings;
        let or = |own: &'a str, other: &str| printable(if own.is_empty() { other } else { own });
        let described = if kind.is_empty() { kind_by_source(cells.source, cells.reason) } else { kind };
        let age = |when| match when {
            When::Unknown => None,
            When::Ago(seconds) => Some(seconds),
            When::At(time) => Some(age(time, self.now)),
        };
        Event {
            severity: cells.severity.into(),
            reason: printable(cells.reason),
            kind: match cells.kind.split('.').next().unwrap_or_default() {
                "" => spelled(&printable(described)),
                kind => spelled(kind),
            },
            name: or(cells.name, if cells.kind.is_empty() { name } else { "" }),
            namespace: or(cells.namespace, namespace),
            message: printable(message.trim_ascii()),
            count: cells.count.max(1),
            age_seconds: age(cells.last),
            first_age_seconds: age(cells.first).filter(|_| cells.first != cells.last),
            time: if let When::At(time) = cells.last { Some(time) } else { None },
            source: printable(cells.source),
            uid: String::new(),
        }
    }
}

/// `grep --color` and its like leave these in what is saved.
fn uncoloured(line: &str) -> String {
    let mut parts = line.split("\x1b[");
    let first = parts.next().unwrap_or_default();
    let rest = parts
        .map(|part| part.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';').get(1..).unwrap_or(""));
    [first].into_iter().chain(rest).collect()
}
