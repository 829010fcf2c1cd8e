//! What a plan can do to Hosts.

use boatswain_api::{Host, HostSpec, names};
use kube::ResourceExt;

use crate::record::Record;

/// Each holds the Host as it should be, with the UID and version that the plan saw.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Action {
    Create(Box<Host>),
    Update(Box<Host>),
    /// Deletes a Host whose entry was dropped.
    Remove(Box<Host>),
    /// Deletes a Host that never changed its machine, because that machine is another Host's.
    Discard(Box<Host>),
}

impl Action {
    pub(super) fn update(host: &Host, spec: HostSpec, record: &Record) -> Self {
        let mut host = Host { spec, ..host.clone() };
        host.annotations_mut().insert(names::INSTANCE_ANNOTATION.to_owned(), record.annotation());
        Self::Update(Box::new(host))
    }

    pub(crate) fn host(&self) -> &Host {
        let (Self::Create(host) | Self::Update(host) | Self::Remove(host) | Self::Discard(host)) = self;
        host
    }

    /// Whether it stores what a dropped Host awaits. That must come before the awaited entries get their
    /// Hosts, after which they no longer look new.
    pub(crate) fn is_hold(&self) -> bool {
        matches!(self, Self::Update(host) if Record::of(host).is_some_and(|record| record.awaits.is_some()))
    }

    /// Completes "would …" and "cannot …".
    pub(crate) fn describe(&self) -> String {
        let (name, HostSpec { user, address, .. }) = (self.host().name_any(), &self.host().spec);
        match self {
            Self::Create(_) => format!(
                "create Host/{name} for {user} at {address}, which joins it, or adopts and upgrades it"
            ),
            Self::Update(_) if self.is_hold() => format!("hold Host/{name}, whose entry was dropped"),
            Self::Update(_) => format!("update Host/{name} for {user} at {address}"),
            Self::Remove(_) => format!("delete Host/{name}, whose entry was dropped"),
            Self::Discard(_) => format!("delete Host/{name}, whose machine is another Host's"),
        }
    }
}
