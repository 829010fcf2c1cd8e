//! Finds where each object of a dump begins and ends.

use serde::Deserialize;
use serde_json::{Deserializer, value::RawValue};

use super::List;

/// More keys than this at the margin are no object's.
const MAX_KEYS: usize = 64;

#[derive(Clone, Copy)]
pub(super) enum Syntax {
    Json,
    Yaml,
    /// A sequence of one.
    YamlItem,
}

pub(super) struct Piece<'a> {
    pub(super) text: &'a str,
    pub(super) syntax: Syntax,
    /// Its list's position.
    pub(super) list: Option<usize>,
}

#[derive(Default)]
pub(super) struct Cuts<'a> {
    pub(super) pieces: Vec<Piece<'a>>,
    pub(super) lists: Vec<List>,
    pub(super) strays: Vec<&'a str>,
}

/// An object, a list, or what a watch sends.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Outermost<'a> {
    kind: Option<String>,
    api_version: Option<String>,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
}

pub(super) fn cut(mut text: &str) -> Cuts<'_> {
    let mut cuts = Cuts::default();
    while !text.is_empty() {
        // The end of a line is not looked for first, since one line may hold every object.
        if starts_json(text.trim_start_matches([' ', '\t'])) {
            text = cuts.json(text.trim_start());
            continue;
        }
        let (line, rest) = first_line(text);
        text = if key(line).is_some() || is_item(line) {
            cuts.yaml(text)
        } else if let Some((prompt, json)) = after_prompt(line).and_then(|start| text.split_at_checked(start))
        {
            cuts.strays.push(prompt);
            json
        } else {
            cuts.strays.extend((!is_void(line) && !line.starts_with("---")).then_some(line));
            rest
        };
    }
    cuts
}

fn first_line(text: &str) -> (&str, &str) {
    text.split_at(text.find('\n').map_or(text.len(), |end| end + 1))
}

/// The start of `whole`, up to `rest`.
fn before<'a>(whole: &'a str, rest: &str) -> &'a str {
    whole.split_at(whole.len() - rest.len()).0
}

fn starts_json(text: &str) -> bool {
    let object = text.strip_prefix('[').map_or(text, str::trim_start);
    object.strip_prefix('{').is_some_and(|fields| fields.trim_start().starts_with('"'))
}

/// Where JSON begins in a line that has lost its break after a command.
fn after_prompt(line: &str) -> Option<usize> {
    let start = line.find('{')?;
    let (prompt, rest) = line.split_at(start);
    (starts_json(rest) && (prompt.starts_with("$ ") || prompt.trim_end().ends_with("json"))).then_some(start)
}

fn key(line: &str) -> Option<&str> {
    let (key, rest) = line.split_at(line.find(|c: char| !c.is_ascii_alphanumeric())?);
    let is_key =
        rest.strip_prefix(':').is_some_and(|value| value.is_empty() || value.starts_with([' ', '\n']));
    (is_key && key.starts_with(|c: char| c.is_ascii_lowercase())).then_some(key)
}

fn is_item(line: &str) -> bool {
    line.starts_with("- ") || line == "-\n"
}

fn is_void(line: &str) -> bool {
    line.trim_ascii_start().is_empty() || line.starts_with('#')
}

impl<'a> Cuts<'a> {
    fn open_list(&mut self, kind: &str, api_version: &str) -> Option<usize> {
        let kind = kind.strip_suffix("List").unwrap_or_default().to_owned();
        self.lists.push(List { kind, api_version: api_version.to_owned() });
        Some(self.lists.len() - 1)
    }

