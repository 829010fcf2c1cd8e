//! A copy of the running release on disk, which outlasts a restart.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use boatswain_registry::Files;

use crate::payload::content_digest;

/// Copies of releases, by the digest of their files. Any may be lost at any time.
#[derive(Clone, Debug)]
pub(crate) struct Shelf(PathBuf);

impl Shelf {
    pub(crate) fn within(cache_dir: &Path) -> Self {
        Self(cache_dir.join("releases"))
    }

    pub(crate) fn get(&self, content: &str) -> Option<Files> {
        let name = Some(content).filter(|name| name.chars().all(|c| c.is_ascii_hexdigit()))?;
        let (stored, mut files) = (fs::read(self.0.join(name)).ok()?, Files::new());
        let mut rest = stored.as_slice();
        while !rest.is_empty() {
            let mut parts = rest.splitn(3, |byte| *byte == 0);
            let (path, size) = (str::from_utf8(parts.next()?).ok()?, str::from_utf8(parts.next()?).ok()?);
            let (file, after) = parts.next()?.split_at_checked(size.parse().ok()?)?;
            files.insert(path.to_owned(), file.to_vec());
            rest = after;
        }
        (content_digest(&files) == content).then_some(files)
    }

    /// A release may hold Secrets, so only this user may read the copy.
    pub(crate) fn put(&self, content: &str, files: &Files) -> io::Result<()> {
        fs::create_dir_all(&self.0)?;
        let file =
            File::options().write(true).create(true).truncate(true).mode(0o600).open(self.0.join(content))?;
        let mut file = io::BufWriter::new(file);
        for (path, content) in files {
            write!(file, "{path}\0{}\0", content.len())?;
            file.write_all(content)?;
        }
        file.flush()
    }

    pub(crate) fn keep_only(&self, contents: &[&str]) {
        for entry in fs::read_dir(&self.0).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.len() == 64 && name.chars().all(|c| c.is_ascii_hexdigit()) && !contents.contains(&&*name)
            {
                // One that stays only takes room.
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_reads_back_unless_it_was_cut_short() {
        let dir = tempfile::tempdir().unwrap();
        let (shelf, files) =
            (Shelf::within(dir.path()), crate::testing::files("1.0.0", &[("manifests/a.yaml", "\0")]));
        let content = content_digest(&files);
        shelf.put(&content, &files).unwrap();
        assert_eq!(shelf.get(&content), Some(files));
        File::options().write(true).open(shelf.0.join(&content)).unwrap().set_len(20).unwrap();
        assert_eq!(shelf.get(&content), None);
    }
}
