//! What is pasted along with a listing: prompts, commands, and the rest of `kubectl describe`.

use super::cells::{before, word};
use crate::kinds::{Kind, spelled};

const CLIENTS: [&str; 4] = ["kubectl", "oc", "k", "kubectl.exe"];

/// What the text so far says of the rows to come.
#[derive(Default)]
pub(super) struct Surroundings {
    pub(super) namespace: String,
    pub(super) kind: String,
    pub(super) name: String,
    /// Whether the last command listed every namespace.
    pub(super) is_everywhere: bool,
    is_describing: bool,
}

fn is_prompt(word: &str) -> bool {
    word.ends_with(['$', '#', '%', '❯', '➜']) || word.ends_with('>') && !word.starts_with('<')
}

/// `message` without a prompt that follows it because a line break was lost.
pub(super) fn until_prompt(message: &str) -> &str {
    let mut rest = message;
    while let Some((this, after)) = word(rest) {
        let is_whole = this.len() == 1 && this != "%" && this != ">" || this.contains([']', '@']);
        if is_prompt(this) && is_whole && word(after).is_none_or(|(next, _)| CLIENTS.contains(&next)) {
            let start = before(message, rest);
            let bracket = start.rfind(" [").filter(|_| this.contains(']') && !this.contains('['));
            return bracket.and_then(|end| start.get(..end)).unwrap_or(start);
        }
        rest = after;
    }
    message
}

impl Surroundings {
    /// Takes in text that is no row, and returns whether it is known to hold no event.
    pub(super) fn explains(&mut self, text: &str) -> bool {
        let words: Vec<&str> = text.split_whitespace().take(20_000).collect();
        let follows_prompt =
            |at: usize| at == 0 || words.iter().take(at).any(|it| is_prompt(it) || *it == "sudo");
        let client =
            words.iter().take(8).position(|word| CLIENTS.contains(word)).filter(|at| follows_prompt(*at));
        if let Some(arguments) = client.and_then(|at| words.get(at + 1..)) {
            self.command(arguments);
        }
        let value =
            |key: &str| words.iter().skip_while(|word| **word != key).nth(1).map(|it| (*it).to_owned());
        if text.starts_with("Name:") || client.is_some() && words.contains(&"Name:") {
            (self.name, self.is_describing) = (value("Name:").unwrap_or_default(), true);
        }
        if self.is_describing && !text.starts_with([' ', '\t']) {
            value("Namespace:").into_iter().for_each(|namespace| self.namespace = namespace);
            value("Kind:")
                .filter(|_| text.starts_with("Kind:"))
                .into_iter()
                .for_each(|kind| self.kind = kind);
        }
        let (was_describing, text) = (self.is_describing, text.trim());
        self.is_describing &= !words.contains(&"Events:");
        let is_rule = text.chars().all(|c| ".…-─=`~ \t|".contains(c)) || text.starts_with("```");
        let is_bare_prompt = words.len() <= 3 && words.last().is_some_and(|it| is_prompt(it) || *it == "^C");
        let is_empty_listing =
            ["Events:", "No resources found", "No events"].iter().any(|it| text.starts_with(it));
        client.is_some() || was_describing || is_rule || is_bare_prompt || is_empty_listing
    }

    pub(super) fn is_describing(&self) -> bool {
        self.is_describing
    }

    pub(super) fn end_description(&mut self) {
        self.is_describing = false;
    }

    fn command(&mut self, arguments: &[&str]) {
        *self = Self::default();
        let mut arguments =
            arguments.iter().take_while(|it| **it != "|").flat_map(|it| it.splitn(2, ['=', '/']));
        let mut operands = Vec::new();
        while let Some(argument) = arguments.next() {
            match argument {
                "-n" | "--namespace" => arguments.next().unwrap_or_default().clone_into(&mut self.namespace),
                "-A" | "--all-namespaces" => self.is_everywhere = true,
                _ if argument.starts_with('-') => {}
                _ => operands.push(argument),
            }
        }
        if let ["describe", kind, rest @ ..] = operands.as_slice() {
            self.kind =
                Kind::called(kind).map_or_else(|| spelled(kind).into_owned(), |kind| kind.name.to_owned());
            rest.first()
                .filter(|name| !name.ends_with(':'))
                .unwrap_or(&"")
                .to_string()
                .clone_into(&mut self.name);
        }
    }
}

/// The kind that a component reports on, for a listing that does not say.
pub(super) fn kind_by_source(source: &str, reason: &str) -> &'static str {
    match source.split([',', ' ']).next().unwrap_or_default() {
        "kubelet" | "node-controller" if reason.contains("Node") || reason == "Starting" => "Node",
        "kubelet" | "default-scheduler" | "multus" | "attachdetach-controller" => "Pod",
        "deployment-controller" => "Deployment",
        "replicaset-controller" => "ReplicaSet",
        "daemonset-controller" => "DaemonSet",
        "statefulset-controller" => "StatefulSet",
        "job-controller" => "Job",
        "persistentvolume-controller" => "PersistentVolumeClaim",
        _ => "",
    }
}
