//! Encodes changes and a probe as the input of `agent.sh`.

use std::{collections::BTreeSet, time::Duration};

use super::layout;
use crate::{
    change::Change,
    probe::{Owner, Probe},
    ssh::Input,
    target::Source,
};

const AGENT: &str = include_str!("agent.sh");
const PROBE_TIME: Duration = Duration::from_secs(120);
/// Covers restarts and image pulls.
const CHANGE_TIME: Duration = Duration::from_secs(15 * 60);
/// The slowest link that a kit is given time to cross, in bytes a second.
const SLOWEST_LINK: u64 = 100 << 10;

/// The one command that is ever run. It holds no user's text and no secret, means the same in any login
/// shell, and reads the agent a byte at a time so that the agent's input stays unread.
pub(crate) fn command(user: &str) -> String {
    let sudo = if user == "root" { "" } else { "sudo -n " };
    format!(
        r#"{sudo}sh -c 'read -r n && eval "$(dd bs=1 count=$n 2>/dev/null)"' boatswain "$SSH_CONNECTION""#
    )
}

/// What to do in one command: the changes, if any, and then a probe.
pub(crate) struct Request<'a> {
    pub changes: &'a [Change],
    pub us: &'a Owner,
    /// The last probe, whose unchanged files are not hashed again.
    pub previous: Option<&'a Probe>,
    /// The profile's own files.
    pub extra_paths: &'a [String],
    pub bootstrap_kubeconfig: &'a str,
}

#[derive(Default)]
struct Script {
    pieces: Vec<Input>,
    pending: Vec<u8>,
    bytes_sent: u64,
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

impl Request<'_> {
    /// The command's input, and how long it may take.
    pub(crate) fn encode(&self) -> (Vec<Input>, Duration) {
        let mut script = Script::default();
        script.line(AGENT.len().to_string());
        script.pending.extend(AGENT.as_bytes());
        let mut limit = PROBE_TIME;
        if !self.changes.is_empty() {
            script.line("lock");
            script.line(format!(
                "owner-is {}",
                owner_word(self.previous.and_then(|probe| probe.ledger.owner.as_ref()))
            ));
            self.changes.iter().for_each(|change| self.encode_change(change, &mut script));
            limit += CHANGE_TIME + Duration::from_secs(script.bytes_sent / SLOWEST_LINK);
        }
        self.encode_probe(&mut script);
        script.flush();
        (script.pieces, limit)
    }

    fn encode_change(&self, change: &Change, script: &mut Script) {
        match change {
            Change::Claim { from } => {
                script.line(format!("claim {} {}", owner_word(Some(self.us)), owner_word(from.as_ref())));
            }
            Change::Stage(content) => {
                script.line(format!("stage {} {}", content.sha256, content.size));
                script.bytes_sent += content.size;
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
                script.line(format!("give-token {}", self.bootstrap_kubeconfig.len()));
                script.pending.extend(self.bootstrap_kubeconfig.as_bytes());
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
        }
    }

    fn encode_probe(&self, script: &mut Script) {
        script.line("machine");
        let mut paths: BTreeSet<&str> = layout::FIXED_PATHS.into_iter().collect();
        paths.extend(self.extra_paths.iter().map(String::as_str));
        paths.extend(self.changes.iter().filter_map(|change| match change {
            Change::Write { path, .. } => Some(path.as_str()),
            _ => None,
        }));
        match self.previous {
            Some(previous) => {
                paths.extend(previous.files.keys().chain(&previous.ledger.files).map(String::as_str))
            }
            // The kit's plugins are not known by name until the probe has told the architecture.
            None => script.line(format!("files-in {}", layout::CNI_FOLDER)),
        }
        for path in paths {
            let stamp = self.previous.and_then(|probe| probe.files.get(path)).map_or("-", |file| &file.stamp);
            script.line(format!("file {stamp} {path}"));
        }
        script.line("end");
    }
}

fn owner_word(owner: Option<&Owner>) -> String {
    owner.map_or_else(|| "-".to_owned(), |owner| format!("{}/{}", owner.cluster, owner.host))
}
