//! Public bundles and catalogs. Their images cannot be pulled, so a simulated kubelet runs their pods.

use std::path::Path;

use boatswain_testkit::corpus;
use serde_json::json;

use super::{incident::went_straight, rig::*};
use crate::world::World;

async fn await_listed(world: &World, package: &str) {
    awaited(world, "", &format!("packagemanifest/{package}"), |it| !it.is_null()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn metallb_installs_with_no_detour_and_no_warning_but_a_deprecation() {
    let Some(bundle) = corpus("bundles/metallb-operator/0.0.0") else { return };
    let (.., world) = &start().await;
    publish_folders(world, &[&bundle]).await;
    await_listed(world, "metallb-operator").await;
    operator(world, "install metallb-operator -n metallb-system").await.ok();
    let warnings = went_straight(world, "metallb-system", "metallb-operator.v0.0.0").await;
    assert!(warnings.iter().all(|it| it.contains("deprecated")), "{warnings:#?}");
}

mod extended {
    use super::*;

    async fn every_bundle(world: World, bundles: &Path) {
        let world = &prepare(world).await;
        let (_node, _running) = (add_node(world).await, controller(world));
        let packages = std::fs::read_dir(bundles).unwrap().map(|entry| entry.unwrap().path());
        let packages =
            Vec::from_iter(packages.filter(|path| path.is_dir() && !path.ends_with("packageserver")));
        publish_folders(world, &Vec::from_iter(packages.iter().map(|path| &**path))).await;
        await_listed(world, "oadp-operator").await;

        let planned = operator(world, "plan kuadrant-operator -o json").await.json();
        assert_eq!(
            planned["operators"].as_array().unwrap().iter().filter(|it| it["isDependency"] == true).count(),
            3
        );
        operator(world, "install kuadrant-operator").await.ok();
        await_only(world, "authorino-operator.v0.22.0 dns-operator.v0.15.0 kuadrant-operator.v1.3.0 limitador-operator.v0.16.0").await;
        for name in ["a", "b"] {
            world.apply(namespace(name)).await;
        }
        for (package, flags) in [
            ("cert-manager-operator", ""),
            ("external-dns-operator", ""),
            ("konveyor-operator", " --targets a,b"),
        ] {
            assert!(
                operator(world, &format!("install {package} -n {package}{flags}"))
                    .await
                    .ok()
                    .contains("Succeeded")
            );
        }
        for (package, versions) in [
            ("metallb-operator", &["0.0.0", "0.13.11", "0.14.2"][..]),
            ("oadp-operator", &["1.3.0", "1.4.0"]),
        ] {
            for version in versions {
                // OADP has a channel for each minor version, and goes from one to the next by skipRange alone.
                let channel = if package == "oadp-operator" {
                    format!("stable-{}", version.trim_end_matches(".0"))
                } else {
                    "alpha".to_owned()
                };
                let said = operator(
                    world,
                    &format!("install {package} -n {package} --version {version} --channel {channel}"),
                )
                .await
                .ok();
                assert!(said.contains(&format!("{package}.v{version} in {package}: Succeeded")), "{said}");
                if *version == "0.0.0" {
                    operator(world, &format!("remove {package} -n {package} --delete-crds")).await.ok();
                    awaited(world, "", "crd/bgppeers.metallb.io", |it| it.is_null()).await;
                }
            }
        }
        // The later MetalLB neither brings nor converts this kind.
        assert_eq!(
            get_in(world, "", "crd/addresspools.metallb.io").await.unwrap()["spec"]["conversion"],
            json!({ "strategy": "None" })
        );
        world.boatswain(&["why"]).await.ok();

        let packageserver = bundles.join("packageserver");
        let refused = world
            .boatswain(&[
                "operator",
                "catalog",
                "build",
                "--dir",
                "/nonexistent",
                packageserver.to_str().unwrap(),
            ])
            .await;
        assert!(
            refused.stderr.contains("take over the API group packages.operators.coreos.com"),
            "{refused:?}"
        );
        world.kubectl(&["create", "-f", packageserver.join("0.18.3/manifests").to_str().unwrap()]).await.ok();
        told(world, "csv/packageserver", "take over the API group packages.operators.coreos.com").await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn every_bundle_but_packageserver_succeeds_with_our_crds() {
        let Some(bundles) = corpus("bundles") else { return };
        every_bundle(World::simulated().await, &bundles).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn and_with_the_lifecycle_managers() {
        let Some((bundles, crds)) = corpus("bundles").zip(corpus("crds/operators")) else { return };
        let world = World::simulated().await;
        world.kubectl(&["create", "-f", crds.to_str().unwrap()]).await.ok();
        every_bundle(world, &bundles).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn public_catalogs_are_listed_and_an_embedded_bundle_installs_with_its_deprecations() {
        let Some(catalogs) = corpus("catalogs") else { return };
        let (.., world) = &start().await;
        world
            .run(
                Path::new("cp"),
                &["-r", catalogs.to_str().unwrap(), world.sandbox.kit_dir().to_str().unwrap()],
            )
            .await
            .ok();
        for name in ["gatekeeper", "external-dns"] {
            world
                .apply(source(name, &format!("file://{}/catalogs/{name}", world.sandbox.kit_dir().display())))
                .await;
        }
        let listed =
            awaited(world, "", "packagemanifest/gatekeeper-operator-product", |it| !it.is_null()).await;
        assert_eq!(listed["status"]["channels"].as_array().unwrap().len(), 9);
        await_listed(world, "external-dns-operator").await;
        operator(world, "install external-dns-operator --channel stable-v1.1 --version 1.1.1").await.ok();
        told(world, "sub/external-dns-operator", "external-dns-operator.v1.1.1 is no longer supported").await;
        kubectl(world, "wait sub/external-dns-operator --for=condition=BundleDeprecated").await.ok();
    }
}
