//! Answers a registry's `WWW-Authenticate` challenge, with a password or with a token bought by it.

use std::collections::BTreeMap;

use reqwest::{Client, RequestBuilder};
use serde::Deserialize;

use crate::http::{Download, Url, is_loopback, send};
use crate::{Credentials, Fault};

const MAX_TOKEN_ANSWER_BYTES: usize = 1 << 20;

/// What a request carries to be let in.
#[derive(Clone)]
pub(crate) enum Authorization {
    Anonymous,
    Basic(Credentials),
    Bearer(String),
}

impl Authorization {
    pub(crate) fn apply(&self, request: RequestBuilder) -> RequestBuilder {
        match self {
            Self::Anonymous => request,
            Self::Basic(credentials) => {
                request.basic_auth(&credentials.username, Some(&credentials.password))
            }
            Self::Bearer(token) => request.bearer_auth(token),
        }
    }
}

/// Meets the challenge of the registry at `registry`.
pub(crate) async fn answer(
    client: &Client,
    registry: &Url,
    challenge: &str,
    credentials: Option<&Credentials>,
) -> Result<Authorization, Fault> {
    let password = credentials.cloned().map_or(Authorization::Anonymous, Authorization::Basic);
    let (scheme, rest) = challenge.trim().split_once(' ').unwrap_or((challenge, ""));
    if !scheme.eq_ignore_ascii_case("bearer") {
        return Ok(password);
    }
    let request = password.apply(client.get(token_url(registry, &parameters(rest))?));
    let body = Download::from_response(send(request).await?)?.read_to_end(MAX_TOKEN_ANSWER_BYTES).await?;

    #[derive(Deserialize)]
    struct Grant {
        token: Option<String>,
        access_token: Option<String>,
    }
    let grant = serde_json::from_slice::<Grant>(&body).ok();
    let token = grant.and_then(|grant| grant.token.filter(|token| !token.is_empty()).or(grant.access_token));
    token.map(Authorization::Bearer).ok_or(Fault::InvalidAnswer("the token service gave no token"))
}

fn token_url(registry: &Url, parameters: &BTreeMap<String, &str>) -> Result<Url, Fault> {
    let realm = parameters.get("realm").and_then(|realm| Url::parse(realm).ok());
    let mut url = realm.ok_or(Fault::InvalidAnswer("its challenge names no token service"))?;
    if url.scheme() != "https" && !(is_loopback(registry) && is_loopback(&url)) {
        return Err(Fault::InvalidAnswer("its token service does not use HTTPS"));
    }
    for name in ["service", "scope"] {
        if let Some(value) = parameters.get(name) {
            url.query_pairs_mut().append_pair(name, value);
        }
    }
    Ok(url)
}

/// Splits `a="x,y", b=z`.
fn parameters(mut text: &str) -> BTreeMap<String, &str> {
    let mut found = BTreeMap::new();
    while let Some((name, rest)) = text.split_once('=') {
        let (rest, end) = rest.strip_prefix('"').map_or((rest, ','), |quoted| (quoted, '"'));
        let (value, rest) = rest.split_once(end).unwrap_or((rest, ""));
        found.insert(name.trim_matches([',', ' ']).to_ascii_lowercase(), value);
        text = rest;
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url_for(challenge: &str) -> Result<Url, Fault> {
        token_url(&Url::parse("https://example.com/v2/").unwrap(), &parameters(challenge))
    }

    #[test]
    fn a_scope_keeps_its_commas() {
        let url = url_for(r#"Realm="https://example.com/t", service=hub,scope="repository:kit:pull,push""#);
        assert_eq!(
            url.unwrap().as_str(),
            "https://example.com/t?service=hub&scope=repository%3Akit%3Apull%2Cpush"
        );
    }

    #[test]
    fn a_password_never_goes_to_a_plain_token_service() {
        assert!(url_for(r#"realm="http://example.com/t""#).is_err());
        assert!(url_for(r#"realm="http://127.0.0.1/t""#).is_err());
    }
}
