//! Reduces a Go panic to its message, and the first frame of the program's own code.

use crate::phrases::has_any;

/// The runtime, the standard library and dependencies.
const FOREIGN_PATHS: [&str; 6] =
    ["/usr/local/go/", "/usr/lib/golang/", "/usr/lib/go", "/src/runtime/", "/vendor/", "/pkg/mod/"];
/// The same, in a build with trimmed paths.
const FOREIGN_PACKAGES: [&str; 5] =
    ["runtime.", "runtime/", "panic(", "k8s.io/apimachinery/", "k8s.io/client-go/"];
/// A panic's first stack is over within so many lines.
const DEPTH: usize = 200;

#[derive(Clone, Debug, Default)]
pub(crate) struct Panic {
    message: String,
    frame: Option<String>,
    function: String,
    lines: usize,
}

impl Panic {
    /// The one that `text` announces.
    pub(super) fn begun_by(text: &str) -> Option<Self> {
        let observed = text
            .strip_prefix("Observed a panic")
            .and_then(|rest| rest.split_once(": "))
            .map(|(_, rest)| rest);
        let message =
            text.strip_prefix("panic: ").or_else(|| text.strip_prefix("fatal error: ")).or(observed)?;
        let message = message.split(" [recovered").next().unwrap_or(message);
        Some(Self { message: message.to_owned(), ..Self::default() })
    }

    /// Takes a line that may be of its stack, where each function is followed by its place.
    pub(super) fn follow(&mut self, line: &str) {
        self.lines += 1;
        if self.frame.is_some() || self.lines > DEPTH {
            return;
        }
        let place = line.trim_start().split(' ').next().unwrap_or_default();
        if !place.contains(".go:") {
            line.trim().clone_into(&mut self.function);
            return;
        }
        let function = std::mem::take(&mut self.function);
        if has_any(place, &FOREIGN_PATHS)
            || place.contains('@')
            || FOREIGN_PACKAGES.iter().any(|it| function.starts_with(it))
        {
            return;
        }
        let name = function.rsplit_once('(').filter(|_| function.ends_with(')')).map(|(name, _)| name);
        let file = place.rmatch_indices('/').nth(2).and_then(|(at, _)| place.get(at + 1..)).unwrap_or(place);
        self.frame = Some(match name.and_then(|name| name.rsplit('/').next()) {
            Some(name) => format!("in {name} at {file}"),
            None => format!("at {file}"),
        });
    }

    pub(crate) fn told(&self) -> String {
        format!(
            "panic: {}{}",
            self.message,
            self.frame.as_ref().map(|frame| format!(", {frame}")).unwrap_or_default()
        )
    }
}
