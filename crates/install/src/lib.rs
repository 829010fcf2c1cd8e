//! `boatswain install` and `uninstall`.
//!
//! An [`Installation`] is turned into objects without I/O. Each bears our labels, and nothing without
//! them is ever changed or deleted.

mod apply;
mod change;
mod deployment;
mod finalizers;
mod kind;
mod objects;
mod power;
mod uninstall;

use boatswain_api::ObjectRef;
use boatswain_runtime::{ApiError, Permission};
pub use change::{Change, Outcome};
use kube::Client;
use serde_json::Value;
pub use uninstall::Removal;

/// What to install.
#[derive(Clone, Debug, Default)]
pub struct Installation {
    /// The container image. Without one there is no Deployment, for a boatswain that runs outside the cluster.
    pub image: Option<String>,
    /// How many pods the Deployment has. One leads, and the others stand by.
    pub replicas: u16,
    /// The components to run.
    pub components: Vec<String>,
    /// Whether someone named them. The default never takes the place of more that are running.
    pub are_components_named: bool,
    /// What those components need. The runtime's own needs are added.
    pub permissions: Vec<Permission>,
    /// The namespaces that hold Machines. Those that are missing are made.
    pub machine_namespaces: Vec<String>,
    /// Where the balancer's speakers run. It is made if it is missing.
    pub balancer_namespace: String,
    /// What they need.
    pub speaker_permissions: Vec<Permission>,
    /// Whether to install the CRDs and nothing else.
    pub crds_only: bool,
}

/// Why an install or uninstall stopped. Running it again goes on from there.
#[derive(Debug, thiserror::Error)]
pub enum InstallError {
    /// Another's object has a name that is needed.
    #[error("{0} exists and is not boatswain's, so nothing was installed; remove or rename it")]
    NameTaken(ObjectRef),
    /// An update would stop components that nobody asked to stop.
    #[error(
        "the Deployment runs {0}, so nothing was installed; give --components, and the other flags of the first install"
    )]
    ComponentsUnnamed(String),
    /// The API server accepted a CRD, but does not serve it.
    #[error("{0} is not established; `kubectl describe crd {name}` says why", name = .0.name)]
    NotEstablished(ObjectRef),
    /// Deleting the CRDs would delete Hosts, which removes their Nodes.
    #[error(
        "the CRDs cannot be deleted while Hosts exist, such as {0}; remove them with `boatswain host remove` \
         while the controller runs, or keep the CRDs"
    )]
    HostsExist(ObjectRef),
    /// Deleting the CRDs would delete Machines, and leave their VMs with nobody to end them.
    #[error(
        "the CRDs cannot be deleted while Machines exist, such as {0}; delete them and their sets while the \
         controller runs, or keep the CRDs"
    )]
    MachinesExist(ObjectRef),
    /// Deleting the CRDs would delete the only record of which subnet each Node's pods use.
    #[error(
        "the CRDs cannot be deleted while HostSubnets exist, such as {0}; once no pod network reads them, run \
         `boatswain uninstall` and `kubectl delete hostsubnets --all`, or keep the CRDs"
    )]
    SubnetsExist(ObjectRef),
    /// Deleting the CRDs would delete the operators' Deployments, and leave their webhooks behind.
    #[error(
        "the CRDs cannot be deleted while operators are installed, such as {0}; remove them with `boatswain operator \
         remove` while the controller runs, or keep the CRDs"
    )]
    OperatorsExist(ObjectRef),
    /// Deleting the CRDs would stop the speakers, and the traffic to every address.
    #[error(
        "the CRDs cannot be deleted while pools of addresses exist, such as {0}; delete them, or keep the CRDs"
    )]
    PoolsExist(ObjectRef),
    /// Without a controller, a removal would never end.
    #[error(
        "{0} is being removed, and only the controller can finish that; wait for it, or give --force to let it go \
         and leave whatever it still has"
    )]
    RemovalUnderWay(ObjectRef),
    /// The controller would go on, and put its finalizers back.
    #[error(
        "{0} was installed by another tool, such as Helm; remove it with that tool, and then run this again"
    )]
    RunByAnother(ObjectRef),
    /// A setting does not make a manifest.
    #[error(transparent)]
    Manifest(#[from] boatswain_manifests::Error),
    /// An object was not brought to its manifest.
    #[error("{0} is not installed")]
    NotApplied(ObjectRef, #[source] Box<boatswain_manifests::apply::Failure>),
    /// A request failed.
    #[error(transparent)]
    Api(#[from] ApiError),
}

impl Installation {
    /// The objects, in the order in which they can be applied.
    pub fn manifests(&self) -> Vec<Value> {
        objects::of(self).into_iter().map(|object| object.manifest).collect()
    }

    /// The ways in which this installation comes close to cluster-admin, each in a sentence.
    pub fn warnings(&self) -> Vec<String> {
        if self.crds_only { Vec::new() } else { power::warnings(self) }
    }

    /// Brings the cluster to this installation, and says what became of each object.
    pub async fn apply(&self, client: Client) -> Result<Vec<Change>, InstallError> {
        apply::apply(self, &client).await
    }

    fn runs(&self, wanted: &str) -> bool {
        self.components.iter().any(|component| component == wanted || component == "all")
    }
}
