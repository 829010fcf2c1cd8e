//! An image's layers, as tar archives. What is kept stays in memory, so no name in one can reach the disk.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Read, Write},
};

use bytes::{Buf, Bytes};
use flate2::{Compression, bufread::MultiGzDecoder, write::GzEncoder};
use tar::{Archive, Builder, Entry, EntryType, Header};
use tokio::sync::mpsc::Receiver;

use crate::manifest::digest_of;

/// The most that one kept file may hold.
pub const MAX_FILE_BYTES: usize = 16 << 20;
/// The most that all may hold. An OpenShift release has about a quarter of this.
pub const MAX_TOTAL_BYTES: usize = 128 << 20;
/// The most files that are kept.
pub const MAX_FILES: usize = 20_000;
/// Base layers are read through for nothing, and have some hundred MiB.
pub(crate) const MAX_UNPACKED_BYTES: u64 = 4 << 30;
/// The tar crate would read a long name or an extended header of any size into memory.
const MAX_HEADER_BYTES: u64 = 1 << 20;
const MAX_NAME_BYTES: usize = 255;
const MAX_PATH_BYTES: usize = 1024;
const WHITEOUT: &str = ".wh.";
const OPAQUE: &str = ".wh..wh..opq";

/// Contents by path.
pub type Files = BTreeMap<String, Vec<u8>>;

/// Says which files matter, and what to keep of each as it streams by.
pub trait Sieve: Clone + Send + Sync + 'static {
    /// What is kept of one file.
    type Kept: Send + 'static;

    /// Whether the file at this path, which has no leading slash, matters.
    fn wants(&self, path: &str) -> bool;

    /// Reads a file that does.
    fn keep(&mut self, path: &str, size: u64, content: &mut dyn Read) -> io::Result<Self::Kept>;
}

/// Keeps whole the files that stand directly in some top-level folders.
#[derive(Clone)]
pub struct Shallow {
    folders: &'static [&'static str],
    total: usize,
}

impl Shallow {
    /// For these folders.
    pub fn of(folders: &'static [&'static str]) -> Self {
        Self { folders, total: 0 }
    }
}

impl Sieve for Shallow {
    type Kept = Vec<u8>;

    fn wants(&self, path: &str) -> bool {
        path.split_once('/')
            .is_some_and(|(folder, name)| self.folders.contains(&folder) && !name.contains('/'))
    }

    fn keep(&mut self, path: &str, size: u64, content: &mut dyn Read) -> io::Result<Vec<u8>> {
        let size = usize::try_from(size).unwrap_or(usize::MAX);
        self.total = self.total.saturating_add(size);
        if size > MAX_FILE_BYTES || self.total > MAX_TOTAL_BYTES {
            let (one, all) = (MAX_FILE_BYTES >> 20, MAX_TOTAL_BYTES >> 20);
            return Err(io::Error::other(format!(
                "{path} passes a limit: {one} MiB a file, {all} MiB in all"
            )));
        }
        let mut kept = Vec::with_capacity(size);
        content.take(size as u64).read_to_end(&mut kept)?;
        Ok(kept)
    }
}

/// What a sieve has kept, by path.
pub(crate) type Kept<S> = BTreeMap<String, <S as Sieve>::Kept>;

/// A download, as a reader for another thread.
pub(crate) struct Pieces(Receiver<Bytes>, Bytes);

impl Pieces {
    pub(crate) fn new(receiver: Receiver<Bytes>) -> Self {
        Self(receiver, Bytes::new())
    }
}

impl Read for Pieces {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.1.is_empty() {
            let Some(piece) = self.0.blocking_recv() else { return Ok(0) };
            self.1 = piece;
        }
        (&mut self.1).reader().read(buffer)
    }
}

/// Lays what `sieve` keeps of the layer over what it kept `below`.
pub(crate) fn unpack<S: Sieve>(layer: impl Read, sieve: &mut S, below: Kept<S>) -> Result<Kept<S>, String> {
    let mut layer = BufReader::new(layer);
    let plain: Box<dyn Read> = match layer.fill_buf().map_err(|error| error.to_string())? {
        [0x1f, ..] => Box::new(MultiGzDecoder::new(layer)),
        [0x28, 0xb5, ..] => return Err("it is compressed with zstd; push the image with gzip".to_owned()),
        _ => Box::new(layer),
    };
    let mut archive = Archive::new(plain.take(MAX_UNPACKED_BYTES));
    let overlaid = overlay(&mut archive, sieve, below);
    if archive.into_inner().limit() == 0 {
        return Err(format!("it unpacks to more than {} GiB", MAX_UNPACKED_BYTES >> 30));
    }
    overlaid.map_err(|error| error.to_string().escape_debug().take(200).collect())
}

