//! Tells of blockers and of what was done: in events, in metrics, and on the leader's Lease.

use std::collections::BTreeMap;

use boatswain_api::{Blocker, ObjectRef, Reason, text::error_chain};
use boatswain_runtime::{ApiError, Runtime, Severity};
use k8s_openapi::api::core::v1::ObjectReference;
use kube::ResourceExt;

use crate::{book::Book, network, plan::Action};

/// With the back-off, this is about ten seconds of failing.
const FAILURES_BEFORE_BLOCKER: u32 = 8;

pub(super) struct Reports {
    runtime: Runtime,
    /// While a term has found nothing to do, its blockers are those that an earlier leader announced.
    pub is_quiet: bool,
    network: Vec<Blocker>,
    /// Requests that are refused or keep failing, by name. The empty name stands for a whole pass.
    refusals: BTreeMap<String, Blocker>,
}

impl Reports {
    pub(super) fn new(runtime: Runtime) -> Self {
        Self { runtime, is_quiet: true, network: Vec::new(), refusals: BTreeMap::new() }
    }

    pub(super) fn network(&mut self, uid: Option<String>, blockers: Vec<Blocker>) {
        if self.network != blockers {
            self.state(&network::reference(), uid, &blockers);
            self.network = blockers;
        }
    }

    /// Other components report on Nodes, so these go under the HostSubnet's name even while there is none.
    pub(super) fn name(&self, book: &Book, name: &str, blockers: &[Blocker]) {
        self.state(
            &ObjectRef::cluster("HostSubnet", name),
            book.subnet(name).and_then(ResourceExt::uid),
            blockers,
        );
    }

    fn state(&self, object: &ObjectRef, uid: Option<String>, blockers: &[Blocker]) {
        if self.is_quiet {
            blockers
                .iter()
                .for_each(|blocker| tracing::warn!(reason = %blocker.reason, "{}", blocker.message));
            self.runtime.report_quietly(object, blockers);
        } else {
            self.runtime.report(&reference(object, uid), blockers);
        }
    }

    /// Call it before the book learns of the action. In a burst, events would double the writes, so only the
    /// log tells.
    pub(super) fn done(&self, book: &Book, name: &str, action: &Action, is_burst: bool) {
        let known = book.subnet(name);
        let range = known.map_or("", |subnet| &subnet.subnet);
        let (reason, message) = match action {
            Action::Create { draft, .. } => {
                ("SubnetAssigned", format!("{name} has the subnet {}.", draft.subnet))
            }
            Action::Hold(end) => {
                ("SubnetKept", format!("Node/{name} is gone; {range} is kept until {end:.0}."))
            }
            Action::Release => {
                ("SubnetReleased", format!("Node/{name} has not returned, so {range} is free."))
            }
            other => return tracing::debug!("done: {}", other.describe(name)),
        };
        if is_burst {
            return tracing::info!(reason, "{message}");
        }
        let object = match book.node(name) {
            Some(node) => reference(&ObjectRef::cluster("Node", name), Some(node.uid.clone())),
            None => reference(&ObjectRef::cluster("HostSubnet", name), known.and_then(ResourceExt::uid)),
        };
        self.runtime.event(object, Severity::Normal, reason, &message);
    }

    pub(super) fn failed(&mut self, name: &str, error: &ApiError, attempts: u32) {
        if error.is_refusal() || attempts >= FAILURES_BEFORE_BLOCKER {
            self.refuse(name, &error_chain(error));
        }
    }

    /// For an action that was accepted, and is needed again.
    pub(super) fn undone(&mut self, name: &str, action: &Action, attempts: u32) {
        if attempts >= FAILURES_BEFORE_BLOCKER {
            self.refuse(name, &format!("can {}, but that does not last", action.describe(name)));
        }
    }

    fn refuse(&mut self, name: &str, what: &str) {
        let object =
            if name.is_empty() { network::reference() } else { ObjectRef::cluster("HostSubnet", name) };
        let blocker = Blocker::new(
            Reason::ApiRefused,
            object,
            format!("The controller {what}"),
            "Run `boatswain install` again to restore its permissions, or mend the policy or webhook that refused it.",
        );
        self.refusals.insert(name.to_owned(), blocker);
    }

    pub(super) fn mended(&mut self, name: &str) {
        self.refusals.remove(name);
    }

    /// The Lease has room for one refusal.
    pub(super) fn publish(&self) {
        self.runtime
            .report_on_lease(&ObjectRef::cluster("HostSubnet", "*"), self.refusals.values().next().cloned());
    }
}

fn reference(object: &ObjectRef, uid: Option<String>) -> ObjectReference {
    let api_version = if object.kind == "Node" { "v1" } else { "network.openshift.io/v1" };
    ObjectReference {
        api_version: Some(api_version.to_owned()),
        kind: Some(object.kind.clone()),
        name: Some(object.name.clone()),
        uid,
        ..ObjectReference::default()
    }
}
