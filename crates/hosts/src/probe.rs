//! What one look at a machine found.

use std::collections::{BTreeMap, BTreeSet};

use boatswain_api::{Arch, Os};
use jiff::{SignedDuration, Timestamp};

/// A machine's state. Times in it are by the machine's own clock.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Probe {
    pub os: Os,
    pub arch: Arch,
    pub hostname: String,
    pub machine_id: String,
    /// The machine's end of the SSH connection.
    pub local_address: String,
    /// How far the machine's clock is ahead of ours.
    pub clock_offset: SignedDuration,
    pub swap_enabled: bool,
    pub uses_resolved: bool,
    /// Where the machine has the programs that a kit may leave out.
    pub programs: BTreeMap<String, String>,
    /// Why it looks as if a kubelet is set up here.
    pub kubelet_sign: Option<String>,
    pub files: BTreeMap<String, FileState>,
    pub services: BTreeMap<Service, ServiceState>,
    pub client_certificate: Option<ClientCertificate>,
    /// The ID of the bootstrap token that the kubelet was given.
    pub token_id: Option<String>,
    pub ledger: Ledger,
}

/// What boatswain has noted on the machine itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Ledger {
    pub owner: Option<Owner>,
    /// The last revision that was applied in full.
    pub revision: Option<String>,
    /// The files that boatswain wrote.
    pub files: BTreeSet<String>,
    /// The digests of content that was sent and waits to be used.
    pub staged: BTreeSet<String>,
    /// The digests of image archives that were imported.
    pub imported: BTreeSet<String>,
    /// When boatswain last started the kubelet.
    pub started: Option<Timestamp>,
    /// Whether the files from before an upgrade are being kept.
    pub can_roll_back: bool,
}

/// The cluster and the Host that a machine belongs to, by UID.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Owner {
    pub cluster: String,
    pub host: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct FileState {
    pub sha256: String,
    pub mode: u32,
    /// Changes whenever the file does, so the next probe need not hash a file that still has it.
    pub stamp: String,
}

/// In the order in which they start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Service {
    Containerd,
    Kubelet,
}

impl Service {
    pub(crate) const ALL: [Self; 2] = [Self::Containerd, Self::Kubelet];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Containerd => "containerd",
            Self::Kubelet => "kubelet",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ServiceState {
    pub enabled: bool,
    /// Running, or about to be started again by the service manager.
    pub started: bool,
    /// Its files changed, and it has not been restarted since.
    pub stale: bool,
    /// Its last words, if it keeps failing.
    pub crash: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ClientCertificate {
    pub user: String,
    pub expires: Timestamp,
}

impl Probe {
    pub(crate) fn has_credentials(&self, node_name: &str, now: Timestamp) -> bool {
        self.client_certificate.as_ref().is_some_and(|certificate| {
            certificate.user.strip_prefix("system:node:") == Some(node_name) && certificate.expires > now
        })
    }

    /// A service that keeps failing, as a sentence without its full stop.
    pub(crate) fn crash(&self) -> Option<String> {
        self.services.iter().find_map(|(service, state)| {
            state.crash.as_ref().map(|words| format!("{} keeps failing: {words}", service.name()))
        })
    }

    /// How long ago boatswain last started the kubelet.
    pub(crate) fn since_start(&self, now: Timestamp) -> SignedDuration {
        let since = |started| now.duration_since(started).saturating_add(self.clock_offset);
        self.ledger.started.map_or(SignedDuration::MAX, since)
    }
}
