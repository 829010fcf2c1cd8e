//! Makes a release of component folders.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
};

use boatswain_api::text::one_line;
use boatswain_manifests::{decode_text, read_bytes};
use boatswain_registry::{Access, Files, Reference, SourceError};
use serde_json::{Map, Value, json};

use crate::{
    DEFAULT_PROFILE, Payload, PayloadError,
    order::is_component,
    payload::{
        CHANNELS_KEY, IMAGES_FILE, METADATA_FILE, METADATA_KIND, images_of, is_manifest, parse_version,
    },
    source::read_folder,
};

const PLACEHOLDER: &str = "0.0.1-snapshot";
const REFERENCES: &str = "image-references";

/// What to make a release of.
#[derive(Debug, Default)]
pub struct Recipe {
    /// Its version.
    pub version: String,
    /// Each component's name and folder.
    pub components: Vec<(String, PathBuf)>,
    /// The pull specs to swap in, by their names in the components' `image-references`.
    pub images: BTreeMap<String, String>,
    /// The versions that it can follow.
    pub previous: Vec<String>,
    /// The channels that it is in.
    pub channels: Vec<String>,
    /// Where to read about it.
    pub url: Option<String>,
}

/// Why a release cannot be made.
#[derive(Debug, thiserror::Error)]
pub enum BuildError {
    /// The recipe cannot be followed.
    #[error("{0}")]
    Recipe(String),
    /// A folder cannot be read, or the registry failed.
    #[error(transparent)]
    Source(#[from] SourceError),
    /// What comes out is no usable release.
    #[error(transparent)]
    Payload(#[from] PayloadError),
    /// The result cannot be written.
    #[error("cannot write {}", .0.display())]
    Write(PathBuf, #[source] io::Error),
}

/// A release that has yet to be put somewhere.
#[derive(Debug)]
pub struct Built {
    files: Files,
    /// What it holds.
    pub payload: Payload,
}

fn refuse<T>(problem: String) -> Result<T, BuildError> {
    Err(BuildError::Recipe(one_line(&problem, 600)))
}

impl Recipe {
    /// Reads the folders, and checks that the result loads.
    pub fn build(&self) -> Result<Built, BuildError> {
        for version in self.previous.iter().chain([&self.version]) {
            parse_version(version)
                .map(drop)
                .or_else(|problem| refuse(format!("\"{version}\" is {problem}")))?;
        }
        if let Some(spec) =
            self.images.values().find(|spec| spec.is_empty() || !spec.chars().all(is_in_pull_spec))
        {
            return refuse(format!("\"{spec}\" is not a pull spec"));
        }
        let (mut files, mut images) = (Files::new(), BTreeMap::new());
        for (component, folder) in &self.components {
            self.add(component, folder, &mut files, &mut images)?;
        }
        if let Some(name) = self.images.keys().find(|name| !images.contains_key(*name)) {
            return refuse(format!("no component's {REFERENCES} lists an image named {name}"));
        }
        let mut metadata = Map::new();
        metadata.extend(self.url.as_deref().map(|url| ("url".to_owned(), url.into())));
        metadata.extend(
            (!self.channels.is_empty()).then(|| (CHANNELS_KEY.to_owned(), self.channels.join(",").into())),
        );
        let metadata = json!({ "kind": METADATA_KIND, "version": self.version, "previous": self.previous, "metadata": metadata });
        let tags = images
            .iter()
            .map(|(name, spec)| json!({ "name": name, "from": { "kind": "DockerImage", "name": spec } }));
        let references = json!({
            "apiVersion": "image.openshift.io/v1", "kind": "ImageStream",
            "metadata": { "name": self.version }, "spec": { "tags": tags.collect::<Value>() },
        });
        files.extend(
            [(METADATA_FILE, metadata), (IMAGES_FILE, references)]
                .map(|(path, value)| (path.to_owned(), format!("{value:#}\n").into_bytes())),
        );
        Ok(Built { payload: Payload::load("", &files, DEFAULT_PROFILE)?, files })
    }

    fn add(
        &self,
        component: &str,
        folder: &Path,
        files: &mut Files,
        images: &mut BTreeMap<String, String>,
    ) -> Result<(), BuildError> {
        let mut read = read_folder(folder, |name| is_manifest(name) || name == REFERENCES, |_| Ok(()))?;
        let place = |name: &str| folder.join(name).to_string_lossy().into_owned();
        let references = read.remove(REFERENCES).unwrap_or_default();
        let references = read_bytes(&place(REFERENCES), &references).map_err(PayloadError::from)?;
        let mut swaps = Vec::new();
        for (name, listed) in references.iter().flat_map(|document| images_of(&document.value)) {
            let spec = self.images.get(&name).unwrap_or(&listed).clone();
            if images.insert(name.clone(), spec.clone()).is_some_and(|other| other != spec) {
                return refuse(format!(
                    "two components list different images as {name}; choose one with --image {name}=…"
                ));
            }
            swaps.push((listed, spec));
        }
        if read.is_empty() {
            return refuse(format!("{} has no .yaml, .yml or .json file", folder.display()));
        }
        for (name, content) in read {
            let text =
                decode_text(&content).map_err(|error| PayloadError::at(&place(&name), error.to_string()))?;
            // So that an error names the user's own file and line.
            read_bytes(&place(&name), text.as_bytes()).map_err(PayloadError::from)?;
            let prefix =
                if name.starts_with("0000_") { String::new() } else { format!("0000_50_{component}_") };
            if !prefix.is_empty() && !is_component(component) {
                return refuse(format!(
                    "a component's name has letters, digits and inner hyphens, unlike \"{component}\"; give NAME=FOLDER"
                ));
            }
            let text = swap(&text, &swaps).replace(PLACEHOLDER, &self.version);
            if files.insert(format!("release-manifests/{prefix}{name}"), text.into_bytes()).is_some() {
                return refuse(format!("two components have a file named {prefix}{name}; rename one"));
            }
        }
        Ok(())
    }
}

fn is_in_pull_spec(c: char) -> bool {
    c.is_ascii_alphanumeric() || "._-/:@".contains(c)
}

/// Replaces whole pull specs alone, so that one which starts another's does not spoil it.
fn swap(text: &str, swaps: &[(String, String)]) -> String {
    let swapped = text.split_inclusive(|c| !is_in_pull_spec(c)).flat_map(|piece| {
        let word = piece.trim_end_matches(|c| !is_in_pull_spec(c));
        match swaps.iter().find(|(listed, _)| listed == word && !word.is_empty()) {
            Some((_, spec)) => [spec.as_str(), piece.strip_prefix(word).unwrap_or_default()],
            None => [piece, ""],
        }
    });
    swapped.collect()
}

impl Built {
    /// Writes it into a folder that is new or empty. The metadata comes last, so half a release is none.
    pub fn save(&self, folder: &Path) -> Result<(), BuildError> {
        if fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some()) {
            return refuse(format!("{} is not empty; remove it, or name another folder", folder.display()));
        }
        for name in crate::payload::FOLDERS {
            fs::create_dir_all(folder.join(name))
                .map_err(|error| BuildError::Write(folder.join(name), error))?;
        }
        let (metadata, others): (Vec<_>, Vec<_>) =
            self.files.iter().partition(|(path, _)| *path == METADATA_FILE);
        others.into_iter().chain(metadata).try_for_each(|(path, content)| {
            fs::write(folder.join(path), content).map_err(|error| BuildError::Write(folder.join(path), error))
        })
    }

    /// Pushes it, under its version unless `reference` has a tag. Returns the pull spec by digest.
    pub async fn push(&self, access: &Access, reference: Reference) -> Result<String, BuildError> {
        let version = &self.payload.release.version;
        let reference = match reference.tag() {
            Some(_) => reference,
            None => {
                format!("{reference}:{}", version.replace('+', "_")).parse().map_err(SourceError::Name)?
            }
        };
        // OpenShift's operator wants this folder too, and `oc` the label.
        let mut files = self.files.clone();
        files.insert("manifests/.keep".to_owned(), Vec::new());
        let digest =
            access.push(&reference, &files, &[("io.openshift.release", version.as_str())].into()).await;
        Ok(format!("{reference}@{}", digest.map_err(SourceError::from)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::config_map;

    #[test]
    fn files_get_their_prefix_the_version_and_the_images() {
        let dir = tempfile::tempdir().unwrap();
        let map =
            config_map("a", "") + "data: {v: 0.0.1-snapshot, a: 'r/a:1', b: --image=r/a:1, c: 'r/a:10'}";
        let utf16: Vec<u8> = format!("\u{feff}{}", map.replace('\n', "\r\n"))
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        fs::write(dir.path().join("01.yaml"), utf16).unwrap();
        fs::write(dir.path().join("0000_90_x_b.yaml"), config_map("b", "")).unwrap();
        fs::write(
            dir.path().join(REFERENCES),
            "spec: {tags: [{name: a, from: {kind: DockerImage, name: 'r/a:1'}}]}",
        )
        .unwrap();
        let recipe = |image: &str| Recipe {
            version: "1.2.3".into(),
            components: vec![("web".into(), dir.path().into())],
            images: [(image.into(), "m/a:2".into())].into(),
            ..Recipe::default()
        };
        let payload = recipe("a").build().unwrap().payload;
        let origins = Vec::from_iter(payload.objects.iter().map(|object| object.manifest.origin.as_str()));
        assert_eq!(origins, ["0000_50_web_01.yaml", "0000_90_x_b.yaml"]);
        let data = json!({ "v": "1.2.3", "a": "m/a:2", "b": "--image=m/a:2", "c": "r/a:10" });
        assert_eq!(
            (&payload.objects[0].manifest.value()["data"], payload.images["a"].as_str()),
            (&data, "m/a:2")
        );
        assert!(recipe("typo").build().unwrap_err().to_string().contains("an image named typo"));
    }
}
