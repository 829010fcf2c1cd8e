//! What the cloud and its callers say: one request a connection, then replies up to `Done` or `Failed`,
//! each a line of JSON. A listing thus needs no buffer of its own size, and one that is cut short shows.

use std::fs::File;
use std::io;
use std::net::Ipv4Addr;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use boatswain_cloud::{ErrorClass, Owner, Vm, VmState};
use k8s_openapi::api::core::v1::NodeAddress;
use serde::{Deserialize, Serialize};

/// What a VM is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum VmMode {
    /// A sandbox host, which runs its user data.
    Host,
    /// A simulated kubelet, which joins with the bootstrap token in its user data.
    Simulated,
    /// A record alone. Nothing boots.
    Instant,
}

impl VmMode {
    /// The word for it in a providerSpec.
    pub fn word(self) -> &'static str {
        match self {
            Self::Host => "host",
            Self::Simulated => "simulated",
            Self::Instant => "instant",
        }
    }
}

/// A VM in a sandbox.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LocalVm {
    /// Its ID, which is never given out again.
    pub id: String,
    /// How it stands.
    #[serde(with = "State")]
    pub state: VmState,
    /// What it is made of.
    pub mode: VmMode,
    /// Its zone.
    pub zone: String,
    /// Its host name, which its Node takes.
    pub hostname: String,
    /// Its address.
    pub address: Ipv4Addr,
    /// The cluster's ID in its tags.
    pub cluster: String,
    /// The Machine's name in its tags.
    pub machine: String,
    /// The Machine's UID in its tags.
    #[serde(rename = "machineUID")]
    pub machine_uid: String,
}

impl LocalVm {
    /// The ID that its Machine and its Node bear.
    pub fn provider_id(&self) -> String {
        format!("local:///{}/{}", self.zone, self.id)
    }
}

impl From<LocalVm> for Vm {
    fn from(vm: LocalVm) -> Self {
        let address = |kind: &str, address: String| NodeAddress { type_: kind.to_owned(), address };
        let provider_id = vm.provider_id();
        let addresses = match vm.state {
            VmState::Terminated => Vec::new(),
            _ => vec![
                address("InternalIP", vm.address.to_string()),
                address("InternalDNS", vm.hostname.clone()),
                address("Hostname", vm.hostname),
            ],
        };
        Self {
            provider_id,
            state: vm.state,
            zone: vm.zone,
            instance_type: vm.mode.word().to_owned(),
            addresses,
            interruptible: false,
            doomed: false,
            particulars: None,
            name: Some(vm.machine),
            machine_uid: Some(vm.machine_uid).filter(|uid| !uid.is_empty()),
            clusters: Some(vm.cluster).into_iter().filter(|cluster| !cluster.is_empty()).collect(),
        }
    }
}

/// A launch, but for its token and user data. Machines store this, so its form must stay readable.
#[derive(Serialize, Deserialize)]
pub(super) struct Parameters {
    pub mode: VmMode,
    pub zone: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hold: bool,
    #[serde(with = "Tags")]
    pub owner: Owner,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    /// The account that the caller expects. A later sandbox of the same name is another.
    pub account: Option<String>,
    pub call: Call,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Call {
    Hello,
    /// The user data is in base64.
    Launch {
        token: String,
        parameters: Parameters,
        user_data: String,
    },
    List(Filter),
    /// Refuses so many of the calls that controllers make next. Answers when they are used up.
    Throttle(u32),
    Tag(String, #[serde(with = "Tags")] Owner),
    /// Answers with the VM: at once, or with `wait` when the change is complete.
    Change {
        id: String,
        change: Change,
        wait: bool,
    },
}

#[derive(Serialize, Deserialize)]
pub(super) enum Filter {
    All,
    Token(String),
    Named { cluster: String, machine: String },
    Clusters(Vec<String>),
    Ids(Vec<String>),
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Change {
    Start,
    Stop,
    Terminate,
    /// Terminate, and from then on deny that it exists.
    Forget,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    Account(Account),
    Vm(LocalVm),
    Done,
    Failed(#[serde(with = "Class")] ErrorClass, String),
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Account {
    pub name: String,
    /// Whether it can launch real hosts.
    pub hosts: bool,
}

/// The way to the cloud's socket. It leads through an open folder, since a socket's path may have only 107 bytes.
pub(super) struct SocketPath(File);

impl SocketPath {
    pub(super) fn within(folder: &Path) -> io::Result<Self> {
        File::open(folder).map(Self)
    }

    pub(super) fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}/cloud.sock", self.0.as_raw_fd()).into()
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "VmState", rename_all = "kebab-case")]
enum State {
    Pending,
    Running,
    Stopping,
    Stopped,
    ShuttingDown,
    Terminated,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ErrorClass")]
enum Class {
    Invalid,
    Capacity,
    Throttled,
    Credentials,
    Transient,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Owner")]
struct Tags {
    cluster: String,
    name: String,
    uid: String,
}
