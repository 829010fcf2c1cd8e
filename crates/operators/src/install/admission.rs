//! Whether a ClusterServiceVersion may be installed as it is written, and where it is. No I/O happens here.

use std::{collections::BTreeSet, sync::Arc};

use boatswain_api::{
    Blocker, ObjectRef, Reason,
    operators::{
        ClusterServiceVersion as Csv, ClusterServiceVersionSpec, CsvPhase, OperatorGroup, WebhookKind,
        names::{GROUP, PROVIDED_APIS_ANNOTATION, TARGETS_ANNOTATION},
    },
};
use boatswain_catalog::Bundle;
use boatswain_manifests::json::Lookup;
use boatswain_runtime::key_of;
use kube::ResourceExt;

use crate::{
    Targets,
    family::{has_been, has_charge},
    layout::servers,
    naming::annotation,
};

const GROUP_TROUBLES: [&str; 5] = [
    "NoOperatorGroup",
    "TooManyOperatorGroups",
    "NoTargetNamespaces",
    "UnsupportedOperatorGroup",
    "InterOperatorGroupOwnerConflict",
];

/// The reason for `Failed`, and what to tell a person.
pub(super) struct Refusal {
    pub(super) reason: &'static str,
    pub(super) blocker: Box<Blocker>,
}

fn refuse<T>(reason: &'static str, blocker: Blocker) -> Result<T, Refusal> {
    Err(Refusal { reason, blocker: Box::new(blocker) })
}

