//! The namespaces that a group's operators serve. No I/O happens here.

use std::collections::BTreeSet;

use boatswain_api::operators::OperatorGroupSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;

/// The namespaces that an operator serves.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Targets {
    /// Every one, present and future.
    All,
    /// These.
    Only(BTreeSet<String>),
}

impl Targets {
    /// From names, where an empty one or none at all stands for every namespace.
    pub fn of<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let names: BTreeSet<String> = names.into_iter().map(|name| name.trim().to_owned()).collect();
        if names.is_empty() || names.contains("") { Self::All } else { Self::Only(names) }
    }

    /// Those that a group names itself, or else the label selector that finds them.
    pub(crate) fn of_spec(spec: &OperatorGroupSpec) -> Result<Result<Self, String>, String> {
        let selector = spec.selector.clone().filter(|_| spec.target_namespaces.is_empty());
        if let Some(flaw) = selector.as_ref().and_then(flaw_of) {
            return Err(format!("spec.selector: {flaw}"));
        }
        let selector = selector.map(Selector::try_from);
        let selector = selector.transpose().map_err(|error| format!("spec.selector: {error}"))?;
        match selector.map(|selector| selector.to_string()).filter(|labels| !labels.is_empty()) {
            Some(labels) => Ok(Err(labels)),
            None => Ok(Ok(Self::of(spec.target_namespaces.iter().map(String::as_str)))),
        }
    }

    /// As a group's status has them.
    pub fn names(&self) -> Vec<String> {
        match self {
            Self::All => vec![String::new()],
            Self::Only(names) => names.iter().cloned().collect(),
        }
    }

    /// The install modes that an operator in `own` must support to serve them.
    pub(crate) fn modes(&self, own: &str) -> Vec<&'static str> {
        match self {
            Self::All => vec!["AllNamespaces"],
            Self::Only(names) => match (names.len(), names.contains(own)) {
                (1, true) => vec!["OwnNamespace"],
                (1, false) => vec!["SingleNamespace"],
                (_, true) => vec!["MultiNamespace", "OwnNamespace"],
                (_, false) => vec!["MultiNamespace"],
            },
        }
    }

    /// Whether two operators, each with its own namespace, may meet the same object.
    pub(crate) fn overlap((one, home): (&Self, &str), (other, away): (&Self, &str)) -> bool {
        let (Self::Only(one), Self::Only(other)) = (one, other) else { return true };
        home == away || one.contains(away) || other.contains(home) || !one.is_disjoint(other)
    }
}

/// Put into a query, such a selector would mean another, and may select every namespace.
fn flaw_of(selector: &LabelSelector) -> Option<String> {
    let is_word = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    let equal = selector.match_labels.iter().flatten().map(|(key, value)| (key, "In", vec![value]));
    let others = selector.match_expressions.iter().flatten();
    let others = others.map(|term| (&term.key, &*term.operator, term.values.iter().flatten().collect()));
    equal.chain(others).find_map(|(key, operator, values)| {
        if key.is_empty() || !is_word(key) || !values.iter().all(|value| is_word(value)) {
            Some(format!("the term for \"{key}\" has a key or a value that no label can have"))
        } else {
            (operator.ends_with("In") && values.is_empty())
                .then(|| format!("the term for {key} has no values"))
        }
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_list_outranks_a_selector_and_neither_means_all() {
        let of = |spec| Targets::of_spec(&serde_json::from_value(spec).unwrap()).unwrap();
        let selector = json!({ "matchLabels": { "a": "b" } });
        assert_eq!(of(json!({ "selector": selector })), Err("a=b".to_owned()));
        assert_eq!(of(json!({ "selector": selector, "targetNamespaces": ["n"] })), Ok(Targets::of(["n"])));
        for spec in [json!({}), json!({ "selector": {} }), json!({ "targetNamespaces": [""] })] {
            assert_eq!(of(spec), Ok(Targets::All));
        }
    }

    #[test]
    fn a_malformed_term_selects_nothing_and_not_everything() {
        for term in [
            json!({ "key": "", "operator": "Exists" }),
            json!({ "key": "k", "operator": "NotIn", "values": [] }),
            json!({ "key": "k", "operator": "In", "values": ["a,b"] }),
            json!({ "key": "k", "operator": "Like" }),
        ] {
            let spec = serde_json::from_value(json!({ "selector": { "matchExpressions": [term] } })).unwrap();
            assert!(Targets::of_spec(&spec).is_err(), "{term}");
        }
    }
}
