//! What is rendered for a Windows node, what is sent to it, and how its answers are read.

use base64::{Engine, engine::general_purpose::STANDARD};
use boatswain_api::{Component, Flavour, Host, HostSource, HostSpec, HostStatus, Os, PinnedKey};
use boatswain_kit::KitFile;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::*;
use crate::{
    agent::{ReportError, Request},
    change::Change,
    cluster::Cluster,
    configs::merge,
    fixtures,
    marks::Marks,
    openshift::{Platform, Settings},
    probe::{Containers, Owner, Probe, Service},
    profile::Invalid,
    ssh::{Input, Output},
    target::{PRIVATE, Source, Target},
};

const WHOLE_KIT: [Component; 10] = [
    Component::Kubelet,
    Component::Containerd,
    Component::CniPlugins,
    Component::KubeProxy,
    Component::KubeLogRunner,
    Component::HybridOverlay,
    Component::WindowsExporter,
    Component::CsiProxy,
    Component::EcrCredentialProvider,
    Component::CloudNodeManager,
];

fn openshift() -> Settings {
    Settings {
        server: "https://api-int.example:6443".into(),
        ca: "CA".into(),
        token: "shared-secret".into(),
        kubelet_ca: "KUBELET CA".into(),
        platform: Platform::Other,
        service_network: "172.30.0.0/16".into(),
        cluster_dns: "172.30.0.10".into(),
        vxlan_port: None,
        cloud_provider: None,
        cloud_config: None,
        credential_providers: None,
    }
}

fn rendered(profile: Value, kit: &[Component], openshift: Option<&Settings>) -> Result<Target, Invalid> {
    rendered_with(profile, kit, openshift, None)
}

fn rendered_with(
    profile: Value,
    kit: &[Component],
    openshift: Option<&Settings>,
    exporter_certificate: Option<&(String, String)>,
) -> Result<Target, Invalid> {
    let file = |component: &Component| KitFile {
        component: *component,
        name: format!("{component}.exe"),
        sha256: "0".repeat(64),
        size: 1,
        path: "/kit".into(),
    };
    render(&NodeSettings {
        profile: &fixtures::profile(profile),
        kit: &kit.iter().map(file).collect::<Vec<_>>(),
        cluster: &openshift.map_or_else(fixtures::cluster, Cluster::of_openshift),
        identity: &fixtures::identity(),
        openshift,
        exporter_certificate,
    })
}

fn document(target: &Target, name: &str) -> Value {
    match &target.files.iter().find(|file| file.path.ends_with(name)).unwrap().content.source {
        Source::Text(text) => serde_json::from_str(text).unwrap(),
        Source::File(_) => panic!("{name} comes from the kit"),
    }
}

fn service(target: &Target, name: &str) -> Value {
    let services = document(target, "node.json")["services"].as_array().unwrap().clone();
    services.into_iter().find(|service| service["name"] == name).unwrap_or_default()
}

#[test]
fn a_kubelet_takes_only_the_clusters_settings_that_fit_windows() {
    let profile = json!({"kubelet": {"podsPerCore": 9, "cgroupsPerQOS": true}});
    let config = document(&rendered(profile, &WHOLE_KIT, None).unwrap(), "kubelet.conf");
    assert_eq!((&config["clusterDNS"], &config["podsPerCore"]), (&json!(["10.96.0.10"]), &json!(9)));
    assert_eq!((&config["resolvConf"], &config["cgroupsPerQOS"]), (&json!(""), &json!(false)));
    assert_eq!(config.get("maxPods"), None);
}

#[test]
fn the_kit_decides_which_services_a_plain_node_has() {
    let least = rendered(json!({}), &[Component::Kubelet, Component::Containerd], None).unwrap();
    assert_eq!(least.services, Service::CORE.into());
    assert!(service(&least, "kubelet")["command"].as_str().unwrap().starts_with(r"C:\k\kubelet.exe "));
    let most = rendered(json!({}), &WHOLE_KIT, None).unwrap();
    assert_eq!(service(&most, "boatswain-kube-proxy")["needs"], json!(["kubelet"]));
    assert_eq!(service(&most, "hybrid-overlay-node"), Value::Null);
    assert!(most.files.iter().all(|file| !file.path.contains("hybrid") && !file.path.contains("ecr")));
}

