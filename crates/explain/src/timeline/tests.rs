//! Incidents in small listings.

use super::*;

fn timeline(rows: &[&str]) -> Timeline {
    let timeline = Timeline::of_text(&rows.join("\n"), Timestamp::UNIX_EPOCH);
    assert_eq!((timeline.events.len(), timeline.unread.count), (rows.len(), 0));
    timeline
}

fn incidents(rows: &[&str]) -> Vec<String> {
    let told = |it: &Incident| format!("{}{}", it.title, if it.recovered { " ✓" } else { "" });
    timeline(rows).incidents.iter().map(told).collect()
}

#[test]
fn events_are_ordered_and_a_pod_is_scheduled_after_it_is_made() {
    let rows = [
        "5m Normal Scheduled pod/a-bcdfg-x Successfully assigned n/a to m",
        "1m Normal Started pod/a-bcdfg-x Started",
        "<unknown> Normal Odd pod/a-bcdfg-x Undated",
        "5m Normal SuccessfulCreate replicaset/a-bcdfg Created pod: a-bcdfg-x",
    ];
    let reasons = Vec::from_iter(timeline(&rows).events.into_iter().map(|event| event.reason));
    assert_eq!(reasons, ["SuccessfulCreate", "Scheduled", "Started", "Odd"]);
}

#[test]
fn objects_are_related_by_messages_and_else_by_names() {
    let timeline = timeline(&[
        "1m Normal Started pod/db-operator-7d4b9c8f6d-x2v4z Started",
        "1m Normal Other replicaset/db-operator-7d4b9c8f6d Something",
        "1m Normal Other deployment/db-operator Something",
        "1m Normal Other deployment/helper Something",
        "1m Normal InstallWaiting clusterserviceversion/db.v1 waiting for deployment helper to become ready",
        "1m Normal LeaderElection lease/lock db-operator-7d4b9c8f6d-x2v4z_1 became leader",
    ]);
    let parents =
        timeline.objects.iter().map(|lane| lane.parent.as_deref().unwrap_or("-").split('/').next().unwrap());
    assert!(parents.eq([
        "ReplicaSet",
        "Deployment",
        "ClusterServiceVersion",
        "ClusterServiceVersion",
        "-",
        "Pod"
    ]));
}

#[test]
fn a_dead_node_and_what_befalls_its_pods_are_one_incident() {
    let mut rows = vec![
        "60m Normal Scheduled pod/web-0 Successfully assigned n/web-0 to m",
        "30m Normal NodeNotReady node/m Node m status is now: NodeNotReady",
        "30m Warning NodeNotReady pod/other Node is not ready",
        "12m Normal TaintManagerEviction pod/web-0 Marking for deletion Pod n/web-0",
    ];
    assert_eq!(incidents(&rows), ["Node not ready → evictions: m"]);
    rows.push("2m Normal NodeReady node/m Node m status is now: NodeReady");
    assert_eq!(incidents(&rows), ["Node not ready → evictions: m ✓"]);
}

#[test]
fn one_more_start_does_not_end_a_crash_loop() {
    let crash = |start| incidents(&["20m Warning BackOff pod/a Back-off restarting failed container", start]);
    assert_eq!(crash("2m Normal Started pod/a Started container"), ["Container restarts: a"]);
    assert_eq!(crash("19m Normal Started pod/a Started container"), ["Container restarts: a ✓"]);
    assert_eq!(crash("21m Normal Started pod/a Started container"), ["Container restarts: a"]);
}

#[test]
fn the_same_cause_joins_strangers_and_another_cause_or_a_long_pause_parts_them() {
    assert_eq!(
        incidents(&[
            r#"50m Warning Failed pod/a Failed to pull image "r/a": dial tcp: i/o timeout"#,
            r#"49m Warning Failed pod/b Failed to pull image "r/b": dial tcp: i/o timeout"#,
            r#"48m Warning Failed pod/c Failed to pull image "r/c": manifest unknown"#,
            r#"47m Normal Pulled pod/a Successfully pulled image "r/a""#,
            r#"9m Warning Failed pod/d Failed to pull image "r/d": dial tcp: i/o timeout"#,
            "8m Warning BackOff pod/e Back-off restarting failed container",
            "8m Warning BackOff pod/f Back-off restarting failed container",
        ]),
        [
            "The registry cannot be reached: a, b",
            "An image does not exist: c",
            "The registry cannot be reached: d",
            "Container restarts: e",
            "Container restarts: f"
        ]
    );
}

#[test]
fn a_pod_that_is_replaced_by_one_that_starts_has_recovered() {
    let rows = [
        "9m Warning Unhealthy pod/web-bcdfg Readiness probe failed: HTTP probe failed with statuscode: 500",
        "8m Normal Killing pod/web-bcdfg Stopping container web",
        "7m Normal Started pod/web-hjklm Started container web",
    ];
    assert_eq!(
        [incidents(&rows), incidents(&[rows[0], rows[2]])],
        [["Failing probes: web ✓"], ["Failing probes: web"]]
    );
}

#[test]
fn every_warning_is_in_an_incident_and_a_bare_message_gives_no_cause() {
    let timeline =
        timeline(&["3m Warning FailedCreate machine/a CreateError", "3m Warning Strange widget/w It is odd"]);
    let causes = timeline.incidents.iter().map(|incident| incident.likely_cause.as_str());
    assert!(causes.eq(["Not known: the event says only \"CreateError\".", "It is odd"]));
}

#[test]
fn objects_and_rows_are_read_from_one_paste_and_the_rest_is_counted() {
    let text = "$ kubectl get events -o yaml\napiVersion: v1\nitems:\n- involvedObject:\n    kind: Pod\n    name: a\n  reason: One\n\
                - kind: Pod\n  name: no event\nkind: List\n1s Normal Two pod/a Text\nWhat now?\n";
    let timeline = Timeline::of_text(text, Timestamp::UNIX_EPOCH);
    assert_eq!(
        (timeline.events.len(), Vec::from_iter(timeline.unread.lines.iter().map(|it| it.line))),
        (2, vec![8, 12])
    );
}

#[test]
fn a_message_cannot_leave_the_pages_data_or_bring_a_secret() {
    let page = timeline(&["1m Warning Odd pod/a </script><img src=x> password=hunter2"]).html();
    assert!(page.matches("</script>").count() == 2 && !page.contains("<img") && !page.contains("hunter2"));
}

#[test]
fn only_the_failed_image_ends_a_pull_and_a_volume_ends_its_provisioning() {
    let has_trouble = |text: &str| Timeline::of_text(text, jiff::Timestamp::UNIX_EPOCH).has_trouble();
    let failed = "50s Warning Failed pod/a Failed to pull image \"web:9\": manifest unknown\n";
    assert!(has_trouble(&format!(
        "{failed}49s Normal Pulled pod/a Container image \"envoy:1\" already present"
    )));
    assert!(!has_trouble(&format!("{failed}49s Normal Pulled pod/a Successfully pulled image \"web:10\"")));
    assert!(!has_trouble(
        "5m Warning ProvisioningFailed pvc/d late\n4m Normal ProvisioningSucceeded pvc/d done"
    ));
}
