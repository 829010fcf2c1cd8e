//! Puts the stand-in on a host's disk, before its first boot.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tokio::process::Command;
use tokio::sync::OnceCell;

use super::machine::state::{Feature, Folder, Service, StartMode, State, Status};
use super::{WindowsHost, WindowsOptions};

const LAUNCH: &str = "/srv/stand-in/lib/loader --library-path /srv/stand-in/lib /srv/stand-in/program";
const SCRIPTS: [(&str, &str); 5] = [
    ("Start.ps1", include_str!("powershell/Start.ps1")),
    ("System.ps1", include_str!("powershell/System.ps1")),
    ("Tasks.ps1", include_str!("powershell/Tasks.ps1")),
    ("Network.ps1", include_str!("powershell/Network.ps1")),
    ("HnsType.ps1", include_str!("powershell/HnsType.ps1")),
];

pub(super) async fn install(windows: &WindowsHost, options: WindowsOptions) -> Result<()> {
    static PROGRAM: OnceCell<PathBuf> = OnceCell::const_new();
    let program = PROGRAM.get_or_try_init(build_program).await?;
    let pwsh = boatswain_sandbox::powershell().await?;
    let (home, drive) = (&windows.folder.0, &windows.drive);

    for folder in ["bin", "lib", "powershell"] {
        fs::create_dir_all(home.join(folder))?;
    }
    let installation = pwsh.ancestors().nth(2).context("PowerShell has no folder")?;
    symlink(installation, windows.host.shares().join("powershell"))?;
    fs::hard_link(program, home.join("program"))
        .or_else(|_| fs::copy(program, home.join("program")).map(drop))?;
    copy_libraries(&home.join("lib"))?;
    for (name, script) in SCRIPTS {
        fs::write(home.join("powershell").join(name), script)?;
    }
    for (name, role) in
        [("login", "login"), ("bin/powershell.exe", "powershell"), ("bin/powershell", "powershell")]
    {
        write_with_mode(&home.join(name), &format!("#!/bin/sh\nexec {LAUNCH} {role} \"$@\"\n"), 0o755)?;
    }
    for record in [Folder::JOURNAL, Folder::VIOLATIONS] {
        write_with_mode(&home.join(record), "", 0o666)?;
    }
    windows.folder.save(Folder::SETTINGS, &windows.settings)?;
    windows.folder.save(Folder::STATE, &factory_state(options))?;

    for folder in [r"C:\Windows\Temp", r"C:\Windows\System32", r"C:\ProgramData\ssh", r"C:\Program Files"] {
        fs::create_dir_all(drive.locate(folder)?)?;
    }
    drive.write(r"C:\Temp\notes.txt", "Someone else's file.\r\n")?;
    install_unit(&windows.host.disk().join("etc/systemd/system"))
}

/// Cargo builds another package's program for neither a test nor a benchmark, so this asks for it. With
/// these arguments, the dependencies that the workspace's tests were built with are used again.
async fn build_program() -> Result<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([
        "test",
        "--workspace",
        "--test=stand_in",
        "--no-run",
        "--message-format=json-render-diagnostics",
    ]);
    // Build scripts would take the variables that describe the running test for a change.
    let describes_test = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in std::env::vars_os().filter(|(name, _)| describes_test(&name.to_string_lossy())) {
        cargo.env_remove(name);
    }
    let output = cargo.current_dir(env!("CARGO_MANIFEST_DIR")).stdin(Stdio::null()).output().await?;
    ensure!(
        output.status.success(),
        "cannot build the stand-in: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    let mut messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().flatten();
    let built = messages.find(|message| message["target"]["name"] == "windows-stand-in");
    built.and_then(|built| built["executable"].as_str().map(PathBuf::from)).context("cargo built no stand-in")
}

/// The shared libraries of this process, which are the program's too.
fn copy_libraries(folder: &Path) -> Result<()> {
    for line in fs::read_to_string("/proc/self/maps")?.lines() {
        let path = line.split_whitespace().nth(5).unwrap_or_default();
        let name = path.rsplit('/').next().unwrap_or_default();
        let copy = folder.join(if name.starts_with("ld-") { "loader" } else { name });
        if name.contains(".so") && !copy.exists() {
            fs::copy(path, copy).with_context(|| format!("cannot copy {path}"))?;
        }
    }
    Ok(())
}

fn install_unit(units: &Path) -> Result<()> {
    let unit = format!(
        "[Unit]\nBefore=ssh.service\n\n[Service]\nExecStartPre={LAUNCH} setup\nExecStart={LAUNCH} manager\n\
         StandardOutput=append:/srv/stand-in/log\n"
    );
    fs::create_dir_all(units.join("multi-user.target.wants"))?;
    fs::write(units.join("stand-in.service"), unit)?;
    Ok(symlink("../stand-in.service", units.join("multi-user.target.wants/stand-in.service"))?)
}

fn write_with_mode(path: &Path, content: &str, mode: u32) -> Result<()> {
    fs::write(path, content)?;
    Ok(fs::set_permissions(path, Permissions::from_mode(mode))?)
}

fn factory_state(options: WindowsOptions) -> State {
    let sshd = Service {
        name: "sshd".to_owned(),
        display_name: "OpenSSH SSH Server".to_owned(),
        command_line: r"C:\Windows\System32\OpenSSH\sshd.exe".to_owned(),
        start_mode: StartMode::Auto,
        status: Status::Running,
        built_in: true,
        ..Service::default()
    };
    let rule = "OpenSSH-Server-In-TCP";
    let described = json!({
        "Name": rule,
        "DisplayName": rule,
        "Enabled": "True",
        "Direction": "Inbound",
        "Action": "Allow",
    });
    State {
        containers_feature: if options.containers_installed {
            Feature::Installed
        } else {
            Feature::Available
        },
        services: [(sshd.name.clone(), sshd)].into(),
        firewall: [(rule.to_lowercase(), described)].into(),
        ..State::default()
    }
}
