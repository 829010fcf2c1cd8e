//! A release's files, parsed. No I/O happens here.

mod template;

use std::collections::{BTreeMap, HashSet};

use boatswain_api::{
    releases::{Release, names::DELETE_ANNOTATION},
    text::one_line,
};
use boatswain_manifests::{Manifest, decode_text, json::Lookup, read_bytes};
use boatswain_registry::{Files, MAX_TOTAL_BYTES};
use serde_json::Value;
use sha2::{Digest, Sha256};

/// In the order in which they are loaded. Only the first holds templates.
pub(crate) const FOLDERS: &[&str] = &["manifests", "release-manifests"];
pub(crate) const METADATA_FILE: &str = "release-manifests/release-metadata";
pub(crate) const IMAGES_FILE: &str = "release-manifests/image-references";
pub(crate) const METADATA_KIND: &str = "cincinnati-metadata-v0";
pub(crate) const CHANNELS_KEY: &str = "io.openshift.upgrades.graph.release.channels";
const ARCHITECTURE_KEY: &str = "release.openshift.io/architecture";
const MAX_OBJECTS: usize = 50_000;

/// Why a release's files cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum PayloadError {
    /// A file does not parse.
    #[error(transparent)]
    File(#[from] boatswain_manifests::Error),
    /// A file is missing, or says what cannot be.
    #[error("{0}: {1}")]
    Content(String, String),
}

impl PayloadError {
    pub(crate) fn at(file: &str, problem: impl AsRef<str>) -> Self {
        Self::Content(one_line(file, 255), one_line(problem.as_ref(), 600))
    }
}

/// A release.
#[derive(Debug)]
pub struct Payload {
    /// Its version, image and channels.
    pub release: Release,
    pub(crate) version: semver::Version,
    pub(crate) previous: Vec<String>,
    /// Pull specs, by the names that templates know them by.
    pub(crate) images: BTreeMap<String, String>,
    pub(crate) objects: Vec<Object>,
    /// The files that were skipped because they are templates that cannot be rendered.
    pub(crate) unrendered: Vec<String>,
    /// A digest of its files.
    pub content: String,
    pub(crate) profile: String,
    /// Whether any object names a profile. If none does, all are for every profile.
    pub(crate) has_profiles: bool,
}

/// One object of a release.
#[derive(Debug)]
pub(crate) struct Object {
    pub(crate) manifest: Manifest,
    pub(crate) annotations: BTreeMap<String, String>,
}

impl Object {
    pub(crate) fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(|value| value.trim())
    }

    pub(crate) fn bears(&self, key: &str) -> bool {
        self.annotation(key) == Some("true")
    }
}

impl Payload {
    /// Parses the files of `image`, with templates rendered for `profile`.
    pub fn load(image: &str, files: &Files, profile: &str) -> Result<Self, PayloadError> {
        let metadata = single(files, METADATA_FILE)?;
        if metadata.text("/kind") != METADATA_KIND {
            return Err(PayloadError::at(METADATA_FILE, format!("field kind: must be {METADATA_KIND}")));
        }
        let version = parse_version(metadata.text("/version"))
            .map_err(|problem| PayloadError::at(METADATA_FILE, format!("field version: {problem}")))?;
        let references = single(files, IMAGES_FILE)?;
        if references.text("/metadata/name") != metadata.text("/version") {
            return Err(PayloadError::at(
                IMAGES_FILE,
                format!("field metadata.name: must be the version, {version}"),
            ));
        }
        let mut payload = Self {
            release: describe(
                metadata.text("/version"),
                image,
                metadata.get("metadata").unwrap_or(&Value::Null),
            ),
            version,
            previous: metadata
                .items("/previous")
                .iter()
                .filter_map(Value::as_str)
                .map(|text| one_line(text, 100))
                .collect(),
            images: images_of(&references),
            objects: Vec::new(),
            unrendered: Vec::new(),
            content: content_digest(files),
            profile: profile.to_owned(),
            has_profiles: false,
        };
        let mut size = 0;
        // The folders' names sort in the order in which they are loaded.
        for (path, content) in files.iter().filter(|(path, _)| is_manifest(path)) {
            let before = payload.objects.len();
            payload.add(path, content)?;
            size += payload.objects.iter().skip(before).map(|object| object.manifest.size()).sum::<usize>();
            if size > MAX_TOTAL_BYTES {
                return Err(PayloadError::at(
                    path,
                    format!("the release expands to more than {} MiB", MAX_TOTAL_BYTES >> 20),
                ));
            }
        }
        payload.has_profiles = payload.objects.iter().any(crate::selection::names_a_profile);
        Ok(payload)
    }

    fn add(&mut self, path: &str, content: &[u8]) -> Result<(), PayloadError> {
        let (folder, name) = path.split_once('/').unwrap_or(("", path));
        let documents = if folder == "manifests" {
            let text = decode_text(content).map_err(|error| PayloadError::at(name, error.to_string()))?;
            let Some(rendered) = template::render(&text, self) else {
                self.unrendered.push(one_line(name, 255));
                return Ok(());
            };
            read_bytes(name, rendered.as_bytes())?
        } else {
            read_bytes(name, content)?
        };
        let mut seen = HashSet::new();
        for document in documents {
            let place = document.to_string();
            let annotations =
                annotations_of(&document.value).map_err(|problem| PayloadError::at(&place, problem))?;
            let manifest = Manifest::of(name, document)?;
            if !seen.insert(manifest.id.clone()) {
                return Err(PayloadError::at(&place, "the file has this object twice; remove one"));
            }
            if self.objects.len() == MAX_OBJECTS {
                return Err(PayloadError::at(
                    &place,
                    format!("the release has more than {MAX_OBJECTS} objects"),
                ));
            }
            self.objects.push(Object { manifest, annotations });
        }
        Ok(())
    }
}

