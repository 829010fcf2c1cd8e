//! Gathers the facts for a Machine's plan, from the caches and the inventory.

use std::sync::Arc;

use boatswain_api::{
    Blocker, ObjectRef, Reason,
    machines::{Machine, names},
};
use boatswain_cloud::{Circumstances, Cloud, CloudScope, Evidence, Existence, Interest, Needs, instance_id};
use boatswain_nodes::{is_kubelet_alive, pause::paused};
use boatswain_runtime::{ApiError, Index};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use sha2::{Digest, Sha256};

use super::{
    pass::Pass,
    plan::{Facts, vm_of},
};
use crate::{
    clouds::cloud_blocker,
    context::{MACHINES_BY_INSTANCE, NODES_BY_INSTANCE},
    node::{as_node_name, first_internal_ip, provider_id_of},
};

/// The Nodes that have no provider ID, by their first internal address.
pub(super) const NODES_BY_ADDRESS: Index<Node> = Index {
    name: "unidentified",
    values: |node| {
        first_internal_ip(node)
            .filter(|_| provider_id_of(node).is_none())
            .map(str::to_owned)
            .into_iter()
            .collect()
    },
};

/// The Machines that have no Node yet, by their VM's internal addresses and names.
pub(super) const UNLINKED_BY_ADDRESS: Index<Machine> = Index {
    name: "unlinked",
    values: |machine| match machine.node_ref() {
        Some(_) => Vec::new(),
        None => machine
            .addresses("InternalIP")
            .chain(machine.addresses("InternalDNS"))
            .map(as_node_name)
            .collect(),
    },
};

impl Pass {
    pub(super) async fn observe(&mut self) -> Result<Facts, ApiError> {
        let context = self.controller.context.clone();
        let machine = self.machine.clone();
        let id = vm_of(&machine, &self.memory).map(|id| instance_id(id).into_owned());
        let needs = self.spec.provider.needs(&self.spec.value);
        let cloud = match &needs {
            Ok(needs) => self.connect(needs).await,
            Err(error) => Err(cloud_blocker(&ObjectRef::of(machine.as_ref()), error)),
        };
        self.cloud = cloud.as_ref().ok().cloned();
        let unlaunched = id.is_none() && machine.record().is_none_or(|record| record.launch.is_none());
        let invalid = || needs.clone().and_then(|_| self.spec.provider.validate(&self.spec.value)).err();
        let text = machine.spec.provider_spec.value.as_ref().map_or("", |value| value.text());
        let current = |node: Arc<Node>| {
            self.patched_node.clone().filter(|ours| ours.metadata.uid == node.metadata.uid).unwrap_or(node)
        };
        let by_id = id.iter().flat_map(|id| context.nodes.lookup(&NODES_BY_INSTANCE, id));
        let by_address =
            machine.addresses("InternalIP").flat_map(|ip| context.nodes.lookup(&NODES_BY_ADDRESS, ip));
        let mut facts = Facts {
            now: Timestamp::now(),
            pace: context.settings.pace(),
            cloud: cloud.map(|cloud| cloud.scope().clone()),
            invalid: unlaunched.then(invalid).flatten(),
            attachments: needs.as_ref().is_ok_and(|needs| needs.attachments),
            companions: needs.as_ref().is_ok_and(|needs| needs.companions),
            digest: hex::encode(Sha256::digest(text)).chars().take(16).collect(),
            existence: None,
            twin: id.as_deref().and_then(|id| self.twin(id)),
            linked: context.node_of(&machine).map(current),
            nodes_by_id: by_id.map(current).collect(),
            nodes_by_address: by_address.map(current).collect(),
            heir: None,
            host_key: self.controller.ssh.key_for(&machine),
            host: self.controller.ssh.host_of(&self.key, &machine),
            paused: None,
            claimed: false,
        };
        match id.zip(self.cloud.clone()).filter(|_| facts.twin.is_none()) {
            Some((id, cloud)) => facts.existence = Some(self.existence(&id, &cloud, &facts).await?),
            None => context.inventory.release(&self.key),
        }
        if machine.is_deleting() {
            facts.paused = context.budget.paused().or_else(|| paused(machine.as_ref()));
            facts.claimed = context.budget.claims().iter().any(|claim| claim.uid == self.memory.uid);
            facts.heir = self.heir(facts.linked.as_deref()).await?;
        }
        Ok(facts)
    }

