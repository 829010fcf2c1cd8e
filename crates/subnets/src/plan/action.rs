//! The writes that a plan can ask for.

use std::net::Ipv4Addr;

use boatswain_api::network::{HostSubnet, names};
use ipnet::Ipv4Net;
use jiff::Timestamp;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Action {
    /// Creates a HostSubnet. One that was `requested` takes the place of the one that asked, if that is still there.
    Create { draft: Box<HostSubnet>, requested: bool },
    /// Answers a request for a subnet with the one that it has already.
    Confirm,
    /// Ties the HostSubnet to this Node, and calls off its release.
    Bind { uid: String, host_ip: Option<Ipv4Addr> },
    /// Notes until when the HostSubnet of a Node that is gone is kept.
    Hold(Timestamp),
    /// Deletes the HostSubnet of a Node that is gone.
    Release,
    /// Writes the subnet on the Node.
    Publish { subnet: Ipv4Net, as_pod_cidr: bool, as_overlay: bool },
    /// Sets the Node's `NetworkUnavailable` condition to False.
    DeclareRoute,
}

impl Action {
    /// Completes "would …" and "cannot …".
    pub(crate) fn describe(&self, name: &str) -> String {
        match self {
            Self::Create { draft, requested } => {
                let verb = if *requested { "recreate" } else { "create" };
                format!("{verb} HostSubnet/{name} with {}", draft.subnet)
            }
            Self::Confirm => {
                format!("take the annotation {} off HostSubnet/{name}", names::ASSIGN_ANNOTATION)
            }
            Self::Bind { host_ip: None, .. } => format!("tie HostSubnet/{name} to its Node"),
            Self::Bind { host_ip: Some(address), .. } => {
                format!("tie HostSubnet/{name} to its Node at {address}")
            }
            Self::Hold(_) => format!("start the grace period of HostSubnet/{name}, whose Node is gone"),
            Self::Release => format!("delete HostSubnet/{name}, whose Node is gone"),
            Self::Publish { subnet, .. } => format!("write {subnet} on Node/{name}"),
            Self::DeclareRoute => format!("clear NetworkUnavailable on Node/{name}"),
        }
    }
}
