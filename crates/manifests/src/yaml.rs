//! YAML in the dialect that Kubernetes uses: version 1.1, where `0644` is octal and `yes` is true.

use serde::Serialize;
use serde_json::Value;
use serde_saphyr::Error as YamlError;
use serde_saphyr::budget::BudgetBreach;

use crate::read::{too_deep, too_many_documents};
use crate::{Error, MAX_ALIASED_VALUES, MAX_BYTES, MAX_DEPTH, MAX_DOCUMENTS};

/// Real manifests spend more than eight bytes on a value, so the size limit binds first for them.
const MAX_VALUES: usize = MAX_BYTES / 8;

/// One YAML document, with every string quoted that YAML 1.1 would take for something else.
pub fn to_yaml(value: &impl Serialize) -> Result<String, Error> {
    serde_saphyr::to_string(value).map_err(|error| Error::new(format!("cannot write YAML: {error}")))
}

pub(crate) fn parse(text: &str) -> Result<Vec<Value>, Error> {
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        with_snippet: false,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED_VALUES },
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_documents: MAX_DOCUMENTS,
            max_nodes: MAX_VALUES,
            max_events: 2 * MAX_VALUES,
            max_total_scalar_bytes: 2 * MAX_BYTES,
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::from_str_multiple_with_options(text, options).map_err(|error| match error.location() {
        Some(at) => explain(&error).within(format!("line {}, column {}", at.line(), at.column())),
        None => explain(&error),
    })
}

/// The parser's own rendering can quote the input, so each case gets our words.
fn explain(error: &YamlError) -> Error {
    match error.without_snippet() {
        YamlError::AliasError { error, .. } => explain(error),
        YamlError::Budget { breach: BudgetBreach::Depth { .. }, .. } => too_deep(),
        YamlError::Budget { breach: BudgetBreach::Documents { .. }, .. } => too_many_documents(),
        YamlError::Budget { .. } => Error::new("too much content once aliases are expanded; split the file"),
        YamlError::AliasReplayLimitExceeded { .. } | YamlError::AliasReplayStackDepthExceeded { .. } => {
            Error::new(format!("aliases expand to more than {MAX_ALIASED_VALUES} values; use fewer"))
        }
        YamlError::DuplicateMappingKey { key, .. } => Error::new(format!(
            "the key `{}` appears twice; remove one, or put `---` between two objects",
            key.as_deref().unwrap_or("?")
        )),
        YamlError::UnknownAnchor { .. } => {
            Error::new("an alias has no anchor; put quotes around a value that starts with `*`")
        }
        YamlError::NonFiniteFloat { .. } => {
            Error::new("JSON cannot hold this number; put quotes around it if it is text")
        }
        // The scanner looks ahead through brackets, and can meet its own limit before the parser meets ours.
        YamlError::ExternalMessage { msg, .. } if msg.contains("recursion limit") => too_deep(),
        YamlError::ExternalMessage { msg, .. } => {
            let description = msg.split(['`', '"']).next().unwrap_or_default().trim_end_matches([':', ' ']);
            Error::new(format!("not valid YAML or JSON ({description}); check the indentation and quotes"))
        }
        _ => Error::new("not valid YAML or JSON; check the indentation, quotes and tags"),
    }
}
