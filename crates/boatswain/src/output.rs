//! Results on standard output, as text or JSON, and the exit statuses.

use std::{
    io::{self, IsTerminal, Write},
    process::ExitCode,
};

use anyhow::Result;
use boatswain_api::{Blocker, text::one_line};
use clap::{Args, ValueEnum};
use serde::Serialize;

const FOUND_TROUBLE: u8 = 1;
pub const COULD_NOT_RUN: u8 = 2;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Args)]
pub struct Output {
    /// The result's format
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

impl Output {
    pub fn is_json(&self) -> bool {
        self.output == Format::Json
    }

    /// Prints `value` as JSON, or else `text`.
    pub fn print(&self, value: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        let text = if self.is_json() { serde_json::to_string_pretty(value)? } else { text() };
        if !text.is_empty() {
            writeln!(io::stdout(), "{}", text.trim_end())?;
        }
        Ok(())
    }
}

pub fn exit_code(trouble: bool) -> ExitCode {
    if trouble { ExitCode::from(FOUND_TROUBLE) } else { ExitCode::SUCCESS }
}

pub fn wants_colour() -> bool {
    io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Whoever read our output has stopped, as `head` does. That needs no message.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// A blocker and its remedy, on two indented lines.
pub fn blocker_lines(blocker: &Blocker) -> String {
    format!("  {}\n    Remedy: {}", one_line(&blocker.to_string(), 1000), one_line(&blocker.remedy, 1000))
}

/// Columns as kubectl lays them out.
pub fn table<const N: usize>(head: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows = rows.into_iter().map(|row| row.map(|cell| one_line(&cell, 253)));
    let rows: Vec<[String; N]> = [head.map(str::to_owned)].into_iter().chain(rows).collect();
    let mut widths = [0; N];
    for row in &rows {
        widths.iter_mut().zip(row).for_each(|(width, cell)| *width = cell.chars().count().max(*width));
    }
    let line = |row: &[String; N]| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}   ")).collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}
