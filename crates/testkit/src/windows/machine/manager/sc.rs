//! `sc.exe`: its peculiar options, and wording that depends on the display language.

use std::collections::BTreeMap;

use super::Held;
use super::services::{self, Error, NEVER_STARTED};
use crate::windows::machine::protocol::Console;
use crate::windows::machine::state::{Service, Settings, StartMode};

type Options<'a> = BTreeMap<String, &'a str>;

pub(super) fn run(manager: &mut Held, arguments: &[String]) -> Console {
    let [verb, name, rest @ ..] = arguments else { return failure(&manager.settings, Error::Usage) };
    let verb = verb.to_lowercase();
    if let Err(error) = perform(manager, &verb, name, rest) {
        return failure(&manager.settings, error);
    }
    // A start is noted where it happens, since a dependent, a failure or a boot causes one too.
    if verb != "start" {
        manager.folder.journal(format!("{verb} {name}"));
    }
    let stdout = vec![format!("[SC] {}", manager.settings.say("SUCCESS", "ERFOLG"))];
    Console { stdout, ..Console::default() }
}

pub(super) fn failure(settings: &Settings, error: Error) -> Console {
    let text = match error {
        Error::FileNotFound => settings.say("The file was not found.", "Die Datei wurde nicht gefunden."),
        Error::AccessDenied => settings.say("Access is denied.", "Zugriff verweigert"),
        Error::Absent => settings.say("No such service is installed.", "Der Dienst ist nicht installiert."),
        Error::NoResponse => settings.say("The service did not respond.", "Der Dienst antwortete nicht."),
        Error::Usage => settings.say("The command line is invalid.", "Ungültige Befehlszeile."),
        _ => settings.say("The request cannot be met.", "Die Anforderung ist nicht ausführbar."),
    };
    let heading = format!("[SC] {} {}:", settings.say("FAILED", "FEHLER"), error as u32);
    Console { code: error as u32, stdout: vec![heading, String::new(), text.to_owned()], stderr: Vec::new() }
}

fn perform(manager: &mut Held, verb: &str, name: &str, rest: &[String]) -> Result<(), Error> {
    match (verb, rest) {
        ("start", []) => services::start(manager, name),
        ("stop", []) => manager.stop(name),
        ("delete", []) => manager.delete(name),
        ("description", [text]) => manager.changeable(name).map(|it| it.description = Some(text.clone())),
        ("failureflag", [flag]) if matches!(flag.as_str(), "0" | "1") => manager.changeable(name).map(drop),
        ("failure", _) => {
            let options = options(rest, &["reset", "actions"])?;
            let (reset, actions) = options.get("reset").zip(options.get("actions")).ok_or(Error::Usage)?;
            let reset =
                if *reset == "INFINITE" { u64::MAX } else { reset.parse().map_err(|_| Error::Usage)? };
            let (actions, service) = (failure_actions(actions)?, manager.changeable(name)?);
            (service.failure_reset_seconds, service.failure_actions) = (reset, actions);
            Ok(())
        }
        ("create" | "config", _) => {
            let options = options(rest, &["binpath", "start", "depend", "displayname"])?;
            let mut service = match (verb, manager.changeable(name)) {
                ("create", Ok(_)) => return Err(Error::Exists),
                ("create", Err(Error::Absent)) if !options.contains_key("binpath") => {
                    return Err(Error::Usage);
                }
                ("create", Err(Error::Absent)) => Service {
                    name: name.to_owned(),
                    display_name: name.to_owned(),
                    exit_code: NEVER_STARTED,
                    ..Service::default()
                },
                (_, existing) => existing?.clone(),
            };
            configure(&mut service, &options)?;
            if manager.leads_to(&service.dependencies, name) {
                return Err(Error::CircularDependency);
            }
            manager.state.services.insert(name.to_lowercase(), service);
            Ok(())
        }
        _ => Err(Error::Usage),
    }
}

/// The equals sign is part of an option's name, and its value is the next argument.
fn options<'a>(words: &'a [String], known: &[&str]) -> Result<Options<'a>, Error> {
    let (pairs @ [_, ..], []) = words.as_chunks() else { return Err(Error::Usage) };
    let option = |[name, value]: &'a [String; 2]| {
        let name =
            name.strip_suffix('=').map(str::to_lowercase).filter(|name| known.contains(&name.as_str()));
        Ok((name.ok_or(Error::Usage)?, value.as_str()))
    };
    pairs.iter().map(option).collect()
}

fn configure(service: &mut Service, options: &Options) -> Result<(), Error> {
    for (option, &value) in options {
        match (option.as_str(), value) {
            ("binpath", _) => service.command_line = value.to_owned(),
            ("displayname", _) => service.display_name = value.to_owned(),
            ("start", "auto" | "delayed-auto") => service.start_mode = StartMode::Auto,
            ("start", "demand") => service.start_mode = StartMode::Manual,
            ("start", "disabled") => service.start_mode = StartMode::Disabled,
            ("depend", _) => {
                service.dependencies =
                    value.split('/').filter(|name| !name.is_empty()).map(Into::into).collect()
            }
            _ => return Err(Error::Usage),
        }
    }
    Ok(())
}

fn failure_actions(text: &str) -> Result<Vec<Option<u64>>, Error> {
    let words: Vec<_> = text.split('/').collect();
    let action = |pair: &[&str]| match pair {
        ["restart", delay] => delay.parse().map(Some).map_err(|_| Error::Usage),
        ["", ..] => Ok(None),
        _ => Err(Error::Usage),
    };
    words.chunks(2).map(action).collect()
}
