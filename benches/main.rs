//! `make bench`: each figure beside a floor that is taken in the same run. `PARTS` may name some of
//! `idle`, `approval`, `linux`, `windows`, `machines`, `growth`, `aws`, `nodes`, `releases`, `operators`, `explain` and `balancer`.
#![allow(clippy::expect_used, clippy::indexing_slicing, clippy::panic, clippy::unwrap_used)]
#![expect(unreachable_pub, reason = "a program exports nothing")]

#[expect(dead_code, reason = "the scenarios use the rest")]
#[path = "../tests/accounts/rig.rs"]
mod accounts;
mod approval;
#[expect(dead_code, reason = "the scenarios use the rest")]
#[path = "../tests/approver/rig.rs"]
mod approver_rig;
mod aws;
mod balancer;
#[expect(dead_code, reason = "the scenarios use the rest")]
#[path = "../tests/balancer/rig.rs"]
mod balancer_rig;
#[expect(dead_code, reason = "the scenarios use the rest")]
#[path = "../tests/controller.rs"]
mod controller;
mod explain;
#[expect(dead_code, reason = "the scenarios use the rest")]
#[path = "../tests/machines/fleet.rs"]
mod fleet;
mod idle;
mod join;
mod machines;
mod nodes;
#[path = "../tests/objects.rs"]
mod objects;
#[path = "../tests/openshift.rs"]
mod openshift;
#[expect(dead_code, unused_imports, reason = "the scenarios use the rest")]
#[path = "../tests/operators/rig.rs"]
mod operator_rig;
mod operators;
#[expect(dead_code, reason = "the scenarios use the rest")]
#[path = "../tests/releases/rig.rs"]
mod release_rig;
mod releases;
#[expect(dead_code, reason = "the scenarios use the rest")]
#[path = "../tests/windows/rig.rs"]
mod rig;
#[expect(dead_code, reason = "the scenarios use the rest")]
#[path = "../tests/hosts/steps.rs"]
mod steps;
mod windows;
#[expect(dead_code, reason = "the scenarios use the rest")]
#[path = "../tests/world.rs"]
mod world;

use std::time::Duration;

#[tokio::main]
async fn main() {
    println!("{:<58}{:>12}{:>12}{:>8}", "", "boatswain", "floor", "ratio");
    let parts: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let chosen = |part: &str| parts.is_empty() || parts.iter().any(|word| word == part);
    if chosen("idle") {
        idle::measure().await;
    }
    if chosen("approval") {
        approval::measure().await;
    }
    if chosen("linux") {
        join::measure().await;
    }
    if chosen("windows") {
        windows::measure().await;
    }
    if chosen("machines") {
        machines::measure().await;
    }
    if chosen("growth") {
        machines::measure_growth().await;
    }
    if chosen("aws") {
        aws::measure().await;
    }
    if chosen("nodes") {
        nodes::measure().await;
    }
    if chosen("releases") {
        releases::measure().await;
    }
    if chosen("operators") {
        operators::measure().await;
    }
    if chosen("balancer") {
        balancer::measure().await;
    }
    if chosen("explain") {
        explain::measure();
    }
    println!(
        "\nTargets: approval within 3 times its floor; at most 8 SSH commands a join; 25 MiB when idle; a program of 40 MiB.\n\
         On Windows also at most 5 SSH commands a removal, and under 2 s in waits of our own.\n\
         Machines: a scale-up within 1.5 times its floor, at 4 writes each; a burst of CSRs within 2 times;\n\
         42 MiB at 1,000; no more for each of 5,000 than of 500; 1.1 EC2 calls a launch.\n\
         Nodes: a poll costs its pages, and no writes.\n\
         Releases: within 2 times the floor, at 6,000 too; restored within 1 s; no requests once settled.\n\
         Operators: within 2 times the floor, plus the wait for CRDs; a peak under 60 MiB; no more among 1,000 namespaces.\n\
         Explanations: a million events under 5 s; a dump of 5,000 Nodes under 3 s; ten times the input, ten times the time.\n\
         Balancer: within 2 times the floor; a fail-over under 1 s, and none that is false; a speaker under 15 MiB."
    );
}

fn median(mut samples: Vec<Duration>) -> Duration {
    samples.sort();
    samples[samples.len() / 2]
}

fn print_times(what: &str, ours: Vec<Duration>, floor: Vec<Duration>) {
    let (ours, floor) = (median(ours), median(floor));
    println!("{what:<58}{ours:>12.2?}{floor:>12.2?}{:>8.2}", ours.div_duration_f64(floor));
}

fn print_figure(what: &str, figure: impl std::fmt::Display) {
    println!("{what:<58}{:>12}", figure.to_string());
}

fn print_memory(what: &str, controller: &controller::Controller) {
    print_figure(what, format!("{:.1} MiB", resident_mib(controller)));
}

fn resident_mib(controller: &controller::Controller) -> f64 {
    controller.status_mib("VmRSS:")
}
