//! The first thing that a newcomer runs.

use boatswain_sandbox::can_run_hosts;
use boatswain_testkit::require_tool;

use crate::world::{PROGRAM, take_turn};

#[tokio::test(flavor = "multi_thread")]
async fn the_demo_runs_to_its_end_from_an_empty_folder() {
    let _turn = take_turn(false).await;
    let mut demo = tokio::process::Command::new(PROGRAM);
    let output = demo.args(["sandbox", "demo"]).current_dir("/").kill_on_drop(true).output().await.unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{text}{}", String::from_utf8_lossy(&output.stderr));
    let expected =
        if can_run_hosts().is_ok() { "Hello from hello-" } else { "two simulated kubelets join instead" };
    assert!(text.contains(expected) && text.contains("the sandbox is gone"), "{text}");
    let (healed, released) =
        text.split_once("and replaces it").unwrap().1.split_once("two releases").unwrap();
    let (upgraded, downgraded) = released.split_once("Downgrading").unwrap();
    assert!(
        upgraded.contains("metrics,greeter   1") && downgraded.contains("Cluster version is 1.0.0"),
        "{released}"
    );
    let is_served = downgraded
        .lines()
        .any(|line| line.starts_with("hello   Hello from an operator") && line.ends_with("1.0.0"));
    let can_serve = can_run_hosts().is_ok() && require_tool("docker-registry").is_some();
    assert!(downgraded.contains("Grants ServiceAccount/greeter") && is_served == can_serve, "{downgraded}");
    let answers = Vec::from_iter(
        text.lines().filter_map(|line| line.split_once("is answered from ")?.1.split(['.', ',']).next()),
    );
    assert!(
        text.contains("10.77.0.224   80:")
            && (!can_serve || matches!(answers[..], [before, after] if before != after)),
        "{downgraded}"
    );
    let rows = |word| healed.lines().filter(|line| line.split_whitespace().nth(1) == Some(word)).count();
    assert_eq!(["Running", "Ready", "running", "terminated"].map(rows), [2, 3, 2, 1], "{healed}");
}
