//! Reports tests that cannot run here, so that a pass never hides them.

use std::fmt::Display;
use std::io::Write;
use std::path::PathBuf;
use std::{env, io, thread};

use boatswain_sandbox::find_program;

/// Prints `skipped: TEST: why`. The caller then returns.
pub fn skip(why: impl Display) {
    let line = format!("skipped: {}: {why}\n", thread::current().name().unwrap_or("a test"));
    // The test harness captures `eprintln!`, but not the stream itself.
    io::stderr().write_all(line.as_bytes()).expect("cannot report a skipped test");
}

/// For what CI must have installed.
pub(crate) fn skip_except_in_ci(why: impl Display) {
    assert!(env::var_os("CI").is_none_or(|ci| ci.is_empty()), "{why}, and CI must run every test");
    skip(why);
}

/// Finds a program on `PATH`. A missing one is a skip, or a failure when `CI` is set.
pub fn require_tool(name: &str) -> Option<PathBuf> {
    let found = find_program(name);
    if found.is_none() {
        skip_except_in_ci(format_args!("{name} is not installed"));
    }
    found
}

/// A path in the corpus of public manifests. Without one, a skip.
pub fn corpus(path: &str) -> Option<PathBuf> {
    let corpus = env::var_os("BOATSWAIN_CORPUS").map(|corpus| PathBuf::from(corpus).join(path));
    if corpus.is_none() {
        skip(format!("{path} of the corpus: BOATSWAIN_CORPUS is not set"));
    }
    corpus
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_installed_programs_are_found() {
        assert!(require_tool("sh").unwrap().ends_with("sh"));
        assert_eq!(find_program("no-such-program"), None);
        assert_eq!(find_program("."), None);
    }
}
