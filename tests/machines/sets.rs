//! MachineSets.

use boatswain_api::{
    Reason,
    machines::{MachinePhase, names},
};
use kube::ResourceExt;
use serde_json::json;

use super::{fleet::machine_set, local, set_steps::*};
use crate::world::World;

async fn scale_heal_and_shrink(world: World) {
    let world = world.with_local_user_data().await;
    let controller = world.machine_controller();
    create(&world, machine_set("workers", 0, &local::simulated())).await;
    let hint = "/metadata/annotations/capacity.cluster-autoscaler.kubernetes.io~1labels";
    let arch = format!(
        "kubernetes.io/arch={}",
        world.local_cloud().await.capacity(&local::simulated()).await.unwrap().arch
    );
    await_fields(&world, SET, "workers", &[(hint, json!(arch))]).await;

    scale(&world, "workers", 3).await;
    let first = world.await_machines(3, MachinePhase::Running).await;
    let counts = ["/status/replicas", "/status/readyReplicas", "/status/availableReplicas"];
    await_fields(&world, SET, "workers", &counts.map(|path| (path, json!(3)))).await;
    let status = objects(&world, SET).get_scale("workers").await.unwrap().status.unwrap();
    assert!(status.replicas == 3 && status.selector.unwrap().contains("cluster-api-machineset=workers"));
    let ready = r#"mapi_machine_set_status_replicas_ready{name="workers",namespace="openshift-machine-api"}"#;
    controller.await_metric(&world, ready, 3.0).await;

    world.sandbox.vms().destroy(&first[0].name_any()).await.unwrap();
    await_members(&world, "workers", 3, &[&first[0]]).await;
    await_event(&world, "workers", "SuccessfulDelete").await;

    annotate(&world, "Machine", &first[2].name_any(), names::DELETE_MACHINE_ANNOTATIONS[0], Some("yes"))
        .await;
    scale(&world, "workers", 2).await;
    await_members(&world, "workers", 2, &[&first[2]]).await;
    assert_eq!(deleted(&world), [first[0].name_any(), first[2].name_any()].into());
    assert_eq!(world.sandbox.vms().list().await.unwrap().len(), 4);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_set_scales_and_replaces_a_worker_whose_vm_is_gone() {
    scale_heal_and_shrink(World::simulated().await.with_upstream_machines().await).await;
}

mod extended {
    use std::time::Duration;

    use kube::api::{Patch, PatchParams};

    use super::{super::fleet::machine, *};

    #[tokio::test(flavor = "multi_thread")]
    async fn a_set_does_the_same_with_our_crds() {
        scale_heal_and_shrink(World::simulated().await.with_machines().await).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_template_change_rolls_through_a_set_that_opts_in() {
        let world = World::simulated().await.with_upstream_machines().await.with_local_user_data().await;
        let _controller = world.machine_controller();
        create(&world, machine_set("workers", 2, &local::simulated())).await;
        let old = world.await_machines(2, MachinePhase::Running).await;
        let change = async |value| {
            let patch = json!({ "spec": { "template": { "spec": { "providerSpec": { "value": value } } } } });
            edit(&world, SET, "workers", patch).await;
        };
        change(json!({ "hold": true })).await;
        await_fields(&world, SET, "workers", &[("/status/observedGeneration", json!(2))]).await;
        assert_eq!(members(&world, "workers").await.len(), 2);

        // This template's VMs never boot.
        annotate(&world, SET, "workers", names::ROLLOUT_SURGE_ANNOTATION, Some("1")).await;
        let stuck = await_blocker(&world, SET, "workers", Reason::RolloutWaiting, "is not available").await;
        assert_eq!((members(&world, "workers").await.len(), deleted(&world).len()), (3, 0));

        change(json!({ "hold": null, "zone": "local-b" })).await;
        let stuck = world.machines().get(&stuck.object.name).await.ok();
        let new = await_members(&world, "workers", 2, &old.iter().chain(&stuck).collect::<Vec<_>>()).await;
        assert!(new.iter().all(|machine| machine.provider_id().unwrap().contains("local-b")));
        assert_eq!(deleted(&world).len(), 3);
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_set_adopts_and_says_what_holds_it_back() {
        let world = World::simulated().await.with_upstream_machines().await;
        let mut controller = world.machine_controller();
        let mut mismatched = machine_set("mismatched", 1, &local::instant());
        mismatched["spec"]["template"]["metadata"]["labels"] = json!({});
        create(&world, mismatched).await;
        create(&world, machine_set("foreign", 1, &json!({ "kind": "VSphereMachineProviderSpec" }))).await;
        create(&world, machine_set("broken", 1, &json!({ "kind": local::instant()["kind"], "size": 1 })))
            .await;
        let mut refused = machine_set("refused", 50, &local::instant());
        refused["spec"]["template"]["metadata"]["labels"]["no spaces"] = json!("allowed");
        create(&world, refused).await;
        await_blocker(&world, SET, "mismatched", Reason::InvalidSpec, "does not match").await;
        await_event(&world, "mismatched", "ReconcileError").await;
        await_blocker(&world, SET, "foreign", Reason::ProviderUnsupported, "VSphere").await;
        let told = world.boatswain(&["why", "machineset/foreign", "-n", names::NAMESPACE]).await;
        assert!(told.code == 1 && told.stdout.contains("ProviderUnsupported"), "{told:?}");
        await_blocker(&world, SET, "broken", Reason::MachineFailed, "size").await;
        await_blocker(&world, SET, "refused", Reason::ApiRefused, "no spaces").await;
        let refusals = world.proxy.writes().into_iter().filter(|write| write.status == Some(422));
        assert!(refusals.count() < 25, "each attempt is to cost one request");
        scale(&world, "refused", 0).await;
        assert_eq!(world.machines().list(&Default::default()).await.unwrap().items.len(), 1);

        let mut orphan = machine("orphan", &local::instant());
        orphan["metadata"]["labels"][SET_LABEL] = json!("workers");
        create(&world, orphan).await;
        create(&world, machine_set("workers", 1, &local::instant())).await;
        await_fields(&world, "Machine", "orphan", &[("/metadata/ownerReferences/0/name", json!("workers"))])
            .await;
        let orphan = await_members(&world, "workers", 1, &[]).await.remove(0);

        annotate(&world, SET, "workers", names::REPLACE_GONE_ANNOTATION, Some("false")).await;
        world.sandbox.vms().destroy("orphan").await.unwrap();
        await_blocker(&world, SET, "workers", Reason::MachineFailed, "does not replace").await;
        world.boatswain(&["pause"]).await.ok();
        annotate(&world, "Machine", "orphan", names::EARLIER_FAILURES_ANNOTATION, Some("20")).await;
        annotate(&world, SET, "workers", names::REPLACE_GONE_ANNOTATION, None).await;
        await_blocker(&world, SET, "workers", Reason::ReplacementBackoff, "failure 21 in a row").await;
        annotate(&world, "Machine", "orphan", names::EARLIER_FAILURES_ANNOTATION, Some("1")).await;
        await_blocker(&world, SET, "workers", Reason::Paused, "whole cluster").await;
        world.boatswain(&["pause", "machineset/workers", "-n", names::NAMESPACE]).await.ok();
        world.boatswain(&["resume"]).await.ok();
        await_blocker(&world, SET, "workers", Reason::Paused, "MachineSet").await;
        assert_eq!(deleted(&world).len(), 0);
        world.boatswain(&["resume", "machineset/workers", "-n", names::NAMESPACE]).await.ok();
        let successor = await_members(&world, "workers", 1, &[&orphan]).await.remove(0);
        assert_eq!(successor.annotations()[names::EARLIER_FAILURES_ANNOTATION], "2");

        // The pass that creates a Machine does not count it. One that answers a later spec does.
        edit(&world, SET, "workers", json!({ "spec": { "minReadySeconds": 1 } })).await;
        let settled = [
            ("/status/observedGeneration", json!(2)),
            ("/status/replicas", json!(1)),
            ("/status/conditions", json!(null)),
        ];
        await_fields(&world, SET, "workers", &settled).await;

        // A settled cluster costs a new leader no write.
        controller.terminate().await;
        let before = world.proxy.writes().len();
        let controller = world.machine_controller();
        for queue in ["machineset", "machineset-capacity"] {
            let series = format!(r#"boatswain_reconciles_total{{controller="{queue}",result="ok"}}"#);
            controller.await_metric(&world, &series, 5.0).await;
        }
        assert_eq!(world.proxy.writes()[before..], []);
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_dry_run_the_cluster_api_and_openshifts_controller_each_keep_boatswain_from_acting() {
        let world = World::simulated().await.with_machines().await;
        create(&world, machine_set("workers", 2, &local::instant())).await;
        let rehearsal = world.controller(&["--components=machines", "--dry-run"]);
        rehearsal.logs("would create 2 Machine", 1).await;
        rehearsal.logs("would annotate it with machine.openshift.io/vCPU", 1).await;
        drop(rehearsal);

        let upstream = ["-n", names::NAMESPACE, "create", "deployment", names::UPSTREAM, "--image=none"];
        world.kubectl(&upstream).await.ok();
        let controller = world.machine_controller();
        let passes = r#"boatswain_reconciles_total{controller="machineset",result="ok"}"#;
        controller.await_metric(&world, passes, 1.0).await;
        assert_eq!(world.proxy.writes(), []);

        let hand_to = async |api: &str| {
            let patch = Patch::Merge(json!({ "status": { "authoritativeAPI": api } }));
            objects(&world, SET).patch_status("workers", &PatchParams::default(), &patch).await.unwrap();
        };
        hand_to("Migrating").await;
        world.kubectl(&["-n", names::NAMESPACE, "delete", "deployment", names::UPSTREAM]).await.ok();
        await_blocker(&world, SET, "workers", Reason::ClusterApiInCharge, "Migrating").await;
        assert!(conditions(&world, SET, "workers").await.holds("Paused"));
        assert_eq!(members(&world, "workers").await, []);
        hand_to("MachineAPI").await;
        await_members(&world, "workers", 2, &[]).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_watch_that_lags_past_all_patience_causes_no_overshoot() {
        let world = World::simulated().await.with_machines().await;
        let _controller = world.machine_controller();
        create(&world, machine_set("workers", 1, &local::instant())).await;
        await_members(&world, "workers", 1, &[]).await;
        world.proxy.lag_watches(Duration::from_secs(12));
        scale(&world, "workers", 40).await;
        await_members(&world, "workers", 40, &[]).await;
        let writes = world.proxy.writes();
        let creations =
            writes.iter().filter(|write| write.method == "POST" && write.path.ends_with("/machines"));
        assert_eq!((creations.count(), deleted(&world).len()), (40, 0));
    }
}
