//! What a component needs to be allowed. `install` turns these into Roles, so each component states
//! its needs beside the code that has them.

use boatswain_api::names;

/// The verbs that a cache needs.
pub const WATCH: &[&str] = &["list", "watch"];
/// The verbs that a cache needs, and reading one object afresh.
pub const READ: &[&str] = &["get", "list", "watch"];

/// One RBAC rule, and where it applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Permission {
    /// The namespace that it is limited to, if any.
    pub namespace: Option<&'static str>,
    /// The API group; empty for the core group.
    pub group: &'static str,
    /// Resources and subresources.
    pub resources: &'static [&'static str],
    /// The objects that it is limited to; empty for all.
    pub names: &'static [&'static str],
    /// The verbs.
    pub verbs: &'static [&'static str],
}

impl Permission {
    /// A cluster-wide rule.
    pub const fn new(
        group: &'static str,
        resources: &'static [&'static str],
        verbs: &'static [&'static str],
    ) -> Self {
        Self { namespace: None, group, resources, names: &[], verbs }
    }

    /// Limits the rule to one namespace.
    pub const fn within(self, namespace: &'static str) -> Self {
        Self { namespace: Some(namespace), ..self }
    }

    /// Limits the rule to objects with these names.
    pub const fn named(self, names: &'static [&'static str]) -> Self {
        Self { names, ..self }
    }
}

/// What the runtime itself needs: the leader Lease, and events.
pub const PERMISSIONS: &[Permission] = &[
    Permission::new("coordination.k8s.io", &["leases"], &["create"]).within(names::NAMESPACE),
    Permission::new("coordination.k8s.io", &["leases"], &["get", "list", "watch", "update"])
        .within(names::NAMESPACE)
        .named(&[names::PROGRAM]),
    Permission::new("", &["events"], &["create", "get", "update"]).within("default"),
];
