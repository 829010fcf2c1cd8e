//! A bundle's objects: one ClusterServiceVersion, and what comes with it.

use std::io::{Read, Write};

use boatswain_api::{
    names,
    operators::{
        ClusterServiceVersion,
        names::{GROUP, PACKAGES_GROUP, PROPERTIES_ANNOTATION},
    },
    text::one_line,
};
use boatswain_manifests::{Manifest, json, read_bytes};
use boatswain_registry::{Files, MAX_TOTAL_BYTES};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde_json::{Value, json};

use crate::{Error, invalid};

const RBAC: &str = "rbac.authorization.k8s.io";
/// The kinds that every cluster serves, and whether each is namespaced.
const REQUIRED: [(&str, &str, bool); 12] = [
    ("apiextensions.k8s.io", "CustomResourceDefinition", false),
    ("", "ConfigMap", true),
    ("", "Secret", true),
    ("", "Service", true),
    ("", "ServiceAccount", true),
    (RBAC, "ClusterRole", false),
    (RBAC, "ClusterRoleBinding", false),
    (RBAC, "Role", true),
    (RBAC, "RoleBinding", true),
    ("networking.k8s.io", "NetworkPolicy", true),
    ("policy", "PodDisruptionBudget", true),
    ("scheduling.k8s.io", "PriorityClass", false),
];
/// The kinds that an operator does its work without.
const OPTIONAL: [(&str, &str, bool); 9] = [
    ("autoscaling.k8s.io", "VerticalPodAutoscaler", true),
    ("monitoring.coreos.com", "PodMonitor", true),
    ("monitoring.coreos.com", "PrometheusRule", true),
    ("monitoring.coreos.com", "ServiceMonitor", true),
    ("console.openshift.io", "ConsoleCLIDownload", false),
    ("console.openshift.io", "ConsoleLink", false),
    ("console.openshift.io", "ConsolePlugin", false),
    ("console.openshift.io", "ConsoleQuickStart", false),
    ("console.openshift.io", "ConsoleYAMLSample", false),
];

/// The objects of one version of an operator. None has a namespace that counts.
#[derive(Clone, Debug, PartialEq)]
pub struct Bundle {
    /// Its ClusterServiceVersion, with every field.
    pub manifest: Manifest,
    /// The fields of that which are read.
    pub csv: ClusterServiceVersion,
    /// Its other objects.
    pub objects: Vec<Manifest>,
}

impl Bundle {
    /// From the files under `manifests/`.
    pub(crate) fn of(files: &Files) -> Result<Self, Error> {
        let mut all = Vec::new();
        for (path, content) in files {
            if path.strip_prefix("manifests/").is_some_and(|name| !name.starts_with('.')) {
                for document in read_bytes(path, content)? {
                    all.push(Manifest::of(path, document)?);
                }
            }
        }
        Self::checked(all)
    }

