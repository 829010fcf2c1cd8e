//! Whether the cluster may move to a version, and the `Upgradeable` condition. No I/O happens here.

use std::collections::BTreeMap;

use boatswain_api::{
    ObjectRef,
    releases::{ClusterOperator, ClusterVersion, StatusCondition, names},
    text::one_line,
};
use boatswain_manifests::ObjectId;
use boatswain_registry::cluster::{CONFIG_NAMESPACE, MANAGED_NAMESPACE};
use kube::ResourceExt;
use semver::Version;

use crate::{payload::parse_version, selection::Context};

/// The ConfigMap of what an administrator must acknowledge, and that of what has been.
pub(crate) const GATES: (&str, &str) = (MANAGED_NAMESPACE, "admin-gates");
pub(crate) const ACKS: (&str, &str) = (CONFIG_NAMESPACE, "admin-acks");

/// One thing that speaks against a move.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Objection {
    pub(crate) reason: String,
    pub(crate) message: String,
    pub(crate) remedy: String,
}

/// All that `Upgradeable` rests on.
pub(crate) struct Evidence<'a> {
    pub(crate) version: &'a ClusterVersion,
    pub(crate) context: &'a Context,
    pub(crate) operators: Vec<&'a ClusterOperator>,
    pub(crate) gates: BTreeMap<String, String>,
    pub(crate) acks: BTreeMap<String, String>,
    /// Those that the release deletes, and that have not gone.
    pub(crate) deleting: &'a [ObjectRef],
}

fn objection(reason: &str, message: String, remedy: impl Into<String>) -> Objection {
    Objection { reason: one_line(reason, 100), message: one_line(&message, 600), remedy: remedy.into() }
}

impl Evidence<'_> {
    /// All that stands in the way of a higher minor or major version.
    pub(crate) fn obstacles(&self) -> Vec<Objection> {
        let (mut found, head) = (Vec::new(), self.version.history().first());
        if let Some(head) = head.filter(|head| !head.is_completed() && self.version.completed().is_some()) {
            let message = format!("An update to {} is under way.", head.version);
            found.push(objection("ClusterVersionUpdating", message, "Wait for it."));
        }
        let unmanaged = self.version.spec.overrides.iter().filter(|it| it.unmanaged);
        let mut unmanaged = unmanaged.map(|it| ObjectId::new(&it.group, &it.kind, &it.namespace, &it.name));
        // Overriding the program that we replace is how one switches it off.
        if let Some(id) = unmanaged.find(|id| self.context.replacement(id).is_none()) {
            let message = format!("An override makes {id} unmanaged.");
            found.push(objection("ClusterVersionOverrides", message, "Remove it from spec.overrides."));
        }
        found.extend(self.deleting.first().map(|object| {
            objection(
                "ResourceDeletionInProgress",
                format!("{object} is still being deleted."),
                "See which finalizers hold it.",
            )
        }));
        for operator in &self.operators {
            let id = ObjectId::new(names::GROUP, "ClusterOperator", "", &operator.name_any());
            let refusal = operator
                .condition("Upgradeable")
                .filter(|it| it.is_false() && self.context.replacement(&id).is_none());
            found.extend(refusal.map(|it| {
                let reason = if it.reason.is_empty() { "ClusterOperatorNotUpgradeable" } else { &it.reason };
                objection(reason, format!("{id} should not be upgraded: {}", it.message), "Do as it says.")
            }));
        }
        let Some(running) = head.and_then(|head| parse_version(&head.version).ok()) else { return found };
        let prefix = format!("ack-{}.{}-", running.major, running.minor);
        let open = self.gates.iter().filter(|(key, _)| {
            key.starts_with(&prefix) && self.acks.get(*key).is_none_or(|ack| ack.trim() != "true")
        });
        found.extend(open.map(|(key, text)| {
            let remedy =
                format!("Once that is seen to, set {key} to \"true\" in ConfigMap/{}/{}.", ACKS.0, ACKS.1);
            objection("AdminAckRequired", format!("{key} is not acknowledged: {text}"), remedy)
        }));
        found
    }

    /// What refuses a move to `target`, unless it is forced.
    pub(crate) fn objections(&self, target: &Version) -> Vec<Objection> {
        const FORCE: &str = "If you know it to be safe, force it.";
        let history = self.version.history();
        let Some(running) = history.first().and_then(|head| parse_version(&head.version).ok()) else {
            return Vec::new();
        };
        let (from, to) = ((running.major, running.minor), (target.major, target.minor));
        let mut found = Vec::new();
        if target.cmp_precedence(&running).is_lt()
            && (from != to || history.get(1).is_none_or(|it| it.version != target.to_string()))
        {
            let message = format!(
                "{target} is lower than {running}, and is not the release before it within one minor version."
            );
            found.push(objection("LowDesiredVersion", message, FORCE));
        }
        if to.0 > from.0 && (from.0, to) != (4, (5, 0)) {
            found.push(objection(
                "MajorVersionUpdate",
                format!("{target} has a higher major version than {running}."),
                FORCE,
            ));
        } else if to.0 == from.0 && to.1 > from.1.saturating_add(1) {
            let message = format!("{target} skips a minor version after {running}.");
            found.push(objection(
                "MultipleMinorVersionsUpdate",
                message,
                "Update by one minor version at a time.",
            ));
        }
        if to > from {
            found.extend(self.obstacles());
        }
        found
    }
}

