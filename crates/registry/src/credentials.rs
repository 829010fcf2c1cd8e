//! Finds a repository's user and password in a Docker configuration, as pull Secrets hold it.

use std::collections::BTreeMap;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use serde::Deserialize;

use crate::{Fault, Reference};

/// A user and password for a registry.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Credentials {
    pub(crate) username: String,
    pub(crate) password: String,
}

#[derive(Deserialize)]
struct DockerConfig {
    #[serde(default)]
    auths: BTreeMap<String, Entry>,
}

#[derive(Deserialize)]
struct Entry {
    auth: Option<String>,
    username: Option<String>,
    password: Option<String>,
}

impl Credentials {
    /// The most specific entry of a `.dockerconfigjson` that covers `reference`. Credential helpers are
    /// not run.
    pub(crate) fn from_docker_config(config: &[u8], reference: &Reference) -> Result<Option<Self>, Fault> {
        let config = config.strip_prefix(b"\xef\xbb\xbf").unwrap_or(config);
        // The parser's own message can quote a value, so only its position is kept.
        let config: DockerConfig = serde_json::from_slice(config).map_err(|error| {
            let (line, column) = (error.line(), error.column());
            Fault::InvalidCredentials(format!("not a Docker configuration at line {line}, column {column}"))
        })?;
        let matching =
            config.auths.into_iter().filter_map(|(key, entry)| Some((fit(&key, reference)?, entry)));
        matching.max_by_key(|(fit, _)| *fit).map_or(Ok(None), |(_, entry)| entry.credentials())
    }
}

impl Entry {
    fn credentials(self) -> Result<Option<Credentials>, Fault> {
        let Some(auth) = self.auth.filter(|auth| !auth.is_empty()) else {
            return Ok(self
                .username
                .zip(self.password)
                .map(|(username, password)| Credentials { username, password }));
        };
        let decoded = STANDARD_NO_PAD.decode(auth.trim().trim_end_matches('=')).ok();
        let text = decoded.and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_default();
        let (username, password) = text
            .split_once(':')
            .ok_or_else(|| Fault::InvalidCredentials("`auth` is not USER:PASSWORD in base64".into()))?;
        // `echo user:password | base64` leaves a line break behind.
        Ok(Some(Credentials {
            username: username.into(),
            password: password.trim_end_matches(['\r', '\n']).into(),
        }))
    }
}

/// How closely a key fits: by the length of its path, then by naming the host outright.
fn fit(key: &str, reference: &Reference) -> Option<(usize, bool)> {
    let key = key.split_once("://").map_or(key, |(_, rest)| rest).trim_end_matches('/').to_ascii_lowercase();
    let (host, path) = key.split_once('/').unwrap_or((&key, ""));
    let host = if matches!(host, "index.docker.io" | "registry-1.docker.io") { "docker.io" } else { host };
    let path = if matches!(path, "v1" | "v2") { "" } else { path };

    let is_exact = host == reference.registry();
    let domain = reference.registry().split_once('.').map(|(_, domain)| domain);
    let covers_host = is_exact || host.strip_prefix("*.").is_some_and(|wildcard| Some(wildcard) == domain);
    let covers_path =
        path.is_empty() || format!("{}/", reference.repository()).starts_with(&format!("{path}/"));
    (covers_host && covers_path).then_some((path.len(), is_exact))
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(config: &str, reference: &str) -> Result<Option<Credentials>, Fault> {
        Credentials::from_docker_config(config.as_bytes(), &reference.parse().unwrap())
    }

    #[test]
    fn the_most_specific_entry_wins() {
        let config = r#"{"auths": {
            "https://index.docker.io/v1/": {"auth": "aHViOnA6dwo="},
            "*.example.com": {"username": "wildcard", "password": "p"},
            "r.example.com": {"username": "host", "password": "p"},
            "r.example.com/team": {"username": "team", "password": "p"}
        }}"#;
        let user = |reference| find(config, reference).unwrap().map(|found| found.username);
        assert_eq!(user("r.example.com/team/kit").as_deref(), Some("team"));
        assert_eq!(user("r.example.com/teammate/kit").as_deref(), Some("host"));
        assert_eq!(user("s.example.com/kit").as_deref(), Some("wildcard"));
        assert_eq!(user("r.example.com:5000/kit"), None);
        assert_eq!(user("r.example.com.example.org/kit"), None);
        assert_eq!(find(config, "docker.io/kit").unwrap().unwrap().password, "p:w");
    }

    #[test]
    fn a_broken_configuration_is_reported_without_its_contents() {
        for config in [r#"{"auths": {"h": "hunter2"}}"#, r#"{"auths": {"h": {"auth": "hunter2!"}}}"#] {
            let error = find(config, "h/kit").unwrap_err();
            assert!(!format!("{error} {error:?}").contains("hunter2"), "{error}");
        }
    }
}
