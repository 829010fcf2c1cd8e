//! containerd: it checks its configuration, and tells the kubelet whether pods could have a network.

use std::fs;
use std::future::pending;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::{Flags, log_to, report_running};
use crate::windows::machine::drive::{Drive, read_as_go};
use crate::windows::machine::protocol::Request;
use crate::windows::machine::state::{Feature, Folder};

/// Stands for the pipe through which the kubelet learns the running containerd's settings.
const PIPE: &str = "/run/containerd-cni.json";
const SHIM: &str = "containerd-shim-runhcs-v1.exe";

pub(super) async fn run(executable: &str, arguments: &[String]) -> Result<()> {
    let flags = Flags::parse(arguments, "config log-file log-level service-name root state", "run-service")?;
    log_to(flags.get("log-file"))?;
    let path = flags.required("config")?;
    let config: Value = toml::from_str(&read_as_go(path)?).with_context(|| format!("cannot parse {path}"))?;
    let plugin = match config["version"].as_i64() {
        Some(2) => "io.containerd.grpc.v1.cri",
        Some(3) => "io.containerd.cri.v1.runtime",
        _ => bail!("{path} needs version 2 or 3"),
    };
    let drive = Drive::inside();
    for folder in ["root", "state"].into_iter().filter_map(|field| config[field].as_str()) {
        drive.locate(folder)?;
    }
    drive.existing(&format!(r"{executable}\..\{SHIM}"))?;
    let feature = Folder::inside().state()?.containers_feature;
    ensure!(feature == Feature::Installed, "cannot load vmcompute.dll: the Containers feature is missing");

    let folder = config["plugins"][plugin]["cni"]["conf_dir"].as_str();
    let folder = folder.unwrap_or(r"C:\Program Files\containerd\cni\conf");
    drive.locate(folder)?;
    fs::write(PIPE, json!(folder).to_string())?;
    report_running()?;
    pending().await
}

pub(super) fn is_serving() -> Result<bool> {
    Ok(Request::Serving { program: "containerd".to_owned() }.send()? == true)
}

/// Fails unless the first configuration in containerd's CNI folder names a plugin.
pub(super) fn check_network() -> Result<()> {
    let (drive, folder) = (Drive::inside(), serde_json::from_slice::<String>(&fs::read(PIPE)?)?);
    let files = fs::read_dir(drive.existing(&folder)?)?.flatten().map(|entry| entry.path());
    let first = files
        .filter(|file| {
            file.extension().is_some_and(|end| end == "conf" || end == "conflist" || end == "json")
        })
        .min();
    let path = drive.windows_path(&first.with_context(|| format!("no network config found in {folder}"))?);
    let config: Value =
        serde_json::from_str(&read_as_go(&path)?).with_context(|| format!("cannot parse {path}"))?;
    ensure!(config["type"].is_string() || config["plugins"][0]["type"].is_string(), "{path} names no plugin");
    Ok(())
}
