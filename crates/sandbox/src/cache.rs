//! The cache folder, and entries in it that are built once however many callers want them.

use std::env;
use std::fs::File;
use std::path::{self, Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result};

use crate::util;

const COMPLETE: &str = ".complete";

/// The folder for tools, images and sandboxes: `BOATSWAIN_CACHE`, or else `boatswain` in the user's cache.
pub fn root() -> Result<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let root = variable("BOATSWAIN_CACHE")
        .or_else(|| Some(variable("XDG_CACHE_HOME")?.join("boatswain")))
        .or_else(|| Some(env::home_dir()?.join(".cache/boatswain")))
        .context("cannot find a home folder for the cache; set BOATSWAIN_CACHE")?;
    path::absolute(&root).with_context(|| format!("cannot resolve {}", root.display()))
}

/// An exclusive lock on a path, which the kernel releases when its holder dies.
pub(crate) struct Lock(File);

impl Lock {
    pub(crate) fn acquire(guarded: &Path) -> Result<Self> {
        let path = guarded.with_added_extension("lock");
        guarded.parent().map(util::create_dir).transpose()?;
        let file = File::create(&path).and_then(|file| file.lock().map(|()| file));
        file.map(Self).with_context(|| format!("cannot lock {}", path.display()))
    }

    /// An empty standard input that holds the lock, so that a child which outlives us keeps others out.
    pub(crate) fn as_stdin(&self) -> Result<Stdio> {
        Ok(self.0.try_clone().context("cannot share a lock with a child process")?.into())
    }
}

pub(crate) fn is_complete(entry: &Path) -> bool {
    entry.join(COMPLETE).exists()
}

/// The exclusive right to build an entry. Unless it is finished, the next caller starts over.
pub(crate) struct Build {
    entry: PathBuf,
    pub lock: Lock,
}

impl Build {
    /// Waits for any other builder. Returns `None` if the entry is then complete; otherwise it is absent.
    pub(crate) async fn start(entry: &Path) -> Result<Option<Self>> {
        if is_complete(entry) {
            return Ok(None);
        }
        let entry = entry.to_owned();
        util::blocking(move || {
            let lock = Lock::acquire(&entry)?;
            if is_complete(&entry) {
                return Ok(None);
            }
            util::remove_dir(&entry)?;
            Ok(Some(Self { entry, lock }))
        })
        .await
    }

    pub(crate) fn finish(self) -> Result<()> {
        util::write(&self.entry.join(COMPLETE), "")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_unfinished_entry_is_built_again_and_a_finished_one_is_not() {
        let cache = tempfile::tempdir().unwrap();
        let entry = cache.path().join("tools-1.34");

        let abandoned = Build::start(&entry).await.unwrap().unwrap();
        util::create_dir(&entry.join("half")).unwrap();
        drop(abandoned);

        let build = Build::start(&entry).await.unwrap().unwrap();
        assert!(!entry.exists());
        let (waiter, ()) = tokio::join!(Build::start(&entry), async {
            util::create_dir(&entry).unwrap();
            build.finish().unwrap();
        });
        assert!(waiter.unwrap().is_none());
    }
}
