//! Reads the agent's answer. A host's words are outside input: none of it is trusted to be well formed.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use boatswain_api::{Arch, Os};
use jiff::Timestamp;
use serde::Deserialize;

use crate::{
    agent::{ReportError, client_certificate, last_line, without_passwords},
    probe::{Containers, FileState, Ledger, Owner, Probe, Service, ServiceState, WindowsState},
    ssh::Output,
    target::PUBLIC,
};

/// Windows Server 2019.
const OLDEST_BUILD: u32 = 17763;
/// A Node's name is also a label's value.
const NAME_LIMIT: usize = 63;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Answer {
    Probe(Box<Report>),
    Failure(String),
    Refusal(Refusal),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Refusal {
    NotAdministrator,
    LaterFormat,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    build: u32,
    server: bool,
    arch: String,
    hostname: String,
    uuid: String,
    connection: String,
    containers: Feature,
    reboot_asked: Option<i64>,
    upstream: bool,
    #[serde(rename = "kubeletIP")]
    kubelet_ip: String,
    kubelet_sign: String,
    foreign_services: BTreeSet<String>,
    lapses: Vec<String>,
    files: Vec<File>,
    services: BTreeMap<String, Unit>,
    certificate: String,
    has_token: bool,
    has_records: bool,
    staged: BTreeSet<String>,
    ledger: Records,
    time: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Feature {
    Ready,
    Absent,
    RebootNeeded,
}

#[derive(Deserialize)]
struct File {
    path: String,
    stamp: String,
    sha256: Option<String>,
}

#[derive(Deserialize)]
struct Unit {
    enabled: bool,
    started: bool,
    stale: bool,
    crash: Option<String>,
    waiting: Option<String>,
    run: Option<i64>,
    idle: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Records {
    owner: Option<String>,
    revision: Option<String>,
    files: BTreeSet<String>,
    imported: BTreeSet<String>,
    started: Option<i64>,
    token_id: Option<String>,
    can_roll_back: Option<bool>,
    reboots: Option<u32>,
}

/// The exit status says nothing: a PowerShell login shell changes it, and a reboot may swallow it.
pub(crate) fn read_report(
    output: &Output,
    previous: Option<&Probe>,
    now: Timestamp,
) -> Result<Probe, ReportError> {
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    let Some(answer) = answer_in(&stdout) else {
        let words = complaint(&stderr).unwrap_or_else(|| "it printed no error".to_owned());
        return Err(match output.status {
            None => ReportError::Cut,
            Some(_) if stdout.contains("boatswain-begin") => ReportError::Failed(words),
            Some(_) => ReportError::NoAgent(words),
        });
    };
    match serde_json::from_str(&answer) {
        Ok(Answer::Probe(report)) => report.into_probe(previous, now),
        Ok(Answer::Failure(words)) => Err(ReportError::Failed(without_passwords(&words))),
        Ok(Answer::Refusal(Refusal::NotAdministrator)) => Err(ReportError::NotAdministrator),
        Ok(Answer::Refusal(Refusal::LaterFormat)) => {
            Err(ReportError::Unsupported("a later boatswain keeps its records".to_owned()))
        }
        Err(error) => Err(ReportError::Failed(format!("its answer cannot be read: {error}"))),
    }
}

/// A console may break a long line, and the answer itself has no line breaks.
pub(super) fn answer_in(stdout: &str) -> Option<String> {
    let joined = stdout.replace(['\r', '\n'], "");
    Some(joined.split_once("boatswain-answer ")?.1.rsplit_once(" boatswain-end")?.0.to_owned())
}

/// The first error on standard error, which PowerShell wraps in XML.
fn complaint(stderr: &str) -> Option<String> {
    let wrapped = stderr.split_once(r#"<S S="Error">"#).and_then(|(_, rest)| rest.split_once("</S>"));
    match wrapped {
        Some((error, _)) => last_line(&error.replace("_x000D_", "").replace("_x000A_", "")),
        None => {
            let plain =
                stderr.lines().filter(|line| !line.starts_with("#< CLIXML") && !line.starts_with("<Objs"));
            last_line(&plain.collect::<Vec<_>>().join(" "))
        }
    }
}

/// How long the agent said that it paused, whether or not it lived to answer.
pub(crate) fn idle_time(output: &Output) -> Duration {
    let stdout = String::from_utf8_lossy(&output.stdout);
    let pauses =
        stdout.lines().filter_map(|line| line.strip_prefix("boatswain-idle ")?.trim().parse::<u32>().ok());
    Duration::from_millis(pauses.map(u64::from).sum())
}

impl Report {
    fn into_probe(self, previous: Option<&Probe>, now: Timestamp) -> Result<Probe, ReportError> {
        let unsupported = |what: String| Err(ReportError::Unsupported(what));
        if !self.server {
            return unsupported("it runs a desktop edition of Windows".to_owned());
        }
        if self.build < OLDEST_BUILD {
            return unsupported(format!("its Windows build, {}, is older than Server 2019", self.build));
        }
        let Some(arch) = Arch::from_name(&self.arch.to_ascii_lowercase()) else {
            return unsupported(format!("its processor is {}", self.arch));
        };
        let machine_id = self.uuid.trim_matches(['{', '}']).to_ascii_lowercase();
        if machine_id.len() != 36 || !machine_id.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
        {
            return unsupported("it has no system UUID".to_owned());
        }
        let time = |milliseconds: i64| Timestamp::from_millisecond(milliseconds).ok();
        let clock =
            time(self.time).ok_or_else(|| ReportError::Failed("its clock cannot be read".to_owned()))?;
        let containers = match (self.containers, self.reboot_asked.and_then(time)) {
            (_, Some(asked)) => Containers::Rebooting { asked },
            (Feature::Ready, None) => Containers::Ready,
            (Feature::Absent, None) => Containers::Absent,
            (Feature::RebootNeeded, None) => Containers::RebootNeeded,
        };
        let network = self.services.get(Service::Network.name());
        let records = self.ledger;
        let said = |text: String| Some(text).filter(|text| !text.is_empty());
        Ok(Probe {
            os: Os::Windows,
            arch,
            hostname: host_name(&self.hostname),
            machine_id,
            local_address: self.connection.split(' ').nth(2).unwrap_or_default().to_owned(),
            clock_offset: clock.duration_since(now),
            swap_enabled: false,
            uses_resolved: false,
            programs: BTreeMap::new(),
            kubelet_sign: said(self.kubelet_sign),
            files: self.files.into_iter().filter_map(|file| file.into_state(previous)).collect(),
            services: Service::ALL
                .into_iter()
                .filter_map(|service| Some((service, self.services.get(service.name())?.state())))
                .collect(),
            client_certificate: client_certificate(&self.certificate),
            token_id: records.token_id.filter(|_| self.has_token),
            windows: WindowsState {
                containers,
                reboots: records.reboots.unwrap_or_default(),
                upstream: self.upstream,
                kubelet_ip: said(self.kubelet_ip),
                foreign_services: self.foreign_services,
                lapses: self.lapses,
                has_records: self.has_records,
                network_run: network.and_then(|unit| Some((unit.run?, Duration::from_millis(unit.idle?)))),
            },
            ledger: Ledger {
                owner: records.owner.as_deref().map(Owner::parse),
                revision: records.revision,
                files: records.files,
                staged: self.staged,
                imported: records.imported,
                started: records.started.and_then(|started| Timestamp::from_second(started / 1000).ok()),
                can_roll_back: records.can_roll_back.unwrap_or_default(),
            },
        })
    }
}

/// A cloud may give several names, or one too long for a Node.
fn host_name(reported: &str) -> String {
    let name = reported.split_whitespace().next().unwrap_or_default();
    if name.len() <= NAME_LIMIT {
        return name.to_owned();
    }
    name.chars().take_while(|character| *character != '.').take(NAME_LIMIT).collect()
}

impl File {
    fn into_state(self, previous: Option<&Probe>) -> Option<(String, FileState)> {
        let sha256 = self.sha256.or_else(|| Some(previous?.files.get(&self.path)?.sha256.clone()))?;
        Some((self.path, FileState { sha256, mode: PUBLIC, stamp: self.stamp }))
    }
}

impl Unit {
    fn state(&self) -> ServiceState {
        ServiceState {
            enabled: self.enabled,
            started: self.started,
            stale: self.stale,
            crash: self.crash.as_deref().map(without_passwords),
            waiting: self.waiting.as_deref().map(without_passwords),
        }
    }
}
