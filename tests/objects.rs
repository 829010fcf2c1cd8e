//! Manifests that scenarios of any area make up.

use serde_json::{Value, json};

/// Lays `changes` over `base`, as a merge patch does.
pub fn merged(mut base: Value, changes: Value) -> Value {
    let (Some(fields), Value::Object(changes)) = (base.as_object_mut(), changes.clone()) else {
        return changes;
    };
    for (key, change) in changes {
        let field = fields.entry(key).or_insert(Value::Null);
        *field = merged(field.take(), change);
    }
    base
}

/// A namespaced kind of version `v1` that takes any fields.
pub fn crd(group: &str, kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true });
    let version =
        json!({ "name": "v1", "served": true, "storage": true, "schema": { "openAPIV3Schema": schema } });
    let names = json!({ "kind": kind, "plural": plural });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": { "name": format!("{plural}.{group}") },
        "spec": { "group": group, "scope": "Namespaced", "names": names, "versions": [version] },
    })
}