/// Those that steer a release. Unquoted, one would be passed over in silence, and its object with it.
fn annotations_of(object: &Value) -> Result<BTreeMap<String, String>, String> {
    let all = object.pointer("/metadata/annotations").and_then(Value::as_object).into_iter().flatten();
    let steering = all.filter(|(key, _)| key.contains("openshift.io/") || key.starts_with("boatswain.dev/"));
    let text = |(key, value): (&String, &Value)| match value {
        _ if key == DELETE_ANNOTATION && value != "true" => {
            Err(format!("annotation {key}: must be \"true\", or removed"))
        }
        Value::String(text) => Ok((key.clone(), text.clone())),
        Value::Null => Ok((key.clone(), String::new())),
        _ => Err(format!("annotation {key}: not a string; put quotes around it")),
    };
    steering.map(text).collect()
}

pub(crate) fn is_manifest(path: &str) -> bool {
    [".yaml", ".yml", ".json"].iter().any(|ending| path.ends_with(ending))
}

pub(crate) fn parse_version(text: &str) -> Result<semver::Version, &'static str> {
    text.parse().ok().filter(|_| text.len() <= 100).ok_or("not a semantic version, such as 1.2.3")
}

/// A release, as its own metadata or the update service describes it.
pub(crate) fn describe(version: &str, image: &str, metadata: &Value) -> Release {
    let says = |key| metadata.get(key).and_then(Value::as_str).unwrap_or_default();
    let mut channels: Vec<String> = says(CHANNELS_KEY)
        .split(',')
        .map(|channel| one_line(channel, 100))
        .filter(|channel| !channel.is_empty())
        .take(100)
        .collect();
    channels.sort();
    channels.dedup();
    Release {
        version: version.to_owned(),
        image: image.to_owned(),
        url: one_line(says("url"), 500),
        channels,
        architecture: if says(ARCHITECTURE_KEY) == "multi" { "Multi" } else { "" }.to_owned(),
    }
}

pub(crate) fn images_of(references: &Value) -> BTreeMap<String, String> {
    let tags = references.items("/spec/tags").iter().filter(|tag| tag.text("/from/kind") == "DockerImage");
    tags.map(|tag| (one_line(tag.text("/name"), 255), one_line(tag.text("/from/name"), 1000))).collect()
}

fn single(files: &Files, path: &str) -> Result<Value, PayloadError> {
    let missing =
        || PayloadError::at(path, "missing, so this is no release; `boatswain release build` makes one");
    let document = read_bytes(path, files.get(path).ok_or_else(missing)?)?.into_iter().next();
    Ok(document.ok_or_else(missing)?.value)
}

pub(crate) fn content_digest(files: &Files) -> String {
    let mut hash = Sha256::new();
    for (path, content) in files {
        hash.update(format!("{path}\0{}\0", content.len()));
        hash.update(content);
    }
    hex::encode(hash.finalize())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{config_map, files};

    fn error(more: &[(&str, &str)]) -> String {
        Payload::load("i", &files("1.0.0", more), "p").unwrap_err().to_string()
    }

    #[test]
    fn templates_come_first_and_only_they_are_rendered() {
        let map = |name| config_map(name, "") + "data: {a: '{{ .ReleaseImage }}'}";
        let more = [
            ("release-manifests/a.yaml", &*map("plain")),
            ("manifests/z.yml", &*map("rendered")),
            ("manifests/y.yaml", "{{ if .Other }}"),
            ("release-manifests/README.md", "not: [yaml"),
        ];
        let payload = Payload::load("image", &files("1.0.0", &more), "p").unwrap();
        let data =
            Vec::from_iter(payload.objects.iter().map(|object| object.manifest.value()["data"]["a"].clone()));
        assert_eq!(data, ["image", "{{ .ReleaseImage }}"]);
        assert_eq!(payload.unrendered, ["y.yaml"]);
    }

    #[test]
    fn what_rejects_a_release_is_named_by_file() {
        let twice = [config_map("a", ""), config_map("a", "")].join("---\n");
        for (content, words) in [
            (twice, "a.yaml, document 2 (ConfigMap a): the file has this object twice"),
            ("apiVersion: v1\nkind: ConfigMap\n".into(), "field metadata.name: missing"),
            (config_map("a", "release.openshift.io/delete: 'yes'"), "must be \"true\""),
            (config_map("a", "include.release.openshift.io/p: true"), "put quotes around it"),
            ("a: [".into(), "a.yaml, line"),
        ] {
            let error = error(&[("release-manifests/a.yaml", &content)]);
            assert!(error.contains(words), "{error}");
        }
        assert!(
            error(&[(IMAGES_FILE, r#"{"metadata":{"name":"2.0.0"}}"#)])
                .contains("must be the version, 1.0.0")
        );
    }
}
