//! A stock cloud controller manager: whether one runs, and which of its work on Nodes is switched on.

use boatswain_api::{Blocker, ObjectRef, Reason};
use boatswain_runtime::{ApiError, ApiResultExt, Guarded};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Pod};
use kube::{Api, Client, ResourceExt, api::ListParams};

/// The name of its leader Lease, in any namespace.
pub const LEASE: &str = "cloud-controller-manager";
/// The annotation on that Lease by which a person states its `--controllers`, where no pod shows them.
const CONTROLLERS_ANNOTATION: &str = "boatswain.dev/controllers";
/// The labels that its makers' charts and OpenShift give its pods.
const SELECTORS: [&str; 2] = [
    "k8s-app in (cloud-controller-manager,aws-cloud-controller-manager,azure-cloud-controller-manager)",
    "component=cloud-controller-manager",
];

/// One that runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stock {
    /// Its Lease.
    pub lease: ObjectRef,
    /// Whether it initialises the Nodes in its account.
    pub initialises: bool,
    /// Whether it deletes each NotReady Node that is not in its account.
    pub deletes: bool,
    /// The Nodes that it runs on, as far as that is known.
    pub nodes: Vec<String>,
}

impl Stock {
    /// `pods` are those of [`pods`]. Without any, all its work is taken to be on.
    pub fn of(lease: &Lease, pods: &[Pod]) -> Self {
        let is_running = |pod: &&Pod| {
            let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
            !matches!(phase, Some("Succeeded" | "Failed"))
        };
        let pods: Vec<&Pod> = pods.iter().filter(is_running).collect();
        let mut lists: Vec<String> = pods.iter().map(|pod| controllers(pod)).collect();
        if lists.is_empty() {
            lists.push(lease.annotations().get(CONTROLLERS_ANNOTATION).map_or("*", |list| list).to_owned());
        }
        let runs = |controller: &str| lists.iter().any(|list| is_enabled(controller, list));
        Self {
            lease: ObjectRef::of(lease),
            initialises: runs("cloud-node"),
            deletes: runs("cloud-node-lifecycle"),
            nodes: pods.iter().filter_map(|pod| pod.spec.as_ref()?.node_name.clone()).collect(),
        }
    }

    /// The blocker for what it holds back or endangers.
    pub fn blocker(&self, reason: Reason, message: &str) -> Blocker {
        let mut remedy =
            "Add `-cloud-node-lifecycle` to its `--controllers`, which are `*` by default, and let \
                          boatswain's `nodes` component do that work."
                .to_owned();
        if self.nodes.is_empty() {
            remedy += &format!(
                " No pod shows its flags, so then run `kubectl -n {} annotate lease {LEASE} \
                 '{CONTROLLERS_ANNOTATION}=*,-cloud-node-lifecycle'`.",
                self.lease.namespace.as_deref().unwrap_or_default()
            );
        }
        Blocker::new(reason, self.lease.clone(), message, remedy)
    }
}

/// How much longer the Lease holds, if it does.
pub fn time_left(lease: &Lease, now: Timestamp) -> Option<SignedDuration> {
    let end = boatswain_api::lease::end(lease.spec.as_ref()?, None)?;
    Some(end.duration_since(now)).filter(SignedDuration::is_positive)
}

/// Whether these are the labels of one of [`pods`].
pub fn labels_its_pod(labels: &std::collections::BTreeMap<String, String>) -> bool {
    let names = |selector: &str, value: &String| {
        selector.split(['(', ',', ')', '=']).skip(1).any(|name| name == value)
    };
    ["k8s-app", "component"]
        .into_iter()
        .zip(SELECTORS)
        .any(|(key, selector)| labels.get(key).is_some_and(|it| names(selector, it)))
}

/// The pods that may hold the Lease.
pub async fn pods(client: Client, lease: &Lease) -> Result<Vec<Pod>, ApiError> {
    let namespace = lease.namespace().unwrap_or_default();
    let (api, mut pods) = (Api::<Guarded<Pod>>::namespaced(client, &namespace), Vec::new());
    for selector in SELECTORS {
        let listed = api.list(&ListParams::default().labels(selector)).await;
        pods.extend(
            listed
                .during(|| format!("list the pods in {namespace}"))?
                .into_iter()
                .filter_map(|pod| pod.0.ok()),
        );
    }
    Ok(pods)
}

/// The pod's `--controllers`, which add up. OpenShift has them within a shell script.
fn controllers(pod: &Pod) -> String {
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    let lines = containers.flat_map(|container| container.command.iter().chain(&container.args).flatten());
    let words = lines.flat_map(|line| line.split(|c: char| c.is_whitespace() || "=\"'\\".contains(c)));
    let mut words = words.filter(|word| !word.is_empty());
    let lists = std::iter::from_fn(|| words.find(|word| *word == "--controllers").and_then(|_| words.next()));
    Some(lists.collect::<Vec<_>>().join(","))
        .filter(|list| !list.is_empty())
        .unwrap_or_else(|| "*".to_owned())
}

/// The first entry that names the controller decides, under its old name or its new one.
fn is_enabled(controller: &str, list: &str) -> bool {
    let mut entries = list.split(',').map(|entry| entry.trim().trim_end_matches("-controller"));
    match entries.clone().find(|entry| entry.trim_start_matches('-') == controller) {
        Some(entry) => entry == controller,
        None => entries.any(|entry| entry == "*"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn lease(annotations: Value) -> Lease {
        let spec = json!({ "holderIdentity": "a", "leaseDurationSeconds": 15, "renewTime": "2030-01-01T00:00:00.000000Z" });
        serde_json::from_value(json!({ "metadata": { "annotations": annotations }, "spec": spec })).unwrap()
    }

    fn pod(arguments: &[&str]) -> Pod {
        serde_json::from_value(json!({ "spec": { "containers": [{ "name": "c", "args": arguments }] } }))
            .unwrap()
    }

    #[test]
    fn its_flags_are_read_however_they_are_written() {
        for (arguments, expected) in [
            (&["--v=2"][..], (true, true)),
            (&["--controllers=*,-cloud-node-lifecycle"], (true, false)),
            (&["--controllers", "*,-cloud-node-lifecycle-controller"], (true, false)),
            (&["--controllers=*", "--controllers=-cloud-node"], (false, true)),
            (&["--controllers=service-lb-controller,route"], (false, false)),
            (&["-c", "exec /bin/manager \\\n  --controllers=\"*,-cloud-node\" \\\n  --v=3"], (false, true)),
        ] {
            let stock = Stock::of(&lease(json!({})), &[pod(arguments)]);
            assert_eq!((stock.initialises, stock.deletes), expected, "{arguments:?}");
        }
    }

    #[test]
    fn any_pod_may_come_to_lead_and_a_person_speaks_only_where_no_pod_does() {
        let stated = lease(json!({ CONTROLLERS_ANNOTATION: "*,-cloud-node-lifecycle" }));
        assert!(Stock::of(&lease(json!({})), &[]).deletes && !Stock::of(&stated, &[]).deletes);
        assert!(Stock::of(&stated, &[pod(&["--controllers=service"]), pod(&[])]).deletes);
    }

    #[test]
    fn a_lease_holds_for_its_duration() {
        let left = |now: &str| time_left(&lease(json!({})), now.parse().unwrap()).map(|left| left.as_secs());
        assert_eq!((left("2030-01-01T00:00:10Z"), left("2030-01-01T00:00:15Z")), (Some(5), None));
    }
}
