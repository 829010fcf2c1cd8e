//! The moto process, and calls straight to it.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use super::wire::{Answer, Call};
use crate::form;
use crate::skip::skip_except_in_ci;

pub(super) struct Moto {
    url: String,
    http: reqwest::Client,
    _process: Child,
}

impl Moto {
    /// Nothing, after a reported skip, if it is not installed.
    pub(super) async fn start() -> Option<Self> {
        let home = boatswain_sandbox::cache_dir().expect("cannot find the cache").join("moto");
        if !home.join("requirements.txt").exists() {
            skip_except_in_ci("moto is not installed (`scripts/setup.sh test` installs it)");
            return None;
        }
        // With no environment of ours, it can find neither real credentials nor a proxy.
        let mut process = Command::new(home.join("bin/python"))
            .args(["-I", "-c", include_str!("serve.py")])
            .env_clear()
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env("AWS_CONFIG_FILE", "/dev/null")
            .env("AWS_SHARED_CREDENTIALS_FILE", "/dev/null")
            .env("MOTO_AMIS_PATH", concat!(env!("CARGO_MANIFEST_DIR"), "/src/aws/images.json"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .expect("cannot start moto");
        let mut lines = BufReader::new(process.stdout.as_mut().expect("moto's output is piped")).lines();
        let port = lines.next_line().await.ok().flatten().expect("moto ended before it listened");
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let http = reqwest::Client::builder().no_proxy().build().expect("cannot make a client for moto");
        Some(Self { url: format!("http://127.0.0.1:{port}/"), http, _process: process })
    }

    /// moto goes by the signature's scope and by a header of its own, and checks neither.
    pub(super) async fn ask(&self, call: &Call) -> Answer {
        let scope =
            format!("AWS4-HMAC-SHA256 Credential=any/20260101/{}/{}/aws4_request", call.region, call.service);
        let request = self.http.post(&self.url).body(form::encode(&call.parameters));
        let request = request.header("content-type", "application/x-www-form-urlencoded");
        let request = request.header("authorization", format!("{scope}, SignedHeaders=host, Signature=0"));
        let response = request.header("x-moto-account-id", &call.account).send().await;
        let response = response.expect("moto does not answer");
        Answer {
            status: response.status().as_u16(),
            body: response.text().await.expect("moto's answer broke off"),
        }
    }
}
