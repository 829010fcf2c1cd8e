//! `boatswain plugin` and `completion`: the program as a part of kubectl, oc and a shell.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use clap_complete::Shell;

/// kubectl and oc run the program of this name, and ask the completer for what may follow.
const CLIENTS: [&str; 2] = ["kubectl", "oc"];
const COMPLETER: &str = "kubectl_complete-boatswain";
/// cobra's directive that the shell may go on to offer files.
const OFFER_FILES: &str = ":0";
const OFFER_NO_FILES: &str = ":4";

#[derive(Subcommand)]
pub enum Command {
    /// Link this program as kubectl-boatswain and oc-boatswain, with completions
    Install(Place),
    /// Remove those links
    Remove(Place),
}

#[derive(Args)]
pub struct Place {
    /// A folder on PATH [default: this program's]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
}

#[derive(Args)]
#[command(after_help = "For bash, add to ~/.bashrc: source <(boatswain completion bash)")]
pub struct Completion {
    shell: Shell,
}

pub fn run(command: Command) -> Result<ExitCode> {
    let program = std::env::current_exe().context("cannot find this program")?;
    let (Command::Install(place) | Command::Remove(place)) = &command;
    let folder = place.dir.as_deref().or(program.parent()).context("give --dir")?;
    let names = CLIENTS.map(|client| format!("{client}-boatswain"));
    let links =
        Vec::from_iter(names.iter().map(String::as_str).chain([COMPLETER]).map(|name| folder.join(name)));
    for link in &links {
        ensure!(
            link.is_symlink() || !link.exists(),
            "{} exists, and is no link; move it away",
            link.display()
        );
    }
    for link in &links {
        if link.is_symlink() {
            fs::remove_file(link).with_context(|| format!("cannot remove {}", link.display()))?;
        }
        if matches!(command, Command::Install(_)) {
            symlink(&program, link)
                .with_context(|| format!("cannot make {}; give another --dir", link.display()))?;
        }
    }
    let is_on_path =
        std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).any(|dir| dir == folder);
    let outcome = match command {
        Command::Remove(_) => format!("The links in {} are removed.", folder.display()),
        Command::Install(_) if is_on_path => "`kubectl boatswain` and `oc boatswain` work now.".to_owned(),
        Command::Install(_) => {
            format!("`kubectl boatswain` and `oc boatswain` work once {} is on PATH.", folder.display())
        }
    };
    writeln!(io::stdout(), "{outcome}")?;
    Ok(ExitCode::SUCCESS)
}

pub fn completion(mut cli: clap::Command, arguments: &Completion) -> Result<ExitCode> {
    // The generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut cli, "boatswain", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

/// What this program was started as.
pub enum Role {
    /// Itself, under the name that its help gives.
    Named(String),
    Completer,
}

pub fn role() -> Role {
    let started = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    match Path::file_name(&started).and_then(|name| name.to_str()).unwrap_or_default() {
        COMPLETER => Role::Completer,
        name => {
            Role::Named(match name.strip_suffix("-boatswain").filter(|client| CLIENTS.contains(client)) {
                Some(client) => format!("{client} boatswain"),
                None => "boatswain".to_owned(),
            })
        }
    }
}

/// What may follow `words`, of which the last is being typed, in the form that kubectl reads.
pub fn complete(mut cli: clap::Command, words: &[String]) -> String {
    cli.build();
    let (typed, before) = words.split_last().map_or(("", words), |(typed, before)| (typed.as_str(), before));
    let command = before.iter().fold(&cli, |command, word| command.find_subcommand(word).unwrap_or(command));
    let is_called = |flag: &&clap::Arg| {
        let spellings = [
            flag.get_long().map(|long| format!("--{long}")),
            flag.get_short().map(|short| format!("-{short}")),
        ];
        spellings.iter().flatten().any(|spelling| Some(spelling) == before.last())
    };
    let offers: Vec<String> =
        match command.get_arguments().filter(|flag| flag.get_action().takes_values()).find(is_called) {
            Some(flag) => {
                flag.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect()
            }
            None if typed.starts_with('-') => {
                command.get_arguments().filter_map(|flag| Some(format!("--{}", flag.get_long()?))).collect()
            }
            None => command
                .get_subcommands()
                .filter(|it| !it.is_hide_set())
                .map(|it| it.get_name().to_owned())
                .collect(),
        };
    let directive = if offers.is_empty() { OFFER_FILES } else { OFFER_NO_FILES };
    Vec::from_iter(
        offers.iter().map(String::as_str).filter(|offer| offer.starts_with(typed)).chain([directive]),
    )
    .join("\n")
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn kubectl_is_offered_commands_flags_and_values() {
        let offered = |line: &str| {
            super::complete(crate::Cli::command(), &Vec::from_iter(line.split(' ').map(str::to_owned)))
        };
        assert_eq!(offered("ti"), "timeline\n:4");
        assert_eq!(offered("why --fr"), "--from\n:4");
        assert_eq!(offered("timeline -o "), "text\njson\nhtml\n:4");
        assert_eq!(offered("why --from "), ":0");
    }
}
