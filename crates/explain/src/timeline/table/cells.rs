//! Reads the cells of one row by their shapes, since their padding may be lost.

use jiff::{Timestamp, fmt::rfc2822::DateTimeParser};

use super::layout::Column;
use crate::event::severity;

/// Some reasons are whole sentences.
const MAX_REASON_WORDS: usize = 14;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum When {
    #[default]
    Unknown,
    Ago(i64),
    At(Timestamp),
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Cells<'a> {
    pub(super) namespace: &'a str,
    pub(super) last: When,
    pub(super) first: When,
    pub(super) count: u64,
    pub(super) severity: &'static str,
    pub(super) reason: &'a str,
    pub(super) kind: &'a str,
    pub(super) name: &'a str,
    pub(super) source: &'a str,
    /// Whether its columns are more than a space apart.
    pub(super) is_padded: bool,
}

/// The first word of `text`, and what follows it.
pub(super) fn word(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_ascii_start();
    let end = text.bytes().position(|byte| byte <= b' ').unwrap_or(text.len());
    (end > 0).then(|| text.split_at(end))
}

/// The start of `whole`, up to `rest`.
pub(super) fn before<'a>(whole: &'a str, rest: &str) -> &'a str {
    whole.split_at(whole.len() - rest.len()).0
}

/// Such as `90s` or `5d3h`.
pub(super) fn seconds(word: &str) -> Option<i64> {
    let (mut total, mut number) = (0_i64, None::<i64>);
    for byte in word.bytes() {
        let unit = match byte {
            b'0'..=b'9' => {
                number = Some(number.unwrap_or(0).checked_mul(10)?.checked_add(i64::from(byte - b'0'))?);
                continue;
            }
            b's' => 1,
            b'm' => 60,
            b'h' => 3600,
            b'd' => 86_400,
            b'y' => 365 * 86_400,
            _ => return None,
        };
        total = total.checked_add(number.take()?.checked_mul(unit)?)?;
    }
    (number.is_none() && !word.is_empty() && total < 1 << 40).then_some(total)
}

fn when(text: &str) -> Option<(When, &str)> {
    let (first, rest) = word(text)?;
    if let Some(age) = seconds(first) {
        return Some((When::Ago(age), rest));
    }
    let words = |count: usize| {
        (0..count).try_fold(text, |rest, _| Some(word(rest)?.1)).map(|rest| (before(text, rest).trim(), rest))
    };
    match first.as_bytes() {
        b"<unknown>" | b"<invalid>" | b"<none>" | b"<nil>" => Some((When::Unknown, rest)),
        [_, _, _, b','] => {
            let (date, rest) = words(6)?;
            Some((When::At(DateTimeParser::new().parse_timestamp(date).ok()?), rest))
        }
        // As Go prints a time, with the zone's name last.
        [b'2', _, _, _, b'-', _, _, b'-', _, _] => {
            let (date, rest) = (words(3)?.0.replacen(' ', "T", 1).replace(' ', ""), words(4)?.1);
            Some((When::At(date.parse().ok()?), rest))
        }
        [b'2', _, _, _, b'-', ..] => Some((When::At(first.parse().ok()?), rest)),
        _ => None,
    }
}

/// `(x108 over 18h)`.
fn repeats(text: &str) -> Option<(u64, When, &str)> {
    let (count, rest) = word(text.trim_ascii_start().strip_prefix("(x")?)?;
    let (first, rest) = word(rest.trim_ascii_start().strip_prefix("over")?)?;
    Some((count.parse().ok()?, when(first.strip_suffix(')')?)?.0, rest))
}

fn is_kind(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_alphabetic())
        && word.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'.')
}

