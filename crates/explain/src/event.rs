//! One event, from a listing or from the API.

use std::borrow::Cow;

use boatswain_api::{ObjectRef, text::one_line};
use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};

use crate::kinds::{Kind, spelled};

const TEXT_LIMIT: usize = 4096;

/// Its text is safe to print. What a listing does not show is empty, and null in JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Event {
    #[serde(rename = "type", serialize_with = "or_null")]
    pub(crate) severity: Cow<'static, str>,
    pub(crate) reason: String,
    #[serde(serialize_with = "or_null")]
    pub(crate) kind: Cow<'static, str>,
    #[serde(serialize_with = "or_null")]
    pub(crate) name: String,
    #[serde(serialize_with = "or_null")]
    pub(crate) namespace: String,
    pub(crate) message: String,
    pub(crate) count: u64,
    pub(crate) age_seconds: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) first_age_seconds: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) time: Option<Timestamp>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) source: String,
    /// Its object's.
    #[serde(skip)]
    pub(crate) uid: String,
}

fn or_null<S: Serializer>(text: &impl AsRef<str>, serializer: S) -> Result<S::Ok, S::Error> {
    Some(text.as_ref()).filter(|text| !text.is_empty()).serialize(serializer)
}

/// Text that is safe to print. Nearly all is so already, and a million events pass through here.
pub(crate) fn printable(text: impl Into<String>) -> String {
    let text = text.into();
    let is_plain = text.bytes().fold(true, |is_plain, byte| is_plain & (b' '..=b'~').contains(&byte));
    if is_plain && text.len() <= TEXT_LIMIT { text } else { one_line(&text, TEXT_LIMIT) }
}

pub(crate) fn severity(word: &str) -> Option<&'static str> {
    ["Normal", "Warning", "Error", "Info", "Critical"]
        .into_iter()
        .find(|known| known.eq_ignore_ascii_case(word))
}

/// The fields of both `v1` and `events.k8s.io`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    metadata: Option<Metadata>,
    #[serde(alias = "regarding")]
    involved_object: Involved,
    #[serde(rename = "type")]
    severity: Option<String>,
    reason: Option<String>,
    #[serde(alias = "note")]
    message: Option<String>,
    #[serde(alias = "deprecatedCount")]
    count: Option<u64>,
    #[serde(alias = "deprecatedFirstTimestamp")]
    first_timestamp: Option<Timestamp>,
    #[serde(alias = "deprecatedLastTimestamp")]
    last_timestamp: Option<Timestamp>,
    event_time: Option<Timestamp>,
    series: Option<Series>,
    #[serde(alias = "deprecatedSource")]
    source: Option<Source>,
    #[serde(alias = "reportingController")]
    reporting_component: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    creation_timestamp: Option<Timestamp>,
    namespace: Option<String>,
}

#[derive(Deserialize)]
struct Involved {
    kind: Option<String>,
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Series {
    count: Option<u64>,
    last_observed_time: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
struct Source {
    component: Option<String>,
    host: Option<String>,
}

impl Event {
    /// Its ages are counted back from `now`.
    pub(crate) fn of_json(json: &str, now: Timestamp) -> Option<Self> {
        let stored: Stored = serde_json::from_str(json).ok()?;
        let (metadata, series) = (stored.metadata.unwrap_or_default(), stored.series.unwrap_or_default());
        let first = stored.first_timestamp.or(stored.event_time).or(metadata.creation_timestamp);
        let time = series.last_observed_time.or(stored.last_timestamp).or(first);
        let text = |text: Option<String>| printable(text.unwrap_or_default());
        let (Source { component, host }, object) =
            (stored.source.unwrap_or_default(), stored.involved_object);
        let mut source = component.or(stored.reporting_component).unwrap_or_default();
        host.iter().for_each(|host| source.extend([", ", host]));
        let (word, kind) = (text(stored.severity), text(object.kind));
        Some(Self {
            severity: severity(&word).map_or(word.into(), Cow::Borrowed),
            reason: text(stored.reason),
            kind: spelled(&kind),
            name: text(object.name),
            namespace: text(object.namespace.or(metadata.namespace)),
            message: text(stored.message),
            count: series.count.or(stored.count).unwrap_or(1).max(1),
            age_seconds: time.map(|time| age(time, now)),
            first_age_seconds: first.filter(|first| Some(*first) != time).map(|first| age(first, now)),
            time,
            source: printable(source),
            uid: object.uid.unwrap_or_default(),
        })
    }

    pub(crate) fn is_warning(&self) -> bool {
        matches!(&*self.severity, "Warning" | "Error" | "Critical")
    }

    /// The events of an object that has no namespace are filed under `default`.
    pub(crate) fn object_namespace(&self) -> &str {
        let is_global =
            self.namespace == "default" && Kind::named(&self.kind).is_some_and(|it| !it.is_namespaced);
        if is_global { "" } else { &self.namespace }
    }

    pub(crate) fn object(&self) -> ObjectRef {
        let namespace = Some(self.object_namespace()).filter(|namespace| !namespace.is_empty());
        ObjectRef { namespace: namespace.map(str::to_owned), ..ObjectRef::cluster(&self.kind, &self.name) }
    }

    /// A cloud's controller has deleted its Node. Old ones put the whole sentence into the reason.
    pub(crate) fn is_node_deletion(&self) -> bool {
        self.kind == "Node" && (self.reason == "DeletingNode" || self.reason.starts_with("Deleting "))
    }

    /// As evidence for a cause.
    pub(crate) fn quoted(&self) -> String {
        let times = if self.count > 1 { format!(" ({} times)", self.count) } else { String::new() };
        format!("Event {}{times}: {}", self.reason, self.message)
    }
}

pub(crate) fn age(time: Timestamp, now: Timestamp) -> i64 {
    now.as_second() - time.as_second()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn both_apis_give_the_same_event() {
        let (now, object) = ("2030-01-01T00:10:00Z".parse().unwrap(), json!({ "kind": "Node", "name": "a" }));
        let (first, last) = ("2030-01-01T00:00:00Z", "2030-01-01T00:09:00Z");
        let old = json!({ "involvedObject": object, "type": "Warning", "reason": "R", "message": "a\nb\u{1b}", "count": 3,
            "firstTimestamp": first, "lastTimestamp": last, "source": { "component": "c" }, "metadata": { "namespace": "default" } });
        let new = json!({ "regarding": object, "type": "Warning", "reason": "R", "note": "a\nb", "eventTime": first,
            "series": { "count": 3, "lastObservedTime": last }, "deprecatedLastTimestamp": null, "reportingController": "c", "metadata": { "namespace": "default" } });
        let [old, new] = [old, new].map(|event| Event::of_json(&event.to_string(), now).unwrap());
        assert_eq!((old.age_seconds, old.first_age_seconds, old.count), (Some(60), Some(600), 3));
        assert_eq!((old.object().to_string().as_str(), old.message.as_str()), ("Node/a", "a b"));
        assert_eq!(old, new);
    }
}
