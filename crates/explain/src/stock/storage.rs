//! Why a claim has no volume.

use boatswain_api::{ObjectRef, Reason};
use boatswain_manifests::json::Lookup;
use serde_json::Value;

use super::{is_deleted, kubectl, lacking, look_at, sentence};
use crate::{causes::Link, index::Index};

pub(super) fn links(index: &Index<'_>) -> Vec<Link> {
    let claims = index.all("PersistentVolumeClaim").filter(|(_, claim)| !is_deleted(claim));
    claims.filter_map(|(name, claim)| unbound(index, name, claim)).collect()
}

fn unbound(index: &Index<'_>, name: &ObjectRef, claim: &Value) -> Option<Link> {
    let link =
        |message: String, remedy: String| Link::new(name, Reason::ClaimUnbound, sentence(message), remedy);
    match claim.text("/status/phase") {
        "Pending" => {}
        "Lost" => {
            let remedy =
                format!("Restore that volume, or give up its data with `{}`.", kubectl("delete", name));
            return Some(link(
                format!("Its PersistentVolume {} is gone", claim.text("/spec/volumeName")),
                remedy,
            ));
        }
        _ => return None,
    }
    let is_new = index.is_recent(claim.text("/metadata/creationTimestamp"));
    let class = ObjectRef::cluster("StorageClass", claim.text("/spec/storageClassName"));
    if class.name.is_empty() {
        let remedy =
            "Add a volume, or make the claim anew with a class that `kubectl get storageclass` lists."
                .to_owned();
        return Some(
            link("No PersistentVolume fits it, and it has no StorageClass".to_owned(), remedy)
                .under_way_if(is_new),
        );
    }
    let events = index.events(name, claim.text("/metadata/uid"));
    let warning = events.iter().find(|event| event.is_warning());
    // Volumes that were made beforehand may bear a class's name without there being one.
    if index.lacks(&class) && (warning.is_some() || !is_new) {
        return Some(lacking(name, class));
    }
    if let Some(warning) = warning {
        return Some(
            link(
                format!("It has no volume: {}", warning.message),
                format!("Remove that cause. {}", look_at(name)),
            )
            .like(class),
        );
    }
    let settings = index.snapshot.objects.get(&class)?;
    let awaits_pod = settings.text("/volumeBindingMode") == "WaitForFirstConsumer"
        && claim.annotation("volume.kubernetes.io/selected-node").is_none();
    let message = format!("The provisioner {} has made no volume for it", settings.text("/provisioner"));
    let silent = link(
        message,
        "Check that it is installed, and that its pods run: `kubectl get csidrivers`.".to_owned(),
    );
    (!awaits_pod).then(|| silent.like(class).under_way_if(is_new))
}
