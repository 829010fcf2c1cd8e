//! A real VM's disk. Each learns who it is from `/etc/vm.env`. One whose user data is a script also gets
//! what a cloud's node image has: containerd, a kubelet that waits to be enabled, and a unit that runs the script.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use super::LocalVm;
use super::server::Settings;
use crate::cluster::kubeadm;
use crate::{SandboxHost, util};

const KUBELET_UNIT: &str = "\
[Unit]
Wants=containerd.service
After=containerd.service
StartLimitIntervalSec=0

[Service]
EnvironmentFile=-/etc/default/kubelet
ExecStartPre=/usr/bin/ctr --namespace k8s.io images import /srv/kit/images.tar
ExecStart=/srv/kit/kubelet --config=/etc/kubernetes/kubelet.json --kubeconfig=/etc/kubernetes/kubelet.conf \
--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf $KUBELET_EXTRA_ARGS
Restart=always
RestartSec=1

[Install]
WantedBy=multi-user.target
";

const USER_DATA_UNIT: &str = "\
[Unit]
ConditionPathExists=!/var/log/user-data.done

[Service]
Type=oneshot
ExecStart=/etc/user-data
ExecStartPost=/usr/bin/touch /var/log/user-data.done
StandardOutput=append:/var/log/user-data.log
";

pub(super) fn fill(
    host: &SandboxHost,
    vm: &LocalVm,
    script: Option<&[u8]>,
    settings: &Settings,
) -> Result<()> {
    let disk = Disk(host.disk());
    let identity = format!("PROVIDER_ID={}\nZONE={}\nADDRESS={}\n", vm.provider_id(), vm.zone, vm.address);
    disk.write("etc/vm.env", 0o644, identity)?;
    let Some(script) = script else { return Ok(()) };

    disk.write("etc/user-data", 0o700, script)?;
    disk.write("etc/systemd/system/user-data.service", 0o644, USER_DATA_UNIT)?;
    let wanted = disk.place("etc/systemd/system/multi-user.target.wants/user-data.service")?;
    link(Path::new("../user-data.service"), &wanted)?;

    util::create_dir(&host.shares())?;
    link(&settings.kit_dir, &host.shares().join("kit"))?;
    disk.write("etc/systemd/system/kubelet.service", 0o644, KUBELET_UNIT)?;
    disk.write("etc/kubernetes/kubelet.json", 0o644, kubelet_config(settings)?)?;
    disk.write("etc/containerd/config.toml", 0o644, containerd_config(settings)?)?;
    for directory in ["etc/kubernetes/pki", "etc/kubernetes/manifests"] {
        disk.make_dir(Path::new(directory))?;
    }
    let mut files = settings.profile.files.iter();
    files.try_for_each(|file| disk.write(file.path.trim_start_matches('/'), 0o644, &file.content))
}

fn kubelet_config(settings: &Settings) -> Result<String> {
    let mut config: Map<String, Value> =
        serde_saphyr::from_str(&kubeadm::kubelet_config(settings.simulation.lease_seconds))?;
    config.extend(settings.profile.kubelet.clone());
    config.insert("containerRuntimeEndpoint".into(), "unix:///run/containerd/containerd.sock".into());
    config.insert("serverTLSBootstrap".into(), true.into());
    Ok(serde_json::to_string_pretty(&config)?)
}

fn containerd_config(settings: &Settings) -> Result<String> {
    let mut config = json!(settings.profile.containerd);
    let cni = config.pointer_mut("/plugins/io.containerd.grpc.v1.cri/cni").and_then(Value::as_object_mut);
    // This is where Debian has the plugins.
    cni.context("the profile has no CNI settings")?.insert("bin_dir".into(), "/usr/lib/cni".into());
    Ok(format!("version = 2\n{}", toml::to_string(&config)?))
}

fn link(target: &Path, path: &Path) -> Result<()> {
    symlink(target, path).with_context(|| format!("cannot create {}", path.display()))
}

struct Disk(PathBuf);

impl Disk {
    fn write(&self, path: &str, mode: u32, content: impl AsRef<[u8]>) -> Result<()> {
        let path = self.place(path)?;
        util::write(&path, content)?;
        set_mode(&path, mode)
    }

    /// Makes the folder of `path`, and returns where that file goes.
    fn place(&self, path: &str) -> Result<PathBuf> {
        Path::new(path).parent().map(|parent| self.make_dir(parent)).transpose()?;
        Ok(self.0.join(path))
    }

    /// These folders cover the system's own, so their modes must not depend on the umask.
    fn make_dir(&self, path: &Path) -> Result<()> {
        util::create_dir(&self.0.join(path))?;
        path.ancestors().try_for_each(|folder| set_mode(&self.0.join(folder), 0o755))
    }
}

fn set_mode(path: &Path, mode: u32) -> Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
        .with_context(|| format!("cannot set the mode of {}", path.display()))
}
