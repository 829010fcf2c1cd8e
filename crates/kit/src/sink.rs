//! Writes a stream to a new file, hashing and counting it on the way.

use std::fs::{File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::error::Cause;

/// The most that an artifact may measure, downloaded and again unpacked.
#[derive(Clone, Copy)]
pub(crate) struct SizeLimit(pub(crate) u64);

impl SizeLimit {
    pub(crate) fn of(component: boatswain_api::Component) -> Self {
        // The programs are near 100 MiB each; images can be far larger.
        Self(if component == boatswain_api::Component::Images { 16 << 30 } else { 1 << 30 })
    }

    pub(crate) fn check(self, size: u64) -> Result<(), Cause> {
        if size > self.0 { Err(Cause::Limit(self.0 >> 20, "MiB")) } else { Ok(()) }
    }
}

/// The identity of a file's bytes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Content {
    pub(crate) sha256: String,
    pub(crate) size: u64,
}

pub(crate) struct Sink {
    path: PathBuf,
    file: File,
    hasher: Sha256,
    size: u64,
    limit: SizeLimit,
}

impl Sink {
    pub(crate) fn create(path: &Path, limit: SizeLimit) -> Result<Self, Cause> {
        let file = File::create_new(path).map_err(Cause::disk(path))?;
        Ok(Self { path: path.to_owned(), file, hasher: Sha256::new(), size: 0, limit })
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<(), Cause> {
        self.size += bytes.len() as u64;
        self.limit.check(self.size)?;
        self.hasher.update(bytes);
        self.file.write_all(bytes).map_err(Cause::disk(&self.path))
    }

    /// Writes all of `reader`, whose errors `unreadable` classifies, and finishes.
    pub(crate) fn fill(
        mut self,
        mut reader: impl Read,
        unreadable: fn(io::Error) -> Cause,
    ) -> Result<Content, Cause> {
        let mut buffer = vec![0; 64 << 10];
        loop {
            match reader.read(&mut buffer) {
                Ok(0) => return Ok(self.finish()),
                Ok(count) => self.write(buffer.get(..count).unwrap_or_default())?,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(unreadable(error)),
            }
        }
    }

    pub(crate) fn finish(self) -> Content {
        Content { sha256: hex::encode(self.hasher.finalize()), size: self.size }
    }
}

/// Sets a finished file's mode and flushes it, so that a power cut cannot leave its name without its bytes.
pub(crate) fn seal(path: &Path, mode: u32) -> Result<(), Cause> {
    let file = File::open(path).map_err(Cause::disk(path))?;
    file.set_permissions(Permissions::from_mode(mode))
        .and_then(|()| file.sync_all())
        .map_err(Cause::disk(path))
}

/// `text` as a SHA-256 in lower case, if it is one.
pub(crate) fn parse_sha256(text: &str) -> Option<String> {
    (text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| text.to_ascii_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_stream_stops_at_the_limit() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        let outcome = Sink::create(&path, SizeLimit(1 << 20)).unwrap().fill(io::repeat(0), Cause::LocalFile);
        assert_eq!(outcome.unwrap_err().to_string(), "it exceeds the limit of 1 MiB");
        assert_eq!(path.metadata().unwrap().len(), 1 << 20);
    }
}
