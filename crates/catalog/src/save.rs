//! Writes a built catalog into a folder.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use crate::build::Built;

/// Why a catalog was not saved.
#[derive(Debug, thiserror::Error)]
pub enum SaveError {
    /// The folder holds something that would be served along with the catalog.
    #[error("{} is no part of this catalog; remove it, or name another folder", .0.display())]
    Foreign(PathBuf),
    /// A file cannot be written.
    #[error("cannot write {}", .0.display())]
    Write(PathBuf, #[source] io::Error),
}

impl Built {
    /// Writes it into `folder`, which may hold an earlier one and nothing else.
    pub fn save(&self, folder: &Path) -> Result<(), SaveError> {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let is_replaced = self.files.contains_key(&format!("{name}/catalog.json"))
                && entry.path().join("catalog.json").is_file();
            if !is_replaced && !name.starts_with('.') {
                return Err(SaveError::Foreign(entry.path()));
            }
        }
        for (path, content) in &self.files {
            let path = folder.join(path);
            swap_in(&path, content).map_err(|error| SaveError::Write(path, error))?;
        }
        Ok(())
    }
}

/// A controller may be polling the folder, and must not see half a file.
fn swap_in(path: &Path, content: &[u8]) -> io::Result<()> {
    let partial = path.with_file_name(".partial");
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(&partial, content)?;
    fs::rename(partial, path)
}
