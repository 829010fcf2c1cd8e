//! What the stand-in remembers, and the folder in which it shares that with the test.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Write;
use std::net::Ipv4Addr;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::HOME;
use super::acl::Acls;
use crate::windows::Shell;

/// What never changes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Settings {
    pub shell: Shell,
    pub german: bool,
    pub host_name: String,
    pub address: Ipv4Addr,
    pub uuid: String,
}

impl Settings {
    /// The wording in the host's display language.
    pub(crate) fn say<'a>(&self, english: &'a str, german: &'a str) -> &'a str {
        if self.german { german } else { english }
    }
}

/// Names are keyed in lower case, since Windows ignores theirs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct State {
    pub boots: u32,
    pub boot_milliseconds: i64,
    pub containers_feature: Feature,
    pub services: BTreeMap<String, Service>,
    pub tasks: BTreeMap<String, Task>,
    pub firewall: BTreeMap<String, Value>,
    pub networks: Vec<Network>,
    pub endpoints: Vec<Endpoint>,
    pub addresses_allotted: u32,
    pub acls: Acls,
    pub images: BTreeSet<String>,
    /// Whether each container has a running task.
    pub containers: BTreeMap<String, bool>,
    pub ssh_commands: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Feature {
    #[default]
    Available,
    InstallPending,
    Installed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Service {
    pub name: String,
    pub display_name: String,
    pub description: Option<String>,
    pub command_line: String,
    pub start_mode: StartMode,
    pub dependencies: Vec<String>,
    /// The registry values that have no field here.
    pub values: BTreeMap<String, Value>,
    /// For each failure in turn, the milliseconds until a restart, if there is to be one.
    pub failure_actions: Vec<Option<u64>>,
    pub failure_reset_seconds: u64,
    /// A part of Windows, which runs without a process here.
    pub built_in: bool,
    pub status: Status,
    pub pid: u32,
    pub exit_code: u32,
}

impl Service {
    /// The `NAME=value` lines of its `Environment`, which counts only as a MultiString.
    pub(crate) fn environment(&self) -> Vec<String> {
        let lines = self.values.get("Environment").cloned().map(serde_json::from_value);
        lines.and_then(Result::ok).unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum StartMode {
    Auto,
    #[default]
    Manual,
    Disabled,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Status {
    #[default]
    Stopped,
    StartPending,
    Running,
    StopPending,
}

impl Status {
    /// As `Win32_Service` has it, in every display language.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Stopped => "Stopped",
            Self::StartPending => "Start Pending",
            Self::Running => "Running",
            Self::StopPending => "Stop Pending",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Task {
    pub name: String,
    pub execute: String,
    pub arguments: String,
    pub at_startup: bool,
    /// Only a service account's task runs while nobody is logged on at the console.
    pub unattended: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Network {
    pub id: String,
    pub name: String,
    pub kind: String,
    pub subnet: String,
    pub persistent: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Endpoint {
    pub id: String,
    pub name: String,
    pub network: String,
    pub address: Ipv4Addr,
    pub attached: bool,
}

/// A random identifier in upper case, as Windows writes them.
pub(crate) fn new_guid() -> String {
    [4, 2, 2, 2, 6].map(|length| hex::encode_upper(&rand::random::<[u8; 6]>()[..length])).join("-")
}

/// The shared folder. Beside the state, a test's wishes are files in it.
#[derive(Clone, Debug)]
pub(crate) struct Folder(pub PathBuf);

impl Folder {
    pub(crate) const SETTINGS: &str = "settings.json";
    pub(crate) const STATE: &str = "state.json";
    pub(crate) const JOURNAL: &str = "journal";
    pub(crate) const VIOLATIONS: &str = "violations";
    pub(crate) const HOLD_REBOOT: &str = "hold-reboot";
    pub(crate) const PLUGIN: &str = "plugin.json";
    pub(crate) const UPSTREAM_SERVICES: &str = "upstream-services.json";

    pub(crate) fn inside() -> Self {
        Self(HOME.into())
    }

    pub(crate) fn settings(&self) -> Result<Settings> {
        self.load(Self::SETTINGS)
    }

    pub(crate) fn state(&self) -> Result<State> {
        self.load(Self::STATE)
    }

    pub(crate) fn linger_flag(&self, service: &str) -> PathBuf {
        self.0.join(format!("linger-{}", service.to_lowercase()))
    }

    pub(crate) fn load<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let text = fs::read(self.0.join(name)).with_context(|| format!("cannot read {name}"))?;
        serde_json::from_slice(&text).with_context(|| format!("cannot parse {name}"))
    }

    pub(crate) fn save(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let draft = self.0.join(format!("{name}.new"));
        fs::write(&draft, serde_json::to_vec(value)?)?;
        fs::rename(draft, self.0.join(name)).with_context(|| format!("cannot save {name}"))
    }

    pub(crate) fn journal(&self, line: impl AsRef<str>) {
        self.append(Self::JOURNAL, line.as_ref());
    }

    pub(crate) fn violation(&self, line: impl AsRef<str>) {
        self.append(Self::VIOLATIONS, line.as_ref());
    }

    pub(crate) fn lines(&self, name: &str) -> Vec<String> {
        let text = fs::read_to_string(self.0.join(name)).expect("cannot read a record of the stand-in");
        text.lines().map(str::to_owned).collect()
    }

    fn append(&self, name: &str, line: &str) {
        let file = File::options().append(true).open(self.0.join(name));
        let written = file.and_then(|mut file| file.write_all(format!("{line}\n").as_bytes()));
        written.expect("cannot add to a record of the stand-in");
    }
}
