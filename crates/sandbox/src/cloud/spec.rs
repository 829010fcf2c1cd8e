//! The providerSpec of the `local` provider.

use boatswain_cloud::{CloudError, ErrorClass};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::VmMode;

pub(super) const KIND: &str = "LocalMachineProviderConfig";
const DEFAULT_ZONE: &str = "local-a";

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Spec {
    #[serde(rename = "kind")]
    _kind: Option<IgnoredAny>,
    #[serde(rename = "apiVersion")]
    _api_version: Option<IgnoredAny>,
    mode: Option<VmMode>,
    zone: Option<String>,
    hold: Option<bool>,
    user_data_secret: Option<SecretName>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct SecretName {
    name: String,
}

impl Spec {
    pub(super) fn read(value: &Value) -> Result<Self, CloudError> {
        let spec: Self = serde_path_to_error::deserialize(value)
            .map_err(|error| invalid(&error.path().to_string(), &error.inner().to_string()))?;
        let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        let zone = spec.zone();
        if !(1..=63).contains(&zone.len()) || !zone.chars().all(allowed) || zone.trim_matches('-') != zone {
            return Err(invalid("zone", "use 1 to 63 lower-case letters and digits, with '-' between them"));
        }
        if spec.user_data_secret.as_ref().is_some_and(|secret| secret.name.trim().is_empty()) {
            return Err(invalid("userDataSecret.name", "name a Secret, or leave userDataSecret out"));
        }
        Ok(spec)
    }

    pub(super) fn zone(&self) -> &str {
        self.zone.as_deref().map_or(DEFAULT_ZONE, str::trim)
    }

    pub(super) fn hold(&self) -> bool {
        self.hold.unwrap_or_default()
    }

    /// The mode in a sandbox that has real `hosts`, or has not.
    pub(super) fn mode(&self, hosts: bool) -> Result<VmMode, CloudError> {
        match self.mode {
            Some(VmMode::Host) if !hosts => Err(invalid(
                "mode",
                "this sandbox has no real hosts; use `simulated`, or start the sandbox as root",
            )),
            Some(mode) => Ok(mode),
            None if hosts => Ok(VmMode::Host),
            None => Ok(VmMode::Simulated),
        }
    }
}

fn invalid(field: &str, problem: &str) -> CloudError {
    CloudError::new(ErrorClass::Invalid, format!("providerSpec.value.{field}: {problem}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_bad_field_is_invalid_and_is_named() {
        for (spec, expected) in [
            (json!({ "instanceType": "m5.large" }), "value.instanceType: unknown field"),
            (json!({ "mode": "real" }), "value.mode: unknown variant `real`, expected one of `host`"),
            (json!({ "zone": "a/b" }), "value.zone: use 1 to 63"),
            (json!({ "zone": "" }), "value.zone: use 1 to 63"),
            (json!({ "zone": "a-" }), "value.zone: use 1 to 63"),
            (json!({ "hold": "yes" }), "value.hold: invalid type"),
            (json!({ "userDataSecret": { "name": " " } }), "value.userDataSecret.name: name a Secret"),
            (json!({ "userDataSecret": { "name": "a", "key": "b" } }), "value.userDataSecret.key: unknown"),
        ] {
            let error = Spec::read(&spec).unwrap_err();
            assert!(error.class == ErrorClass::Invalid && error.message.contains(expected), "{error:?}");
        }
    }

    #[test]
    fn the_mode_defaults_to_the_most_real_that_the_sandbox_has() {
        let unset = Spec::read(&json!({ "kind": KIND, "apiVersion": "v1", "mode": null })).unwrap();
        assert_eq!([unset.mode(true), unset.mode(false)], [Ok(VmMode::Host), Ok(VmMode::Simulated)]);
        let host = Spec::read(&json!({ "mode": "host" })).unwrap();
        assert_eq!(host.mode(false).unwrap_err().class, ErrorClass::Invalid);
    }
}
