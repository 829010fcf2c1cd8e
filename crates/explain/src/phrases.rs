//! Reads the sentences that Kubernetes' components write, which timelines and causes both rest on.

use boatswain_api::ObjectRef;

/// What lies between `start` and the next `end`, or the text's end.
pub(crate) fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    text.split_once(start)?.1.split(end).next().filter(|found| !found.is_empty())
}

pub(crate) fn has_any(text: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| text.contains(phrase))
}

/// Whether `text` has `name`, and not merely a longer name that holds it.
pub(crate) fn mentions(text: &str, name: &str) -> bool {
    words(text).any(|word| word == name)
}

/// The runs of `text` that may be names or IPv4 addresses.
pub(crate) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '.')
        .map(|word| word.trim_end_matches('.'))
}

/// The object in `namespace` of which `message` says that it is not found.
pub(crate) fn missing_object(message: &str, namespace: &str) -> Option<ObjectRef> {
    let (start, name) = message.split_once("\" not found")?.0.rsplit_once(" \"")?;
    let kind = match start.rsplit([' ', '[']).next()?.split('.').next()?.trim_end_matches('s') {
        "secret" => "Secret",
        "configmap" => "ConfigMap",
        "serviceaccount" => "ServiceAccount",
        "persistentvolumeclaim" => "PersistentVolumeClaim",
        "storagecla" => return Some(ObjectRef::cluster("StorageClass", name)),
        _ => return None,
    };
    let namespace = Some(namespace.to_owned()).filter(|namespace| !namespace.is_empty());
    Some(ObjectRef { namespace, ..ObjectRef::cluster(kind, name) })
}

/// Why an image could not be pulled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PullFailure {
    Cancelled,
    Throttled,
    Untrusted,
    Unreachable,
    Denied,
    Absent,
    BadName,
    Forbidden,
}

impl PullFailure {
    pub(crate) fn of(message: &str) -> Option<Self> {
        // Where there is a mirror, the source is not meant to answer.
        let message = between(message, "Mirrors also failed: [", "])").unwrap_or(message).to_lowercase();
        let signs: [(Self, &[&str]); 8] = [
            (Self::BadName, &["invalid reference format", "couldn't parse image", "invalidimagename"]),
            (Self::Forbidden, &["pull policy of never", "errimageneverpull"]),
            (Self::Cancelled, &["context canceled", "code = canceled"]),
            (Self::Throttled, &["toomanyrequests", "too many requests", "qps exceeded"]),
            (Self::Untrusted, &["x509:", "http response to https client"]),
            (
                Self::Unreachable,
                &["dial tcp", "no such host", "i/o timeout", "deadline exceeded", "connection reset"],
            ),
            (
                Self::Denied,
                &["unauthorized", "denied", "authentication required", "forbidden", "no basic auth"],
            ),
            (Self::Absent, &["not found", "manifest unknown", "name unknown", "no match for platform"]),
        ];
        signs.into_iter().find(|(_, phrases)| has_any(&message, phrases)).map(|(failure, _)| failure)
    }

    /// A headline, the likely cause, and the remedy.
    pub(crate) fn told(self) -> [&'static str; 3] {
        match self {
            Self::Cancelled => [
                "Image pulls were cancelled",
                "The runtime gave up before the registry had answered, as it does when either is slow.",
                "The kubelet tries again. If that keeps failing, check the node's link to the registry, and its disk.",
            ],
            Self::Throttled => [
                "Image pulls were throttled",
                "The registry or the kubelet limits how often images are pulled.",
                "Pull with credentials, or from a mirror.",
            ],
            Self::Untrusted => [
                "The registry is not trusted",
                "The node does not trust the registry's certificate, or the registry has none.",
                "Add the registry's CA to the nodes' container runtime.",
            ],
            Self::Unreachable => [
                "The registry cannot be reached",
                "The node cannot resolve the registry's name, or has no way to it.",
                "Check the registry's name in the image, and the node's DNS, proxy and firewall.",
            ],
            Self::Denied => [
                "Image pulls were denied",
                "The pod has no credentials for the repository, or the repository does not exist.",
                "Check the image's name, and give the pod an imagePullSecret that may read it.",
            ],
            Self::Absent => [
                "An image does not exist",
                "The registry has no such tag or digest for this platform.",
                "Push the image, or name another.",
            ],
            Self::BadName => {
                ["An image's name is invalid", "The name does not parse.", "Correct the image's name."]
            }
            Self::Forbidden => [
                "An image may not be pulled",
                "The node lacks the image, and imagePullPolicy is Never.",
                "Load the image onto the node, or change the policy.",
            ],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_object_is_named_by_any_component() {
        for (message, expected) in [
            (r#"MountVolume.SetUp failed for volume "v" : secret "s" not found"#, Some("Secret/n/s")),
            (r#"configmaps "c" not found"#, Some("ConfigMap/n/c")),
            (
                r#"0/1 nodes are available: persistentvolumeclaim "p" not found."#,
                Some("PersistentVolumeClaim/n/p"),
            ),
            (r#"storageclass.storage.k8s.io "fast" not found"#, Some("StorageClass/fast")),
            (r#"node "a" not found"#, None),
        ] {
            assert_eq!(missing_object(message, "n").map(|object| object.to_string()).as_deref(), expected);
        }
    }

    #[test]
    fn a_name_within_a_longer_one_is_no_mention() {
        assert!(mentions("Cluster operators dns, ingress.", "ingress"));
        assert!(
            !mentions("operator kube-apiserver on 10.0.0.51", "apiserver")
                && !mentions("10.0.0.51", "10.0.0.5")
        );
    }
}
