//! An operator's Deployments, with its Subscription's changes and its certificates.

use boatswain_api::{machines::Json, operators::SubscriptionConfig};
use boatswain_manifests::json::{self, Lookup};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{Care, Draft, Stage, object, secret_name};
use crate::naming::digest;

/// Each volume's name, its folder, and its files' stem: where the usual libraries look.
const MOUNTS: [(&str, &str, &str); 2] = [
    ("apiservice-cert", "/apiserver.local.config/certificates", "apiserver"),
    ("webhook-cert", "/tmp/k8s-webhook-server/serving-certs", "tls"),
];

pub(super) fn add(draft: &mut Draft<'_>) {
    let inputs = draft.inputs;
    for deployment in &inputs.csv.spec.install.spec.deployments {
        let mut spec = deployment.spec.value();
        json::put(&mut spec, &["revisionHistoryLimit"], 1.into());
        let mut annotations = inputs.config.annotations.clone();
        annotations.extend(inputs.csv.annotations().clone());
        annotations
            .extend(inputs.keys.get(&deployment.name).map(|keys| ("olmcahash".to_owned(), keys.hash())));
        // A key without a value is how many bundles were saved.
        ["/template", "/template/metadata"].iter().for_each(|at| drop_nulls(spec.pointer_mut(at)));
        for (key, value) in annotations {
            if key.starts_with("olm") || spec.get("template").and_then(|it| it.annotation(&key)).is_none() {
                json::put(&mut spec, &["template", "metadata", "annotations", &key], value.into());
            }
        }
        if let Some(pod) = spec.pointer_mut("/template/spec") {
            configure(pod, &inputs.config);
            each_container(pod, |it| {
                merge(it, "env", "/name", json!({ "name": "OPERATOR_CONDITION_NAME", "value": draft.name }))
            });
            if inputs.keys.contains_key(&deployment.name) {
                mount(pod, &secret_name(&deployment.name));
            }
        }
        let mut labels = deployment.label.clone();
        labels.insert("olm.deployment-spec-hash".to_owned(), digest(&[&spec.to_string()], 32));
        let fields = json!({ "metadata": { "labels": labels, "annotations": inputs.config.annotations }, "spec": spec });
        draft.add_asked(
            Stage::Workloads,
            Care::Own,
            object(("apps/v1", "Deployment"), &draft.namespace, &deployment.name, fields),
        );
    }
}

fn drop_nulls(object: Option<&mut Value>) {
    object
        .and_then(Value::as_object_mut)
        .into_iter()
        .for_each(|fields| fields.retain(|_, field| !field.is_null()));
}

fn each_container(pod: &mut Value, change: impl Fn(&mut Value)) {
    pod.get_mut("containers").and_then(Value::as_array_mut).into_iter().flatten().for_each(change);
}

fn retain(object: &mut Value, list: &str, is_kept: impl Fn(&Value) -> bool) {
    if let Some(items) = object.get_mut(list).and_then(Value::as_array_mut) {
        items.retain(is_kept);
    }
}

/// Puts `item` in the place of those in the list that have the same value at `key`, or else at its end.
fn merge(object: &mut Value, list: &str, key: &str, item: Value) {
    let mut items = object.items(&format!("/{list}")).to_vec();
    let place = items.iter().position(|held| held.pointer(key) == item.pointer(key));
    items.retain(|held| held.pointer(key) != item.pointer(key));
    items.insert(place.unwrap_or(items.len()), item);
    json::put(object, &[list], items.into());
}

fn configure(pod: &mut Value, config: &SubscriptionConfig) {
    let merge_all = |object: &mut Value, list, key, items: &[Json]| {
        items.iter().for_each(|it| merge(object, list, key, it.value()))
    };
    each_container(pod, |container| {
        merge_all(container, "env", "/name", &config.env);
        merge_all(container, "envFrom", "", &config.env_from);
        // One volume may be mounted twice, so the Subscription's mounts displace the bundle's and not each other.
        let is_displaced =
            |mount: &Value| config.volume_mounts.iter().any(|it| it.value().get("name") == mount.get("name"));
        retain(container, "volumeMounts", |it| !is_displaced(it));
        merge_all(container, "volumeMounts", "/mountPath", &config.volume_mounts);
        config.resources.iter().for_each(|resources| json::put(container, &["resources"], resources.value()));
    });
    merge_all(pod, "volumes", "/name", &config.volumes);
    merge_all(pod, "tolerations", "", &config.tolerations);
    config.node_selector.iter().for_each(|selector| json::put(pod, &["nodeSelector"], json!(selector)));
    let Some(Value::Object(parts)) = config.affinity.as_ref().map(Json::value) else { return };
    let mut affinity = pod
        .get("affinity")
        .and_then(Value::as_object)
        .filter(|_| !parts.is_empty())
        .cloned()
        .unwrap_or_default();
    affinity.extend(parts);
    affinity.retain(|_, part| *part != json!({}));
    json::put(pod, &["affinity"], if affinity.is_empty() { Value::Null } else { affinity.into() });
}

fn mount(pod: &mut Value, secret: &str) {
    for (name, folder, stem) in MOUNTS {
        let items = ["crt", "key"]
            .map(|suffix| json!({ "key": format!("tls.{suffix}"), "path": format!("{stem}.{suffix}") }));
        merge(
            pod,
            "volumes",
            "/name",
            json!({ "name": name, "secret": { "secretName": secret, "items": items } }),
        );
        each_container(pod, |container| {
            let is_displaced = |mount: &Value| mount.text("/mountPath").trim_end_matches('/') == folder;
            retain(container, "volumeMounts", |it| !is_displaced(it));
            merge(container, "volumeMounts", "/mountPath", json!({ "name": name, "mountPath": folder }));
        });
    }
    // A pod waits for every Secret that it names, and nothing would make the one of a displaced mount.
    let containers = pod.items("/containers").iter().chain(pod.items("/initContainers"));
    let mounted: Vec<Value> = containers
        .flat_map(|it| it.items("/volumeMounts"))
        .filter_map(|it| it.get("name").cloned())
        .collect();
    let is_needed = |volume: &Value| {
        !volume.has("/secret") || volume.get("name").is_some_and(|name| mounted.contains(name))
    };
    retain(pod, "volumes", is_needed);
}
