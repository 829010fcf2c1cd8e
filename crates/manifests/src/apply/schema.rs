//! Finds what the API server answers with a 500 that no retry cures: an unknown field, a value of the wrong
//! type, and two items of a list with one key. The schemas are the server's own, or those of CRDs yet to be applied.

use std::collections::{BTreeMap, HashMap, HashSet};

use base64::{
    Engine, alphabet,
    engine::{GeneralPurpose, general_purpose::PAD},
};
use boatswain_runtime::ApiError;
use serde::Deserialize;
use serde_json::Value;

use super::{Flaw, Kinds, kinds::root};
use crate::{Manifest, document::UNKNOWN_FIELD, json::Lookup};

const OBJECT_META: &str = "io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta";
const QUANTITY: &str = "io.k8s.apimachinery.pkg.api.resource.Quantity";
const SUFFIXES: [&str; 16] =
    ["", "n", "u", "m", "k", "M", "G", "T", "P", "E", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/// As lenient as Go's.
const BASE64: GeneralPurpose =
    GeneralPurpose::new(&alphabet::STANDARD, PAD.with_decode_allow_trailing_bits(true));

/// As much of an OpenAPI schema as an apply goes by.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Schema {
    #[serde(rename = "$ref")]
    reference: Option<String>,
    all_of: Vec<Schema>,
    #[serde(rename = "type")]
    kind: String,
    format: String,
    default: Option<Value>,
    properties: BTreeMap<String, Schema>,
    additional_properties: Option<Others>,
    items: Option<Box<Schema>>,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    is_open: bool,
    #[serde(rename = "x-kubernetes-embedded-resource")]
    is_resource: bool,
    #[serde(rename = "x-kubernetes-list-type")]
    list_type: String,
    #[serde(rename = "x-kubernetes-list-map-keys")]
    list_keys: Vec<String>,
    #[serde(rename = "x-kubernetes-group-version-kind")]
    kinds: Vec<Value>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
enum Others {
    Allowed(bool),
    Like(Box<Schema>),
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Specification {
    components: Components,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Components {
    schemas: HashMap<String, Schema>,
}

/// Schemas by API version. They take some MiB, so keep them no longer than a check lasts.
pub struct Schemas {
    kinds: Kinds,
    served: HashMap<String, Components>,
    /// By API version and kind, with whether the kind is namespaced.
    defined: HashMap<(String, String), (Schema, bool)>,
}

impl Schemas {
    /// Asks nothing yet.
    pub fn new(kinds: Kinds) -> Self {
        Self { kinds, served: HashMap::new(), defined: HashMap::new() }
    }

    /// Has objects of this CRD checked against it, and not against what is served now.
    pub fn define(&mut self, crd: &Value) {
        for version in crd.items("/spec/versions") {
            let schema = version
                .pointer("/schema/openAPIV3Schema")
                .and_then(|schema| Schema::deserialize(schema).ok());
            let api_version = format!("{}/{}", crd.text("/spec/group"), version.text("/name"));
            let key = (api_version, crd.text("/spec/names/kind").to_owned());
            self.defined.insert(key, (schema.unwrap_or_default(), crd.text("/spec/scope") == "Namespaced"));
        }
    }

    /// The manifest's flaws. One of a kind that nobody knows has none.
    pub async fn check(&mut self, manifest: &Manifest) -> Result<Vec<Flaw>, ApiError> {
        let key = (manifest.api_version.clone(), manifest.id.kind.clone());
        // The schema of any object's metadata is in every document, and this one is small.
        let document = if self.defined.contains_key(&key) { "coordination.k8s.io/v1" } else { &key.0 };
        let is_namespaced = match self.defined.get(&key) {
            Some((_, is_namespaced)) => *is_namespaced,
            None => match self.kinds.find(&key.0, &key.1).await? {
                Some(kind) => kind.is_namespaced,
                None => return Ok(Vec::new()),
            },
        };
        if !self.served.contains_key(document) {
            let found = self.kinds.get_as::<Specification>(&format!("/openapi/v3{}", root(document))).await?;
            self.served.insert(document.to_owned(), found.unwrap_or_default().components);
        }
        let Some(Components { schemas }) = self.served.get(document) else { return Ok(Vec::new()) };
        let is_its = |kind: &Value| kind.text("/kind") == key.1 && kind.text("/group") == manifest.id.group;
        let schema = self.defined.get(&key).map(|(schema, _)| schema);
        let schema = schema.or_else(|| schemas.values().find(|schema| schema.kinds.iter().any(is_its)));
        let mut check = Check { schemas, flaws: Vec::new() };
        if is_namespaced && manifest.id.namespace.is_empty() {
            check.flaws.push(Flaw::new("metadata.namespace", "missing; add it"));
        }
        schema.into_iter().for_each(|schema| check.resource(schema, &manifest.value()));
        Ok(check.flaws)
    }
}

struct Check<'a> {
    schemas: &'a HashMap<String, Schema>,
    flaws: Vec<Flaw>,
}

impl<'a> Check<'a> {
    fn resource(&mut self, schema: &'a Schema, object: &Value) {
        let mut rest = object.clone();
        let [metadata, ..] =
            ["metadata", "apiVersion", "kind", "status"].map(|key| crate::json::take(&mut rest, "", key));
        if let Some((schema, metadata)) = self.schemas.get(OBJECT_META).zip(metadata) {
            self.value(schema, &metadata, "metadata");
        }
        self.value(schema, &rest, "");
    }

    fn resolve(&self, schema: &'a Schema) -> &'a Schema {
        let reference = schema.reference.as_ref().or_else(|| schema.all_of.first()?.reference.as_ref());
        reference.and_then(|reference| self.schemas.get(reference.rsplit('/').next()?)).unwrap_or(schema)
    }

    fn value(&mut self, declared: &'a Schema, value: &Value, path: &str) {
        let schema = self.resolve(declared);
        let is_quantity = self.schemas.get(QUANTITY).is_some_and(|quantity| std::ptr::eq(quantity, schema));
        let expected = match (schema.kind.as_str(), value) {
            (_, Value::String(text)) if is_quantity && !is_amount(text.trim()) => {
                "not a quantity, such as 100m or 2Gi; change it"
            }
            (_, Value::String(text))
                if schema.format == "byte" && BASE64.decode(text.replace(['\r', '\n'], "")).is_err() =>
            {
                "not base64; encode it"
            }
            ("", _) | (_, Value::Null) | ("boolean", Value::Bool(_)) | ("number", Value::Number(_)) => return,
            ("string", Value::String(_)) => return,
            ("string", Value::Number(_)) if schema.format == "int-or-string" => return,
            ("integer", Value::Number(number))
                if number.as_f64().is_some_and(|number| number.fract() == 0.0) =>
            {
                return;
            }
            ("object", Value::Object(fields)) => {
                return fields.iter().for_each(|(name, field)| self.field(schema, name, field, path));
            }
            ("array", Value::Array(items)) => return self.list(schema, items, path),
            ("string", Value::Bool(_) | Value::Number(_)) => "a string belongs here; put quotes around it",
            ("string", _) => "a string belongs here; change it",
            ("integer", _) => "a whole number belongs here, without quotes; change it",
            ("number", _) => "a number belongs here, without quotes; change it",
            ("boolean", _) => "true or false belongs here, without quotes; change it",
            ("array", _) => "a list belongs here; change it",
            _ => "an object belongs here; change it",
        };
        self.flaws.push(Flaw::new(path, expected));
    }

    fn field(&mut self, object: &'a Schema, name: &str, value: &Value, path: &str) {
        let path = if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
        match (object.properties.get(name), &object.additional_properties) {
            (Some(schema), _) => self.value(schema, value, &path),
            (None, Some(Others::Like(schema))) => self.value(schema, value, &path),
            (None, Some(Others::Allowed(true))) => {}
            (None, _) if object.is_open || object.is_resource || object.properties.is_empty() => {}
            (None, _) => {
                let flaw = Flaw::new(&path, UNKNOWN_FIELD);
                self.flaws.push(Flaw { is_unknown_field: true, ..flaw });
            }
        }
    }

    fn list(&mut self, list: &'a Schema, items: &[Value], path: &str) {
        let Some(schema) = list.items.as_deref().map(|schema| self.resolve(schema)) else { return };
        let mut seen = HashSet::new();
        for (position, item) in items.iter().enumerate() {
            let path = format!("{path}[{position}]");
            self.value(schema, item, &path);
            let key_of =
                |name: &String| item.get(name).or_else(|| schema.properties.get(name)?.default.as_ref());
            let (key, problem) = match list.list_type.as_str() {
                "map" => (
                    serde_json::json!(list.list_keys.iter().map(key_of).collect::<Vec<_>>()).to_string(),
                    format!("has the same {} as an earlier item; remove one", list.list_keys.join(" and ")),
                ),
                "set" => (item.to_string(), "appears twice; remove one".to_owned()),
                _ => continue,
            };
            if !seen.insert(key) {
                self.flaws.push(Flaw::new(&path, &problem));
            }
        }
    }
}

fn is_amount(text: &str) -> bool {
    let number = text.strip_prefix(['+', '-']).unwrap_or(text);
    let suffix = number.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let is_exponent = suffix.strip_prefix(['e', 'E']).is_some_and(|exponent| exponent.parse::<i32>().is_ok());
    !text.is_empty() && number.matches('.').count() <= 1 && (is_exponent || SUFFIXES.contains(&suffix))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn flaws(object: Value) -> Vec<String> {
        let port = json!({ "type": "object", "properties": {
            "port": { "type": "integer" }, "protocol": { "type": "string", "default": "TCP" },
        } });
        let schema = json!({ "type": "object", "properties": {
            "ports": {
                "type": "array", "items": { "allOf": [{ "$ref": "#/components/schemas/Port" }] },
                "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["port", "protocol"],
            },
            "data": { "type": "object", "additionalProperties": { "type": "string" } },
            "free": { "type": "object", "x-kubernetes-preserve-unknown-fields": true },
        } });
        let (schema, schemas) = (
            Schema::deserialize(schema).unwrap(),
            [("Port".into(), Schema::deserialize(port).unwrap())].into(),
        );
        let mut check = Check { schemas: &schemas, flaws: Vec::new() };
        check.resource(&schema, &object);
        check.flaws.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn one_port_may_be_listed_for_two_protocols_but_not_twice_for_one() {
        let ports =
            json!([{ "port": 53 }, { "port": 53, "protocol": "UDP" }, { "port": 53, "protocol": "TCP" }]);
        assert_eq!(
            flaws(json!({ "kind": "K", "ports": ports, "free": { "a": [1] } })),
            ["field ports[2]: has the same port and protocol as an earlier item; remove one"]
        );
    }

    #[test]
    fn a_flaw_names_its_field_and_not_its_value() {
        assert_eq!(
            flaws(json!({ "data": { "pin": 1234 }, "ports": [{ "port": "hunter2" }], "prots": [] })),
            [
                "field data.pin: a string belongs here; put quotes around it",
                "field ports[0].port: a whole number belongs here, without quotes; change it",
                "field prots: unknown field; check its spelling and indentation, or remove it",
            ]
        );
    }
}
