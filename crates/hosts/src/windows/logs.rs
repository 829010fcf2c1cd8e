//! Asks for the services' logs, and reads the answer.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};

use super::{
    report::answer_in,
    request::{LOGS, command_line},
};
use crate::{agent::Command, ssh::Input};

pub(crate) fn logs_command() -> Command {
    Command {
        upload: None,
        line: command_line(),
        input: vec![Input::Bytes(format!("{}\n", STANDARD.encode(LOGS)).into_bytes())],
    }
}

/// The last `lines` lines of each.
pub(crate) fn read_logs(stdout: &str, lines: u32) -> Option<BTreeMap<String, String>> {
    let encoded: BTreeMap<String, String> = serde_json::from_str(&answer_in(stdout)?).ok()?;
    let decode = |(service, log): (String, String)| {
        let text = String::from_utf8_lossy(&STANDARD.decode(log).ok()?).into_owned();
        let all = Vec::from_iter(text.split_inclusive('\n'));
        Some((service, all.get(all.len().saturating_sub(lines as usize)..)?.concat()))
    };
    encoded.into_iter().map(decode).collect()
}
