//! The labels, taints and annotations on a Node. An annotation lists the labels and taints that are ours,
//! so that only those are taken off again.

use std::collections::{BTreeMap, BTreeSet};

use boatswain_api::{HostProfileSpec, NodeTaint, names};
use k8s_openapi::api::core::v1::{Node, Taint};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Recorded {
    version: u32,
    labels: BTreeSet<String>,
    /// Each as `key:effect`.
    taints: BTreeSet<String>,
}

/// What a Node should bear.
#[derive(Default)]
pub(crate) struct Marks {
    pub labels: BTreeMap<String, String>,
    /// Taken off, whoever put them on.
    pub banned_labels: Vec<&'static str>,
    pub taints: Vec<NodeTaint>,
    /// By their keys.
    pub banned_taints: Vec<&'static str>,
    pub annotations: BTreeMap<&'static str, String>,
}

impl Marks {
    pub(crate) fn of(profile: &HostProfileSpec) -> Self {
        Self { labels: profile.labels.clone(), taints: profile.taints.clone(), ..Self::default() }
    }

    /// The value of the kubelet's `--register-with-taints`, so that no pod lands before the taints do.
    pub(crate) fn registration_taints(&self) -> String {
        self.taints.iter().map(taint_word).collect::<Vec<_>>().join(",")
    }
}

pub(crate) fn taint_word(taint: &NodeTaint) -> String {
    format!("{}={}:{:?}", taint.key, taint.value.as_deref().unwrap_or(""), taint.effect)
}

/// The merge patch that gives `node` the marks, or none if it has them. A `NoExecute` taint
/// evicts pods past every budget, so a new one is left out unless `may_evict`.
pub(crate) fn patch(node: &Node, marks: &Marks, may_evict: bool) -> Option<Value> {
    let held_taints = node.spec.as_ref().and_then(|spec| spec.taints.clone()).unwrap_or_default();
    let same = |a: &Taint, b: &Taint| taint_id(a) == taint_id(b) && a.value == b.value;
    let is_harmless =
        |want: &Taint| want.effect != "NoExecute" || held_taints.iter().any(|taint| same(want, taint));
    let annotation = node.annotations().get(names::PROFILE_MARKS_ANNOTATION);
    let before: Recorded = annotation.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let wanted: Vec<Taint> =
        marks.taints.iter().map(to_taint).filter(|want| may_evict || is_harmless(want)).collect();
    let after = Recorded {
        version: 1,
        labels: marks.labels.keys().cloned().collect(),
        taints: wanted.iter().map(taint_id).collect(),
    };

    let held = node.labels();
    let dropped = before.labels.iter().map(String::as_str).chain(marks.banned_labels.iter().copied());
    let dropped = dropped.filter(|key| held.contains_key(*key) && !after.labels.contains(*key));
    let mut labels: Map<String, Value> = dropped.map(|key| (key.to_owned(), Value::Null)).collect();
    let changed = marks.labels.iter().filter(|(key, value)| held.get(*key) != Some(value));
    labels.extend(changed.map(|(key, value)| (key.clone(), json!(value))));

    let held = held_taints;
    let is_ours =
        |taint: &Taint| before.taints.contains(&taint_id(taint)) || after.taints.contains(&taint_id(taint));
    let mut taints = held.clone();
    taints.retain(|taint| !is_ours(taint) || wanted.iter().any(|want| same(want, taint)));
    taints.retain(|taint| !marks.banned_taints.contains(&taint.key.as_str()));
    taints.extend(wanted.into_iter().filter(|want| !held.iter().any(|taint| same(want, taint))));

    let mut annotations = marks.annotations.clone();
    annotations.retain(|key, value| node.annotations().get(*key) != Some(value));
    if labels.is_empty()
        && annotations.is_empty()
        && taints == held
        && (&before.labels, &before.taints) == (&after.labels, &after.taints)
    {
        return None;
    }
    annotations.insert(names::PROFILE_MARKS_ANNOTATION, json!(after).to_string());
    Some(json!({
        "metadata": {
            // Taints are replaced as a whole list, so the list must be the latest.
            "resourceVersion": node.resource_version(),
            "labels": labels,
            "annotations": annotations,
        },
        "spec": { "taints": taints },
    }))
}

fn to_taint(taint: &NodeTaint) -> Taint {
    let value = taint.value.clone().filter(|value| !value.is_empty());
    Taint { key: taint.key.clone(), value, effect: format!("{:?}", taint.effect), time_added: None }
}

fn taint_id(taint: &Taint) -> String {
    format!("{}:{}", taint.key, taint.effect)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{configs::merge, fixtures};

    fn marked(node: &Value, profile: Value) -> Value {
        let (mut node, profile) = (node.clone(), Marks::of(&fixtures::profile(profile)));
        let patch_for = |node: &Value| patch(&serde_json::from_value(node.clone()).unwrap(), &profile, true);
        let patch = patch_for(&node).unwrap();
        merge(&mut node, patch);
        assert_eq!(patch_for(&node), None);
        node
    }

    #[test]
    fn a_taint_that_evicts_waits_for_leave() {
        let profile =
            Marks::of(&fixtures::profile(json!({"taints": [{"key": "ours", "effect": "NoExecute"}]})));
        assert_eq!(patch(&Node::default(), &profile, false), None);
        assert!(patch(&Node::default(), &profile, true).is_some());
    }

    #[test]
    fn only_marks_that_came_from_the_profile_are_taken_off() {
        let theirs = json!({"key": "theirs", "effect": "NoSchedule"});
        let node = json!({"metadata": {"labels": {"theirs": "1"}}, "spec": {"taints": [theirs]}});
        let ours =
            json!({"labels": {"ours": "1"}, "taints": [{"key": "ours", "value": "", "effect": "NoExecute"}]});
        let node = marked(&node, ours);
        assert_eq!(node["metadata"]["labels"], json!({"theirs": "1", "ours": "1"}));
        assert_eq!(node["spec"]["taints"][1], json!({"key": "ours", "effect": "NoExecute"}));

        let node = marked(&node, json!({}));
        assert_eq!(node["metadata"]["labels"], json!({"theirs": "1"}));
        assert_eq!(node["spec"]["taints"], json!([theirs]));
    }
}
