//! Every way to be stuck, by its stable name. `docs/reasons.md` is made from the comments here.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The stable name of a [`Blocker`](crate::Blocker), as conditions, events and metrics carry it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Reason {
    // Any object.
    /// The object does not parse as its kind.
    /// Remedy: Correct the field that the message names, with `kubectl edit`.
    Malformed,
    /// A field holds a value that cannot be used.
    /// Remedy: Correct the field that the message names.
    InvalidSpec,
    /// Someone ran `boatswain pause`.
    /// Remedy: Run `boatswain resume`, or remove the mark that the message names.
    Paused,
    /// The API server refuses a request that the work needs.
    /// Remedy: Run `boatswain install` again to restore its rights, or mend the webhook or quota that refuses.
    ApiRefused,
    /// No boatswain process holds the leader Lease.
    /// Remedy: See `kubectl -n boatswain-system get pods`, or start `boatswain run`.
    ControllerNotRunning,
    /// The leader does not run the component that the work needs.
    /// Remedy: Add the component to `--components`, for `install` and `run`.
    ComponentNotRunning,
    /// A component's CRDs are not installed.
    /// Remedy: Run `boatswain install` with that component.
    CrdMissing,
    /// The status answers an earlier spec than the present one.
    /// Remedy: Check that the object's controller runs, and read its log.
    StatusOutdated,
    /// The program that boatswain replaces is running, or may be.
    /// Remedy: Scale that program to zero, or leave the work to it.
    UpstreamRunning,

    // The `windows-instances` ConfigMap.
    /// An entry cannot be read.
    /// Remedy: Write the entry as `ADDRESS: username=USER`.
    InstanceInvalid,
    /// A dropped entry's host may be the one that a new entry names, so it stays until that is known.
    /// Remedy: Make the new entry's host reachable, or drop that entry.
    InstanceUndetermined,
    /// A Node that was joined from the ConfigMap has neither an entry nor a Host.
    /// Remedy: List the host again, or delete the Node.
    InstanceUnlisted,

    // Reaching a host.
    /// The key Secret is absent, or holds no usable key.
    /// Remedy: Put a private key without a passphrase into the Secret.
    KeyUnusable,
    /// The host's name does not resolve.
    /// Remedy: Correct the name or DNS, or give an IP address.
    NameUnresolved,
    /// The host or its bastion does not answer on its SSH port.
    /// Remedy: Check that it is on, that sshd runs, and that boatswain may reach it.
    Unreachable,
    /// The host or its bastion refuses the user or the key.
    /// Remedy: Correct the user, or add the public key to its authorised keys.
    LoginRefused,
    /// The host key differs from the pinned one.
    /// Remedy: Find out why. If the new key is the machine's, put it into `spec.hostKey`.
    HostKeyChanged,
    /// The user may not become root without a password.
    /// Remedy: Give the user sudo without a password, or log in as root.
    SudoRefused,
    /// The user is not an administrator of the Windows host.
    /// Remedy: Add the user to the Administrators group.
    NotAdministrator,

    // Preflight.
    /// The host is neither Linux with systemd nor Windows Server, or lacks a program that is needed.
    /// Remedy: Install what the message names, or use another system.
    UnsupportedHost,
    /// The host has swap, and the kubelet is set to refuse that.
    /// Remedy: Turn swap off, or allow it in the profile's kubelet settings.
    SwapEnabled,
    /// The host's clock is too far from the controller's.
    /// Remedy: Set the host's clock, and keep it in step with NTP.
    ClockSkew,
    /// The host's name is not a valid Node name.
    /// Remedy: Set `spec.nodeName`, or rename the host.
    NodeNameInvalid,
    /// Another machine has the Node name.
    /// Remedy: Give this one another name, or remove the other Node.
    NodeNameTaken,
    /// The host runs a kubelet that boatswain did not set up for this cluster.
    /// Remedy: Remove that kubelet and its files from the host.
    ForeignKubelet,
    /// Another Host is the same machine.
    /// Remedy: Delete one of the two Hosts.
    DuplicateHost,
    /// The address now leads to another machine than the one that joined.
    /// Remedy: Correct the address, or remove the Host and add the new machine.
    MachineChanged,

    // Joining, upgrading and leaving.
    /// The HostProfile does not exist.
    /// Remedy: Create it, or correct `spec.profile`.
    ProfileMissing,
    /// The kit lacks this platform, or a file of it cannot be fetched or verified.
    /// Remedy: Correct the profile's kit, or the way to its files.
    KitUnavailable,
    /// The API server's address or CA is not published for joining nodes.
    /// Remedy: Publish `cluster-info`, or give the address and the CA in the profile.
    ClusterInfoMissing,
    /// The cluster does not accept the bootstrap token.
    /// Remedy: Turn bootstrap tokens on in the API server.
    BootstrapTokenRefused,
    /// A step failed on the host.
    /// Remedy: Remove the cause that the message quotes. The step is tried again.
    HostCommandFailed,
    /// The kubelet runs, but has not registered its Node.
    /// Remedy: Read the kubelet's log, and check its way to the API server.
    NodeNotRegistered,
    /// The Node is not Ready.
    /// Remedy: Check that the machine is up, and read its kubelet's log.
    NodeNotReady,
    /// A Windows host's pod network or kube-proxy has not come up.
    /// Remedy: Check the network plugin, and its log on the host.
    NetworkNotReady,
    /// A host that was told to reboot has not done so, or keeps asking for another reboot.
    /// Remedy: Look at the host's console, and restart it.
    RebootIncomplete,
    /// A profile change failed on one host, so it goes no further.
    /// Remedy: Correct the profile, or set its annotation `boatswain.dev/retry` anew.
    RolloutHalted,

    // Machines.
    /// boatswain has no provider for the providerSpec's kind.
    /// Remedy: Leave the Machine to its own controller, or use a kind that boatswain has.
    ProviderUnsupported,
    /// The Cluster API has charge of the object.
    /// Remedy: Change it through the Cluster API.
    ClusterApiInCharge,
    /// The cloud's credentials are missing, wrong or not allowed.
    /// Remedy: Correct the Secret, or its rights in the cloud.
    CloudCredentials,
    /// The cloud or the account has no room, or lacks something that the providerSpec looks up.
    /// Remedy: Raise the quota, create what is missing, or choose another zone or size.
    CloudCapacity,
    /// The cloud asks for fewer requests.
    /// Remedy: Wait, or have the account's limits raised.
    CloudThrottled,
    /// The cloud does not answer, or fails.
    /// Remedy: Check the way to the cloud's API, and the error that the message quotes.
    CloudUnavailable,
    /// The credentials or the region lead elsewhere than where the VM was seen.
    /// Remedy: Restore credentials for the account and region in which the VM was seen.
    CloudAccountChanged,
    /// Other Machines' requests to the cloud come first.
    /// Remedy: Wait.
    CloudQueued,
    /// The user data's Secret is missing, or has a placeholder that cannot be filled.
    /// Remedy: Create or correct that Secret.
    UserDataUnusable,
    /// A launch may have made a VM that the cloud does not show yet.
    /// Remedy: Wait: the launch is looked for, and makes no second VM.
    LaunchUnconfirmed,
    /// The cloud denies the VM, but that does not prove it gone.
    /// Remedy: Wait, and check that the credentials lead to the VM's account.
    InstanceUnconfirmed,
    /// So many VMs vanished at once that a person must confirm it.
    /// Remedy: Check in the cloud's console, and confirm with `boatswain machine`.
    MassVanishing,
    /// The VM is gone.
    /// Remedy: Delete the Machine, so that its set replaces it.
    InstanceGone,
    /// The VM is switched off.
    /// Remedy: Start the VM, or delete the Machine.
    InstanceStopped,
    /// The VM was told to terminate, and has not.
    /// Remedy: Look at the VM in the cloud's console, and lift any protection.
    InstanceNotTerminating,
    /// A drained Node has yet to let go of its volumes.
    /// Remedy: Check the volumes' driver, and the pods that used them.
    VolumesInUse,
    /// Another Machine has the same VM.
    /// Remedy: Correct the provider ID of the Machine that does not own the VM.
    DuplicateMachine,
    /// Several Nodes may be the Machine's, or its Node may be another's by now.
    /// Remedy: Delete the Node that is left over.
    NodeAmbiguous,
    /// A lifecycle hook holds the deletion.
    /// Remedy: See why the hook's owner has not let go, or remove the hook.
    HookPresent,
    /// A VM bears a cluster's tags, but has no Machine.
    /// Remedy: Check it, and remove it with `boatswain machine`.
    StrayVm,

    // Clouds' Nodes.
    /// No cloud account shows the Node's VM.
    /// Remedy: Add a CloudAccount for the VM's account and region.
    NodeUnseen,
    /// No CloudAccount looks where the Node's VM was seen.
    /// Remedy: Restore that CloudAccount.
    CloudAccountMissing,
    /// The address that the kubelet was told to use is not its VM's.
    /// Remedy: Correct the kubelet's `--node-ip`.
    NodeAddressForeign,
    /// A stock cloud controller would delete the Node, since it looks in one account alone.
    /// Remedy: Turn off that controller's `cloud-node-lifecycle`.
    NodeAtRisk,

    // MachineSets and health checks.
    /// A member has failed.
    /// Remedy: Remove the cause, and delete the Machine.
    MachineFailed,
    /// Replacements keep failing, so the next one waits.
    /// Remedy: Remove the cause of the failures, and wait.
    ReplacementBackoff,
    /// A rollout waits for a new Machine to become available, or for an old one to go.
    /// Remedy: See `boatswain why` for that Machine.
    RolloutWaiting,
    /// A set would delete a control-plane Machine.
    /// Remedy: Delete that Machine yourself, if that is meant.
    ControlPlaneProtected,
    /// A Machine is unhealthy, but not yet for as long as the check allows.
    /// Remedy: Mend its Node, or wait for the check to replace it.
    MachineUnhealthy,
    /// A Machine is overdue, but has no VM whose start could have failed.
    /// Remedy: See `boatswain why` for that Machine.
    MachineNotLaunched,
    /// More Machines are unhealthy than the check's `maxUnhealthy`.
    /// Remedy: Find the common cause, and mend or delete some yourself, or raise `maxUnhealthy`.
    TooManyUnhealthy,
    /// Nothing would replace the unhealthy Machine.
    /// Remedy: Mend it, or replace it yourself.
    NoControllerOwner,
    /// Another control-plane Machine is being deleted, remediated or started.
    /// Remedy: Wait, or see `boatswain why` for the other Machine.
    ControlPlaneBusy,
    /// A remediation template cannot be read, or no request can be made from it.
    /// Remedy: Correct the template, and give boatswain the rights to its kinds.
    RemediationTemplateUnusable,
    /// Another controller has been asked to remediate the Machine.
    /// Remedy: Wait, or look at that controller's request.
    RemediationUnderWay,

    // Subnets.
    /// There is no ClusterNetwork named `default`.
    /// Remedy: Create it.
    ClusterNetworkMissing,
    /// No subnet is free in the ClusterNetwork's ranges.
    /// Remedy: Add a range to the ClusterNetwork, or remove Nodes.
    SubnetsExhausted,
    /// The Node has no InternalIP that other hosts can reach.
    /// Remedy: Set the kubelet's `--node-ip`.
    NodeAddressUnusable,
    /// The HostSubnet's range overlaps one that was there before, or another Node's.
    /// Remedy: Drain the Node, and delete its HostSubnet.
    SubnetOverlap,
    /// The HostSubnet's range is not within the ClusterNetwork.
    /// Remedy: Add the range to the ClusterNetwork, or drain the Node and delete its HostSubnet.
    SubnetOutOfRange,
    /// Another allocator wrote a different range on the Node.
    /// Remedy: Turn the other allocator off, and register the Node anew.
    SubnetMismatch,
    /// A finalizer holds a deleted HostSubnet.
    /// Remedy: Mend the controller that set the finalizer, or remove it.
    SubnetTerminating,

    // Applying manifests.
    /// The API server cannot take the manifest as it is written.
    /// Remedy: Correct the file and the field that the message names.
    ManifestInvalid,
    /// The object cannot be changed in place, and may not be made anew.
    /// Remedy: Delete the object, or let its manifest opt in to being made anew.
    ImmutableField,
    /// The cluster does not serve the object's kind.
    /// Remedy: Install the kind's CRD first.
    KindMissing,
    /// The object's namespace does not exist.
    /// Remedy: Create the namespace first.
    NamespaceMissing,
    /// The object is being deleted, and something holds that up.
    /// Remedy: Mend the controller whose finalizer holds it, or remove that finalizer.
    ObjectTerminating,
    /// Requests about the object keep failing.
    /// Remedy: Remove the cause that the message quotes.
    ApplyFailed,
    /// Another writer keeps changing the object back.
    /// Remedy: Stop that writer, or take the field out of the manifest.
    DriftContested,
    /// A workload has yet to roll out, a Job to finish, or a CRD to be served.
    /// Remedy: See `kubectl describe` for the object.
    RolloutIncomplete,
    /// A workload cannot roll out, or a Job has failed.
    /// Remedy: Mend its pods, or go back to the version before.
    WorkloadFailed,

    // Releases.
    /// The release's image or folder cannot be read.
    /// Remedy: Correct the image's name, the pull secret or the mirror.
    PayloadUnavailable,
    /// The release's signatures do not verify.
    /// Remedy: Publish the signature, or trust its key.
    PayloadUnverified,
    /// The release's files cannot be used, or it has another version than was asked for.
    /// Remedy: Correct the release, or ask for the version that it has.
    PayloadInvalid,
    /// A precondition refuses the update.
    /// Remedy: Remove the cause that the message gives, or withdraw the update.
    PreconditionFailed,
    /// A ClusterOperator is unavailable, degraded, or not yet at the release's version.
    /// Remedy: See `kubectl describe clusteroperator`, and that operator's log.
    OperatorNotReady,
    /// The update service cannot be asked.
    /// Remedy: Correct `spec.upstream` or the channel, or the way to the service.
    UpdatesUnavailable,

    // Operators.
    /// A catalog is missing, or cannot be read.
    /// Remedy: Correct the catalog's image, its pull secret or its name in the Subscription.
    CatalogUnavailable,
    /// A catalog is being read for the first time.
    /// Remedy: Wait.
    CatalogPending,
    /// A catalog is of a sort that boatswain does not read.
    /// Remedy: Use a file-based catalog.
    CatalogUnsupported,
    /// A catalog's files, or one of its packages, cannot be used.
    /// Remedy: Correct the file that the message names.
    CatalogInvalid,
    /// No choice of versions gives a Subscription and its dependencies what they need.
    /// Remedy: Correct the package, channel or version, or add a catalog that has what is missing.
    ResolutionFailed,
    /// A newer version is offered, but does not fit what else is installed.
    /// Remedy: Upgrade or remove the operator that holds it back.
    UpgradeHeld,
    /// A bundle cannot be fetched.
    /// Remedy: Push the bundle's image, or correct the pull secret.
    BundleUnavailable,
    /// A bundle or a ClusterServiceVersion cannot be installed as it is written.
    /// Remedy: Choose another version, and tell the operator's makers.
    BundleInvalid,
    /// An InstallPlan waits for a person.
    /// Remedy: Look at the plan, and approve it.
    ApprovalRequired,
    /// The namespace does not have exactly one OperatorGroup that suits the operator.
    /// Remedy: Keep one OperatorGroup there, with targets that the operator supports.
    OperatorGroupUnusable,
    /// The cluster lacks an API or a version of Kubernetes that the operator needs.
    /// Remedy: Install what the message names, or choose another version.
    RequirementsNotMet,
    /// Another operator provides the same API, or something else has an object's name.
    /// Remedy: Remove one of the two owners.
    OwnerConflict,
    /// The running version says that it must not be replaced now.
    /// Remedy: Do what the operator's message asks.
    NotUpgradeable,
    /// A changed CRD would leave stored objects invalid or unreadable.
    /// Remedy: Correct or migrate the objects that the message names.
    CrdChangeUnsafe,
    /// Another version of the operator has yet to let go of its objects, or to take them back.
    /// Remedy: Wait, or see `boatswain why` for the other version.
    HandoverPending,

    // Load balancers.
    /// An object of the configuration conflicts with another, so its last valid form stays in force.
    /// Remedy: Correct either of the two.
    ConfigurationConflict,
    /// No pool may give the Service what it asks for.
    /// Remedy: Correct the request, or add a pool.
    AddressUnavailable,
    /// The pools that the Service may use are full.
    /// Remedy: Add a range, or delete a Service.
    PoolExhausted,
    /// Another Service holds the address, and the two cannot share it.
    /// Remedy: Have one of them ask for another address, or let them share.
    AddressConflict,
    /// The Service keeps an address that its pool no longer offers it.
    /// Remedy: Restore the pool, or have the Service ask for another pool or address.
    AddressOutsidePool,
    /// No advertisement covers the Service's address.
    /// Remedy: Add an L2Advertisement or a BGPAdvertisement for its pool.
    NotAdvertised,
    /// No Node may announce the address.
    /// Remedy: Check the advertisements' and peers' selectors, and where the Service's pods run.
    NoEligibleNode,
    /// The address is not announced, for want of an endpoint, a speaker or a session.
    /// Remedy: Mend what the message names.
    NotAnnounced,
    /// The Node that is elected for the address has none of the advertisement's interfaces.
    /// Remedy: Correct the interfaces, or select the Nodes that have them.
    InterfaceMissing,
    /// Two speakers do not hear each other, so both may answer for one address.
    /// Remedy: Open UDP port 7947 between the Nodes.
    SpeakersApart,
    /// No image is named for the speakers, or for FRR.
    /// Remedy: Name it in an annotation of the MetalLB object.
    ImageUnnamed,
    /// A Node's session with a router is not established.
    /// Remedy: Check the router's neighbours, AS and password, and the way to its port.
    BgpSessionDown,
    /// FRR does not answer, or refuses a setting.
    /// Remedy: Read the log of the container `frr` in that Node's speaker.
    FrrFailed,

    // Disruption.
    /// The cluster-wide disruption budget is in use.
    /// Remedy: Wait, mend the disruption that does not end, or raise the limit.
    DisruptionBudgetFull,
    /// A PodDisruptionBudget refuses an eviction.
    /// Remedy: Add a replica, or relax the budget.
    PodDisruptionBudget,
    /// An eviction fails for another cause than a budget.
    /// Remedy: Remove the cause that the message quotes.
    EvictionFailed,
    /// An evicted pod has not stopped.
    /// Remedy: Read its kubelet's log, or delete the pod with `--force`.
    PodTerminating,
    /// Another control-plane Node is cordoned.
    /// Remedy: Finish that Node's maintenance, and uncordon it.
    ControlPlaneCordoned,

    // Certificate requests.
    /// The request does not parse, its signature is wrong, or it is not shaped like a kubelet's.
    /// Remedy: Find out who made it, and delete it.
    CsrInvalid,
    /// Nothing that boatswain manages has the requested node name.
    /// Remedy: If the node is yours, check the request and approve it. If not, find out who holds that credential.
    CsrUnknownNode,
    /// The request comes from someone else than that node or its token.
    /// Remedy: Find out who holds that credential.
    CsrWrongRequester,
    /// The request asks for a name or address that is not the node's.
    /// Remedy: Make the kubelet's names and addresses those of its Host or Machine.
    CsrNameMismatch,
    /// The request is not boatswain's to judge, and nobody else has approved it.
    /// Remedy: Look into that approver, or check the request and approve it.
    CsrForAnotherApprover,
    /// The request is sound, but has not been approved.
    /// Remedy: Check that the approver runs, and read its log.
    CsrNotApproved,
    /// The request was approved, but no certificate came of it.
    /// Remedy: Check that the controller manager runs, with its signing key.
    CsrNotIssued,
    /// Someone denied the request.
    /// Remedy: Restart the kubelet to have it ask again.
    CsrDenied,

    // Pods and workloads.
    /// No Node suits the pod.
    /// Remedy: Add a Node, or change the requests, selector or tolerations that the message names.
    Unschedulable,
    /// No scheduler has looked at the pod.
    /// Remedy: Check that the pod's scheduler runs, or correct `schedulerName`.
    SchedulerSilent,
    /// A container's image cannot be pulled.
    /// Remedy: Correct the image's name, its pull secret, or the node's way to the registry.
    ImagePullFailed,
    /// A Secret, ConfigMap, ServiceAccount, claim, class, Service or catalog is named, and does not exist.
    /// Remedy: Create it, or name another.
    ObjectMissing,
    /// A container's settings or command keep it from starting.
    /// Remedy: Correct the setting or the command that the message quotes.
    ContainerNotCreated,
    /// A container keeps ending.
    /// Remedy: Read `kubectl logs --previous`. If a change began it, undo that.
    CrashLooping,
    /// A container is killed for the memory that it takes.
    /// Remedy: Raise its limit.
    OutOfMemory,
    /// A container fails its readiness, liveness or startup probe.
    /// Remedy: Read the container's log, or correct the probe.
    ProbeFailing,
    /// The runtime or the network plugin cannot set a pod up.
    /// Remedy: Check the network plugin's pod on that Node, and the runtime's log.
    SandboxFailed,
    /// A volume cannot be attached or mounted.
    /// Remedy: Check the volume, and its driver on that Node.
    VolumeUnavailable,
    /// A pod is not ready.
    /// Remedy: See `kubectl describe pod`.
    PodNotReady,
    /// A pod has ended in failure.
    /// Remedy: Read its log.
    PodFailed,
    /// A ResourceQuota refuses a workload's pods.
    /// Remedy: Raise the quota, or have the pods ask for what it allows.
    QuotaExceeded,
    /// A policy or a webhook refuses a workload's pods.
    /// Remedy: Make the pods meet the rule that the message quotes.
    AdmissionRefused,
    /// A PersistentVolumeClaim has no volume.
    /// Remedy: Add a volume, or mend the class's provisioner.
    ClaimUnbound,

    // Services and their callers.
    /// A Service has no ready pod.
    /// Remedy: Start pods with those labels, or correct the selector.
    NoEndpoints,
    /// A Service of the type LoadBalancer has no address.
    /// Remedy: Run a load balancer's controller, or remove the cause that it gives.
    AddressPending,
    /// An admission webhook that may not be passed over does not answer.
    /// Remedy: Mend its server, or delete the configuration if that is left over.
    WebhookUnavailable,
    /// An aggregated API does not answer.
    /// Remedy: Mend its server, or delete the APIService if that is left over.
    ApiServiceUnavailable,

    // What other controllers keep.
    /// The scheduler or the controller manager has no leader.
    /// Remedy: Read that container's log on a control-plane machine.
    ControlPlaneDown,
    /// A Node is short of memory, disk or process IDs.
    /// Remedy: Free what is short, or move pods away.
    NodePressure,
    /// A cordoned Node keeps a pod waiting.
    /// Remedy: Run `kubectl uncordon` when its maintenance is over.
    NodeCordoned,
    /// No cloud controller has initialised the Node.
    /// Remedy: Check that a cloud controller runs, and that its account has the VM.
    NodeUninitialized,
    /// A stock cloud controller has deleted the Node, because its own account has no such VM.
    /// Remedy: Turn off that controller's `cloud-node-lifecycle`, and restart the kubelet.
    NodeDeleted,
    /// OpenShift's machine-config-daemon cannot apply a Node's configuration.
    /// Remedy: Remove the cause that the message quotes.
    NodeConfigFailed,
    /// The machine API has launched a second VM for a Machine.
    /// Remedy: Exclude the Machine from draining, and delete it.
    InstanceReplaced,
    /// A Node or Machine should have gone, and stays.
    /// Remedy: Read the log of the controller that should remove it.
    RemovalStuck,
    /// The Windows Machine Config Operator gives up at an address that has no PTR record.
    /// Remedy: Add a PTR record, or upgrade the operator.
    ReverseLookupFailed,
    /// An object of a kind that boatswain does not know reports trouble.
    /// Remedy: See `kubectl describe`, and the log of the object's controller.
    ConditionFailing,
    /// A log ends in a Go panic.
    /// Remedy: Report it to the program's makers, and run another version meanwhile.
    Panicked,

    // The rest.
    /// A reason that a later version stored.
    /// Remedy: Use the boatswain that the cluster runs.
    #[serde(other)]
    Unrecognised,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INTRODUCTION: &str = "# Reasons\n\n\
        Each is a stable name, which [`why`](why.md), conditions, events and metrics carry. `why` fits the remedy to the case, with\n\
        the objects' names. This page is made from `crates/api/src/reason.rs` by `make docs`.\n";

    fn page() -> String {
        let (_, body) = include_str!("reason.rs").split_once("pub enum Reason {").unwrap();
        let (mut page, mut comments) = (INTRODUCTION.to_owned(), Vec::new());
        for line in body.lines().take_while(|line| *line != "}").map(str::trim) {
            if let Some(comment) = line.strip_prefix("/// ") {
                comments.push(comment);
            } else if let Some(title) = line.strip_prefix("// ") {
                page += &format!(
                    "\n## {}\n\n| Reason | Means | Remedy |\n|---|---|---|\n",
                    title.trim_end_matches('.')
                );
            } else if let Some(name) = line.strip_suffix(',') {
                let text = std::mem::take(&mut comments).join(" ");
                let (meaning, remedy) =
                    text.split_once(" Remedy: ").unwrap_or_else(|| panic!("{name} lacks a remedy"));
                page += &format!("| `{name}` | {meaning} | {remedy} |\n");
            }
        }
        page
    }

    #[test]
    fn the_page_of_reasons_is_up_to_date() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reasons.md");
        if std::env::var_os("BOATSWAIN_WRITE_DOCS").is_some() {
            std::fs::write(path, page()).unwrap();
        }
        assert!(std::fs::read_to_string(path).unwrap() == page(), "run `make docs`");
    }

    #[test]
    fn a_reason_from_a_later_version_still_parses() {
        assert_eq!(serde_json::from_str::<Reason>("\"FromTheFuture\"").unwrap(), Reason::Unrecognised);
    }
}