/// `groups` are its namespace's, and `targets` the first one's. `rivals` provide one of its APIs, and are no kin.
pub(super) fn admit<'a>(
    csv: &Csv,
    groups: &'a [Arc<OperatorGroup>],
    targets: Result<Targets, String>,
    rivals: &[Arc<Csv>],
    all_groups: &[Arc<OperatorGroup>],
) -> Result<(&'a OperatorGroup, Targets), Refusal> {
    let (name, namespace) = (csv.name_any(), csv.namespace().unwrap_or_default());
    if let Some((reason, flaw)) = flaw_of(&csv.spec) {
        let remedy = "Use another version of the operator, or have its makers correct it.";
        return refuse(
            reason,
            Blocker::new(
                Reason::BundleInvalid,
                ObjectRef::of(csv),
                format!("{name} cannot be installed: {flaw}."),
                remedy,
            ),
        );
    }
    let modes = csv.spec.modes();
    let suggestion = if modes.contains(&"AllNamespaces") {
        "no spec".to_owned()
    } else {
        format!("spec.targetNamespaces: [{namespace}]")
    };
    let unusable = |reason, object, message: String, remedy: String| {
        refuse(reason, Blocker::new(Reason::OperatorGroupUnusable, object, message, remedy))
    };
    let home = ObjectRef::cluster("Namespace", &namespace);
    let group = match groups {
        [group] => group,
        [] => {
            return unusable(
                "NoOperatorGroup",
                home,
                format!("The namespace {namespace} has no OperatorGroup."),
                format!("Create one there, with {suggestion}."),
            );
        }
        _ => {
            return unusable(
                "TooManyOperatorGroups",
                home,
                format!("The namespace {namespace} has {} OperatorGroups.", groups.len()),
                "Delete all but one.".into(),
            );
        }
    };
    let subject = ObjectRef::of(&**group);
    let targets = match targets {
        Ok(Targets::Only(names)) if names.is_empty() => Err("its selector matches no namespace".to_owned()),
        other => other,
    };
    let targets = match targets {
        Ok(targets) => targets,
        Err(problem) => {
            return unusable(
                "NoTargetNamespaces",
                subject.clone(),
                format!("{subject} has no targets: {problem}."),
                "Label a namespace, or correct the selector.".into(),
            );
        }
    };
    if let Some(mode) = targets.modes(&namespace).into_iter().find(|mode| !modes.contains(mode)) {
        let message = format!("{subject} asks for {mode}, and {name} supports only {}.", modes.join(" and "));
        return unusable(
            "UnsupportedOperatorGroup",
            subject,
            message,
            format!("Install it in a namespace whose OperatorGroup suits it, such as one with {suggestion}."),
        );
    }
    let apis: BTreeSet<String> = csv.spec.owned().map(|api| api.api()).collect();
    let is_listed = |group: &OperatorGroup, api: &str| {
        annotation(group, PROVIDED_APIS_ANNOTATION).split(',').any(|it| it.trim() == api)
    };
    if let Some(api) = apis.iter().find(|api| group.spec.static_provided_apis && !is_listed(group, api)) {
        let remedy = format!("Add it to the group's annotation {PROVIDED_APIS_ANNOTATION}.");
        return unusable(
            "CannotModifyStaticOperatorGroupProvidedAPIs",
            subject.clone(),
            format!("{subject} has a fixed list of APIs, which lacks {api}."),
            remedy,
        );
    }
    let conflict = |other: ObjectRef, api: &str| {
        let reason = if other.namespace.as_ref() == Some(&namespace) {
            "OwnerConflict"
        } else {
            "InterOperatorGroupOwnerConflict"
        };
        let message = format!("{other} provides {api} to some of the same namespaces.");
        refuse(
            reason,
            Blocker::new(
                Reason::OwnerConflict,
                other,
                message,
                "Remove one of the two, or give them separate targets.",
            ),
        )
    };
    let meets = |theirs: &Targets, home: Option<String>| {
        Targets::overlap((&targets, &namespace), (theirs, &home.unwrap_or_default()))
    };
    for other in all_groups
        .iter()
        .filter(|other| other.spec.static_provided_apis && other.namespace() != csv.namespace())
    {
        let theirs =
            Targets::of(other.status.iter().flat_map(|status| &status.namespaces).map(String::as_str));
        if let Some(api) = apis.iter().find(|api| is_listed(other, api) && meets(&theirs, other.namespace()))
        {
            return conflict(ObjectRef::of(&**other), api);
        }
    }
    // Whoever runs stays. Of two that began at once, the older does.
    let age = |csv: &Csv| (csv.creation_timestamp(), key_of(csv));
    // One whose group has gone wrong still has its pods.
    let is_stranded =
        |csv: &Csv| GROUP_TROUBLES.contains(&csv.reason()) && has_been(csv, CsvPhase::Installing);
    let is_active = |csv: &Csv| has_charge(csv) || csv.phase() == CsvPhase::Replacing || is_stranded(csv);
    let recorded = |csv: &Csv| Targets::of(annotation(csv, TARGETS_ANNOTATION).split(','));
    // Age gives no right to namespaces that a rival has served alone.
    let were_apart = |rival: &Csv| {
        !Targets::overlap(
            (&recorded(csv), &namespace),
            (&recorded(rival), &rival.namespace().unwrap_or_default()),
        )
    };
    let outranks =
        |rival: &Csv| is_active(rival) && (!is_active(csv) || age(rival) < age(csv) || were_apart(rival));
    for rival in rivals.iter().filter(|rival| outranks(rival)) {
        let theirs = recorded(rival);
        if let Some(api) = rival
            .spec
            .owned()
            .map(|api| api.api())
            .find(|api| apis.contains(api) && meets(&theirs, rival.namespace()))
        {
            return conflict(ObjectRef::of(&**rival), &api);
        }
    }
    Ok((group, targets))
}

