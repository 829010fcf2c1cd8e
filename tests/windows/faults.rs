//! The controller is killed after its writes and in the middle of its commands, and meets a failing API
//! server. Each time, the end state must equal the undisturbed one.

use std::collections::BTreeSet;

use boatswain_api::Flavour;
use boatswain_testkit::eventually;
use rand::{SeedableRng, rngs::StdRng, seq::SliceRandom};

use super::rig::{FIRST_VERSION, NEXT_VERSION, PREPARED, Rig};
use crate::{
    controller::Controller,
    disturbance::{assert_disturbed, disturb},
    hosts::{differences, upgraded},
    kills::{seed, tries_every_point},
    world::holds,
};

const STAGES: [Stage; 3] = [Stage::Join, Stage::Upgrade, Stage::Removal];

#[derive(Clone, Copy, Debug)]
enum Stage {
    Join,
    Upgrade,
    Removal,
}

/// What the kill points count.
#[derive(Clone, Copy, Debug)]
enum Clock {
    ApiWrites,
    HostChanges,
}

async fn play(rig: &Rig, stage: Stage) {
    match stage {
        Stage::Join => drop(rig.join().await),
        Stage::Upgrade => {
            let before = rig.world.status(&rig.name()).await;
            rig.use_version(NEXT_VERSION).await;
            upgraded(&rig.world, &rig.name(), &before).await;
        }
        Stage::Removal => {
            rig.delete_list().await;
            rig.world.gone(&rig.name()).await;
            rig.use_version(FIRST_VERSION).await;
        }
    }
}

async fn end_state(rig: &Rig) -> Vec<String> {
    let mut state = rig.leftovers().await;
    // Certificates are named for their time, and a kill may leave what the next write sweeps away.
    state.retain(|entry| !entry.ends_with(".pem") && !entry.contains(r"\trash") && !entry.contains(r"\undo"));
    for name in
        ["containerd", "kubelet", "hybrid-overlay-node", "kube-proxy", "windows_exporter", "csi-proxy"]
    {
        let service = rig.host.service(name).await;
        state.push(format!(
            "{:?}",
            service.map(|service| (service.state, service.start_mode, service.command_line))
        ));
    }
    state.extend(rig.host.violations().await);
    let columns = "custom-columns=A:.kind,B:.metadata.name,C:.metadata.finalizers,D:.spec.unschedulable,\
                   E:.status.revision,F:.status.bootstrapToken,G:.status.upgrade,H:.status.halted,I:.metadata.labels";
    state.push(rig.world.kubectl(&["get", "hosts,hostprofiles,nodes", "-o", columns]).await.ok());
    state.push(format!("claims: {}", rig.world.budget_claims().await));
    state
}

async fn read(rig: &Rig, clock: Clock) -> usize {
    match clock {
        Clock::ApiWrites => rig.world.proxy.writes().len(),
        Clock::HostChanges => rig.host.journal().await.len(),
    }
}

/// For each stage, its end state and how far the clock went.
async fn undisturbed(rig: &Rig, clock: Clock) -> Vec<(Vec<String>, usize)> {
    let mut baselines = Vec::new();
    for stage in STAGES {
        let before = read(rig, clock).await;
        play(rig, stage).await;
        let state = eventually("the Node's last label to go", async || {
            let state = end_state(rig).await;
            holds(state.iter().all(|entry| !entry.contains("upgrading")), &state).map(|()| state)
        });
        baselines.push((state.await, read(rig, clock).await - before));
    }
    baselines
}

async fn ends_as(rig: &Rig, what: &str, state: &[String]) {
    eventually(&format!("the undisturbed end state of {what}"), async || {
        let differences = differences(state, &end_state(rig).await);
        holds(differences.is_empty(), differences)
    })
    .await;
}

