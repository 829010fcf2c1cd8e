//! VMs that die, stop, vanish or turn up behind the controller's back.

mod extended {
    use boatswain_api::machines::{Machine, MachinePhase, names};
    use boatswain_testkit::eventually;
    use futures::future::try_join_all;
    use k8s_openapi::api::coordination::v1::Lease;
    use kube::{
        Api,
        api::{Patch, PatchParams},
    };
    use serde_json::json;

    use crate::{
        machines::{
            fleet::{machine, machine_set, node_name},
            local,
        },
        world::{World, holds},
    };

    #[tokio::test(flavor = "multi_thread")]
    async fn a_stopped_vm_honours_a_pods_budget_and_a_dead_one_is_not_drained() {
        let world = World::simulated().await.with_machines().await.with_local_user_data().await;
        let _controller = world.machine_controller();
        world.apply(machine("a", &local::simulated())).await;
        let node = node_name(&world.machine_in("a", MachinePhase::Running).await);
        world.pin_pod("shop", &node).await;
        world.sandbox.vms().stop("a").await.unwrap();
        world.blocked("machine/a", "InstanceStopped").await;
        world.on_machines(&["delete", "machine/a", "--wait=false"]).await;
        world.blocked(&format!("node/{node}"), "PodDisruptionBudget").await;
        assert_eq!(world.live_vms().await.len(), 1);

        world.sandbox.vms().destroy("a").await.unwrap();
        world.expect_nothing_left().await;
        let evictions =
            world.proxy.requests().into_iter().filter(|request| request.path.ends_with("/eviction"));
        assert!(evictions.into_iter().all(|request| request.status == Some(429)));
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_denied_vm_is_gone_only_once_its_lease_has_lapsed() {
        let world = World::simulated().await.with_machines().await;
        let _controller = world.machine_controller();
        world.apply(machine("a", &local::instant())).await;
        let id = world.machine_in("a", MachinePhase::Provisioned).await.spec.provider_id;
        world.apply(json!({ "apiVersion": "v1", "kind": "Node", "metadata": { "name": "n" }, "spec": { "providerID": id } })).await;
        world.machine_in("a", MachinePhase::Running).await;
        let renew = async |seconds: u32| {
            let spec = json!({ "leaseDurationSeconds": seconds, "renewTime": format!("{:.6}", jiff::Timestamp::now()) });
            let lease = json!({ "apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": { "name": "n" }, "spec": spec });
            let leases = Api::<Lease>::namespaced(world.client.clone(), "kube-node-lease");
            leases.patch("n", &PatchParams::apply("kubelet"), &Patch::Apply(lease)).await.unwrap();
        };
        renew(3600).await;
        world.sandbox.vms().forget("a").await.unwrap();
        world.blocked("machine/a", "its kubelet is alive").await;

        // A second VM, denied later, shows that the first has been denied for long enough.
        world.apply(machine("clock", &local::instant())).await;
        world.machine_in("clock", MachinePhase::Provisioned).await;
        world.sandbox.vms().forget("clock").await.unwrap();
        world.machine_in("clock", MachinePhase::Failed).await;
        assert_eq!(world.machines().get("a").await.unwrap().phase(), Some(MachinePhase::Running));
        renew(1).await;
        let failed = world.machine_in("a", MachinePhase::Failed).await;
        let status = failed.status.unwrap();
        assert_eq!(
            (status.conditions.get("InstanceExists").unwrap().reason.as_str(), status.error_reason),
            ("InstanceMissing", None)
        );
        assert_eq!(failed.metadata.annotations.unwrap()[names::INSTANCE_STATE_ANNOTATION], "Unknown");
        assert_eq!(world.live_vms().await, []);
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_vm_that_was_never_seen_holds_its_machine_until_a_person_confirms() {
        let world = World::simulated().await.with_machines().await;
        let mut manifest = machine("a", &local::instant());
        manifest["metadata"]["finalizers"] = json!([names::FINALIZER]);
        world.apply(manifest).await;
        let status = json!({ "status": { "phase": "Provisioning", "providerStatus": { "instanceId": "vm-elsewhere" } } });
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
        world.on_machines(&["delete", "machine/a", "--wait=false"]).await;
        let _controller = world.machine_controller();
        world.blocked("machine/a", "never saw it there").await;
        world.boatswain(&["machine", "confirm-gone", "a"]).await.ok();
        world.expect_nothing_left().await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn many_vms_vanishing_at_once_freezes_all_across_a_restart_until_a_person_confirms() {
        let world = World::simulated().await.with_machines().await;
        let controller = world.machine_controller();
        world.apply(machine_set("workers", 6, &local::instant())).await;
        world.await_machines(6, MachinePhase::Provisioned).await;
        let (console, vms) = (world.sandbox.vms(), world.live_vms().await);
        let frozen = async |count: usize| {
            eventually(&format!("{count} of 6 Machines to be frozen"), async || {
                let all = world.machines().list(&Default::default()).await.unwrap().items;
                holds(
                    all.len() == 6 && all.iter().filter(|machine| machine.is_frozen()).count() == count,
                    all.iter().map(Machine::blockers).collect::<Vec<_>>(),
                )
            })
            .await;
        };
        try_join_all(vms[..4].iter().map(|vm| console.destroy(&vm.id))).await.unwrap();
        frozen(4).await;
        drop(controller);
        let _controller = world.machine_controller();
        console.destroy(&vms[4].id).await.unwrap();
        frozen(5).await;
        assert!(world.blocked("", "MassVanishing").await.contains("boatswain machine confirm-gone"));
        assert_eq!(world.live_vms().await, vms[5..]);
        assert!(
            world.boatswain(&["machine", "confirm-gone", &vms[5].machine]).await.stderr.contains("exists")
        );

        let confirmed = world.boatswain(&["machine", "confirm-gone", "--all", "-o", "json"]).await.json();
        assert_eq!(confirmed["confirmed"].as_array().unwrap().len(), 5);
        eventually("six VMs", async || holds(world.live_vms().await.len() == 6, "fewer")).await;
        world.await_machines(6, MachinePhase::Provisioned).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_vm_without_a_machine_is_reported_and_ends_only_on_request() {
        let world = World::simulated().await.with_machines().await;
        let _controller = world.machine_controller();
        world.apply(machine_set("empty", 0, &local::instant())).await;
        let (idle, used) = (
            world.launch_vm("idle", &local::instant(), "").await,
            world.launch_vm("used", &local::instant(), "").await,
        );
        world.apply(json!({ "apiVersion": "v1", "kind": "Node", "metadata": { "name": "n" }, "status": { "addresses": used.addresses } })).await;
        eventually("both to be listed, one with its Node", async || {
            let listed = world.boatswain(&["machine", "strays", "-o", "json"]).await.json();
            let vms = listed["vms"].as_array().unwrap();
            holds(vms.len() == 2 && vms.iter().any(|vm| vm["node"] == "n"), &listed)
        })
        .await;
        assert!(world.blocked("", "StrayVm").await.contains(&*idle.id()));
        world.boatswain(&["why", "machineset/empty"]).await.ok();
        let remove = async |id: &str| world.boatswain(&["machine", "remove-stray", id]).await;
        assert!(remove(&used.id()).await.stderr.contains("Node/n") && remove("vm-none").await.code == 2);
        assert_eq!(world.live_vms().await.len(), 2);

        remove(&idle.id()).await.ok();
        eventually("the list to hold no trouble", async || {
            world.boatswain(&["machine", "strays"]).await.result()
        })
        .await;
        assert_eq!(Vec::from_iter(world.live_vms().await.into_iter().map(|vm| vm.id)), [used.id()]);
    }
}
