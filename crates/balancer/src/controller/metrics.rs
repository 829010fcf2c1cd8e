//! The allocator's metrics, under MetalLB's names.

use std::sync::Arc;

use boatswain_runtime::Subscription;

use super::Context;

pub(super) fn expose(context: &Arc<Context>) -> Subscription {
    let held = context.clone();
    context.runtime.metrics().expose(move |text| {
        let state = held.state.lock();
        let Some(config) = state.orders.as_ref().map(|orders| &orders.config) else { return };
        let mut gauge = |name: &str, help: &str, samples: &mut dyn Iterator<Item = (&String, f64)>| {
            text.family(name, "gauge", help);
            samples.for_each(|(pool, value)| text.sample(name, &[("pool", pool)], value));
        };
        for (prefix, families) in [("", &[false, true][..]), ("ipv4_", &[false]), ("ipv6_", &[true])] {
            let mut sizes = config
                .pools
                .iter()
                .map(|(name, pool)| (name, families.iter().map(|it| pool.size(*it) as f64).sum()));
            gauge(
                &format!("metallb_allocator_{prefix}addresses_total"),
                "Addresses that a pool can give",
                &mut sizes,
            );
            let mut used = config.pools.iter().map(|(name, pool)| {
                (name, families.iter().map(|it| state.book.in_use(pool, *it) as f64).sum())
            });
            gauge(
                &format!("metallb_allocator_{prefix}addresses_in_use_total"),
                "Addresses that Services hold",
                &mut used,
            );
        }
        let served = |pool: &str| {
            state.book.services().filter(|service| service.recorded_pool() == Some(pool)).count() as f64
        };
        gauge(
            "metallb_allocator_services_allocated_total",
            "Services with an address",
            &mut config.pools.keys().map(|name| (name, served(name))),
        );
        for (name, help, holds) in [
            ("loaded", "1 if a configuration is in force", true),
            ("stale", "1 if not all of it is as written", !state.faults.is_empty()),
        ] {
            let name = format!("metallb_k8s_client_config_{name}_bool");
            text.family(&name, "gauge", help);
            text.sample(&name, &[], u8::from(holds));
        }
    })
}
