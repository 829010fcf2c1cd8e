//! A `boatswain run` process under test.

use std::{
    fs::File,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
};

use boatswain_testkit::eventually;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::world::World;

/// Dropping it is a `kill -9`.
pub struct Controller {
    child: Child,
    log: PathBuf,
}

impl Controller {
    pub fn spawn(mut command: Command, log: PathBuf) -> Self {
        let child =
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(&log).unwrap()).spawn();
        Self { child: child.unwrap(), log }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// A size from the process's status, such as `VmRSS:`.
    pub fn status_mib(&self, field: &str) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap_or_default()
    }

    /// Waits for `text` to have appeared in the log `times` times.
    pub async fn logs(&self, text: &str, times: usize) {
        eventually(&format!("the log to say {text:?}"), async || {
            if self.log().matches(text).count() >= times { Ok(()) } else { Err(self.log()) }
        })
        .await;
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Asks it to stop, as a kubelet would.
    pub async fn terminate(&mut self) -> ExitStatus {
        kill(Pid::from_raw(self.pid().try_into().unwrap()), Signal::SIGTERM).unwrap();
        eventually("the controller to exit", async || self.child.try_wait().unwrap().ok_or("it runs")).await
    }

    /// The whole HTTP response to a request for `path`. It is made from inside the sandbox's network.
    pub async fn get(&self, world: &World, path: &str) -> String {
        self.logs("listen=127.0.0.1:", 1).await;
        let log = self.log();
        let port = log.split("listen=127.0.0.1:").nth(1).unwrap().split_whitespace().next().unwrap();
        let script = r#"exec 3<>"/dev/tcp/127.0.0.1/$0"; printf 'GET %s HTTP/1.0\r\n\r\n' "$1" >&3; cat <&3"#;
        world.run(Path::new("bash"), &["-ec", script, port, path]).await.ok()
    }

    /// The value of the metric whose name and labels are `series`; 0 if there is none yet.
    pub async fn metric(&self, world: &World, series: &str) -> f64 {
        let text = self.get(world, "/metrics").await;
        let value = text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        value.map_or(0.0, |value| value.parse().unwrap())
    }

    /// Waits for that metric to reach `least`.
    pub async fn await_metric(&self, world: &World, series: &str, least: f64) {
        eventually(&format!("{series} to reach {least}"), async || {
            let value = self.metric(world, series).await;
            if value >= least { Ok(()) } else { Err(value) }
        })
        .await;
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("---- the controller's log ----\n{}", self.log());
        }
    }
}
