//! Answers a question: finds its object, collects the links, and follows them.

use boatswain_api::ObjectRef;

use crate::{
    Finding, Report, Source, Target, WhyError,
    causes::{self, Link, Scope},
    index::Index,
    kinds::{KINDS, Kind},
    ours,
    snapshot::{Access, Snapshot},
    stock,
};

/// Without these, a dump can hide most causes.
const BASIC_KINDS: [&str; 4] = ["Pod", "Node", "Event", "Deployment"];

/// What `why` is asked.
#[derive(Clone, Debug, Default)]
pub struct Question {
    /// Absent for the whole cluster.
    pub target: Option<Target>,
    /// The target's namespace. Without a target, only what is stuck in it is explained.
    pub namespace: Option<String>,
}

/// Explains an object, or the whole cluster.
pub async fn why(source: &Source, question: &Question) -> Result<Report, WhyError> {
    Ok(look(source, question).await?.1)
}

pub(crate) async fn look(source: &Source, question: &Question) -> Result<(Snapshot, Report), WhyError> {
    let mut snapshot = source.snapshot(question.target.as_ref()).await?;
    let usual = source.usual_namespace();
    let located =
        question.target.clone().map(|target| locate(&snapshot, target, question.namespace.as_deref(), usual));
    let question = Question { target: located.transpose()?, ..question.clone() };
    let mut report = answer(&snapshot, &question);
    let wanted = snapshot.logs.wanted.take();
    if !wanted.is_empty() {
        source.add_logs(&mut snapshot.logs, wanted).await?;
        if !snapshot.logs.read.is_empty() {
            report = answer(&snapshot, &question);
        }
    }
    Ok((snapshot, report?))
}

/// Gives a target its namespace: that of `-n`, or else the only one that has it, or else the usual one.
fn locate(
    snapshot: &Snapshot,
    mut target: Target,
    namespace: Option<&str>,
    usual: &str,
) -> Result<Target, WhyError> {
    let asked = target.clone();
    let Some(object) = target.object_mut() else { return Ok(target) };
    let known = Kind::named(&object.kind).filter(|kind| kind.is_read);
    // Of a kind that is not always read, only what was asked for is at hand.
    let is_stranger = |other: &ObjectRef| {
        known.is_none() && other.name == object.name && Kind::named(&other.kind).is_none_or(|it| !it.is_read)
    };
    let namespace = object.namespace.as_deref().or(namespace);
    let all = snapshot
        .objects
        .keys()
        .chain(snapshot.pods.keys())
        .filter(|other| asked.may_mean(other) || is_stranger(other));
    let found = Vec::from_iter(all.filter(|other| {
        namespace.is_none() || other.namespace.is_none() || other.namespace.as_deref() == namespace
    }));
    *object = match (found.as_slice(), found.iter().find(|other| other.namespace.as_deref() == Some(usual))) {
        ([only], _) | (_, Some(only)) => (*only).clone(),
        ([], _) => {
            let namespace =
                known.is_some_and(|kind| kind.is_namespaced).then(|| namespace.unwrap_or(usual).to_owned());
            ObjectRef { namespace, ..object.clone() }
        }
        (several, None) => {
            let homes = boatswain_nodes::some_of(several.iter().filter_map(|other| other.namespace.as_ref()));
            return Err(WhyError::Ambiguous(object.clone(), homes));
        }
    };
    Ok(target)
}

