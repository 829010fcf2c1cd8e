//! Logs on standard error, as text for people or JSON for collectors.

use std::io::IsTerminal;

use tracing::Level;
use tracing_subscriber::{Layer, filter::Targets, fmt, layer::SubscriberExt, util::SubscriberInitExt};

/// Starts logging. Libraries are silenced at every level: their logs can hold request bodies and keys,
/// and what they have to say arrives in our errors.
pub fn start(level: Level, json: bool) {
    let colour =
        std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let layer = fmt::layer().with_writer(std::io::stderr).with_target(false);
    let layer = if json {
        layer.json().flatten_event(true).with_span_list(false).boxed()
    } else {
        layer.with_ansi(colour).boxed()
    };
    // This fails only when logging has started already.
    let _ = tracing_subscriber::registry()
        .with(layer)
        .with(Targets::new().with_target("boatswain", level))
        .try_init();
}
