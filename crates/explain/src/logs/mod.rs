//! What a log has to say: its errors with repeats collapsed, a panic, and its last words.

mod line;
mod panic;

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    io::{BufRead, BufReader, Read},
};

use boatswain_api::{ObjectRef, text::one_line};

use self::panic::Panic;
use crate::{phrases::has_any, redact::redact};

const LINE_LIMIT: u64 = 64 << 10;
const KEPT_LINES: usize = 200;
const QUOTED_LINES: usize = 3;
const QUOTE_LIMIT: usize = 500;
/// A cloud's controller says so at no high level.
pub(crate) const NODE_DELETIONS: [&str; 2] =
    ["no longer present in cloud provider", "because it does not exist in the cloud"];

#[derive(Clone, Debug)]
pub(crate) struct Line {
    pub(crate) text: String,
    pub(crate) count: usize,
    /// The text without its long numbers, which are times, ports and IDs.
    shape: String,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Digest {
    /// The latest.
    pub(crate) panic: Option<Panic>,
    /// The latest comes last.
    pub(crate) lines: Vec<Line>,
    last_words: String,
}

impl Line {
    pub(crate) fn quoted(&self) -> String {
        let times = if self.count > 1 { format!(" ({} times)", self.count) } else { String::new() };
        format!("Log{times}: {}", one_line(&redact(&self.text), QUOTE_LIMIT))
    }
}

impl Digest {
    /// Takes in a log, or as much of it as can be read.
    pub(crate) fn read(&mut self, log: &mut dyn Read) {
        let (mut log, mut bytes) = (BufReader::new(log), Vec::new());
        while (&mut log).take(LINE_LIMIT).read_until(b'\n', &mut bytes).is_ok_and(|length| length > 0) {
            // This also makes do for UTF-16.
            bytes.retain(|byte| ![0, 0xfe, 0xff].contains(byte));
            self.take(line::unwrapped(
                String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').trim_end(),
            ));
            bytes.clear();
        }
    }

    fn take(&mut self, line: &str) {
        let entry = line::parse(line);
        if let Some(panic) = Panic::begun_by(&entry.text) {
            let panic = self.panic.insert(panic);
            return entry.stack.lines().for_each(|line| panic.follow(line));
        }
        self.panic.iter_mut().for_each(|panic| panic.follow(line));
        if entry.is_error || has_any(&entry.text, &NODE_DELETIONS) {
            let is_stable = |part: &&str| part.len() < 4 || !part.contains(|c: char| c.is_ascii_digit());
            let shape =
                Vec::from_iter(entry.text.split(|c: char| !c.is_ascii_alphanumeric()).filter(is_stable))
                    .join(" ");
            let earlier =
                self.lines.iter().rposition(|line| line.shape == shape).map(|at| self.lines.remove(at));
            self.lines.push(Line {
                text: entry.text.clone(),
                count: earlier.map_or(1, |line| line.count + 1),
                shape,
            });
            self.lines.drain(..self.lines.len().saturating_sub(KEPT_LINES));
        }
        if !entry.text.is_empty() {
            self.last_words = entry.text;
        }
    }

    pub(crate) fn panic(&self) -> Option<String> {
        self.panic.as_ref().map(|panic| one_line(&redact(&panic.told()), QUOTE_LIMIT))
    }

    /// Its latest errors.
    pub(crate) fn errors(&self) -> Vec<String> {
        self.lines.iter().skip(self.lines.len().saturating_sub(QUOTED_LINES)).map(Line::quoted).collect()
    }

    /// What best tells why its program ended.
    pub(crate) fn evidence(&self) -> Vec<String> {
        let is_all = self.lines.is_empty() && self.panic.is_none() && !self.last_words.is_empty();
        let last =
            is_all.then(|| format!("Log, last line: {}", one_line(&redact(&self.last_words), QUOTE_LIMIT)));
        self.errors().into_iter().chain(last).collect()
    }
}

/// A pod and its container, or a Host and its service. An empty name stands for any.
pub(crate) type LogId = (ObjectRef, String);

/// The logs at hand. They are large, so an explanation is first made without any, which shows those that it wants.
#[derive(Default)]
pub(crate) struct Logs {
    pub(crate) read: BTreeMap<LogId, Digest>,
    /// Files that are nobody's, by name.
    pub(crate) loose: Vec<(String, Digest)>,
    pub(crate) wanted: RefCell<BTreeSet<LogId>>,
}

impl Logs {
    /// Its own log, or else a file that is named after it.
    pub(crate) fn get(&self, object: &ObjectRef, part: &str) -> Option<&Digest> {
        let loose =
            || self.loose.iter().find(|(file, _)| file.contains(&object.name)).map(|(_, digest)| digest);
        self.of_own(object, part).or_else(loose)
    }

    pub(crate) fn of_own(&self, object: &ObjectRef, part: &str) -> Option<&Digest> {
        let id = (object.clone(), part.to_owned());
        self.read.get(&id).or_else(|| {
            self.wanted.borrow_mut().insert(id);
            None
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digest(text: &str) -> Digest {
        let mut digest = Digest::default();
        digest.read(&mut text.as_bytes());
        digest
    }

    #[test]
    fn repeats_are_collapsed_and_different_addresses_are_not() {
        let line = |address, port| {
            format!(
                "E0101 00:00:00.000001 1 a.go:1] dial {address}:{port}: token=abc\nI0101 00:00:00.000001 1 a.go:2] on\n"
            )
        };
        let log = line("10.0.0.1", 40001) + &line("10.0.0.2", 40002) + &line("10.0.0.1", 40003);
        assert_eq!(
            digest(&log).evidence(),
            [
                "Log: dial 10.0.0.2:40002: token=[removed]",
                "Log (2 times): dial 10.0.0.1:40003: token=[removed]"
            ]
        );
        assert_eq!(digest("starting\nno config\n\n").evidence(), ["Log, last line: no config"]);
    }

    #[test]
    fn a_panic_is_its_message_and_its_first_frame_of_its_own() {
        let log = "panic: boom [recovered]\n\tpanic: boom\n\ngoroutine 1 [running]:\n\
            example.com/app/vendor/k8s.io/apimachinery/pkg/util/runtime.HandleCrash(0x0)\n\t/go/src/example.com/app/vendor/k8s.io/r.go:5 +0x1\n\
            panic({0x1, 0x2})\n\truntime/panic.go:770 +0x1\nexample.com/dep.Do()\n\texample.com/dep@v1.0.0/do.go:1\n\
            example.com/app/lib.(*Merger).merge(0xc0, {0x1})\n\t/go/src/example.com/app/lib/merge/core.go:69 +0x7\nmain.main()\n\t/go/src/main.go:1\n";
        assert_eq!(
            digest(log).panic().unwrap(),
            "panic: boom, in lib.(*Merger).merge at lib/merge/core.go:69"
        );
        let old = "E0101 00:00:00.000001 1 runtime.go:69] Observed a panic: boom\n/usr/local/go/src/runtime/panic.go:522\n/app/core.go:3\n";
        assert_eq!(digest(old).panic().unwrap(), "panic: boom, at /app/core.go:3");
    }
}