/// Says why the update service does not recommend `target`, if it does not.
pub(crate) fn warning(version: &ClusterVersion, target: &str) -> Option<String> {
    let status = version.status.as_ref().filter(|status| !status.history.is_empty())?;
    if status.available_updates.iter().flatten().any(|release| release.version == target) {
        return None;
    }
    let conditional = status.conditional_updates.iter().find(|update| update.release.version == target);
    Some(match conditional.and_then(|update| StatusCondition::find(&update.conditions, "Recommended")) {
        Some(verdict) => format!("{target} is not recommended ({}): {}", verdict.reason, verdict.message),
        None => format!("No update service recommends {target} after {}.", status.desired.version),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::{cluster_version, entry};

    fn reasons(
        version: &ClusterVersion,
        operators: &[ClusterOperator],
        acks: Value,
        target: &str,
    ) -> Vec<String> {
        let evidence = Evidence {
            version,
            context: &Context {
                components: vec!["releases".into(), "machines".into()],
                ..Context::default()
            },
            operators: operators.iter().collect(),
            gates: [("ack-3.1-apis".into(), "APIs go.".into())].into(),
            acks: serde_json::from_value(acks).unwrap(),
            deleting: &[],
        };
        evidence.objections(&target.parse().unwrap()).into_iter().map(|objection| objection.reason).collect()
    }

    #[test]
    fn versions_go_up_by_one_minor_and_down_only_to_the_last_patch() {
        for (history, target, refused) in [
            (["4.2.3", "4.2.1"], "4.2.1", ""),
            (["4.2.3", "4.2.1"], "4.2.2", "LowDesiredVersion"),
            (["4.2.0", "4.1.9"], "4.1.9", "LowDesiredVersion"),
            (["4.2.0", "4.1.9"], "4.2.0-rc.1", "LowDesiredVersion"),
            (["4.2.0+b", "4.1.9"], "4.2.0+a", ""),
            (["4.2.0", "4.1.9"], "4.3.7", ""),
            (["4.2.0", "4.1.9"], "4.4.0", "MultipleMinorVersionsUpdate"),
            (["4.2.0", "4.1.9"], "5.0.1", ""),
            (["4.2.0", "4.1.9"], "5.1.0", "MajorVersionUpdate"),
            (["1.2.0", "1.1.9"], "2.0.0", "MajorVersionUpdate"),
        ] {
            let version = cluster_version(json!({}), &history.map(|version| entry(version, true)));
            assert_eq!(
                reasons(&version, &[], json!({}), target).concat(),
                refused,
                "{history:?} to {target}"
            );
        }
    }

    #[test]
    fn obstacles_stop_a_minor_but_no_patch_and_what_we_replace_is_none() {
        let operator = |name: &str| {
            let condition = json!({ "type": "Upgradeable", "status": "False", "reason": name, "lastTransitionTime": "2020-01-01T00:00:00Z" });
            serde_json::from_value(
                json!({ "metadata": { "name": name }, "spec": {}, "status": { "conditions": [condition] } }),
            )
            .unwrap()
        };
        let overriding = |name: &str| json!({ "overrides": [{ "group": "apps", "kind": "Deployment", "namespace": names::UPSTREAM_NAMESPACE, "name": name, "unmanaged": true }] });
        let updating = cluster_version(overriding("other"), &[entry("3.1.1", false), entry("3.1.0", true)]);
        assert_eq!(
            reasons(&updating, &[operator("etcd")], json!({ "ack-3.1-apis": "yes" }), "3.2.0"),
            ["ClusterVersionUpdating", "ClusterVersionOverrides", "etcd", "AdminAckRequired"]
        );
        assert!(reasons(&updating, &[operator("etcd")], json!({}), "3.1.2").is_empty());
        let settled = cluster_version(overriding(names::UPSTREAM), &[entry("3.1.0", true)]);
        assert!(
            reasons(&settled, &[operator("machine-api")], json!({ "ack-3.1-apis": "true" }), "3.2.0")
                .is_empty()
        );
    }
}
