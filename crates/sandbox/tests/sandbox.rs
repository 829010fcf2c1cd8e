//! Whole sandboxes, with real control planes. Their helper processes are the `sandbox` example.
#![cfg(test)]

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use boatswain_sandbox::{BUSYBOX_IMAGE, HostOptions, KubeletOptions, Options, Sandbox, can_run_hosts};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

fn program() -> PathBuf {
    let program = std::env::current_exe().unwrap().parent().unwrap().with_file_name("examples/sandbox");
    assert!(program.exists(), "build the example first: cargo build -p boatswain-sandbox --examples");
    program
}

fn options(test: &str, simulated: bool) -> Options {
    let name = format!("{test}-{}", std::process::id());
    Options { name, program: program(), simulated, ephemeral: true, ..Options::default() }
}

fn stdout(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap().trim().to_owned();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

fn kubectl(sandbox: &Sandbox, arguments: &str) -> Result<String, String> {
    stdout(sandbox.command("kubectl").args(arguments.split(' ')))
}

async fn eventually<T>(what: &str, probe: impl AsyncFn() -> Option<T>) -> T {
    let polling = async {
        loop {
            if let Some(found) = probe().await {
                return found;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    let found = tokio::time::timeout(Duration::from_secs(180), polling).await;
    found.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

async fn approve_pending(sandbox: &Sandbox, signer: &str) {
    let list = format!("get csr --no-headers --field-selector=spec.signerName=kubernetes.io/{signer}");
    let pending = async || {
        let requests = kubectl(sandbox, &list).unwrap();
        Some(requests.lines().find(|line| line.ends_with("Pending"))?.split(' ').next()?.to_owned())
    };
    let name = eventually("a pending request", pending).await;
    kubectl(sandbox, &format!("certificate approve {name}")).unwrap();
}

/// The processes that were started in the sandbox at `dir`, found without its own records.
fn processes_of(dir: &Path) -> Vec<PathBuf> {
    let marker = format!("BOATSWAIN_SANDBOX={}", dir.display());
    let all = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
    all.filter(|process| {
        let environment = fs::read(process.join("environ")).unwrap_or_default();
        environment.split(|byte| *byte == 0).any(|variable| variable == marker.as_bytes())
    })
    .collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_simulated_kubelet_joins_runs_a_pod_and_is_missed_when_it_stops() {
    let sandbox =
        Sandbox::up(Options { node_grace_seconds: Some(6), ..options("pods", true) }).await.unwrap();
    let kubelets = sandbox.simulate_kubelets([KubeletOptions::named("one")]).await.unwrap();
    kubelets[0].ready().await.unwrap();

    kubectl(&sandbox, &format!("run sleeper --image={BUSYBOX_IMAGE}")).unwrap();
    kubectl(&sandbox, "wait pod/sleeper --for=condition=Ready --timeout=180s").unwrap();
    kubectl(&sandbox, "delete pod/sleeper --timeout=180s").unwrap();
    assert_eq!(kubectl(&sandbox, "get node/one -o=jsonpath={.spec.podCIDR}").unwrap(), "10.128.0.0/24");

    drop(kubelets);
    kubectl(&sandbox, "wait node/one --for=condition=Ready=Unknown --timeout=180s").unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_kubelet_with_another_group_s_token_joins_once_it_is_approved() {
    let sandbox = Sandbox::up(options("token", true)).await.unwrap();
    let group = "system:bootstrappers:other";
    let bind =
        format!("create clusterrolebinding other --clusterrole=system:node-bootstrapper --group={group}");
    kubectl(&sandbox, &bind).unwrap();
    let token = Some(sandbox.bootstrap_token(group).await.unwrap());
    let options = KubeletOptions { token, serving_certificate: true, ..KubeletOptions::named("one") };
    let kubelets = sandbox.simulate_kubelets([options]).await.unwrap();

    approve_pending(&sandbox, "kube-apiserver-client-kubelet").await;
    kubelets[0].ready().await.unwrap();
    approve_pending(&sandbox, "kubelet-serving").await;
    assert!(kubelets[0].serving_certificate().await.unwrap().starts_with("-----BEGIN CERTIFICATE"));
}

#[tokio::test(flavor = "multi_thread")]
async fn two_sandboxes_run_at_once_and_end_separately() {
    let (first, second) =
        tokio::join!(Sandbox::up(options("first", false)), Sandbox::up(options("second", false)));
    let (first, second) = (first.unwrap(), second.unwrap());
    let same_name = Sandbox::up(options("first", false)).await.err().unwrap();
    assert!(same_name.to_string().contains("already running"), "{same_name}");

    kubectl(&first, "create configmap mark").unwrap();
    assert!(kubectl(&second, "get configmap mark").unwrap_err().contains("NotFound"));

    let dir = first.dir().to_owned();
    drop(first);
    assert!(!dir.exists());
    assert_eq!(processes_of(&dir), [] as [PathBuf; 0]);

    let mut outside = Command::new(second.kubectl());
    outside.env("KUBECONFIG", second.kubeconfig()).env("KUBECACHEDIR", second.dir().join("kubectl-cache"));
    outside.args("get configmap/cluster-info -n kube-public --as=system:anonymous -o=name".split(' '));
    assert_eq!(stdout(&mut outside).unwrap(), "configmap/cluster-info");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_next_start_clears_away_a_killed_sandbox() {
    for simulated in [true, false] {
        let killed = Sandbox::up(options("killed", simulated)).await.unwrap();
        if !killed.is_simulated() {
            killed.add_host(HostOptions::default()).await.unwrap();
        }
        assert!(processes_of(killed.dir()).len() >= 4);
        let state: Value =
            serde_json::from_slice(&fs::read(killed.dir().join("state.json")).unwrap()).unwrap();
        let supervisor = Pid::from_raw(state["supervisor"]["pid"].as_i64().unwrap().try_into().unwrap());
        kill(supervisor, Signal::SIGKILL).unwrap();
        eventually("the supervisor to die", async || kill(supervisor, None).err()).await;

        let _next = Sandbox::up(options("next", true)).await.unwrap();
        assert!(!killed.dir().exists());
        assert_eq!(processes_of(killed.dir()), [] as [PathBuf; 0]);
        assert!(state["isolation"]["cgroup"].as_str().is_none_or(|group| !Path::new(group).exists()));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_command_line_keeps_a_whole_sandbox_and_removes_an_interrupted_one() {
    let name = options("cli", true).name;
    let sandbox = |verb: &str, arguments: &str| {
        let mut command = Command::new(program());
        command.args(["sandbox", verb, "--name", &name]).args(arguments.split_whitespace());
        command
    };
    let report = stdout(&mut sandbox("up", "--bare --simulated --hosts 3 -o json")).unwrap();
    let nodes = stdout(&mut sandbox("exec", "-- kubectl get nodes -o name"));
    stdout(&mut sandbox("down", "")).unwrap();
    assert_eq!(nodes.unwrap().lines().count(), 3);
    let report: Value = serde_json::from_str(&report).unwrap();
    let dir = Path::new(report["kubeconfig"].as_str().unwrap()).parent().unwrap();
    assert!(stdout(&mut sandbox("exec", "-- true")).unwrap_err().contains("is not running"));

    let mut up = tokio::process::Command::from(sandbox("up", "--simulated --hosts 10000"));
    let mut up = up.stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    eventually("its first process", async || processes_of(dir).pop()).await;
    up.kill().await.unwrap();
    eventually("the sandbox to go", async || (!dir.exists()).then_some(())).await;
    assert_eq!(processes_of(dir), [] as [PathBuf; 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn hosts_are_separate_machines_that_keep_their_disks() {
    if let Err(reason) = can_run_hosts() {
        // The test harness captures `eprintln!`, but not the stream itself.
        let line = format!("skipped: the test of real hosts: {reason}\n");
        return std::io::stderr().write_all(line.as_bytes()).unwrap();
    }
    let sandbox = Sandbox::up(options("hosts", false)).await.unwrap();
    let (bare, preinstalled) = tokio::try_join!(
        sandbox.add_host(HostOptions::default()),
        sandbox.add_host(HostOptions { preinstalled: true })
    )
    .unwrap();
    assert_eq!(bare.run("which containerd runc || ls /usr/lib/cni || echo bare").await.unwrap(), "bare\n");
    preinstalled
        .run("systemctl is-enabled containerd; systemctl start containerd; ctr version")
        .await
        .unwrap();
    assert!(bare.run("echo why >&2; false").await.unwrap_err().to_string().contains("why"));

    let identity = "cat /etc/machine-id /etc/ssh/ssh_host_ed25519_key.pub";
    let first_identity = bare.run(identity).await.unwrap();
    let other_identity = preinstalled.run(identity).await.unwrap();
    assert!(first_identity.lines().all(|line| !other_identity.contains(line)));

    bare.run("test ! -w /proc/sys/kernel/pid_max; test -w /proc/sys/net/ipv4/ip_forward").await.unwrap();
    assert_eq!(bare.run("ip route show default; tail -n +2 /proc/swaps").await.unwrap(), "");
    bare.set_swap(true).await.unwrap();
    bare.run("grep swapfile /proc/swaps").await.unwrap();

    let inside = |script: String| stdout(sandbox.command("bash").args(["-ec", &script]));
    assert_eq!(
        inside("ip route show default; grep ^hosts /etc/nsswitch.conf".into()).unwrap(),
        "hosts: files"
    );
    let listener = sandbox.listen().unwrap();
    let port = listener.local_addr().unwrap().port();
    inside(format!(": </dev/tcp/127.0.0.1/{port}; : </dev/tcp/{}/22", bare.name())).unwrap();

    // systemd stops and continues every process as it shuts a host down.
    let stopped =
        "(until grep -q stopped /proc/$$/status; do :; done; kill -CONT $$) & kill -STOP $$; echo on";
    assert_eq!(eventually("a stopped script to go on", async || bare.run(stopped).await.ok()).await, "on\n");

    let boot = async || bare.run("systemctl is-active ssh; cat /proc/sys/kernel/random/boot_id").await;
    let first_boot = eventually("the first boot", async || boot().await.ok()).await;
    bare.power_off().await.unwrap();
    assert!(boot().await.unwrap_err().to_string().contains("powered off"));
    bare.power_on().await.unwrap();
    assert_eq!(bare.run(identity).await.unwrap(), first_identity);

    let second_boot = eventually("the second boot", async || boot().await.ok()).await;
    assert_ne!(second_boot, first_boot);
    // The reboot may end the script before it reports.
    let _ = bare.run("systemctl reboot").await;
    eventually("the reboot", async || boot().await.ok().filter(|boot| *boot != second_boot)).await;
}
