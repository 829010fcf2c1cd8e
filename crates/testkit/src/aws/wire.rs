//! Calls and answers of the Query API. It shares no code with the provider that it checks.

use std::collections::BTreeMap;

/// One call to AWS.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Call {
    /// `ec2`, `sts` or `elasticloadbalancing`.
    pub service: String,
    /// The account whose keys signed it.
    pub account: String,
    /// The region that it was signed for.
    pub region: String,
    /// All parameters, `Action` among them.
    pub parameters: BTreeMap<String, String>,
    /// The error code of its answer, once it has one.
    pub error: Option<String>,
}

impl Call {
    /// Such as `RunInstances`.
    pub fn action(&self) -> &str {
        self.get("Action")
    }

    /// A parameter's value; empty if it is absent.
    pub fn get(&self, name: &str) -> &str {
        self.parameters.get(name).map_or("", String::as_str)
    }

    pub(super) fn set(&mut self, name: &str, value: &str) {
        self.parameters.insert(name.to_owned(), value.to_owned());
    }

    pub(super) fn refuse(&self, status: u16, code: &str, message: &str) -> Answer {
        let error = format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>");
        let id = rand::random::<u64>();
        let body = if self.service == "ec2" {
            format!("<Response><Errors>{error}</Errors><RequestID>{id}</RequestID></Response>")
        } else {
            format!("<ErrorResponse>{error}<RequestId>{id}</RequestId></ErrorResponse>")
        };
        Answer { status, body }
    }
}

pub(super) struct Answer {
    pub status: u16,
    pub body: String,
}

/// The content of the first element called `name`, which must not hold another of that name.
pub fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    Some(xml.split_once(&format!("<{name}>"))?.1.split_once(&format!("</{name}>"))?.0)
}

pub(super) fn with_element(xml: &str, name: &str, content: &str) -> String {
    let old = element(xml, name).unwrap_or_else(|| panic!("no {name} in {xml}"));
    xml.replacen(&format!("<{name}>{old}</{name}>"), &format!("<{name}>{content}</{name}>"), 1)
}

/// The outermost `item` elements, with their tags.
pub(super) fn items(xml: &str) -> Vec<&str> {
    let (mut items, mut depth, mut start) = (Vec::new(), 0, 0);
    for (position, _) in xml.match_indices("item>") {
        let before = xml.split_at(position).0;
        if before.ends_with("</") {
            depth -= 1;
            if depth == 0 {
                items.extend(xml.get(start..position + "item>".len()));
            }
        } else if before.ends_with('<') {
            start = if depth == 0 { position - 1 } else { start };
            depth += 1;
        }
    }
    items
}
