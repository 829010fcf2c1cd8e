//! What lets the API server call an operator: Services, certificates, webhooks, conversions and APIServices.

use std::collections::{BTreeMap, BTreeSet};

use base64::{Engine, engine::general_purpose::STANDARD};
use boatswain_api::operators::{ClusterServiceVersionSpec, WebhookDefinition, WebhookKind};
use boatswain_catalog::Bundle;
use boatswain_manifests::{ObjectId, json::Lookup};
use serde_json::{Value, json};

use super::{Care, Draft, Stage, access, object};
use crate::{
    Targets,
    naming::{as_name, digest, short},
};

const USUAL_PORT: i32 = 443;

/// The Deployments that the API server calls.
pub(crate) fn servers(spec: &ClusterServiceVersionSpec) -> BTreeSet<&String> {
    let webhooks = spec.webhookdefinitions.iter().map(|webhook| &webhook.deployment_name);
    webhooks.chain(spec.apiservicedefinitions.owned.iter().map(|api| &api.deployment_name)).collect()
}

pub(super) fn service_name(deployment: &str) -> String {
    short(&format!("{}-service", deployment.replace('.', "-")))
}

pub(crate) fn secret_name(deployment: &str) -> String {
    format!("{}-cert", service_name(deployment))
}

fn port(given: Option<i32>) -> i32 {
    given.filter(|port| *port != 0).unwrap_or(USUAL_PORT)
}

pub(super) fn add(draft: &mut Draft<'_>, bundle: Option<&Bundle>) {
    let (inputs, namespace) = (draft.inputs, draft.namespace.clone());
    let spec = &inputs.csv.spec;
    for (deployment, keys) in &inputs.keys {
        add_service(draft, deployment);
        draft.add(
            Stage::Supplies,
            Care::Own,
            object(("v1", "Secret"), &namespace, &secret_name(deployment), keys.fields()),
        );
        let authorities = STANDARD.encode(keys.authorities());
        let service =
            |given| json!({ "namespace": namespace, "name": service_name(deployment), "port": port(given) });
        let (served_by, mut serving) =
            (Some(ObjectId::new("apps", "Deployment", &namespace, deployment)), Vec::new());
        for webhook in spec.webhookdefinitions.iter().filter(|webhook| webhook.deployment_name == *deployment)
        {
            let mut service = service(webhook.container_port);
            let path = webhook
                .webhook_path
                .clone()
                .or_else(|| (webhook.kind == WebhookKind::ConversionWebhook).then(|| "/".into()));
            boatswain_manifests::json::put(&mut service, &["path"], json!(path));
            let client = json!({ "service": service, "caBundle": authorities });
            if webhook.kind != WebhookKind::ConversionWebhook {
                serving.push(admission(draft, webhook, &client));
                continue;
            }
            for name in &webhook.conversion_crds {
                let brought =
                    bundle.and_then(|it| it.objects.iter().find(|it| it.id.is_crd() && it.id.name == *name));
                let webhook = json!({ "clientConfig": client, "conversionReviewVersions": webhook.admission_review_versions });
                let step = draft.add_definition(
                    name,
                    brought,
                    Some(json!({ "strategy": "Webhook", "webhook": webhook })),
                );
                step.into_iter().for_each(|step| step.served_by.clone_from(&served_by));
            }
        }
        for api in spec.apiservicedefinitions.owned.iter().filter(|api| api.deployment_name == *deployment) {
            let fields = json!({ "spec": {
                "group": api.group, "version": api.version, "service": service(api.container_port),
                "caBundle": authorities, "groupPriorityMinimum": 2000, "versionPriority": 15,
            } });
            serving.push(object(
                ("apiregistration.k8s.io/v1", "APIService"),
                "",
                &format!("{}.{}", api.version, api.group),
                fields,
            ));
        }
        for object in serving {
            draft
                .add_asked(Stage::Serving, Care::Own, object)
                .into_iter()
                .for_each(|it| it.served_by.clone_from(&served_by));
        }
    }
}

