//! Calls and answers. It shares no code with the provider that it checks.

use std::collections::BTreeMap;

use serde_json::{Value, json};

/// One call to Azure.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Call {
    /// Such as `VirtualMachines_Get`; empty if the stand-in does not play it.
    pub action: String,
    /// The path of its URL.
    pub path: String,
    /// The parameters of its URL, or the form of a sign-in.
    pub parameters: BTreeMap<String, String>,
    /// Its JSON body; null if it has none.
    pub body: Value,
    /// The code and the message of its refusal, once it has one.
    pub error: Option<(String, String)>,
}

impl Call {
    /// A parameter's value; empty if it is absent.
    pub fn get(&self, name: &str) -> &str {
        self.parameters.get(name).map_or("", String::as_str)
    }
}

pub(super) struct Answer {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    /// Null for none.
    pub body: Value,
}

/// `Err` is a refusal, which changes nothing.
pub(super) type Outcome<T = Answer> = Result<T, Answer>;

impl Answer {
    pub(super) fn new(status: u16, body: Value) -> Self {
        Self { status, headers: Vec::new(), body }
    }

    pub(super) fn with(mut self, header: &'static str, value: impl ToString) -> Self {
        self.headers.push((header, value.to_string()));
        self
    }

    /// The code and the message, in the resource manager's form or in Entra's.
    pub(super) fn error(&self) -> Option<(String, String)> {
        let (code, message) = match &self.body["error"] {
            _ if self.status < 400 => return None,
            Value::String(code) => (code.as_str(), text(&self.body["error_description"])),
            error => (text(&error["code"]), text(&error["message"])),
        };
        Some((code.to_owned(), message.to_owned()))
    }
}

pub(super) fn refusal(status: u16, code: &str, message: impl AsRef<str>) -> Answer {
    Answer::new(status, json!({ "error": { "code": code, "message": message.as_ref() } }))
}

pub(super) fn require(condition: bool, status: u16, code: &str, message: impl AsRef<str>) -> Outcome<()> {
    if condition { Ok(()) } else { Err(refusal(status, code, message)) }
}

/// Compute's way to refuse one property.
pub(super) fn parameter(is_valid: bool, target: &str, rule: &str) -> Outcome<()> {
    require(is_valid, 400, "InvalidParameter", format!("The parameter '{target}' {rule}.")).map_err(
        |mut answer| {
            answer.body["error"]["target"] = target.into();
            answer
        },
    )
}

/// Empty for anything but a string.
pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Empty for anything but an array.
pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// IDs, names and regions ignore letter case.
pub(super) fn same(one: &Value, other: &Value) -> bool {
    text(one).eq_ignore_ascii_case(text(other))
}

pub(super) fn guid() -> String {
    let [a, b, c, d, e, f, g, h] = rand::random::<[u16; 8]>();
    format!("{a:04x}{b:04x}-{c:04x}-{d:04x}-{e:04x}-{f:04x}{g:04x}{h:04x}")
}
