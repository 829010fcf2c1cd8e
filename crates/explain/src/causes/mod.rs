//! From links to causes: follows each symptom to its root, merges the roots that are one, and puts the worst first.

mod graph;
mod link;
#[cfg(test)]
mod tests;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashSet},
};

use boatswain_api::{ObjectRef, Reason, text::one_line};

use self::graph::{Graph, Position};
pub(crate) use self::link::{Link, Suspect};
use crate::{
    kinds::CSV,
    redact::redact,
    report::{Cause, Step, printable},
};

const MAX_EVIDENCE: usize = 6;
const TEXT_LIMIT: usize = 700;
/// These say that something waits, and not why.
const VAGUE: [Reason; 6] = [
    Reason::RolloutIncomplete,
    Reason::PodNotReady,
    Reason::OperatorNotReady,
    Reason::RemovalStuck,
    Reason::NodeNotRegistered,
    Reason::ConditionFailing,
];

/// Whose causes are wanted.
pub(crate) enum Scope<'a> {
    Cluster,
    Namespace(&'a str),
    /// An object's, and then those of the objects that bear on it.
    Object(&'a ObjectRef, HashSet<(&'a ObjectRef, Reason)>),
}

impl Scope<'_> {
    fn covers(&self, link: &Link) -> bool {
        match self {
            Self::Cluster => !link.needs_victim,
            Self::Namespace(namespace) => {
                !link.needs_victim && link.subject.namespace.as_deref() == Some(namespace)
            }
            Self::Object(_, related) => {
                self.is_target(link) || related.contains(&(&link.subject, link.blocker.reason))
            }
        }
    }

    /// A cordon is no trouble to the Node itself, nor a VM without a Machine to anything.
    fn is_target(&self, link: &Link) -> bool {
        matches!(self, Self::Object(target, _) if link.subject == **target)
            && ![Reason::NodeCordoned, Reason::StrayVm].contains(&link.blocker.reason)
    }
}

/// How much it matters that an object of this kind is held back.
fn weight(kind: &str) -> usize {
    match kind {
        "Lease" | "CustomResourceDefinition" => 2000,
        "ClusterVersion" => 1000,
        "ClusterOperator"
        | "APIService"
        | "ValidatingWebhookConfiguration"
        | "MutatingWebhookConfiguration" => 200,
        "Node" | "Host" | "Machine" | "CloudAccount" | "ClusterNetwork" | "MachineConfigPool" => 50,
        "Subscription" | "CatalogSource" | "MachineSet" | "HostProfile" | CSV => 20,
        "Pod" | crate::kinds::CSR => 1,
        _ => 5,
    }
}

/// The distinct causes within `scope`, the worst first.
pub(crate) fn find(links: &[Link], scope: &Scope<'_>) -> Vec<Cause> {
    let (graph, mut roots) = Graph::of(links, |link| scope.covers(link));
    roots.sort_unstable();
    let mut alike = BTreeMap::<_, Vec<Position>>::new();
    for (position, Link { blocker, likeness, .. }) in
        roots.into_iter().filter_map(|at| Some((at, links.get(at)?)))
    {
        let likeness =
            likeness.as_ref().map_or((Some(&blocker.object), &blocker.message), |likeness| (None, likeness));
        alike.entry((blocker.reason, likeness)).or_default().push(position);
    }
    let mut causes = Vec::from_iter(alike.values().filter_map(|roots| cause(links, &graph, roots, scope)));
    causes.sort_by(|(one, a), (other, b)| (Reverse(one), &a.object).cmp(&(Reverse(other), &b.object)));
    causes.into_iter().map(|(_, cause)| cause).collect()
}

/// With its rank: whether it is the target's own, whether it is more than a wish, and what it holds back.
fn cause(
    links: &[Link],
    graph: &Graph,
    roots: &[Position],
    scope: &Scope<'_>,
) -> Option<((bool, bool, usize), Cause)> {
    let above = graph.above(roots);
    let held = || above.order.iter().filter_map(|at| Some((*at, links.get(*at)?)));
    let own = held().find(|(_, link)| scope.is_target(link));
    let (top, _) = own.or_else(|| held().max_by_key(|(_, link)| weight(&link.subject.kind)))?;
    let chain = Vec::from_iter(above.way_back(top).filter_map(|at| links.get(at)));
    let blocker = &chain.last()?.blocker;

    let affected =
        BTreeSet::from_iter(held().map(|(_, link)| (Reverse(weight(&link.subject.kind)), &link.subject)));
    let harm = affected.iter().map(|(Reverse(weight), _)| weight).sum();
    let is_fault = ![Reason::Paused, Reason::ApprovalRequired, Reason::StrayVm, Reason::UpgradeHeld]
        .contains(&blocker.reason);
    let (safe, mut seen) = (|text: &str| one_line(&redact(text), TEXT_LIMIT), HashSet::new());
    let evidence = chain.iter().rev().flat_map(|link| &link.evidence).filter(|line| seen.insert(*line));
    let step = |link: &&Link| Step {
        object: printable(&link.subject),
        reason: link.blocker.reason,
        message: safe(&link.blocker.message),
        remedy: one_line(&link.blocker.remedy, TEXT_LIMIT),
    };
    let cause = Cause {
        object: printable(&blocker.object),
        reason: blocker.reason,
        message: safe(&blocker.message),
        remedy: one_line(&blocker.remedy, TEXT_LIMIT),
        affects: affected.into_iter().map(|(_, object)| printable(object)).collect(),
        is_known: !VAGUE.contains(&blocker.reason),
        chain: chain.iter().map(step).collect(),
        evidence: evidence.take(MAX_EVIDENCE).map(|line| safe(line)).collect(),
    };
    Some(((own.is_some(), is_fault, harm), cause))
}