#[test]
fn a_kit_that_openshift_cannot_run_on_is_refused_with_all_that_it_lacks() {
    let azure = Settings { platform: Platform::Azure, ..openshift() };
    let error = rendered(json!({}), &[Component::Kubelet, Component::Containerd], Some(&azure)).unwrap_err();
    assert_eq!(
        error.problem,
        "has no kube-proxy, hybrid-overlay, cni-plugins, cloud-node-manager for windows/amd64"
    );
}

#[test]
fn openshifts_settings_reach_the_command_lines_and_its_token_reaches_no_file() {
    let settings = Settings {
        platform: Platform::Azure,
        vxlan_port: Some(9898),
        cloud_provider: Some("external".into()),
        cloud_config: Some("{}".into()),
        credential_providers: Some("{}".into()),
        ..openshift()
    };
    let target = rendered(json!({}), &WHOLE_KIT, Some(&settings)).unwrap();
    let command = |name| service(&target, name)["command"].as_str().unwrap().to_owned();
    assert!(
        command("kubelet")
            .contains(r" --cloud-provider=external --cloud-config=C:\k\cloud.conf --image-cred")
    );
    assert!(command("hybrid-overlay-node").ends_with(" --hybrid-overlay-vxlan-port=9898"));
    assert!(command("cloud-node-manager").contains(" --node-name=web-1 "));
    assert_eq!(service(&target, "kube-proxy")["needs"], json!(["hybrid-overlay-node"]));
    assert_eq!(document(&target, "kubelet.conf")["clusterDNS"], json!(["172.30.0.10"]));
    // Windows PowerShell would pass these on to sc.exe unescaped.
    for service in document(&target, "node.json")["services"].as_array().unwrap() {
        let command = service["command"].as_str().unwrap();
        assert!(!command.contains('"') && !command.ends_with('\\'), "{command}");
    }
    let holds_token =
        |source: &Source| matches!(source, Source::Text(text) if text.contains("shared-secret"));
    assert!(!target.files.iter().any(|file| holds_token(&file.content.source)));
}

#[test]
fn certificates_that_rotate_are_no_new_revision() {
    let before = rendered(json!({}), &WHOLE_KIT, Some(&openshift())).unwrap();
    let rotated = Settings { kubelet_ca: "NEW".into(), ..openshift() };
    let after =
        rendered_with(json!({}), &WHOLE_KIT, Some(&rotated), Some(&("a".into(), "b".into()))).unwrap();
    assert_eq!(before.revision, after.revision);
    assert_ne!(before.files, after.files);
}

#[test]
fn a_profiles_files_go_to_their_own_system_and_may_not_replace_the_nodes() {
    let files =
        json!([{"path": "/etc/a", "content": ""}, {"path": "d:/App Data/ä.txt", "content": "", "mode": 384}]);
    let target = rendered(json!({"files": files}), &WHOLE_KIT, None).unwrap();
    let extra: Vec<_> = target.files.iter().filter(|file| !file.path.starts_with("C:")).collect();
    assert_eq!((extra.len(), extra[0].path.as_str(), extra[0].mode), (1, r"D:\App Data\ä.txt", PRIVATE));
    for path in [r"c:\K\KUBELET.exe", r"C:\program files\boatswain\ledger.json", r"C:\k", "C:/k/kubeconfig"] {
        let error =
            rendered(json!({"files": [{"path": path, "content": ""}]}), &WHOLE_KIT, None).unwrap_err();
        assert_eq!(error.field, "files[0].path", "{path}");
    }
}

#[test]
fn a_path_that_could_mean_another_file_is_refused() {
    for path in [
        r"C:\a\..\b",
        r"C:\a.",
        r"C:\a:stream",
        r"C:\nul.txt",
        r"C:\COM1",
        r"C:\PROGRA~1\x",
        r"\\host\share",
        r"C:\",
        "C:a",
    ] {
        assert_eq!(canonical_path(path), None, "{path}");
    }
    assert!(canonical_path(r"C:\it's [$(here)]\common.txt").is_some());
}

