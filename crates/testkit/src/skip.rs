//! Reports tests that cannot run here, so that a pass never hides them.

use std::fmt::Display;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::{env, io, thread};

/// Prints `skipped: TEST: why`. The caller then returns.
pub fn skip(why: impl Display) {
    let line = format!("skipped: {}: {why}\n", thread::current().name().unwrap_or("a test"));
    // The test harness captures `eprintln!`, but not the stream itself.
    io::stderr().write_all(line.as_bytes()).expect("cannot report a skipped test");
}

/// Finds a program on `PATH`. A missing one is a skip, or a failure when `CI` is set.
pub fn require_tool(name: &str) -> Option<PathBuf> {
    let found = find_program(name);
    if found.is_none() {
        assert!(
            env::var_os("CI").is_none_or(|ci| ci.is_empty()),
            "{name} is not installed, and CI must run every test"
        );
        skip(format_args!("{name} is not installed"));
    }
    found
}

fn find_program(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    // Debian leaves these off an ordinary user's PATH.
    let folders = env::split_paths(&path).chain(["/usr/sbin".into(), "/sbin".into()]);
    folders.map(|folder| folder.join(name)).find(|path| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    })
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
