//! Settings from objects as OpenShift writes them, and a blocker for each that is wanting.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::*;

const PEM: &str = "-----BEGIN CERTIFICATE-----\nQ0E=\n-----END CERTIFICATE-----\n";
const OVERLAY: &str = "/network/spec/defaultNetwork/ovnKubernetesConfig/hybridOverlayConfig";
const UNIT: &str = "/configs/0/spec/config/systemd/units/0/contents";
const FILES: &str = "/configs/0/spec/config/storage/files";

fn unit(flags: &str) -> String {
    format!(
        "[Service]\nExecStartPre=/bin/true --cloud-provider=early\nExecStart=/bin/kubelet \\\n  {flags} \\\n  \
         --v=2\n\nExecStop=/bin/true --cloud-provider=late\n"
    )
}

fn rendered(name: &str, day: u8, flags: &str) -> Value {
    json!({
        "metadata": { "name": name, "creationTimestamp": format!("2026-01-{day:02}T00:00:00Z") },
        "spec": { "config": {
            "ignition": { "version": "3.5.0" },
            "storage": { "files": null },
            "systemd": { "units": [{ "name": "kubelet.service", "contents": unit(flags) }] },
        } },
    })
}

fn file(path: &str, content: &str) -> Value {
    json!({ "path": path, "contents": { "source": format!("data:;base64,{}", STANDARD.encode(content)) } })
}

fn ecr_file(content: &str) -> Value {
    file("/etc/kubernetes/credential-providers/ecr-credential-provider.yaml", content)
}

/// The settings of a sound cluster, after each value has been put at its JSON pointer.
fn read(changes: &[(&str, Value)]) -> Result<Settings, Blocker> {
    let overlay =
        json!({ "hybridClusterNetwork": [{ "cidr": "10.132.0.0/14" }], "hybridOverlayVXLANPort": null });
    let mut objects = json!({
        "token": { "data": { "token": STANDARD.encode("secret\n"), "ca.crt": STANDARD.encode(PEM) } },
        "infrastructure": { "metadata": {}, "status": {
            "apiServerInternalURI": "https://api-int.example.com:6443",
            "platform": "AWS",
            "platformStatus": { "type": "None" },
        } },
        "network": { "metadata": {}, "spec": {
            "serviceNetwork": ["fd02::/112", "172.30.0.0/16"],
            "defaultNetwork": { "ovnKubernetesConfig": { "hybridOverlayConfig": overlay } },
        } },
        "controller": { "metadata": {}, "spec": { "kubeAPIServerServingCAData": STANDARD.encode(PEM) } },
        "configs": [rendered("rendered-worker-a1", 1, "")],
    });
    objects["token"]["metadata"] = json!({});
    for (pointer, value) in changes {
        *objects.pointer_mut(pointer).unwrap() = value.clone();
    }
    fn parse<K: Cached>(value: &Value) -> Option<Arc<K>> {
        let mut object: K = serde_json::from_value::<Option<K>>(value.clone()).unwrap()?;
        object.trim();
        Some(Arc::new(object))
    }
    Settings::read(&Sources {
        token: parse(&objects["token"]).unwrap(),
        infrastructure: parse(&objects["infrastructure"]),
        network: parse(&objects["network"]),
        controller: parse(&objects["controller"]),
        machine_configs: objects["configs"].as_array().unwrap().iter().filter_map(parse).collect(),
    })
}

#[test]
fn a_sound_cluster_gives_its_settings() {
    let expected = Settings {
        server: "https://api-int.example.com:6443".to_owned(),
        ca: PEM.to_owned(),
        token: "secret".to_owned(),
        kubelet_ca: PEM.to_owned(),
        platform: Platform::Other,
        service_network: "172.30.0.0/16".to_owned(),
        cluster_dns: "172.30.0.10".to_owned(),
        vxlan_port: None,
        cloud_provider: None,
        cloud_config: None,
        credential_providers: None,
    };
    assert!(read(&[]).unwrap() == expected);

    let port = format!("{OVERLAY}/hybridOverlayVXLANPort");
    let older =
        read(&[("/infrastructure/status/platformStatus", Value::Null), (&port, json!(9898))]).unwrap();
    assert!(older == Settings { platform: Platform::Aws, vxlan_port: Some(9898), ..expected });
}

#[test]
fn the_cloud_provider_is_read_however_the_unit_spells_it() {
    for (flags, expected) in [
        ("--cloud-provider=external", Some("external")),
        ("--cloud-provider \"external\"", Some("external")),
        ("--cloud-provider=aws \\\n \\\n# a note\n--cloud-provider=external", Some("external")),
        ("--cloud-provider= \\\n  \\\n --cloud-provider-gce-lb-src-cidrs=10.0.0.0/8", None),
    ] {
        let settings = read(&[(UNIT, json!(unit(flags)))]).unwrap();
        assert_eq!(settings.cloud_provider.as_deref(), expected, "{flags}");
    }
}

