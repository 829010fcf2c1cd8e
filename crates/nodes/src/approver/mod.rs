//! Approves kubelets' client and serving certificates.
//!
//! It watches CSRs, Nodes, and whichever of Hosts and Machines the cluster serves, all joined by the Node's
//! name. A CSR is judged from memory when it appears, and again when what is known under its name changes.
//! Approvals, refusals and calls to kubelets have separate queues, so neither a flood of forgeries nor a
//! silent node holds up an approval.

mod cloud;
mod controller;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod identity;
mod judge;
mod machine;
mod meters;
mod refusals;
mod renewal;
mod request;
mod sources;
mod upstream;

use boatswain_api::{machines, names};
use boatswain_runtime::{Permission, WATCH};
pub use cloud::{CloudIdentities, CloudIdentity};
pub use controller::run;
pub use identity::{Bootstrapper, Identity};
pub use judge::{Known, Verdict, concerned_nodes, is_for_kubelet, judge};
pub use machine::MachineIdentity;
pub use upstream::{SETTINGS, UPSTREAM, UPSTREAM_NAMESPACE, joins_disabled};

const CERTIFICATES: &str = "certificates.k8s.io";

/// What the approver needs to be allowed.
pub const PERMISSIONS: &[Permission] = &[
    Permission::new(CERTIFICATES, &["certificatesigningrequests"], &["list", "watch", "patch"]),
    Permission::new(CERTIFICATES, &["certificatesigningrequests/approval"], &["patch"]),
    Permission::new(CERTIFICATES, &["signers"], &["approve"])
        .named(&[judge::CLIENT_SIGNER, judge::SERVING_SIGNER]),
    Permission::new("", &["nodes"], WATCH),
    Permission::new(names::GROUP, &["hosts"], WATCH),
    Permission::new(machines::names::GROUP, &["machines"], WATCH),
    // These go by name alone, because only OpenShift has their namespaces.
    Permission::new("apps", &["deployments"], WATCH).named(&[UPSTREAM]),
    Permission::new("", &["configmaps"], WATCH).named(&[SETTINGS, renewal::AUTHORITY.1]),
];
