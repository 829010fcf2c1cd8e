//! Drives Chromium through its DevTools pipe, in a network namespace with no way out.

use std::{
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Child, ChildStdout, Command, Stdio},
    time::{Duration, Instant},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use boatswain_testkit::{require_tool, skip};
use serde_json::{Value, json};

const LOAD_LIMIT: Duration = Duration::from_secs(180);

pub struct Browser {
    process: Child,
    answers: BufReader<ChildStdout>,
    session: Value,
    calls: u32,
    /// What the page and the browser have announced so far.
    pub news: Vec<Value>,
    _profile: tempfile::TempDir,
}

impl Browser {
    pub fn open(page: &Path) -> Option<Self> {
        let (chromium, profile) = (require_tool("chromium")?, tempfile::tempdir().unwrap());
        let confined =
            ["--user", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"];
        if !Command::new("unshare").args(confined).arg("true").status().is_ok_and(|status| status.success()) {
            skip("Chromium cannot be kept from the network here");
            return None;
        }
        let mut command = Command::new("unshare");
        command
            .args(confined)
            .args(["sh", "-c", r#"exec "$@" 3<&0 4>&1 </dev/null >/dev/null"#, "sh"])
            .arg(chromium);
        command.args([
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--hide-scrollbars",
            "--remote-debugging-pipe",
        ]);
        command.arg(format!("--user-data-dir={}", profile.path().display())).env("HOME", profile.path());
        let mut process =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let answers = BufReader::new(process.stdout.take().unwrap());
        let mut browser =
            Self { process, answers, session: Value::Null, calls: 0, news: Vec::new(), _profile: profile };

        let target = browser.call("Target.createTarget", json!({ "url": "about:blank" }))["targetId"].clone();
        browser.session = browser
            .call("Target.attachToTarget", json!({ "targetId": target, "flatten": true }))["sessionId"]
            .clone();
        for domain in ["Page", "Runtime", "Network", "Log"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.call(
            "Emulation.setDeviceMetricsOverride",
            json!({ "width": 1200, "height": 554, "deviceScaleFactor": 1, "mobile": false }),
        );
        browser.news.clear();
        browser.call("Page.navigate", json!({ "url": format!("file://{}", page.display()) }));
        let began = Instant::now();
        while browser.evaluate("location.protocol + document.readyState") != "file:complete" {
            assert!(began.elapsed() < LOAD_LIMIT, "the page does not load: {:#?}", browser.news);
        }
        Some(browser)
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut request = json!({ "id": self.calls, "method": method, "params": params });
        if !self.session.is_null() {
            request["sessionId"] = self.session.clone();
        }
        self.process.stdin.as_mut().unwrap().write_all(format!("{request}\0").as_bytes()).unwrap();
        loop {
            let mut bytes = Vec::new();
            self.answers.read_until(0, &mut bytes).unwrap();
            assert_eq!(bytes.pop(), Some(0), "Chromium has ended");
            let message: Value = serde_json::from_slice(&bytes).unwrap();
            if message["id"] == self.calls {
                return message["result"].clone();
            }
            self.news.push(message);
        }
    }

    pub fn evaluate(&mut self, expression: &str) -> Value {
        self.call("Runtime.evaluate", json!({ "expression": expression, "returnByValue": true }))["result"]["value"].clone()
    }

    /// How many elements that match are on show.
    pub fn count(&mut self, selector: &str) -> Value {
        self.evaluate(&format!(
            "[...document.querySelectorAll({})].filter(it => it.checkVisibility()).length",
            json!(selector)
        ))
    }

    /// With the mouse, so that whatever covers the element gets the click.
    pub fn click(&mut self, selector: &str) {
        let centre = "it.scrollIntoView({ block: 'center' }); const box = it.getBoundingClientRect(); [box.x + box.width / 2, box.y + box.height / 2]";
        let place =
            self.evaluate(&format!("{{ const it = document.querySelector({}); {centre} }}", json!(selector)));
        for kind in ["mousePressed", "mouseReleased"] {
            self.call(
                "Input.dispatchMouseEvent",
                json!({ "type": kind, "x": place[0], "y": place[1], "button": "left", "clickCount": 1 }),
            );
        }
    }

    pub fn screenshot(&mut self) -> Vec<u8> {
        STANDARD.decode(self.call("Page.captureScreenshot", json!({}))["data"].as_str().unwrap()).unwrap()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
