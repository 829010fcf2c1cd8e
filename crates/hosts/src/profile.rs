//! Checks a profile's text before any of it reaches a host.

use boatswain_api::{HostProfileSpec, dns};

use crate::windows;

/// A field of a spec that cannot be used. The problem never quotes a value that could hold a password.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Invalid {
    pub field: String,
    pub problem: String,
}

impl Invalid {
    pub(crate) fn new(field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { field: field.into(), problem: problem.into() }
    }
}

pub(crate) fn validate(profile: &HostProfileSpec) -> Result<(), Invalid> {
    let check = |fine: bool, field: String, problem: &str| {
        if fine { Ok(()) } else { Err(Invalid::new(field, problem)) }
    };
    for (index, file) in profile.files.iter().enumerate() {
        let problem = "must be an absolute path without `.`, `..`, empty parts, control characters or outer \
                       spaces; on Windows also without device names or any of <>:\"|?*~, and at most 240 characters";
        let fine = is_plain_path(&file.path) || windows::canonical_path(&file.path).is_some();
        check(fine, format!("files[{index}].path"), problem)?;
        let mode_fits = file.mode.is_none_or(|mode| (0..=0o777).contains(&mode));
        check(mode_fits, format!("files[{index}].mode"), "must be between 0 and 0777")?;
    }
    for (index, image) in profile.images.iter().enumerate() {
        let fine = image.starts_with(|first: char| first.is_ascii_alphanumeric()) && made_of(image, "._-/:@");
        check(
            fine,
            format!("images[{index}]"),
            "must be an image reference, such as registry.example/app:1",
        )?;
    }
    for (index, mirror) in profile.mirrors.iter().enumerate() {
        let repeated = profile.mirrors.iter().take(index).any(|other| other.registry == mirror.registry);
        let fine = !repeated && made_of(&mirror.registry, "._-:") && !mirror.registry.starts_with('.');
        check(fine, format!("mirrors[{index}].registry"), "must be a registry's name, listed once")?;
        let fine = mirror.endpoints.iter().all(|url| is_url(url));
        check(fine, format!("mirrors[{index}].endpoints"), "must be http:// or https:// URLs")?;
    }
    if let Some(proxy) = &profile.proxy {
        for (field, url) in [("httpProxy", &proxy.http_proxy), ("httpsProxy", &proxy.https_proxy)] {
            let problem = "must be an http:// or https:// URL, with any special characters percent-encoded";
            check(url.as_deref().is_none_or(is_url), format!("proxy.{field}"), problem)?;
        }
        let fine = proxy.no_proxy.iter().all(|entry| made_of(entry, "._-:/*[]"));
        check(fine, "proxy.noProxy".to_owned(), "must list one name, address or network in each entry")?;
    }
    let mark_problem = "must have a key and a value as Kubernetes allows for labels";
    for (key, value) in &profile.labels {
        check(is_label_key(key) && is_label_value(value), format!("labels[{key}]"), mark_problem)?;
    }
    for (index, taint) in profile.taints.iter().enumerate() {
        let fine = is_label_key(&taint.key) && taint.value.as_deref().is_none_or(is_label_value);
        check(fine, format!("taints[{index}]"), mark_problem)?;
        let mut earlier = profile.taints.iter().take(index);
        let repeated = earlier.any(|other| (&other.key, other.effect) == (&taint.key, taint.effect));
        check(!repeated, format!("taints[{index}]"), "repeats an earlier taint's key and effect")?;
    }
    Ok(())
}

fn made_of(text: &str, punctuation: &str) -> bool {
    !text.is_empty()
        && text.chars().all(|character| character.is_ascii_alphanumeric() || punctuation.contains(character))
}

fn is_plain_path(path: &str) -> bool {
    let is_part = |part: &str| !matches!(part, "" | "." | "..") && part.trim() == part && part.len() <= 200;
    !path.contains(char::is_control)
        && path.strip_prefix('/').is_some_and(|rest| rest.split('/').all(is_part))
}

fn is_url(url: &str) -> bool {
    url.strip_prefix("http://")
        .or(url.strip_prefix("https://"))
        .is_some_and(|rest| made_of(rest, "._-~:/@%[]+=!*"))
}

fn is_label_value(value: &str) -> bool {
    let alphanumeric = |character: char| character.is_ascii_alphanumeric();
    value.is_empty()
        || (value.len() <= 63
            && made_of(value, "._-")
            && value.starts_with(alphanumeric)
            && value.ends_with(alphanumeric))
}

fn is_label_key(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(dns::is_subdomain) && !name.is_empty() && is_label_value(name)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures;

    #[test]
    fn text_that_could_escape_its_place_on_a_host_is_refused_by_field() {
        for (extra, field) in [
            (json!({"files": [{"path": "/a\nclean", "content": ""}]}), "files[0].path"),
            (json!({"files": [{"path": "/etc/../var/lib/boatswain/owner", "content": ""}]}), "files[0].path"),
            (json!({"images": ["--help"]}), "images[0]"),
            (json!({"mirrors": [{"registry": "..", "endpoints": []}]}), "mirrors[0].registry"),
            (
                json!({"mirrors": [{"registry": "a", "endpoints": ["http://a\"]\nx"]}]}),
                "mirrors[0].endpoints",
            ),
            (json!({"proxy": {"httpProxy": "http://u:hunter2@p\nLD_PRELOAD=x"}}), "proxy.httpProxy"),
            (json!({"taints": [{"key": "a --root-dir=/", "effect": "NoSchedule"}]}), "taints[0]"),
            (json!({"labels": {"a": "b c"}}), "labels[a]"),
        ] {
            let invalid = validate(&fixtures::profile(extra)).unwrap_err();
            assert_eq!(invalid.field, field);
            assert!(!invalid.problem.contains("hunter2"));
        }
    }

    #[test]
    fn ordinary_values_pass() {
        let profile = fixtures::profile(json!({
            "files": [{"path": "/etc/my app/$(it's).conf", "content": "", "mode": 384}],
            "images": ["registry.example:5000/a/b@sha256:00"],
            "mirrors": [{"registry": "_default", "endpoints": ["https://[fd00::1]:5000/v2"]}],
            "proxy": {"httpProxy": "http://u:p%40ss@proxy:3128", "noProxy": ["10.0.0.0/8", "*.corp"]},
            "labels": {"node-role.kubernetes.io/worker": ""},
        }));
        assert_eq!(validate(&profile), Ok(()));
    }
}
