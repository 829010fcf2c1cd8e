//! Encodes changes and a probe as the input of `agent.sh`.

use std::collections::BTreeSet;

use super::layout;
use crate::{
    agent::{Command, Request},
    change::Change,
    probe::Owner,
    ssh::Input,
    target::Source,
};

const AGENT: &str = include_str!("agent.sh");

/// The one command that the controller runs. It holds no user's text and no secret, means the same in any login
/// shell, and reads the agent a byte at a time so that the agent's input stays unread.
fn command_line(user: &str) -> String {
    let sudo = sudo(user);
    format!(
        r#"{sudo}sh -c 'read -r n && eval "$(dd bs=1 count=$n 2>/dev/null)"' boatswain "$SSH_CONNECTION""#
    )
}

fn sudo(user: &str) -> &'static str {
    if user == "root" { "" } else { "sudo -n " }
}

/// Prints the end of a unit's journal, and no more than is read of one command.
pub(crate) fn journal_command(user: &str, unit: &'static str, lines: u32) -> String {
    format!("{}sh -c 'journalctl --no-pager -o short-iso -n {lines} -u {unit} | tail -c 1000000'", sudo(user))
}

#[derive(Default)]
struct Script {
    pieces: Vec<Input>,
    pending: Vec<u8>,
}

impl Script {
    fn line(&mut self, line: impl AsRef<str>) {
        // Paths and names are checked long before this. A line break here would become a request of its own.
        self.pending.extend(line.as_ref().bytes().filter(|byte| *byte != b'\n'));
        self.pending.push(b'\n');
    }

    fn flush(&mut self) {
        if !self.pending.is_empty() {
            self.pieces.push(Input::Bytes(std::mem::take(&mut self.pending)));
        }
    }
}

pub(crate) fn encode(request: &Request<'_>, user: &str) -> Command {
    let mut script = Script::default();
    script.line(AGENT.len().to_string());
    script.pending.extend(AGENT.as_bytes());
    if !request.changes.is_empty() {
        script.line("lock");
        script.line(format!(
            "owner-is {}",
            owner_word(request.previous.and_then(|probe| probe.ledger.owner.as_ref()))
        ));
        request.changes.iter().for_each(|change| encode_change(request, change, &mut script));
    }
    encode_probe(request, &mut script);
    script.flush();
    Command { upload: None, line: command_line(user), input: script.pieces }
}

fn encode_change(request: &Request<'_>, change: &Change, script: &mut Script) {
    match change {
        Change::Claim { from } => {
            script.line(format!("claim {} {}", owner_word(Some(request.us)), owner_word(from.as_ref())));
        }
        Change::Stage(content) => {
            script.line(format!("stage {} {}", content.sha256, content.size));
            match &content.source {
                Source::Text(text) => script.pending.extend(text.as_bytes()),
                Source::File(path) => {
                    script.flush();
                    script.pieces.push(Input::File(path.clone()));
                }
            }
        }
        Change::KeepForRollback => script.line("keep-for-rollback"),
        Change::MarkStale(service) => script.line(format!("mark-stale {}", service.name())),
        Change::Record(paths) => {
            paths.iter().for_each(|path| script.line(format!("record {path}")));
            script.line("sync");
        }
        Change::Write { path, mode, sha256 } => script.line(format!("write {mode:o} {sha256} {path}")),
        Change::Retire(path) => script.line(format!("retire {path}")),
        Change::SetRegistrationTaints(taints) if taints.is_empty() => script.line("registration"),
        Change::SetRegistrationTaints(taints) => {
            script.line(format!("registration --register-with-taints={taints}"));
        }
        Change::GiveToken => {
            script.line(format!("give-token {}", request.bootstrap_kubeconfig.len()));
            script.pending.extend(request.bootstrap_kubeconfig.as_bytes());
        }
        Change::RemoveToken => script.line("remove-token"),
        Change::Start(service) => script.line(format!("start {}", service.name())),
        Change::Restart(service) => script.line(format!("restart {}", service.name())),
        Change::Import(sha256) => script.line(format!("import {sha256}")),
        Change::Pull(image) => script.line(format!("pull {image}")),
        Change::SetRevision(revision) => script.line(format!("revision {revision}")),
        Change::Commit => script.line("commit"),
        Change::RollBack => script.line("roll-back"),
        Change::Clean => script.line("clean"),
        // Only what a Windows machine reports calls for these.
        Change::Adopt | Change::EnableContainers | Change::Reboot | Change::Configure(_) => {}
    }
}

fn encode_probe(request: &Request<'_>, script: &mut Script) {
    script.line("machine");
    let mut paths: BTreeSet<&str> = layout::FIXED_PATHS.into_iter().collect();
    paths.extend(request.extra_paths.iter().map(String::as_str));
    paths.extend(request.changes.iter().filter_map(|change| match change {
        Change::Write { path, .. } => Some(path.as_str()),
        _ => None,
    }));
    match request.previous {
        Some(previous) => {
            paths.extend(previous.files.keys().chain(&previous.ledger.files).map(String::as_str))
        }
        // The kit's plugins are not known by name until the probe has told the architecture.
        None => script.line(format!("files-in {}", layout::CNI_FOLDER)),
    }
    for path in paths {
        let stamp = request.previous.and_then(|probe| probe.files.get(path)).map_or("-", |file| &file.stamp);
        script.line(format!("file {stamp} {path}"));
    }
    script.line("end");
}

fn owner_word(owner: Option<&Owner>) -> String {
    owner.map_or_else(|| "-".to_owned(), Owner::to_string)
}
