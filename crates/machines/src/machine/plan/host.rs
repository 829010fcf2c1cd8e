//! The Host of a Machine that is configured over SSH. The Machine keeps the drain and the Node's end.

use std::{collections::BTreeSet, net::Ipv4Addr, ops::ControlFlow::Continue};

use boatswain_api::{
    Host, HostSource, HostSpec, KeySecret,
    machines::{Machine, names},
    names::{MANAGED_BY_LABEL, PROGRAM},
};
use boatswain_cloud::{Vm, VmState};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use super::{Action, Flow, Planner};
use crate::node::as_node_name;

/// Leaves room for the suffix within what a table's column shows.
const STEM_LIMIT: usize = 56;
const ALT_NAME_LIMIT: usize = 32;

/// Hosts have no namespace, and a later Machine of the same name must not inherit this one's.
pub(in crate::machine) fn host_name(machine: &Machine) -> String {
    let (name, uid) = (machine.name_any(), machine.uid().unwrap_or_default());
    format!("{}-{uid:.6}", format!("{name:.STEM_LIMIT$}").trim_end_matches(['.', '-']))
}

impl Planner<'_> {
    pub(super) fn keep_host(&mut self, vm: Option<&Vm>) -> Flow {
        let Some((profile, key)) = self.machine.host_profile().zip(self.facts.host_key.as_ref()) else {
            // While OpenShift's operator has the Windows Machines, a Host stands aside by itself.
            return if self.machine.host_profile().is_none() { self.drop_host() } else { Continue(()) };
        };
        let Some(host) =
            vm.filter(|vm| vm.state == VmState::Running).and_then(|_| self.wanted_host(profile, key))
        else {
            return Continue(());
        };
        let kept = |spec: &HostSpec| {
            (spec.profile.clone(), spec.user.clone(), spec.key_secret.clone(), spec.alt_names.clone())
        };
        let is_current =
            |held: &Host| held.metadata.deletion_timestamp.is_some() || kept(&held.spec) == kept(&host.spec);
        if self.memory.this_pass.host_changed || self.facts.host.as_deref().is_some_and(is_current) {
            return Continue(());
        }
        self.act(Action::ApplyHost(Box::new(host)))
    }

    pub(super) fn drop_host(&mut self) -> Flow {
        match self.facts.host.as_ref().filter(|host| host.metadata.deletion_timestamp.is_none()) {
            Some(host) if !self.memory.this_pass.host_changed => self.act(Action::DeleteHost(host.clone())),
            _ => Continue(()),
        }
    }

    /// Whether the Machine's own Host registered `node`.
    pub(super) fn host_registered(&self, node: &Node) -> bool {
        let status = self.facts.host.as_ref().and_then(|host| host.status.as_ref());
        status.is_some_and(|status| status.node_uid.is_some() && status.node_uid == node.metadata.uid)
    }

    fn wanted_host(&self, profile: &str, key: &KeySecret) -> Option<Host> {
        let (machine, status) = (self.machine, &self.plan.status);
        let of_kind = |kind: &'static str| {
            status.addresses.iter().filter(move |held| held.type_ == kind).map(|held| held.address.as_str())
        };
        let address = of_kind("InternalIP").min_by_key(|ip| ip.parse::<Ipv4Addr>().is_err())?;
        // A cloud's own node controller finds a VM by this name.
        let node_name = status
            .node_ref
            .as_ref()
            .map(|node| node.name.clone())
            .or_else(|| of_kind("InternalDNS").next().map(as_node_name));
        let on_azure = self.facts.cloud.as_ref().is_ok_and(|scope| scope.provider == "azure");
        let usual_user = match (machine.is_windows(), on_azure) {
            (_, true) => "capi",
            (true, false) => "Administrator",
            (false, false) => "root",
        };
        let user =
            machine.annotations().get(names::HOST_USER_ANNOTATION).map_or(usual_user, |user| user.trim());
        let all_names: BTreeSet<&String> = status.addresses.iter().map(|held| &held.address).collect();
        let mut spec = HostSpec {
            key_secret: key.clone(),
            profile: profile.to_owned(),
            node_name,
            node_ip: Some(address.to_owned()),
            alt_names: all_names.into_iter().take(ALT_NAME_LIMIT).cloned().collect(),
            source: Some(HostSource {
                kind: HostSource::MACHINE.to_owned(),
                namespace: machine.namespace()?,
                name: machine.name_any(),
            }),
            ..HostSpec::new(address, user, &key.name)
        };
        // The rest is fixed by the join, or is the administrator's, such as a bastion.
        if let Some(held) = &self.facts.host {
            let HostSpec { profile, user, key_secret, alt_names, .. } = spec;
            spec = HostSpec { profile, user, key_secret, alt_names, ..held.spec.clone() };
        }
        let mut host = Host::new(&host_name(machine), spec);
        host.labels_mut().insert(MANAGED_BY_LABEL.to_owned(), PROGRAM.to_owned());
        Some(host)
    }
}
