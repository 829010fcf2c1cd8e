//! Command-line flags, read as Go programs read them.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

pub(super) struct Flags(BTreeMap<String, String>);

impl Flags {
    /// `valued` and `switches` list the known names, separated by spaces.
    pub(super) fn parse(arguments: &[String], valued: &str, switches: &str) -> Result<Self> {
        let (mut flags, mut arguments) = (BTreeMap::new(), arguments.iter());
        while let Some(argument) = arguments.next() {
            ensure!(argument.starts_with('-'), "unexpected argument {argument:?}");
            let flag = argument.trim_start_matches('-');
            let (name, value) =
                flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value)));
            let among = |names: &str| names.split_whitespace().any(|known| known == name);
            let value = if among(switches) {
                value.unwrap_or("true")
            } else if among(valued) {
                let value = value.or_else(|| arguments.next().map(String::as_str));
                value.with_context(|| format!("flag needs an argument: {argument}"))?
            } else {
                bail!("unknown flag: {argument}");
            };
            flags.insert(name.to_owned(), value.to_owned());
        }
        Ok(Self(flags))
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub(super) fn required(&self, name: &str) -> Result<&str> {
        self.get(name).with_context(|| format!("--{name} is required"))
    }

    /// The items of a flag whose value is separated by commas.
    pub(super) fn list(&self, name: &str) -> impl Iterator<Item = &str> {
        self.get(name).into_iter().flat_map(|items| items.split(','))
    }
}
