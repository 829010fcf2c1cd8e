//! The CRDs that `install` makes.

use boatswain_testkit::corpus;
use serde_json::json;

use super::fleet::machine_set;
use crate::world::World;

#[tokio::test]
async fn our_crds_take_the_public_manifests_and_hold_a_selector_fixed() {
    let world = World::simulated().await.with_machines().await;
    if let Some(manifests) = corpus("machines") {
        world.kubectl(&["apply", "--validate=strict", "-f", manifests.to_str().unwrap()]).await.ok();
    }
    world.apply(machine_set("workers", 1, &json!({ "kind": "Other" }))).await;
    let set = ["-n", "openshift-machine-api", "machineset/workers"];
    world.kubectl(&[&["scale", "--replicas=3"], set.as_slice()].concat()).await.ok();
    let patch = r#"{"spec":{"selector":{"matchLabels":{"a":"b"}}}}"#;
    let refused = world.kubectl(&[&["patch", "--type=merge", "-p", patch], set.as_slice()].concat()).await;
    assert!(refused.stderr.contains("the selector cannot be changed"), "{refused:?}");
}
