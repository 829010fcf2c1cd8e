//! One Machine's life, on the local provider with simulated kubelets.

use boatswain_api::machines::{MachinePhase, names};
use boatswain_cloud::VmState;
use boatswain_testkit::eventually;
use kube::ResourceExt;
use serde_json::json;

use super::{
    fleet::{machine, node_name},
    local,
};
use crate::world::{World, holds};

async fn live_and_leave(world: World) {
    let world = world.with_local_user_data().await;
    let controller = world.machine_controller();
    let mut manifest = machine("a", &local::simulated());
    let (hook, taint) =
        (json!([{ "name": "backup", "owner": "storage" }]), json!({ "key": "gpu", "effect": "NoSchedule" }));
    manifest["spec"]["metadata"] = json!({ "labels": { "node-role.kubernetes.io/infra": "" } });
    manifest["spec"]["taints"] = json!([taint]);
    manifest["spec"]["lifecycleHooks"] = json!({ "preDrain": hook, "preTerminate": hook });
    world.apply(manifest).await;
    let running = world.machine_in("a", MachinePhase::Running).await;
    let (vm, name) = (world.live_vms().await.remove(0), node_name(&running));
    assert_eq!(running.spec.provider_id, Some(vm.provider_id()));
    assert_eq!(running.labels()[names::ZONE_LABEL], vm.zone);
    assert_eq!(running.record().unwrap().bootstrap_token, None);
    assert_eq!(world.bootstrap_tokens().await, "");
    let node = json!(world.node(&name).await);
    assert_eq!(node["metadata"]["annotations"][names::MACHINE_ANNOTATION], "openshift-machine-api/a");
    assert_eq!(node["metadata"]["labels"]["node-role.kubernetes.io/infra"], "");
    assert!(node["spec"]["taints"].as_array().unwrap().contains(&taint));
    assert_eq!(controller.metric(&world, "mapi_machine_items").await, 1.0);
    assert_eq!(
        controller.metric(&world, r#"mapi_machine_phase_transition_seconds_count{phase="Running"}"#).await,
        1.0
    );

    world.pin_pod("shop", &name).await;
    world.on_machines(&["delete", "machine/a", "--wait=false"]).await;
    assert!(world.blocked("machine/a", "HookPresent").await.contains("preDrain hook backup of storage"));
    assert_eq!(world.node(&name).await.unwrap().spec.unwrap().unschedulable, None);
    world.edit_machine("a", json!({ "spec": { "lifecycleHooks": { "preDrain": null } } })).await;
    world.blocked("machine/a", "PodDisruptionBudget").await;
    assert_eq!(world.budget_claims().await[0]["node"], name);
    world.kubectl(&["delete", "pdb/keep-shop"]).await.ok();
    world.blocked("machine/a", "preTerminate").await;
    assert!(!world.has_pod("shop").await && world.live_vms().await[0].state == VmState::Running);
    world.edit_machine("a", json!({ "spec": { "lifecycleHooks": { "preTerminate": null } } })).await;
    world.expect_nothing_left().await;
    eventually("the events", async || {
        let reasons = world.on_machines(&["get", "events", "-o", "jsonpath={.items[*].reason}"]).await;
        let expected = ["Create", "DrainRequeued", "DrainSucceeded", "Delete", "Deleted"];
        holds(expected.iter().all(|reason| reasons.split(' ').any(|seen| seen == *reason)), reasons)
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_machine_becomes_a_node_and_leaves_by_its_hooks_and_budgets() {
    live_and_leave(World::simulated().await.with_machines().await).await;
}

mod extended {
    use super::*;
    use crate::openshift::make_openshift;

    #[tokio::test(flavor = "multi_thread")]
    async fn it_does_the_same_under_upstreams_crds() {
        live_and_leave(World::simulated().await.with_upstream_machines().await).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn each_thing_that_a_launch_lacks_is_named_and_holds_up_no_other() {
        let world = World::simulated().await.with_machines().await;
        let controller = world.machine_controller();
        let mut unlabelled = machine("unlabelled", &local::instant());
        unlabelled["metadata"]["labels"] = json!({});
        let mut foreign = machine("foreign", &json!({ "kind": "VSphereMachineProviderSpec" }));
        foreign["metadata"]["finalizers"] = json!([names::FINALIZER]);
        let invalid = machine("invalid", &json!({ "kind": "LocalMachineProviderConfig", "colour": "red" }));
        for manifest in [
            unlabelled,
            foreign,
            invalid,
            machine("waiting", &local::simulated()),
            machine("fine", &local::instant()),
        ] {
            world.apply(manifest).await;
        }
        world.machine_in("fine", MachinePhase::Provisioned).await;
        assert!(world.blocked("machine/unlabelled", "InvalidSpec").await.contains(names::CLUSTER_LABEL));
        assert!(world.blocked("machine/invalid", "MachineFailed").await.contains("colour"));
        assert!(
            world
                .blocked("machine/waiting", "UserDataUnusable")
                .await
                .contains("local-user-data does not exist")
        );
        world
            .on_machines(&[
                "create",
                "secret",
                "generic",
                "local-user-data",
                "--from-literal=userData={{boatswain.secret}}",
            ])
            .await;
        assert!(
            !world
                .blocked("machine/waiting", "unknown placeholder on line 1")
                .await
                .contains("boatswain.secret")
        );
        let world = world.with_local_user_data().await;
        world.machine_in("waiting", MachinePhase::Running).await;
        assert_eq!(world.live_vms().await.len(), 2);
        world
            .edit_machine(
                "waiting",
                json!({ "spec": { "metadata": { "labels": { "team": "not a value" } } } }),
            )
            .await;
        assert!(world.blocked("machine/waiting", "ApiRefused").await.contains("not a value"));

        world.apply(machine("impossible", &local::real())).await;
        world.machine_in("impossible", MachinePhase::Failed).await;
        let series = r#"mapi_instance_create_failed{name="impossible",namespace="openshift-machine-api",reason="Invalid"}"#;
        assert_eq!(controller.metric(&world, series).await, 1.0);
        make_openshift(&world).await;
        world
            .patch("infrastructure/cluster", json!({ "status": { "infrastructureName": "shop-x7k2p" } }))
            .await;
        world.edit_machine("unlabelled", json!({ "metadata": { "annotations": { "poke": "" } } })).await;
        assert_eq!(
            world.machine_in("unlabelled", MachinePhase::Provisioned).await.labels()[names::CLUSTER_LABEL],
            "shop-x7k2p"
        );

        assert!(
            world.boatswain(&["uninstall", "--delete-crds"]).await.stderr.contains("while Machines exist")
        );
        world.boatswain(&["pause", "machine/fine"]).await.ok();
        world.on_machines(&["delete", "machines", "--all", "--wait=false"]).await;
        world
            .on_machines(&[
                "wait",
                "--for=delete",
                "--timeout=2m",
                "machine/waiting",
                "machine/invalid",
                "machine/unlabelled",
            ])
            .await;
        world.machine_in("fine", MachinePhase::Deleting).await;
        assert!(
            world
                .blocked("machine/fine", "Paused")
                .await
                .contains("resume -n openshift-machine-api machine/fine")
        );
        assert_eq!(world.live_vms().await.len(), 1);
        world.boatswain(&["resume", "machine/fine"]).await.ok();
        world.on_machines(&["wait", "--for=delete", "--timeout=2m", "machine/fine"]).await;
        world.blocked("machine/foreign", "ProviderUnsupported").await;
        let foreign = world.machines().get("foreign").await.unwrap();
        assert_eq!((foreign.phase(), foreign.finalizers().len()), (None, 1));
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn openshifts_machine_is_taken_over_and_then_costs_no_writes_even_at_a_restart() {
        let world = World::simulated().await.with_upstream_machines().await;
        let vm = world.launch_vm("a", &local::instant(), "").await;
        let spec = json!({ "providerID": vm.provider_id });
        world
            .apply(json!({ "apiVersion": "v1", "kind": "Node", "metadata": { "name": "n" }, "spec": spec }))
            .await;
        let mut manifest = machine("a", &local::instant());
        manifest["metadata"]["finalizers"] = json!([names::FINALIZER]);
        manifest["spec"]["providerID"] = spec["providerID"].clone();
        world.apply(manifest.clone()).await;
        let node = json!({ "kind": "Node", "name": "n", "uid": world.node("n").await.unwrap().uid() });
        let status = json!({ "status": { "phase": "Running", "nodeRef": node, "providerStatus": { "instanceId": vm.id() } } });
        world
            .on_machines(&[
                "patch",
                "machine/a",
                "--subresource=status",
                "--type=merge",
                "-p",
                &status.to_string(),
            ])
            .await;
        manifest["metadata"]["name"] = "copy".into();
        world.apply(manifest).await;

        let controller = world.machine_controller();
        world.blocked("machine/copy", "DuplicateMachine").await;
        world.on_machines(&["delete", "machine/copy", "--timeout=2m"]).await;
        eventually("the VM to be recorded and tagged", async || {
            let machine = world.machines().get("a").await.unwrap();
            holds(
                machine.record().is_some_and(|record| record.vm.is_some() && record.applied.is_some()),
                machine.status,
            )
        })
        .await;
        assert_eq!((world.live_vms().await.len(), world.node("n").await.is_some()), (1, true));

        drop(controller);
        let (before, _controller) = (world.proxy.writes().len(), world.machine_controller());
        // A VM is listed as a stray in its second poll, so two have seen the Machine's by then.
        world.launch_vm("clock", &local::instant(), "").await;
        world.blocked("", "StrayVm").await;
        let writes = world.proxy.writes().split_off(before);
        assert!(writes.iter().all(|write| write.path.contains("/configmaps")), "{writes:#?}");
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn nothing_is_launched_in_a_dry_run_or_while_upstream_runs() {
        let world = World::simulated().await.with_machines().await;
        let mut manifest = machine("a", &local::instant());
        manifest["metadata"]["finalizers"] = json!([names::FINALIZER]);
        world.apply(manifest).await;
        world.controller(&["--components=machines", "--dry-run"]).logs("would launch a VM", 1).await;
        world.on_machines(&["create", "deployment", names::UPSTREAM, "--image=none"]).await;
        let _controller = world.machine_controller();
        world.blocked("machine/a", "UpstreamRunning").await;
        assert!(
            world.machines().get("a").await.unwrap().status.is_none() && world.live_vms().await.is_empty()
        );
        world.on_machines(&["delete", "deployment", names::UPSTREAM]).await;
        world.machine_in("a", MachinePhase::Provisioned).await;
    }
}
