//! Who may have certificates: the seam between the approver and the kinds that own machines.

use std::net::IpAddr;

use boatswain_api::{BootstrapToken, Host, ObjectRef};
use boatswain_runtime::{Cache, Index, Subscription};

const HOSTS_BY_NODE: Index<Host> = Index {
    name: "identity",
    values: |host| Identity::of_host(host).map(|identity| identity.node_name).into_iter().collect(),
};

/// What an object has recorded about its machine, as far as certificates depend on it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// The object that recorded it.
    pub owner: ObjectRef,
    /// The Node's name.
    pub node_name: String,
    /// The DNS names that a serving certificate may hold.
    pub dns_names: Vec<String>,
    /// The addresses that a serving certificate may hold.
    pub addresses: Vec<IpAddr>,
    /// The one user who may ask for a first certificate, while a join is under way.
    pub bootstrap_user: Option<String>,
    /// The UID of the machine's Node, once known.
    pub node_uid: Option<String>,
    /// The machine ID that its Node reports.
    pub machine_id: String,
    /// Whether the owner is being deleted.
    pub leaving: bool,
}

impl Identity {
    /// Only the status counts. A spec is what someone asks for, not what was found on the machine.
    pub fn of_host(host: &Host) -> Option<Self> {
        let status = host.status.as_ref()?;
        let identity = status.identity.as_ref()?;
        Some(Self {
            owner: ObjectRef::of(host),
            node_name: identity.node_name.clone(),
            dns_names: vec![identity.node_name.clone()],
            addresses: identity.node_ip.parse().iter().map(IpAddr::to_canonical).collect(),
            bootstrap_user: status.bootstrap_token.as_ref().map(BootstrapToken::user),
            node_uid: status.node_uid.clone(),
            machine_id: identity.machine_id.clone(),
            leaving: host.metadata.deletion_timestamp.is_some(),
        })
    }
}

/// A source of identities.
pub trait Identities: Send + Sync + 'static {
    /// Waits until [`claiming`](Self::claiming) can be believed.
    fn synced(&self) -> impl Future<Output = ()> + Send;

    /// The identities with this Node name, found in memory.
    fn claiming(&self, node_name: &str) -> Vec<Identity>;

    /// Calls `listener` with each Node name whose identities change.
    fn on_change(&self, listener: impl Fn(&str) + Send + Sync + 'static) -> Subscription;
}

impl Identities for Cache<Host> {
    fn synced(&self) -> impl Future<Output = ()> + Send {
        Cache::synced(self)
    }

    fn claiming(&self, node_name: &str) -> Vec<Identity> {
        self.lookup(&HOSTS_BY_NODE, node_name).iter().filter_map(|host| Identity::of_host(host)).collect()
    }

    fn on_change(&self, listener: impl Fn(&str) + Send + Sync + 'static) -> Subscription {
        self.subscribe(move |_, old, new| {
            let (old, new) = (old.and_then(Identity::of_host), new.and_then(Identity::of_host));
            if old != new {
                old.iter().chain(&new).for_each(|identity| listener(&identity.node_name));
            }
        })
    }
}
