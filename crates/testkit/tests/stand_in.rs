//! The Windows stand-in, held to the behaviour that scenarios rely on.
#![cfg(test)]

use std::process::Stdio;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use boatswain_sandbox::{Options, Sandbox, can_run_hosts};
use boatswain_testkit::windows::{Plugin, Shell, WindowsHost, WindowsOptions};
use boatswain_testkit::{eventually, require_tool, skip};
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use tokio::io::AsyncWriteExt;

/// What OpenSSH's client exits with when a command ends without a status.
const NO_STATUS: i32 = 255;
const AGENT: &str = "windows-instance-config-daemon";

struct Bench {
    sandbox: Sandbox,
    windows: WindowsHost,
}

#[derive(Debug)]
struct Ran {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Bench {
    async fn boot(name: &str, options: WindowsOptions) -> Option<Self> {
        can_run_hosts().map_err(|why| skip(format!("real hosts: {why}"))).ok()?;
        require_tool("ssh")?;
        let (name, program) =
            (format!("{name}-{}", std::process::id()), env!("CARGO_BIN_EXE_windows-stand-in").into());
        let sandbox =
            Sandbox::up(Options { name, program, ephemeral: true, ..Options::default() }).await.unwrap();
        Some(Self { windows: WindowsHost::boot(&sandbox, 1, options).await, sandbox })
    }

