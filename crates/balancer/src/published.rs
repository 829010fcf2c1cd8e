//! What passes between the controller and the speakers: one Secret down, and a ConfigMap from each speaker up.

use std::collections::{BTreeMap, BTreeSet};

use boatswain_api::Blocker;
use k8s_openapi::{
    ByteString,
    api::core::v1::{ConfigMap, Secret},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::config::Config;

const VERSION: u32 = 1;
const KEY_ENTRY: &str = "secretkey";
const CONFIG_ENTRY: &str = "configuration";
pub(crate) const REPORT_ENTRY: &str = "report";

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    content: T,
}

fn write(content: &impl Serialize) -> String {
    serde_json::to_string(&Versioned { version: VERSION, content }).unwrap_or_default()
}

fn read<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    serde_json::from_slice::<Versioned<T>>(bytes)
        .ok()
        .filter(|stored| stored.version <= VERSION)
        .map(|stored| stored.content)
}

/// The speakers' key, and the configuration in force, which holds passwords.
#[derive(Clone, PartialEq)]
pub(crate) struct Orders {
    pub(crate) key: Vec<u8>,
    pub(crate) config: Config,
}

impl Orders {
    pub(crate) fn of(secret: &Secret) -> Option<Self> {
        let entry = |name| Some(&secret.data.as_ref()?.get(name)?.0);
        Some(Self {
            key: entry(KEY_ENTRY).filter(|key| key.len() >= 16)?.clone(),
            config: read(entry(CONFIG_ENTRY)?)?,
        })
    }

    pub(crate) fn entries(&self) -> BTreeMap<String, ByteString> {
        [(KEY_ENTRY, self.key.clone()), (CONFIG_ENTRY, write(&self.config).into_bytes())]
            .map(|(name, bytes)| (name.to_owned(), ByteString(bytes)))
            .into()
    }
}

/// What a speaker does, and sees.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct SpeakerReport {
    pub(crate) node: String,
    /// False while it starts, and once it has left.
    pub(crate) is_serving: bool,
    /// The Nodes whose speakers it hears.
    pub(crate) hears: BTreeSet<String>,
    /// The interfaces on which it can answer.
    pub(crate) interfaces: BTreeSet<String>,
    /// The Services that it answers for.
    pub(crate) answers: BTreeSet<String>,
    /// By BGPPeer, as FRR words it.
    pub(crate) sessions: BTreeMap<String, String>,
    pub(crate) blockers: Vec<Blocker>,
}

impl SpeakerReport {
    pub(crate) const ESTABLISHED: &str = "Established";

    pub(crate) fn of(map: &ConfigMap) -> Option<Self> {
        let report: Self = read(map.data.as_ref()?.get(REPORT_ENTRY)?.as_bytes())?;
        (map.metadata.name == Some(Self::name(&report.node))).then_some(report)
    }

    /// That of its ConfigMap.
    pub(crate) fn name(node: &str) -> String {
        format!("speaker-{}", node.chars().take(240).collect::<String>().trim_end_matches(['.', '-']))
    }

    pub(crate) fn text(&self) -> String {
        write(self)
    }
}
