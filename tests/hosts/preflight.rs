//! What is wrong with a machine or a cluster is named before the machine is changed, or its kubelet started.

mod extended {
    use boatswain_sandbox::KubeletOptions;
    use serde_json::json;

    use crate::{
        hosts::steps::{differences, inventory},
        world::World,
    };

    #[tokio::test(flavor = "multi_thread")]
    async fn each_fault_is_named_and_the_join_goes_on_once_all_are_mended() {
        let Some(world) = World::real().await else { return };
        let host = world.boot().await;
        let (name, target) = (host.name(), format!("host/{}", host.name()));
        let _controller = world.controller(&[]);
        let _kubelet = world.ready_kubelet(KubeletOptions::named("taken")).await;

        host.run("mkdir /tmp/sudoers; mv /etc/sudoers.d/* /tmp/sudoers").await.unwrap();
        assert!(world.add(&host, &[]).await.stdout.contains("SudoRefused"));
        // The hosts share the machine's clock, so this one is given a `date` that runs late.
        let late = r#"printf '#!/bin/sh\nexec /bin/date -d -10min "$@"\n' >/usr/local/bin/date; chmod +x /usr/local/bin/date"#;
        host.run(&format!("{late}; mv /tmp/sudoers/* /etc/sudoers.d; hostname localhost")).await.unwrap();
        host.run("mkdir /etc/kubernetes; touch /etc/kubernetes/kubelet.conf").await.unwrap();
        let before = inventory(&host).await;
        world.poke(name).await;
        assert!(world.blocked(&target, "ClockSkew").await.contains("10 min behind"));
        assert_eq!(world.reasons(&target).await, ["ForeignKubelet", "NodeNameInvalid", "ClockSkew"]);
        assert_eq!(differences(&before, &inventory(&host).await), [""; 0]);

        host.set_swap(true).await.unwrap();
        host.run("rm -r /etc/kubernetes /usr/local/bin/date; hostname taken").await.unwrap();
        world.poke(name).await;
        world.blocked(&target, "SwapEnabled").await;
        assert_eq!(world.reasons(&target).await, ["NodeNameTaken", "SwapEnabled"]);

        host.set_swap(false).await.unwrap();
        world.patch(&target, json!({"spec": {"nodeName": "chosen"}})).await;
        assert_eq!(world.settled(name).await.identity.unwrap().node_name, "chosen");
        world.run_pod("web", "chosen").await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_machine_that_is_listed_twice_joins_once_and_survives_the_twins_removal() {
        let Some(world) = World::real().await else { return };
        let host = world.boot().await;
        world.add_at(&format!("core@{}", host.address()), "by-address", &["--no-wait"]).await.ok();
        world
            .add_at(&format!("root@{}", host.name()), "by-name", &["--no-wait", "--node-name=other"])
            .await
            .ok();
        let _controller = world.controller(&[]);

        let (winner, twin) = tokio::select! {
            _ = world.settled("by-address") => ("by-address", "by-name"),
            _ = world.settled("by-name") => ("by-name", "by-address"),
        };
        assert!(world.blocked(&format!("host/{twin}"), "DuplicateHost").await.contains(winner));
        world.remove(twin).await.ok();
        world.run_pod("web", &world.status(winner).await.identity.unwrap().node_name).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_request_that_keeps_failing_is_a_blocker_too() {
        let Some(world) = World::real().await else { return };
        let host = world.boot().await;
        let webhook = json!({
            "name": "down.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"url": "https://127.0.0.1:1"},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "kube-system"}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["secrets"]}],
        });
        let (group, kind) = ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
        world.apply(json!({"apiVersion": group, "kind": kind, "metadata": {"name": "down"}, "webhooks": [webhook]})).await;
        let _controller = world.controller(&[]);

        let blocked = world.add(&host, &[]).await.stdout;
        assert!(blocked.contains("ApiRefused") && blocked.contains("down.example.com"), "{blocked}");
        world.kubectl(&["delete", kind, "down"]).await.ok();
        world.settled(host.name()).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_cluster_that_refuses_the_token_is_a_blocker() {
        let Some(world) = World::real().await else { return };
        let host = world.boot().await;
        world.kubectl(&["delete", "clusterrolebinding", "boatswain:node-bootstrapper"]).await.ok();
        let _controller = world.controller(&[]);

        let refused = world.add(&host, &[]).await;
        assert!(
            refused.stdout.contains("BootstrapTokenRefused") && refused.stdout.contains("boatswain install"),
            "{refused:?}"
        );
        host.run("! systemctl -q is-active kubelet").await.unwrap();
        world.boatswain(&["install", "--no-deployment"]).await.ok();
        world.settled(host.name()).await;
        assert_eq!(world.bootstrap_tokens().await, "");
    }
}
