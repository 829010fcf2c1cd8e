//! Names that are stored in clusters. Changing one needs a migration.

/// The API group of boatswain's own resources.
pub const GROUP: &str = "boatswain.dev";
/// The namespace that holds the controllers, their Lease and the hosts' key Secrets.
pub const NAMESPACE: &str = "boatswain-system";
/// The field manager, service account, Deployment and leader Lease.
pub const PROGRAM: &str = "boatswain";
/// The label, with [`PROGRAM`] as its value, on everything that boatswain creates.
pub const MANAGED_BY_LABEL: &str = "app.kubernetes.io/managed-by";

/// The annotation that stops disruptive actions on the object that bears it.
pub const PAUSED_ANNOTATION: &str = "boatswain.dev/paused";
/// The annotation on a Node that boatswain cordoned. Without it, a cordon is an administrator's.
pub const CORDONED_ANNOTATION: &str = "boatswain.dev/cordoned";
/// The annotation on a pending CertificateSigningRequest that says why it is not approved.
pub const REFUSED_ANNOTATION: &str = "boatswain.dev/refused";
/// The annotation on a Node that lists the labels and taints that came from its profile.
pub const PROFILE_MARKS_ANNOTATION: &str = "boatswain.dev/profile-marks";
/// The annotation on a HostProfile whose change makes a halted rollout start again.
pub const RETRY_ANNOTATION: &str = "boatswain.dev/retry";
/// The annotation on the leader Lease in which its holder says what it runs and what holds it back.
pub const LEADER_ANNOTATION: &str = "boatswain.dev/leader";
/// The annotation on a Host made from a `windows-instances` entry, with what is remembered about that.
pub const INSTANCE_ANNOTATION: &str = "boatswain.dev/instance";
/// The annotation on a Node that says which VM it is, and in which account that was seen.
pub const CLOUD_ANNOTATION: &str = "boatswain.dev/cloud";
/// The taint of a Node that waits for its cloud's word on it.
pub const UNINITIALIZED_TAINT: &str = "node.cloudprovider.kubernetes.io/uninitialized";
/// The labels, either of which makes a Node part of the control plane: today's, and the one before it.
/// Such a Node's taint has the same key.
pub const CONTROL_PLANE_LABELS: [&str; 2] =
    ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];
/// The finalizer that keeps a Host until its machine is drained and cleaned.
pub const HOST_FINALIZER: &str = "boatswain.dev/clean-host";

/// The ConfigMap in [`NAMESPACE`] that holds the disruption budget and the cluster-wide pause.
pub const BUDGET_CONFIG_MAP: &str = "disruption-budget";
/// The group of boatswain's bootstrap tokens. kubeadm's group is not used, because the controller
/// manager approves any node name for it.
pub const BOOTSTRAP_GROUP: &str = "system:bootstrappers:boatswain";
/// The ClusterRoleBinding that gives Windows Nodes [`PROXIER_ROLE`].
pub const PROXIER_BINDING: &str = "boatswain:node-proxier";
/// Kubernetes' ClusterRole for kube-proxy.
pub const PROXIER_ROLE: &str = "system:node-proxier";
/// The profile of a Host that names none.
pub const DEFAULT_PROFILE: &str = "default";

/// The Secret entry with the SSH private key, as in a `kubernetes.io/ssh-auth` Secret.
pub const SSH_KEY_ENTRY: &str = "ssh-privatekey";
/// The Secret entry with a second key, tried when the first is refused during a rotation.
pub const PREVIOUS_SSH_KEY_ENTRY: &str = "ssh-privatekey-previous";
