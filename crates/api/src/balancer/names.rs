//! Names that are stored in clusters. Changing one needs a migration.

/// The API group.
pub const GROUP: &str = "metallb.io";
/// Where the configuration is, unless `--balancer-namespace` names another.
pub const NAMESPACE: &str = "metallb-system";
/// The one MetalLB object that counts.
pub const INSTALLATION: &str = "metallb";
/// The speakers' DaemonSet, their service account, and the Secret with their key and their configuration.
pub const SPEAKER: &str = "boatswain-speaker";
/// The ConfigMap whose patterns name the interfaces that never announce.
pub const EXCLUSIONS_CONFIG_MAP: &str = "metallb-excludel2";

/// The annotation on a Service with the pool that its addresses came from.
pub const POOL_ANNOTATION: &str = "metallb.io/ip-allocated-from-pool";
/// The annotation on a Service with a digest of the terms on which it shares its addresses.
pub const TERMS_ANNOTATION: &str = "boatswain.dev/sharing-terms";
/// The annotation on the MetalLB object with the speakers' image.
pub const SPEAKER_IMAGE_ANNOTATION: &str = "boatswain.dev/speaker-image";
/// The annotation on the MetalLB object with FRR's image.
pub const FRR_IMAGE_ANNOTATION: &str = "boatswain.dev/frr-image";
/// The label that keeps a Node from announcing.
pub const EXCLUDED_LABEL: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
