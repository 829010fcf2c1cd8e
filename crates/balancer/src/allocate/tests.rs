//! The rules of allocation, by tables and by their laws.

use std::sync::Arc;

use boatswain_api::balancer::names::POOL_ANNOTATION;
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use super::*;
use crate::{
    fixtures::{config, entry, pool, service},
    kinds::Ingress,
};

fn decide(config: &Config, book: &Book, service: &Service) -> Decision {
    Case {
        config,
        book,
        service,
        namespace_labels: &[("team".to_owned(), "a".to_owned())].into(),
        namespace: "m",
    }
    .decide()
}

/// The addresses and the reason that the last of `services` gets.
fn outcome(config: &Config, services: &[Arc<Service>]) -> String {
    let mut book = Book::default();
    services.iter().for_each(|service| _ = book.see(service.clone()));
    let decision = decide(config, &book, services.last().unwrap());
    format!(
        "{} {}",
        listed(&decision.addresses),
        decision.blocker.map(|it| it.reason.to_string()).unwrap_or_default()
    )
    .trim()
    .to_owned()
}

fn plain(name: &str, requests: &[(&str, &str)], addresses: &[&str]) -> Arc<Service> {
    service(name, requests, json!({}), addresses)
}

fn on_port(port: u16) -> Value {
    json!({ "ports": [{ "protocol": "TCP", "port": port }] })
}

#[test]
fn requests_come_first_and_then_priorities() {
    let special = |name, range, allocation| {
        entry("IPAddressPool", name, json!({ "addresses": [range], "serviceAllocation": allocation }))
    };
    let pools = config(vec![
        entry("IPAddressPool", "general", json!({ "addresses": ["10.0.0.0/8"], "avoidBuggyIPs": true })),
        entry("IPAddressPool", "manual", json!({ "addresses": ["11.0.0.0/24"], "autoAssign": false })),
        special("last", "12.0.0.0/32", json!({ "namespaces": ["a"] })),
        special(
            "second",
            "13.0.0.0/32",
            json!({ "priority": 9, "namespaces": ["z"], "namespaceSelectors": [{ "matchLabels": { "team": "a" } }] }),
        ),
        special("first", "14.0.0.0/32", json!({ "priority": 2 })),
        special(
            "foreign",
            "15.0.0.0/32",
            json!({ "priority": 1, "namespaces": ["a"], "serviceSelectors": [{ "matchLabels": { "app": "z" } }] }),
        ),
    ]);
    let mut services = Vec::new();
    for expected in ["14.0.0.0", "13.0.0.0", "12.0.0.0", "10.0.0.1", "10.0.0.2"] {
        assert_eq!(outcome(&pools, &[services.clone(), vec![plain("new", &[], &[])]].concat()), expected);
        services.push(plain(expected, &[], &[expected]));
    }
    for (requests, expected) in [
        (&[("address-pool", "manual")][..], "11.0.0.0"),
        (&[("address-pool", "first")], "PoolExhausted"),
        (&[("address-pool", "foreign")], "AddressUnavailable"),
        (&[("address-pool", "absent")], "AddressUnavailable"),
        (&[("loadBalancerIPs", " 11.0.0.7 ")], "11.0.0.7"),
        (&[("loadBalancerIPs", "11.0.0.7"), ("address-pool", "general")], "AddressUnavailable"),
        (&[("loadBalancerIPs", "10.0.0.1")], "AddressConflict"),
        (&[("loadBalancerIPs", "10.0.0.255")], "AddressUnavailable"),
        (&[("loadBalancerIPs", "15.0.0.0")], "AddressUnavailable"),
        (&[("loadBalancerIPs", "11.0.0.7,11.0.0.8")], "InvalidSpec"),
    ] {
        assert_eq!(
            outcome(&pools, &[services.clone(), vec![plain("new", requests, &[])]].concat()),
            expected,
            "{requests:?}"
        );
    }
}

#[test]
fn both_families_come_from_one_pool() {
    let dual = |policy, addresses: &[&str]| {
        service("s", &[], json!({ "ipFamilies": ["IPv6", "IPv4"], "ipFamilyPolicy": policy }), addresses)
    };
    let (apart, together) = (
        config(vec![pool("a", "10.0.0.0/30"), pool("b", "fd00::/64")]),
        config(vec![pool("a", "10.0.0.0/30,fd00::/64")]),
    );
    assert_eq!(outcome(&together, &[dual("RequireDualStack", &[])]), "fd00::, 10.0.0.0");
    assert_eq!(outcome(&apart, &[dual("RequireDualStack", &[])]), "AddressUnavailable");
    assert_eq!(outcome(&apart, &[dual("PreferDualStack", &[])]), "fd00::");
    assert_eq!(outcome(&together, &[dual("PreferDualStack", &["fd00::9"])]), "fd00::9, 10.0.0.0");
    assert_eq!(outcome(&apart, &[dual("RequireDualStack", &["fd00::9"])]), "fd00::9 PoolExhausted");
    assert_eq!(outcome(&together, &[plain("s", &[], &["10.0.0.2", "fd00::9"])]), "10.0.0.2");
}

