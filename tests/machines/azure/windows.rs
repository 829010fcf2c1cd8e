//! A Windows Machine on Azure, whose VM is the Windows stand-in.

mod extended {
    use boatswain_api::{
        Host,
        machines::{MachinePhase, names},
    };
    use boatswain_testkit::{
        azure::Kind,
        eventually,
        windows::{Plugin, WindowsHost, windows_profile},
    };
    use kube::{Api, ResourceExt};
    use serde_json::json;

    use super::super::rig::{PUT_VM, Rig};
    use crate::{
        machines::fleet::{machine, node_name},
        windows::rig::{FIRST_VERSION, PREPARED},
        world::{World, holds},
    };

    #[tokio::test(flavor = "multi_thread")]
    async fn it_gets_its_script_and_becomes_a_ready_node() {
        let Some(world) = World::real().await else { return };
        let rig = Rig::around(world.with_machines().await).await;
        let (world, console) = (&rig.world, rig.console());
        world.apply(json!(windows_profile(&world.sandbox, FIRST_VERSION))).await;
        world.add_machine_key().await;
        let guest = WindowsHost::boot(&world.sandbox, 1, PREPARED).await;
        guest.install_network_plugin(Plugin::Calico).await;
        rig.azure.reuse_address(&guest.address().to_string());

        let _controller = world.machine_controller();
        let mut spec = rig.azure.worker_spec();
        spec["osDisk"]["osType"] = "Windows".into();
        spec["image"] = json!({
            "publisher": "MicrosoftWindowsServer", "offer": "WindowsServer", "sku": "2022-datacenter", "version": "latest",
        });
        spec["userDataSecret"] = json!({ "name": names::WINDOWS_USER_DATA });
        let mut manifest = machine("win-1", &spec);
        manifest["metadata"]["labels"][names::OS_LABEL] = "Windows".into();
        world.apply(manifest).await;

        let running = world.reaches("win-1", MachinePhase::Running).await;
        let host =
            Api::<Host>::all(world.client.clone()).list(&Default::default()).await.unwrap().items.remove(0);
        world.settled(&host.name_any()).await;
        eventually("a Ready Node with the VM's provider ID", async || {
            let node = world.node(&node_name(&running)).await.unwrap();
            let has_id = node.spec.as_ref().unwrap().provider_id == Some(rig.provider_id("win-1"));
            holds(has_id && boatswain_nodes::is_ready(&node), node)
        })
        .await;
        assert_eq!(
            console.get(Kind::Vm, "win-1")["properties"]["osProfile"]["adminUsername"],
            host.spec.user
        );

        // Windows only stores custom data, so a command at the first logon must run it.
        let script = world.boatswain(&["host", "prepare", "--os=windows"]).await.ok();
        assert!(console.custom_data("win-1").contains(&script));
        let launch = rig.azure.calls().into_iter().find(|call| call.action == PUT_VM).unwrap().body;
        let setup = launch["properties"]["osProfile"]["windowsConfiguration"]["additionalUnattendContent"]
            .to_string();
        assert!(
            ["AutoLogon", "FirstLogonCommands", "CustomData.bin"].iter().all(|word| setup.contains(word)),
            "{setup}"
        );

        world.delete_machine("win-1").await;
        eventually("the VM to be deleted", async || holds(console.names(Kind::Vm).is_empty(), "it runs"))
            .await;
        guest.host().power_off().await.unwrap();
        world.is_removed("win-1").await;
        assert_eq!(console.billed(), [""; 0]);
        world.gone(&host.name_any()).await;
        world.expect_nothing_left().await;
    }
}
