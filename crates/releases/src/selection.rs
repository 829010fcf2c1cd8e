//! Which of a release's objects are for this cluster, and what is to be done with each. No I/O happens here.

use std::collections::{BTreeSet, HashMap};

use boatswain_api::{
    machines, names as ours,
    network::names::{SDN_CONTROLLER, SDN_NAMESPACE},
    releases::{Override, names},
    windows,
};
use boatswain_manifests::{Manifest, ObjectId, json, json::Lookup};
use boatswain_nodes::approver;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{Payload, capabilities, payload::Object};

const INCLUDE: &str = "include.release.openshift.io/";
pub(crate) const FEATURE_SETS: [&str; 5] =
    ["Default", "TechPreviewNoUpgrade", "DevPreviewNoUpgrade", "CustomNoUpgrade", "OKD"];
const DEPLOYMENT: (&str, &str) = ("apps", "Deployment");
const GATE: (&str, &str) = (names::GROUP, "ClusterOperator");
const LIFECYCLE_MANAGER: &str = "openshift-operator-lifecycle-manager";
/// By the component that does their work: the group and kind, the namespace, and the name.
const REPLACED: [(&str, (&str, &str), &str, &str); 15] = [
    ("releases", DEPLOYMENT, names::UPSTREAM_NAMESPACE, names::UPSTREAM),
    ("releases", DEPLOYMENT, ours::NAMESPACE, ours::PROGRAM),
    ("approver", DEPLOYMENT, approver::UPSTREAM_NAMESPACE, approver::UPSTREAM),
    ("approver", GATE, "", "machine-approver"),
    ("machines", DEPLOYMENT, machines::names::NAMESPACE, "machine-api-operator"),
    ("machines", DEPLOYMENT, machines::names::NAMESPACE, machines::names::UPSTREAM),
    ("machines", GATE, "", "machine-api"),
    ("hosts", DEPLOYMENT, windows::NAMESPACE, windows::OPERATOR),
    ("subnets", ("apps", "DaemonSet"), SDN_NAMESPACE, SDN_CONTROLLER),
    ("operators", DEPLOYMENT, LIFECYCLE_MANAGER, "olm-operator"),
    ("operators", DEPLOYMENT, LIFECYCLE_MANAGER, "catalog-operator"),
    ("operators", DEPLOYMENT, LIFECYCLE_MANAGER, "package-server-manager"),
    ("operators", GATE, "", "operator-lifecycle-manager"),
    ("operators", GATE, "", "operator-lifecycle-manager-catalog"),
    ("operators", GATE, "", "operator-lifecycle-manager-packageserver"),
];

/// All about a cluster that bears on the selection.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Context {
    pub(crate) profile: String,
    pub(crate) exclude: String,
    pub(crate) feature_set: String,
    /// The FeatureGate's status: which gates are on, by release version.
    pub(crate) feature_gates: Vec<Value>,
    pub(crate) capabilities: BTreeSet<String>,
    pub(crate) overrides: Vec<Override>,
    /// The components that boatswain runs.
    pub(crate) components: Vec<String>,
    pub(crate) optional_groups: Vec<String>,
    /// The cluster Proxy's variables and their values.
    pub(crate) proxy: Vec<(&'static str, String)>,
}

/// What is done with an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Apply,
    CreateOnly,
    Delete,
    /// A ClusterOperator is waited for.
    Gate,
    /// The same ClusterOperator is made, at the start of its chain.
    Announce,
}

#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub(crate) manifest: Manifest,
    pub(crate) role: Role,
    /// Whether it is skipped while its kind is not served.
    pub(crate) is_optional: bool,
    pub(crate) is_retained: bool,
    /// Whether it is a Job that has run for this release, under another selection.
    pub(crate) has_run: bool,
}

/// A release, for one cluster.
#[derive(Clone, Debug, Default)]
pub(crate) struct Selected {
    /// One for each object, in the release's order.
    pub(crate) steps: Vec<Step>,
    pub(crate) notes: Vec<String>,
    /// The digest of the release's files.
    pub(crate) content: String,
    /// Whether a file was skipped, so that what the release lacks is not known.
    pub(crate) is_incomplete: bool,
}