#[test]
fn a_mirror_with_a_port_gets_the_folder_that_containerd_looks_in() {
    let target =
        rendered(json!({"mirrors": [{"registry": "r.example:5000", "endpoints": []}]}), &WHOLE_KIT, None);
    let expected = r"C:\k\containerd\registries\r.example_5000_\hosts.toml";
    assert!(target.unwrap().files.iter().any(|file| file.path == expected));
}

#[test]
fn a_command_is_fixed_short_and_plain_and_all_else_is_one_line_of_ascii_data() {
    let path = "C:\\‘ä’ $(x)\n😀";
    let request = Request {
        os: Os::Windows,
        flavour: Flavour::Kubernetes,
        changes: &[Change::Retire(path.into()), Change::GiveToken],
        us: &Owner::parse("cluster/host"),
        previous: None,
        extra_paths: &[],
        token_id: "abcdef",
        bootstrap_kubeconfig: "secret",
        named_by: None,
    };
    let command = encode(&request);
    assert_eq!(command.line, request::command_line());
    assert!(command.line.len() < 2000);
    assert!(
        command
            .line
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || " .-+/=".contains(character))
    );
    let [Input::Bytes(input)] = command.input.as_slice() else { panic!("one piece") };
    let lines: Vec<&str> = str::from_utf8(input).unwrap().lines().collect();
    assert!(input.is_ascii() && lines.len() == 2 && STANDARD.decode(lines[0]).unwrap().is_ascii());
    assert_eq!(serde_json::from_str::<Value>(lines[1]).unwrap()["changes"][0]["path"], path);
}

fn answer(extra: Value) -> String {
    let unit = json!({"enabled": true, "started": true, "stale": false});
    let mut probe = json!({
        "build": 20348, "server": true, "arch": "AMD64", "hostname": "WIN-1", "connection": "10.0.0.1 1 10.0.0.5 22",
        "uuid": "{ABCDEF01-2345-6789-ABCD-EF0123456789}", "containers": "ready", "upstream": false, "kubeletIP": "",
        "kubeletSign": "", "foreignServices": [], "lapses": [], "files": [], "services": {"kubelet": unit},
        "certificate": "", "hasToken": false, "hasRecords": false, "staged": [], "time": 100_000,
        "ledger": {"files": [], "imported": [], "tokenId": "abcdef"},
    });
    merge(&mut probe, extra);
    format!("Banner\r\nboatswain-begin\r\nboatswain-answer {} boatswain-end\r\n", json!({"probe": probe}))
}

fn read(status: Option<u32>, stdout: &str, stderr: &str) -> Result<Probe, ReportError> {
    read_report(&Output { status, stdout: stdout.into(), stderr: stderr.into() }, None, Timestamp::UNIX_EPOCH)
}

#[test]
fn a_whole_answer_counts_whatever_the_exit_status_and_wherever_lines_break() {
    let wrapped = answer(json!({})).replace("hostname", "host\r\nname");
    for status in [Some(0), Some(1), None] {
        let probe = read(status, &wrapped, "#< CLIXML").unwrap();
        assert_eq!(
            (probe.machine_id.as_str(), probe.token_id),
            ("abcdef01-2345-6789-abcd-ef0123456789", None)
        );
        assert_eq!((probe.local_address.as_str(), probe.clock_offset.as_secs()), ("10.0.0.5", 100));
    }
}

#[test]
fn an_answer_that_was_cut_short_is_never_believed() {
    let whole = answer(json!({}));
    for length in 0..whole.trim_end().len() {
        assert_eq!(read(None, whole.get(..length).unwrap(), ""), Err(ReportError::Cut));
    }
}

