//! What an administrator has set: in the ConfigMap `release-settings`, and in OpenShift's own objects where
//! the cluster has them.

use std::collections::BTreeMap;

use boatswain_api::{
    Blocker, ObjectRef, Reason, SettingsEntries,
    names::NAMESPACE,
    releases::{ClusterVersion, names},
};
use boatswain_manifests::{apply::Manager, json::Lookup};
use boatswain_registry::{
    Access, Mirror,
    cluster::{self, CA_KEY},
    http::Url,
};
use boatswain_runtime::{ApiError, ApiResultExt};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind},
};
use serde_json::Value;

use crate::{
    capabilities,
    selection::{Context, FEATURE_SETS, words},
    trust,
};

/// The profile of a cluster that names none.
pub const DEFAULT_PROFILE: &str = "self-managed-high-availability";
const PULL_SECRET: &str = "release-pull-secret";
/// Older clusters may still name it. It has long meant the default.
const RETIRED_FEATURE_SET: &str = "LatencySensitive";
/// A release does its work without these.
const OPTIONAL_GROUPS: &str = "monitoring.coreos.com cloudcredential.openshift.io console.openshift.io \
                               image.openshift.io security.openshift.io";

/// The content of `release-settings`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Settings {
    pub(crate) profile: String,
    exclude: String,
    feature_set: String,
    predecessors: Vec<String>,
    optional_groups: Vec<String>,
    mirrors: Vec<Mirror>,
    trusted: String,
    pub(crate) prometheus: Option<Url>,
    /// The keys and stores for signatures, by their entries' names.
    pub(crate) trust: BTreeMap<String, String>,
}

/// The cluster's FeatureGate and Proxy; null where there is none.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Surroundings {
    pub(crate) feature_gate: Value,
    pub(crate) proxy: Value,
}

impl Surroundings {
    /// An unknown feature set would deselect every object that names one, and an update would then prune them.
    pub(crate) fn checked(self) -> Result<Self, Box<Blocker>> {
        let named = self.feature_gate.text("/spec/featureSet");
        if ["", RETIRED_FEATURE_SET].contains(&named) || FEATURE_SETS.contains(&named) {
            return Ok(self);
        }
        let (object, message) = (
            ObjectRef::cluster("FeatureGate", "cluster"),
            format!("The feature set {named} is unknown, so no release is applied."),
        );
        Err(Box::new(Blocker::new(
            Reason::InvalidSpec,
            object,
            message,
            format!("Choose one of {}.", FEATURE_SETS.join(", ")),
        )))
    }
}

impl Settings {
    /// A slip must not fall back to a default, which may select other objects or trust less.
    pub(crate) fn of(stored: Option<&ConfigMap>) -> Result<Self, Box<Blocker>> {
        let mut entries = SettingsEntries::of(names::SETTINGS_CONFIG_MAP, stored)?;
        let trust = entries.unread.extract_if(.., |key, _| trust::is_entry(key)).collect();
        let list = |text: String| words(&text).into_iter().map(str::to_owned).collect();
        let prometheus = Some(entries.take("prometheus-url", "")).filter(|url| !url.is_empty());
        let settings = Self {
            profile: entries.take("profile", DEFAULT_PROFILE),
            exclude: entries.take("exclude", ""),
            feature_set: entries.take("feature-set", "Default"),
            predecessors: list(
                entries.take("take-over", &[&[names::UPSTREAM][..], &Manager::KUBECTL].concat().join(",")),
            ),
            optional_groups: list(entries.take("optional-groups", OPTIONAL_GROUPS)),
            mirrors: Mirror::parse_lines(&entries.take("mirrors", ""))
                .ok_or_else(|| entries.invalid("mirrors", "each line is SOURCE=MIRROR[,MIRROR…]"))?,
            trusted: entries.take(CA_KEY, ""),
            prometheus: prometheus
                .map(|url| web_url(&url).ok_or_else(|| entries.invalid("prometheus-url", "not an HTTP URL")))
                .transpose()?,
            trust,
        };
        if !FEATURE_SETS.contains(&settings.feature_set.as_str()) {
            return Err(entries.invalid("feature-set", &format!("none of {}", FEATURE_SETS.join(", "))));
        }
        entries.finish().map(|()| settings)
    }