#[test]
fn a_live_address_changes_only_when_its_service_asks_and_can_have_another() {
    let pools = config(vec![pool("a", "10.0.0.0/30"), pool("b", "10.0.1.0/32")]);
    let from = |pool| ("ip-allocated-from-pool", pool);
    for (requests, held, expected) in [
        (vec![from("gone")], "10.9.9.9", "10.9.9.9 AddressOutsidePool"),
        (vec![from("a"), ("address-pool", "a")], "10.0.0.200", "10.0.0.200 AddressOutsidePool"),
        (vec![from("a"), ("address-pool", "b")], "10.0.0.1", "10.0.1.0"),
        (vec![from("a"), ("address-pool", "absent")], "10.0.0.1", "10.0.0.1 AddressUnavailable"),
        (vec![("loadBalancerIPs", "10.0.0.2")], "10.0.0.1", "10.0.0.2"),
        (vec![("loadBalancerIPs", "nonsense")], "10.0.0.1", "10.0.0.1 InvalidSpec"),
    ] {
        assert_eq!(outcome(&pools, &[plain("s", &requests, &[held])]), expected, "{requests:?}");
    }
    assert_eq!(
        outcome(&pools, &[plain("one", &[], &["10.0.0.1"]), plain("two", &[], &["10.0.0.1"])]),
        "10.0.0.1 AddressConflict"
    );
}

#[test]
fn sharing_needs_a_key_other_ports_and_the_same_way_to_the_pods() {
    let (pools, key) = (config(vec![pool("a", "10.0.0.0/30")]), [("allow-shared-ip", "k")]);
    let local = |port, app| json!({ "ports": on_port(port)["ports"], "externalTrafficPolicy": "Local", "selector": { "app": app } });
    for (first, requests, second, expected) in [
        (on_port(1), &key[..], on_port(2), "10.0.0.0"),
        (on_port(1), &[("allow-shared-ip", "other")], on_port(2), "10.0.0.1"),
        (on_port(1), &key, on_port(1), "10.0.0.1"),
        (on_port(1), &key, local(2, "a"), "10.0.0.1"),
        (local(1, "a"), &key, local(2, "a"), "10.0.0.0"),
        (local(1, "a"), &key, local(2, "b"), "10.0.0.1"),
    ] {
        assert_eq!(
            outcome(
                &pools,
                &[service("one", &key, first, &["10.0.0.0"]), service("two", requests, second, &[])]
            ),
            expected
        );
    }
}

/// `service` as the API server has it once `decision` is written.
fn written(service: &Service, decision: &Decision, version: usize) -> Service {
    let mut service = service.clone();
    service.status.load_balancer.ingress =
        decision.addresses.iter().map(|ip| Ingress { ip: ip.to_string() }).collect();
    let annotations = service.metadata.annotations.get_or_insert_default();
    for (key, value) in [(POOL_ANNOTATION, &decision.pool), (TERMS_ANNOTATION, &decision.terms)] {
        annotations.remove(key);
        annotations.extend(value.clone().map(|value| (key.to_owned(), value)));
    }
    service.metadata.resource_version = Some(version.to_string());
    service
}

#[derive(Clone, Debug)]
enum Step {
    Create {
        key: Option<u8>,
        port: u16,
        is_local: bool,
        request: Option<u8>,
    },
    Delete,
    /// A decision is sent. It may land, and its answer may be lost.
    Reconcile {
        lands: bool,
        is_answered: bool,
    },
    Watch,
    Restart,
    Pools(u8),
}

