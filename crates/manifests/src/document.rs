//! One object from a file, and its conversion to a typed value.

use std::fmt;

use boatswain_api::text::one_line;
use serde::de::DeserializeOwned;
use serde_ignored::Path;
use serde_json::Value;

use crate::Error;

/// One object. It displays as its place: the file, the position among its non-empty documents, the kind
/// and the name.
#[derive(Clone, PartialEq)]
pub struct Document {
    origin: String,
    /// The object's fields.
    pub value: Value,
}

impl Document {
    pub(crate) fn new(origin: String, value: Value) -> Self {
        Self { origin, value }
    }

    /// The `kind` field.
    pub fn kind(&self) -> Option<&str> {
        self.value.get("kind")?.as_str()
    }

    /// The `metadata.name` field.
    pub fn name(&self) -> Option<&str> {
        self.value.pointer("/metadata/name")?.as_str()
    }

    /// Converts the object. A field that `T` does not know is an error, as it is most often a typing slip.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let mut unknown = None;
        let mut note_unknown = |path: Path<'_>| {
            // Types derived for custom resources write these two but do not read them.
            let field = field_name(&path);
            if field != "apiVersion" && field != "kind" {
                unknown.get_or_insert(field);
            }
        };
        let parsed = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(
            &self.value,
            &mut note_unknown,
        ));
        // An unknown field comes first: a misspelt one also makes the right one look missing.
        let (field, problem) = match (unknown, parsed) {
            (None, Ok(parsed)) => return Ok(parsed),
            (Some(field), _) => (field, UNKNOWN_FIELD.to_owned()),
            (None, Err(error)) => (error.path().to_string(), explain(&error.inner().to_string())),
        };
        let error = Error::new(problem);
        Err(if field == "." { error } else { error.within(format!("field {field}")) }.within(self))
    }
}

pub(crate) const UNKNOWN_FIELD: &str = "unknown field; check its spelling and indentation, or remove it";

fn field_name(path: &Path<'_>) -> String {
    match path {
        Path::Root => String::new(),
        Path::Seq { parent, index } => format!("{}[{index}]", field_name(parent)),
        Path::Map { parent, key } => match field_name(parent) {
            outer if outer.is_empty() => key.clone(),
            outer => format!("{outer}.{key}"),
        },
        Path::Some { parent } | Path::NewtypeStruct { parent } | Path::NewtypeVariant { parent } => {
            field_name(parent)
        }
    }
}

/// Restates one of serde's messages from the parts that come from the type, leaving out the value.
pub(crate) fn explain(message: &str) -> String {
    let expected = message.rsplit_once(", expected ").map(|(_, expected)| plain_words(expected));
    let (complaint, rest) = message.split_once([':', '`']).unwrap_or((message, ""));
    match (complaint.trim_end(), expected) {
        ("missing field", _) => format!("`{rest} is missing; add it"),
        ("unknown field", _) => UNKNOWN_FIELD.to_owned(),
        ("invalid type", Some(expected)) => {
            let found = plain_words(rest.split(['`', '"']).next().unwrap_or_default().trim());
            let needs_quotes = expected == "a string" && matches!(found, "true or false" | "a number");
            let fix = if needs_quotes { "put quotes around it" } else { "change it" };
            format!("found {found} where {expected} belongs; {fix}")
        }
        // serde tries to fill a struct from a list, by position.
        (complaint, Some("an object")) if complaint.starts_with("invalid length") => {
            "found a list where an object belongs; change it".to_owned()
        }
        ("invalid value" | "unknown variant", Some(expected)) => {
            format!("not an allowed value; use {expected}")
        }
        _ => "not in the form that this field takes; see `kubectl explain` for it".to_owned(),
    }
}

fn plain_words(serde_words: &str) -> &str {
    match serde_words {
        "string" => "a string",
        "boolean" | "a boolean" => "true or false",
        "integer" | "floating point" | "f32" | "f64" => "a number",
        "i32" | "i64" => "a whole number",
        "u16" => "a whole number from 0 to 65535",
        "u32" | "u64" => "a whole number from 0 up",
        "sequence" | "a sequence" => "a list",
        "map" | "a map" => "an object",
        named if named.starts_with("struct ") => "an object",
        other => other,
    }
}

impl fmt::Display for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.origin)?;
        let identity: Vec<&str> = self.kind().into_iter().chain(self.name()).collect();
        if identity.is_empty() { Ok(()) } else { write!(f, " ({})", one_line(&identity.join(" "), 320)) }
    }
}

/// Leaves out the fields, which may be a Secret's.
impl fmt::Debug for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Document({self})")
    }
}
