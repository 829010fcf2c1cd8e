//! One line of a log, in any of the forms that Go programs write.

use boatswain_manifests::json::Lookup;
use serde_json::Value;

use crate::phrases::between;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Entry {
    pub(super) is_error: bool,
    /// The message and its error, without the time, the place and other fields.
    pub(super) text: String,
    /// A stack that stands in a field.
    pub(super) stack: String,
}

/// `line` without what kubectl, a runtime or the journal has put before it.
pub(super) fn unwrapped(line: &str) -> &str {
    let is_time = |word: &str| {
        matches!(word.as_bytes(), [b'2', _, _, _, b'-', _, _, b'-', _, _, b'T', ..]) && !word.contains('\t')
    };
    let Some((_, rest)) = line.split_once(' ').filter(|(first, _)| is_time(first)) else { return line };
    let journal =
        rest.split_once("]: ").filter(|(source, _)| source.matches(' ').count() == 1 && source.contains('['));
    let runtime = ["stdout F ", "stderr F "].into_iter().find_map(|stream| rest.strip_prefix(stream));
    runtime.or(journal.map(|(_, rest)| rest)).unwrap_or(rest)
}

fn is_error(level: &str) -> bool {
    ["error", "fatal", "panic", "dpanic", "critical"].iter().any(|grave| grave.eq_ignore_ascii_case(level))
}

fn entry(is_error: bool, message: &str, error: &str) -> Entry {
    let text = if error.is_empty() { message.to_owned() } else { format!("{message}: {error}") };
    Entry { is_error, text, stack: String::new() }
}

pub(super) fn parse(line: &str) -> Entry {
    json(line).or_else(|| klog(line)).or_else(|| console(line)).or_else(|| pairs(line)).unwrap_or_else(|| {
        let first = line.split([':', ' ']).next().unwrap_or_default().trim_matches(['[', ']']);
        entry(is_error(first), line, "")
    })
}

fn field<'a>(fields: &'a Value, names: &[&str]) -> &'a str {
    names.iter().find_map(|name| fields.get(name)?.as_str()).unwrap_or_default()
}

fn json(line: &str) -> Option<Entry> {
    let fields: Value = line.starts_with('{').then(|| serde_json::from_str(line).ok())??;
    let (level, error) = (field(&fields, &["level", "severity"]), field(&fields, &["error", "err", "panic"]));
    let is_error = is_error(level) || level.is_empty() && !error.is_empty();
    Some(Entry {
        stack: fields.text("/stacktrace").to_owned(),
        ..entry(is_error, field(&fields, &["msg", "message"]), error)
    })
}

/// `E0102 15:04:05.000000 1 file.go:12] text`, where the text may be `"message" err="error"`.
fn klog(line: &str) -> Option<Entry> {
    let [level @ (b'I' | b'W' | b'E' | b'F'), b'0' | b'1', _, _, _, b' ', _, _, b':', ..] = line.as_bytes()
    else {
        return None;
    };
    let (is_error, text) = (matches!(level, b'E' | b'F'), line.split_once("] ")?.1);
    let Some(message) = quoted(text) else { return Some(entry(is_error, text, "")) };
    let value = |key| text.split_once(key).and_then(|(_, rest)| quoted(rest));
    Some(entry(
        is_error,
        &message,
        &value(" err=").or_else(|| value(" panic=")).or_else(|| value(" node=")).unwrap_or_default(),
    ))
}

/// zap's console form: a time, a level, perhaps a logger and a caller, the message, and perhaps fields, between tabs.
fn console(line: &str) -> Option<Entry> {
    let mut cells: Vec<&str> = line.split('\t').collect();
    let is_level = |cell: &&&str| {
        is_error(cell) || ["debug", "info", "warn"].iter().any(|it| it.eq_ignore_ascii_case(cell))
    };
    let is_error = is_error(cells.iter().take(2).find(is_level).filter(|_| cells.len() > 1)?);
    let fields = cells
        .pop_if(|cell| cell.starts_with('{'))
        .and_then(|cell| serde_json::from_str(cell).ok())
        .unwrap_or_default();
    Some(entry(is_error, cells.last()?, field(&fields, &["error", "err", "panic"])))
}

/// `level=error msg="message" error="error"`.
fn pairs(line: &str) -> Option<Entry> {
    let value = |key| line.split_once(key).and_then(|(_, rest)| quoted(rest));
    Some(entry(
        is_error(between(line, "level=", " ")?),
        &value("msg=")?,
        &value(" error=").unwrap_or_default(),
    ))
}

/// The string literal with which `text` begins.
fn quoted(text: &str) -> Option<String> {
    text.starts_with('"').then(|| serde_json::Deserializer::from_str(text).into_iter().next()?.ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_gives_its_message_and_its_error() {
        let failure = r#"sync failed: no "a""#;
        for line in [
            r#"{"level":"error","ts":1.5,"msg":"sync failed","id":"7","error":"no \"a\""}"#,
            r#"2030-01-01T00:00:00.1Z E0101 00:00:00.000001       1 x.go:1] "sync failed" err="no \"a\"" pod="p""#,
            r#"2030-01-01T00:00:00+0000 host kubelet[7]: F0101 00:00:00.000001 7 x.go:1] sync failed: no "a""#,
            "2030-01-01T00:00:00Z\tERROR\tcontroller\tsync failed\t{\"error\": \"no \\\"a\\\"\"}",
            r#"2030-01-01T00:00:00Z stderr F time="x" level=fatal msg="sync failed" error="no \"a\"""#,
        ] {
            assert_eq!(parse(unwrapped(line)), entry(true, failure, ""), "{line}");
        }
        assert!(
            !parse("I0101 00:00:00.000001 1 x.go:1] no error here").is_error
                && parse("Error: bad flag").is_error
        );
    }
}
