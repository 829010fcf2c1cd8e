//! A downgrade removes the first of a Deployment's two containers.

use std::path::Path;

use boatswain_testkit::eventually;
use serde_json::json;

use super::rig::*;
use crate::world::{World, holds};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Installer {
    Boatswain,
    KubectlApply,
    /// As OpenShift's operator writes.
    Updates,
}

/// `older` and `newer` are component folders whose Deployment is in `namespace`.
async fn play(world: &World, older: &Path, newer: &Path, namespace: &str) {
    let _node = add_node(world).await;
    for kind in ["ServiceMonitor", "PrometheusRule"] {
        world.apply(crd("monitoring.coreos.com", kind)).await;
    }
    world.apply(self::namespace("openshift-config-managed")).await;
    let mut releases = Vec::new();
    for (version, folder) in [("1.0.0", older), ("1.0.1", newer)] {
        releases.push(build_from(world, version, &[&format!("part={}", folder.display())]).await);
    }
    let (older, newer) = (&releases[0], &releases[1]);
    let manifests = release_dir(world, "1.0.1").join("release-manifests");
    let files = manifests.to_str().unwrap();
    let deployment = async || {
        world.kubectl(&["-n", namespace, "get", "deployments", "-o", "json"]).await.json()["items"][0].clone()
    };

    let running = controller(world);
    apply(world, older).await.ok();
    drop(running);
    let fresh = snapshot(world, &manifests).await;

    for installer in [Installer::Boatswain, Installer::KubectlApply, Installer::Updates] {
        forget(world, &fresh).await;
        let mut running = None;
        if installer == Installer::Boatswain {
            running = Some(controller(world));
            apply(world, newer).await.ok();
        } else {
            let command = if installer == Installer::Updates {
                ["create", "--field-manager=cluster-version-operator"]
            } else {
                ["apply", "--wait"]
            };
            // The Namespace is there already, which `create` reports.
            world.kubectl(&[&command[..], &["-f", files]].concat()).await;
            inherit(world, &[("Completed", "1.0.1", newer)]).await;
        }
        let before = deployment().await;
        assert_eq!(before["spec"]["template"]["spec"]["containers"].as_array().unwrap().len(), 2);
        assert_eq!(snapshot(world, &manifests).await.len(), fresh.len() + 6);
        if installer == Installer::KubectlApply {
            running = Some(controller(world));
            eventually("the Deployment to be adopted", async || {
                let adopted = deployment().await;
                holds(adopted["metadata"]["labels"].get("boatswain.dev/applied-by").is_some(), adopted)
            })
            .await;
            assert_eq!(deployment().await["spec"], before["spec"]);
        }

        let plan = world.boatswain(&["release", "plan", "--force", older]).await.ok();
        let count = |start: &str| plan.lines().filter(|line| line.trim().starts_with(start)).count();
        let removed =
            ["delete", "- spec.template.spec.containers[", "- spec.template.spec.volumes"].map(count);
        assert!(removed[0] == 6 && removed[1] == 2 && removed[2] > 0, "{installer:?}\n{plan}");
        // After Updates, the controller first starts with the downgrade waiting for it.
        request(world, older).await;
        let _running = running.unwrap_or_else(|| controller(world));
        apply(world, older).await.ok();
        assert_eq!(snapshot(world, &manifests).await, fresh, "{installer:?}");
        assert_eq!(history(world).await, ["1.0.0 Completed", "1.0.1 Completed"]);
        assert_eq!(deployment().await["metadata"]["uid"], before["metadata"]["uid"]);
        assert_eq!(world.reasons("").await, [""; 0]);
    }
}

/// Leaves only the namespace, whose deletion would take a while.
async fn forget(world: &World, objects: &[serde_json::Value]) {
    let items = Vec::from_iter(objects.iter().filter(|object| object["kind"] != "Namespace"));
    let list = world
        .file("installed.json", json!({ "apiVersion": "v1", "kind": "List", "items": items }).to_string());
    world.kubectl(&["delete", "-f", &list]).await.ok();
    world
        .kubectl(&["-n", "boatswain-system", "delete", VERSION, "cm/release-record", "cm/release-inventory"])
        .await
        .ok();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_downgrade_equals_a_fresh_install_whoever_installed_the_newer_release() {
    let examples = Path::new(EXAMPLES).join("releases");
    play(&start().await, &examples.join("1.0.0/greeter"), &examples.join("1.0.1/greeter"), "greeter").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn it_does_with_the_manifests_of_the_incident_under_upstreams_crds() {
    let Some(corpus) = boatswain_testkit::corpus("") else { return };
    let (world, releases) = (start_with_crds(&corpus.join("crds/releases")).await, corpus.join("releases"));
    play(&world, &releases.join("older"), &releases.join("newer"), "openshift-cluster-machine-approver")
        .await;
}
