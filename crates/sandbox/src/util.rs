//! Files and waiting, with errors that name their object.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use sha2::{Digest, Sha256};

/// How long anything may take to start or stop. It is generous because tests run on loaded machines.
pub(crate) const PATIENCE: Duration = Duration::from_secs(180);

/// Writes a file that only its owner can read, since most of a sandbox's files hold keys.
pub(crate) fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    let file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path);
    file.and_then(|mut file| file.write_all(content.as_ref()))
        .with_context(|| format!("cannot write {}", path.display()))
}

pub(crate) fn read(path: &Path) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

pub(crate) fn create_dir(path: &Path) -> Result<()> {
    fs::create_dir_all(path).with_context(|| format!("cannot create {}", path.display()))
}

/// Removes a folder with its contents, if it exists.
pub(crate) fn remove_dir(path: &Path) -> Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result.with_context(|| format!("cannot remove {}", path.display())),
    }
}

pub(crate) fn sha256(path: &Path) -> Result<String> {
    let failure = || format!("cannot read {}", path.display());
    let mut file = File::open(path).with_context(failure)?;
    let mut digest = Sha256::new();
    let mut buffer = vec![0; 1 << 16];
    loop {
        let length = file.read(&mut buffer).with_context(failure)?;
        match buffer.get(..length) {
            Some([]) | None => return Ok(hex::encode(digest.finalize())),
            Some(chunk) => digest.update(chunk),
        }
    }
}

/// The end of a log, for an error message.
pub(crate) fn tail(log: &Path) -> String {
    let bytes = fs::read(log).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let skipped = text.lines().count().saturating_sub(15);
    text.lines().skip(skipped).collect::<Vec<_>>().join("\n")
}

/// Runs blocking work off the async threads.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.context("a background task failed")?
}

/// Blocks until `done` returns true.
pub(crate) fn block_until(what: &str, mut done: impl FnMut() -> Result<bool>) -> Result<()> {
    let deadline = Instant::now() + PATIENCE;
    while !done()? {
        if Instant::now() > deadline {
            bail!("gave up waiting for {what}");
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

/// Allows as many open files as the system does: each simulated kubelet holds two connections.
pub(crate) fn raise_open_file_limit() -> Result<()> {
    getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard))
        .context("cannot raise the limit on open files")
}
