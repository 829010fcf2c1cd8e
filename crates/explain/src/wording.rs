//! Spans of time and counts, as our own sentences put them.

use crate::kinds::plural;

/// A span of time, as roughly as a person would give it.
pub(crate) fn span(seconds: i64) -> String {
    match seconds.max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..600 if seconds % 60 != 0 => format!("{}m{}s", seconds / 60, seconds % 60),
        seconds @ ..10_800 => format!("{}m", seconds / 60),
        seconds @ ..28_800 if seconds % 3600 >= 60 => format!("{}h{}m", seconds / 3600, seconds % 3600 / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// `1 event`, `2 events`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    if count == 1 { format!("1 {noun}") } else { format!("{count} {}", plural(noun)) }
}
