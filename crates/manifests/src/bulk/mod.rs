//! Reads dumps: text of any size that holds many objects, as `kubectl get -o json` and `-o yaml` print them.
//!
//! The text is first cut into objects, which are then parsed on every core. One that is broken spoils no other, and
//! what lies between them, such as a shell's prompt, is handed back.

mod block;
mod cut;

use std::thread;

use self::cut::{Cuts, Piece, Syntax};
pub use crate::text::decode_pasted;
use crate::{MAX_BYTES, yaml};

/// Fewer are not worth a thread.
const PIECES_A_THREAD: usize = 200;

/// One object of a dump.
pub struct Item<'a> {
    /// The object, as JSON.
    pub json: &'a str,
    /// The list that holds it, if one does.
    pub list: Option<&'a List>,
}

/// What a list says of its items, which may not say it themselves.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct List {
    /// Empty if they may be of any kind.
    pub kind: String,
    /// Their API version.
    pub api_version: String,
}

/// What a dump holds.
pub struct Bulk<'a, T> {
    /// What was made of each object, in order.
    pub items: Vec<T>,
    /// Each list, even an empty one.
    pub lists: Vec<List>,
    /// The stretches of text that are no object, each with its offset, in order.
    pub strays: Vec<(usize, &'a str)>,
}

/// Gives each object in `text` to `each`. One of which that makes nothing is a stray.
pub fn read_bulk<T: Send>(text: &str, each: impl Fn(Item<'_>) -> Option<T> + Sync) -> Bulk<'_, T> {
    let Cuts { pieces, lists, mut strays } = cut::cut(text);
    let read = |piece: &Piece<'_>| {
        let list = piece.list.and_then(|position| lists.get(position));
        match piece.syntax {
            _ if piece.text.len() > MAX_BYTES => None,
            Syntax::Json => each(Item { json: piece.text, list }),
            Syntax::Yaml => each(Item { json: &to_json(piece.text)?, list }),
            Syntax::YamlItem => {
                each(Item { json: to_json(piece.text)?.strip_prefix('[')?.strip_suffix(']')?, list })
            }
        }
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let share = pieces.len().div_ceil(cores).max(PIECES_A_THREAD);
    let mut items = Vec::with_capacity(pieces.len());
    thread::scope(|scope| {
        let mut shares = pieces.chunks(share);
        let own = shares.next().unwrap_or_default();
        let read = &read;
        let others: Vec<_> =
            shares.map(|part| scope.spawn(move || Vec::from_iter(part.iter().map(read)))).collect();
        let others = others.into_iter().flat_map(|other| other.join().unwrap_or_default());
        let mut made = own.iter().map(read).chain(others);
        for piece in &pieces {
            match made.next().flatten() {
                Some(item) => items.push(item),
                None => strays.push(piece.text),
            }
        }
    });
    let offset = |part: &str| part.as_ptr().addr() - text.as_ptr().addr();
    strays.sort_by_key(|stray| offset(stray));
    Bulk { items, lists, strays: strays.into_iter().map(|stray| (offset(stray), stray)).collect() }
}

fn to_json(text: &str) -> Option<String> {
    block::to_json(text).or_else(|| Some(yaml::parse(text).ok()?.pop()?.to_string()))
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::json::Lookup;

    /// Each object as its list's kind and its name, and then the strays.
    fn read(text: &str) -> (String, Vec<&str>) {
        let bulk = read_bulk(text, |item| {
            let name = serde_json::from_str::<Value>(item.json).ok()?.get("name")?.text("").to_owned();
            Some(format!("{}{name}", item.list.map_or("", |list| &list.kind)))
        });
        (bulk.items.join(" "), bulk.strays.into_iter().map(|(_, text)| text.trim()).collect())
    }

    #[test]
    fn lists_and_single_objects_are_found_between_prompts() {
        let yaml = "$ oc get x\napiVersion: v1\nitems:\n- name: a\n  x:\n  - 1\n- {name: b}\nkind: PodList\n\
                    apiVersion: v1\nname: c\n---\nitems:\n  - name: d\n[me@host ~]$ \n- name: e";
        assert_eq!(read(yaml), ("Poda Podb c d e".into(), vec!["$ oc get x", "[me@host ~]$"]));
        let json = r#"$ get {"kind": "NodeList", "items": [{"name": "a"}]}{"name": "b"}
[ {"name": "c"} ]
{"type": "ADDED", "object": {"name": "d"}}
bye"#;
        assert_eq!(read(json), ("Nodea b c d".into(), vec!["$ get", "bye"]));
    }

    #[test]
    fn what_is_broken_or_cut_off_spoils_nothing_else() {
        assert_eq!(read("items:\n- name: a\n- name: [\n- name: c"), ("a c".into(), vec!["- name: ["]));
        let (names, strays) = read("{\n \"items\": [\n {\"name\": \"a\"},\n {\"name\": \"b");
        assert_eq!((names.as_str(), strays), ("a", vec!["{\"name\": \"b"]));
    }

    #[test]
    fn many_keep_their_order() {
        let text: String = (0..1000).map(|number| format!("- name: n{number}\n")).collect();
        assert!(read(&text).0.split(' ').eq((0..1000).map(|number| format!("n{number}"))));
    }

    #[test]
    fn pasted_text_loses_its_wrapping() {
        let wide: Vec<u8> = "\u{feff}a\u{a0}b\r\n c\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [&wide[..], b">   a b\n>    c\n", b"\xef\xbb\xbfa b\r c\r"] {
            assert_eq!(decode_pasted(bytes.to_vec()), "a b\n c\n");
        }
        assert_eq!(decode_pasted(b"caf\xe9".to_vec()), "caf\u{fffd}");
    }
}