/// The Service, and the rights that a server needs to read its certificate and to know its callers.
fn add_service(draft: &mut Draft<'_>, deployment: &str) {
    let (spec, namespace, service) =
        (&draft.inputs.csv.spec, draft.namespace.clone(), service_name(deployment));
    let workload =
        spec.install.spec.deployments.iter().find(|it| it.name == deployment).map(|it| it.spec.value());
    let workload = workload.unwrap_or_default();
    let webhooks = spec.webhookdefinitions.iter().filter(|it| it.deployment_name == deployment);
    let apis = spec.apiservicedefinitions.owned.iter().filter(|it| it.deployment_name == deployment);
    let mut targets = BTreeMap::from_iter(apis.map(|api| (port(api.container_port), None)));
    targets.extend(webhooks.map(|webhook| (port(webhook.container_port), webhook.target_port.as_ref())));
    let ports = targets.into_iter().map(|(port, target)| {
        json!({ "name": port.to_string(), "port": port, "targetPort": target.map_or(json!(port), |target| json!(target)) })
    });
    let fields = json!({ "spec": { "selector": workload.pointer("/selector/matchLabels"), "ports": Vec::from_iter(ports) } });
    let step = draft.add(Stage::Supplies, Care::Own, object(("v1", "Service"), &namespace, &service, fields));
    step.into_iter()
        .for_each(|it| it.served_by = Some(ObjectId::new("apps", "Deployment", &namespace, deployment)));

    let account = Some(workload.text("/template/spec/serviceAccountName")).filter(|name| !name.is_empty());
    let (account, secret) = (account.unwrap_or("default").to_owned(), secret_name(deployment));
    let rule =
        json!({ "apiGroups": [""], "resources": ["secrets"], "resourceNames": [secret], "verbs": ["get"] });
    for (stage, object) in access::grant(&namespace, &secret, &[rule], (&namespace, [&account])) {
        draft.add(stage, Care::Own, object);
    }
    // The same operator may run in several namespaces.
    let hash = digest(&[&namespace], 6);
    for (place, name, role) in [
        ("", "system:auth-delegator", ("ClusterRole", "system:auth-delegator")),
        ("kube-system", "auth-reader", ("Role", "extension-apiserver-authentication-reader")),
    ] {
        let binding =
            access::binding(place, &format!("{service}-{name}-{hash}"), role, (&namespace, [&account]));
        draft.add(Stage::Bindings, Care::Own, binding);
    }
}

fn admission(draft: &Draft<'_>, definition: &WebhookDefinition, client: &Value) -> Value {
    let namespaces = match &draft.inputs.targets {
        Targets::All => Value::Null,
        Targets::Only(names) => {
            json!({ "matchExpressions": [{ "key": "kubernetes.io/metadata.name", "operator": "In", "values": names }] })
        }
    };
    let is_mutating = definition.kind == WebhookKind::MutatingAdmissionWebhook;
    let name = definition.generate_name.trim_end_matches('-');
    let webhook = json!({
        "name": name, "clientConfig": client, "rules": definition.rules, "sideEffects": definition.side_effects,
        "admissionReviewVersions": definition.admission_review_versions, "namespaceSelector": namespaces,
        "failurePolicy": definition.failure_policy, "matchPolicy": definition.match_policy,
        "objectSelector": definition.object_selector, "timeoutSeconds": definition.timeout_seconds,
        "reinvocationPolicy": definition.reinvocation_policy.as_ref().filter(|_| is_mutating),
    });
    let labels = json!({ "olm.webhook-description-generate-name": short(name) });
    let kind = if is_mutating { "MutatingWebhookConfiguration" } else { "ValidatingWebhookConfiguration" };
    // Each version writes the same configuration, so an upgrade leaves no gap and no double.
    let name = format!("{}-{}", as_name(name), digest(&[&draft.namespace, &draft.package], 5));
    object(
        ("admissionregistration.k8s.io/v1", kind),
        "",
        &name,
        json!({ "metadata": { "labels": labels }, "webhooks": [webhook] }),
    )
}
