//! Why a deleted object stays.

use std::collections::HashMap;

use boatswain_api::{ObjectRef, Reason};
use boatswain_manifests::json::Lookup;
use serde_json::Value;

use super::{is_deleted, kubectl, look_at, sentence, told};
use crate::{
    causes::Link,
    index::{Index, beside},
};

/// Their controllers take their time, and say for what.
const SPOKEN_FOR: [&str; 3] = ["Machine", "Namespace", crate::kinds::CSV];

pub(super) fn links(index: &Index<'_>) -> Vec<Link> {
    let deleted = Vec::from_iter(index.snapshot.objects.iter().filter(|(_, object)| is_deleted(object)));
    let pods = index.snapshot.pods.iter().filter(|(_, pod)| pod.detail.as_ref().is_some_and(is_deleted));
    let mut leaving = HashMap::<String, Vec<ObjectRef>>::new();
    for name in deleted.iter().map(|(name, _)| *name).chain(pods.map(|(name, _)| name)) {
        leaving.entry(name.namespace.clone().unwrap_or_default()).or_default().push(name.clone());
    }
    let placed = index.snapshot.pods.iter().filter(|(_, pod)| !pod.node.is_empty());
    let claims = placed.flat_map(|(name, pod)| {
        pod.claims.iter().map(move |claim| (beside(name, "PersistentVolumeClaim", claim), name))
    });
    let users: HashMap<_, _> = claims.collect();
    let mut one = |(name, object): (&ObjectRef, &Value)| match name.kind.as_str() {
        "Namespace" => {
            Some(namespace(index, name, object).suspecting(leaving.remove(&name.name).into_iter().flatten()))
        }
        "PersistentVolumeClaim" if let Some(pod) = users.get(name) => Some(in_use(index, name, object, pod)),
        kind => held(index, name, object).filter(|_| !SPOKEN_FOR.contains(&kind)),
    };
    deleted.into_iter().filter_map(|(name, object)| one((name, object))).collect()
}

/// The link for an object that its finalizers have held for a while.
pub(super) fn held(index: &Index<'_>, name: &ObjectRef, object: &Value) -> Option<Link> {
    let finalizers =
        Vec::from_iter(object.items("/metadata/finalizers").iter().filter_map(Value::as_str)).join(", ");
    if !is_deleted(object)
        || finalizers.is_empty()
        || index.is_recent(object.text("/metadata/deletionTimestamp"))
    {
        return None;
    }
    let remedy = format!(
        r#"Mend the controller that set it. To give up its clean-up: `{} --type=merge -p '{{"metadata":{{"finalizers":null}}}}'`."#,
        kubectl("patch", name)
    );
    let link = Link::new(
        name,
        Reason::ObjectTerminating,
        format!("It is deleted, and held by the finalizer {finalizers}."),
        remedy,
    );
    let pods = index.unready.get(name).into_iter().flatten().map(|(pod, _)| (*pod).clone());
    Some(link.like(finalizers).suspecting(pods).with_evidence(index.warnings(name, object)))
}

fn in_use(index: &Index<'_>, name: &ObjectRef, claim: &Value, pod: &ObjectRef) -> Link {
    let remedy = format!("Stop that pod: `{}`.", kubectl("delete", pod));
    let link = Link::new(
        name,
        Reason::ObjectTerminating,
        format!("It is deleted, and {pod} still uses it."),
        remedy,
    );
    link.suspecting([pod.clone()]).under_way_if(index.is_recent(claim.text("/metadata/deletionTimestamp")))
}

fn namespace(index: &Index<'_>, name: &ObjectRef, namespace: &Value) -> Link {
    let adverse = Vec::from_iter(
        namespace.items("/status/conditions").iter().filter(|it| it.text("/status") == "True"),
    );
    let lacks_api = adverse.iter().any(|it| it.text("/type") == "NamespaceDeletionDiscoveryFailure");
    let causes = Vec::from_iter(adverse.iter().map(|it| sentence(told(it)))).join(" ");
    let remedy = format!("Remove what is left in it, or those objects' finalizers. {}", look_at(name));
    Link::new(name, Reason::ObjectTerminating, format!("It is deleted, and has not gone. {causes}"), remedy)
        .suspecting(index.all("APIService").filter(|_| lacks_api).map(|(api, _)| api.clone()))
        .under_way_if(
            index
                .is_within(namespace.text("/metadata/deletionTimestamp"), jiff::SignedDuration::from_mins(1)),
        )
}
