//! MachineHealthChecks.

use boatswain_api::{
    Reason,
    machines::{Machine, MachinePhase, names},
};
use boatswain_testkit::corpus;
use kube::ResourceExt;
use serde_json::json;

use super::{fleet::machine_set, local, set_steps::*};
use crate::world::World;

const EXAMPLE: &str = include_str!("../../examples/machinehealthcheck.yaml");

/// A set of Machines whose Nodes stay Ready.
async fn running_set(world: &World, replicas: usize) -> Vec<Machine> {
    create(world, machine_set("workers", replicas, &local::simulated())).await;
    world.await_machines(replicas, MachinePhase::Running).await
}

async fn restrict_then_replace(world: World) {
    let world = world.with_local_user_data().await;
    let controller = world.machine_controller();
    let first = running_set(&world, 3).await;
    world.kubectl(&["apply", "-f", &world.file("check.yaml", EXAMPLE)]).await.ok();
    let counts =
        [("/status/expectedMachines", 3), ("/status/currentHealthy", 3), ("/status/remediationsAllowed", 1)];
    await_fields(&world, CHECK, "workers", &counts.map(|(path, count)| (path, json!(count)))).await;

    report(&world, &first[0], "Broken", "True").await;
    report(&world, &first[1], "Broken", "True").await;
    create(&world, check("broken", "Broken", "2s", json!({ "maxUnhealthy": 1 }))).await;
    await_blocker(&world, CHECK, "broken", Reason::TooManyUnhealthy, "2 of 3").await;
    await_event(&world, "broken", "RemediationRestricted").await;
    let metric =
        |name| format!(r#"mapi_machinehealthcheck_{name}{{name="broken",namespace="{}"}}"#, names::NAMESPACE);
    controller.await_metric(&world, &metric("short_circuit"), 1.0).await;
    assert_eq!(deleted(&world).len(), 0);

    report(&world, &first[1], "Broken", "False").await;
    await_members(&world, "workers", 3, &[&first[0]]).await;
    await_event(&world, &first[0].name_any(), "MachineDeleted").await;
    controller.await_metric(&world, &metric("remediation_success_total"), 1.0).await;
    await_claims(&world, &[]).await;
    assert_eq!(deleted(&world), [first[0].name_any()].into());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_check_replaces_an_unhealthy_machine_unless_too_many_are() {
    restrict_then_replace(World::simulated().await.with_upstream_machines().await).await;
}

mod extended {
    use std::time::Duration;

    use boatswain_testkit::eventually;

    use super::{super::fleet::machine, *};
    use crate::world::holds;

    async fn hook(world: &World, machine: &Machine, held: bool) {
        let hooks = held.then(|| json!([{ "name": "hold", "owner": "test" }]));
        let patch = json!({ "spec": { "lifecycleHooks": { "preTerminate": hooks } } });
        edit(world, "Machine", &machine.name_any(), patch).await;
    }

    async fn await_deleting(world: &World, machine: &Machine) {
        await_fields(world, "Machine", &machine.name_any(), &[("/status/phase", json!("Deleting"))]).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_check_does_the_same_with_our_crds() {
        restrict_then_replace(World::simulated().await.with_machines().await).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn repairs_share_the_budget_and_a_spot_notice_waits_for_none() {
        let world = World::simulated().await.with_upstream_machines().await.with_local_user_data().await;
        let _controller = world.machine_controller();
        let first = running_set(&world, 3).await;
        create(&world, check("broken", "Broken", "0s", json!({}))).await;
        hook(&world, &first[0], true).await;
        report(&world, &first[0], "Broken", "True").await;
        await_deleting(&world, &first[0]).await;
        report(&world, &first[1], "Broken", "True").await;
        await_blocker(&world, CHECK, "broken", Reason::DisruptionBudgetFull, &first[0].name_any()).await;
        await_claims(&world, &[&first[0]]).await;

        match corpus("machines") {
            Some(manifests) => {
                for file in ["mhc-spot-termination.yaml", "mhc-aro-workers.yaml"] {
                    world.kubectl(&["apply", "-f", manifests.join(file).to_str().unwrap()]).await.ok();
                }
                let covered = [("/status/expectedMachines", json!(4))];
                await_fields(&world, CHECK, "aro-machinehealthcheck", &covered).await;
            }
            None => create(&world, check("spot", "Terminating", "0s", json!({}))).await,
        }
        let spot = json!({ "metadata": { "labels": { names::INTERRUPTIBLE_LABEL: "" } } });
        edit(&world, "Machine", &first[2].name_any(), spot).await;
        report(&world, &first[2], "Terminating", "True").await;
        await_deleting(&world, &first[2]).await;
        assert!(!deleted(&world).contains(&first[1].name_any()));

        hook(&world, &first[0], false).await;
        await_members(&world, "workers", 3, &first.iter().collect::<Vec<_>>()).await;
        await_claims(&world, &[]).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn two_checks_take_the_control_plane_one_machine_at_a_time() {
        let world = World::simulated().await.with_machines().await;
        let _controller = world.machine_controller();
        world
            .kubectl(&[
                "-n",
                "boatswain-system",
                "create",
                "configmap",
                "disruption-budget",
                "--from-literal=limit=9",
            ])
            .await
            .ok();
        let mut masters = machine_set("masters", 2, &local::instant());
        masters["spec"]["template"]["metadata"]["labels"][names::ROLE_LABEL] = json!("master");
        create(&world, masters).await;
        let first = await_members(&world, "masters", 2, &[]).await;
        for (machine, kind) in first.iter().zip(["One", "Other"]) {
            add_node(&world, machine).await;
            hook(&world, machine, true).await;
            report(&world, machine, kind, "True").await;
        }
        // Neither check's cache shows what the other has done.
        world.proxy.lag_watches(Duration::from_secs(1));
        create(&world, check("one", "One", "0s", json!({}))).await;
        create(&world, check("other", "Other", "0s", json!({}))).await;
        let taken = eventually("a deletion", async || deleted(&world).pop_first().ok_or("none")).await;
        let (taken, spared, waiting) = if taken == first[0].name_any() {
            (&first[0], &first[1], "other")
        } else {
            (&first[1], &first[0], "one")
        };
        await_blocker(&world, CHECK, waiting, Reason::ControlPlaneBusy, "so").await;
        world.proxy.heal();
        hook(&world, taken, false).await;
        let second = await_members(&world, "masters", 2, &[taken]).await;
        await_blocker(&world, CHECK, waiting, Reason::ControlPlaneBusy, "has no Node yet").await;
        assert_eq!(deleted(&world).len(), 1);
        add_node(&world, second.iter().find(|machine| machine.uid() != spared.uid()).unwrap()).await;
        await_deleting(&world, spared).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_check_waits_on_doubt_and_says_why() {
        let world = World::simulated().await.with_machines().await;
        let controller = world.machine_controller();
        create(&world, machine("alone", &local::instant())).await;
        create(&world, machine_set("unlaunched", 1, &local::simulated())).await;
        create(&world, check("late", "Broken", "5 min", json!({ "nodeStartupTimeout": "3s" }))).await;
        await_blocker(&world, CHECK, "late", Reason::InvalidSpec, "unhealthyConditions[0].timeout").await;
        annotate(&world, CHECK, "late", names::CHECK_PAUSED_ANNOTATION, Some("")).await;
        let mended = json!([{ "type": "Broken", "status": "True", "timeout": "0s" }]);
        edit(&world, CHECK, "late", json!({ "spec": { "unhealthyConditions": mended } })).await;
        await_blocker(&world, CHECK, "late", Reason::Paused, "suspends").await;
        annotate(&world, CHECK, "late", names::CHECK_PAUSED_ANNOTATION, None).await;
        await_blocker(&world, CHECK, "late", Reason::MachineNotLaunched, "unlaunched").await;
        await_blocker(&world, CHECK, "late", Reason::NoControllerOwner, "alone").await;
        await_event(&world, "alone", "SkippedNoController").await;
        let told = world.boatswain(&["why", "machinehealthcheck/late", "-n", names::NAMESPACE]).await;
        assert!(told.code == 1 && told.stdout.contains("delete it and create another"), "{told:?}");

        // Only its timer can wake the check for a Machine on which nothing boots.
        create(&world, machine_set("silent", 1, &local::instant())).await;
        let silent = eventually("a deletion", async || deleted(&world).pop_first().ok_or("none")).await;
        assert!(silent.starts_with("silent-"));
        edit(&world, CHECK, "late", json!({ "spec": { "nodeStartupTimeout": "0" } })).await;
        await_fields(&world, CHECK, "late", &[("/status/conditions/1", json!(null))]).await;

        create(&world, machine_set("workers", 1, &local::instant())).await;
        let worker = await_members(&world, "workers", 1, &[]).await.remove(0);
        add_node(&world, &worker).await;
        // The Node recovers while the cache still shows it broken.
        annotate(&world, CHECK, "late", names::CHECK_PAUSED_ANNOTATION, Some("")).await;
        await_blocker(&world, CHECK, "late", Reason::Paused, "suspends").await;
        report(&world, &worker, "Broken", "True").await;
        create(&world, check("slow", "Broken", "10s", json!({}))).await;
        await_blocker(&world, CHECK, "slow", Reason::MachineUnhealthy, "Broken=True").await;
        world.proxy.lag_watches(Duration::from_secs(600));
        report(&world, &worker, "Broken", "False").await;
        let (start, path) = (world.proxy.requests().len(), format!("/nodes/{}", worker.name_any()));
        eventually("two fresh looks at the Node", async || {
            let looks = world.proxy.requests().split_off(start);
            holds(looks.iter().filter(|look| look.path.ends_with(&path)).count() >= 2, deleted(&world))
        })
        .await;

        drop(controller);
        world.proxy.heal();
        report(&world, &worker, "Broken", "True").await;
        let rehearsal = world.controller(&["--components=machines", "--dry-run"]);
        rehearsal.logs(&format!("would delete Machine {}", worker.name_any()), 1).await;
        assert!(!deleted(&world).contains(&worker.name_any()));
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn other_controllers_are_asked_to_repair_under_the_budget() {
        let world = World::simulated().await.with_upstream_machines().await.with_local_user_data().await;
        let _controller = world.machine_controller();
        let first = running_set(&world, 2).await;
        let name = first[0].name_any();
        create(&world, rebooting_check("hung")).await;
        await_blocker(&world, CHECK, "hung", Reason::RemediationTemplateUnusable, "serves no").await;
        let stored = conditions(&world, CHECK, "hung").await;
        let reason = &stored.get("ExternalRemediationTemplateAvailable").unwrap().reason;
        assert_eq!(reason, "ExternalRemediationTemplateNotFound");

        // OpenShift's controller left a request for a Machine that has since recovered.
        install_reboots(&world).await;
        let owner = json!({ "apiVersion": "machine.openshift.io/v1beta1", "kind": "Machine", "name": name, "uid": first[0].uid() });
        let annotations = json!({ names::CLONED_FROM_NAME_ANNOTATION: "gentle" });
        let metadata = json!({ "name": name, "annotations": annotations, "ownerReferences": [owner] });
        create(
            &world,
            json!({ "apiVersion": format!("{REPAIRS}/v1"), "kind": "Reboot", "metadata": metadata }),
        )
        .await;
        grant_as_told(&world, "hung").await;
        await_reboot(&world, &first[0], false).await;

        let label = async |value| {
            let labels =
                json!({ "spec": { "template": { "metadata": { "labels": { "urgency": value } } } } });
            edit(&world, "RebootTemplate", "gentle", labels).await;
        };
        label("not valid").await;
        report(&world, &first[0], "Hung", "True").await;
        await_blocker(&world, CHECK, "hung", Reason::RemediationTemplateUnusable, "not valid").await;
        let stored = conditions(&world, CHECK, "hung").await;
        assert_eq!(stored.get("ExternalRemediationRequestAvailable").unwrap().status, "False");
        await_claims(&world, &[]).await;
        label("low").await;
        await_reboot(&world, &first[0], true).await;
        let expected = [
            ("/spec/force", json!(false)),
            ("/metadata/labels/urgency", json!("low")),
            ("/metadata/ownerReferences/0/uid", json!(first[0].uid())),
            (
                "/metadata/annotations/machine.openshift.io~1cloned-from-groupkind",
                json!("RebootTemplate.repair.example"),
            ),
        ];
        await_fields(&world, "Reboot", &name, &expected).await;
        await_claims(&world, &[&first[0]]).await;

        let mut baremetal = check("baremetal", "Broken", "0s", json!({}));
        baremetal["metadata"]["annotations"] =
            json!({ names::REMEDIATION_STRATEGY_ANNOTATION: "external-baremetal" });
        create(&world, baremetal).await;
        report(&world, &first[1], "Broken", "True").await;
        await_blocker(&world, CHECK, "baremetal", Reason::DisruptionBudgetFull, &name).await;
        objects(&world, CHECK).delete("hung", &Default::default()).await.unwrap();
        await_reboot(&world, &first[0], false).await;
        await_blocker(&world, CHECK, "baremetal", Reason::RemediationUnderWay, "Metal3").await;
        await_claims(&world, &[&first[1]]).await;
        report(&world, &first[1], "Broken", "False").await;
        annotate(&world, "Machine", &first[1].name_any(), names::EXTERNAL_REMEDIATION_ANNOTATION, None).await;
        await_claims(&world, &[]).await;
        assert_eq!(deleted(&world).len(), 0);
    }
}
