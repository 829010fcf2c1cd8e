//! Allocation in bulk, and how long a layer-2 address is out of reach when its Node fails.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, Instant},
};

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::{Event, Service};
use kube::{
    Api,
    api::Patch,
    runtime::{WatchStreamExt, watcher},
};
use serde_json::json;

use crate::{balancer_rig::*, median, print_figure, print_memory, print_times, world::World};

const SERVICES: usize = 1000;
const LOSSES: usize = 5;
const BUSY_TIME: Duration = Duration::from_secs(60);

pub async fn measure() {
    print_times("1,000 Services allocated", vec![allocate(true).await], vec![allocate(false).await]);
    let Some(site) = Site::start().await else { return };
    let (elected, other) = (site.host(site.elected()), site.other(site.elected()));
    site.answered_by(elected.name()).await;
    let status = elected.run("cat /proc/$(pgrep -f '^/usr/bin/boatswain speaker')/status").await.unwrap();
    for (what, field) in
        [("a speaker's resident memory", "VmRSS:"), ("  of which not the program's file", "RssAnon:")]
    {
        let kib: f64 = status
            .lines()
            .find(|line| line.starts_with(field))
            .unwrap()
            .split_whitespace()
            .nth(1)
            .unwrap()
            .parse()
            .unwrap();
        print_figure(what, format!("{:.1} MiB", kib / 1024.0));
    }
    print_figure("false fail-overs in a minute with both cores busy", false_failovers(&site).await);

    let (mut losses, mut handovers) = (Vec::new(), Vec::new());
    for _ in 0..LOSSES {
        let began = Instant::now();
        elected.run("pkill -TERM -f '^/usr/bin/boatswain speaker'").await.unwrap();
        handovers.push(until_answered(&site, other.name(), began));
        site.all_heard().await;
        site.answered_by(elected.name()).await;
        let began = Instant::now();
        elected.power_off().await.unwrap();
        losses.push(until_answered(&site, other.name(), began));
        elected.power_on().await.unwrap();
        site.all_heard().await;
        site.answered_by(elected.name()).await;
    }
    for (what, times) in [
        ("layer-2 fail-over after a loss of power", losses),
        ("hand-over at a speaker's shutdown", handovers),
    ] {
        let worst = times.iter().max().copied().unwrap();
        print_figure(&format!("{what}, and the worst"), format!("{:.0?}, {worst:.0?}", median(times)));
    }
}

fn until_answered(site: &Site, node: &str, began: Instant) -> Duration {
    for address in [FOUR, SIX] {
        while !site.fetch(address, Duration::from_millis(20)).is_ok_and(|answer| answer == node) {
            assert!(began.elapsed() < Duration::from_secs(60), "{node} does not answer at {address}");
        }
    }
    began.elapsed()
}

async fn false_failovers(site: &Site) -> usize {
    let losses = async || {
        let logs =
            there(&site.world, &["logs", "-l", "app.kubernetes.io/name=boatswain-speaker", "--tail=-1"])
                .await
                .ok();
        logs.matches("a speaker is lost").count()
    };
    let (before, is_over) = (losses().await, AtomicBool::new(false));
    std::thread::scope(|scope| {
        for _ in 0..4 * std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while !is_over.load(Ordering::Relaxed) {
                    std::hint::spin_loop()
                }
            });
        }
        std::thread::sleep(BUSY_TIME);
        is_over.store(true, Ordering::Relaxed);
    });
    losses().await - before
}

/// From the pool's creation until a watcher has seen every address. The floor writes each status and an event.
async fn allocate(is_ours: bool) -> Duration {
    let world = installed(World::simulated().await).await;
    let (services, events) = (
        Api::<Service>::default_namespaced(world.client.clone()),
        Api::<Event>::default_namespaced(world.client.clone()),
    );
    let create = async |number: usize| {
        let mut service = service(&format!("s{number}"), json!({}), 80);
        service["spec"]["selector"] = json!({});
        services.create(&Default::default(), &serde_json::from_value(service).unwrap()).await.unwrap();
    };
    stream::iter(0..SERVICES).for_each_concurrent(16, create).await;
    let running = is_ours.then(|| world.direct_controller(&[COMPONENTS]));
    if let Some(running) = &running {
        running.logs("leading", 1).await;
    }
    let mut changes = watcher(services.clone(), Default::default()).applied_objects().boxed();
    changes.by_ref().take(SERVICES).for_each(async |_| {}).await;

    let began = Instant::now();
    let write = async |number: usize| {
        let (name, ip) = (format!("s{number}"), format!("10.0.{}.{}", number / 256, number % 256));
        let patch = json!({ "metadata": { "annotations": { "metallb.io/ip-allocated-from-pool": "p" } }, "status": { "loadBalancer": { "ingress": [{ "ip": ip }] } } });
        services.patch_status(&name, &Default::default(), &Patch::Merge(patch)).await.unwrap();
        let event = json!({ "metadata": { "name": name }, "involvedObject": { "kind": "Service", "namespace": "default", "name": name }, "reason": "IPAllocated" });
        events.create(&Default::default(), &serde_json::from_value(event).unwrap()).await.unwrap();
    };
    let work = async {
        world.apply(pool("p", &["10.0.0.0/8"])).await;
        stream::iter(0..if is_ours { 0 } else { SERVICES }).for_each_concurrent(16, write).await;
    };
    let watch = async {
        let mut served = std::collections::HashSet::new();
        while served.len() < SERVICES {
            let service = changes.try_next().await.unwrap().unwrap();
            served.extend(service.status.and_then(|status| status.load_balancer?.ingress?.pop()?.ip));
        }
        began.elapsed()
    };
    let ((), took) = tokio::join!(work, watch);
    running.iter().for_each(|running| print_memory("the controller, with 1,000 Services and a /8", running));
    took
}
