//! Services without pods or addresses, what calls them, and the budgets that select pods as they do.

use std::collections::{BTreeSet, HashMap};

use boatswain_api::{ObjectRef, Reason};
use boatswain_manifests::json::Lookup;
use kube::core::{Selector, SelectorExt};
use serde_json::Value;

use super::{condition, is_deleted, kubectl, lacking, pairs, selector, sentence, told, word};
use crate::{
    causes::Link,
    index::{Index, NamedPod},
    ours::controller_of,
    wording::counted,
};

const CONFIGURATIONS: [&str; 2] = ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"];
const SERVICE_SELECTOR: &str = "/spec/selector";
const BUDGET_SELECTOR: &str = "/spec/selector/matchLabels";

/// The pods that have a label, for each label that is selected by, and namespace.
struct Labelled<'a>(HashMap<[&'a str; 3], Vec<NamedPod<'a>>>);

fn namespace(name: &ObjectRef) -> &str {
    name.namespace.as_deref().unwrap_or_default()
}

impl<'a> Labelled<'a> {
    fn of(index: &Index<'a>) -> Self {
        let selected = |kind, pointer| {
            index.all(kind).flat_map(move |(name, it)| {
                pairs(it, pointer).map(|(key, value)| ([namespace(name), key, value], Vec::new()))
            })
        };
        let mut pods = HashMap::from_iter(
            selected("Service", SERVICE_SELECTOR).chain(selected("PodDisruptionBudget", BUDGET_SELECTOR)),
        );
        for (name, pod) in index.snapshot.pods.iter().filter(|(_, pod)| !pod.is_over) {
            for (key, value) in &pod.labels {
                pods.entry([namespace(name), key, value]).and_modify(|pods| pods.push((name, pod)));
            }
        }
        Self(pods)
    }

    /// Absent if there is no label to select by.
    fn selected(&self, name: &'a ObjectRef, object: &'a Value, pointer: &str) -> Option<Vec<NamedPod<'a>>> {
        let labels = Vec::from_iter(pairs(object, pointer));
        let fewest = labels
            .iter()
            .filter_map(|(key, value)| self.0.get(&[namespace(name), key, value]))
            .min_by_key(|pods| pods.len())?;
        let has_all = |(_, pod): &NamedPod<'_>| {
            labels.iter().all(|(key, value)| pod.labels.get(*key).is_some_and(|it| it == value))
        };
        Some(fewest.iter().copied().filter(has_all).collect())
    }
}

pub(super) fn links(index: &Index<'_>) -> Vec<Link> {
    let (labelled, mut links) = (Labelled::of(index), Vec::new());
    for (name, service) in index.all("Service").filter(|(_, service)| !is_deleted(service)) {
        let pods = labelled
            .selected(name, service, SERVICE_SELECTOR)
            .filter(|_| service.text("/spec/type") != "ExternalName");
        links.extend(pods.and_then(|pods| endpoints(index, name, service, &pods)));
        links.extend(address(index, name, service));
    }
    for (name, budget) in
        index.all("PodDisruptionBudget").filter(|(_, it)| it.number("/status/disruptionsAllowed") == Some(0))
    {
        let pods = labelled
            .selected(name, budget, BUDGET_SELECTOR)
            .unwrap_or_else(|| index.pods_in(namespace(name), ""));
        links.extend(disruptions(name, budget, pods));
    }
    for (name, configuration) in CONFIGURATIONS.into_iter().flat_map(|kind| index.all(kind)) {
        let binding = configuration
            .items("/webhooks")
            .iter()
            .filter(|webhook| webhook.text("/failurePolicy") != "Ignore");
        links.extend(binding.filter_map(|webhook| called(index, name, webhook)));
    }
    links.extend(index.all("APIService").filter_map(|(name, api)| aggregated(index, name, api)));
    links
}

