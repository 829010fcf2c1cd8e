//! Where a release's files come from: a registry or a folder.

use std::{fs, io, path::Path};

use boatswain_registry::{
    Access, Files, Folders, MAX_FILE_BYTES, MAX_FILES, MAX_TOTAL_BYTES, Source, SourceError, read_limited,
};

use crate::payload::{FOLDERS, IMAGES_FILE, METADATA_FILE, is_manifest};

/// A release's files.
#[derive(Debug)]
pub struct Fetched {
    /// The files.
    pub files: Files,
    /// The digest of the image's manifest; absent for a folder.
    pub digest: Option<String>,
}

/// Reads a release's files.
pub async fn fetch(source: &Source, access: &Access, folders: &Folders) -> Result<Fetched, SourceError> {
    let (mut files, digest) = match source {
        Source::Image(name) => {
            access.pull(name, FOLDERS).await.map(|pulled| (pulled.files, Some(pulled.digest)))?
        }
        Source::Folder(path) => (tokio::task::block_in_place(|| read_release(path, folders))?, None),
    };
    files.retain(|path, _| is_needed(path));
    Ok(Fetched { files, digest })
}

fn is_needed(path: &str) -> bool {
    is_manifest(path) || path == METADATA_FILE || path == IMAGES_FILE
}

fn read_release(folder: &Path, folders: &Folders) -> Result<Files, SourceError> {
    let check = |path: &Path| folders.check(path);
    check(folder)?;
    fs::read_dir(folder).map_err(|error| SourceError::unreadable(folder, error))?;
    let mut files = Files::new();
    for name in FOLDERS.iter().filter(|name| folder.join(name).exists()) {
        check(&folder.join(name))?;
        let is_wanted = |file: &str| is_needed(&format!("{name}/{file}"));
        let read = read_folder(&folder.join(name), is_wanted, check)?;
        files.extend(read.into_iter().map(|(file, content)| (format!("{name}/{file}"), content)));
    }
    Ok(files)
}

/// The wanted files that stand directly in `folder`, by name, within the limits that an image's have.
pub(crate) fn read_folder(
    folder: &Path,
    is_wanted: impl Fn(&str) -> bool,
    check: impl Fn(&Path) -> Result<(), SourceError>,
) -> Result<Files, SourceError> {
    let unreadable = SourceError::unreadable;
    let (mut files, mut total) = (Files::new(), 0);
    for entry in fs::read_dir(folder).map_err(|error| unreadable(folder, error))? {
        let entry = entry.map_err(|error| unreadable(folder, error))?;
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
        // An editor's lock, or what macOS leaves beside a file.
        if !is_wanted(&name) || name.starts_with('.') || path.is_dir() {
            continue;
        }
        check(&path)?;
        let content = read_limited(&path, MAX_FILE_BYTES).map_err(|error| unreadable(&path, error))?;
        total += content.len();
        if total > MAX_TOTAL_BYTES || files.len() == MAX_FILES {
            let limit = format!("it holds more than {} MiB or {MAX_FILES} files", MAX_TOTAL_BYTES >> 20);
            return Err(unreadable(folder, io::Error::other(limit)));
        }
        files.insert(name, content);
    }
    Ok(files)
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;

    use super::*;

    #[test]
    fn neither_a_path_nor_a_link_leads_out_of_the_root() {
        let dir = tempfile::tempdir().unwrap();
        let (outside, root) =
            (dir.path().canonicalize().unwrap(), dir.path().canonicalize().unwrap().join("root"));
        fs::create_dir_all(root.join("a/manifests")).unwrap();
        fs::write(outside.join("secret.yaml"), "a: b").unwrap();
        let read = |path: &str, root: Option<&PathBuf>| {
            read_release(&outside.join(path), &Folders::Under(root.cloned()))
        };
        assert!(read("root/a", Some(&root)).is_ok());
        assert!(matches!(read("root/missing", Some(&root)), Err(SourceError::Unreadable(..))));
        std::os::unix::fs::symlink(outside.join("secret.yaml"), root.join("a/manifests/b.yaml")).unwrap();
        for refused in [
            read("root/a", Some(&root)),
            read("root/..", Some(&root)),
            read("root/../x", Some(&root)),
            read("root", None),
        ] {
            assert!(matches!(refused, Err(SourceError::OutsideRoot(_))), "{refused:?}");
        }
    }
}
