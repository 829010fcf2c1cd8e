//! The `local` provider, and what other scenarios need of it. `world.sandbox.vms()` is its console, with
//! `list`, `stop`, `start`, `destroy`, `forget` and `host`; each takes a VM's ID or its Machine's name.

use std::sync::Arc;

use boatswain_api::machines::MachinePhase;
use boatswain_cloud::{Cloud, Credentials, Provider, Vm, VmState};
use boatswain_sandbox::{KUBEADM_BOOTSTRAP_GROUP, LocalProvider, LocalVm};
use boatswain_testkit::eventually;
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use serde_json::{Value, json};

use super::{
    conformance::{launch, owner},
    fleet::CLUSTER,
};
use crate::world::{World, holds};

const KIND: &str = "LocalMachineProviderConfig";
const EXAMPLE: &str = include_str!("../../examples/machineset-local.yaml");

/// A VM on which nothing boots. Its Machine gets as far as `Provisioned`.
pub fn instant() -> Value {
    json!({ "kind": KIND, "mode": "instant" })
}

/// A simulated kubelet. It needs [`World::with_local_user_data`].
pub fn simulated() -> Value {
    json!({ "kind": KIND, "mode": "simulated", "userDataSecret": { "name": "local-user-data" } })
}

/// A host with a real kubelet. It needs [`World::real`] and [`World::with_local_user_data`].
pub fn real() -> Value {
    json!({ "kind": KIND, "mode": "host", "userDataSecret": { "name": "local-user-data" } })
}

/// A host with nothing but sshd, which takes the sandbox's key. It needs [`World::real`].
pub fn bare() -> Value {
    json!({ "kind": KIND, "mode": "host" })
}

/// Keeps a VM pending until the console starts it. Meanwhile `WindowsHost::boot_on` can take its host.
pub fn held(mut spec: Value) -> Value {
    spec["hold"] = true.into();
    spec
}

impl World {
    /// Applies the example's user-data Secret. It follows [`World::with_machines`].
    pub async fn with_local_user_data(self) -> Self {
        let secret = self.file("user-data.yaml", EXAMPLE.split_once("\n---\n").unwrap().0);
        self.kubectl(&["apply", "-f", &secret]).await.ok();
        self
    }

    /// The VMs that are not terminated.
    pub async fn live_vms(&self) -> Vec<LocalVm> {
        let all = self.sandbox.vms().list().await.unwrap();
        all.into_iter().filter(|vm| vm.state != VmState::Terminated).collect()
    }

    /// Waits until no Machine is left, and checks that no VM, Node, token or claim is.
    pub async fn expect_nothing_left(&self) {
        self.await_machines(0, MachinePhase::Deleting).await;
        assert_eq!(self.live_vms().await, []);
        assert_eq!(self.kubectl(&["get", "nodes", "-o", "name"]).await.ok(), "");
        assert_eq!((self.bootstrap_tokens().await, self.budget_claims().await), (String::new(), json!([])));
    }

    /// The sandbox's cloud, as a controller reaches it.
    pub async fn local_cloud(&self) -> Arc<dyn Cloud> {
        LocalProvider::in_folder(self.sandbox.dir()).connect("local", &Credentials::new()).await.unwrap()
    }

    /// Launches a VM with the tags of the Machine `name`, which need not exist. The name is also the token.
    pub async fn launch_vm(&self, name: &str, spec: &Value, user_data: &str) -> Vm {
        launch(&*self.local_cloud().await, spec, name, user_data).await.unwrap()
    }

    /// The example's user data, with a token that the cluster approves by itself.
    pub async fn self_approving_user_data(&self) -> String {
        let read = async |namespace, object, path: &str| {
            self.kubectl(&["-n", namespace, "get", object, "-o", path]).await.ok()
        };
        let info = read("kube-public", "configmap/cluster-info", "jsonpath={.data.kubeconfig}").await;
        let info = kube::config::Kubeconfig::from_yaml(&info).unwrap().clusters.remove(0).cluster.unwrap();
        let decoded = "go-template={{.data.userData | base64decode}}";
        read("openshift-machine-api", "secret/local-user-data", decoded)
            .await
            .replace("{{boatswain.apiServer}}", &info.server.unwrap())
            .replace("{{boatswain.caData}}", &info.certificate_authority_data.unwrap())
            .replace(
                "{{boatswain.bootstrapToken}}",
                &self.sandbox.bootstrap_token(KUBEADM_BOOTSTRAP_GROUP).await.unwrap(),
            )
    }

