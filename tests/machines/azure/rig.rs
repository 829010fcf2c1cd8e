//! A world whose controllers find the stand-in where Azure should be.

use boatswain_api::machines::{MachinePhase, names::NAMESPACE};
use boatswain_sandbox::{KubeletOptions, SimulatedKubelet};
use boatswain_testkit::{
    azure::{AzureStandIn, Call, Console, Kind, SUBSCRIPTION},
    eventually,
};
use serde_json::{Value, json};

use crate::{
    machines::{conformance::with, fleet::token_as_user_data},
    world::{World, await_more, holds},
};

pub const CREDENTIALS: &str = "azure-cloud-credentials";
pub const PUT_VM: &str = "VirtualMachines_CreateOrUpdate";
pub const PUT_NIC: &str = "NetworkInterfaces_CreateOrUpdate";
pub const PUT_ADDRESS: &str = "PublicIPAddresses_CreateOrUpdate";
pub const LIST_VMS: &str = "VirtualMachines_ListAll";

pub struct Rig {
    pub azure: AzureStandIn,
    pub world: World,
    /// A providerSpec with all that a launch can make: a public address, and a data disk.
    pub spec: Value,
}

impl Rig {
    pub async fn start() -> Self {
        Self::around(World::simulated().await.with_machines().await).await
    }

    /// For a world that has the `machines` component.
    pub async fn around(world: World) -> Self {
        let rig = Self::bare(world);
        let secrets = [rig.azure.secret(NAMESPACE, CREDENTIALS, SUBSCRIPTION), token_as_user_data()];
        rig.world.apply_all(secrets).await;
        rig
    }

    /// With nothing added to the cluster.
    pub fn bare(mut world: World) -> Self {
        let azure = AzureStandIn::start(world.sandbox.listen().unwrap());
        world.azure_endpoint = Some(azure.url().to_owned());
        let disk = json!({ "nameSuffix": "data", "diskSizeGB": 4, "lun": 0, "deletionPolicy": "Delete" });
        let spec = with(&azure.worker_spec(), json!({ "publicIP": true, "dataDisks": [disk] }));
        Self { azure, world, spec }
    }

    pub fn console(&self) -> Console<'_> {
        self.azure.console(SUBSCRIPTION)
    }

    pub async fn create(&self, name: &str) {
        self.world.create_machine(name, &self.spec).await;
    }

    /// Deletes a Machine, and checks that the subscription is empty once it is gone.
    pub async fn remove_without_a_trace(&self, name: &str) {
        self.world.delete_machine(name).await;
        self.world.is_removed(name).await;
        assert_eq!(self.console().billed(), [""; 0], "left by {name}");
    }

    /// The ID by which Kubernetes knows a VM.
    pub fn provider_id(&self, name: &str) -> String {
        let vm = self.console().get(Kind::Vm, name);
        let (group, rest) = vm["id"].as_str().unwrap().split_once("/providers/").unwrap();
        format!(
            "azure://{}/providers/{rest}",
            group.to_lowercase().replace("resourcegroups", "resourceGroups")
        )
    }

    /// Takes a Machine that exists to Running, with the kubelet that its VM would start.
    pub async fn join(&self, name: &str) -> SimulatedKubelet {
        let machine = self.world.reaches(name, MachinePhase::Provisioned).await;
        assert_eq!(machine.spec.provider_id, Some(self.provider_id(name)));
        let options = KubeletOptions {
            address: self.console().address(name).parse().unwrap(),
            token: Some(self.console().custom_data(name)),
            provider_id: machine.spec.provider_id,
            serving_certificate: true,
            ..KubeletOptions::named(name)
        };
        let kubelet = self.world.ready_kubelet(options).await;
        self.world.reaches(name, MachinePhase::Running).await;
        kubelet
    }

    /// Waits until a Machine's status holds `text`.
    pub async fn tells(&self, name: &str, text: &str) {
        eventually(&format!("{name} to tell of {text}"), async || {
            let status = json!(self.world.machines().get(name).await.unwrap().status);
            holds(status.to_string().contains(text), status)
        })
        .await;
    }

    /// Waits for `polls` more listings of a subscription's VMs.
    pub async fn await_polls(&self, subscription: &str, polls: usize) {
        // Any further parameter asks for a later page, or for states.
        let begins = |call: &&Call| {
            call.action == LIST_VMS && call.path.contains(subscription) && call.parameters.len() == 1
        };
        let count = || self.azure.calls().iter().filter(begins).count();
        await_more("the inventory to be polled", polls, count).await;
    }

    /// How many deletions Azure has been asked for.
    pub fn deletions(&self) -> usize {
        self.azure.calls().iter().filter(|call| call.action.ends_with("_Delete")).count()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("---- what Azure refused ----");
            for call in self.azure.calls().iter().filter(|call| call.error.is_some()).take(100) {
                eprintln!("{} {}: {:?}", call.action, call.path, call.error);
            }
        }
    }
}

/// The names of all that [`Rig::spec`] makes for a Machine, in the order of `Console::billed`.
pub fn parts(name: &str) -> [String; 5] {
    ["", "-nic", "-publicip", "_OSDisk", "_data"].map(|suffix| format!("{name}{suffix}"))
}
