//! What a person can do to VMs behind the controller's back.

use anyhow::{Context, Result, bail};
use boatswain_cloud::{VmState, instance_id};

use super::client::Client;
use super::protocol::{Call, Change, Filter};
use super::{LocalVm, VmMode};
use crate::SandboxHost;
use crate::enter::Launcher;

/// A sandbox's cloud console. A VM goes by its ID, its provider ID, its host name or its Machine's name.
/// Each change returns when it is complete.
pub struct Console {
    launcher: Launcher,
    client: Client,
}

impl Console {
    pub(crate) fn new(launcher: Launcher) -> Self {
        Self { client: Client::new(launcher.folder.path().to_owned()), launcher }
    }

    /// Every VM that is not forgotten, oldest first.
    pub async fn list(&self) -> Result<Vec<LocalVm>> {
        Ok(self.client.vms(Call::List(Filter::All)).await?)
    }

    /// Cuts its power. The disk is kept.
    pub async fn stop(&self, vm: &str) -> Result<LocalVm> {
        self.change(vm, Change::Stop).await
    }

    /// Boots one that is stopped or held.
    pub async fn start(&self, vm: &str) -> Result<LocalVm> {
        self.change(vm, Change::Start).await
    }

    /// Terminates it. It stays in the list, as terminated.
    pub async fn destroy(&self, vm: &str) -> Result<LocalVm> {
        self.change(vm, Change::Terminate).await
    }

    /// Terminates it, and makes the cloud deny that it exists.
    pub async fn forget(&self, vm: &str) -> Result<LocalVm> {
        self.change(vm, Change::Forget).await
    }

    /// Has the cloud refuse the next `calls` of controllers as too many, and returns when it has.
    pub async fn throttle(&self, calls: u32) -> Result<()> {
        Ok(self.client.vms::<LocalVm>(Call::Throttle(calls)).await.map(drop)?)
    }

    /// The host that it is.
    pub async fn host(&self, vm: &str) -> Result<SandboxHost> {
        match self.find(vm).await? {
            LocalVm { state: VmState::Terminated, id, .. } => bail!("the VM {id} is terminated"),
            LocalVm { mode: VmMode::Host, hostname, .. } => SandboxHost::find(&self.launcher, &hostname),
            LocalVm { id, mode, .. } => bail!("the VM {id} is {}, and has no host", mode.word()),
        }
    }

    async fn change(&self, vm: &str, change: Change) -> Result<LocalVm> {
        let id = self.find(vm).await?.id;
        let changed = self.client.vms(Call::Change { id: id.clone(), change, wait: true }).await?.pop();
        changed.with_context(|| format!("the VM {id} no longer exists"))
    }

    async fn find(&self, wanted: &str) -> Result<LocalVm> {
        let mut found = self.list().await?;
        found.retain(|vm| vm.id == instance_id(wanted) || vm.hostname == wanted || vm.machine == wanted);
        // Names pass from terminated VMs to new ones.
        if found.iter().any(|vm| vm.state != VmState::Terminated) {
            found.retain(|vm| vm.state != VmState::Terminated);
        }
        match found.as_slice() {
            [vm] => Ok(vm.clone()),
            [] => bail!("there is no VM {wanted:?}; `boatswain sandbox vm list` shows them"),
            several => {
                let ids: Vec<&str> = several.iter().map(|vm| vm.id.as_str()).collect();
                bail!("several VMs go by {wanted:?}; give one of their IDs: {}", ids.join(", "))
            }
        }
    }
}
