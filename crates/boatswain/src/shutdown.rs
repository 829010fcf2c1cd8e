//! The signals that stop `run` and `speaker`.

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};

/// Ends when this process is asked to stop.
pub fn shutdown() -> Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate()).context("cannot listen for signals")?;
    let mut interrupt = signal(SignalKind::interrupt()).context("cannot listen for signals")?;
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    })
}
