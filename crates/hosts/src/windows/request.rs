//! Encodes changes and a probe as the input of the agent. All that varies travels as JSON data, and large
//! files by SFTP.

use base64::{Engine, engine::general_purpose::STANDARD};
use boatswain_api::Flavour;
use serde_json::{Value, json};

use crate::{
    agent::{Command, Request},
    change::Change,
    openshift::Platform,
    probe::ADOPTED_REVISION,
    ssh::{Input, Upload},
    target::{PRIVATE, Source},
};

macro_rules! scripts {
    ($($name:literal),+) => { concat!($(include_str!(concat!("scripts/", $name, ".ps1"))),+) };
}

const BOOTSTRAP: &str = scripts!("bootstrap");
const AGENT: &str = scripts!(
    "common",
    "control",
    "hns",
    "ledger",
    "files",
    "services",
    "surroundings",
    "adopt",
    "clean",
    "probe",
    "agent"
);
pub(super) const NETWORK_TASK: &str = scripts!("common", "control", "hns", "network-task");
pub(super) const LOGS: &str = scripts!("common", "logs");
const LEAVE_TASK: &str = scripts!("common", "hns", "leave-task");
/// As SFTP spells it.
const INCOMING: [&str; 2] = ["/C:/Program Files/boatswain", "/C:/Program Files/boatswain/incoming"];

/// The one command that is ever run. It has no character that cmd.exe or PowerShell would read differently.
pub(super) fn command_line() -> String {
    let script: Vec<u8> = BOOTSTRAP.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let script = STANDARD.encode(script);
    format!("powershell.exe -NoProfile -NonInteractive -ExecutionPolicy Bypass -EncodedCommand {script}")
}

pub(crate) fn encode(request: &Request<'_>) -> Command {
    let files = request.previous.iter().flat_map(|probe| &probe.files);
    let data = json!({
        "us": request.us.to_string(),
        "owner": request.previous.and_then(|probe| probe.ledger.owner.as_ref()).map_or(String::new(), ToString::to_string),
        "platform": request.named_by.and_then(platform_word),
        "known": files.map(|(path, file)| json!({ "path": path, "stamp": file.stamp })).collect::<Vec<_>>(),
        "changes": request.changes.iter().map(|change| encode_change(change, request)).collect::<Vec<_>>(),
    });
    let input = format!("{}\n{}\n", STANDARD.encode(AGENT), ascii(&data));
    let kit_files = request.changes.iter().filter_map(|change| match change {
        Change::Stage(content) => match &content.source {
            Source::File(path) => Some((content.sha256.clone(), path.clone())),
            Source::Text(_) => None,
        },
        _ => None,
    });
    let files: Vec<_> = kit_files.collect();
    Command {
        line: command_line(),
        input: vec![Input::Bytes(input.into_bytes())],
        upload: (!files.is_empty()).then_some(Upload { folders: &INCOMING, files }),
    }
}

fn platform_word(platform: Platform) -> Option<&'static str> {
    match platform {
        Platform::Aws => Some("aws"),
        Platform::Gcp => Some("gcp"),
        Platform::VSphere => Some("vsphere"),
        Platform::Azure | Platform::Other => None,
    }
}

fn encode_change(change: &Change, request: &Request<'_>) -> Value {
    match change {
        Change::Claim { .. } => json!({ "do": "claim" }),
        Change::Adopt => json!({ "do": "adopt", "revision": ADOPTED_REVISION }),
        Change::EnableContainers => json!({ "do": "enableContainers" }),
        Change::Reboot => json!({ "do": "reboot" }),
        Change::Stage(content) => {
            let text = match &content.source {
                Source::Text(text) => Some(STANDARD.encode(text.as_bytes())),
                Source::File(_) => None,
            };
            json!({ "do": "stage", "sha256": content.sha256, "base64": text })
        }
        Change::KeepForRollback => json!({ "do": "keepForRollback" }),
        Change::MarkStale(service) => json!({ "do": "markStale", "service": service.name() }),
        Change::Record(paths) => json!({ "do": "record", "paths": paths }),
        Change::Write { path, mode, sha256 } => {
            json!({ "do": "write", "path": path, "sha256": sha256, "private": *mode == PRIVATE })
        }
        Change::Retire(path) => json!({ "do": "retire", "path": path }),
        Change::Configure(_) => json!({ "do": "configure" }),
        Change::SetRegistrationTaints(taints) => json!({ "do": "registration", "taints": taints }),
        Change::GiveToken => {
            json!({ "do": "giveToken", "id": request.token_id, "base64": STANDARD.encode(request.bootstrap_kubeconfig) })
        }
        Change::RemoveToken => json!({ "do": "removeToken" }),
        Change::Start(service) => json!({ "do": "start", "service": service.name() }),
        Change::Restart(service) => json!({ "do": "restart", "service": service.name() }),
        Change::Import(sha256) => json!({ "do": "import", "sha256": sha256 }),
        Change::Pull(image) => json!({ "do": "pull", "image": image }),
        Change::SetRevision(revision) => json!({ "do": "revision", "revision": revision }),
        Change::Commit => json!({ "do": "commit" }),
        Change::RollBack => json!({ "do": "rollBack" }),
        Change::Clean => {
            // Any other network belongs to the cluster's network plugin.
            let script = (request.flavour == Flavour::OpenShift).then(|| STANDARD.encode(LEAVE_TASK));
            json!({ "do": "clean", "leaveScript": script })
        }
    }
}

/// One line that reads the same in every code page.
fn ascii(data: &Value) -> String {
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ b' '..=b'~') => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    data.to_string().encode_utf16().map(escape).collect()
}
