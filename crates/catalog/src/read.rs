//! Streams a catalog out of its image or folder: for its index, or for one bundle's objects.

use std::{
    collections::BTreeMap,
    io::{self, Read},
    path::Path,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use boatswain_manifests::{Document, decode_text, json::Lookup};
use boatswain_registry::{Access, Files, Folders, Shallow, Sieve, Source, SourceError};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    Bundle, Error, Index, Offer, blobs,
    ignore::{self, Ignored},
    index::Part,
    invalid,
    offer::OBJECT,
};

pub(crate) const FOLDER_LABEL: &str = "operators.operatorframework.io.index.configs.v1";
pub(crate) const USUAL_FOLDER: &str = "/configs";
const SQLITE_LABEL: &str = "operators.operatorframework.io.index.database.v1";
/// Ten times what the largest public catalog has.
const MAX_BLOBS: usize = 100_000;
/// The index takes about as much memory as this counts.
const MAX_KEPT_BYTES: usize = 256 << 20;
const MAX_RULE_BYTES: usize = 1 << 20;
const MAX_IGNORE_BYTES: u64 = 64 << 10;

/// Where a catalog is, and how it and its bundles are reached.
#[derive(Clone)]
pub struct Origin {
    /// Its image or folder.
    pub source: Source,
    /// Its folder within the image, if the image's label is not to say.
    pub folder: Option<String>,
    /// How registries are reached.
    pub access: Access,
    /// Which folders may be read.
    pub folders: Folders,
}

/// What a catalog's name stands for at one time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edition {
    /// The image's digest, or one of the folder's names, sizes and times.
    pub digest: String,
    /// What every path of the catalog starts with.
    prefix: String,
}

impl Origin {
    /// Asks what the catalog is now, without reading it.
    pub async fn edition(&self) -> Result<Edition, Error> {
        let name = match &self.source {
            Source::Image(name) => name,
            Source::Folder(path) => return Ok(tokio::task::block_in_place(|| self.edition_of(path))?),
        };
        let image = self.access.describe(name).await.map_err(SourceError::from)?;
        let folder = match self.folder.as_ref().or(image.labels.get(FOLDER_LABEL)) {
            Some(folder) => folder,
            None if image.labels.contains_key(SQLITE_LABEL) => return Err(Error::Sqlite),
            None => USUAL_FOLDER,
        };
        let parts = folder.split('/').filter(|part| !matches!(*part, "" | "."));
        Ok(Edition { digest: image.digest, prefix: parts.flat_map(|part| [part, "/"]).collect() })
    }

    fn edition_of(&self, folder: &Path) -> Result<Edition, SourceError> {
        let mut hash = Sha256::new();
        for (path, file) in self.folders.find(folder, is_read)? {
            hash.update(format!("{path}\0{}\0{:?}\0", file.len(), file.modified().ok()));
        }
        Ok(Edition { digest: format!("sha256:{}", hex::encode(hash.finalize())), prefix: String::new() })
    }

    /// Reads the catalog. A file that does not parse spoils all of it, since nobody can say whose it was.
    pub async fn index(&self, edition: &Edition) -> Result<Index, Error> {
        let sieve = Indexer { prefix: edition.prefix.clone(), ..Indexer::default() };
        let Source::Image(name) = &self.source else {
            return assemble(self.source.sift(&self.access, &self.folders, sieve).await?);
        };
        let pulled = self.access.sift(name, sieve).await.map_err(SourceError::from)?;
        if pulled.digest == edition.digest { assemble(pulled.files) } else { Err(Error::Moved) }
    }

    /// Fetches a bundle's objects: out of the catalog if they are embedded, or else from the bundle's image.
    pub async fn bundle(&self, offer: &Offer) -> Result<Bundle, Error> {
        let files = match &offer.embedded_in {
            Some(file) => {
                let sieve =
                    Embedded { file: file.clone(), package: offer.package.clone(), name: offer.name.clone() };
                let found = self.source.sift(&self.access, &self.folders, sieve).await?.into_values().next();
                found.transpose()?.unwrap_or_default()
            }
            None => {
                Source::parse(&offer.image)?
                    .sift(&self.access, &self.folders, Shallow::of(&["manifests"]))
                    .await?
            }
        };
        let bundle = Bundle::of(&files)?;
        bundle.with_properties(offer.properties())
    }
}

/// Hidden files are an editor's or a tool's.
fn is_read(path: &str) -> bool {
    path.rsplit('/').next().is_some_and(|name| name == ignore::FILE || !name.starts_with('.'))
}

#[derive(Clone, Default)]
struct Indexer {
    prefix: String,
    blobs: usize,
    bytes: usize,
    rule_bytes: usize,
}

