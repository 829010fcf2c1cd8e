//! Carries out a plan's action in the cluster. `calls` has those that go to the cloud.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use boatswain_api::{
    Blocker, Host, ObjectRef, Reason, machines::names, names::PROGRAM, releases::stored_time,
};
use boatswain_cloud::instance_id;
use boatswain_nodes::{Drain, bootstrap};
use boatswain_runtime::{ApiError, ApiResultExt, Cached, Next, Severity, delete_exactly};
use k8s_openapi::api::core::v1::Node;
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams},
};
use serde_json::{Value, json};

use super::{
    pass::Pass,
    plan::{Action, Facts},
};
use crate::node::{as_node_name, provider_id_of};

/// What an action means for the rest of its pass.
pub(super) enum Outcome {
    Done,
    /// The pass ends, and stores its status.
    Stopped {
        blockers: Vec<Blocker>,
        retry_after: Option<Duration>,
    },
    /// The pass ends, and stores nothing.
    Left(Next),
}

impl Pass {
    pub(super) async fn act(&mut self, action: &Action, facts: &Facts) -> Result<Outcome, ApiError> {
        let controller = self.controller.clone();
        let client = controller.context.runtime.client();
        let nodes = Api::<Node>::all(client.clone());
        match action {
            Action::AddFinalizer => controller.set_finalizer(&mut self.machine, true).await?,
            Action::Withdraw => {}
            Action::NameCluster => return self.name_cluster().await,
            Action::Mark(patch) => self.patch(patch).await?,
            Action::MarkNode(node, patch) => {
                let patched =
                    nodes.patch(&node.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await;
                self.keep_node(patched.during(|| action.to_string())?);
            }
            Action::WarnNode(node) => {
                let condition = json!({
                    "type": "Terminating",
                    "status": "True",
                    "reason": "TerminationRequested",
                    "message": "The cloud has given notice that it takes this VM back.",
                    "lastTransitionTime": stored_time(facts.now),
                });
                let patch =
                    json!({ "metadata": { "uid": node.uid() }, "status": { "conditions": [condition] } });
                let patched = nodes
                    .patch_status(&node.name_any(), &PatchParams::default(), &Patch::Strategic(patch))
                    .await;
                self.keep_node(patched.during(|| action.to_string())?);
            }
            Action::ApplyHost(host) => {
                let (hosts, name) = (Api::<Host>::all(client), host.name_any());
                let applied =
                    hosts.patch(&name, &PatchParams::apply(PROGRAM).force(), &Patch::Apply(host)).await;
                applied.during(|| action.to_string())?;
                self.announce(
                    Severity::Normal,
                    "MachineSetup",
                    &format!("Host/{name} configures it over SSH."),
                );
                self.memory.this_pass.host_changed = true;
            }
            Action::DeleteHost(host) => {
                delete_exactly(&Api::<Host>::all(client), &host.name_any(), &host.uid().unwrap_or_default())
                    .await?;
                self.memory.this_pass.host_changed = true;
            }
            Action::DeleteToken => {
                if let Some(token) = self.machine.record().and_then(|record| record.bootstrap_token.as_ref())
                {
                    bootstrap::delete_token(client, token).await?;
                    (self.memory.this_pass.token_deleted, self.memory.token_made) =
                        (Some(token.id.clone()), None);
                }
            }
            Action::Claim(node) => return self.claim(node).await,
            Action::Drain(node) => return self.drain(node, facts).await,
            Action::DeleteNodes(known) => self.delete_nodes(&nodes, known).await?,
            Action::Release(unproven) => {
                for name in unproven {
                    let message = format!(
                        "Node/{name} has its VM's address and no provider ID. Delete it if no kubelet uses it."
                    );
                    self.announce(Severity::Warning, "NodeLeft", &message);
                }
                if facts.claimed || self.machine.node_ref().is_some() {
                    controller.context.budget.release(&self.memory.uid).await?;
                }
                controller.set_finalizer(&mut self.machine, false).await?;
                self.announce(Severity::Normal, "Deleted", "It has no VM and no Node any more.");
                return Ok(Outcome::Left(Next::OnChange));
            }
            Action::Prepare
            | Action::Launch
            | Action::Find
            | Action::Update(_)
            | Action::Detach { .. }
            | Action::Sweep(_)
            | Action::Terminate(_) => {
                return self.call(action, facts).await;
            }
        }
        Ok(Outcome::Done)
    }

    async fn patch(&mut self, patch: &Value) -> Result<(), ApiError> {
        let name = self.machine.name_any();
        let patched = self
            .controller
            .api(&self.machine)
            .patch(&name, &PatchParams::default(), &Patch::Merge(patch))
            .await;
        let patched = patched.during(|| format!("label {}", ObjectRef::of(self.machine.as_ref())))?;
        self.controller.wrote(&mut self.machine, patched);
        Ok(())
    }

    fn keep_node(&mut self, mut node: Node) {
        node.trim();
        self.patched_node = Some(Arc::new(node));
    }

    /// On OpenShift, a webhook of the machine API operator would have done this.
    async fn name_cluster(&mut self) -> Result<Outcome, ApiError> {
        let kind =
            ApiResource::from_gvk(&GroupVersionKind::gvk("config.openshift.io", "v1", "Infrastructure"));
        let stored = Api::<DynamicObject>::all_with(self.controller.context.runtime.client(), &kind)
            .get_opt("cluster")
            .await;
        let stored = stored.during(|| "read Infrastructure/cluster".to_owned())?;
        let id =
            stored.as_ref().and_then(|stored| stored.data.pointer("/status/infrastructureName")?.as_str());
        if let Some(id) = id.filter(|id| !id.is_empty()) {
            let metadata = json!({ "resourceVersion": self.machine.resource_version(), "labels": { names::CLUSTER_LABEL: id } });
            return self.patch(&json!({ "metadata": metadata })).await.map(|()| Outcome::Done);
        }
        let message = format!("It lacks the label {}.", names::CLUSTER_LABEL);
        self.announce(Severity::Warning, "FailedValidate", &message);
        let remedy = "Add it, also to its set's template. Its value names this cluster in the VMs' tags, so no other \
                      cluster in the account may have it.";
        let blocker =
            Blocker::new(Reason::InvalidSpec, ObjectRef::of(self.machine.as_ref()), message, remedy);
        Ok(Outcome::Stopped { blockers: vec![blocker], retry_after: None })
    }

    async fn claim(&mut self, node: &Node) -> Result<Outcome, ApiError> {
        // In line before asking, so that a release in between still wakes this Machine.
        {
            let mut waiting = self.controller.waiting_for_budget.lock();
            if !waiting.contains(&self.key) {
                waiting.push(self.key.clone());
            }
        }
        let holder = ObjectRef::of(self.machine.as_ref());
        let Some(blocker) = self.controller.context.budget.claim(&holder, &self.memory.uid, node).await?
        else {
            self.memory.this_pass.claimed = true;
            return Ok(Outcome::Done);
        };
        self.waits_for_budget = true;
        Ok(Outcome::Stopped { blockers: vec![blocker], retry_after: None })
    }

    async fn drain(&mut self, node: &Node, facts: &Facts) -> Result<Outcome, ApiError> {
        let drain = self.controller.drainer.drain(node).await?;
        let name = node.name_any();
        let Drain::Waiting { blockers, retry_after } = drain else {
            self.memory.this_pass.drained = true;
            self.memory.drained_since.get_or_insert(facts.now);
            return Ok(Outcome::Done);
        };
        let (reason, message) = match blockers.first().map(|blocker| blocker.reason) {
            None => ("DrainProceeds", format!("Draining Node/{name}.")),
            Some(Reason::ControlPlaneCordoned) => {
                ("DrainBlocked", format!("Node/{name} may not be drained yet."))
            }
            Some(_) => ("DrainRequeued", format!("Node/{name} still has pods that cannot be evicted.")),
        };
        if self.memory.drain_news.replace(reason) != Some(reason) {
            self.announce(Severity::Normal, reason, &message);
        }
        Ok(Outcome::Stopped { blockers, retry_after })
    }

    async fn delete_nodes(&mut self, api: &Api<Node>, known: &[Arc<Node>]) -> Result<(), ApiError> {
        let mut nodes = known.to_vec();
        if let Some(vm) =
            self.machine.record().and_then(|record| record.vm.as_ref()).filter(|_| known.is_empty())
        {
            let names = self
                .machine
                .addresses("InternalDNS")
                .chain(self.machine.addresses("Hostname"))
                .map(as_node_name);
            let names: BTreeSet<String> =
                names.chain(self.machine.node_ref().map(|node| node.name.clone())).collect();
            let is_name = |name: &&String| {
                !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c))
            };
            for name in names.iter().filter(is_name) {
                let live = api.get_opt(name).await.during(|| format!("read Node/{name}"))?;
                let is_ours =
                    |node: &Node| provider_id_of(node).map(instance_id) == Some(instance_id(&vm.provider_id));
                nodes.extend(live.filter(is_ours).map(Arc::new));
            }
        }
        for node in nodes {
            delete_exactly(api, &node.name_any(), &node.uid().unwrap_or_default()).await?;
        }
        self.memory.this_pass.nodes_deleted = true;
        Ok(())
    }
}
