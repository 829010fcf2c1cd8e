//! What a profile puts on a host and its Node.

mod extended {
    use boatswain_sandbox::BUSYBOX_IMAGE;
    use boatswain_testkit::{eventually, require_tool};
    use serde_json::json;

    use crate::{
        hosts::upgrades::upgraded,
        world::{World, holds},
    };

    #[tokio::test(flavor = "multi_thread")]
    async fn labels_and_taints_follow_the_profile_without_a_drain_and_files_keep_any_name() {
        let Some(world) = World::real().await else { return };
        let host = world.boot().await;
        let name = host.name();
        let odd = "/etc/it's $(touch pwned); `x` *";
        let mut files = json!(world.sandbox.profile().files);
        files.as_array_mut().unwrap().push(json!({"path": odd, "content": "$HOME\n", "mode": 0o600}));
        let labels = json!({"node-role.kubernetes.io/worker": ""});
        let taints = json!([{"key": "dedicated", "value": "batch", "effect": "NoSchedule"}]);
        world
            .patch(
                "hostprofile/default",
                json!({"spec": {"labels": labels, "taints": taints, "files": files}}),
            )
            .await;
        let _controller = world.controller(&[]);
        world.add(&host, &[]).await.ok();

        let node = world.kubectl(&["get", "node", name, "-o", "yaml"]).await.ok();
        assert!(node.contains("node-role.kubernetes.io/worker") && node.contains("key: dedicated"), "{node}");
        let found =
            host.run("cd /etc; stat -c '%a %n' it*; cat it*; find / -xdev -name pwned").await.unwrap();
        assert_eq!(found, format!("600 {}\n$HOME\n", odd.trim_start_matches("/etc/")));

        world.run_pod("web", name).await;
        world.patch("hostprofile/default", json!({"spec": {"labels": null, "taints": null}})).await;
        eventually("the marks to go", async || {
            let node = world.kubectl(&["get", "node", name, "-o", "yaml"]).await.ok();
            holds(!node.contains("worker") && !node.contains("dedicated"), node)
        })
        .await;
        assert!(world.has_pod("web").await);
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_kit_comes_from_a_registry_and_an_image_through_a_mirror() {
        let Some(_) = require_tool("docker-registry") else { return };
        let Some(world) = World::real().await else { return };
        let host = world.boot().await;
        let _registry = world.sandbox.start_registry().await.unwrap();

        let mut build: Vec<String> =
            ["kit", "build", "--kubernetes=v1.34.0", "--to=oci://127.0.0.1:5000/kit:1", "-ojson"]
                .map(String::from)
                .into();
        for artifact in world.sandbox.profile().kit.artifacts {
            let flag = artifact.component.to_string().replace("images", "image-archive");
            build.extend([
                format!("--arch={}", artifact.arch),
                format!("--{flag}={}", artifact.url.trim_start_matches("file://")),
            ]);
        }
        build.sort_by_key(|word| word.starts_with("--arch"));
        build.dedup();
        let built = world.boatswain(&build.iter().map(String::as_str).collect::<Vec<_>>()).await;
        world.patch("hostprofile/default", json!({"spec": {"kit": built.json()["spec"]["kit"]}})).await;
        let _controller = world.controller(&[]);
        world.add(&host, &[]).await.ok();
        let before = world.settled(host.name()).await;

        host.run(&format!(
            "ctr -n k8s.io images push --plain-http 10.77.0.1:5000/team/app:1 {BUSYBOX_IMAGE}"
        ))
        .await
        .unwrap();
        let mirrors = json!([{"registry": "registry.invalid", "endpoints": ["http://10.77.0.1:5000"]}]);
        // The proxy does not exist, so the pull works only if the mirror is reached directly.
        let proxy = json!({"httpProxy": "http://user:hunter2@10.77.0.1:1", "noProxy": ["10.77.0.0/24"]});
        let spec = json!({"mirrors": mirrors, "proxy": proxy, "images": ["registry.invalid/team/app:1"]});
        world.patch("hostprofile/default", json!({"spec": spec})).await;
        upgraded(&world, host.name(), &before).await;
        assert!(
            host.run("ctr -n k8s.io images list -q").await.unwrap().contains("registry.invalid/team/app:1")
        );
        let environment =
            host.run("tr '\\0' '\\n' </proc/$(systemctl show -P MainPID containerd)/environ").await.unwrap();
        assert!(environment.contains("HTTP_PROXY=http://user:hunter2@10.77.0.1:1"), "{environment}");
        assert!(!world.kubectl(&["get", "hosts,events", "-o", "json"]).await.ok().contains("hunter2"));
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_missing_profile_a_bad_field_and_a_wrong_digest_each_block_with_their_fix() {
        let Some(world) = World::real().await else { return };
        let host = world.boot().await;
        let target = format!("host/{}", host.name());
        world.add(&host, &["--no-wait"]).await.ok();
        world.patch(&target, json!({"spec": {"profile": "other"}})).await;
        let _controller = world.controller(&[]);
        world.blocked(&target, "ProfileMissing").await;

        let mut profile = boatswain_api::HostProfile::new("other", world.sandbox.profile());
        profile.spec.images = vec!["two words".into()];
        profile.spec.kit.artifacts[0].sha256 = "0".repeat(64);
        world.apply(json!(profile)).await;
        assert!(world.blocked(&target, "InvalidSpec").await.contains("spec.images[0]"));
        world.patch("hostprofile/other", json!({"spec": {"images": null}})).await;
        assert!(world.blocked(&target, "KitUnavailable").await.contains("SHA-256"));
        host.run("test ! -e /var/lib/boatswain").await.unwrap();

        world.patch("hostprofile/other", json!({"spec": {"kit": world.sandbox.profile().kit}})).await;
        world.settled(host.name()).await;
    }
}
