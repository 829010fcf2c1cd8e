//! Reads lists and watches in which one object may be malformed.
//!
//! An object is first taken as text. Every kind then shares one watcher, and is parsed by the code that the
//! client's other requests use, which keeps the program, and so the process, small.

use std::borrow::Cow;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{
    Resource,
    core::{ApiResource, DynamicResourceScope},
};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error},
};
use serde_json::value::RawValue;

/// An object that does not parse as its kind.
#[derive(Clone, Debug)]
pub struct Malformed {
    /// The part that did parse.
    pub metadata: ObjectMeta,
    /// What is wrong with the rest.
    pub error: String,
}

/// An object of a kind, or what is known of one that does not parse.
#[derive(Clone, Debug)]
pub struct Guarded<K>(pub Result<K, Malformed>);

impl<K: DeserializeOwned> Guarded<K> {
    /// From an object's JSON.
    pub fn parse(text: &str) -> Self {
        Self(serde_json::from_str(text).map_err(|error| malformed(text, &error)))
    }
}

impl<'de, K: DeserializeOwned> Deserialize<'de> for Guarded<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::<RawValue>::deserialize(deserializer).map(|text| Self::parse(text.get()))
    }
}

impl<K: Resource> Resource for Guarded<K> {
    type DynamicType = K::DynamicType;
    type Scope = K::Scope;

    fn kind(kind: &Self::DynamicType) -> Cow<'_, str> {
        K::kind(kind)
    }

    fn group(kind: &Self::DynamicType) -> Cow<'_, str> {
        K::group(kind)
    }

    fn version(kind: &Self::DynamicType) -> Cow<'_, str> {
        K::version(kind)
    }

    fn plural(kind: &Self::DynamicType) -> Cow<'_, str> {
        K::plural(kind)
    }

    fn meta(&self) -> &ObjectMeta {
        self.0.as_ref().map_or_else(|malformed| &malformed.metadata, K::meta)
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.0.as_mut().map_or_else(|malformed| &mut malformed.metadata, K::meta_mut)
    }
}

/// An object of any kind, of whose metadata only the name, namespace and version have been read.
#[derive(Clone, Debug)]
pub(crate) struct Unparsed {
    metadata: ObjectMeta,
    text: Box<RawValue>,
}

impl Unparsed {
    pub(crate) fn parse<K: DeserializeOwned>(&self) -> Guarded<K> {
        Guarded::parse(self.text.get())
    }
}

#[derive(Deserialize)]
struct Head<M> {
    metadata: M,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Identity {
    name: Option<String>,
    namespace: Option<String>,
    resource_version: Option<String>,
}

impl<'de> Deserialize<'de> for Unparsed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Box::<RawValue>::deserialize(deserializer)?;
        let Head { metadata: Identity { name, namespace, resource_version } } =
            serde_json::from_str(text.get()).map_err(D::Error::custom)?;
        Ok(Self { metadata: ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() }, text })
    }
}

impl Resource for Unparsed {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(kind: &ApiResource) -> Cow<'_, str> {
        kind.kind.as_str().into()
    }

    fn group(kind: &ApiResource) -> Cow<'_, str> {
        kind.group.as_str().into()
    }

    fn version(kind: &ApiResource) -> Cow<'_, str> {
        kind.version.as_str().into()
    }

    fn plural(kind: &ApiResource) -> Cow<'_, str> {
        kind.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

fn malformed(text: &str, error: &serde_json::Error) -> Malformed {
    let metadata = serde_json::from_str::<Head<ObjectMeta>>(text).map(|head| head.metadata);
    // The place is in the server's text, which no user sees, and it moves with each write.
    let place = format!(" at line {} column {}", error.line(), error.column());
    let error = error.to_string().trim_end_matches(&place).to_owned();
    Malformed { metadata: metadata.unwrap_or_default(), error }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Node;
    use kube::{ResourceExt, api::ObjectList};

    use super::*;

    #[test]
    fn a_malformed_item_keeps_its_metadata_and_spoils_no_other() {
        let text = r#"{"metadata": {}, "items": [
            {"metadata": {"name": "bad", "uid": "u"}, "spec": {"taints": 7}},
            {"metadata": {"name": "good"}}
        ]}"#;
        let list: ObjectList<Guarded<Node>> = serde_json::from_str(text).unwrap();
        let [Guarded(Err(bad)), Guarded(Ok(good))] = &list.items[..] else { panic!("{list:?}") };
        assert_eq!((bad.metadata.uid.as_deref(), good.name_any().as_str()), (Some("u"), "good"));
        assert_eq!(bad.error, "invalid type: integer `7`, expected a sequence");
    }
}
