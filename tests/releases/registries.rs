//! Releases in a real registry, signed by real `gpg` and `cosign`.

use serde_json::Value;

use super::rig::*;
use crate::world::World;

pub fn digest(image: &str) -> &str {
    image.split_once('@').unwrap().1
}

/// Builds and pushes a release, and returns its name by digest.
pub async fn push(
    world: &World,
    address: &str,
    version: &str,
    objects: &[(&str, Value)],
    flags: &[&str],
) -> String {
    let (source, place) = (component(world, version, objects), format!("{address}/release"));
    world
        .boatswain(&[&["release", "build", "--version", version, "--push", &place, &source], flags].concat())
        .await
        .ok()
        .trim()
        .to_owned()
}

pub async fn store_signature(world: &World, image: &str, signature: &[u8]) {
    let name = digest(image).replace(':', "-");
    let entry = format!("--from-file={name}-1={}", world.file("signature", signature));
    world.kubectl(&["-n", "boatswain-system", "create", "configmap", &name, &entry]).await.ok();
    world
        .kubectl(&[
            "-n",
            "boatswain-system",
            "label",
            "configmap",
            &name,
            "release.openshift.io/verification-signatures=",
        ])
        .await
        .ok();
}

mod extended {
    use boatswain_testkit::{Registry, RegistryOptions, require_tool};
    use serde_json::json;

    use super::*;
    use crate::{releases::gpg::Gpg, world::Ran};

    async fn unforced(world: &World, image: &str) -> Ran {
        world.boatswain(&["release", "apply", "--timeout=150", image]).await
    }

