//! Names that users' manifests and dashboards rely on, and those that boatswain adds to them.

/// The API group.
pub const GROUP: &str = "machine.openshift.io";
/// The usual namespace of Machines.
pub const NAMESPACE: &str = "openshift-machine-api";
/// The Deployment in [`NAMESPACE`] that runs OpenShift's own controllers.
pub const UPSTREAM: &str = "machine-api-controllers";
/// The finalizer that keeps a Machine until its VM and its Node are gone.
pub const FINALIZER: &str = "machine.machine.openshift.io";

/// The label with the cluster's ID, which also goes into the VMs' tags.
pub const CLUSTER_LABEL: &str = "machine.openshift.io/cluster-api-cluster";
/// The label with a Machine's role, such as `master`.
pub const ROLE_LABEL: &str = "machine.openshift.io/cluster-api-machine-role";
/// The label with a Machine's type, which takes the same values as its role.
pub(crate) const TYPE_LABEL: &str = "machine.openshift.io/cluster-api-machine-type";
/// The label, with the value `Windows`, on a Windows Machine.
pub const OS_LABEL: &str = "machine.openshift.io/os-id";
/// The label with the VM's region.
pub const REGION_LABEL: &str = "machine.openshift.io/region";
/// The label with the VM's zone.
pub const ZONE_LABEL: &str = "machine.openshift.io/zone";
/// The label with the VM's size.
pub const INSTANCE_TYPE_LABEL: &str = "machine.openshift.io/instance-type";
/// The label on a Machine, and its Node, whose VM the cloud may take back.
pub const INTERRUPTIBLE_LABEL: &str = "machine.openshift.io/interruptible-instance";

/// The annotation with the VM's state, in the cloud's word.
pub const INSTANCE_STATE_ANNOTATION: &str = "machine.openshift.io/instance-state";
/// The annotation whose presence skips a Machine's drain.
pub const EXCLUDE_DRAIN_ANNOTATION: &str = "machine.openshift.io/exclude-node-draining";
/// The annotation on a Node that names its Machine, as `namespace/name`.
pub const MACHINE_ANNOTATION: &str = "machine.openshift.io/machine";
/// The annotation by which a person confirms that a Machine's VM is gone. Its value is the provider ID.
pub const CONFIRM_GONE_ANNOTATION: &str = "boatswain.dev/confirm-gone";
/// The annotation that names the HostProfile with which a Machine is configured over SSH.
pub const HOST_PROFILE_ANNOTATION: &str = "boatswain.dev/host-profile";
/// The annotation that names the user who logs in to such a Machine.
pub const HOST_USER_ANNOTATION: &str = "boatswain.dev/host-user";
/// The annotation that names the Secret, in boatswain's namespace, with that user's private key.
pub const HOST_KEY_ANNOTATION: &str = "boatswain.dev/host-key-secret";
/// The label, with the value `true`, on a Windows Machine that is configured by other means.
pub(crate) const WINDOWS_IGNORE_LABEL: &str = "windowsmachineconfig.openshift.io/ignore";

/// The annotations, either of which makes a Machine go first in a scale-down unless it is empty.
pub const DELETE_MACHINE_ANNOTATIONS: [&str; 2] =
    ["machine.openshift.io/delete-machine", "machine.openshift.io/cluster-api-delete-machine"];
/// The annotation, with the value `false`, on a set that keeps the Machines whose VM is gone.
pub const REPLACE_GONE_ANNOTATION: &str = "boatswain.dev/replace-gone";
/// The annotation that makes a set roll out template changes, with so many extra Machines at a time.
pub const ROLLOUT_SURGE_ANNOTATION: &str = "boatswain.dev/rollout-surge";
/// The annotation with a digest of the template that a Machine was made from.
pub const TEMPLATE_ANNOTATION: &str = "boatswain.dev/template";
/// The annotation that says how many of a Machine's predecessors in a row failed early.
pub const EARLIER_FAILURES_ANNOTATION: &str = "boatswain.dev/earlier-failures";
/// The annotation with the most replicas that the cluster autoscaler may give a set.
pub const AUTOSCALER_MAX_ANNOTATION: &str = "machine.openshift.io/cluster-api-autoscaler-node-group-max-size";
/// The annotation on a set with each Machine's virtual processors.
pub const CPU_ANNOTATION: &str = "machine.openshift.io/vCPU";
/// The annotation on a set with each Machine's memory, in MiB.
pub const MEMORY_ANNOTATION: &str = "machine.openshift.io/memoryMb";
/// The annotation on a set with each Machine's GPUs.
pub const GPU_ANNOTATION: &str = "machine.openshift.io/GPU";
/// The annotation on a set with the labels that its Nodes will have, separated by commas.
pub const CAPACITY_LABELS_ANNOTATION: &str = "capacity.cluster-autoscaler.kubernetes.io/labels";

/// The annotation whose presence suspends a health check.
pub const CHECK_PAUSED_ANNOTATION: &str = "cluster.x-k8s.io/paused";
/// The annotation, with the value `external-baremetal`, on a check that leaves repairs to Metal3.
pub const REMEDIATION_STRATEGY_ANNOTATION: &str = "machine.openshift.io/remediation-strategy";
/// The annotation on a Machine that asks Metal3 to repair it. Metal3 removes it.
pub const EXTERNAL_REMEDIATION_ANNOTATION: &str = "host.metal3.io/external-remediation";
/// The annotation on a Machine that says which check asked for which kind of remediation.
pub const REMEDIATION_ANNOTATION: &str = "boatswain.dev/remediation";
/// The annotation on a remediation request with its template's name.
pub const CLONED_FROM_NAME_ANNOTATION: &str = "machine.openshift.io/cloned-from-name";
/// The annotation on a remediation request with its template's kind and group.
pub const CLONED_FROM_KIND_ANNOTATION: &str = "machine.openshift.io/cloned-from-groupkind";

/// The Secret with a Machine's user data, unless its providerSpec names another.
pub const DEFAULT_USER_DATA: &str = "worker-user-data";
/// The Secret that boatswain generates for Windows Machines, and their default.
pub const WINDOWS_USER_DATA: &str = "windows-user-data";
/// The entry of either.
pub const USER_DATA_ENTRY: &str = "userData";
/// The Secret in boatswain's namespace from which Machines' bootstrap tokens are derived.
pub const TOKEN_KEY_SECRET: &str = "machine-token-key";
/// The ConfigMap in boatswain's namespace that lists the VMs with a cluster's tags and no Machine.
pub const STRAYS_CONFIG_MAP: &str = "stray-vms";
