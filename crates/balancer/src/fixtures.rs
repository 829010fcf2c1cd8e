//! Objects for tests, from JSON.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::{
    config::{Config, Entry, Id, settle},
    kinds::{Node, Service},
};

pub(crate) fn entry(kind: &'static str, name: &str, spec: Value) -> (Id, Result<Entry, String>) {
    let object = serde_json::from_value(
        json!({ "metadata": { "name": name, "labels": { "pool": name } }, "spec": spec }),
    )
    .unwrap();
    ((kind, name.to_owned()), Entry::read(kind, &object, &|name| Err(format!("no {name}"))))
}

pub(crate) fn pool(name: &str, range: &str) -> (Id, Result<Entry, String>) {
    entry("IPAddressPool", name, json!({ "addresses": Vec::from_iter(range.split(',')) }))
}

pub(crate) fn config(objects: Vec<(Id, Result<Entry, String>)>) -> Config {
    let (config, faults) = settle(&Config::default(), objects);
    assert_eq!(faults, [].into());
    config
}

/// A balanced Service in the namespace `a`. `requests` lack their prefix.
pub(crate) fn service(
    name: &str,
    requests: &[(&str, &str)],
    mut spec: Value,
    addresses: &[&str],
) -> Arc<Service> {
    let annotations = serde_json::Map::from_iter(
        requests.iter().map(|(key, value)| (format!("metallb.io/{key}"), json!(value))),
    );
    spec["type"] = "LoadBalancer".into();
    let metadata = json!({ "name": name, "namespace": "a", "uid": name, "resourceVersion": "1", "annotations": annotations, "labels": { "app": name } });
    let ingress = Vec::from_iter(addresses.iter().map(|ip| json!({ "ip": ip })));
    Arc::new(serde_json::from_value(json!({ "metadata": metadata, "spec": spec, "status": { "loadBalancer": { "ingress": ingress } } })).unwrap())
}

pub(crate) fn node(name: &str, labels: Value) -> Arc<Node> {
    Arc::new(serde_json::from_value(json!({ "metadata": { "name": name, "labels": labels } })).unwrap())
}
