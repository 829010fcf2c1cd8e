//! Names of repositories and images: `registry/repository`, with an optional tag or digest.

use std::fmt;
use std::str::FromStr;

use crate::Fault;
use crate::http::{Url, is_loopback};

/// A repository in a registry, and perhaps a tag in it. The registry is never implied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    registry: String,
    repository: String,
    tag: Option<String>,
    api_root: Url,
}

impl Reference {
    /// The registry's host, with its port if one was given.
    pub(crate) fn registry(&self) -> &str {
        &self.registry
    }

    /// The path within the registry.
    pub(crate) fn repository(&self) -> &str {
        &self.repository
    }

    /// The tag, if one was given.
    pub fn tag(&self) -> Option<&str> {
        self.tag.as_deref()
    }

    /// `/v2/` on the registry: over HTTPS, unless the registry is on loopback.
    pub(crate) fn api_root(&self) -> &Url {
        &self.api_root
    }
}

/// An image: a repository, and a digest or a tag in it. A digest outranks a tag.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ImageName {
    /// The repository, with the tag if there is one.
    pub reference: Reference,
    /// The digest of its manifest.
    pub digest: Option<String>,
}

impl ImageName {
    /// What the registry is asked for.
    pub(crate) fn manifest(&self) -> &str {
        self.digest.as_deref().or(self.reference.tag()).unwrap_or("latest")
    }
}

impl FromStr for ImageName {
    type Err = Fault;

    fn from_str(text: &str) -> Result<Self, Fault> {
        let (name, digest) = text.split_once('@').map_or((text, None), |(name, digest)| (name, Some(digest)));
        if !digest.is_none_or(is_digest) {
            return Err(Fault::InvalidReference(
                "what follows @ is not `sha256:` and 64 lower-case hexadecimal digits",
            ));
        }
        Ok(Self { reference: name.parse()?, digest: digest.map(str::to_owned) })
    }
}

impl FromStr for Reference {
    type Err = Fault;

    fn from_str(text: &str) -> Result<Self, Fault> {
        let invalid = Fault::InvalidReference;
        if text.contains('@') {
            return Err(invalid("a repository's name holds neither credentials nor a digest"));
        }
        let (registry, path) = text.split_once('/').ok_or(invalid("expected REGISTRY/REPOSITORY"))?;
        let (repository, tag) = path.split_once(':').map_or((path, None), |(name, tag)| (name, Some(tag)));
        if !repository.split('/').all(is_path_segment) {
            return Err(invalid(
                "a repository's name is lower-case letters and digits, joined by . _ - or /",
            ));
        }
        if !tag.is_none_or(is_tag) {
            return Err(invalid(
                "a tag is up to 128 letters, digits and . _ -, and starts with neither . nor -",
            ));
        }
        let api_root = api_root(registry).ok_or(invalid("the registry is not HOST or HOST:PORT"))?;
        let prefix = if registry == "docker.io" && !repository.contains('/') { "library/" } else { "" };
        Ok(Self {
            registry: registry.to_ascii_lowercase(),
            repository: format!("{prefix}{repository}"),
            tag: tag.map(str::to_owned),
            api_root,
        })
    }
}

/// Shows the repository without the tag.
impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.registry, self.repository)
    }
}

fn api_root(registry: &str) -> Option<Url> {
    if registry.is_empty() || !registry.chars().all(|c| c.is_ascii_alphanumeric() || ".-:[]".contains(c)) {
        return None;
    }
    let host = if registry == "docker.io" { "registry-1.docker.io" } else { registry };
    let plain = Url::parse(&format!("http://{host}/v2/")).ok()?;
    if is_loopback(&plain) { Some(plain) } else { Url::parse(&format!("https://{host}/v2/")).ok() }
}

fn is_path_segment(segment: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    segment.starts_with(is_plain)
        && segment.ends_with(is_plain)
        && segment.chars().all(|c| is_plain(c) || "._-".contains(c))
}

pub(crate) fn is_tag(tag: &str) -> bool {
    (1..=128).contains(&tag.len())
        && !tag.starts_with(['.', '-'])
        && tag.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

pub(crate) fn is_digest(text: &str) -> bool {
    text.strip_prefix("sha256:")
        .is_some_and(|hex| hex.len() == 64 && hex.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_is_not_taken_for_a_tag() {
        let reference: Reference = "example.com:5000/team/kit:v1.2".parse().unwrap();
        assert_eq!(reference.registry(), "example.com:5000");
        assert_eq!(reference.repository(), "team/kit");
        assert_eq!(reference.tag(), Some("v1.2"));
    }

    #[test]
    fn only_loopback_registries_use_plain_http() {
        let root = |text: &str| text.parse::<Reference>().unwrap().api_root.to_string();
        assert_eq!(root("127.0.0.1:5000/kit"), "http://127.0.0.1:5000/v2/");
        assert_eq!(root("10.0.0.1:80/kit"), "https://10.0.0.1:80/v2/");
        assert_eq!(root("docker.io/team/kit"), "https://registry-1.docker.io/v2/");
    }

    #[test]
    fn names_that_would_change_the_request_are_refused() {
        for text in ["kit", "/kit", "h/", "h/../x", "h/Kit", "h/kit?x", "me:pw@h/kit", "h/kit:a/b", "h?x/kit"]
        {
            assert!(text.parse::<Reference>().is_err(), "{text}");
        }
    }
}
