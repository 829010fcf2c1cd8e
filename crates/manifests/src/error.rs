//! The error of reading or writing text: a place, a problem and its fix.

use std::{fmt, io};

use boatswain_api::text::one_line;

/// File and field names are the user's text; this keeps a huge one from flooding the terminal.
const MAX_SHOWN_CHARACTERS: usize = 600;

/// Input that cannot be used, or a value that cannot be written.
#[derive(Debug, thiserror::Error)]
pub struct Error {
    place: Option<String>,
    problem: String,
    source: Option<io::Error>,
}

impl Error {
    pub(crate) fn new(problem: impl AsRef<str>) -> Self {
        Self { place: None, problem: one_line(problem.as_ref(), MAX_SHOWN_CHARACTERS), source: None }
    }

    pub(crate) fn io(problem: &str, source: io::Error) -> Self {
        Self { source: Some(source), ..Self::new(problem) }
    }

    /// Puts `outer` before the place known so far.
    pub(crate) fn within(mut self, outer: impl fmt::Display) -> Self {
        let outer = one_line(&outer.to_string(), MAX_SHOWN_CHARACTERS);
        self.place = Some(match self.place {
            Some(inner) => format!("{outer}, {inner}"),
            None => outer,
        });
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Some(place) => write!(f, "{place}: {}", self.problem),
            None => f.write_str(&self.problem),
        }
    }
}
