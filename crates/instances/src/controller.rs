//! Starts the three controllers once the cluster has anything of Windows, and wakes them.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
};

use boatswain_api::{Host, ObjectRef, names, windows};
use boatswain_nodes::{Budget, addresses_of};
use boatswain_runtime::{ApiError, Next, Queue, Runtime, Subscription, Upstream};
use k8s_openapi::api::core::v1::{ConfigMap, Node};
use kube::ResourceExt;
use tokio::sync::Notify;

use crate::{
    NAMESPACES,
    context::{Context, refusal},
    exporter,
    node::{is_schedulable, is_windows},
    proxier,
    record::Record,
    roster::Roster,
};

/// Each controller looks at all that it keeps in one pass, so each queue has one key.
const ALL: &str = "all";
/// With the queue's back-off, this is about ten seconds of failing.
const FAILURES_BEFORE_BLOCKER: u32 = 8;

/// Runs this part of the `hosts` component for as long as the future is polled.
pub async fn run(runtime: Runtime) -> Infallible {
    await_windows(&runtime).await;
    let context = Arc::new(Context {
        upstream: Upstream::watch(&runtime, windows::NAMESPACE, windows::OPERATOR),
        budget: Budget::new(&runtime),
        maps: runtime.named_cache(windows::INSTANCES),
        hosts: runtime.cache(),
        profiles: runtime.cache(),
        nodes: runtime.cache(),
        services: runtime.named_cache(windows::EXPORTER),
        endpoints: runtime.named_cache(windows::EXPORTER),
        bindings: runtime.named_cache(names::PROXIER_BINDING),
        runtime,
    });
    context.upstream.settled().await;
    context.hosts.synced().await;
    context.nodes.synced().await;
    let queues = ["instances", "exporter", "proxier"].map(|name| context.runtime.queue(name));
    let _subscriptions = subscribe(&context, &queues);
    let [for_roster, for_exporter, for_proxier] = &queues;
    let roster = Arc::new(Roster::default());
    tracing::info!("watching Windows instances");

    let follow_entries = keep(&context, for_roster, ObjectRef::cluster("Host", "*"), |context| {
        let roster = roster.clone();
        async move { roster.reconcile(&context).await }
    });
    let service = ObjectRef::cluster("Service", windows::EXPORTER);
    tokio::select! {
        never = follow_entries => never,
        never = keep(&context, for_exporter, service, exporter::reconcile) => never,
        never = keep(&context, for_proxier, proxier::reference(), proxier::reconcile) => never,
    }
}

/// A cluster without Windows pays for one watch, and not for all.
async fn await_windows(runtime: &Runtime) {
    let found = Arc::new(Notify::new());
    let [by_map, by_host, by_node] = std::array::from_fn(|_| {
        let found = found.clone();
        move |is_sign: bool| {
            if is_sign {
                found.notify_one();
            }
        }
    });
    let _subscriptions = [
        runtime.named_cache::<ConfigMap>(windows::INSTANCES).subscribe(move |key, _, _| by_map(counts(key))),
        runtime.cache::<Host>().subscribe(move |_, _, new| {
            by_host(new.is_some_and(|host| Record::of(host).is_some() || proxier::user(host).is_some()));
        }),
        runtime.cache::<Node>().subscribe(move |_, _, new| by_node(new.is_some_and(is_windows))),
    ];
    // The last Windows host may have left while no controller ran.
    if !proxier::may_have_subjects(runtime).await && !exporter::may_have_addresses(runtime).await {
        found.notified().await;
    }
}

fn counts(key: &str) -> bool {
    key.split_once('/').is_some_and(|(namespace, _)| NAMESPACES.contains(&namespace))
}

fn waker(queues: &[&Queue]) -> impl Fn(bool) + Send + Sync + use<> {
    let queues: Vec<Queue> = queues.iter().copied().cloned().collect();
    move |is_news| queues.iter().filter(|_| is_news).for_each(|queue| queue.add(ALL))
}

fn subscribe(context: &Context, [roster, exporter, proxier]: &[Queue; 3]) -> Vec<Subscription> {
    let [maps, nodes] = std::array::from_fn(|_| waker(&[roster, exporter]));
    let [profiles, budget] = std::array::from_fn(|_| waker(&[roster]));
    let [services, endpoints] = std::array::from_fn(|_| waker(&[exporter]));
    let (hosts, bindings) = (waker(&[roster, proxier]), waker(&[proxier]));
    let all = waker(&[roster, exporter, proxier]);
    all(true);
    let read_of = |node: &Node| {
        let read =
            || (node.uid(), node.labels().clone(), node.annotations().clone(), addresses_of(node).to_vec());
        is_windows(node).then(|| (read(), is_schedulable(node)))
    };
    vec![
        context.upstream.subscribe(move || all(true)),
        context.maps.subscribe(move |key, _, _| maps(counts(key))),
        context.nodes.subscribe(move |_, old, new| nodes(old.and_then(read_of) != new.and_then(read_of))),
        context.hosts.subscribe(move |_, _, _| hosts(true)),
        context.profiles.subscribe(move |_, _, _| profiles(true)),
        context.budget.subscribe(move || budget(true)),
        context.services.subscribe(move |key, _, _| services(counts(key))),
        context.endpoints.subscribe(move |key, _, _| endpoints(counts(key))),
        context.bindings.subscribe(move |_, _, _| bindings(true)),
    ]
}

/// Works on a queue. Requests that are refused or keep failing are reported as a blocker on `kept`.
async fn keep<F>(
    context: &Arc<Context>,
    queue: &Queue,
    kept: ObjectRef,
    reconcile: impl Fn(Arc<Context>) -> F,
) -> Infallible
where
    F: Future<Output = Result<(), ApiError>> + Send + 'static,
{
    let failures = Arc::new(AtomicU32::new(0));
    let pass = |_| {
        let (runtime, kept, failures) = (context.runtime.clone(), kept.clone(), failures.clone());
        let outcome = reconcile(context.clone());
        async move {
            let Err(error) = outcome.await else {
                failures.store(0, Ordering::Relaxed);
                runtime.report_on_lease(&kept, None);
                return Ok(Next::OnChange);
            };
            if failures.fetch_add(1, Ordering::Relaxed) >= FAILURES_BEFORE_BLOCKER || error.is_refusal() {
                runtime.report_on_lease(&kept, Some(refusal(kept.clone(), &error)));
            }
            Err(error)
        }
    };
    queue.work(1, pass).await
}
