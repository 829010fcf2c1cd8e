//! The namespaces that a group's operators serve. No I/O happens here.

use std::collections::BTreeSet;

use boatswain_api::{operators::OperatorGroupSpec, selector};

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
    pub(crate) fn of<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let names: BTreeSet<String> = names.into_iter().map(|name| name.trim().to_owned()).collect();
        if names.is_empty() || names.contains("") { Self::All } else { Self::Only(names) }
    }

    /// Those that a group names itself, or else the label selector that finds them.
    pub(crate) fn of_spec(spec: &OperatorGroupSpec) -> Result<Result<Self, String>, String> {
        let selector = spec.selector.as_ref().filter(|_| spec.target_namespaces.is_empty());
        let selector =
            selector.map(selector::parse).transpose().map_err(|fault| format!("spec.selector.{fault}"))?;
        match selector.map(|selector| selector.to_string()).filter(|labels| !labels.is_empty()) {
            Some(labels) => Ok(Err(labels)),
            None => Ok(Ok(Self::of(spec.target_namespaces.iter().map(String::as_str)))),
        }
    }

    /// As a group's status has them.
    pub(crate) fn names(&self) -> Vec<String> {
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