    pub(crate) fn manager(&self) -> Manager {
        // What we made with a plain create is ours too.
        Manager {
            name: names::MANAGER.to_owned(),
            predecessors: [&self.predecessors[..], &[names::MANAGER.to_owned()]].concat(),
        }
    }

    pub(crate) fn context(
        &self,
        version: &ClusterVersion,
        surroundings: &Surroundings,
        components: &[String],
    ) -> Context {
        let Surroundings { feature_gate, proxy } = surroundings;
        let feature_set = match feature_gate.text("/spec/featureSet") {
            "" | RETIRED_FEATURE_SET => &self.feature_set,
            named => named,
        };
        let variables = [
            ("HTTP_PROXY", "/status/httpProxy"),
            ("HTTPS_PROXY", "/status/httpsProxy"),
            ("NO_PROXY", "/status/noProxy"),
        ];
        let variables = variables.into_iter().map(|(name, field)| (name, proxy.text(field).to_owned()));
        Context {
            profile: self.profile.clone(),
            exclude: self.exclude.clone(),
            feature_set: feature_set.to_owned(),
            feature_gates: feature_gate.items("/status/featureGates").to_vec(),
            capabilities: capabilities::enabled(version),
            overrides: version.spec.overrides.clone(),
            components: components.to_vec(),
            optional_groups: self.optional_groups.clone(),
            // All or none, as OpenShift has them, so that adopting a workload does not roll it.
            proxy: if variables.clone().all(|(_, value)| value.is_empty()) {
                Vec::new()
            } else {
                variables.collect()
            },
        }
    }

    /// The certificates to trust besides the system's. This asks the cluster nothing.
    pub(crate) fn trusted(&self, openshifts: Option<&ConfigMap>) -> Vec<u8> {
        cluster::trusted(&self.trusted, openshifts)
    }

    /// Reads the pull Secrets, the CAs and the mirrors, as they are now.
    pub(crate) async fn access(&self, client: &Client) -> Result<Access, ApiError> {
        cluster::access(client, &[(NAMESPACE, PULL_SECRET)], &self.trusted, &self.mirrors).await
    }
}

pub(crate) fn web_url(text: &str) -> Option<Url> {
    Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// The spec and status of OpenShift's one object of this kind; null if there is none.
pub(crate) async fn singleton(client: &Client, kind: &str) -> Result<Value, ApiError> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(names::GROUP, "v1", kind));
    let found = Api::<DynamicObject>::all_with(client.clone(), &resource).get("cluster").await;
    match found.during(|| format!("read {kind}/cluster")) {
        Err(error) if error.code() == Some(404) => Ok(Value::Null),
        found => Ok(found?.data),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(key: &str, value: &str) -> Result<Settings, Box<Blocker>> {
        Settings::of(Some(&ConfigMap {
            data: Some([(key.into(), value.into())].into()),
            ..ConfigMap::default()
        }))
    }

    #[test]
    fn values_may_have_stray_spaces_and_a_slip_is_named() {
        assert_eq!(settings("profile", "\u{feff} edge\r\n").unwrap().profile, "edge");
        assert_eq!(
            settings("take-over", "helm, argocd\n").unwrap().manager().predecessors,
            ["helm", "argocd", names::MANAGER]
        );
        assert_eq!(
            settings("mirrors", "# a\r\nr.example = m:5000/a, n/b\r\n").unwrap().mirrors[0].mirrors,
            ["m:5000/a", "n/b"]
        );
        for (key, value) in [
            ("profle", "a"),
            ("feature-set", "default"),
            ("mirrors", "r.example"),
            ("mirrors", "r=https://m"),
            ("prometheus-url", "p:9090"),
        ] {
            assert!(settings(key, value).unwrap_err().message.contains(&format!("key {key}: ")), "{key}");
        }
    }
}