impl Context {
    /// A cluster with every capability, and nothing special.
    pub(crate) fn plain(profile: &str, feature_set: &str) -> Self {
        Self {
            profile: profile.into(),
            feature_set: feature_set.into(),
            capabilities: capabilities::known(),
            ..Self::default()
        }
    }

    /// The component of ours that does this object's work.
    pub(crate) fn replacement(&self, id: &ObjectId) -> Option<&'static str> {
        let is_it = |(component, (group, kind), namespace, name): &&(&str, (&str, &str), &str, &str)| {
            id.is(group, kind)
                && id.namespace == *namespace
                && id.name == *name
                && self.components.iter().any(|runs| runs == component)
        };
        REPLACED.iter().find(is_it).map(|(component, ..)| *component)
    }

    /// Why the object is left alone, if it is.
    pub(crate) fn exemption(&self, id: &ObjectId) -> Option<String> {
        if let Some(component) = self.replacement(id) {
            return Some(format!("boatswain's `{component}` does its work"));
        }
        let is_overridden = self.overrides.iter().filter(|it| it.unmanaged).any(|it| {
            id.is(&it.group, &it.kind)
                && id.name == it.name
                && (id.namespace.is_empty() || id.namespace == it.namespace)
        });
        is_overridden.then(|| "an override makes it unmanaged".to_owned())
    }

    /// A new release's gates are published only once its operators run. Until then the newest known hold.
    fn is_gate_on(&self, version: &str, gate: &str) -> bool {
        let gates = self.feature_gates.iter().find(|gates| gates.text("/version") == version);
        gates
            .or(self.feature_gates.first())
            .is_some_and(|gates| gates.items("/enabled").iter().any(|on| on.text("/name") == gate))
    }
}

impl Step {
    pub(crate) fn is_job(&self) -> bool {
        self.manifest.id.is("batch", "Job")
    }
}

impl Selected {
    /// All steps but the deletions.
    pub(crate) fn kept(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(|step| step.role != Role::Delete)
    }

    /// A digest of which objects there are, in which order and roles.
    pub(crate) fn digest(&self) -> String {
        let mut hash = Sha256::new();
        self.steps.iter().for_each(|step| {
            hash.update(format!("{} {} {:?}\n", step.manifest.origin, step.manifest.id, step.role))
        });
        hex::encode(hash.finalize()).chars().take(16).collect()
    }
}

pub(crate) fn select(payload: &Payload, context: &Context) -> Selected {
    let mut selected = Selected {
        content: payload.content.clone(),
        is_incomplete: !payload.unrendered.is_empty(),
        ..Selected::default()
    };
    selected
        .notes
        .extend(payload.unrendered.iter().map(|file| format!("{file} is skipped: it cannot be rendered.")));
    let mut positions: HashMap<&ObjectId, usize> = HashMap::new();
    let is_capable = |object| capabilities_of(object).all(|name| context.capabilities.contains(name));
    for object in
        payload.objects.iter().filter(|object| is_meant(payload, object, context) && is_capable(object))
    {
        let Manifest { id, origin, .. } = &object.manifest;
        if let Some(why) = context.exemption(id) {
            selected.notes.push(format!("{id} is skipped: {why}."));
            continue;
        }
        let mut step = step_of(object, context);
        // Two manifests would fight. What follows the first may need the object, so it keeps that place.
        match positions.get(id).and_then(|position| selected.steps.get_mut(*position)) {
            Some(first) => {
                if first.manifest.stamp() != step.manifest.stamp() {
                    selected.notes.push(format!(
                        "{id} is in {} and in {origin}; the latter counts.",
                        first.manifest.origin
                    ));
                }
                step.manifest.origin.clone_from(&first.manifest.origin);
                *first = step;
            }
            None => {
                positions.insert(id, selected.steps.len());
                selected.steps.push(step);
            }
        }
    }
    selected
}

