//! Kits in a registry: the real `docker-registry`, and a scripted one for token authentication.

use std::process::Command;

use base64::Engine;
use boatswain_registry::Repository;
use boatswain_testkit::{eventually, require_tool};

use super::server::response;
use super::*;

/// The user `me`, with the password `hunter2`.
const HTPASSWD: &str = "me:$2b$04$PhSEk37RH9q2Z3dGhx0g/.ZV4732M6EQuiixr1iGd7AcqXDG8KM1u\n";

struct Registry {
    address: String,
    config: String,
    program: std::path::PathBuf,
    _process: tokio::process::Child,
}

impl Registry {
    async fn start(rig: &Rig, needs_password: bool) -> Option<Self> {
        let program = require_tool("docker-registry")?;
        let mut config = format!(
            "version: 0.1\nlog: {{level: info}}\nhttp: {{addr: '127.0.0.1:0'}}\nstorage: {{filesystem: {{rootdirectory: {}}}}}\n",
            rig.path("registry")
        );
        if needs_password {
            config += &format!(
                "auth: {{htpasswd: {{realm: test, path: {}}}}}\n",
                rig.write("htpasswd", HTPASSWD.as_bytes())
            );
        }
        let config = rig.write("registry.yaml", config.as_bytes());
        let log = std::fs::File::create(rig.path("registry.log")).unwrap();
        let process = tokio::process::Command::new(&program)
            .args(["serve", &config])
            .env_clear()
            .env("OTEL_TRACES_EXPORTER", "none")
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let address = eventually("the registry to listen", async || {
            let log = std::fs::read_to_string(rig.path("registry.log")).unwrap();
            let address = log.split_once("listening on ").and_then(|(_, rest)| rest.split_once('"'));
            address.map(|(address, _)| address.to_owned()).ok_or(log)
        })
        .await;
        Some(Self { address, config, program, _process: process })
    }

    fn collect_garbage(&self) {
        let mut command = Command::new(&self.program);
        let output = command
            .args(["garbage-collect", "--delete-untagged", &self.config])
            .env_clear()
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
    }
}

fn docker_config(address: &str, password: &str) -> Vec<u8> {
    let auth = base64::engine::general_purpose::STANDARD.encode(format!("me:{password}"));
    serde_json::json!({ "auths": { address: { "auth": auth } } }).to_string().into_bytes()
}

#[tokio::test]
async fn a_pushed_kit_survives_garbage_collection() {
    let rig = Rig::new().await;
    let Some(registry) = Registry::start(&rig, false).await else { return };
    publish_releases(&rig.server);
    let name = format!("{}/team/kit:v1", registry.address);
    let arguments = ["--to", &format!("oci://{name}"), "--auth-file", &rig.write("auth.json", b"{}")];
    let profile = build(&rig, &arguments).await.unwrap();
    assert_eq!(build(&rig, &arguments).await.unwrap(), profile);
    registry.collect_garbage();

    assert_eq!(names(&rig.fetch(&profile.spec.kit.artifacts).await.unwrap()), ALL_PROGRAMS);
    let repository = Repository::new(name.parse().unwrap(), None).unwrap();
    let manifest = repository.pull_manifest("v1").await.unwrap();
    assert_eq!(manifest.layers.len(), 4);
    let digest = repository.push_manifest("copy", &manifest).await.unwrap();
    assert_eq!(repository.pull_manifest(&digest).await.unwrap(), manifest);

    let absent = artifact(Component::Kubelet, format!("oci://{name}"), b"never pushed");
    assert!(rig.fetch(&[absent]).await.unwrap_err().remedy().contains("push the kit again"));
}

#[tokio::test]
async fn a_private_registry_takes_only_the_right_password() {
    let rig = Rig::new().await;
    let Some(registry) = Registry::start(&rig, true).await else { return };
    publish_releases(&rig.server);
    let (right, wrong) =
        (docker_config(&registry.address, "hunter2"), docker_config(&registry.address, "hunter3"));
    let push = async |config: &[u8]| {
        let to = format!("oci://{}/kit:v1", registry.address);
        build(&rig, &["--to", &to, "--auth-file", &rig.write("auth.json", config), "--pull-secret", "pull"])
            .await
    };
    let refusal = push(&wrong).await.unwrap_err();
    assert!(refusal.contains("401") && refusal.contains("--auth-file"), "{refusal}");
    let kit = push(&right).await.unwrap().spec.kit;
    assert_eq!(kit.pull_secret.as_deref(), Some("pull"));

    for config in [None, Some(wrong.as_slice())] {
        let error = rig.store.fetch(&kit, Os::Linux, Arch::Amd64, config).await.unwrap_err();
        assert!(error.remedy().contains("pullSecret"), "{}", error_chain(&error));
    }
    assert_eq!(
        names(&rig.store.fetch(&kit, Os::Linux, Arch::Amd64, Some(&right)).await.unwrap()),
        ALL_PROGRAMS
    );
}

#[tokio::test]
async fn a_token_is_bought_with_the_password_and_kept_from_the_blob_server() {
    let rig = Rig::new().await;
    let only_if =
        |is_allowed: bool, body: &[u8]| response(if is_allowed { "200 OK" } else { "403 Forbidden" }, body);
    let storage = Server::start().await;
    let blob = storage.handle("/blob", move |head| only_if(!head.contains("authorization"), b"kubelet"));
    let realm = rig.server.handle("/token", move |head| {
        only_if(
            head.contains("Basic bWU6cHc=") && head.contains("scope=pull"),
            br#"{"access_token": "granted"}"#,
        )
    });
    rig.server.handle(&format!("/v2/kit/blobs/sha256:{}", sha256(b"kubelet")), move |head| {
        if head.contains("Bearer granted") {
            return response(&format!("307 Elsewhere\r\nLocation: {blob}"), b"");
        }
        response(&format!("401 Who\r\nWWW-Authenticate: Bearer realm=\"{realm}\",scope=\"pull\""), b"")
    });

    let address = rig.server.url.trim_start_matches("http://");
    let kit = kit(&[artifact(Component::Kubelet, format!("oci://{address}/kit"), b"kubelet")]);
    let files = rig.store.fetch(&kit, Os::Linux, Arch::Amd64, Some(&docker_config(address, "pw"))).await;
    assert_eq!(names(&files.unwrap()), ["kubelet"]);
}
