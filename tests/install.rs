//! `install`, `uninstall`, the examples, and `host add`.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
};

use serde_json::json;

use crate::{
    objects::crd,
    world::{PROGRAM, SERVICE_ACCOUNT, World},
};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples");

#[tokio::test(flavor = "multi_thread")]
async fn install_is_repeatable_grants_only_what_is_chosen_and_is_undone_without_harm() {
    let world = World::simulated().await;
    let without_image = world.boatswain(&["install"]).await;
    assert!(without_image.code == 2 && without_image.stderr.contains("--image"), "{without_image:?}");
    let installed = world.boatswain(&["install", "--image=localhost/boatswain:test"]).await;
    assert!(
        installed.stderr.contains("cluster administrator") && installed.stdout.contains("Deployment"),
        "{installed:?}"
    );
    // Pod Security admission would refuse the pod, and not the Deployment.
    world
        .kubectl(&[
            "-n",
            "boatswain-system",
            "wait",
            "deployment/boatswain",
            "--for=jsonpath={.status.replicas}",
        ])
        .await
        .ok();
    let account = ["-n", "boatswain-system", "serviceaccount/boatswain"];
    world
        .kubectl(&[&["patch", "-p", r#"{"imagePullSecrets": [{"name": "pull"}]}"#], &account[..]].concat())
        .await
        .ok();
    let again = world.boatswain(&["install", "--image=localhost/boatswain:test"]).await.ok();
    assert!(world.kubectl(&[&["get", "-o=yaml"], &account[..]].concat()).await.ok().contains("name: pull"));
    assert!(again.lines().all(|line| line.ends_with("unchanged")), "{again}");
    let printed = world.boatswain(&["install", "--image=localhost/boatswain:test", "--print"]).await.ok();
    world
        .kubectl(&["apply", "--server-side", "--dry-run=server", "-f", &world.file("all.yaml", printed)])
        .await
        .ok();
    assert!(
        world.may(SERVICE_ACCOUNT, &["delete", "nodes"]).await
            && !world.may(SERVICE_ACCOUNT, &["get", "secrets", "-n", "kube-system"]).await
    );

    world
        .boatswain(&["install", "--image=localhost/boatswain:test", "--components=hosts,approver,subnets"])
        .await
        .ok();
    let forgetful = world.boatswain(&["install", "--image=localhost/boatswain:next"]).await;
    assert!(forgetful.code == 2 && forgetful.stderr.contains("runs hosts,approver,subnets"), "{forgetful:?}");

    let narrowed = world.boatswain(&["install", "--no-deployment", "--components=approver"]).await;
    assert!(narrowed.code == 0 && narrowed.stderr.contains("it still runs hosts,"), "{narrowed:?}");
    assert!(
        !world.may(SERVICE_ACCOUNT, &["delete", "nodes"]).await
            && !world.may(SERVICE_ACCOUNT, &["create", "secrets", "-n", "kube-system"]).await
    );

    let examples =
        ["hostprofile", "hosts", "windows-instances"].map(|name| format!("{EXAMPLES}/{name}.yaml")).join(",");
    world.kubectl(&["apply", "-f", &examples]).await.ok();
    assert_eq!(world.boatswain(&["uninstall", "--delete-crds"]).await.code, 2);
    world.boatswain(&["uninstall"]).await.ok();
    assert_eq!(
        world.boatswain(&["host", "list", "-o", "json"]).await.json()["hosts"].as_array().unwrap().len(),
        2
    );
    world.kubectl(&["delete", "-f", &examples]).await.ok();
    world.boatswain(&["uninstall", "--delete-crds"]).await.ok();
    assert!(
        !world
            .kubectl(&["get", "crds,clusterroles,clusterrolebindings", "-o", "name"])
            .await
            .ok()
            .contains("boatswain")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn install_warns_when_it_leaves_out_what_a_controller_outside_the_cluster_runs() {
    let world = World::simulated().await;
    let controller = world.controller(&[]);
    controller.logs("leading", 1).await;
    let same = world.boatswain(&["install", "--no-deployment"]).await;
    assert!(same.code == 0 && !same.stderr.contains("its holder"), "{same:?}");
    let narrowed = world.boatswain(&["install", "--no-deployment", "--components=approver"]).await;
    assert!(narrowed.code == 0 && narrowed.stderr.contains("its holder runs hosts,"), "{narrowed:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn uninstall_waits_for_removals_strands_no_finalizer_and_spares_anothers_pools() {
    let world = World::simulated().await;
    let mut pools = crd("metallb.io", "IPAddressPool");
    pools["spec"]["versions"][0]["name"] = json!("v1beta1");
    world.apply(pools).await;
    world.boatswain(&["install", "--no-deployment", "--components=hosts,balancer"]).await.ok();
    world.apply(crate::balancer::rig::pool("theirs", &["192.0.2.0/24"])).await;
    let refused = world.boatswain(&["uninstall", "--delete-crds"]).await;
    assert!(refused.code == 2 && refused.stderr.contains("theirs"), "{refused:?}");

    world.kubectl(&["apply", "-f", &format!("{EXAMPLES}/hosts.yaml")]).await.ok();
    let hosts = world.kubectl(&["get", "hosts", "-o", "name"]).await.ok();
    let (leaving, staying) = hosts.trim().split_once('\n').unwrap();
    world.patch(leaving, json!({ "metadata": { "finalizers": ["boatswain.dev/clean-host"] } })).await;
    world
        .patch(staying, json!({ "metadata": { "finalizers": ["a.example/b", "boatswain.dev/clean-host"] } }))
        .await;
    world.kubectl(&["delete", leaving, "--wait=false"]).await.ok();
    let refused = world.boatswain(&["uninstall"]).await;
    assert!(
        refused.code == 2
            && refused.stderr.contains("--force")
            && world.may(SERVICE_ACCOUNT, &["delete", "nodes"]).await,
        "{refused:?}"
    );
    world.boatswain(&["uninstall", "--force"]).await.ok();
    let left = world.kubectl(&["get", "hosts", "-o", "jsonpath={.items[*].metadata.finalizers}"]).await.ok();
    assert_eq!(left, r#"["a.example/b"]"#);
}

#[tokio::test(flavor = "multi_thread")]
async fn install_never_overwrites_a_crd_that_another_program_owns() {
    let world = World::simulated().await;
    let theirs = json!({
        "metadata": {"labels": {"app.kubernetes.io/managed-by": "Helm"}},
        "spec": {"names": {"shortNames": ["theirs"], "categories": ["theirs"]}},
    });
    world.patch("crd/hosts.boatswain.dev", theirs).await;
    let installed = world.boatswain(&["install", "--crds-only"]).await;
    assert!((installed.stdout + &installed.stderr).contains("hosts.boatswain.dev left"));
    let categories = world
        .kubectl(&["get", "crd", "hosts.boatswain.dev", "-o", "jsonpath={.spec.names.categories}"])
        .await;
    assert_eq!(categories.ok(), r#"["theirs"]"#);
}

/// Answers each request for a checksum file as the release sites lay them out.
fn checksum_mirror() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map_while(Result::ok) {
            let head: Vec<String> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let digest = "a".repeat(64);
            let lists_all = head[0].contains("runc.sha256sum");
            let body =
                if lists_all { format!("{digest}  runc.amd64\n{digest}  runc.arm64\n") } else { digest };
            write!(
                stream,
                "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            )
            .unwrap();
        }
    });
    url
}

#[tokio::test(flavor = "multi_thread")]
async fn the_first_host_add_offers_a_profile_for_the_api_servers_version() {
    let world = World::simulated().await;
    let mirror = format!("--mirror={}", checksum_mirror());
    let unasked = world.add_at("core@127.0.0.1:1", "a", &["--no-wait", &mirror]).await;
    assert!(unasked.code == 2 && unasked.stderr.contains("--yes"), "{unasked:?}");
    assert_eq!(world.kubectl(&["get", "hosts,hostprofiles", "-o", "name"]).await.ok(), "");

    world.add_at("core@127.0.0.1:1", "a", &["--no-wait", &mirror, "--yes"]).await.ok();
    let version = world.client.apiserver_version().await.unwrap().git_version;
    let release = version.split(['-', '+']).next().unwrap();
    let profile = world.kubectl(&["get", "hostprofile", "default", "-o", "json"]).await.ok();
    assert!(profile.contains(&format!("/{release}/bin/linux/arm64/kubelet")), "{profile}");
}

#[tokio::test(flavor = "multi_thread")]
async fn host_add_stores_nothing_for_a_bad_name_or_a_clash_and_never_repoints_a_host() {
    let world = World::simulated().await;
    world.kubectl(&["apply", "-f", world.sandbox.profile_manifest().to_str().unwrap()]).await.ok();
    let add = async |words: &[&str]| {
        world.boatswain(&[&["host", "add", "--no-wait", "--key", world.key()], words].concat()).await
    };
    let login = "core@127.0.0.1:1";
    for bad in ["--name=Web_1", "--profile=a/b", "--node-name=a..b", "root@127.0.0.1:1", "core@a..b"] {
        assert_eq!(add(&[login, bad]).await.code, 2, "{bad}");
        assert_eq!(
            world.kubectl(&["-n", "boatswain-system", "get", "hosts,secrets", "-o", "name"]).await.ok(),
            "",
            "{bad}"
        );
    }
    add(&[login, login]).await.ok();
    let moved = add(&["core@127.0.0.1:2", "--name=127.0.0.1-1"]).await;
    assert!(moved.code == 2 && moved.stderr.contains("port 1"), "{moved:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_steps_that_sandbox_up_prints_work_without_boatswain_on_path() {
    let world = World::simulated().await;
    let name = format!("printed-{}", std::process::id());
    let shell = async |line: String| {
        let mut command = tokio::process::Command::new("bash");
        let output = command.args(["-c", &line, PROGRAM]).output().await.unwrap();
        (output.status.success(), String::from_utf8_lossy(&output.stdout).into_owned())
    };
    let linked = world.run("sh".as_ref(), &["-c", "command -v boatswain"]).await.ok();
    assert_eq!(linked.trim(), world.path("bin/boatswain").to_str().unwrap());

    let (_, printed) = shell(format!(r#""$0" sandbox up --simulated --hosts=0 --name={name}"#)).await;
    let steps = printed.split_once("Next:").map_or("false", |(_, steps)| steps);
    let (worked, _) = shell(format!("set -e; {}", steps.trim())).await;
    shell(format!(r#""$0" sandbox down --name={name}"#)).await;
    assert!(worked, "{printed}");
}
