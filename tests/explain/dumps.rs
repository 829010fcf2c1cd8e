//! `why --from`, on dumps that are shaped as OpenShift's own controllers leave them. All were written for these tests.

use std::{fs, path::Path, process::Command};

use serde_json::Value;

use super::rig::{causes, chain, fixture, offline, write};

fn why(path: &str, arguments: &[&str]) -> Value {
    offline(&[&["why", "-o", "json", "--from", path], arguments].concat(), "").json()
}

/// The fixture `name` in a must-gather's layout, with its log as that of `container` in `pod`.
fn must_gather(name: &str, namespace: &str, pod: &str, container: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let place =
        folder.path().join(format!("must-gather.local.1/registry-example-sha256-0/namespaces/{namespace}"));
    write(&place, "core/all.yaml", fs::read(fixture(&format!("{name}/objects.yaml"))).unwrap());
    let log = fs::read(fixture(&format!("{name}/operator.log"))).unwrap();
    write(&place, &format!("pods/{pod}/{container}/{container}/logs/previous.log"), log);
    folder
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

#[test]
fn the_windows_node_that_will_not_leave() {
    let operator = "windows-machine-config-operator";
    let folder = must_gather(
        "windows",
        &format!("openshift-{operator}"),
        &format!("{operator}-7d5b8c6f94-m6r2t"),
        "manager",
    );
    for report in [
        why(text(folder.path()), &[]),
        why(text(folder.path()), &["node/win-1"]),
        why(&fixture("windows"), &[]),
    ] {
        assert_eq!(causes(&report), ["ReverseLookupFailed Node/win-1"]);
        assert!(report["causes"][0]["message"].as_str().unwrap().contains("203.0.113.40 has no PTR record"));
        assert!(
            report["causes"][0]["evidence"][0]
                .as_str()
                .unwrap()
                .starts_with("Log (3 times): Reconciler error: error removing")
        );
    }
    let without_log = offline(&["why", "--from", &fixture("windows/objects.yaml")], "").stdout;
    assert!(
        without_log.contains("RemovalStuck") && without_log.contains("What is behind this is not known."),
        "{without_log}"
    );
}

#[test]
fn the_node_that_was_deleted_for_being_in_another_account() {
    let report = why(&fixture("accounts.yaml"), &[]);
    assert_eq!(causes(&report), ["NodeDeleted Node/ip-10-8-0-7.ec2.internal"]);
    assert!(report["causes"][0]["message"].as_str().unwrap().contains("most likely in another account"));
    let unheard = why(&fixture("accounts.yaml"), &["node/ip-10-0-3-9.ec2.internal"]);
    assert!(unheard["causes"][0]["message"].as_str().unwrap().contains("Nothing shows whether"));

    let line = "I0101 11:40:05.000000 1 node_lifecycle_controller.go:164] deleting node since it is no longer present in cloud provider: far\n";
    assert_eq!(
        causes(&offline(&["why", "--from", "-", "-o", "json"], line.repeat(2)).json()),
        ["NodeDeleted Node/far"]
    );
}

#[test]
fn the_orphaned_machine_and_its_pending_csr() {
    for target in
        [&[][..], &["csr/csr-1"], &["machine/shop-worker-a-x7k2p"], &["node/ip-10-0-1-11.ec2.internal"]]
    {
        let report = why(&fixture("orphan.yaml"), target);
        assert_eq!(
            causes(&report),
            ["InstanceReplaced Machine/openshift-machine-api/shop-worker-a-x7k2p"],
            "{target:?}"
        );
    }
    let affects = why(&fixture("orphan.yaml"), &[])["causes"][0]["affects"].to_string();
    assert!(
        ["csr-1", "csr-2", "Node/ip-10-0-1-11", "router-default"].iter().all(|name| affects.contains(name)),
        "{affects}"
    );
}

#[test]
fn the_crash_looping_version_operator_in_a_folder_and_in_its_archive() {
    let operator = "cluster-version-operator";
    let folder = must_gather(
        "downgrade",
        "openshift-cluster-version",
        &format!("{operator}-64d9b7c8f5-z7c4k"),
        operator,
    );
    let archive = tempfile::NamedTempFile::new().unwrap();
    assert!(
        Command::new("tar")
            .arg("-czf")
            .arg(archive.path())
            .arg("-C")
            .arg(folder.path())
            .arg(".")
            .status()
            .unwrap()
            .success()
    );
    let report = why(text(folder.path()), &[]);
    assert_eq!(why(text(archive.path()), &[]), report);
    assert_eq!(
        (causes(&report).len(), chain(&report["causes"][0])),
        (1, vec!["ClusterVersion", "Deployment", "Pod"])
    );
    let panic = "panic: runtime error: index out of range, in resourcemerge.ensureContainers at lib/resourcemerge/core.go:69.";
    assert!(report["causes"][0]["message"].as_str().unwrap().ends_with(panic), "{report:#}");
    assert_eq!(causes(&why(&fixture("downgrade/operator.log"), &[])), ["Panicked Log/operator.log"]);
}

#[test]
fn the_operator_that_is_stuck_on_an_image_pull() {
    for target in [&[][..], &["sub/balancer"]] {
        let report = why(&fixture("operator.yaml"), target);
        assert_eq!(causes(&report), ["ImagePullFailed Pod/balancer/balancer-manager-58c4d7f9b6-p2v8s"]);
        assert_eq!(
            chain(&report["causes"][0]),
            ["Subscription", "ClusterServiceVersion", "Deployment", "Pod"]
        );
        assert!(report["causes"][0]["remedy"].as_str().unwrap().contains("imagePullSecret"));
    }
}

#[test]
fn an_upgrade_is_followed_to_a_certificate_request() {
    let report = why(&fixture("upgrade.yaml"), &[]);
    assert_eq!(causes(&report).len(), 1, "{report:#}");
    assert_eq!(
        chain(&report["causes"][0]),
        ["ClusterVersion", "ClusterOperator", "Deployment", "Pod", "Machine", "CertificateSigningRequest"]
    );
    let screen = offline(&["status", "--from", &fixture("upgrade.yaml")], "").stdout;
    assert!(screen.contains("4.18.9 → 4.19.2") && screen.contains("702 of 900"), "{screen}");
}

#[test]
fn a_dump_reads_the_same_however_it_was_saved_and_says_what_it_lacks() {
    let yaml = fs::read_to_string(fixture("operator.yaml")).unwrap();
    let read = |bytes: Vec<u8>| offline(&["why", "--from", "-", "-o", "json"], bytes).json();
    let plain = read(yaml.clone().into());
    assert_eq!(plain["unread"], serde_json::json!(["nodes"]));
    assert_eq!(
        read(
            format!("\u{feff}{}", yaml.replace('\n', "\r\n"))
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect()
        ),
        plain
    );

    let damaged = read(yaml.replace("  spec: {replicas: 1}", "  spec: {replicas: [1").into());
    assert_eq!(causes(&damaged), causes(&plain));
    assert!(damaged["problems"][0].as_str().unwrap().contains("1 object that cannot be read"), "{damaged:#}");
    for (arguments, words) in [
        (["why", "--from", "/nonexistent", "pod/a"], "cannot use /nonexistent"),
        (["why", "--from", &fixture("events.txt"), "pod/a"], "`boatswain timeline` reads"),
        (["why", "--from", &fixture("operator.yaml"), "pod/a"], "is not in the dump"),
    ] {
        let ran = offline(&arguments, "");
        assert!(ran.code == 2 && ran.stderr.contains(words), "{ran:?}");
    }
}
