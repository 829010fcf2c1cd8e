//! Brings one Service to its decision, and says why nobody announces it. One write holds its addresses and its report.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use boatswain_api::{
    Blocker, ObjectRef, Reason,
    balancer::names::{INSTALLATION, POOL_ANNOTATION, TERMS_ANNOTATION},
    operators::{Report, names::REPORT_ANNOTATION},
};
use boatswain_runtime::{ApiError, ApiResultExt, Cached, Next, Severity};
use kube::{
    Api, Resource,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Context, State, hearing::Hearing, write::refusal};
use crate::{
    allocate::{Case, Decision, listed},
    announce::Subject,
    config::Config,
    kinds::{SLICES_BY_SERVICE, Service, annotation, labels},
    published::SpeakerReport,
    service::OLD_PREFIX,
};

/// Speakers take an address up, or over, within this.
pub(super) const PATIENCE: Duration = Duration::from_secs(5);

pub(super) enum Planned {
    Nothing,
    /// The book has it, and the cache does not.
    Doubted,
    Decided(Arc<Service>, Box<Decision>, Report, Next),
}

pub(super) fn bears_our_marks(service: &Service) -> bool {
    [POOL_ANNOTATION, TERMS_ANNOTATION, REPORT_ANNOTATION]
        .iter()
        .any(|key| annotation(&service.metadata, key).is_some())
}

impl Context {
    pub(super) fn subject<'a>(&self, state: &State, config: &'a Config, service: &'a Service) -> Subject<'a> {
        let slices = self.slices.lookup(&SLICES_BY_SERVICE, &service.key());
        let endpoints = slices.iter().flat_map(|slice| slice.nodes()).map(str::to_owned).collect();
        let sharers = Vec::from_iter(
            service.addresses().into_iter().flat_map(|address| state.book.beside(service, address)).cloned(),
        );
        Subject::of(config, service, endpoints, &sharers)
    }
}

pub(super) fn plan(context: &Context, key: &str) -> Planned {
    let mut state = context.state.lock();
    state.waiting.remove(key);
    let silent_since = state.silent.remove(key).unwrap_or_else(Instant::now);
    let Some(orders) = state.orders.clone() else { return Planned::Nothing };
    context.status_queue.add(key);
    let Some(service) = state.book.get(key).cloned() else {
        key.split_once('/').into_iter().for_each(|(namespace, name)| {
            context.runtime.forget(&ObjectRef::namespaced("Service", namespace, name))
        });
        return Planned::Nothing;
    };
    if context.services.get(key).is_none() {
        return Planned::Doubted;
    }
    if !service.is_balanced() {
        return Planned::Decided(service, Box::default(), Report::default(), Next::OnChange);
    }
    let config = &orders.config;
    // A Service's namespace is watched apart from it, and calls for it once it shows.
    let Some(namespace) =
        context.namespaces.get(service.namespace()).filter(|_| service.is_of(&config.class))
    else {
        return Planned::Nothing;
    };
    let namespace_labels = labels(&namespace.metadata);
    let decision = Case {
        config,
        book: &state.book,
        service: &service,
        namespace_labels,
        namespace: context.options.namespace,
    }
    .decide();
    if decision.addresses != service.addresses() {
        state.book.promise(key, &decision.addresses);
    }
    state.waiting.extend(decision.is_waiting.then(|| key.to_owned()));

    let mut future = Service::clone(&service);
    future.status.load_balancer.ingress =
        decision.addresses.iter().map(|ip| crate::kinds::Ingress { ip: ip.to_string() }).collect();
    let subject = context.subject(&state, config, &future);
    let silence = if decision.addresses.is_empty() {
        None
    } else {
        silence(context, &state.hearing, &subject, &future)
    };
    let is_told = |blocker: &Blocker| {
        Report::of(&service.metadata).blockers.iter().any(|told| told.reason == blocker.reason)
    };
    let wait = PATIENCE.saturating_sub(silent_since.elapsed());
    let (silence, next) = match silence {
        Some(blocker) if !wait.is_zero() && !is_told(&blocker) => {
            state.silent.insert(key.to_owned(), silent_since);
            (None, Next::After(wait))
        }
        Some(blocker) => {
            state.silent.insert(key.to_owned(), silent_since);
            (Some(blocker), Next::OnChange)
        }
        None => (None, Next::OnChange),
    };
    let report = Report::blocked(decision.blocker.clone().into_iter().chain(silence));
    Planned::Decided(service, Box::new(decision), report, next)
}

