//! Reads an answer as it arrives. A listing's records are handed over one by one, so no page is ever held whole.

use quick_xml::{Reader, escape::resolve_xml_entity, events::Event};
use tokio::io::AsyncBufRead;

/// Twice the depth of EC2's deepest answer.
const MAX_DEPTH: usize = 24;

/// It has no `Debug`, because some answers hold keys.
#[derive(Default)]
pub(super) struct Element {
    pub name: String,
    text: String,
    children: Vec<Element>,
}

impl Element {
    /// Every element at a path such as `tagSet/item`.
    pub(super) fn all(&self, path: &str) -> Vec<&Self> {
        path.split('/').fold(vec![self], |found, name| {
            found.into_iter().flat_map(|parent| &parent.children).filter(|child| child.name == name).collect()
        })
    }

    /// The text of each element at `path` that has any.
    pub(super) fn texts(&self, path: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.all(path).into_iter().map(|element| element.text.trim()).filter(|text| !text.is_empty())
    }

    pub(super) fn text(&self, path: &str) -> Option<&str> {
        self.texts(path).next()
    }
}

/// Takes the records of a listing: each `item` in the root's child `set`.
pub(super) struct Records<'a> {
    pub set: &'static str,
    pub take: &'a mut (dyn FnMut(&Element) + Send),
}

/// The root, less its records. A document that is cut short is an error.
pub(super) async fn read(
    source: &mut (dyn AsyncBufRead + Send + Unpin),
    mut records: Option<&mut Records<'_>>,
) -> Result<Element, &'static str> {
    const MALFORMED: &str = "it is not well-formed XML";
    let mut reader = Reader::from_reader(source);
    reader.config_mut().expand_empty_elements = true;
    let (mut open, mut buffer) = (Vec::<Element>::new(), Vec::new());
    loop {
        buffer.clear();
        let event = reader.read_event_into_async(&mut buffer).await.map_err(|error| match error {
            quick_xml::Error::Io(_) => "it broke off",
            _ => MALFORMED,
        })?;
        match (event, open.last_mut()) {
            (Event::Start(start), _) => {
                if open.len() == MAX_DEPTH {
                    return Err("it is nested too deeply");
                }
                open.push(Element { name: start.local_name().into_inner().to_owned(), ..Element::default() });
            }
            (Event::End(_), _) => {
                let element = open.pop().ok_or(MALFORMED)?;
                match (open.as_mut_slice(), records.as_deref_mut()) {
                    ([], _) => return Ok(element),
                    ([_, set], Some(records)) if set.name == records.set => (records.take)(&element),
                    ([.., parent], _) => parent.children.push(element),
                }
            }
            (Event::Text(text), Some(element)) if element.children.is_empty() => element.text.push_str(&text),
            (Event::CData(text), Some(element)) => element.text.push_str(&text),
            (Event::GeneralRef(entity), Some(element)) => match entity.resolve_char_ref() {
                Ok(Some(character)) => element.text.push(character),
                _ => element.text.push_str(resolve_xml_entity(&entity).ok_or(MALFORMED)?),
            },
            (Event::Eof, _) => return Err("it broke off"),
            _ => {}
        }
    }
}

#[cfg(test)]
pub(super) async fn parse(text: &str) -> Result<Element, &'static str> {
    read(&mut text.as_bytes(), None).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn records_are_handed_over_and_not_kept() {
        let text = "<?xml version='1.0'?>\n<R xmlns='x'>\n <set><item><a>1 &amp; &#50;</a></item><item><a/></item>\
                    </set>\n <next> t </next></R>";
        let mut seen = Vec::new();
        let mut take = |item: &Element| seen.push(item.text("a").map(String::from));
        let root =
            read(&mut text.as_bytes(), Some(&mut Records { set: "set", take: &mut take })).await.unwrap();
        assert_eq!(seen, [Some("1 & 2".to_owned()), None]);
        assert_eq!((root.text("next"), root.all("set").len(), root.all("set/item").len()), (Some("t"), 1, 0));
    }

    #[tokio::test]
    async fn a_broken_document_is_never_a_short_one() {
        let deep = "<a>".repeat(30) + &"</a>".repeat(30);
        for text in ["", "Bad Gateway", "<R><set><item/></set>", "<R><a></b></R>", "<R>&mine;</R>", &deep] {
            assert!(parse(text).await.is_err(), "{text}");
        }
    }
}