/// What is wrong with it wherever it is installed: a reason, and a clause.
pub(crate) fn flaw_of(spec: &ClusterServiceVersionSpec) -> Option<(&'static str, String)> {
    let strategy = |flaw: String| Some(("InvalidInstallStrategy", flaw));
    if spec.install.strategy != "deployment" {
        return strategy("spec.install.strategy is not `deployment`".to_owned());
    }
    if let Some(flaw) = spec.owned().find_map(|api| Bundle::reservation(api.resource().1)) {
        return Some(("OwnerConflict", flaw));
    }
    // Its roles would give namespaces' administrators whatever it names.
    let is_wild = |word: &str| word.is_empty() || word.contains(['*', '/']);
    let is_kubernetes = |group: &str| !group.contains('.') || group == "rbac.authorization.k8s.io";
    if let Some(api) = spec
        .owned()
        .find(|api| is_wild(api.resource().0) || is_wild(api.resource().1) || is_kubernetes(api.resource().1))
    {
        return strategy(format!(
            "it claims to own {}, which is not an API that an operator can provide",
            api.api()
        ));
    }
    if let Some(name) = servers(spec)
        .into_iter()
        .find(|name| !spec.install.spec.deployments.iter().any(|it| it.name == **name))
    {
        return strategy(format!(
            "a webhook or an APIService names the Deployment \"{name}\", which it lacks"
        ));
    }
    let modes: BTreeSet<&str> = spec.install_modes.iter().map(|mode| mode.kind.as_str()).collect();
    if spec.modes().is_empty() || modes.len() < spec.install_modes.len() {
        return Some((
            "InvalidInstallModes",
            "spec.installModes supports no mode, or lists one twice".to_owned(),
        ));
    }
    webhook_flaw(spec).map(|flaw| ("InvalidWebhookDescription", flaw))
}