    /// Where the VM is, or may be.
    fn home(&self) -> Option<&CloudScope> {
        let record = self.machine.record()?;
        record.vm.as_ref().map(|vm| &vm.scope).or(record.launch.as_ref().map(|launch| &launch.scope))
    }

    async fn connect(&self, needs: &Needs) -> Result<Arc<dyn Cloud>, Blocker> {
        let (context, object) = (&self.controller.context, ObjectRef::of(self.machine.as_ref()));
        // An edit of the spec does not move a VM.
        let region = self.home().map_or(&needs.region, |home| &home.region).clone();
        let cloud = context.clouds.connect(&object, &self.spec, &Needs { region, ..needs.clone() }).await?;
        if let Some(home) = self.home().filter(|home| *home != cloud.scope()) {
            return Err(Blocker::new(
                Reason::CloudAccountChanged,
                object,
                format!("Its VM is in the {home}, but its credentials now lead to the {}.", cloud.scope()),
                "Give it credentials for the VM's account. If that is closed for good, delete the Machine and \
                 remove its finalizer.",
            ));
        }
        context.inventory.survey(&cloud, self.cluster());
        Ok(cloud)
    }

    pub(super) fn cluster(&self) -> Option<&str> {
        self.machine.labels().get(names::CLUSTER_LABEL).map(String::as_str).filter(|id| !id.is_empty())
    }

    /// The Machine that recorded the VM owns it, or else the oldest that names it.
    fn twin(&self, id: &str) -> Option<ObjectRef> {
        let rank = |machine: &Machine| {
            let recorded = machine.record().is_some_and(|record| record.vm.is_some());
            (!recorded, machine.node_ref().is_none(), machine.creation_timestamp(), machine.uid())
        };
        let others = self.controller.context.machines.lookup(&MACHINES_BY_INSTANCE, id);
        let others = others.into_iter().filter(|other| other.metadata.uid != self.machine.metadata.uid);
        let first = others.min_by_key(|other| rank(other)).filter(|other| rank(other) < rank(&self.machine));
        first.filter(|_| self.memory.found.is_none()).map(|other| ObjectRef::of(other.as_ref()))
    }

    async fn existence(
        &mut self,
        id: &str,
        cloud: &Arc<dyn Cloud>,
        facts: &Facts,
    ) -> Result<Existence, ApiError> {
        let (answered, machine) = (self.answered.take(), &self.machine);
        let recorded = machine.record().and_then(|record| record.vm.as_ref()).map(|vm| vm.since.0);
        let confirmation = machine.annotations().get(names::CONFIRM_GONE_ANNOTATION);
        let interest = Interest {
            seen_since: recorded.or(self.memory.found.as_ref().map(|_| facts.now)),
            interruptible: machine.labels().contains_key(names::INTERRUPTIBLE_LABEL),
            leaving: machine.is_deleting() || machine.is_gone(),
            frozen: machine.is_frozen(),
            confirmed: confirmation.is_some_and(|confirmed| instance_id(confirmed) == id),
        };
        let context = &self.controller.context;
        let sighting = context.inventory.follow(&self.key, (cloud, self.cluster()), (id, interest), answered);
        let mut kubelet_alive = false;
        if matches!(sighting.evidence, Evidence::Denied { .. }) {
            for node in facts.linked.iter().chain(&facts.nodes_by_id) {
                kubelet_alive = kubelet_alive || is_kubelet_alive(context.runtime.client(), node).await?;
            }
        }
        let Interest { seen_since, leaving, frozen, confirmed, .. } = interest;
        Ok(sighting.existence(Circumstances {
            seen_here: seen_since.is_some(),
            kubelet_alive,
            leaving,
            frozen,
            confirmed,
        }))
    }

    async fn heir(&self, node: Option<&Node>) -> Result<Option<ObjectRef>, ApiError> {
        let (context, Some(node)) = (&self.controller.context, node) else { return Ok(None) };
        let namesakes = context.machines.lookup(&UNLINKED_BY_ADDRESS, &node.name_any());
        let heir = namesakes
            .iter()
            .find(|other| other.metadata.uid != self.machine.metadata.uid && !other.is_gone());
        match heir {
            Some(heir) if is_kubelet_alive(context.runtime.client(), node).await? => {
                Ok(Some(ObjectRef::of(heir.as_ref())))
            }
            _ => Ok(None),
        }
    }
}