pub(crate) fn names_a_profile(object: &Object) -> bool {
    object.annotations.keys().any(|key| key.starts_with(INCLUDE))
}

/// Whether the object is for this cluster, capabilities aside.
pub(crate) fn is_meant(payload: &Payload, object: &Object, context: &Context) -> bool {
    let list = |key: &str| object.annotation(&format!("release.openshift.io/{key}")).map(words);
    let is_in_profile = !payload.has_profiles || object.bears(&format!("{INCLUDE}{}", context.profile));
    let has_features = match (list("feature-set"), list("feature-gate")) {
        (Some(_), Some(_)) => false,
        (Some(sets), None) => {
            sets.contains(&&*context.feature_set) && sets.iter().all(|set| FEATURE_SETS.contains(set))
        }
        (None, gates) => gates.iter().flatten().all(|gate| match gate.strip_prefix('-') {
            Some(gate) => !context.is_gate_on(&payload.release.version, gate),
            None => context.is_gate_on(&payload.release.version, gate),
        }),
    };
    let (id, major) = (&object.manifest.id, payload.version.major.to_string());
    let is_for_major = list("major-version")
        .filter(|_| id.is_crd() || id.is(names::GROUP, "FeatureGate"))
        .is_none_or(|majors| {
            !majors.contains(&&*format!("-{major}"))
                && (majors.contains(&&*major) || majors.iter().all(|word| word.starts_with('-')))
        });
    is_in_profile
        && has_features
        && is_for_major
        && !object.bears(&format!("exclude.release.openshift.io/{}", context.exclude))
}

pub(crate) fn capabilities_of(object: &Object) -> impl Iterator<Item = &str> {
    let names = object.annotation("capability.openshift.io/name").unwrap_or_default();
    names.split('+').map(str::trim).filter(|name| !name.is_empty())
}

pub(crate) fn words(list: &str) -> Vec<&str> {
    list.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty()).collect()
}

fn step_of(object: &Object, context: &Context) -> Step {
    let id = &object.manifest.id;
    let role = if object.bears(names::DELETE_ANNOTATION) {
        Role::Delete
    } else if id.is(GATE.0, GATE.1) {
        Role::Gate
    } else if object.bears(names::CREATE_ONLY_ANNOTATION) {
        Role::CreateOnly
    } else {
        Role::Apply
    };
    Step {
        manifest: with_proxy(object, context).unwrap_or_else(|| object.manifest.clone()),
        role,
        is_optional: object.bears(names::OPTIONAL_ANNOTATION) || context.optional_groups.contains(&id.group),
        has_run: false,
        is_retained: role == Role::CreateOnly
            || object.annotation(names::RETAIN_ANNOTATION).is_some_and(|value| value != "false"),
    }
}

