//! Label selectors, as the configuration stores them.

use boatswain_api::selector;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::SelectorExt;
use serde::{Deserialize, Serialize};

use crate::kinds::Labels;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "LabelSelector", into = "LabelSelector")]
pub(crate) struct Selector(kube::core::Selector);

impl TryFrom<LabelSelector> for Selector {
    type Error = String;

    fn try_from(written: LabelSelector) -> Result<Self, String> {
        selector::parse(&written).map(Self).map_err(|fault| format!("invalid selector, whose {fault}"))
    }
}

impl From<Selector> for LabelSelector {
    fn from(selector: Selector) -> Self {
        selector.0.into()
    }
}

impl Selector {
    pub(crate) fn matches(&self, labels: &Labels) -> bool {
        self.0.matches(labels)
    }
}

/// Any one will do, and none means everything.
pub(crate) fn selects(selectors: &[Selector], labels: &Labels) -> bool {
    selectors.is_empty() || selectors.iter().any(|selector| selector.matches(labels))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn it_is_stored_as_written_and_one_that_would_select_everything_is_refused() {
        let term = |values| json!({ "key": "zone", "operator": "NotIn", "values": values });
        let written = json!({ "matchLabels": { "a": "b" }, "matchExpressions": [term(json!(["x"]))] });
        assert_eq!(json!(from_value::<Selector>(written.clone()).unwrap()), written);
        let refusal = from_value::<Selector>(json!({ "matchExpressions": [term(json!([]))] })).unwrap_err();
        assert_eq!(refusal.to_string(), "invalid selector, whose matchExpressions[0] needs values");
    }
}
