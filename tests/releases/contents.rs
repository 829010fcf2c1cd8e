//! What is in a release: as the commands tell it, and as a cluster selects from it.

use std::process::Command;

use crate::world::{PROGRAM, Ran};

#[test]
fn build_info_and_diff_need_no_cluster() {
    let dir = tempfile::tempdir().unwrap();
    let run = |arguments: &[&str]| {
        Ran::of(
            Command::new(PROGRAM)
                .arg("release")
                .args(arguments)
                .current_dir(dir.path())
                .env("KUBECONFIG", "/absent")
                .output()
                .unwrap(),
        )
    };
    for version in ["1.0.0", "1.0.1"] {
        run(&[
            "build",
            "--version",
            version,
            "--dir",
            version,
            &format!("{}/releases/{version}/greeter", super::rig::EXAMPLES),
        ])
        .ok();
    }
    let info = run(&["info", "1.0.1", "-o", "json"]).json();
    let components = serde_json::json!([{ "level": "50", "name": "greeter", "objects": 4 }, { "level": "90", "name": "greeter", "objects": 4 }]);
    assert_eq!((&info["version"], &info["components"]), (&"1.0.1".into(), &components));
    let diff = run(&["diff", "1.0.1", "1.0.0"]).ok();
    assert!(
        diff.contains("- spec.template.spec.containers[metrics]\n")
            && diff.contains("objects that differ: 7."),
        "{diff}"
    );

    std::fs::create_dir(dir.path().join("bad")).unwrap();
    std::fs::write(dir.path().join("bad/a.yaml"), "kind: Secret\ndata: [hunter2\n").unwrap();
    for (arguments, words) in [
        (["build", "--version=1.0.2", "--dir=new", "bad"], "bad/a.yaml, line"),
        (["build", "--version=v1", "--dir=new", "bad"], "not a semantic version"),
        (["info", "-o", "text", "bad"], "release-metadata: missing"),
    ] {
        let refused = run(&arguments);
        assert!(
            refused.code == 2 && refused.stderr.contains(words) && !refused.stderr.contains("hunter2"),
            "{refused:?}"
        );
    }
}

mod extended {
    use boatswain_testkit::corpus;
    use serde_json::json;

    use crate::releases::rig::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn todays_manifests_install_without_what_we_replace_and_follow_capabilities_and_the_feature_set() {
        let Some(corpus) = corpus("") else { return };
        let world = &start_with_crds(&corpus.join("crds/releases")).await;
        world
            .boatswain(&["install", "--no-deployment", "--components=approver,machines,releases"])
            .await
            .ok();
        for name in ["openshift-config", "openshift-config-managed"] {
            world.apply(namespace(name)).await;
        }
        let folders = ["cluster-machine-approver", "machine-api-operator"]
            .map(|name| corpus.join("releases/current").join(name));
        let release = build_from(
            world,
            "4.21.0",
            &[
                folders[0].to_str().unwrap(),
                folders[1].to_str().unwrap(),
                "--image=kube-rbac-proxy=r.invalid/proxy:1",
            ],
        )
        .await;
        let spec = json!({ "clusterID": CLUSTER_ID, "capabilities": { "baselineCapabilitySet": "None" } });
        world.apply(json!({ "apiVersion": "config.openshift.io/v1", "kind": "ClusterVersion", "metadata": { "name": "version" }, "spec": spec })).await;
        let _running = world.controller(&["--components=approver,machines,releases"]);
        let said = apply(world, &release).await.ok();
        assert!(
            said.contains("ClusterOperator/machine-approver is skipped: boatswain's `approver`"),
            "{said}"
        );
        assert_eq!(get_in(world, "openshift-machine-api", "sa/machine-api-operator").await, None);

        let capabilities = |names: &[&str]| json!({ "spec": { "capabilities": { "additionalEnabledCapabilities": names } } });
        world.patch(VERSION, capabilities(&["MachineAPI"])).await;
        told(
            world,
            "PrometheusRule/openshift-machine-api/machine-api-operator-prometheus-rules is skipped until",
        )
        .await;
        assert!(
            get_in(world, "openshift-machine-api", "mhc/machine-api-termination-handler").await.is_some()
        );
        assert_eq!(world.kubectl(&["get", "deployments,co", "-A", "-o", "name"]).await.ok(), "");
        world.patch(VERSION, capabilities(&[])).await;
        condition(world, "ImplicitlyEnabledCapabilities", "True", "MachineAPI").await;

        let mut feature_gates = crd("config.openshift.io", "FeatureGate");
        feature_gates["spec"]["scope"] = json!("Cluster");
        world.apply(feature_gates).await;
        world
            .kubectl(&["wait", "--for=condition=Established", "crd/featuregates.config.openshift.io"])
            .await
            .ok();
        world
            .apply(object(
                "config.openshift.io/v1",
                "FeatureGate",
                "cluster",
                json!({ "spec": { "featureSet": "OKD" } }),
            ))
            .await;
        await_object(world, "crd/machines.machine.openshift.io", |live| {
            live.unwrap()["metadata"]["annotations"]["release.openshift.io/feature-set"] == "OKD"
        })
        .await;
        assert_eq!(history(world).await, ["4.21.0 Completed"]);
    }
}