async fn kill_at_each(clock: Clock, sample: usize) {
    let Some(rig) = Rig::start(Flavour::OpenShift, PREPARED).await else { return };
    let mut controller: Option<Controller> = Some(rig.world.controller(&[]));
    let baselines = undisturbed(&rig, clock).await;
    let mut points: Vec<Vec<usize>> = baselines.iter().map(|(_, count)| (1..=*count).collect()).collect();
    points.iter_mut().for_each(|points| points.shuffle(&mut StdRng::seed_from_u64(seed())));
    let everything = tries_every_point();
    let rounds = if everything { points.iter().map(Vec::len).max().unwrap() } else { sample };

    for round in 0..rounds {
        for ((stage, (state, _)), points) in STAGES.into_iter().zip(&baselines).zip(&points) {
            let (point, before) = (points[round % points.len()], read(&rig, clock).await);
            let held = matches!(clock, Clock::ApiWrites).then(|| rig.world.proxy.hold_after_write(point));
            let reached = async {
                match held {
                    Some(held) => drop(held.await),
                    None => {
                        let has_come = async || holds(read(&rig, clock).await >= before + point, point);
                        eventually("the kill point", has_come).await;
                    }
                }
            };
            let mut played = std::pin::pin!(play(&rig, stage));
            let finished = tokio::select! {
                biased;
                () = reached => false,
                () = &mut played => true,
            };
            let what = format!("{stage:?}, killed at {point} of {} {clock:?}", points.len());
            eprintln!("{what}");
            drop(controller.take());
            rig.world.proxy.release();
            controller = Some(rig.world.controller(&[]));
            if !finished {
                played.await;
            }
            ends_as(&rig, &what, state).await;
        }
    }
}

/// Kills the controller whenever the host has changed in a new way, until `done`.
async fn kill_at_every_turn(rig: &Rig, done: impl Future) -> Controller {
    let mut done = std::pin::pin!(done);
    let kinds = async || rig.host.journal().await.into_iter().collect::<BTreeSet<_>>().len();
    loop {
        let (seen, controller) = (kinds().await, rig.world.controller(&[]));
        tokio::select! {
            _ = &mut done => return controller,
            () = eventually("a change", async || holds(kinds().await > seen, seen)) => {}
        }
    }
}

mod extended {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn a_join_with_a_reboot_on_kubernetes_survives_a_kill_at_every_turn() {
        let Some(rig) = Rig::start(Flavour::Kubernetes, Default::default()).await else { return };
        let _controller = kill_at_every_turn(&rig, rig.join()).await;
        assert_eq!(rig.host.journal().await.iter().filter(|line| *line == "reboot").count(), 1);
        rig.leave(&rig.name()).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn an_adoption_survives_a_kill_at_every_turn() {
        let Some(rig) = crate::windows::adoption::upstreams_node().await else { return };
        let theirs = rig.world.node(rig.host.node_name()).await.unwrap().metadata.uid;
        rig.list_host().await;
        let _controller = kill_at_every_turn(&rig, rig.world.event(&rig.name(), "Upgraded")).await;
        assert_eq!(rig.world.settled(&rig.name()).await.node_uid, theirs);
        rig.leave(&rig.name()).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn each_stage_survives_a_kill_after_a_write() {
        kill_at_each(Clock::ApiWrites, 2).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn each_stage_survives_a_kill_in_the_middle_of_a_command() {
        kill_at_each(Clock::HostChanges, 2).await;
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn each_stage_survives_lagging_watches_cut_watches_and_errors() {
        let Some(rig) = Rig::start(Flavour::OpenShift, PREPARED).await else { return };
        let _controller = rig.world.controller(&[]);
        let baselines = undisturbed(&rig, Clock::ApiWrites).await;
        disturb(&rig.world, 700, 0.15);
        for (stage, (state, _)) in STAGES.into_iter().zip(&baselines) {
            play(&rig, stage).await;
            ends_as(&rig, &format!("{stage:?}"), state).await;
        }
        assert_disturbed(&rig.world);
    }
}