fn overlay<S: Sieve>(
    archive: &mut Archive<impl Read>,
    sieve: &mut S,
    mut below: Kept<S>,
) -> io::Result<Kept<S>> {
    let (mut added, mut long_name) = (Kept::<S>::new(), None);
    for entry in archive.entries()?.raw(true) {
        let mut entry = entry?;
        let kind = entry.header().entry_type();
        if matches!(kind, EntryType::GNULongName | EntryType::GNULongLink | EntryType::XHeader) {
            long_name = name_for_next(&mut entry)?.or(long_name);
            continue;
        }
        let path = long_name.take().unwrap_or_else(|| entry.header().path_bytes().into_owned());
        let path = String::from_utf8_lossy(&path);
        let parts: Vec<&str> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        let Some((name, folders)) = parts.split_last().filter(|_| !parts.contains(&"..")) else { continue };
        let folder: String = folders.iter().flat_map(|folder| [folder, "/"]).collect();
        let path = format!("{folder}{name}");
        if *name == OPAQUE {
            erase_within(&mut below, &folder);
        } else if let Some(erased) = name.strip_prefix(WHITEOUT) {
            let erased = format!("{folder}{erased}");
            below.remove(&erased);
            erase_within(&mut below, &format!("{erased}/"));
        } else if sieve.wants(&path) {
            below.remove(&path);
            if kind == EntryType::Directory {
                continue;
            }
            // To pass over a link would be to lose its objects, and then to prune them.
            if !kind.is_file() {
                return Err(io::Error::other(format!("{path} is not a plain file")));
            }
            if name.len() > MAX_NAME_BYTES || path.len() > MAX_PATH_BYTES {
                return Err(io::Error::other(format!("a file's name is longer than {MAX_NAME_BYTES} bytes")));
            }
            if below.len() + added.len() >= MAX_FILES {
                return Err(io::Error::other(format!("{path} passes a limit: {MAX_FILES} files")));
            }
            let kept = sieve.keep(&path, entry.size(), &mut entry)?;
            added.insert(path, kept);
        }
    }
    below.extend(added);
    Ok(below)
}

/// `folder` is empty or ends in a slash. Only what goes is looked at, since a layer may have millions of whiteouts.
fn erase_within<T>(kept: &mut BTreeMap<String, T>, folder: &str) {
    while let Some((path, _)) =
        kept.range(folder.to_owned()..).next().filter(|(path, _)| path.starts_with(folder))
    {
        kept.remove(&path.clone());
    }
}

/// The name that a GNU or PAX extension gives the entry after it.
fn name_for_next(extension: &mut Entry<'_, impl Read>) -> io::Result<Option<Vec<u8>>> {
    if extension.size() > MAX_HEADER_BYTES {
        return Err(io::Error::other("a header is larger than 1 MiB"));
    }
    let mut content = Vec::new();
    extension.read_to_end(&mut content)?;
    Ok(match extension.header().entry_type() {
        EntryType::GNULongName => content.split(|byte| *byte == 0).next().map(<[u8]>::to_vec),
        EntryType::XHeader => {
            let mut records = tar::PaxExtensions::new(&content).flatten();
            records.find(|record| record.key_bytes() == b"path").map(|record| record.value_bytes().to_vec())
        }
        _ => None,
    })
}

/// The digest of the plain archive, and the compressed one. Names lack `./`, which `oc` would miss.
pub(crate) fn pack(files: &Files) -> io::Result<(String, Vec<u8>)> {
    let (mut archive, mut last_folder) = (Builder::new(Vec::new()), None);
    let mut append = |path: &str, kind, mode, content: &[u8]| {
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(mode);
        header.set_size(content.len() as u64);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        archive.append_data(&mut header, path, content)
    };
    for (path, content) in files {
        if let Some((folder, _)) =
            path.split_once('/').filter(|(folder, _)| last_folder.replace(*folder) != Some(*folder))
        {
            append(&format!("{folder}/"), EntryType::Directory, 0o755, &[])?;
        }
        append(
            path,
            EntryType::Regular,
            if content.starts_with(b"\x7fELF") { 0o755 } else { 0o644 },
            content,
        )?;
    }
    let (plain, mut compressed) = (archive.into_inner()?, GzEncoder::new(Vec::new(), Compression::default()));
    compressed.write_all(&plain)?;
    Ok((digest_of(&plain), compressed.finish()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(paths: &[&str]) -> Files {
        paths.iter().map(|path| (path.to_string(), path.as_bytes().to_vec())).collect()
    }

    fn over(below: &[&str], layer: &[&str]) -> Vec<String> {
        unpack(&pack(&files(layer)).unwrap().1[..], &mut Shallow::of(&["a", "b"]), files(below))
            .unwrap()
            .into_keys()
            .collect()
    }

    fn raw(name: &str, kind: EntryType, size: u64) -> Vec<u8> {
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_size(size);
        header.set_cksum();
        header.as_bytes().to_vec()
    }

    #[test]
    fn only_files_directly_in_the_folders_are_kept_however_long_their_names() {
        let long = format!("a/{}", "x".repeat(200));
        assert_eq!(over(&[], &["a/1", "a/deep/2", &long, "c/3", "a"]), ["a/1", &long]);
        let odd = [raw("./a/1", EntryType::Regular, 0), raw("a/../../2", EntryType::Regular, 0)].concat();
        assert_eq!(
            Vec::from_iter(unpack(&odd[..], &mut Shallow::of(&["a"]), Files::new()).unwrap().into_keys()),
            ["a/1"]
        );
    }

    #[test]
    fn whiteouts_remove_what_lies_below_and_nothing_of_their_own_layer() {
        let below = ["a/1", "a/2", "b/1"];
        assert_eq!(over(&below, &["a/.wh.1"]), ["a/2", "b/1"]);
        assert_eq!(over(&below, &["a/-3", "a/.wh..wh..opq"]), ["a/-3", "b/1"]);
        assert_eq!(over(&below, &[".wh.a"]), ["b/1"]);
    }

    #[test]
    fn links_and_whatever_claims_to_be_huge_are_refused_unread() {
        for (entry, words) in [
            (raw("a/1", EntryType::Symlink, 0), "not a plain file"),
            (raw("a/1", EntryType::Regular, 1 << 30), "passes a limit"),
            (raw("long", EntryType::GNULongName, 1 << 30), "larger than 1 MiB"),
            (vec![0x28, 0xb5, 0x2f, 0xfd], "zstd"),
            (pack(&files(&[&format!("a/{}", "x".repeat(256))])).unwrap().1, "longer than 255"),
        ] {
            let error = unpack(&entry[..], &mut Shallow::of(&["a"]), Files::new()).unwrap_err();
            assert!(error.contains(words), "{error}");
        }
    }
}
