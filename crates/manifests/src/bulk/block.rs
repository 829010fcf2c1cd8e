//! Turns the plain block YAML that Kubernetes' tools print into JSON, many times faster than a whole parser can.
//!
//! It gives up on anything else, such as anchors, comments, flow collections and ambiguous numbers. The parser takes those.

use serde::de::IgnoredAny;

use crate::MAX_DEPTH;

const INDICATORS: &[u8] = b"!\"#%&'*,>?@[]`{|}";
const AMBIGUOUS: [&str; 10] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null", "~"];

#[derive(Clone, Copy)]
struct Line<'a> {
    indent: usize,
    text: &'a str,
}

struct Transcoder<'a> {
    /// The last comes first.
    lines: Vec<Line<'a>>,
    json: String,
}

pub(super) fn to_json(yaml: &str) -> Option<String> {
    if yaml.contains('\t') || !yaml.ends_with('\n') {
        return None;
    }
    let line = |whole| {
        let text = str::trim_ascii_start(whole);
        Line { indent: whole.len() - text.len(), text }
    };
    let lines = yaml.split_terminator('\n').rev().map(line).collect();
    let mut transcoder = Transcoder { lines, json: String::with_capacity(yaml.len()) };
    transcoder.collection(0)?;
    transcoder.peek().is_none().then_some(transcoder.json)
}

fn item(text: &str) -> Option<&str> {
    text.strip_prefix("- ").or((text == "-").then_some(""))
}

/// A key and what follows it.
fn entry(text: &str) -> Option<(&str, &str)> {
    let bytes = text.as_bytes();
    let colon = (0..bytes.len())
        .find(|at| bytes.get(*at) == Some(&b':') && bytes.get(at + 1).is_none_or(|it| *it == b' '))?;
    let (key, value) = (text.get(..colon)?, text.get(colon + 1..)?);
    let is_plain = !INDICATORS.contains(key.as_bytes().first()?) && key != "<<" && !key.contains('#');
    (is_plain && !key.ends_with(' ')).then(|| (key, value.trim_ascii()))
}

