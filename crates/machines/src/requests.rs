//! The decisions about VMs that only a person may take. These store them; the component acts on them.

use boatswain_api::{
    NodeRecord, ObjectRef,
    machines::{Machine, Strays, names},
    names::NAMESPACE,
    text::one_line,
};
use boatswain_cloud::instance_id;
use boatswain_runtime::{ApiError, ApiResultExt, Guarded, RequestError};
use k8s_openapi::api::core::v1::{ConfigMap, Node};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};

/// The Machines and Nodes whose VMs a person says are gone. Each is checked as it is added, before any is confirmed.
#[derive(Default)]
pub struct Confirmation {
    machines: Vec<Machine>,
    nodes: Vec<Node>,
}

impl Confirmation {
    /// Adds all whose VMs vanished together with many others; with `namespace`, the Machines there alone.
    pub async fn add_frozen(&mut self, client: &Client, namespace: Option<&str>) -> Result<(), ApiError> {
        let api: Api<Guarded<Machine>> =
            namespace.map_or_else(|| Api::all(client.clone()), |it| Api::namespaced(client.clone(), it));
        let all = match api.list(&ListParams::default()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Vec::new(),
            listed => listed.during(|| "list the Machines".to_owned())?.items,
        };
        self.machines.extend(all.into_iter().filter_map(|machine| machine.0.ok()).filter(Machine::is_frozen));
        if namespace.is_none() {
            let all = Api::<Node>::all(client.clone()).list(&ListParams::default()).await;
            self.nodes.extend(all.during(|| "list the Nodes".to_owned())?.into_iter().filter(is_frozen));
        }
        Ok(())
    }

    /// Adds a Machine, unless the cloud shows its VM.
    pub async fn add_machine(&mut self, client: &Client, object: &ObjectRef) -> Result<(), RequestError> {
        let api = Api::<Machine>::namespaced(client.clone(), object.namespace.as_deref().unwrap_or_default());
        let machine = api.get_opt(&object.name).await.during(|| format!("read {object}"))?;
        let machine = machine.ok_or_else(|| format!("{object} does not exist"))?;
        vm_of(&machine).ok_or_else(|| format!("{object} has no VM"))?;
        if machine.status.as_ref().is_some_and(|status| status.conditions.holds("InstanceExists")) {
            return Err(format!(
                "the cloud says that the VM of {object} exists; to end it, delete the Machine"
            )
            .into());
        }
        self.machines.push(machine);
        Ok(())
    }

    /// Adds a Node that waits for a confirmation.
    pub async fn add_node(&mut self, client: &Client, name: &str) -> Result<(), RequestError> {
        let node =
            Api::<Node>::all(client.clone()).get_opt(name).await.during(|| format!("read Node/{name}"))?;
        let node = node.ok_or_else(|| format!("Node/{name} does not exist"))?;
        if !is_frozen(&node) {
            return Err(RequestError::Refused(format!(
                "Node/{name} waits for no confirmation; `boatswain why node/{name}` says how it stands"
            )));
        }
        self.nodes.push(node);
        Ok(())
    }

    /// Annotates each with its VM, and returns them.
    pub async fn store(self, client: &Client) -> Result<Vec<ObjectRef>, ApiError> {
        for machine in &self.machines {
            let patch = confirmation(machine.uid(), vm_of(machine));
            let api = Api::<Machine>::namespaced(client.clone(), &machine.namespace().unwrap_or_default());
            let patched = api.patch(&machine.name_any(), &PatchParams::default(), &patch).await;
            patched.during(|| format!("annotate {}", ObjectRef::of(machine)))?;
        }
        for node in &self.nodes {
            let patch =
                confirmation(node.uid(), node.spec.as_ref().and_then(|spec| spec.provider_id.as_deref()));
            let patched = Api::<Node>::all(client.clone())
                .patch(&node.name_any(), &PatchParams::default(), &patch)
                .await;
            patched.during(|| format!("annotate {}", ObjectRef::of(node)))?;
        }
        Ok(self.machines.iter().map(ObjectRef::of).chain(self.nodes.iter().map(ObjectRef::of)).collect())
    }
}

fn is_frozen(node: &Node) -> bool {
    NodeRecord::of(node).is_ok_and(|record| record.frozen)
}

fn confirmation(uid: Option<String>, vm: Option<&str>) -> Patch<Value> {
    Patch::Merge(json!({ "metadata": { "uid": uid, "annotations": { names::CONFIRM_GONE_ANNOTATION: vm } } }))
}

fn vm_of(machine: &Machine) -> Option<&str> {
    let is_recorded = machine.record().is_some_and(|record| record.vm.is_some());
    machine.stated_instance().filter(|_| !is_recorded).or(machine.provider_id())
}

async fn stored_strays(client: Client) -> Result<(Api<ConfigMap>, ConfigMap), ApiError> {
    let api = Api::<ConfigMap>::namespaced(client, NAMESPACE);
    let stored =
        api.get_opt(names::STRAYS_CONFIG_MAP).await.during(|| "read the list of stray VMs".to_owned())?;
    Ok((api, stored.unwrap_or_default()))
}

/// The VMs that the controller has found without a Machine.
pub async fn strays(client: Client) -> Result<Strays, ApiError> {
    Ok(Strays::read(&stored_strays(client).await?.1))
}

/// Asks for these strays to be terminated, unless one has a Node. Returns their provider IDs.
pub async fn remove_strays(client: Client, ids: &[String]) -> Result<Vec<String>, RequestError> {
    let (api, mut stored) = stored_strays(client).await?;
    let (mut strays, mut asked) = (Strays::read(&stored), Vec::new());
    for id in ids {
        let vm = strays.vms.iter().find(|vm| instance_id(&vm.provider_id) == instance_id(id));
        let vm = vm.ok_or_else(|| {
            format!("{} is not among the VMs that `boatswain machine strays` lists", one_line(id, 200))
        })?;
        if let Some(node) = &vm.node {
            return Err(format!(
                "{} is the VM of Node/{node}; drain and delete that Node first",
                vm.provider_id
            )
            .into());
        }
        asked.push(vm.provider_id.clone());
    }
    strays.to_remove.extend(asked.iter().cloned());
    strays.write(&mut stored);
    let written = api.replace(names::STRAYS_CONFIG_MAP, &PostParams::default(), &stored).await;
    written.during(|| "store the request; if the list has just changed, try again".to_owned())?;
    Ok(asked)
}
