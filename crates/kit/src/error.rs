//! What can go wrong with a kit, and what to do about each case.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use boatswain_api::Artifact;
use boatswain_api::text::one_line;
use boatswain_registry::Fault;
use boatswain_registry::http::redact;

/// A failed operation on a kit. It never shows the credentials in a URL.
#[derive(Clone, Debug)]
pub struct Error {
    operation: String,
    /// Shared, because everyone who waited for a download learns how it failed.
    cause: Arc<Cause>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error("it has no kubelet")]
    NoKubelet,
    #[error("it lists {0} more than once")]
    Duplicate(boatswain_api::Component),
    #[error("{1} hosts have no use for {0}")]
    Unsuited(boatswain_api::Component, boatswain_api::Os),
    #[error("its sha256 is not 64 hexadecimal digits")]
    InvalidChecksum,
    #[error("the URL is not valid")]
    InvalidUrl,
    #[error("it is not a Kubernetes version")]
    InvalidVersion,
    #[error("local files are not allowed")]
    NoLocalRoot,
    #[error("the file is outside {}", .0.display())]
    OutsideLocalRoot(PathBuf),
    #[error("cannot read the file")]
    LocalFile(#[source] io::Error),
    #[error(transparent)]
    Http(Fault),
    #[error(transparent)]
    Registry(Fault),
    #[error("it has no checksum for {0}")]
    NoPublishedChecksum(String),
    #[error("its SHA-256 is {actual}, not {expected}")]
    Mismatch { expected: String, actual: String },
    #[error("it exceeds the limit of {0} {1}")]
    Limit(u64, &'static str),
    #[error("cannot unpack it")]
    Corrupt(#[source] io::Error),
    #[error("the archive {0}")]
    Layout(String),
    #[error("cannot write {}", .0.display())]
    Disk(PathBuf, #[source] io::Error),
    #[error("the work was interrupted")]
    Interrupted(#[source] tokio::task::JoinError),
}

impl Cause {
    /// For `map_err`, on a write to `path`.
    pub(crate) fn disk(path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| Self::Disk(path.to_owned(), error)
    }
}

impl Error {
    pub(crate) fn new(operation: impl AsRef<str>, cause: Cause) -> Self {
        Self { operation: one_line(operation.as_ref(), 512), cause: Arc::new(cause) }
    }

    pub(crate) fn fetching(artifact: &Artifact, cause: Cause) -> Self {
        let Artifact { component, os, arch, url, .. } = artifact;
        Self::new(format!("fetch {component} for {os}/{arch} from {}", redact(url)), cause)
    }

    pub(crate) fn is_not_found(&self) -> bool {
        matches!(&*self.cause, Cause::Http(fault) if fault.is_not_found())
    }

    /// A sentence on what to do.
    pub fn remedy(&self) -> String {
        match &*self.cause {
            Cause::NoKubelet => "Add a kubelet for this platform to the profile's spec.kit.artifacts.",
            Cause::Duplicate(_) => "Keep one entry for each component and platform in spec.kit.artifacts.",
            Cause::Unsuited(..) => "Remove that entry from spec.kit.artifacts, or correct its os.",
            Cause::InvalidChecksum => "Set the artifact's sha256 to what `sha256sum` prints for the file.",
            Cause::InvalidUrl | Cause::Registry(Fault::InvalidReference(_)) => {
                "Write the URL as https://HOST/PATH, file:///PATH or oci://REGISTRY/REPOSITORY."
            }
            Cause::InvalidVersion => "Give a full version, such as v1.35.3.",
            Cause::NoLocalRoot | Cause::OutsideLocalRoot(_) => {
                "Give `boatswain run`, and `host plan` too, a --local-root that holds the file, or serve the kit \
                 over HTTPS or from a registry."
            }
            Cause::LocalFile(_) => "Check that the file exists where boatswain runs, and that it may read it.",
            Cause::Registry(Fault::InvalidCredentials(_)) => {
                "Make the kit's pull Secret again with `kubectl create secret docker-registry`."
            }
            Cause::Registry(fault) if fault.is_denied() => {
                "Set spec.kit.pullSecret to a Secret in boatswain-system with credentials for this registry."
            }
            Cause::Registry(fault) if fault.is_not_found() => {
                "Check the repository and the sha256, or push the kit again with `boatswain kit build`."
            }
            Cause::Http(fault) if fault.is_denied() => "Check the URL's credentials, and that they have not expired.",
            Cause::Http(fault) if fault.is_not_found() => "Check the URL, and that this version has been published there.",
            Cause::Http(_) | Cause::Registry(_) => {
                "Check that the server is up, trusted and reachable from where boatswain runs (HTTPS_PROXY and \
                 SSL_CERT_FILE apply). For an air gap, make a kit with `boatswain kit build`."
            }
            Cause::NoPublishedChecksum(_) => "Check that the server offers the project's checksum file unchanged.",
            Cause::Mismatch { .. } => {
                "Check that the URL leads to the intended file. Change the sha256 only if you trust the new content."
            }
            Cause::Limit(..) => "Check that the URL leads to the intended file. Split a large image archive in several.",
            Cause::Corrupt(_) | Cause::Layout(_) => {
                "Use a gzipped tar archive laid out as the component's project releases it."
            }
            Cause::Disk(..) => "Make room in that folder, and check that boatswain may write to it.",
            Cause::Interrupted(_) => "Try again.",
        }
        .to_owned()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot {}", self.operation)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&*self.cause)
    }
}

/// Runs disk work off the async threads.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Cause> + Send + 'static,
) -> Result<T, Cause> {
    tokio::task::spawn_blocking(work).await.map_err(Cause::Interrupted)?
}