impl<'a> Transcoder<'a> {
    /// The next line that is not blank.
    fn peek(&mut self) -> Option<Line<'a>> {
        while self.lines.pop_if(|line| line.text.is_empty()).is_some() {}
        self.lines.last().copied()
    }

    fn collection(&mut self, depth: usize) -> Option<()> {
        let first = self.peek().filter(|_| depth < MAX_DEPTH)?;
        let is_sequence = item(first.text).is_some();
        let mut separator = if is_sequence { '[' } else { '{' };
        while let Some(line) =
            self.peek().filter(|it| it.indent == first.indent && item(it.text).is_some() == is_sequence)
        {
            self.lines.pop();
            self.json.push(std::mem::replace(&mut separator, ','));
            match item(line.text).map(str::trim_ascii_start) {
                Some(text) if entry(text).is_some() || item(text).is_some() => {
                    self.lines.push(Line { indent: line.indent + line.text.len() - text.len(), text });
                    self.collection(depth + 1)?;
                }
                Some(text) => self.scalar(line.indent, text.trim_ascii_end())?,
                None => self.field(line, depth)?,
            }
        }
        self.json.push(if is_sequence { ']' } else { '}' });
        self.peek().is_none_or(|next| next.indent <= first.indent).then_some(())
    }

    fn field(&mut self, line: Line<'a>, depth: usize) -> Option<()> {
        let (key, value) = entry(line.text)?;
        self.string(key);
        self.json.push(':');
        if !value.is_empty() {
            return self.scalar(line.indent, value);
        }
        match self.peek() {
            Some(next)
                if next.indent > line.indent || next.indent == line.indent && item(next.text).is_some() =>
            {
                self.collection(depth + 1)?;
            }
            _ => self.json.push_str("null"),
        }
        Some(())
    }

    /// A value that begins with `first`, and goes on in lines indented beyond `indent`.
    fn scalar(&mut self, indent: usize, first: &str) -> Option<()> {
        if first.is_empty() {
            return None;
        }
        if first == "|" || first == "|-" {
            return self.literal(indent, first == "|");
        }
        let mut text = std::borrow::Cow::Borrowed(first);
        while let Some(line) = self.lines.pop_if(|line| line.indent > indent && !line.text.is_empty()) {
            let (text, more) = (text.to_mut(), line.text.trim_ascii_end());
            let backslashes = text.len() - text.trim_end_matches('\\').len();
            if first.starts_with('"') && backslashes % 2 == 1 {
                text.pop();
                text.push_str(more.strip_prefix('\\').filter(|rest| rest.starts_with(' ')).unwrap_or(more));
            } else {
                text.extend([" ", more]);
            }
        }
        match *text.as_bytes().first()? {
            _ if matches!(&*text, "{}" | "[]" | "true" | "false" | "null") => self.json.push_str(&text),
            b'"' => self.json.push_str(serde_json::from_str::<IgnoredAny>(&text).ok().map(|_| &*text)?),
            b'\'' => {
                let inner = text.strip_prefix('\'')?.strip_suffix('\'')?;
                self.string(&(!inner.replace("''", "").contains('\'')).then(|| inner.replace("''", "'"))?);
            }
            start if INDICATORS.contains(&start) => return None,
            _ => self.plain(&text)?,
        }
        Some(())
    }

    fn plain(&mut self, text: &str) -> Option<()> {
        if text.contains(' ') {
            (!text.contains(": ") && !text.contains(" #") && item(text).is_none()).then_some(())?;
        } else if text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
            if text.parse::<i64>().is_ok_and(|number| number.to_string() == text) {
                self.json.push_str(text);
                return Some(());
            }
            let digits = text.trim_start_matches(['+', '-']).replace('_', "").to_ascii_lowercase();
            let is_special = ["0x", "0o", "0b", ".inf", ".nan"].iter().any(|start| digits.starts_with(start));
            (!is_special && !digits.is_empty() && digits.parse::<f64>().is_err()).then_some(())?;
        } else if text.len() <= 5 && AMBIGUOUS.iter().any(|word| word.eq_ignore_ascii_case(text)) {
            return None;
        }
        (!text.ends_with(':')).then(|| self.string(text))
    }

    fn literal(&mut self, indent: usize, keeps_last_break: bool) -> Option<()> {
        let margin = self.lines.last().filter(|line| line.indent > indent && !line.text.is_empty())?.indent;
        let mut text = String::new();
        while let Some(line) = self.lines.pop_if(|line| line.indent >= margin || line.text.is_empty()) {
            text.extend(
                std::iter::repeat_n(" ", line.indent.saturating_sub(margin)).chain([line.text, "\n"]),
            );
        }
        text.truncate(text.trim_end_matches('\n').len() + usize::from(keeps_last_break));
        self.string(&text);
        Some(())
    }

    fn string(&mut self, text: &str) {
        if text.bytes().any(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
            self.json.push_str(&serde_json::to_string(text).unwrap_or_default());
        } else {
            self.json.extend(["\"", text, "\""]);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;

    /// Whether it was taken. If so, and the parser takes it too, both must agree.
    fn agrees(yaml: &str) -> bool {
        let Some(json) = to_json(yaml) else { return false };
        let ours: Value = serde_json::from_str(&json).unwrap();
        crate::yaml::parse(yaml)
            .into_iter()
            .for_each(|theirs| assert_eq!(std::slice::from_ref(&ours), theirs, "{yaml}"));
        true
    }

    #[test]
    fn what_kubectl_prints_is_taken() {
        assert!(agrees(concat!(
            "- a: 10.0.0.1\n  b:\n  - 16Gi\n  - c: -3\n    d:\n  - - x\n  e: {}\n  f:spec:\n    k:{\"type\":\"Ready\"}: {}\n",
            "  g: 'it''s: one\n    line'\n  h: \"a\\nb \\\"c\\\n    \\ d\"\n  i: plain and\n    folded\n",
            "  j: |\n    one\n\n      two\n  k: |-\n    three\n  l: \"2030-01-01T00:00:00Z\"\n  m: true\n",
        )));
    }

    #[test]
    fn what_is_in_doubt_is_left_to_the_parser() {
        for value in
            ["0644", "1e3", "yes", "*a", "{a: 1}", "a # b", ">\n  a", "\"\\x41\"", "'a\n\n  b'", "1_000"]
        {
            assert_eq!(to_json(&format!("key: {value}\n")), None, "{value}");
        }
    }

    #[test]
    fn public_manifests_read_the_same() {
        let Some(bundles) = boatswain_testkit::corpus("bundles") else { return };
        let (mut paths, mut taken) = (vec![bundles], 0);
        while let Some(path) = paths.pop() {
            paths.extend(path.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path()));
            taken += usize::from(std::fs::read_to_string(&path).is_ok_and(|text| agrees(&text)));
        }
        assert!(taken > 50, "{taken}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_text_reads_the_same_or_not_at_all(yaml in r#"( {0,3}(- )?([a-f]: ?)?(|x|\||1|"a|'b|c"|d'|[ -~]{0,3})\n){1,5}"#) {
            agrees(&yaml);
        }
    }
}
