//! How the limit and the claims are written in the budget's ConfigMap.

use boatswain_api::{Blocker, ObjectRef, Reason, names, text::one_line};
use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const LIMIT_ENTRY: &str = "limit";
const DEFAULT_LIMIT: &str = "10%";
const CLAIMS_ENTRY: &str = "claims";
const CLAIMS_VERSION: u64 = 1;

/// One object's leave to keep one Node out of service.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    /// The object for whose sake the Node is disrupted.
    pub holder: ObjectRef,
    /// That object's UID.
    pub uid: String,
    /// The Node's name.
    pub node: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Limit {
    Nodes(usize),
    Percent(usize),
}

impl Limit {
    /// How many of `nodes` may be disrupted. A percentage rounds down, but only `0%` comes to none.
    pub(super) fn of(self, nodes: usize) -> usize {
        match self {
            Self::Nodes(count) => count,
            Self::Percent(0) => 0,
            Self::Percent(percent) => (nodes.saturating_mul(percent) / 100).max(1),
        }
    }
}

pub(crate) fn reference() -> ObjectRef {
    ObjectRef::namespaced("ConfigMap", names::NAMESPACE, names::BUDGET_CONFIG_MAP)
}

/// The ConfigMap as it is first created. An absent one counts as this.
pub(crate) fn initial() -> ConfigMap {
    ConfigMap {
        metadata: ObjectMeta {
            name: Some(names::BUDGET_CONFIG_MAP.to_owned()),
            namespace: Some(names::NAMESPACE.to_owned()),
            labels: Some([(names::MANAGED_BY_LABEL.to_owned(), names::PROGRAM.to_owned())].into()),
            ..ObjectMeta::default()
        },
        data: Some([(LIMIT_ENTRY.to_owned(), DEFAULT_LIMIT.to_owned())].into()),
        ..ConfigMap::default()
    }
}

pub(super) fn edit_command() -> String {
    format!("`kubectl -n {} edit configmap {}`", names::NAMESPACE, names::BUDGET_CONFIG_MAP)
}

pub(super) fn limit(stored: &ConfigMap) -> Result<Limit, Blocker> {
    let text = entry(stored, LIMIT_ENTRY).unwrap_or(DEFAULT_LIMIT).trim();
    let limit = match text.strip_suffix('%') {
        Some(percent) => {
            percent.trim_end().parse().ok().filter(|percent| *percent <= 100).map(Limit::Percent)
        }
        None => text.parse().ok().map(Limit::Nodes),
    };
    limit.ok_or_else(|| {
        Blocker::new(
            Reason::InvalidSpec,
            reference(),
            format!("The disruption budget's limit \"{}\" is no count or percentage.", one_line(text, 40)),
            format!("Set `limit` to a value such as \"3\" or \"10%\" with {}.", edit_command()),
        )
    })
}

pub(super) fn claims(stored: &ConfigMap) -> Result<Vec<Claim>, Blocker> {
    let Some(text) = entry(stored, CLAIMS_ENTRY) else { return Ok(Vec::new()) };
    let unreadable = |cause: String| {
        Blocker::new(
            Reason::Malformed,
            reference(),
            format!("The disruption budget's claims cannot be read: {cause}."),
            format!(
                "Run the boatswain that wrote them, or once no Node is being disrupted, remove `claims` with {}.",
                edit_command()
            ),
        )
    };
    let document: Value = serde_json::from_str(text).map_err(|error| unreadable(error.to_string()))?;
    if document.get("version").and_then(Value::as_u64) != Some(CLAIMS_VERSION) {
        return Err(unreadable(format!("their version is not {CLAIMS_VERSION}")));
    }
    Vec::deserialize(document.get("claims").unwrap_or(&Value::Null))
        .map_err(|error| unreadable(error.to_string()))
}

pub(super) fn set_claims(stored: &mut ConfigMap, claims: &[Claim]) {
    let data = stored.data.get_or_insert_default();
    if claims.is_empty() {
        data.remove(CLAIMS_ENTRY);
    } else {
        data.insert(
            CLAIMS_ENTRY.to_owned(),
            json!({ "version": CLAIMS_VERSION, "claims": claims }).to_string(),
        );
    }
}

fn entry<'a>(stored: &'a ConfigMap, name: &str) -> Option<&'a str> {
    stored.data.as_ref()?.get(name).map(String::as_str)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(name: &str, value: &str) -> ConfigMap {
        ConfigMap { data: Some([(name.to_owned(), value.to_owned())].into()), ..initial() }
    }

    #[test]
    fn a_limit_is_a_count_or_a_share_of_at_least_one_node() {
        for (text, nodes, allowed) in [
            ("3", 100, 3),
            (" 3\r\n", 1, 3),
            ("0", 100, 0),
            ("0%", 100, 0),
            ("10%", 2, 1),
            ("10 %", 29, 2),
            ("100%", 7, 7),
        ] {
            assert_eq!(limit(&with("limit", text)).unwrap().of(nodes), allowed, "{text:?} of {nodes}");
        }
        assert_eq!(limit(&ConfigMap::default()), Ok(Limit::Percent(10)));
    }

    #[test]
    fn a_bad_limit_is_never_guessed_at() {
        for text in ["", "ten", "-1", "1.5", "101%", "%", "10%%", "99999999999999999999999"] {
            assert_eq!(limit(&with("limit", text)).unwrap_err().reason, Reason::InvalidSpec, "{text:?}");
        }
    }

    #[test]
    fn stored_claims_of_version_one_are_read() {
        let text = r#"{"version":1,"claims":[{"holder":{"kind":"Host","name":"a"},"uid":"1","node":"n"}]}"#;
        let claim = Claim { holder: ObjectRef::cluster("Host", "a"), uid: "1".into(), node: "n".into() };
        assert_eq!(claims(&with("claims", text)), Ok(vec![claim]));
    }

    #[test]
    fn damaged_or_later_claims_do_not_pass_for_none() {
        for text in
            ["", "[]", r#"{"version":2,"claims":[]}"#, r#"{"version":1}"#, r#"{"version":1,"claims":[{}]}"#]
        {
            assert_eq!(claims(&with("claims", text)).unwrap_err().reason, Reason::Malformed, "{text:?}");
        }
    }
}
