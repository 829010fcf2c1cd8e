//! What is kept of a catalog: its packages, their channels, and an [`Offer`] for each bundle.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use boatswain_api::text::one_line;
use boatswain_manifests::json::Lookup;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Offer, Range, is_name};

/// A catalog's packages, by name.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Index {
    /// The packages.
    pub packages: BTreeMap<String, Package>,
}

/// One operator, in all its versions.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Package {
    /// The channel of a Subscription that names none.
    pub default_channel: String,
    /// Its channels, by name.
    pub channels: BTreeMap<String, Channel>,
    /// Its bundles, by name.
    pub offers: BTreeMap<String, Arc<Offer>>,
    /// Why it should no longer be used.
    pub deprecation: Option<String>,
    /// What is wrong with it. The bundles and channels concerned are left out.
    pub flaws: Vec<String>,
}

/// A path through a package's versions.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Channel {
    /// From the head along `replaces`, and then those that are skipped or lie off that line.
    pub entries: Vec<Entry>,
    /// Why it should no longer be used.
    pub deprecation: Option<String>,
}

/// One bundle in a channel, and those that it may follow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The bundle.
    pub name: String,
    /// Whether nothing should move to it.
    pub(crate) is_skipped: bool,
    replaces: String,
    skips: Vec<String>,
    skip_range: String,
}

/// What one object of a catalog adds to its package.
pub(crate) enum Part {
    Package {
        default_channel: String,
    },
    Channel(String, Vec<Entry>),
    Offer(Arc<Offer>),
    /// The schema and the name of what is deprecated, and why.
    Deprecations(Vec<[String; 3]>),
    Flaw(String),
}

impl Part {
    /// With its package's name. Other programs' schemas are passed over.
    pub(crate) fn of(blob: &Value, file: &str) -> Option<(String, Self)> {
        let line = |value: &Value, field| one_line(value.text(field), 500);
        let entry = |entry: &Value| Entry {
            name: line(entry, "/name"),
            is_skipped: false,
            replaces: line(entry, "/replaces"),
            skips: entry.items("/skips").iter().map(|name| line(name, "")).collect(),
            skip_range: line(entry, "/skipRange"),
        };
        let entries = blob.items("/entries").iter();
        let (field, part) = match blob.text("/schema") {
            "olm.package" => {
                ("/name", Self::Package { default_channel: channel_name(blob.get("defaultChannel")) })
            }
            "olm.channel" => {
                ("/package", Self::Channel(channel_name(blob.get("name")), entries.map(entry).collect()))
            }
            "olm.bundle" => {
                ("/package", Offer::of_blob(blob, file).map(Arc::new).map_or_else(Self::Flaw, Self::Offer))
            }
            "olm.deprecations" => {
                let fields = ["/reference/schema", "/reference/name", "/message"];
                (
                    "/package",
                    Self::Deprecations(entries.map(|it| fields.map(|field| line(it, field))).collect()),
                )
            }
            _ => return None,
        };
        Some((line(blob, field), part))
    }

    /// About how many bytes it keeps.
    pub(crate) fn size(&self) -> usize {
        let text = match self {
            Self::Channel(_, entries) => serde_json::to_vec(entries),
            Self::Offer(offer) => serde_json::to_vec(offer),
            Self::Deprecations(all) => serde_json::to_vec(all),
            Self::Package { .. } | Self::Flaw(_) => return 0,
        };
        text.map_or(0, |text| text.len())
    }
}

/// YAML takes a channel such as `4.9` for a number unless it is quoted.
fn channel_name(value: Option<&Value>) -> String {
    match value {
        Some(Value::Number(number)) => number.to_string(),
        other => one_line(other.and_then(Value::as_str).unwrap_or_default(), 200),
    }
}

impl Index {
    pub(crate) fn of(parts: impl IntoIterator<Item = (String, Part)>) -> Self {
        let mut by_package = BTreeMap::<String, Vec<Part>>::new();
        parts.into_iter().for_each(|(package, part)| by_package.entry(package).or_default().push(part));
        let package = |(name, parts): (String, Vec<Part>)| match is_name(&name) {
            true => (name, Package::of(parts)),
            false => (
                name,
                Package { flaws: vec!["no package can have this name".to_owned()], ..Package::default() },
            ),
        };
        Self { packages: by_package.into_iter().map(package).collect() }
    }

    /// What is wrong with each package, in a sentence that names it.
    pub fn flaws(&self) -> impl Iterator<Item = String> {
        let packages = self.packages.iter();
        packages.flat_map(|(name, it)| {
            it.flaws.iter().map(move |flaw| format!("In the package \"{name}\", {flaw}."))
        })
    }
}

