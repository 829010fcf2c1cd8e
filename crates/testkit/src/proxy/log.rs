//! What the proxy records about a request, and how it tells writes from housekeeping.

use std::fmt;

use http::{Method, Uri};

/// What a request is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// A get or a list.
    Read,
    /// A watch.
    Watch,
    /// A change to the cluster's state.
    Write,
    /// A change to a Lease other than a Node's: leader election.
    Lease,
    /// A change to an Event.
    Event,
    /// A question in the shape of a write: an access or token review, or a dry run.
    Review,
}

/// One request that reached the proxy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoggedRequest {
    /// Its method.
    pub method: Method,
    /// Its path, without the query.
    pub path: String,
    /// Its query, or nothing.
    pub query: String,
    /// What it is for.
    pub class: Class,
    /// Whether the proxy passed it on.
    pub forwarded: bool,
    /// The server's answer if it was passed on, or else the proxy's own. `None` while there is neither.
    pub status: Option<u16>,
}

impl LoggedRequest {
    pub(super) fn new(method: &Method, uri: &Uri) -> Self {
        let (path, query) = (uri.path().to_owned(), uri.query().unwrap_or_default().to_owned());
        let class = classify(method, &path, &query);
        Self { method: method.clone(), path, query, class, forwarded: false, status: None }
    }

    /// Whether it asks to change the cluster's state.
    pub(super) fn is_write(&self) -> bool {
        self.class == Class::Write
    }
}

impl fmt::Display for LoggedRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.method, self.path)?;
        self.status.map_or(Ok(()), |status| write!(f, " {status}"))
    }
}

fn classify(method: &Method, path: &str, query: &str) -> Class {
    let has = |parameter: &str| query.split('&').any(|pair| pair == parameter);
    if method.is_safe() {
        return if has("watch=true") || has("watch=1") { Class::Watch } else { Class::Read };
    }
    let segments: Vec<&str> = path.split('/').skip(1).collect();
    let (group, rest) = match segments.as_slice() {
        ["api", _, rest @ ..] => ("", rest),
        ["apis", group, _, rest @ ..] => (*group, rest),
        _ => return Class::Write,
    };
    let (namespace, resource) = match rest {
        ["namespaces", namespace, resource, ..] => (*namespace, *resource),
        _ => ("", rest.first().copied().unwrap_or_default()),
    };
    match (group, resource) {
        _ if has("dryRun=All") => Class::Review,
        ("authentication.k8s.io" | "authorization.k8s.io", _) => Class::Review,
        ("" | "events.k8s.io", "events") => Class::Event,
        ("coordination.k8s.io", "leases") if namespace != "kube-node-lease" => Class::Lease,
        _ => Class::Write,
    }
}
