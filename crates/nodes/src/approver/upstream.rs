//! Where OpenShift's own approver runs, and what its settings allow.

use boatswain_api::{Blocker, ObjectRef, Reason};
use boatswain_manifests::read_bytes;
use k8s_openapi::api::core::v1::ConfigMap;
use serde::Deserialize;

/// The namespace of OpenShift's own approver and of its settings.
pub const UPSTREAM_NAMESPACE: &str = "openshift-cluster-machine-approver";
/// The Deployment of OpenShift's own approver.
pub const UPSTREAM: &str = "machine-approver";
/// The ConfigMap with its settings, which boatswain honours too.
pub const SETTINGS: &str = "machine-approver-config";
const SETTINGS_ENTRY: &str = "config.yaml";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Settings {
    node_client_cert: Option<Switch>,
}

#[derive(Deserialize)]
struct Switch {
    disabled: Option<bool>,
}

/// Why the ConfigMap [`SETTINGS`] allows Machines no first certificate, if it does not.
pub fn joins_disabled(settings: &ConfigMap) -> Option<Blocker> {
    let documents = read_bytes(SETTINGS_ENTRY, settings.data.as_ref()?.get(SETTINGS_ENTRY)?.as_bytes());
    let first =
        documents.ok().map(|all| all.into_iter().next().map(|document| document.value).unwrap_or_default());
    let object = ObjectRef::of(settings);
    match first.and_then(|value| Option::<Settings>::deserialize(value).ok()) {
        Some(read) => read?.node_client_cert?.disabled?.then(|| {
            Blocker::new(
                Reason::CsrForAnotherApprover,
                object.clone(),
                format!(
                    "{object} has nodeClientCert.disabled, so Machines' first certificates are left to you."
                ),
                "Check the request and run `kubectl certificate approve`, or remove that setting.",
            )
        }),
        // It may have been meant to turn approval off.
        None => Some(Blocker::new(
            Reason::Malformed,
            object.clone(),
            format!(
                "The entry {SETTINGS_ENTRY} of {object} does not parse, so no Machine gets a first certificate."
            ),
            "Make it `nodeClientCert: {disabled: false}`, or true, or delete the ConfigMap.",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joins_stop_when_the_settings_say_so_or_cannot_be_read() {
        for (text, expected) in [
            ("nodeClientCert:\n  disabled: true", Some(Reason::CsrForAnotherApprover)),
            ("\u{feff}nodeClientCert:\r\n  disabled: yes\r\n", Some(Reason::CsrForAnotherApprover)),
            ("nodeClientCert:\n  disabled: false", None),
            ("nodeClientCert:", None),
            ("other: 1", None),
            ("", None),
            ("nodeClientCert: off!", Some(Reason::Malformed)),
        ] {
            let data = Some([(SETTINGS_ENTRY.to_owned(), text.to_owned())].into());
            let blocker = joins_disabled(&ConfigMap { data, ..ConfigMap::default() });
            assert_eq!(blocker.map(|blocker| blocker.reason), expected, "{text:?}");
        }
    }
}