fn webhook_flaw(spec: &ClusterServiceVersionSpec) -> Option<String> {
    let mut names = BTreeSet::new();
    for webhook in &spec.webhookdefinitions {
        let name = &webhook.generate_name;
        if !names.insert((format!("{:?}", webhook.kind), name))
            && webhook.kind != WebhookKind::ConversionWebhook
        {
            return Some(format!("two webhooks are named {name}"));
        }
        for rule in webhook.rules.iter().map(|rule| rule.value()) {
            let has = |list: &str, words: &[&str]| {
                rule.items(list).iter().any(|it| words.contains(&it.text("").to_lowercase().as_str()))
            };
            let configurations = ["*", "mutatingwebhookconfigurations", "validatingwebhookconfigurations"];
            if has("/apiGroups", &["*", GROUP])
                || has("/apiGroups", &["admissionregistration.k8s.io"]) && has("/resources", &configurations)
            {
                return Some(format!(
                    "the webhook {name} would intercept the very requests that could remove it"
                ));
            }
        }
        if webhook.kind == WebhookKind::ConversionWebhook {
            if spec.modes() != ["AllNamespaces"] {
                return Some(format!(
                    "the conversion webhook {name} needs an operator that supports AllNamespaces alone"
                ));
            }
            if let Some(crd) = webhook
                .conversion_crds
                .iter()
                .find(|crd| !spec.customresourcedefinitions.owned.iter().any(|it| it.name == **crd))
            {
                return Some(format!("the webhook {name} converts {crd}, which it does not own"));
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::*;

    fn group(namespace: &str, is_static: bool, apis: &str) -> Arc<OperatorGroup> {
        let metadata =
            json!({ "name": "g", "namespace": namespace, "annotations": { PROVIDED_APIS_ANNOTATION: apis } });
        Arc::new(
            serde_json::from_value(
                json!({ "metadata": metadata, "spec": { "staticProvidedAPIs": is_static } }),
            )
            .unwrap(),
        )
    }

    fn provider(name: &str) -> Csv {
        csv_with(name, json!({ "customresourcedefinitions": { "owned": things() } }))
    }

    fn reason(
        csv: &Csv,
        groups: &[Arc<OperatorGroup>],
        targets: &[&str],
        rivals: &[Arc<Csv>],
    ) -> &'static str {
        let own = Vec::from_iter(groups.iter().filter(|group| group.namespace() == csv.namespace()).cloned());
        admit(csv, &own, Ok(Targets::of(targets.iter().copied())), rivals, groups)
            .err()
            .map_or("", |refusal| refusal.reason)
    }

    #[test]
    fn each_shape_of_group_needs_its_modes() {
        let shapes: [&[&str]; 5] = [&[], &["n"], &["a"], &["a", "b"], &["a", "n"]];
        for (modes, admitted) in [
            ("AllNamespaces", [true, false, false, false, false]),
            ("OwnNamespace", [false, true, false, false, false]),
            ("SingleNamespace MultiNamespace", [false, false, true, true, false]),
            ("OwnNamespace MultiNamespace", [false, true, false, true, true]),
        ] {
            let modes =
                Vec::from_iter(modes.split(' ').map(|mode| json!({ "type": mode, "supported": true })));
            let csv = csv_with("a", json!({ "installModes": modes }));
            assert_eq!(
                shapes.map(|targets| reason(&csv, &[group("n", false, "")], targets, &[]).is_empty()),
                admitted
            );
        }
    }

    #[test]
    fn groups_that_are_missing_many_or_fixed_have_their_reasons() {
        let (plain, api) = (group("n", false, ""), "Thing.v1.a.example");
        for (groups, expected) in [
            (vec![], "NoOperatorGroup"),
            (vec![plain.clone(), plain.clone()], "TooManyOperatorGroups"),
            (vec![group("n", true, "")], "CannotModifyStaticOperatorGroupProvidedAPIs"),
            (vec![group("n", true, api)], ""),
            (vec![plain.clone(), group("m", true, api)], "InterOperatorGroupOwnerConflict"),
        ] {
            assert_eq!(reason(&provider("a"), &groups, &["n"], &[]), expected);
        }
    }

    #[test]
    fn an_api_stays_with_whoever_serves_those_namespaces_already() {
        let rival = |namespace: &str, targets: &str, phase| {
            let mut rival = in_phase(provider("b"), phase, "");
            rival.metadata.namespace = Some(namespace.into());
            rival.annotations_mut().insert(TARGETS_ANNOTATION.into(), targets.into());
            reason(&provider("a"), &[group("n", false, "")], &["x"], &[Arc::new(rival)])
        };
        assert_eq!(rival("n", "x", CsvPhase::Succeeded), "OwnerConflict");
        assert_eq!(
            [rival("m", "", CsvPhase::Installing), rival("m", "y,x", CsvPhase::Replacing)],
            ["InterOperatorGroupOwnerConflict"; 2]
        );
        assert_eq!([rival("m", "y", CsvPhase::Succeeded), rival("m", "x", CsvPhase::Pending)], [""; 2]);
    }

    #[test]
    fn what_would_lock_the_cluster_or_hand_out_its_apis_is_refused() {
        let with = |mut webhook: Value, key: &str, value| {
            webhook[key] = value;
            json!({ "webhookdefinitions": [webhook] })
        };
        let validating = webhook("ValidatingAdmissionWebhook", "v");
        let owning = |name: &str| json!({ "customresourcedefinitions": { "owned": [{ "name": name, "version": "v1", "kind": "K" }] } });
        for (spec, words) in [
            (with(validating.clone(), "rules", json!([{ "apiGroups": ["*"] }])), "intercept"),
            (with(validating.clone(), "rules", json!([{ "apiGroups": [GROUP] }])), "intercept"),
            (with(validating.clone(), "deploymentName", json!("other")), "which it lacks"),
            (json!({ "webhookdefinitions": [validating, validating] }), "two webhooks"),
            (with(webhook("ConversionWebhook", "c"), "conversionCRDs", json!([])), "AllNamespaces alone"),
            (owning("subscriptions.operators.coreos.com"), "take over"),
            (owning("*.*"), "not an API"),
            (owning("roles.rbac.authorization.k8s.io"), "not an API"),
        ] {
            assert!(flaw_of(&csv_with("a", spec).spec).unwrap().1.contains(words), "{words}");
        }
    }
}
