//! `kubectl boatswain`, `oc boatswain`, and completions, with the real clients and a real shell.

use std::process::Command;

use boatswain_testkit::require_tool;

use super::rig::{fixture, offline};
use crate::world::{Ran, World};

#[test]
fn bash_completes_commands_and_flags() {
    let Some(bash) = require_tool("bash") else { return };
    let script = offline(&["completion", "bash"], "").ok()
        + r#"COMP_WORDS=(boatswain why --fr); COMP_CWORD=2; _boatswain boatswain --fr why; echo "${COMPREPLY[@]}""#;
    let folder = tempfile::tempdir().unwrap();
    let script = super::rig::write(folder.path(), "complete.sh", script);
    assert_eq!(Ran::of(Command::new(bash).arg(script).output().unwrap()).ok(), "--from\n");
}

mod extended {
    use super::*;

    #[tokio::test]
    async fn kubectl_and_oc_run_it_and_complete_it() {
        let (world, Some(oc)) = (World::simulated().await, require_tool("oc")) else { return };
        let folder = tempfile::tempdir().unwrap();
        let place = folder.path().to_str().unwrap();
        offline(&["plugin", "install", "--dir", place], "").ok();
        let run = |client: &std::path::Path, arguments: &[&str]| {
            let mut command = Command::new(client);
            Ran::of(
                command
                    .args(arguments)
                    .env("PATH", place)
                    .env("KUBECONFIG", world.sandbox.kubeconfig())
                    .output()
                    .unwrap(),
            )
        };
        for (client, name) in [(world.sandbox.kubectl(), "kubectl"), (&oc, "oc")] {
            assert!(run(client, &["boatswain", "status"]).stdout.contains("ControllerNotRunning"));
            assert_eq!(run(client, &["boatswain", "why", "--from", &fixture("orphan.yaml")]).code, 1);
            assert!(
                run(client, &["boatswain", "why", "--help"])
                    .ok()
                    .contains(&format!("Usage: {name} boatswain why"))
            );
        }
        assert!(
            run(world.sandbox.kubectl(), &["__complete", "boatswain", "time"]).ok().starts_with("timeline\n")
        );
        offline(&["plugin", "remove", "--dir", place], "").ok();
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}
