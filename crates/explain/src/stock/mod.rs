//! Links from objects as Kubernetes' and OpenShift's own controllers leave them.

mod containers;
mod control_plane;
mod deletions;
mod machines;
mod nodes;
mod olm;
mod openshift;
mod pods;
mod scheduling;
mod services;
mod storage;
mod strangers;
mod windows;
mod workloads;

use boatswain_api::{ObjectRef, Reason};
use boatswain_manifests::json::Lookup;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelectorRequirement;
use kube::core::{Expression, Selector};
use serde::Deserialize;
use serde_json::Value;

pub(crate) use self::openshift::is_rebooting;
use crate::{causes::Link, index::Index};

pub(crate) fn links(index: &Index<'_>) -> Vec<Link> {
    let rules = [
        control_plane::links,
        nodes::links,
        machines::links,
        windows::links,
        openshift::links,
        olm::links,
        workloads::links,
        services::links,
        storage::links,
        pods::links,
        deletions::links,
        strangers::links,
    ];
    rules.into_iter().flat_map(|rule| rule(index)).collect()
}

/// A command for `object`. Its names come from anywhere, and people paste it into a shell.
fn kubectl(verb: &str, object: &ObjectRef) -> String {
    let place =
        object.namespace.as_deref().map(|namespace| format!("-n {} ", word(namespace))).unwrap_or_default();
    format!("kubectl {place}{verb} {}/{}", word(&object.kind.to_lowercase()), word(&object.name))
}

/// `name` as one word of a command.
pub(crate) fn word(name: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.:".contains(c);
    name.trim_start_matches('-').replace(|c| !is_plain(c), "_")
}

/// The remedy where no better one is known.
fn look_at(object: &ObjectRef) -> String {
    format!("See `{}`.", kubectl("describe", object))
}

/// `text`, ending in one full stop.
fn sentence(text: impl AsRef<str>) -> String {
    format!("{}.", text.as_ref().trim_end_matches(['.', ':', ' ', '\n']))
}

/// The condition `kind`, if it has this status.
fn condition<'a>(object: &'a Value, kind: &str, status: &str) -> Option<&'a Value> {
    object.condition(kind).filter(|condition| condition.text("/status") == status)
}

/// What a condition or a state has to say.
fn told(condition: &Value) -> &str {
    let texts = [condition.text("/message"), condition.text("/reason")];
    texts.into_iter().find(|text| !text.is_empty()).unwrap_or("no cause is given")
}

fn is_deleted(object: &Value) -> bool {
    object.has("/metadata/deletionTimestamp")
}

/// `subject` needs `missing`, which does not exist.
fn lacking(subject: &ObjectRef, missing: ObjectRef) -> Link {
    let (place, name) = (word(missing.namespace.as_deref().unwrap_or_default()), word(&missing.name));
    let remedy = match missing.kind.as_str() {
        "Secret" => format!(
            "Create it, as with `kubectl -n {place} create secret generic {name} --from-file=FILE`, or name another."
        ),
        "ConfigMap" => format!(
            "Create it, as with `kubectl -n {place} create configmap {name} --from-file=FILE`, or name another."
        ),
        "ServiceAccount" => {
            format!("Run `kubectl -n {place} create serviceaccount {name}`, or name another.")
        }
        "StorageClass" => {
            "Create it, or make the claim anew with one that `kubectl get storageclass` lists.".to_owned()
        }
        _ => format!("Create it, or correct what names it: `{}`.", kubectl("edit", subject)),
    };
    Link::new(subject, Reason::ObjectMissing, format!("{missing} does not exist."), remedy).blaming(missing)
}

/// The selector of a map of `labels` and a list of `expressions`. What is not understood, such as `Gt`, is left out.
fn selector<'a>(labels: impl IntoIterator<Item = (&'a str, &'a str)>, expressions: &[Value]) -> Selector {
    let equal = labels.into_iter().map(|(key, value)| Expression::Equal(key.to_owned(), value.to_owned()));
    let terms = expressions.iter().filter_map(|term| LabelSelectorRequirement::deserialize(term).ok());
    equal.chain(terms.filter_map(|term| Expression::try_from(term).ok())).collect()
}

/// The entries of a map of strings.
fn pairs<'a>(object: &'a Value, pointer: &str) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
    let entries = object.pointer(pointer).and_then(Value::as_object).into_iter().flatten();
    entries.filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_never_becomes_shell() {
        let object = ObjectRef::namespaced("Pod", "--server=x", "a`;rm $(b)");
        assert_eq!(kubectl("logs", &object), "kubectl -n server_x logs pod/a__rm___b_");
    }
}
