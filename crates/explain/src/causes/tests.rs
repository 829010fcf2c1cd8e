//! The laws of causes, on made-up links.

use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

fn object(text: &str) -> ObjectRef {
    let (kind, name) = text.split_once('/').unwrap();
    ObjectRef::cluster(kind, name)
}

fn link(subject: &str, suspects: &[&str]) -> Link {
    Link::new(&object(subject), Reason::ApplyFailed, "m", "r")
        .suspecting(suspects.iter().map(|it| object(it)))
}

fn chains(links: &[Link]) -> Vec<String> {
    let chain = |cause: Cause| Vec::from_iter(cause.chain.into_iter().map(|step| step.object.name)).join(">");
    find(links, &Scope::Cluster).into_iter().map(chain).collect()
}

#[test]
fn what_holds_most_back_comes_first_with_the_chain_from_its_gravest_symptom() {
    let links = [
        link("Pod/lone", &[]),
        link("Node/n", &[]),
        link("Pod/p", &["Node/n"]),
        link("ClusterVersion/v", &["Pod/p"]),
    ];
    assert_eq!(chains(&links), ["v>p>n", "lone"]);
}

#[test]
fn work_under_way_needs_a_cause_and_a_harmless_state_a_victim() {
    let (busy, harmless) =
        (link("Deployment/d", &["Pod/p"]).under_way_if(true), link("Secret/s", &[]).harmless_if(true));
    assert!(chains(&[busy.clone(), harmless.clone()]).is_empty());
    assert_eq!(chains(&[busy, harmless, link("Pod/p", &["Secret/s"])]), ["d>p>s"]);
}

#[test]
fn a_bystander_explains_nothing() {
    let paused = Link::new(&object("Node/n"), Reason::Paused, "m", "r");
    assert_eq!(chains(&[link("Pod/p", &["Node/n"]), paused]), ["p", "n"]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_trouble_is_under_a_cause_whatever_circles_there_are(
        shapes in prop::collection::vec((prop::collection::vec(0..12usize, 0..3), any::<bool>(), any::<bool>()), 0..12),
    ) {
        let name = |number: usize| object(&format!("Pod/{number}"));
        let links = Vec::from_iter(shapes.into_iter().enumerate().map(|(number, (suspects, is_busy, is_harmless))| {
            let link = Link::new(&name(number), Reason::ApplyFailed, "m", "r");
            link.suspecting(suspects.into_iter().map(name)).under_way_if(is_busy).harmless_if(is_harmless)
        }));
        let causes = find(&links, &Scope::Cluster);
        for link in links.iter().filter(|link| !link.needs_cause && !link.needs_victim) {
            prop_assert!(causes.iter().any(|cause| cause.affects.contains(&link.subject)));
        }
        for cause in &causes {
            prop_assert!(links.iter().any(|link| link.subject == cause.object && !link.needs_cause));
            prop_assert_eq!(&cause.chain.last().unwrap().object, &cause.object);
        }
        prop_assert_eq!(causes, find(&links, &Scope::Cluster));
    }
}
