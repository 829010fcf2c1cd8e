//! Machines, sets and health checks, as OpenShift's machine API leaves them.

use std::collections::HashMap;

use boatswain_api::{
    ObjectRef, Reason,
    machines::{
        Machine,
        names::{EXCLUDE_DRAIN_ANNOTATION, INSTANCE_STATE_ANNOTATION, ROLE_LABEL, UPSTREAM},
    },
};
use boatswain_manifests::json::Lookup;
use jiff::SignedDuration;
use serde_json::Value;

use super::{condition, is_deleted, kubectl, look_at, sentence, services::budgets_on, told, word};
use crate::{
    causes::Link,
    index::{Index, node_names, owner_of},
    ours::VM_LOST,
    phrases::has_any,
    wording::counted,
};

/// A cloud launches a VM within this, and a VM boots within it.
const START: SignedDuration = SignedDuration::from_mins(10);
const DRAIN: SignedDuration = SignedDuration::from_mins(5);
const CONTROL_PLANE_CAUTION: &str = "It is of the control plane, so mind etcd's quorum: check the other members, and add a replacement Machine before this one goes.";

struct Case<'a> {
    index: &'a Index<'a>,
    name: &'a ObjectRef,
    typed: &'a Machine,
    machine: &'a Value,
}

pub(super) fn links(index: &Index<'_>) -> Vec<Link> {
    let (mut links, mut members) = (Vec::new(), HashMap::<ObjectRef, Vec<ObjectRef>>::new());
    for typed in &index.snapshot.machines.objects {
        let Some((name, machine)) = index.snapshot.objects.get_key_value(&ObjectRef::of(typed)) else {
            continue;
        };
        let case = Case { index, name, typed, machine };
        members
            .entry(owner_of(name, machine).unwrap_or_else(|| name.clone()))
            .or_default()
            .push(name.clone());
        links.extend(case.outage());
        if typed.record().is_none() && typed.blockers().is_empty() {
            links.extend(case.vm());
            links.extend(if is_deleted(machine) { Some(case.deletion()) } else { case.start() });
        }
    }
    for (name, set) in index.all("MachineSet") {
        let [wanted, ready] =
            ["/spec/replicas", "/status/readyReplicas"].map(|field| set.number(field).unwrap_or(0));
        let message =
            format!("It has {ready} of {} ready.", counted(usize::try_from(wanted).unwrap_or(0), "Machine"));
        let link = Link::new(name, Reason::RolloutIncomplete, message, look_at(name)).under_way_if(true);
        links.extend((ready < wanted).then(|| link.suspecting(members.remove(name).into_iter().flatten())));
    }
    let is_unexplained = |name: &ObjectRef| {
        index.snapshot.checks.objects.iter().any(|it| {
            ObjectRef::of(it) == *name
                && it.status.as_ref().is_none_or(|status| status.conditions.blockers().is_empty())
        })
    };
    for (name, check) in index.all("MachineHealthCheck").filter(|(name, _)| is_unexplained(name)) {
        links.extend(condition(check, "RemediationAllowed", "False").map(|halt| {
            let remedy = format!(
                "Mend or delete the unhealthy Machines yourself, or raise maxUnhealthy: `{}`.",
                kubectl("edit", name)
            );
            Link::new(name, Reason::TooManyUnhealthy, sentence(told(halt)), remedy)
        }));
    }
    links
}

