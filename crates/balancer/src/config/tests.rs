//! What is taken, what is refused, and what stays in force meanwhile.

use serde_json::{Value, json};

use super::*;
use crate::fixtures::{config, entry, pool};

fn peer(name: &str, more: Value) -> (Id, Result<Entry, String>) {
    let mut spec = json!({ "myASN": 1, "peerASN": 1, "peerAddress": "192.0.2.1" });
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    entry("BGPPeer", name, spec)
}

#[test]
fn a_pool_of_any_size_is_counted_without_being_listed() {
    let size = |range, avoids_buggy, is_v6| {
        Pool { avoids_buggy, ..config(vec![pool("p", range)]).pools["p"].clone() }.size(is_v6)
    };
    assert_eq!(
        [size("10.0.0.0/8", false, false), size("10.0.0.0/8", true, false)],
        [1 << 24, (1 << 24) - (1 << 17)]
    );
    assert_eq!([size("10.0.0.255 - 10.0.1.1", true, false), size("2001:db8::/64", true, true)], [1, 1 << 64]);
    let widest = |text| Range::parse(text).unwrap().widest_prefix();
    assert_eq!(
        ["10.0.0.9/24", "10.0.0.1-10.0.0.7", "10.0.0.1-10.0.0.2", "2001:db8::/64"].map(widest),
        [24, 30, 32, 64]
    );
}

#[test]
fn an_object_that_is_wrong_by_itself_says_which_field() {
    for ((_, read), words) in [
        (pool("p", "10.0.0.9-10.0.0.1"), "ends before"),
        (pool("p", "10.0.0.0/24,10.0.0.8/30"), "overlaps another"),
        (pool("p", "10.0.0.1-::1"), "mixes"),
        (pool("p", "::/0"), "IPv6's form"),
        (peer("r", json!({ "dynamicASN": "external" })), "either peerASN"),
        (peer("r", json!({ "interface": "eth0" })), "either peerAddress"),
        (peer("r", json!({ "ebgpMultiHop": true })), "another AS"),
        (peer("r", json!({ "holdTime": "2s" })), "holdTime"),
        (peer("r", json!({ "holdTime": "9s", "keepaliveTime": "10s" })), "exceeds"),
        (peer("r", json!({ "vrf": "a\nno router" })), "spec.vrf"),
        (peer("r", json!({ "password": "a\nno router bgp" })), "has spaces"),
        (peer("r", json!({ "passwordSecret": { "name": "s" } })), "no s"),
        (
            entry("BGPAdvertisement", "a", json!({ "aggregationLength": 24, "serviceSelectors": [{}] })),
            "serviceSelectors",
        ),
        (
            entry("Community", "c", json!({ "communities": [{ "name": "a", "value": "70000:1" }] })),
            "neither A:B",
        ),
    ] {
        assert!(read.as_ref().is_err_and(|fault| fault.contains(words)), "{words}: {read:?}");
    }
    let timers = |spec| config(vec![peer("r", spec)]).peers["r"].session.timers;
    assert_eq!(timers(json!({ "holdTime": "9m0s", "keepaliveTime": "0s" })), Some((180, 540)));
    assert_eq!(timers(json!({ "keepaliveTime": "2s" })), Some((2, 6)));
}

#[test]
fn the_later_of_two_in_conflict_waits_alone() {
    let advertisement = |name, spec| entry("BGPAdvertisement", name, spec);
    let community =
        |name| entry("Community", name, json!({ "communities": [{ "name": "a", "value": "1:1" }] }));
    let echo = || entry("BFDProfile", "b", json!({ "echoMode": true }));
    for (earlier, later, words) in [
        (vec![], pool("late", "10.0.0.128/25"), "overlaps"),
        (vec![], advertisement("late", json!({ "aggregationLength": 23 })), "wider"),
        (vec![], advertisement("late", json!({ "communities": ["unknown"] })), "\"unknown\""),
        (vec![advertisement("a", json!({}))], advertisement("late", json!({ "localPref": 5 })), "localPref"),
        (vec![community("a")], community("late"), "both have"),
        (vec![], peer("late", json!({ "bfdProfile": "b" })), "would not exist"),
        (vec![advertisement("a", json!({})), echo()], peer("late", json!({ "bfdProfile": "b" })), "echoMode"),
        (
            vec![peer("r", json!({}))],
            peer("late", json!({ "myASN": 2, "peerAddress": "192.0.2.2" })),
            "myASN",
        ),
    ] {
        let sound = [vec![pool("p", "10.0.0.0/24,2001:db8::/64")], earlier].concat();
        let stranger = pool("stranger", "10.9.0.0/16");
        let (settled, faults) =
            settle(&Config::default(), [sound.clone(), vec![later.clone(), stranger.clone()]].concat());
        assert!(faults.len() == 1 && faults[&later.0].1.contains(words), "{words}: {faults:?}");
        assert_eq!(settled, config([sound, vec![stranger]].concat()));
    }
}

#[test]
fn the_last_valid_form_stays_and_changes_may_be_valid_only_together() {
    let last = config(vec![pool("a", "10.0.0.0/24"), pool("b", "10.0.1.0/24")]);
    for edit in ["10.0.1.0/24", "nonsense"] {
        assert_eq!(settle(&last, vec![pool("a", edit), pool("b", "10.0.1.0/24")]).0, last);
    }
    let swapped = vec![pool("a", "10.0.1.0/24"), pool("b", "10.0.0.0/24")];
    assert_eq!(settle(&last, swapped.clone()), (config(swapped), [].into()));
    assert_eq!(Vec::from_iter(settle(&last, vec![pool("a", "10.0.0.0/24")]).0.retired.into_keys()), ["b"]);

    let watched = peer("r", json!({ "bfdProfile": "b" }));
    let last = config(vec![watched.clone(), entry("BFDProfile", "b", json!({}))]);
    let (kept, faults) = settle(&last, vec![watched]);
    assert_eq!((kept, Vec::from_iter(faults.into_keys())), (last, vec![("BFDProfile", "b".to_owned())]));
}
