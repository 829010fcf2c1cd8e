//! What the `machines` component needs to be allowed, beyond draining.

use boatswain_api::{machines, names, windows};
use boatswain_runtime::{Permission, WATCH};

const GROUP: &str = machines::names::GROUP;

const EVERYWHERE: &[Permission] = &[
    Permission::new(GROUP, &["machines"], &["get", "list", "watch", "create", "patch", "delete"]),
    Permission::new(GROUP, &["machinesets", "machinehealthchecks"], &["get", "list", "watch", "patch"]),
    Permission::new(
        GROUP,
        &["machines/status", "machinesets/status", "machinehealthchecks/status"],
        &["update"],
    ),
    // An owner reference that blocks its owner's deletion takes this, where admission enforces it.
    Permission::new(GROUP, &["machines/finalizers", "machinesets/finalizers"], &["update"]),
    Permission::new("", &["nodes"], &["get", "list", "watch", "patch", "delete"]),
    Permission::new("", &["nodes/status"], &["patch"]),
    Permission::new("", &["events"], &["create", "get", "update"]),
    Permission::new("coordination.k8s.io", &["leases"], &["get"]).within("kube-node-lease"),
    Permission::new("config.openshift.io", &["infrastructures"], &["get"]).named(&["cluster"]),
    Permission::new("apps", &["deployments"], WATCH).named(&[machines::names::UPSTREAM, windows::OPERATOR]),
    // Machines that are configured over SSH.
    Permission::new(names::GROUP, &["hosts"], &["list", "watch", "create", "patch", "delete"]),
    Permission::new("", &["secrets"], WATCH).named(&[windows::KEY_SECRET]),
    // Bootstrap tokens: they can be made and deleted, but no Secret in kube-system can be read.
    Permission::new("", &["secrets"], &["create", "delete"]).within("kube-system"),
    Permission::new("", &["secrets"], &["create"]).within(names::NAMESPACE),
    Permission::new("", &["secrets"], &["get"])
        .within(names::NAMESPACE)
        .named(&[machines::names::TOKEN_KEY_SECRET]),
    Permission::new("", &["configmaps"], WATCH).within("kube-public").named(&["cluster-info"]),
    Permission::new("", &["configmaps"], &["get", "list", "watch", "update"])
        .within(names::NAMESPACE)
        .named(&[machines::names::STRAYS_CONFIG_MAP]),
];

/// Credentials and user data. A name narrows `create` too, for a server-side apply.
const WHERE_MACHINES_ARE: &[Permission] = &[
    Permission::new("", &["secrets"], WATCH),
    Permission::new("", &["secrets"], &["create", "patch"]).named(&[machines::names::WINDOWS_USER_DATA]),
];

/// The permissions for Machines in these namespaces.
pub fn permissions(namespaces: &[&'static str]) -> Vec<Permission> {
    let within = |namespace: &&'static str| {
        WHERE_MACHINES_ARE.iter().map(|permission| permission.within(namespace)).collect::<Vec<_>>()
    };
    EVERYWHERE.iter().copied().chain(namespaces.iter().flat_map(within)).collect()
}