/// Why nobody announces a Service that has an address.
fn silence(
    context: &Context,
    hearing: &Hearing,
    subject: &Subject<'_>,
    service: &Service,
) -> Option<Blocker> {
    let (own, namespace) = (ObjectRef::of(service), context.options.namespace);
    let blocker = |reason, object: &ObjectRef, message: &str, remedy: &str| {
        Some(Blocker::new(
            reason,
            object.clone(),
            format!("Nobody announces {}: {message}.", listed(&service.addresses())),
            remedy,
        ))
    };
    if subject.layer2.is_empty() && subject.bgp.is_empty() {
        let remedy = format!(
            "Add an L2Advertisement or a BGPAdvertisement for its pool, in the namespace {namespace}."
        );
        return blocker(Reason::NotAdvertised, &own, "no advertisement covers it", &remedy);
    }
    if !subject.has_endpoints() {
        return blocker(
            Reason::NotAnnounced,
            &own,
            "it has no ready endpoint",
            "Start its pods, or correct its selector.",
        );
    }
    let succession = subject.succession(&hearing.nodes);
    let answering =
        succession.iter().find_map(|node| Some((subject.interfaces(node), hearing.live.get(node.name())?)));
    let can_answer = |(wanted, report): &(BTreeSet<String>, &SpeakerReport)| {
        report.interfaces.iter().any(|it| wanted.is_empty() || wanted.contains(it))
    };
    let told = Vec::from_iter(hearing.nodes.iter().flat_map(|node| {
        subject.routes(node).into_keys().map(|(peer, _)| (hearing.live.get(node.name()), peer))
    }));
    let is_up = |(report, peer): &(Option<&SpeakerReport>, String)| {
        report.and_then(|it| it.sessions.get(peer)).is_some_and(|it| it == SpeakerReport::ESTABLISHED)
    };
    if hearing.live.values().any(|report| report.answers.contains(&service.key())) || told.iter().any(is_up) {
        return None;
    }
    if let Some((_, report)) = answering.as_ref().filter(|answering| can_answer(answering)) {
        let message = format!("Node/{} is elected, and its speaker has not taken it up", report.node);
        return blocker(
            Reason::NotAnnounced,
            &ObjectRef::cluster("Node", &report.node),
            &message,
            "Check that this speaker reaches the API server, and read its log.",
        );
    }
    if let Some((wanted, report)) = answering {
        let message = format!(
            "Node/{} is elected, and has no usable interface among [{}]",
            report.node,
            Vec::from_iter(wanted).join(", ")
        );
        return blocker(
            Reason::InterfaceMissing,
            &own,
            &message,
            "Correct the L2Advertisement's interfaces, or give it nodeSelectors for the Nodes that have them.",
        );
    }
    if let Some((_, peer)) = told.iter().find(|(report, _)| report.is_some()) {
        let peer = ObjectRef::namespaced("BGPPeer", namespace, peer);
        return blocker(
            Reason::NotAnnounced,
            &peer,
            &format!("no session with {peer} is established"),
            &format!("See `boatswain why {peer}`."),
        );
    }
    if succession.is_empty() && told.is_empty() {
        let message = "no Node is selected by its advertisements and by a peer of its family, is not excluded, and under the policy Local has one of its pods";
        return blocker(
            Reason::NoEligibleNode,
            &own,
            message,
            "Check the nodeSelectors and peers, and the label node.kubernetes.io/exclude-from-external-load-balancers.",
        );
    }
    let installation = ObjectRef::namespaced("MetalLB", namespace, INSTALLATION);
    let remedy = if context.installation().is_some() {
        "Check its nodeSelector and tolerations, and the speakers' pods."
    } else {
        "Create that object, which runs the speakers."
    };
    blocker(
        Reason::NotAnnounced,
        &installation,
        &format!("none of its Nodes has a speaker of {installation}"),
        remedy,
    )
}

