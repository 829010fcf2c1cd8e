//! What a machine should hold, whatever its operating system.

use std::{fmt, path::PathBuf, sync::Arc};

use sha2::{Digest, Sha256};

use crate::probe::Service;

/// The files and images for one machine.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Target {
    pub files: Vec<TargetFile>,
    pub image_archives: Vec<Content>,
    /// Full image references.
    pub images: Vec<String>,
    pub tolerates_swap: bool,
    /// A digest of all that ends up on the machine.
    pub revision: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TargetFile {
    pub path: String,
    pub mode: u32,
    pub content: Content,
    /// The service that reads it only when it starts.
    pub restarts: Option<Service>,
    /// Network plugins replace some files with their own builds. Between revisions, that is not drift.
    pub replaceable: bool,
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
            .map(|file| format!("{} {:o} {}", file.content.sha256, file.mode, file.path))
            .collect();
        lines.extend(image_archives.iter().map(|archive| archive.sha256.clone()));
        lines.extend(images.iter().cloned());
        // They put nothing on the machine, but must not reach a Node that has not been drained.
        lines.extend(evicting_taints);
        lines.sort();
        Self { files, image_archives, images, tolerates_swap, revision: short_digest(&lines.join("\n")) }
    }
}

/// Sixteen hexadecimal digits that stand for `text`.
pub(crate) fn short_digest(text: &str) -> String {
    hex::encode(Sha256::digest(text)).chars().take(16).collect()
}
