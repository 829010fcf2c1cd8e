//! A world whose Nodes' VMs are in two accounts of the AWS stand-in.

use boatswain_api::{
    CloudAccount, NodeRecord,
    names::{NAMESPACE, UNINITIALIZED_TAINT},
};
use boatswain_sandbox::{KubeletOptions, SimulatedKubelet};
use boatswain_testkit::{
    aws::{ACCOUNT, AwsStandIn, Instance, Network, REGION, ZONE},
    eventually,
};
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use serde_json::{Value, json};

use crate::{
    controller::Controller,
    world::{World, await_more, holds},
};

pub const MAIN: &str = ACCOUNT;
pub const SECOND: &str = "222222222222";
pub const COMPONENTS: &str = "--components=nodes,subnets,approver";
/// A poll each second, and all patience ends within three.
pub const HASTE: [&str; 4] =
    ["--inventory-interval=1", "--gone-after=2", "--uninitialized-timeout=2", "--subnet-grace=1"];

pub struct Rig {
    pub aws: AwsStandIn,
    pub world: World,
    networks: [Network; 2],
}

impl Rig {
    /// Without moto, a reported skip.
    pub async fn start() -> Option<Self> {
        let mut world = World::simulated().await;
        let install = ["install", "--no-deployment", COMPONENTS];
        let (installed, cloud) = tokio::join!(world.boatswain(&install), async {
            let aws = AwsStandIn::start(world.sandbox.listen().unwrap()).await?;
            let main = aws.console(MAIN).create_network("a", "a").await;
            // This one has the addresses of the main account's, so the next has others.
            aws.console(SECOND).create_network("a", "a").await;
            let second = aws.console(SECOND).create_network("b", "b").await;
            Some((aws, [main, second]))
        });
        installed.ok();
        let (aws, networks) = cloud?;
        world.aws_endpoint = Some(aws.url().to_owned());
        Some(Self { aws, world, networks })
    }

    /// Makes the CloudAccount `name`, and the Secret `aws-NAME` with keys for `account`.
    pub async fn add_account(&self, name: &str, account: &str) {
        let secret = format!("aws-{name}");
        let spec = json!({ "provider": "aws", "regions": [REGION], "credentialsSecret": { "name": secret } });
        let items = [self.aws.secret(NAMESPACE, &secret, account), cloud_account(name, &spec)];
        self.world.apply_all(items).await;
    }

    pub async fn account(&self, name: &str) -> CloudAccount {
        Api::all(self.world.client.clone()).get(name).await.unwrap()
    }

    pub async fn launch(&self, account: &str) -> Instance {
        self.aws.console(account).launch(&self.networks[usize::from(account == SECOND)]).await
    }

    /// Launches a VM, and registers its Node. No kubelet runs, so that is never Ready.
    pub async fn join(&self, account: &str) -> Instance {
        let vm = self.launch(account).await;
        self.register(manifest(&vm)).await;
        vm
    }

    pub async fn register(&self, node: Value) {
        self.nodes().create(&Default::default(), &serde_json::from_value(node).unwrap()).await.unwrap();
    }

    /// Starts a kubelet that says it is `vm`, and asks for a serving certificate.
    pub async fn boot(&self, name: &str, vm: &Instance) -> SimulatedKubelet {
        let options = KubeletOptions {
            address: vm.address.parse().unwrap(),
            provider_id: Some(provider_id(vm)),
            serving_certificate: true,
            ..KubeletOptions::named(name)
        };
        self.world.ready_kubelet(options).await
    }

    pub fn nodes(&self) -> Api<Node> {
        Api::all(self.world.client.clone())
    }

    pub async fn await_node(
        &self,
        vm: &Instance,
        what: &str,
        test: impl Fn(&Node, &NodeRecord) -> bool,
    ) -> Node {
        eventually(&format!("{} to be {what}", vm.dns_name), async || {
            let node = self.nodes().get(&vm.dns_name).await.unwrap();
            holds(test(&node, &NodeRecord::of(&node).unwrap()), (&node.metadata.annotations, &node.spec))
                .map(|()| node)
        })
        .await
    }

    /// Waits until the VM is on record as `account`'s, and nothing holds its Node back.
    pub async fn settled(&self, vm: &Instance, account: &str) -> Node {
        self.await_node(vm, "settled", |node, record| {
            let is_recorded = record.vm.as_ref().is_some_and(|vm| vm.scope.account == account);
            is_recorded && record.blockers.is_empty() && !has_taint(node, UNINITIALIZED_TAINT)
        })
        .await
    }

    pub async fn blocked(&self, vm: &Instance, reason: &str) -> String {
        self.world.blocked(&format!("node/{}", vm.dns_name), reason).await
    }

    pub async fn removed(&self, vm: &Instance) {
        eventually(&format!("{} to be deleted", vm.dns_name), async || {
            let node = self.nodes().get_opt(&vm.dns_name).await.unwrap();
            holds(node.is_none(), node.map(|node| node.metadata.annotations))
        })
        .await;
    }

    /// Waits for so many listings of the main account that any verdict would have been reached.
    pub async fn outlast_patience(&self) {
        let is_listing = |call: &&boatswain_testkit::aws::Call| {
            let is_narrowed = ["Filter.1.Name", "NextToken"].iter().any(|name| !call.get(name).is_empty());
            call.action() == "DescribeInstances" && call.account == MAIN && !is_narrowed
        };
        let count = || self.aws.calls().iter().filter(is_listing).count();
        await_more("five polls", 5, count).await;
    }

    /// The paths that the controller has deleted.
    pub fn deletions(&self) -> Vec<String> {
        let writes = self.world.proxy.writes().into_iter();
        writes.filter(|write| write.method == "DELETE").map(|write| write.path).collect()
    }
}

pub fn controller(world: &World) -> Controller {
    world.controller(&[&[COMPONENTS][..], &HASTE].concat())
}

pub fn cloud_account(name: &str, spec: &Value) -> Value {
    json!({ "apiVersion": "boatswain.dev/v1alpha1", "kind": "CloudAccount", "metadata": { "name": name }, "spec": spec })
}

/// The sign that a stock cloud controller runs.
pub fn stock_lease(holder: &str) -> Value {
    let renewed = format!("{:.6}", jiff::Timestamp::now());
    json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
        "metadata": { "name": "cloud-controller-manager", "namespace": "default" },
        "spec": { "holderIdentity": holder, "leaseDurationSeconds": 3600, "renewTime": renewed },
    })
}

pub fn provider_id(vm: &Instance) -> String {
    format!("aws:///{ZONE}/{}", vm.id)
}

/// The Node as a kubelet with `--cloud-provider=external` and `--provider-id` registers it.
pub fn manifest(vm: &Instance) -> Value {
    let taint = json!({ "key": UNINITIALIZED_TAINT, "value": "true", "effect": "NoSchedule" });
    json!({
        "metadata": { "name": vm.dns_name },
        "spec": { "providerID": provider_id(vm), "taints": [taint] },
        "status": { "addresses": [{ "type": "InternalIP", "address": vm.address }] },
    })
}

/// The same without `--provider-id`.
pub fn nameless(vm: &Instance) -> Value {
    let mut node = manifest(vm);
    node["spec"]["providerID"] = Value::Null;
    node
}

pub fn has_taint(node: &Node, key: &str) -> bool {
    node.spec.iter().flat_map(|spec| spec.taints.iter().flatten()).any(|taint| taint.key == key)
}
