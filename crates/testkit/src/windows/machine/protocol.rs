//! Requests to the manager: a line of JSON, answered by another.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::state::Task;

pub(crate) const SOCKET: &str = "/run/stand-in.socket";

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "op")]
pub(crate) enum Request {
    /// An SSH command begins.
    Login,
    /// A service's program has connected to the service control manager.
    Ready {
        pid: u32,
    },
    /// Whether this program runs as a service.
    Serving {
        program: String,
    },
    Sc {
        arguments: Vec<String>,
    },
    Ctr {
        arguments: Vec<String>,
    },
    /// What a HostProcess pod leaves in containerd.
    RunContainer {
        id: String,
    },
    Cim {
        class: String,
    },
    GetFeature,
    InstallFeature,
    Restart,
    GetKey {
        path: String,
    },
    SetValue {
        path: String,
        name: String,
        value: Value,
        force: bool,
    },
    RemoveValue {
        path: String,
        name: String,
    },
    GetAcl {
        path: String,
    },
    SetAcl {
        path: String,
        sddl: String,
    },
    GetRules,
    NewRule {
        name: String,
        rule: Value,
    },
    RemoveRule {
        name: String,
    },
    GetTasks,
    RegisterTask {
        task: Task,
        force: bool,
    },
    StartTask {
        name: String,
    },
    StopTask {
        name: String,
    },
    UnregisterTask {
        name: String,
    },
    GetNetworks,
    GetEndpoints,
    /// Does nothing if a network has that name. Answers with the network's identifier.
    EnsureNetwork {
        name: String,
        kind: String,
        subnet: String,
        persistent: bool,
    },
    RemoveNetwork {
        id: String,
    },
    HnsCall {
        method: String,
        path: String,
        body: String,
    },
}

impl Request {
    pub(crate) fn needs_administrator(&self) -> bool {
        !matches!(
            self,
            Self::Login | Self::Cim { .. } | Self::GetFeature | Self::GetKey { .. } | Self::GetAcl { .. }
        )
    }

    pub(crate) fn send(self) -> Result<Value> {
        // sshd may answer a moment before the manager does.
        let connect = |_| UnixStream::connect(SOCKET).inspect_err(|_| std::thread::sleep(RETRY)).ok();
        let mut stream = (0..3000).find_map(connect).context("the stand-in's manager is not running")?;
        let administrator = nix::unistd::geteuid().is_root();
        let line = serde_json::to_string(&Envelope { administrator, request: self })? + "\n";
        stream.write_all(line.as_bytes())?;
        let mut answer = String::new();
        BufReader::new(stream).read_line(&mut answer)?;
        serde_json::from_str::<Answer>(&answer)?.map_err(|error| anyhow!(error))
    }
}

const RETRY: Duration = Duration::from_millis(20);

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Envelope {
    pub administrator: bool,
    pub request: Request,
}

pub(crate) type Answer = Result<Value, String>;

/// How a console program ended.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Console {
    pub code: u32,
    pub stdout: Vec<String>,
    pub stderr: Vec<String>,
}