/// A Service whose pods are scaled away is common, and harms only its callers.
fn endpoints(index: &Index<'_>, name: &ObjectRef, service: &Value, pods: &[NamedPod<'_>]) -> Option<Link> {
    if pods.iter().any(|(_, pod)| pod.is_ready)
        || !index.snapshot.coverage.has_all_like(&ObjectRef::namespaced("Pod", namespace(name), ""))
    {
        return None;
    }
    let selector =
        Vec::from_iter(pairs(service, SERVICE_SELECTOR).map(|(key, value)| format!("{key}={value}")))
            .join(",");
    let remedy =
        format!("Start pods with those labels, or correct the selector: `{}`.", kubectl("edit", name));
    if pods.is_empty() {
        // Its workload has no pods to be found by, but most often has its name.
        let is_namesake = |workload: &ObjectRef| {
            name.name.starts_with(&workload.name) || workload.name.starts_with(&name.name)
        };
        let workloads = ["Deployment", "StatefulSet", "DaemonSet"]
            .into_iter()
            .flat_map(|kind| index.all_in(kind, namespace(name)));
        let link = Link::new(name, Reason::NoEndpoints, format!("No pod has the labels {selector}."), remedy);
        return Some(link.suspecting(workloads.filter(is_namesake)).harmless_if(true));
    }
    let link =
        Link::new(name, Reason::NoEndpoints, format!("None of the pods with {selector} is ready."), remedy);
    Some(link.suspecting(pods.iter().map(|(pod, _)| (*pod).clone())).under_way_if(true))
}

fn address(index: &Index<'_>, name: &ObjectRef, service: &Value) -> Option<Link> {
    if service.text("/spec/type") != "LoadBalancer"
        || !service.items("/status/loadBalancer/ingress").is_empty()
    {
        return None;
    }
    if service.annotation(boatswain_api::operators::names::REPORT_ANNOTATION).is_some() {
        return None;
    }
    let events = index.events(name, service.text("/metadata/uid"));
    Some(match events.into_iter().find(|event| event.is_warning()) {
        Some(event) => {
            let message = sentence(format!("It has no address: {}", event.message));
            Link::new(
                name,
                Reason::AddressPending,
                message,
                format!("Remove that cause. {}", super::look_at(name)),
            )
        }
        None => {
            let remedy = format!(
                "Run a load balancer's controller, or make it a NodePort: `{}`.",
                kubectl("edit", name)
            );
            Link::new(
                name,
                Reason::AddressPending,
                "It has no address, and no controller has warned of a cause.",
                remedy,
            )
            .with_suspects(match index.all("IPAddressPool").next() {
                Some(_) => {
                    controller_of("balancer", &[Reason::ControllerNotRunning, Reason::ComponentNotRunning])
                }
                None => Vec::new(),
            })
            .like(service.text("/spec/loadBalancerClass"))
            .under_way_if(index.is_recent(service.text("/metadata/creationTimestamp")))
        }
    })
}

fn covered_by(budget: &Value) -> Selector {
    selector(pairs(budget, BUDGET_SELECTOR), budget.items("/spec/selector/matchExpressions"))
}

fn disruptions(name: &ObjectRef, budget: &Value, mut pods: Vec<NamedPod<'_>>) -> Vec<Link> {
    let covered = covered_by(budget);
    pods.retain(|(_, pod)| !pod.is_over && covered.matches(&pod.labels));
    let unready = Vec::from_iter(pods.iter().filter(|(_, pod)| !pod.is_ready).map(|(pod, _)| (*pod).clone()));
    let [has, needs] =
        ["/status/currentHealthy", "/status/desiredHealthy"].map(|field| budget.number(field).unwrap_or(0));
    let remedy = format!("Add a replica, or relax it: `{}`.", kubectl("edit", name));
    let waiting = Link::new(
        name,
        Reason::PodNotReady,
        format!("It waits for {}.", counted(unready.len(), "pod")),
        &remedy,
    );
    let full = Link::new(
        name,
        Reason::PodDisruptionBudget,
        format!("It allows no eviction: {has} healthy, and {needs} needed."),
        remedy,
    );
    let links = [
        waiting.suspecting(unready).under_way_if(true),
        full.suspecting_of([name.clone()], &[Reason::PodNotReady]),
    ];
    links.into_iter().filter(|_| !pods.is_empty()).map(|link| link.harmless_if(true)).collect()
}

