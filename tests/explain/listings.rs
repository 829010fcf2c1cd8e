//! `timeline` on listings that people have posted.

use boatswain_testkit::corpus;
use serde_json::Value;

use super::rig::{fixture, offline};

fn timeline(name: &str) -> Option<Value> {
    Some(offline(&["timeline", corpus(&format!("events/{name}"))?.to_str()?, "-o", "json"], "").json())
}

#[test]
fn an_install_whose_line_breaks_were_lost_has_its_events_and_its_incidents() {
    let Some(timeline) = timeline("metallb-install-one-line.txt") else { return };
    let events = timeline["events"].as_array().unwrap();
    let warnings = events.iter().filter(|event| event["type"] == "Warning").count();
    assert_eq!((events.len(), warnings, timeline["objects"].as_array().unwrap().len()), (99, 17, 19));
    assert_eq!(timeline["unread"]["count"], 0);

    let incident = |words: &str, recovered: bool, objects: &[&str]| {
        let mut found = timeline["incidents"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["title"].as_str().unwrap().contains(words));
        let incident = found.next().unwrap_or_else(|| panic!("no {words} in {:#}", timeline["incidents"]));
        assert!(found.next().is_none() && incident["recovered"] == recovered, "{:#}", timeline["incidents"]);
        assert!(
            objects.iter().all(|object| incident["objects"].to_string().contains(object)),
            "{incident:#}"
        );
    };
    incident("pulls were cancelled", true, &["Pod/metallb-operator"]);
    incident("metallb-memberlist", true, &["Pod/speaker-"]);
    incident("eadership", true, &["Pod/metallb-operator-controller-manager", "ClusterServiceVersion/"]);
    incident("Probe time-outs", false, &["Pod/speaker-", "Pod/frr-k8s-"]);
}

#[test]
fn the_other_public_listings_lose_no_row() {
    for name in [
        "02-event-name-column.txt",
        "03-oc-machine-api.txt",
        "04-all-namespaces.txt",
        "06-single-event.json",
        "09-describe-section.txt",
        "10-watch-no-header.txt",
    ] {
        let (Some(timeline), Some(path)) = (timeline(name), corpus(&format!("events/{name}"))) else {
            return;
        };
        let text = std::fs::read_to_string(path).unwrap();
        let rows = text.lines().filter(|line| line.contains("Normal") || line.contains("Warning")).count();
        assert_eq!(
            (timeline["events"].as_array().unwrap().len(), &timeline["unread"]["count"]),
            (rows, &0.into()),
            "{name}"
        );
    }
}

#[test]
fn a_listing_reads_the_same_however_it_was_saved_and_what_is_no_event_is_shown() {
    let text = std::fs::read_to_string(fixture("events.txt")).unwrap();
    let read = |bytes: Vec<u8>| offline(&["timeline", "-", "-o", "json"], bytes).json();
    let plain = read(text.clone().into());
    let utf16 =
        format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read(utf16), plain);
    assert_eq!(
        read(Vec::from_iter(text.split_whitespace()).join(" ").into())["incidents"],
        plain["incidents"]
    );

    let told = offline(&["timeline", "-"], text + "\nsome words of the poster\n");
    assert!(told.code == 1 && told.stdout.contains("some words of the poster"), "{told:?}");
    assert_eq!(offline(&["timeline", "-"], "no event at all").code, 2);
}