#[test]
fn each_kind_of_unfit_host_is_told_apart() {
    for extra in
        [json!({"server": false}), json!({"build": 14393}), json!({"uuid": ""}), json!({"arch": "x86"})]
    {
        assert!(matches!(read(Some(0), &answer(extra), ""), Err(ReportError::Unsupported(_))));
    }
    let said =
        |answer: &str| read(Some(0), &format!("boatswain-answer {answer} boatswain-end"), "").unwrap_err();
    assert_eq!(said(r#"{"refusal":"notAdministrator"}"#), ReportError::NotAdministrator);
    assert_eq!(
        said(r#"{"failure":"\u00fcber http://a:b@proxy"}"#),
        ReportError::Failed("über http://…@proxy".into())
    );
    let clixml = "#< CLIXML\r\n<Objs><S S=\"Error\">Language mode_x000D__x000A_</S></Objs>";
    assert_eq!(read(Some(1), "", clixml), Err(ReportError::NoAgent("Language mode".into())));
}

#[test]
fn a_machine_that_was_told_to_reboot_has_not_until_its_boot_time_says_so() {
    let probe = read(Some(0), &answer(json!({"containers": "ready", "rebootAsked": 5000})), "").unwrap();
    assert_eq!(probe.windows.containers, Containers::Rebooting { asked: Timestamp::from_second(5).unwrap() });
}

#[test]
fn a_clouds_name_for_a_machine_is_made_to_fit_a_node() {
    let name = |reported: String| read(Some(0), &answer(json!({"hostname": reported})), "").unwrap().hostname;
    assert_eq!(name("ip-1.ec2.internal ip-1.corp".into()), "ip-1.ec2.internal");
    assert_eq!(name(format!("win.{}.internal", "c".repeat(60))), "win");
}

#[test]
fn a_listed_host_gets_upstreams_marks_and_an_adopted_one_keeps_its_version() {
    let mut host = Host::new("a", HostSpec::new("10.0.0.5", "capi", "key"));
    host.spec.source = Some(HostSource { kind: "ConfigMap".into(), namespace: "n".into(), name: "c".into() });
    let host_key = Some(PinnedKey { endpoint: "10.0.0.5:22".into(), key: "ssh-ed25519 AAAA".into() });
    let mut marks_at = |revision: &str| {
        let status =
            HostStatus { revision: Some(revision.into()), host_key: host_key.clone(), ..Default::default() };
        host.status = Some(status);
        let mut marks = Marks::default();
        add_marks(&mut marks, &host, Some("abc"));
        marks
    };
    let annotation = |marks: &Marks, name: &str| {
        marks.annotations.get(format!("windowsmachineconfig.openshift.io/{name}").as_str()).cloned()
    };
    let marks = marks_at("r1");
    assert_eq!((marks.labels.len(), marks.registration_taints().as_str()), (3, "os=Windows:NoSchedule"));
    assert_eq!(annotation(&marks, "version").unwrap(), "boatswain-r1");
    assert_eq!(annotation(&marks, "ssh-host-key").unwrap(), "AAAA");
    assert!(annotation(&marks, "pub-key-hash").unwrap().starts_with("ba7816bf"));
    assert_eq!(annotation(&marks_at("adopted"), "version"), None);
}

#[test]
fn a_change_to_openshifts_settings_is_a_new_rollout_unless_it_needs_no_drain() {
    let profile = boatswain_api::HostProfile::new("windows", fixtures::profile(json!({})));
    let rollout = |settings: Settings| crate::rollout::of(&profile, None, Some(&settings));
    assert_ne!(
        rollout(openshift()),
        rollout(Settings { cloud_config: Some("corrected".into()), ..openshift() })
    );
    assert_eq!(
        rollout(openshift()),
        rollout(Settings { kubelet_ca: "new".into(), token: "new".into(), ..openshift() })
    );
}

#[test]
fn on_azure_the_taint_that_the_node_manager_may_not_remove_is_taken_off_for_it() {
    let taint = json!({"key": "node.cloudprovider.kubernetes.io/uninitialized", "effect": "NoSchedule"});
    let node = serde_json::from_value(json!({"spec": {"taints": [taint]}})).unwrap();
    let patch = |services: Value| {
        let mut marks = Marks::default();
        add_cloud_marks(&mut marks, &read(Some(0), &answer(json!({"services": services})), "").unwrap());
        crate::marks::patch(&node, &marks, true).map(|patch| patch["spec"]["taints"].clone())
    };
    assert_eq!(patch(json!({})), None);
    assert_eq!(
        patch(json!({"cloud-node-manager": {"enabled": true, "started": true, "stale": false}})),
        Some(json!([]))
    );
}
