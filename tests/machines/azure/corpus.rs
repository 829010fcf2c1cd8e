//! Public MachineSets, as they were published.

mod extended {
    use boatswain_api::machines::MachinePhase::Provisioned;
    use boatswain_testkit::{
        azure::{Kind, SUBSCRIPTION},
        corpus,
    };
    use kube::ResourceExt;
    use serde_json::json;

    use super::super::rig::Rig;
    use crate::world::World;

    #[tokio::test]
    async fn they_work_unedited_with_our_crds() {
        work_unedited(World::with_machines).await;
    }

    #[tokio::test]
    async fn they_work_unedited_with_upstreams_crds() {
        work_unedited(World::with_upstream_machines).await;
    }

    /// Makes what the manifests refer to, and returns the IDs of the Linux one's image and identity.
    async fn furnish(rig: &Rig) -> [String; 2] {
        let console = rig.console();
        console.create_network("demo-x7k2p-rg", "centralus", "demo-x7k2p-vnet", "demo-x7k2p-worker-subnet");
        console.create(Kind::Identity, "demo-x7k2p-rg", "centralus", "demo-x7k2p-identity");
        rig.world.add_machine_key().await;

        // The Linux one names no resource group, so its Secret does.
        let mut credentials = rig.azure.secret("default", "test", SUBSCRIPTION);
        credentials["stringData"]["azure_resourcegroup"] = "os4-common".into();
        credentials["stringData"]["azure_region"] = "eastus2".into();
        rig.world.apply(credentials).await;
        let create =
            ["create", "secret", "generic", "worker-user-data-secret", "--from-literal=userData=ignition"];
        rig.world.kubectl(&create).await.ok();
        console.create_network("os4-common", "eastus2", "os4-common-vnet", "os4-common-node-subnet");
        [(Kind::Image, "test1-controlplane-0-image-20190529150403"), (Kind::Identity, "os4-common-identity")]
            .map(|(kind, name)| console.create(kind, "os4-common", "eastus2", name))
    }

    async fn work_unedited(install: impl AsyncFnOnce(World) -> World) {
        let Some(folder) = corpus("machines") else { return };
        let rig = Rig::around(install(World::simulated().await).await).await;
        let (world, console) = (&rig.world, rig.console());
        let [image, identity] = furnish(&rig).await;
        // Without `hosts`, which would dial the Windows VM's address, where nothing has booted.
        let _controller =
            world.controller(&["--components=machines,approver", "--inventory-interval=1", "--gone-after=3"]);
        let manifests = ["linux", "windows"].map(|os| folder.join(format!("machineset-azure-{os}.yaml")));
        let files = manifests.iter().flat_map(|path| ["-f", path.to_str().unwrap()]).collect::<Vec<_>>();
        world.kubectl(&[&["apply"], &files[..]].concat()).await.ok();

        for machine in world.await_machines(2, Provisioned).await {
            let name = machine.name_any();
            let vm = console.get(Kind::Vm, &name);
            let (properties, identities) = (&vm["properties"], &vm["identity"]["userAssignedIdentities"]);
            let (storage, size) = (&properties["storageProfile"], &properties["hardwareProfile"]["vmSize"]);
            let seen = json!([
                vm["location"],
                vm["zones"],
                size,
                storage["osDisk"]["diskSizeGB"],
                storage["osDisk"]["osType"]
            ]);
            assert_eq!(machine.spec.provider_id, Some(rig.provider_id(&name)));
            assert_eq!(storage["osDisk"]["managedDisk"]["storageAccountType"], "Premium_LRS");
            if machine.is_windows() {
                assert_eq!(seen, json!(["centralus", ["1"], "Standard_D2s_v3", 128, "Windows"]));
                assert_eq!(storage["imageReference"]["sku"], "2022-datacenter");
                assert!(identities.to_string().contains("/demo-x7k2p-identity"), "{identities}");
            } else {
                assert_eq!(seen, json!(["eastus2", null, "Standard_B2ms", 60, "Linux"]));
                assert_eq!(
                    (&storage["imageReference"]["id"], identities),
                    (&json!(image), &json!({ &identity: {} }))
                );
                assert_eq!(console.custom_data(&name), "ignition");
                assert_eq!(console.names(Kind::PublicIp), [format!("{name}-publicip")]);
            }
        }
        let memory = r"--for=jsonpath={.metadata.annotations.machine\.openshift\.io/memoryMb}=8192";
        world.on_machines(&["wait", memory, "machineset/winworker", "--timeout=3m"]).await;

        world.kubectl(&[&["delete"], &files[..]].concat()).await.ok();
        world.await_machines(0, Provisioned).await;
        assert_eq!(console.billed(), [""; 0]);
    }
}
