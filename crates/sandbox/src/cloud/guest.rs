//! What runs on a VM: making it, and switching it on and off.

use std::collections::VecDeque;
use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Context, Result};
use boatswain_cloud::{CloudError, ErrorClass, VmState};
use parking_lot::Mutex;

use super::protocol::Parameters;
use super::server::Settings;
use super::{LocalVm, VmMode, disk};
use crate::enter::Launcher;
use crate::folder::Isolation;
use crate::simulated::Simulation;
use crate::{HostOptions, KubeletOptions, SandboxHost, SimulatedKubelet, util};

/// VMs that are no hosts have addresses from here up. On loopback, `kubectl logs` dials no other machine.
const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 64, 0, 1);

pub(super) enum Guest {
    Host(SandboxHost),
    Kubelet(SimulatedKubelet),
}

impl Guest {
    pub(super) async fn power_on(&mut self) -> Result<()> {
        match self {
            Self::Host(host) => host.power_on().await?,
            Self::Kubelet(kubelet) => kubelet.power_on(),
        }
        Ok(())
    }

    pub(super) async fn power_off(&mut self) -> Result<()> {
        match self {
            Self::Host(host) => host.power_off().await?,
            Self::Kubelet(kubelet) => kubelet.power_off().await,
        }
        Ok(())
    }
}

pub(super) struct Factory {
    launcher: Launcher,
    isolation: Option<Isolation>,
    settings: Settings,
    simulation: Arc<Simulation>,
    /// Terminated hosts, oldest first. Their names and addresses are given out again when no other is left.
    scrapped: Mutex<VecDeque<SandboxHost>>,
}

impl Factory {
    pub(super) fn new(launcher: Launcher, isolation: Option<Isolation>, settings: Settings) -> Self {
        let simulation = Arc::new(settings.simulation.clone());
        Self { launcher, isolation, settings, simulation, scrapped: Mutex::default() }
    }

    /// The cloud's VM number `serial`, switched off.
    pub(super) fn make(
        &self,
        serial: usize,
        parameters: Parameters,
        user_data: &[u8],
    ) -> Result<(LocalVm, Option<Guest>), CloudError> {
        let Parameters { mode, zone, owner, .. } = parameters;
        let id = format!("vm-{}", hex::encode(rand::random::<[u8; 6]>()));
        let offset = u32::try_from(serial).unwrap_or_default();
        let mut vm = LocalVm {
            hostname: id.clone(),
            id,
            state: VmState::Pending,
            mode,
            zone,
            address: FIRST_ADDRESS.to_bits().saturating_add(offset).into(),
            cluster: owner.cluster,
            machine: owner.name,
            machine_uid: owner.uid,
        };
        let guest = match mode {
            VmMode::Instant => None,
            VmMode::Simulated => self.make_kubelet(&vm, user_data).map(Guest::Kubelet),
            VmMode::Host => Some(Guest::Host(self.make_host(&mut vm, user_data).map_err(|error| {
                CloudError::new(ErrorClass::Capacity, format!("cannot make a host: {error:#}"))
            })?)),
        };
        Ok((vm, guest))
    }

    pub(super) async fn scrap(&self, guest: &mut Guest) -> Result<()> {
        guest.power_off().await?;
        if let Guest::Host(host) = guest {
            let emptied = host.clone();
            util::blocking(move || emptied.erase()).await?;
            self.scrapped.lock().push_back(host.clone());
        }
        Ok(())
    }

    /// Without a token the VM runs and never joins, as a real one would.
    fn make_kubelet(&self, vm: &LocalVm, user_data: &[u8]) -> Option<SimulatedKubelet> {
        let Some(token) = bootstrap_token(&String::from_utf8_lossy(user_data)).map(str::to_owned) else {
            eprintln!("{} will not join: its user data holds no bootstrap token", vm.id);
            return None;
        };
        Some(self.simulation.switched_off(KubeletOptions {
            address: vm.address.into(),
            token: Some(token),
            serving_certificate: true,
            provider_id: Some(vm.provider_id()),
            ..KubeletOptions::named(&vm.hostname)
        }))
    }

    fn make_host(&self, vm: &mut LocalVm, user_data: &[u8]) -> Result<SandboxHost> {
        let real = self.isolation.as_ref().zip(self.settings.image.as_ref());
        let (isolation, image) = real.context("the sandbox is simulated")?;
        let script = user_data.starts_with(b"#!").then_some(user_data);
        let options = HostOptions { preinstalled: script.is_some() };
        let create =
            || SandboxHost::create(&self.launcher, isolation, image, &self.settings.ssh_key, options);
        let host = create().or_else(|full| {
            self.scrapped.lock().pop_front().ok_or(full)?.remove()?;
            create()
        })?;
        (vm.hostname, vm.address) = (host.name().to_owned(), host.address());
        match disk::fill(&host, vm, script, &self.settings) {
            Ok(()) => Ok(host),
            Err(error) => host.remove().and(Err(error)),
        }
    }
}

/// The first word that has the form of a bootstrap token.
fn bootstrap_token(user_data: &str) -> Option<&str> {
    let part = |text: &str, length| {
        text.len() == length && text.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
    };
    let mut words = user_data.split(|c: char| !c.is_ascii_alphanumeric() && c != '.');
    words.find(|word| word.split_once('.').is_some_and(|(id, secret)| part(id, 6) && part(secret, 16)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_found_in_any_kind_of_user_data() {
        let token = "abc123.0123456789abcdef";
        for text in [token.to_owned(), format!("a.b\r\ntoken: {token}\r\n"), format!(r#"{{"t":"{token}"}}"#)]
        {
            assert_eq!(bootstrap_token(&text), Some(token));
        }
        for text in
            ["", "{{boatswain.bootstrapToken}}", "xabc123.0123456789abcdef", "abc123.0123456789abcdef.io"]
        {
            assert_eq!(bootstrap_token(text), None);
        }
    }
}