    async fn client(&self, program: &str, user: &str, arguments: &[&str], input: &str) -> Ran {
        let mut command = tokio::process::Command::from(self.sandbox.command(program));
        command.args(["-F", "none", "-oBatchMode=yes", "-oLogLevel=error", "-oStrictHostKeyChecking=no"]);
        command
            .args(["-oUserKnownHostsFile=/dev/null", "-oIdentityAgent=none", "-i"])
            .arg(self.sandbox.ssh_key());
        command.arg(format!("{user}@{}", self.windows.address())).args(arguments);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
        let output = child.wait_with_output().await.unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Ran {
            code: output.status.code().unwrap(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    async fn script(&self, user: &str, script: &str, input: &str) -> Ran {
        let encoded = STANDARD.encode(script.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
        let command = format!("powershell.exe -NoProfile -NonInteractive -EncodedCommand {encoded}");
        self.client("ssh", user, &[&command], input).await
    }

    async fn until_state(&self, service: &str, state: Option<&str>) {
        eventually(&format!("{service} to be {state:?}"), async || {
            let found = self.windows.service(service).await;
            if found.as_ref().map(|found| found.state.as_str()) == state {
                Ok(())
            } else {
                Err(format!("{found:?}"))
            }
        })
        .await;
    }

    /// Waits until the journal has these lines in this order, whatever lies between them.
    async fn until_journal(&self, lines: &[&str]) {
        eventually(&lines.join(", then "), async || {
            let journal = self.windows.journal().await;
            let mut rest = journal.iter();
            let found = lines.iter().all(|line| rest.any(|each| each == line));
            if found { Ok(()) } else { Err(format!("{journal:?}\n{}", self.windows.log())) }
        })
        .await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_stand_in_behaves_as_windows_does() {
    let options = WindowsOptions { german: true, containers_installed: true, ..WindowsOptions::default() };
    let Some(bench) = Bench::boot("stand-in", options).await else { return };
    ssh_reaches_cmd_and_powershell(&bench).await;
    cmdlets_are_strict(&bench.windows).await;
    an_upstream_node_is_ready(&bench).await;
    services_stop_slowly_and_in_order(&bench).await;
    removing_the_base_network_cuts_ssh(&bench).await;
}

async fn ssh_reaches_cmd_and_powershell(bench: &Bench) {
    let script = "[Console]::In.ReadLine(); [Net.Dns]::GetHostName(); (1.5).ToString(); exit 7";
    let ran = bench.script(r"CORP\ops", script, "line\n").await;
    assert_eq!((ran.code, ran.stdout.as_str()), (7, "line\r\nWIN-1\r\n1,5\r\n"), "{ran:?}");
    assert!(ran.stderr.contains("#< CLIXML"), "{ran:?}");

    let posix = bench.client("ssh", "administrator", &["sh -c true"], "").await;
    assert!(posix.code == 1 && posix.stderr.contains("Der Befehl \"sh\""), "{posix:?}");
    let long = bench.script("capi", &"#".repeat(3100), "").await;
    assert!(long.code == 1 && bench.windows.violations().await[0].contains("8191"), "{long:?}");
    let guest = bench.script("guest", "whoami.exe /groups; sc.exe stop sshd; exit $LASTEXITCODE", "").await;
    assert!(guest.code == 5 && !guest.stdout.contains("S-1-5-32-544"), "{guest:?}");

    let upload =
        format!("put \"{}\" \"/C:/Program Files/sent\"\n", bench.sandbox.profile_manifest().display());
    let sent = bench.client("sftp", "capi", &[], &upload).await;
    assert!(bench.windows.read(r"C:\Program Files\sent").await.is_some(), "{sent:?}");
    assert_eq!(bench.windows.ssh_commands().await, 4);
}

async fn cmdlets_are_strict(windows: &WindowsHost) {
    windows
        .write(r"C:\Program Files\task.ps1", r"Set-Content -LiteralPath C:\Temp\ran -Value $args[0]")
        .await;
    let script = r#"
        function Test-Fails($Block) { try { $null = & $Block; 'passed' } catch { 'failed' } }
        $acl = Get-Acl -LiteralPath C:\Temp
        $acl.SetSecurityDescriptorSddlForm('O:BAD:P(A;OICI;FA;;;SY)', 'Owner, Access')
        Set-Acl -LiteralPath C:\Temp -AclObject $acl
        $null = New-NetFirewallRule -Name web -DisplayName Web -Protocol TCP -LocalPort 80
        $action = New-ScheduledTaskAction -Execute powershell.exe -Argument '-File "C:\Program Files\task.ps1" hello'
        $system = New-ScheduledTaskPrincipal -UserId SYSTEM
        $null = Register-ScheduledTask -TaskName job -Action $action -Principal $system
        Start-ScheduledTask -TaskName job
        Test-Fails { Get-NetFirewallRule -Name web }
        Test-Fails { Get-ScheduledTask -TaskName none -ErrorAction SilentlyContinue }
        Test-Fails { Get-ScheduledTask -TaskName none }
        Test-Fails { Unregister-ScheduledTask -TaskName job }
        Test-Fails { Install-WindowsFeature -Name Containers }
        Test-Fails { Get-CimInstance -ClassName Win32_Service -Unknown }
        Test-Fails { Invoke-RestMethod -Uri http://example.invalid }
        (Get-CimInstance -ClassName Win32_OperatingSystem).LastBootUpTime -is [DateTime]"#;
    let outcomes = windows.powershell(script).await.replace('\n', " ");
    assert_eq!(outcomes, "passed passed failed failed failed failed failed True");
    assert_eq!(windows.acl(r"C:\Temp\notes.txt").await, "O:BAG:SYD:AI(A;ID;FA;;;SY)");
    let greeting = async || windows.read(r"C:\Temp\ran").await.filter(|text| text.trim() == "hello");
    eventually("the task", async || greeting().await.ok_or_else(|| windows.log())).await;
    assert!(
        windows.inventory().await.is_superset(&["firewall web".to_owned(), "task job".to_owned()].into())
    );
}

async fn an_upstream_node_is_ready(Bench { sandbox, windows }: &Bench) {
    windows.configure_as_upstream(sandbox, "v1.34.1").await;
    let node = Api::<Node>::all(sandbox.client().await.unwrap()).get("win-1").await.unwrap();
    let info = node.status.unwrap().node_info.unwrap();
    assert_eq!(
        [info.operating_system, info.kubelet_version, info.machine_id],
        ["windows", "v1.34.1", "WIN-1"]
    );
    assert!(node.spec.unwrap().taints.unwrap().iter().any(|taint| taint.key == "os"));

    let script = r#"
        $hns = Add-Type -Name Hns -PassThru -MemberDefinition '[DllImport("vmcompute.dll")]
            public static extern void HNSCall(string method, string path, string request, out string response);'
        $network, $response = (Get-HnsNetwork)[1], ''
        $hns::HNSCall('POST', '/endpoints', (ConvertTo-Json @{ VirtualNetwork = $network.Id }), [ref]$response)
        (ConvertFrom-Json $response).Output.IPAddress
        & 'C:\k\containerd\ctr.exe' -n k8s.io images pull example.invalid/pause:1
        & 'C:\k\containerd\ctr.exe' -n k8s.io images list -q
        $ErrorActionPreference = 'Continue'
        (& 'C:\k\containerd\ctr.exe' -n k8s.io images pull pause 2>&1).GetType().Name"#;
    windows.write(r"C:\k\containerd\ctr.exe", "").await;
    assert_eq!(windows.powershell(script).await, "10.132.11.3\nexample.invalid/pause:1\nErrorRecord");
}

async fn services_stop_slowly_and_in_order(bench: &Bench) {
    let windows = &bench.windows;
    let codes = async |commands: &[&str]| {
        let script = commands.iter().map(|command| format!("$null = sc.exe {command}; $LASTEXITCODE\n"));
        windows.powershell(&script.collect::<String>()).await.replace('\n', " ")
    };
    let mistakes = [
        "stop containerd",
        "start kubelet",
        "stop none",
        "create kubelet binPath= x",
        "config kubelet start=auto",
    ];
    assert_eq!(codes(&mistakes).await, "1051 1056 1060 1073 1639");
    assert_eq!(
        codes(&[&format!("delete {AGENT}"), &format!("delete {AGENT}"), &format!("stop {AGENT}")]).await,
        "0 1072 0"
    );
    bench.until_state(AGENT, None).await;

    windows.linger("csi-proxy").await;
    assert_eq!(codes(&["stop csi-proxy"]).await, "0");
    bench.until_state("csi-proxy", Some("Stopped")).await;
    assert_eq!(
        windows.powershell(r"Remove-Item C:\k\csi-proxy.exe; (Get-Process csi-proxy).Name").await,
        "csi-proxy"
    );
    assert_eq!(codes(&["stop csi-proxy", "start csi-proxy"]).await, "1062 2");
    let violations = windows.violations().await.join("\n");
    assert!(
        violations.contains("deleted while it ran") && violations.contains("old process"),
        "{violations}"
    );
}

async fn removing_the_base_network_cuts_ssh(bench: &Bench) {
    let ran = bench.script("capi", "(Get-HnsNetwork)[0] | Remove-HnsNetwork", "").await;
    assert_eq!(ran.code, NO_STATUS, "{ran:?}");
    bench.until_journal(&["network-removed BaseOVNKubernetesHybridOverlayNetwork"]).await;
}

mod extended {
    use boatswain_sandbox::KUBEADM_BOOTSTRAP_GROUP;
    use boatswain_testkit::windows::windows_profile;

    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn a_broken_kubelet_is_restarted_and_a_sound_one_bootstraps() {
        let options = WindowsOptions { containers_installed: true, ..WindowsOptions::default() };
        let Some(bench) = Bench::boot("bootstrap", options).await else { return };
        let Bench { sandbox, windows } = &bench;
        windows.configure_as_upstream(sandbox, "v1.34.1").await;
        for service in [AGENT, "kube-proxy", "hybrid-overlay-node", "kubelet"] {
            windows.powershell(&format!("sc.exe stop {service}")).await;
            bench.until_state(service, Some("Stopped")).await;
        }
        let nodes = Api::<Node>::all(sandbox.client().await.unwrap());
        nodes.delete("win-1", &Default::default()).await.unwrap();
        let token = sandbox.bootstrap_token(KUBEADM_BOOTSTRAP_GROUP).await.unwrap();
        let bootstrap = windows.read(r"C:\k\bootstrap-kubeconfig").await.unwrap();
        windows.write(r"C:\k\bootstrap-kubeconfig", bootstrap.replace("lapsed", &token)).await;
        let replace_kubelet = async |version, then: &str| {
            let url = windows_profile(sandbox, version).spec.kit.artifacts.remove(0).url;
            let file = sandbox.kit_dir().join(url.rsplit('/').next().unwrap());
            windows.write(r"C:\k\next.exe", std::fs::read(file).unwrap()).await;
            let swap = format!(
                r"Move-Item C:\k\kubelet.exe C:\k\before-{version}; Move-Item C:\k\next.exe C:\k\kubelet.exe"
            );
            windows.powershell(&format!("{swap}; {then}")).await;
        };

        let start = r"Remove-Item -Recurse C:\k\kubeconfig, C:\var\lib, C:\k\cni\config\cni.conf
            sc.exe failure kubelet reset= 60 actions= restart/300; sc.exe start kubelet";
        replace_kubelet("broken", start).await;
        bench.until_journal(&["crash kubelet"; 2]).await;
        assert!(windows.read(r"C:\var\log\kubelet\kubelet.log").await.unwrap().contains("broken"));

        // A restart that finds no program is the last, so the service is started by hand as well.
        replace_kubelet("v1.34.2", "sc.exe start kubelet").await;
        let node = eventually("the Node", async || nodes.get("win-1").await).await;
        let status = format!("{:?}", node.status);
        assert!(status.contains("v1.34.2") && status.contains("NetworkPluginNotReady"), "{status}");
        let certificate = windows.read(r"C:\var\lib\kubelet\pki\kubelet-client-current.pem").await.unwrap();
        assert!(certificate.contains("BEGIN CERTIFICATE"));
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_reboot_comes_late_and_brings_services_and_networks_back() {
        let options = WindowsOptions { shell: Shell::PowerShell, ..WindowsOptions::default() };
        let Some(bench) = Bench::boot("reboot", options).await else { return };
        let windows = &bench.windows;
        assert_eq!(bench.script("capi", "exit 7", "").await.code, 1);
        assert_eq!(bench.client("ssh", "capi", &["sh -c true"], "").await.code, 1);
        windows.configure_as_upstream(&bench.sandbox, "v1.34.1").await;
        windows.install_network_plugin(Plugin::Calico).await;
        bench.until_journal(&["endpoint-attached Calico_ep"]).await;
        let (networks, proxy) = (windows.networks().await, windows.read(r"C:\k\kube-proxy.conf").await);

        windows.hold_reboot().await;
        let boot_time = "(Get-CimInstance Win32_OperatingSystem).LastBootUpTime.Ticks";
        let before = bench.script("capi", &format!("Restart-Computer -Force; {boot_time}"), "").await.stdout;
        assert_eq!(bench.script("capi", boot_time, "").await.stdout, before);
        windows.release_reboot().await;
        // Calico restarts kube-proxy too, so only a start after the second source address is the reboot's.
        let source = "endpoint-attached VIPEndpoint";
        bench.until_journal(&[source, source, "kube-proxy forbidden"]).await;
        bench.until_journal(&["endpoint-attached Calico_ep"; 2]).await;

        assert_ne!(windows.powershell(boot_time).await, before.trim());
        let kept: Vec<_> =
            windows.networks().await.into_iter().filter(|now| networks.contains(now)).collect();
        assert_eq!(kept, networks[..1]);
        assert_ne!(windows.read(r"C:\k\kube-proxy.conf").await, proxy);
        assert_eq!(windows.violations().await, [""; 0]);
    }
}
