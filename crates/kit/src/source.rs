//! The places that an artifact can come from, and streaming it from each to disk.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use boatswain_registry::http::{Download, Url};
use boatswain_registry::{Fault, Reference, Repository};

use crate::error::{Cause, blocking};
use crate::sink::{Content, Sink, SizeLimit};

/// Each hand-over to a disk thread has a cost, so small network reads are gathered first.
const WRITE_BATCH_BYTES: usize = 256 << 10;

pub(crate) enum Source {
    Http(Url),
    Registry(Reference),
    /// A file that may be read, or the reason why it could not be found. The cache can still answer then.
    File(io::Result<PathBuf>),
}

impl Source {
    /// Reads an artifact's URL, refusing local files outside `local_root`.
    pub(crate) fn locate(url: &str, local_root: Option<&Path>) -> Result<Self, Cause> {
        if let Some(reference) = url.strip_prefix("oci://") {
            return reference.parse().map(Self::Registry).map_err(Cause::Registry);
        }
        let url = Url::parse(url).map_err(|_| Cause::InvalidUrl)?;
        match url.scheme() {
            "http" | "https" => Ok(Self::Http(url)),
            "file" => {
                let path = url.to_file_path().map_err(|()| Cause::InvalidUrl)?;
                confine(&path, local_root.ok_or(Cause::NoLocalRoot)?).map(Self::File)
            }
            _ => Err(Cause::InvalidUrl),
        }
    }

    /// Streams the artifact to a new file at `to` and checks it. On failure the caller discards that file.
    pub(crate) async fn save_verified(
        self,
        sha256: &str,
        docker_config: Option<&[u8]>,
        to: &Path,
        limit: SizeLimit,
    ) -> Result<Content, Cause> {
        let content = match self {
            Self::File(path) => copy_file(path.map_err(Cause::LocalFile)?, to.to_owned(), limit).await?,
            Self::Http(url) => {
                save(Download::start(&url).await.map_err(Cause::Http)?, to, limit, Cause::Http).await?
            }
            Self::Registry(reference) => {
                let pull = async {
                    Repository::new(reference, docker_config)?.pull_blob(&format!("sha256:{sha256}")).await
                };
                save(pull.await.map_err(|error| Cause::Registry(error.fault))?, to, limit, Cause::Registry)
                    .await?
            }
        };
        if content.sha256 != sha256 {
            return Err(Cause::Mismatch { expected: sha256.to_owned(), actual: content.sha256 });
        }
        Ok(content)
    }
}

fn confine(path: &Path, root: &Path) -> Result<io::Result<PathBuf>, Cause> {
    let outside = || Cause::OutsideLocalRoot(root.to_owned());
    let root = root.canonicalize().map_err(|_| outside())?;
    // A missing file is judged by its nearest folder, so that errors do not reveal what exists elsewhere.
    let nearest = path.ancestors().find_map(|ancestor| ancestor.canonicalize().ok());
    match path.canonicalize() {
        Ok(real) if real.starts_with(&root) => Ok(Ok(real)),
        Err(error) if nearest.is_some_and(|folder| folder.starts_with(&root)) => Ok(Err(error)),
        _ => Err(outside()),
    }
}

pub(crate) async fn copy_file(from: PathBuf, to: PathBuf, limit: SizeLimit) -> Result<Content, Cause> {
    blocking(move || {
        let metadata = from.metadata().map_err(Cause::LocalFile)?;
        // Opening a pipe would wait for ever.
        if !metadata.is_file() {
            return Err(Cause::LocalFile(io::Error::other("it is not a regular file")));
        }
        limit.check(metadata.len())?;
        Sink::create(&to, limit)?.fill(File::open(&from).map_err(Cause::LocalFile)?, Cause::LocalFile)
    })
    .await
}

async fn save(
    mut download: Download,
    to: &Path,
    limit: SizeLimit,
    broken: fn(Fault) -> Cause,
) -> Result<Content, Cause> {
    limit.check(download.size().unwrap_or(0))?;
    let mut sink = Sink::create(to, limit)?;
    loop {
        let mut batch = Vec::new();
        while batch.len() < WRITE_BATCH_BYTES
            && let Some(chunk) = download.chunk().await.map_err(broken)?
        {
            batch.extend_from_slice(&chunk);
        }
        let is_last = batch.len() < WRITE_BATCH_BYTES;
        sink = blocking(move || sink.write(&batch).map(|()| sink)).await?;
        if is_last {
            return Ok(sink.finish());
        }
    }
}
