//! What a machine should hold, whatever its operating system.

use std::{collections::BTreeSet, fmt, path::PathBuf, sync::Arc};

use boatswain_api::{Component, HostProfileSpec, TaintEffect};
use boatswain_kit::KitFile;
use sha2::{Digest, Sha256};

use crate::{marks::taint_word, probe::Service};

/// The mode of a file that anyone may read.
pub(crate) const PUBLIC: u32 = 0o644;
/// The mode of a file that only the machine's administrators may read.
pub(crate) const PRIVATE: u32 = 0o600;

/// The files and images for one machine.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Target {
    pub files: Vec<TargetFile>,
    pub image_archives: Vec<Content>,
    /// Full image references.
    pub images: Vec<String>,
    pub services: BTreeSet<Service>,
    pub tolerates_swap: bool,
    /// A digest of all that ends up on the machine, but for its live files.
    pub revision: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TargetFile {
    pub path: String,
    pub mode: u32,
    pub content: Content,
    /// The service that reads it only when it starts.
    pub restarts: Option<Service>,
    pub upkeep: Upkeep,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Upkeep {
    /// It changes only with the revision, after a drain.
    Pinned,
    /// Network plugins replace it with their own builds. Between revisions, that is not drift.
    Replaceable,
    /// It is no part of the revision, and changes without a drain.
    Live,
}

impl TargetFile {
    pub(crate) fn text(path: &str, mode: u32, text: &str, restarts: Option<Service>) -> Self {
        Self { path: path.to_owned(), mode, content: Content::text(text), restarts, upkeep: Upkeep::Pinned }
    }

    pub(crate) fn live(self) -> Self {
        Self { upkeep: Upkeep::Live, ..self }
    }
}

#[derive(Clone, PartialEq)]
pub(crate) struct Content {
    pub sha256: String,
    pub size: u64,
    pub source: Source,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Source {
    Text(Arc<str>),
    /// A file in the kit's store, which is streamed.
    File(PathBuf),
}

impl Content {
    pub(crate) fn of_kit(file: &KitFile) -> Self {
        Self { sha256: file.sha256.clone(), size: file.size, source: Source::File(file.path.clone()) }
    }

    pub(crate) fn text(text: &str) -> Self {
        let sha256 = hex::encode(Sha256::digest(text));
        Self { sha256, size: text.len() as u64, source: Source::Text(text.into()) }
    }
}

// By hand, because the text may hold a proxy's password.
impl fmt::Debug for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sha256:{}", self.sha256)
    }
}

impl Target {
    /// `files`, with the kit's and the profile's images.
    pub(crate) fn for_profile(
        files: Vec<TargetFile>,
        kit: &[KitFile],
        profile: &HostProfileSpec,
        tolerates_swap: bool,
    ) -> Self {
        let archives =
            kit.iter().filter(|file| file.component == Component::Images).map(Content::of_kit).collect();
        let images = profile.images.iter().map(|image| full_image_name(image)).collect();
        let evicting = profile.taints.iter().filter(|taint| taint.effect == TaintEffect::NoExecute);
        Self::new(files, archives, images, tolerates_swap, evicting.map(taint_word).collect())
    }

    pub(crate) fn new(
        mut files: Vec<TargetFile>,
        image_archives: Vec<Content>,
        images: Vec<String>,
        tolerates_swap: bool,
        evicting_taints: Vec<String>,
    ) -> Self {
        files.sort_by(|a, b| a.path.cmp(&b.path));
        let mut lines: Vec<String> = files
            .iter()
            .filter(|file| file.upkeep != Upkeep::Live)
            .map(|file| format!("{} {:o} {}", file.content.sha256, file.mode, file.path))
            .collect();
        lines.extend(image_archives.iter().map(|archive| archive.sha256.clone()));
        lines.extend(images.iter().cloned());
        // They put nothing on the machine, but must not reach a Node that has not been drained.
        lines.extend(evicting_taints);
        lines.sort();
        Self {
            files,
            image_archives,
            images,
            services: Service::CORE.into(),
            tolerates_swap,
            revision: short_digest(&lines.join("\n")),
        }
    }
}

/// containerd knows an image only by its whole name.
fn full_image_name(image: &str) -> String {
    let registry = match image.split_once('/') {
        Some((first, _)) if first.contains(['.', ':']) || first == "localhost" => "",
        Some(_) => "docker.io/",
        None => "docker.io/library/",
    };
    let versioned = image.rsplit('/').next().is_some_and(|last| last.contains([':', '@']));
    format!("{registry}{image}{}", if versioned { "" } else { ":latest" })
}

/// Sixteen hexadecimal digits that stand for `text`.
pub(crate) fn short_digest(text: &str) -> String {
    hex::encode(Sha256::digest(text)).chars().take(16).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_image_names_are_completed_as_a_kubelet_would() {
        assert_eq!(full_image_name("nginx"), "docker.io/library/nginx:latest");
        assert_eq!(full_image_name("team/app:1"), "docker.io/team/app:1");
        assert_eq!(full_image_name("localhost:5000/app"), "localhost:5000/app:latest");
    }
}
