//! A world whose controllers find the stand-in where AWS should be.

use base64::{Engine, engine::general_purpose::STANDARD};
use boatswain_api::machines::{Machine, MachinePhase, names::NAMESPACE};
use boatswain_sandbox::{KubeletOptions, SimulatedKubelet};
use boatswain_testkit::aws::{ACCOUNT, AwsStandIn, Console, Instance, ZONE};
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use serde_json::Value;

use crate::{
    machines::fleet::token_as_user_data,
    world::{World, await_more},
};

pub const CREDENTIALS: &str = "aws-cloud-credentials";

pub struct Rig {
    pub aws: AwsStandIn,
    pub world: World,
    /// A providerSpec that works.
    pub spec: Value,
}

impl Rig {
    /// Without moto, a reported skip.
    pub async fn start() -> Option<Self> {
        Self::start_with(World::with_machines).await
    }

    pub async fn start_with(install: impl AsyncFnOnce(World) -> World) -> Option<Self> {
        Self::start_in(World::simulated().await, install).await
    }

    pub async fn start_in(world: World, install: impl AsyncFnOnce(World) -> World) -> Option<Self> {
        let listener = world.sandbox.listen().unwrap();
        let (mut world, cloud) = tokio::join!(install(world), async {
            let aws = AwsStandIn::start(listener).await?;
            Some((aws.worker_spec().await, aws))
        });
        let (spec, aws) = cloud?;
        world.aws_endpoint = Some(aws.url().to_owned());
        let secrets = [aws.secret(NAMESPACE, CREDENTIALS, ACCOUNT), token_as_user_data()];
        world.apply_all(secrets).await;
        Some(Self { aws, world, spec })
    }

    pub fn console(&self) -> Console<'_> {
        self.aws.console(ACCOUNT)
    }

    pub async fn create(&self, name: &str) {
        self.world.create_machine(name, &self.spec).await;
    }

    /// The one VM that was ever launched for a Machine of this name.
    pub async fn only_vm(&self, name: &str) -> Instance {
        let mut vms = self.console().launched().await;
        vms.retain(|vm| vm.name == name);
        assert_eq!(vms.len(), 1, "the VMs of {name}: {vms:#?}");
        vms.remove(0)
    }

    /// Starts the kubelet that the Machine's VM would, with the token from its user data.
    pub async fn boot(&self, name: &str) -> SimulatedKubelet {
        let vm = self.only_vm(name).await;
        let mut launches = self.aws.calls().into_iter().filter(|call| call.action() == "RunInstances");
        let launch = launches.rfind(|call| call.parameters.values().any(|value| value == name)).unwrap();
        let options = KubeletOptions {
            address: vm.address.parse().unwrap(),
            token: Some(String::from_utf8(STANDARD.decode(launch.get("UserData")).unwrap()).unwrap()),
            provider_id: Some(format!("aws:///{ZONE}/{}", vm.id)),
            serving_certificate: true,
            ..KubeletOptions::named(vm.dns_name)
        };
        self.world.sandbox.simulate_kubelets([options]).await.unwrap().remove(0)
    }

    /// Takes a Machine that exists all the way to Running.
    pub async fn join(&self, name: &str) -> SimulatedKubelet {
        self.world.reaches(name, MachinePhase::Provisioned).await;
        let kubelet = self.boot(name).await;
        kubelet.ready().await.unwrap();
        self.world.reaches(name, MachinePhase::Running).await;
        kubelet
    }

    pub fn nodes(&self) -> Api<Node> {
        Api::all(self.world.client.clone())
    }

    /// Waits for `polls` more listings by tag.
    pub async fn await_polls(&self, polls: usize) {
        let count = || self.aws.calls().iter().filter(|call| call.get("Filter.1.Name") == "tag-key").count();
        await_more("the inventory to be polled", polls, count).await;
    }
}

pub fn vm_id(machine: &Machine) -> &str {
    machine.spec.provider_id.as_deref().unwrap().rsplit('/').next().unwrap()
}
