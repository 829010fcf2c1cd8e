//! ServiceAccounts, roles and bindings: those that an operator asks for, and those that let people use its APIs.

use std::collections::BTreeSet;

use boatswain_api::operators::{
    ClusterServiceVersion, ClusterServiceVersionSpec, CsvPermission, names::GROUP,
};
use boatswain_manifests::{Manifest, ObjectId, json::Lookup};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{Care, Draft, Stage, Step, mark, object};
use crate::{Targets, naming::digest, objects::Owner};

const RBAC: &str = "rbac.authorization.k8s.io";
const API_VERSION: &str = "rbac.authorization.k8s.io/v1";
const LEVELS: [(&str, &[&str]); 3] = [
    ("admin", &["*"]),
    ("edit", &["create", "update", "patch", "delete"]),
    ("view", &["get", "list", "watch"]),
];

/// The accounts that its permissions and its pods name.
fn account_names(spec: &ClusterServiceVersionSpec) -> BTreeSet<String> {
    let install = &spec.install.spec;
    let named = install
        .permissions
        .iter()
        .chain(&install.cluster_permissions)
        .map(|it| it.service_account_name.clone());
    let used = install.deployments.iter().map(|deployment| {
        let pod = deployment.spec.value();
        let names = ["serviceAccountName", "serviceAccount"]
            .map(|field| pod.text(&format!("/template/spec/{field}")));
        names.into_iter().find(|name| !name.is_empty()).unwrap_or("default").to_owned()
    });
    named.chain(used).collect()
}

pub(super) fn accounts(draft: &mut Draft<'_>) {
    for name in account_names(&draft.inputs.csv.spec).iter().filter(|name| *name != "default") {
        draft.add_asked(
            Stage::Roles,
            Care::Account,
            object(("v1", "ServiceAccount"), &draft.namespace, name, json!({})),
        );
    }
}

fn role_name(csv: &ClusterServiceVersion, permission: &CsvPermission, is_cluster_wide: bool) -> String {
    let (account, rules) = (&permission.service_account_name, json!([is_cluster_wide, permission.rules]));
    let hash = digest(&[&csv.namespace().unwrap_or_default(), account, &rules.to_string()], 10);
    if is_cluster_wide {
        format!("{}-{hash}", csv.name_any())
    } else {
        format!("{}-{account}-{hash}", csv.name_any())
    }
}

/// Whether `id` is a binding that gives the operator's `permissions` outside `targets`.
pub(crate) fn is_beyond(csv: &ClusterServiceVersion, targets: &Targets, id: &ObjectId) -> bool {
    let is_outside = matches!(targets, Targets::Only(names) if !names.contains(&id.namespace));
    is_outside
        && id.kind.ends_with("RoleBinding")
        && csv.metadata.namespace.as_ref() != Some(&id.namespace)
        && csv
            .spec
            .install
            .spec
            .permissions
            .iter()
            .any(|permission| role_name(csv, permission, false) == id.name)
}

pub(super) fn roles(draft: &mut Draft<'_>) {
    let (spec, namespace) = (&draft.inputs.csv.spec, draft.namespace.clone());
    let install = &spec.install.spec;
    let own = install.permissions.iter().map(|permission| (permission, false));
    for (permission, is_cluster_wide) in own.chain(install.cluster_permissions.iter().map(|it| (it, true))) {
        let (account, name) =
            (&permission.service_account_name, role_name(&draft.inputs.csv, permission, is_cluster_wide));
        let mut rules = Vec::from_iter(permission.rules.iter().map(|rule| rule.value()));
        let places = match &draft.inputs.targets {
            _ if is_cluster_wide => BTreeSet::from([""]),
            Targets::All => BTreeSet::from(["", &namespace]),
            Targets::Only(names) => names.iter().chain([&namespace]).map(String::as_str).collect(),
        };
        // The cluster-wide role comes last, and alone gains a rule.
        for place in places.into_iter().rev() {
            if place.is_empty() && !is_cluster_wide {
                rules.push(json!({ "apiGroups": [""], "resources": ["namespaces"], "verbs": ["get", "list", "watch"] }));
            }
            for (stage, object) in grant(place, &name, &rules, (&namespace, [account])) {
                draft.add_asked(stage, Care::Own, object);
            }
        }
    }
    condition(draft);
    for api in spec.owned() {
        let (plural, group) = api.resource();
        // To hand out an API that the bundle does not bring is to grant rights of the bundle's choosing.
        let is_brought = draft.steps.keys().any(|id| id.is_crd() && id.name == format!("{plural}.{group}"));
        let mut levels = Vec::from_iter(LEVELS.map(|(level, verbs)| {
            (level, level, json!({ "apiGroups": [group], "resources": [plural], "verbs": verbs }))
        }));
        if spec.customresourcedefinitions.owned.contains(api) {
            let rule = json!({ "apiGroups": ["apiextensions.k8s.io"], "resources": ["customresourcedefinitions"], "resourceNames": [api.name], "verbs": ["get"] });
            levels.push(("crdview", "view", rule));
        }
        for (suffix, level, rule) in levels {
            let labels = json!({ format!("{RBAC}/aggregate-to-{level}"): "true", group_label(&api.api(), level): "true" });
            let name = format!("{plural}.{group}-{}-{suffix}", api.version);
            let role = object(
                (API_VERSION, "ClusterRole"),
                "",
                &name,
                json!({ "metadata": { "labels": labels }, "rules": [rule] }),
            );
            draft
                .add(Stage::Extras, Care::Shared, role)
                .into_iter()
                .for_each(|step| step.is_asked_for = !is_brought);
        }
    }
}

