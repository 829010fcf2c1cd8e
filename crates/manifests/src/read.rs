//! Splits a file into the objects that it holds.

use std::path::Path;

use serde_json::Value;

use crate::{Document, Error, MAX_DEPTH, MAX_DOCUMENTS, decode_text, read_text, yaml};

/// The objects in a YAML or JSON file. Empty documents are dropped, and lists give their items.
pub fn read_file(path: impl AsRef<Path>) -> Result<Vec<Document>, Error> {
    let path = path.as_ref();
    split(&path.display().to_string(), &read_text(path)?)
}

/// As [`read_file`], for bytes that errors will call `name`.
pub fn read_bytes(name: &str, bytes: &[u8]) -> Result<Vec<Document>, Error> {
    split(name, &decode_text(bytes).map_err(|error| error.within(name))?)
}

fn split(name: &str, text: &str) -> Result<Vec<Document>, Error> {
    // Files joined with `cat` keep their byte-order marks.
    let text = text.replace("\n\u{feff}", "\n");
    let values =
        parse_json(&text).unwrap_or_else(|| yaml::parse(&text)).map_err(|error| error.within(name))?;
    let mut documents = Vec::new();
    for (number, value) in (1..).zip(values.into_iter().filter(|value| !value.is_null())) {
        collect(format!("{name}, document {number}"), value, &mut documents)?;
    }
    Ok(documents)
}

/// JSON is nearly YAML, but YAML has no room for several objects in a row, as `jq` prints them.
fn parse_json(text: &str) -> Option<Result<Vec<Value>, Error>> {
    if !text.trim_start().starts_with(['{', '[']) {
        return None;
    }
    let stream = serde_json::Deserializer::from_str(text).into_iter().take(MAX_DOCUMENTS + 1);
    let values: Vec<Value> = stream.collect::<Result<_, _>>().ok()?;
    Some(if values.len() > MAX_DOCUMENTS {
        Err(too_many_documents())
    } else if values.iter().any(|value| depth(value) > MAX_DEPTH) {
        Err(too_deep())
    } else {
        Ok(values)
    })
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn collect(origin: String, mut value: Value, documents: &mut Vec<Document>) -> Result<(), Error> {
    if let Some(items) = take_items(&mut value) {
        let mut items = (1..).zip(items).filter(|(_, item)| !item.is_null());
        return items
            .try_for_each(|(number, item)| collect(format!("{origin}, item {number}"), item, documents));
    }
    if !value.is_object() {
        return Err(Error::new("not an object; a manifest has fields such as `kind: …`").within(origin));
    }
    if documents.len() == MAX_DOCUMENTS {
        return Err(too_many_documents().within(origin));
    }
    documents.push(Document::new(origin, value));
    Ok(())
}

/// The items of a bare array, a `List`, or a typed list such as `NodeList`.
fn take_items(value: &mut Value) -> Option<Vec<Value>> {
    if let Value::Array(items) = value {
        return Some(std::mem::take(items));
    }
    let item_kind = value.get("kind")?.as_str()?.strip_suffix("List")?.to_owned();
    let api_version = value.get("apiVersion").cloned();
    let mut items = match value.get_mut("items")? {
        Value::Array(items) => std::mem::take(items),
        Value::Null => Vec::new(),
        _ => return None,
    };
    // The API server states the type once, on a typed list, and not on its items.
    if let Some(api_version) = api_version.filter(|_| !item_kind.is_empty()) {
        for item in items.iter_mut().filter_map(Value::as_object_mut) {
            item.entry("apiVersion").or_insert_with(|| api_version.clone());
            item.entry("kind").or_insert_with(|| item_kind.clone().into());
        }
    }
    Some(items)
}

pub(crate) fn too_deep() -> Error {
    Error::new(format!("nested more than {MAX_DEPTH} levels deep; flatten it"))
}

pub(crate) fn too_many_documents() -> Error {
    Error::new(format!("more than {MAX_DOCUMENTS} documents; split the file"))
}
