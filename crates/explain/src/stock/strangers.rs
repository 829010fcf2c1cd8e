//! What can be said without a rule: of a kind that is not known, and of a log that is nobody's.

use boatswain_api::{ObjectRef, Reason};
use boatswain_manifests::json::Lookup;

use super::{condition, look_at, sentence, told};
use crate::{
    causes::Link,
    index::{Index, owner_of},
    kinds::Kind,
};

const ADVERSE: [(&str, &str); 6] = [
    ("Ready", "False"),
    ("Available", "False"),
    ("Degraded", "True"),
    ("Failed", "True"),
    ("Stalled", "True"),
    ("ScalingActive", "False"),
];

pub(super) fn links(index: &Index<'_>) -> Vec<Link> {
    target(index).into_iter().chain(panics(index)).collect()
}

fn target(index: &Index<'_>) -> Option<Link> {
    let name = index.target.filter(|target| Kind::named(&target.kind).is_none_or(|kind| !kind.is_read))?;
    let object = index.snapshot.objects.get(name)?;
    let owned = index.snapshot.objects.iter().filter(|(other, it)| {
        owner_of(other, it).is_some_and(|it| it.kind == name.kind && it.name == name.name)
    });
    let owned = owned
        .map(|(other, _)| other)
        .filter(|other| name.namespace.is_none() || other.namespace == name.namespace);
    let pods = index.unready.get(name).into_iter().flatten().map(|(pod, _)| *pod);
    let adverse = ADVERSE.into_iter().find_map(|(kind, status)| condition(object, kind, status));
    let message = adverse.map_or("It owns something that is stuck.".to_owned(), |it| {
        sentence(format!("{} is {}: {}", it.text("/type"), it.text("/status"), told(it)))
    });
    let link = Link::new(name, Reason::ConditionFailing, message, look_at(name))
        .with_evidence(index.warnings(name, object));
    Some(link.suspecting(owned.chain(pods).cloned()).under_way_if(adverse.is_none()))
}

/// A file that is named after a pod in the dump is that pod's evidence.
fn panics(index: &Index<'_>) -> Vec<Link> {
    let is_claimed = |file: &str| {
        index.snapshot.pods.iter().any(|(name, pod)| pod.detail.is_some() && file.contains(&name.name))
    };
    let link = |(file, log): &(String, crate::logs::Digest)| {
        let panic = log.panic().filter(|_| !is_claimed(file))?;
        let remedy = "Report it to the program's makers, and run another version meanwhile.";
        Some(
            Link::new(&ObjectRef::cluster("Log", file), Reason::Panicked, sentence(panic), remedy)
                .with_evidence(log.errors()),
        )
    };
    index.snapshot.logs.loose.iter().filter_map(link).collect()
}