/// The budgets that cover a pod which a drain of `node` has yet to evict.
pub(super) fn budgets_on(index: &Index<'_>, node: &str) -> BTreeSet<ObjectRef> {
    let pods = index.pods_on(node).filter(|(_, pod)| {
        !pod.is_over && pod.owner.as_ref().is_none_or(|(kind, _)| kind != "DaemonSet" && kind != "Node")
    });
    let covering = pods.flat_map(|(name, pod)| {
        index.all_in("PodDisruptionBudget", namespace(name)).into_iter().filter(move |budget| {
            index.snapshot.objects.get(budget).is_some_and(|budget| covered_by(budget).matches(&pod.labels))
        })
    });
    covering.collect()
}

/// OpenShift's service-ca, if a Service has asked it for `secret`.
pub(super) fn signer_of(index: &Index<'_>, secret: &ObjectRef) -> Option<ObjectRef> {
    let signer = ObjectRef::namespaced("Deployment", "openshift-service-ca", "service-ca");
    let asks = |service: &Value| {
        service.annotation("service.beta.openshift.io/serving-cert-secret-name") == Some(&secret.name)
    };
    let is_asked = || {
        index
            .all_in("Service", namespace(secret))
            .iter()
            .filter_map(|it| index.snapshot.objects.get(it))
            .any(asks)
    };
    (secret.kind == "Secret" && index.unready.contains_key(&signer) && is_asked()).then_some(signer)
}

pub(super) fn configurations_with(index: &Index<'_>, webhook: &str) -> Vec<ObjectRef> {
    let all = CONFIGURATIONS.into_iter().flat_map(|kind| index.all(kind));
    all.filter(|(_, it)| it.items("/webhooks").iter().any(|it| it.text("/name") == webhook))
        .map(|(name, _)| name.clone())
        .collect()
}

pub(super) fn webhook_remedy(configuration: &ObjectRef) -> String {
    format!("Mend its server. If that was removed on purpose, run `{}`.", kubectl("delete", configuration))
}

fn service_at(object: &Value, pointer: &str) -> Option<ObjectRef> {
    let service = object.pointer(pointer).filter(|service| service.is_object())?;
    Some(ObjectRef::namespaced("Service", service.text("/namespace"), service.text("/name")))
}

fn called(index: &Index<'_>, name: &ObjectRef, webhook: &Value) -> Option<Link> {
    let service = service_at(webhook, "/clientConfig/service")?;
    let (is_missing, webhook) = (index.lacks(&service), webhook.text("/name"));
    let state = if is_missing { "does not exist" } else { "has no ready pod" };
    let message = format!("The webhook {webhook} refuses all that it is asked, since {service} {state}.");
    let link = Link::new(name, Reason::WebhookUnavailable, message, webhook_remedy(name)).like(&service);
    Some(link.suspecting_of([service], &[Reason::NoEndpoints]).under_way_if(!is_missing))
}

fn aggregated(index: &Index<'_>, name: &ObjectRef, api: &Value) -> Option<Link> {
    let (failure, service) = (condition(api, "Available", "False")?, service_at(api, "/spec/service"));
    if let Some(missing) = service.clone().filter(|_| failure.text("/reason") == "ServiceNotFound") {
        let mut link = lacking(name, missing);
        link.blocker.remedy = format!(
            "Create it. If its server was removed on purpose, run `kubectl delete apiservice {}`.",
            word(&name.name)
        );
        return Some(link);
    }
    let remedy = format!("Mend its server, or the API server's way to it. {}", super::look_at(name));
    let link = Link::new(
        name,
        Reason::ApiServiceUnavailable,
        sentence(format!("It is not available: {}", told(failure))),
        remedy,
    );
    Some(
        link.suspecting_of(service, &[Reason::NoEndpoints])
            .under_way_if(index.is_recent(failure.text("/lastTransitionTime"))),
    )
}
