//! The controller is killed after each of its writes in turn, and meets a slow and failing API server.
//! Each time, the end state must equal the undisturbed one.

use boatswain_sandbox::SandboxHost;
use boatswain_testkit::eventually;
use serde_json::json;

use super::{
    steps::{differences, inventory},
    upgrades::upgraded,
};
use crate::{
    disturbance::{assert_disturbed, disturb},
    kills::{Victim, points},
    world::{World, holds},
};

/// A status that says what is awaited is not written when that has happened already.
const WRITES_THAT_VARY: usize = 3;

#[derive(Clone, Copy, Debug)]
enum Stage {
    Join,
    Upgrade,
    Removal,
}

async fn play(world: &World, host: &SandboxHost, stage: Stage) {
    let name = host.name();
    match stage {
        Stage::Join => {
            world.add(host, &["--no-wait"]).await.ok();
            world.settled(name).await;
            world.run_pod("web", name).await;
        }
        Stage::Upgrade => {
            let before = world.status(name).await;
            world.patch("hostprofile/default", json!({"spec": {"kubelet": {"maxPods": 7}}})).await;
            upgraded(world, name, &before).await;
        }
        Stage::Removal => {
            world.boatswain(&["host", "remove", name, "--no-wait"]).await.ok();
            world.gone(name).await;
            world.patch("hostprofile/default", json!({"spec": {"kubelet": {"maxPods": null}}})).await;
        }
    }
}

/// All that should be the same after a stage, however it went.
async fn end_state(world: &World, host: &SandboxHost, stage: Stage) -> Vec<String> {
    let mut state = match stage {
        Stage::Removal => inventory(host).await,
        Stage::Join | Stage::Upgrade => {
            let script =
                "cd /var/lib/boatswain; ls . /etc/kubernetes; cat revision; sort files | xargs sha256sum";
            host.run(script).await.unwrap().lines().map(str::to_owned).collect()
        }
    };
    let columns = "custom-columns=A:.kind,B:.metadata.name,C:.metadata.finalizers,D:.spec.unschedulable,\
                   E:.status.revision,F:.status.bootstrapToken,G:.status.upgrade,H:.status.halted";
    state.push(world.kubectl(&["get", "hosts,hostprofiles,nodes,pods", "-o", columns]).await.ok());
    state.push(format!("tokens: {}", world.bootstrap_tokens().await));
    state.push(format!("claims: {}", world.budget_claims().await));
    state
}

struct Baseline {
    stage: Stage,
    writes: usize,
    state: Vec<String>,
}

async fn undisturbed(world: &World, host: &SandboxHost, stages: &[Stage]) -> Vec<Baseline> {
    let mut baselines = Vec::new();
    for &stage in stages {
        let before = world.proxy.writes().len();
        play(world, host, stage).await;
        let writes = world.proxy.writes().len() - before;
        baselines.push(Baseline { stage, writes, state: end_state(world, host, stage).await });
    }
    baselines
}

async fn kill_after_each_write(stages: &[Stage]) {
    let Some(world) = World::real().await else { return };
    let host = world.boot().await;
    let mut victim = Victim::start(&world, |world| world.controller(&[]));
    let baselines = undisturbed(&world, &host, stages).await;
    let points: Vec<Vec<usize>> = baselines.iter().map(|baseline| points(baseline.writes)).collect();

    for round in 0..points.iter().map(Vec::len).max().unwrap() {
        for (Baseline { stage, state, writes }, points) in baselines.iter().zip(&points) {
            let point = points[round % points.len()];
            let killed = victim.kill_during(point, play(&world, &host, *stage)).await;
            // The last write ends the stage, and a stage may also take a write less than its baseline did.
            assert!(killed || point + WRITES_THAT_VARY > *writes, "{stage:?}: write {point} never came");
            assert_eq!(
                differences(state, &end_state(&world, &host, *stage).await),
                [""; 0],
                "{stage:?}, write {point}"
            );
        }
    }
}

async fn weather_a_bad_api_server(stages: &[Stage]) {
    let Some(world) = World::real().await else { return };
    let host = world.boot().await;
    let _controller = world.controller(&[]);
    let baselines = undisturbed(&world, &host, stages).await;

    disturb(&world, 700, 0.15);
    for Baseline { stage, state, .. } in &baselines {
        play(&world, &host, *stage).await;
        eventually("the undisturbed end state", async || {
            let differences = differences(state, &end_state(&world, &host, *stage).await);
            holds(differences.is_empty(), differences)
        })
        .await;
    }
    assert_disturbed(&world);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_join_and_a_removal_survive_a_kill_after_a_write() {
    kill_after_each_write(&[Stage::Join, Stage::Removal]).await;
}

mod extended {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn an_upgrade_survives_a_kill_after_a_write() {
        kill_after_each_write(&[Stage::Join, Stage::Upgrade, Stage::Removal]).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_join_an_upgrade_and_a_removal_survive_lagging_watches_cut_watches_and_errors() {
        weather_a_bad_api_server(&[Stage::Join, Stage::Upgrade, Stage::Removal]).await;
    }
}