impl<'a> Cells<'a> {
    /// Reads `columns` from the start of `text`, and returns the rest. With `is_lax`, a type may be missing and an object
    /// nameless, which only a header and the start of a line make believable.
    pub(super) fn read(&mut self, columns: &[Column], text: &'a str, is_lax: bool) -> Option<&'a str> {
        let Some((column, later)) = columns.split_first() else { return Some(text) };
        if *column != Column::Reason || later.is_empty() {
            let rest = self.take(*column, text, is_lax)?;
            self.is_padded |= rest.starts_with("  ") || rest.starts_with('\t');
            return self.read(later, rest, is_lax);
        }
        // A reason ends where the next column begins. One word is the likeliest, and none the least.
        let ends = std::iter::successors(word(text).map(|(_, rest)| rest), |rest| Some(word(rest)?.1));
        let strict = ends.clone().take(MAX_REASON_WORDS).chain([text]).map(|rest| (rest, false));
        strict.chain(ends.take(usize::from(is_lax)).map(|rest| (rest, true))).find_map(|(rest, is_lax)| {
            self.reason = before(text, rest).trim_ascii();
            let has_gap = self.reason.contains(' ')
                && ["  ", " Normal ", " Warning "].iter().any(|boundary| self.reason.contains(boundary));
            (!has_gap).then(|| self.read(later, rest, is_lax))?
        })
    }

    pub(super) fn take(&mut self, column: Column, text: &'a str, is_lax: bool) -> Option<&'a str> {
        let (first, rest) =
            word(text).or(matches!(column, Column::Subobject | Column::Source).then_some(("", "")))?;
        match column {
            Column::Namespace => {
                let is_name =
                    first.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || it == b'-');
                self.namespace = Some(first).filter(|_| is_name && !first.starts_with('-'))?;
            }
            Column::Last => {
                let rest;
                (self.last, rest) = when(text)?;
                let Some(repeated) = repeats(rest) else { return Some(rest) };
                (self.count, self.first) = (repeated.0, repeated.1);
                return Some(repeated.2);
            }
            Column::First => return when(text).map(|(first, rest)| (self.first = first, rest).1),
            Column::Count if first == "<none>" => {}
            Column::Count => self.count = first.parse().ok()?,
            Column::Type => match severity(first) {
                Some(severity) => self.severity = severity,
                None => return is_lax.then_some(text),
            },
            Column::Reason => self.reason = first,
            Column::Object => {
                let named = first.split_once('/').or(is_lax.then_some((first, "")));
                (self.kind, self.name) = named.filter(|(kind, name)| is_kind(kind) && !name.contains('/'))?;
            }
            Column::Name if self.name.is_empty() => self.name = event_object(first).unwrap_or(first),
            Column::Kind => {
                self.kind = Some(first).filter(|it| is_kind(it) && it.starts_with(char::is_uppercase))?
            }
            Column::Subobject => {
                let implicit = text.trim_ascii_start().strip_prefix("implicitly required container POD");
                return Some(implicit.unwrap_or(if first.starts_with("spec.") { rest } else { text }));
            }
            Column::Source => return Some(self.source(text.trim_ascii_start()).unwrap_or(text)),
            Column::Name | Column::Other | Column::Message => {}
        }
        Some(rest)
    }

    /// `kubelet`, `kubelet, node-1` or `{kubelet node-1}`. Many events have none.
    fn source(&mut self, text: &'a str) -> Option<&'a str> {
        let (first, mut rest) = word(text)?;
        if first.ends_with(',') || first.starts_with('{') && !first.ends_with('}') {
            rest = word(rest)?.1;
        }
        let is_apart = rest.starts_with("  ") || rest.starts_with('\t');
        let is_likely = first.starts_with(|c: char| c.is_ascii_lowercase() || c == '{');
        if first.ends_with(':') || rest.is_empty() || !(if self.is_padded { is_apart } else { is_likely }) {
            return None;
        }
        self.source = before(text, rest).trim_matches(['{', '}', ' ']);
        Some(rest)
    }
}

/// An event is named for its object and its time.
pub(super) fn event_object(name: &str) -> Option<&str> {
    let (object, suffix) = name.rsplit_once('.')?;
    (suffix.len() == 16 && suffix.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(object)
}
