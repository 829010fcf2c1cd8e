//! The `KIND/NAME` argument of `why`, `pause` and `resume`.

use std::{fmt, str::FromStr};

use boatswain_api::{ObjectRef, machines, network, operators, releases, text::one_line, windows};

use crate::kinds::{CSR, Kind, plural};

const QUOTE_LIMIT: usize = 80;

/// An object named on the command line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// A Host, by name.
    Host(String),
    /// A HostProfile, by name.
    HostProfile(String),
    /// A Machine, MachineSet or MachineHealthCheck. The caller adds its namespace.
    MachineApi(ObjectRef),
    /// A CloudAccount, by name.
    CloudAccount(String),
    /// A HostSubnet or ClusterNetwork.
    Network(ObjectRef),
    /// The one ClusterVersion.
    ClusterVersion,
    /// A CatalogSource, Subscription, InstallPlan, ClusterServiceVersion or OperatorGroup. The caller adds its namespace.
    Operators(ObjectRef),
    /// A Node, by name.
    Node(String),
    /// A CertificateSigningRequest, by name.
    Csr(String),
    /// The `windows-instances` ConfigMaps.
    Instances,
    /// An object that boatswain does not keep. If its kind is not known, that is as it was typed.
    Other(ObjectRef),
}

/// An argument that names no object.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TargetError {
    /// It is not a kind, a slash and a name.
    #[error("\"{0}\" is not of the form KIND/NAME, as host/worker-1 is")]
    Form(String),
    /// Objects of this kind are never stuck.
    #[error("{0} are never stuck; name the object that they are about")]
    Kind(String),
    /// It names a ConfigMap that boatswain does not explain.
    #[error("the only ConfigMap that can be explained is {}", windows::INSTANCES)]
    ConfigMap,
    /// It names a ClusterVersion that does not count.
    #[error("the only ClusterVersion that counts is named {}", releases::names::VERSION)]
    ClusterVersion,
}

impl Target {
    /// The object that is meant.
    pub fn object(&self) -> ObjectRef {
        match self {
            Self::Host(name) => ObjectRef::cluster("Host", name),
            Self::HostProfile(name) => ObjectRef::cluster("HostProfile", name),
            Self::MachineApi(object)
            | Self::Network(object)
            | Self::Operators(object)
            | Self::Other(object) => object.clone(),
            Self::CloudAccount(name) => ObjectRef::cluster("CloudAccount", name),
            Self::ClusterVersion => ObjectRef::cluster("ClusterVersion", releases::names::VERSION),
            Self::Node(name) => ObjectRef::cluster("Node", name),
            Self::Csr(name) => ObjectRef::cluster("CertificateSigningRequest", name),
            Self::Instances => ObjectRef::cluster("ConfigMap", windows::INSTANCES),
        }
    }

    /// The object, if its namespace may have to be found.
    pub(crate) fn object_mut(&mut self) -> Option<&mut ObjectRef> {
        match self {
            Self::MachineApi(object) | Self::Operators(object) | Self::Other(object) => Some(object),
            _ => None,
        }
    }

    /// Whether every explanation reads its kind.
    pub(crate) fn is_always_read(&self) -> bool {
        Kind::named(&self.object().kind).is_some_and(|kind| kind.is_read)
    }

    /// Whether `object` has its name and its kind, in any namespace.
    pub(crate) fn may_mean(&self, object: &ObjectRef) -> bool {
        let (Self::MachineApi(own) | Self::Operators(own) | Self::Other(own)) = self else { return false };
        let word = own.kind.split('.').next().unwrap_or_default();
        own.name == object.name
            && (word.eq_ignore_ascii_case(&object.kind) || word.eq_ignore_ascii_case(&plural(&object.kind)))
    }
}

impl FromStr for Target {
    type Err = TargetError;

    /// Takes kinds as kubectl does, and `KIND/NAMESPACE/NAME` as reports give it.
    fn from_str(text: &str) -> Result<Self, TargetError> {
        let parts = Vec::from_iter(text.trim().split('/'));
        let is_word = |part: &&str| {
            !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:".contains(c))
        };
        let (given, namespace, name) = match parts.as_slice() {
            [kind, name] if parts.iter().all(is_word) => (*kind, None, *name),
            [kind, namespace, name] if parts.iter().all(is_word) => {
                (*kind, Some((*namespace).to_owned()), *name)
            }
            _ => return Err(TargetError::Form(one_line(text, QUOTE_LIMIT))),
        };
        let Some(kind) = Kind::called(given) else {
            return Ok(Self::Other(ObjectRef { namespace, ..ObjectRef::cluster(given, name) }));
        };
        if namespace.is_some() && !kind.is_namespaced {
            return Err(TargetError::Form(one_line(text, QUOTE_LIMIT)));
        }
        let (object, name) =
            (ObjectRef { namespace, ..ObjectRef::cluster(kind.name, name) }, name.to_owned());
        Ok(match (kind.name, kind.group()) {
            ("Host", _) => Self::Host(name),
            ("HostProfile", _) => Self::HostProfile(name),
            ("CloudAccount", _) => Self::CloudAccount(name),
            ("Node", _) => Self::Node(name),
            (CSR, _) => Self::Csr(name),
            ("ClusterVersion", _) if name == releases::names::VERSION => Self::ClusterVersion,
            ("ClusterVersion", _) => return Err(TargetError::ClusterVersion),
            ("ConfigMap", _) if name == windows::INSTANCES => Self::Instances,
            ("ConfigMap", _) => return Err(TargetError::ConfigMap),
            ("Event" | "Lease", _) => return Err(TargetError::Kind(plural(kind.name))),
            (_, machines::names::GROUP) => Self::MachineApi(object),
            (_, network::names::GROUP) => Self::Network(object),
            (_, operators::names::GROUP) => Self::Operators(object),
            _ => Self::Other(object),
        })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.object().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kinds_are_spelled_as_kubectl_takes_and_prints_them() {
        for (text, expected) in [
            ("host/a", "Host/a"),
            (" HOSTS/a.example.com ", "Host/a.example.com"),
            ("host.boatswain.dev/a", "Host/a"),
            ("HostProfile/default", "HostProfile/default"),
            ("cm/windows-instances", "ConfigMap/windows-instances"),
            ("no/a", "Node/a"),
            ("subs/a", "Subscription/a"),
            ("clusterserviceversion.operators.coreos.com/a.v1", "ClusterServiceVersion/a.v1"),
            ("machine.machine.openshift.io/a", "Machine/a"),
            ("deploy/shop/web", "Deployment/shop/web"),
            ("host.example.com/a", "host.example.com/a"),
            ("mhc/a", "MachineHealthCheck/a"),
            ("csr/node-csr-Ab_c", "CertificateSigningRequest/node-csr-Ab_c"),
            ("certificatesigningrequest.certificates.k8s.io/a", "CertificateSigningRequest/a"),
        ] {
            assert_eq!(text.parse::<Target>().unwrap().to_string(), expected);
        }
    }

    #[test]
    fn anything_else_says_what_is_expected() {
        for text in ["", "/a", "worker-1", "host/", "host/a/b", "host/a\x1b[2J"] {
            assert!(matches!(text.parse::<Target>(), Err(TargetError::Form(_))), "{text:?}");
        }
        assert_eq!("configmap/other".parse::<Target>(), Err(TargetError::ConfigMap));
        assert!(matches!("event/a".parse::<Target>(), Err(TargetError::Kind(_))));
    }
}
