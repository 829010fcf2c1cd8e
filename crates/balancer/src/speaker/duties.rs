//! Keeps the board's duties true to the caches. While the API server is away, they stay as they are.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    sync::Arc,
};

use boatswain_api::balancer::names::SPEAKER;
use boatswain_runtime::{Index, Runtime, Scope};
use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Duty, Shared};
use crate::{
    announce::Subject,
    kinds::{Node, SLICES_BY_SERVICE, Service, Slice},
    published::Orders,
};

const BY_ADDRESS: Index<Service> = Index {
    name: "address",
    values: |service| service.addresses().iter().map(ToString::to_string).collect(),
};

#[derive(Default)]
struct Changes {
    is_all: bool,
    services: BTreeSet<String>,
    /// Whoever else holds one of these may have begun or ceased to share it.
    addresses: BTreeSet<String>,
}

pub(super) async fn follow(runtime: &Runtime, shared: &Shared) -> Infallible {
    let (services, slices, nodes) =
        (runtime.cache::<Service>(), runtime.cache::<Slice>(), runtime.cache::<Node>());
    let secrets = runtime.scoped_cache::<Secret>(Scope::Object(shared.options.namespace, SPEAKER));
    tokio::join!(services.synced(), slices.synced(), nodes.synced(), secrets.synced());
    let news = Arc::new((Mutex::new(Changes::default()), Notify::new()));
    let noter = || {
        let news = news.clone();
        move |change: &dyn Fn(&mut Changes)| {
            change(&mut news.0.lock());
            news.1.notify_one();
        }
    };
    let (of_service, of_slice, of_node, of_secret) = (noter(), noter(), noter(), noter());
    let _subscriptions = [
        services.subscribe(move |key, old, new| {
            of_service(&|changes| {
                changes.services.insert(key.to_owned());
                changes.addresses.extend(old.into_iter().chain(new).flat_map(BY_ADDRESS.values));
            });
        }),
        slices.subscribe(move |_, old, new| {
            of_slice(&|changes| {
                changes.services.extend(old.into_iter().chain(new).filter_map(Slice::service))
            })
        }),
        nodes.subscribe(move |_, old, new| of_node(&|changes| changes.is_all |= Node::differ(old, new))),
        secrets.subscribe(move |_, _, _| of_secret(&|changes| changes.is_all = true)),
    ];
    let (mut orders, mut all_nodes, mut names) =
        (None::<Arc<Orders>>, Vec::new(), BTreeSet::<Arc<str>>::new());
    loop {
        news.1.notified().await;
        let Changes { is_all, services: mut keys, addresses } = std::mem::take(&mut *news.0.lock());
        if is_all {
            // A Secret that is deleted or spoilt leaves the last one in force.
            orders = secrets.list().first().and_then(|secret| Orders::of(secret)).map(Arc::new).or(orders);
            all_nodes = nodes.list();
            names = all_nodes.iter().map(|node| node.name().into()).collect();
            keys.extend(
                services.list().iter().filter(|service| service.is_balanced()).map(|service| service.key()),
            );
        }
        let Some(orders) = &orders else { continue };
        keys.extend(
            addresses
                .iter()
                .flat_map(|address| services.lookup(&BY_ADDRESS, address))
                .map(|service| service.key()),
        );
        let own = nodes.get(&shared.options.node);
        let duty = |key: &String| {
            let (service, own) =
                (services.get(key).filter(|service| service.is_of(&orders.config.class))?, own.as_ref()?);
            let endpoints = slices
                .lookup(&SLICES_BY_SERVICE, key)
                .iter()
                .flat_map(|slice| slice.nodes())
                .map(str::to_owned)
                .collect();
            let holders = (BY_ADDRESS.values)(&service)
                .into_iter()
                .flat_map(|address| services.lookup(&BY_ADDRESS, &address));
            let sharers = Vec::from_iter(holders.filter(|other| other.key() != *key));
            let subject = Subject::of(&orders.config, &service, endpoints, &sharers);
            let succession = subject.succession(&all_nodes);
            let place = succession.iter().position(|node| node.name() == own.name());
            let ahead = place.map(|place| {
                succession.iter().take(place).filter_map(|node| names.get(node.name()).cloned()).collect()
            });
            let duty = Duty {
                addresses: service.addresses(),
                ahead,
                interfaces: subject.interfaces(own),
                routes: subject.routes(own),
            };
            (duty.ahead.is_some() || !duty.routes.is_empty()).then_some(duty)
        };
        let duties = BTreeMap::from_iter(keys.iter().map(|key| (key, duty(key))));

        let mut board = shared.board.lock();
        let mut has_changed = is_all;
        for (key, duty) in duties {
            has_changed |= board.duties.remove(key) != duty;
            board.duties.extend(duty.map(|duty| (key.clone(), duty)));
        }
        if is_all {
            let is_reachable =
                |address: &std::net::IpAddr| address.is_ipv6() == shared.options.address.is_ipv6();
            let others = all_nodes.iter().filter(|node| node.name() != shared.options.node);
            board.others = others
                .filter_map(|node| {
                    Some((names.get(node.name())?.clone(), node.addresses().find(is_reachable)?))
                })
                .collect();
            (board.orders, board.own) = (Some(orders.clone()), own);
        }
        if has_changed {
            board.revision += 1;
            shared.routes_changed.notify_one();
        }
    }
}
