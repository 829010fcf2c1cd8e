//! Machines that are configured over SSH: a real Linux host, and the Windows stand-in.

mod extended {
    use std::time::Duration;

    use boatswain_api::{
        Host,
        machines::{MachinePhase, names},
        windows,
    };
    use boatswain_testkit::{
        Failure, eventually,
        windows::{Plugin, WindowsHost, windows_profile},
    };
    use kube::{Api, ResourceExt};
    use serde_json::{Value, json};

    use crate::{
        kills::{Victim, seed},
        machines::{
            fleet::{machine, node_name},
            local,
        },
        windows::rig::{FIRST_VERSION, PREPARED},
        world::{World, holds},
    };

    fn linux_machine() -> Value {
        let mut manifest = machine("a", &local::bare());
        manifest["metadata"]["annotations"] =
            json!({ names::HOST_PROFILE_ANNOTATION: "default", names::HOST_USER_ANNOTATION: "core" });
        manifest
    }

    async fn hosts(world: &World) -> Vec<Host> {
        Api::all(world.client.clone()).list(&Default::default()).await.unwrap().items
    }

    /// Waits for the Machine `a` to be a Ready Node with its provider ID, and returns its Host.
    async fn joined(world: &World) -> Host {
        let running = world.machine_in("a", MachinePhase::Running).await;
        let host = hosts(world).await.remove(0);
        world.settled(&host.name_any()).await;
        eventually("the Node's provider ID", async || {
            let spec = world.node(&node_name(&running)).await.unwrap().spec.unwrap();
            holds(spec.provider_id == running.spec.provider_id, spec)
        })
        .await;
        host
    }

    async fn leave(world: &World, host: &Host) {
        world.on_machines(&["delete", "machine/a", "--wait=false"]).await;
        world.gone(&host.name_any()).await;
        world.expect_nothing_left().await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_machine_with_a_profile_joins_over_ssh_and_outlives_its_host() {
        let Some(world) = World::real().await else { return };
        let world = world.with_machines().await;
        let _controller = world.machine_controller();
        world.proxy.lag_watches(Duration::from_millis(300));
        world.proxy.fail_requests(seed(), 0.1, &Failure::ALL);
        world.apply(linux_machine()).await;
        world.blocked("machine/a", "KeyUnusable").await;
        world.add_machine_key().await;
        let first = joined(&world).await;
        world.run_pod("shop", first.spec.node_name.as_ref().unwrap()).await;

        world.kubectl(&["delete", "host", &first.name_any(), "--wait=false"]).await.ok();
        eventually("a new Host", async || {
            holds(hosts(&world).await.iter().any(|host| host.uid() != first.uid()), "none")
        })
        .await;
        let second = joined(&world).await;
        world.pod_answers("shop").await;
        leave(&world, &second).await;
    }

    mod faults {
        use super::*;

        async fn play(world: &World) {
            world.apply(linux_machine()).await;
            let host = joined(world).await;
            assert_eq!((hosts(world).await.len(), world.live_vms().await.len()), (1, 1));
            leave(world, &host).await;
        }

        #[tokio::test(flavor = "multi_thread")]
        async fn a_machine_has_one_host_and_leaves_nothing_after_a_kill_after_a_write() {
            let Some(world) = World::real().await else { return };
            let world = world.with_machines().await;
            world.add_machine_key().await;
            let mut victim = Victim::start(&world, World::machine_controller);
            play(&world).await;
            victim.kill_in_rounds(world.proxy.writes().len(), async |_| play(&world).await).await;
        }
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_windows_machine_gets_its_user_data_and_joins_as_a_host() {
        let Some(world) = World::real().await else { return };
        let world = world.with_machines().await;
        let _controller = world.machine_controller();
        world.apply(json!(windows_profile(&world.sandbox, FIRST_VERSION))).await;
        let windows_machine = |name: &str, spec| {
            let mut manifest = machine(name, &spec);
            manifest["metadata"]["labels"][names::OS_LABEL] = "Windows".into();
            manifest["metadata"]["annotations"] = json!({ names::HOST_USER_ANNOTATION: "capi" });
            manifest
        };
        let read = [
            "get",
            "secret",
            names::WINDOWS_USER_DATA,
            "-o",
            "go-template={{.data.userData | base64decode}}",
        ];
        world
            .on_machines(&[
                "create",
                "secret",
                "generic",
                names::WINDOWS_USER_DATA,
                "--from-literal=userData=an older key",
            ])
            .await;
        world.apply(windows_machine("a", local::held(local::bare()))).await;
        world.blocked("machine/a", "KeyUnusable").await;
        world.add_machine_key().await;
        let uid = world.machine_in("a", MachinePhase::Provisioned).await.uid();
        let script = world.boatswain(&["host", "prepare", "--os=windows"]).await.ok();
        assert_eq!(
            world.on_machines(&read).await,
            format!("<powershell>\n{script}</powershell>\n<persist>true</persist>\n")
        );

        let console = world.sandbox.vms();
        let stand_in = WindowsHost::boot_on(console.host("a").await.unwrap(), 1, PREPARED).await;
        stand_in.install_network_plugin(Plugin::Calico).await;
        console.start("a").await.unwrap();
        let host = joined(&world).await;
        assert_eq!(host.spec.profile, windows::PROFILE);

        let own = format!("# ours\n{}", script.lines().find(|line| line.contains("$publicKey =")).unwrap());
        world
            .on_machines(&[
                "patch",
                "secret",
                names::WINDOWS_USER_DATA,
                "-p",
                &json!({ "stringData": { "userData": own } }).to_string(),
            ])
            .await;
        world.apply(windows_machine("b", local::held(local::instant()))).await;
        world.machine_in("b", MachinePhase::Provisioned).await;
        assert_eq!(
            (world.on_machines(&read).await, world.machine_in("a", MachinePhase::Running).await.uid()),
            (own, uid)
        );
        world.on_machines(&["delete", "machine/b"]).await;
        leave(&world, &host).await;
    }
}