impl Package {
    fn of(parts: Vec<Part>) -> Self {
        let (mut package, mut channels, mut deprecations) = (Self::default(), BTreeMap::new(), Vec::new());
        for part in parts {
            let twice = match part {
                Part::Package { default_channel } => {
                    let earlier = std::mem::replace(&mut package.default_channel, default_channel);
                    (!earlier.is_empty()).then(|| "its olm.package".to_owned())
                }
                Part::Channel(name, entries) => {
                    channels.insert(name.clone(), entries).map(|_| format!("the channel {name}"))
                }
                Part::Offer(offer) => {
                    package.offers.insert(offer.name.clone(), offer).map(|offer| offer.name.clone())
                }
                Part::Deprecations(more) => {
                    deprecations.extend(more);
                    continue;
                }
                Part::Flaw(flaw) => {
                    package.flaws.push(flaw);
                    continue;
                }
            };
            if let Some(twice) = twice {
                return Self { flaws: vec![format!("{twice} is defined twice")], ..Self::default() };
            }
        }
        for (name, entries) in channels {
            match package.order(entries) {
                Ok(entries) => drop(package.channels.insert(name, Channel { entries, deprecation: None })),
                Err(flaw) => package.flaws.push(format!("the channel {name} {flaw}")),
            }
        }
        if package.flaws.is_empty() && !package.channels.contains_key(&package.default_channel) {
            package.flaws.push("no olm.package names one of its channels as the defaultChannel".to_owned());
        }
        for [schema, name, message] in deprecations {
            let slot = match schema.as_str() {
                "olm.package" => Some(&mut package.deprecation),
                "olm.channel" => package.channels.get_mut(&name).map(|channel| &mut channel.deprecation),
                _ => package.offers.get_mut(&name).map(|offer| &mut Arc::make_mut(offer).deprecation),
            };
            slot.into_iter().for_each(|slot| *slot = Some(message.clone()));
        }
        package
    }

    /// Version numbers play no part in the order.
    fn order(&self, entries: Vec<Entry>) -> Result<Vec<Entry>, String> {
        if let Some(entry) = entries.iter().find(|entry| !self.offers.contains_key(&entry.name)) {
            return Err(format!("lists \"{}\", which is not among the usable bundles", entry.name));
        }
        if let Some(entry) =
            entries.iter().find(|it| !it.skip_range.is_empty() && it.skip_range.parse::<Range>().is_err())
        {
            return Err(format!("gives {} a skipRange that does not parse", entry.name));
        }
        let skipped: BTreeSet<String> = entries.iter().flat_map(|entry| entry.skips.clone()).collect();
        let replaced: BTreeSet<String> = entries.iter().map(|entry| entry.replaces.clone()).collect();
        let mut rest: BTreeMap<String, Entry> = entries.into_iter().map(|it| (it.name.clone(), it)).collect();
        let heads: Vec<String> = rest
            .keys()
            .filter(|name| !skipped.contains(*name) && !replaced.contains(*name))
            .cloned()
            .collect();
        let mut next = match &heads[..] {
            [head] => head.clone(),
            [] => return Err("has no head: no entry that nothing replaces or skips".to_owned()),
            [one, other, ..] => {
                return Err(format!(
                    "has several heads, such as {one} and {other}; one must replace the other"
                ));
            }
        };
        let mut line = Vec::new();
        while let Some(entry) = rest.remove(&next) {
            next.clone_from(&entry.replaces);
            line.push(Entry { is_skipped: skipped.contains(&entry.name), ..entry });
        }
        line.extend(rest.into_values().map(|entry| Entry { is_skipped: true, ..entry }));
        Ok(line)
    }

    /// The default channel, and then the others by name.
    pub fn channels_by_preference(&self) -> impl Iterator<Item = (&String, &Channel)> {
        let others = self.channels.iter().filter(|(name, _)| **name != self.default_channel);
        self.channels.get_key_value(&self.default_channel).into_iter().chain(others)
    }

    /// The bundle that a new Subscription to `channel` gets.
    pub fn head(&self, channel: &Channel) -> Option<&Arc<Offer>> {
        self.offers.get(&channel.entries.first()?.name)
    }
}

impl Channel {
    /// The entries that may directly follow `offer`, the nearest to the head first.
    pub(crate) fn successors(&self, offer: &Offer) -> Vec<&Entry> {
        let follows = |entry: &&Entry| {
            entry.replaces == offer.name
                || entry.skips.contains(&offer.name)
                || entry.skip_range.parse::<Range>().is_ok_and(|range| range.contains(&offer.version))
        };
        // An older entry's open-ended skipRange must not lead backwards.
        let nearer = self.entries.iter().take_while(|entry| entry.name != offer.name);
        nearer.filter(|entry| !entry.is_skipped).filter(follows).collect()
    }
}