/// The OperatorCondition, and the right to write it.
fn condition(draft: &mut Draft<'_>) {
    let (spec, name, namespace) = (&draft.inputs.csv.spec, draft.name.clone(), draft.namespace.clone());
    let (accounts, deployments) =
        (account_names(spec), spec.install.spec.deployments.iter().map(|it| &it.name));
    let fields =
        json!({ "spec": { "deployments": Vec::from_iter(deployments), "serviceAccounts": accounts } });
    draft.add(
        Stage::Supplies,
        Care::Seeded,
        object((&format!("{GROUP}/v2"), "OperatorCondition"), &namespace, &name, fields),
    );
    let rule = json!({ "apiGroups": [GROUP], "resources": ["operatorconditions"], "resourceNames": [name], "verbs": ["get", "update", "patch"] });
    for (stage, object) in grant(&namespace, &name, &[rule], (&namespace, &accounts)) {
        draft.add(stage, Care::Shared, object);
    }
}

/// A role in `place`, or in the whole cluster if that is empty, and its binding.
pub(super) fn grant<'a>(
    place: &str,
    name: &str,
    rules: &[Value],
    accounts: (&str, impl IntoIterator<Item = &'a String>),
) -> [(Stage, Value); 2] {
    let kind = if place.is_empty() { "ClusterRole" } else { "Role" };
    let role = object((API_VERSION, kind), place, name, json!({ "rules": rules }));
    [(Stage::Roles, role), (Stage::Bindings, binding(place, name, (kind, name), accounts))]
}

pub(super) fn binding<'a>(
    place: &str,
    name: &str,
    (kind, role): (&str, &str),
    (namespace, accounts): (&str, impl IntoIterator<Item = &'a String>),
) -> Value {
    let subjects = accounts
        .into_iter()
        .map(|name| json!({ "kind": "ServiceAccount", "namespace": namespace, "name": name }));
    let fields = json!({ "roleRef": { "apiGroup": RBAC, "kind": kind, "name": role }, "subjects": Vec::from_iter(subjects) });
    object(
        (API_VERSION, if place.is_empty() { "ClusterRoleBinding" } else { "RoleBinding" }),
        place,
        name,
        fields,
    )
}

fn group_label(api: &str, level: &str) -> String {
    format!("olm.opgroup.permissions/aggregate-to-{}-{level}", digest(&[&api], 16))
}

/// One role for each level, which gathers that level's rights to all that the group's members provide.
pub(crate) fn group_roles(group: &Owner, apis: &BTreeSet<String>) -> Vec<Step> {
    let step = |(level, _): (&str, _)| {
        let selectors = Vec::from_iter(
            apis.iter().map(|api| json!({ "matchLabels": { group_label(api, level): "true" } })),
        );
        let fields = if apis.is_empty() {
            json!({ "rules": [] })
        } else {
            json!({ "aggregationRule": { "clusterRoleSelectors": selectors } })
        };
        let name = format!("olm.og.{}.{level}-{}", group.name, digest(&[&group.namespace, &group.name], 10));
        let mut role = object((API_VERSION, "ClusterRole"), "", &name, fields);
        mark(&mut role, group);
        let manifest = Manifest::new(&group.name, role).ok()?;
        Some(Step { manifest, stage: Stage::Roles, care: Care::Own, is_asked_for: false, served_by: None })
    };
    LEVELS.into_iter().filter_map(step).collect()
}