enum Kept {
    Rules(String),
    /// A failure counts only if no rule, which may come later, says to ignore the file.
    Parts(Result<Vec<(String, Part)>, Error>),
}

impl Sieve for Indexer {
    type Kept = Kept;

    fn wants(&self, path: &str) -> bool {
        path.starts_with(&self.prefix) && is_read(path)
    }

    fn keep(&mut self, path: &str, _: u64, content: &mut dyn Read) -> io::Result<Kept> {
        if path.ends_with(ignore::FILE) {
            let mut text = Vec::new();
            self.rule_bytes += content.take(MAX_IGNORE_BYTES).read_to_end(&mut text)?;
            if self.rule_bytes > MAX_RULE_BYTES {
                return Err(io::Error::other(format!(
                    "the {} files pass a limit: 1 MiB in all",
                    ignore::FILE
                )));
            }
            return Ok(Kept::Rules(decode_text(&text).unwrap_or_default()));
        }
        let mut parts = Vec::new();
        let each = |blob: Document| {
            if blob.value.text("/schema").is_empty() {
                return invalid(format!(
                    "{blob}: it has no `schema`; remove the file, or name it in {}",
                    ignore::FILE
                ));
            }
            let part = Part::of(&blob.value, path);
            self.blobs += 1;
            self.bytes += part.as_ref().map_or(0, |(_, part)| part.size());
            parts.extend(part);
            match self.blobs > MAX_BLOBS || self.bytes > MAX_KEPT_BYTES {
                true => invalid(format!(
                    "it has more than {MAX_BLOBS} objects, or {} MiB besides manifests",
                    MAX_KEPT_BYTES >> 20
                )),
                false => Ok(()),
            }
        };
        let outcome = blobs::read(path, content, each)?;
        Ok(Kept::Parts(outcome.map(|()| parts)))
    }
}

fn assemble(files: BTreeMap<String, Kept>) -> Result<Index, Error> {
    let mut rules: Vec<(&str, &str)> = (files.iter())
        .filter_map(|(path, kept)| match kept {
            Kept::Rules(text) => Some((path.strip_suffix(ignore::FILE)?, text.as_str())),
            Kept::Parts(_) => None,
        })
        .collect();
    rules.sort_unstable();
    let (mut ignored, mut all) = (Ignored::default(), Vec::new());
    rules.into_iter().for_each(|(folder, text)| ignored.add(folder, text));
    for (path, kept) in files {
        if let Kept::Parts(parts) = kept
            && !ignored.covers(&path)
        {
            all.extend(parts?);
        }
    }
    if all.is_empty() {
        return invalid("it holds no package; check that it is a file-based catalog, and not a bundle");
    }
    Ok(Index::of(all))
}

/// The index of a catalog of one file.
pub(crate) fn index_of(name: &str, mut content: &[u8]) -> Result<Index, Error> {
    let kept = Indexer::default().keep(name, 0, &mut content);
    assemble([(name.to_owned(), kept.map_err(|error| SourceError::unreadable(name.as_ref(), error))?)].into())
}

#[derive(Clone)]
struct Embedded {
    file: String,
    package: String,
    name: String,
}

impl Sieve for Embedded {
    type Kept = Result<Files, Error>;

    fn wants(&self, path: &str) -> bool {
        path == self.file
    }

    fn keep(&mut self, path: &str, _: u64, content: &mut dyn Read) -> io::Result<Self::Kept> {
        let mut files = Files::new();
        let each = |Document { value: blob, .. }| {
            if ["/schema", "/package", "/name"].map(|it| blob.text(it))
                != ["olm.bundle", &self.package, &self.name]
            {
                return Ok(());
            }
            let objects =
                blob.items("/properties").iter().filter(|property| property.text("/type") == OBJECT);
            for (number, object) in (1..).zip(objects) {
                match STANDARD.decode(object.text("/value/data")) {
                    Ok(content) if !content.is_empty() => {
                        files.insert(format!("manifests/{OBJECT}-{number:04}"), content)
                    }
                    _ => {
                        return invalid(format!(
                            "{path}: {OBJECT} number {number} of {} has no base64 `data`",
                            self.name
                        ));
                    }
                };
            }
            Ok(())
        };
        let outcome = blobs::read(path, content, each)?;
        Ok(outcome.map(|()| files))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ignore_files_have_a_limit_in_all() {
        let (mut indexer, rules) = (Indexer::default(), vec![b'#'; 64 << 10]);
        let kept = (0..1000).map_while(|_| indexer.keep(ignore::FILE, 0, &mut &rules[..]).ok());
        assert_eq!(kept.count(), 16);
    }
}
