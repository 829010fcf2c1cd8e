//! Public MachineSets and health checks, as they were published.

mod extended {
    use boatswain_api::machines::{Machine, MachinePhase::Provisioned, names::NAMESPACE};
    use boatswain_testkit::{
        aws::{ACCOUNT, IMAGE},
        corpus, eventually,
    };
    use kube::ResourceExt;
    use serde_json::json;

    use super::super::rig::{Rig, vm_id};
    use crate::{
        machines::fleet::machine_set,
        world::{World, holds},
    };

    const MANIFESTS: [&str; 4] =
        ["machineset-aws-filters", "machineset-aws-windows", "mhc-aro-workers", "mhc-spot-termination"];

    #[tokio::test]
    async fn they_work_unedited_with_our_crds() {
        work_unedited(World::with_machines).await;
    }

    #[tokio::test]
    async fn they_work_unedited_with_upstreams_crds() {
        work_unedited(World::with_upstream_machines).await;
    }

    /// Makes what the manifests refer to.
    async fn furnish(rig: &Rig) {
        let console = rig.console();
        console.create_network("aws-actuator-k8s-worker-a", "aws-actuator-k8s-nodes").await;
        console.create_network("demo-x7k2p-private-us-east-1a", "demo-x7k2p-worker-sg").await;
        for profile in ["openshift_master_launch_instances", "demo-x7k2p-worker-profile"] {
            console.create_instance_profile(profile).await;
        }
        for (key, value) in [("image_stage", "base"), ("operating_system", "rhel"), ("ready", "yes")] {
            console.tag(IMAGE, key, value).await;
        }
        rig.world.apply(rig.aws.secret("default", "aws-credentials-secret", ACCOUNT)).await;
        rig.world.add_machine_key().await;
    }

    async fn shows(world: &World, object: &str, path: &str, expected: &str) {
        eventually(&format!("{path} of {object} to be {expected}"), async || {
            let shown = world
                .kubectl(&["-n", NAMESPACE, "get", object, "-o", &format!("jsonpath={path}")])
                .await
                .ok();
            holds(shown == expected, shown)
        })
        .await;
    }

    async fn work_unedited(install: impl AsyncFnOnce(World) -> World) {
        let Some(folder) = corpus("machines") else { return };
        let Some(mut rig) = Rig::start_with(install).await else { return };
        rig.spec["spotMarketOptions"] = json!({});
        let world = &rig.world;
        furnish(&rig).await;
        // Without `hosts`, which would dial the Windows VM's address, where nothing has booted.
        let _controller = world.controller(&["--components=machines,approver", "--inventory-interval=1"]);
        for name in MANIFESTS {
            world.kubectl(&["apply", "-f", folder.join(format!("{name}.yaml")).to_str().unwrap()]).await.ok();
        }
        for machine in world.await_machines(3, Provisioned).await {
            let expected: &[&str] = match machine.is_windows() {
                true => {
                    &["m5a.large", "profile/demo-x7k2p-worker-profile", "demo-x7k2p-worker-sg", "/dev/xvda"]
                }
                false => &["m4.xlarge", "<keyName>libra<", "aws-actuator-k8s-nodes", "<ipAddress>"],
            };
            let vm = rig.only_vm(&machine.name_any()).await;
            for text in [expected, &[IMAGE]].concat() {
                assert!(vm.xml.contains(text), "{text} is not in {}", vm.xml);
            }
        }
        let windows = "machineset/demo-x7k2p-windows-worker-us-east-1a";
        shows(world, windows, r"{.metadata.annotations.machine\.openshift\.io/memoryMb}", "8192").await;

        // The bundled check replaces a spot Machine as soon as EC2 gives notice.
        let mut known: Vec<Machine> = world.machines().list(&Default::default()).await.unwrap().items;
        world.apply(machine_set("spot", 1, &rig.spec)).await;
        let spot = rig.world.newcomer(&known).await;
        let kubelet = rig.join(&spot).await;
        known.push(world.machines().get(&spot).await.unwrap());
        let counts = "{.status.currentHealthy}/{.status.expectedMachines}";
        shows(world, "mhc/machine-api-termination-handler", counts, "1/1").await;
        shows(world, "mhc/aro-machinehealthcheck", counts, "1/2").await;
        rig.aws.doom(vm_id(&known[1]));
        eventually("its VM to be terminated", async || {
            holds(rig.aws.count("TerminateInstances") > 0, "it runs")
        })
        .await;
        drop(kubelet);
        rig.world.is_removed(&spot).await;
        let successor = rig.world.newcomer(&known).await;
        rig.world.reaches(&successor, Provisioned).await;
        assert!(rig.console().running().await.iter().all(|vm| vm.name != spot));
    }
}