fn step() -> impl Strategy<Value = Step> {
    let create = (prop::option::of(0..2u8), 1..4u16, any::<bool>(), prop::option::weighted(0.2, 0..4u8));
    prop_oneof![
        4 => create.prop_map(|(key, port, is_local, request)| Step::Create { key, port, is_local, request }),
        1 => Just(Step::Delete),
        8 => any::<(bool, bool)>().prop_map(|(lands, is_answered)| Step::Reconcile { lands, is_answered }),
        2 => Just(Step::Watch),
        1 => Just(Step::Restart),
        1 => (0..4u8).prop_map(Step::Pools),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_address_is_given_twice_or_taken_back_whatever_becomes_of_the_writes(steps in prop::collection::vec((0..8usize, step()), 0..150)) {
        let (mut pools, mut book) = (config(vec![pool("a", "10.0.0.0/30")]), Book::default());
        let mut stored = std::collections::BTreeMap::<String, Arc<Service>>::new();
        for (version, (number, step)) in (2..).zip(steps) {
            let (name, key) = (format!("s{number}"), format!("a/s{number}"));
            match step {
                Step::Create { key: sharing, port, is_local, request } if !stored.contains_key(&key) => {
                    let requests = [("allow-shared-ip", sharing.map(|it| it.to_string())), ("loadBalancerIPs", request.map(|it| format!("10.0.0.{it}")))];
                    let requests = Vec::from_iter(requests.iter().filter_map(|(name, value)| Some((*name, value.as_deref()?))));
                    let spec = json!({ "ports": on_port(port)["ports"], "externalTrafficPolicy": if is_local { "Local" } else { "Cluster" } });
                    let created = Arc::new(written(&service(&name, &requests, spec, &[]), &Decision::default(), version));
                    book.see(created.clone());
                    stored.insert(key, created);
                }
                Step::Delete => drop((book.forget(&key), stored.remove(&key))),
                Step::Reconcile { lands, is_answered } if let Some(seen) = book.get(&key).cloned() => {
                    let decision = decide(&pools, &book, &seen);
                    book.promise(&key, &decision.addresses);
                    if lands && stored[&key].version() == seen.version() {
                        prop_assert!(seen.addresses().is_empty() || seen.addresses() == decision.addresses);
                        stored.insert(key.clone(), Arc::new(written(&seen, &decision, version)));
                        if is_answered {
                            book.see(stored[&key].clone());
                            let again = decide(&pools, &book, &stored[&key]);
                            prop_assert_eq!((again.addresses, again.pool, again.terms), (decision.addresses, decision.pool, decision.terms));
                        }
                    }
                }
                Step::Watch => stored.get(&key).into_iter().for_each(|service| _ = book.see(service.clone())),
                Step::Restart => {
                    book = Book::default();
                    stored.values().for_each(|service| _ = book.see(service.clone()));
                }
                Step::Pools(first) => pools = config(vec![pool("a", &format!("10.0.0.{first}-10.0.0.4"))]),
                _ => {}
            }
            for (one, other) in stored.values().flat_map(|one| stored.values().map(move |other| (one, other))) {
                if one.key() != other.key() && !one.addresses().is_empty() && one.addresses() == other.addresses() {
                    prop_assert!(one.sharing_key().is_some() && one.sharing_key() == other.sharing_key());
                    prop_assert!(one.spec.ports != other.spec.ports && one.is_local() == other.is_local());
                }
            }
        }
    }
}

#[test]
fn of_two_that_can_no_longer_share_the_one_that_changed_moves() {
    let (pools, key) = (config(vec![pool("a", "10.0.0.0/30")]), [("allow-shared-ip", "k")]);
    let settled = |name, port| {
        let service = service(name, &key, on_port(port), &["10.0.0.0"]);
        written(&service, &decide(&pools, &Book::default(), &service), 2)
    };
    let (steady, mut changed) = (Arc::new(settled("steady", 1)), settled("changed", 2));
    changed.spec.ports[0].port = 1;
    assert_eq!(outcome(&pools, &[Arc::new(changed.clone()), steady.clone()]), "10.0.0.0 AddressConflict");
    assert_eq!(outcome(&pools, &[steady, Arc::new(changed)]), "10.0.0.1");
}

#[test]
fn a_second_look_moves_nothing_after_a_split_an_added_family_or_a_lost_annotation() {
    let twice = |pools: &Config, service: &Service| {
        let first = written(service, &decide(pools, &Book::default(), service), 2);
        outcome(pools, &[Arc::new(first)])
    };
    let split = config(vec![pool("a", "10.0.0.0/25"), pool("b", "10.0.0.128/25")]);
    let asking = plain("s", &[("address-pool", "a"), ("ip-allocated-from-pool", "a")], &["10.0.0.200"]);
    assert_eq!(twice(&split, &asking), "10.0.0.200 AddressOutsidePool");
    let dual = service(
        "s",
        &[],
        json!({ "ipFamilies": ["IPv4", "IPv6"], "ipFamilyPolicy": "PreferDualStack" }),
        &["fd00::9"],
    );
    assert_eq!(twice(&config(vec![pool("a", "10.0.0.0/30,fd00::/64")]), &dual), "fd00::9, 10.0.0.0");

    let (mut book, stranded) =
        (Book::default(), plain("s", &[("ip-allocated-from-pool", "gone")], &["10.9.9.9"]));
    let replaced =
        written(&stranded, &Decision { addresses: stranded.addresses(), ..Decision::default() }, 2);
    [stranded, Arc::new(replaced.clone())].into_iter().for_each(|version| _ = book.see(version));
    assert_eq!(decide(&split, &book, &replaced).pool.as_deref(), Some("gone"));
}