    #[track_caller]
    fn refused(ran: Ran, words: &str) {
        assert!(ran.code == 1 && ran.stdout.contains(words), "{ran:?}");
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn every_trusted_key_must_have_signed_and_then_the_preconditions_decide() {
        let world = &start().await;
        let (Some(gpg), Some(registry)) =
            (Gpg::new(), Registry::start(world.path("registry"), RegistryOptions::default()).await)
        else {
            return;
        };
        let (vendor, ours, signatures) =
            (gpg.key("vendor", "rsa2048", "never"), gpg.key("ours", "ed25519", "never"), world.path("store"));
        let served = signatures.clone();
        let store = serve(world, move |path| {
            std::fs::read(served.join(path.trim_start_matches('/')))
                .map_or((404, Vec::new()), |body| (200, body))
        });
        let publish = |image: &str, number: u8, signer: &str| {
            let folder = signatures.join(digest(image).replace(':', "="));
            std::fs::create_dir_all(&folder).unwrap();
            std::fs::write(folder.join(format!("signature-{number}")), gpg.sign(signer, image)).unwrap();
        };
        let trust = object(
            "v1",
            "ConfigMap",
            "trust",
            json!({ "data": { "verifier-public-key-vendor": vendor, "store-vendor": store } }),
        );
        let objects = [
            ("00_a", namespace(APP)),
            ("10_a", annotated(trust, "release.openshift.io/verification-config-map")),
        ];
        let mut images = Vec::new();
        for version in ["1.0.0", "1.1.0", "1.3.0"] {
            images.push(push(world, &registry.address, version, &objects, &[]).await);
        }
        let _running = controller(world);
        refused(unforced(world, &images[0]).await, "no key is trusted");
        set(world, json!({ "verifier-public-key-ours": ours })).await;
        store_signature(world, &images[0], &gpg.sign("ours", &images[0])).await;
        refused(unforced(world, &format!("{}/release:1.0.0", registry.address)).await, "named by its digest");
        unforced(world, &images[0]).await.ok();

        publish(&images[1], 1, "ours");
        refused(
            unforced(world, &images[1]).await,
            "no signature counts for verifier-public-key-vendor: another key made it",
        );
        publish(&images[1], 2, "vendor");
        for (name, namespace, data) in [
            ("admin-gates", "openshift-config-managed", json!({ "ack-1.0-apis": "APIs go." })),
            ("admin-acks", "openshift-config", json!({})),
        ] {
            world.apply(self::namespace(namespace)).await;
            world
                .apply(object(
                    "v1",
                    "ConfigMap",
                    name,
                    json!({ "metadata": { "namespace": namespace }, "data": data }),
                ))
                .await;
        }
        world.apply(gate("op")).await;
        report(world, "op", "1.0.0", &["Upgradeable"]).await;
        condition(world, "Upgradeable", "False", "MultipleReasons").await;
        refused(unforced(world, &images[1]).await, "ack-1.0-apis is not acknowledged");
        report(world, "op", "1.0.0", &[]).await;
        condition(world, "Upgradeable", "False", "AdminAckRequired").await;
        world
            .kubectl(&[
                "-n",
                "openshift-config",
                "patch",
                "cm/admin-acks",
                "-p",
                r#"{"data":{"ack-1.0-apis":"true"}}"#,
            ])
            .await
            .ok();
        condition(world, "Available", "True", "1.1.0").await;

        refused(world.boatswain(&["release", "apply", "--timeout=150", &images[2]]).await, "there is none");
        publish(&images[2], 1, "ours");
        publish(&images[2], 2, "vendor");
        refused(unforced(world, &images[2]).await, "MultipleMinorVersionsUpdate");
        assert!(apply(world, &images[2]).await.ok().contains("Forced, though MultipleMinorVersionsUpdate"));
        assert!(cluster_version(world).await.history().iter().all(|entry| entry.verified));
    }

    /// In a network with no way out, since cosign has services that it likes to call.
    #[tokio::test(flavor = "multi_thread")]
    async fn a_private_mirror_with_a_password_and_its_own_ca_serves_releases_that_cosign_signed() {
        let (Some(cosign), Some(world)) = (require_tool("cosign"), World::real().await) else { return };
        let world = &with_releases(world).await;
        // The sandbox's own address towards its hosts.
        let [a, b, c, _] = world.sandbox.unused_address().octets();
        let host = format!("{a}.{b}.{c}.1");
        let rcgen::CertifiedKey { cert, signing_key } =
            rcgen::generate_simple_self_signed([host.clone()]).unwrap();
        let options = RegistryOptions {
            needs_password: true,
            tls: Some((host.parse().unwrap(), cert.pem(), signing_key.serialize_pem())),
            launcher: Some(&|program| world.sandbox.command(program)),
        };
        let Some(registry) = Registry::start(world.path("registry"), options).await else { return };
        let (auth, ca) = (
            world.file("config.json", Registry::docker_config(&registry.address, "hunter2")),
            world.file("ca.pem", cert.pem()),
        );
        let cosign = async |arguments: &[&str]| {
            let mut command = tokio::process::Command::from(world.sandbox.command(&cosign));
            command
                .args(arguments)
                .current_dir(world.sandbox.dir())
                .env("HOME", world.sandbox.dir())
                .env("DOCKER_CONFIG", world.sandbox.dir());
            Ran::of(command.env("COSIGN_PASSWORD", "").env("SSL_CERT_FILE", &ca).output().await.unwrap())
                .ok();
        };
        for name in ["ours", "other"] {
            cosign(&["generate-key-pair", "--output-key-prefix", name]).await;
        }
        let mut images = Vec::new();
        for (version, key, is_bundle) in [
            ("1.0.0", "ours", false),
            ("1.0.1", "ours", true),
            ("1.0.2", "other", true),
            ("1.0.3", "ours", false),
        ] {
            let objects = [("00_a", namespace(APP)), ("10_a", config_map("a", version))];
            let image =
                push(world, &registry.address, version, &objects, &["--auth-file", &auth, "--ca-file", &ca])
                    .await;
            let (key, form) = (format!("--key={key}.key"), format!("--new-bundle-format={is_bundle}"));
            cosign(&[
                "sign",
                "--yes",
                &key,
                &form,
                "--use-signing-config=false",
                "--tlog-upload=false",
                &image,
            ])
            .await;
            images.push(format!("registry.invalid/platform/release@{}", digest(&image)));
        }
        let running = controller(world);
        let mut settings = json!({
            "mirrors": format!("registry.invalid/platform={}", registry.address),
            "cosign-public-key-ours": std::fs::read_to_string(world.path("ours.pub")).unwrap(),
        });
        set(world, settings.clone()).await;
        refused(unforced(world, &images[0]).await, "certificate");
        settings["ca-bundle.crt"] = json!(cert.pem());
        set(world, settings).await;
        told(world, "401 Unauthorized").await;
        let from_file = format!("--from-file=.dockerconfigjson={auth}");
        world
            .kubectl(&[
                "-n",
                "boatswain-system",
                "create",
                "secret",
                "generic",
                "release-pull-secret",
                &from_file,
            ])
            .await
            .ok();
        unforced(world, &images[0]).await.ok();
        unforced(world, &images[1]).await.ok();
        refused(
            unforced(world, &images[2]).await,
            "no signature counts for cosign-public-key-ours: another key made it",
        );

        let read = |digest: &str| std::fs::read(registry.blob_path(digest)).unwrap();
        let layer = |image: &str| {
            serde_json::from_slice::<Value>(&read(digest(image))).unwrap()["layers"][0]["digest"]
                .as_str()
                .unwrap()
                .to_owned()
        };
        let (mut forged, size) = (read(&layer(&images[2])), read(&layer(&images[3])).len());
        forged.resize(size, 0);
        std::fs::write(registry.blob_path(&layer(&images[3])), forged).unwrap();
        refused(unforced(world, &images[3]).await, "does not match its digest");
        assert_eq!(value_of(world, "a").await.unwrap(), "1.0.1");
        assert!(!running.log().contains("hunter2"));
    }
}
