//! The columns of a listing: from its header, or else one of the sets that kubectl has printed over the years.

use self::Column::*;
use super::cells::word;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Column {
    Namespace,
    Last,
    First,
    Count,
    Type,
    Reason,
    Object,
    Name,
    Kind,
    Subobject,
    Source,
    Message,
    Other,
}

pub(super) const PLAIN: &[Column] = &[Last, Type, Reason, Object, Message];
pub(super) const WIDE: &[Column] =
    &[Last, Type, Reason, Object, Subobject, Source, Message, First, Count, Name];
/// For rows without a header. Each may also have a namespace first.
pub(super) const KNOWN: [&[Column]; 6] = [
    PLAIN,
    &[Type, Reason, Last, Source, Message],
    &[Last, First, Count, Name, Kind, Subobject, Type, Reason, Source, Message],
    &[First, Last, Count, Name, Kind, Subobject, Reason, Source, Message],
    &[First, Last, Count, Source, Subobject, Type, Reason, Message],
    &[Last, Type, Reason, Kind, Message],
];

/// The columns of the header with which `text` begins, and what follows it.
pub(super) fn header(mut text: &str) -> Option<(Vec<Column>, &str)> {
    let mut columns = Vec::new();
    while let Some((title, mut rest)) =
        word(text).filter(|(it, _)| it.starts_with(char::is_uppercase) && it.len() < 20)
    {
        let column = match title.to_ascii_uppercase().replace(['-', '_'], "").as_str() {
            "NAMESPACE" | "NS" => Namespace,
            "LAST" | "LASTSEEN" | "AGE" | "TIME" | "TIMESTAMP" | "LASTTIMESTAMP" => Last,
            "FIRST" | "FIRSTSEEN" | "FIRSTTIMESTAMP" => First,
            "COUNT" => Count,
            "TYPE" => Type,
            "REASON" => Reason,
            "OBJECT" => Object,
            "NAME" => Name,
            "KIND" => Kind,
            "SUBOBJECT" | "SUBOBJECTPATH" => Subobject,
            "SOURCE" | "FROM" | "COMPONENT" => Source,
            "MESSAGE" => Message,
            "EVENT" | "NODE" | "HOST" => Other,
            _ => break,
        };
        if columns.contains(&column) {
            break;
        }
        if let Some((_, after)) = word(rest).filter(|(next, _)| next.eq_ignore_ascii_case("SEEN")) {
            rest = after;
        }
        columns.push(column);
        text = rest;
    }
    // A describe's table of conditions has a reason and a message too, but no such time.
    ([Reason, Message, Last].iter().all(|needed| columns.contains(needed))).then_some((columns, text))
}

/// How many of the columns show that a row begins. The others are read once its end is known.
pub(super) fn lead(columns: &[Column]) -> usize {
    let early = columns.iter().take_while(|column| **column != Message).count();
    early - columns.iter().take(early).rev().take_while(|column| matches!(column, Subobject | Source)).count()
}
