//! A scheduler or controller manager that has no leader.

use boatswain_api::{ObjectRef, Reason};
use k8s_openapi::api::coordination::v1::Lease;

use crate::{causes::Link, index::Index};

const COMPONENTS: [&str; 2] = ["kube-scheduler", "kube-controller-manager"];

fn named<'a>(index: &Index<'a>, component: &'a str) -> impl Iterator<Item = &'a Lease> + use<'a> {
    index
        .snapshot
        .leases
        .objects
        .iter()
        .filter(move |lease| lease.metadata.name.as_deref() == Some(component))
}

pub(super) fn leases<'a>(index: &Index<'a>, component: &'a str) -> impl Iterator<Item = ObjectRef> + use<'a> {
    named(index, component).map(ObjectRef::of)
}

pub(super) fn links(index: &Index<'_>) -> Vec<Link> {
    let vacancy = |component| {
        // An upgrade may have left an old Lease in another namespace.
        let renewal = |lease: &Lease| lease.spec.as_ref().and_then(|spec| Some(spec.renew_time.as_ref()?.0));
        let lease = named(index, component)
            .max_by_key(|lease| renewal(lease))
            .filter(|lease| !index.snapshot.is_held(lease))?;
        let message = format!("No {component} has led since {:.0}.", renewal(lease)?);
        let openshift = format!("openshift-{component}");
        let places = [("kube-system", component), (&*openshift, component), (&*openshift, &*openshift)];
        let pods = places
            .into_iter()
            .flat_map(|(namespace, prefix)| index.pods_in(namespace, prefix))
            .filter(|(_, pod)| !pod.is_over);
        let remedy = format!(
            "On a control-plane machine, see `crictl ps -a --name {component}`, and that container's log."
        );
        Some(
            Link::new(&ObjectRef::of(lease), Reason::ControlPlaneDown, message, remedy)
                .suspecting(pods.map(|(pod, _)| pod.clone())),
        )
    };
    COMPONENTS.into_iter().filter_map(vacancy).collect()
}
