//! Forms and query strings.

use std::collections::BTreeMap;

pub(crate) fn decode(form: &str) -> BTreeMap<String, String> {
    let mut url = scratch_url();
    url.set_query(Some(form));
    url.query_pairs().into_owned().collect()
}

pub(crate) fn encode(parameters: &BTreeMap<String, String>) -> String {
    let mut url = scratch_url();
    url.query_pairs_mut().extend_pairs(parameters);
    url.query().unwrap_or_default().to_owned()
}

/// Only for its codec.
fn scratch_url() -> reqwest::Url {
    "form:".parse().expect("a bare scheme is a URL")
}