fn with_proxy(object: &Object, context: &Context) -> Option<Manifest> {
    let named =
        words(object.annotation("config.openshift.io/inject-proxy").filter(|_| !context.proxy.is_empty())?);
    let (mut value, id) = (object.manifest.value(), &object.manifest.id);
    let pod = value.pointer_mut(json::pod_spec_pointer(&id.group, &id.kind)?)?.as_object_mut()?;
    let lists = pod.iter_mut().filter(|(list, _)| matches!(list.as_str(), "containers" | "initContainers"));
    for container in lists
        .filter_map(|(_, list)| list.as_array_mut())
        .flatten()
        .filter(|it| named.contains(&it.text("/name")))
    {
        let mut env = container.items("/env").to_vec();
        env.retain(|variable| context.proxy.iter().all(|(name, _)| *name != variable.text("/name")));
        env.extend(context.proxy.iter().map(|(name, value)| json!({ "name": name, "value": value })));
        json::put(container, &["env"], env.into());
    }
    Manifest::new(&object.manifest.origin, value).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{config_map, object, payload};

    fn is_selected(manifest: String, context: &Context) -> bool {
        !select(&payload("4.1.0", &[("a.yaml", manifest)]), context).steps.is_empty()
    }

    #[test]
    fn annotations_decide_what_is_for_this_cluster() {
        let context = Context {
            exclude: "x".into(),
            capabilities: ["Console".into()].into(),
            feature_gates: vec![json!({ "version": "4.1.0", "enabled": [{ "name": "On" }] })],
            ..Context::plain("p", "Default")
        };
        for (annotations, selected) in [
            ("", true),
            ("include.release.openshift.io/p: 'true'", true),
            ("include.release.openshift.io/p: 'false'", false),
            ("include.release.openshift.io/q: 'true'", false),
            ("exclude.release.openshift.io/x: 'true'", false),
            ("exclude.release.openshift.io/y: 'true'", true),
            ("capability.openshift.io/name: Console", true),
            ("capability.openshift.io/name: Console+Build", false),
            ("release.openshift.io/feature-set: 'OKD, Default'", true),
            ("release.openshift.io/feature-set: OKD", false),
            ("release.openshift.io/feature-set: 'Default,Later'", false),
            ("release.openshift.io/feature-gate: 'On,-Off'", true),
            ("release.openshift.io/feature-gate: '-On'", false),
            ("release.openshift.io/feature-gate: 'On', release.openshift.io/feature-set: Default", false),
            ("release.openshift.io/major-version: '5'", true),
        ] {
            assert_eq!(is_selected(config_map("a", annotations), &context), selected, "{annotations}");
        }
        for (majors, selected) in [("4,5", true), ("5", false), ("-5", true), ("4,-4", false)] {
            let annotation = format!("release.openshift.io/major-version: '{majors}'");
            let crd = object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "a", &annotation);
            assert_eq!(is_selected(crd, &context), selected, "{majors}");
        }
    }

    #[test]
    fn once_one_object_names_a_profile_those_that_name_none_are_left_out() {
        let manifests = [
            ("a.yaml", config_map("a", "")),
            ("b.yaml", config_map("b", "include.release.openshift.io/p: 'true'")),
        ];
        let steps = select(&payload("1.0.0", &manifests), &Context::plain("p", "Default")).steps;
        assert_eq!(Vec::from_iter(steps.iter().map(|step| &step.manifest.id.name)), ["b"]);
    }

    #[test]
    fn what_we_replace_and_what_is_overridden_are_skipped() {
        let approver =
            || object("apps/v1", "Deployment", "openshift-cluster-machine-approver", "machine-approver", "");
        let running = |component: &str| Context {
            components: vec![component.into()],
            ..Context::plain("p", "Default")
        };
        assert!(
            is_selected(approver(), &running("releases")) && !is_selected(approver(), &running("approver"))
        );
        let overriding = |kind: &str, unmanaged| {
            let it = Override {
                group: String::new(),
                kind: kind.into(),
                namespace: "other".into(),
                name: "a".into(),
                unmanaged,
            };
            Context { overrides: vec![it], ..Context::plain("p", "Default") }
        };
        let namespace = || object("v1", "Namespace", "", "a", "");
        assert!(!is_selected(namespace(), &overriding("Namespace", true)));
        assert!(is_selected(namespace(), &overriding("Namespace", false)));
        assert!(is_selected(config_map("a", ""), &overriding("ConfigMap", true)));
    }

    #[test]
    fn only_the_named_containers_get_the_proxy() {
        let deployment = object("apps/v1", "Deployment", "n", "a", "config.openshift.io/inject-proxy: main")
            + "spec: {template: {spec: {containers: [{name: main, env: [{name: NO_PROXY, value: x}]}, {name: other}]}}}";
        let context = Context { proxy: vec![("NO_PROXY", ".svc".into())], ..Context::plain("p", "Default") };
        let value = select(&payload("1.0.0", &[("a.yaml", deployment)]), &context).steps[0].manifest.value();
        let expected = json!([{ "name": "main", "env": [{ "name": "NO_PROXY", "value": ".svc" }] }, { "name": "other" }]);
        assert_eq!(value["spec"]["template"]["spec"]["containers"], expected);
    }
}