pub(crate) fn answer(snapshot: &Snapshot, question: &Question) -> Result<Report, WhyError> {
    let (target, object) = (question.target.as_ref(), question.target.as_ref().map(Target::object));
    if target.is_none() && !snapshot.is_dump && !KINDS.iter().any(|kind| snapshot.coverage.has_any(kind.name))
    {
        return Err(WhyError::NothingReadable);
    }
    let index = Index::of(snapshot, object.as_ref());
    let (everywhere, mut links) = (ours::findings(snapshot, None)?, stock::links(&index));
    let about = target.map(|target| about(snapshot, target, &links)).transpose()?;
    links.splice(0..0, ours::links(&index, about.iter().flatten().chain(&everywhere)));

    let related = about
        .iter()
        .flatten()
        .flat_map(|finding| finding.blockers.iter().map(|blocker| (&finding.subject, blocker.reason)));
    let scope = match (&object, &question.namespace) {
        (Some(object), _) => Scope::Object(object, related.collect()),
        (None, Some(namespace)) => Scope::Namespace(namespace),
        (None, None) => Scope::Cluster,
    };
    let causes = causes::find(&links, &scope);
    let findings = about.unwrap_or_else(|| {
        let is_within = |finding: &Finding| {
            question.namespace.is_none() || finding.subject.namespace == question.namespace
        };
        everywhere.into_iter().filter(is_within).collect()
    });
    Ok(Report::new(object, causes, findings).lacking(unread(snapshot, target), snapshot))
}

/// The target's finding, and those that bear on it.
fn about(snapshot: &Snapshot, target: &Target, links: &[Link]) -> Result<Vec<Finding>, WhyError> {
    let object = target.object();
    let found = match target {
        Target::Other(_) => {
            standing(snapshot, &object).map(|finding| vec![ours::balancer::add_to(finding, snapshot)])
        }
        _ => ours::findings(snapshot, Some(target)),
    };
    match found {
        Err(_) if links.iter().any(|link| link.subject == object) => {
            Ok(vec![Finding::new(&object, "Absent")])
        }
        Err(WhyError::NotFound(_) | WhyError::Forbidden(_)) if snapshot.is_dump => {
            Err(WhyError::NotInDump(object))
        }
        found => found,
    }
}

fn standing(snapshot: &Snapshot, object: &ObjectRef) -> Result<Finding, WhyError> {
    use boatswain_manifests::json::Lookup;
    let state = match (snapshot.pods.get(object), snapshot.objects.get(object)) {
        (Some(pod), _) if pod.is_ready => "Ready",
        (Some(pod), _) => pod.detail.as_ref().map_or("Succeeded", |pod| pod.text("/status/phase")),
        (None, Some(found)) => found.text("/status/phase"),
        (None, None)
            if snapshot.coverage.has_all_like(object) || !Target::Other(object.clone()).is_always_read() =>
        {
            return Err(WhyError::NotFound(object.clone()));
        }
        (None, None) => return Err(WhyError::Forbidden(object.clone())),
    };
    Ok(Finding::new(object, if state.is_empty() { "Present" } else { state }))
}

/// The kinds that may hide a cause.
fn unread(snapshot: &Snapshot, target: Option<&Target>) -> Vec<String> {
    if snapshot.is_dump {
        let has = |kind: &str| match kind {
            "Pod" => !snapshot.pods.is_empty(),
            "Node" => !snapshot.nodes.objects.is_empty(),
            "Event" => !snapshot.events.is_empty(),
            _ => snapshot.all(kind).next().is_some(),
        };
        let absent = BASIC_KINDS.into_iter().filter(|kind| !snapshot.coverage.has_any(kind) && !has(kind));
        return absent.filter_map(Kind::named).map(Kind::plural).collect();
    }
    // Whether OpenShift's kinds are served at all cannot be told without the right to list them.
    let is_built_in = |kind: &&Kind| !kind.group().contains('.') || kind.group().ends_with(".k8s.io");
    let general = KINDS
        .iter()
        .filter(|kind| kind.is_read && !["ConfigMap", "Lease"].contains(&kind.name))
        .filter(is_built_in);
    let mut unread = ours::unread(snapshot, target);
    let hidden = Vec::from_iter(
        general.filter(|kind| snapshot.coverage.get(kind.name, "", "") == Access::Unread).map(Kind::plural),
    );
    unread.retain(|kind| !hidden.contains(kind));
    [unread, hidden].concat()
}