    fn checked(all: Vec<Manifest>) -> Result<Self, Error> {
        let (mut csvs, mut objects): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|it| it.id.is(GROUP, "ClusterServiceVersion"));
        let (Some(manifest), None) = (csvs.pop(), csvs.pop()) else {
            return invalid("its manifests folder must hold exactly one ClusterServiceVersion");
        };
        let csv: ClusterServiceVersion = manifest.parse()?;
        if csv.spec.install.strategy != "deployment" {
            return invalid(format!(
                "{}, field spec.install.strategy: not an allowed value; use deployment",
                manifest.origin
            ));
        }
        if let Some(other) = objects.iter().find(|object| Self::is_namespaced(object).is_none()) {
            return invalid(format!(
                "{}: a bundle may not hold a {}; remove it",
                other.origin, other.id.kind
            ));
        }
        objects.sort_by(|a, b| (&a.id.kind, &a.id.name).cmp(&(&b.id.kind, &b.id.name)));
        objects.dedup_by(|a, b| a.stamp() == b.stamp());
        for pair in objects.windows(2) {
            if let [a, b] = pair
                && (&a.id.kind, &a.id.name) == (&b.id.kind, &b.id.name)
            {
                return invalid(format!("{} and {} both hold {}; remove one", a.origin, b.origin, a.id));
            }
        }
        let crds = objects.iter().filter(|object| object.id.is_crd());
        let groups = crds.filter_map(|crd| Some(crd.id.name.split_once('.')?.1));
        if let Some(problem) =
            groups.chain(csv.spec.owned().map(|api| api.resource().1)).find_map(Self::reservation)
        {
            return invalid(problem);
        }
        Ok(Self { manifest, csv, objects })
    }

    /// Why no operator may provide APIs in this group, if that is so. Its roles would hand them to namespaces' administrators.
    pub fn reservation(group: &str) -> Option<String> {
        [GROUP, PACKAGES_GROUP, names::GROUP].contains(&group).then(|| {
            format!(
                "it would take over the API group {}, which boatswain itself provides",
                one_line(group, 253)
            )
        })
    }

    /// Whether an object of a bundle goes into the operator's namespace; absent for a kind that no bundle may hold.
    pub fn is_namespaced(object: &Manifest) -> Option<bool> {
        REQUIRED
            .iter()
            .chain(&OPTIONAL)
            .find(|(group, kind, _)| object.id.is(group, kind))
            .map(|(.., is)| *is)
    }

    /// Whether an object of a bundle is skipped on a cluster that lacks its kind.
    pub fn is_optional(object: &Manifest) -> bool {
        OPTIONAL.iter().any(|(group, kind, _)| object.id.is(group, kind))
    }

    /// The same, with the catalog's word on what it provides and needs.
    pub(crate) fn with_properties(mut self, properties: Vec<Value>) -> Result<Self, Error> {
        let (mut csv, text) = (self.manifest.value(), json!({ "properties": properties }).to_string());
        json::put(&mut csv, &["metadata", "annotations", PROPERTIES_ANNOTATION], text.into());
        self.manifest = Manifest::new(&self.manifest.origin, csv)?;
        Ok(Self { csv: self.manifest.parse()?, ..self })
    }

    /// As one gzipped JSON line for each object. The same bundle gives the same bytes.
    pub fn pack(&self) -> Vec<u8> {
        let mut packed = GzEncoder::new(Vec::new(), Compression::default());
        for object in [&self.manifest].into_iter().chain(&self.objects) {
            // Writing to a Vec cannot fail.
            let _ = packed.write_all(format!("{}\n", json!([object.origin, object.value()])).as_bytes());
        }
        packed.finish().unwrap_or_default()
    }

    /// Undoes [`pack`](Self::pack).
    pub fn unpack(packed: &[u8]) -> Result<Self, Error> {
        let mut text = String::new();
        let read = GzDecoder::new(packed).take(2 * MAX_TOTAL_BYTES as u64).read_to_string(&mut text);
        let object = |line| match serde_json::from_str::<(String, Value)>(line) {
            Ok((origin, value)) if read.is_ok() => Ok(Manifest::new(&origin, value)?),
            _ => invalid("the stored bundle is damaged"),
        };
        Self::checked(text.lines().map(object).collect::<Result<_, _>>()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CSV: &str = "{apiVersion: operators.coreos.com/v1alpha1, kind: ClusterServiceVersion, metadata: {name: a}, \
                       spec: {displayName: A, install: {strategy: deployment}}}";

    fn bundle(texts: &[&str]) -> Result<Bundle, String> {
        let files =
            (1..).zip(texts).map(|(number, text)| (format!("manifests/{number}"), text.as_bytes().to_vec()));
        Bundle::of(&files.collect()).map_err(|error| error.to_string())
    }

    #[test]
    fn a_bundle_reads_back_as_it_was_packed() {
        let bundle = bundle(&[CSV, "{apiVersion: v1, kind: Secret, metadata: {name: s}}"]).unwrap();
        assert_eq!(Bundle::unpack(&bundle.pack()).unwrap(), bundle);
        assert!(Bundle::unpack(&bundle.pack()[..40]).is_err());
    }

    #[test]
    fn what_no_bundle_may_hold_is_named() {
        let map = |value| {
            format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: m}}, data: {{a: {value}}}}}")
        };
        let ours = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: subscriptions.operators.coreos.com}}";
        for (texts, words) in [
            (&[][..], "exactly one"),
            (&[CSV, CSV], "exactly one"),
            (
                &[CSV, "{apiVersion: v1, kind: Pod, metadata: {name: p}}"],
                "manifests/2: a bundle may not hold a Pod",
            ),
            (&[CSV, &map("x"), &map("z")], "both hold ConfigMap/m"),
            (&[&CSV.replace("deployment", "Deployment")], "field spec.install.strategy"),
            (&[CSV, ours], "take over the API group operators.coreos.com"),
            (&[&CSV.replace("displayName: A", "version: 1.5, displayName: A")], "field spec.version"),
        ] {
            assert!(bundle(texts).unwrap_err().contains(words), "{words}");
        }
    }
}
