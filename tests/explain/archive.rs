//! `gather`, and kubectl's own dumps: what `why` says of a cluster, it says of those too.

mod extended {
    use std::os::unix::fs::PermissionsExt;

    use boatswain_api::Flavour;
    use boatswain_testkit::{eventually, windows::WindowsOptions};
    use serde_json::json;

    use crate::{
        explain::rig::{causes, object, offline, web},
        windows::rig::Rig,
        world::{Ran, World, holds},
    };

    fn unpacked(archive: &str, pattern: &str) -> String {
        Ran::of(
            std::process::Command::new("tar")
                .args(["-xzOf", archive, "--wildcards", pattern])
                .output()
                .unwrap(),
        )
        .ok()
    }

    #[tokio::test]
    async fn an_archive_has_logs_and_no_secret_and_gives_the_same_cause_offline() {
        let Some(world) = World::real().await else { return };
        let _controller = world.controller(&[]);
        let host = world.boot().await;
        world.add(&host, &[]).await.ok();
        let script = "echo \"Error: refused, with token=$WORD\"; exit 1";
        let container =
            json!({ "command": ["sh", "-c", script], "env": [{ "name": "WORD", "value": "swordfish" }] });
        let secret = object("v1", "Secret", "default", "s", json!({ "stringData": { "a": "swordfish" } }));
        world.apply_all([web("default", container, json!({})), secret]).await;
        let live = causes(&world.first_cause(&[], "CrashLooping Pod/default/web-").await);

        let mut attempts = 0;
        // The kubelet serves no log while it swaps one container for the next.
        let archive = eventually("an archive with the pod's log", async || {
            attempts += 1;
            let archive = world.path(&format!("{attempts}.tar.gz")).to_str().unwrap().to_owned();
            let gathered = world.boatswain(&["gather", &archive, "-o", "json"]).await.json();
            assert_eq!(gathered["hostLogs"], 2, "{gathered:#}");
            let report = offline(&["why", "--from", &archive, "-o", "json"], "").json();
            let is_told =
                report["causes"][0]["evidence"].to_string().contains("Error: refused, with token=[removed]");
            holds(is_told && causes(&report) == live, report).map(|()| archive)
        })
        .await;
        assert_eq!(std::fs::metadata(&archive).unwrap().permissions().mode() & 0o777, 0o600);
        assert!(unpacked(&archive, &format!("*/hosts/{}/kubelet.log", host.name())).contains("kubelet["));
        let all = unpacked(&archive, "*");
        assert!(!["swordfish", "c3dvcmRmaXNo", "PRIVATE KEY"].iter().any(|secret| all.contains(secret)));
        assert!(offline(&["timeline", &archive], "").stdout.contains("Pod/default/web-"));
        assert!(offline(&["status", "--from", &archive], "").stdout.contains("1 Joined"));
        assert_eq!(world.boatswain(&["gather", &archive]).await.code, 2, "an archive is never overwritten");

        let folder = world.path("dump").to_str().unwrap().to_owned();
        world.kubectl(&["cluster-info", "dump", "-A", "--output-directory", &folder]).await.ok();
        let yaml = world.kubectl(&["get", "all,nodes,events", "-A", "-o", "yaml"]).await.ok();
        assert_eq!(causes(&offline(&["why", "--from", &folder, "-o", "json"], "").json()), live);
        assert_eq!(causes(&offline(&["why", "--from", "-", "-o", "json"], yaml).json()), live);

        host.power_off().await.unwrap();
        let told = world.boatswain(&["gather", world.path("off.tar.gz").to_str().unwrap()]).await.ok();
        assert!(told.contains(&format!("No log of Host/{}", host.name())), "{told}");
    }

    #[tokio::test]
    async fn a_windows_hosts_logs_are_in_it() {
        let options = WindowsOptions { containers_installed: true, ..WindowsOptions::default() };
        let Some(rig) = Rig::start(Flavour::Kubernetes, options).await else { return };
        let _controller = rig.world.controller(&[]);
        rig.join().await;
        rig.host.write(r"C:\var\log\kubelet\kubelet.log", "first\r\ngrüße, password=swordfish\r\n").await;
        let archive = rig.world.path("windows.tar.gz").to_str().unwrap().to_owned();
        rig.world.boatswain(&["gather", &archive, "--lines=1"]).await.ok();
        assert_eq!(unpacked(&archive, "*/hosts/*/kubelet.log"), "grüße, password=[removed]\r\n");
    }
}
