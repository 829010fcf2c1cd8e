//! Goes through the files under a path, and in the archives among them. Nothing is unpacked to disk.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::Path,
};

use flate2::read::MultiGzDecoder;

/// A large cluster's must-gather has some GiB.
const MAX_UNPACKED_BYTES: u64 = 64 << 30;
const MAX_FILES: usize = 2_000_000;
/// A must-gather that is attached to a ticket is often packed once more.
const MAX_WRAPPINGS: usize = 4;
const MAX_FOLDER_DEPTH: usize = 32;
const TAR_BLOCK: u64 = 512;

pub(super) struct Found<'a> {
    /// With `/` between its parts, also those within an archive.
    pub(super) path: &'a str,
    /// Whether the user named this very file.
    pub(super) is_named: bool,
    pub(super) content: &'a mut dyn Read,
}

pub(super) struct Walk<'a> {
    each: &'a mut dyn FnMut(Found<'_>) -> io::Result<()>,
    files: usize,
    /// What could not be read, each in a sentence.
    pub(super) problems: Vec<String>,
}

impl<'a> Walk<'a> {
    pub(super) fn new(each: &'a mut dyn FnMut(Found<'_>) -> io::Result<()>) -> Self {
        Self { each, files: 0, problems: Vec::new() }
    }

    /// Fails only if nothing at `path` can be read.
    pub(super) fn start(&mut self, path: &Path) -> io::Result<()> {
        let before = self.files;
        let outcome = match path.to_str() {
            Some("-") => self.content("-", &mut io::stdin().lock(), true, 0),
            _ => self.visit(path, 0),
        };
        match outcome {
            Err(error) if self.files > before + 1 => {
                self.problems.push(format!("{} is read only in part: {error}.", path.display()))
            }
            outcome => outcome?,
        }
        Ok(())
    }

    fn visit(&mut self, path: &Path, depth: usize) -> io::Result<()> {
        if !path.is_dir() {
            return self.content(&path.to_string_lossy(), &mut File::open(path)?, depth == 0, 0);
        }
        let mut entries = fs::read_dir(path)?.collect::<io::Result<Vec<_>>>()?;
        entries.sort_by_key(fs::DirEntry::file_name);
        // Links and devices may lead anywhere, or never end.
        let is_plain = |entry: &fs::DirEntry| entry.file_type().is_ok_and(|it| it.is_file() || it.is_dir());
        for entry in entries.into_iter().filter(|entry| is_plain(entry) && depth < MAX_FOLDER_DEPTH) {
            if let Err(error) = self.visit(&entry.path(), depth + 1) {
                self.problems.push(format!("{} cannot be read: {error}.", entry.path().display()));
            }
        }
        Ok(())
    }

    fn content(
        &mut self,
        path: &str,
        content: &mut dyn Read,
        is_named: bool,
        wrappings: usize,
    ) -> io::Result<()> {
        let mut start = Vec::new();
        content.take(TAR_BLOCK).read_to_end(&mut start)?;
        let (is_gzip, is_tar) = (start.starts_with(&[0x1f, 0x8b]), start.get(257..262) == Some(b"ustar"));
        let foreign: [&[u8]; 4] = [b"PK\x03\x04", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"BZh9"];
        if foreign.iter().any(|magic| start.starts_with(magic))
            || (is_gzip || is_tar) && wrappings == MAX_WRAPPINGS
        {
            return Err(io::Error::other("only tar and gzip are read in place; unpack it first"));
        }
        let mut content = start.chain(content);
        if is_gzip {
            let mut unpacked = MultiGzDecoder::new(content).take(MAX_UNPACKED_BYTES);
            self.content(path.trim_end_matches(".gz"), &mut unpacked, is_named, wrappings + 1)?;
            let too_large =
                || io::Error::other(format!("it unpacks to more than {} GiB", MAX_UNPACKED_BYTES >> 30));
            return if unpacked.limit() == 0 { Err(too_large()) } else { Ok(()) };
        }
        self.files += 1;
        if self.files > MAX_FILES {
            return Err(io::Error::other(format!("there are more than {MAX_FILES} files")));
        }
        if !is_tar {
            return (self.each)(Found { path, is_named, content: &mut content });
        }
        for entry in tar::Archive::new(content).entries()? {
            let mut entry = entry?;
            let inner = format!("{path}/{}", String::from_utf8_lossy(&entry.path_bytes()));
            if entry.header().entry_type().is_file()
                && let Err(error) = self.content(&inner, &mut entry, false, wrappings + 1)
            {
                self.problems.push(format!("{inner} cannot be read: {error}."));
            }
        }
        Ok(())
    }
}
