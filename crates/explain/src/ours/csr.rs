//! Findings about CSRs. A pending one is judged afresh, by the approver's own judge.

use std::{collections::HashMap, sync::Arc};

use boatswain_api::{Blocker, NodeRecord, ObjectRef, Reason, names::REFUSED_ANNOTATION};
use boatswain_nodes::approver::{
    CloudIdentity, Identity, Known, MachineIdentity, Verdict, joins_disabled, judge,
};
use boatswain_runtime::Upstream;
use jiff::Timestamp;
use k8s_openapi::api::certificates::v1::{
    CertificateSigningRequest as Csr, CertificateSigningRequestCondition as Condition,
};
use kube::ResourceExt;

use super::{installation::overdue_remedy, is_recent};
use crate::{
    Finding,
    snapshot::{Access, Snapshot},
};

pub(super) struct Explainer {
    now: Timestamp,
    overdue_remedy: String,
    /// By Node name. Absent if the Hosts could not be read.
    known: Option<HashMap<String, Known>>,
    machines_unread: bool,
}

impl Explainer {
    pub(super) fn new(snapshot: &Snapshot) -> Self {
        let mut known: HashMap<String, Known> = HashMap::new();
        for identity in snapshot.hosts.objects.iter().filter_map(Identity::of_host) {
            known.entry(identity.node_name.clone()).or_default().identities.push(identity);
        }
        let standing_aside = snapshot.upstream_approver.objects.iter().find_map(Upstream::running);
        // Where boatswain is not installed, its judge stands in for OpenShift's, which goes by the same rules.
        let standing_aside = standing_aside.filter(|_| snapshot.has_boatswain());
        let joins_disabled = snapshot.approver_settings.objects.iter().find_map(joins_disabled);
        for identity in snapshot.machines.objects.iter().filter_map(MachineIdentity::of) {
            for name in &identity.node_names {
                let known = known.entry(name.clone()).or_default();
                known.machines.push(identity.clone());
                (known.standing_aside, known.joins_disabled) =
                    (standing_aside.clone(), joins_disabled.clone());
            }
        }
        for node in &snapshot.nodes.objects {
            // Only the controller has the cloud's word, so here the Node's own stands in.
            if NodeRecord::of(node).is_ok_and(|record| record.vm.is_some() && record.blockers.is_empty()) {
                let addresses = node.status.as_ref().and_then(|status| status.addresses.as_deref());
                let vm =
                    CloudIdentity::new(&node.uid().unwrap_or_default(), true, addresses.unwrap_or_default());
                known.entry(node.name_any()).or_default().vm = Some(Arc::new(vm));
            }
            known.entry(node.name_any()).and_modify(|known| known.node = Some(Arc::new(node.clone())));
        }
        Self {
            now: snapshot.now,
            overdue_remedy: overdue_remedy(snapshot, "approver"),
            known: (snapshot.hosts.access != Access::Unread || snapshot.is_dump).then_some(known),
            machines_unread: snapshot.machines.access == Access::Unread
                && snapshot.machines.objects.is_empty(),
        }
    }

    pub(super) fn finding(&self, csr: &Csr) -> Finding {
        let object = ObjectRef::of(csr);
        let stuck = |state, reason, message: String, remedy| {
            Finding::new(&object, state).blocked_by([Blocker::new(reason, object.clone(), message, remedy)])
        };
        if let Some(denial) = condition(csr, "Denied") {
            let remedy = "A denial is final. Restart the kubelet to have it ask again.";
            return stuck(
                "Denied",
                Reason::CsrDenied,
                format!("The request was denied: {}.", cause(denial)),
                remedy,
            );
        }
        if let Some(failure) = condition(csr, "Failed") {
            let message = format!("The signer refused the request: {}.", cause(failure));
            return stuck(
                "Failed",
                Reason::CsrNotIssued,
                message,
                "Remove that cause, and make a new request.",
            );
        }
        match condition(csr, "Approved") {
            None => self.pending(csr),
            Some(_) if is_issued(csr) => Finding::new(&object, "Issued"),
            Some(approval) if is_recent(approval.last_update_time.as_ref(), self.now) => {
                Finding::new(&object, "Approved").noting(["The signer has yet to issue it.".to_owned()])
            }
            Some(_) => stuck(
                "Approved",
                Reason::CsrNotIssued,
                format!("The signer {} has issued no certificate.", csr.spec.signer_name),
                "Check that the signer runs. For kubelets that is kube-controller-manager, which needs \
                 --cluster-signing-cert-file and --cluster-signing-key-file.",
            ),
        }
    }

    fn pending(&self, csr: &Csr) -> Finding {
        let finding = Finding::new(&ObjectRef::of(csr), "Pending");
        let Some(known) = &self.known else {
            return finding.noting(["It cannot be judged without the list of Hosts.".to_owned()]);
        };
        match judge(csr, |name| known.get(name).cloned().unwrap_or_default()) {
            Verdict::Decided => finding,
            Verdict::Refuse(blocker) | Verdict::NotOurs(blocker)
                if self.machines_unread && blocker.reason == Reason::CsrUnknownNode =>
            {
                let note = "A Machine may vouch for it, but the Machines could not be listed.";
                finding.blocked_by([blocker]).noting([note.to_owned()])
            }
            Verdict::Refuse(blocker) | Verdict::NotOurs(blocker) => finding.blocked_by([blocker]),
            Verdict::Approve(owner)
                if owner.kind == "Node"
                    && let Some(why) = mismatch(csr) =>
            {
                let remedy = "The cloud decides a Node's names. Have the kubelet use them, or check the request and run \
                              `kubectl certificate approve`.";
                finding.blocked_by([Blocker::new(Reason::CsrNameMismatch, owner, why, remedy)])
            }
            Verdict::Approve(owner) if is_recent(csr.metadata.creation_timestamp.as_ref(), self.now) => {
                finding.noting([format!("It is sound for {owner}, and its approval is due.")])
            }
            Verdict::Approve(owner) => finding.blocked_by([Blocker::new(
                Reason::CsrNotApproved,
                ObjectRef::of(csr),
                format!("The request is sound for {owner}, but has not been approved."),
                &self.overdue_remedy,
            )]),
        }
    }
}

/// Whether a certificate may still come of this request.
pub(crate) fn is_open(csr: &Csr) -> bool {
    !is_issued(csr) && condition(csr, "Denied").or(condition(csr, "Failed")).is_none()
}

/// The approver's own words, if it found names that are not the node's.
fn mismatch(csr: &Csr) -> Option<&str> {
    csr.annotations().get(REFUSED_ANNOTATION)?.strip_prefix(&format!("{}: ", Reason::CsrNameMismatch))
}

fn is_issued(csr: &Csr) -> bool {
    csr.status.as_ref().is_some_and(|status| status.certificate.is_some())
}

fn condition<'a>(csr: &'a Csr, kind: &str) -> Option<&'a Condition> {
    csr.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == kind)
}

fn cause(condition: &Condition) -> &str {
    let cause = condition.message.as_deref().or(condition.reason.as_deref());
    cause.unwrap_or("no cause was given").trim_end_matches('.')
}