    /// Takes one value from `text`, and returns the rest.
    fn json(&mut self, text: &'a str) -> &'a str {
        if let Some(items) = text.strip_prefix('[') {
            return self.json_items(items);
        }
        let mut stream = Deserializer::from_str(text).into_iter::<Outermost<'a>>();
        let Some(Ok(Outermost { kind, api_version, items, object })) = stream.next() else {
            return self.salvage(text);
        };
        let (whole, rest) = text.split_at(stream.byte_offset());
        let piece = |text, list| Piece { text, syntax: Syntax::Json, list };
        if let Some(items) = items {
            let list = self.open_list(&kind.unwrap_or_default(), &api_version.unwrap_or_default());
            self.pieces.extend(items.into_iter().map(|item| piece(item.get(), list)));
        } else {
            self.pieces.push(piece(object.filter(|_| kind.is_none()).map_or(whole, RawValue::get), None));
        }
        rest
    }

    /// A list that is cut off still has its first items.
    fn salvage(&mut self, text: &'a str) -> &'a str {
        let head = text.get(..text.floor_char_boundary(400)).unwrap_or_default();
        let items = head.find("\"items\"").and_then(|start| text.get(start..)?.split_once('['));
        match items {
            Some((_, items)) => self.json_items(items),
            None => self.abandon(text),
        }
    }

    fn json_items(&mut self, mut text: &'a str) -> &'a str {
        let (first, list) = (self.pieces.len(), self.open_list("", ""));
        loop {
            text = text.trim_start_matches(|c: char| c == ',' || c.is_ascii_whitespace());
            if let Some(rest) = text.strip_prefix(']') {
                return rest;
            }
            let mut stream = Deserializer::from_str(text).into_iter::<&RawValue>();
            let Some(Ok(item)) = stream.next() else {
                // Nothing follows from what such a list lacks.
                self.pieces.iter_mut().skip(first).for_each(|piece| piece.list = None);
                return self.abandon(text);
            };
            self.pieces.push(Piece { text: item.get(), syntax: Syntax::Json, list });
            text = text.split_at(stream.byte_offset()).1;
        }
    }

    /// Gives up on all before the next line that starts at the margin.
    fn abandon(&mut self, text: &'a str) -> &'a str {
        let mut rest = first_line(text).1;
        while rest.starts_with([' ', '\t', '}', ']']) {
            rest = first_line(rest).1;
        }
        self.strays.push(before(text, rest));
        rest
    }

    /// Takes one document from `text`, and returns the rest. Listings that were joined have no `---`, so a key that
    /// comes again ends it too.
    fn yaml(&mut self, text: &'a str) -> &'a str {
        let (mut rest, mut keys, mut items) = (text, Vec::<(&str, &str)>::new(), Vec::<&str>::new());
        let mut indent = None;
        while !rest.is_empty() {
            let (line, after) = first_line(rest);
            let bare = line.trim_start_matches(' ');
            if let Some(key) = key(line) {
                if keys.len() == MAX_KEYS || keys.iter().any(|(known, _)| *known == key) {
                    break;
                }
                keys.push((key, line.split_once(':').map_or("", |(_, value)| value.trim())));
                // The last item ends here.
                items.extend(indent.take().map(|_| rest));
            } else if is_item(bare)
                && keys.last().is_none_or(|(key, _)| *key == "items")
                && *indent.get_or_insert(line.len() - bare.len()) == line.len() - bare.len()
            {
                items.push(rest);
            } else if bare.len() == line.len() && !is_item(line) && !is_void(line) {
                break;
            }
            rest = after;
        }
        items.extend(indent.map(|_| rest));
        let value =
            |wanted| keys.iter().find(|(key, _)| *key == wanted).map(|(_, it)| it.trim_matches(['"', '\'']));
        if items.is_empty() && value("items").is_none() {
            self.pieces.push(Piece { text: before(text, rest), syntax: Syntax::Yaml, list: None });
            return rest;
        }
        let list = self.open_list(value("kind").unwrap_or_default(), value("apiVersion").unwrap_or_default());
        let texts = items.iter().zip(items.iter().skip(1)).map(|(start, end)| before(start, end));
        self.pieces.extend(texts.map(|text| Piece { text, syntax: Syntax::YamlItem, list }));
        rest
    }
}
