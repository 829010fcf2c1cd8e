//! The objects that releases have brought. One is listed before it is applied, and only a listed one is pruned.

use std::{
    collections::{BTreeMap, HashSet},
    io::{Read, Write},
};

use boatswain_manifests::ObjectId;
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use jiff::Timestamp;
use k8s_openapi::{ByteString, api::core::v1::ConfigMap};
use serde::{Deserialize, Serialize};

use crate::selection::Selected;

const VERSION: u32 = 1;
/// Packed, since a ConfigMap holds 1 MiB.
const KEY: &str = "inventory.json.gz";
const MAX_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Entry {
    pub(crate) id: ObjectId,
    pub(crate) api_version: String,
    /// When it was adopted, if it came with a release that a predecessor applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) inherited: Option<Timestamp>,
    /// Whether its manifest says never to prune it.
    #[serde(default, rename = "retained")]
    pub(crate) is_retained: bool,
    /// Whether the accepted release lacks it.
    #[serde(default, rename = "leaving")]
    pub(crate) is_leaving: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Inventory {
    entries: BTreeMap<ObjectId, Entry>,
    /// The releases that were applied before us, and whose objects are not known.
    pub(crate) unknown: Vec<String>,
    /// The content of the release that the leaving entries were marked for. It may never have been accepted.
    marked_for: String,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    #[serde(default)]
    entries: Vec<Entry>,
    #[serde(default)]
    unknown: Vec<String>,
    #[serde(default, rename = "markedFor")]
    marked_for: String,
}

impl Inventory {
    pub(crate) fn of(stored: &ConfigMap) -> Result<Self, &'static str> {
        let (packed, mut text) =
            (stored.binary_data.as_ref().and_then(|data| data.get(KEY)).ok_or("it is empty")?, Vec::new());
        GzDecoder::new(packed.0.as_slice())
            .take(MAX_BYTES)
            .read_to_end(&mut text)
            .map_err(|_| "it is damaged")?;
        match serde_json::from_slice::<Stored>(&text) {
            Ok(Stored { version: VERSION, entries, unknown, marked_for }) => Ok(Self {
                entries: entries.into_iter().map(|entry| (entry.id.clone(), entry)).collect(),
                unknown,
                marked_for,
            }),
            _ => Err("it is damaged, or another version of boatswain wrote it"),
        }
    }

    pub(crate) fn write_on(&self, stored: &mut ConfigMap) {
        let content = Stored {
            version: VERSION,
            entries: self.entries().cloned().collect(),
            unknown: self.unknown.clone(),
            marked_for: self.marked_for.clone(),
        };
        let mut packed = GzEncoder::new(Vec::new(), Compression::default());
        // Neither can fail, in memory.
        let _ = packed.write_all(&serde_json::to_vec(&content).unwrap_or_default());
        stored.binary_data = Some([(KEY.to_owned(), ByteString(packed.finish().unwrap_or_default()))].into());
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values()
    }

    /// Lists the objects of `selected`.
    pub(crate) fn include(&mut self, selected: &Selected, inherited: Option<Timestamp>) {
        for step in selected.kept() {
            let id = &step.manifest.id;
            let entry = Entry {
                id: id.clone(),
                api_version: step.manifest.api_version.clone(),
                inherited: inherited.or_else(|| self.entries.get(id)?.inherited),
                is_retained: step.is_retained,
                is_leaving: false,
            };
            self.entries.insert(id.clone(), entry);
        }
    }

    /// Marks all that `selected` lacks, unless that is not known.
    pub(crate) fn mark_leaving(&mut self, selected: &Selected) {
        self.marked_for.clone_from(&selected.content);
        let kept: HashSet<&ObjectId> = selected.kept().map(|step| &step.manifest.id).collect();
        self.entries
            .values_mut()
            .for_each(|entry| entry.is_leaving = !selected.is_incomplete && !kept.contains(&entry.id));
    }

    /// What is to be pruned once `selected` is complete.
    pub(crate) fn leaving(&self, selected: &Selected) -> impl Iterator<Item = &Entry> {
        let are_its = self.marked_for == selected.content && !selected.is_incomplete;
        self.entries().filter(move |entry| are_its && entry.is_leaving)
    }

    pub(crate) fn note_unknown(&mut self, version: &str) {
        if !self.unknown.iter().any(|known| known == version) {
            self.unknown.push(version.to_owned());
        }
    }

    pub(crate) fn has(&self, id: &ObjectId) -> bool {
        self.entries.contains_key(id)
    }

    pub(crate) fn remove(&mut self, id: &ObjectId) {
        self.entries.remove(id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        selection::{Context, select},
        testing::{config_map, payload},
    };

    fn selected(names: &[&str]) -> Selected {
        let manifests = Vec::from_iter(names.iter().map(|name| config_map(name, ""))).join("---\n");
        select(&payload("1.0.0", &[("a.yaml", manifests)]), &Context::plain("p", "Default"))
    }

    #[test]
    fn what_any_earlier_release_brought_leaves_unless_it_comes_back() {
        let (mut inventory, mut stored) = (Inventory::default(), ConfigMap::default());
        for release in [selected(&["a", "b"]), selected(&["c"]), selected(&["a"])] {
            inventory.include(&release, None);
            inventory.mark_leaving(&release);
        }
        let leaving = |inventory: &Inventory| {
            Vec::from_iter(inventory.leaving(&selected(&["a"])).map(|it| it.id.name.clone()))
        };
        inventory.write_on(&mut stored);
        assert_eq!(leaving(&Inventory::of(&stored).unwrap()), ["b", "c"]);
        inventory.mark_leaving(&Selected { is_incomplete: true, ..selected(&["a"]) });
        assert!(leaving(&inventory).is_empty());
        // Marks for a release that was then not accepted.
        inventory.mark_leaving(&selected(&["b"]));
        assert!(leaving(&inventory).is_empty());
    }
}