#[test]
fn cloud_files_are_carried_over_with_windows_program_names() {
    let providers = "kind: CredentialProviderConfig\nproviders:\n- {name: ecr, matchImages: ['*.example']}\n";
    let files = (FILES, json!([file("/etc/kubernetes/cloud.conf", "[Global]\n"), ecr_file(providers)]));
    assert_eq!(read(std::slice::from_ref(&files)).unwrap().cloud_config, None);

    let settings = read(&[files, (UNIT, json!(unit("--cloud-config=/etc/kubernetes/cloud.conf")))]).unwrap();
    assert_eq!(settings.cloud_config.as_deref(), Some("[Global]\n"));
    let written = boatswain_manifests::read_bytes("", settings.credential_providers.unwrap().as_bytes());
    assert_eq!(
        written.unwrap()[0].value["providers"],
        json!([{ "name": "ecr.exe", "matchImages": ["*.example"] }])
    );
}

#[test]
fn the_newest_configuration_of_the_worker_pool_that_is_not_empty_counts() {
    let mut empty = rendered("rendered-worker-e5", 5, "");
    empty["spec"]["config"] = json!({});
    let configs = json!([
        rendered("rendered-worker-b2", 2, "--cloud-provider=newest"),
        rendered("rendered-worker-f1", 1, "--cloud-provider=older"),
        rendered("rendered-worker-gpu-c3", 3, "--cloud-provider=another-pool"),
        rendered("rendered-master-d4", 4, "--cloud-provider=master"),
        empty,
    ]);
    assert_eq!(read(&[("/configs", configs)]).unwrap().cloud_provider.as_deref(), Some("newest"));
}

#[test]
fn each_wanting_input_has_its_own_blocker() {
    use Reason::{ClusterInfoMissing, InvalidSpec, Malformed};
    let (port, cidr) = (format!("{OVERLAY}/hybridOverlayVXLANPort"), "/network/spec/serviceNetwork/1");
    let server = "/infrastructure/status/apiServerInternalURI";
    for (pointer, value, reason, words) in [
        ("/token/data/token", json!(""), ClusterInfoMissing, "node-bootstrapper-token"),
        ("/token/data/ca.crt", json!("Q0E="), ClusterInfoMissing, "ca.crt"),
        ("/infrastructure", Value::Null, ClusterInfoMissing, "Infrastructure/cluster"),
        (server, json!("https://a --flag"), ClusterInfoMissing, "apiServerInternalURI"),
        ("/network", Value::Null, ClusterInfoMissing, "Network/cluster"),
        (cidr, json!("fd03::/112"), ClusterInfoMissing, "IPv4 CIDR"),
        (cidr, json!("172.30.0.0/29"), ClusterInfoMissing, "IPv4 CIDR"),
        (cidr, json!("172.30.0.0/99"), ClusterInfoMissing, "IPv4 CIDR"),
        (OVERLAY, Value::Null, InvalidSpec, "hybrid overlay"),
        (OVERLAY, json!({}), InvalidSpec, "hybrid overlay"),
        (&port, json!(70000), InvalidSpec, "70000"),
        ("/controller/spec", json!({}), ClusterInfoMissing, "kubeAPIServerServingCAData"),
        ("/configs", json!([]), ClusterInfoMissing, "rendered-worker-*"),
        ("/configs/0/spec/config/ignition/version", json!("2.2.0"), Malformed, "version"),
        (UNIT, Value::Null, Malformed, "no kubelet.service"),
        (UNIT, json!(unit("--cloud-provider=${CLOUD}")), Malformed, "plain word"),
        (UNIT, json!(unit("--cloud-config=/etc/kubernetes/cloud.conf")), Malformed, "there is no"),
        (FILES, json!([ecr_file("providers: [{name: ../x}]")]), Malformed, "plain names"),
    ] {
        let blocker = read(&[(pointer, value)]).err().unwrap();
        assert!(blocker.reason == reason && blocker.message.contains(words), "{pointer}: {blocker}");
    }
}

#[test]
fn a_real_rendered_worker_is_read_and_little_of_it_is_kept() {
    let file = "hosts/rendered-worker-39c9df4a2c026c3149a02abe6f88cfc8.json";
    let Some(path) = boatswain_testkit::corpus(file) else { return };
    let mut config: MachineConfig = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    config.trim();
    assert_eq!(config.worker, Some(Ok(Arc::default())));
    assert!(format!("{config:?}").len() < 1000);
}