    /// Waits until the Node with the VM's provider ID has `status` for Ready.
    async fn await_node_of(&self, vm: &Vm, status: &str) {
        eventually(&format!("the Node of {} to have Ready={status}", vm.id()), async || {
            let nodes = json!(Api::<Node>::all(self.client.clone()).list(&Default::default()).await.unwrap());
            let mut nodes = nodes["items"].as_array().unwrap().iter();
            let node = nodes.find(|node| node["spec"]["providerID"] == vm.provider_id).ok_or("no Node")?;
            let mut conditions = node["status"]["conditions"].as_array().into_iter().flatten();
            holds(conditions.any(|each| each["type"] == "Ready" && each["status"] == status), node)
        })
        .await;
    }
}

mod extended {
    use boatswain_cloud::ErrorClass;

    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn the_console_changes_what_the_local_cloud_reports() {
        let world = World::simulated().await.with_machines().await.with_local_user_data().await;
        let (cloud, spec) = (world.local_cloud().await, instant());
        let twins = futures::future::join_all((0..20).map(|_| world.launch_vm("a", &spec, ""))).await;
        let a = &twins[0];
        assert!(twins.iter().all(|vm| vm == a) && world.live_vms().await.len() == 1);
        assert!(a.provider_id.starts_with("local:///local-a/vm-") && a.state == VmState::Running);
        assert_eq!(cloud.resolve(&real(), &owner("b")).await.unwrap_err().class, ErrorClass::Invalid);

        let name = world.sandbox.dir().file_name().unwrap().to_str().unwrap();
        let console = async |words: &[&str]| {
            world.boatswain(&[&["sandbox", "vm"], words, &["--name", name]].concat()).await
        };
        assert_eq!(world.launch_vm("b", &held(instant()), "").await.state, VmState::Pending);
        assert!(console(&["start", "b"]).await.ok().contains("is running"));
        console(&["stop", "b"]).await.ok();
        console(&["destroy", &a.provider_id]).await.ok();
        let listed = console(&["list", "-o", "json"]).await.json();
        assert_eq!([&listed[0]["state"], &listed[1]["state"]], ["terminated", "stopped"]);
        assert!(console(&["start", "a"]).await.stderr.contains("is terminated"));

        console(&["destroy", "--forget", "a"]).await.ok();
        assert_eq!(cloud.describe(&[a.id().into()]).await.unwrap(), []);
        assert_eq!(cloud.terminate(&a.id()).await.unwrap(), None);
        assert_eq!(cloud.list(&[CLUSTER.into()]).await.unwrap().len(), 1);
        assert_eq!(launch(&*cloud, &spec, "a", "").await.unwrap_err().class, ErrorClass::Transient);

        let kubelet = world.launch_vm("c", &simulated(), &world.self_approving_user_data().await).await;
        world.await_node_of(&kubelet, "True").await;
        console(&["stop", "c"]).await.ok();
        world.await_node_of(&kubelet, "Unknown").await;
        let tokens = "--field-selector=type=bootstrap.kubernetes.io/token";
        world.kubectl(&["-n", "kube-system", "delete", "secrets", tokens]).await.ok();
        console(&["start", "c"]).await.ok();
        world.await_node_of(&kubelet, "True").await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_real_vm_runs_its_user_data_and_one_without_is_a_bare_host() {
        let Some(world) = World::real().await else { return };
        let world = world.with_machines().await.with_local_user_data().await;
        let console = world.sandbox.vms();
        let node = world.launch_vm("node", &real(), &world.self_approving_user_data().await).await;
        let plain = world.launch_vm("plain", &bare(), "").await;
        world.await_node_of(&node, "True").await;
        let image = format!("--image={}", boatswain_sandbox::BUSYBOX_IMAGE);
        world.kubectl(&["run", "sleeper", &image]).await.ok();
        world.kubectl(&["wait", "--for=condition=Ready", "pod/sleeper", "--timeout=2m"]).await.ok();

        console.start("plain").await.unwrap();
        let host = console.host("plain").await.unwrap();
        let script =
            ". /etc/vm.env; ! command -v containerd; test -s ~core/.ssh/authorized_keys; echo $PROVIDER_ID";
        assert_eq!(host.run(script).await.unwrap().trim(), plain.provider_id);
        assert_eq!(console.destroy("plain").await.unwrap().state, VmState::Terminated);
        assert!(host.run("true").await.is_err() && !host.disk().exists());
    }
}
