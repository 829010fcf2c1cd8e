//! Label selectors, held to the rules that the API server applies to its own kinds but not to custom ones.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;

use crate::text::one_line;

/// The selector, or the field at fault with what is wrong with it, as in `matchExpressions[0] needs values`.
///
/// A malformed term is refused since it may select everything, or mean something else in a query.
pub fn parse(selector: &LabelSelector) -> Result<Selector, String> {
    for (key, value) in selector.match_labels.iter().flatten() {
        if let Some(fault) = impossible(key, std::slice::from_ref(value)) {
            return Err(format!("matchLabels {fault}"));
        }
    }
    for (position, term) in selector.match_expressions.iter().flatten().enumerate() {
        let values = term.values.as_deref().unwrap_or_default();
        let misuse = match (term.operator.as_str(), values.is_empty()) {
            ("In" | "NotIn", false) | ("Exists" | "DoesNotExist", true) => None,
            ("In" | "NotIn", true) => Some("needs values"),
            ("Exists" | "DoesNotExist", false) => Some("takes no values"),
            _ => Some("needs one of the operators In, NotIn, Exists and DoesNotExist"),
        };
        if let Some(fault) = impossible(&term.key, values).or(misuse.map(str::to_owned)) {
            return Err(format!("matchExpressions[{position}] {fault}"));
        }
    }
    Selector::try_from(selector.clone()).map_err(|error| format!("matchExpressions {error}"))
}

fn impossible(key: &str, values: &[String]) -> Option<String> {
    let is_word = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    let (part, text) = match values.iter().find(|value| !is_word(value)) {
        _ if key.is_empty() || !is_word(key) => ("key", key),
        value => ("value", value?.as_str()),
    };
    Some(format!("has the {part} \"{}\", which no label can have", one_line(text, 80)))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn fault(selector: Value) -> String {
        parse(&serde_json::from_value(selector).unwrap()).err().unwrap_or_default()
    }

    #[test]
    fn a_term_that_would_select_more_than_was_meant_is_refused() {
        for (key, operator, values, expected) in [
            ("role", "NotIn", json!(["master", ""]), ""),
            ("a.b/role", "Exists", json!([]), ""),
            ("role", "NotIn", json!([]), "needs values"),
            ("role ", "NotIn", json!(["master"]), "has the key"),
            ("", "DoesNotExist", json!([]), "has the key"),
            ("role", "NotIn", json!(["a,b"]), "has the value \"a,b\""),
            ("role", "Exists", json!(["worker"]), "takes no values"),
            ("role", "notin", json!(["master"]), "needs one of the operators"),
        ] {
            let term = json!({ "key": key, "operator": operator, "values": values });
            let fault = fault(json!({ "matchExpressions": [term] }));
            assert!(fault.contains(expected) && fault.is_empty() == expected.is_empty(), "{term}: {fault}");
        }
        assert!(fault(json!({ "matchLabels": { "a": "b,c" } })).starts_with("matchLabels has the value"));
    }
}