impl Case<'_> {
    fn node(&self) -> Option<ObjectRef> {
        self.typed.node_ref().map(|node| ObjectRef::cluster("Node", &node.name))
    }

    /// Leads from a Machine to its Node's trouble, for whatever waits on the Machine.
    fn outage(&self) -> Option<Link> {
        let node = self.node().filter(|node| {
            self.index.nodes.get(&*node.name).is_none_or(|node| !boatswain_nodes::is_ready(node))
        })?;
        let link =
            Link::new(self.name, Reason::NodeNotReady, format!("Its {node} is not Ready."), look_at(&node));
        Some(link.suspecting_of([node], &[Reason::NodeNotReady, Reason::NodeDeleted]).under_way_if(true))
    }

    fn way_out(&self) -> String {
        if self.machine.label(ROLE_LABEL) == Some("master") {
            return CONTROL_PLANE_CAUTION.to_owned();
        }
        let outcome = if owner_of(self.name, self.machine).is_some() {
            "has its set replace it"
        } else {
            "removes it; nothing replaces it"
        };
        let (annotate, delete) = (kubectl("annotate", self.name), kubectl("delete", self.name));
        format!("`{annotate} {EXCLUDE_DRAIN_ANNOTATION}=` skips the drain, and `{delete}` {outcome}.")
    }

    fn vm(&self) -> Option<Link> {
        let (machine, id) = (self.machine, |provider_id: &'_ str| {
            provider_id.rsplit('/').next().unwrap_or_default().to_owned()
        });
        let node = self.node().and_then(|node| self.index.nodes.get(&*node.name).copied());
        let its_node = node.and_then(|node| node.spec.as_ref()?.provider_id.as_deref()).unwrap_or_default();
        let ids =
            [its_node, machine.text("/spec/providerID"), machine.text("/status/providerStatus/instanceId")]
                .map(id);
        let is_aws = machine.text("/spec/providerID").starts_with("aws:") || its_node.starts_with("aws:");
        let mut known = ids.iter().filter(|id| is_aws && !id.is_empty());
        let first = known.next();
        let way_out = self.way_out();
        if let Some((first, second)) =
            first.and_then(|first| Some((first, known.find(|other| *other != first)?)))
        {
            let message = format!(
                "Its VM {first} was lost, and a second, {second}, was launched for it. It is still linked to the first one's Node, \
                 so the second one's CSR is never approved."
            );
            return Some(Link::new(self.name, Reason::InstanceReplaced, message, way_out));
        }
        let state = machine.annotation(INSTANCE_STATE_ANNOTATION).unwrap_or_default().to_lowercase();
        let missing = condition(machine, "InstanceExists", "False")
            .filter(|it| it.text("/reason") == "InstanceMissing");
        let error = machine.text("/status/errorMessage");
        let vm = format!("Its VM {}", id(machine.text("/spec/providerID")));
        if missing.is_some()
            || error.to_lowercase().contains("find created instance")
            || ["terminated", "shutting-down"].contains(&&*state)
        {
            // That is what a deletion is for.
            let is_meant = self.index.is_within(machine.text("/metadata/deletionTimestamp"), DRAIN);
            let link = Link::new(
                self.name,
                Reason::InstanceGone,
                format!("{} is gone, and a Machine never gets another.", vm.trim_end()),
                way_out,
            );
            return Some(
                link.with_evidence(missing.map(|it| format!("InstanceExists: {}", told(it))))
                    .under_way_if(is_meant),
            );
        }
        let remedy = format!("Start it again. If that fails: {way_out}");
        let is_off =
            ["stopped", "stopping", "deallocated", "poweredoff"].contains(&&*state) && !is_deleted(machine);
        is_off.then(|| Link::new(self.name, Reason::InstanceStopped, format!("{vm} is {state}."), remedy))
    }

    fn start(&self) -> Option<Link> {
        let (index, machine) = (self.index, self.machine);
        let is_new = index.is_within(machine.text("/metadata/creationTimestamp"), START);
        let controllers =
            ObjectRef { kind: "Deployment".to_owned(), name: UPSTREAM.to_owned(), ..self.name.clone() };
        match machine.text("/status/phase") {
            "" | "Provisioning" => {
                let events = index.events(self.name, machine.text("/metadata/uid"));
                let failed = machine
                    .items("/status/providerStatus/conditions")
                    .iter()
                    .find(|it| it.text("/reason").contains("Failed"));
                let cause = failed
                    .map(told)
                    .or_else(|| Some(&events.into_iter().find(|event| event.is_warning())?.message));
                Some(cause.map(|cause| self.launch_failure(cause)).unwrap_or_else(|| {
                    let link = Link::new(
                        self.name,
                        Reason::RolloutIncomplete,
                        "It has no VM yet.",
                        look_at(self.name),
                    );
                    link.suspecting([controllers]).under_way_if(is_new)
                }))
            }
            "Provisioned" => {
                let remedy =
                    "Read the VM's console log, and check its user data and its way to the API server.";
                let link = Link::new(
                    self.name,
                    Reason::NodeNotRegistered,
                    "Its VM runs, and has not become a Node.",
                    remedy,
                );
                let csrs = node_names(self.typed).into_iter().flat_map(|name| index.open_csrs_of(name));
                let link =
                    link.suspecting_of([self.name.clone()], &[Reason::InstanceGone, Reason::InstanceStopped]);
                Some(link.suspecting(csrs).under_way_if(is_new))
            }
            _ => None,
        }
    }

    fn launch_failure(&self, cause: &str) -> Link {
        let lower = cause.to_lowercase();
        let (reason, remedy) =
            if has_any(&lower, &["authfailure", "unauthorized", "credentials", "authorization"]) {
                (
                    Reason::CloudCredentials,
                    "Correct the Secret that the providerSpec names, or its rights in the cloud.".to_owned(),
                )
            } else if has_any(&lower, &["capacity", "quota", "limitexceeded", "skunotavailable"]) {
                (
                    Reason::CloudCapacity,
                    "Raise the account's quota, or choose another zone or size in the MachineSet.".to_owned(),
                )
            } else {
                (Reason::CloudUnavailable, format!("Remove that cause. {}", look_at(self.name)))
            };
        let family = owner_of(self.name, self.machine).unwrap_or_else(|| self.name.clone());
        Link::new(self.name, reason, sentence(format!("Its VM cannot be launched: {cause}")), remedy)
            .like(family)
    }

    fn deletion(&self) -> Link {
        let (index, machine) = (self.index, self.machine);
        let is_new = index.is_within(machine.text("/metadata/deletionTimestamp"), DRAIN);
        let stages = ["/spec/lifecycleHooks/preDrain", "/spec/lifecycleHooks/preTerminate"];
        if let Some(hook) = stages.into_iter().flat_map(|stage| machine.items(stage)).next() {
            let message = format!(
                "It is deleted, and held by the hook {} of {}.",
                word(hook.text("/name")),
                hook.text("/owner")
            );
            let remedy = format!(
                "See why that owner has not let go, or remove the hook: `{}`.",
                kubectl("edit", self.name)
            );
            let is_etcds = hook.text("/name") == "EtcdQuorumOperator";
            let remedy = if is_etcds { format!("Leave the hook. {CONTROL_PLANE_CAUTION}") } else { remedy };
            return Link::new(self.name, Reason::HookPresent, message, remedy)
                .suspecting(is_etcds.then(|| ObjectRef::cluster("ClusterOperator", "etcd")))
                .under_way_if(is_new);
        }
        let node = self.node();
        let name = node.as_ref().map_or("", |node| &node.name);
        let stopping = index
            .unready_on(name)
            .filter(|(_, pod)| !name.is_empty() && pod.detail.as_ref().is_some_and(is_deleted));
        let drain = condition(machine, "Drained", "False").map(|it| format!("Drained: {}", told(it)));
        let evidence = Vec::from_iter(drain.into_iter().chain(index.warnings(self.name, machine)));
        Link::new(self.name, Reason::RemovalStuck, "It is deleted, and has not gone.", look_at(self.name))
            .suspecting_of([self.name.clone()], VM_LOST)
            .suspecting(stopping.map(|(pod, _)| pod.clone()))
            .suspecting_of(
                budgets_on(index, name).into_iter().filter(|_| !is_new),
                &[Reason::PodDisruptionBudget],
            )
            .with_evidence(evidence)
            .under_way_if(is_new)
    }
}
