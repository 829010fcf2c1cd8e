//! Drive C:, which is a folder, and Windows' paths into it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::state::Folder;

/// The drive's folder, as the host sees it.
pub(crate) const ROOT: &str = "/srv/c";

#[derive(Clone, Debug)]
pub(crate) struct Drive(pub PathBuf);

impl Drive {
    pub(crate) fn inside() -> Self {
        Self(ROOT.into())
    }

    /// The file that an absolute Windows path names, whatever its letter case. It need not exist.
    pub(crate) fn locate(&self, path: &str) -> Result<PathBuf> {
        // PowerShell resolves a path to the folder's name, where on Windows it would give the drive's.
        let rest = ["C:", "c:", ROOT].into_iter().find_map(|drive| path.strip_prefix(drive));
        let rest = rest.filter(|rest| rest.starts_with(['\\', '/']) && !rest.contains(['"', ':', '*', '?']));
        let rest = rest.with_context(|| format!("{path:?} is not a path on drive C:"))?;
        let mut found = self.0.clone();
        for name in rest.split(['\\', '/']).filter(|name| !matches!(*name, "" | ".")) {
            if name == ".." {
                if found != self.0 {
                    found.pop();
                }
                continue;
            }
            let entries = fs::read_dir(&found).into_iter().flatten().flatten();
            let same = entries.map(|entry| entry.file_name()).find(|entry| entry.eq_ignore_ascii_case(name));
            found.push(same.unwrap_or_else(|| name.into()));
        }
        Ok(found)
    }

    /// As [`Self::locate`], for what must exist.
    pub(crate) fn existing(&self, path: &str) -> Result<PathBuf> {
        let found = self.locate(path)?;
        if !found.exists() {
            bail!("open {path}: The system cannot find the file specified.");
        }
        Ok(found)
    }

    pub(crate) fn windows_path(&self, file: &Path) -> String {
        format!(r"C:\{}", file.strip_prefix(&self.0).unwrap_or(file).to_string_lossy().replace('/', r"\"))
    }

    /// Writes a file, with the folders that lead to it.
    pub(crate) fn write(&self, path: &str, content: impl AsRef<[u8]>) -> Result<()> {
        let file = self.locate(path)?;
        file.parent().map(fs::create_dir_all).transpose()?;
        fs::write(file, content).with_context(|| format!("cannot write {path}"))
    }

    /// Every file and folder.
    pub(crate) fn walk(&self) -> Vec<PathBuf> {
        let (mut found, mut folders) = (Vec::new(), vec![self.0.clone()]);
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    folders.push(entry.path());
                }
                found.push(entry.path());
            }
        }
        found
    }
}

/// Reads text for a Go program, many of whose parsers choke on a byte order mark.
pub(crate) fn read_as_go(path: &str) -> Result<String> {
    let bytes = fs::read(Drive::inside().existing(path)?).with_context(|| format!("cannot read {path}"))?;
    if bytes.starts_with(b"\xef\xbb\xbf") || bytes.starts_with(b"\xff\xfe") {
        Folder::inside().violation(format!("{path} starts with a byte order mark"));
        bail!("{path}: invalid character at the start of the file");
    }
    String::from_utf8(bytes).with_context(|| format!("{path} is not UTF-8"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_needs_the_drive_but_not_the_right_case() {
        let folder = tempfile::tempdir().unwrap();
        let drive = Drive(folder.path().to_owned());
        drive.write(r"C:\Temp\Notes.txt", "").unwrap();
        let found = drive.existing(r"c:/temp\..\..\TEMP/notes.TXT").unwrap();
        assert_eq!(drive.windows_path(&found), r"C:\Temp\Notes.txt");
        for path in ["/etc/passwd", r"D:\x", "C:x", r#"C:\k" --next"#] {
            assert!(drive.locate(path).is_err(), "{path}");
        }
    }
}
