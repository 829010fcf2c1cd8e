//! The objects of an installation. No I/O happens here.

use std::collections::{BTreeMap, BTreeSet};

use boatswain_api::{CloudAccount, ObjectRef, balancer, machines, names, network, operators, releases};
use boatswain_runtime::Permission;
use k8s_openapi::{
    api::rbac::v1::PolicyRule,
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{CustomResourceExt, ResourceExt};
use serde_json::{Value, json};

use crate::{
    Installation, deployment,
    kind::{Kind, NAME_LABEL},
};

const RBAC_GROUP: &str = "rbac.authorization.k8s.io";
const OPERATORS_VIEW: &str = "boatswain:view-operators";
const BOOTSTRAP_BINDING: &str = "boatswain:node-bootstrapper";

pub(crate) struct Object {
    pub(crate) kind: Kind,
    pub(crate) reference: ObjectRef,
    pub(crate) manifest: Value,
}

impl Object {
    /// Labels and other fields go beside our labels, and the object's type and name.
    fn new(kind: Kind, namespace: Option<&str>, name: &str, labels: &[(&str, &str)], fields: Value) -> Self {
        let ours = [(names::MANAGED_BY_LABEL, names::PROGRAM), (NAME_LABEL, names::PROGRAM)];
        let labels: BTreeMap<_, _> = ours.iter().chain(labels).copied().collect();
        let metadata = match namespace {
            Some(namespace) => json!({ "name": name, "namespace": namespace, "labels": labels }),
            None => json!({ "name": name, "labels": labels }),
        };
        let resource = kind.resource();
        let mut manifest =
            json!({ "apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata });
        if let (Some(manifest), Value::Object(fields)) = (manifest.as_object_mut(), fields) {
            manifest.extend(fields);
        }
        Self { kind, reference: kind.reference(namespace, name), manifest }
    }
}

/// The CRDs of every installation, and those of the chosen components.
pub(crate) fn crds(is_chosen: impl Fn(&str) -> bool) -> impl Iterator<Item = CustomResourceDefinition> {
    let by_component = [
        ("machines", machines::crds()),
        ("nodes", vec![CloudAccount::crd()]),
        ("subnets", network::crds()),
        ("releases", releases::crds()),
        ("operators", operators::crds()),
        ("balancer", balancer::crds()),
    ];
    let chosen = by_component.into_iter().filter(move |(component, _)| is_chosen(component));
    boatswain_api::crds().into_iter().chain(chosen.flat_map(|(_, crds)| crds))
}

pub(crate) fn of(installation: &Installation) -> Vec<Object> {
    let mut objects: Vec<Object> = crds(|component| installation.runs(component))
        .map(|crd| Object::new(Kind::Crd, None, &crd.name_any(), &[], json!({ "spec": crd.spec })))
        .collect();
    if installation.crds_only {
        return objects;
    }
    let restricted = [("pod-security.kubernetes.io/enforce", "restricted")];
    objects.push(Object::new(Kind::Namespace, None, names::NAMESPACE, &restricted, json!({})));
    objects.push(Object::new(Kind::ServiceAccount, Some(names::NAMESPACE), names::PROGRAM, &[], json!({})));
    if installation.runs("machines") {
        let others = installation.machine_namespaces.iter().filter(|name| *name != names::NAMESPACE);
        objects.extend(others.map(|name| Object::new(Kind::Namespace, None, name, &[], json!({}))));
    }
    if installation.runs("balancer") {
        let (namespace, speaker) = (&installation.balancer_namespace, balancer::names::SPEAKER);
        // A speaker is on its Node's network, and sends raw frames.
        let labels = [
            ("pod-security.kubernetes.io/enforce", "privileged"),
            ("pod-security.kubernetes.io/warn", "privileged"),
            ("pod-security.kubernetes.io/audit", "privileged"),
            ("security.openshift.io/scc.podSecurityLabelSync", "false"),
        ];
        let home = Object::new(Kind::Namespace, None, namespace, &labels, json!({}));
        // Two manifests of one namespace would take each other's labels off at every install.
        match objects.iter_mut().find(|object| object.reference == home.reference) {
            Some(shared) => *shared = home,
            None => objects.push(home),
        }
        objects.push(Object::new(Kind::ServiceAccount, Some(namespace), speaker, &[], json!({})));
        objects.extend(roles(namespace, speaker, installation.speaker_permissions.iter()));
    }
    objects.extend(roles(
        names::NAMESPACE,
        names::PROGRAM,
        installation.permissions.iter().chain(boatswain_runtime::PERMISSIONS),
    ));
    if installation.runs("hosts") || installation.runs("machines") {
        let tokens = json!({ "apiGroup": RBAC_GROUP, "kind": "Group", "name": names::BOOTSTRAP_GROUP });
        let fields = binding(Kind::ClusterRole, "system:node-bootstrapper", &tokens);
        objects.push(Object::new(Kind::ClusterRoleBinding, None, BOOTSTRAP_BINDING, &[], fields));
    }
    if installation.runs("hosts") {
        // The controller keeps its subjects, and an apply that names none leaves them.
        let fields = json!({ "roleRef": role_ref(Kind::ClusterRole, names::PROXIER_ROLE) });
        objects.push(Object::new(Kind::ClusterRoleBinding, None, names::PROXIER_BINDING, &[], fields));
    }
    if installation.runs("operators") {
        // Whoever may write any of these kinds can gain any right, so Kubernetes' own roles get reading alone.
        let groups = [operators::names::GROUP, operators::names::PACKAGES_GROUP];
        let rule = json!({ "apiGroups": groups, "resources": ["*"], "verbs": ["get", "list", "watch"] });
        let labels = [("rbac.authorization.k8s.io/aggregate-to-view", "true")];
        objects.push(Object::new(
            Kind::ClusterRole,
            None,
            OPERATORS_VIEW,
            &labels,
            json!({ "rules": [rule] }),
        ));
    }
    if let Some(image) = &installation.image {
        let fields = json!({ "spec": deployment::spec(image, installation) });
        objects.push(Object::new(Kind::Deployment, Some(names::NAMESPACE), names::PROGRAM, &[], fields));
        let fields = json!({ "spec": deployment::disruption_budget() });
        objects.push(Object::new(
            Kind::DisruptionBudget,
            Some(names::NAMESPACE),
            names::PROGRAM,
            &[],
            fields,
        ));
    }
    objects
}

/// For the service account `name` in `home`: a role and its binding for the cluster, and for each namespace that a permission is limited to.
fn roles<'a>(home: &str, name: &str, permissions: impl Iterator<Item = &'a Permission>) -> Vec<Object> {
    let mut by_namespace: BTreeMap<Option<&str>, BTreeSet<&Permission>> = BTreeMap::new();
    for permission in permissions {
        by_namespace.entry(permission.namespace).or_default().insert(permission);
    }
    let account = json!({ "kind": "ServiceAccount", "namespace": home, "name": name });
    let pairs = by_namespace.into_iter().map(|(namespace, permissions)| {
        let (role, bound) = match namespace {
            Some(_) => (Kind::Role, Kind::RoleBinding),
            None => (Kind::ClusterRole, Kind::ClusterRoleBinding),
        };
        let rules: Vec<PolicyRule> = permissions.into_iter().map(rule).collect();
        [
            Object::new(role, namespace, name, &[], json!({ "rules": rules })),
            Object::new(bound, namespace, name, &[], binding(role, name, &account)),
        ]
    });
    pairs.flatten().collect()
}

fn rule(permission: &Permission) -> PolicyRule {
    let owned = |words: &[&str]| words.iter().map(|word| (*word).to_owned()).collect::<Vec<_>>();
    PolicyRule {
        api_groups: Some(owned(&[permission.group])),
        resources: Some(owned(permission.resources)),
        resource_names: Some(owned(permission.names)).filter(|names| !names.is_empty()),
        verbs: owned(permission.verbs),
        non_resource_urls: None,
    }
}

fn binding(kind: Kind, role: &str, subject: &Value) -> Value {
    json!({ "roleRef": role_ref(kind, role), "subjects": [subject] })
}

fn role_ref(kind: Kind, role: &str) -> Value {
    json!({ "apiGroup": RBAC_GROUP, "kind": kind.resource().kind, "name": role })
}

#[cfg(test)]
mod tests {
    use super::*;

    const NODES: Permission = Permission::new("", &["nodes"], &["list"]);
    const INFO: Permission =
        Permission::new("", &["configmaps"], &["get"]).within("kube-public").named(&["info"]);

    fn full() -> Installation {
        Installation {
            image: Some("registry.example/boatswain:1".to_owned()),
            components: vec!["hosts".to_owned(), "approver".to_owned()],
            permissions: vec![NODES, INFO, NODES],
            ..Installation::default()
        }
    }

    fn references(installation: &Installation) -> Vec<String> {
        of(installation).iter().map(|object| object.reference.to_string()).collect()
    }

    fn missing_from(installation: &Installation) -> Vec<String> {
        let kept = references(installation);
        references(&full()).into_iter().filter(|object| !kept.contains(object)).collect()
    }

    fn manifest(reference: &str) -> Value {
        of(&full()).into_iter().find(|object| object.reference.to_string() == reference).unwrap().manifest
    }

    #[test]
    fn everything_is_labelled_and_comes_after_what_it_needs() {
        assert_eq!(
            references(&full()),
            [
                "CustomResourceDefinition/hosts.boatswain.dev",
                "CustomResourceDefinition/hostprofiles.boatswain.dev",
                "Namespace/boatswain-system",
                "ServiceAccount/boatswain-system/boatswain",
                "ClusterRole/boatswain",
                "ClusterRoleBinding/boatswain",
                "Role/boatswain-system/boatswain",
                "RoleBinding/boatswain-system/boatswain",
                "Role/default/boatswain",
                "RoleBinding/default/boatswain",
                "Role/kube-public/boatswain",
                "RoleBinding/kube-public/boatswain",
                "ClusterRoleBinding/boatswain:node-bootstrapper",
                "ClusterRoleBinding/boatswain:node-proxier",
                "Deployment/boatswain-system/boatswain",
                "PodDisruptionBudget/boatswain-system/boatswain",
            ]
        );
        for manifest in full().manifests() {
            assert_eq!(manifest["metadata"]["labels"][names::MANAGED_BY_LABEL], "boatswain");
        }
    }

    #[test]
    fn a_smaller_installation_leaves_out_only_what_it_does_not_need() {
        assert_eq!(
            missing_from(&Installation { image: None, ..full() }),
            ["Deployment/boatswain-system/boatswain", "PodDisruptionBudget/boatswain-system/boatswain"]
        );
        assert_eq!(
            missing_from(&Installation { components: vec!["approver".to_owned()], ..full() }),
            ["ClusterRoleBinding/boatswain:node-bootstrapper", "ClusterRoleBinding/boatswain:node-proxier"]
        );
        assert_eq!(references(&Installation { crds_only: true, ..full() }), references(&full())[..2]);
    }

    #[test]
    fn a_components_crds_come_only_with_it() {
        let added = |component: &str| {
            let installation =
                Installation { components: vec![component.to_owned()], crds_only: true, ..full() };
            of(&installation).into_iter().skip(2).map(|object| object.reference.name).collect::<Vec<_>>()
        };
        assert_eq!(added("approver"), [""; 0]);
        assert_eq!(added("nodes"), ["cloudaccounts.boatswain.dev"]);
        assert_eq!(
            added("subnets"),
            ["clusternetworks.network.openshift.io", "hostsubnets.network.openshift.io"]
        );
        assert_eq!(
            added("all"),
            ["machines", "nodes", "subnets", "releases", "operators", "balancer"].map(added).concat()
        );
    }

    #[test]
    fn a_namespace_that_the_speakers_share_comes_once_and_admits_them() {
        for shared in [names::NAMESPACE, "machines"] {
            let installation = Installation {
                components: vec!["all".to_owned()],
                machine_namespaces: vec!["machines".to_owned()],
                balancer_namespace: shared.to_owned(),
                ..full()
            };
            let mut objects = of(&installation);
            objects.retain(|object| object.kind == Kind::Namespace && object.reference.name == shared);
            assert_eq!(objects.len(), 1, "{shared}");
            let labels = &objects[0].manifest["metadata"]["labels"];
            assert_eq!(labels["pod-security.kubernetes.io/enforce"], "privileged");
        }
    }

    #[test]
    fn a_permission_is_granted_once_and_only_where_it_applies() {
        assert_eq!(
            manifest("ClusterRole/boatswain")["rules"],
            json!([{ "apiGroups": [""], "resources": ["nodes"], "verbs": ["list"] }])
        );
        assert_eq!(
            manifest("Role/kube-public/boatswain")["rules"],
            json!([{ "apiGroups": [""], "resources": ["configmaps"], "resourceNames": ["info"], "verbs": ["get"] }])
        );
    }

    #[test]
    fn the_deployment_runs_the_chosen_components() {
        let container =
            &manifest("Deployment/boatswain-system/boatswain")["spec"]["template"]["spec"]["containers"][0];
        assert_eq!(container["image"], "registry.example/boatswain:1");
        assert_eq!(container["args"].as_array().unwrap()[..3], ["run", "--components", "hosts,approver"]);
    }
}