pub(super) async fn act(context: &Context, key: &str, planned: Planned) -> Result<Next, ApiError> {
    let (namespace, name) = key.split_once('/').unwrap_or_default();
    let api = Api::<Service>::namespaced(context.runtime.client(), namespace);
    let (service, decision, report, next) = match planned {
        Planned::Nothing => return Ok(Next::OnChange),
        Planned::Decided(service, decision, report, next) => (service, decision, report, next),
        Planned::Doubted => {
            if api.get_opt(name).await.during(|| format!("read Service/{key}"))?.is_none()
                && context.services.get(key).is_none()
            {
                context.forget(key);
            }
            return Ok(Next::OnChange);
        }
    };
    let (held, wanted) = (
        service.addresses(),
        [
            (POOL_ANNOTATION, decision.pool.clone()),
            (TERMS_ANNOTATION, decision.terms.clone()),
            (REPORT_ANNOTATION, report.annotation()),
        ],
    );
    let changed =
        wanted.into_iter().filter(|(key, value)| annotation(&service.metadata, key) != value.as_deref());
    let annotations = serde_json::Map::from_iter(changed.map(|(key, value)| (key.to_owned(), json!(value))));
    let has_moved = held != decision.addresses;
    if context.runtime.dry_run() {
        context.runtime.propose(
            &ObjectRef::of(&*service),
            Vec::from_iter(has_moved.then(|| format!("give Service/{key} {}", listed(&decision.addresses)))),
        );
    } else if has_moved || !annotations.is_empty() {
        let ingress = Vec::from_iter(decision.addresses.iter().map(|ip| json!({ "ip": ip })));
        let status = if has_moved { json!({ "loadBalancer": { "ingress": ingress } }) } else { json!({}) };
        let patch: Value = json!({ "metadata": { "resourceVersion": service.metadata.resource_version, "annotations": annotations }, "status": status });
        match api
            .patch_status(name, &PatchParams::default(), &Patch::Merge(patch))
            .await
            .during(|| format!("write the status of Service/{key}"))
        {
            Ok(mut written)
                if context
                    .state
                    .lock()
                    .book
                    .get(key)
                    .is_some_and(|known| known.metadata.uid == written.metadata.uid) =>
            {
                written.metadata.managed_fields = None;
                written.trim();
                context.see(Arc::new(written));
            }
            Err(error) if error.code() != Some(404) => {
                context.runtime.report_on_lease(
                    &ObjectRef::cluster("Service", "*"),
                    refusal(ObjectRef::of(&*service), &error),
                );
                return Err(error);
            }
            _ => return Ok(Next::OnChange),
        }
        context.runtime.report_on_lease(&ObjectRef::cluster("Service", "*"), None);
        tell(context, &service, &decision);
    }
    context.runtime.report(&service.object_ref(&()), &report.blockers);
    Ok(next)
}

/// The events that MetalLB's users look for.
fn tell(context: &Context, service: &Service, decision: &Decision) {
    let event = |severity, reason, message: String| {
        context.runtime.event(service.object_ref(&()), severity, reason, &message)
    };
    let (held, given) = (service.addresses(), &decision.addresses);
    if held.iter().any(|address| !given.contains(address)) {
        event(Severity::Normal, "ClearAssignment", format!("Gave up {}.", listed(&held)));
    }
    if !given.is_empty() && held != *given {
        event(Severity::Normal, "IPAllocated", format!("Assigned {}.", listed(given)));
    }
    match &decision.blocker {
        Some(blocker) if given.is_empty() => {
            let reason =
                if blocker.reason == Reason::InvalidSpec { "LoadBalancerFailed" } else { "AllocationFailed" };
            event(Severity::Warning, reason, blocker.message.clone());
        }
        None if decision.is_waiting => event(
            Severity::Normal,
            "AdditionalAssignFailed",
            "Its pool has no address of its other family.".to_owned(),
        ),
        _ => {}
    }
    for name in service.old_annotations() {
        event(
            Severity::Warning,
            "deprecatedAnnotation",
            format!("{OLD_PREFIX}{name} is deprecated; use metallb.io/{name}."),
        );
    }
}
